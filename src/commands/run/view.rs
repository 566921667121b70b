//! The result of a run as text, rows and a report.

use hopsim_plots::{Figure, Report};
use hopsim_scenario::explain::{Explanation, HotSpot, LinkLoad};
use hopsim_scenario::seeds::Range;
use hopsim_scenario::{Platform, RunResult, Scenario, Unused, Workload};
use hopsim_sim::{Error, FlopRate, Result, Size};
use serde::Serialize;

use super::{measurements, pictures};
use crate::output::{VERSION, View};
use hopsim_views::table::{Rows, count, percent, seconds};

/// How many keys and gains the terminal shows.
const LISTED: usize = 6;

pub struct RunView<'a> {
    pub scenario: &'a Scenario,
    pub platform: &'a Platform,
    pub result: &'a RunResult,
    /// Whether the terminal shows the explanation and the ranks.
    pub explain: bool,
    pub per_rank: bool,
}

/// A figure's name in JSON, for people.
fn label(name: &str) -> String {
    name[..1].to_uppercase() + &name[1..].replace('_', " ")
}

fn amount(value: f64, unit: &str) -> String {
    let number = match unit {
        "s" => return seconds(value),
        "flop/s" => return format!("{:.4}", FlopRate(value)),
        _ if value.fract() == 0.0 || value >= 1e4 => count(value.round() as u64),
        _ => format!("{value:.3}"),
    };
    format!("{number} {unit}").trim_end().to_owned()
}

