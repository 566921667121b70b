//! Rebuilds the lists of gatherv, scatterv, allgatherv and reduce-scatter.
//!
//! Each member's totals give its own block. The first member to reach such a call has a second reader
//! scout ahead on all of them.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::Op;
use hopsim_sim::{CommId, Rank, Result};
use rustc_hash::FxHashMap;

use super::collectives::{block, totals};
use super::open_with_totals;
use crate::input::Source;
use crate::trace::comms::Comms;
use crate::trace::reader::{Call, Purpose, Reader, lists};
use crate::trace::recent::Recent;

/// The bytes of each member.
type Blocks = Arc<[u64]>;

pub struct WithLists {
    source: Source,
    reader: Box<dyn Reader>,
    score_p: bool,
    scout: Option<Box<dyn Reader>>,
    /// The totals that the scout has passed.
    ahead: FxHashMap<(CommId, Rank), VecDeque<[u64; 2]>>,
    /// How many such calls each member has made.
    made: FxHashMap<(CommId, Rank), u64>,
    /// By the number of the call: its list, and how many members have yet to make it.
    open: FxHashMap<(CommId, u64), (Blocks, usize)>,
    /// A program mostly repeats its lists.
    blocks: Recent<Vec<u64>, Blocks>,
    /// By the address of the blocks, which are kept so that no others get it, and by whether they are sent.
    counts: Recent<(usize, bool), (Blocks, Arc<Counts>)>,
}

/// Each member's block, from what all sent and received.
fn blocks(kind: Kind, root: usize, totals: &[[u64; 2]], score_p: bool) -> Vec<u64> {
    // The side on which a member counts its own block, and that on which it counts all.
    let (own, all) = if matches!(kind, Kind::Gatherv | Kind::Allgatherv) { (0, 1) } else { (1, 0) };
    let (members, is_even) =
        (totals.len() as u64, |side: usize| totals.iter().all(|other| other[side] == totals[0][side]));
    let mut blocks: Vec<_> = totals.iter().map(|total| total[own]).collect();
    if matches!(kind, Kind::Gatherv | Kind::Scatterv) {
        let others = blocks.iter().fold(0u64, |sum, &bytes| sum.saturating_add(bytes)) - blocks[root];
        blocks[root] = totals[root][all].saturating_sub(others);
    } else if score_p {
        // Score-P counts a block once for each member. In place it leaves out the rank itself, on both sides.
        let (varies, in_place) = (!is_even(own), !is_even(all));
        for bytes in &mut blocks {
            *bytes = if varies {
                *bytes / (members - u64::from(in_place))
            } else {
                block(*bytes, members, members - 1)
            };
        }
    }
    blocks
}

impl WithLists {
    pub fn new(source: &Source) -> Result<WithLists> {
        let (reader, score_p) = open_with_totals(source)?;
        let (scout, ahead, made, open, blocks, counts) = Default::default();
        Ok(WithLists { source: source.clone(), reader, score_p, scout, ahead, made, open, blocks, counts })
    }

    /// The totals of a member's next call; zeros if it has none, which the replay then finds.
    fn scout(&mut self, comm: CommId, member: Rank) -> Result<[u64; 2]> {
        let scout = match &mut self.scout {
            Some(scout) => scout,
            None => self.scout.insert(open_with_totals(&self.source)?.0),
        };
        loop {
            if let Some(found) = self.ahead.get_mut(&(comm, member)).and_then(VecDeque::pop_front) {
                return Ok(found);
            }
            match scout.next(member, Purpose::Count)? {
                Call::Op(Op::End) => return Ok([0; 2]),
                Call::Op(Op::Collective { call, .. }) if scout.comms().members(call.comm).size() > 1 => {
                    self.ahead.entry((call.comm, member)).or_default().extend(totals(&call))
                }
                _ => {}
            }
        }
    }

    /// The blocks of the next such call that `rank` makes on its communicator.
    fn next_blocks(&mut self, rank: Rank, call: &Collective, own: [u64; 2]) -> Result<Blocks> {
        let members = self.reader.comms().members(call.comm).list.clone();
        let made = self.made.entry((call.comm, rank)).or_default();
        *made += 1;
        let key = (call.comm, *made);
        if let Entry::Occupied(mut open) = self.open.entry(key) {
            open.get_mut().1 -= 1;
            return Ok(if open.get().1 == 0 { open.remove().0 } else { open.get().0.clone() });
        }
        if members.len() == 1 {
            return Ok(blocks(call.kind, 0, &[own], self.score_p).into());
        }
        let totals =
            members.iter().map(|&member| self.scout(call.comm, member)).collect::<Result<Vec<_>>>()?;
        let blocks = blocks(call.kind, call.root as usize, &totals, self.score_p);
        let blocks = self.blocks.get(blocks.clone(), || Ok(blocks.into()))?;
        self.open.insert(key, (blocks.clone(), members.len() - 1));
        Ok(blocks)
    }

    fn fill_in(&mut self, rank: Rank, call: &mut Collective, own: [u64; 2]) -> Result<()> {
        let blocks = self.next_blocks(rank, call, own)?;
        let is_root = self.reader.comms().members(call.comm).list[call.root as usize] == rank;
        let (sends, receives) = lists(call.kind, is_root);
        let make = || {
            let list = |wanted: bool| if wanted { blocks.to_vec() } else { Vec::new() };
            Ok((blocks.clone(), Arc::new(Counts::new(list(sends), list(receives)))))
        };
        let counts = (sends || receives).then(|| self.counts.get((blocks.as_ptr() as usize, sends), make));
        call.counts = counts.transpose()?.map(|(_, counts)| counts);
        Ok(())
    }
}

impl Reader for WithLists {
    fn format(&self) -> &'static str {
        self.reader.format()
    }

    fn comms(&self) -> &Comms {
        self.reader.comms()
    }

    #[inline]
    fn next(&mut self, rank: Rank, purpose: Purpose) -> Result<Call> {
        let mut next = self.reader.next(rank, purpose);
        if let Ok(Call::Op(Op::Collective { call, .. })) = &mut next
            && let Some(own) = totals(call)
        {
            self.fill_in(rank, call, own)?;
        }
        next
    }

    fn read_ahead(&self, ranks: &[Rank]) {
        self.reader.read_ahead(ranks);
    }

    fn place(&self, rank: Rank) -> String {
        self.reader.place(rank)
    }

    fn progress(&self, rank: Rank) -> f64 {
        self.reader.progress(rank)
    }

    fn is_recording(&self) -> bool {
        true
    }
}
