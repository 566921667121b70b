//! A flag decides what the file does not say. It is refused if the file contradicts it, and named if it is unused.

use super::{MACHINE, assert_warns, cells, rows_of, validate};
use crate::support::{Scratch, hopsim};

const SILENT: &str = "benchmark,bytes,value,unit\npingpong,1024,10,us\n";
const FULL: &str = "benchmark,algorithm,nodes,ranks_per_node,mapping,buffer,element,segment,bytes,value,unit
bcast,pipeline,2,2,block,host,4,1KiB,4096,10,us\n";
const LATENCY: &str = "# OSU MPI Latency Test v7.4\n8 1.10\n";

#[test]
fn flags_fill_what_a_table_leaves_out() {
    for words in
        ["@2x1 --buffer device", "@2x1,device", " --nodes 2 --set ranks_per_node=1 --set buffer=device"]
    {
        assert_eq!(cells(SILENT, words, "nodes buffer"), "2 device");
    }
    let flags = "@4x1 --benchmark bcast --algorithm pipeline --segment 256 --element 2";
    assert_eq!(
        cells("bytes,value,unit\n1024,10,us\n", flags, "algorithm segment element messages"),
        "pipeline 256 2 12"
    );
}

#[test]
fn a_flag_that_the_file_contradicts_is_an_error() {
    let flags = [
        "--nodes 4",
        "--ranks-per-node 1",
        "--mapping cyclic",
        "--buffer device",
        "--benchmark reduce",
        "--algorithm binomial",
        "--segment 2KiB",
        "--element 8B",
    ];
    for flag in flags {
        validate(FULL, &format!(" {flag}")).fails(2, &["job.out:2", "contradicts", flag]);
    }
    assert_eq!(validate(FULL, "@2x2,block,host,bcast --algorithm Pipeline --segment 1024").stderr, "");
    validate(LATENCY, "@2x4").fails(2, &["2 ranks ran"]);
    validate(&format!("srun -N1 -n2 osu_latency\n{LATENCY}"), "@2x1").fails(2, &["contradicts"]);
}

#[test]
fn a_flag_that_one_part_needs_does_not_overrule_another() {
    let text = "benchmark,buffer,bytes,value,unit\npingpong,host,8,1,us\npingpong,,8,2,us\n";
    assert_eq!(cells(text, "@2x1 --buffer device", "buffer"), "host, device");
    assert_warns(text, "@2x1 --buffer device", "job.out:2");

    let scratch = Scratch::new();
    let allreduce = scratch.file("allreduce.out", "# OSU MPI Allreduce Latency Test v5.8\n8 3.00\n");
    let files = [&*scratch.file("m.yaml", MACHINE), &scratch.file("latency.out", LATENCY), &allreduce];
    let rows = rows_of(hopsim("validate --json --machine {} {} {} --nodes 2 --ranks-per-node 4", &files));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["ranks_per_node"])), [1, 4]);
}

#[test]
fn what_has_no_effect_is_named_or_refused() {
    for flag in [
        "--window 8",
        "--algorithm ring",
        "--segment 1KiB",
        "--element 8B",
        "--mapping cyclic",
        "--buffer pinned",
    ] {
        assert_warns(SILENT, &format!("@2x1 {flag}"), &format!("{flag} applies to no row"));
    }
    assert_warns("benchmark,window,bytes,value,unit\nbcast,8,8,1,us\n", "@2x1", "`window` is ignored");
    for key in ["ranks=4", "limits.events=5", "workload.benchmark.name=bcast"] {
        validate(SILENT, &format!("@2x1 --set {key}")).fails(2, &["has no effect"]);
    }
    hopsim("validate --machine dgx1 --buffer device", &[]).fails(2, &["--buffer"]);
    let scratch = Scratch::new();
    let files = [&*scratch.file("m.yaml", MACHINE), &scratch.file("rows.csv", FULL)];
    hopsim("calibrate --machine {} {} --buffer device", &files).fails(2, &["contradicts"]);
}

#[test]
fn rows_that_cannot_have_run_are_refused() {
    let header = "benchmark,nodes,ranks_per_node,ranks,element,peer,iterations,bytes,value,unit";
    for (row, message) in [
        ("allreduce,2,4,9,,,,8,1,us", "9 ranks"),
        ("allreduce,2,4,4,,,,8,1,us", "4 ranks"),
        ("allreduce,2,1,,8,,,12,1,us", "whole number of elements"),
        ("allreduce,2,1,,0,,,12,1,us", "out of range"),
        ("pingpong,2,1,,,2,,8,1,us", "no such partner"),
        ("pingpong,2,1,,,,0,8,1,us", "not a count"),
        ("pingpong,2,1,,,,1,8,inf,us", "infinite"),
    ] {
        validate(&format!("{header}\n{row}\n"), "").fails(2, &["job.out:2", message]);
    }
}
