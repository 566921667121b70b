//! Long runs that stop at their steady state, what a second core gains, and the studies on 256 ranks.

use serde_json::Value;

use crate::Args;
use crate::measure::{Bench, geometric_mean, table};

const ALLREDUCE: &str = "--benchmark allreduce --size 64KiB";

/// Every combination of these machines and workloads is compared with its full simulation.
const MACHINES: [&str; 6] = [
    "mesh.yaml",
    "angara-desmos --ranks-per-node 2",
    "ibm-sp2 --ranks 48",
    "summit --ranks 72 --ranks-per-node 6",
    "fugaku --ranks 48",
    "generic-edr --ranks 80",
];
const WORKLOADS: [&str; 9] = [
    "--benchmark allreduce --size 128KiB",
    "--benchmark allreduce --size 4KiB --timing barrier-mean",
    "--benchmark bcast --size 256KiB --timing barrier-max",
    "--benchmark reduce --size 32KiB --timing barrier-slowest-rank",
    "--benchmark dissemination --size 32KiB",
    "--benchmark sendrecv-ring --size 1MiB",
    "--workload halo",
    "--workload halo --set workload.halo.compute=30us --set workload.halo.residual=true",
    "--workload fft --set workload.fft.points=[96,96,96] --set machine.node.flop_rate=10Gflop/s",
];

pub fn run(bench: &Bench, _: &Args) {
    let link = "link: {bandwidth: 10GB/s, latency: 100ns}";
    bench.write("torus.yaml", format!("topology: {{torus: {{dims: [16, 16, 16]}}}}\n{link}"));
    bench.write("mesh.yaml", format!("topology: {{mesh: {{dims: [5, 4, 3]}}}}\n{link}"));
    speed(bench);
    accuracy(bench);
    cores(bench);
}

/// The largest relative difference between two runs in their time, their benchmark's figure or a rank's finish.
fn worst_error(found: &Value, exact: &Value) -> f64 {
    let figures = |run: &Value| {
        let finishes = run["rank_finish_s"].as_array().into_iter().flatten();
        finishes
            .chain([&run["time_s"], &run["benchmark"]["value"]])
            .filter_map(Value::as_f64)
            .collect::<Vec<_>>()
    };
    figures(found)
        .iter()
        .zip(figures(exact))
        .map(|(found, exact)| (found / exact - 1.0).abs())
        .fold(0.0, f64::max)
}

fn speed(bench: &Bench) {
    table(
        "1,000 iterations on a 16x16x16 torus",
        "Workload | Iterations simulated | CPU s | With `--rate-tolerance 0` | Ratio | Worst error",
    );
    for (name, workload) in [
        ("allreduce of 64 KiB by recursive doubling", format!("{ALLREDUCE} --algorithm recursive-doubling")),
        ("the same by the default algorithm", ALLREDUCE.to_owned()),
        ("halo exchange", "--workload halo".to_owned()),
    ] {
        let line = format!("run --machine torus.yaml {workload} --iterations 1000 --per-rank");
        let [short, full] = ["", " --rate-tolerance 0"].map(|flag| bench.hopsim(&format!("{line}{flag}")));
        let simulated = short.json()["extrapolated"][0]["simulated"].as_u64().unwrap_or(1000);
        let (ratio, error) = (full.cpu / short.cpu, 100.0 * worst_error(&short.json(), &full.json()));
        println!("| {name} | {simulated} | {:.2} | {:.1} | {ratio:.0} | {error:.2}% |", short.cpu, full.cpu);
    }
}

fn accuracy(bench: &Bench) {
    table(
        "1,000 iterations of nine workloads on six machines",
        "Steady state | Runs | Mean speed-up | Worst error",
    );
    let mut runs = Vec::new();
    for (machine, workload) in
        MACHINES.iter().flat_map(|machine| WORKLOADS.map(|workload| (machine, workload)))
    {
        let line = format!("run --machine {machine} {workload} --iterations 1000 --per-rank --json");
        let once = |flag| bench.run(env!("CARGO_BIN_EXE_hopsim"), &format!("{line}{flag}")).unwrap();
        let [short, full] = ["", " --rate-tolerance 0"].map(once);
        let periodic = short.json()["extrapolated"][0]["periodic"].as_bool();
        runs.push((periodic, full.cpu / short.cpu, worst_error(&short.json(), &full.json())));
    }
    for (name, periodic) in [("exact repetition", Some(true)), ("on average", Some(false)), ("none", None)] {
        let of_kind = runs.iter().filter(|run| run.0 == periodic);
        let (gains, errors): (Vec<_>, Vec<_>) = of_kind.map(|&(_, gain, error)| (gain, error)).unzip();
        let (gain, worst) = (geometric_mean(&gains), errors.into_iter().fold(0.0, f64::max));
        println!("| {name} | {} | {gain:.1} | {:.2}% |", gains.len(), 100.0 * worst);
    }
}

fn cores(bench: &Bench) {
    let job = "{ranks: 1024, placement: random, workload: {halo: {iterations: 10}}}";
    bench.write("jobs.yaml", format!("machine: torus.yaml\njobs: [{job}, {job}, {job}]"));
    table("Several simulations at once", "Command | Wall s | CPU s | MiB");
    let runs = [
        "run --machine torus.yaml --benchmark allreduce --size 4..4MiB --iterations 2",
        "run --machine torus.yaml --benchmark permutation --size 1MiB --iterations 20 --seeds 2",
        "run jobs.yaml",
    ];
    let machines = [
        "generic-edr --ranks 256",
        "summit --ranks 256 --ranks-per-node 6",
        "angara-desmos --ranks 256 --ranks-per-node 8",
        "ibm-sp2 --ranks 256 --ranks-per-node 2",
    ];
    let studies = machines
        .iter()
        .flat_map(|machine| ["guidelines", "tune"].map(|study| format!("{study} --machine {machine}")));
    for line in runs.map(String::from).into_iter().chain(studies) {
        let run = bench.hopsim(&line);
        assert!(run.succeeded, "{}", run.stderr);
        println!("| `{line}` | {:.2} | {:.2} | {:.0} |", run.wall, run.cpu, run.mib);
    }
}
