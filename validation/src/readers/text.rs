//! A job's output as clean lines, within limits.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use hopsim_sim::{Error, Result};

use super::labels::Labels;

/// These lie far above any benchmark's output, so that a file of another kind is refused early.
const MAX_BYTES: u64 = 256 << 20;
const MAX_LINES: usize = 10_000_000;
const MAX_LINE_BYTES: usize = 1 << 20;
const REMEDY: &str = "give only the benchmarks' output, in several files if need be";

/// A line without its labels and the space around it.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: u64,
    pub text: &'a str,
    /// The last number among its labels, which a launcher means as a rank.
    pub rank: Option<u32>,
    /// Whether the file ends right at its last word, which may then be only a part of one.
    pub is_unended: bool,
}

/// The text of a file.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let decoder = |file| DecodeReaderBytesBuilder::new().strip_bom(true).build(file).take(MAX_BYTES);
    match File::open(path).and_then(|file| decoder(file).read_to_end(&mut bytes)) {
        Err(cause) => Err(Error::file(path, format!("cannot read this file: {cause}"))),
        Ok(length) if length as u64 == MAX_BYTES => {
            Err(Error::file(path, format!("this file is over 256 MiB, the limit; {REMEDY}")))
        }
        Ok(_) => {
            Ok(String::from_utf8(bytes)
                .unwrap_or_else(|other| String::from_utf8_lossy(other.as_bytes()).into()))
        }
    }
}

/// `text` with plain line ends and spaces, and without a terminal's colours.
pub fn cleaned(text: &str, path: &Path) -> Result<String> {
    let mut clean = String::new();
    for (index, line) in text.lines().flat_map(|line| line.split('\r')).enumerate() {
        let problem = match () {
            () if index == MAX_LINES => "the file has over 10 million lines",
            () if line.len() > MAX_LINE_BYTES => "this line is over 1 MiB",
            () => {
                let plain = if line.contains('\x1b') { console::strip_ansi_codes(line) } else { line.into() };
                clean.extend([&plain, "\n"]);
                continue;
            }
        };
        return Err(Error::line(path, index as u64 + 1, format!("{problem}, the limit; {REMEDY}")));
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
        Line { number, text, rank, is_unended: !line.ends_with(char::is_whitespace) }
    });
    numbered.filter(|line| !line.text.is_empty())
}
