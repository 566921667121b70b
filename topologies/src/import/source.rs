//! The lines of a file that names hosts.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use hopsim_sim::{Error, Result};

const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_LINES: u64 = 1 << 22;
pub(super) const MAX_LINE_BYTES: usize = 4 << 20;
pub(super) const LONG_LINE: &str = "the line is over 4 MiB, the limit; use ranges such as node[01-16]";
/// The bytes that an error keeps at each end of a message that quotes a long line.
const QUOTED: usize = 300;

/// A file's text.
pub struct Source<'a> {
    pub(super) path: &'a Path,
    text: String,
}

impl Source<'_> {
    /// Reads the file that the scenario names under `key`.
    pub fn read<'a>(path: &'a Path, key: &str) -> Result<Source<'a>> {
        let mut bytes = Vec::new();
        let decoded =
            |file| DecodeReaderBytesBuilder::new().strip_bom(true).build(file).take(MAX_FILE_BYTES + 1);
        File::open(path)
            .and_then(|file| decoded(file).read_to_end(&mut bytes))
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
        let mut message = message.into();
        let inner =
            || (QUOTED..message.len().saturating_sub(QUOTED)).filter(|&at| message.is_char_boundary(at));
        if let Some((from, to)) = inner().next().zip(inner().next_back()) {
            message.replace_range(from..to, "...");
        }
        Error::line(self.path, line, message)
    }
}
