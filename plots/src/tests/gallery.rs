//! A picture of every kind, with made-up data. Set `HOPSIM_GALLERY` to a folder to get them as files.

use super::assert_tidy;
use crate::Unit::{Bytes, BytesPerSecond, Count, Percent, Plain, Ratio, Seconds};
use crate::{Axis, Bars, Chart, Edge, Figure, Format, Graph, HeatMap, Node, Panels, Series, Span, Timeline};

const PHASES: [&str; 6] = ["compute", "MPI software", "copies and PCIe", "NIC", "wire", "queueing"];

/// A repeatable number from 0 to 1.
pub fn noise(seed: usize) -> f64 {
    let mixed = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11) as f64 / (1u64 << 53) as f64
}

fn by_size(value: impl Fn(f64) -> f64) -> Vec<(f64, f64)> {
    (0..23).map(|power| 2f64.powi(power)).map(|size| (size, value(size))).collect()
}

pub fn latency() -> Chart {
    let mut chart =
        Chart::new("Ping-pong time", Axis::log("Message size", Bytes), Axis::log("Time", Seconds));
    for (name, start, rate) in [("host", 0.9e-6, 9e9), ("staged", 14e-6, 4e9), ("GPUDirect", 3e-6, 1e9)] {
        let measured = by_size(|size| (start + size / rate) * (0.9 + 0.2 * noise((size + rate) as usize)));
        chart = chart.measured_and_model(name, measured, by_size(|size| start + size / rate));
    }
    chart.mark_x(8192.0, "eager limit").mark_x(14_700.0, "crossover: 14.4 KiB")
}

fn bandwidth() -> Chart {
    let rate = by_size(|size| size / (1e-6 + size / 12.5e9));
    let band: Vec<_> = rate.iter().map(|point| (point.1 * 0.85, point.1)).collect();
    Chart::new("Bandwidth", Axis::log("Message size", Bytes), Axis::linear("Rate", BytesPerSecond))
        .series(Series::line("fat-tree", rate).band(band))
        .series(Series::line("torus", by_size(|size| size / (2e-6 + size / 7e9))).dashed())
}

fn scaling() -> Chart {
    let ranks = || (0..16).map(|power| 2f64.powi(power));
    let speed_up = |n: f64| n / (1.0 + n / 3000.0);
    let spread = ranks().map(|n| (speed_up(n) * 0.6, speed_up(n) * 1.3));
    Chart::new("Strong scaling", Axis::log("Ranks", Count), Axis::log("Speed-up", Ratio))
        .series(Series::reference("ideal", ranks().map(|n| (n, n))))
        .series(Series::line("halo exchange", ranks().map(|n| (n, speed_up(n)))).error_bars(spread))
}

fn pareto() -> Chart {
    let front = (1..6).map(|i| (f64::from(i) * 4e5, 0.02 / f64::from(i), format!("taper {}:1", 6 - i)));
    let others = (0..40).map(|i| 5e5 + noise(i) * 16e5).map(|x| (x, 9e3 / x + noise(x as usize) * 0.008));
    Chart::new("Cost against time", Axis::linear("Cost", Count), Axis::linear("Time", Seconds)).front(
        "Pareto front",
        front.collect(),
        Series::points("other designs", others),
    )
}

pub fn breakdown() -> Bars {
    let machines = Axis::categories("", ["angara-desmos", "desmos-fdr", "fat-tree, tapered 2:1"]);
    let bars = Bars::grouped("Where the time went", machines, Axis::linear("Critical path", Seconds));
    let part =
        |phase: usize| (0..3).map(move |machine| noise(phase * 3 + machine) * 4e-3 / (phase + 1) as f64);
    PHASES.iter().enumerate().fold(bars.horizontal(), |bars, (phase, name)| bars.series(*name, part(phase)))
}

fn sizes(number: i32) -> Axis {
    Axis::categories("Message size", (0..number).map(|power| Bytes.format(2f64.powi(power))))
}

fn histogram() -> Bars {
    Bars::grouped("Message sizes", sizes(22), Axis::log("Messages", Count))
        .series("", (0..22).map(|bin| (noise(bin) * 12.0).exp().floor() - 1.0))
}

fn grouped() -> Bars {
    let jobs = Axis::categories("Job", ["halo exchange in three dimensions", "FFT transpose", "training"]);
    Bars::grouped("Slowdown from neighbours", jobs, Axis::linear("Slowdown", Ratio))
        .series("compact", [1.02, 1.3, 1.1])
        .series("scattered", [1.4, 2.1, 1.65])
}

