//! How a long simulation shows its progress, and how it is stopped.

use crate::{Error, Result, Time};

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

impl Progress {
    /// The error of a run that stops here for `reason`.
    pub fn stopped(self, reason: &str) -> Error {
        let done = self
            .done
            .filter(|done| *done < 0.99)
            .map_or(String::new(), |done| format!(", about {:.1}% of the work", done * 100.0));
        Error::unfinished(format!("incomplete: stopped after {} events{done}, because {reason}", self.events))
    }
}

/// Called every thousand events or so. An error stops the simulation and becomes its result.
pub type Watch<'a> = &'a mut dyn FnMut(Progress) -> Result<()>;
