//! Reads the output of ReproMPI: a time for each repetition, or summaries. One file may hold several launches.
//! As a table of measurements, a launch has the median over the repetitions of each size.

use std::collections::BTreeMap;
use std::path::Path;

use hopsim_scenario::grouped;
use hopsim_sim::{Error, Result, Size};
use hopsim_workloads::benchmark::{Name, Timing};
use hopsim_workloads::collectives::collective_named;

use super::command::{Command, Commands};
use super::rows::is_clipped;
use super::{CUT, Line, LineResult, Point, Section, Table, non_negative, text};
use crate::statistics::median;

const NO_TABLE: &str = "holds no ReproMPI results; expected a table headed `test nrep count runtime_sec`";

/// The columns that may hold a time, the preferred first.
const TIMES: [&str; 3] = ["runtime_sec", "median_sec", "mean_sec"];

/// The results of one `mpirun`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    /// The number of processes, if the header states it.
    pub ranks: Option<u32>,
    /// The size of an element.
    pub element: u32,
    /// Seconds, by test (`MPI_Bcast`, or the name of a mock-up) and bytes per rank or block. A summary
    /// gives one value, its median. Repetitions with an error code are left out.
    pub times: BTreeMap<(String, u64), Vec<f64>>,
    /// The lines of the rows that are cut short, and so left out.
    pub cut: Vec<u64>,
}

/// What the comments above a table say.
#[derive(Default)]
struct Header {
    ranks: Option<u32>,
    element: Option<u32>,
    /// The collectives that PGMPITuneLib replaced, each with its mock-up.
    replaced: Vec<(String, String)>,
}

impl Header {
    fn note(&mut self, comment: &str) -> Result<(), String> {
        for module in comment.split_whitespace().filter_map(|word| word.strip_prefix("--module=")) {
            let replaced = module.split_once("=alg:").filter(|(_, mock_up)| *mock_up != "default");
            self.replaced.extend(replaced.map(|(name, mock_up)| (normalised(name), mock_up.to_owned())));
        }
        let setting = comment.strip_prefix('@').and_then(|setting| setting.split_once('='));
        let (key, value) = setting.unwrap_or_default();
        let slot = match key.trim().to_lowercase().as_str() {
            "nprocs" => &mut self.ranks,
            "datatype_size_bytes" => &mut self.element,
            _ => return Ok(()),
        };
        let number = words(value).next().and_then(|word| word.parse().ok()).filter(|number| *number > 0);
        *slot = Some(number.ok_or_else(|| format!("`{key}` is `{value}`; give a whole number above 0"))?);
        Ok(())
    }
}

/// Which column holds what.
struct Columns {
    width: usize,
    test: usize,
    size: usize,
    /// The bytes in one unit of the size column.
    unit: u64,
    time: usize,
    error_code: Option<usize>,
    replaced: Vec<(String, String)>,
}

impl Columns {
    /// The columns that `names` stand for, and a launch without results yet, if they are a table's heading.
    fn from_heading(names: &[&str], header: &mut Header) -> Result<Option<(Columns, Launch)>, String> {
        let column = |wanted: &[&str]| {
            wanted.iter().find_map(|wanted| names.iter().position(|name| name.eq_ignore_ascii_case(wanted)))
        };
        let (Some(test), Some(size)) = (column(&["test"]), column(&["count", "msize_bytes", "msize"])) else {
            return Ok(None);
        };
        let Some(time) = column(&TIMES) else {
            return Err("this table has no `runtime_sec` or `median_sec`; run ReproMPI without -v".into());
        };
        let Header { ranks, element, replaced } = std::mem::take(header);
        let element = element.unwrap_or(1);
        let unit = if column(&["count"]).is_some() { element.into() } else { 1 };
        let (width, error_code) = (names.len(), column(&["errorcode"]));
        let table = Columns { width, test, size, unit, time, error_code, replaced };
        Ok(Some((table, Launch { ranks, element, ..Launch::default() })))
    }

    /// Whether `row` is one of its rows or the start of one, and not a job's other output.
    fn has_row(&self, row: &[&str], launch: &Launch) -> bool {
        let Some(test) = row.get(self.test).filter(|test| test.starts_with(char::is_alphabetic)) else {
            return false;
        };
        let numbers = row.iter().filter(|word| word.parse::<f64>().is_ok()).count();
        let is_test = test.to_lowercase().starts_with("mpi_")
            || launch.times.last_key_value().is_some_and(|((known, _), _)| known == test);
        let has_time = row.get(self.time).is_some_and(|time| time.contains(['.', 'e']));
        is_test && (numbers > 0 || row.len() == 1)
            || numbers + 1 == self.width && row.len() == self.width && has_time
    }

