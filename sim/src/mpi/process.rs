//! What the engine keeps for each rank. A million ranks make every byte count, so the parts that
//! most never need are kept apart.

use std::collections::VecDeque;

use super::{Chore, Engine};
use crate::cause::{Ledger, Stamp};
use crate::program::{Buffer, Op};
use crate::slots::NONE;
use crate::{Rank, RequestId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Computing,
    /// In an MPI call that will return when its CPU time is over.
    Calling,
    /// For this request.
    Waiting(u32),
    WaitingForAny,
    /// In a blocking collective, as this task.
    Collective(u32),
    Probing,
    Finished,
}

pub struct Process<L> {
    /// When its CPU is free; once it has finished, when that was.
    pub cpu: Stamp<L>,
    pub activity: Activity,
    /// The messages that it has sent, control messages included.
    pub sent: u32,
    /// Its place among the rare parts, or [`NONE`].
    pub rare: u32,
}

impl<L: Ledger> Default for Process<L> {
    fn default() -> Self {
        Process { cpu: Stamp::default(), activity: Activity::Computing, sent: 0, rare: NONE }
    }
}

/// What a rank that only communicates, from host memory, never needs.
#[derive(Default)]
pub struct Rare<L> {
    /// The clock of library work that goes on while the rank computes.
    pub background: Stamp<L>,
    pub chores: Vec<Chore>,
    /// Requests that are complete but not waited for, oldest first, with some stale entries.
    pub completed: VecDeque<u32>,
    pub unclaimed: u32,
    /// The requests that a wait for any is about; all if empty.
    pub awaited: Box<[RequestId]>,
    /// An operation that runs before the program is asked again.
    pub held: Option<Box<Op>>,
    /// Its largest registered buffer.
    pub registered: u64,
    /// How many draws of noise it has made.
    pub draws: u64,
}

impl<L: Ledger> Process<L> {
    #[inline]
    pub fn rare<'a>(&mut self, rares: &'a mut Vec<Rare<L>>) -> &'a mut Rare<L> {
        if self.rare == NONE {
            self.add_rare(rares);
        }
        &mut rares[self.rare as usize]
    }

    #[cold]
    fn add_rare(&mut self, rares: &mut Vec<Rare<L>>) {
        self.rare = rares.len() as u32;
        rares.push(Rare::default());
    }

    /// The clock on which the library works for it.
    #[inline]
    pub fn clock<'a>(&'a mut self, rares: &'a mut Vec<Rare<L>>) -> &'a mut Stamp<L> {
        match self.activity {
            Activity::Computing | Activity::Finished => &mut self.rare(rares).background,
            _ => &mut self.cpu,
        }
    }

    /// Counts a message, and returns its number.
    #[inline]
    pub fn number_message(&mut self) -> u32 {
        let number = self.sent;
        self.sent = number.wrapping_add(1);
        number
    }
}

impl<L: Ledger> Engine<'_, L> {
    #[inline]
    pub(super) fn rare(&mut self, rank: Rank) -> &mut Rare<L> {
        self.ranks[rank.index()].rare(&mut self.rares)
    }

    /// Its rare part, if it has one.
    #[inline]
    pub(super) fn rare_if_any(&mut self, rank: Rank) -> Option<&mut Rare<L>> {
        self.rares.get_mut(self.ranks[rank.index()].rare as usize)
    }

    #[inline]
    pub(super) fn buffer(&self, rank: Rank) -> Buffer {
        self.buffers.get(rank.index()).copied().unwrap_or_default()
    }
}
