//! Distances in a damaged torus or mesh, from those in the intact one.
//!
//! A few dead parts lengthen few shortest paths. From each source only the switches that have lost
//! all of theirs are visited, so the work follows the damage and not the square of the nodes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hopsim_sim::ChannelId;
use itertools::Itertools;

use crate::BuiltTopology;
use crate::built::Layout;
use crate::graph::Graph;
use crate::grid::Axis;

const UNREACHABLE: u32 = u32::MAX;

/// A torus or mesh as it is when intact, and what it has lost.
pub(crate) struct GridDistances {
    axes: Vec<Axis>,
    /// By switch: its packed position.
    positions: Vec<u32>,
    /// The ends of the dead channels.
    cuts: Vec<(u32, u32)>,
}

impl GridDistances {
    /// `None` if the network is no torus or mesh.
    pub fn of(network: &BuiltTopology) -> Option<GridDistances> {
        let BuiltTopology { layout: Layout::Grid, axes, fabric, .. } = network else { return None };
        let position = |switch| axes.iter().map(|axis| axis.coordinate(switch) << axis.shift).sum();
        let dead = fabric.switch_channels().filter(|&channel| network.is_dead(ChannelId(channel)));
        let cuts =
            dead.map(|channel| fabric.channels()[channel as usize]).map(|c| (c.from.0, c.to.0)).collect();
        Some(GridDistances {
            axes: axes.clone(),
            positions: (0..fabric.switches()).map(position).collect(),
            cuts,
        })
    }

    /// The distance in the intact grid.
    #[inline]
    fn distance(&self, from: u32, to: u32) -> u32 {
        let [from, to] = [from, to].map(|switch| self.positions[switch as usize]);
        self.axes.iter().map(|axis| axis.shortest(axis.of(from).abs_diff(axis.of(to)))).sum()
    }

    /// The distance of each switch from `source`, modulo 3, or 3 if it is cut off. `graph` is the working part
    /// of the grid. `None` if the damage is such that a plain search is faster.
    pub fn modulo_3(&self, graph: &Graph, source: u32) -> Option<Vec<u8>> {
        let (mut search, most) = (Search::new(self, graph), self.positions.len() / 16);
        if self.cuts.len() > most || !search.run(source, most) {
            return None;
        }
        // Each further axis repeats the distances so far, raised by those along that axis.
        let mut distances = vec![0];
        for axis in self.axes.iter().sorted_by_key(|axis| axis.stride) {
            let raised =
                [0, 1, 2].map(|by| distances.iter().map(|distance| (distance + by) % 3).collect_vec());
            let centre = axis.coordinate(source);
            distances.clear();
            for coordinate in 0..axis.size {
                distances.extend_from_slice(&raised[axis.shortest(coordinate.abs_diff(centre)) as usize % 3]);
            }
        }
        for &at in &search.lengthened {
            let distance = search.distances[at as usize].filter(|&distance| distance != UNREACHABLE);
            distances[at as usize] = distance.map_or(3, |distance| (distance % 3) as u8);
        }
        Some(distances)
    }

    /// By distance: the ordered pairs of switches that lie so far apart.
    fn pairs(&self) -> Vec<u64> {
        self.axes.iter().fold(vec![1], |so_far, axis @ &Axis { size, .. }| {
            let mut pairs = vec![0; so_far.len() + size as usize];
            for offset in 0..size {
                let ways = u64::from(if offset == 0 { size } else { 2 * (size - offset) });
                let further = &mut pairs[axis.shortest(offset) as usize..];
                further.iter_mut().zip(&so_far).for_each(|(sum, count)| *sum += ways * count);
            }
            pairs
        })
    }
}

/// Finds the switches that lie further from one source than they did in the intact grid.
struct Search<'a> {
    intact: &'a GridDistances,
    graph: &'a Graph,
    lengthened: Vec<u32>,
    /// By switch: its new distance, if it is one of them.
    distances: Vec<Option<u32>>,
    /// Switches to visit, nearest first.
    queue: BinaryHeap<Reverse<(u32, u32)>>,
}

