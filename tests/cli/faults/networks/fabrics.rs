//! Fabric files as their tools write them.

use std::path::PathBuf;

use crate::support::{Scratch, assert_close, hopsim, json};

/// A machine whose fabric is `text`, in the file `fabric`.
fn machine(scratch: &Scratch, text: &str) -> PathBuf {
    scratch.file("fabric", text);
    scratch.file(
        "m.yaml",
        "topology: {file: {path: fabric}}\nlink: {bandwidth: 100Gb/s}\nswitch: {latency: 7us}",
    )
}

#[test]
fn a_cable_between_hosts_passes_no_switch() {
    let scratch = Scratch::new();
    let pair = machine(&scratch, "hosts g0 g1\ng0 g1 200Gb/s 1us");
    let found = json("topology {}", &[&pair]);
    let counts =
        ["nodes", "switches", "cables", "host_links", "cables_between_hosts"].map(|key| found[key].clone());
    assert_eq!(counts, [2, 0, 0, 0, 1]);
    // 1 MB takes 40 us. Only the last route passes a switch.
    for (fabric, microseconds) in [
        ("hosts g0 g1\ng0 g1 200Gb/s 1us", 41.0),
        ("hosts g[0-2]\ng0 g2\ng1 g2\ng0 g1 200Gb/s 1us", 41.0),
        ("hosts g[0-2]\ng[0-1] s 200Gb/s 1us\ng0 g2", 49.0),
    ] {
        for model in ["analytic", "flow", "packet"] {
            let line =
                format!("run --machine {{}} --model {model} --ranks 2 --benchmark pingpong --size 1MB");
            assert_close(&json(&line, &[&machine(&scratch, fabric)])["time_s"], 2e-6 * microseconds, 1e-6);
        }
    }
}

#[test]
fn two_hosts_take_their_own_cable_unless_it_is_slower() {
    let scratch = Scratch::new();
    // 1 MB takes 80 us at 100 Gb/s, and the switch 7 us.
    for (rate, more, microseconds) in [
        (400, "", 20.0),
        (100, "", 80.0),
        (10, "", 87.0),
        (400, "--set machine.nic.binding=[0]", 87.0),
        (10, "--set machine.nic.binding=[1]", 800.0),
    ] {
        let machine = machine(&scratch, &format!("hosts g[0-2]\ng0 g1 {rate}Gb/s\ng[0-2] s"));
        for model in ["analytic", "flow"] {
            let line = format!(
                "run --machine {{}} --model {model} --ranks 2 --benchmark pingpong --size 1MB {more}"
            );
            assert_close(&json(line.trim(), &[&machine])["time_s"], 2e-6 * microseconds, 1e-6);
        }
    }
}

#[test]
fn hosts_do_not_forward() {
    let scratch = Scratch::new();
    let line = machine(&scratch, "hosts a b c\na b\nb c");
    assert_eq!(json("topology {}", &[&line])["unreachable_pairs"], 2);
    hopsim("run --machine {} --benchmark alltoall", &[&line]).fails(1, &["cannot be reached"]);
    // Each node sends over one of its three cables.
    let all_to_all = machine(&scratch, "hosts n[0-3]\nn0 n[1-3]\nn1 n[2-3]\nn2 n3");
    let found = json("topology {} --traffic bit-complement", &[&all_to_all]);
    assert_close(&found["ideal_throughput"], 1.0 / 3.0, 1e-9);
}

#[test]
fn included_files_are_inputs() {
    let scratch = Scratch::new();
    let machine = machine(&scratch, "Include leaves.csv\nSwitchName=top Switches=a,b");
    let leaves = scratch.file("leaves.csv", "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]");
    hopsim("topology {} --csv {}", &[&machine, &leaves]).fails(2, &["leaves.csv"]);
    let sweep =
        "machine: m.yaml\nworkload: {benchmark: {name: barrier}}\nsweep: {machine.link.latency: [1us]}";
    let sweep = scratch.file("sweep.yaml", sweep);
    let ranks = || json("sweep {}", &[&sweep])["points"][0]["result"]["ranks"].clone();
    assert_eq!(ranks(), 4);
    scratch.file("leaves.csv", "SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-6],m1");
    assert_eq!(ranks(), 7);
}
