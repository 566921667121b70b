//! Collective algorithms and the rules that choose among them.
//!
//! A [`Library`] picks an [`Algorithm`] as Open MPI or MPICH would, applies that library's fallbacks and
//! composes a few stages from shared shapes. A rank's next step follows from its position and a cursor,
//! so no schedule is stored.
//!
//! Every reduction counts as commutative, and no call is in place. Nonblocking collectives run the
//! algorithms of the blocking ones.

mod algorithm;
mod call;
mod catalogue;
mod compose;
mod library;
mod mpich;
mod open_mpi;
mod options;
mod placement;
mod plan;
mod primitives;
pub mod rules;
mod select;
mod step_builder;
mod usage;
mod version;

pub use algorithm::{Algorithm, collective_named, has_root};
pub use library::{Library, Schedule, UsedAlgorithm};
pub use options::{BenchmarkChoice, Flavour, Forced, Options, Selector};
pub use step_builder::{DataPart, Received, SentData, StepData};
pub use version::Version;
