//! The hardware as the MPI library sees it: the clock, the ranks' CPUs, and the nodes with their network.

use super::cpu::{Activity, Cpus};
use super::event::MpiEvent;
use crate::cause::{Breakdown, Clock};
use crate::node::{Nodes, PayloadKind, Reports, Transmission, Work};
use crate::outcome::Outcome;
use crate::scheduler::{Event, Scheduler};
use crate::setup::Setup;
use crate::usage::Usage;
use crate::{Rank, Result};

pub struct Machine<'a, B> {
    pub scheduler: Scheduler,
    pub cpus: Cpus<'a, B>,
    pub nodes: Nodes<'a, MpiEvent, B>,
    /// The features that the library has used. The CPUs and the nodes note their own.
    pub usage: Usage,
    /// The messages so far, without control messages, and their payload.
    messages: u64,
    bytes: u64,
}

impl<'a, B: Breakdown> Machine<'a, B> {
    pub fn new(setup: &'a Setup<'a>) -> Result<Self> {
        let (nodes, cpus) = (Nodes::new(setup)?, Cpus::new(setup));
        Ok(Machine {
            scheduler: Scheduler::default(),
            cpus,
            nodes,
            usage: Usage::default(),
            messages: 0,
            bytes: 0,
        })
    }

    /// Counts so many `messages` of `bytes` each for the result.
    #[inline]
    pub fn count(&mut self, messages: u64, bytes: u64) {
        self.messages += messages;
        self.bytes = self.bytes.saturating_add(messages.saturating_mul(bytes));
    }

    pub fn messages(&self) -> u64 {
        self.messages
    }

    /// Hands a message to the nodes. It starts when the sender's library has done its work so far.
    #[inline(always)]
    pub fn send(
        &mut self,
        (from, to): (Rank, Rank),
        bytes: u64,
        payload: PayloadKind,
        reports: Reports<MpiEvent>,
    ) -> Result<()> {
        let message = Transmission { from, to, bytes, payload, number: self.cpus.number_message(from) };
        self.nodes.send(message, reports, self.cpus.library_clock(from), &mut self.scheduler)
    }

    /// Hands other work to the nodes.
    pub fn start(&mut self, work: Work, start: &Clock<B>, done: MpiEvent) -> Result<()> {
        self.nodes.start(work, start, done, &mut self.scheduler)
    }

    /// Lets a blocked rank go on with its program as soon as its CPU is free.
    #[inline]
    pub fn wake(&mut self, rank: Rank) {
        self.cpus.set_activity(rank, Activity::InCall);
        self.scheduler.schedule(self.cpus.clock(rank).time, Event::Resume(rank));
    }

    /// An outcome with all that the hardware has counted.
    pub fn into_outcome(self) -> Outcome {
        let Machine { cpus, mut nodes, mut usage, messages, bytes, .. } = self;
        let (stats, network) = (nodes.take_stats(), nodes.network().stats().clone());
        // Freed first, so that the lists of the outcome do not add to the peak of memory.
        drop((nodes, self.scheduler));
        usage |= stats.usage;
        usage |= cpus.usage();
        let (finish, compute) = cpus.into_times();
        let (network_bytes, hop_bytes, rounds) = (stats.network_bytes, stats.hop_bytes, stats.rounds);
        Outcome {
            finish,
            compute,
            messages,
            bytes,
            network_bytes,
            hop_bytes,
            network,
            rounds,
            usage,
            ..Outcome::default()
        }
    }
}
