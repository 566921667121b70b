//! MPICH 4.3.2's default choices, with the thresholds of its `mpir/generic.json` and `ch4/generic.json`.
//!
//! Left out: its shared-memory algorithms and its node-aware scan.

use hopsim_sim::collective::Kind;

use super::call::CallInfo;
use super::select::Choice;
use super::{Algorithm, Flavour};

const SHORT_BCAST: u64 = 12_288;
const LONG: u64 = 524_288;

/// The choice that ignores where the ranks are.
pub(super) fn choice(call: &CallInfo) -> Choice {
    use Algorithm::*;
    let &CallInfo { ranks, block, total, .. } = call;
    let is_power_of_two = ranks.is_power_of_two();
    let algorithm = match call.kind {
        Kind::Allgather | Kind::Allgatherv if is_power_of_two && total < LONG => RecursiveDoubling,
        Kind::Allgather | Kind::Allgatherv if !is_power_of_two && total < 81_920 => Bruck,
        Kind::Allgather | Kind::Allgatherv => Ring,
        Kind::Allreduce if total <= 8 || call.is_too_short_to_halve() => RecursiveDoubling,
        Kind::Alltoall if ranks >= 8 && block <= 256 => Bruck,
        Kind::Alltoall if block > 32_768 => Pairwise,
        Kind::Alltoall | Kind::Alltoallv => Scattered,
        Kind::Barrier => Bruck,
        Kind::Bcast if ranks < 8 || total <= SHORT_BCAST => Binomial,
        Kind::Bcast if is_power_of_two && total <= LONG => ScatterAllgather,
        Kind::Bcast => ScatterRing,
        Kind::Exscan | Kind::Scan => RecursiveDoubling,
        Kind::Gather | Kind::Scatter => Binomial,
        Kind::Gatherv | Kind::Scatterv => NonblockingLinear,
        Kind::Reduce if total <= 2048 || call.is_too_short_to_halve() => Binomial,
        Kind::Allreduce | Kind::Reduce => Rabenseifner,
        Kind::ReduceScatter | Kind::ReduceScatterBlock if total < LONG => RecursiveHalving,
        Kind::ReduceScatter | Kind::ReduceScatterBlock => Pairwise,
    };
    // Only the ring of allgatherv has segments.
    let segment = if call.kind == Kind::Allgatherv { 32_768 } else { 0 };
    Choice { segment, ..Choice::plain(algorithm, Flavour::Mpich) }
}

/// Whether the ch4 device divides the call into work within nodes and work between them.
pub(super) fn wants_two_levels(call: &CallInfo) -> bool {
    match call.kind {
        Kind::Allreduce | Kind::Barrier | Kind::Reduce => true,
        Kind::Bcast => {
            call.ranks < 8 || call.total < if call.ranks.is_power_of_two() { LONG } else { SHORT_BCAST }
        }
        _ => false,
    }
}
