//! The packet model against CNSim, BookSim2 and htsim, on the same networks and traffic.

use std::fmt::Write;
use std::path::Path;

use rand::seq::SliceRandom;

use crate::Args;
use crate::measure::{Bench, Usage, table};

/// Uniform traffic of 8-flit packets on a k-ary n-cube, a third of the cycles being warm-up.
struct Case {
    kind: &'static str,
    k: u32,
    n: usize,
    load: f64,
    cycles: u32,
}

const CNSIM: [Case; 2] = [
    Case { kind: "mesh", k: 8, n: 2, load: 0.3, cycles: 300_000 },
    Case { kind: "mesh", k: 64, n: 2, load: 0.04, cycles: 6000 },
];
const BOOKSIM: [Case; 3] = [
    Case { kind: "mesh", k: 8, n: 2, load: 0.3, cycles: 99_000 },
    Case { kind: "torus", k: 8, n: 3, load: 0.3, cycles: 9900 },
    Case { kind: "torus", k: 32, n: 3, load: 0.05, cycles: 399 },
];
const HOSTS: u32 = 1024;
const FLOW_BYTES: u32 = 2_000_000;

/// The number that follows the last `label` in a peer's output.
fn figure(usage: &Usage, label: &str) -> f64 {
    let number = || usage.stdout.rsplit_once(label)?.1.split_whitespace().next()?.parse().ok();
    number().unwrap_or_else(|| panic!("the peer printed no `{label}`: {}", usage.stderr))
}

impl Case {
    fn name(&self) -> String {
        let dims = vec![self.k.to_string(); self.n].join("x");
        format!("{dims} {}, load {}, {} cycles", self.kind, self.load, self.cycles)
    }

    /// A flit is a byte and a cycle a nanosecond.
    fn hopsim(&self, bench: &Bench) -> Usage {
        let (Case { kind, load, .. }, dims, third) = (self, vec![self.k; self.n], self.cycles / 3);
        let scenario = format!(
            "machine:
  topology: {{{kind}: {{dims: {dims:?}}}}}
  link: {{bandwidth: 1GB/s, latency: 1ns}}
  switch: {{latency: 3ns, virtual_channels: 4, buffer: 16B}}
  packet: {{payload: 8B}}
workload:
  traffic: {{load: {load}, warmup: {third}ns, measure: {}ns}}",
            2 * third
        );
        bench.write("traffic.yaml", scenario);
        bench.hopsim("run traffic.yaml")
    }

    /// CNSim raises the load until packets time out. With this threshold it stops after the first.
    fn cnsim(&self, bench: &Bench, program: &Path) -> (Usage, f64) {
        let Case { k, load, .. } = self;
        let settings = format!(
            "[Network]\ntopology = SingleChipMesh\nscale = {k}\nbuffer_size = 16\nvc_number = 4\n\
             [Workload]\npacket_length = 8\n\
             [Simulation]\ninjection_increment = {load}\nsimulation_time = {}\nthreads = 1\n\
             timeout_threshold = 1\ntimeout_limit = 2000000000\n\
             [Files]\noutput_file = output.csv\nlog_file = log.txt\n",
            self.cycles / 3 * 2
        );
        bench.write("cnsim.ini", settings);
        let usage = bench.median(program, "cnsim.ini").expect("cannot start CNSim");
        assert_eq!(figure(&usage, "Injection rate:"), *load, "CNSim went on to another load");
        let latency = figure(&usage, "Average latency:");
        (usage, latency)
    }

    /// As a throughput run, BookSim stops injecting after its last sample.
    fn booksim(&self, bench: &Bench, program: &Path) -> (Usage, f64) {
        let Case { kind, k, n, load, .. } = self;
        let settings = format!(
            "topology = {kind}; k = {k}; n = {n}; routing_function = dim_order; use_noc_latency = 0;
             num_vcs = 4; vc_buf_size = 16; packet_size = 8; routing_delay = 0; credit_delay = 1;
             vc_allocator = separable_input_first; sw_allocator = separable_input_first;
             traffic = uniform; injection_rate_uses_flits = 1; injection_rate = {load};
             sim_type = throughput; warmup_periods = 1; max_samples = 3; sample_period = {};",
            self.cycles / 3
        );
        bench.write("booksim.cfg", settings);
        let usage = bench.median(program, "booksim.cfg").expect("cannot start BookSim");
        let latency = figure(&usage, "Packet latency average =");
        (usage, latency)
    }
}

