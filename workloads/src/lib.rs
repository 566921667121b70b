//! What hopsim's ranks do: traces, collective algorithms, benchmarks and application models.
//!
//! A workload knows the machine only as a [`Shape`](hopsim_sim::collective::Shape).

pub mod benchmark;
pub mod collectives;
pub mod trace;
pub mod traffic;
