//! The library that `hopsim trace record` preloads into an MPI program. Each rank writes its calls,
//! in hopsim's trace format, to a file beside the library.
//!
//! It is built without MPI and uses only the standard library. Arguments pass through as machine
//! words, and the real functions are found at run time. It exports both `MPI_Send` and `PMPI_Send`,
//! since every Fortran binding ends in one of the two; calls that MPI makes to itself are passed on
//! unrecorded. It sends no message of its own.

// Replacing the functions of a C library needs unsafe code. The only pointers that are followed are those of
// calls that MPI has accepted.
#![allow(unsafe_code)]

mod call;
mod collectives;
mod comms;
mod log;
mod messages;
mod mpi;
mod requests;

use std::ffi::c_int;
use std::sync::OnceLock;

/// Exports one symbol.
macro_rules! entry {
    ($prefix:literal $name:literal $suffix:literal $handler:path, $($argument:ident)*) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, $name, $suffix))]
            extern "C" fn entry($($argument: usize),*) -> c_int {
                static REAL: OnceLock<usize> = OnceLock::new();
                call::dispatch($name, $suffix, &REAL, &[$($argument),*], $handler)
            }
        };
    };
}

/// Exports a function under both prefixes, once for each suffix.
macro_rules! entries {
    ($name:literal [$($suffix:literal)*] $handler:path, $arguments:tt) => {
        $(entries!($name $suffix $handler, $arguments);)*
    };
    ($name:literal $suffix:literal $handler:path, [$($argument:ident)*]) => {
        entry!("MPI_" $name $suffix $handler, $($argument)*);
        entry!("PMPI_" $name $suffix $handler, $($argument)*);
    };
}

/// Names as many arguments as a function has.
macro_rules! with_arguments {
    (0 $($rest:tt)*) => { entries!($($rest)* []); };
    (1 $($rest:tt)*) => { entries!($($rest)* [a]); };
    (2 $($rest:tt)*) => { entries!($($rest)* [a b]); };
    (3 $($rest:tt)*) => { entries!($($rest)* [a b c]); };
    (4 $($rest:tt)*) => { entries!($($rest)* [a b c d]); };
    (5 $($rest:tt)*) => { entries!($($rest)* [a b c d e]); };
    (6 $($rest:tt)*) => { entries!($($rest)* [a b c d e f]); };
    (7 $($rest:tt)*) => { entries!($($rest)* [a b c d e f g]); };
    (8 $($rest:tt)*) => { entries!($($rest)* [a b c d e f g h]); };
    (9 $($rest:tt)*) => { entries!($($rest)* [a b c d e f g h i]); };
    (10 $($rest:tt)*) => { entries!($($rest)* [a b c d e f g h i j]); };
    (12 $($rest:tt)*) => { entries!($($rest)* [a b c d e f g h i j k l]); };
    (13 $($rest:tt)*) => { entries!($($rest)* [a b c d e f g h i j k l m]); };
}

/// For each handler: the suffixes (`_c` has 64-bit counts), and its functions with their numbers of arguments.
macro_rules! wrap {
    ($($handler:path, $suffixes:tt: $($name:literal $count:tt),*;)*) => {
        $($(with_arguments!($count $name $suffixes $handler,);)*)*
    };
}

