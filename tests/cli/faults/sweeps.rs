//! A sweep takes every setting, and says all that `run` would.

use std::fs::{self, read_to_string};
use std::os::unix::fs::PermissionsExt;

use hopsim_workloads::benchmark::Name;
use serde_json::{Value, json as value};

use crate::support::{Ran, Scratch, command, hopsim, json};

const ALLTOALL: &str = "machine: generic-edr\nworkload: {benchmark: {name: alltoall, size: 64KiB}}\n";

/// The text and the rows of each remark on `topic`.
fn remarks(found: &Value, topic: &str) -> Vec<(String, Value)> {
    let all = found["remarks"].as_array().unwrap().iter().filter(|remark| remark["topic"] == topic);
    all.map(|remark| (remark["text"].as_str().unwrap().to_owned(), remark["rows"].clone())).collect()
}

#[test]
fn every_output_has_the_notes_of_a_run_once() {
    let scratch = Scratch::new();
    let switches =
        "SwitchName=l0 Nodes=n[00-15]\nSwitchName=l1 Nodes=n[16-31]\nSwitchName=top Switches=l[0-1]\n";
    scratch.file("topology.conf", switches);
    let scenario =
        ALLTOALL.replace("generic-edr", "{base: generic-edr, topology: {file: {path: topology.conf}}}");
    let file = scratch.file("s.yaml", scenario + "sweep: {machine.switch.buffer: [128KiB, 1MiB]}");
    let [csv, html] = ["s.csv", "s.html"].map(|name| scratch.path(name));
    let text = hopsim("sweep {} --csv {} --report {}", &[&file, &csv, &html]).succeeds();
    let [csv, html] = [csv, html].map(|path| read_to_string(path).unwrap());
    let notes = remarks(&json("sweep {}", &[&file]), "note");
    let by_run = json("run {}", &[&file])["notes"].take();
    assert_eq!(value!(notes.iter().map(|(text, _)| text).collect::<Vec<_>>()), by_run);
    for (output, times) in [(&text, 1), (&csv, 2), (&html, 1)] {
        assert_eq!(output.matches("machine.topology.file.taper").count(), times, "{output}");
    }
    assert_eq!(
        text.matches("machine.switch.buffer").count(),
        2,
        "in the header, and as without effect: {text}"
    );
}

#[test]
fn a_remark_names_the_rows_that_it_concerns() {
    let scratch = Scratch::new();
    let scenario = "machine: {topology: {star: {nodes: 8}}, link: {bandwidth: 1GB/s}}
workload: {benchmark: {name: allgather, algorithm: recursive-doubling, iterations: 10000}}
sweep: {ranks: [3, 4, 6], rate_tolerance: [0, 0.01]}";
    let file = scratch.file("s.yaml", scenario);
    let found = json("sweep {}", &[&file]);
    let fallback = "allgather: bruck (fell back from recursive-doubling)";
    assert_eq!(remarks(&found, "fallback"), [(fallback.to_owned(), value!([0, 1, 4, 5]))]);
    assert_eq!(remarks(&found, "approximate")[0].1, value!([1, 3, 5]));
    // Nothing in these small runs makes rates approximate.
    assert_eq!(found["points"][1]["result"]["rate_tolerance"], 0.0);
    assert!(
        matches!(&remarks(&found, "ideal")[..], [(parts, Value::Null)] if parts.contains("switches, NICs"))
    );
    let text = hopsim("sweep {}", &[&file]).succeeds();
    assert!(text.contains(&format!("{fallback} (with ranks 3 or 6)")), "{text}");
    assert!(text.contains("steady state (with rate_tolerance 0.01)"), "{text}");
}

