//! Where results go: the terminal, and files that are written whole or not at all.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use hopsim_plots::{Figure, Format, Report};
use hopsim_sim::{Error, Result};
use serde::Serialize;

use crate::table::Rows;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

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

/// A command's result in each of its forms. Only those that are asked for are made.
pub trait View {
    fn json(&self) -> impl Serialize;
    fn text(&self) -> String;
    fn rows(&self) -> Rows;
    fn figure(&self) -> Result<Figure>;
    fn report(&self) -> Result<Report>;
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
            write_file(path, |out| view.rows().write_csv(out))?;
        }
        if let Some(path) = &self.plot {
            write_figure(path, &view.figure()?)?;
        }
        if let Some(path) = &self.report {
            let html = view.report()?.html().map_err(input)?;
            write_file(path, |out| out.write_all(html.as_bytes()))?;
        }
        if self.json { print_json(&view.json()) } else { print(&view.text()) }
    }
}

fn input(error: impl ToString) -> Error {
    Error::input(error.to_string())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Refuses outputs whose folder is missing, or that would replace an input or each other.
pub fn check_outputs(outputs: &[&Path], inputs: &[PathBuf]) -> Result<()> {
    // Only a file that exists can be an input, and a trace stands for all its files.
    let at_risk = inputs.iter().filter(|_| outputs.iter().any(|output| output.exists()));
    let inputs: Vec<_> = at_risk
        .flat_map(|path| hopsim_workloads::trace::inputs(path))
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    let mut taken = Vec::new();
    for &path in outputs {
        let folder = folder_of(path)
            .canonicalize()
            .map_err(|_| Error::file(path, "its folder does not exist; create it first"))?;
        let real = path.canonicalize().unwrap_or_else(|_| folder.join(path.file_name().unwrap_or_default()));
        let problem = match () {
            () if real.is_dir() => "this is a folder; name a file",
            () if real.exists() && inputs.iter().any(|input| real.starts_with(input)) => {
                "this is an input, which would be lost; choose another name"
            }
            () if taken.contains(&real) => "two outputs have this name; choose another for one",
            () => {
                taken.push(real);
                continue;
            }
        };
        return Err(Error::file(path, problem));
    }
    Ok(())
}

/// Writes a file beside its final place and renames it, so that it is never seen half written.
pub fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let buffered = |file: &mut dyn Write| {
        let mut out = BufWriter::new(file);
        fill(&mut out).and_then(|()| out.flush())
    };
    let write = || {
        if path == Path::new("/dev/stdout") {
            return buffered(&mut io::stdout());
        }
        // A device or a pipe must not be replaced.
        if path.exists() && (!path.is_file() || path.starts_with("/dev/fd")) {
            return buffered(&mut std::fs::File::options().append(true).open(path)?);
        }
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        // Created like any other file, so that it gets the usual permissions.
        let file =
            tempfile::Builder::new().make_in(folder_of(&path), |path| std::fs::File::create_new(path))?;
        buffered(&mut file.as_file())?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|cause| Error::file(path, format!("cannot be written: {cause}")))
}

pub fn write_figure(path: &Path, figure: &Figure) -> Result<()> {
    let picture = Format::from_path(path).and_then(|format| figure.render(format)).map_err(input)?;
    write_file(path, |out| out.write_all(&picture))
}

/// Prints to stdout. A reader that has gone away, such as `head`, is no failure.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(input(format!("cannot print the result: {cause}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(&(serde_json::to_string_pretty(value).map_err(input)? + "\n"))
}

pub fn warn(warning: &str) {
    _ = writeln!(io::stderr(), "warning: {warning}");
}
