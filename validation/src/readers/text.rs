//! Reads a job's output as lines, without a terminal's colours or a launcher's labels.

use std::path::Path;

use hopsim_files::{check_lines, numbered_lines, read_text};
use hopsim_sim::Result;

use super::labels::Labels;
use super::{LineResult, Point, non_negative};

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

impl<'a> Line<'a> {
    pub fn words(self) -> Vec<&'a str> {
        self.text.split_whitespace().collect()
    }

    /// The text after `label`, in any letter case.
    pub fn after(self, label: &str) -> Option<&'a str> {
        let (text, label) = (self.text.as_bytes(), label.as_bytes());
        let first = *label.first()?;
        let mut starts = memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), text);
        let start = starts.find(|&start| {
            text[start..].get(..label.len()).is_some_and(|piece| piece.eq_ignore_ascii_case(label))
        })?;
        Some(self.text[start + label.len()..].trim_start())
    }

    /// Whether it holds `text`, in any letter case.
    pub fn has(self, text: &str) -> bool {
        self.after(text).is_some()
    }

    /// Whether it holds one of `texts`, in any letter case.
    pub fn has_any(self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.has(text))
    }

    /// Whether it is a comment that holds `text`, in any letter case.
    pub fn comment_has(self, text: &str) -> bool {
        self.text.starts_with('#') && self.has(text)
    }

    /// The whole number that follows `label`.
    pub fn count_after(self, label: &str) -> Option<u32> {
        self.after(label)?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }

    /// The measured number that one of its words holds.
    pub fn figure(self, word: Option<&&str>) -> LineResult<f64> {
        let word = word.ok_or_else(|| (self.number, "this row is cut short; mend it or delete it".into()))?;
        let problem = || format!("`{word}` is not a figure; give a number with a point for decimals");
        non_negative(word).ok_or_else(|| (self.number, problem()))
    }

    /// The row whose size is the first of `words`, and whose figure is in `column`.
    pub fn point(self, words: &[&str], column: usize) -> LineResult<Point> {
        let (bytes, value) = (self.figure(words.first())? as u64, self.figure(words.get(column))?);
        Ok(Point { line: self.number, bytes, value, element: None })
    }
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
