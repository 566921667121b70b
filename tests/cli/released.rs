//! Files that hopsim 0.1.0 wrote still open, are read whole, and give the results that they gave then.
//!
//! Every expected figure is what 0.1.0 printed. Where CHANGELOG.md states that a time changes, the test
//! takes the upgrade step or adds the stated difference.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Scratch, assert_close, json};

const FILES: &str = "tests/cli/data/released-0.1.0";

/// The upgrade step that restores the routes of 0.1.0 on a torus with an even ring.
const OLD_TIES: &str = "--set machine.routing.ties=random";

/// Allows for the rounding of a printed number, and nothing more.
const EXACT: f64 = 1e-12;

/// `hopsim run` with these arguments has this many messages and bytes, and takes this time.
#[track_caller]
fn assert_run(arguments: &str, messages: u64, bytes: u64, time_s: f64) {
    let result = json(&format!("run {arguments}"), &[]);
    assert_eq!(json!([result["messages"], result["bytes"]]), json!([messages, bytes]), "{arguments}");
    assert_close(&result["time_s"], time_s, EXACT);
}

/// One numeric column of a file in `measurements`.
fn csv_column(file: &str, column: &str) -> Vec<f64> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(FILES).join("measurements").join(file);
    let text = fs::read_to_string(path).unwrap();
    let mut lines = text.lines().map(|line| line.split(','));
    let index = lines.next().unwrap().position(|name| name == column).unwrap();
    lines.map(|mut cells| cells.nth(index).unwrap().parse().unwrap()).collect()
}

fn rows(result: &Value) -> &[Value] {
    result["rows"].as_array().unwrap()
}

#[test]
fn the_presets() {
    // Each of the two rendezvous on the SP1 now costs 54 us more.
    let sp1 = 0.24789407353 + 2.0 * 54e-6;
    for (name, nodes, time_s) in [
        ("angara-desmos", 32, 309.6144e-6),
        ("desmos-fdr", 32, 326.815978e-6),
        ("fugaku", 4096, 350.922136e-6),
        ("generic-edr", 648, 181.4592e-6),
        ("generic-ndr", 2048, 54.8996e-6),
        ("ibm-sp1", 128, sp1),
        ("ibm-sp2", 128, 0.060300430644),
        ("summit", 4608, 198.855504e-6),
    ] {
        let machine = format!("{FILES}/presets/{name}.yaml");
        assert_eq!(json(&format!("topology {machine}"), &[])["nodes"], nodes, "{name}");
        let pingpong = format!("--machine {machine} --benchmark pingpong --size 8,4KiB,1MiB --ranks 2");
        assert_run(&pingpong, 6, 2_105_360, time_s);
    }
}

#[test]
fn the_gpus_and_collectives_of_the_presets() {
    for (name, upgrade, messages, time_s) in [
        ("angara-desmos", OLD_TIES, 24, 28.508534e-6),
        ("desmos-fdr", "", 24, 29.04442e-6),
        ("generic-edr", "", 24, 22.345256e-6),
        ("generic-ndr", "", 24, 21.386014e-6),
        ("summit", "", 14, 59.432981e-6),
    ] {
        let allreduce = "--benchmark allreduce --size 4KiB --ranks 8 --buffer device";
        let arguments = format!("--machine {FILES}/presets/{name}.yaml {allreduce} {upgrade}");
        assert_run(&arguments, messages, messages * 4096, time_s);
    }
}

#[test]
fn the_scenarios() {
    for (name, upgrade, messages, bytes, time_s) in [
        ("2-load", "", 505, 4040, 23.999337e-6),
        ("6-logp", "", 7, 7, 34e-6),
        ("halo", OLD_TIES, 3520, 1_006_645_760, 0.016277863095),
        ("hybrid-sort", "", 6, 120_061_952, 0.21379385456),
        ("manual-scenarios", OLD_TIES, 46_080, 3_019_898_880, 0.002905838991),
        ("render", OLD_TIES, 73, 12_584_080, 0.069794420134),
        ("two-jobs", "", 981, 107_872_256, 0.00156697375),
    ] {
        assert_run(&format!("{FILES}/scenarios/{name}.yaml {upgrade}"), messages, bytes, time_s);
    }
}

#[test]
fn the_sweeps() {
    for (name, points, combinations, last_mean, last_cost) in [
        ("07-gpudirect", 36, 36, 14741.36552, None),
        ("4-switching", 28, 28, 0.212, None),
        // On the SP, each message now shares the four routes.
        ("manual-sweeps", 30, 6, 174422.930523 + 0.580553, Some(204_800.0)),
    ] {
        let scratch = Scratch::new();
        let line = format!("sweep {FILES}/scenarios/{name}.yaml --store {{}}");
        let result = json(&line, &[&scratch.path("store")]);
        assert_eq!((result["points"].as_array().unwrap().len(), rows(&result).len()), (points, combinations));
        let last = &rows(&result)[combinations - 1];
        assert_close(&last["values"][0]["mean"], last_mean, EXACT);
        assert_eq!(last["cost"].as_f64(), last_cost, "{name}");
    }
}

#[test]
fn a_calibrated_machine_and_measurements() {
    let [measured, predicted] = ["value", "predicted"].map(|column| csv_column("validated.csv", column));
    for files in [&["pingpong.csv", "allreduce.csv"][..], &["validated.csv"]] {
        let paths: Vec<_> = files.iter().map(|file| format!("{FILES}/measurements/{file}")).collect();
        let line = format!("validate --machine {FILES}/measurements/fitted.yaml {}", paths.join(" "));
        let result = json(&line, &[]);
        assert_eq!(rows(&result).len(), 9);
        for (index, row) in rows(&result).iter().enumerate() {
            assert_close(&row["value"], measured[index], EXACT);
            assert_close(&row["predicted"], predicted[index], EXACT);
        }
        assert_eq!(rows(&result)[8]["algorithm"], "recursive-doubling");
    }
}

#[test]
fn converted_and_recorded_traces() {
    // What `trace info` counts; then the messages, bytes and time of a replay, which includes collectives.
    for (name, counts, messages, bytes, time_s) in [
        ("lammps-melt-2.hop.gz", [2, 856, 24_948_032, 236, 5540], 1056, 24_949_986, 0.113346363687),
        ("mix-4.hop", [4, 23, 70_428, 60, 280], 118, 87_332, 647.293286e-6),
        ("mixworld-4.hop", [4, 19, 69_660, 60, 214], 103, 87_572, 63.340632e-6),
        ("stencil-2", [2, 40, 20_480, 10, 304], 51, 20_568, 181.933242e-6),
    ] {
        let trace = format!("{FILES}/traces/{name}");
        let info = json(&format!("trace info {trace}"), &[]);
        let fields = ["ranks", "p2p_messages", "p2p_bytes", "collective_calls", "operations"];
        assert_eq!(fields.map(|field| info[field].as_u64().unwrap()), counts, "{name}");
        let replay = format!("--machine {FILES}/presets/generic-edr.yaml --trace {trace}");
        assert_run(&replay, messages, bytes, time_s);
    }
}

#[test]
fn a_rules_file_of_tune() {
    let machine = format!("--machine {FILES}/presets/generic-edr.yaml");
    let bcast = format!("{machine} --benchmark bcast --size 1MiB --ranks 8");
    assert_run(&bcast, 7, 7_340_032, 595.000027e-6);
    // The file's last rule applies here.
    let tuned = format!("{bcast} --set machine.collectives.rules={FILES}/tuned.rules");
    assert_run(&tuned, 31, 8_912_896, 166.104641e-6);
}
