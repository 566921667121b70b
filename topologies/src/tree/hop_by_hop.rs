//! A fat-tree's random routes as a choice at each switch, for the loads on a damaged tree.
//!
//! Drawing all ports at the source gives the same routes as drawing each on the way. In the second form,
//! routes that meet at a switch have the same state, so the analysis follows them once from there.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::routing::{Draw, Hop, Hops, Load, RouteState, Routing, RoutingInfo};
use hopsim_sim::{ChannelId, NicId, SwitchId};

use super::MAX_LEVELS;
use super::routing::TreeRouter;
use crate::analysis::{ChannelLoads, LoadAnalysis};
use crate::{Chooser, Router};

/// A state modulo this is the number of hops up that are left. The quotient holds, as digits, which of the
/// parallel cables the route has gone up by.
const HOPS_UP_RANGE: u64 = MAX_LEVELS as u64;

#[derive(Clone, Debug)]
pub(crate) struct HopByHop(pub(super) TreeRouter);

impl Router for HopByHop {
    fn start_with(&self, from: NicId, to: NicId, _: &mut Chooser, _: Load) -> Option<RouteState> {
        self.0.top_level(from, to).map(|top_level| top_level as u64)
    }

    fn may_take(&self, fabric: &Fabric, channel: ChannelId, to: NicId) -> bool {
        self.0.may_take(fabric, channel, to)
    }

    fn uniform_loads(&self, analysis: &LoadAnalysis) -> Option<ChannelLoads> {
        self.0.uniform_loads(analysis)
    }
}

impl Routing for HopByHop {
    fn info(&self) -> RoutingInfo {
        self.0.info()
    }

    fn start(&self, from: NicId, to: NicId, draw: Draw, load: Load) -> Option<RouteState> {
        self.start_with(from, to, &mut Chooser::from_draw(draw), load)
    }

    fn next(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops) {
        let tree = &self.0.tree;
        let (switch, hops_up, cables) =
            (tree.switches[at.index()], state % HOPS_UP_RANGE, state / HOPS_UP_RANGE);
        let index = switch.level as usize;
        if hops_up > 0 {
            let above = &tree.levels[index + 1];
            let taken = |port| cables * u64::from(above.parallel) + u64::from(port % above.parallel);
            let hop = |port| {
                Hop::new(ChannelId(switch.first_up + port), 0, taken(port) * HOPS_UP_RANGE + hops_up - 1)
            };
            hops.extend((0..above.up_ports()).map(hop));
        } else if index > 0 {
            // It comes down the same one of the parallel cables as it went up.
            let (level, parallel) = (&tree.levels[index], u64::from(tree.levels[index].parallel));
            let child = to.0 / tree.nics_per_node / tree.levels[index - 1].span % level.down;
            let port = child * level.parallel + (cables % parallel) as u32;
            hops.push(Hop::new(ChannelId(switch.first_down + port), 0, cables / parallel * HOPS_UP_RANGE));
        } else {
            self.0.next(at, to, 0, hops);
        }
    }
}
