//! The flow model against the packet model, where the packets of a message take several routes.

use crate::Args;
use crate::measure::{Bench, table};

/// A machine with ideal nodes and unlimited buffers.
const IDEAL: &str = "link: {bandwidth: 10GB/s, latency: 50ns}\nswitch: {latency: 100ns}";
const BUFFERED: &str =
    "link: {bandwidth: 10GB/s, latency: 50ns}\nswitch: {latency: 100ns, virtual_channels: 4, buffer: 32KiB}";
const EDR: &str = "base: generic-edr\nswitch: {virtual_channels: 4}";
const NDR: &str = "base: generic-ndr";
const SP2: &str = "base: ibm-sp2";
const ANGARA: &str = "base: angara-desmos\nswitch: {virtual_channels: 4}";

const SMALL_DRAGONFLY: &str = "dragonfly: {nodes_per_switch: 2, switches_per_group: 4, global_ports: 2}";
const TREE_ROUTINGS: &[&str] = &["random-up", "adaptive"];

/// Each network's name, machine, topology and routings.
const NETWORKS: [(&str, &str, &str, &[&str]); 18] = [
    ("tree of 256, NDR", NDR, "fat_tree: {radix: 32, nodes: 256}", TREE_ROUTINGS),
    ("3-level tree of 128, EDR", "base: generic-edr", "fat_tree: {radix: 8, nodes: 128}", TREE_ROUTINGS),
    ("4:1 tree of 128, EDR", "base: generic-edr", "fat_tree: {down: [16, 8], up: [1, 4]}", TREE_ROUTINGS),
    ("tree of 64", IDEAL, "fat_tree: {down: [8, 8]}", TREE_ROUTINGS),
    ("3-level tree of 64", BUFFERED, "fat_tree: {down: [4, 4, 4]}", &["random-up"]),
    ("4x4x4 torus, Angara", ANGARA, "torus: {dims: [4, 4, 4]}", &["adaptive", "valiant"]),
    ("8x8 torus, EDR", EDR, "torus: {dims: [8, 8]}", &["adaptive", "valiant", "weighted-direction", "xy-yx"]),
    ("5x5x5 torus", IDEAL, "torus: {dims: [5, 5, 5]}", &["adaptive", "valiant"]),
    ("8x8x8 torus, EDR", EDR, "torus: {dims: [8, 8, 8]}", &["adaptive", "valiant"]),
    ("16x16 torus", IDEAL, "torus: {dims: [16, 16]}", &["adaptive", "valiant"]),
    ("12x12 mesh", BUFFERED, "mesh: {dims: [12, 12]}", &["adaptive", "xy-yx"]),
    ("8x8 mesh", BUFFERED, "mesh: {dims: [8, 8]}", &["adaptive", "west-first", "xy-yx"]),
    ("dragonfly of 72, EDR", EDR, SMALL_DRAGONFLY, &["valiant", "ugal"]),
    (
        "dragonfly of 342, NDR",
        "base: generic-ndr\nswitch: {virtual_channels: 6}",
        "dragonfly: {nodes_per_switch: 3, switches_per_group: 6, global_ports: 3}",
        &["valiant", "ugal"],
    ),
    ("dragonfly of 72", IDEAL, SMALL_DRAGONFLY, &["valiant", "ugal"]),
    ("SP2 of 64", SP2, "sp: {nodes: 64}", &["four-routes"]),
    ("SP of 128", IDEAL, "sp: {nodes: 128}", &["four-routes"]),
    ("SP of 80, EDR", "base: generic-edr", "sp: {nodes: 80}", &["four-routes"]),
];

/// Each benchmark's name, flags and size in KiB. Machines with small packets get smaller sizes.
const BENCHMARKS: [(&str, &str, u64); 8] = [
    ("Permutation", "permutation", 1024),
    ("4 short ones", "permutation --iterations 4", 64),
    ("8 tiny ones", "permutation --iterations 8", 8),
    ("Linear alltoall", "alltoall --algorithm linear --ranks 64", 32),
    ("Pairwise", "alltoall --algorithm pairwise --ranks 64", 64),
    ("Allreduce", "allreduce --algorithm recursive-doubling", 256),
    ("Ping-pongs", "multi-pingpong", 512),
    ("Dissemination", "dissemination", 128),
];

pub fn run(bench: &Bench, _: &Args) {
    let names = BENCHMARKS.map(|(name, ..)| name).join(" | ");
    table("The flow model's time against the packet model's", &format!("Network | Routing | {names}"));
    let (mut errors, mut cpu) = (Vec::new(), [0.0; 2]);
    for (name, machine, topology, routings) in NETWORKS {
        let scale = match machine {
            SP2 => 64,
            ANGARA => 256,
            _ => 1024,
        };
        for routing in routings {
            bench.write("multipath.yaml", format!("{machine}\ntopology: {{{topology}}}\nrouting: {routing}"));
            let cells = BENCHMARKS.map(|(_, flags, size)| {
                let line = format!(
                    "run --machine multipath.yaml --benchmark {flags} --size {} --json",
                    size * scale
                );
                let [flow, packet] = ["flow", "packet"].map(|model| {
                    bench.run(env!("CARGO_BIN_EXE_hopsim"), &format!("{line} --model {model}")).unwrap()
                });
                cpu = [cpu[0] + flow.cpu, cpu[1] + packet.cpu];
                let error = 100.0 * (flow.number("time_s") / packet.number("time_s") - 1.0);
                errors.push(error.abs());
                format!("{error:+.0}%")
            });
            println!("| {name} | `{routing}` | {} |", cells.join(" | "));
        }
    }
    let (mean, worst) =
        (errors.iter().sum::<f64>() / errors.len() as f64, errors.iter().copied().fold(0.0, f64::max));
    let beyond = errors.iter().filter(|&&error| error > 25.0).count();
    println!("\n{} cases: mean error {mean:.1}%, worst {worst:.0}%, {beyond} beyond 25%.", errors.len());
    println!("CPU time: {:.1} s in the flow model, {:.1} s in the packet model.", cpu[0], cpu[1]);
}
