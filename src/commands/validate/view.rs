//! Measured against simulated, as tables and pictures.

use hopsim_plots::{Axis, Chart, Figure, Panels, Report, Series, Unit};
use hopsim_sim::{Result, Size};
use hopsim_validation::measurement::{grouped, quantile, word};
use hopsim_validation::readers::{COLUMNS, DETAILS, cell};
use hopsim_validation::score::{Comparison, Scored};
use serde::Serialize;

use crate::output::{VERSION, View};
use hopsim_views::table::{Rows, percent};

/// Longer lists are summed up by series.
const MAX_LISTED: usize = 40;
const MAX_FINDINGS: usize = 5;
const MAX_PANELS: usize = 24;

/// A figure to four significant digits.
fn figure(value: f64) -> String {
    format!("{value:.*}", (3.0 - value.max(1e-3).log10().floor()).max(0.0) as usize)
}

fn simulated(comparison: &Comparison) -> Vec<&Scored> {
    comparison.rows.iter().filter(|scored| scored.error.is_some()).collect()
}

pub fn scores(comparison: &Comparison) -> Rows {
    let rows = comparison
        .scores
        .iter()
        .map(|score| [word(score.role), score.rows.to_string(), percent(score.median), percent(score.p90)]);
    Rows::new(["Role", "Rows", "Median error", "90th percentile"], rows)
}

fn by_row(rows: &[&Scored]) -> Rows {
    let has_spread = rows.iter().any(|scored| scored.spread.is_some());
    let header = ["Benchmark", "Size", "Role", "Measured", "Predicted", "Unit", "Error"];
    let cells = |Scored { row, predicted, error, spread, .. }: &Scored| {
        let own = [
            row.experiment.label(),
            Size(row.bytes).to_string(),
            word(row.role),
            figure(row.value),
            predicted.map_or(String::new(), figure),
            row.unit.as_str().to_owned(),
            error.map_or(String::new(), |error| format!("{:+.1}%", error * 100.0)),
        ];
        own.into_iter().chain(spread.map(|[low, high]| format!("{} to {}", figure(low), figure(high))))
    };
    Rows::new(
        header.into_iter().chain(has_spread.then_some("Over placements")),
        rows.iter().map(|scored| cells(scored)),
    )
}

fn by_series(rows: &[&Scored]) -> Rows {
    let line = |members: Vec<usize>| {
        let (first, error) = (&rows[members[0]].row, |index: usize| rows[index].error.unwrap_or(0.0));
        let worst =
            members.iter().copied().max_by(|&a, &b| error(a).abs().total_cmp(&error(b).abs())).unwrap_or(0);
        [
            first.experiment.label(),
            word(first.role),
            members.len().to_string(),
            percent(quantile(members.iter().map(|&index| error(index).abs()), 0.5)),
            format!("{:+.1}%", error(worst) * 100.0),
            Size(rows[worst].row.bytes).to_string(),
        ]
    };
    let series = grouped(rows, |scored| scored.row.experiment.label() + &word(scored.row.role));
    Rows::new(["Benchmark", "Role", "Rows", "Median error", "Worst", "At"], series.into_iter().map(line))
}

/// The gravest findings, one to a line.
pub fn findings(comparison: &Comparison) -> String {
    let all = &comparison.findings;
    let mut text: String =
        all.iter().take(MAX_FINDINGS).map(|finding| format!("\n{}\n", finding.text)).collect();
    if all.len() > MAX_FINDINGS {
        text += &format!("\n{} more such findings are in --json and --report.\n", all.len() - MAX_FINDINGS);
    }
    text
}

/// Rows that `validate` and `calibrate` read back.
pub fn csv_rows(comparison: &Comparison) -> Rows {
    let has_spread = comparison.rows.iter().any(|scored| scored.spread.is_some());
    let cells = |Scored { row, predicted, error, spread, .. }: &Scored| {
        let results = [*predicted, *error, spread.map(|[low, _]| low), spread.map(|[_, high]| high)];
        let results = results.map(|number| number.map_or(String::new(), |number| number.to_string()));
        let measured = COLUMNS.map(|column| cell(row, column)).into_iter();
        measured
            .chain(results.into_iter().take(if has_spread { 4 } else { 2 }))
            .chain(DETAILS.map(|column| cell(row, column)))
    };
    let spread = ["predicted_low", "predicted_high"].into_iter().filter(|_| has_spread);
    Rows::new(
        COLUMNS.into_iter().chain(["predicted", "error"]).chain(spread).chain(DETAILS),
        comparison.rows.iter().map(cells),
    )
}

