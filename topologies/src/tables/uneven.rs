//! Routes on a whole imported fat-tree whose uplinks do not divide its hosts, by the rule of a built-in one.

use rustc_hash::FxHashMap;

use super::shape::{WholeTree, above};
use crate::graph::Graph;
use crate::tree::{UplinkShares, is_uneven};

/// A switch, and the subtree that it is at the top of.
#[derive(Clone, Default)]
struct SubtreeTop {
    level: u32,
    /// The subtree's number on its level and rail, and among the children of the subtree above.
    number: u32,
    among_children: u32,
    /// A switch of the subtree above.
    parent: Option<u32>,
    /// Its cables to each parent.
    parallel: u32,
    /// Of a leaf: the key of its first NIC.
    first_key: u32,
    shares: Option<UplinkShares>,
}

pub(super) struct UnevenTree(Vec<SubtreeTop>);

impl UnevenTree {
    /// `None` if the destination's number alone loads the cables evenly.
    pub fn new(graph: &Graph, levels: &[usize], tree: &WholeTree) -> Option<UnevenTree> {
        let ancestors = |at: u32| std::iter::successors(Some(at), |&child| tree.parents[child as usize]);
        let level_on_rail = |at: u32| (levels[at as usize], ancestors(tree.subtrees[at as usize]).last());
        let cables_up = |at| above(graph, levels, at).map(|next| next.cables);
        // By subtree: the NICs in it, and the cables up from it.
        let mut sizes = vec![(0u64, 0u64); levels.len()];
        for at in 0..graph.switches() {
            ancestors(at).for_each(|top| sizes[top as usize].0 += u64::from(graph.nics_on[at as usize]));
            sizes[tree.subtrees[at as usize] as usize].1 += u64::from(cables_up(at).sum::<u32>());
        }
        let (mut tops, mut children, mut key) =
            (vec![SubtreeTop::default(); levels.len()], vec![0; levels.len()], 0);
        // By level and rail: the number of subtrees, and the size of the fullest.
        let mut rows = FxHashMap::<_, (u32, (u64, u64))>::default();
        for &at in tree.order.iter().filter(|&&at| tree.subtrees[at as usize] == at) {
            let (row, parent) = (rows.entry(level_on_rail(at)).or_default(), tree.parents[at as usize]);
            let mut top = SubtreeTop { number: row.0, parent, first_key: key, ..SubtreeTop::default() };
            *row = (row.0 + 1, row.1.max(sizes[at as usize]));
            key += graph.nics_on[at as usize];
            if let Some(parent) = parent {
                top.among_children = children[parent as usize];
                children[parent as usize] += 1;
            }
            tops[at as usize] = top;
        }
        if !rows.values().any(|&(count, (nics, cables))| count > 1 && is_uneven(nics, cables)) {
            return None;
        }
        let top = |at: u32| {
            let ports: u32 = graph.neighbours(at).iter().map(|next| next.cables).sum();
            let (up, subtrees) = (cables_up(at).sum::<u32>(), rows[&level_on_rail(at)].0);
            let down = graph.nics_on[at as usize] + ports - up;
            SubtreeTop {
                level: levels[at as usize] as u32,
                parallel: cables_up(at).next().unwrap_or(1),
                shares: (up > 0).then(|| UplinkShares::new(down, up, subtrees)),
                ..tops[tree.subtrees[at as usize] as usize].clone()
            }
        };
        Some(UnevenTree((0..graph.switches()).map(top).collect()))
    }

    /// Whether a hop leads up.
    pub fn climbs(&self, from: u32, to: u32) -> bool {
        self.0[to as usize].level > self.0[from as usize].level
    }

    /// The uplink of `at` towards the NIC with `key` on `leaf`. The lowest digit of `taken` says by
    /// which of its parallel cables the route has come up.
    pub fn uplink(&self, at: u32, leaf: u32, key: u32, taken: u32) -> u32 {
        let (own, mut far) = (&self.0[at as usize], &self.0[leaf as usize]);
        let mut port = key - far.first_key;
        while let Some(parent) = far.parent.filter(|_| far.level < own.level) {
            port = far.among_children * far.parallel + taken % far.parallel;
            far = &self.0[parent as usize];
        }
        far.shares.map_or(0, |shares| shares.uplink(own.number, far.number, port))
    }
}
