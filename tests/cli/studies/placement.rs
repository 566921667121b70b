//! Which node each rank gets.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::support::{Scratch, hopsim, json};

const TORUS: &str = "{topology: {torus: {dims: [4, 4]}}, link: {bandwidth: 1GB/s}}";

pub fn scenario(scratch: &Scratch, keys: &str) -> PathBuf {
    let machine = if keys.contains("machine:") { String::new() } else { format!("machine: {TORUS}\n") };
    scratch.file("s.yaml", format!("{machine}workload: {{benchmark: {{name: ring-shift}}}}\n{keys}"))
}

/// The node of each rank, with `hosts` as the file of that name.
#[track_caller]
pub fn nodes(keys: &str, hosts: impl AsRef<[u8]>) -> Vec<u32> {
    let scratch = Scratch::new();
    scratch.file("hosts", hosts);
    hopsim("run {} --per-rank --csv {}", &[&scenario(&scratch, keys), &scratch.path("r.csv")]).succeeds();
    let rows = std::fs::read_to_string(scratch.path("r.csv")).unwrap();
    rows.lines().skip(1).map(|row| row.split(',').nth(1).unwrap().parse().unwrap()).collect()
}

#[track_caller]
pub fn refused(keys: &str, hosts: &str, words: &[&str]) {
    let scratch = Scratch::new();
    scratch.file("hosts", hosts);
    hopsim("run {}", &[&scenario(&scratch, keys)]).fails(2, words);
}

#[test]
fn dead_nodes_are_left_out_while_there_are_spare_ones() {
    let machine =
        format!("machine: {}", TORUS.replace("link:", "failures: {nodes: [1], switches: [3]}, link:"));
    assert_eq!(nodes(&format!("{machine}\nranks: 4"), ""), [0, 2, 4, 5]);
    let drawn = BTreeSet::from_iter(nodes(&format!("{machine}\nranks: 14\nplacement: random"), ""));
    assert_eq!(drawn, (0..16).filter(|node| ![1, 3].contains(node)).collect());
    hopsim("run {}", &[&scenario(&Scratch::new(), &machine)]).fails(1, &["cannot be reached", "dead"]);
}

#[test]
fn each_rule_gives_its_nodes() {
    let six = |placement| nodes(&format!("ranks: 6\nranks_per_node: 2\nplacement: {placement}"), "");
    assert_eq!(six("block"), [0, 0, 1, 1, 2, 2]);
    assert_eq!(six("cyclic"), [0, 1, 2, 0, 1, 2]);
    assert_eq!(six("spread"), [0, 0, 5, 5, 10, 10]);
    assert_eq!(six("{node_list: 'cn[09,02-03]'}"), [9, 9, 2, 2, 3, 3]);
    assert_eq!(nodes("placement: {sub_torus: {dims: [2, 2], origin: [1, 2]}}", ""), [9, 10, 13, 14]);
    refused("placement: {sub_torus: {dims: [2, 2], origin: [3, 0]}}", "", &["s.yaml:3", "leaves [4, 4]"]);
    refused("placement: {sub_torus: {dims: [2]}}", "", &["no part of [4, 4]"]);
}

#[test]
fn random_nodes_are_distinct_and_follow_the_seed() {
    let drawn = |rule, seed| nodes(&format!("ranks: 8\nplacement: {rule}\nseed: {seed}"), "");
    assert_eq!(drawn("random", 1), drawn("random", 1));
    assert_ne!(drawn("random", 1), drawn("random", 2));
    let distinct = BTreeSet::from_iter(drawn("random", 1));
    assert!(distinct.len() == 8 && distinct.last() > Some(&7));
    assert!(!drawn("shuffled", 1).is_sorted());
    assert_eq!(BTreeSet::from_iter(drawn("shuffled", 1)), (0..8).collect());
}

