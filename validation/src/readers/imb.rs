//! The MPI-1 part of the Intel MPI Benchmarks.

use hopsim_sim::collective::Kind;
use hopsim_workloads::benchmark::{Name, Timing};

use super::{Fault, Line, Point, Section, Table};

/// Messages in flight in Uniband and Biband.
const WINDOW: u32 = 256;
/// The release that put a barrier between calls.
const SYNCHRONISED_SINCE: u32 = 2017;
/// The release in which the size of Reduce_scatter became that of one rank's block.
const BLOCKS_SINCE: u32 = 2019;

pub fn opens(line: Line) -> bool {
    line.text.starts_with('#') && line.words().len() == 3 && line.after("Benchmarking ").is_some()
}

/// The release that a banner names. Those before 2017 have small numbers.
pub fn year(line: Line) -> Option<u32> {
    line.count_after("MPI Benchmarks ").or(line.count_after("MPI Benchmark Suite V"))
}

pub fn read(lines: &[Line], year: Option<u32>) -> Result<Section, Fault> {
    let title = lines[0].after("Benchmarking ").unwrap_or_default();
    let ranks = lines.iter().find_map(|line| line.count_after("#processes ="));
    let name = match title.to_lowercase().as_str() {
        "sendrecv" => Some(Name::SendrecvRing),
        "uniband" => Some(Name::MultiBandwidth),
        "biband" if ranks == Some(2) => Some(Name::Bibandwidth),
        "biband" => return Ok(Section::Unknown("Biband on more than two ranks".to_owned())),
        other if other.starts_with("multi-") => None,
        other => other.parse().ok(),
    };
    let Some(name) = name else { return Ok(Section::Unknown(title.to_owned())) };
    let mut table = Table::new(lines[0].number, Some(name));
    let waiting = lines.iter().find(|line| line.after("additional process").is_some());
    (table.ranks, table.idle) = (ranks, waiting.and_then(|line| line.count_after("(")).unwrap_or(0));
    let since = |release| year.is_none_or(|year| year >= release);
    match name {
        Name::Collective(kind) if kind != Kind::Barrier && since(SYNCHRONISED_SINCE) => {
            table.timing = Timing::BarrierSlowestRank;
        }
        _ if name.is_bandwidth() => table.window = WINDOW,
        _ => {}
    }
    table.sizes_are_totals = since(BLOCKS_SINCE).then_some(false);

    let header =
        lines.iter().position(|line| line.after("#repetitions").is_some()).unwrap_or(lines.len() - 1);
    let columns = lines[header].words();
    let column = |name: &str| columns.iter().position(|column| column.to_lowercase().starts_with(name));
    // The message rate has more digits than the bandwidth.
    let Some(figure) = column("t_max").or(column("t[")).or(column("msg/sec")) else {
        return Ok(Section::Read(table));
    };
    for &line in &lines[header..] {
        // A size that was given up has words in place of figures.
        let Some(words) = line.row().filter(|_| line.after("time-out").is_none()) else { continue };
        let Point { line, bytes, value } = line.point(&words, figure)?;
        let bytes = if column("#bytes").is_some() { bytes } else { 0 };
        let value = if name.is_bandwidth() { value * bytes as f64 / 1e6 } else { value };
        table.points.push(Point { line, bytes, value });
    }
    Ok(Section::Read(table))
}
