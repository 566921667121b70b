//! Reads measurements as the benchmarks print them, or from our CSV.
//!
//! A job's output is cut into tables at the headings of the known benchmarks, and other lines are
//! passed over. What a table does not say comes from [`Hints`] or an `srun` line, and is never guessed.

mod copies;
mod csv_rows;
mod imb;
mod layout;
mod nccl;
mod netpipe;
mod osu;
mod reprompi;
pub(crate) mod text;

use std::collections::HashSet;
use std::path::Path;

use hopsim_sim::program::Buffer;
use hopsim_sim::{Error, Result};
use hopsim_workloads::benchmark::{Name, Timing};

pub use self::csv_rows::{COLUMNS, choice};
pub use self::layout::{Hints, Mapping};
use self::text::Line;
use crate::guidelines::reprompi::launches;
use crate::measurement::{Role, Row, USUAL_WINDOW, Unit};

const FORMATS: &str = "OSU, Intel MPI Benchmarks, NetPIPE, ReproMPI, nccl-tests or bandwidthTest, or a CSV \
    file with the columns benchmark, nodes, ranks_per_node, bytes, value and unit";

/// What a file holds.
#[derive(Debug, Default)]
pub struct Reading {
    /// Its measurements, in order.
    pub rows: Vec<Row>,
    /// What was passed over, and why.
    pub notes: Vec<String>,
}

/// What is wrong, and on which line.
type Fault = (u64, String);

/// One figure of a table.
struct Point {
    line: u64,
    bytes: u64,
    value: f64,
}

/// What a benchmark prints about one of its tables.
struct Table {
    line: u64,
    /// The last `srun` above it.
    command: String,
    /// `None` where the output does not say.
    benchmark: Option<Name>,
    ranks: Option<u32>,
    nodes: Option<u32>,
    buffer: Option<Buffer>,
    /// Further ranks of the job, which took no part.
    idle: u32,
    timing: Timing,
    window: u32,
    unit: Unit,
    /// Whether a size covers all ranks' blocks (true) or one (false), if a row's may not.
    sizes_are_totals: Option<bool>,
    points: Vec<Point>,
}

impl Table {
    fn new(line: u64, benchmark: Option<Name>) -> Table {
        let is_rate = benchmark.is_some_and(Name::is_bandwidth);
        Table {
            line,
            command: String::new(),
            benchmark,
            ranks: None,
            nodes: None,
            buffer: Some(Buffer::Host),
            idle: 0,
            timing: Timing::BackToBack,
            window: USUAL_WINDOW,
            unit: if is_rate { Unit::megabytes_per_second() } else { Unit::microseconds() },
            sizes_are_totals: None,
            points: Vec::new(),
        }
    }
}

/// The outcome of reading the lines under one heading.
enum Section {
    Read(Table),
    /// The heading of a test that hopsim cannot run.
    Unknown(String),
}

impl<'a> Line<'a> {
    fn words(self) -> Vec<&'a str> {
        self.text.split_whitespace().collect()
    }

    /// The text after `label`, in any letter case.
    fn after(self, label: &str) -> Option<&'a str> {
        let mut pieces = self.text.as_bytes().windows(label.len());
        let start = pieces.position(|piece| piece.eq_ignore_ascii_case(label.as_bytes()))?;
        Some(self.text[start + label.len()..].trim_start())
    }

    /// The whole number that follows `label`.
    fn count_after(self, label: &str) -> Option<u32> {
        self.after(label)?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    /// Its words, if it starts with two numbers as a table's row does.
    fn row(self) -> Option<Vec<&'a str>> {
        let words = self.words();
        let numeric =
            |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && !word.contains([':', '/']);
        (words.first()?.parse::<u64>().is_ok() && words.get(1).is_some_and(numeric)).then_some(words)
    }

    fn figure(self, word: Option<&&str>) -> Result<f64, Fault> {
        let Some(word) = word else {
            return Err((self.number, "this row is cut short; mend it or delete it".to_owned()));
        };
        let value = word.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
        value.ok_or_else(|| {
            (self.number, format!("`{word}` is not a figure; give a number with a point for decimals"))
        })
    }

    /// A row whose first word is its size.
    fn point(self, words: &[&str], column: usize) -> Result<Point, Fault> {
        let (bytes, value) = (self.figure(words.first())? as u64, self.figure(words.get(column))?);
        Ok(Point { line: self.number, bytes, value })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Osu,
    Imb,
    Nccl,
    Copies,
    NetPipe,
    ReproMpi,
}

