//! Our own table of measurements, as `hopsim run --csv` writes it or a spreadsheet saves it.

use std::path::Path;

use hopsim_sim::{Error, Result, Size, unknown_name};
use hopsim_workloads::benchmark::Name;
use serde::de::DeserializeOwned;

use super::{Hints, Reading};
use crate::measurement::{Experiment, Row};

/// The columns of a table of measurements.
pub const COLUMNS: [&str; 11] = [
    "benchmark",
    "algorithm",
    "nodes",
    "ranks_per_node",
    "buffer",
    "timing",
    "bytes",
    "value",
    "unit",
    "role",
    "window",
];
/// What `validate --csv` adds.
const RESULTS: [&str; 5] = ["set", "predicted", "error", "predicted_low", "predicted_high"];

/// A record with the names of its cells.
struct Cells<'a> {
    columns: &'a [String],
    record: &'a csv::StringRecord,
    /// Whether commas are decimal points, so that a point would set thousands apart.
    has_decimal_commas: bool,
}

fn column_name(cell: &str) -> String {
    cell.trim().trim_matches('"').to_lowercase().replace([' ', '-'], "_")
}

/// The choice that a scenario would write as `text`, in any letter case.
pub fn choice<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let word = text.to_lowercase().replace([' ', '_'], "-");
    serde_json::from_value(word.into()).map_err(|error| {
        let message = error.to_string();
        unknown_name("word", text, message.split('`').skip(3).step_by(2))
    })
}

impl Cells<'_> {
    /// The value of a cell that is not empty.
    fn get<T>(&self, column: &str, read: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
        let cell =
            self.columns.iter().position(|name| name == column).and_then(|index| self.record.get(index));
        let cell = cell.filter(|cell| !cell.is_empty());
        cell.map(|cell| read(cell).map_err(|problem| format!("{column}: {problem}"))).transpose()
    }

    fn need<T>(&self, column: &str, read: impl Fn(&str) -> Result<T, String>) -> Result<T, String> {
        self.get(column, read)?.ok_or_else(|| format!("this row has no `{column}`; fill it in"))
    }

    fn number(&self, text: &str) -> Result<f64, String> {
        if self.has_decimal_commas && text.contains('.') {
            return Err(format!(
                "`{text}` has a point, and this file has decimal commas; write no thousands separator"
            ));
        }
        let plain = if self.has_decimal_commas { text.replace(',', ".") } else { text.to_owned() };
        let number = plain.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        number.ok_or_else(|| format!("`{text}` is not a number; give 0 or more, with a point for decimals and no thousands separator"))
    }

    fn count(&self, column: &str, hint: Option<u32>) -> Result<Option<u32>, String> {
        let read = |text: &str| match self.number(text)? {
            count if count.fract() == 0.0 && (1.0..=f64::from(u32::MAX)).contains(&count) => Ok(count as u32),
            _ => Err(format!("`{text}` is not a count; give a whole number above 0")),
        };
        Ok(self.get(column, read)?.or(hint))
    }

    fn row(&self, hints: &Hints, place: String) -> Result<Row, String> {
        if self.record.iter().skip(self.columns.len()).any(|cell| !cell.is_empty()) {
            return Err(
                "this row has more cells than the header; mend it, with a point for decimals".to_owned()
            );
        }
        let benchmark: Name = self.need("benchmark", str::parse)?;
        let count = |column: &str, hint| {
            let missing =
                || format!("this row has no `{column}`; fill it in or give --{}", column.replace('_', "-"));
            self.count(column, hint)?.ok_or_else(missing)
        };
        let usual = Experiment::new(
            benchmark,
            count("nodes", hints.nodes)?,
            count("ranks_per_node", hints.ranks_per_node)?,
        );
        let experiment = Experiment {
            algorithm: self.get("algorithm", |text| Ok(text.to_lowercase()))?.unwrap_or_default(),
            buffer: self.get("buffer", choice)?.unwrap_or(usual.buffer),
            timing: self.get("timing", choice)?.unwrap_or(usual.timing),
            window: self.count("window", None)?.unwrap_or(usual.window),
            ..usual
        };
        let bytes = match self.need("bytes", str::parse)? {
            Size::UNLIMITED => return Err("bytes: a message cannot be unlimited; give its size".to_owned()),
            Size(bytes) => bytes,
        };
        let value = self.need("value", |text| self.number(text))?;
        let row = Row {
            experiment,
            bytes,
            value,
            unit: self.need("unit", str::parse)?,
            role: self.get("role", choice)?.unwrap_or_default(),
            place,
        };
        if value == 0.0 && (bytes > 0 || !row.unit.is_rate() && !row.experiment.is_collective()) {
            return Err("value: nothing measures 0; give the figure or delete the row".to_owned());
        }
        if value > 0.0 && bytes == 0 && row.unit.is_rate() {
            return Err("unit: no data has no rate; give a time".to_owned());
        }
        Ok(row)
    }
}

