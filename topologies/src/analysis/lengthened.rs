//! Distances in a damaged torus or mesh, from those in the intact one.
//!
//! A few dead parts lengthen few shortest paths. From each source only the switches that have lost
//! all of theirs are visited, so the work follows the damage and not the square of the nodes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hopsim_sim::ChannelId;

use crate::BuiltTopology;
use crate::graph::Graph;

const UNREACHABLE: u32 = u32::MAX;

/// The intact grid.
struct Lattice {
    /// The size of each dimension of 2 or more, and whether it is a ring.
    axes: Vec<(u32, bool)>,
    /// By switch and axis.
    coordinates: Vec<u32>,
}

impl Lattice {
    fn new(wired: &BuiltTopology) -> Lattice {
        let axes = wired.dims.iter().copied().zip(wired.rings.iter().copied());
        let (axes, mut coordinates) = (Vec::from_iter(axes.filter(|axis| axis.0 > 1)), Vec::new());
        for mut switch in 0..wired.fabric.switches() {
            for &(size, _) in &axes {
                coordinates.push(switch % size);
                switch /= size;
            }
        }
        Lattice { axes, coordinates }
    }

    #[inline]
    fn distance(&self, from: u32, to: u32) -> u32 {
        let [from, to] = [from, to].map(|switch| &self.coordinates[switch as usize * self.axes.len()..]);
        self.axes.iter().zip(from).zip(to).map(|((&axis, from), &to)| hops(axis, from.abs_diff(to))).sum()
    }

    /// By distance: the ordered pairs of switches that lie so far apart.
    fn pairs(&self) -> Vec<u64> {
        self.axes.iter().fold(vec![1], |so_far, &axis @ (size, _)| {
            let mut pairs = vec![0; so_far.len() + size as usize];
            for offset in 0..size {
                let ways = u64::from(if offset == 0 { size } else { 2 * (size - offset) });
                let further = &mut pairs[hops(axis, offset) as usize..];
                further.iter_mut().zip(&so_far).for_each(|(sum, count)| *sum += ways * count);
            }
            pairs
        })
    }
}

#[inline]
fn hops((size, is_ring): (u32, bool), offset: u32) -> u32 {
    if is_ring { offset.min(size - offset) } else { offset }
}

/// The switches that lie further from one source than they did.
struct Search<'a> {
    lattice: &'a Lattice,
    graph: &'a Graph,
    /// The ends of the dead channels.
    cuts: Vec<(u32, u32)>,
    lost: Vec<u32>,
    /// By switch: its new distance, if it is one of them.
    distances: Vec<Option<u32>>,
    /// Switches to visit, nearest first.
    queue: BinaryHeap<Reverse<(u32, u32)>>,
}

impl Search<'_> {
    /// Finds them and their distances. Those of the last search must have been taken.
    fn run(&mut self, source: u32) {
        let Search { lattice, graph, cuts, lost, distances, queue } = self;
        let was = |switch| lattice.distance(source, switch);
        let around = |switch| graph.neighbours(switch).iter().map(|next| next.switch);
        let beyond = |(from, to)| Some(Reverse((was(to), to))).filter(|next| next.0.0 > was(from));
        queue.extend(cuts.iter().copied().filter_map(beyond));
        while let Some(Reverse((far, at))) = queue.pop() {
            let is_kept = |switch: u32| distances[switch as usize].is_none();
            if is_kept(at) && !around(at).any(|before| is_kept(before) && was(before) < far) {
                distances[at as usize] = Some(UNREACHABLE);
                lost.push(at);
                queue.extend(around(at).filter_map(|next| beyond((at, next))));
            }
        }
        for &at in lost.iter() {
            let kept = around(at).filter(|&before| distances[before as usize].is_none());
            queue.extend(kept.map(|before| Reverse((was(before) + 1, at))).max());
        }
        while let Some(Reverse((far, at))) = queue.pop() {
            if distances[at as usize] == Some(UNREACHABLE) {
                distances[at as usize] = Some(far);
                let waiting = around(at).filter(|&next| distances[next as usize] == Some(UNREACHABLE));
                queue.extend(waiting.map(|next| Reverse((far + 1, next))));
            }
        }
    }
}

/// By distance: the ordered pairs of nodes that are joined, self included. `None` if the damage is
/// such that searching from every node is faster.
pub(super) fn pairs_by_distance(wired: &BuiltTopology, graph: &Graph) -> Option<Vec<u64>> {
    let (lattice, switches) = (&Lattice::new(wired), graph.switches());
    let dead = wired.fabric.switch_channels().filter(|&channel| wired.is_dead(ChannelId(channel)));
    let cuts = dead.map(|channel| wired.fabric.channels()[channel as usize]).map(|c| (c.from.0, c.to.0));
    let distances = vec![None; switches as usize];
    let mut search = Search {
        lattice,
        graph,
        cuts: cuts.collect(),
        lost: Vec::new(),
        distances,
        queue: BinaryHeap::new(),
    };
    let has_node = |switch: u32| graph.nics_on[switch as usize] > 0;
    // What a search from every node costs for each, in units of a dead channel's cost here.
    let grant = i64::from(switches / 64).max(256);
    let (mut pairs, mut allowance) = (lattice.pairs(), 1024 * grant);
    for source in 0..switches {
        if has_node(source) {
            search.run(source);
            allowance -= (search.cuts.len() + 8 * search.lost.len()) as i64;
            for at in search.lost.drain(..) {
                let Some(far) = search.distances[at as usize].take().filter(|_| has_node(at)) else {
                    continue;
                };
                pairs[lattice.distance(source, at) as usize] -= 1;
                if far != UNREACHABLE {
                    pairs.resize(pairs.len().max(far as usize + 1), 0);
                    pairs[far as usize] += 1;
                }
            }
        } else {
            // Its pairs with a working node are taken away in both directions.
            (0..switches)
                .for_each(|to| pairs[lattice.distance(source, to) as usize] -= 1 + u64::from(has_node(to)));
            allowance -= i64::from(switches / 8);
        }
        allowance += grant;
        if allowance < 0 {
            return None;
        }
    }
    Some(pairs)
}
