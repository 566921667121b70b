//! Several jobs on one network.

use serde_json::Value;

use crate::support::{Scratch, assert_close, hopsim, json};

/// Nodes 0 to 3 on one leaf and 4 to 7 on another, with one cable up from each.
const MACHINE: &str = "machine:
  topology: {fat_tree: {down: [4, 2], up: [1, 1]}}
  link: {bandwidth: 1GB/s}
";

fn jobs(keys: &str, flags: &str) -> Value {
    let scratch = Scratch::new();
    json(&format!("run {{}} {flags}"), &[&scratch.file("s.yaml", MACHINE.to_owned() + keys)])["jobs"].take()
}

/// A job that sends 10 MB from the first of `nodes` to the second.
fn flow(nodes: &str, more: &str) -> String {
    format!(
        "- {{workload: {{benchmark: {{name: bcast, size: 10MB}}}}, placement: {{node_list: '{nodes}'}}, {more}}}\n"
    )
}

#[test]
fn two_flows_slow_each_other_only_on_a_shared_link() {
    for model in ["flow", "packet"] {
        for (second, slowdown) in [("1,2", 1.0), ("1,5", 2.0)] {
            let found =
                jobs(&format!("jobs:\n{}{}", flow("0,4", ""), flow(second, "")), &format!("--model {model}"));
            for job in found.as_array().unwrap() {
                assert_close(&job["alone_s"], 0.01, 2e-3);
                assert_close(&job["slowdown"], slowdown, 2e-3);
            }
        }
    }
}

#[test]
fn the_analytic_model_shares_nodes_but_not_the_fabric() {
    for (second, slowdown) in [("1,5", 1.0), ("0,5", 2.0)] {
        let found = jobs(&format!("jobs:\n{}{}", flow("0,4", ""), flow(second, "")), "--model analytic");
        assert_close(&found[1]["slowdown"], slowdown, 1e-6);
    }
}

#[test]
fn a_later_start_shares_only_the_overlap() {
    let found = jobs(&format!("jobs:\n{}{}", flow("0,4", ""), flow("1,5", "start: 5ms")), "");
    // Half of each message has the link to itself.
    assert_close(&found[0]["time_s"], 0.015, 1e-6);
    assert_close(&found[1]["time_s"], 0.015, 1e-6);
    assert_close(&found[1]["benchmark"]["value"], 15_000.0, 1e-6);
}

#[test]
fn a_job_alone_takes_as_long_as_its_own_run() {
    let scratch = Scratch::new();
    let trace = format!("{{trace: {{path: {}/examples/traces/lammps-melt-4}}}}", env!("CARGO_MANIFEST_DIR"));
    let ring = "{benchmark: {name: allreduce, size: 1MB, algorithm: ring}}";
    let other = "{benchmark: {name: allreduce, size: 1MB, algorithm: recursive-doubling}}";
    let machine = "machine: {base: generic-edr, topology: {star: {nodes: 8}}}\n";
    for workload in [&trace, ring, "{fft: {points: [32, 32, 32]}}", "hybrid", "halo"] {
        let alone = scratch.file("alone.yaml", format!("{machine}ranks: 4\nworkload: {workload}"));
        let list = format!("- {{workload: {other}, ranks: 4}}\n- {{workload: {workload}, start: 1ms}}");
        let both = scratch.file("both.yaml", format!("{machine}jobs:\n{list}"));
        let (alone, both) = (json("run {}", &[&alone]), json("run {}", &[&both]));
        let job = &both["jobs"][1];
        assert_close(&job["time_s"], alone["time_s"].as_f64().unwrap(), 1e-6);
        assert_close(&job["slowdown"], 1.0, 1e-6);
        assert_eq!(job["algorithms"], alone["algorithms"]);
    }
}

#[test]
fn background_traffic_takes_its_share_and_ends_with_the_jobs() {
    for model in ["flow", "packet"] {
        let traffic = "- {workload: {traffic: {pattern: neighbour, load: 0.25, size: 4KiB}}, placement: {node_list: '1,5'}}";
        let found = jobs(&format!("jobs:\n{}{traffic}", flow("0,4", "")), &format!("--model {model}"));
        assert_close(&found[0]["slowdown"], 1.0 / 0.75, 0.04);
        assert_close(&found[1]["accepted"], 0.25, 0.08);
        assert_eq!(found[1]["time_s"], found[0]["time_s"]);
    }
}

#[test]
fn background_traffic_shares_a_node_in_the_analytic_model() {
    let traffic = "- {workload: {traffic: {pattern: neighbour, load: 0.25, size: 4KiB}}, placement: {node_list: '0,5'}}";
    let found = jobs(&format!("jobs:\n{}{traffic}", flow("0,4", "")), "--model analytic");
    assert_close(&found[0]["slowdown"], 1.0 / 0.75, 0.04);
}

#[test]
fn boxes_of_several_jobs_do_not_overlap() {
    let scratch = Scratch::new();
    let job = "- {workload: halo, placement: {sub_torus: {dims: [2, 2]}}}\n";
    let scenario = |count| {
        let machine = "machine: {topology: {torus: {dims: [4, 4]}}, link: {bandwidth: 1GB/s}}";
        scratch.file("s.yaml", format!("{machine}\njobs:\n{}", job.repeat(count)))
    };
    let found = json("run {} --report {}", &[&scenario(4), &scratch.path("r.html")]);
    assert_eq!((&found["nodes"], &found["jobs"][3]["slowdown"]), (&16.into(), &1.0.into()));
    hopsim("run {}", &[&scenario(5)]).fails(2, &["s.yaml:7", "no box of [2, 2] is free"]);
}

#[test]
fn jobs_take_free_nodes_and_the_scenarios_workload_is_one_of_them() {
    let scratch = Scratch::new();
    let list = "workload: {benchmark: {name: barrier}}\nranks: 2\njobs:
- {workload: {benchmark: {name: barrier}}, placement: {node_list: '1,3'}}
- {workload: {benchmark: {name: barrier}}}";
    let (file, csv) = (scratch.file("s.yaml", MACHINE.to_owned() + list), scratch.path("ranks.csv"));
    assert!(hopsim("run {} --per-rank --csv {}", &[&file, &csv]).succeeds().contains("main"));
    let rows = std::fs::read_to_string(csv).unwrap();
    let nodes: String = rows.lines().skip(1).filter_map(|row| row.split(',').nth(1)).collect();
    assert_eq!(nodes, "02134567");
}

#[test]
fn a_fault_names_its_job() {
    let scratch = Scratch::new();
    let run = |keys: &str| hopsim("run {}", &[&scratch.file("s.yaml", MACHINE.to_owned() + keys)]);
    let barrier = "- {workload: {benchmark: {name: barrier}}, ranks: 5}\n";
    run(&format!("jobs:\n{barrier}{barrier}")).fails(2, &["s.yaml:6", "jobs.1.ranks", "3 nodes"]);
    run("jobs:\n- {workload: traffic}").fails(2, &["not all of them"]);
    scratch.file("stuck.goal", "num_ranks 2\nrank 0 {\na: recv 8b from 1 tag 0\n}\nrank 1 {\na: calc 1\n}\n");
    run("jobs:\n- {name: stuck, workload: {trace: {path: stuck.goal}}}\n- {workload: traffic}")
        .fails(1, &["deadlock", "rank 0 of `stuck`"]);
}
