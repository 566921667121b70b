//! Rows of text, for the terminal, CSV files and reports.

use std::io::{self, Write};

use console::{Alignment, measure_text_width, pad_str};
use serde_json::Value;

/// A header and its rows.
#[derive(Clone, Default)]
pub struct Rows {
    /// The names of the columns; empty for a list of facts.
    pub header: Vec<String>,
    /// The cells of each row.
    pub rows: Vec<Vec<String>>,
}

fn strings(cells: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    cells.into_iter().map(|cell| cell.to_string()).collect()
}

impl Rows {
    /// A table of anything that can be printed.
    pub fn new<Row: IntoIterator<Item = impl ToString>>(
        header: impl IntoIterator<Item = impl ToString>,
        rows: impl IntoIterator<Item = Row>,
    ) -> Rows {
        Rows { header: strings(header), rows: rows.into_iter().map(strings).collect() }
    }

    /// Labels and values, without a header.
    pub fn facts(facts: impl IntoIterator<Item = (impl ToString, impl ToString)>) -> Rows {
        Rows::new([""; 0], facts.into_iter().map(|(label, value)| [label.to_string(), value.to_string()]))
    }

    /// Aligned columns. Under a header, those that hold only numbers are set flush right.
    pub fn text(&self) -> String {
        let lines = || std::iter::once(&self.header).filter(|header| !header.is_empty()).chain(&self.rows);
        let is_number =
            |cell: &String| cell.chars().next().is_none_or(|c| c.is_ascii_digit() || "+-".contains(c));
        let column = |index: usize| {
            let width = lines().filter_map(|row| row.get(index)).map(|cell| measure_text_width(cell)).max();
            let is_right =
                !self.header.is_empty() && self.rows.iter().filter_map(|row| row.get(index)).all(is_number);
            (width.unwrap_or(0), if is_right { Alignment::Right } else { Alignment::Left })
        };
        let columns: Vec<_> = (0..lines().map(Vec::len).max().unwrap_or(0)).map(column).collect();
        let mut text = String::new();
        for row in lines() {
            for (cell, &(width, alignment)) in row.iter().zip(&columns) {
                text.extend([&pad_str(cell, width, alignment, None), "  "]);
            }
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        text
    }

    /// Writes the header and the rows as CSV.
    pub fn write_csv(self, out: &mut dyn Write) -> io::Result<()> {
        write_csv(out, [self.header].into_iter().chain(self.rows))
    }

    /// The same table for a report, in which a list of facts gets two columns without names.
    pub fn titled(&self, title: &str) -> hopsim_plots::Table {
        let header = if self.header.is_empty() { &[String::new(), String::new()][..] } else { &self.header };
        hopsim_plots::Table::new(title, header, self.rows.iter().cloned())
    }
}

/// Writes rows as they are made.
pub fn write_csv(
    out: &mut dyn Write,
    rows: impl Iterator<Item = impl IntoIterator<Item = String>>,
) -> io::Result<()> {
    // A spreadsheet would run text that starts like a formula.
    let is_formula =
        |cell: &str| cell.starts_with(['=', '+', '-', '@', '\t', '\r']) && cell.parse::<f64>().is_err();
    let as_text = |cell: String| if is_formula(&cell) { format!("'{cell}") } else { cell };
    let mut writer = csv::Writer::from_writer(out);
    for row in rows {
        writer.write_record(row.into_iter().map(as_text))?;
    }
    writer.flush()
}

/// A value of JSON as a cell.
pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Words with a capital first letter.
pub(crate) fn capitalised(words: &str) -> String {
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// A count with its thousands set apart.
pub fn count(number: impl Into<u64>) -> String {
    indicatif::HumanCount(number.into()).to_string()
}

/// A share of 1 in percent.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// Seconds, to four digits with a fitting unit.
pub fn seconds(secs: f64) -> String {
    format!("{:.4}", hopsim_sim::FineTime(secs * 1e12))
}