/// One permutation of 2 MB flows on a three-level fat-tree of 16-port switches.
fn permutation(bench: &Bench, htsim: Option<&Path>) {
    let mut order: Vec<u32> = (0..HOSTS).collect();
    order.shuffle(&mut hopsim_sim::random::generator(1, "htsim", 0));
    let (mut goal, mut matrix) =
        (format!("num_ranks {HOSTS}\n"), format!("Nodes {HOSTS}\nConnections {HOSTS}\n"));
    for (place, host) in order.iter().enumerate() {
        let [to, from] = [1, order.len() - 1].map(|step| order[(place + step) % order.len()]);
        writeln!(
            goal,
            "rank {host} {{\ns: send {FLOW_BYTES}b to {to} tag 0\nr: recv {FLOW_BYTES}b from {from} tag 0\n}}"
        )
        .and_then(|()| writeln!(matrix, "{host}->{to} id {} start 0 size {FLOW_BYTES}", place + 1))
        .unwrap();
    }
    let machine = "topology: {fat_tree: {down: [8, 8, 16], up: [1, 8, 8]}}
routing: hashed
link: {bandwidth: 100Gb/s, latency: 1us}
switch: {switching: store-and-forward, buffer: 60000B}
packet: {payload: 4000B, header: 64B}";
    bench.write("tree.yaml", machine);
    bench.write("permutation.goal", goal);
    bench.write("permutation.cm", matrix);
    let ours = bench.hopsim("run --machine tree.yaml --trace permutation.goal --model packet");
    let peer = htsim.map(|program| {
        let line = format!("-nodes {HOSTS} -tm permutation.cm -strat ecmp_host -paths 1 -mtu 4000 -end 3000");
        let usage = bench.median(program, &line).expect("cannot start htsim");
        assert_eq!(
            usage.stdout.matches("finished at").count(),
            HOSTS as usize,
            "htsim left flows unfinished"
        );
        let micros = figure(&usage, "finished at");
        (usage, micros)
    });
    row("htsim", "1,024-host fat-tree, 2 MB permutation", &ours, ours.number("time_s") * 1e6, "us", peer);
}

fn row(name: &str, case: &str, ours: &Usage, result: f64, unit: &str, peer: Option<(Usage, f64)>) {
    let theirs = peer.map_or("skipped: no path given | - | - | -".to_owned(), |(peer, result)| {
        format!("{:.2} | {:.1}x | {:.0} | {result:.1} {unit}", peer.cpu, peer.cpu / ours.cpu, peer.mib)
    });
    let rate = ours.number("packet_hops") / ours.cpu / 1e6;
    println!(
        "| {name} | {case} | {:.3} | {rate:.1} | {:.0} | {result:.1} {unit} | {theirs} |",
        ours.cpu, ours.mib
    );
}

pub fn run(bench: &Bench, args: &Args) {
    table(
        "Packet model against CNSim, BookSim2 and htsim",
        "Peer | Case | hopsim s | M packet-hops/s | hopsim MiB | hopsim's result | Peer s | Ratio | Peer MiB | Peer's result",
    );
    type Peer = fn(&Case, &Bench, &Path) -> (Usage, f64);
    let peers = [
        ("CNSim", &CNSIM[..], &args.cnsim, Case::cnsim as Peer),
        ("BookSim2", &BOOKSIM, &args.booksim, Case::booksim),
    ];
    for (name, cases, program, peer) in peers {
        for case in cases {
            let ours = case.hopsim(bench);
            let latency = ours.json()["traffic"]["latency_mean_s"].as_f64().unwrap() * 1e9;
            let peer = program.as_deref().map(|program| peer(case, bench, program));
            row(name, &case.name(), &ours, latency, "cycles", peer);
        }
    }
    permutation(bench, args.htsim.as_deref());
}
