//! Fabrics and hostfiles give the network that was asked for.

mod fabrics;
mod hostfiles;

use serde_json::Value;

use crate::support::{Scratch, assert_close, hopsim, json};

#[test]
fn no_preset_depends_on_the_seed() {
    let listing = hopsim("machines", &[]).succeeds();
    let presets = [
        "angara-desmos",
        "desmos-fdr",
        "fugaku",
        "generic-edr",
        "generic-ndr",
        "ibm-sp1",
        "ibm-sp2",
        "summit",
    ];
    for preset in presets {
        assert!(listing.contains(preset));
        for model in ["analytic", "flow", "packet"] {
            for workload in ["bcast --size 64KiB", "alltoall --size 2KiB", "allreduce --size 16KiB"] {
                let line = format!(
                    "run --machine {preset} --model {model} --ranks 32 --benchmark {workload} --per-rank"
                );
                let times = |seed| json(&format!("{line} --seed {seed}"), &[])["rank_finish_s"].clone();
                let first = times(1);
                assert!(first.is_array() && first == times(2) && first == times(7), "{line}");
            }
        }
    }
}

#[test]
fn a_torus_draws_its_ties_only_when_asked() {
    let scratch = Scratch::new();
    let distinct_times = |more: &str| {
        let machine = format!(
            "topology: {{torus: {{dims: [4, 4, 4]}}}}\nlink: {{bandwidth: 1GB/s}}\nhost_link: {{bandwidth: unlimited}}\n{more}"
        );
        let machine = scratch.file("m.yaml", machine);
        let line = "run --machine {} --benchmark alltoall --size 4KiB --seed";
        let mut times =
            Vec::from_iter((1..6).map(|seed| json(&format!("{line} {seed}"), &[&machine])["time_s"].clone()));
        times.dedup();
        times.len()
    };
    assert_eq!((distinct_times(""), distinct_times("failures: {links: [[0, 1]]}")), (1, 1));
    assert!(distinct_times("routing: {ties: random}") > 1);
}

#[test]
fn a_fat_tree_keeps_its_radix_with_more_nics() {
    let found = json("topology generic-ndr --set machine.nic.count=4 --traffic uniform", &[]);
    // 8,192 NICs without taper on 64 ports: 256 leaves, as many switches above them, and 128 at the top.
    assert_eq!((&found["switches"], &found["ideal_throughput"]), (&Value::from(640), &Value::from(1.0)));
    let scratch = Scratch::new();
    let tapered = scratch.file("m.yaml", "topology: {fat_tree: {radix: 64, nodes: 1024, taper: 2}}");
    assert_eq!(json("topology {}", &[&tapered])["switches"], 36);
}

#[test]
fn a_taper_of_three_to_two_lies_between_its_neighbours() {
    let scratch = Scratch::new();
    let tree = |uplinks: u32| {
        let topology = format!("topology: {{fat_tree: {{down: [6, 5], up: [1, {uplinks}]}}}}");
        scratch.file("m.yaml", format!("{topology}\nlink: {{bandwidth: 1GB/s}}"))
    };
    assert_close(&json("topology {} --traffic uniform", &[&tree(4)])["ideal_throughput"], 5.0 / 6.0, 1e-9);
    // Each leaf sends 6 * 24 messages of 64 us over its uplinks, all at once.
    let line = "run --machine {} --benchmark alltoall --size 64kB --algorithm linear";
    assert_close(&json(line, &[&tree(4)])["time_s"], 6.0 * 24.0 * 64e-6 / 4.0, 1e-6);
    // Packets also block one another, so the packet model is held against uplinks drawn at random.
    let accepted = |uplinks, routing: &str| {
        let line = format!(
            "run --machine {{}} --set workload.traffic.pattern=uniform --set workload.traffic.load=1 --set machine.routing={routing}"
        );
        json(&line, &[&tree(uplinks)])["traffic"]["accepted"].as_f64().unwrap()
    };
    let found = accepted(4, "destination-mod-k");
    assert!(
        found > 0.98 * accepted(4, "random-up") && found > 1.27 * accepted(3, "destination-mod-k"),
        "{found}"
    );
}

#[test]
fn traffic_with_no_route_is_no_throughput() {
    let scratch = Scratch::new();
    let cut = "topology: {mesh: {dims: [4]}}\nlink: {bandwidth: 1GB/s}\nfailures: {links: [[1, 2]]}";
    let cut = scratch.file("m.yaml", cut);
    let uniform = json("topology {} --traffic uniform", &[&cut]);
    assert_close(&uniform["ideal_throughput"], 0.5, 1e-9);
    assert_close(&uniform["unroutable_traffic"], 0.5, 1e-9);
    assert_eq!(json("topology {} --traffic bit-complement", &[&cut])["ideal_throughput"], 0.0);
}

#[test]
fn topology_names_what_has_no_effect() {
    let text = hopsim("topology angara-desmos --nodes 8 --set machine.failures.seed=3", &[]).succeeds();
    assert!(
        text.contains("no effect: --nodes: ") && text.contains("no effect: machine.failures.seed: "),
        "{text}"
    );
}
