//! The end of a program's run. A program runs once, and has results only when all its ranks have ended.

use hopsim_sim::program::Op;
use hopsim_sim::{Error, Result, Time};

/// Counts the ranks that have ended.
pub struct Completion {
    running: u32,
    /// When the latest of them ended.
    latest: Time,
}

impl Completion {
    pub fn new(ranks: u32) -> Completion {
        Completion { running: ranks, latest: Time::ZERO }
    }

    /// Ends a rank. More ends than ranks mean that the program has been given to a second run.
    pub fn end_rank(&mut self, now: Time) -> Result<Op> {
        let ran_before =
            || Error::input("this program has already run; build or open it again for another run");
        self.running = self.running.checked_sub(1).ok_or_else(ran_before)?;
        self.latest = self.latest.max(now);
        Ok(Op::End)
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
