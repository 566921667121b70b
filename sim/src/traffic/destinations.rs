//! Who sends to whom, as random draws for a simulation or as exact shares for channel loads.

use crate::NodeId;
use crate::random::below;

/// Where each node's messages go.
#[derive(Clone, Debug, PartialEq)]
pub enum Destinations {
    /// To any node alike, the source included.
    Uniform,
    /// Always to one node, listed by source.
    Fixed(Vec<NodeId>),
    /// A share to a few nodes, evenly, and the rest uniformly.
    HotSpots {
        /// The hot nodes: at least one.
        nodes: Vec<NodeId>,
        /// Their share of each source's messages, from 0 to 1.
        share: f64,
    },
}

impl Destinations {
    /// Whether it gives each node of a machine of `count` nodes destinations on that machine.
    pub(super) fn fits(&self, count: u32) -> bool {
        let exist = |nodes: &[NodeId]| !nodes.is_empty() && nodes.iter().all(|node| node.0 < count);
        match self {
            Destinations::Uniform => count > 0,
            Destinations::Fixed(nodes) => nodes.len() >= count as usize && exist(nodes),
            Destinations::HotSpots { nodes, share } => (0.0..=1.0).contains(share) && exist(nodes),
        }
    }

    /// The share of each source's messages that is spread evenly over all nodes.
    pub fn uniform_share(&self) -> f64 {
        match self {
            Destinations::Uniform => 1.0,
            Destinations::Fixed(_) => 0.0,
            Destinations::HotSpots { share, .. } => 1.0 - share,
        }
    }

    /// Where the rest of a source's messages go, with each node's share.
    pub fn targets(&self, source: NodeId) -> impl Iterator<Item = (NodeId, f64)> {
        let nodes = self.targeted_nodes(source);
        let share = (1.0 - self.uniform_share()) / nodes.len() as f64;
        nodes.iter().map(move |&node| (node, share))
    }

    #[inline]
    fn targeted_nodes(&self, source: NodeId) -> &[NodeId] {
        match self {
            Destinations::Uniform => &[],
            Destinations::Fixed(nodes) => nodes.get(source.index()).map_or(&[], std::slice::from_ref),
            Destinations::HotSpots { nodes, .. } => nodes,
        }
    }

    /// Draws the destination of one message from random `bits`, on a machine of `nodes`. A source for
    /// which no node is listed sends uniformly.
    #[inline]
    pub fn pick(&self, source: NodeId, nodes: u32, bits: u64) -> NodeId {
        let targets = self.targeted_nodes(source);
        if targets.is_empty() || f64::from(bits as u32) < self.uniform_share() * 2f64.powi(32) {
            return NodeId(below(bits, nodes));
        }
        targets[below(bits, targets.len() as u32) as usize]
    }
}
