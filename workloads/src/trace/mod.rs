//! Recorded MPI programs: reading, summarising and replaying them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hopsim_sim::program::{Op, Program, Status};
use hopsim_sim::{Error, Rank, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A trace to replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(rename = "Trace")]
pub struct Options {
    /// The trace's folder or main file: DUMPI, OTF2, SimGrid, GOAL or hopsim's own format.
    pub path: PathBuf,
    /// Multiplies the compute between MPI calls. 0 drops it, so that no flop rate is needed. Default 1.
    pub compute_scale: f64,
    /// Skip and count calls that are not modelled, instead of refusing the trace. Default false.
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

/// What a reader has to say about a trace, beside its operations.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Notes {
    /// The name of the format.
    pub format: &'static str,
    /// How often each call that is not modelled was skipped.
    pub skipped: BTreeMap<String, u64>,
    /// What the recording lost or the reader assumed.
    pub warnings: Vec<String>,
}

/// What a trace holds.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Info {
    /// The number of ranks.
    pub ranks: u32,
    /// Point-to-point messages sent.
    pub p2p_messages: u64,
    /// Their payload.
    pub p2p_bytes: u64,
    /// Collective calls, counted once for each calling rank.
    pub collective_calls: u64,
}

/// An open trace, whose operations are read as the ranks ask for them.
pub struct Trace {
    ranks: u32,
    notes: Notes,
}

/// Opens a trace for replay.
pub fn open(options: &Options) -> Result<Trace> {
    Err(Error::file(&options.path, "no reader knows this format"))
}

/// Reads a whole trace and counts what it holds.
pub fn info(options: &Options) -> Result<Info> {
    open(options).map(|trace| Info { ranks: trace.ranks, ..Info::default() })
}

impl Trace {
    /// What was skipped or assumed so far.
    pub fn notes(&self) -> Notes {
        self.notes.clone()
    }

    /// After a replay got stuck: what the trace itself lacks, if that is the cause.
    pub fn diagnose(&mut self) -> Option<Error> {
        None
    }
}

impl Program for Trace {
    fn ranks(&self) -> u32 {
        self.ranks
    }

    fn next(&mut self, _rank: Rank, _status: &Status) -> Result<Op> {
        Ok(Op::End)
    }
}
