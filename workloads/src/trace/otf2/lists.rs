//! Rebuilds the lists of sizes of gatherv, scatterv, allgatherv and reduce-scatter.
//!
//! Each member's totals give the size of its own block. When the first member reaches such a call, a second
//! reader looks ahead for the totals of all the others.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::Arc;

use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::Op;
use hopsim_sim::{CommId, Rank, Result};
use rustc_hash::FxHashMap;

use super::collectives::{block, spread, totals};
use super::open_with;
use crate::input::{Source, get_or_try};
use crate::trace::limits::lists;
use crate::trace::reader::{Call, Purpose, Reader, Remark};
use crate::trace::recent::RecentCache;

/// The bytes of each member.
type Blocks = Arc<[u64]>;

/// The kind and root of a member's call, and what it sent and received.
type Record = ((Kind, u32), [u64; 2]);

/// The rank that makes a call, the members of its communicator, and whether Score-P recorded it.
pub struct Caller<'a> {
    pub rank: Rank,
    pub members: &'a [Rank],
    pub score_p: bool,
}

/// What has been read ahead, and the lists that have been made from it.
#[derive(Default)]
pub struct ListRebuilder {
    /// The trace's anchor file.
    path: PathBuf,
    /// Whether the last call was filled in but held back, behind the remark that its list is lost.
    is_deferred: bool,
    lookahead: Option<Box<dyn Reader>>,
    /// The totals that the second reader has passed and that have not been used yet.
    ahead: FxHashMap<(CommId, Rank), VecDeque<Record>>,
    /// How many such calls each member has made.
    made: FxHashMap<(CommId, Rank), u64>,
    /// By the number of the call: its list, whether that is lost, and how many members have yet to make it.
    open: FxHashMap<(CommId, u64), (Blocks, bool, usize)>,
    /// Recent lists, since a program mostly repeats the same ones.
    blocks: RecentCache<Vec<u64>, Blocks>,
    /// Recent counts, by the address of their blocks and by whether those are sent. The blocks are kept, so
    /// that no others can get that address.
    counts: RecentCache<(usize, bool), (Blocks, Arc<Counts>)>,
}

/// Which of a member's totals (0 sent, 1 received) is its own block, and which is the sum of all blocks.
fn sides(kind: Kind) -> (usize, usize) {
    if matches!(kind, Kind::Gatherv | Kind::Allgatherv) { (0, 1) } else { (1, 0) }
}

/// Refuses totals that no legal call can have. False if they are legal but do not determine the blocks, which
/// can happen if members work in place.
fn check_totals(call: &Collective, members: &[Rank], totals: &[[u64; 2]], score_p: bool) -> Result<bool> {
    let ((own, all), root, n) = (sides(call.kind), call.root as usize, totals.len() as u128);
    let totals: Vec<_> = totals.iter().map(|total| total.map(u128::from)).collect();
    let sum: u128 = totals.iter().map(|total| total[own]).sum();
    let differing = |fits: &dyn Fn(&[u128; 2]) -> bool| totals.iter().position(|total| !fits(total));
    let (verb, other_verb) = if own == 0 { ("received", "sent") } else { ("sent", "received") };
    let (member, others) = if matches!(call.kind, Kind::Gatherv | Kind::Scatterv) {
        // In place, Score-P gives the root no block of its own, and others give it what the program passed.
        let is_exact = score_p && totals[root][own] > 0;
        let least = if is_exact { sum } else { sum - totals[root][own] };
        if totals[root][all] == least || (totals[root][all] > least && !is_exact) {
            return Ok(true);
        }
        (root, format!("the {} {other_verb} {least}", if is_exact { "members" } else { "other members" }))
    } else {
        let uneven = differing(&|total| total[all] == totals[0][all]);
        let mismatch = differing(&|total| total[all] * if score_p { n } else { 1 } == sum);
        let is_in_place = score_p && differing(&|total| total[all] * (n - 1) + total[own] == sum).is_none();
        match (mismatch.filter(|_| !is_in_place), uneven) {
            (None, _) => return Ok(true),
            (Some(_), Some(member)) => (member, format!("rank {} {verb} {}", members[0], totals[0][all])),
            (Some(member), None) if score_p && sum > 0 => {
                (member, format!("the blocks add up to {}", sum / n))
            }
            (Some(_), None) => return Ok(false),
        }
    };
    let (kind, rank, bytes) = (call.kind.name(), members[member], totals[member][all]);
    bail!("in {kind}, rank {rank} {verb} {bytes} bytes in all where {others}; the sizes must be equal")
}

