//! Open-loop traffic: patterns, curves, and agreement with BookSim.

use serde_json::Value;

use crate::support::{Scratch, assert_close, hopsim, json};

const RUN: &str = "run examples/traffic/torus.yaml";
const FAT_TREE: &str =
    "--set machine.topology={\"fat_tree\":{\"down\":[4,4,4],\"up\":[1,4,4]}} --set machine.routing=random-up";

fn grid(kind: &str, side: u32) -> String {
    format!("--set machine.topology={{\"{kind}\":{{\"dims\":[{side},{side}]}}}}")
}

fn offer(network: &str, pattern: &str, load: f64, micros: u32) -> Value {
    let window = format!("--set workload.traffic.measure={micros}us");
    json(&format!("{RUN} {network} --traffic {pattern} --load {load} {window}"), &[])["traffic"].take()
}

/// BookSim's stable loads and their latencies in seconds, by network and pattern.
fn booksim(topology: &str) -> Vec<(String, Vec<(f64, f64)>)> {
    let mut curves: Vec<(String, Vec<_>)> = Vec::new();
    for line in include_str!("data/booksim-curves.csv").lines().filter(|line| line.starts_with(topology)) {
        let [_, pattern, load, "1", _, cycles] = line.split(',').collect::<Vec<_>>()[..] else { continue };
        let pattern = pattern.replace("bitcomp", "bit-complement");
        if curves.last().is_none_or(|(last, _)| *last != pattern) {
            curves.push((pattern, Vec::new()));
        }
        curves.last_mut().unwrap().1.push((load.parse().unwrap(), cycles.parse::<f64>().unwrap() * 1e-9));
    }
    curves
}

fn agrees_with_booksim(topology: &str, network: &str, patterns: usize) {
    let curves = booksim(topology);
    assert_eq!(curves.len(), patterns);
    for (pattern, points) in curves {
        let (idle, saturation) = (points[0], points[points.len() - 1].0);
        assert_close(&offer(network, &pattern, idle.0, 200)["latency_mean_s"], idle.1, 0.02);
        // The error grows with the load, so the last point of the range is the hardest.
        let &(load, latency) = points.iter().rfind(|(load, _)| *load <= 0.75 * saturation).unwrap();
        assert_close(&offer(network, &pattern, load, 10)["latency_mean_s"], latency, 0.10);
        for (factor, saturated) in [(0.85, false), (1.15, true)] {
            let found = offer(network, &pattern, factor * saturation, 10);
            assert_eq!(found["saturated"], saturated, "{topology}: {found}");
        }
    }
}

#[test]
fn a_torus_agrees_with_booksim() {
    agrees_with_booksim("torus8x8", "", 4);
}

#[test]
fn that_torus_starts_at_the_formula_and_saturates_under_the_channel_load_bound() {
    // Tornado passes 7 switches, at 4 ns each, and loads a channel with 3.
    assert_close(&offer("", "tornado", 0.0005, 200)["latency_mean_s"], (4.0 * 7.0 + 9.0) * 1e-9, 0.002);
    let full = offer("", "tornado", 1.0 / 3.0, 20);
    assert!(full["saturated"] == true && full["accepted"].as_f64().unwrap() < 1.0 / 3.0, "{full}");
}

#[test]
fn a_mesh_agrees_with_booksim() {
    agrees_with_booksim("mesh8x8", &grid("mesh", 8), 3);
}

#[test]
fn a_fat_tree_agrees_with_booksim() {
    agrees_with_booksim("fattree4_3", FAT_TREE, 4);
}

#[test]
fn curves_start_at_the_zero_load_latency_and_saturate_under_the_channel_load_bound() {
    // Bit-complement on 4x4 visits 5 switches of a mesh and 3 of a torus, and loads a link with 2 and 1.
    for (kind, switches, bound) in [("mesh", 5.0, 0.5), ("torus", 3.0, 1.0)] {
        let line = format!("{RUN} {} --traffic bit-complement --load 0.01,0.4,1.2", grid(kind, 4));
        let traffic = json(&format!("{line} --set workload.traffic.measure=30us"), &[])["traffic"].take();
        assert_close(&traffic["curve"][0]["latency_mean_s"], (4.0 * switches + 9.0) * 1e-9, 0.03);
        assert!(traffic["curve"][2]["accepted"].as_f64().unwrap() <= bound * 1.001, "{traffic}");
        // A finite window takes a few percent of overload for chance.
        let saturation = traffic["saturation"]["load"].as_f64().unwrap();
        assert!(saturation > 0.8 * bound && saturation < 1.03 * bound, "{traffic}");
    }
}