impl RunView<'_> {
    fn share(&self, secs: f64) -> String {
        percent(if secs == 0.0 { 0.0 } else { secs / self.result.time_s })
    }

    /// The answer.
    fn headline(&self) -> Vec<(String, String)> {
        let result = self.result;
        let part = |secs| format!("{} ({})", seconds(secs), self.share(secs));
        let mut facts =
            vec![("Predicted time", seconds(result.time_s)), ("  compute", part(result.compute_s))];
        if result.waiting_s > 0.0 {
            facts.push(("  waiting for slower ranks", part(result.waiting_s)));
            facts.push(("  communication itself", part(result.network_and_mpi_s)));
        } else {
            facts.push(("  communication", part(result.network_and_mpi_s)));
        }
        let over_seeds = result.seeds.as_ref().and_then(|spread| spread.figures.first());
        if let Some(Range { min, max, .. }) = over_seeds.filter(|range| range.name == "time") {
            facts.push(("Over the seeds", format!("{} to {}", seconds(*min), seconds(*max))));
        }
        if let ([figure], Some(Workload::Benchmark(options))) = (&result.sizes[..], &self.scenario.workload) {
            facts.push((
                "Benchmark",
                format!("{:.3} {} ({})", figure.value, figure.unit, options.timing.statistic()),
            ));
        }
        let own = result.figures.iter().map(|figure| (label(figure.name), amount(figure.value, figure.unit)));
        facts.into_iter().map(|(label, value)| (label.to_owned(), value)).chain(own).collect()
    }

    /// What was simulated.
    pub fn circumstances(&self) -> Vec<(&'static str, String)> {
        let result = self.result;
        let approximate = match result.rate_tolerance {
            0.0 => String::new(),
            share => format!(", approximate with a rate tolerance of {share}"),
        };
        let mut facts = vec![
            ("Workload", result.workload.clone()),
            (
                "Ranks",
                format!(
                    "{} on {} of {} nodes",
                    count(result.ranks),
                    count(result.nodes),
                    count(self.platform.network.fabric.nodes())
                ),
            ),
            ("Network", result.network.clone()),
            ("Model", format!("{}{approximate}", result.model.name())),
            ("Messages", format!("{} with {:.4}", count(result.messages), Size(result.bytes))),
        ];
        if result.network_bytes > 0 && result.traffic.is_none() {
            let hops = result.hop_bytes / result.network_bytes as f64;
            facts.push((
                "Between nodes",
                format!(
                    "{:.4}, over {hops:.2} hops on average ({:.3e} hop-bytes)",
                    Size(result.network_bytes),
                    result.hop_bytes
                ),
            ));
        }
        facts.extend(result.library.iter().map(|library| ("Collectives", library.clone())));
        facts.extend(
            result
                .algorithms
                .iter()
                .map(|used| ("", format!("{} x {}: {used}", count(used.calls), used.collective.name()))),
        );
        let skipped: Vec<_> =
            result.skipped.iter().map(|(call, &times)| format!("{} x {call}", count(times))).collect();
        let is_named = |key: &&str| result.unused.iter().any(|unused| unused.key == *key);
        let not_in_model = result.ignored.iter().map(String::as_str).filter(|key| !is_named(key));
        let lists = [
            ("Skipped", skipped.join(", ")),
            ("Ideal", result.ideal.join(", ")),
            ("Not in this model", not_in_model.collect::<Vec<_>>().join(", ")),
        ];
        facts.extend(lists.into_iter().filter(|(_, list)| !list.is_empty()));
        facts.extend(Unused::by_reason(&result.unused).into_iter().map(|line| ("No effect", line)));
        if !result.random.is_empty() {
            let hint = if result.seeds.is_none() { "; --seeds 10 gives the range" } else { "" };
            let drawn = result.random.join(", ");
            facts.push((
                "Seed",
                format!("{}, and the result depends on it, through {drawn}{hint}", result.seed),
            ));
        }
        facts.extend(result.notes.iter().map(|note| ("Note", note.clone())));
        facts
    }

    /// The limiting key, in a sentence.
    fn limit(&self) -> Option<String> {
        let explanation = self.result.explanation.as_ref()?;
        let first = explanation.keys.first()?;
        let value = first.value.as_ref().map_or(String::new(), |value| format!(" = {value}"));
        let what = match (&*first.key, first.stated) {
            ("workload", _) => "the workload's own compute".to_owned(),
            ("machine.routing", _) => format!("a hot spot of the routing (machine.routing{value})"),
            ("sleep", _) => "the workload's sleep, or a job's start time".to_owned(),
            (key, true) => format!("{key}{value}"),
            (key, false) => format!("{key}{value} (not stated: a default, or derived from other keys)"),
        };
        let relief = explanation.hot_spot.as_ref().map(|HotSpot { own, routing, relief, random }| {
            let mean = if *random { ", on average over seeds" } else { "" };
            let plain = if own == routing { " without its options" } else { "" };
            format!(
                " `{routing}` routing{plain} would take {} of the load off the busiest links{mean}.",
                percent(*relief)
            )
        });
        let share = self.share(first.time_s);
        Some(format!("The limit is {what}, with {share} of the critical path.{}", relief.unwrap_or_default()))
    }

    /// The range of the figures over several seeds, if that was asked for.
    pub fn seed_table(&self) -> Option<Rows> {
        let spread = self.result.seeds.as_ref()?;
        let row = |range: &Range| {
            let [min, mean, max] = [range.min, range.mean, range.max].map(|value| amount(value, &range.unit));
            [range.name.clone(), min, mean, max]
        };
        Some(Rows::new(
            [&*format!("Over {} seeds", spread.count), "least", "mean", "most"],
            spread.figures.iter().map(row),
        ))
    }

    pub fn explanation_tables(&self, explanation: &Explanation, most: usize) -> Vec<(&'static str, Rows)> {
        let parts = explanation
            .parts
            .iter()
            .map(|part| [part.name.to_owned(), seconds(part.time_s), self.share(part.time_s)]);
        let keys = explanation.keys.iter().take(most).map(|key| {
            [
                key.key.clone(),
                key.value.clone().unwrap_or_default(),
                seconds(key.time_s),
                self.share(key.time_s),
                seconds(key.queueing_s),
            ]
        });
        let links = explanation.busiest_links.iter().map(|link| {
            [
                format!("{} > {}", link.from, link.to),
                format!("{:.4}", Size(link.bytes)),
                percent(link.utilisation),
            ]
        });
        let gains = explanation.sensitivity.iter().take(most).map(|gain| {
            [gain.key.clone(), gain.from.clone(), gain.to.clone(), seconds(gain.time_s), percent(gain.gain)]
        });
        let tables = [
            ("Critical path", Rows::new(["Critical path", "time", "share"], parts)),
            ("Critical path by key", Rows::new(["Key", "value", "time", "share", "of it queueing"], keys)),
            ("Busiest links", Rows::new(["Busiest links", "carried", "busy, of the whole run"], links)),
            ("Gain from a twofold improvement", Rows::new(["Improve", "from", "to", "time", "gain"], gains)),
        ];
        tables.into_iter().filter(|(_, rows)| !rows.rows.is_empty()).collect()
    }

    fn size_table(&self) -> Rows {
        let sizes = &self.result.sizes;
        let unit =
            if sizes.iter().any(|figure| figure.unit == "MB/s") { "Bandwidth (MB/s)" } else { "Time (us)" };
        Rows::new(
            ["Size", unit],
            sizes.iter().map(|figure| [figure.bytes.to_string(), format!("{:.2}", figure.value)]),
        )
    }

    fn rank_rows(&self, header: [&str; 4], time: fn(f64) -> String) -> Rows {
        let RunResult { rank_finish_s, rank_compute_s, .. } = self.result;
        let ranks = rank_finish_s.iter().zip(rank_compute_s).zip(&self.platform.shape.node_of).enumerate();
        Rows::new(
            header,
            ranks.map(|(rank, ((&finish, &compute), node))| {
                [rank.to_string(), node.to_string(), time(finish), time(compute)]
            }),
        )
    }

    /// Ends a report with what was simulated, the warnings and the configuration.
    pub fn conclude(&self, report: Report, circumstances: Vec<(&str, String)>) -> Report {
        let facts = Rows { header: vec![String::new(); 2], ..Rows::facts(circumstances) };
        let report =
            self.seed_table().into_iter().fold(report, |report, rows| report.table(rows.titled("Seeds")));
        let report = report.table(facts.titled("What was simulated"));
        let report = self.result.warnings.iter().fold(report, |report, warning| report.note(warning));
        report.configuration(&hopsim_scenario::to_yaml(self.scenario))
    }

    /// A header, and a row for each directed link.
    pub fn link_rows(&self) -> impl Iterator<Item = [String; 6]> {
        let loads = self.result.explanation.iter().flat_map(|explanation| {
            (0..explanation.carried.len() as u32)
                .map(|channel| explanation.load(self.platform, hopsim_sim::ChannelId(channel)))
        });
        let window = self.result.time_s;
        let row = move |link: LinkLoad| {
            [
                link.from,
                link.to,
                link.bytes.to_string(),
                link.busy_s.to_string(),
                link.utilisation.to_string(),
                window.to_string(),
            ]
        };
        let header = ["from", "to", "bytes", "busy_s", "utilisation", "window_s"].map(str::to_owned);
        [header].into_iter().chain(loads.map(row))
    }
}

