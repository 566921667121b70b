//! The flow model against SimGrid, on the same traces and platforms.
//!
//! Links have no latency, since only then is SimGrid's CM02 model plain max-min.

use std::fmt::Write;

use hopsim_sim::random::generator;
use rand::seq::SliceRandom;

use crate::Args;
use crate::measure::{Bench, geometric_mean, table};

const SIMGRID: &str =
    "-no-privatize --cfg=network/model:CM02 --cfg=network/crosstraffic:0 --cfg=network/TCP-gamma:0
    --cfg=contexts/factory:raw --cfg=contexts/guard-size:0 --cfg=smpi/allreduce:rdb --cfg=smpi/alltoall:pair";

/// The actions of one rank, without its number.
type Actions = Box<dyn Fn(usize) -> Vec<String>>;

fn exchange(sources: &[usize], targets: &[usize], bytes: u32) -> Vec<String> {
    let receives = sources.iter().enumerate().map(|(tag, from)| format!("irecv {from} {tag} {bytes}"));
    let sends = targets.iter().enumerate().map(|(tag, to)| format!("isend {to} {tag} {bytes}"));
    receives.chain(sends).chain(["waitall".to_owned()]).collect()
}

fn halo(rank: usize) -> Vec<String> {
    let neighbour =
        |stride: usize, by: usize| rank - rank / stride % 16 * stride + (rank / stride + by) % 16 * stride;
    let around =
        |steps: [usize; 2]| [1, 16, 256].map(|stride| steps.map(|by| neighbour(stride, by))).concat();
    vec![exchange(&around([15, 1]), &around([1, 15]), 128 << 10); 20].concat()
}

fn permutations(ranks: usize) -> Actions {
    let shuffled = |round| {
        let mut targets: Vec<_> = (0..ranks).collect();
        targets.shuffle(&mut generator(1, "permutations", round));
        targets
    };
    let rounds: Vec<_> = (0..10).map(shuffled).collect();
    Box::new(move |rank| {
        let moved = rounds.iter().filter(|targets| targets[rank] != rank);
        moved
            .flat_map(|targets| {
                exchange(&[targets.iter().position(|&to| to == rank).unwrap()], &[targets[rank]], 1 << 20)
            })
            .collect()
    })
}

/// Writes a file for each rank, their index and the hostfile.
fn write_trace(bench: &Bench, ranks: usize, actions: &Actions) {
    let (mut index, mut hosts) = (String::new(), String::new());
    for rank in 0..ranks {
        let lines = ["init".to_owned()].into_iter().chain(actions(rank)).chain(["finalize".to_owned()]);
        bench.write(
            &format!("ranks/{rank}.txt"),
            lines.map(|line| format!("{rank} {line}\n")).collect::<String>(),
        );
        writeln!(index, "ranks/{rank}.txt").unwrap();
        writeln!(hosts, "n{rank}").unwrap();
    }
    bench.write("index.txt", index);
    bench.write("hosts.txt", hosts);
}

/// Writes the same torus or fat-tree for both simulators. SimGrid moves data only once the receive is posted.
fn write_platform(bench: &Bench, [x, y, z]: [usize; 3], torus: bool) {
    let (theirs, ours) = match torus {
        true => (
            format!(r#"topology="TORUS" topo_parameters="{x},{y},{z}""#),
            format!(
                "{{torus: {{dims: [{x}, {y}, {z}]}}}}\nhost_link: {{bandwidth: unlimited}}\nrouting: {{ties: positive}}"
            ),
        ),
        false => (
            format!(r#"topology="FAT_TREE" topo_parameters="3;{x},{y},{z};1,{x},{y};1,1,1""#),
            format!("{{fat_tree: {{down: [{x}, {y}, {z}], up: [1, {x}, {y}]}}}}"),
        ),
    };
    let cluster = format!(
        r#"<cluster id="c" {theirs} prefix="n" suffix="" radical="0-{}" speed="1Gf" bw="10GBps" lat="0s" sharing_policy="SPLITDUPLEX"/>"#,
        x * y * z - 1
    );
    let head = r#"<?xml version="1.0"?><!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">"#;
    bench.write("platform.xml", format!(r#"{head}<platform version="4.1">{cluster}</platform>"#));
    // SimGrid's `pair` picks partners by exclusive or, as MPICH does.
    let forced =
        "{allreduce: {algorithm: recursive-doubling}, alltoall: {algorithm: pairwise, library: mpich}}";
    bench.write(
        "machine.yaml",
        format!("topology: {ours}\nlink: {{bandwidth: 10GB/s}}\nmpi: {{eager_limit: 0}}\ncollectives: {{force: {forced}}}\n"),
    );
}

pub fn run(bench: &Bench, _: &Args) {
    let workloads: [(&str, [usize; 3], Actions); 4] = [
        ("10 allreduces of 64 KiB", [16; 3], Box::new(|_| vec!["allreduce 65536 0".to_owned(); 10])),
        ("pairwise alltoall, 16 KiB", [8; 3], Box::new(|_| vec!["alltoall 16384 16384".to_owned()])),
        ("20 3D halo exchanges, 128 KiB", [16; 3], Box::new(halo)),
        ("10 random permutations, 1 MiB", [8, 8, 16], permutations(1024)),
    ];
    table(
        "Flow model against SimGrid",
        "Workload | Ranks | Network | hopsim s | SimGrid s | Ratio | hopsim MiB | SimGrid MiB | Simulated time, against SimGrid's",
    );
    let mut ratios = Vec::new();
    for (name, dims, actions) in &workloads {
        let ranks = dims.iter().product();
        write_trace(bench, ranks, actions);
        for (network, torus) in [("torus", true), ("fat-tree", false)] {
            write_platform(bench, *dims, torus);
            let ours = bench.hopsim("run --machine machine.yaml --trace index.txt");
            let start = format!("| {name} | {ranks} | {network} | {:.3}", ours.cpu);
            let line =
                format!("-np {ranks} -platform platform.xml -hostfile hosts.txt {SIMGRID} -replay index.txt");
            let Some(theirs) = bench.median("smpirun", &line) else {
                println!("{start} | skipped: no smpirun | | {:.0} | | |", ours.mib);
                continue;
            };
            let time = theirs
                .stderr
                .split("Simulation time ")
                .nth(1)
                .and_then(|rest| rest.split_whitespace().next()?.parse::<f64>().ok());
            let difference = ours.number("time_s")
                / time.unwrap_or_else(|| panic!("SimGrid failed: {}", theirs.stderr))
                - 1.0;
            ratios.push(theirs.cpu / ours.cpu);
            let (ratio, percent) = (theirs.cpu / ours.cpu, difference * 100.0);
            println!(
                "{start} | {:.2} | {ratio:.0}x | {:.0} | {:.0} | {percent:+.1}% |",
                theirs.cpu, ours.mib, theirs.mib
            );
        }
    }
    if !ratios.is_empty() {
        println!("\nGeometric mean: {:.0}x.", geometric_mean(&ratios));
    }
}
