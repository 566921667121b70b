//! Distances between all pairs of nodes, by searching from 256 sources at once, a bit for each.

use hopsim_sim::fabric::Fabric;
use smallvec::SmallVec;

use crate::graph::Graph;

const WORDS: usize = 4;
const BATCH: usize = 64 * WORDS;
type Sources = [u64; WORDS];
const NONE: Sources = [0; WORDS];

/// Adds `more` to `known`, and returns those that were not there.
#[inline]
fn add_new(known: &mut Sources, more: &Sources) -> Sources {
    let mut new = NONE;
    for word in 0..WORDS {
        new[word] = more[word] & !known[word];
        known[word] |= more[word];
    }
    new
}

/// For each switch, the sources whose breadth-first searches reach it in one step.
struct Frontier {
    sources: Vec<Sources>,
    /// A bit for each switch that has any, so that they can be visited in the order of memory.
    marks: Vec<u64>,
}

impl Frontier {
    fn new(switches: usize) -> Frontier {
        Frontier { sources: vec![NONE; switches], marks: vec![0; switches.div_ceil(64)] }
    }

    #[inline]
    fn add(&mut self, switch: u32, sources: &Sources) {
        add_new(&mut self.sources[switch as usize], sources);
        self.marks[switch as usize / 64] |= 1 << (switch % 64);
    }

    #[inline]
    fn drain(&mut self, mut visit: impl FnMut(usize, Sources)) {
        for (word, marks) in self.marks.iter_mut().enumerate() {
            while *marks != 0 {
                let switch = 64 * word + marks.trailing_zeros() as usize;
                *marks &= *marks - 1;
                visit(switch, std::mem::take(&mut self.sources[switch]));
            }
        }
    }
}

/// Orders the groups so that those of a batch lie close together. Their searches then reach each
/// switch within a few steps of one another, and share most of their work.
fn in_clusters(graph: &Graph, groups_on: &[SmallVec<[u32; 2]>], groups: usize) -> Vec<usize> {
    let (mut order, mut taken, mut searched) = (Vec::new(), vec![false; groups], vec![0; groups_on.len()]);
    let mut search = 0;
    for (centre, own) in groups_on.iter().enumerate() {
        while own.iter().any(|&group| !taken[group as usize]) {
            let full = (order.len() + 1).next_multiple_of(BATCH);
            search += 1;
            let mut visit = |switch: usize| {
                let goes_on =
                    order.len() < full && std::mem::replace(&mut searched[switch], search) != search;
                for group in groups_on[switch].iter().filter(|_| goes_on).map(|&group| group as usize) {
                    if order.len() < full && !std::mem::replace(&mut taken[group], true) {
                        order.push(group);
                    }
                }
                goes_on
            };
            visit(centre);
            graph.breadth_first(vec![centre as u32], |_, to| visit(to));
        }
    }
    order
}

/// By distance: the ordered pairs of nodes that are joined, self included. Nodes do not forward, and
/// the distance between two is that between their nearest NICs.
pub(super) fn pairs_by_distance(fabric: &Fabric, graph: &Graph) -> Vec<u64> {
    let (groups, switches) = (graph.node_groups(fabric), graph.switches() as usize);
    let groups_on = graph.groups_on(fabric, &groups);
    let mut sources = Vec::from_iter(in_clusters(graph, &groups_on, groups.len()).iter().map(|&i| groups[i]));
    sources.sort_by_key(|group| group.count);
    let mut pairs = Vec::new();
    let (mut frontier, mut next_frontier) = (Frontier::new(switches), Frontier::new(switches));
    // All groups in a batch have the same number of nodes, so the pairs are the set bits times that number.
    for batch in sources.chunk_by(|a, b| a.count == b.count).flat_map(|equal| equal.chunks(BATCH)) {
        let (mut seen, mut reached) = (vec![NONE; switches], vec![NONE; groups.len()]);
        for (bit, group) in batch.iter().enumerate() {
            let mut source = NONE;
            source[bit / 64] = 1 << (bit % 64);
            graph.switches_of(fabric, group.first).for_each(|switch| frontier.add(switch, &source));
        }
        let mut hops = 0;
        while frontier.marks.iter().any(|&marks| marks != 0) {
            let mut found = 0;
            frontier.drain(|at, sources| {
                let new = add_new(&mut seen[at], &sources);
                if new == NONE {
                    return;
                }
                for &group in &groups_on[at] {
                    let first_here = add_new(&mut reached[group as usize], &new);
                    let sources: u32 = first_here.iter().map(|word| word.count_ones()).sum();
                    found += u64::from(sources) * u64::from(groups[group as usize].count);
                }
                graph.neighbours(at as u32).iter().for_each(|next| next_frontier.add(next.switch, &new));
            });
            std::mem::swap(&mut frontier, &mut next_frontier);
            pairs.resize(pairs.len().max(hops + 1), 0);
            pairs[hops] += found * u64::from(batch[0].count);
            hops += 1;
        }
    }
    pairs
}
