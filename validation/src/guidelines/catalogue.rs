//! The pattern guidelines of Hunold and others. A *mock-up* emulates a collective with other collectives,
//! and the collective should be no slower than it.

use hopsim_sim::collective::Kind::{self, *};

use self::Amount::*;
use self::Part::*;

/// How much data a part of a mock-up handles, when the collective is called with n bytes on p ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Amount {
    /// n.
    Same,
    /// p * n.
    All,
    /// p * n, as single bytes under a bitwise OR.
    AllAsBytes,
    /// n / p, rounded up to whole elements.
    Share,
    /// n, distributed to the ranks in turn, in chunks of four elements.
    Cyclic,
    /// n for the root, and nothing for the others.
    RootOnly,
}

/// One thing that the ranks of a mock-up do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// A collective with root 0.
    Call(Kind, Amount),
    /// Every rank copies or clears memory.
    Copy(Amount),
    /// The root copies n bytes.
    RootCopy,
    /// Every rank but the first reduces n bytes.
    ReduceLocal,
}

/// A collective, and a way to emulate it with others.
#[derive(Debug)]
pub struct Pattern {
    /// The collective.
    pub collective: Kind,
    /// The mock-up.
    pub(crate) parts: &'static [Part],
    /// What PGMPITuneLib and ReproMPI call the mock-up.
    pub names: &'static [&'static str],
}

impl Pattern {
    /// The mock-up's collectives with their amounts.
    pub(crate) fn calls(&self) -> impl Iterator<Item = (Kind, Amount)> {
        self.parts.iter().filter_map(|part| match *part {
            Call(kind, amount) => Some((kind, amount)),
            _ => None,
        })
    }

    /// The mock-up in words, such as `reduce + bcast`.
    pub fn mock_up(&self) -> String {
        let local = self.parts.contains(&ReduceLocal).then_some("reduce-local");
        self.calls().map(|(kind, _)| kind.name()).chain(local).collect::<Vec<_>>().join(" + ")
    }

    /// The guideline in words, such as `allreduce <= reduce + bcast`.
    pub fn guideline(&self) -> String {
        format!("{} <= {}", self.collective.name(), self.mock_up())
    }
}

