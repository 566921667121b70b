//! Our own table of measurements, as `hopsim run --csv` writes it or a spreadsheet saves it.

use std::path::Path;

use hopsim_sim::{Error, Result, Size, unknown_name};
use hopsim_workloads::benchmark::Name;
use serde::de::DeserializeOwned;

use super::hints::{Flags, Stated};
use super::{CUT, Reading};
use crate::measurement::{Calls, Experiment, Mapping, Role, Row, word};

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
/// Further columns, which most measurements can do without.
pub const DETAILS: [&str; 7] = ["element", "segment", "ranks", "mapping", "peer", "iterations", "warmup"];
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

/// What `row` has in one of the [`COLUMNS`] or [`DETAILS`].
pub fn cell(row: &Row, column: &str) -> String {
    let experiment = &row.experiment;
    match column {
        "benchmark" => word(experiment.benchmark),
        "algorithm" => experiment.algorithm.clone(),
        "nodes" => word(experiment.nodes),
        "ranks_per_node" => word(experiment.ranks_per_node),
        "buffer" => word(experiment.buffer),
        "timing" => word(experiment.timing),
        "bytes" => word(row.bytes),
        "value" => row.value.to_string(),
        "unit" => row.unit.as_str().to_owned(),
        "role" => word(row.role),
        "window" => word(experiment.window),
        "element" => word(experiment.element.map(|size| size.0)),
        "segment" => word(experiment.segment.map(|size| size.0)),
        "ranks" => word(experiment.ranks),
        "mapping" => word(Some(experiment.mapping).filter(|mapping| *mapping != Mapping::Block)),
        "peer" => word(experiment.peer),
        "iterations" => word(experiment.calls.map(|calls| calls.iterations)),
        "warmup" => word(experiment.calls.map(|calls| calls.warmup)),
        _ => String::new(),
    }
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

    /// The whole number in a cell, which is `least` or more.
    fn count(&self, column: &str, least: u32) -> Result<Option<u32>, String> {
        self.get(column, |text| match self.number(text)? {
            count if count.fract() == 0.0 && (least.into()..=f64::from(u32::MAX)).contains(&count) => {
                Ok(count as u32)
            }
            _ => Err(format!("`{text}` is not a count; give a whole number, {least} or more")),
        })
    }

    /// The benchmark with its nodes and ranks.
    fn job(&self, flags: &mut Flags, line: u64) -> Result<Experiment, String> {
        let hints = flags.hints;
        let missing =
            |flag: &str| format!("this row has no `{}`; fill it in or give --{flag}", flag.replace('-', "_"));
        let benchmark =
            flags.settle("benchmark", line, self.get::<Name>("benchmark", str::parse)?, hints.benchmark);
        let benchmark = benchmark.ok_or_else(|| missing("benchmark"))?;
        let mut count = |flag, column, given: Option<u32>| {
            let stated = self.count(column, 1)?;
            // A copy uses one GPU, whatever job it was a part of.
            let given = given.filter(|_| !benchmark.is_copy() || stated.is_none());
            match flags.settle(flag, line, stated, given) {
                Some(0) => Err(format!("--{flag} is 0; give 1 or more")),
                count => count.ok_or_else(|| missing(flag)),
            }
        };
        let nodes = count("nodes", "nodes", hints.nodes)?;
        let each = count("ranks-per-node", "ranks_per_node", hints.ranks_per_node)?;
        let full = Experiment::new(benchmark, nodes, each);
        let ranks = self.count("ranks", 1)?.unwrap_or(full.ranks());
        let given = hints.mapping.filter(|_| nodes > 1 && ranks > nodes);
        let mapping = flags.settle("mapping", line, self.get("mapping", choice)?, given).unwrap_or_default();
        let uses_all = match mapping {
            Mapping::Block => ranks.div_ceil(each) == nodes,
            Mapping::Cyclic => ranks >= nodes && ranks.div_ceil(nodes) <= each,
        };
        if ranks != full.ranks() && !uses_all {
            return Err(format!(
                "ranks: {ranks} ranks, {each} on a node, do not take {nodes} nodes; mend one of the three"
            ));
        }
        Ok(Experiment { mapping, ..full.with_ranks(ranks) })
    }

    fn experiment(&self, flags: &mut Flags, line: u64) -> Result<Experiment, String> {
        let job = self.job(flags, line)?;
        let (iterations, warmup) = (self.count("iterations", 1)?, self.count("warmup", 0)?);
        let calls = Calls { iterations: iterations.unwrap_or(1), warmup: warmup.unwrap_or(0) };
        let mut experiment = Experiment {
            timing: self.get("timing", choice)?.unwrap_or(job.timing),
            element: flags.element(job.benchmark, self.get("element", str::parse)?, line),
            peer: self.count("peer", 1)?,
            calls: iterations.or(warmup).map(|_| calls),
            ..job
        };
        let stated = Stated {
            buffer: self.get("buffer", choice)?,
            algorithm: self.get("algorithm", |text| Ok(text.to_owned()))?,
            segment: self.get("segment", str::parse)?,
            window: self.count("window", 1)?,
        };
        flags.complete(&mut experiment, stated, line);
        Ok(experiment)
    }

    fn row(&self, flags: &mut Flags, path: &Path, line: u64) -> Result<Row, String> {
        if self.record.iter().skip(self.columns.len()).any(|cell| !cell.is_empty()) {
            return Err(
                "this row has more cells than the header; mend it, with a point for decimals".to_owned()
            );
        }
        let experiment = self.experiment(flags, line)?;
        let bytes = match self.need("bytes", str::parse)? {
            Size::UNLIMITED => return Err("bytes: a message cannot be unlimited; give its size".to_owned()),
            Size(bytes) => bytes,
        };
        // The rows of `run` state their calls, and on an ideal machine these can take no time.
        let may_be_ideal = experiment.calls.is_some();
        let value = self.need("value", |text| match text {
            "inf" if may_be_ideal => Ok(f64::INFINITY),
            _ => self.number(text),
        })?;
        let row = Row {
            experiment,
            bytes,
            value,
            unit: self.need("unit", str::parse)?,
            role: self.get("role", choice)?.unwrap_or_default(),
            place: format!("{}:{line}", path.display()),
        };
        if may_be_ideal && row.seconds() == 0.0 {
            return Ok(Row { role: Role::Context, ..row });
        }
        if value.is_infinite() {
            return Err("value: a time cannot be infinite; give the figure or delete the row".to_owned());
        }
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
pub(super) fn read(text: &str, path: &Path, flags: &mut Flags, reading: &mut Reading) -> Result<bool> {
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
    let (mut columns, mut fewest_cells) = (Vec::new(), None);
    let unended = (!text.ends_with('\n')).then(|| text.lines().count() as u64);
    for record in builder.from_reader(&text.as_bytes()[start..]).into_records() {
        let record = record.map_err(|error| Error::file(path, error))?;
        // A record's position lies before the empty lines and comments above it.
        let (byte, line) =
            record.position().map_or((0, 1), |position| (position.byte() as usize, position.line()));
        let skipped =
            text[start + byte..].lines().take_while(|line| line.is_empty() || line.starts_with('#'));
        let line = above + line + skipped.count() as u64;
        // Files that were joined repeat their header.
        if columns.is_empty() || record.iter().any(|cell| column_name(cell) == "bytes") {
            columns = record.iter().map(column_name).collect();
            check_header(&columns, flags.hints.benchmark.is_some())
                .map_err(|problem| Error::line(path, line, problem))?;
            let is_known = |name: &&String| {
                name.is_empty() || COLUMNS.iter().chain(&DETAILS).chain(&RESULTS).any(|known| known == name)
            };
            let unknown = columns.iter().filter(|name| !is_known(name));
            reading
                .notes
                .extend(unknown.map(|name| format!("{}: the column `{name}` is ignored", path.display())));
        } else if record.iter().any(|cell| !cell.is_empty()) {
            // Rows may leave out their last cells, so only the others can show that one lacks some.
            if unended == Some(line)
                && fewest_cells.is_some_and(|fewest| record.len() < columns.len().min(fewest))
            {
                reading.note(path, line, CUT);
                continue;
            }
            fewest_cells = Some(record.len().min(fewest_cells.unwrap_or(usize::MAX)));
            let row = Cells { columns: &columns, record: &record, has_decimal_commas }.row(flags, path, line);
            let row = row.map_err(|problem| Error::line(path, line, problem))?;
            // Every row states a size and a buffer, whether or not it has a use for them.
            let unused = row.experiment.options(row.bytes).unused_keys();
            for (key, reason) in unused.into_iter().filter(|(key, _)| !["size", "buffer"].contains(key)) {
                reading
                    .notes
                    .push(format!("{}: `{key}` is ignored where it has no use: {reason}", path.display()));
            }
            reading.rows.push(row);
        }
    }
    Ok(true)
}

fn check_header(columns: &[String], knows_benchmark: bool) -> Result<(), String> {
    let times = |name: &str| columns.iter().filter(|column| *column == name).count();
    if let Some(name) = COLUMNS.iter().chain(&DETAILS).find(|name| times(name) > 1) {
        return Err(format!("two columns are called `{name}`; keep one"));
    }
    let needed = ["benchmark", "bytes", "value", "unit"];
    match needed.iter().skip(knows_benchmark.into()).find(|name| times(name) == 0) {
        Some(name) => Err(format!("there is no column `{name}`; add it")),
        None => Ok(()),
    }
}
