//! The MPI-1 part of the Intel MPI Benchmarks.

use hopsim_sim::Size;
use hopsim_sim::collective::Kind;
use hopsim_sim::program::Buffer;
use hopsim_workloads::benchmark::{Name, Timing};
use hopsim_workloads::collectives::has_root;

use super::command::{Command, Commands, file_name, option};
use super::rows::{self, Cells, RowFormat};
use super::table::{MANAGED, UNEVEN, size_of_type};
use super::{Line, LineResult, Point, Section, Table, starts_with_digit};

/// A year and its update. Those before 2017 have small numbers, such as 4.1.
type Release = (u32, u32);

/// The release that put a barrier between calls, and stopped moving the root from call to call.
const SYNCHRONISED_SINCE: Release = (2017, 0);
/// The release in which the size of Reduce_scatter became that of one rank's block.
const BLOCKS_SINCE: Release = (2019, 1);
/// The release in which the window of Uniband and Biband grew from 64 messages to 256.
const WIDE_WINDOW_SINCE: Release = (2021, 2);
/// The release from which IMB-MPI1-GPU uses the device's memory unless it is told otherwise.
const DEVICE_SINCE: Release = (2021, 3);

/// What stands in a row that IMB gave up.
const GIVEN_UP: [&str; 3] = ["time-out", "out-of-mem", "int-overflow"];

pub fn starts_table(line: Line) -> bool {
    line.text.starts_with('#') && line.words().len() == 3 && line.has("Benchmarking ")
}

/// The release that a banner names.
fn release(line: Line) -> Option<Release> {
    let version = line.after("MPI Benchmarks ").or(line.after("MPI Benchmark Suite V"))?.split(',').next()?;
    let mut numbers = version.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    let year = numbers.next().filter(|_| starts_with_digit(version))?;
    // The previews of 2019 had updates of their own.
    let is_preview = version.to_lowercase().contains("preview");
    Some((year, numbers.next().filter(|_| !is_preview).unwrap_or(0)))
}

fn named(title: &str, ranks: Option<u32>) -> Option<Name> {
    let title = title.to_lowercase();
    let name = match title.trim_end_matches("specificsource").trim_end_matches("anysource") {
        "sendrecv" => Name::SendrecvRing,
        "uniband" => Name::MultiBandwidth,
        "biband" if ranks == Some(2) => Name::Bibandwidth,
        "biband" => Name::MultiBibandwidth,
        other if other.starts_with("multi-") => return None,
        other => other.parse().ok()?,
    };
    // IMB-P2P has tests of these names that keep all ranks busy.
    (!name.is_between_two() || ranks.is_none_or(|ranks| ranks == 2)).then_some(name)
}

/// What one launch of IMB prints above its first table.
#[derive(Default)]
pub struct Launch<'a> {
    command: Command<'a>,
    release: Option<Release>,
    is_for_gpus: bool,
    /// The program's options, if the output or a command line has them.
    arguments: Option<Vec<&'a str>>,
    /// The datatypes of transfers and of reductions.
    elements: [Option<Size>; 2],
}

