//! The fixed rules of Open MPI's tuned component, for commutative operations.
//!
//! The thresholds are those of `coll_tuned_decision_fixed.c`, which is the same from 4.1.0 to 5.0.10.

use hopsim_sim::collective::Kind;

use super::call::CallInfo;
use super::catalogue::catalogue;
use super::select::Choice;
use super::{Algorithm, Flavour};

/// Each row applies from a number of ranks upwards. Each of its entries applies from a number of bytes
/// upwards, and gives Open MPI's number of the algorithm.
type Table = &'static [(u32, &'static [(u64, u8)])];

const K: u64 = 1 << 10;
const M: u64 = 1 << 20;

/// The algorithm that the fixed rules give a call.
pub(super) fn choice(call: &CallInfo) -> Choice {
    let (table, bytes) = match call.kind {
        Kind::Allgather => (ALLGATHER, call.block),
        Kind::Allgatherv => (ALLGATHERV, call.block),
        Kind::Allreduce => (ALLREDUCE, call.total),
        Kind::Alltoall => (ALLTOALL, call.block),
        Kind::Alltoallv => (ALLTOALLV, 0),
        Kind::Barrier => (BARRIER, 0),
        Kind::Bcast => (BCAST, call.total),
        Kind::Gather => (GATHER, call.block),
        Kind::Reduce => (REDUCE, call.total),
        Kind::ReduceScatter => (REDUCE_SCATTER, call.total),
        Kind::ReduceScatterBlock => (REDUCE_SCATTER_BLOCK, call.block),
        Kind::Scatter => (SCATTER, call.block),
        // The tuned component leaves these to the basic one.
        Kind::Exscan | Kind::Gatherv | Kind::Scan | Kind::Scatterv => {
            return Choice::plain(Algorithm::Linear, Flavour::OpenMpi);
        }
    };
    let number = row_for(row_for(table, call.ranks), bytes);
    Choice::plain(catalogue(call.kind).0[usize::from(number) - 1].0, Flavour::OpenMpi)
}

/// The last row that starts at or below `key`.
fn row_for<K: Ord, V: Copy>(rows: &[(K, V)], key: K) -> V {
    rows[rows.partition_point(|(start, _)| *start <= key) - 1].1
}

#[rustfmt::skip]
const ALLREDUCE: Table = &[
    (0, &[(0, 4), (8, 3), (4 * K, 4), (8 * K, 3), (16 * K, 4), (64 * K, 5), (256 * K, 6)]),
    (4, &[(0, 4), (16, 3), (8 * K, 6)]),
    (8, &[(0, 3), (8 * K, 6)]),
    (16, &[(0, 5), (64, 3), (4 * K, 6)]),
    (32, &[(0, 5), (128, 6)]),
    (64, &[(0, 3), (256 * K, 6)]),
    (128, &[(0, 2), (128 * K, 3), (256 * K, 6)]),
    (256, &[(0, 2), (4 * K, 6)]),
    (512, &[(0, 2), (2 * K, 3), (16 * K, 6)]),
    (2048, &[(0, 2), (2 * K, 5), (4 * K, 3), (16 * K, 6)]),
    (4096, &[(0, 2), (2 * K, 5), (16 * K, 3), (32 * K, 6)]),
];

#[rustfmt::skip]
const ALLTOALL: Table = &[
    (0, &[(0, 2), (2, 5), (4, 2), (16, 5), (64, 2), (256, 5), (4 * K, 2), (32 * K, 4), (256 * K, 5), (M, 2)]),
    (3, &[(0, 4), (8 * K, 1), (16 * K, 4), (64 * K, 1), (512 * K, 2), (M, 1)]),
    (8, &[(0, 4), (256 * K, 1)]),
    (16, &[(0, 4), (4, 3), (512, 4), (8 * K, 1), (32 * K, 4), (256 * K, 1), (512 * K, 4)]),
    (32, &[(0, 3), (512, 1), (512 * K, 4)]),
    (64, &[(0, 3), (K, 1), (2 * K, 4), (4 * K, 1), (256 * K, 2)]),
    (128, &[(0, 3), (K, 4), (2 * K, 1), (256 * K, 2)]),
    (256, &[(0, 3), (K, 4), (8 * K, 1), (32 * K, 2)]),
    (512, &[(0, 3), (512, 4), (8 * K, 1), (16 * K, 4), (128 * K, 1), (256 * K, 2)]),
    (1024, &[(0, 3), (512, 4), (K, 1), (2 * K, 4), (16 * K, 1), (256 * K, 4)]),
    (2048, &[(0, 3), (K, 4), (4 * K, 1), (8 * K, 4), (128 * K, 1)]),
    (4096, &[(0, 3), (2 * K, 4), (8 * K, 1), (16 * K, 4), (32 * K, 1), (64 * K, 4)]),
];

