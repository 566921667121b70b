//! Recorded MPI programs: reading, summarising, converting and replaying them.
//!
//! Each format is read into the same calls. All but GOAL, which is a graph, are streamed: a rank
//! holds a bounded buffer however long the trace is, and no file stays open.

mod check;
mod comms;
mod diagnosis;
mod dumpi;
mod goal;
mod hop;
mod info;
mod locate;
mod named;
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

use hopsim_sim::program::{Op, Program, Status};
use hopsim_sim::{CommId, Error, Rank, Result, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use check::{FaultKind, Repairs, announces_guess};
pub use hop::convert;
pub use info::{Info, SizeClass, Traffic};
pub use locate::inputs;
use reader::{Call, Purpose, Reader, Remark, new_comm};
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

/// What a reader has to say about a trace, beside its operations.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Notes {
    /// The name of the format.
    pub format: &'static str,
    /// How often each call that is not modelled was skipped.
    pub skipped: BTreeMap<String, u64>,
    /// What the recording lost or the reader assumed.
    pub warnings: Vec<String>,
    /// What the format cannot show, whether or not the program did it.
    pub limits: Option<&'static str>,
    /// The keys that were set and had no effect, each with the reason.
    pub unused: Vec<(&'static str, String)>,
}

/// How often each remark was made.
#[derive(Default)]
struct Remarks(BTreeMap<(Remark, Cow<'static, str>), u64>);

impl Remarks {
    /// A file's own remarks could all differ, so only this many kinds are told apart.
    const MAX_KINDS: usize = 200;

    fn add(&mut self, remark: Remark, text: Cow<'static, str>) {
        self.add_times(remark, text, 1);
    }

    fn has(&self, note: &'static str) -> bool {
        self.0.contains_key(&(Remark::Note, note.into()))
    }

    fn add_times(&mut self, remark: Remark, text: Cow<'static, str>, times: u64) {
        let mut key = (remark, text);
        if self.0.len() >= Remarks::MAX_KINDS && !self.0.contains_key(&key) {
            key.1 = "others".into();
        }
        *self.0.entry(key).or_default() += times;
    }

    /// Whether a gap could be the receive of a message or a member's collective. One-sided calls and I/O cannot.
    fn could_hide_a_partner(&self) -> bool {
        const APART: [&str; 7] =
            ["put", "get", "accumulate", "fetch_and_op", "compare_and_swap", "win", "file_"];
        let is_apart = |name: &str| APART.iter().any(|part| name.to_ascii_lowercase().contains(part));
        self.0.keys().any(|(remark, text)| {
            *remark == Remark::Lost || (*remark == Remark::Unmodelled && !is_apart(text))
        })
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
            .filter(|((remark, text), _)| wanted(*remark) && text != simgrid::LIMITS)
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
    computes: bool,
    /// How many collectives each rank has called. Empty unless losses are skipped.
    collectives: Vec<u64>,
    /// Looked for at the first guess that is skipped.
    repairs: Option<Repairs>,
}

/// Opens a trace for replay.
pub fn open(options: &Options) -> Result<Trace> {
    if !(options.compute_scale >= 0.0 && options.compute_scale.is_finite()) {
        return Err(Error::key("workload.trace.compute_scale", "give a factor of 0 or more, such as 0.5"));
    }
    let reader = locate::open(options)?;
    let scale = if reader.format() == goal::NAME { 1.0 } else { options.compute_scale };
    let collectives = vec![0; if options.skip_unmodelled { reader.comms().ranks() as usize } else { 0 }];
    let (remarks, computes, repairs) = Default::default();
    let mut trace =
        Trace { options: options.clone(), reader, scale, remarks, computes, collectives, repairs };
    if options.skip_unmodelled && trace.reader.is_early_conversion() {
        trace.skip_unmarked_losses()?;
    }
    Ok(trace)
}

/// Reads a whole trace and counts what it holds.
pub fn info(options: &Options) -> Result<Info> {
    info::count(&mut *locate::open(options)?)?.conclude(options)
}

/// Why a dialect that was stated has no effect, if so.
fn unused_dialect(options: &Options, format: &str) -> Option<String> {
    (options.dialect.is_some() && format != simgrid::NAME)
        .then(|| format!("only SimGrid traces have one, and this is {format}"))
}

impl Trace {
    /// What was skipped or assumed so far.
    pub fn notes(&self) -> Notes {
        let (format, skipped, options) = (self.reader.format(), self.remarks.gaps(), &self.options);
        // A graph scales its own compute, and hands over none at a scale of 0.
        let computes = self.computes || (format == goal::NAME && options.compute_scale == 0.0);
        let reasons = [
            ("workload.trace.dialect", unused_dialect(options, format)),
            (
                "workload.trace.compute_scale",
                (options.compute_scale != 1.0 && !computes).then(|| "the trace has no compute".into()),
            ),
            (
                "workload.trace.skip_unmodelled",
                (options.skip_unmodelled && skipped.is_empty())
                    .then(|| "the trace has nothing to skip".into()),
            ),
        ];
        let unused = reasons.into_iter().filter_map(|(key, reason)| Some((key, reason?))).collect();
        let limits = self.remarks.has(simgrid::LIMITS).then_some(simgrid::LIMITS);
        Notes { format, skipped, warnings: self.remarks.warnings(), limits, unused }
    }

    fn find_repairs(&mut self) -> Result<()> {
        if self.repairs.is_none() {
            let unmarked = self.repairs.insert(Repairs::find(&self.options)?).unmarked;
            if unmarked > 0 {
                self.remarks.add_times(Remark::Lost, "a size that hopsim 0.1.0 guessed".into(), unmarked);
            }
        }
        Ok(())
    }

    /// Finds the losses of an [early conversion](Reader::is_early_conversion) by the calls that do not fit.
    fn skip_unmarked_losses(&mut self) -> Result<()> {
        let fault = info::count(&mut *locate::open(&self.options)?)?.sums.fault(&self.options, None)?;
        if fault.is_some_and(|fault| fault.kind == FaultKind::Leftover) {
            self.remarks.add(Remark::Lost, "calls whose partners hopsim 0.1.0 left out".into());
        }
        self.find_repairs()
    }

    /// Follows a call that is no operation, and returns the one that it stands for, if any.
    #[cold]
    fn follow(&mut self, rank: Rank, call: Call) -> Result<Option<Op>> {
        match call {
            Call::NewComm(comm) => return Ok(Some(Op::Collective { call: new_comm(comm), request: None })),
            Call::Remark(remark, text) if remark.is_gap() && !self.options.skip_unmodelled => {
                return Err(self.refuse(rank, remark, text));
            }
            Call::Remark(remark, text) => {
                if self.options.skip_unmodelled && announces_guess(&text) {
                    self.find_repairs()?;
                }
                self.remarks.add(remark, text)
            }
            Call::Op(_) | Call::RequestName(_) | Call::WaitAll => {}
        }
        Ok(None)
    }

    /// Applies the compute scale; false if that drops the operation.
    #[inline(never)]
    fn rescale(&self, rank: Rank, op: &mut Op) -> Result<bool> {
        match op {
            Op::Compute(_) | Op::Flops(_) if self.scale == 0.0 => return Ok(false),
            Op::Flops(flops) => *flops *= self.scale,
            Op::Compute(time) | Op::Background { time, .. } => *time = time.scaled(self.scale),
            _ => {}
        }
        if *op == Op::Compute(Time::NEVER) {
            Err(Error::clock_overflow().at(self.reader.place(rank)))
        } else {
            Ok(true)
        }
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
        problem += " `workload.trace.skip_unmodelled=true` to leave such calls out and count them";
        let mut others = Remarks::default();
        for _ in 0..1_000_000 {
            match self.reader.next(rank, Purpose::Count) {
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

    /// Scales compute and repairs a collective's sizes. False if the operation is to be dropped.
    #[inline]
    fn adjust(&mut self, rank: Rank, op: &mut Op) -> Result<bool> {
        if matches!(op, Op::Compute(_) | Op::Flops(_) | Op::Background { .. }) {
            self.computes = true;
            return Ok(!matches!(op, Op::Flops(0.0)) && (self.scale == 1.0 || self.rescale(rank, op)?));
        }
        if let Op::Collective { call, .. } = op
            && let Some(earlier) = self.collectives.get_mut(rank.index())
        {
            self.repairs.iter().for_each(|repairs| repairs.apply((rank, *earlier), call));
            *earlier += 1;
        }
        Ok(true)
    }
}

impl Program for Trace {
    fn ranks(&self) -> u32 {
        self.reader.comms().ranks()
    }

    fn next(&mut self, rank: Rank, status: &Status) -> Result<Op> {
        loop {
            // An operation stays where the reader wrote it: copying it stalls the processor.
            let mut call = self.reader.next(rank, Purpose::Replay(status));
            if !matches!(call, Ok(Call::Op(_))) {
                let Some(op) = self.follow(rank, call?)? else { continue };
                call = Ok(Call::Op(op));
            }
            if let Ok(Call::Op(op)) = &mut call
                && self.adjust(rank, op)?
                && let Ok(Call::Op(op)) = call
            {
                return Ok(op);
            }
        }
    }

    fn prefetch(&self, ranks: &[Rank]) {
        self.reader.prefetch(ranks);
    }

    fn members(&self, comm: CommId) -> Arc<[Rank]> {
        self.reader.comms().members(comm).list.clone()
    }

    fn place(&self, rank: Rank) -> Option<String> {
        Some(self.reader.place(rank))
    }

    fn diagnose_failure(&mut self, failure: Error, rank: Rank) -> Error {
        diagnosis::cause(&self.options, &failure, rank)
            .map_or_else(|unreadable| unreadable, |cause| cause.unwrap_or(failure))
    }

    fn has_skipped_calls(&self, _: Rank) -> bool {
        self.remarks.could_hide_a_partner()
    }

    /// From a sample of the ranks, so that asking stays cheap.
    fn progress(&self) -> Option<f64> {
        let sample = (0..self.ranks()).step_by(self.ranks().div_ceil(64) as usize);
        let count = sample.len();
        Some(sample.map(|rank| self.reader.progress(Rank(rank))).sum::<f64>() / count as f64)
    }
}