#[test]
fn patterns_send_where_booksim_sends() {
    use hopsim_sim::NodeId;
    use hopsim_workloads::traffic::Options;

    let targets = |name: &str, source| {
        let options = Options { pattern: name.parse().unwrap(), ..Options::default() };
        let destinations = options.destinations(64, &[8, 8], 1).unwrap();
        destinations.targets(NodeId(source)).map(|(node, share)| (node.0, share)).collect::<Vec<_>>()
    };
    for (name, to) in [
        ("tornado", 0o01),
        ("neighbor", 0o67),
        ("transpose", 0o65),
        ("bit-complement", 0o21),
        ("bit-reverse", 0b011_101),
        ("shuffle", 0b011_101),
        ("hot-spot", 0),
    ] {
        assert_eq!(targets(name, 0o56), [(to, 1.0)], "{name}");
    }
    assert_eq!((targets("bit-reverse", 1), targets("shuffle", 1)), (vec![(32, 1.0)], vec![(2, 1.0)]));
    let mut permutation: Vec<_> = (0..64).map(|source| targets("random-permutation", source)[0].0).collect();
    assert!(!permutation.is_sorted());
    permutation.sort_unstable();
    assert!(permutation.into_iter().eq(0..64));
}

#[test]
fn a_hot_spot_takes_what_its_host_link_can() {
    let hot = "--set workload.traffic.hot_spots=[5,9] --set workload.traffic.hot_share=0.5";
    // Each of the two gets 16.5 times a node's load.
    let saturated = |load| offer(hot, "hot-spot", load, 40)["saturated"] == true;
    assert!(!saturated(0.05) && saturated(0.075));
}

#[test]
fn one_command_gives_the_curve_its_rows_and_its_plot() {
    let scratch = Scratch::new();
    let [csv, plot, report, links] = ["c.csv", "c.svg", "c.html", "l.csv"].map(|name| scratch.path(name));
    let line =
        format!("{RUN} {} --load 0.9,0.1 --csv {{}} --plot {{}} --report {{}} --links {{}}", grid("mesh", 4));
    let text =
        hopsim(&format!("{line} --set workload.traffic.trace_slowest=true"), &[&csv, &plot, &report, &links]);
    let text = text.succeeds();
    assert!(
        ["between loads 0.", "saturated", "The slowest packet"].iter().all(|words| text.contains(words)),
        "{text}"
    );
    let read = |path| std::fs::read_to_string(path).unwrap();
    let loads: Vec<_> = read(csv).lines().map(|row| row.split(',').next().unwrap().to_owned()).collect();
    assert_eq!(loads, ["offered", "0.1", "0.9"]);
    assert!(read(plot).contains("saturation at") && read(report).contains("The network saturates"));
    assert_eq!(read(links).lines().count(), 1 + 2 * 16 + 48);
}

#[test]
fn a_seed_repeats_and_another_differs() {
    let run = |seed| offer(&format!("--set seed={seed}"), "uniform", 0.2, 2);
    assert!(run(1) == run(1) && run(1) != run(2));
}

#[test]
fn a_deadlock_is_not_taken_for_saturation() {
    let line = format!("{RUN} --traffic tornado --load 1 --set machine.switch.buffer=8B");
    assert_eq!(json(&line, &[])["traffic"]["saturated"], true);
    let unsafe_routing = "--set machine.routing.avoidance=none --set machine.switch.virtual_channels=1";
    hopsim(&format!("{line} {unsafe_routing}"), &[])
        .fails(1, &["deadlock", "8 buffers", "virtual channel 0"]);
}

#[test]
fn overload_ends_marked_saturated_with_what_the_network_accepts() {
    // Bit-complement saturates a 4x4 mesh at 0.5.
    let found = offer(&grid("mesh", 4), "bit-complement", 0.75, 10);
    assert_eq!(found["saturated"], true);
    assert_close(&found["accepted"], 0.5, 0.02);
}

