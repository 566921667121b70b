//! Rows of text, for the terminal, CSV files and reports.

use std::io::{self, Write};

use comfy_table::{CellAlignment, presets};

/// A header and its rows.
#[derive(Clone, Default)]
pub struct Rows {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

fn strings(cells: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    cells.into_iter().map(|cell| cell.to_string()).collect()
}

impl Rows {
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
        let mut table = comfy_table::Table::new();
        table.load_preset(presets::NOTHING).add_rows(&self.rows);
        if !self.header.is_empty() {
            table.set_header(&self.header);
        }
        for (index, column) in table.column_iter_mut().enumerate() {
            let mut cells = self.rows.iter().filter_map(|row| row.get(index)).filter(|cell| !cell.is_empty());
            if !self.header.is_empty()
                && cells.all(|cell| cell.starts_with(|c: char| c.is_ascii_digit() || "+-".contains(c)))
            {
                column.set_cell_alignment(CellAlignment::Right);
            }
            column.set_padding((0, 2));
        }
        table.trim_fmt() + "\n"
    }

    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        // A spreadsheet would run text that starts like a formula.
        let as_text = |cell: &String| match cell.starts_with(['=', '+', '-', '@', '\t', '\r'])
            && cell.parse::<f64>().is_err()
        {
            true => format!("'{cell}"),
            false => cell.clone(),
        };
        let mut writer = csv::Writer::from_writer(out);
        for row in std::iter::once(&self.header).chain(&self.rows) {
            writer.write_record(row.iter().map(as_text))?;
        }
        writer.flush()
    }

    /// The same table for a report.
    pub fn titled(&self, title: &str) -> hopsim_plots::Table {
        hopsim_plots::Table::new(title, &self.header, self.rows.iter().cloned())
    }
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
