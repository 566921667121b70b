//! Reads measurements as the benchmarks print them, or from our CSV.
//!
//! A job's output is cut into tables at the headings of the known benchmarks, and other lines are
//! passed over. What a table does not say comes from a command line above it or from [`Hints`].

mod command;
mod copies;
mod csv_rows;
mod getopt;
mod hints;
mod imb;
mod labels;
mod launcher;
mod layout;
mod nccl;
mod netpipe;
mod osu;
mod reprompi;
mod reprompi_launch;
mod rows;
mod shell;
mod sources;
mod table;
mod text;

use std::collections::HashSet;
use std::path::Path;

use hopsim_sim::{Error, Result};

use self::command::Commands;
pub use self::csv_rows::{COLUMNS, DETAILS, cells, parse_choice};
use self::hints::HintTracker;
pub use self::hints::Hints;
pub use self::reprompi_launch::{Launch, read_launches};
pub use self::sources::{Measurements, split_name};
use self::table::{Point, Table};
use self::text::Line;
use crate::measurement::Row;

const FORMATS: &str = "OSU, Intel MPI Benchmarks, NetPIPE, ReproMPI, nccl-tests or bandwidthTest, or a CSV \
    file with the columns benchmark, nodes, ranks_per_node, bytes, value and unit";

/// The note on a row that is not whole.
pub(crate) const CUT: &str = "this row is left out: it is cut short";

/// What a file holds.
#[derive(Debug, Default)]
pub struct Parsed {
    /// Its measurements, in order.
    pub rows: Vec<Row>,
    /// What was passed over, and why.
    pub notes: Vec<String>,
}

impl Parsed {
    fn note(&mut self, path: &Path, line: u64, note: &str) {
        self.notes.push(format!("{}:{line}: {note}", path.display()));
    }

    fn note_on_file(&mut self, path: &Path, note: &str) {
        self.notes.push(format!("{}: {note}", path.display()));
    }
}

/// The number of a line, and what is wrong with it.
type LineError = (u64, String);

/// The outcome of reading the lines under one heading.
enum Section {
    Read(Box<Table>),
    /// The heading of a test that hopsim cannot run.
    Unsupported(String),
    /// A table that gives no rows, with the note that says why.
    LeftOut(u64, String),
}

impl From<Table> for Section {
    fn from(table: Table) -> Section {
        Section::Read(Box::new(table))
    }
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}

