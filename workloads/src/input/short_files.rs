//! Opens the thousands of files of a trace with few system calls, by reading each short one whole at once.

use std::io;
use std::path::Path;

use hopsim_sim::Result;

use super::Source;

/// A file of this length is no longer short.
const LONG: usize = 16 << 10;
/// The most that the files of one trace keep in memory together.
const BUDGET: usize = 32 << 20;

/// Opens files one after the other, and keeps the bytes of the short ones while the budget lasts.
pub struct ShortFiles {
    buffer: Vec<u8>,
    budget_left: usize,
}

impl Default for ShortFiles {
    fn default() -> ShortFiles {
        ShortFiles { buffer: vec![0; LONG], budget_left: BUDGET }
    }
}

impl ShortFiles {
    /// As [`Source::file`].
    pub fn open(&mut self, path: &Path) -> Result<Source> {
        if self.budget_left >= LONG
            && let Ok(len @ 1..LONG) = read_start(path, &mut self.buffer)
        {
            self.budget_left -= len;
            return Ok(Source::in_memory(path, &self.buffer[..len]));
        }
        Source::file(path)
    }
}

/// Reads a file until it ends or `buffer` is full, and returns the length. That spares asking what kind of file
/// it is: a pipe or a terminal opens without waiting, and then fails, since it cannot be read at an offset.
#[cfg(unix)]
fn read_start(path: &Path, buffer: &mut [u8]) -> io::Result<usize> {
    use std::os::unix::fs::{FileExt, OpenOptionsExt};

    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let (file, mut len) = (std::fs::File::options().read(true).custom_flags(flags).open(path)?, 0);
    while len < buffer.len() {
        match file.read_at(&mut buffer[len..], len as u64)? {
            0 => break,
            count => len += count,
        }
    }
    Ok(len)
}

#[cfg(not(unix))]
fn read_start(_: &Path, _: &mut [u8]) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::input::stream::Store;

    #[test]
    fn only_short_files_are_kept_and_only_within_the_budget() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut files) = (folder.path().join("rank"), ShortFiles::default());
        files.budget_left = 2 * LONG;
        for (len, is_kept) in [(LONG, false), (0, false), (LONG - 1, true), (2, true), (2, false)] {
            let bytes: Vec<_> = (0..len).map(|index| (index % 251) as u8).collect();
            std::fs::write(&path, &bytes).unwrap();
            let source = files.open(&path).unwrap();
            assert_eq!(matches!(source.store, Store::Memory(_)), is_kept, "{len}");
            let (from, mut stream) = (len / 2, source.stream(len as u64 / 2, 1));
            assert!(!stream.fill(len - from + 1).unwrap());
            assert_eq!((stream.window(), &source.bytes(0, LONG).unwrap()), (&bytes[from..], &bytes));
        }
    }

    #[test]
    fn a_folder_and_a_pipe_that_nobody_writes_to_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        for path in [folder.path(), &pipe] {
            let error = ShortFiles::default().open(path).err().unwrap();
            assert!(error.to_string().contains("not a regular file"), "{error}");
        }
    }
}