fn guidelines() -> HeatMap {
    let rows =
        ["Allreduce ≤ Reduce + Bcast", "Bcast ≤ Scatter + Allgather", "Gather ≤ Allgather", "Scan ≤ Exscan"];
    let cell = |index: usize| (index % 11 != 5).then(|| (noise(index) * 2.0 - 0.7).exp());
    let cells = (0..4).map(|row| (0..12).map(|column| cell(row * 12 + column)).collect()).collect();
    HeatMap::new("Guidelines", sizes(12), Axis::categories("", rows), Axis::log("Slowdown", Ratio), cells)
        .diverging(1.0)
        .with_values()
}

pub fn traffic(ranks: usize, partners: usize) -> HeatMap {
    let entry = |i: usize| {
        (i / partners, (i / partners + (i % partners).pow(2) * 97) % ranks, (noise(i) * 14.0).exp())
    };
    let entries = (0..ranks * partners).map(entry);
    HeatMap::matrix("Traffic", "Receiver", "Sender", Axis::log("Bytes", Bytes), ranks, entries)
}

fn loaded(title: &str, nodes: Vec<Node>, pairs: impl Iterator<Item = (usize, usize)>) -> Graph {
    let edge = |(from, to)| Edge { from, to, load: Some(noise(from * 7 + to).powi(3)) };
    Graph::new(title, nodes, pairs.map(edge).collect())
        .loads(Axis::linear("Utilisation", Percent).including(1.0))
}

pub fn torus(side: usize) -> Graph {
    let node = |i: usize| Node { at: ((i % side) as f64, (i / side) as f64), kind: 0, label: i.to_string() };
    let links = |i: usize| [(i, i - i % side + (i + 1) % side), (i, (i + side) % (side * side))];
    loaded("Link load", (0..side * side).map(node).collect(), (0..side * side).flat_map(links))
}

fn fat_tree() -> Graph {
    let level = |number: u8, y: f64, kind: usize| {
        (0..number).map(move |i| Node {
            at: ((f64::from(i) + 0.5) * 32.0 / f64::from(number), y),
            kind,
            ..Node::default()
        })
    };
    let nodes = level(32, 0.0, 1).chain(level(8, 1.0, 0)).chain(level(4, 2.5, 0)).collect();
    let pairs = (0..32).flat_map(|i| [(i, 32 + i / 4), (32 + i / 4, 40 + i % 4)]);
    loaded("Fat-tree", nodes, pairs).kinds(["switch", "host"])
}

pub fn timeline(ranks: u32, steps: usize) -> Timeline {
    let mut spans = Vec::new();
    for rank in 0..ranks {
        let mut start = 0.0;
        for step in 0..steps {
            let end = start + (0.5 + noise(spans.len())) * if step % 3 == 0 { 3e-5 } else { 1e-5 };
            spans.push(Span { rank, category: step as u32 % 3, start, end });
            start = end;
        }
    }
    Timeline::new("Timeline", ["compute", "send", "wait"], spans)
}

fn crowded() -> Chart {
    let names = (0..9).map(|i| format!("recursive-doubling-with-segments-{i}"));
    let chart =
        Chart::new("Many long names", Axis::categories("Algorithm", names), Axis::linear("Gain", Plain));
    let line = |i: usize| (0..9).map(move |x| (x as f64, i as f64 - 3.0 + noise(i * 9 + x)));
    (0..10).fold(chart, |chart, i| chart.series(Series::line(format!("link.bandwidth={i}GB/s"), line(i))))
}

pub fn panels() -> Panels {
    Panels::new("", 2, vec![bandwidth().into(), scaling().into(), histogram().into(), pareto().into()])
}

#[test]
fn every_kind_is_tidy_and_small_in_both_formats() {
    let narrow = vec![latency().into(), guidelines().into(), breakdown().into(), torus(4).into()];
    let gallery: [(&str, Figure); 15] = [
        ("latency", latency().into()),
        ("crowded", crowded().into()),
        ("breakdown", breakdown().into()),
        ("histogram", histogram().into()),
        ("grouped", grouped().into()),
        ("guidelines", guidelines().into()),
        ("traffic", traffic(32_768, 9).into()),
        ("traffic-small", traffic(16, 5).into()),
        ("torus", torus(6).into()),
        ("torus-large", torus(181).into()),
        ("fat-tree", fat_tree().into()),
        ("timeline", timeline(8, 30).into()),
        ("timeline-large", timeline(256, 3000).into()),
        ("panels", panels().into()),
        ("panels-narrow", Panels::new("Side by side", 2, narrow).into()),
    ];
    for (name, figure) in gallery {
        for (format, ending) in [(Format::Svg, "svg"), (Format::Png, "png")] {
            let bytes = figure.render(format).unwrap();
            if let Some(folder) = std::env::var_os("HOPSIM_GALLERY") {
                std::fs::write(std::path::Path::new(&folder).join(format!("{name}.{ending}")), &bytes)
                    .unwrap();
            }
            assert!(bytes.len() < 1_500_000, "{name}.{ending} has {} bytes", bytes.len());
        }
        assert_tidy(&figure.canvas(), name);
    }
}
