//! Recorded MPI programs: reading, summarising, converting and replaying them.
//!
//! Every format is read into the same calls. All formats but GOAL, which is a graph, are streamed: each rank
//! holds a bounded buffer however long the trace is, and no file stays open.
//!
//! ```
//! use hopsim_sim::program::Program;
//! use hopsim_workloads::trace::{self, Options};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("ping.hop");
//! std::fs::write(&path, "hopsim-trace 1\nranks 2\nrank 0\nsend 1 4KiB\nrank 1\nrecv 0\n")?;
//! let options = Options { path, ..Options::default() };
//!
//! // Counting what a trace holds needs no machine.
//! assert_eq!(trace::info(&options)?.p2p_bytes, 4096);
//! // An open trace is a program for one run of `hopsim_sim::simulate`.
//! assert_eq!(trace::open(&options)?.ranks(), 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

/// Returns an input error with this formatted message.
macro_rules! bail {
    ($($message:tt)+) => { return Err(hopsim_sim::Error::input(format!($($message)+))) };
}

/// Returns an input error with this formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => { let true = ($condition) else { bail!($($message)+) }; };
}

mod check;
mod comms;
mod diagnosis;
mod dumpi;
mod front;
mod goal;
mod hop;
mod info;
mod limits;
mod locate;
mod named;
mod otf2;
mod reader;
mod recent;
mod record;
mod remarks;
mod replay;
mod requests;
mod simgrid;
mod stream;

use std::path::PathBuf;

pub use hop::convert;
pub use info::{Info, SizeClass, Traffic, info};
pub use locate::inputs;
pub use record::record;
pub use replay::{Notes, Trace, open};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How messages name the option that skips the calls which cannot be replayed.
const SKIP_UNMODELLED: &str = "`workload.trace.skip_unmodelled=true`";

/// A trace to replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Trace")]
pub struct Options {
    /// The trace's folder or main file: DUMPI, OTF2, SimGrid, GOAL or hopsim's own format.
    pub path: PathBuf,
    /// Multiplies the compute between MPI calls. 0 drops it, so that no flop rate is needed. Default 1.
    pub compute_scale: f64,
    /// Skip and count calls that are not modelled or were not fully recorded, instead of refusing the trace. Default false.
    pub skip_unmodelled: bool,
    /// The syntax of a SimGrid trace. Default: told from its lines.
    pub dialect: Option<Dialect>,
}

impl Default for Options {
    fn default() -> Options {
        Options { path: PathBuf::new(), compute_scale: 1.0, skip_unmodelled: false, dialect: None }
    }
}

/// The two syntaxes of SimGrid's time-independent traces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    /// SimGrid 3.19 and earlier: `send PEER COUNT [TYPE]`.
    Untagged,
    /// SimGrid 3.20 and later: `send PEER TAG COUNT [TYPE]`.
    Tagged,
}

impl Options {
    /// Why a dialect that was stated has no effect on a trace of this format, if so.
    fn unused_dialect(&self, format: &str) -> Option<String> {
        (self.dialect.is_some() && format != simgrid::NAME)
            .then(|| format!("only SimGrid traces have one, and this is {format}"))
    }
}
