//! Distances between all pairs of nodes, by searching from 256 sources at once, a bit for each.

use hopsim_sim::NicId;
use hopsim_sim::fabric::Fabric;

use crate::graph::{Graph, Twins};

const WORDS: usize = 4;
type Sources = [u64; WORDS];
const NONE: Sources = [0; WORDS];

/// Adds `more` to `known`, and returns those that were not there.
#[inline]
fn learn(known: &mut Sources, more: &Sources) -> Sources {
    let new = std::array::from_fn(|word| more[word] & !known[word]);
    *known = std::array::from_fn(|word| known[word] | more[word]);
    new
}

/// The diameter, the mean hops and the unreachable pairs. Nodes do not forward, and the distance
/// between two is that between their nearest NICs.
pub(super) fn measure(fabric: &Fabric, graph: &Graph) -> (u32, f64, u64) {
    let homes = |twins: &Twins| fabric.nics_of(twins.first).filter_map(|nic| graph.home(NicId(nic)));
    let mut groups = graph.twins(fabric);
    groups.sort_by_key(|twins| twins.count);
    let switches = graph.switches() as usize;
    let mut groups_on = vec![smallvec::SmallVec::<[u32; 2]>::new(); switches];
    for (index, twins) in (0..).zip(&groups) {
        homes(twins).for_each(|home| groups_on[home as usize].push(index));
    }
    let (mut diameter, mut pairs, mut total) = (0, 0, 0.0);
    // The sources of a batch stand for equally many nodes, so counting bits weighs them.
    for batch in groups.chunk_by(|a, b| a.count == b.count).flat_map(|equal| equal.chunks(64 * WORDS)) {
        let (mut seen, mut arriving) = (vec![NONE; switches], vec![NONE; switches]);
        let mut reached = vec![NONE; groups.len()];
        let (mut touched, mut frontier) = (Vec::new(), Vec::new());
        for (bit, twins) in batch.iter().enumerate() {
            for home in homes(twins) {
                arriving[home as usize][bit / 64] |= 1 << (bit % 64);
                touched.push(home);
            }
        }
        let mut hops = 0;
        while !touched.is_empty() {
            for at in touched.drain(..) {
                let new = learn(&mut seen[at as usize], &std::mem::take(&mut arriving[at as usize]));
                frontier.extend((new != NONE).then_some((at, new)));
            }
            let mut found = 0;
            for (at, new) in frontier.drain(..) {
                for &group in &groups_on[at as usize] {
                    let sources: u32 =
                        learn(&mut reached[group as usize], &new).map(u64::count_ones).iter().sum();
                    found += u64::from(sources) * u64::from(groups[group as usize].count);
                }
                for next in graph.neighbours(at) {
                    let arriving = &mut arriving[next.switch as usize];
                    touched.extend((*arriving == NONE).then_some(next.switch));
                    learn(arriving, &new);
                }
            }
            found *= u64::from(batch[0].count);
            diameter = diameter.max(if found > 0 { hops } else { 0 });
            (pairs, total, hops) = (pairs + found, total + found as f64 * f64::from(hops), hops + 1);
        }
    }
    let (nodes, connected) =
        (u64::from(fabric.nodes()), groups.iter().map(|twins| u64::from(twins.count)).sum::<u64>());
    (diameter, total / pairs.max(1) as f64, nodes * (nodes - 1) + connected - pairs)
}
