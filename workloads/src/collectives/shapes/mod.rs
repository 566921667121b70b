//! The patterns of communication that algorithms are composed of.
//!
//! A shape writes step `turn.index` of member `turn.me`, which may be empty, and returns whether it has
//! more. The last step that communicates leaves nothing open.

mod butterfly;
mod exchange;
mod line;
mod ring;
mod torus;
mod tree;

pub(super) use exchange::Pace;
pub(super) use tree::Tree;

use super::Flavour;
use super::turn::{Cut, Turn};

/// A segment size that never divides a message.
pub(super) const UNSEGMENTED: u64 = u64::MAX;

/// What the blocks of a scatter or allgather are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Blocks {
    /// The members' own.
    Owned,
    /// Parts of a broadcast's vector, rounded up to equal sizes, and counted from the root.
    OfBcast,
}

impl Blocks {
    fn apply(self, turn: &mut Turn) {
        if self == Blocks::OfBcast {
            turn.count_from_root();
            let total = turn.total();
            turn.cut = Some(Cut::every(
                0..total,
                total.div_ceil(turn.element * u64::from(turn.size)) * turn.element,
            ));
        }
    }
}

/// Whether a rank sends or receives one message at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Calls {
    Blocking,
    Nonblocking,
}

/// A pattern, with segment sizes in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    /// A local copy of the whole vector, or of all blocks.
    CopyAll,
    /// A local copy of the rank's own block.
    CopyOwn,
    TreeBcast {
        tree: Tree,
        segment: u64,
        calls: Calls,
    },
    SplitTreeBcast {
        segment: u64,
    },
    TreeReduce {
        tree: Tree,
        segment: u64,
    },
    TreeGather,
    TreeScatter(Blocks),
    /// The last member sends the vector to the root.
    HandOver,
    LineBcast,
    LineReduce,
    LineGather {
        calls: Calls,
        skips_empty: bool,
    },
    LineScatter {
        calls: Calls,
        skips_empty: bool,
    },
    SynchronisedGather {
        segment: u64,
    },
    LineScan {
        is_inclusive: bool,
    },
    DoubleRing,
    RingAllgather(Blocks),
    PipelinedRingAllgather {
        segment: u64,
    },
    RingAllreduce {
        segment: u64,
    },
    RingReduceScatter,
    NeighbourAllgather,
    DoublingAllgather(Blocks),
    DoublingAllreduce(Flavour),
    DoublingBarrier,
    DoublingReduceScatter,
    DoublingScan {
        is_inclusive: bool,
    },
    HalvingReduceScatter,
    ButterflyReduceScatter,
    /// The butterfly on a power of two of equal blocks, permuted so that each ends with its owner.
    PermutedReduceScatter,
    RabenseifnerAllreduce(Flavour),
    RabenseifnerReduce(Flavour),
    /// With `shifts`, the blocks arrive rotated and are copied into place.
    BruckAllgather {
        shifts: bool,
    },
    Dissemination,
    SparbitAllgather,
    BruckAlltoall(Flavour),
    PairwiseAlltoall {
        flavour: Flavour,
        skips_empty: bool,
    },
    PairwiseReduceScatter,
    LinearAlltoall(Pace),
    /// The alltoall in which everyone starts with member 0.
    AscendingAlltoall {
        skips_empty: bool,
    },
    /// Towards the owners of the blocks: from everyone and reducing, or from the root alone.
    TorusScatter {
        is_rooted: bool,
    },
    /// From the owners of the blocks: to everyone, or to the root alone.
    TorusGather {
        is_rooted: bool,
    },
}

impl Shape {
    /// Writes one step, and returns whether more may follow.
    #[inline]
    pub fn write(self, turn: &mut Turn) -> bool {
        match self {
            Shape::CopyAll => copy(turn, turn.total()),
            Shape::CopyOwn => copy(turn, turn.outgoing(turn.me)),
            Shape::TreeBcast { tree, segment, calls } => tree::bcast(turn, tree, segment, calls),
            Shape::SplitTreeBcast { segment } => tree::split_bcast(turn, segment),
            Shape::TreeReduce { tree, segment } => tree::reduce(turn, tree, segment),
            Shape::TreeGather => tree::gather(turn),
            Shape::TreeScatter(blocks) => tree::scatter(turn, blocks),
            Shape::HandOver => line::hand_over(turn),
            Shape::LineBcast => line::bcast(turn),
            Shape::LineReduce => line::reduce(turn),
            Shape::LineGather { calls, skips_empty } => line::gather(turn, calls, skips_empty),
            Shape::LineScatter { calls, skips_empty } => line::scatter(turn, calls, skips_empty),
            Shape::SynchronisedGather { segment } => line::synchronised_gather(turn, segment),
            Shape::LineScan { is_inclusive } => line::scan(turn, is_inclusive),
            Shape::DoubleRing => ring::double_ring(turn),
            Shape::RingAllgather(blocks) => ring::allgather(turn, blocks),
            Shape::PipelinedRingAllgather { segment } => ring::pipelined_allgather(turn, segment),
            Shape::RingAllreduce { segment } => ring::allreduce(turn, segment),
            Shape::RingReduceScatter => ring::reduce_scatter(turn),
            Shape::NeighbourAllgather => ring::neighbour_allgather(turn),
            Shape::DoublingAllgather(blocks) => butterfly::doubling::allgather(turn, blocks),
            Shape::DoublingAllreduce(flavour) => butterfly::doubling::allreduce(turn, flavour),
            Shape::DoublingBarrier => butterfly::doubling::barrier(turn),
            Shape::DoublingReduceScatter => butterfly::doubling::reduce_scatter(turn),
            Shape::DoublingScan { is_inclusive } => butterfly::doubling::scan(turn, is_inclusive),
            Shape::HalvingReduceScatter => butterfly::halving::reduce_scatter(turn),
            Shape::ButterflyReduceScatter => butterfly::halving::mirrored_reduce_scatter(turn),
            Shape::PermutedReduceScatter => butterfly::halving::permuted_reduce_scatter(turn),
            Shape::RabenseifnerAllreduce(flavour) => butterfly::halving::allreduce(turn, flavour),
            Shape::RabenseifnerReduce(flavour) => butterfly::halving::reduce(turn, flavour),
            Shape::BruckAllgather { shifts } => exchange::bruck_allgather(turn, shifts),
            Shape::Dissemination => exchange::dissemination(turn),
            Shape::SparbitAllgather => exchange::sparbit_allgather(turn),
            Shape::BruckAlltoall(flavour) => exchange::bruck_alltoall(turn, flavour),
            Shape::PairwiseAlltoall { flavour, skips_empty } => {
                exchange::pairwise_alltoall(turn, flavour, skips_empty)
            }
            Shape::PairwiseReduceScatter => exchange::pairwise_reduce_scatter(turn),
            Shape::LinearAlltoall(pace) => exchange::linear_alltoall(turn, pace),
            Shape::AscendingAlltoall { skips_empty } => exchange::ascending_alltoall(turn, skips_empty),
            Shape::TorusScatter { is_rooted } => torus::scatter(turn, is_rooted),
            Shape::TorusGather { is_rooted } => torus::gather(turn, is_rooted),
        }
    }
}

fn copy(turn: &mut Turn, bytes: u64) -> bool {
    turn.copy(bytes);
    false
}

/// The rounds in which a distance that doubles from 1 stays below `size`.
fn doublings(size: u32) -> u32 {
    size.next_power_of_two().ilog2()
}
