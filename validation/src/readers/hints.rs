//! Hints: what the user says about a file. They fill in what the file leaves out, and may not contradict it.

use std::collections::{BTreeMap, BTreeSet};

use hopsim_sim::Size;
use hopsim_sim::program::Buffer;
use hopsim_workloads::benchmark::Name;
use serde::Serialize;
use serde_json::json;

use super::LineError;
use crate::measurement::{Experiment, Mapping, word};

/// How measurements were made, for files that do not say so themselves.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Hints {
    /// The nodes of the job.
    pub nodes: Option<u32>,
    /// The ranks on each.
    pub ranks_per_node: Option<u32>,
    /// How ranks were assigned to nodes.
    pub mapping: Option<Mapping>,
    /// Where the data lived.
    pub buffer: Option<Buffer>,
    /// What was run.
    pub benchmark: Option<Name>,
    /// The algorithm that the collectives were made to use.
    pub algorithm: Option<String>,
    /// Its segment size.
    pub segment: Option<Size>,
    /// The size of an element of the reductions and broadcasts.
    pub element: Option<Size>,
    /// Messages in flight in the bandwidth tests.
    pub window: Option<u32>,
}

impl Hints {
    /// The name and the value of each hint that is given.
    pub(super) fn given(&self) -> impl Iterator<Item = (String, String)> {
        let fields = json!(self).as_object().cloned().unwrap_or_default().into_iter();
        fields.map(|(name, value)| (name, word(value))).filter(|(_, value)| !value.is_empty())
    }
}

/// What a file says of the details of a measurement; `None` where it is silent.
#[derive(Clone, Default)]
pub(super) struct StatedDetails {
    pub buffer: Option<Buffer>,
    pub algorithm: Option<String>,
    pub segment: Option<Size>,
    pub window: Option<u32>,
}

/// The hints for one file, and what became of each. A hint is known by the name of its field.
pub(super) struct HintTracker<'a> {
    pub hints: &'a Hints,
    /// Whether the hints' nodes and ranks describe other files too, so that a test between two ranks may have
    /// used only a part of that job.
    pub job_is_shared: bool,
    /// The hints that decided something, or that agree with the file.
    pub applied: BTreeSet<&'static str>,
    /// The hints that decided something, here or in another file of the job.
    pub needed: BTreeSet<&'static str>,
    /// For each hint, the first line that contradicts it, and how.
    conflicts: BTreeMap<&'static str, LineError>,
}

impl<'a> HintTracker<'a> {
    pub fn new(hints: &'a Hints, job_is_shared: bool) -> HintTracker<'a> {
        let (applied, needed, conflicts) = Default::default();
        HintTracker { hints, job_is_shared, applied, needed, conflicts }
    }

    /// What `line` of the file has `stated`, or else what the hint `name` has `given`.
    pub fn resolve<T>(
        &mut self,
        name: &'static str,
        line: u64,
        stated: Option<T>,
        given: Option<T>,
    ) -> Option<T>
    where
        T: PartialEq + Serialize,
    {
        if stated.is_some() && given.is_some() && stated != given {
            self.contradict(name, line, || {
                let (what, stated, given) = (name.replace('_', " "), word(&stated), word(&given));
                format!("the file gives the {what} as {stated}, which contradicts `{name}={given}`")
            });
        } else if given.is_some() {
            self.applied.insert(name);
            self.needed.extend(stated.is_none().then_some(name));
        }
        stated.or(given)
    }

    /// Notes that `line` contradicts the hint `name`, and `how`.
    pub fn contradict(&mut self, name: &'static str, line: u64, how: impl FnOnce() -> String) {
        self.conflicts.entry(name).or_insert_with(|| (line, how()));
    }

    /// Fills in the details of `experiment` from the file or the hints, and leaves those that neither gives.
    /// A hint counts only for the benchmarks that have a use for it.
    pub fn complete(&mut self, experiment: &mut Experiment, stated: StatedDetails, line: u64) {
        let (hints, name) = (self.hints, experiment.benchmark);
        let suits = |buffer: &Buffer| matches!(buffer, Buffer::Pinned | Buffer::Pageable) == name.is_copy();
        let buffer = self.resolve("buffer", line, stated.buffer, hints.buffer.filter(suits));
        experiment.buffer = buffer.unwrap_or(experiment.buffer);
        let window =
            self.resolve("window", line, stated.window, hints.window.filter(|_| name.is_bandwidth()));
        experiment.window = window.or(experiment.window);

        let normalised = |name: &String| name.to_lowercase().replace('_', "-");
        let given = hints.algorithm.as_ref().filter(|_| experiment.is_collective()).map(normalised);
        if let Some(name) = self.resolve("algorithm", line, stated.algorithm.as_ref().map(normalised), given)
        {
            experiment.algorithm = name;
        }
        let segment = hints.segment.filter(|_| experiment.named_algorithm().is_some());
        experiment.segment = self.resolve("segment", line, stated.segment, segment);
    }

    /// The size of an element of `benchmark`, from the file or the hints.
    pub fn element(&mut self, benchmark: Name, stated: Option<Size>, line: u64) -> Option<Size> {
        self.resolve("element", line, stated, self.hints.element.filter(|_| benchmark.has_elements()))
    }

    /// A hint that the file contradicts is an error, unless another part of the file needs it, since no hint
    /// could single out that part. Gives a note for each such hint.
    pub fn check(&self) -> Result<Vec<LineError>, LineError> {
        let remedy = "correct the flag or the name after `@`, or give it only to the files that need it, as in \
                      FILE@2x16,device";
        let outcome = |(name, (line, how)): (&&str, &LineError)| match self.needed.contains(name) {
            true => Ok((*line, format!("{how}, so the file is followed here"))),
            false => Err((*line, format!("{how}; {remedy}"))),
        };
        self.conflicts.iter().map(outcome).collect()
    }
}
