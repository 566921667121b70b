//! CUDA's bandwidthTest, as a table or with `--csv`.

use hopsim_sim::program::Buffer;
use hopsim_workloads::benchmark::Name;

use super::command::Command;
use super::{Fault, Line, Point, Section, Table};
use crate::measurement::Unit;

const RECORD: &str = "bandwidthTest-";

/// The start of a `--csv` line, such as `H2D-Pinned`.
fn record(line: Line<'_>) -> Option<&str> {
    Some(line.after(RECORD)?.split_once(',')?.0)
}

/// `above` is the table of bandwidthTest that is open, if any.
pub fn opens(line: Line, above: Option<&[Line]>) -> bool {
    let is_heading = line.after(" Bandwidth, ").is_some() && line.after("Device(s)").is_some();
    is_heading || record(line).is_some_and(|kind| above.is_none_or(|lines| record(lines[0]) != Some(kind)))
}

pub fn read(lines: &[Line]) -> Result<Section, Fault> {
    let says =
        |words: &[&str]| words.iter().any(|word| lines.iter().take(4).any(|line| line.after(word).is_some()));
    let heading = |words: [&str; 2]| words.iter().any(|word| lines[0].after(word).is_some());
    let name = match () {
        () if heading(["H2D", "Host to Device"]) => Name::MemcpyH2d,
        () if heading(["D2H", "Device to Host"]) => Name::MemcpyD2h,
        () => return Ok(Section::Unknown("a copy within the GPU".to_owned())),
    };
    let mut table = Table::new(lines[0].number, Some(name), &Command::default());
    table.unit = Unit::megabytes_per_second();
    let pageable = says(&["Paged", "Pageable"]).then_some(Buffer::Pageable);
    table.stated.buffer = pageable.or(says(&["Pinned"]).then_some(Buffer::Pinned));
    // The versions that print MB/s mean 2^20 bytes.
    let megabytes = if says(&["GB/s"]) { 1e3 } else { 1.048576 };
    for &line in lines {
        let first_word = |label| line.after(label).and_then(|rest| rest.split_whitespace().next());
        let words = match record(line) {
            Some(_) => {
                Some([first_word("Size ="), first_word("Bandwidth =")].into_iter().flatten().collect())
            }
            None => line.row(),
        };
        let point = words.map(|words| line.point(&words, 1)).transpose()?;
        // With several devices it tests each in turn and prints the sum.
        let devices = line.count_after("NumDevsUsed =").or(lines[0].count_after(" Bandwidth,"));
        let scale = megabytes / f64::from(devices.unwrap_or(1).max(1));
        table.points.extend(point.map(|point| Point { value: point.value * scale, ..point }));
    }
    Ok(table.into())
}
