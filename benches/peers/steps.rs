//! Runs whose exact rates are expensive: how fast they are in steps, and how far from exact.

use crate::Args;
use crate::measure::{Bench, Usage, table};
use crate::scale::{ALLREDUCE, write_alltoallv, write_machines};

const ALLTOALL: &str = "--benchmark alltoall --algorithm linear --size 64KiB";
const PERMUTATIONS: &str = "--benchmark permutation --size 1MiB --iterations 10";
const SIDE_16: &str = "torus.yaml --set machine.topology.torus.dims=[16,16,16]";
const SIDE_6: &str = "torus.yaml --set machine.topology.torus.dims=[6,6,6]";

pub fn run(bench: &Bench, args: &Args) {
    write_machines(bench);
    write_alltoallv(bench, "unequal.txt", 1024, 65536);
    write_alltoallv(bench, "small.txt", 160, 65536);
    write_alltoallv(bench, "four.txt", 160, 4);
    accuracy(bench);
    speed(bench, args);
}

fn speed(bench: &Bench, args: &Args) {
    table(
        "Runs that are solved in steps, or extrapolated",
        "Run | CPU s | MiB | Earlier: CPU s | MiB | Ratio",
    );
    let ndr = |ranks: u32| format!("generic-ndr {ALLTOALL} --ranks {ranks} --ranks-per-node 4");
    // Each run with the flags that an earlier hopsim needs to finish it, if it can.
    for (name, line, earlier_flags) in [
        ("linear alltoall of 64 KiB, 2,048 ranks, `generic-ndr`", ndr(2048), Some("--rate-tolerance 0.01")),
        ("the same on 8,192 ranks", ndr(8192), None),
        (
            "unequal alltoallv, 1,024 ranks",
            "tree.yaml --trace unequal.txt".into(),
            Some("--rate-tolerance 0.01"),
        ),
        ("10 permutations on 32x32x32", format!("torus.yaml {PERMUTATIONS}"), Some("")),
        ("10 allreduces on 32x32x32", format!("torus.yaml {ALLREDUCE} --iterations 10"), Some("")),
        ("1,000 allreduces on 16x16x16", format!("{SIDE_16} {ALLREDUCE} --iterations 1000"), Some("")),
    ] {
        let now = bench.hopsim(&format!("run --machine {line}"));
        let earlier = args.earlier.as_ref().zip(earlier_flags);
        let earlier = earlier
            .and_then(|(binary, flags)| bench.median(binary, &format!("run --machine {line} {flags}")));
        assert!(now.succeeded && earlier.iter().all(|run| run.succeeded), "{line}: {}", now.stderr);
        let beside = earlier.map_or("| |".into(), |run| {
            format!("{:.1} | {:.0} | {:.1}x", run.cpu, run.mib, run.cpu / now.cpu)
        });
        println!("| {name} | {:.2} | {:.0} | {beside} |", now.cpu, now.mib);
    }
}

fn accuracy(bench: &Bench) {
    table(
        "Steps against exact rates",
        "Run | Exact s | In steps s | Error of the run's time | Worst error of a rank's finish",
    );
    for (name, line) in [
        ("unequal alltoallv, 160 ranks, fat-tree", "tree.yaml --trace small.txt".to_owned()),
        ("the same with four sizes", "tree.yaml --trace four.txt".to_owned()),
        ("the same on a 6x6x6 torus", format!("{SIDE_6} --trace four.txt")),
        ("linear alltoall, 200 ranks, `generic-edr`", format!("generic-edr {ALLTOALL} --ranks 200")),
        (
            "the same under `random-up`, 128 ranks",
            format!("generic-edr {ALLTOALL} --ranks 128 --set machine.routing=random-up"),
        ),
        (
            "the same on `generic-ndr`, 192 ranks, 4 a node",
            format!("generic-ndr {ALLTOALL} --ranks 192 --ranks-per-node 4"),
        ),
        ("the same on `ibm-sp2`, 128 ranks", format!("ibm-sp2 {ALLTOALL}")),
        (
            "the same on `angara-desmos`, 128 ranks, 4 a node",
            format!("angara-desmos {ALLTOALL} --ranks-per-node 4"),
        ),
        ("10 permutations on 16x16x16", format!("{SIDE_16} {PERMUTATIONS}")),
        ("10 permutations on 32x32x32", format!("torus.yaml {PERMUTATIONS}")),
        (
            "10 permutations on 6x6x6 under `valiant`",
            format!("{SIDE_6} {PERMUTATIONS} --set machine.routing=valiant"),
        ),
        (
            "packet model: linear alltoall, 100 ranks, `generic-edr`",
            format!("generic-edr {ALLTOALL} --ranks 100 --model packet"),
        ),
    ] {
        let [exact, near] = [" --rate-tolerance 0", ""]
            .map(|flag| bench.hopsim(&format!("run --machine {line} --per-rank{flag}")));
        let ends =
            |run: &Usage| serde_json::from_value::<Vec<f64>>(run.json()["rank_finish_s"].take()).unwrap();
        let errors =
            ends(&exact).into_iter().zip(ends(&near)).map(|(exact, near)| (near / exact - 1.0).abs());
        let (error, worst) =
            (near.number("time_s") / exact.number("time_s") - 1.0, errors.fold(0.0, f64::max));
        println!(
            "| {name} | {:.2} | {:.2} | {:+.2}% | {:.1}% |",
            exact.cpu,
            near.cpu,
            error * 100.0,
            worst * 100.0
        );
    }
}
