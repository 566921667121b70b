//! Dynamic tasks, after OpenTS: a call spawns a task and returns a future for its value.
//!
//! A task computes, spawns its children, and is suspended until their values are ready. It then joins them
//! into its own value. A child may take the values of earlier siblings as arguments, and cannot start without
//! them. Only tasks that have not started move between ranks. The runtime has a core of its own, and costs
//! nothing but its messages.
//!
//! Tasks are not tied to ranks and appear as the run goes on, so they do not use [`crate::graph`].

mod file;
mod runtime;
mod stealing;
mod tree;

use std::path::PathBuf;

use hopsim_sim::{Result, Size, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

pub use self::runtime::Runtime;
use self::tree::Tree;
use crate::model::{JobContext, Keys, MAX_THREADS};

const KEYS: Keys = Keys("tasks");

/// Tasks that spawn tasks, balanced by work stealing.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tasks {
    /// A file that lists the tasks, in place of `tree`.
    pub path: Option<PathBuf>,
    /// The generator of the tasks. Default: its own defaults, unless there is a `path`.
    pub tree: Option<Generator>,
    /// The threads of each rank that run tasks. Default 1.
    #[default(1)]
    pub threads: u32,
    /// How many ranks, chosen at random, an idle rank asks before it turns to its lifelines. Default 2.
    #[default(2)]
    pub attempts: u32,
}

/// A tree of tasks, drawn from the scenario's seed.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "TaskTree")]
pub struct Generator {
    /// How many tasks there are. Default 10,000.
    #[default(10_000)]
    pub count: u32,
    /// The most children of one task. Default 2.
    #[default(2)]
    pub fanout: u32,
    /// How a task divides its descendants among its children. Default `random`.
    pub split: Split,
    /// The mean time of a task on a CPU thread, before it spawns. Default 1ms.
    #[default(Time::from_nanos(1_000_000))]
    pub cpu: Time,
    /// The mean time of the same work on a GPU. Default: tasks have no GPU version.
    pub gpu: Option<Time>,
    /// The standard deviation of the logarithm of those times: 0 is constant, 2 has a long tail. Default 0.
    pub sigma: f64,
    /// The CPU time that a task with children takes once their values are ready. Default 0.
    pub join: Time,
    /// The arguments of a task. Default 64B.
    #[default(Size(64))]
    pub input: Size,
    /// Its value. Default 8B.
    #[default(Size(8))]
    pub output: Size,
}

/// How a task divides its descendants among its children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Split {
    /// Evenly.
    Even,
    /// At random points, as quicksort does.
    #[default]
    Random,
}

impl Tasks {
    /// Checks the keys, reads or generates the tasks, and builds the program that runs them.
    pub fn build(&self, context: &JobContext) -> Result<Runtime> {
        let nodes = context.nodes_for_offload("a task")?;
        KEYS.within("threads", self.threads, 1..=MAX_THREADS)?;
        KEYS.within("attempts", self.attempts, 0..=100)?;
        let tree = match (&self.path, &self.tree) {
            (Some(_), Some(_)) => {
                return KEYS.refuse("tree", "tasks come from `path` or from `tree`; leave one out");
            }
            (Some(path), None) => file::read(path)?,
            (None, generator) => Tree::generate(&generator.clone().unwrap_or_default(), context.seed)?,
        };
        Ok(Runtime::new(tree, self, context, &nodes))
    }
}
