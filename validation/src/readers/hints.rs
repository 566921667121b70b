//! What the user says about a file. It decides what the file does not say, and may not contradict it.

use std::collections::{BTreeMap, BTreeSet};

use hopsim_sim::Size;
use hopsim_sim::program::Buffer;
use hopsim_workloads::benchmark::Name;
use serde::Serialize;

use super::Fault;
use crate::measurement::{Experiment, Mapping, word};

/// What the user says about a file.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// The nodes of the job.
    pub nodes: Option<u32>,
    /// The ranks on each.
    pub ranks_per_node: Option<u32>,
    /// Whether those two describe other files too, so that a test of two ranks used only a part of the job.
    pub job_is_shared: bool,
    /// How ranks were dealt to nodes.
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
    /// Each hint that is given: the name of its flag, and its value.
    pub fn given(&self) -> Vec<(&'static str, String)> {
        let all = [
            ("nodes", word(self.nodes)),
            ("ranks-per-node", word(self.ranks_per_node)),
            ("mapping", word(self.mapping)),
            ("buffer", word(self.buffer)),
            ("benchmark", word(self.benchmark)),
            ("algorithm", word(&self.algorithm)),
            ("segment", word(self.segment)),
            ("element", word(self.element)),
            ("window", word(self.window)),
        ];
        all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }
}

/// What a file says of the details of a measurement; `None` where it is silent.
#[derive(Clone, Default)]
pub(super) struct Stated {
    pub buffer: Option<Buffer>,
    pub algorithm: Option<String>,
    pub segment: Option<Size>,
    pub window: Option<u32>,
}

/// The hints for one file, and what became of each.
pub(super) struct Flags<'a> {
    pub hints: &'a Hints,
    /// The flags that decided something, or that agree with the file.
    pub applied: BTreeSet<&'static str>,
    /// The flags that decided something, here or in another file of the job.
    needed: BTreeSet<&'static str>,
    /// For each flag, the first line that contradicts it, and how.
    conflicts: BTreeMap<&'static str, Fault>,
}

impl<'a> Flags<'a> {
    pub fn new(hints: &'a Hints) -> Flags<'a> {
        Flags { hints, applied: BTreeSet::new(), needed: BTreeSet::new(), conflicts: BTreeMap::new() }
    }

    /// What `line` of the file states, else what `flag` gives.
    pub fn settle<T>(
        &mut self,
        flag: &'static str,
        line: u64,
        stated: Option<T>,
        given: Option<T>,
    ) -> Option<T>
    where
        T: PartialEq + Serialize,
    {
        match (&stated, &given) {
            (_, None) => {}
            (None, Some(_)) => {
                self.needed.insert(flag);
                self.applied.insert(flag);
            }
            (Some(stated), Some(given)) if stated == given => {
                self.applied.insert(flag);
            }
            (Some(stated), Some(given)) => self.contradict(flag, line, false, || {
                let key = flag.replace('-', " ");
                format!(
                    "the file gives the {key} as {}, which contradicts --{flag} {}",
                    word(stated),
                    word(given)
                )
            }),
        }
        stated.or(given)
    }

    /// Notes that `line` contradicts `flag`, which another file may be known to need.
    pub fn contradict(
        &mut self,
        flag: &'static str,
        line: u64,
        is_needed: bool,
        how: impl FnOnce() -> String,
    ) {
        self.needed.extend(is_needed.then_some(flag));
        self.conflicts.entry(flag).or_insert_with(|| (line, how()));
    }

    /// Fills in the details of `experiment` from the file or the flags, and leaves those that neither gives.
    /// A flag counts only for the benchmarks that have a use for it.
    pub fn complete(&mut self, experiment: &mut Experiment, stated: Stated, line: u64) {
        let (hints, name) = (self.hints, experiment.benchmark);
        let suits = |buffer: &Buffer| matches!(buffer, Buffer::Pinned | Buffer::Pageable) == name.is_copy();
        let buffer = self.settle("buffer", line, stated.buffer, hints.buffer.filter(suits));
        experiment.buffer = buffer.unwrap_or(experiment.buffer);
        let window = self.settle("window", line, stated.window, hints.window.filter(|_| name.is_bandwidth()));
        experiment.window = window.or(experiment.window);

        let spelt = |name: &String| name.to_lowercase().replace('_', "-");
        let given = hints.algorithm.as_ref().filter(|_| experiment.is_collective());
        if let Some(name) =
            self.settle("algorithm", line, stated.algorithm.as_ref().map(spelt), given.map(spelt))
        {
            experiment.algorithm = name;
        }
        let segment = hints.segment.filter(|_| experiment.named_algorithm().is_some());
        experiment.segment = self.settle("segment", line, stated.segment, segment);
    }

    /// The size of an element of `benchmark`, from the file or the flag.
    pub fn element(&mut self, benchmark: Name, stated: Option<Size>, line: u64) -> Option<Size> {
        self.settle("element", line, stated, self.hints.element.filter(|_| benchmark.has_elements()))
    }

    /// A flag that the file contradicts is an error, unless another part of the file needs it: no flag
    /// could single out that part. Gives a note for each such flag.
    pub fn check(&self) -> Result<Vec<Fault>, Fault> {
        let judge = |(flag, (line, how)): (&&str, &Fault)| match self.needed.contains(flag) {
            true => Ok((*line, format!("{how}, so the file is followed here"))),
            false => Err((
                *line,
                format!(
                    "{how}; correct the flag or the name after `@`, or give it only to the files that need \
                     it, as in FILE@2x16,device"
                ),
            )),
        };
        self.conflicts.iter().map(judge).collect()
    }
}