const fn pattern(collective: Kind, parts: &'static [Part], names: &'static [&'static str]) -> Pattern {
    Pattern { collective, parts, names }
}

/// The 23 guidelines of PGMPITuneLib, and the two more of PGMPI.
#[rustfmt::skip]
pub static PATTERNS: [Pattern; 25] = [
    pattern(Allgather, &[Call(Gather, Same), Call(Bcast, All)],
        &["allgather_as_gather_bcast", "GL_Allgather_as_GatherBcast"]),
    pattern(Allgather, &[Copy(All), Call(Alltoall, Same)],
        &["allgather_as_alltoall", "GL_Allgather_as_Alltoall"]),
    pattern(Allgather, &[Copy(All), Copy(Same), Call(Allreduce, AllAsBytes)],
        &["allgather_as_allreduce", "GL_Allgather_as_Allreduce"]),
    pattern(Allgather, &[Call(Allgatherv, Same)], &["allgather_as_allgatherv"]),
    pattern(Allreduce, &[Call(Reduce, Same), Call(Bcast, Same)],
        &["allreduce_as_reduce_bcast", "GL_Allreduce_as_ReduceBcast"]),
    pattern(Allreduce, &[Copy(Same), Call(ReduceScatterBlock, Share), Call(Allgather, Share), Copy(Same)],
        &["allreduce_as_reducescatterblock_allgather", "GL_Allreduce_as_ReducescatterblockAllgather"]),
    pattern(Allreduce, &[Call(ReduceScatter, Cyclic), Call(Allgatherv, Cyclic)],
        &["allreduce_as_reducescatter_allgatherv", "GL_Allreduce_as_ReducescatterAllgatherv",
            "GL_Allreduce_as_ReducescatterAllgather"]),
    pattern(Alltoall, &[Call(Alltoallv, Same)], &["alltoall_as_alltoallv"]),
    pattern(Bcast, &[Call(Allgatherv, RootOnly)], &["bcast_as_allgatherv"]),
    pattern(Bcast, &[RootCopy, Call(Scatter, Share), Call(Allgather, Share), Copy(Same)],
        &["bcast_as_scatter_allgather", "GL_Bcast_as_ScatterAllgather"]),
    pattern(Gather, &[Call(Allgather, Same)], &["gather_as_allgather", "GL_Gather_as_Allgather"]),
    pattern(Gather, &[Call(Gatherv, Same)], &["gather_as_gatherv"]),
    pattern(Gather, &[Copy(All), Copy(Same), Call(Reduce, AllAsBytes)],
        &["gather_as_reduce", "GL_Gather_as_Reduce"]),
    pattern(Reduce, &[Call(Allreduce, Same)], &["reduce_as_allreduce", "GL_Reduce_as_Allreduce"]),
    pattern(Reduce, &[Copy(Same), Call(ReduceScatterBlock, Share), Call(Gather, Share), RootCopy],
        &["reduce_as_reducescatterblock_gather", "GL_Reduce_as_ReducescatterblockGather"]),
    pattern(Reduce, &[Call(ReduceScatter, Cyclic), Call(Gatherv, Cyclic)],
        &["reduce_as_reducescatter_gatherv", "GL_Reduce_as_ReducescatterGatherv",
            "GL_Reduce_as_ReducescatterGather"]),
    pattern(Reduce, &[Call(ReduceScatter, RootOnly)], &["reduce_as_reducescatter"]),
    pattern(ReduceScatterBlock, &[Call(Reduce, All), Call(Scatter, Same)],
        &["reducescatterblock_as_reduce_scatter", "GL_Reduce_scatter_block_as_ReduceScatter"]),
    pattern(ReduceScatterBlock, &[Call(ReduceScatter, Same)], &["reducescatterblock_as_reducescatter"]),
    pattern(ReduceScatterBlock, &[Call(Allreduce, All), Copy(Same)], &["reducescatterblock_as_allreduce"]),
    pattern(Scan, &[Call(Exscan, Same), RootCopy, ReduceLocal],
        &["scan_as_exscan_reducelocal", "GL_Scan_as_ExscanReducelocal"]),
    pattern(Scatter, &[Call(Bcast, All), Copy(Same)], &["scatter_as_bcast", "GL_Scatter_as_Bcast"]),
    pattern(Scatter, &[Call(Scatterv, Same)], &["scatter_as_scatterv"]),
    pattern(ReduceScatter, &[Call(Allreduce, All), Copy(Same)], &["GL_Reduce_scatter_as_Allreduce"]),
    pattern(ReduceScatter, &[Call(Reduce, All), Call(Scatterv, Same)], &["GL_Reduce_scatter_as_ReduceScatterv"]),
];

/// The size that a collective is checked at: n bytes per rank or block, as ReproMPI counts.
#[derive(Clone, Copy, Debug)]
pub struct CallSize {
    /// n.
    pub bytes: u64,
    /// The size of an element, which divides n.
    pub element: u32,
    /// p.
    pub ranks: u32,
}

impl CallSize {
    /// The size of an element is the greatest common divisor of `element` and `bytes`.
    pub fn new(bytes: u64, element: u32, ranks: u32) -> CallSize {
        CallSize { bytes, element: num_integer::gcd(element.max(1).into(), bytes) as u32, ranks }
    }

    /// The bytes of `amount` that belong to `rank`.
    pub fn of(self, amount: Amount, rank: u32) -> u64 {
        let (element, ranks, rank) = (u64::from(self.element), u64::from(self.ranks), u64::from(rank));
        let count = self.bytes / element;
        match amount {
            Same => self.bytes,
            All | AllAsBytes => self.bytes.saturating_mul(ranks),
            Share => count.div_ceil(ranks) * element,
            Cyclic => {
                let (chunks, with_extra) = (count / 4 / ranks, count / 4 % ranks);
                let rest = if rank == with_extra { count % 4 } else { 0 };
                (4 * (chunks + u64::from(rank < with_extra)) + rest) * element
            }
            RootOnly if rank == 0 => self.bytes,
            RootOnly => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_is_distributed_in_chunks_of_four() {
        let size = CallSize::new(4 * 31, 4, 5);
        assert_eq!([0, 1, 2, 3, 4].map(|rank| size.of(Cyclic, rank) / 4), [8, 8, 7, 4, 4]);
        assert_eq!((size.of(Share, 0), CallSize::new(6, 4, 5).element), (28, 2));
    }
}
