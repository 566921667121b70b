//! Finds calls that do not fit together, without simulating.
//!
//! One pass keeps a few sums for each rank and communicator. Only where they do not come out is the
//! trace read again, to find the calls and their places.

mod collectives;
mod messages;

use hopsim_sim::collective::Collective;
use hopsim_sim::program::Op;
use hopsim_sim::{Error, ErrorKind, Rank, Result};

use super::comms::Comms;
use super::reader::{Call, Purpose, new_comm};
use super::{Options, locate};

/// What is wrong with a trace.
pub struct Fault {
    /// The ranks, their calls and their places, and then the remedy.
    pub text: String,
    pub kind: FaultKind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FaultKind {
    /// Calls meet, but with other arguments.
    Disagreement,
    /// A message has no receive, or a member lacks a collective.
    Leftover,
    /// A receive or probe that its rank waits for has no send.
    NoSend,
}

/// The sums of the calls so far. Ranks come one after another.
pub struct Sums {
    messages: messages::Sums,
    collectives: collectives::Sums,
}

impl Sums {
    pub fn new(ranks: u32) -> Sums {
        Sums { messages: messages::Sums::new(ranks), collectives: collectives::Sums::default() }
    }

    #[inline(always)]
    pub fn add(&mut self, rank: Rank, op: &Op, comms: &Comms) {
        self.messages.add(rank, op);
        if let Op::Collective { call, .. } = op {
            self.collective(rank, call, comms);
        }
    }

    pub fn collective(&mut self, rank: Rank, call: &Collective, comms: &Comms) {
        self.collectives.add(rank, call, comms);
    }

    pub fn end_rank(&mut self) {
        self.collectives.end_rank();
    }

    /// The messages beyond their destinations' receives, and the receives beyond their ranks' messages.
    pub fn unmatched(&self) -> (u64, u64) {
        self.messages.unmatched()
    }

    /// A fault that no replay can avoid. The rank at which one has failed is looked at more closely.
    pub fn fault(&self, options: &Options, failure: Option<(&Error, Rank)>) -> Result<Option<Fault>> {
        if let Some(fault) = self.collectives.fault(options)? {
            return Ok(Some(fault));
        }
        let failure = failure.map(|(error, rank)| (rank, error.kind() == ErrorKind::Input));
        self.messages.fault(options, failure)
    }
}

/// A call, by its rank and by how many of that rank's come before it.
#[derive(Clone, Copy)]
struct Position {
    rank: Rank,
    index: u64,
}

/// Reads the whole trace again, as the first time, so that its communicators get the same numbers.
fn reread(options: &Options, mut visit: impl FnMut(Position, Op, &Comms)) -> Result<()> {
    let mut reader = locate::open(options)?;
    for rank in (0..reader.comms().ranks()).map(Rank) {
        for index in 0.. {
            let op = match reader.next(rank, Purpose::Count)? {
                Call::Op(op) => op,
                Call::NewComm(comm) => Op::Collective { call: new_comm(comm), request: None },
                _ => continue,
            };
            let is_last = op == Op::End;
            visit(Position { rank, index }, op, reader.comms());
            if is_last {
                break;
            }
        }
    }
    Ok(())
}

impl Position {
    /// Such as `rank 3 (trace.hop:12)`.
    fn describe(self, options: &Options) -> Result<String> {
        let mut reader = locate::open(options)?;
        (0..=self.index).try_for_each(|_| reader.next(self.rank, Purpose::Count).map(drop))?;
        Ok(format!("rank {} ({})", self.rank, reader.place(self.rank)))
    }
}