#[rustfmt::skip]
const ALLTOALLV: Table = &[
    (0, &[(0, 2)]),
    (4, &[(0, 1)]),
    (64, &[(0, 2)]),
    (128, &[(0, 1)]),
    (256, &[(0, 2)]),
    (1024, &[(0, 1)]),
];

#[rustfmt::skip]
const BARRIER: Table = &[
    (0, &[(0, 3)]),
    (4, &[(0, 1)]),
    (8, &[(0, 3)]),
    (64, &[(0, 4)]),
    (256, &[(0, 6)]),
    (512, &[(0, 4)]),
    (1024, &[(0, 6)]),
    (4096, &[(0, 4)]),
];

#[rustfmt::skip]
const BCAST: Table = &[
    (0, &[(0, 3), (32, 5), (256, 3), (512, 7), (K, 1), (32 * K, 5), (128 * K, 2), (256 * K, 1), (512 * K, 6),
        (M, 5)]),
    (4, &[(0, 5), (64, 6), (128, 5), (2 * K, 6), (8 * K, 1), (M, 2)]),
    (8, &[(0, 7), (8, 5), (64, 7), (4 * K, 5), (16 * K, 6), (32 * K, 1)]),
    (16, &[(0, 7), (4 * K, 6), (M, 8)]),
    (32, &[(0, 6), (2 * K, 7)]),
    (64, &[(0, 7)]),
    (128, &[(0, 6), (2, 5), (16 * K, 1), (32 * K, 5), (64 * K, 7)]),
    (256, &[(0, 7), (16 * K, 4), (32 * K, 7)]),
    (1024, &[(0, 7), (512 * K, 8)]),
    (2048, &[(0, 7), (256 * K, 8)]),
    (4096, &[(0, 7), (8 * K, 5), (16 * K, 7), (256 * K, 8)]),
];

#[rustfmt::skip]
const REDUCE: Table = &[
    (0, &[(0, 7), (8, 4), (16, 3), (32, 1), (256 * K, 3), (512 * K, 2), (M, 3)]),
    (4, &[(0, 4), (4 * K, 2), (64 * K, 5), (256 * K, 1), (512 * K, 5), (M, 1)]),
    (8, &[(0, 4), (8 * K, 5)]),
    (16, &[(0, 4), (4 * K, 5)]),
    (32, &[(0, 5)]),
    (256, &[(0, 5), (8 * K, 6), (16 * K, 5)]),
    (512, &[(0, 5)]),
    (2048, &[(0, 5), (512, 6), (K, 5), (8 * K, 6), (16 * K, 5)]),
    (4096, &[(0, 5), (16, 6), (32, 5), (K, 6), (2 * K, 5), (8 * K, 6), (16 * K, 5)]),
];

#[rustfmt::skip]
const REDUCE_SCATTER: Table = &[
    (0, &[(0, 3), (64 * K, 4), (128 * K, 3)]),
    (4, &[(0, 1), (8, 2), (256 * K, 3)]),
    (8, &[(0, 2), (256 * K, 3)]),
    (32, &[(0, 1), (64, 2), (2 * K, 4), (512 * K, 3)]),
    (64, &[(0, 1), (256, 2), (512, 4), (2 * K, 2), (4 * K, 4)]),
    (128, &[(0, 1), (256, 2), (512, 4)]),
    (256, &[(0, 1), (256, 2), (K, 4)]),
    (512, &[(0, 1), (512, 2), (2 * K, 4), (8 * K, 2), (16 * K, 4)]),
    (1024, &[(0, 1), (512, 2), (4 * K, 4), (16 * K, 2), (32 * K, 4)]),
    (2048, &[(0, 1), (512, 2), (4 * K, 4)]),
    (4096, &[(0, 1), (K, 2), (8 * K, 4)]),
];