impl<'a> Launch<'a> {
    /// Reads the lines since the last heading, which may begin another launch.
    pub fn update(&mut self, lines: &[Line<'a>], commands: &mut Commands<'a>) -> LineResult<()> {
        let mut called = None;
        let banner = lines.iter().rposition(|&line| release(line).is_some());
        if let Some(banner) = banner {
            *self = Launch::of(&lines[banner..]);
            let mut names = self.arguments.iter().flatten().copied().map(file_name);
            called = names.find(|name| name.starts_with("IMB-"));
        }
        let is_own = |program: &str| called.map_or(program.starts_with("IMB-"), |called| program == called);
        // Commands that were printed ahead belong to later banners.
        if (banner.is_some() || self.release.is_none())
            && let Some(command) = commands.take(called.unwrap_or("IMB"), is_own)?
        {
            let arguments = command.program.map(|_| command.arguments.clone());
            self.arguments = self.arguments.take().filter(|_| banner.is_some()).or(arguments);
            self.is_for_gpus |= command.program.is_some_and(|program| program.ends_with("-GPU"));
            self.command = command;
        }
        Ok(())
    }

    /// `lines` start with the banner.
    fn of(lines: &[Line<'a>]) -> Launch<'a> {
        let ends = ["message length", "MPI_Datatype", "List of Benchmarks", "#--"];
        let arguments = lines.iter().position(|line| line.has("Calling sequence")).map(|above| {
            let own = lines[above + 1..].iter().take_while(|line| !line.has_any(&ends));
            own.filter_map(|line| line.text.strip_prefix('#')).flat_map(str::split_whitespace).collect()
        });
        let element = |of_reductions: bool| {
            let is_own = |line: &&Line| line.has("MPI_Datatype") && line.has("reductions") == of_reductions;
            size_of_type(lines.iter().find(is_own)?.after(":")?)
        };
        let (is_for_gpus, elements) = (lines[0].has("(GPU)"), [false, true].map(element));
        Launch { command: Command::default(), release: release(lines[0]), is_for_gpus, arguments, elements }
    }

    fn option(&self, name: &str) -> Option<&'a str> {
        option(self.arguments.as_deref()?, &[name])
    }

    fn switch(&self, name: &str) -> Option<bool> {
        let off = ["0", "off", "no", "false", "disable"];
        self.option(name).map(|value| !off.iter().any(|word| value.eq_ignore_ascii_case(word)))
    }

    /// Whether it is `release` or later. Output without a banner is taken to be recent.
    fn is_since(&self, release: Release) -> bool {
        self.release.is_none_or(|own| own >= release)
    }

    fn element(&self, name: Name) -> Option<Size> {
        let reduces = matches!(name, Name::Collective(kind) if kind.reduces());
        let (flag, usual) = if reduces { ("-red_data_type", Size(4)) } else { ("-data_type", Size(1)) };
        let stated = self.elements[usize::from(reduces)].or(self.option(flag).and_then(size_of_type));
        stated.or(Some(usual))
    }

    /// Sets what the release and the options decide.
    fn apply_settings(&self, table: &mut Table, name: Name) {
        if let Name::Collective(kind) = name
            && kind != Kind::Barrier
        {
            let is_recent = self.is_since(SYNCHRONISED_SINCE);
            if self.switch("-sync").unwrap_or(is_recent) {
                table.timing = Timing::BarrierSlowestRank;
            }
            if has_root(kind) && self.switch("-root_shift").unwrap_or(!is_recent) {
                table.unmodelled = Some("the root moved from call to call; run IMB with `-root_shift off`");
            }
        }
        if name.is_bandwidth() {
            let usual = self.release.map(|own| if own >= WIDE_WINDOW_SINCE { 256 } else { 64 });
            table.stated.window = self.option("-window_size").map_or(usual, |window| window.parse().ok());
            table.needs_window = true;
        }
        if self.is_for_gpus {
            let usual = if self.is_since(DEVICE_SINCE) { "device" } else { "cpu" };
            let memory = self.arguments.as_ref().map(|_| self.option("-mem_alloc_type").unwrap_or(usual));
            let buffer =
                |memory| if matches!(memory, "cpu" | "host") { Buffer::Host } else { Buffer::Device };
            (table.stated.buffer, table.needs_buffer) = (memory.map(buffer), true);
            table.unmodelled = table.unmodelled.or((memory == Some("shared")).then_some(MANAGED));
        }
        if self.option("-contig_type").is_some_and(|layout| layout.starts_with("resize")) {
            table.unmodelled = Some("a datatype with gaps is not modelled");
        }
        table.sizes_are_totals = self.is_since(BLOCKS_SINCE).then_some(false);
    }

    /// The table under the heading that `lines` start with.
    pub fn read(&self, lines: &[Line]) -> LineResult<Section> {
        let title = lines[0].after("Benchmarking ").unwrap_or_default();
        let columns = lines.iter().position(|line| line.has("#repetitions")).unwrap_or(lines.len() - 1);
        let (heading, left_out) = (&lines[..=columns], |note| Ok(Section::LeftOut(lines[0].number, note)));
        // `-multi 0` leaves the title as it is.
        if heading.iter().any(|line| line.has("groups of")) {
            return left_out(format!("{title} is left out: several groups of ranks ran it at once"));
        }
        let ranks = heading.iter().find_map(|line| line.count_after("#processes ="));
        let Some(name) = named(title, ranks) else { return Ok(Section::Unsupported(title.to_owned())) };
        if name == Name::Collective(Kind::ReduceScatter) && self.release.is_none() {
            let why = "what its sizes mean depends on the release; keep the banner of IMB's output";
            return left_out(format!("{title} is left out: {why}"));
        }
        let mut table = Table::new(lines[0].number, Some(name), &self.command);
        let waiting = heading.iter().find(|line| line.has("additional process"));
        (table.ranks, table.idle) = (ranks, waiting.and_then(|line| line.count_after("(")).unwrap_or(0));
        if let Some(above) = heading.iter().position(|line| line.has("rank order")) {
            let listed = heading[above + 1..].iter().take_while(|line| !line.has("("));
            table.order = listed.flat_map(|line| line.words()).filter_map(|word| word.parse().ok()).collect();
            let all = ranks.unwrap_or(0).saturating_add(table.idle);
            // IMB shortens a very long list.
            if ranks != Some(table.order.len() as u32) || table.order.iter().any(|&rank| rank >= all) {
                return left_out(UNEVEN.to_owned());
            }
        }
        self.apply_settings(&mut table, name);
        add_points(&mut table, name, &lines[columns..], self.element(name))?;
        Ok(Section::Read(table.into()))
    }
}

/// `lines` start with the names of the columns.
fn add_points(table: &mut Table, name: Name, lines: &[Line], element: Option<Size>) -> LineResult<()> {
    let columns = lines[0].words();
    let column = |name: &str| columns.iter().position(|column| column.to_lowercase().starts_with(name));
    // The message rate has more digits than the bandwidth.
    let Some(figure) = column("t_max").or(column("t[")).or(column("msg/sec")) else { return Ok(()) };
    let (has_sizes, defects) = (column("#bytes").is_some(), column("defects"));
    let is_given_up = |line: &Line| starts_with_digit(line.text) && line.has_any(&GIVEN_UP);
    let own = lines.iter().copied().take_while(|line| !line.text.starts_with("# All processes entering"));
    let (given_up, others): (Vec<_>, Vec<_>) = own.partition(is_given_up);
    table.failed.extend(given_up.iter().map(|line| line.number));
    let ends_with_count = column("msg/sec") == Some(columns.len() - 1);
    let format = RowFormat { columns: columns.len(), decimals: 2, starts_with_count: true, ends_with_count };
    for Cells { line, words } in rows::read(&others, &format, table) {
        let number = |column: Option<usize>| words.get(column?)?.parse::<f64>().ok();
        let Point { bytes, value, .. } = line.point(&words, figure)?;
        let bytes = if has_sizes { bytes } else { 0 };
        let value = if name.is_bandwidth() { value * bytes as f64 / 1e6 } else { value };
        // A message rate that lost a digit is a tenth of what the bandwidth beside it implies.
        let lacks_digits =
            ends_with_count && number(column("mbytes/sec")).is_some_and(|rate| value < rate / 2.0);
        if line.may_be_truncated && lacks_digits {
            table.cut.push(line.number);
        } else if number(defects).is_some_and(|defects| defects > 0.0) {
            table.failed.push(line.number);
        } else {
            table.points.push(Point { line: line.number, bytes, value, element });
        }
    }
    table.failed.sort_unstable();
    Ok(())
}
