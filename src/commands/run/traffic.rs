//! The result of open-loop traffic as text, rows, a load-latency curve and a report.

use hopsim_plots::{Axis, Chart, Figure, Report, Series, Unit};
use hopsim_scenario::traffic::{Point, Traffic};
use hopsim_sim::{Error, Result, Size};
use serde::Serialize;

use super::view::RunView;
use crate::output::{VERSION, View};
use hopsim_views::table::{Rows, count, percent, seconds};

pub struct TrafficView<'a> {
    pub run: RunView<'a>,
    pub traffic: &'a Traffic,
}

fn time(secs: Option<f64>) -> String {
    secs.map(seconds).unwrap_or_default()
}

impl TrafficView<'_> {
    fn points(&self) -> &[Point] {
        if self.traffic.curve.is_empty() {
            std::slice::from_ref(&self.traffic.point)
        } else {
            &self.traffic.curve
        }
    }

    /// The answer.
    fn headline(&self) -> Vec<(&'static str, String)> {
        let Traffic { point, curve, saturation, .. } = self.traffic;
        if !curve.is_empty() {
            let verdict = match saturation {
                Some(at) => format!("between loads {:.3} and {:.3}", at.load, at.saturated_load),
                None => format!("above load {}, the highest tried", point.offered),
            };
            return vec![("Saturation", verdict)];
        }
        let mut facts = vec![
            ("Offered load", format!("{} of the host link", point.offered)),
            ("Accepted", format!("{:.4}", point.accepted)),
            (
                "Saturated",
                if point.saturated { "yes: queues keep growing, and latency with them" } else { "no" }.into(),
            ),
            ("Mean latency", time(point.latency_mean_s)),
            ("  p50", time(point.latency_p50_s)),
            ("  p99", time(point.latency_p99_s)),
            ("  maximum", time(point.latency_max_s)),
            (
                "Non-minimal",
                point.non_minimal.map(|share| percent(share) + " of packets").unwrap_or_default(),
            ),
        ];
        facts.retain(|(_, value)| !value.is_empty());
        facts
    }

    /// What was simulated.
    fn circumstances(&self) -> Vec<(&'static str, String)> {
        let Traffic { size, warmup_s, measure_s, point, slowest, .. } = self.traffic;
        let mut facts = self.run.circumstances();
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

    fn tables(&self, links: bool) -> Vec<(&'static str, Rows)> {
        let curve = self.traffic.curve.iter().map(|point| {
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
        let hops =
            self.traffic.slowest.iter().flat_map(|message| &message.hops).map(|leg| {
                [format!("{} > {}", leg.from, leg.to), seconds(leg.entered_s), seconds(leg.waited_s)]
            });
        let header = ["Offered", "accepted", "mean latency", "p50", "p99", "maximum", "non-minimal", ""];
        let mut tables = vec![
            ("Latency against load", Rows::new(header, curve)),
            ("The slowest packet", Rows::new(["The slowest packet", "entered after", "waited"], hops)),
        ];
        tables.retain(|(_, rows)| !rows.rows.is_empty());
        if let Some(explanation) = self.run.result.explanation.as_ref().filter(|_| links) {
            tables.extend(self.run.explanation_tables(explanation, 0));
        }
        tables
    }

    /// Saturated loads are left out: their latency only tells how long the run was.
    fn chart(&self) -> Option<Chart> {
        let stable = || self.points().iter().filter(|point| !point.saturated);
        stable().find(|point| point.measured > 0)?;
        let series = |name, latency: fn(&Point) -> Option<f64>| {
            Series::line(name, stable().filter_map(|point| Some((point.offered, latency(point)?))))
        };
        let result = self.run.result;
        let chart = Chart::new(
            format!("{}: {}", result.workload, result.network),
            Axis::linear("Offered load, as a share of the host link", Unit::Plain).including(0.0),
            Axis::linear("Latency", Unit::Seconds).including(0.0),
        )
        .series(series("mean", |point| point.latency_mean_s))
        .series(series("p50", |point| point.latency_p50_s).dashed())
        .series(series("p99", |point| point.latency_p99_s).dashed());
        Some(self.traffic.saturation.iter().fold(chart, |chart, at| {
            let load = (at.load + at.saturated_load) / 2.0;
            chart.mark_x(load, format!("saturation at {load:.2}"))
        }))
    }
}

impl View for TrafficView<'_> {
    fn json(&self) -> impl Serialize {
        self.run.result
    }

    fn text(&self) -> String {
        let facts = Rows::facts(self.headline().into_iter().chain(self.circumstances()));
        let tables = self.tables(self.run.explain).into_iter().map(|(_, rows)| rows);
        [facts]
            .into_iter()
            .chain(self.run.seed_table())
            .chain(tables)
            .map(|rows| rows.text())
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn rows(&self) -> Rows {
        let header = [
            "offered",
            "accepted",
            "latency_mean_s",
            "latency_p50_s",
            "latency_p99_s",
            "latency_max_s",
            "saturated",
            "non_minimal",
            "measured",
        ];
        let row = |point| {
            let fields = serde_json::json!(point);
            header.map(|name| if fields[name].is_null() { String::new() } else { fields[name].to_string() })
        };
        Rows::new(header, self.points().iter().map(row))
    }

    fn figure(&self) -> Result<Figure> {
        let problem = "no load gave a steady latency to plot; add a lower one, as in --load 0.05,0.1";
        self.chart().map(Figure::from).ok_or_else(|| Error::input(problem))
    }

    fn report(&self) -> Result<Report> {
        let (result, point) = (self.run.result, &self.traffic.point);
        let answer = match &self.headline()[..] {
            [(_, saturation)] => format!("The network saturates {saturation}."),
            _ if point.saturated => {
                format!("Load {} saturates the network, which accepts {:.3}.", point.offered, point.accepted)
            }
            _ => format!(
                "At load {} a message takes {} on average.",
                point.offered,
                time(point.latency_mean_s)
            ),
        };
        let mut report = Report::new(&result.workload, &answer, VERSION).seed(result.seed);
        report =
            self.headline().iter().fold(report, |report, (label, value)| report.fact(label.trim(), value));
        report = self.chart().into_iter().fold(report, Report::figure);
        report =
            self.tables(true).iter().fold(report, |report, (title, rows)| report.table(rows.titled(title)));
        Ok(self.run.conclude(report, self.circumstances()))
    }
}
