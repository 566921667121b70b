//! A fat-tree's random routes as a choice at each switch, for the loads on a damaged tree.
//!
//! Drawing all ports at the source gives the same routes as drawing each on the way. Listed this
//! way they merge where they meet, and are not followed one by one.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::routing::{Draw, Hop, Hops, Load, RouteState, Routing, RoutingInfo};
use hopsim_sim::{ChannelId, NicId, SwitchId};

use super::MAX_LEVELS;
use super::routing::TreeRouter;
use crate::analysis::{Carrier, Loaded};
use crate::{Chance, Router};

/// A state is the hops up that are left, plus this times the parallel cables taken so far as digits.
const CLIMBS: u64 = MAX_LEVELS as u64;

#[derive(Clone, Debug)]
pub(crate) struct Stepwise(pub(super) TreeRouter);

impl Router for Stepwise {
    fn begin(&self, from: NicId, to: NicId, _: &mut Chance, _: Load) -> Option<RouteState> {
        self.0.summit(from, to).map(|summit| summit as u64)
    }

    fn may_take(&self, fabric: &Fabric, channel: ChannelId, to: NicId) -> bool {
        self.0.may_take(fabric, channel, to)
    }

    fn uniform_loads(&self, carrier: &Carrier) -> Option<Loaded> {
        self.0.uniform_loads(carrier)
    }
}

impl Routing for Stepwise {
    fn info(&self) -> RoutingInfo {
        self.0.info()
    }

    fn start(&self, from: NicId, to: NicId, draw: Draw, load: Load) -> Option<RouteState> {
        self.begin(from, to, &mut Chance::drawn(draw), load)
    }

    fn next(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops) {
        let tree = &self.0.tree;
        let (site, climb, cables) = (tree.sites[at.index()], state % CLIMBS, state / CLIMBS);
        let index = site.level as usize;
        if climb > 0 {
            let above = &tree.levels[index + 1];
            let taken = |port| cables * u64::from(above.parallel) + u64::from(port % above.parallel);
            let hop = |port| Hop::new(ChannelId(site.first_up + port), 0, taken(port) * CLIMBS + climb - 1);
            hops.extend((0..above.up_ports()).map(hop));
        } else if index > 0 {
            // It comes down the same one of the parallel cables as it went up.
            let (level, parallel) = (&tree.levels[index], u64::from(tree.levels[index].parallel));
            let child = to.0 / tree.nics_per_node / tree.levels[index - 1].span % level.down;
            let port = child * level.parallel + (cables % parallel) as u32;
            hops.push(Hop::new(ChannelId(site.first_down + port), 0, cables / parallel * CLIMBS));
        } else {
            self.0.next(at, to, 0, hops);
        }
    }
}
