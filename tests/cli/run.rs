//! `hopsim run` and `hopsim machines`.

use serde_json::json;

use crate::support::*;

const LAMMPS: &str = "--trace examples/traces/lammps-melt-4";

#[test]
fn the_lammps_trace_replays_on_three_machines_in_three_models() {
    let time = |machine: &str, model: &str| {
        let result = json(&format!("run --machine {machine} --model {model} {LAMMPS} --per-rank"), &[]);
        assert_eq!((&result["ranks"], &result["model"]), (&json!(4), &json!(model)));
        assert!(
            result["messages"].as_u64().unwrap() > 3424 && result["bytes"].as_u64().unwrap() > 49_930_720
        );
        let last = result["rank_finish_s"]
            .as_array()
            .unwrap()
            .iter()
            .map(|time| time.as_f64().unwrap())
            .fold(0.0, f64::max);
        assert_close(&result["time_s"], last, 0.0);
        assert_close(
            &result["time_s"],
            result["compute_s"].as_f64().unwrap() + result["communication_s"].as_f64().unwrap(),
            1e-12,
        );
        last
    };
    let [angara, summit, sp1] = ["angara-desmos", "summit", "ibm-sp1"].map(|machine| {
        let flow = time(machine, "flow");
        ["analytic", "packet"]
            .iter()
            .for_each(|model| assert_close(&json!(time(machine, model)), flow, 0.05));
        flow
    });
    assert!(angara != summit && sp1 > 10.0 * angara);
}

#[test]
fn the_summary_says_what_was_simulated_and_what_was_ideal() {
    let line = "run --set machine.topology.star.nodes=2 --set machine.link.bandwidth=125MB/s --benchmark pingpong --size 125MB";
    let text = hopsim(line, &[]).succeeds();
    for words in [
        "Predicted time",
        "2 s",
        "compute",
        "communication",
        "1000000.000 us",
        "flow",
        "Ideal",
        "link latency",
        "MPI software",
    ] {
        assert!(text.contains(words), "no `{words}` in {text}");
    }
    assert!(!text.contains("GPU copies"));
    assert!(
        hopsim(&format!("{line} --set machine.gpu.count=1 --buffer staged"), &[])
            .succeeds()
            .contains("GPU copies")
    );
}

#[test]
fn flags_beat_the_file_and_set_beats_flags() {
    let scratch = Scratch::new();
    let file = scratch.file(
        "s.yaml",
        "machine: ibm-sp2\nranks: 4\nmodel: packet\nworkload: {benchmark: {name: alltoall, size: 100}}",
    );
    let result = json(
        "run {} --machine generic-edr --ranks 8 --size 10 --algorithm pairwise --model flow --set model=analytic",
        &[&file],
    );
    assert_eq!(
        [&result["messages"], &result["bytes"], &result["model"]],
        [&json!(56), &json!(560), &json!("analytic")]
    );
    hopsim("run {} --set machine.link.latency=5", &[&file])
        .fails(2, &["--set machine.link.latency=5", "has no unit"]);
    hopsim("run {} --load 0.5", &[&file]).fails(2, &["--load", "unknown key"]);
}

#[test]
fn a_printed_preset_is_the_same_machine() {
    let scratch = Scratch::new();
    let file = scratch.file("mine.yaml", hopsim("machines angara-desmos", &[]).succeeds());
    let line = "run --benchmark allreduce --size 1KiB --machine";
    assert_eq!(json(&format!("{line} {{}}"), &[&file]), json(&format!("{line} angara-desmos"), &[]));
    assert!(hopsim("machines", &[]).succeeds().contains("ibm-sp1"));
    hopsim("machines fugako", &[]).fails(2, &["did you mean `fugaku`"]);
}

#[test]
fn a_stuck_trace_exits_1_and_names_the_place() {
    let scratch = Scratch::new();
    let trace = scratch.file(
        "stuck.txt",
        "0 init\n1 init\n0 send 1 3 8\n1 recv 0 3 8\n1 recv 0 7 8\n0 finalize\n1 finalize\n",
    );
    for model in ["analytic", "flow", "packet"] {
        let ran = hopsim(&format!("run --machine summit --model {model} --json --trace {{}}"), &[&trace]);
        ran.fails(1, &["deadlock", "rank 1 waits in a receive from rank 0 with tag 7", "stuck.txt:5"]);
    }
}

#[test]
fn a_trace_of_only_compute_draws_a_warning() {
    let scratch = Scratch::new();
    let trace = scratch.file("idle.txt", "0 compute 1e9\n1 compute 1e9\n");
    let ran = hopsim("run --machine generic-edr --trace {}", &[&trace]);
    assert!(ran.stderr.contains("nothing crossed the network") && ran.succeeds().contains("100 ms"));
}

#[test]
fn a_loggp_machine_has_two_ranks_for_a_pair_and_asks_for_more() {
    let line = "run --set machine.loggp.L=5us --benchmark";
    assert_eq!(json(&format!("{line} pingpong"), &[])["benchmark"]["value"], 5.0);
    hopsim(&format!("{line} bcast"), &[]).fails(2, &["--ranks 8"]);
}

#[test]
fn link_rows_give_bytes_busy_time_and_the_window() {
    let scratch = Scratch::new();
    let (trace, links) = (
        scratch.file("one.txt", "0 send 1 0 100\n0 sleep 0.000999996\n1 recv 0 0 100\n"),
        scratch.path("links.csv"),
    );
    json(
        "run --set machine.topology.star.nodes=2 --set machine.link.bandwidth=200Gb/s --trace {} --links {}",
        &[&trace, &links],
    );
    let text = std::fs::read_to_string(links).unwrap();
    let rows: Vec<_> = text.lines().collect();
    assert_eq!(
        rows[..3],
        [
            "from,to,bytes,busy_s,utilisation,window_s",
            "node 0,switch 0,100,0.000000004,0.000004,0.001",
            "node 1,switch 0,0,0,0,0.001"
        ]
    );
}

#[test]
fn every_output_is_written_and_a_name_stays_text() {
    let scratch = Scratch::new();
    let trace = scratch.file("<script>&.txt", "0 send 1 0 100\n1 recv 0 0 100\n");
    let files = ["r.html", "p.png", "t.json", "l.svg", "r.csv"].map(|name| scratch.path(name));
    let paths: Vec<_> = [&trace].into_iter().chain(&files).map(|path| &**path).collect();
    json(
        "run --machine angara-desmos --trace {} --report {} --plot {} --timeline {} --links {} --csv {}",
        &paths,
    );
    let [report, plot, timeline, links, csv] =
        files.map(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).into_owned());
    assert!(
        report.contains("The limit is")
            && report.contains("eager_limit: 16KiB")
            && !report.contains("<script>")
    );
    assert!(plot.contains("PNG") && timeline.contains("\"receive\"") && links.contains("<svg"));
    assert!(csv.starts_with("rank,node,finish_s,compute_s\n0,0,"));
}

#[test]
fn events_for_each_message_stay_few() {
    for (workload, most) in [("allreduce --algorithm recursive-doubling", 6.0), ("sendrecv-ring", 14.0)] {
        let result = json(
            &format!(
                "run --set machine.topology.torus.dims=[8,8] --set machine.link.bandwidth=1GB/s --benchmark {workload} --iterations 10"
            ),
            &[],
        );
        let each = result["events"].as_f64().unwrap() / result["messages"].as_f64().unwrap();
        assert!(each <= most, "{workload}: {each}");
    }
}
