//! Calibration, validation, performance guidelines and tuning for hopsim.
//!
//! [`readers`] turn benchmark output into [`measurement::Row`]s, [`calibrate`] fits a machine to them,
//! and [`score`] compares a machine with them. [`sets`] holds the measurements that ship with hopsim.

pub mod calibrate;
pub mod findings;
pub mod guidelines;
pub mod measurement;
pub mod readers;
mod replay;
pub mod score;
pub mod sets;
pub mod simulated;
pub mod tune;

/// Hears what share of some long work is done, from any thread, and can stop it with an error.
pub type Watch<'a> = &'a (dyn Fn(f64) -> hopsim_sim::Result<()> + Sync);
