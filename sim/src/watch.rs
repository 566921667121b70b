//! How a long simulation shows that it is alive, and how it is stopped.

use crate::{Result, Time};

/// Where a simulation stands.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// Simulated time.
    pub now: Time,
    /// The events handled.
    pub events: u64,
    /// The share that is done, from 0 to 1, if the workload knows it.
    pub done: Option<f64>,
}

/// Called every few thousand events. An error stops the simulation and becomes its result.
pub type Watch<'a> = &'a mut dyn FnMut(Progress) -> Result<()>;
