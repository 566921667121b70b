//! What can go wrong: bad input, or a simulation that cannot finish.

use std::fmt;
use std::path::Path;

/// The result of anything that reads input or simulates.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Which side a failure lies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The input is wrong. The command line exits with 2.
    Input,
    /// Ranks wait for each other for ever. The command line exits with 1.
    Deadlock,
    /// A locked-up network, an unreachable node or a limit. The command line exits with 1.
    Unfinished,
}

/// A failure, with where it lies and what to do about it. Boxed to keep results small in hot loops.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<Detail>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Detail {
    kind: ErrorKind,
    place: Option<String>,
    key: Option<String>,
    message: String,
}

impl Error {
    fn new(kind: ErrorKind, message: String) -> Error {
        Error(Box::new(Detail { kind, place: None, key: None, message }))
    }

    /// Bad input. Write the message as "problem; remedy".
    pub fn input(message: impl Into<String>) -> Error {
        Error::new(ErrorKind::Input, message.into())
    }

    /// A bad value under a scenario key such as `machine.switch.buffer`. Whoever read the
    /// scenario adds the file and line.
    pub fn key(key: impl Into<String>, message: impl Into<String>) -> Error {
        Error::input(message).under(key)
    }

    /// Bad input on a line of a file, counted from 1.
    pub fn line(path: &Path, line: u64, message: impl Into<String>) -> Error {
        Error::input(message).at(format!("{}:{line}", path.display()))
    }

    /// A file that is wrong as a whole, or that cannot be read or written.
    pub fn file(path: &Path, message: impl fmt::Display) -> Error {
        Error::input(message.to_string()).at(path.display().to_string())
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

    /// Says where the failure lies, unless that is known already.
    pub fn at(mut self, place: impl Into<String>) -> Error {
        self.0.place.get_or_insert(place.into());
        self
    }

    /// Blames a scenario key, in place of any other.
    pub fn under(mut self, key: impl Into<String>) -> Error {
        self.0.key = Some(key.into());
        self
    }

    /// Which side the failure lies on.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The scenario key at fault, if any.
    pub fn faulty_key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for prefix in self.place.iter().chain(&self.key).filter(|prefix| !prefix.is_empty()) {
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