wrap! {
    call::init, [""]: "Init" 2, "Init_thread" 4;
    call::finalize, [""]: "Finalize" 0;

    messages::send, ["" "_c"]:
        "Send" 6, "Ssend" 6, "Bsend" 6, "Rsend" 6, "Isend" 7, "Issend" 7, "Ibsend" 7, "Irsend" 7,
        "Send_init" 7, "Ssend_init" 7, "Bsend_init" 7, "Rsend_init" 7;
    messages::receive, ["" "_c"]: "Recv" 7;
    messages::post_receive, ["" "_c"]: "Irecv" 7, "Recv_init" 7;
    messages::exchange, ["" "_c"]: "Sendrecv" 12, "Sendrecv_replace" 9;
    messages::probe, [""]: "Probe" 4, "Iprobe" 5, "Mprobe" 5, "Improbe" 6;
    messages::receive_probed, ["" "_c"]: "Mrecv" 5, "Imrecv" 5;

    requests::start, [""]: "Start" 1, "Startall" 2;
    requests::complete, [""]:
        "Wait" 2, "Waitall" 3, "Waitany" 4, "Waitsome" 5, "Test" 3, "Testall" 4, "Testany" 5, "Testsome" 5;
    requests::cancel, [""]: "Cancel" 1;
    requests::free, [""]: "Request_free" 1;

    collectives::collective, [""]: "Barrier" 1, "Ibarrier" 2;
    collectives::collective, ["" "_c"]:
        "Bcast" 5, "Reduce" 7, "Allreduce" 6, "Scan" 6, "Exscan" 6, "Reduce_scatter" 6, "Reduce_scatter_block" 6,
        "Gather" 8, "Gatherv" 9, "Scatter" 8, "Scatterv" 9, "Allgather" 7, "Allgatherv" 8,
        "Alltoall" 7, "Alltoallv" 9, "Alltoallw" 9,
        "Ibcast" 6, "Ireduce" 8, "Iallreduce" 7, "Iscan" 7, "Iexscan" 7, "Ireduce_scatter" 7,
        "Ireduce_scatter_block" 7, "Igather" 9, "Igatherv" 10, "Iscatter" 9, "Iscatterv" 10, "Iallgather" 8,
        "Iallgatherv" 9, "Ialltoall" 8, "Ialltoallv" 10, "Ialltoallw" 10;

    comms::create, [""]:
        "Comm_dup" 2, "Comm_dup_with_info" 3, "Comm_create" 3, "Comm_create_group" 4, "Comm_split" 4,
        "Comm_split_type" 5, "Cart_create" 6, "Cart_sub" 3, "Graph_create" 6, "Dist_graph_create" 9,
        "Dist_graph_create_adjacent" 10, "Intercomm_merge" 3;
    comms::duplicate_later, [""]: "Comm_idup" 3, "Comm_idup_with_info" 4;
    comms::free, [""]: "Comm_free" 1, "Comm_disconnect" 1;

    call::unmodelled, [""]:
        "Intercomm_create" 6, "Comm_spawn" 8, "Comm_spawn_multiple" 9, "Comm_accept" 5, "Comm_connect" 5,
        "Fetch_and_op" 7, "Compare_and_swap" 7, "Win_fence" 2, "Win_start" 3, "Win_post" 3;
    call::unmodelled, ["" "_c"]:
        "Isendrecv" 12, "Isendrecv_replace" 9,
        "Put" 8, "Get" 8, "Accumulate" 9, "Get_accumulate" 12,
        "Rput" 9, "Rget" 9, "Raccumulate" 10, "Rget_accumulate" 13,
        "Neighbor_allgather" 7, "Neighbor_allgatherv" 8, "Neighbor_alltoall" 7, "Neighbor_alltoallv" 9,
        "Neighbor_alltoallw" 9, "Ineighbor_allgather" 8, "Ineighbor_allgatherv" 9, "Ineighbor_alltoall" 8,
        "Ineighbor_alltoallv" 10, "Ineighbor_alltoallw" 10,
        "File_read" 5, "File_read_all" 5, "File_read_at" 6, "File_read_at_all" 6, "File_read_shared" 5,
        "File_read_ordered" 5, "File_read_all_begin" 4, "File_read_at_all_begin" 5, "File_read_ordered_begin" 4,
        "File_iread" 5, "File_iread_all" 5, "File_iread_at" 6, "File_iread_at_all" 6, "File_iread_shared" 5,
        "File_write" 5, "File_write_all" 5, "File_write_at" 6, "File_write_at_all" 6, "File_write_shared" 5,
        "File_write_ordered" 5, "File_write_all_begin" 4, "File_write_at_all_begin" 5,
        "File_write_ordered_begin" 4, "File_iwrite" 5, "File_iwrite_all" 5, "File_iwrite_at" 6,
        "File_iwrite_at_all" 6, "File_iwrite_shared" 5;
}
