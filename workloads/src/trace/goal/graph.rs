//! The operations of one rank and their dependencies, without their peers.
//!
//! Ranks that run one algorithm mostly differ only in their peers, and so can share a graph.

use hopsim_sim::Time;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Work {
    Send { tag: u32, bytes: u64 },
    Recv { tag: Option<u32>, capacity: u64 },
    Calc { time: Time, cpu: u16 },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Node {
    pub work: Work,
    /// Counted from the line that opens the rank's block.
    pub line: u32,
    pub first_edge: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Edge {
    pub to: u32,
    /// Met when the earlier operation starts, rather than when it ends.
    pub on_start: bool,
}

#[derive(Default, PartialEq, Eq, Hash)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// Sorted by the node that they leave.
    pub edges: Vec<Edge>,
    /// Whether it names a cpu other than 0. If not, its calculations block the rank.
    pub has_cpus: bool,
}

impl Graph {
    #[inline]
    pub fn edges_from(&self, node: u32) -> &[Edge] {
        let end = self.nodes.get(node as usize + 1).map_or(self.edges.len(), |next| next.first_edge as usize);
        &self.edges[self.nodes[node as usize].first_edge as usize..end]
    }

    /// An operation that can never start.
    pub fn blocked_by_cycle(&self) -> Option<&Node> {
        let mut missing = vec![0u32; self.nodes.len()];
        self.edges.iter().for_each(|edge| missing[edge.to as usize] += 1);
        let mut ready: Vec<_> =
            (0..missing.len() as u32).filter(|&node| missing[node as usize] == 0).collect();
        while let Some(node) = ready.pop() {
            for edge in self.edges_from(node) {
                missing[edge.to as usize] -= 1;
                if missing[edge.to as usize] == 0 {
                    ready.push(edge.to);
                }
            }
        }
        missing.iter().position(|&count| count > 0).map(|node| &self.nodes[node])
    }
}
