//! hopsim as a library: read a scenario, change it, run it.
//!
//! ```
//! use hopsim_scenario::ScenarioBuilder;
//!
//! let text = "
//! machine:
//!   topology: {star: {nodes: 2}}
//!   link: {bandwidth: 1GB/s, latency: 500ns}
//! workload:
//!   benchmark: {name: pingpong, size: 1000}
//! ";
//! let mut draft = ScenarioBuilder::parse(text, "pingpong.yaml".as_ref())?;
//! draft.assign("machine.link.bandwidth=2GB/s", "a faster link")?;
//! let result = hopsim_scenario::run(&draft.scenario()?)?;
//! assert_eq!(result.benchmark.unwrap().value, 1.5);
//! # Ok::<(), hopsim_scenario::Error>(())
//! ```
//!
//! A [`ScenarioBuilder`] holds YAML and overrides, a [`Scenario`] the checked values, a [`Platform`] the built
//! machine with its ranks placed, and a [`Run`] that with its workload.

pub mod catalogue;
mod document;
pub mod explain;
mod grouping;
mod inputs;
mod jobs;
pub mod key_path;
mod machine;
mod observer;
mod placement;
mod platform;
pub mod presets;
mod result;
mod run;
pub mod schedule;
mod schema;
pub mod seeds;
mod settings;
pub mod sweep;
pub mod topology;
pub mod trace;
pub mod traffic;
mod version;
mod workload;

pub use document::{FILE_VERSION, Merged, ScenarioBuilder, to_yaml};
pub use grouping::grouped;
pub use hopsim_sim::{Error, ErrorKind, Place, Progress, Result};
pub use inputs::files_behind;
pub use jobs::{JobOptions, JobResult};
pub use machine::{Allocation, LogGp, Machine};
pub use observer::Observer;
pub use placement::{Placement, SubTorus};
pub use platform::{Costs, Platform, PlatformBuilder, Recording};
pub use result::{RankTimes, RunResult};
pub use run::{RunOptions, TIME_IS_UP, check, run, run_with};
pub use schema::{Limits, Scenario, json_schema};
pub use settings::{Settings, Unused};
pub use version::{FORMAT_VERSION, VERSION, versioned};
pub use workload::Workload;

impl Merged {
    /// Calls a command, such as [`run`], with the checked scenario. An error that names a key gains
    /// the file and line, or the override, that set it.
    pub fn with_scenario<T>(&self, command: impl FnOnce(&Scenario) -> Result<T>) -> Result<T> {
        command(&self.scenario()?).map_err(|error| self.locate(error))
    }
}
