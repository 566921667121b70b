//! Collectives. Only arguments that MPI defines for this rank are read, since the others may be junk.

use crate::call::{Call, State};
use crate::log::Log;

/// Writes an option with a list of sizes, where a run of equal ones becomes `3*8`.
fn list(key: &str, sizes: &[u64], log: &mut Log) {
    for (index, run) in sizes.chunk_by(|a, b| a == b).enumerate() {
        let before = if index == 0 { key } else { "," };
        match run.len() {
            1 => log.number(before, run[0]),
            times => log.number(before, times as u64).number("*", run[0]),
        };
    }
}

fn record(call: &Call, state: &mut State) {
    let nonblocking = usize::from(call.name.starts_with('I'));
    let statement = call.name.to_ascii_lowercase().replace('_', "-");
    let (name, comm_at, mpi) = (&statement[nonblocking..], call.len - 1 - nonblocking, state.mpi);
    let Some(comm) = state.comm(call, comm_at) else { return };
    let has_root = matches!(name, "bcast" | "reduce" | "gather" | "gatherv" | "scatter" | "scatterv");
    let root = has_root.then(|| comm.members.get(call.int(comm_at - 1) as usize).copied()).flatten();
    let is_root = root == Some(state.comms.rank);
    // These two take the index of the count among the arguments, and then that of the datatype.
    let bytes = |count, datatype| Some(mpi.bytes(call.count(count), call.word(datatype)));
    let sizes = |counts, datatype: usize| -> Vec<u64> {
        let each = |member| {
            if name == "alltoallw" { mpi.handle_at(call.word(datatype), member) } else { call.word(datatype) }
        };
        (0..comm.members.len()).map(|member| mpi.bytes(call.count_at(counts, member), each(member))).collect()
    };
    let (own, send, receive) = match name {
        "barrier" => (None, vec![], vec![]),
        "gather" if is_root => (bytes(4, 5), vec![], vec![]),
        "scatter" if !is_root => (bytes(4, 5), vec![], vec![]),
        "allgather" | "alltoall" => (bytes(4, 5), vec![], vec![]),
        "gatherv" if is_root => (None, vec![], sizes(4, 6)),
        "bcast" | "gather" | "gatherv" | "scatter" => (bytes(1, 2), vec![], vec![]),
        "scatterv" if is_root => (None, sizes(1, 3), vec![]),
        "scatterv" => (bytes(5, 6), vec![], vec![]),
        "allgatherv" => (None, vec![], sizes(4, 6)),
        "alltoallv" | "alltoallw" if call.word(0) == mpi.in_place => (None, sizes(5, 7), sizes(5, 7)),
        "alltoallv" | "alltoallw" => (None, sizes(1, 3), sizes(5, 7)),
        "reduce-scatter" => (None, vec![], sizes(2, 3)),
        _ => (bytes(2, 3), vec![], vec![]),
    };
    let log = &mut state.log;
    let offset = log.begin(&statement.replace("allw", "allv"));
    if let Some(bytes) = own {
        log.number(" ", bytes);
    }
    if let Some(root) = root {
        log.number(" root=", root.into());
    }
    let reduces = name.contains("reduce") || name.contains("scan");
    if reduces && own.iter().chain(&receive).any(|&bytes| bytes > 0) {
        log.number(" element=", mpi.bytes(1, call.word(3)));
    }
    list(" send=", &send, log);
    list(" recv=", &receive, log);
    comm.write(log);
    match nonblocking {
        1 => state.requests.post(mpi.handle_at(call.last(), 0), offset, None, log),
        _ => _ = log.text("\n"),
    }
}

pub fn collective(call: &mut Call) {
    call.run(record);
}
