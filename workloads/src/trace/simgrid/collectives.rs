//! Collective actions. Counts are elements, and lists have one for each rank of the world.

use std::sync::Arc;

use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::Op;
use hopsim_sim::{Error, Rank, Result};

use super::{Arguments, SimGrid, State};
use crate::trace::reader::{Remark, checked_rank, element};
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

impl SimGrid {
    /// Reads a collective; false if `action` is something else.
    pub(super) fn collective(
        &mut self,
        rank: Rank,
        action: &[u8],
        arguments: &Arguments,
        state: &mut State,
        out: &mut Queue,
    ) -> Result<bool> {
        let nonblocking = action.strip_prefix(b"i");
        let Some(written) = kind(nonblocking.unwrap_or(action)) else { return Ok(false) };
        state.meets_limits = true;
        if std::mem::take(&mut state.has_split) {
            out.remark(Remark::Lost, "a collective after a comm_split, with no record of its communicator");
        }
        let (call, flops) = match self.usual_form(written, arguments)? {
            Some((kind, values)) => {
                read(rank, self.comms.ranks(), kind, &Arguments { values: &values, ..*arguments }, out)?
            }
            None => read(rank, self.comms.ranks(), written, arguments, out)?,
        };
        let request = nonblocking.map(|_| state.pending.post_collective(written, out));
        out.op(Op::Collective { call, request });
        if flops > 0.0 {
            out.op(Op::Flops(flops));
        }
        Ok(true)
    }
}

/// Checks that a rank that both sends and receives blocks gives them one size. `types` is where those start.
fn check_sides(kind: Kind, arguments: &Arguments, types: usize) -> Result<()> {
    // A line with one datatype means it for both sides.
    let size = |side: usize| {
        let datatype = if arguments.len() == types + 1 { types } else { types + side };
        arguments.bytes(side, arguments.known_size(datatype)?).ok().filter(|&bytes| bytes > 0)
    };
    match (size(0), size(1)) {
        (Some(sent), Some(received)) if sent != received => Err(Error::input(format!(
            "this {} sends blocks of {sent} bytes and receives blocks of {received}; the sizes must be equal",
            kind.name()
        ))),
        _ => Ok(()),
    }
}

/// A call in the usual form, and the flops that follow it.
fn read(
    rank: Rank,
    ranks: u32,
    kind: Kind,
    arguments: &Arguments,
    out: &mut Queue,
) -> Result<(Collective, f64)> {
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
        Kind::Barrier => arguments.expect(0, 0, "")?,
        Kind::Bcast => {
            arguments.expect(1, 3, "COUNT [ROOT [TYPE]]")?;
            (call.bytes, call.root) = (arguments.size(0, 2, out)?, root(1)?.0);
        }
        Kind::Reduce | Kind::Allreduce | Kind::Scan | Kind::Exscan | Kind::ReduceScatterBlock => {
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
            call.bytes = arguments.size(side, types + side, out)?;
            if !rooted || rank.0 == call.root {
                check_sides(kind, arguments, types)?;
            }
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
                call.bytes =
                    arguments.size(if gathers { 0 } else { n }, n + 3 - usize::from(gathers), out)?;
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
    Ok((call, flops))
}
