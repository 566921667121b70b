//! Distances between all pairs of nodes, by searching from 256 sources at once, a bit for each.

use hopsim_sim::NicId;
use hopsim_sim::fabric::Fabric;
use smallvec::SmallVec;

use crate::graph::{Graph, Twins};

const WORDS: usize = 4;
const BATCH: usize = 64 * WORDS;
type Sources = [u64; WORDS];
const NONE: Sources = [0; WORDS];

/// Adds `more` to `known`, and returns those that were not there.
#[inline]
fn learn(known: &mut Sources, more: &Sources) -> Sources {
    let mut new = NONE;
    for word in 0..WORDS {
        new[word] = more[word] & !known[word];
        known[word] |= more[word];
    }
    new
}

/// The sources whose searches arrive at each switch in one step.
struct Wave {
    sources: Vec<Sources>,
    /// A bit for each switch with any, so that they are visited in the order of memory.
    marks: Vec<u64>,
}

impl Wave {
    fn new(switches: usize) -> Wave {
        Wave { sources: vec![NONE; switches], marks: vec![0; switches.div_ceil(64)] }
    }

    #[inline]
    fn add(&mut self, switch: u32, sources: &Sources) {
        learn(&mut self.sources[switch as usize], sources);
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
fn in_clusters(
    graph: &Graph,
    groups_on: &[SmallVec<[u32; 2]>],
    groups: usize,
) -> impl Iterator<Item = usize> + use<> {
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
            graph.spread(vec![centre as u32], |_, to| visit(to));
        }
    }
    order.into_iter()
}

/// By distance: the ordered pairs of nodes that are joined, self included. Nodes do not forward, and
/// the distance between two is that between their nearest NICs.
pub(super) fn pairs_by_distance(fabric: &Fabric, graph: &Graph) -> Vec<u64> {
    let homes = |twins: &Twins| fabric.nics_of(twins.first).filter_map(|nic| graph.home(NicId(nic)));
    let groups = graph.twins(fabric);
    let switches = graph.switches() as usize;
    let mut groups_on = vec![SmallVec::<[u32; 2]>::new(); switches];
    for (index, twins) in (0..).zip(&groups) {
        homes(twins).for_each(|home| groups_on[home as usize].push(index));
    }
    let mut sources = Vec::from_iter(in_clusters(graph, &groups_on, groups.len()).map(|group| groups[group]));
    sources.sort_by_key(|twins| twins.count);
    let mut pairs = Vec::new();
    let (mut wave, mut next_wave) = (Wave::new(switches), Wave::new(switches));
    // The sources of a batch stand for equally many nodes, so counting bits weighs them.
    for batch in sources.chunk_by(|a, b| a.count == b.count).flat_map(|equal| equal.chunks(BATCH)) {
        let (mut seen, mut reached) = (vec![NONE; switches], vec![NONE; groups.len()]);
        for (bit, twins) in batch.iter().enumerate() {
            let mut source = NONE;
            source[bit / 64] = 1 << (bit % 64);
            homes(twins).for_each(|home| wave.add(home, &source));
        }
        let mut hops = 0;
        while wave.marks.iter().any(|&marks| marks != 0) {
            let mut found = 0;
            wave.drain(|at, sources| {
                let new = learn(&mut seen[at], &sources);
                if new == NONE {
                    return;
                }
                for &group in &groups_on[at] {
                    let sources: u32 =
                        learn(&mut reached[group as usize], &new).iter().map(|word| word.count_ones()).sum();
                    found += u64::from(sources) * u64::from(groups[group as usize].count);
                }
                graph.neighbours(at as u32).iter().for_each(|next| next_wave.add(next.switch, &new));
            });
            std::mem::swap(&mut wave, &mut next_wave);
            pairs.resize(pairs.len().max(hops + 1), 0);
            pairs[hops] += found * u64::from(batch[0].count);
            hops += 1;
        }
    }
    pairs
}
