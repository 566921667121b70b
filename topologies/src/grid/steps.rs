//! Angara's first and last steps: one free hop before an ordered route and one after it, to get
//! around dead parts without tables. Either step may go in any direction.

use hopsim_sim::ChannelId;
use hopsim_sim::random::mix;
use hopsim_sim::routing::RouteState;
use smallvec::SmallVec;

use super::routing::{GridRouter, pack};
use crate::graph::Graph;

/// The low bits of a route's sort key, which hold its number. With up to 45 first steps and as many last ones,
/// there are fewer than 2^12 routes.
const NUMBER_BITS: u32 = 12;
/// The cost of a route that has been tried.
const TRIED: u32 = u32::MAX;

impl GridRouter {
    /// The shortest such route whose channels all work, as the switch where its ordered part starts and its
    /// state there. A route without steps may also go the long way round one ring.
    pub fn search_steps(
        &self,
        graph: &Graph,
        from: u32,
        to: u32,
        works: impl Fn(ChannelId) -> bool,
    ) -> Option<(u32, RouteState)> {
        let position = |switch: u32| self.grid.switches[switch as usize].position;
        let around = |switch| -> SmallVec<[_; 16]> {
            let steps = graph.neighbours(switch).iter().map(|next| (next.switch, 1)).chain([(switch, 0)]);
            steps.map(|(switch, steps)| (switch, position(switch), steps)).collect()
        };
        let (firsts, lasts) = (around(from), around(to));
        // The routes are numbered: each first step with each last one, and then the long way round each ring.
        // Each costs 4 for a hop, and 1 more if that is a step. The few that are tried get a state.
        let mut costs = SmallVec::<[u32; 128]>::new();
        for &(_, first, before) in &firsts {
            let start = costs.len();
            costs.extend(lasts.iter().map(|&(.., after)| 5 * (before + after)));
            for axis in &self.grid.axes {
                for (cost, &(_, last, _)) in costs[start..].iter_mut().zip(&lasts) {
                    *cost += 4 * axis.shortest(axis.of(first).abs_diff(axis.of(last)));
                }
            }
        }
        // Equally long routes are tried in an order that differs by pair, which spreads them.
        let (salt, stepping) = (mix(from.into(), to.into()), costs.len());
        let direct = |first, last| self.direct(first, last, salt % 2 == 1);
        let shortest = direct(position(from), position(to));
        let rings = self.grid.axes.iter().filter(|axis| axis.ring);
        let long_ways: SmallVec<[_; 8]> = rings.map(|ring| shortest ^ pack(0, ring.field)).collect();
        costs.extend(long_ways.iter().map(|&state| 4 * self.leg_length(position(from), state)));
        let route = |number: usize| match number.checked_sub(stepping) {
            Some(ring) => (from, long_ways[ring]),
            None => {
                let ((first, start, _), (_, end, _)) =
                    (firsts[number / lasts.len()], lasts[number % lasts.len()]);
                (first, direct(start, end))
            }
        };
        loop {
            let least = costs.iter().copied().min().filter(|&least| least != TRIED)?;
            let mut equals = SmallVec::<[u64; 32]>::new();
            for (number, cost) in (0..).zip(costs.iter_mut()).filter(|(_, cost)| **cost == least) {
                *cost = TRIED;
                equals.push(mix(salt, number) >> 38 << NUMBER_BITS | number);
            }
            equals.sort_unstable();
            let mut routes = equals.iter().map(|key| route(*key as usize % (1 << NUMBER_BITS)));
            if let Some(found) = routes.find(|&(first, state)| self.follow_ordered(first, state, &works)) {
                return Some(found);
            }
        }
    }
}
