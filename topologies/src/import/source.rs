//! The lines of a file that names hosts.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use hopsim_sim::{Error, Result};

pub(super) const MAX_FILE_BYTES: u64 = 256 << 20;
/// Enough of a file to tell its kind.
const HEAD_BYTES: u64 = 16 << 10;
const MAX_LINES: u64 = 1 << 22;
pub(super) const MAX_LINE_BYTES: usize = 4 << 20;
pub(super) const LONG_LINE: &str = "the line is over 4 MiB, the limit; use ranges such as node[01-16]";
/// The bytes that an error keeps at each end of a message that quotes a long line.
const QUOTED: usize = 300;

/// A file's text.
pub struct Source<'a> {
    pub(super) path: &'a Path,
    pub(super) text: String,
}

impl Source<'_> {
    /// Reads the file that the scenario names under `key`.
    pub fn read<'a>(path: &'a Path, key: &str) -> Result<Source<'a>> {
        let bytes = decode(path, MAX_FILE_BYTES + 1)
            .map_err(|cause| Error::key(key, format!("cannot read {}: {cause}", path.display())))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(Error::file(
                path,
                "the file is over 256 MiB, the limit; check that it is the right one",
            ));
        }
        if bytes.contains(&0) {
            return Err(Error::file(path, "this is not plain text; unpack it, or save it as UTF-8"));
        }
        let text =
            String::from_utf8(bytes).unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into());
        // Text from a web page often has spaces that do not break.
        let text = if text.contains('\u{a0}') { text.replace('\u{a0}', " ") } else { text };
        let source = Source { path, text };
        let excess =
            source.all_lines().find(|(number, line)| *number > MAX_LINES || line.len() > MAX_LINE_BYTES);
        match excess {
            Some((number @ ..=MAX_LINES, _)) => Err(source.error(number, LONG_LINE)),
            Some(_) => {
                Err(Error::file(path, format!("the file has over {MAX_LINES} lines, the limit; use ranges")))
            }
            None => Ok(source),
        }
    }

    /// The start of any file that can be read.
    pub(super) fn head(path: &Path) -> Option<Source<'_>> {
        Some(Source { path, text: String::from_utf8_lossy(&decode(path, HEAD_BYTES).ok()?).into() })
    }

    fn all_lines(&self) -> impl Iterator<Item = (u64, &str)> {
        (1..).zip(self.text.lines().flat_map(|line| line.split('\r')))
    }

    /// The trimmed lines that are neither empty nor comments, with their numbers.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &str)> {
        let trimmed = self.all_lines().map(|(number, line)| (number, line.trim()));
        trimmed.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
    }

    /// The same without the comments at their ends.
    pub fn statements(&self) -> impl Iterator<Item = (u64, &str)> {
        self.lines().map(|(number, line)| (number, line.split('#').next().unwrap_or_default().trim_end()))
    }

    /// A fault on a line.
    pub fn error(&self, line: u64, message: impl Into<String>) -> Error {
        error_on_line(self.path, line, message)
    }
}

/// As [`Error::line`], with the middle of a long message left out.
pub(super) fn error_on_line(path: &Path, line: u64, message: impl Into<String>) -> Error {
    let mut message = message.into();
    let inner = || (QUOTED..message.len().saturating_sub(QUOTED)).filter(|&at| message.is_char_boundary(at));
    if let Some((from, to)) = inner().next().zip(inner().next_back()) {
        message.replace_range(from..to, "...");
    }
    Error::line(path, line, message)
}

/// The first bytes of a file as UTF-8, up to `limit`.
fn decode(path: &Path, limit: u64) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(File::open(path)?)
        .take(limit)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
