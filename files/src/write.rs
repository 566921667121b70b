//! Writing a file whole or not at all.
//!
//! These functions return the operating system's error, since only the caller knows the remedy. It passes both
//! to [`Error::io`](hopsim_sim::Error::io).

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use tempfile::NamedTempFile;

/// Whether [`write_file`] waits for the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// It waits. A network file system reports a full disk or quota only then.
    Synced,
    /// It does not wait, which suits many small files that can be made again.
    Cached,
}

/// The folder that holds `path`; `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` is a device, a pipe or a file that the shell has opened, none of which may be replaced.
pub fn is_stream(path: &Path) -> bool {
    let is_open =
        ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"].iter().any(|name| path.starts_with(name));
    path.exists() && (is_open || !path.is_file())
}

/// A temporary file in the folder of `path`, created like any other so that it gets the usual permissions.
fn temporary_beside(path: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().make_in(folder_of(path), |path| File::create_new(path))
}

/// Finds out, before long work starts, whether a file can be created in the folder of `path`.
pub fn check_writable(path: &Path) -> io::Result<()> {
    temporary_beside(path).map(drop)
}

/// Writes what `fill` produces to a temporary file and renames that to `path`, so that the file is never seen
/// half written. A symbolic link is followed, and an old file's permissions are kept. A [stream](is_stream) is
/// appended to instead.
pub fn write_file(
    path: &Path,
    durability: Durability,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if path == Path::new("/dev/stdout") {
        return write_stream(&mut io::stdout(), fill);
    }
    if is_stream(path) {
        return write_stream(&mut File::options().append(true).open(path)?, fill);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let file = temporary_beside(&path)?;
    if let Ok(old) = path.metadata() {
        // Not every file system has permissions.
        _ = file.as_file().set_permissions(old.permissions());
    }
    write_stream(&mut file.as_file(), fill)?;
    if durability == Durability::Synced {
        file.as_file().sync_data()?;
    }
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Writes what `fill` produces to `out` through a buffer. It is no failure if the reader of a pipe goes away,
/// as `head` does.
pub fn write_stream(
    out: &mut dyn Write,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, IgnoreBrokenPipe(out));
    fill(&mut out).and_then(|()| out.flush())
}

struct IgnoreBrokenPipe<'a>(&'a mut dyn Write);

fn or_if_broken<T>(outcome: io::Result<T>, success: T) -> io::Result<T> {
    outcome.or_else(|cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(success) } else { Err(cause) })
}

impl Write for IgnoreBrokenPipe<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        or_if_broken(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        or_if_broken(self.0.flush(), ())
    }
}
