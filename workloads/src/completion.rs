//! The start and end of a program's run. A program runs once, and has results only when all its ranks have ended.

use hopsim_sim::program::Op;
use hopsim_sim::{Error, Result, Time};

/// Counts the ranks that have ended.
pub struct Completion {
    has_started: bool,
    running: u32,
    /// When the latest of them ended.
    latest: Time,
}

impl Completion {
    pub fn new(ranks: u32) -> Completion {
        Completion { has_started: false, running: ranks, latest: Time::ZERO }
    }

    /// Refuses a second run, which would only go on from where the first ended or was stopped.
    pub fn start(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.has_started, true) {
            return Err(Error::input("this program has already run; build or open it again for another run"));
        }
        Ok(())
    }

    pub fn end_rank(&mut self, now: Time) -> Op {
        (self.running, self.latest) = (self.running.saturating_sub(1), self.latest.max(now));
        Op::End
    }

    /// The length of the run in seconds, or an error if some rank has not ended.
    pub fn secs(&self) -> Result<f64> {
        if self.running > 0 {
            return Err(Error::input("this program has no results yet; run it to its end first"));
        }
        Ok(self.latest.secs())
    }

    pub fn is_complete(&self) -> bool {
        self.running == 0
    }
}
