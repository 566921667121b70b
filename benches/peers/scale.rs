//! The largest runs, and the smallest.

use std::fmt::Write;

use hopsim_sim::random::mix;

use crate::Args;
use crate::measure::{Bench, table};

const ANGARA: &str = "--machine angara-desmos --set machine.topology.torus.dims=[16,16,16,8]";
const IDEAL: &str = "--machine torus.yaml";
const TREE: &str = "--machine tree.yaml";

/// A SimGrid trace in one file, from the actions of each rank.
fn trace(bench: &Bench, name: &str, ranks: u64, actions: impl Fn(u64) -> Vec<String>) {
    let mut text = String::new();
    for rank in 0..ranks {
        actions(rank).iter().for_each(|action| writeln!(text, "{rank} {action}").unwrap());
    }
    bench.write(name, text);
}

pub fn run(bench: &Bench, _: &Args) {
    let link =
        "link: {bandwidth: 10GB/s, latency: 100ns}\ncollectives: {force: {alltoallv: {algorithm: linear}}}";
    bench.write("torus.yaml", format!("topology: {{torus: {{dims: [32, 32, 32]}}}}\n{link}"));
    bench.write("tree.yaml", format!("topology: {{fat_tree: {{down: [32, 32], up: [1, 32]}}}}\n{link}"));
    trace(bench, "incast.txt", 32768, |rank| match rank {
        0 => (1..32768).map(|from| format!("irecv {from} 0 1000000")).chain(["waitall".to_owned()]).collect(),
        _ => vec![format!("send 0 0 {}", 1000 + mix(1, rank) % 999_000)],
    });
    for (name, ranks, sizes) in [("four.txt", 1024, 4), ("all.txt", 1024, 65536), ("small.txt", 192, 65536)] {
        let size = |from: u64, to: u64| 65536 / sizes * (1 + mix(from, to) % sizes);
        trace(bench, name, ranks, |rank| {
            let list = |bytes: &dyn Fn(u64) -> u64| {
                (0..ranks).map(|peer| bytes(peer).to_string()).collect::<Vec<_>>().join(" ")
            };
            vec![format!("alltoallv 0 {} 0 {}", list(&|to| size(rank, to)), list(&|from| size(from, rank)))]
        });
    }
    let allreduce = "--benchmark allreduce --algorithm recursive-doubling --size 64KiB";
    let alltoall = "--benchmark alltoall --algorithm linear --size 16KiB";
    let (small, million) =
        ("--set machine.topology.torus.dims=[8,8,16]", "--set machine.topology.torus.dims=[128,128,64]");
    let lammps = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/traces/lammps-melt-4");
    table("Scale", "Run | CPU s | MiB | Messages");
    for (name, line) in [
        ("analytic: allreduce on 1,048,576 ranks", format!("{IDEAL} {million} --model analytic {allreduce}")),
        (
            "flow: 10 halo exchanges on 32,768 Angara nodes",
            format!("{ANGARA} --workload halo --iterations 10"),
        ),
        ("flow: 10 allreduces on the same", format!("{ANGARA} {allreduce} --iterations 10")),
        (
            "flow: 10 halo exchanges on an ideal 32x32x32 torus",
            format!("{IDEAL} --workload halo --iterations 10"),
        ),
        ("flow: 10 allreduces on the same", format!("{IDEAL} {allreduce} --iterations 10")),
        (
            "flow: 10 random permutations on that torus",
            format!("{IDEAL} --benchmark permutation --size 1MiB --iterations 10"),
        ),
        ("flow: unequal incast from 32,767", format!("{IDEAL} --trace incast.txt")),
        ("flow: linear alltoall on 1,024 ranks, fat-tree", format!("{TREE} {alltoall}")),
        ("flow: the same on a torus", format!("{IDEAL} {small} {alltoall}")),
        ("flow: the same on the fat-tree with all sizes different", format!("{TREE} --trace all.txt")),
        (
            "flow: the same with `--rate-tolerance 0.01`",
            format!("{TREE} --trace all.txt --rate-tolerance 0.01"),
        ),
        (
            "flow: the same with four sizes and that tolerance",
            format!("{TREE} --trace four.txt --rate-tolerance 0.01"),
        ),
        (
            "packet: one ping-pong of 4 MB",
            format!("{IDEAL} {small} --model packet --benchmark pingpong --size 4MB"),
        ),
        (
            "packet: one ping-pong of 4 GB",
            format!("{IDEAL} {small} --model packet --benchmark pingpong --size 4GB"),
        ),
        ("the LAMMPS example on angara-desmos", format!("--machine angara-desmos --trace {lammps}")),
        ("the LAMMPS example on summit", format!("--machine summit --trace {lammps}")),
    ] {
        match bench.hopsim(&format!("run {line} --time-limit 60s")) {
            run if run.succeeded => {
                println!("| {name} | {:.3} | {:.0} | {} |", run.cpu, run.mib, run.number("messages"))
            }
            run => println!(
                "| {name} | {:.0} | {:.0} | {} |",
                run.cpu,
                run.mib,
                run.stderr.lines().last().unwrap_or("")
            ),
        }
    }
    table(
        "Exact and with `--rate-tolerance 0.01`",
        "Run | Exact s | Approximate s | Error of the run's time | Worst error of a rank's finish",
    );
    for (name, line) in [
        ("alltoall of different sizes, 192 ranks on the fat-tree", format!("{TREE} --trace small.txt")),
        (
            "10 random permutations on a torus of 4,096",
            format!(
                "{IDEAL} --set machine.topology.torus.dims=[16,16,16] --benchmark permutation --size 1MiB --iterations 10"
            ),
        ),
        ("an allreduce on 32,768 Angara nodes", format!("{ANGARA} {allreduce}")),
        ("2 halo exchanges on the same", format!("{ANGARA} --workload halo --iterations 2")),
    ] {
        let [exact, near] =
            [0.0, 0.01].map(|share| bench.hopsim(&format!("run {line} --per-rank --rate-tolerance {share}")));
        let [exact_ends, near_ends] = [&exact, &near]
            .map(|run| serde_json::from_value::<Vec<f64>>(run.json()["rank_finish_s"].take()).unwrap());
        let worst = exact_ends
            .iter()
            .zip(near_ends)
            .map(|(exact, near)| (near / exact - 1.0).abs())
            .fold(0.0, f64::max);
        let error = near.number("time_s") / exact.number("time_s") - 1.0;
        println!(
            "| {name} | {:.2} | {:.2} | {:+.2}% | {:.1}% |",
            exact.cpu,
            near.cpu,
            error * 100.0,
            worst * 100.0
        );
    }
}
