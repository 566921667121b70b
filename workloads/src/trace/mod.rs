//! Recorded MPI programs: reading, summarising, converting and replaying them.
//!
//! Each format is read into the same calls. All but GOAL, which is a graph, are streamed: a rank
//! holds a bounded buffer however long the trace is, and no file stays open.

mod comms;
mod dumpi;
mod goal;
mod hop;
mod info;
mod locate;
mod otf2;
mod reader;
mod recent;
mod record;
mod requests;
mod sequence;
mod simgrid;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use hopsim_sim::collective::{Collective, Kind};
use hopsim_sim::program::{Op, Program, Status};
use hopsim_sim::{CommId, Error, Rank, Result, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use hop::convert;
pub use info::{Info, SizeClass, Traffic};
pub use locate::inputs;
use reader::{Call, Reader, Remark};
pub use record::record;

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

/// How often each remark was made.
#[derive(Default)]
struct Remarks(BTreeMap<(Remark, Cow<'static, str>), u64>);

impl Remarks {
    /// A file's own remarks could all differ, so only this many kinds are told apart.
    const MAX_KINDS: usize = 200;

    fn add(&mut self, remark: Remark, text: Cow<'static, str>) {
        let mut key = (remark, text);
        if self.0.len() >= Remarks::MAX_KINDS && !self.0.contains_key(&key) {
            key.1 = "others".into();
        }
        *self.0.entry(key).or_default() += 1;
    }

    fn gaps(&self) -> BTreeMap<String, u64> {
        let gaps = self.0.iter().filter(|((remark, _), _)| remark.is_gap());
        gaps.map(|((_, text), count)| (text.to_string(), *count)).collect()
    }

    /// The remarks of the kinds `wanted`, each with its count.
    fn list(&self, wanted: impl Fn(Remark) -> bool) -> Vec<String> {
        let line = |text, count| format!("{text} ({count} {})", if count == 1 { "time" } else { "times" });
        self.0
            .iter()
            .filter(|((remark, _), _)| wanted(*remark))
            .map(|((_, text), count)| line(text, *count))
            .collect()
    }

    fn warnings(&self) -> Vec<String> {
        self.list(|remark| !remark.is_gap())
    }
}

/// An open trace, whose operations are read as the ranks ask for them.
pub struct Trace {
    options: Options,
    reader: Box<dyn Reader>,
    /// What remains to be applied of `options.compute_scale`.
    scale: f64,
    remarks: Remarks,
}

/// Opens a trace for replay.
pub fn open(options: &Options) -> Result<Trace> {
    if !(options.compute_scale >= 0.0 && options.compute_scale.is_finite()) {
        return Err(Error::key("workload.trace.compute_scale", "give a factor of 0 or more, such as 0.5"));
    }
    let reader = locate::open(options)?;
    let scale = if reader.format() == goal::NAME { 1.0 } else { options.compute_scale };
    Ok(Trace { options: options.clone(), reader, scale, remarks: Remarks::default() })
}

/// Reads a whole trace and counts what it holds.
pub fn info(options: &Options) -> Result<Info> {
    Ok(info::count(&mut *locate::open(options)?)?.0)
}

impl Trace {
    /// What was skipped or assumed so far.
    pub fn notes(&self) -> Notes {
        Notes {
            format: self.reader.format(),
            skipped: self.remarks.gaps(),
            warnings: self.remarks.warnings(),
        }
    }

    /// After a replay got stuck: what the trace itself lacks, if that is the cause. Reads it again.
    pub fn diagnose(&mut self) -> Option<Error> {
        let (info, remarks) =
            match locate::open(&self.options).and_then(|mut reader| info::count(&mut *reader)) {
                Ok(counted) => counted,
                Err(error) => return Some(error),
            };
        let mut causes = remarks.list(|remark| remark != Remark::Note);
        if self.reader.is_recording() && info.unmatched_receives > 0 {
            causes.push(format!("{} receives have no send", info.unmatched_receives));
        }
        if self.reader.is_recording() && info.unmatched_sends > 0 {
            causes.push(format!("{} sends have no receive", info.unmatched_sends));
        }
        let problem = format!(
            "the replay got stuck because the trace is incomplete; record it again with `hopsim trace record`. \
             What is missing:\n  {}",
            causes.join("\n  ")
        );
        (!causes.is_empty()).then(|| Error::file(&self.options.path, problem))
    }

    /// The error for a call that cannot be replayed, with whatever else this rank's next calls lack.
    #[cold]
    fn refuse(&mut self, rank: Rank, remark: Remark, text: Cow<'static, str>) -> Error {
        let place = self.reader.place(rank);
        let mut problem = match remark {
            Remark::Unmodelled => format!("rank {rank} calls {text}, which is not modelled; pass"),
            _ => format!(
                "the trace is incomplete, as the recording lost information: rank {rank} has {text}; \
                 record it again with `hopsim trace record`, or pass"
            ),
        };
        problem += " --skip-unmodelled to leave such calls out and count them";
        let mut others = Remarks::default();
        for _ in 0..1_000_000 {
            match self.reader.next(rank, None) {
                Ok(Call::Remark(remark, other)) if remark.is_gap() && other != text => {
                    others.add(remark, other)
                }
                Ok(Call::Op(Op::End)) | Err(_) => break,
                Ok(_) => {}
            }
        }
        others.list(Remark::is_gap).iter().for_each(|other| problem += &format!("\n  also later: {other}"));
        Error::input(problem).at(place)
    }
}

impl Program for Trace {
    fn ranks(&self) -> u32 {
        self.reader.comms().ranks()
    }

    fn next(&mut self, rank: Rank, status: &Status) -> Result<Op> {
        loop {
            return Ok(match self.reader.next(rank, Some(status))? {
                Call::Op(Op::Compute(_) | Op::Flops(_)) if self.scale == 0.0 => continue,
                Call::Op(Op::Flops(0.0)) => continue,
                Call::Op(Op::Flops(flops)) => Op::Flops(flops * self.scale),
                Call::Op(Op::Compute(time)) => match time.scaled(self.scale) {
                    Time::NEVER => return Err(Error::clock_overflow().at(self.reader.place(rank))),
                    time => Op::Compute(time),
                },
                Call::Op(Op::Background { time, request }) => {
                    Op::Background { time: time.scaled(self.scale), request }
                }
                Call::Op(op) => op,
                // Members agree on a communicator by exchanging their colours and keys.
                Call::NewComm(comm) => Op::Collective {
                    call: Collective { comm, ..Collective::world(Kind::Allgather, 8, 1) },
                    request: None,
                },
                Call::Remark(remark, text) if remark.is_gap() && !self.options.skip_unmodelled => {
                    return Err(self.refuse(rank, remark, text));
                }
                Call::Remark(remark, text) => {
                    self.remarks.add(remark, text);
                    continue;
                }
            });
        }
    }

    fn read_ahead(&self, ranks: &[Rank]) {
        self.reader.read_ahead(ranks);
    }

    fn members(&self, comm: CommId) -> Arc<[Rank]> {
        self.reader.comms().members(comm).list.clone()
    }

    fn place(&self, rank: Rank) -> Option<String> {
        Some(self.reader.place(rank))
    }

    /// From a sample of the ranks, so that asking stays cheap.
    fn progress(&self) -> Option<f64> {
        let sample = (0..self.ranks()).step_by(self.ranks().div_ceil(64) as usize);
        let count = sample.len();
        Some(sample.map(|rank| self.reader.progress(Rank(rank))).sum::<f64>() / count as f64)
    }
}
