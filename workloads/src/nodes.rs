//! Which ranks share a node.

use hopsim_sim::NodeId;
use rustc_hash::FxHashMap;

/// A list of ranks, grouped by node. A rank is known by its position in that list, and the nodes are numbered
/// from 0 in the order of their first ranks.
#[derive(Debug)]
pub struct NodeGroups {
    /// For each position: its node, and its index among the ranks of that node.
    pub place: Vec<(u32, u32)>,
    /// All positions, node after node.
    members: Vec<u32>,
    /// Where each node starts in `members`, followed by where the last one ends.
    starts: Vec<u32>,
    /// The most ranks that any node has.
    pub largest: u32,
}

impl NodeGroups {
    /// Groups the ranks whose nodes are `node_of`.
    pub fn new(node_of: impl Iterator<Item = NodeId>) -> NodeGroups {
        let (mut numbers, mut sizes, mut place) = (FxHashMap::default(), Vec::new(), Vec::new());
        for id in node_of {
            let node = *numbers.entry(id).or_insert(sizes.len());
            sizes.resize(numbers.len(), 0);
            place.push((node as u32, sizes[node]));
            sizes[node] += 1;
        }
        let mut starts = vec![0];
        for (node, size) in sizes.iter().enumerate() {
            starts.push(starts[node] + size);
        }
        let mut members = vec![0; place.len()];
        for (position, (node, index)) in (0..).zip(&place) {
            members[(starts[*node as usize] + index) as usize] = position;
        }
        NodeGroups { place, members, starts, largest: sizes.into_iter().max().unwrap_or(0) }
    }

    /// The number of nodes.
    pub fn count(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    /// The positions on the nodes `first..end`.
    pub fn members(&self, first: u32, end: u32) -> &[u32] {
        &self.members[self.starts[first as usize] as usize..self.starts[end as usize] as usize]
    }

    /// Whether there are several nodes, and several ranks on at least one of them.
    pub fn has_two_levels(&self) -> bool {
        self.largest > 1 && self.count() > 1
    }

    /// The GPUs that the rank at `place` gets, when its node's `count` GPUs go round-robin to the node's ranks.
    pub fn gpus(&self, (node, index): (u32, u32), count: u32) -> impl Iterator<Item = u32> {
        (index..count).step_by(self.members(node, node + 1).len())
    }
}
