//! Hostfiles and rankfiles as launchers read them.

use crate::studies::placement::{nodes, refused, scenario};
use crate::support::{Scratch, assert_close, hopsim, json};

const HOSTFILE: &str = "placement: {hostfile: hosts}";

#[test]
fn two_full_names_are_two_hosts() {
    let scratch = Scratch::new();
    let hosts = scratch.file("hosts", "worker.1.example.net\nworker.2.example.net\n");
    let star =
        scratch.file("m.yaml", "topology: {star: {nodes: 16}}\nlink: {bandwidth: 10GB/s, latency: 1us}");
    let line = "run --machine {} --benchmark pingpong --size 1MB --set placement.hostfile={}";
    assert_close(&json(line, &[&star, &hosts])["time_s"], 2.0 * 102e-6, 1e-9);
    for (text, wanted) in [
        ("n1.east\nn1.west\nn2.east", [0, 1, 2]),
        ("n1\nn01\nn2", [0, 1, 2]),
        ("a\n0\nb", [1, 0, 2]),
        ("n3.lan\nN3\nn5.LAN.", [3, 3, 5]),
        ("10.0.0.2\n10.0.1.2\nme@10.0.1.2", [0, 1, 1]),
        ("10.0.0.101\n10.0.0.102:2", [0, 1, 1]),
        ("fd00::a\nme@FD00:0::a\nfd00::b", [0, 0, 1]),
    ] {
        assert_eq!(nodes(HOSTFILE, text), wanted, "{text}");
    }
    refused(HOSTFILE, "w.a\nw.b\nw", &["hosts:3", "`w` could be `w.a` or `w.b`"]);
    let named = format!("node_names: 'w.[1-15].net,v'\n{HOSTFILE}");
    assert_eq!(nodes(&named, "w.9.net\nv.net\nw.2.net"), [8, 15, 1]);
    refused(&named, "v.a\nv.b", &["hosts:2", "would both be"]);
    refused(&named, "w.1.net\nw.16.net", &["hosts:2", "unknown host"]);
    let ranks = "rank 0=me@w.1.net slot=0\nrank 1=w.2.net slots=1 // the second";
    assert_eq!(nodes("placement: {rankfile: hosts}", ranks), [0, 1]);
}

#[test]
fn open_mpis_syntax_is_read() {
    for text in [
        "n2 cpu=2\nn7 count = 1 port=22 username=me",
        "n2 max-slots=2\nn7 slots=1 cpu_max=9",
        "// mine\n/* n1\n n4 */ n2 slots=2 /* # */\nn7 // n8",
        "n1 slots=4\nme@n2 slots=2\n^n1.lan\nn7\nn8.lan\n^me@n8",
        "n2 slots=1\nn7\nn2",
        "rank 0=n2 slot=0\nrank 1=n2 slot=1\nrank 2=n7 slot=0",
        "+n2 slots=2\n+n7",
        "n2*2,n7",
        "n2:2 ifhn=n2-ib binding=core\nn7 user=me",
    ] {
        assert_eq!(nodes(HOSTFILE, text), [2, 2, 7], "{text}");
    }
    assert_eq!(nodes(HOSTFILE, "+e:2 slots=2\nn1"), [0, 0, 2, 2, 1]);
    assert_eq!(nodes(&format!("ranks: 3\n{HOSTFILE}"), "n1\n+e"), [1, 0, 2]);
    // MPICH and Slurm keep the order of the lines.
    assert_eq!(nodes(HOSTFILE, "n2:1\nn7:1\nn2:1"), [2, 7, 2]);
    for (text, words) in [
        ("n1\nn2 slots=4 max_slots=2", "hosts:2: 4 slots are more than the most, 2"),
        ("n1:2 slots=4", "hosts:1: `n1:2` has a second number"),
        ("n1\n/* n2\nn3", "hosts:2: the comment never ends"),
        ("n1\n^n1", "no host with a slot is left"),
        ("n1\na@b@c", "hosts:2: `a@b@c` is no host name"),
        ("n1\n+e:16", "hosts:2: only 15 empty nodes"),
    ] {
        refused(HOSTFILE, text, &[words]);
    }
    refused("placement: {rankfile: hosts}", "rank 0=a slot=0 rank 1=b", &["hosts:1"]);
}

#[test]
fn ranks_per_node_overrules_slots() {
    let with = |count: u32| format!("ranks_per_node: {count}\n{HOSTFILE}");
    for text in ["n2 slots=4\nn7 slots=4", "n2:4\nn7:1", "n2\nn2\nn2\nn7\nn7\nn2"] {
        assert_eq!(nodes(&with(1), text), [2, 7], "{text}");
        assert_eq!(nodes(&with(2), text), [2, 2, 7, 7], "{text}");
    }
    refused(&format!("ranks: 3\n{}", with(1)), "a slots=4\nb slots=4", &["2 nodes with 1 on each"]);

    let scratch = Scratch::new();
    let hosts = scratch.file("hosts", "a slots=4\nb slots=4");
    let line = "run --machine generic-edr --benchmark sendrecv-ring --ranks 2 --set placement.hostfile={}";
    assert_eq!(json(line, &[&hosts])["nodes"], 1);
    assert_eq!(json(&format!("{line} --ranks-per-node 1"), &[&hosts])["nodes"], 2);
    for (of_all, of_job, ranks) in [("", "", 8), ("ranks_per_node: 1", "", 2), ("", "ranks_per_node: 1", 2)] {
        let job = format!("{{workload: {{benchmark: {{name: barrier}}}}, {HOSTFILE}, {of_job}}}");
        let jobs = scratch.file("jobs.yaml", format!("machine: generic-edr\njobs: [{job}]\n{of_all}"));
        assert_eq!(json("run {}", &[&jobs])["ranks"], ranks);
    }
}

#[test]
fn max_slots_limits_oversubscription() {
    let keys = format!("ranks_per_node: 3\n{HOSTFILE}");
    assert_eq!(nodes(&keys, "n1 slots=1 max_slots=2\nn2"), [1, 1, 2, 2, 2]);
    refused(
        &format!("ranks: 5\n{keys}"),
        "n1 max_slots=2\nn2 max_slots=2",
        &["the 4 that the hosts' `max_slots` allow"],
    );
}

#[test]
fn what_a_file_overrules_is_named() {
    for (keys, hosts, note) in [
        ("ranks_per_node: 2\nplacement: {hostfile: hosts}", "n1 max_slots=1\nn2", "`max_slots` is below"),
        (
            "ranks_per_node: 1\nplacement: {rankfile: hosts}",
            "rank 0=a\nrank 1=a",
            "`ranks_per_node` has no effect",
        ),
        (
            "ranks_per_node: 2\nplacement: {rankfile: hosts}",
            "rank 0=a\nrank 1=b",
            "`ranks_per_node` has no effect",
        ),
        (
            "placement: {rankfile: hosts}",
            "rank 0=a slot=1\nrank 1=b slot=1",
            "bindings to cores have no effect",
        ),
        (HOSTFILE, "a\nb\na", "Open MPI would fill a repeated host first"),
        ("node_names: n[1-16]", "", "node_names: no placement names hosts"),
    ] {
        let scratch = Scratch::new();
        scratch.file("hosts", hosts);
        let text = hopsim("run {}", &[&scenario(&scratch, keys)]).succeeds();
        assert!(text.contains(note), "{text}");
    }
}
