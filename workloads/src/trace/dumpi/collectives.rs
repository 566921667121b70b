//! Collective calls. Sizes are taken from those arguments that are valid even with `MPI_IN_PLACE`.

use std::sync::Arc;

use hopsim_sim::Result;
use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::Op;

use super::Context;
use super::file::Record;
use super::functions::Role;
use crate::trace::limits::{check_counts, element};
use crate::trace::stream::Queue;

const NULL_DATATYPE: i64 = 1;

pub fn read(record: &Record, context: &mut Context) -> Result<()> {
    let kind = if let Role::Collective(kind) = record.role() { kind } else { Kind::Alltoallv };
    let (get, types) = (|index| record.get(index), context.types);
    // The indices of the communicator and the root among the arguments.
    let (comm, root) = match kind {
        Kind::Barrier => (0, None),
        Kind::Bcast => (3, Some(2)),
        Kind::Reduce | Kind::Gather | Kind::Scatter => (4, Some(3)),
        Kind::Gatherv => (5, Some(4)),
        Kind::Scatterv => (6, Some(5)),
        Kind::Allgather | Kind::Alltoall | Kind::Allgatherv => (4, None),
        _ => (if record.role() == Role::Alltoallw { 1 } else { 3 }, None),
    };
    let Some(comm) = context.comm(get(comm)) else { return Ok(()) };
    let out = &mut *context.out;
    let members = context.comms.members(comm);
    let root = root.map_or(0, get);
    let is_root = members.rank(root)? == context.rank;
    let list = |index, datatype, out: &mut Queue| {
        record.list(index).map(|count| types.bytes(count, get(datatype), out)).collect::<Result<Vec<_>>>()
    };
    let mut counts = Counts::default();
    match kind {
        Kind::Gatherv if is_root => counts.recv = list(0, 6, out)?,
        Kind::Scatterv if is_root => counts.send = list(0, 2, out)?,
        Kind::Allgatherv => counts.recv = list(0, 3, out)?,
        Kind::ReduceScatter => counts.recv = list(0, 1, out)?,
        Kind::Alltoallv if record.role() == Role::Alltoallw => {
            for (list, index) in [(&mut counts.send, 0), (&mut counts.recv, 3)] {
                let blocks = record.list(index).zip(record.types(index + 2));
                let sizes = blocks.map(|(count, datatype)| types.bytes(count, datatype, out));
                *list = sizes.collect::<Result<_>>()?;
            }
        }
        Kind::Alltoallv => {
            // In place, the arguments of the send are ignored, and its datatype is usually the null one.
            let (send, datatype) = if get(1) == NULL_DATATYPE { (2, 2) } else { (0, 1) };
            counts = Counts::new(list(send, datatype, out)?, list(2, 2, out)?);
        }
        _ => {}
    }
    check_counts(kind, is_root, &counts, members.size())?;
    // The size that the count at this index gives, with the datatype that comes next.
    let mut size = |count| types.bytes(get(count), get(count + 1), out);
    let bytes = match kind {
        Kind::Barrier | Kind::Allgatherv | Kind::Alltoallv | Kind::ReduceScatter => 0,
        Kind::Gatherv if is_root => counts.recv[root as usize],
        Kind::Scatterv if is_root => counts.send[root as usize],
        Kind::Gather | Kind::Scatter => size(if is_root { 5 } else { 1 })?,
        Kind::Allgather | Kind::Alltoall | Kind::Gatherv => size(2)?,
        Kind::Scatterv => size(3)?,
        _ => size(0)?,
    };
    let element = element(kind, types.known(get(1)).unwrap_or(1));
    let counts = (counts != Counts::default()).then(|| Arc::new(counts));
    let call = Collective { kind, comm, root: root as u32, bytes, element, counts };
    out.op(Op::Collective { call, request: None });
    Ok(())
}