#[rustfmt::skip]
const REDUCE_SCATTER_BLOCK: Table = &[
    (0, &[(0, 2), (4, 4), (8, 3), (16, 4), (128, 3), (256, 4), (4 * K, 3), (8 * K, 4), (128 * K, 1)]),
    (4, &[(0, 3), (8, 2), (32, 4), (256, 3), (8 * K, 4), (16 * K, 3), (M, 1)]),
    (8, &[(0, 1), (4, 3), (32, 4), (128, 3), (512 * K, 1), (4 * M, 4)]),
    (16, &[(0, 1), (32, 3), (512 * K, 1), (2 * M, 3), (4 * M, 4)]),
    (32, &[(0, 3), (4, 1), (16, 4), (64 * K, 1), (256 * K, 4)]),
];

#[rustfmt::skip]
const ALLGATHER: Table = &[
    (0, &[(0, 6)]),
    (3, &[(0, 3)]),
    (32, &[(0, 3), (K, 5), (64 * K, 4)]),
    (64, &[(0, 3), (512, 5), (64 * K, 4)]),
    (128, &[(0, 3), (512, 5), (128 * K, 4), (512 * K, 5), (M, 4)]),
    (256, &[(0, 3), (32, 2), (128, 3), (K, 5), (128 * K, 4), (512 * K, 5), (M, 4)]),
    (512, &[(0, 3), (64, 2), (256, 3), (2 * K, 5)]),
    (1024, &[(0, 3), (4, 2), (8, 3), (16, 2), (32, 3), (256, 2), (512, 3), (4 * K, 5)]),
    (2048, &[(0, 2), (32, 3), (128, 2), (512, 3), (4 * K, 5)]),
    (4096, &[(0, 3), (2, 2), (8, 3), (16, 2), (512, 3), (4 * K, 5)]),
];

#[rustfmt::skip]
const ALLGATHERV: Table = &[
    (0, &[(0, 3), (2 * K, 5), (4 * K, 3), (8 * K, 5)]),
    (3, &[(0, 1), (256, 4), (4 * K, 3), (8 * K, 4), (16 * K, 2), (256 * K, 4)]),
    (8, &[(0, 1), (K, 2)]),
    (16, &[(0, 1), (128, 2), (256 * K, 3)]),
    (32, &[(0, 1), (256, 2), (8 * K, 3)]),
    (64, &[(0, 1), (256, 2), (4 * K, 3)]),
    (128, &[(0, 2), (K, 4), (64 * K, 3)]),
    (256, &[(0, 2), (K, 3)]),
    (512, &[(0, 2), (512, 1), (K, 2), (4 * K, 4), (M, 3)]),
    (1024, &[(0, 2), (4 * K, 4)]),
];

#[rustfmt::skip]
const GATHER: Table = &[
    (0, &[(0, 3), (2, 1), (4, 2), (32 * K, 1), (64 * K, 2), (128 * K, 3)]),
    (4, &[(0, 2), (K, 1), (8 * K, 2), (32 * K, 1), (256 * K, 3)]),
    (8, &[(0, 2)]),
    (256, &[(0, 2), (2 * K, 1), (8 * K, 2)]),
    (512, &[(0, 2)]),
];

#[rustfmt::skip]
const SCATTER: Table = &[
    (0, &[(0, 3), (2, 1), (128 * K, 3), (256 * K, 1)]),
    (4, &[(0, 2), (2 * K, 1), (4 * K, 2), (8 * K, 1), (32 * K, 3), (M, 1)]),
    (8, &[(0, 2), (16 * K, 3), (M, 1)]),
    (16, &[(0, 2), (16 * K, 1), (32 * K, 3)]),
    (32, &[(0, 2), (512, 3), (8 * K, 2), (16 * K, 3)]),
    (64, &[(0, 2), (512, 3)]),
];
