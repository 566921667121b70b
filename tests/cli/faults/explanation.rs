//! The explanation is true, and changes no time.

use serde_json::Value;

use crate::support::*;

const STAR: &str = "machine: {topology: {star: {nodes: 8}}, link: {bandwidth: 5GB/s, latency: 500ns}";

fn total(list: &Value, field: &str) -> f64 {
    list.as_array().unwrap().iter().map(|item| item[field].as_f64().unwrap()).sum()
}

fn explanation(scenario: &str, flags: &str) -> Value {
    let scratch = Scratch::new();
    json(&format!("run {{}} --explain {flags}"), &[&scratch.file("s.yaml", scenario)])["explanation"].take()
}

fn limit(scenario: &str, flags: &str) -> Value {
    explanation(scenario, flags)["limit"].take()
}

#[test]
fn control_messages_take_the_same_route_when_a_run_is_explained() {
    let scratch = Scratch::new();
    let scenario = scratch.file(
        "s.yaml",
        "machine:
  topology: {dragonfly: {nodes_per_switch: 2, switches_per_group: 2, global_ports: 1}}
  routing: ugal
  link: {bandwidth: 5GB/s, latency: 500ns}
  mpi: {eager_limit: 1KiB}
workload: {benchmark: {name: dissemination, size: 4KiB, iterations: 3}}",
    );
    assert_eq!(json("run {} --explain", &[&scenario])["time_s"], json("run {}", &[&scenario])["time_s"]);
}

#[test]
fn parts_links_and_timeline_cover_all_sizes() {
    let scratch = Scratch::new();
    let (links, timeline) = (scratch.path("links.csv"), scratch.path("timeline.json"));
    let line = "run --machine generic-edr --ranks 2 --benchmark pingpong --size 16MiB,8 --explain --links {} --timeline {}";
    let result = json(line, &[&links, &timeline]);
    assert_close(&result["time_s"], total(&result["explanation"]["parts"], "time_s"), 1e-9);
    assert_eq!(result["explanation"]["limit"], "machine.link.bandwidth");
    assert_close(&result["explanation"]["busiest_links"][0]["utilisation"], 0.5, 0.01);
    // 4,096 full packets, the two control messages and one short packet, each with its header.
    assert!(std::fs::read_to_string(links).unwrap().contains(&format!(",{},", (16 << 20) + 8 + 4099 * 30)));
    let events: Value = serde_json::from_slice(&std::fs::read(timeline).unwrap()).unwrap();
    let spans = events["traceEvents"].as_array().unwrap().iter();
    let end = spans.filter_map(|span| Some(span["ts"].as_f64()? + span["dur"].as_f64()?)).fold(0.0, f64::max);
    assert_close(&result["time_s"], end / 1e6, 1e-6);
}

#[test]
fn small_buffers_are_named_also_where_messages_share_a_link() {
    let scenario = format!("{STAR}, packet: {{payload: 256}}, switch: {{buffer: 512}}}}\nmodel: packet");
    for benchmark in
        ["alltoall --algorithm linear --size 64KiB", "bandwidth --size 256", "pingpong --size 64KiB"]
    {
        assert_eq!(
            limit(&scenario, &format!("--benchmark {benchmark}")),
            "machine.switch.buffer",
            "{benchmark}"
        );
    }
    let roomy = "--benchmark alltoall --algorithm linear --size 64KiB --set machine.switch.buffer=16KiB";
    assert_eq!(limit(&scenario, roomy), "machine.link.bandwidth");
}

#[test]
fn a_hot_spot_of_the_routing_is_named_with_a_routing_that_relieves_it() {
    let line = "run --machine angara-desmos --benchmark alltoall --size 64KiB";
    let result = json(&format!("{line} --explain"), &[]);
    assert_eq!(result["explanation"]["limit"], "machine.routing");
    let better = result["explanation"]["hot_spot"]["routing"].as_str().unwrap();
    let relieved = json(&format!("{line} --set machine.routing={better} --explain"), &[]);
    assert!(relieved["time_s"].as_f64().unwrap() < 0.7 * result["time_s"].as_f64().unwrap());
    assert_eq!(relieved["explanation"]["hot_spot"], Value::Null);
    assert!(hopsim(&format!("{line} --explain"), &[]).succeeds().contains("a hot spot of the routing"));
}

