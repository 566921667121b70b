//! Calibration, validation, performance guidelines and tuning for hopsim.

pub mod guidelines;
pub mod tune;