#[test]
fn a_warning_is_given_once_and_no_remark_is_cut_off_in_silence() {
    let scratch = Scratch::new();
    let sweep = "sweep: {ranks: [1, 4], machine.link.latency: [1us, 2us, 3us]}";
    let file = scratch.file("s.yaml", format!("{ALLTOALL}{sweep}"));
    let ran = hopsim("sweep {}", &[&file]);
    assert_eq!(ran.stderr.matches("nothing crossed the network").count(), 1, "{}", ran.stderr);
    assert!(ran.stderr.contains("(with ranks 1)"), "{}", ran.stderr);

    // Each of these benchmarks has a remark of its own on the window.
    let names = Name::all().filter(|(name, _)| !name.is_bandwidth()).map(|(_, name)| name).take(25);
    let sweep = format!("ranks: 2\nsweep: {{workload.benchmark.name: {}}}", value!(Vec::from_iter(names)));
    let file = scratch.file("s.yaml", ALLTOALL.replace("size: 64KiB", "window: 2") + &sweep);
    assert!(hopsim("sweep {}", &[&file]).succeeds().contains("and 5 more, which --csv"));
    assert_eq!(remarks(&json("sweep {}", &[&file]), "no_effect").len(), 25);
}

#[test]
fn a_swept_key_that_something_replaces_is_named() {
    let scratch = Scratch::new();
    for (sweep, flags, key) in [
        ("machine.link.latency: [1us, 2us]", "--set machine.link.latency=3us", "sweep.machine.link.latency"),
        (
            "machine.link.latency: [1us, 2us]",
            r#"--set machine.link={"latency":"3us"}"#,
            "machine.link.latency",
        ),
        ("machine.base: [summit, generic-ndr]", "--machine desmos-fdr", "machine.base"),
        (
            "machine.topology.star.nodes: [4, 8]",
            "--set machine.topology.mesh.dims=[4]",
            "machine.topology.star.nodes",
        ),
        ("workload.benchmark.size: [8, 16], workload: [halo]", "", "workload.benchmark.size"),
        ("fabric: {slow: {model: packet}}", "--model flow", "model"),
        ("ranks: [2], machine.link.latency: [1us], machine.link: [null]", "", "machine.link.latency"),
    ] {
        let file = scratch.file("s.yaml", format!("{ALLTOALL}ranks: 4\nsweep: {{{sweep}}}"));
        let named = remarks(&json(&format!("sweep {{}} {flags}"), &[&file]), "no_effect");
        let is_named = |(text, _): &(String, Value)| text.starts_with(&format!("{key}: a flag"));
        assert!(named.iter().any(is_named), "{sweep}: {named:?}");
    }
}

/// Runs `line` with an `sbatch` that runs these tasks of the array at once, and then ends with `status`.
fn with_sbatch(scratch: &Scratch, tasks: &str, status: u8, line: &str) -> Ran {
    let script = format!(
        "#!/bin/sh\nscript=$(cat)\ncd /\nfor task in {tasks}; do SLURM_ARRAY_TASK_ID=$task sh -c \"$script\" >&2; done
echo '17;cluster'\nexit {status}\n"
    );
    fs::set_permissions(scratch.file("sbatch", script), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = command(line, &[]);
    let path = format!("{}:{}", scratch.path("").display(), std::env::var("PATH").unwrap());
    command.env("PATH", path).current_dir(scratch.path(""));
    Ran::of(command)
}

#[test]
fn the_shards_get_every_flag() {
    let scratch = Scratch::new();
    let file = scratch.file("s.yaml", format!("{ALLTOALL}sweep: {{ranks: [4, 8]}}"));
    let flags = "--machine summit --model analytic --rate-tolerance 0.01 --ranks-per-node 2 --seed 9 \
        --set machine.link.latency=1us";
    let said =
        with_sbatch(&scratch, "1 2", 0, &format!("sweep s.yaml --submit 2 --time-limit 1000s {flags}"));
    assert!(said.succeeds().contains("--rate-tolerance=0.01"));
    let merged = json(&format!("sweep {{}} --merge {flags}"), &[&file]);
    assert_eq!(merged, json(&format!("sweep {{}} --fresh {flags}"), &[&file]));
}

#[test]
fn a_task_that_fails_while_sbatch_waits_is_reported_as_such() {
    let scratch = Scratch::new();
    scratch.file("s.yaml", format!("{ALLTOALL}sweep: {{ranks: [4, 8]}}"));
    with_sbatch(&scratch, "1", 1, "sweep s.yaml --submit 2 --sbatch=--wait")
        .fails(1, &["a task of job 17 failed", "shards 2 of 2"]);
}
