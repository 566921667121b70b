//! Angara's first and last steps: one free hop before an ordered route and one after it, to get
//! around dead parts without tables. Either step may go in any direction.

use hopsim_sim::ChannelId;
use hopsim_sim::random::mix;
use hopsim_sim::routing::RouteState;

use super::routing::{GridRouter, pack};
use crate::graph::Graph;

impl GridRouter {
    /// The shortest such route that `works`: where its ordered part starts, and that part's state.
    /// With no steps, it may also go the other way round one ring.
    pub(super) fn search_steps(
        &self,
        graph: &Graph,
        from: u32,
        to: u32,
        works: &dyn Fn(ChannelId) -> bool,
    ) -> Option<(u32, RouteState)> {
        let position = |switch: u32| self.grid.sites[switch as usize].position;
        let around =
            |switch| graph.neighbours(switch).iter().map(|next| (next.switch, 1)).chain([(switch, 0)]);
        // Equally long routes are tried in an order that differs by pair, which spreads them.
        let salt = mix(from.into(), to.into());
        let direct = |first, last| self.direct(position(first), position(last), salt % 2 == 1);
        let mut routes = Vec::new();
        let mut add = |first, state, steps: u32| {
            let length = steps + self.leg_length(position(first), state);
            routes.push((length, steps, mix(salt, routes.len() as u64), first, state));
        };
        for (first, before) in around(from) {
            around(to).for_each(|(last, after)| add(first, direct(first, last), before + after));
        }
        for ring in self.grid.axes.iter().filter(|axis| axis.ring) {
            add(from, direct(from, to) ^ pack(0, ring.field), 0);
        }
        routes.sort_unstable();
        routes
            .into_iter()
            .map(|(.., first, state)| (first, state))
            .find(|&(first, state)| self.trace(first, state, works))
    }
}
