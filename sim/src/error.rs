//! What can go wrong: bad input, a file that cannot be read or written, or a simulation that cannot finish.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

/// The result of anything that reads input or simulates.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input is wrong.
    Input,
    /// The operating system refused to read or write a file, or to start a program. The error's
    /// [`source`](std::error::Error::source) is its answer.
    Io,
    /// Ranks wait for each other for ever.
    Deadlock,
    /// The simulation met a locked-up network, an unreachable node or a limit, or was stopped.
    Unfinished,
}

impl ErrorKind {
    /// Whether the fault lies in what the caller gave, files included, and not in the simulation.
    pub fn is_bad_input(self) -> bool {
        matches!(self, ErrorKind::Input | ErrorKind::Io)
    }
}

/// Where the input that caused an [`Error`] came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A whole file.
    File(PathBuf),
    /// A line of a file, counted from 1.
    Line(PathBuf, u64),
    /// Anything else, under the name that its user knows, such as an override or a point of a sweep.
    Named(String),
}

impl<T: Into<String>> From<T> for Place {
    fn from(name: T) -> Place {
        Place::Named(name.into())
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Place::File(path) => path.display().fmt(f),
            Place::Line(path, line) => write!(f, "{}:{line}", path.display()),
            Place::Named(name) => f.write_str(name),
        }
    }
}

/// A failure, with its place and its remedy. It is boxed to keep results small in hot loops.
#[derive(Clone, Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Detail>);

#[derive(Clone, Debug, thiserror::Error)]
struct Detail {
    kind: ErrorKind,
    place: Option<Place>,
    key: Option<String>,
    message: String,
    source: Option<Arc<io::Error>>,
}

impl Error {
    fn new(kind: ErrorKind, message: String) -> Error {
        Error(Box::new(Detail { kind, place: None, key: None, message, source: None }))
    }

    /// Bad input. Write the message as "problem; remedy".
    pub fn input(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Input, message.into())
    }

    /// A bad value under a scenario key such as `machine.switch.buffer`. The code that read the
    /// scenario adds the file and line.
    pub fn key(key: impl Into<String>, message: impl Into<String>) -> Error {
        Error::input(message).under(key)
    }

    /// Bad input on a line of a file, counted from 1.
    pub fn line(path: &Path, line: u64, message: impl Into<String>) -> Error {
        Error::input(message).at(Place::Line(path.to_owned(), line))
    }

    /// A file whose content is wrong as a whole.
    pub fn file(path: &Path, message: impl fmt::Display) -> Error {
        Error::input(message.to_string()).at(Place::File(path.to_owned()))
    }

    /// A refusal of the operating system. `action` says what failed, as in "cannot be read".
    pub fn io(path: &Path, action: &str, cause: io::Error) -> Error {
        let mut error = Error::new(ErrorKind::Io, format!("{action}: {cause}"));
        error.0.source = Some(Arc::new(cause));
        error.at(Place::File(path.to_owned()))
    }

    /// A simulation that cannot finish.
    pub fn unfinished(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Unfinished, message.into())
    }

    pub(crate) fn deadlock(report: String) -> Error {
        Error::new(ErrorKind::Deadlock, report)
    }

    /// Simulated time ran past the end of the clock.
    pub fn clock_overflow() -> Error {
        Error::input("time is out of range: the clock holds 213 days; shorten the work or raise the rates")
    }

    /// Adds the place, unless the error has one already.
    pub fn at(mut self, place: impl Into<Place>) -> Error {
        self.0.place.get_or_insert(place.into());
        self
    }

    /// Names the scenario key at fault, in place of any other.
    pub fn under(mut self, key: impl Into<String>) -> Error {
        self.0.key = Some(key.into());
        self
    }

    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Where the faulty input came from, if that is known.
    pub fn place(&self) -> Option<&Place> {
        self.0.place.as_ref()
    }

    /// The scenario key at fault, if any.
    pub fn faulty_key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    /// The problem and its remedy, without the place and the key.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl PartialEq for Error {
    fn eq(&self, other: &Error) -> bool {
        self.kind() == other.kind() && self.to_string() == other.to_string()
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = self.place.as_ref().map(Place::to_string);
        for prefix in place.iter().chain(&self.key).filter(|prefix| !prefix.is_empty()) {
            write!(f, "{prefix}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// The message for an unknown `what` called `name`: the nearest of `valid`, then all of them.
pub fn unknown_name<'a>(what: &str, name: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    let valid: Vec<_> = valid.into_iter().collect();
    let lower = name.to_lowercase();
    let nearest = valid
        .iter()
        .map(|candidate| (strsim::jaro_winkler(&lower, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0));
    let hint = nearest.map_or(String::new(), |(_, nearest)| format!("did you mean `{nearest}`? "));
    format!("unknown {what} `{name}`; {hint}choose from: {}", valid.join(", "))
}
