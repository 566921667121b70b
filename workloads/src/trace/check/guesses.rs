//! Replaces the sizes that a reader had to guess by those that the collective's other members state.
//!
//! An algorithm needs members that agree, so a guess cannot simply be left as it is when a loss is skipped.

use std::sync::Arc;

use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::Op;
use hopsim_sim::{CommId, Rank, Result};
use rustc_hash::FxHashMap;

use super::reread_calls;
use crate::trace::Options;
use crate::trace::limits::lists;
use crate::trace::reader::{Call, UNKNOWN_SIZES, new_comm};

/// How hopsim 0.1.0 began the note before a list that it had spread evenly.
const SPREAD_EVENLY: &str = "OTF2 keeps only the totals of";

/// Whether a remark says that the sizes of the call after it are a guess.
pub fn announces_guess(remark: &str) -> bool {
    UNKNOWN_SIZES.contains(&remark) || remark.starts_with(SPREAD_EVENLY)
}

/// A rank, and how many collectives it has called before.
pub type Turn = (Rank, u64);

/// How far the sizes of a call can be believed, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Trust {
    /// A remark says that they are a guess.
    Announced,
    /// Of a gather or scatter, where hopsim 0.1.0 took the wrong argument if it was in place or had a count of 0.
    EarlyRoot,
    /// Any other that 0.1.0 converted. It took collectives on several communicators for one on the world.
    Early,
    Known,
}

/// One member's call.
#[derive(Clone)]
struct Part {
    turn: Turn,
    position: u32,
    call: Collective,
    trust: Trust,
    /// Whether the trace marks it as a loss.
    is_loss: bool,
}

/// What the members of one collective state.
struct Meeting {
    /// The first of the calls that can be trusted most.
    model: Part,
    differs: bool,
    has_guess: bool,
    balance: u64,
}

/// The calls that take the place of guesses which do not fit.
#[derive(Default)]
pub struct Repairs {
    calls: FxHashMap<Turn, Collective>,
    /// How many of those guesses the trace does not mark as losses.
    pub unmarked: u64,
}

/// Visits each call, with its communicator and its number there.
fn each_part(options: &Options, mut visit: impl FnMut((CommId, u64), Part)) -> Result<()> {
    let (mut numbers, mut earlier, mut announced) = (FxHashMap::<CommId, u64>::default(), 0, None);
    reread_calls(options, |at, call, reader| {
        let call = match call {
            Call::Op(Op::Collective { call, .. }) => call,
            Call::NewComm(comm) => new_comm(comm),
            Call::Remark(remark, text) if announces_guess(&text) => return announced = Some(remark),
            Call::Op(Op::End) => return (numbers, earlier, announced) = Default::default(),
            _ => return announced = None,
        };
        let position = reader.comms().members(call.comm).position(at.rank).unwrap_or_default();
        let (remark, number) = (announced.take(), numbers.entry(call.comm).or_default());
        let trust = match call.kind {
            _ if remark.is_some() => Trust::Announced,
            _ if !reader.origin().is_early_conversion => Trust::Known,
            Kind::Gather | Kind::Scatter if position == call.root => Trust::EarlyRoot,
            _ => Trust::Early,
        };
        let is_loss = remark.is_some_and(|remark| remark.is_gap());
        visit((call.comm, *number), Part { turn: (at.rank, earlier), position, call, trust, is_loss });
        (*number, earlier) = (*number + 1, earlier + 1);
    })
}

impl Repairs {
    /// Reads the trace once, and again if it has guesses that do not fit.
    pub fn find(options: &Options) -> Result<Repairs> {
        let mut meetings = FxHashMap::default();
        each_part(options, |key, part| {
            let new = || Meeting { model: part.clone(), differs: false, has_guess: false, balance: 0 };
            let meeting = meetings.entry(key).or_insert_with(new);
            meeting.has_guess |= part.trust < Trust::Known;
            meeting.differs |= part.call.disagreement(&meeting.model.call).is_some();
            if part.call.has_own_sizes() {
                meeting.balance =
                    meeting.balance.wrapping_add(part.call.balance(part.position, Counts::checksums));
            }
            if part.trust > meeting.model.trust {
                meeting.model = part;
            }
        })?;
        meetings.retain(|_, meeting| meeting.has_guess && (meeting.differs || meeting.balance != 0));
        let (mut repairs, mut exchanges) = (Repairs::default(), FxHashMap::<_, Vec<Part>>::default());
        if meetings.is_empty() {
            return Ok(repairs);
        }
        each_part(options, |key, part| {
            let Some(Meeting { model: Part { call: model, .. }, .. }) = meetings.get(&key) else { return };
            match ((model.kind, model.root) == (part.call.kind, part.call.root), model.has_own_sizes()) {
                (true, true) => exchanges.entry(key).or_default().push(part),
                (true, false) if part.trust < Trust::Known => repairs.replace(&part, model.clone()),
                _ => {}
            }
        })?;
        for parts in exchanges.values() {
            for part in parts.iter().filter(|part| part.trust < Trust::Known) {
                repairs.replace(part, fit_blocks(part, parts));
            }
        }
        Ok(repairs)
    }

    fn replace(&mut self, part: &Part, call: Collective) {
        if call != part.call {
            self.unmarked += u64::from(!part.is_loss);
            self.calls.insert(part.turn, call);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    /// Keeps the call's communicator, which each reading of a trace may number differently.
    pub fn apply(&self, turn: Turn, call: &mut Collective) {
        if let Some(repaired) = self.calls.get(&turn) {
            *call = Collective { comm: call.comm, ..repaired.clone() };
        }
    }
}

/// The size of a block, from the side that is trusted more, or else from the sender unless it has none.
fn block(from: &Part, to: &Part) -> u64 {
    let sent = from.call.blocks(from.position, to.position).0;
    if from.trust > to.trust || (from.trust == to.trust && sent > 0) {
        sent
    } else {
        to.call.blocks(to.position, from.position).1
    }
}

/// A member's gatherv, scatterv or alltoallv, with the blocks that it and its peers can agree on.
fn fit_blocks(own: &Part, all: &[Part]) -> Collective {
    let mut call = own.call.clone();
    let (sends, receives) = lists(call.kind, own.position == call.root);
    let mut counts = call.counts.as_deref().cloned().unwrap_or_default();
    for peer in all.iter().filter(|peer| peer.position != own.position) {
        let (sent, received) = (block(own, peer), block(peer, own));
        for (list, bytes) in [(&mut counts.send, sent), (&mut counts.recv, received)] {
            list.get_mut(peer.position as usize).into_iter().for_each(|size| *size = bytes);
        }
        if !sends && !receives && peer.position == call.root {
            call.bytes = sent.max(received);
        }
    }
    Collective { counts: (sends || receives).then(|| Arc::new(counts)), ..call }
}
