//! NetPIPE's ping-pong: its `np.out`, which has no heading, or what it prints as it runs.

use hopsim_sim::{FineTime, Size};
use hopsim_workloads::benchmark::Name;

use super::command::Commands;
use super::layout::Layout;
use super::rows::is_clipped;
use super::{Line, LineResult, Point, Section, Table, starts_with_digit};

/// The size and the microseconds of a line such as `8 bytes 1000 times --> 32.00 Mbps in 2.00 usec`.
/// Each version has its own units.
fn progress_line(words: &[&str]) -> Option<(u64, f64)> {
    let &[size, size_unit, _, "times", "-->", _, _, "in", time, time_unit, ..] = words else { return None };
    let size_unit = match size_unit {
        "bytes" => "B",
        "KB" => "kB",
        other => other,
    };
    let prefix = time_unit.trim_end_matches('s').strip_suffix("sec")?;
    let (Size(bytes), FineTime(picos)) =
        (format!("{size}{size_unit}").parse().ok()?, format!("{time}{prefix}s").parse().ok()?);
    Some((bytes, picos / 1e6))
}

/// The same for a line of `np.out`, which counts as one if its size, rate and time agree.
fn output_line(words: &[&str]) -> Option<(u64, f64)> {
    let number = |word: &str| word.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    // Version 3 counts megabits of 2^20 bits and seconds, version 5 gigabits and microseconds.
    let (bytes, bits_per_microsecond, microseconds) = match words[..] {
        [bytes, rate, time] => (bytes, number(rate)? * 1.048576, number(time)? * 1e6),
        [bytes, rate, _, _, time] => (bytes, number(rate)? * 1e3, number(time)?),
        _ => return None,
    };
    let bytes: u64 = bytes.parse().ok()?;
    let slack = if words.len() == 3 { 0.0 } else { 0.5 / bits_per_microsecond };
    let agrees = (bytes as f64 * 8.0 / microseconds / bits_per_microsecond - 1.0).abs() < 0.06 + slack;
    (agrees && words[1].contains('.')).then_some((bytes, microseconds))
}

fn point(line: Line) -> Option<Point> {
    let words = starts_with_digit(line.text).then(|| line.words())?;
    let (bytes, value) = progress_line(&words).or_else(|| output_line(&words))?;
    Some(Point { line: line.number, bytes, value, element: None })
}

/// `above` is the table of NetPIPE that is open, if any. Another run starts with a smaller size after a gap.
pub fn starts_table(line: Line, above: Option<&[Line]>) -> bool {
    let starts_again = |own: Point, lines: &[Line]| {
        let last = lines.iter().rev().enumerate().find_map(|(gap, &line)| Some((gap, point(line)?)));
        last.is_some_and(|(gap, last)| gap > 0 && last.bytes > own.bytes)
    };
    point(line).is_some_and(|own| above.is_none_or(|lines| starts_again(own, lines)))
}

/// Where the two ranks ran, if each printed its host as in `0: node7`.
fn hosts(before: &[Line]) -> Option<Layout> {
    let start = before.iter().rposition(|line| line.has("Now starting the main loop"))?;
    let host = |rank| {
        let mut own = before[..start].iter().rev().filter(|line| line.rank == Some(rank));
        own.find(|line| line.words().len() == 1).map(|line| line.text)
    };
    Layout::of([host(0)?, host(1)?].into_iter())
}

/// `before` are the lines since the last heading, where NetPIPE says how it runs.
pub fn read(lines: &[Line], before: &[Line], commands: &mut Commands) -> LineResult<Section> {
    let command = commands.take("NetPIPE", |program| program.starts_with("NP"))?.unwrap_or_default();
    let says = |texts: &[&str], options: &[&str]| {
        before.iter().any(|line| line.has_any(texts))
            || command.arguments.iter().any(|word| options.contains(word))
    };
    if says(&["data in both directions", "Bidirectional mode"], &["-2", "--bidir", "--bidirectional"]) {
        return Ok(Section::Unsupported("NetPIPE in both directions".to_owned()));
    }
    if says(&["Streaming in one direction", "Streaming data in one direction"], &["-s", "--stream"]) {
        return Ok(Section::Unsupported("NetPIPE's stream".to_owned()));
    }
    let mut table = Table::new(lines[0].number, Some(Name::Pingpong), &command);
    (table.ranks, table.hosts) = (Some(2), hosts(before));
    if says(&["Using synchronous sends"], &["-S"]) {
        table.unmodelled = Some("the ping-pong used synchronous sends");
    }
    for (index, &line) in lines.iter().enumerate() {
        let above = &lines[..index];
        let is_below_row = || above.last().is_some_and(|&line| point(line).is_some());
        match point(line) {
            Some(_) if line.has_any(&["failures", "integrity problems"]) => table.failed.push(line.number),
            Some(_) if line.may_be_truncated && lacks_decimals(line, above) => table.cut.push(line.number),
            Some(point) => table.points.push(point),
            None if is_part_of_row(line) && is_below_row() => table.cut.push(line.number),
            None => {}
        }
    }
    Ok(Section::Read(table.into()))
}

/// Whether the time that ends a line of `np.out` is shorter than those `above`.
fn lacks_decimals<'a>(line: Line, above: &[Line<'a>]) -> bool {
    let words = line.words();
    let times = above.iter().filter(|&&line| point(line).is_some()).filter_map(|line| line.words().pop());
    let usual = if words.len() == 3 { 8 } else { 2 };
    output_line(&words).is_some() && is_clipped(words[words.len() - 1], times, Some(usual))
}

/// Whether a line that is no row starts as one. NetPIPE prints up to the arrow before it times a size.
fn is_part_of_row(line: Line) -> bool {
    starts_with_digit(line.text)
        && (line.may_be_truncated || line.has_any(&[" bytes", " times"]) || line.words().len() < 3)
}
