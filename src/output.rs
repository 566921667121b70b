//! Where results go: the terminal, and files that are written whole or not at all.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use hopsim_plots::{Figure, Format};
use hopsim_scenario::files_behind;
use hopsim_sim::{Error, Result};
pub use hopsim_views::{VERSION, View};
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::flags::translate;

/// The most columns of a line on stderr.
const MAX_REMARK: usize = 4000;

#[derive(clap::Args, Default)]
pub struct Outputs {
    /// Print one JSON object and nothing else
    #[arg(long)]
    pub json: bool,
    /// Write the rows as CSV
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write a picture, as .svg or .png
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,
    /// Write a report as one offline HTML file
    #[arg(long, value_name = "FILE")]
    pub report: Option<PathBuf>,
}

impl Outputs {
    /// Refuses, before the work starts, files that cannot or must not be written. `others` are
    /// the command's further outputs.
    pub fn check(&self, inputs: &[PathBuf], others: &[&Option<PathBuf>]) -> Result<()> {
        if let Some(path) = &self.plot {
            Format::from_path(path).map_err(input)?;
        }
        let all = [&self.csv, &self.plot, &self.report].into_iter().chain(others.iter().copied());
        check_outputs(&all.flatten().map(PathBuf::as_path).collect::<Vec<_>>(), inputs)
    }

    /// Writes the files, then prints the result.
    pub fn show(&self, view: &impl View) -> Result<()> {
        if let Some(path) = &self.csv {
            let mut rows = view.rows();
            let quoting = rows.rows.iter_mut().flatten().filter(|cell| cell.contains('`'));
            quoting.for_each(|cell| *cell = translate(cell));
            write_file(path, |out| rows.write_csv(out))?;
        }
        if let Some(path) = &self.plot {
            write_figure(path, &view.figure()?)?;
        }
        if let Some(path) = &self.report {
            let html = translate(&view.report()?.html().map_err(input)?);
            write_file(path, |out| out.write_all(html.as_bytes()))?;
        }
        if self.json { print_json(&view.versioned_json()) } else { print(&translate(&view.text())) }
    }

    /// As [`Outputs::show`], with a `footer` line below the text.
    pub fn show_with_footer(&self, view: &impl View, footer: &str) -> Result<()> {
        self.show(view)?;
        if self.json { Ok(()) } else { print(&format!("{footer}\n")) }
    }
}

fn input(error: impl ToString) -> Error {
    Error::input(error.to_string())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Whether `path` is a device, a pipe or a file that the shell has opened, none of which may be replaced.
fn is_stream(path: &Path) -> bool {
    let is_open =
        ["/dev/fd", "/dev/stdout", "/dev/stderr", "/proc"].iter().any(|name| path.starts_with(name));
    path.exists() && (is_open || !path.is_file())
}

/// A new file in `folder`, made like any other so that it gets the usual permissions.
fn scratch_file(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}

fn unwritable(path: &Path, cause: &io::Error) -> Error {
    Error::file(path, format!("cannot be written: {cause}"))
}

/// Refuses outputs that cannot be made, or that would replace an input or each other.
pub fn check_outputs(outputs: &[&Path], inputs: &[PathBuf]) -> Result<()> {
    // Only a file that exists can be an input.
    let at_risk = if outputs.iter().any(|output| output.is_file()) { inputs } else { &[] };
    let inputs: BTreeSet<_> =
        files_behind(at_risk).iter().filter_map(|path| path.canonicalize().ok()).collect();
    let mut taken = Vec::new();
    for &path in outputs {
        let folder = folder_of(path)
            .canonicalize()
            .map_err(|_| Error::file(path, "its folder does not exist; create it first"))?;
        let real = path.canonicalize().unwrap_or_else(|_| folder.join(path.file_name().unwrap_or_default()));
        let problem = match () {
            () if real.is_dir() => "this is a folder; name a file",
            () if inputs.contains(&real) => "this is an input, which would be lost; choose another name",
            () if is_stream(path) => continue,
            () if taken.contains(&real) => "two outputs have this name; choose another for one",
            () if real.metadata().is_ok_and(|old| old.permissions().readonly()) => {
                "this file is read-only; choose another name"
            }
            () => {
                scratch_file(folder_of(&real)).map_err(|cause| unwritable(path, &cause))?;
                taken.push(real);
                continue;
            }
        };
        return Err(Error::file(path, problem));
    }
    Ok(())
}

/// A stream whose reader may go away, as `head` does. That is no failure.
struct Stream<'a>(&'a mut dyn Write);

fn unless_closed<T>(outcome: io::Result<T>, as_if: T) -> io::Result<T> {
    outcome.or_else(|cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(as_if) } else { Err(cause) })
}

impl Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.0.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.0.flush(), ())
    }
}

fn buffered(out: &mut dyn Write, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, Stream(out));
    fill(&mut out).and_then(|()| out.flush())
}

/// Writes a file beside its final place and renames it, so that it is never seen half written.
pub fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let write = || {
        if path == Path::new("/dev/stdout") {
            return buffered(&mut io::stdout(), fill);
        }
        if is_stream(path) {
            return buffered(&mut File::options().append(true).open(path)?, fill);
        }
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let file = scratch_file(folder_of(&path))?;
        if let Ok(old) = path.metadata() {
            // Not every file system keeps them.
            _ = file.as_file().set_permissions(old.permissions());
        }
        buffered(&mut file.as_file(), fill)?;
        // A network file system tells of a full disk or quota only now.
        file.as_file().sync_data()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|cause| unwritable(path, &cause))
}

pub fn write_figure(path: &Path, figure: &Figure) -> Result<()> {
    let picture = Format::from_path(path).and_then(|format| figure.render(format)).map_err(input)?;
    write_file(path, |out| out.write_all(&picture))
}

fn print_with(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    buffered(&mut io::stdout(), fill).map_err(|cause| input(format!("cannot print the result: {cause}")))
}

pub fn print(text: &str) -> Result<()> {
    print_with(|out| out.write_all(text.as_bytes()))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_with(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

/// Prints to stderr, if that can be written. A message may quote a line of any length.
pub fn remark(message: &str) {
    for line in translate(message).lines() {
        _ = writeln!(io::stderr(), "{}", console::truncate_str(line, MAX_REMARK, "..."));
    }
}

pub fn warn(warning: &str) {
    remark(&format!("warning: {warning}"));
}

pub fn note(text: &str) {
    remark(&format!("note: {text}"));
}