/// Each member's block, from what all sent and received.
fn blocks(kind: Kind, root: usize, totals: &[[u64; 2]], score_p: bool) -> Vec<u64> {
    let (own, all) = sides(kind);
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
            let copies = members - u64::from(in_place);
            *bytes = if varies { *bytes / copies } else { block(*bytes, members, members - 1) };
        }
    }
    blocks
}

impl ListRebuilder {
    pub fn new(source: &Source) -> ListRebuilder {
        ListRebuilder { path: source.path.to_path_buf(), ..ListRebuilder::default() }
    }

    /// Looks ahead for a member's next call that needs a list, if it has one.
    fn peek(&mut self, comm: CommId, member: Rank) -> Result<Option<Record>> {
        let lookahead = get_or_try(&mut self.lookahead, || open_with(&Source::file(&self.path)?, None))?;
        loop {
            if let Some(found) = self.ahead.get_mut(&(comm, member)).and_then(VecDeque::pop_front) {
                return Ok(Some(found));
            }
            match lookahead.next(member, Purpose::Count)? {
                Call::Op(Op::End) => return Ok(None),
                Call::Op(Op::Collective { call, .. }) if lookahead.comms().members(call.comm).size() > 1 => {
                    let record = totals(&call).map(|totals| ((call.kind, call.root), totals));
                    self.ahead.entry((call.comm, member)).or_default().extend(record)
                }
                _ => {}
            }
        }
    }

    /// The blocks of the next such call that the caller makes on its communicator, and whether they are lost.
    fn next_blocks(&mut self, call: &Collective, caller: &Caller, own: [u64; 2]) -> Result<(Blocks, bool)> {
        let &Caller { rank, members, score_p } = caller;
        let made = self.made.entry((call.comm, rank)).or_default();
        *made += 1;
        let key = (call.comm, *made);
        if let Entry::Occupied(mut open) = self.open.entry(key) {
            open.get_mut().2 -= 1;
            let (blocks, is_lost, _) = if open.get().2 == 0 { open.remove() } else { open.get().clone() };
            return Ok((blocks, is_lost));
        }
        if members.len() == 1 {
            return Ok((blocks(call.kind, 0, &[own], score_p).into(), false));
        }
        let records =
            members.iter().map(|&member| self.peek(call.comm, member)).collect::<Result<Vec<_>>>()?;
        let totals: Vec<_> =
            records.iter().map(|record| record.map_or([0; 2], |(_, totals)| totals)).collect();
        // If a member makes another call or none, the replay will report that.
        let all_agree =
            records.iter().all(|record| record.is_some_and(|(made, _)| made == (call.kind, call.root)));
        let is_lost = all_agree && !check_totals(call, members, &totals, score_p)?;
        let blocks = match is_lost {
            true => spread(own[sides(call.kind).1], members.len() as u64),
            false => blocks(call.kind, call.root as usize, &totals, score_p),
        };
        let blocks = self.blocks.get(blocks.clone(), || blocks.into());
        self.open.insert(key, (blocks.clone(), is_lost, members.len() - 1));
        Ok((blocks, is_lost))
    }

    /// Gives `call` its lists, if it needs any. If they are lost, spreads the total evenly and returns a remark.
    pub fn fill_in(&mut self, call: &mut Collective, caller: &Caller) -> Result<Option<Call>> {
        if std::mem::take(&mut self.is_deferred) {
            return Ok(None);
        }
        let Some(own) = totals(call) else { return Ok(None) };
        let (blocks, is_lost) = self.next_blocks(call, caller, own)?;
        let (sends, receives) = lists(call.kind, caller.members[call.root as usize] == caller.rank);
        let list = |wanted: bool| if wanted { blocks.to_vec() } else { Vec::new() };
        let make = || (blocks.clone(), Arc::new(Counts::new(list(sends), list(receives))));
        call.counts = (sends || receives).then(|| self.counts.get((blocks.as_ptr() as usize, sends), make).1);
        self.is_deferred = is_lost;
        let loss =
            || format!("only the total size of {}, as in place OTF2 may keep no blocks", call.kind.name());
        Ok(is_lost.then(|| Call::Remark(Remark::Lost, loss().into())))
    }
}
