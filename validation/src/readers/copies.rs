//! CUDA's bandwidthTest, as a table or with `--csv`.

use hopsim_sim::program::Buffer;
use hopsim_workloads::benchmark::Name;

use super::command::Command;
use super::rows::{self, Cells, RowFormat};
use super::{Line, LineResult, Point, Section, Table};
use crate::measurement::Unit;

const RECORD: &str = "bandwidthTest-";
const FORMAT: RowFormat =
    RowFormat { columns: 2, decimals: 1, starts_with_count: true, ends_with_count: false };

/// The start of a `--csv` line, such as `H2D-Pinned`.
fn record(line: Line<'_>) -> Option<&str> {
    Some(line.after(RECORD)?.split_once(',')?.0)
}

/// `above` is the table of bandwidthTest that is open, if any.
pub fn starts_table(line: Line, above: Option<&[Line]>) -> bool {
    let is_heading = line.has(" Bandwidth, ") && line.has("Device(s)");
    is_heading || record(line).is_some_and(|kind| above.is_none_or(|lines| record(lines[0]) != Some(kind)))
}

pub fn read(lines: &[Line]) -> LineResult<Section> {
    let says = |words: &[&str]| lines.iter().take(4).any(|line| line.has_any(words));
    let name = match () {
        () if lines[0].has_any(&["H2D", "Host to Device"]) => Name::MemcpyH2d,
        () if lines[0].has_any(&["D2H", "Device to Host"]) => Name::MemcpyD2h,
        () => return Ok(Section::Unsupported("a copy within the GPU".to_owned())),
    };
    let mut table = Table::new(lines[0].number, Some(name), &Command::default());
    table.unit = Some(Unit::MEGABYTES_PER_SECOND);
    let pageable = says(&["Paged", "Pageable"]).then_some(Buffer::Pageable);
    table.stated.buffer = pageable.or(says(&["Pinned"]).then_some(Buffer::Pinned));
    // The versions that print MB/s mean 2^20 bytes.
    let megabytes = if says(&["GB/s"]) { 1e3 } else { 1.048576 };
    let start = lines.iter().take(4).position(|line| line.has("Transfer Size")).unwrap_or(0) + 1;
    let rows = match record(lines[0]) {
        Some(_) => records(lines, &mut table),
        None => rows::read(&lines[start..], &FORMAT, &mut table),
    };
    for Cells { line, words } in rows {
        let point = line.point(&words, 1)?;
        // With several devices it tests each in turn and prints the sum.
        let devices = line.count_after("NumDevsUsed =").or(lines[0].count_after(" Bandwidth,"));
        let scale = megabytes / f64::from(devices.unwrap_or(1).max(1));
        table.points.push(Point { value: point.value * scale, ..point });
    }
    Ok(Section::Read(table.into()))
}

/// The size and the rate of each whole `--csv` line, which ends with the number of devices.
fn records<'a>(lines: &[Line<'a>], table: &mut Table) -> Vec<Cells<'a>> {
    let mut rows = Vec::new();
    for &line in lines.iter().filter(|line| line.has(RECORD)) {
        let first_word = |label| line.after(label)?.split_whitespace().next();
        match (first_word("Size ="), first_word("Bandwidth ="), line.count_after("NumDevsUsed =")) {
            (Some(size), Some(rate), Some(_)) => rows.push(Cells { line, words: vec![size, rate] }),
            _ => table.cut.push(line.number),
        }
    }
    rows
}
