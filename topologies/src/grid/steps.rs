//! Angara's first and last steps: one free hop before an ordered route and one after it, to get
//! around dead parts without tables. Either step may go in any direction.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hopsim_sim::ChannelId;
use hopsim_sim::random::mix;
use hopsim_sim::routing::RouteState;

use super::routing::{GridRouter, pack};
use crate::graph::Graph;

/// Tells whether a channel works.
type Works<'a> = &'a dyn Fn(ChannelId) -> bool;

/// The low bits of a route's sort key, which hold its index. With up to 45 first steps and as many last ones,
/// there are fewer than 2^12 routes.
const NUMBER_BITS: u32 = 12;

impl GridRouter {
    /// The shortest such route whose channels all work, as the switch where its ordered part starts and its
    /// state there. A route without steps may also go the long way round one ring.
    pub fn search_steps(&self, graph: &Graph, from: u32, to: u32, works: Works) -> Option<(u32, RouteState)> {
        let position = |switch: u32| self.grid.switches[switch as usize].position;
        let around =
            |switch| graph.neighbours(switch).iter().map(|next| (next.switch, 1)).chain([(switch, 0)]);
        // Equally long routes are tried in an order that differs by pair, which spreads them.
        let salt = mix(from.into(), to.into());
        let direct = |first, last| self.direct(position(first), position(last), salt % 2 == 1);
        let (mut routes, mut ranks) = (Vec::with_capacity(64), Vec::with_capacity(64));
        let mut add = |first, state, steps: u32| {
            let length = steps + self.leg_length(position(first), state);
            // Routes are sorted by length, then by steps, then at random. Packing that key into one word
            // makes the heap several times as fast.
            let (rank, number) = (u64::from(length << 2 | steps) << 38, routes.len() as u64);
            ranks.push(Reverse(rank | mix(salt, number) >> 38 << NUMBER_BITS | number));
            routes.push((first, state));
        };
        for (first, before) in around(from) {
            around(to).for_each(|(last, after)| add(first, direct(first, last), before + after));
        }
        for ring in self.grid.axes.iter().filter(|axis| axis.ring) {
            add(from, direct(from, to) ^ pack(0, ring.field), 0);
        }
        let mut ranks = BinaryHeap::from(ranks);
        std::iter::from_fn(|| ranks.pop())
            .map(|Reverse(rank)| routes[rank as usize % (1 << NUMBER_BITS)])
            .find(|&(first, state)| self.follow_ordered(first, state, works))
    }
}
