//! Whether a graph is a fat-tree, on which the destination's number alone spreads routes well.

use hopsim_sim::fabric::Fabric;
use rustc_hash::FxHashMap;

use crate::graph::Graph;
use crate::tree::MAX_LEVELS;

/// Whether every cable joins two different `levels`, as in a fat-tree that may have parts missing.
pub(super) fn is_layered(graph: &Graph, levels: &[usize]) -> bool {
    let level = |switch: u32| levels[switch as usize];
    (0..graph.switches()).all(|at| graph.neighbours(at).iter().all(|next| level(next.switch) != level(at)))
}

/// If a layered graph is a whole fat-tree: its switches, with the leaves of each subtree together.
///
/// In a whole fat-tree, all switches of a level have the same uplinks, and two of them are above
/// either the same leaves or none in common.
pub(super) fn whole_tree(graph: &Graph, fabric: &Fabric, levels: &[usize]) -> Option<Vec<u32>> {
    let level = |switch: u32| levels[switch as usize];
    if levels.iter().any(|&level| level >= MAX_LEVELS) {
        return None;
    }
    let mut switches: Vec<_> = (0..graph.switches()).collect();
    switches.sort_by_key(|&switch| level(switch));
    // A subtree goes by the first switch at its top. By switch: its subtree. By subtree: the one above it.
    let mut subtrees: Vec<_> = (0..graph.switches()).collect();
    let mut parents = vec![None; switches.len()];
    for row in switches.chunk_by(|&a, &b| level(a) == level(b)) {
        let (mut by_children, mut counts, mut bundles) = (FxHashMap::default(), None, None);
        for &at in row {
            let (above, below): (Vec<_>, Vec<_>) =
                graph.neighbours(at).iter().partition(|next| level(next.switch) > level(at));
            let mut uplinks = above.iter().flat_map(|&next| {
                graph.bundle(next).iter().map(|&channel| (next.cables, fabric.link(channel).bandwidth))
            });
            if *counts.get_or_insert(above.len()) != above.len()
                || !uplinks.all(|uplink| *bundles.get_or_insert(uplink) == uplink)
            {
                return None;
            }
            let mut children: Vec<_> = below.iter().map(|next| subtrees[next.switch as usize]).collect();
            children.sort_unstable();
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
    Some(switches)
}