impl<'a> Search<'a> {
    fn new(intact: &'a GridDistances, graph: &'a Graph) -> Search<'a> {
        let distances = vec![None; if intact.cuts.is_empty() { 0 } else { intact.positions.len() }];
        Search { intact, graph, lengthened: Vec::new(), distances, queue: BinaryHeap::new() }
    }

    /// Fills `lengthened` and `distances` for `source`. The caller must have emptied both since the last
    /// search. Gives up, and returns false, once more than `most` switches lie further away.
    fn run(&mut self, source: u32, most: usize) -> bool {
        let Search { intact, graph, lengthened, distances, queue } = self;
        let old_distance = |switch| intact.distance(source, switch);
        let around = |switch| graph.neighbours(switch).iter().map(|next| next.switch);
        let beyond =
            |(from, to)| Some(Reverse((old_distance(to), to))).filter(|next| next.0.0 > old_distance(from));
        queue.extend(intact.cuts.iter().copied().filter_map(beyond));
        while let Some(Reverse((distance, at))) = queue.pop() {
            let is_kept = |switch: u32| distances[switch as usize].is_none();
            if is_kept(at) && !around(at).any(|before| is_kept(before) && old_distance(before) < distance) {
                distances[at as usize] = Some(UNREACHABLE);
                lengthened.push(at);
                if lengthened.len() > most {
                    return false;
                }
                queue.extend(around(at).filter_map(|next| beyond((at, next))));
            }
        }
        for &at in lengthened.iter() {
            let kept = around(at).filter(|&before| distances[before as usize].is_none());
            queue.extend(kept.map(|before| Reverse((old_distance(before) + 1, at))).max());
        }
        while let Some(Reverse((distance, at))) = queue.pop() {
            if distances[at as usize] == Some(UNREACHABLE) {
                distances[at as usize] = Some(distance);
                let waiting = around(at).filter(|&next| distances[next as usize] == Some(UNREACHABLE));
                queue.extend(waiting.map(|next| Reverse((distance + 1, next))));
            }
        }
        true
    }
}

/// By distance: the ordered pairs of nodes that are joined, self included. `None` if the network is no
/// grid, or if the damage is such that searching from every node is faster.
pub(super) fn pairs_by_distance(network: &BuiltTopology, graph: &Graph) -> Option<Vec<u64>> {
    let (intact, switches) = (&GridDistances::of(network)?, graph.switches());
    let mut search = Search::new(intact, graph);
    // What the general search costs for each source, in units of what one dead channel costs here. This
    // search gives up once it has spent more.
    let steps_each = i64::from(switches / 64).max(256);
    let (mut pairs, mut steps_left) = (intact.pairs(), 1024 * steps_each);
    for source in 0..switches {
        if graph.has_nodes(source) {
            search.run(source, usize::MAX);
            steps_left -= (intact.cuts.len() + 8 * search.lengthened.len()) as i64;
            for at in search.lengthened.drain(..) {
                let distance = search.distances[at as usize].take();
                let Some(distance) = distance.filter(|_| graph.has_nodes(at)) else { continue };
                pairs[intact.distance(source, at) as usize] -= 1;
                if distance != UNREACHABLE {
                    pairs.resize(pairs.len().max(distance as usize + 1), 0);
                    pairs[distance as usize] += 1;
                }
            }
        } else {
            // Its pairs with a working node are taken away in both directions.
            let lost = |to| 1 + u64::from(graph.has_nodes(to));
            (0..switches).for_each(|to| pairs[intact.distance(source, to) as usize] -= lost(to));
            steps_left -= i64::from(switches / 8);
        }
        steps_left += steps_each;
        if steps_left < 0 {
            return None;
        }
    }
    Some(pairs)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Failures, Mesh, Part, Topology, TopologySpec, Torus, build};

    #[test]
    fn distances_modulo_3_are_those_of_a_plain_search() {
        let torus = |dims: &[u32]| Topology::Torus(Torus { dims: dims.to_vec(), ..Torus::default() });
        let mesh = Topology::Mesh(Mesh { dims: vec![20, 17], links: Vec::new() });
        for topology in [torus(&[9, 2, 8, 5]), torus(&[12, 1, 30]), mesh] {
            for (random_links, random_switches) in [(0, 0), (5, 0), (2, 1)] {
                let switches = (0..random_switches).map(|_| Part("21".to_owned())).collect();
                let failures = Failures { random_links, switches, ..Failures::default() };
                let (link, host_link) = Default::default();
                let spec = TopologySpec {
                    topology: &topology,
                    routing: None,
                    link,
                    link_stated: false,
                    host_link,
                    nics: 1,
                    failures: &failures,
                    seed: 1,
                };
                let network = build(&spec).unwrap();
                let (grid, graph) =
                    (GridDistances::of(&network).unwrap(), Graph::new(&network.fabric, &network.dead));
                let mut answered = 0;
                for source in 0..graph.switches() {
                    let Some(found) = grid.modulo_3(&graph, source) else { continue };
                    let mut searched = vec![3; found.len()];
                    searched[source as usize] = 0;
                    graph.breadth_first(vec![source], |from, to| {
                        (searched[to] == 3).then(|| searched[to] = (searched[from] + 1) % 3).is_some()
                    });
                    assert_eq!(found, searched, "{}, from {source}", network.description);
                    answered += 1;
                }
                assert!(answered > graph.switches() / 2, "{answered}");
            }
        }
    }
}
