//! What the node model and the explanation cost, and how long the other commands take.

use crate::Args;
use crate::measure::{Bench, table};

pub fn run(bench: &Bench, _: &Args) {
    let network = "topology: {torus: {dims: [16, 16, 16]}}\nlink: {bandwidth: 7.5GB/s, latency: 80ns}";
    bench.write("ideal.yaml", network);
    bench.write("full.yaml", format!("base: angara-desmos\n{network}"));
    table(
        "The node model and the explanation, in the flow model on 4,096 ranks",
        "Workload | Ideal node s | Full node s | Ratio | Explained s | Ratio",
    );
    for (name, workload) in [
        (
            "10 allreduces of 64 KiB",
            "--benchmark allreduce --algorithm recursive-doubling --size 64KiB --iterations 10",
        ),
        (
            "pairwise alltoall on 512 ranks, 16 KiB",
            "--benchmark alltoall --algorithm pairwise --size 16KiB --ranks 512",
        ),
        ("20 halo exchanges", "--workload halo --iterations 20 --set machine.node.flop_rate=10Gflop/s"),
        ("10 random permutations, 1 MiB", "--benchmark permutation --size 1MiB --iterations 10"),
    ] {
        let [ideal, full, explained] = ["ideal.yaml", "full.yaml", "full.yaml --explain"].map(|machine| {
            let run = bench.hopsim(&format!("run --machine {machine} {workload}"));
            assert!(run.succeeded, "{}", run.stderr);
            run.cpu
        });
        println!(
            "| {name} | {ideal:.3} | {full:.3} | {:.2} | {explained:.3} | {:.2} |",
            full / ideal,
            explained / full
        );
    }

    let sweep = "sweep: {seed: [1, 2, 3, 4, 5, 6, 7, 8], machine.link.latency: [50ns, 100ns]}";
    bench.write("sweep.yaml", format!("machine: ideal.yaml\nworkload: {{benchmark: {{name: permutation, size: 1MiB, iterations: 5}}}}\n{sweep}"));
    table("Other commands", "Command | Wall s | CPU s | MiB");
    for line in [
        "topology angara-desmos --set machine.topology.torus.dims=[16,16,16,8] --traffic uniform",
        "guidelines --machine generic-edr --ranks 64",
        "guidelines --machine ibm-sp2 --ranks 64",
        "guidelines --machine summit --ranks 64 --ranks-per-node 6",
        "tune --machine generic-edr --ranks 64",
        "tune --machine ibm-sp2 --ranks 64",
        "tune --machine summit --ranks 64 --ranks-per-node 6",
        "validate",
        "sweep sweep.yaml --fresh --jobs 1",
        "sweep sweep.yaml --fresh --jobs 2",
    ] {
        let run = bench.hopsim(line);
        assert!(run.succeeded, "{}", run.stderr);
        println!("| `{line}` | {:.2} | {:.2} | {:.0} |", run.wall, run.cpu, run.mib);
    }
}
