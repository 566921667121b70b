//! Distances in a damaged torus or mesh, from those in the intact one.
//!
//! A few dead parts lengthen few shortest paths. From each source only the switches that have lost
//! all of theirs are visited, so the work follows the damage and not the square of the nodes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hopsim_sim::ChannelId;

use crate::BuiltTopology;
use crate::graph::Graph;
use crate::grid::Axis;

const UNREACHABLE: u32 = u32::MAX;

/// The intact grid.
struct IntactGrid<'a> {
    axes: &'a [Axis],
    /// By switch: its packed position.
    positions: Vec<u32>,
}

impl IntactGrid<'_> {
    #[inline]
    fn distance(&self, from: u32, to: u32) -> u32 {
        let [from, to] = [from, to].map(|switch| self.positions[switch as usize]);
        self.axes.iter().map(|axis| axis.shortest(axis.of(from).abs_diff(axis.of(to)))).sum()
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
    intact: &'a IntactGrid<'a>,
    graph: &'a Graph,
    /// The ends of the dead channels.
    cuts: Vec<(u32, u32)>,
    lengthened: Vec<u32>,
    /// By switch: its new distance, if it is one of them.
    distances: Vec<Option<u32>>,
    /// Switches to visit, nearest first.
    queue: BinaryHeap<Reverse<(u32, u32)>>,
}

impl Search<'_> {
    /// Fills `lengthened` and `distances` for `source`. The caller must have emptied both since the last
    /// search.
    fn run(&mut self, source: u32) {
        let Search { intact, graph, cuts, lengthened, distances, queue } = self;
        let old_distance = |switch| intact.distance(source, switch);
        let around = |switch| graph.neighbours(switch).iter().map(|next| next.switch);
        let beyond =
            |(from, to)| Some(Reverse((old_distance(to), to))).filter(|next| next.0.0 > old_distance(from));
        queue.extend(cuts.iter().copied().filter_map(beyond));
        while let Some(Reverse((distance, at))) = queue.pop() {
            let is_kept = |switch: u32| distances[switch as usize].is_none();
            if is_kept(at) && !around(at).any(|before| is_kept(before) && old_distance(before) < distance) {
                distances[at as usize] = Some(UNREACHABLE);
                lengthened.push(at);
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
    }
}

/// By distance: the ordered pairs of nodes that are joined, self included. `None` if the damage is
/// such that searching from every node is faster.
pub(super) fn pairs_by_distance(network: &BuiltTopology, graph: &Graph) -> Option<Vec<u64>> {
    let (axes, switches) = (&network.axes, graph.switches());
    let position = |switch| axes.iter().map(|axis| axis.coordinate(switch) << axis.shift).sum();
    let intact = &IntactGrid { axes, positions: (0..switches).map(position).collect() };
    let dead = network.fabric.switch_channels().filter(|&channel| network.is_dead(ChannelId(channel)));
    let cuts = dead.map(|channel| network.fabric.channels()[channel as usize]).map(|c| (c.from.0, c.to.0));
    let (distances, lengthened, queue) = (vec![None; switches as usize], Vec::new(), BinaryHeap::new());
    let mut search = Search { intact, graph, cuts: cuts.collect(), lengthened, distances, queue };
    // What the general search costs for each source, in units of what one dead channel costs here. This
    // search gives up once it has spent more.
    let steps_each = i64::from(switches / 64).max(256);
    let (mut pairs, mut steps_left) = (intact.pairs(), 1024 * steps_each);
    for source in 0..switches {
        if graph.has_nodes(source) {
            search.run(source);
            steps_left -= (search.cuts.len() + 8 * search.lengthened.len()) as i64;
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
