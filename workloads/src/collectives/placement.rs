//! What the node-aware and torus algorithms need to know of a communicator, worked out once.

use hopsim_sim::collective::Group;
use rustc_hash::FxHashMap;

use super::select::Distribution;

/// A communicator's members by node. Nodes are numbered in the order of their first members.
#[derive(Debug)]
pub(super) struct Nodes {
    /// For each position: its node, and its index within that node.
    pub place: Vec<(u32, u32)>,
    /// Positions, node after node.
    members: Vec<u32>,
    /// Where each node starts in `members`, and the end.
    starts: Vec<u32>,
    /// The most members that one node has.
    pub fullest: u32,
}

impl Nodes {
    pub fn of(group: Group) -> Nodes {
        let mut numbers = FxHashMap::default();
        let mut sizes: Vec<u32> = Vec::new();
        let place: Vec<_> = (group.members.iter())
            .map(|rank| {
                let node = *numbers.entry(group.shape.node_of[rank.index()]).or_insert_with(|| {
                    sizes.push(0);
                    sizes.len() - 1
                });
                sizes[node] += 1;
                (node as u32, sizes[node] - 1)
            })
            .collect();
        let mut starts = vec![0];
        for (node, size) in sizes.iter().enumerate() {
            starts.push(starts[node] + size);
        }
        let mut members = vec![0; place.len()];
        for (position, (node, index)) in (0..).zip(&place) {
            members[(starts[*node as usize] + index) as usize] = position;
        }
        Nodes { place, members, starts, fullest: sizes.into_iter().max().unwrap_or(0) }
    }

    pub fn count(&self) -> u32 {
        self.starts.len() as u32 - 1
    }

    /// The positions on the nodes from `first` up to `end`.
    pub fn members(&self, first: u32, end: u32) -> &[u32] {
        &self.members[self.starts[first as usize] as usize..self.starts[end as usize] as usize]
    }

    pub fn distribution(&self) -> Distribution {
        match (self.count(), self.fullest) {
            (1, _) => Distribution::SingleNode,
            (_, 1) => Distribution::OnePerNode,
            _ => Distribution::Any,
        }
    }

    /// Whether there is work both within and between nodes.
    pub fn has_two_levels(&self) -> bool {
        self.fullest > 1 && self.count() > 1
    }
}

/// One direction of a [`Grid`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub size: u32,
    /// The distance between the cells of neighbours.
    pub stride: u32,
}

/// A communicator that fills a box of a torus or mesh, with as many ranks on every node.
#[derive(Debug)]
pub(super) struct Grid {
    /// The ranks of a node, which count as one more axis.
    pub within_node: Axis,
    /// The network's dimensions in which the box is more than one node wide.
    pub axes: Vec<Axis>,
    pub cell_of: Vec<u32>,
    pub position_of: Vec<u32>,
}

impl Grid {
    /// `None` unless the group is such a box.
    pub fn of(group: Group, nodes: &Nodes) -> Option<Grid> {
        let size = group.members.len();
        let mut cell_of: Vec<u32> = nodes.place.iter().map(|(_, index)| *index).collect();
        let (mut axes, mut cells, mut below) = (Vec::new(), nodes.fullest, 1);
        for &extent in &group.shape.dims {
            let coordinates =
                group.members.iter().map(|rank| group.shape.node_of[rank.index()].0 / below % extent);
            let mut used: Vec<u32> = coordinates.clone().collect();
            used.sort_unstable();
            used.dedup();
            let axis = Axis { size: used.len() as u32, stride: cells };
            cells = cells.checked_mul(axis.size).filter(|cells| *cells as usize <= size)?;
            for (cell, coordinate) in cell_of.iter_mut().zip(coordinates) {
                *cell += axis.stride * used.partition_point(|lower| *lower < coordinate) as u32;
            }
            axes.extend((axis.size > 1).then_some(axis));
            below = below.saturating_mul(extent);
        }
        // Members have distinct cells, so they fill the box if it has no more cells than members.
        if axes.is_empty() || cells as usize != size {
            return None;
        }
        let mut position_of = vec![0; size];
        for (position, cell) in (0..).zip(&cell_of) {
            position_of[*cell as usize] = position;
        }
        Some(Grid { within_node: Axis { size: nodes.fullest, stride: 1 }, axes, cell_of, position_of })
    }
}