    fn add(&self, row: &[&str], launch: &mut Launch) -> Result<(), String> {
        if row.len() != self.width {
            let problem = format!("this row has {} columns and its header {}", row.len(), self.width);
            return Err(problem + "; mend it, with a point for decimals");
        }
        if self.error_code.is_some_and(|column| row[column] != "0") {
            return Ok(());
        }
        let (test, size, time) = (row[self.test], row[self.size], row[self.time]);
        let bytes = size.parse::<u64>().ok().and_then(|size| size.checked_mul(self.unit));
        let bytes = bytes.ok_or_else(|| format!("`{size}` is not a size; give a whole number"))?;
        let seconds = non_negative(time);
        let seconds = seconds.ok_or_else(|| format!("`{time}` is not a time; give seconds, 0 or more"))?;
        let mock_up = self.replaced.iter().find(|(name, _)| *name == normalised(test));
        let test = mock_up.map_or(test, |(_, mock_up)| mock_up);
        launch.times.entry((test.to_owned(), bytes)).or_default().push(seconds);
        Ok(())
    }
}

/// `MPI_Reduce_scatter_block` as `reducescatterblock`.
fn normalised(name: &str) -> String {
    name.to_lowercase().trim_start_matches("mpi_").replace('_', "")
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || ",;|\"".contains(c)).filter(|word| !word.is_empty())
}

/// The launches in a file of ReproMPI's output.
pub fn read_launches(path: &Path) -> Result<Vec<Launch>> {
    let text = text::cleaned(&text::read(path)?, path)?;
    let launches = launches(text::lines(&text), path)?;
    if launches.is_empty() { Err(Error::file(path, NO_TABLE)) } else { Ok(launches.into_values().collect()) }
}

/// The launches that have results, by the line that heads their table. What lies outside the tables,
/// such as a shell's prompt, is passed over.
pub fn launches<'a>(lines: impl Iterator<Item = Line<'a>>, path: &Path) -> Result<BTreeMap<u64, Launch>> {
    let (mut launches, mut header, mut table) = (BTreeMap::new(), Header::default(), None);
    // The last cell of the row above.
    let mut above = None;
    for Line { number, text, may_be_truncated, .. } in lines {
        let bad = |problem| Error::line(path, number, problem);
        if let Some(comment) = text.trim_start_matches('"').strip_prefix('#') {
            header.note(comment).map_err(bad)?;
            if comment.trim_start().to_lowercase().starts_with("benchmark started") {
                table = None;
            }
            continue;
        }
        let row: Vec<_> = words(text).collect();
        if let Some((next, launch)) = Columns::from_heading(&row, &mut header).map_err(bad)? {
            (table, above) = (Some(next), None);
            launches.insert(number, launch);
        } else if let (Some(table), Some(mut launch), &[.., last]) = (&table, launches.last_entry(), &row[..])
            && table.has_row(&row, launch.get())
        {
            // ReproMPI prints ten decimals. A time with an exponent was written by hand.
            let lacks_decimals =
                may_be_truncated && !last.contains("e-") && is_clipped(last, above.into_iter(), Some(10));
            if row.len() < table.width || row.len() == table.width && lacks_decimals {
                launch.get_mut().cut.push(number);
            } else {
                table.add(&row, launch.get_mut()).map_err(bad)?;
                above = Some(last);
            }
        }
    }
    launches.retain(|_, launch| !launch.times.is_empty() || !launch.cut.is_empty());
    Ok(launches)
}

pub fn starts_table(line: Line) -> bool {
    !line.text.starts_with('#') && line.has("test") && line.has_any(&TIMES)
}

/// What stands above a table, and applies to later ones until it is replaced.
#[derive(Default)]
pub struct Settings<'a> {
    command: Command<'a>,
    is_unsynchronised: bool,
}

impl<'a> Settings<'a> {
    /// Reads the lines since the last table.
    pub fn update(&mut self, lines: &[Line<'a>], commands: &mut Commands<'a>) -> LineResult<()> {
        if let Some(command) = commands.take("ReproMPI", |program| program.starts_with("mpibenchmark"))? {
            self.command = command;
        }
        let synchronisation = |line: &Line<'a>| line.after("#@procsync=").or(line.after("#@sync="));
        if let Some(how) = lines.iter().rev().find_map(synchronisation) {
            self.is_unsynchronised = how.eq_ignore_ascii_case("none");
        }
        Ok(())
    }

    /// The tables of `launch`, whose columns `heading` names.
    pub fn read(&self, launch: &Launch, heading: Line) -> Vec<Section> {
        let reason = "no timing takes the slowest rank of each call without a barrier";
        let unmodelled = self.is_unsynchronised.then_some(reason);
        let (line, element) = (heading.number, Some(Size(launch.element.into())));
        let points = launch.times.iter().map(|((test, bytes), seconds)| {
            (test, Point { line, bytes: *bytes, value: median(seconds.iter().copied()) * 1e6, element })
        });
        let section = |(test, points): (&String, _)| {
            let Ok(kind) = collective_named(test) else { return Section::Unsupported(test.clone()) };
            let mut table = Table::new(line, Some(Name::Collective(kind)), &self.command);
            (table.ranks, table.timing) = (launch.ranks, Timing::BarrierMax);
            Section::Read(Box::new(Table { sizes_are_totals: Some(false), unmodelled, points, ..table }))
        };
        let cut = launch.cut.iter().map(|&line| Section::LeftOut(line, CUT.to_owned()));
        grouped(points).into_iter().map(section).chain(cut).collect()
    }
}
