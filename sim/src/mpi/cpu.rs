//! Booking work on a rank's CPU, with noise, and what happens to library work while the rank computes.

use super::{Activity, Chore, Engine};
use crate::cause::{Cause, Ledger, Stamp};
use crate::random::mix;
use crate::spec::ProgressMode;
use crate::{Rank, Rate, Result, Time};

impl<L: Ledger> Engine<'_, L> {
    #[inline]
    pub(super) fn is_computing(&self, rank: Rank) -> bool {
        self.ranks[rank.index()].activity == Activity::Computing
    }

    /// Whether the library can work for `rank` now.
    #[inline]
    pub(super) fn can_progress(&self, rank: Rank) -> bool {
        !self.is_computing(rank)
            || (self.host.mpi.progress == ProgressMode::Background && !self.host.nic.cpu_driven)
    }

    /// The clock on which the library works for `rank`.
    #[inline]
    pub(super) fn clock(&mut self, rank: Rank) -> &mut Stamp<L> {
        self.ranks[rank.index()].clock(&mut self.rares)
    }

    /// Books library work.
    #[inline(always)]
    pub(super) fn work(&mut self, rank: Rank, cause: Cause, time: Time) {
        self.nodes.usage.note_work(cause);
        if time > Time::ZERO {
            self.book(rank, cause, time);
        }
    }

    /// Books library work on `bytes` of data, if there are any.
    #[inline(always)]
    pub(super) fn work_at(&mut self, rank: Rank, cause: Cause, rate: Rate, bytes: u64) {
        if bytes > 0 {
            self.work(rank, cause, rate.time_for(bytes));
        }
    }

    #[inline]
    fn book(&mut self, rank: Rank, cause: Cause, time: Time) {
        self.clock(rank).spend(cause, time);
        if self.host.noise.os.duration > Time::ZERO {
            self.book_noise(rank, time);
        }
    }

    #[inline(never)]
    fn book_noise(&mut self, rank: Rank, time: Time) {
        let noise = self.noise_during(rank, time);
        self.clock(rank).spend(Cause::Noise, noise);
    }

    /// Books the program's own work, during which it is outside the library.
    pub(super) fn compute(&mut self, rank: Rank, time: Time) {
        let noise = self.noise_during(rank, time);
        let process = &mut self.ranks[rank.index()];
        process.activity = Activity::Computing;
        process.cpu.spend(Cause::Compute, time);
        process.cpu.spend(Cause::Noise, noise);
        self.nodes.usage.note_work(Cause::Compute);
        self.count_compute(rank, time + noise);
    }

    pub(super) fn count_compute(&mut self, rank: Rank, time: Time) {
        self.outcome.compute.resize(self.ranks.len(), Time::ZERO);
        self.outcome.compute[rank.index()] += time;
    }

    /// Lets the library's clock catch up with the transfer that has just ended.
    #[inline]
    pub(super) fn hear(&mut self, rank: Rank) {
        if self.can_progress(rank) {
            let clock = self.ranks[rank.index()].clock(&mut self.rares);
            let idle = self.nodes.stamp.time - clock.time;
            if clock.wait_for(&self.nodes.stamp) && self.host.noise.os.duration > Time::ZERO {
                let rest = self.host.noise.os.on_waking(idle, self.noise_bits(rank));
                self.clock(rank).spend(Cause::Noise, rest);
            }
        }
    }

    /// Enters an MPI call, and does the work that has waited for one.
    #[inline]
    pub(super) fn enter_library(&mut self, rank: Rank) -> Result<()> {
        let process = &mut self.ranks[rank.index()];
        if std::mem::replace(&mut process.activity, Activity::Calling) != Activity::Computing {
            return Ok(());
        }
        let Some(rare) = self.rares.get_mut(process.rare as usize) else { return Ok(()) };
        process.cpu.wait_for(&rare.background);
        for chore in std::mem::take(&mut rare.chores) {
            match chore {
                Chore::Matched(message) => self.matched(message)?,
                Chore::Cleared(message) => self.send_data(message)?,
                Chore::Receive(message) => {
                    self.drain(message);
                    self.receive(message)?;
                }
                Chore::Advance(task) => self.advance(task)?,
            }
        }
        Ok(())
    }

    pub(super) fn defer(&mut self, rank: Rank, chore: Chore) -> Result<()> {
        self.rare(rank).chores.push(chore);
        Ok(())
    }

    #[inline]
    pub(super) fn noise_during(&mut self, rank: Rank, time: Time) -> Time {
        let os = &self.host.noise.os;
        if os.duration == Time::ZERO { Time::ZERO } else { os.during(time, self.noise_bits(rank)) }
    }

    fn noise_bits(&mut self, rank: Rank) -> u64 {
        self.rare(rank).draws += 1;
        mix(mix(!self.setup.seed, rank.0.into()), self.rare(rank).draws)
    }
}
