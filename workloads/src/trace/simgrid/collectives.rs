//! Collective actions. Counts are elements, and lists have one for each rank of the world.

use std::sync::Arc;

use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::Op;
use hopsim_sim::{Rank, Result};

use super::Arguments;
use super::messages::Pending;
use crate::trace::reader::{checked_rank, element};
use crate::trace::sequence::Queue;

fn kind(action: &[u8]) -> Option<Kind> {
    match action {
        b"reducescatter" | b"reduce_scatter" => Some(Kind::ReduceScatter),
        _ => Kind::ALL
            .iter()
            .find(|(_, name)| name.as_bytes() == action && !name.contains('-'))
            .map(|(kind, _)| *kind),
    }
}

/// Reads a collective; false if `action` is something else.
pub fn read(
    rank: Rank,
    ranks: u32,
    action: &[u8],
    arguments: &Arguments,
    pending: &mut Pending,
    out: &mut Queue,
) -> Result<bool> {
    let nonblocking = action.strip_prefix(b"i");
    let Some(kind) = kind(nonblocking.unwrap_or(action)) else { return Ok(false) };
    let n = ranks as usize;
    let root = |index: usize| {
        if index < arguments.len() { checked_rank(arguments.integer(index)?, ranks) } else { Ok(Rank(0)) }
    };
    let list = |first: usize, size| {
        (first..first + n).map(|index| arguments.bytes(index, size)).collect::<Result<Vec<_>>>()
    };
    let mut call = Collective::world(kind, 0, 1);
    let (mut counts, mut flops) = (Counts::default(), 0.0);
    match kind {
        Kind::Barrier | Kind::ReduceScatterBlock => arguments.expect(0, 0, "")?,
        Kind::Bcast => {
            arguments.expect(1, 3, "COUNT [ROOT [TYPE]]")?;
            (call.bytes, call.root) = (arguments.bytes(0, arguments.type_size(2, out)?)?, root(1)?.0);
        }
        Kind::Reduce | Kind::Allreduce | Kind::Scan | Kind::Exscan => {
            let rooted = kind == Kind::Reduce;
            let last = 2 + usize::from(rooted);
            arguments.expect(
                2,
                last + 1,
                if rooted { "COUNT FLOPS [ROOT [TYPE]]" } else { "COUNT FLOPS [TYPE]" },
            )?;
            let size = arguments.type_size(last, out)?;
            (call.bytes, call.element, flops) =
                (arguments.bytes(0, size)?, element(kind, size), arguments.amount(1)?);
            call.root = if rooted { root(2)?.0 } else { 0 };
        }
        Kind::Gather | Kind::Scatter | Kind::Allgather | Kind::Alltoall => {
            let rooted = matches!(kind, Kind::Gather | Kind::Scatter);
            let types = 2 + usize::from(rooted);
            arguments.expect(
                2,
                types + 2,
                if rooted { "COUNT COUNT [ROOT [TYPE TYPE]]" } else { "COUNT COUNT [TYPE TYPE]" },
            )?;
            call.root = if rooted { root(2)?.0 } else { 0 };
            // Every rank gives its own side. A root that works in place gives only the other.
            let own = usize::from(kind == Kind::Scatter);
            let side =
                if arguments.integer(own)? > 0 || rooted && rank.0 != call.root { own } else { 1 - own };
            call.bytes = arguments.bytes(side, arguments.type_size(types + side, out)?)?;
        }
        Kind::Gatherv | Kind::Scatterv => {
            let gathers = kind == Kind::Gatherv;
            let usage = if gathers {
                "COUNT COUNTS... [ROOT [TYPE TYPE]]"
            } else {
                "COUNTS... COUNT [ROOT [TYPE TYPE]]"
            };
            arguments.expect(n + 1, n + 4, usage)?;
            call.root = root(n + 1)?.0;
            if rank.0 == call.root {
                let all =
                    list(usize::from(gathers), arguments.type_size(n + 2 + usize::from(gathers), out)?)?;
                call.bytes = all[rank.index()];
                *(if gathers { &mut counts.recv } else { &mut counts.send }) = all;
            } else {
                let size = arguments.type_size(n + 3 - usize::from(gathers), out)?;
                call.bytes = arguments.bytes(if gathers { 0 } else { n }, size)?;
            }
        }
        Kind::Allgatherv => {
            arguments.expect(n + 1, 2 * n + 3, "COUNT COUNTS... [TYPE TYPE] [DISPLACEMENTS...]")?;
            let extra = arguments.len() - n - 1;
            let types = if extra > 2 { extra.saturating_sub(n) } else { extra };
            counts.recv = list(1, arguments.type_size(if types > 0 { n + types } else { usize::MAX }, out)?)?;
        }
        Kind::Alltoallv => {
            arguments.expect(2 * n + 2, 2 * n + 4, "TOTAL COUNTS... TOTAL COUNTS... [TYPE TYPE]")?;
            counts.send = list(1, arguments.type_size(2 * n + 2, out)?)?;
            counts.recv = list(n + 2, arguments.type_size(2 * n + 3, out)?)?;
        }
        Kind::ReduceScatter => {
            arguments.expect(n + 1, n + 2, "COUNTS... FLOPS [TYPE]")?;
            let size = arguments.type_size(n + 1, out)?;
            (counts.recv, call.element, flops) = (list(0, size)?, element(kind, size), arguments.amount(n)?);
        }
    }
    call.counts = (counts != Counts::default()).then(|| Arc::new(counts));
    let request = nonblocking.map(|_| pending.post_collective(out));
    out.op(Op::Collective { call, request });
    if flops > 0.0 {
        out.op(Op::Flops(flops));
    }
    Ok(true)
}
