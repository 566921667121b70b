//! What the models of programs share: where they run and what they report.

use std::fmt::Display;
use std::ops::RangeInclusive;

use hopsim_sim::collective::Shape;
use hopsim_sim::program::{Buffer, MAX_RANKS};
use hopsim_sim::spec::Host;
use hopsim_sim::{Error, FlopRate, Result, Size, Time};

use serde::Serialize;

use crate::nodes::NodeGroups;

/// The most threads of one rank.
pub(crate) const MAX_THREADS: u32 = 4096;

/// Where a workload is to run.
#[derive(Clone, Copy)]
pub struct JobContext<'a> {
    /// The node of each of its ranks.
    pub shape: &'a Shape,
    /// What the nodes are like.
    pub host: &'a Host,
    /// Where its data lives.
    pub buffer: Buffer,
    /// What its random choices are keyed on.
    pub seed: u64,
}

impl JobContext<'_> {
    /// The number of ranks.
    pub fn ranks(&self) -> u32 {
        self.shape.node_of.len() as u32
    }

    /// The ranks grouped by node, for a model that copies to and from GPUs itself. Such a model needs its
    /// buffers on the host; `what` names it in the error.
    pub(crate) fn nodes_for_offload(&self, what: &str) -> Result<NodeGroups> {
        checked_ranks(self.ranks())?;
        if self.buffer != Buffer::Host {
            return Err(Error::key(
                "buffer",
                format!("{what} makes its own copies to and from GPUs; leave this out"),
            ));
        }
        Ok(NodeGroups::new(self.shape.node_of.iter().copied()))
    }

    /// The speed of a GPU or of a core, which the machine must state.
    pub(crate) fn flop_rate(&self, on_gpu: bool) -> Result<FlopRate> {
        let (rate, key, example) = match on_gpu {
            true => (self.host.gpu.flop_rate, "machine.gpu.flop_rate", "5Tflop/s"),
            false => (self.host.node.flop_rate, "machine.node.flop_rate", "10Gflop/s"),
        };
        let problem = "the workload gives its work in flops";
        rate.ok_or_else(|| Error::key(key, format!("{problem}; set this key, for example to {example}")))
    }
}

/// Refuses a number of ranks on which no program can run.
pub(crate) fn checked_ranks(ranks: u32) -> Result<u32> {
    let problem = || Error::key("ranks", format!("{ranks} is out of range; give 1 to {MAX_RANKS}"));
    (1..=MAX_RANKS).contains(&ranks.into()).then_some(ranks).ok_or_else(problem)
}

/// One of a model's own results.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Metric {
    /// Its key in JSON.
    #[serde(skip)]
    pub name: &'static str,
    /// In `unit`, without a prefix.
    pub value: f64,
    /// Such as `s` or `flop/s`; empty for counts and ratios.
    pub unit: &'static str,
}

impl Metric {
    pub(crate) fn new(name: &'static str, value: f64, unit: &'static str) -> Metric {
        Metric { name, value, unit }
    }
}

/// What a model says about its run.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// What ran, with the defaults filled in.
    pub description: String,
    /// Its own results. A rate is not finite if the run took no time.
    pub metrics: Vec<Metric>,
    /// How long each rank had a thread or GPU at work, if it computes beside its main thread.
    pub busy: Vec<Time>,
}

/// Checks the keys of the workload with this name.
#[derive(Clone, Copy)]
pub(crate) struct Keys(pub &'static str);

impl Keys {
    /// The most that a model sends or copies at once: 1 PiB, which keeps sums of sizes in range.
    const MAX_BYTES: u64 = 1 << 50;

    pub fn refuse<T>(self, key: &str, message: impl Into<String>) -> Result<T> {
        Err(Error::key(format!("workload.{}.{key}", self.0), message))
    }

    pub fn within<T: PartialOrd + Display>(self, key: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
        if range.contains(&value) {
            return Ok(value);
        }
        self.refuse(key, format!("{value} is out of range; give {} to {}", range.start(), range.end()))
    }

    /// A number of repetitions or items.
    pub fn count(self, key: &str, value: u32) -> Result<u32> {
        self.within(key, value, 1..=100_000_000)
    }

    pub fn flops(self, key: &str, value: f64) -> Result<f64> {
        if (0.0..=1e24).contains(&value) {
            return Ok(value);
        }
        self.refuse(key, format!("{value:e} flops are out of range; give 0 to 1e24"))
    }

    /// A size that follows from `key`.
    pub fn bytes(self, key: &str, bytes: f64) -> Result<u64> {
        if bytes <= Keys::MAX_BYTES as f64 {
            return Ok(bytes as u64);
        }
        self.refuse(key, format!("it comes to more than {} of data; give less", Size(Keys::MAX_BYTES)))
    }
}
