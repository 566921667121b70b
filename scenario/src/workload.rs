//! The `workload` section, and what each kind of workload adds to a result.

use hopsim_sim::program::Program;
use hopsim_sim::{Error, Outcome};
use hopsim_workloads::benchmark::{self, Benchmark};
use hopsim_workloads::trace::{self, Trace};
use hopsim_workloads::traffic;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::RunResult;

/// What the ranks do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Workload {
    /// A recorded MPI program.
    Trace(trace::Options),
    /// A point-to-point test, a copy or a collective.
    Benchmark(benchmark::Options),
    /// Open-loop packets, without MPI.
    Traffic(traffic::Options),
}

impl Workload {
    /// What it is, in a few words.
    pub fn describe(&self) -> String {
        match self {
            Workload::Trace(trace) => format!("trace {}", trace.path.display()),
            Workload::Benchmark(benchmark) => match benchmark.size.0[..] {
                [size] => format!("{} of {size:.4}", benchmark.name.as_str()),
                _ => format!("{} at {} sizes", benchmark.name.as_str(), benchmark.size.0.len()),
            },
            Workload::Traffic(traffic) => format!("{} traffic", traffic.pattern.name()),
        }
    }
}

/// A program that has something of its own to say about its run.
pub trait Job: Program {
    /// Adds that to the result.
    fn conclude(&mut self, outcome: &Outcome, result: &mut RunResult);

    /// After a deadlock: what is wrong with the input, if that is the cause.
    fn diagnose(&mut self) -> Option<Error> {
        None
    }
}

impl Job for Trace {
    fn conclude(&mut self, _: &Outcome, result: &mut RunResult) {
        let notes = self.notes();
        result.workload = format!("{} {}", notes.format, result.workload);
        result.warnings.extend(notes.warnings);
        result.skipped = notes.skipped;
    }

    fn diagnose(&mut self) -> Option<Error> {
        Trace::diagnose(self)
    }
}

impl Job for Benchmark {
    fn conclude(&mut self, _: &Outcome, result: &mut RunResult) {
        result.benchmark = Some(self.figure());
        result.sizes.push(self.figure());
    }
}
