//! Open-loop traffic as text, rows, a load-latency curve and a report.

use hopsim_plots::{Axis, Chart, Figure, Report, Series, Unit};
use hopsim_scenario::RunResult;
use hopsim_scenario::traffic::{Point, Traffic};
use hopsim_sim::{Error, Result, Size};
use itertools::Itertools;

use super::shared::{self, Facts, Tables, explanation_tables, finish_report, seed_table, shows_explanation};
use crate::VERSION;
use crate::table::{Rows, cell, count, percent, seconds};

fn time(secs: Option<f64>) -> String {
    secs.map(seconds).unwrap_or_default()
}

/// The saturation point of a curve, or the figures of a single load.
fn headline(traffic: &Traffic) -> Facts {
    let Traffic { point, curve, saturation, .. } = traffic;
    if !curve.is_empty() {
        let verdict = match saturation {
            Some(at) => format!("between loads {:.3} and {:.3}", at.load, at.saturated_load),
            None => format!("above load {}, the highest tried", point.offered),
        };
        return vec![("Saturation", verdict)];
    }
    let saturated = if point.saturated { "yes: queues keep growing, and latency with them" } else { "no" };
    let non_minimal = point.non_minimal.map(|share| percent(share) + " of packets");
    let mut facts = vec![
        ("Offered load", format!("{} of the host link", point.offered)),
        ("Accepted", format!("{:.4}", point.accepted)),
        ("Saturated", saturated.to_owned()),
        ("Mean latency", time(point.latency_mean_s)),
        ("  p50", time(point.latency_p50_s)),
        ("  p99", time(point.latency_p99_s)),
        ("  maximum", time(point.latency_max_s)),
        ("Non-minimal", non_minimal.unwrap_or_default()),
    ];
    facts.retain(|(_, value)| !value.is_empty());
    facts
}

/// What was simulated.
fn circumstances(result: &RunResult, traffic: &Traffic) -> Facts {
    let Traffic { size, warmup_s, measure_s, point, slowest, .. } = traffic;
    let mut facts = shared::circumstances(result);
    facts.retain(|(label, _)| !["Ranks", "Messages"].contains(label));
    let window = format!("{} after {} of warm-up", seconds(*measure_s), seconds(*warmup_s));
    let at = format!("at load {}", point.offered);
    let messages = format!("{} of {:.4} measured {at}", count(point.measured), Size(*size));
    let slowest = slowest.iter().map(|message| {
        let created = seconds(message.created_s);
        ("Slowest", format!("node {} to node {}, created at {created}", message.from, message.to))
    });
    facts.splice(1..1, [("Window", window), ("Messages", messages)].into_iter().chain(slowest));
    facts
}

/// The curve and the slowest packet, and with `links` the busiest links, each with its title.
fn tables(result: &RunResult, traffic: &Traffic, links: bool) -> Tables {
    let curve = traffic.curve.iter().map(|point| {
        [
            point.offered.to_string(),
            format!("{:.4}", point.accepted),
            time(point.latency_mean_s),
            time(point.latency_p50_s),
            time(point.latency_p99_s),
            time(point.latency_max_s),
            point.non_minimal.map(percent).unwrap_or_default(),
            if point.saturated { "saturated" } else { "" }.to_owned(),
        ]
    });
    let hops = traffic.slowest.iter().flat_map(|message| &message.hops);
    let hops =
        hops.map(|hop| [format!("{} > {}", hop.from, hop.to), seconds(hop.entered_s), seconds(hop.waited_s)]);
    let header = ["Offered", "accepted", "mean latency", "p50", "p99", "maximum", "non-minimal", ""];
    let mut tables = vec![
        ("Latency against load", Rows::new(header, curve)),
        ("The slowest packet", Rows::new(["The slowest packet", "entered after", "waited"], hops)),
    ];
    tables.retain(|(_, rows)| !rows.rows.is_empty());
    if links {
        tables.extend(explanation_tables(result, 0));
    }
    tables
}

/// Saturated loads are left out: their latency only tells how long the run was.
fn chart(result: &RunResult, traffic: &Traffic) -> Option<Chart> {
    let stable = || traffic.points().iter().filter(|point| !point.saturated);
    stable().find(|point| point.measured > 0)?;
    let series = |name, latency: fn(&Point) -> Option<f64>| {
        Series::line(name, stable().filter_map(|point| Some((point.offered, latency(point)?))))
    };
    let chart = Chart::new(
        format!("{}: {}", result.workload, result.network),
        Axis::linear("Offered load, as a share of the host link", Unit::Plain).including(0.0),
        Axis::linear("Latency", Unit::Seconds).including(0.0),
    )
    .series(series("mean", |point| point.latency_mean_s))
    .series(series("p50", |point| point.latency_p50_s).dashed())
    .series(series("p99", |point| point.latency_p99_s).dashed());
    Some(traffic.saturation.iter().fold(chart, |chart, at| {
        let load = (at.load + at.saturated_load) / 2.0;
        chart.mark_x(load, format!("saturation at {load:.2}"))
    }))
}

pub fn text(result: &RunResult, traffic: &Traffic) -> String {
    let mut parts = vec![Rows::facts(headline(traffic).into_iter().chain(circumstances(result, traffic)))];
    parts.extend(seed_table(result));
    parts.extend(tables(result, traffic, shows_explanation(result)).into_iter().map(|(_, rows)| rows));
    parts.iter().map(Rows::text).join("\n")
}

pub fn rows(traffic: &Traffic) -> Rows {
    let latencies = ["latency_mean_s", "latency_p50_s", "latency_p99_s", "latency_max_s"];
    let header =
        [&["offered", "accepted"][..], &latencies, &["saturated", "non_minimal", "measured"]].concat();
    let points = traffic.points().iter().map(|point| serde_json::json!(point));
    Rows::new(&header, points.map(|fields| header.iter().map(move |name| cell(&fields[name]))))
}

pub fn figure(result: &RunResult, traffic: &Traffic) -> Result<Figure> {
    let problem =
        "no load gave a steady latency to plot; add a lower one, as in `workload.traffic.load=0.05,0.1`";
    chart(result, traffic).map(Figure::from).ok_or_else(|| Error::input(problem))
}

pub fn report(result: &RunResult, traffic: &Traffic) -> Report {
    let (headline, Point { offered, accepted, saturated, latency_mean_s, .. }) =
        (headline(traffic), traffic.point.clone());
    let answer = match &headline[..] {
        [(_, saturation)] => format!("The network saturates {saturation}."),
        _ if saturated => format!("Load {offered} saturates the network, which accepts {accepted:.3}."),
        _ => format!("At load {offered} a message takes {} on average.", time(latency_mean_s)),
    };
    let report = Report::new(&result.workload, &answer, VERSION);
    let report = headline.iter().fold(report, |report, (label, value)| report.fact(label.trim(), value));
    let report = chart(result, traffic).into_iter().fold(report, Report::figure);
    finish_report(result, report, tables(result, traffic, true), circumstances(result, traffic))
}
