//! What runs put on each link, and how long they take over it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Scratch, assert_close, json, shared};

const MODELS: [&str; 3] = ["analytic", "flow", "packet"];

/// A row of `--links`: from, to, bytes, busy time, utilisation and window.
type Link = (String, String, u64, f64, f64, f64);

/// A trace in which the first rank of each pair sends `size` to the second.
fn pairs(ranks: u32, pairs: &[(u32, u32)], size: &str) -> String {
    let message =
        |(from, to): &(u32, u32)| format!("rank {from}\nisend {to} {size}\nrank {to}\nirecv {from}\n");
    format!(
        "hopsim-trace 1\nranks {ranks}\nrank all\nsleep 0ns\n{}",
        String::from_iter(pairs.iter().map(message))
    )
}

/// The result of a trace, and the links that carried anything.
fn replay(scratch: &Scratch, machine: &str, trace: &str, flags: &str) -> (Value, Vec<Link>) {
    let files = [scratch.file("m.yaml", machine), scratch.file("t.hop", trace), scratch.path("links.csv")];
    let line = format!("run --machine {{}} --trace {{}} --links {{}} --per-rank {flags}");
    let result = json(&line, &files.each_ref().map(|path| path as &Path));
    let rows = csv::Reader::from_path(&files[2]).unwrap().into_deserialize().map(Result::<Link, _>::unwrap);
    (result, rows.filter(|link| link.2 > 0 || link.3 > 0.0).collect())
}

fn imported(scratch: &Scratch, edges: &str) -> String {
    scratch.file("edges.txt", edges);
    "topology: {file: {path: edges.txt}}\nlink: {bandwidth: 1GB/s}".to_owned()
}

#[test]
fn host_links_of_one_and_five_nanoseconds_take_six_both_ways() {
    let scratch = Scratch::new();
    for edges in ["a s 1ns\nb s 5ns", "s b 5ns\ns a 1ns"] {
        for (model, pair) in MODELS.into_iter().flat_map(|model| [(model, (0, 1)), (model, (1, 0))]) {
            let trace = pairs(2, &[pair], "0");
            let (result, _) =
                replay(&scratch, &imported(&scratch, edges), &trace, &format!("--model {model}"));
            assert_close(&result["time_s"], 6e-9, 1e-9);
        }
    }
}

#[test]
fn four_flows_between_unequal_groups_get_a_quarter_of_the_link_each() {
    let scratch = Scratch::new();
    let machine = imported(&scratch, "a[1-4] left 50GB/s\nb[1-6] right 40GB/s\nleft right 10GB/s");
    let trace = pairs(10, &[(0, 4), (1, 5), (2, 6), (3, 9)], "2.5MB");
    for (model, tolerance) in [("flow", 1e-6), ("packet", 0.01)] {
        let (result, _) = replay(&scratch, &machine, &trace, &format!("--model {model}"));
        [4, 5, 6, 9].iter().for_each(|&rank| assert_close(&result["rank_finish_s"][rank], 1e-3, tolerance));
    }
}

#[test]
fn one_packet_keeps_its_link_busy_for_its_share_of_the_window() {
    let scratch = Scratch::new();
    let trace = pairs(2, &[(0, 1)], "100") + "rank 1\nsleep 1ms\n";
    for (model, header) in MODELS.into_iter().flat_map(|model| [(model, 0), (model, 25)]) {
        let machine = format!(
            "topology: {{mesh: {{dims: [2]}}}}\nlink: {{bandwidth: 200Gb/s}}\npacket: {{header: {header}}}"
        );
        let (_, links) = replay(&scratch, &machine, &trace, &format!("--model {model}"));
        assert_eq!(links.len(), 3);
        let busy = if header == 0 { 4e-9 } else { 5e-9 };
        for (.., found, share, window) in links {
            [(found, busy), (share, busy / 1e-3), (window, 1e-3)]
                .iter()
                .for_each(|&(found, wanted)| assert_close(&json!(found), wanted, 1e-9));
        }
    }
}

#[test]
fn a_one_way_flow_shows_on_the_forward_channels_of_its_path_only() {
    let scratch = Scratch::new();
    let machine = "topology: {torus: {dims: [5, 5]}}\nlink: {bandwidth: 1GB/s}";
    let path = ["node 0", "switch 0", "switch 4", "switch 9", "node 9"];
    for model in MODELS {
        let (_, links) = replay(&scratch, machine, &pairs(25, &[(0, 9)], "1MB"), &format!("--model {model}"));
        let ends = BTreeSet::from_iter(links.iter().map(|link| (&*link.0, &*link.1)));
        assert_eq!(ends, path.windows(2).map(|pair| (pair[0], pair[1])).collect());
        assert!(links.iter().all(|link| (link.2, link.3) == (1_000_000, 1e-3)), "{links:?}");
    }
}

#[test]
fn a_route_between_gpus_passes_each_level_once_in_each_direction() {
    // Two GPUs in a node, two nodes in a rack, two racks in a row, and two rows.
    let machine = "topology: {fat_tree: {down: [2, 2, 2], up: [1, 1, 1]}}\nlink: {bandwidth: 1GB/s}
gpu: {count: 2}\nmpi: {gpu: {transfer: direct}}";
    let above = |node: u32| [node / 2, 4 + node / 4, 6].map(|switch| format!("switch {switch}"));
    let (scratch, mut wanted) = (Scratch::new(), std::collections::BTreeMap::new());
    let all = (0..256).map(|pair| (pair / 16, pair % 16)).filter(|(from, to)| from != to);
    for (from, to) in all.clone().map(|(from, to)| (from / 2, to / 2)).filter(|(from, to)| from != to) {
        let (up, down) = (above(from), above(to));
        let summit = (0..3).position(|level| up[level] == down[level]).unwrap();
        let ends = [from, to].map(|node| format!("node {node}"));
        let path =
            [&ends[0]].into_iter().chain(&up[..=summit]).chain(down[..summit].iter().rev()).chain([&ends[1]]);
        for pair in Vec::from_iter(path).windows(2) {
            *wanted.entry((pair[0].clone(), pair[1].clone())).or_default() += 1000;
        }
    }
    let trace = pairs(16, &Vec::from_iter(all), "1000");
    for model in MODELS {
        let (_, links) = replay(
            &scratch,
            machine,
            &trace,
            &format!("--model {model} --ranks-per-node 2 --set buffer=device"),
        );
        assert_eq!(wanted, links.into_iter().map(|link| ((link.0, link.1), link.2)).collect());
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn listed_pairs_run_on_a_real_infiniband_fabric() {
    let scratch = Scratch::new();
    let machine = json!({"topology": {"file": {"path": shared("samples/fabrics/ib-topograph-dgx-ndr.txt")}}});
    let trace = pairs(191, &[(0, 190), (17, 101), (101, 3)], "1MB");
    for model in MODELS {
        let (result, links) = replay(&scratch, &machine.to_string(), &trace, &format!("--model {model}"));
        assert_eq!((&result["messages"], &result["bytes"]), (&json!(3), &json!(3_000_000)));
        let hop_bytes = result["hop_bytes"].as_f64().unwrap();
        assert_eq!(links.iter().map(|link| link.2 as f64).sum::<f64>(), 2.0 * 3e6 + hop_bytes);
    }
    let found = json("topology {}", &[&scratch.path("m.yaml")]);
    assert_eq!([&found["switches"], &found["nodes"]], [40, 191]);
    assert_eq!(found["cables"].as_u64().unwrap() + found["host_links"].as_u64().unwrap() + 40, 1114);
    assert!(found["notes"].to_string().contains("not hosts, left out with their links: 40"));
}
