//! Communicators, and which call each member's next collective belongs to.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Engine;
use super::collectives::Collectives;
use crate::cause::Ledger;
use crate::collective::{Collective, Counts, Group, Plan};
use crate::{CommId, Rank, Result};

pub struct Communicator {
    pub members: Arc<[Rank]>,
    /// Empty if each member's position is its rank.
    position_of: FxHashMap<Rank, u32>,
    /// How many collectives each member has entered.
    entered: Vec<u32>,
    /// The calls that some but not all members have entered, and the number of the first.
    open: VecDeque<u32>,
    first_open: u32,
}

/// One collective, shared by all its members.
pub struct Call {
    /// The first rank to enter it, and its arguments, which the others must agree with.
    pub first: Rank,
    pub arguments: Collective,
    blocks: bool,
    pub plan: Plan,
    pub members: Arc<[Rank]>,
    /// Whether each member's position is its rank.
    in_order: bool,
    /// The sum of the members' [`Collective::balance`].
    balance: u64,
    pub entered: u32,
    pub finished: u32,
}

impl Call {
    #[inline]
    pub fn member(&self, position: u32) -> Rank {
        if self.in_order { Rank(position) } else { self.members[position as usize] }
    }
}

impl Communicator {
    /// The members that have not entered the oldest open call.
    pub fn absent(&self) -> impl Iterator<Item = Rank> {
        self.members
            .iter()
            .zip(&self.entered)
            .filter(|(_, entered)| **entered == self.first_open)
            .map(|(rank, _)| *rank)
    }
}

impl<L: Ledger> Engine<'_, L> {
    /// The size of a communicator and the position of `rank` in it.
    #[inline]
    pub(super) fn position(&mut self, rank: Rank, id: CommId) -> Result<(u32, u32)> {
        let ranks = self.ranks.len() as u32;
        let comm = self.collectives.communicators.entry(id).or_insert_with(|| {
            let members =
                if id == CommId::WORLD { (0..ranks).map(Rank).collect() } else { self.program.members(id) };
            let plain = members.iter().map(|rank| rank.0).eq(0..members.len() as u32);
            let position_of =
                if plain { FxHashMap::default() } else { members.iter().copied().zip(0..).collect() };
            Communicator {
                entered: vec![0; members.len()],
                members,
                position_of,
                open: VecDeque::new(),
                first_open: 0,
            }
        });
        let size = comm.members.len() as u32;
        let position =
            if comm.position_of.is_empty() { Some(rank.0) } else { comm.position_of.get(&rank).copied() };
        match position {
            Some(position) if position < size => Ok((size, position)),
            _ => Err(self
                .fault(rank, format!("calls a collective on communicator {id}, of which it is no member"))),
        }
    }

    /// The call that is next for `rank` on its communicator, opened if it is the first there.
    pub(super) fn join(
        &mut self,
        rank: Rank,
        position: u32,
        arguments: &Collective,
        blocks: bool,
    ) -> Result<u32> {
        let Collectives { communicators, calls, .. } = &mut self.collectives;
        let comm = communicators.get_mut(&arguments.comm).expect("`position` has registered it");
        let index = comm.entered[position as usize].wrapping_sub(comm.first_open) as usize;
        comm.entered[position as usize] = comm.entered[position as usize].wrapping_add(1);
        if index == comm.open.len() {
            let plan = self
                .algorithms
                .choose(arguments, Group { members: &comm.members, shape: self.setup.shape })?;
            let members = comm.members.clone();
            comm.open.push_back(calls.insert(Call {
                first: rank,
                arguments: arguments.clone(),
                blocks,
                plan,
                members,
                in_order: comm.position_of.is_empty(),
                balance: 0,
                entered: 0,
                finished: 0,
            }));
        }
        let key = comm.open[index];
        let call = &mut calls[key];
        // A trace that has lost the start of a nonblocking call has a blocking one in its place.
        let mixes_forms = blocks != call.blocks && !self.program.has_skipped_calls(rank);
        if let Some([own, theirs]) = arguments
            .disagreement(&call.arguments)
            .or_else(|| mixes_forms.then(|| arguments.both_forms(blocks)))
        {
            let remedy = "all members must call the same collectives in the same order, with the same sizes";
            let problem = format!("calls {own} where rank {} calls {theirs}; {remedy}", call.first);
            return Err(self.mismatch(rank, problem));
        }
        if arguments.has_own_sizes() {
            call.balance = call.balance.wrapping_add(arguments.balance(position, Counts::checksums));
        }
        call.entered += 1;
        if call.entered as usize == comm.members.len() {
            comm.open.pop_front();
            comm.first_open = comm.first_open.wrapping_add(1);
            if call.balance != 0 {
                let problem = format!(
                    "is the last to call {}, in which a member expects other sizes than are sent to it",
                    arguments.kind.name()
                );
                return Err(self.mismatch(rank, problem));
            }
        }
        Ok(key)
    }
}
