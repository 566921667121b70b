//! `hopsim trace`, and replays from the command line.

use std::fs;

use crate::support::{Scratch, hopsim, json};

const LAMMPS: &str = "examples/traces/lammps-melt-4";

#[test]
fn info_counts_and_draws_the_example() {
    let scratch = Scratch::new();
    let [plot, csv, report] = ["traffic.svg", "sizes.csv", "trace.html"].map(|name| scratch.path(name));
    let info =
        json(&format!("trace info {LAMMPS} --plot {{}} --csv {{}} --report {{}}"), &[&plot, &csv, &report]);
    let counts =
        ["ranks", "p2p_messages", "p2p_bytes", "collective_calls"].map(|key| info[key].as_u64().unwrap());
    assert_eq!(counts, [4, 3424, 49_930_720, 472]);
    assert!(fs::read_to_string(csv).unwrap().starts_with("min_bytes,max_bytes,messages,bytes\n0,0,8,0\n"));
    assert!(
        [plot, report]
            .iter()
            .all(|path| fs::read_to_string(path).unwrap().contains("Point-to-point traffic"))
    );
}

#[test]
fn a_converted_trace_takes_the_same_time() {
    let scratch = Scratch::new();
    let converted = scratch.path("melt.hop.gz");
    hopsim(&format!("trace convert {LAMMPS} -o {{}}"), &[&converted]).succeeds();
    let time = |path| json("run --machine angara-desmos --trace {}", &[path])["time_s"].as_f64().unwrap();
    assert_eq!(time(&converted), time(LAMMPS.as_ref()));
    assert!(fs::read(converted).unwrap().starts_with(&[0x1f, 0x8b]));
}

#[test]
fn conversion_leaves_no_half_file_and_replaces_no_input() {
    let scratch = Scratch::new();
    let (actions, index) =
        (scratch.file("rank.txt", "0 barrier\n0 barier\n"), scratch.file("index", "rank.txt"));
    hopsim("trace convert {} -o {}", &[&index, &scratch.path("out.hop")])
        .fails(2, &["rank.txt:2", "`barrier`"]);
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 2);
    hopsim("trace convert {} -o {}", &[&index, &actions]).fails(2, &["this is an input"]);
}

#[test]
fn a_deadlock_exits_with_1_and_a_lossy_trace_with_2() {
    let scratch = Scratch::new();
    let stuck = scratch.file("stuck.hop", "hopsim-trace 1\nranks 2\nrank 0\nrecv 1 tag=7\nrank 1\n");
    hopsim("run --machine summit --trace {}", &[&stuck]).fails(1, &["rank 0", "tag 7", "stuck.hop:4"]);
    let lossy = "run --machine summit --trace workloads/tests/traces/fixtures/eztrace-mix-4";
    hopsim(lossy, &[]).fails(2, &["incomplete", "MPI_Sendrecv"]);
}