#[test]
fn a_hot_spot_that_moves_from_step_to_step_is_found_and_a_taper_is_none() {
    let machine = |topology| format!("machine: {{topology: {topology}, link: {{bandwidth: 5GB/s}}}}");
    let pairwise = "--benchmark alltoall --algorithm pairwise --size 64KiB";
    let dragonfly =
        machine("{dragonfly: {nodes_per_switch: 3, switches_per_group: 6, global_ports: 3, groups: 10}}");
    assert_eq!(explanation(&dragonfly, pairwise)["hot_spot"]["routing"], "ugal");
    let tapered = explanation(&machine("{fat_tree: {down: [8, 4], up: [1, 2]}}"), pairwise);
    assert_eq!((&tapered["limit"], &tapered["hot_spot"]), (&"machine.link.bandwidth".into(), &Value::Null));
}

#[test]
fn a_random_routing_is_judged_by_its_mean_and_not_by_one_draw() {
    let machine = "machine: {base: generic-edr, topology: {dragonfly: {nodes_per_switch: 4, switches_per_group: 4, global_ports: 2}}}";
    // Two messages share a link. A lucky draw parts them, which halves the load, and an unlucky one does not.
    let found = explanation(machine, "--ranks 64 --benchmark sendrecv-ring --size 256KiB");
    assert!((0.25..0.5).contains(&found["hot_spot"]["relief"].as_f64().unwrap()), "{found}");
    assert_eq!(found["hot_spot"]["random"], true);
}

#[test]
fn waiting_for_an_engine_goes_to_what_keeps_it_busy() {
    let stream = "--benchmark bandwidth --size 64KiB";
    for (nic, key) in [
        ("engines: 1", "machine.link.bandwidth"),
        ("engines: 1, engine_rate: 1GB/s", "machine.nic.engines"),
        ("engines: 1, gap: 100us", "machine.nic.gap"),
    ] {
        assert_eq!(limit(&format!("{STAR}, nic: {{{nic}}}}}"), stream), key);
    }
}

#[test]
fn stored_packets_switch_collectives_and_loggp_name_their_own_keys() {
    let ring = "machine: {topology: {torus: {dims: [16]}}, link: {bandwidth: 1GB/s, latency: 100ns}";
    let far = "--benchmark pingpong --size 4KiB --set workload.benchmark.peer=8";
    assert_eq!(
        limit(&format!("{ring}, switch: {{switching: store-and-forward}}}}"), far),
        "machine.link.bandwidth"
    );
    let in_switches = "--benchmark barrier --algorithm hardware";
    assert_eq!(limit(&format!("{ring}, offload: {{latency: 1ns}}}}"), in_switches), "machine.link.latency");
    let loggp = "machine: {loggp: {L: 9us, o: 1us, g: 1us, G: 1ns}}";
    assert_eq!(limit(loggp, "--benchmark pingpong"), "machine.loggp.L");
    assert_eq!(limit(loggp, "--benchmark pingpong --size 1MB"), "machine.loggp.G");
}

#[test]
fn waiting_for_a_slower_rank_is_not_the_cost_of_the_network() {
    let scratch = Scratch::new();
    let trace = scratch.file(
        "t.hop",
        "hopsim-trace 1\nranks 2\nrank 0\ncompute 9ms\nsend 1 5MB\nrank 1\ncompute 2ms\nrecv 0",
    );
    let result = json("run {} --trace {}", &[&scratch.file("s.yaml", format!("{STAR}}}")), &trace]);
    assert_close(&result["compute_s"], 2e-3, 1e-9);
    assert_close(&result["waiting_s"], 7e-3, 1e-9);
    assert_close(&result["network_and_mpi_s"], 1.001e-3, 1e-9);

    let lammps = "run --trace examples/traces/lammps-melt-4 --machine";
    let real = json(&format!("{lammps} angara-desmos"), &[]);
    let ideal = json(&format!("{lammps} {{}}"), &[&scratch.file("m.yaml", "topology: {star: {nodes: 4}}")]);
    assert_close(
        &real["network_and_mpi_s"],
        real["time_s"].as_f64().unwrap() - ideal["time_s"].as_f64().unwrap(),
        0.1,
    );
    assert!(hopsim(&format!("{lammps} angara-desmos"), &[]).succeeds().contains("waiting for slower ranks"));
}