/// The format whose table `line` opens, given that of the table above it.
fn opened_by(line: Line, above: Option<(Format, &[Line])>) -> Option<Format> {
    let within = |format| above.filter(|(open, _)| *open == format).map(|(_, lines)| lines);
    match () {
        () if osu::opens(line) => Some(Format::Osu),
        () if imb::opens(line) => Some(Format::Imb),
        () if nccl::opens(line, within(Format::Nccl)) => Some(Format::Nccl),
        () if copies::opens(line, within(Format::Copies)) => Some(Format::Copies),
        () if netpipe::point(line).is_some() && within(Format::NetPipe).is_none() => Some(Format::NetPipe),
        () if reprompi::opens(line) => Some(Format::ReproMpi),
        () => None,
    }
}

fn sections(path: &Path, lines: &[Line]) -> Result<Vec<Section>> {
    let mut starts: Vec<(Format, usize)> = Vec::new();
    for (index, &line) in lines.iter().enumerate() {
        let above = starts.last().map(|&(format, start)| (format, &lines[start..index]));
        starts.extend(opened_by(line, above).map(|format| (format, index)));
    }
    let has_reprompi = starts.iter().any(|(format, _)| *format == Format::ReproMpi);
    let launches = launches(lines.iter().copied().filter(|_| has_reprompi), path)?;
    let (mut sections, mut previous) = (Vec::new(), 0);
    let (mut imb_year, mut launcher) = (None, "");
    for (number, &(format, start)) in starts.iter().enumerate() {
        let own = &lines[start..starts.get(number + 1).map_or(lines.len(), |next| next.1)];
        let before = &lines[std::mem::replace(&mut previous, start)..start];
        imb_year = before.iter().rev().find_map(|&line| imb::year(line)).or(imb_year);
        // One launch of IMB or ReproMPI prints several tables; the others print one each.
        let launched = before.iter().rev().find_map(|line| line.after("srun "));
        launcher =
            launched.unwrap_or(if matches!(format, Format::Imb | Format::ReproMpi) { launcher } else { "" });
        let found = match format {
            Format::Osu => osu::read(own, launcher),
            Format::Imb => imb::read(own, imb_year),
            Format::Nccl => nccl::read(own, launcher),
            Format::Copies => copies::read(own),
            Format::NetPipe => Ok(netpipe::read(own)),
            Format::ReproMpi => {
                let launch = launches.get(&own[0].number);
                sections.extend(launch.iter().flat_map(|launch| reprompi::read(launch, own[0], launcher)));
                continue;
            }
        };
        let mut section = found.map_err(|(line, problem)| Error::line(path, line, problem))?;
        if let Section::Read(table) = &mut section {
            table.command = launcher.to_owned();
        }
        sections.push(section);
    }
    Ok(sections)
}

/// Reads a file of any of the formats.
pub fn read(path: &Path, hints: &Hints) -> Result<Reading> {
    parse(&text::read(path)?, path, hints)
}

/// Reads `text` as if it stood in the file `path`.
pub fn parse(text: &str, path: &Path, hints: &Hints) -> Result<Reading> {
    let (text, mut reading) = (text::cleaned(text, path)?, Reading::default());
    if !csv_rows::read(&text, path, hints, &mut reading)? {
        for section in sections(path, &Vec::from_iter(text::lines(&text)))? {
            let passed_over = match section {
                Section::Read(table) => table.add_rows(path, hints, &mut reading.rows)?,
                Section::Unknown(name) => Some(format!("{name} is left out: hopsim has no such benchmark")),
            };
            reading.notes.extend(passed_over.map(|note| format!("{}: {note}", path.display())));
        }
    }
    let mut said = HashSet::new();
    reading.notes.retain(|note| said.insert(note.clone()));
    // With no data a collective does nothing and a bandwidth is nought, so there is nothing to compare.
    for row in &mut reading.rows {
        let experiment = &row.experiment;
        let idle = experiment.is_collective() && experiment.benchmark.as_str() != "barrier";
        if row.bytes == 0 && (idle || row.unit.is_rate() || experiment.benchmark.is_bandwidth()) {
            row.role = Role::Context;
        }
    }
    if reading.rows.is_empty() {
        let notes: String = reading.notes.iter().map(|note| format!("\n  {note}")).collect();
        return Err(Error::file(path, format!("holds no measurements; give the output of {FORMATS}{notes}")));
    }
    Ok(reading)
}
