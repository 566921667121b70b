//! Collective actions. Counts are elements, and lists have one for each rank of the world.

use std::sync::Arc;

use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::Op;
use hopsim_sim::{Error, Rank, Result};

use super::{Action, SimGrid, State};
use crate::trace::limits::{checked_rank, element};
use crate::trace::stream::Queue;

fn kind(keyword: &[u8]) -> Option<Kind> {
    match keyword {
        b"reducescatter" | b"reduce_scatter" => Some(Kind::ReduceScatter),
        _ if keyword.contains(&b'-') => None,
        _ => Kind::ALL.iter().find(|(_, name)| name.as_bytes() == keyword).map(|(kind, _)| *kind),
    }
}

impl SimGrid {
    /// Reads a collective; false if the action is something else.
    #[inline(never)]
    pub(super) fn collective(&mut self, action: &Action, state: &mut State, out: &mut Queue) -> Result<bool> {
        let nonblocking = action.keyword.strip_prefix(b"i");
        let Some(written) = kind(nonblocking.unwrap_or(action.keyword)) else { return Ok(false) };
        state.may_hide_calls = true;
        if std::mem::take(&mut state.has_split) {
            out.lost("a collective after a comm_split, with no record of its communicator");
        }
        let usual = self.usual_form(written, action)?;
        let (kind, values) =
            usual.as_ref().map_or((written, action.values), |(kind, values)| (*kind, values));
        let (call, flops) = read(self.comms.ranks(), kind, &Action { values, ..*action }, out)?;
        let request = nonblocking.map(|_| state.pending.post_collective(written, out));
        out.op(Op::Collective { call, request });
        if flops > 0.0 {
            out.op(Op::Flops(flops));
        }
        Ok(true)
    }
}

/// Checks that a rank which both sends and receives blocks gives them the same size. `types` is the index of
/// the first datatype.
fn check_sides(kind: Kind, action: &Action, types: usize) -> Result<()> {
    // A line with one datatype means it for both sides.
    let size = |side: usize| {
        let datatype = if action.len() == types + 1 { types } else { types + side };
        action.bytes(side, action.known_size(datatype)?).ok().filter(|&bytes| bytes > 0)
    };
    match (size(0), size(1)) {
        (Some(sent), Some(received)) if sent != received => Err(Error::input(format!(
            "this {} sends blocks of {sent} bytes and receives blocks of {received}; the sizes must be equal",
            kind.name()
        ))),
        _ => Ok(()),
    }
}

/// Reads a call in the form that current SimGrid writes. Also returns the flops that follow it.
fn read(ranks: u32, kind: Kind, action: &Action, out: &mut Queue) -> Result<(Collective, f64)> {
    let (rank, n) = (action.rank, ranks as usize);
    let root = |index: usize| {
        if index < action.len() { checked_rank(action.integer(index)?, ranks) } else { Ok(Rank(0)) }
    };
    let list = |first: usize, size| {
        (first..first + n).map(|index| action.bytes(index, size)).collect::<Result<Vec<_>>>()
    };
    let mut call = Collective::world(kind, 0, 1);
    let (mut counts, mut flops) = (Counts::default(), 0.0);
    match kind {
        Kind::Barrier => action.expect(0, 0, "")?,
        Kind::Bcast => {
            action.expect(1, 3, "COUNT [ROOT [TYPE]]")?;
            (call.bytes, call.root) = (action.size(0, 2, out)?, root(1)?.0);
        }
        Kind::Reduce | Kind::Allreduce | Kind::Scan | Kind::Exscan | Kind::ReduceScatterBlock => {
            let rooted = kind == Kind::Reduce;
            let last = 2 + usize::from(rooted);
            let usage = if rooted { "COUNT FLOPS [ROOT [TYPE]]" } else { "COUNT FLOPS [TYPE]" };
            action.expect(2, last + 1, usage)?;
            let size = action.type_size(last, out)?;
            (call.bytes, call.element, flops) =
                (action.bytes(0, size)?, element(kind, size), action.amount(1)?);
            call.root = if rooted { root(2)?.0 } else { 0 };
        }
        Kind::Gather | Kind::Scatter | Kind::Allgather | Kind::Alltoall => {
            let rooted = matches!(kind, Kind::Gather | Kind::Scatter);
            let types = 2 + usize::from(rooted);
            let usage = if rooted { "COUNT COUNT [ROOT [TYPE TYPE]]" } else { "COUNT COUNT [TYPE TYPE]" };
            action.expect(2, types + 2, usage)?;
            call.root = if rooted { root(2)?.0 } else { 0 };
            // Take the count of the rank's own block. A root that works in place gives only the other count.
            let own = usize::from(kind == Kind::Scatter);
            let side = if action.integer(own)? > 0 || rooted && rank.0 != call.root { own } else { 1 - own };
            call.bytes = action.size(side, types + side, out)?;
            if !rooted || rank.0 == call.root {
                check_sides(kind, action, types)?;
            }
        }
        Kind::Gatherv | Kind::Scatterv => {
            // The indices of the rank's own count and its datatype, and then those of the root's list.
            let (usage, (own, own_type), (all, all_type), sizes) = match kind {
                Kind::Gatherv => {
                    ("COUNT COUNTS... [ROOT [TYPE TYPE]]", (0, n + 2), (1, n + 3), &mut counts.recv)
                }
                _ => ("COUNTS... COUNT [ROOT [TYPE TYPE]]", (n, n + 3), (0, n + 2), &mut counts.send),
            };
            action.expect(n + 1, n + 4, usage)?;
            call.root = root(n + 1)?.0;
            if rank.0 == call.root {
                *sizes = list(all, action.type_size(all_type, out)?)?;
                call.bytes = sizes[rank.index()];
            } else {
                call.bytes = action.size(own, own_type, out)?;
            }
        }
        Kind::Allgatherv => {
            action.expect(n + 1, 2 * n + 3, "COUNT COUNTS... [TYPE TYPE] [DISPLACEMENTS...]")?;
            let extra = action.len() - n - 1;
            let types = if extra > 2 { extra.saturating_sub(n) } else { extra };
            counts.recv = list(1, action.type_size(if types > 0 { n + types } else { usize::MAX }, out)?)?;
        }
        Kind::Alltoallv => {
            action.expect(2 * n + 2, 2 * n + 4, "TOTAL COUNTS... TOTAL COUNTS... [TYPE TYPE]")?;
            counts.send = list(1, action.type_size(2 * n + 2, out)?)?;
            counts.recv = list(n + 2, action.type_size(2 * n + 3, out)?)?;
        }
        Kind::ReduceScatter => {
            action.expect(n + 1, n + 2, "COUNTS... FLOPS [TYPE]")?;
            let size = action.type_size(n + 1, out)?;
            (counts.recv, call.element, flops) = (list(0, size)?, element(kind, size), action.amount(n)?);
        }
    }
    call.counts = (counts != Counts::default()).then(|| Arc::new(counts));
    Ok((call, flops))
}
