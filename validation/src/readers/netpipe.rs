//! NetPIPE's ping-pong: its `np.out`, which has no heading, or what version 3 prints as it runs.

use hopsim_workloads::benchmark::Name;

use super::{Line, Point, Section, Table};

/// A line counts as NetPIPE's if its size, rate and time agree.
pub fn point(line: Line) -> Option<Point> {
    if !line.text.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let words = line.words();
    let number = |word: &str| word.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    // Version 3 counts megabits of 2^20 bits and seconds, version 5 gigabits and microseconds.
    let (bytes, bits_per_microsecond, microseconds) = match words[..] {
        [bytes, rate, time] => (bytes, number(rate)? * 1.048576, number(time)? * 1e6),
        [bytes, rate, _, _, time] => (bytes, number(rate)? * 1e3, number(time)?),
        [_, bytes, "bytes", _, "times", "-->", _, "Mbps", "in", time, "usec"] => {
            return Some(Point { line: line.number, bytes: bytes.parse().ok()?, value: number(time)? });
        }
        _ => return None,
    };
    let bytes: u64 = bytes.parse().ok()?;
    let slack = if words.len() == 3 { 0.0 } else { 0.5 / bits_per_microsecond };
    let agrees = (bytes as f64 * 8.0 / microseconds / bits_per_microsecond - 1.0).abs() < 0.06 + slack;
    (agrees && words[1].contains('.')).then_some(Point { line: line.number, bytes, value: microseconds })
}

pub fn read(lines: &[Line]) -> Section {
    let points = lines.iter().filter_map(|&line| point(line)).collect();
    Section::Read(Table { ranks: Some(2), points, ..Table::new(lines[0].number, Some(Name::Pingpong)) })
}
