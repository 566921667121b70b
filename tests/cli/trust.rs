//! Results that can be believed: they follow the network, say why, and repeat.

use serde_json::Value;

use crate::support::*;

const PAIR: &str = "run --set machine.topology.star.nodes=2";

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_trace_takes_longer_on_a_ring_than_on_a_switch() {
    let scratch = Scratch::new();
    let across = |rank| format!("{rank} isend {0} 0 1000000\n{rank} recv {0} 0 1000000\n", (rank + 4) % 8);
    let trace = scratch.file("across.txt", (0..8).map(across).collect::<String>());
    let [ring, switch] = ["torus.dims=[8]", "star.nodes=8"].map(|topology| {
        let line =
            format!("run --set machine.topology.{topology} --set machine.link.bandwidth=1GB/s --trace {{}}");
        assert!(hopsim(&line, &[&trace]).succeeds().contains("8 with 7.629 MiB"));
        number(&json(&line, &[&trace])["time_s"])
    });
    assert!(switch == 1e-3 && ring >= 2e-3, "{switch} and {ring}");
}

#[test]
fn half_the_bandwidth_doubles_a_transfer_and_the_split_says_when_it_does_not() {
    let scratch = Scratch::new();
    let transfer = "0 send 1 0 100000000\n1 recv 0 0 100000000\n";
    let files = [("bare.txt", transfer.to_owned()), ("busy.txt", format!("{transfer}1 compute 1e10\n"))];
    let [bare, busy] = files.map(|(name, text)| scratch.file(name, text));
    for (rate, seconds, shown) in [("1GB/s", 0.1, "100 ms (1.0%)"), ("500MB/s", 0.2, "200 ms (2.0%)")] {
        let line = format!(
            "{PAIR} --set machine.link.bandwidth={rate} --set machine.node.flop_rate=1Gflop/s --trace {{}}"
        );
        assert_close(&json(&line, &[&bare])["time_s"], seconds, 1e-12);
        let result = json(&line, &[&busy]);
        assert_close(&result["compute_s"], 10.0, 1e-12);
        assert_close(&result["communication_s"], seconds, 1e-12);
        assert!(hopsim(&line, &[&busy]).succeeds().contains(shown));
    }
}

#[test]
fn the_explanation_names_the_host_path_and_whether_it_was_stated() {
    let line = format!("{PAIR} --set machine.link.bandwidth=256GB/s --benchmark pingpong --size 8MB");
    let text = hopsim(&format!("{line} --set machine.pcie.bandwidth=40GB/s --sensitivity"), &[]).succeeds();
    assert!(
        text.contains("200.000 us")
            && text.contains("The limit is machine.pcie.bandwidth = 40 GB/s, with 100.0%"),
        "{text}"
    );
    assert!(text.lines().any(|line| line.contains("80GB/s") && line.contains("50.0%")), "{text}");
    let text = hopsim(&format!("{line} --set machine.pcie.generation=4 --explain"), &[]).succeeds();
    assert!(text.contains("The limit is machine.pcie.bandwidth") && text.contains("(not stated"), "{text}");
}

#[test]
fn an_ideal_link_has_no_hidden_factor_and_a_header_is_in_the_report() {
    let scratch = Scratch::new();
    let (trace, report) =
        (scratch.file("one.txt", "0 send 1 0 125000000\n1 recv 0 0 125000000\n"), scratch.path("r.html"));
    let line =
        format!("{PAIR} --set machine.link.bandwidth=125MB/s --set machine.link.latency=1us --trace {{}}");
    for model in ["analytic", "flow", "packet"] {
        assert_eq!(json(&format!("{line} --model {model}"), &[&trace])["time_s"], 1.000002);
    }
    let flags = "--set machine.packet.payload=1000 --set machine.packet.header=100 --report {}";
    assert_close(&json(&format!("{line} {flags}"), &[&trace, &report])["time_s"], 1.100002, 1e-9);
    assert!(std::fs::read_to_string(report).unwrap().contains("header: 100B"));
}

#[test]
fn a_record_longer_than_the_clock_is_refused() {
    let scratch = Scratch::new();
    let line = format!(
        "{PAIR} --set machine.link.bandwidth=1GB/s --set machine.node.flop_rate=1Gflop/s --trace {{}}"
    );
    let large = scratch.file("large.txt", "0 send 1 0 10000000000\n1 recv 0 0 10000000000\n");
    assert_eq!(json(&line, &[&large])["time_s"], 10.0);
    for records in ["0 compute 1e17\n", "0 sleep 1e300\n", "0 sleep 1e7\n0 sleep 1e7\n"] {
        hopsim(&line, &[&scratch.file("long.txt", records)]).fails(2, &["out of range"]);
    }
}

#[test]
fn a_replay_gives_the_same_bytes_on_one_thread_and_on_eight() {
    let scratch = Scratch::new();
    let file = scratch.file("s.yaml", "machine: angara-desmos\nplacement: random\nsweep: {seeds: 8}");
    let trace = "--set workload.trace.path=examples/traces/lammps-melt-4";
    for line in ["run {} --per-rank --sensitivity", "sweep {} --fresh"] {
        let outputs = ["1", "8", "8"].map(|threads| {
            let mut command = command(&format!("{line} {trace} --json"), &[&file]);
            command.env("RAYON_NUM_THREADS", threads);
            Ran::of(command).succeeds()
        });
        assert!(
            outputs[0].contains("time_s") && outputs.iter().all(|output| *output == outputs[0]),
            "{line}"
        );
    }
}
