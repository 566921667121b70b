//! Reads a job's output as lines, without a terminal's colours or a launcher's labels.

use std::path::Path;

use hopsim_files::{check_lines, numbered_lines, read_text};
use hopsim_sim::Result;

use super::labels::Labels;

/// These lie far above any benchmark's output, so that a file of another kind is refused early.
const MAX_MIB: u32 = 256;
const MAX_LINES: u64 = 10_000_000;
const MAX_LINE_MIB: u32 = 1;
const REMEDY: &str = "give only the benchmarks' output, in several files if need be";

/// A line without its labels and the space around it.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    /// The last number among its labels, which a launcher means as a rank.
    pub rank: Option<u32>,
    /// Whether the file ends right at its last word, which may then be only a part of one.
    pub may_be_truncated: bool,
}

/// The text of a file.
pub fn read(path: &Path) -> Result<String> {
    read_text(path, MAX_MIB, REMEDY)
}

/// `text` with plain line ends and spaces, and without a terminal's colours.
pub fn cleaned(text: &str, path: &Path) -> Result<String> {
    check_lines(path, text, MAX_LINES, MAX_LINE_MIB, REMEDY)?;
    let mut clean = String::new();
    for (_, line) in numbered_lines(text) {
        let plain = if line.contains('\x1b') { console::strip_ansi_codes(line) } else { line.into() };
        clean.extend([&plain, "\n"]);
    }
    if !text.ends_with(['\n', '\r']) {
        clean.pop();
    }
    Ok(clean.replace('\u{a0}', " "))
}

/// The lines of a clean text that are not empty.
pub fn lines(clean: &str) -> impl Iterator<Item = Line<'_>> {
    let labels = Labels::of(clean);
    let numbered = clean.split_inclusive('\n').zip(1..).map(move |(line, number)| {
        let (text, rank) = labels.strip(line);
        Line { number, text, rank, may_be_truncated: !line.ends_with(char::is_whitespace) }
    });
    numbered.filter(|line| !line.text.is_empty())
}