impl<'a> Line<'a> {
    fn words(self) -> Vec<&'a str> {
        self.text.split_whitespace().collect()
    }

    /// The text after `label`, in any letter case.
    fn after(self, label: &str) -> Option<&'a str> {
        let (text, label) = (self.text.as_bytes(), label.as_bytes());
        let first = *label.first()?;
        let mut starts = memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), text);
        let start = starts.find(|&start| {
            text[start..].get(..label.len()).is_some_and(|piece| piece.eq_ignore_ascii_case(label))
        })?;
        Some(self.text[start + label.len()..].trim_start())
    }

    /// Whether it holds `text`, in any letter case.
    fn has(self, text: &str) -> bool {
        self.after(text).is_some()
    }

    /// Whether it is a comment that holds `text`, in any letter case.
    fn comment_has(self, text: &str) -> bool {
        self.text.starts_with('#') && self.has(text)
    }

    /// The whole number that follows `label`.
    fn count_after(self, label: &str) -> Option<u32> {
        self.after(label)?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    /// Its words, if it starts with two numbers as a table's row does.
    fn row(self) -> Option<Vec<&'a str>> {
        let words = self.words();
        let numeric = |word: &&str| starts_with_digit(word) && !word.contains([':', '/']);
        (words.first()?.parse::<u64>().is_ok() && words.get(1).is_some_and(numeric)).then_some(words)
    }

    /// The measured number that one of its words holds.
    fn figure(self, word: Option<&&str>) -> Result<f64, LineError> {
        let Some(word) = word else {
            return Err((self.number, "this row is cut short; mend it or delete it".to_owned()));
        };
        let value = word.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
        value.ok_or_else(|| {
            (self.number, format!("`{word}` is not a figure; give a number with a point for decimals"))
        })
    }

    /// The row whose size is the first of `words`, and whose figure is in `column`.
    fn point(self, words: &[&str], column: usize) -> Result<Point, LineError> {
        let (bytes, value) = (self.figure(words.first())? as u64, self.figure(words.get(column))?);
        Ok(Point { line: self.number, bytes, value, element: None })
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

/// The format of the table that starts at `line`, if one does. `above` is the table before it, so far.
fn format_starting_at(line: Line, above: Option<(Format, &[Line])>) -> Option<Format> {
    let within = |format| above.filter(|(open, _)| *open == format).map(|(_, lines)| lines);
    match () {
        () if osu::starts_table(line) => Some(Format::Osu),
        () if imb::starts_table(line) => Some(Format::Imb),
        () if nccl::starts_table(line, within(Format::Nccl)) => Some(Format::Nccl),
        () if copies::starts_table(line, within(Format::Copies)) => Some(Format::Copies),
        () if netpipe::starts_table(line, within(Format::NetPipe)) => Some(Format::NetPipe),
        () if reprompi::starts_table(line) => Some(Format::ReproMpi),
        () => None,
    }
}

/// Cuts `lines` at the headings of tables, and reads each table.
fn sections(path: &Path, lines: &[Line]) -> Result<Vec<Section>> {
    let mut starts: Vec<(Format, usize)> = Vec::new();
    for (index, &line) in lines.iter().enumerate() {
        let above = starts.last().map(|&(format, start)| (format, &lines[start..index]));
        starts.extend(format_starting_at(line, above).map(|format| (format, index)));
    }
    let has_reprompi = starts.iter().any(|(format, _)| *format == Format::ReproMpi);
    let launches = reprompi_launch::launches(lines.iter().copied().filter(|_| has_reprompi), path)?;
    let (mut sections, mut previous) = (Vec::new(), 0);
    let (mut commands, mut imb) = (Commands::default(), imb::Launch::default());
    let mut reprompi = reprompi::Header::default();
    for (number, &(format, start)) in starts.iter().enumerate() {
        let own = &lines[start..starts.get(number + 1).map_or(lines.len(), |next| next.1)];
        let before = &lines[std::mem::replace(&mut previous, start)..start];
        commands.read(before);
        let one = |section| vec![section];
        let found = match format {
            Format::Osu => osu::read(own, &mut commands).map(one),
            Format::Imb => imb.update(before, &mut commands).and_then(|()| imb.read(own)).map(one),
            Format::Nccl => nccl::read(own, &mut commands).map(one),
            Format::Copies => copies::read(own).map(one),
            Format::NetPipe => netpipe::read(own, before, &mut commands).map(one),
            Format::ReproMpi => reprompi.update(before, &mut commands).map(|()| {
                launches.get(&own[0].number).map_or(Vec::new(), |launch| reprompi.read(launch, own[0]))
            }),
        };
        sections.extend(found.map_err(|(line, problem)| Error::line(path, line, problem))?);
    }
    Ok(sections)
}

/// Reads a file of any of the formats.
pub fn read(path: &Path, hints: &Hints) -> Result<Parsed> {
    parse(&text::read(path)?, path, hints)
}

/// Reads `text` as if it stood in the file `path`.
pub fn parse(text: &str, path: &Path, hints: &Hints) -> Result<Parsed> {
    parse_with(text, path, &mut HintTracker::new(hints, false))
}

fn parse_with(text: &str, path: &Path, tracker: &mut HintTracker) -> Result<Parsed> {
    let (text, mut parsed) = (text::cleaned(text, path)?, Parsed::default());
    let located = |(line, problem): LineError| Error::line(path, line, problem);
    if !csv_rows::read(&text, path, tracker, &mut parsed)? {
        for section in sections(path, &Vec::from_iter(text::lines(&text)))? {
            match section {
                Section::Read(table) => table.add_to(&mut parsed, path, tracker).map_err(located)?,
                Section::LeftOut(line, note) => parsed.note(path, line, &note),
                Section::Unsupported(name) => {
                    parsed.note_on_file(path, &format!("{name} is left out: hopsim has no such benchmark"));
                }
            }
        }
    }
    tracker.check().map_err(located)?.iter().for_each(|(line, note)| parsed.note(path, *line, note));
    let mut said = HashSet::new();
    parsed.notes.retain(|note| said.insert(note.clone()));
    if parsed.rows.is_empty() {
        let notes: String = parsed.notes.iter().map(|note| format!("\n  {note}")).collect();
        return Err(Error::file(path, format!("holds no measurements; give the output of {FORMATS}{notes}")));
    }
    Ok(parsed)
}