#[test]
fn hop_bytes_follow_the_placement() {
    let scratch = Scratch::new();
    let hop_bytes = |list| {
        let file = scenario(&scratch, &format!("placement: {{node_list: '{list}'}}"));
        json("run {} --size 1000", &[&file])["hop_bytes"].as_f64().unwrap()
    };
    assert_eq!((hop_bytes("0,1"), hop_bytes("0,10")), (2000.0, 8000.0));
}

#[test]
fn a_hostfile_is_read_however_it_was_saved() {
    let keys = "ranks: 4\nplacement: {hostfile: hosts}";
    let utf16: Vec<u8> = "\u{feff}n3\nn1\nn4\nn5".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(nodes(keys, utf16), [3, 1, 4, 5]);
    for text in ["n3\nn1\nn4\nn5", "n3\r\nn1\r\nn4\r\nn5", "# mine\n\n N3.lan\nme@n1 slots = 1\nn[4-5]\n"] {
        assert_eq!(nodes(keys, text), [3, 1, 4, 5], "{text}");
    }
}

#[test]
fn more_ranks_than_slots_must_be_asked_for() {
    let keys = "ranks: 5\nplacement: {hostfile: hosts}";
    refused(keys, "a\nb\nc\nd", &["5 ranks do not fit on 4 nodes", "ranks_per_node to 2"]);
    assert_eq!(nodes(&format!("{keys}\nranks_per_node: 2"), "a\nb\nc\nd"), [0, 0, 1, 1, 2]);
    for text in ["n2 slots=3\nn7 slots=2", "n2:3\nn7:2", "n2*3\nn7 2", "n2\nn2\nn2\nn7\nn7"] {
        assert_eq!(nodes(keys, text), [2, 2, 2, 7, 7], "{text}");
    }
    refused(keys, "n1\nn2 slot=4", &["hosts:2", "`slot=4`"]);
    refused(keys, "# none", &["names no host"]);
}

#[test]
fn a_rankfile_places_each_rank_once() {
    let keys = "placement: {rankfile: hosts}";
    assert_eq!(nodes(keys, "rank 1=n7 slot=1:0-2\nRANK 0 = n3 slot=0\nrank 2=+n5"), [3, 7, 5]);
    refused(keys, "rank 0=a\nrank 1=b\nrank 1=c", &["hosts:3", "rank 1 is placed twice"]);
    refused(keys, "rank 0=a\nrank 2=b", &["rank 1 is missing"]);
    refused(keys, "rank 0=a\nb", &["hosts:2", "rank 0=node01"]);
    refused(&format!("{keys}\nranks: 3"), "rank 0=a\nrank 1=b", &["2 ranks, not 3"]);
}

#[test]
fn names_are_the_machines_own_where_it_has_any() {
    assert_eq!(nodes("placement: {node_list: 'n[16,01]'}", ""), [15, 0]);
    assert_eq!(nodes("node_names: r[1-2]n[1-8]\nplacement: {node_list: 'r2n1,r1n2'}", ""), [8, 1]);
    refused("node_names: r[1-2]n[1-8]\nplacement: {node_list: r3n1}", "", &["unknown host `r3n1`"]);
    refused("node_names: n[1-8]", "", &["16 nodes", "8 different"]);
    refused("placement: {hostfile: hosts}", "n1\nn99", &["hosts:2", "node 99", "node_names"]);
    let imported = "machine: {topology: {file: {path: hosts}}, link: {bandwidth: 1GB/s}}
placement: {node_list: 'x9,x7'}";
    assert_eq!(nodes(imported, "SwitchName=s Nodes=x[7-9]"), [2, 0]);
    let in_full = imported.replace("x9,x7", "x.b,x.a,y");
    assert_eq!(nodes(&in_full, "SwitchName=s Nodes=x.a,x.b,y.a"), [1, 0, 2]);
    refused(
        &imported.replace("x9,x7", "x,y"),
        "SwitchName=s Nodes=x.a,x.b,y.a",
        &["`x` could be `x.a` or `x.b`"],
    );
}