impl View for RunView<'_> {
    fn json(&self) -> impl Serialize {
        self.result
    }

    fn text(&self) -> String {
        let circumstances = self.circumstances().into_iter().map(|(label, value)| (label.to_owned(), value));
        let mut parts = vec![Rows::facts(self.headline().into_iter().chain(circumstances)).text()];
        if self.result.sizes.len() > 1 {
            parts.push(self.size_table().text());
        }
        parts.extend(self.seed_table().map(|rows| rows.text()));
        if let Some(explanation) = self.result.explanation.as_ref().filter(|_| self.explain) {
            parts.extend(self.limit().map(|limit| limit + "\n"));
            parts.extend(self.explanation_tables(explanation, LISTED).iter().map(|(_, rows)| rows.text()));
        }
        if self.per_rank {
            parts.push(self.rank_rows(["Rank", "node", "finish", "compute"], seconds).text());
        }
        parts.join("\n")
    }

    /// A benchmark's rows are measurement rows, which `validate` and `calibrate` read back.
    fn rows(&self) -> Rows {
        let Some(Workload::Benchmark(options)) = self.scenario.workload.as_ref().filter(|_| !self.per_rank)
        else {
            return self.rank_rows(["rank", "node", "finish_s", "compute_s"], |secs| secs.to_string());
        };
        measurements::rows(self.scenario, options, self.result)
    }

    fn figure(&self) -> Result<Figure> {
        match &self.result.explanation {
            _ if self.result.sizes.len() > 1 => Ok(pictures::against_size(self.result).into()),
            Some(explanation) => Ok(pictures::breakdown(explanation).into()),
            None => Err(Error::input("this run has nothing to plot; leave out --plot")),
        }
    }

    fn report(&self) -> Result<Report> {
        let result = self.result;
        let drawn =
            if result.random.is_empty() { String::new() } else { format!(" with seed {}", result.seed) };
        let answer =
            format!("The run takes {}{drawn}. {}", seconds(result.time_s), self.limit().unwrap_or_default());
        let mut report =
            Report::new(&result.workload, &answer, VERSION).seed(result.seed).figure(self.figure()?);
        for (label, value) in self.headline() {
            let whose = if label == "  compute" { " of the last rank" } else { "" };
            report = report.fact(&format!("{}{whose}", label.trim()), &value);
        }
        if let Some(explanation) = result.explanation.as_ref().filter(|_| result.network_bytes > 0) {
            report = report.figure(pictures::link_load(explanation, self.platform));
        }
        if !result.timeline.is_empty() {
            report = report.figure(pictures::timeline(result));
        }
        if result.sizes.len() > 1 {
            report = report.table(self.size_table().titled("By size"));
        }
        for (title, rows) in
            result.explanation.iter().flat_map(|explanation| self.explanation_tables(explanation, usize::MAX))
        {
            report = report.table(rows.titled(title));
        }
        Ok(self.conclude(report, self.circumstances()))
    }
}
