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
//! draft.assign("machine.link.bandwidth=2GB/s")?;
//! let result = hopsim_scenario::run(&draft.scenario()?)?;
//! assert_eq!(result.benchmark.unwrap().value, 1.5);
//! # Ok::<(), hopsim_scenario::Error>(())
//! ```
//!
//! A [`ScenarioBuilder`] holds YAML and overrides, a [`Scenario`] the checked values, a [`Platform`] the built
//! machine with its ranks placed, and a [`Run`] that with its workload.

mod document;
pub mod explain;
mod grouping;
mod inputs;
mod jobs;
pub mod key_path;
mod machine;
mod placement;
mod platform;
pub mod presets;
mod result;
mod run;
mod schema;
pub mod seeds;
mod settings;
pub mod sweep;
pub mod traffic;
mod version;
mod workload;

pub use document::{Merged, ScenarioBuilder, to_yaml};
pub use grouping::grouped;
pub use hopsim_sim::{Error, ErrorKind, Place, Result};
pub use inputs::files_behind;
pub use jobs::{JobOptions, JobResult};
pub use machine::{Allocation, LogGp, Machine};
pub use placement::{Placement, SubTorus};
pub use platform::{Costs, Platform, PlatformBuilder, RunOptions};
pub use result::RunResult;
pub use run::{Run, run};
pub use schema::{Limits, Scenario, json_schema};
pub use settings::{Settings, Unused};
pub use version::{FORMAT_VERSION, VERSION, versioned};
pub use workload::{Job, Opened, Workload};
