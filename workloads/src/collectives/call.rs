//! What the choice of an algorithm may depend on: the sizes of a call, and how its ranks are spread over nodes.

use hopsim_sim::collective::{Collective, Kind};
use hopsim_sim::{Error, Result};
use serde::Deserialize;

use super::has_root;
use super::step_builder::Layout;
use crate::nodes::NodeGroups;

/// The facts about a call that are the same on all its ranks.
#[derive(Clone, Copy, Debug)]
pub(super) struct CallInfo {
    pub kind: Kind,
    pub ranks: u32,
    /// The bytes of one rank's block (the mean, if they differ), or of the vector if there are no blocks.
    pub block: u64,
    /// The bytes of all blocks together, or of the vector. 0 if no single rank knows them.
    pub total: u64,
    /// The bytes of one element.
    pub element: u64,
    /// [`Distribution::Any`] unless the rules ask for it.
    pub distribution: Distribution,
}

/// How a communicator's ranks are spread over the nodes, in the words of Open MPI's JSON rules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Distribution {
    #[default]
    Any,
    OnePerNode,
    SingleNode,
}

impl Distribution {
    pub fn of(nodes: &NodeGroups) -> Distribution {
        match (nodes.count(), nodes.largest) {
            (1, _) => Distribution::SingleNode,
            (_, 1) => Distribution::OnePerNode,
            _ => Distribution::Any,
        }
    }
}

/// Whether the collective's data is a block for each rank, and not one vector.
pub(super) fn has_blocks(kind: Kind) -> bool {
    !matches!(kind, Kind::Allreduce | Kind::Barrier | Kind::Bcast | Kind::Exscan | Kind::Reduce | Kind::Scan)
}

impl CallInfo {
    /// Checks a call on `ranks` ranks, and works out its sizes and how its data is laid out.
    pub fn of(call: &Collective, ranks: u32) -> Result<(CallInfo, Layout)> {
        let &Collective { kind, root, .. } = call;
        let refuse = |problem: String| Err(Error::input(format!("{} {problem}", kind.name())));
        if ranks == 0 {
            return refuse("has no members; give at least one rank".to_owned());
        }
        if has_root(kind) && root >= ranks {
            return refuse(format!("has root {root}, but only {ranks} ranks; choose a lower root"));
        }
        let (layout, total) = match kind {
            Kind::Alltoallv | Kind::Gatherv | Kind::Scatterv => (Layout::Pairwise, Some(0)),
            Kind::Allgatherv | Kind::ReduceScatter => {
                let sizes = call.counts.as_deref().map_or(&[][..], |counts| &counts.recv);
                if sizes.len() != ranks as usize {
                    let listed = sizes.len();
                    return refuse(format!("lists {listed} counts for {ranks} ranks; give one for each"));
                }
                let leading = sizes.iter().take_while(|size| **size == sizes[0]).count();
                let has_two_sizes = sizes[leading..].windows(2).all(|pair| pair[0] == pair[1]);
                let layout = if has_two_sizes { Layout::TwoSizes(leading as u32) } else { Layout::Listed };
                (layout, sizes.iter().try_fold(0u64, |sum, size| sum.checked_add(*size)))
            }
            Kind::Alltoall => (Layout::Pairwise, call.bytes.checked_mul(ranks.into())),
            _ if has_blocks(kind) => (Layout::Equal, call.bytes.checked_mul(ranks.into())),
            _ => (Layout::Vector, Some(call.bytes)),
        };
        let Some(total) = total.filter(|total| *total <= 1 << 60) else {
            return refuse(format!("on {ranks} ranks holds more than 2^60 bytes; use smaller blocks"));
        };
        let block = if has_blocks(kind) { total / u64::from(ranks) } else { total };
        let element = call.element.max(1).into();
        Ok((CallInfo { kind, ranks, block, total, element, distribution: Distribution::Any }, layout))
    }

    /// The number of elements in `total`.
    pub fn count(&self) -> u64 {
        self.total / self.element
    }

    /// Whether there are too few elements to halve the vector in every round of a butterfly.
    pub fn is_too_short_to_halve(&self) -> bool {
        self.count() < 1 << self.ranks.ilog2()
    }
}
