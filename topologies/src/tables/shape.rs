//! Whether a graph is a fat-tree, on which the destination's number alone spreads routes well.

use hopsim_sim::fabric::Fabric;
use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use crate::graph::{Graph, Neighbour};
use crate::tree::MAX_LEVELS;

/// The least share of its cables that a nearly whole tree has.
const NEARLY_WHOLE: f64 = 0.9;

/// Whether every cable joins two different `levels`, as in a fat-tree that may have parts missing.
pub(super) fn is_layered(graph: &Graph, levels: &[usize]) -> bool {
    let level = |switch: u32| levels[switch as usize];
    (0..graph.switches()).all(|at| graph.neighbours(at).iter().all(|next| level(next.switch) != level(at)))
}

/// The neighbours of `at` on higher levels.
pub(super) fn above<'a>(graph: &'a Graph, levels: &[usize], at: u32) -> impl Iterator<Item = &'a Neighbour> {
    graph.neighbours(at).iter().filter(move |next| levels[next.switch as usize] > levels[at as usize])
}

/// The subtrees of a whole fat-tree. Each is identified by the first of the switches at its top.
pub(super) struct WholeTree {
    /// The switches, with the leaves of each subtree together.
    pub order: Vec<u32>,
    /// By switch: its subtree.
    pub subtrees: Vec<u32>,
    /// By subtree: the one above it.
    pub parents: Vec<Option<u32>>,
}

/// The subtrees of a layered graph, if it is a whole fat-tree.
///
/// In a whole fat-tree, all switches of a level have the same uplinks, and two of them are above
/// either the same leaves or none in common.
pub(super) fn whole_tree(graph: &Graph, fabric: &Fabric, levels: &[usize]) -> Option<WholeTree> {
    let level = |switch: u32| levels[switch as usize];
    if levels.iter().any(|&level| level >= MAX_LEVELS) {
        return None;
    }
    let mut switches = (0..graph.switches()).sorted_by_key(|&switch| level(switch)).collect_vec();
    let mut subtrees: Vec<_> = (0..graph.switches()).collect();
    let mut parents = vec![None; switches.len()];
    for row in switches.chunk_by(|&a, &b| level(a) == level(b)) {
        let rate = |channel| fabric.link(channel).bandwidth;
        let uplinks = row.iter().flat_map(|&at| above(graph, levels, at));
        let mut bundles =
            uplinks.flat_map(|next| graph.bundle(next).iter().map(|&id| (next.cables, rate(id))));
        if !bundles.all_equal() || !row.iter().map(|&at| above(graph, levels, at).count()).all_equal() {
            return None;
        }
        let mut by_children = FxHashMap::default();
        for &at in row {
            let below = graph.neighbours(at).iter().filter(|next| level(next.switch) < level(at));
            let children = below.map(|next| subtrees[next.switch as usize]).sorted_unstable().collect_vec();
            if !children.is_empty() {
                let own = *by_children.entry(children.clone()).or_insert(at);
                subtrees[at as usize] = own;
                let is_shared =
                    children.iter().any(|&child| *parents[child as usize].get_or_insert(own) != own);
                if is_shared || children.windows(2).any(|pair| pair[0] == pair[1]) {
                    return None;
                }
            }
        }
    }
    switches.sort_by_cached_key(|&switch| {
        let mut line = Vec::from_iter(std::iter::successors(Some(switch), |&child| parents[child as usize]));
        line.reverse();
        line
    });
    Some(WholeTree { order: switches, subtrees, parents })
}

/// A switch's place in a fat-tree, as if no part were missing.
#[derive(Clone, Copy)]
pub(super) struct TreePlace {
    pub level: u32,
    /// Its number among the parents of its children.
    pub among_parents: u32,
    /// The parents that it would have, and its cables to each.
    pub parents: u32,
    pub cables: u32,
    /// The place value of the digit, in a destination's number, that chooses its parent.
    pub digit: u32,
}

/// By switch of a layered graph, if that is a fat-tree with one rate on each level and few cables missing.
pub(super) fn nearly_whole_tree(graph: &Graph, fabric: &Fabric, levels: &[usize]) -> Option<Vec<TreePlace>> {
    // In a whole tree, switches that share one parent share all, so each set here is some children and their
    // parents. A switch is element `2 * at` as a child and `2 * at + 1` as a parent.
    let mut families = UnionFind::new(2 * levels.len());
    let height = levels.iter().max()? + 1;
    let (mut cables, mut rates, mut present) = (vec![1; height], vec![None; height], 0);
    for (at, &level) in levels.iter().enumerate() {
        for next in above(graph, levels, at as u32) {
            families.union(2 * at, 2 * next.switch as usize + 1);
            (cables[level], present) = (next.cables.max(cables[level]), present + u64::from(next.cables));
            let mut own = graph.bundle(next).iter().map(|&channel| fabric.link(channel).bandwidth);
            if !own.all(|rate| *rates[level].get_or_insert(rate) == rate) {
                return None;
            }
        }
    }
    let mut sizes = vec![0; 2 * levels.len()];
    let among_parents = Vec::from_iter((0..levels.len()).map(|at| {
        let size = &mut sizes[families.find_mut(2 * at + 1)];
        *size += 1;
        *size - 1
    }));
    let parents = Vec::from_iter((0..levels.len()).map(|at| sizes[families.find_mut(2 * at)]));
    let (mut widest, mut wanted) = (vec![1u32; height], 0.0);
    for (&level, &parents) in levels.iter().zip(&parents) {
        widest[level] = widest[level].max(parents);
        wanted += f64::from(parents) * f64::from(cables[level]);
    }
    let mut digits = vec![1u32];
    widest.iter().for_each(|&parents| digits.push(digits[digits.len() - 1].saturating_mul(parents)));
    let place = |(at, &level): (usize, &usize)| TreePlace {
        level: level as u32,
        among_parents: among_parents[at],
        parents: parents[at].max(1),
        cables: cables[level],
        digit: digits[level],
    };
    (present > 0 && present as f64 >= NEARLY_WHOLE * wanted)
        .then(|| levels.iter().enumerate().map(place).collect())
}