#[test]
fn going_the_long_way_lifts_the_bound_of_tornado_on_a_ring() {
    let scratch = Scratch::new();
    let ring = scratch.file("ring.yaml", "topology: {torus: {dims: [8]}}\nlink: {bandwidth: 1GB/s}");
    for (routing, bound, long_way) in
        [("dimension-order", 1.0 / 3.0, 0.0), ("weighted-direction", 8.0 / 15.0, 0.375)]
    {
        let line = format!("{{}} --traffic tornado --set machine.routing={routing}");
        assert_close(&json(&format!("topology {line}"), &[&ring])["ideal_throughput"], bound, 1e-9);
        let offer =
            |load: f64| json(&format!("run --machine {line} --load {load}"), &[&ring])["traffic"].take();
        let (below, above) = (offer(0.8 * bound), offer(1.3 * bound));
        assert!(below["saturated"] == false && above["saturated"] == true, "{below} {above}");
        assert!(above["accepted"].as_f64().unwrap() < 1.05 * bound, "{above}");
        assert_close(&below["non_minimal"], long_way, 0.1);
    }
    hopsim("run --machine {} --traffic tornado --load 0.1 --set machine.routing=ugal", &[&ring])
        .fails(2, &["unknown torus routing `ugal`"]);
}

#[test]
fn the_tail_of_latency_on_a_fat_tree_can_be_followed_hop_by_hop() {
    let offer = |routing, load, micros| {
        let network = FAT_TREE.replace("random-up", routing) + " --set workload.traffic.trace_slowest=true";
        offer(&network, "random-permutation", load, micros)
    };
    let idle = ["destination-mod-k", "adaptive"].map(|routing| offer(routing, 0.001, 200));
    // Most routes pass 5 switches. Percentiles come from a histogram of three digits.
    idle.iter().for_each(|found| assert_close(&found["latency_p50_s"], 29e-9, 0.001));
    assert_close(&idle[1]["latency_mean_s"], idle[0]["latency_mean_s"].as_f64().unwrap(), 0.002);
    for routing in ["destination-mod-k", "adaptive"] {
        let busy = offer(routing, 0.6, 5);
        let [p50, p99, most] =
            ["p50", "p99", "max"].map(|name| busy[format!("latency_{name}_s")].as_f64().unwrap());
        assert!(p50 < p99 && p99 <= most, "{busy}");
        let (slowest, hops) = (&busy["slowest"], busy["slowest"]["hops"].as_array().unwrap());
        assert_eq!(hops[0]["from"], format!("node {}", slowest["from"]));
        assert_eq!(hops[hops.len() - 1]["to"], format!("node {}", slowest["to"]));
        assert!(hops.windows(2).all(|pair| pair[0]["to"] == pair[1]["from"]));
        // What it did not wait is the time of an idle network: 4 ns a switch, and 9 ns more.
        let waited: f64 = hops.iter().map(|hop| hop["waited_s"].as_f64().unwrap()).sum();
        assert_close(&busy["latency_max_s"], waited + (4 * hops.len() + 5) as f64 * 1e-9, 0.002);
    }
}

#[test]
fn a_sweep_draws_no_latency_for_a_saturated_run() {
    let scratch = Scratch::new();
    let line = "sweep examples/course/2-load.yaml --set workload.traffic.measure=5us --store {} --plot {}";
    hopsim(line, &[&scratch.path("store"), &scratch.path("p.svg")]).succeeds();
    let picture = std::fs::read_to_string(scratch.path("p.svg")).unwrap();
    for words in ["Mean latency against offered load", "Not drawn: 5 of the points", "A saturated run"] {
        assert_eq!(picture.matches(words).count(), 1, "{words}");
    }
    assert!(!picture.contains("workload.traffic"));
}

#[test]
fn bad_traffic_is_refused_by_key() {
    for (flags, words) in [
        ("--load 30", ["workload.traffic.load", "0.3 for 30%"]),
        ("--load 0", ["workload.traffic.load", "above 0"]),
        ("--traffic tornadoe", ["workload.traffic.pattern", "`tornado`"]),
        ("--size 0", ["workload.traffic.size", "no load"]),
        ("--set workload.traffic.measure=0ns", ["workload.traffic.measure", "50us"]),
        ("--traffic hot-spot --set workload.traffic.hot_spots=[64]", ["hot_spots", "0 to 63"]),
        ("--traffic shuffle --set machine.topology.torus.dims=[3,3]", ["power of two", "not 9"]),
        ("--set machine.host_link.bandwidth=unlimited", ["machine.host_link.bandwidth", "share"]),
        ("--set machine.switch.buffer=7", ["machine.switch.buffer", "at least 8B"]),
        ("--per-rank", ["no ranks", "--per-rank"]),
    ] {
        hopsim(&format!("{RUN} {flags}"), &[]).fails(2, &words);
    }
}