/// One benchmark against size, with a colour for each job.
fn chart(rows: &[&Scored]) -> Chart {
    let first = &rows[0].row;
    let y = if first.unit.is_rate() {
        Axis::log("Bandwidth", Unit::BytesPerSecond)
    } else {
        Axis::log("Time", Unit::Seconds)
    };
    let mut chart = Chart::new(first.experiment.what(), Axis::log("Size", Unit::Bytes), y);
    // They come last, so as not to use up colours.
    let mut bands = Vec::new();
    for (color, members) in grouped(rows, |scored| scored.row.experiment.layout()).into_iter().enumerate() {
        let mut members: Vec<_> = members.into_iter().map(|index| rows[index]).collect();
        members.sort_by_key(|scored| scored.row.bytes);
        let points = |value: fn(&Scored) -> f64| {
            members
                .iter()
                .map(|scored| (scored.row.bytes as f64, scored.row.unit.in_base_units(value(scored))))
                .collect::<Vec<_>>()
        };
        let model = points(|scored| scored.predicted.unwrap_or(f64::NAN));
        let band = |scored: &&Scored| {
            Some(scored.spread?.map(|figure| scored.row.unit.in_base_units(figure)).into())
        };
        if let Some(band) = members.iter().map(band).collect::<Option<Vec<_>>>() {
            bands.push(Series::reference("", model.clone()).color(color).band(band));
        }
        chart = chart.measured_and_model(
            &members[0].row.experiment.layout(),
            points(|scored| scored.row.value),
            model,
        );
    }
    bands.into_iter().fold(chart, Chart::series)
}

/// A chart for each benchmark.
fn charts(comparison: &Comparison) -> Vec<Figure> {
    let mut rows = simulated(comparison);
    rows.retain(|scored| scored.row.bytes > 0);
    let kinds =
        grouped(&rows, |scored| format!("{} {}", scored.row.experiment.what(), scored.row.unit.is_rate()));
    kinds
        .iter()
        .map(|members| chart(&members.iter().map(|&index| rows[index]).collect::<Vec<_>>()).into())
        .collect()
}

/// For each role, the share of rows within each error.
fn distribution(title: &str, comparison: &Comparison) -> Chart {
    let axes = (Axis::linear("Error", Unit::Percent), Axis::linear("Rows within it", Unit::Percent));
    comparison.scores.iter().fold(Chart::new(title, axes.0, axes.1), |chart, score| {
        let errors = comparison.worst(score.role).into_iter().rev().filter_map(|scored| scored.error);
        let points =
            errors.zip(1..).map(|(error, count)| (error.abs(), f64::from(count) / score.rows as f64));
        chart.series(Series::line(word(score.role), points))
    })
}

pub fn panels(title: &str, comparison: &Comparison) -> Figure {
    let mut charts = charts(comparison);
    let more = if charts.len() > MAX_PANELS {
        format!("; the first {MAX_PANELS} benchmarks")
    } else {
        String::new()
    };
    charts.truncate(MAX_PANELS);
    if charts.is_empty() {
        return distribution(title, comparison).into();
    }
    let columns = (charts.len() as f64).sqrt().ceil().min(3.0) as usize;
    Panels::new(format!("{title} (nodes x ranks on each{more})"), columns, charts).into()
}

/// Adds all there is to say about a comparison.
pub fn add_to_report(report: Report, comparison: &Comparison) -> Report {
    let mut rows = simulated(comparison);
    let report = report
        .table(scores(comparison).titled("Errors"))
        .figure(distribution("Distribution of the errors", comparison));
    let report = charts(comparison)
        .into_iter()
        .fold(report, Report::figure)
        .table(by_series(&rows).titled("By series"));
    rows.sort_by(|a, b| b.error.map_or(0.0, f64::abs).total_cmp(&a.error.map_or(0.0, f64::abs)));
    let report = report.table(by_row(&rows).titled("Rows, the worst first"));
    let findings = comparison.findings.iter().map(|finding| &finding.text);
    findings.chain(&comparison.remarks).fold(report, |report, text| report.note(text))
}

/// One machine against the user's measurements.
pub struct ValidationView<'a> {
    pub machine: &'a str,
    pub configuration: String,
    pub comparison: Comparison,
    pub every_row: bool,
}

impl View for ValidationView<'_> {
    fn json(&self) -> impl Serialize {
        &self.comparison
    }

    fn text(&self) -> String {
        let rows = simulated(&self.comparison);
        if rows.is_empty() {
            return "Every row has the role `context`; --context simulates them.\n".to_owned();
        }
        let is_short = self.every_row || rows.len() <= MAX_LISTED || rows[0].spread.is_some();
        let table = if is_short {
            by_row(&rows).text()
        } else {
            by_series(&rows).text() + "--rows lists every row.\n"
        };
        format!("{table}\n{}{}", scores(&self.comparison).text(), findings(&self.comparison))
    }

    fn rows(&self) -> Rows {
        csv_rows(&self.comparison)
    }

    fn figure(&self) -> Result<Figure> {
        Ok(panels(&format!("Measured against {}", self.machine), &self.comparison))
    }

    fn report(&self) -> Result<Report> {
        let sentence = |score: &hopsim_validation::score::Score| {
            format!(
                "On the {} rows, half the errors are within {} and nine in ten within {}. ",
                word(score.role),
                percent(score.median),
                percent(score.p90)
            )
        };
        let answer: String = self.comparison.scores.iter().map(sentence).collect();
        let report = Report::new(&format!("Measured against {}", self.machine), answer.trim(), VERSION);
        Ok(add_to_report(report, &self.comparison).configuration(&self.configuration))
    }
}
