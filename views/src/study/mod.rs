//! Collectives at several sizes and rank counts: the views of the guidelines and of a tuning.

mod guidelines;
mod tuning;

use std::collections::BTreeSet;

use hopsim_plots::{Axis, Figure, HeatMap, Report, Unit};
use hopsim_scenario::{grouped, to_yaml};
use hopsim_sim::Size;
use hopsim_validation::study::Conditions;
use serde::Serialize;
use serde_json::json;

pub use self::guidelines::GuidelinesView;
use crate::VERSION;
use crate::table::{Rows, cell};

/// Lower ratios get the colour of this one. A very slow mock-up would otherwise make every violation pale.
const LOWEST_RATIO: f64 = 0.25;

/// A report with `figures`, which records the machine if there is one.
fn report(title: &str, answer: &str, conditions: Option<&Conditions>, figures: Vec<Figure>) -> Report {
    let report = figures.into_iter().fold(Report::new(title, answer, VERSION), Report::figure);
    let Some(Conditions { scenario, remarks, .. }) = conditions else { return report };
    let report = remarks.iter().fold(report, |report, remark| report.note(remark));
    report.seed(scenario.seed).configuration(&to_yaml(scenario))
}

/// One size, or the first and last of several.
fn size_range(first: u64, last: u64) -> String {
    if first == last { Size(first).to_string() } else { format!("{}..{}", Size(first), Size(last)) }
}

/// A ratio of two times.
fn times(ratio: f64) -> String {
    format!("{ratio:.2}x")
}

/// One ratio of a heat map. Its number is written in it if it `stands_out`.
struct Cell<'a> {
    row: &'a str,
    bytes: u64,
    ratio: f64,
    stands_out: bool,
}

/// Ratios by size, with the rows in the order of their first cells; nothing if there are none.
fn heat_map<'a>(title: String, ratio: &str, cells: impl Iterator<Item = Cell<'a>>) -> Option<Figure> {
    let (names, rows): (Vec<_>, Vec<_>) = grouped(cells.map(|cell| (cell.row, cell))).into_iter().unzip();
    let sizes = BTreeSet::from_iter(rows.iter().flatten().map(|cell| cell.bytes));
    let shown = |row: &[Cell], bytes: u64| {
        let cell = row.iter().find(|cell| cell.bytes == bytes);
        let written = cell.filter(|cell| cell.stands_out).map(|cell| cell.ratio);
        let text = written.map(|ratio| format!("{ratio:.*}", usize::from(ratio < 9.95)));
        (cell.map(|cell| cell.ratio.max(LOWEST_RATIO)), text.unwrap_or_default())
    };
    let (ratios, texts): (Vec<Vec<_>>, Vec<Vec<_>>) =
        rows.iter().map(|row| sizes.iter().map(|&bytes| shown(row, bytes)).unzip()).unzip();
    let columns = Axis::categories("Bytes per rank or block", sizes.iter().copied().map(Size));
    let map =
        HeatMap::new(title, columns, Axis::categories("", &names), Axis::log(ratio, Unit::Ratio), ratios);
    (!names.is_empty()).then(|| map.diverging(1.0).texts(texts).into())
}

/// Flat records as rows, with the names and values that they have in JSON.
fn records(records: &[impl Serialize]) -> Rows {
    let objects: Vec<_> = records.iter().filter_map(|record| json!(record).as_object().cloned()).collect();
    let header = objects.iter().take(1).flat_map(|object| object.keys());
    Rows::new(header, objects.iter().map(|object| object.values().map(cell)))
}
