//! What hopsim's ranks do: traces, collective algorithms, benchmarks and application models.
//!
//! A workload knows the network only as a [`Shape`](hopsim_sim::collective::Shape).

pub mod application;
pub mod benchmark;
pub mod collectives;
mod completion;
mod crew;
pub mod graph;
pub mod hybrid;
mod input;
pub mod model;
mod nodes;
pub mod tasks;
pub mod trace;
pub mod traffic;