/// Returns whether `text` is such a table. Lines above its header are passed over.
pub(super) fn read(text: &str, path: &Path, hints: &Hints, reading: &mut Reading) -> Result<bool> {
    let (mut offset, mut lines) = (0, text.split_inclusive('\n').zip(0..));
    let found = lines.find_map(|(line, above)| {
        let heads = |delimiter: &u8| {
            let names = line.split(char::from(*delimiter)).map(column_name);
            line.as_bytes().contains(delimiter)
                && names.filter(|name| COLUMNS.contains(&name.as_str())).count() >= 3
        };
        offset += line.len();
        b",;\t|".iter().copied().find(heads).map(|delimiter| (delimiter, offset - line.len(), above))
    });
    let Some((delimiter, start, above)) = found else { return Ok(false) };
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All).comment(Some(b'#'));
    // Only where commas cannot separate cells may they be decimal points.
    let is_decimal = |cell: &str| {
        cell.contains(',') && cell.trim().trim_matches('"').replace(',', ".").parse::<f64>().is_ok()
    };
    let has_decimal_commas = delimiter == b';' && text[start..].split([';', '\n']).any(is_decimal);
    let mut columns = Vec::new();
    for record in builder.from_reader(&text.as_bytes()[start..]).into_records() {
        let record = record.map_err(|error| Error::file(path, error))?;
        // A record's position lies before the empty lines and comments above it.
        let (byte, line) =
            record.position().map_or((0, 1), |position| (position.byte() as usize, position.line()));
        let skipped =
            text[start + byte..].lines().take_while(|line| line.is_empty() || line.starts_with('#'));
        let line = above + line + skipped.count() as u64;
        // Files that were joined repeat their header.
        if columns.is_empty() || record.iter().any(|cell| column_name(cell) == "benchmark") {
            columns = record.iter().map(column_name).collect();
            check_header(&columns).map_err(|problem| Error::line(path, line, problem))?;
            let is_known =
                |name: &&String| name.is_empty() || COLUMNS.iter().chain(&RESULTS).any(|known| known == name);
            let unknown = columns.iter().filter(|name| !is_known(name));
            reading
                .notes
                .extend(unknown.map(|name| format!("{}: the column `{name}` is ignored", path.display())));
        } else if record.iter().any(|cell| !cell.is_empty()) {
            let row = Cells { columns: &columns, record: &record, has_decimal_commas }
                .row(hints, format!("{}:{line}", path.display()));
            reading.rows.push(row.map_err(|problem| Error::line(path, line, problem))?);
        }
    }
    Ok(true)
}

fn check_header(columns: &[String]) -> Result<(), String> {
    let times = |name: &str| columns.iter().filter(|column| *column == name).count();
    if let Some(name) = COLUMNS.iter().find(|name| times(name) > 1) {
        return Err(format!("two columns are called `{name}`; keep one"));
    }
    match ["benchmark", "bytes", "value", "unit"].iter().find(|name| times(name) == 0) {
        Some(name) => Err(format!("there is no column `{name}`; add it")),
        None => Ok(()),
    }
}
