//! Routing on a fat-tree: up to the lowest common level, then down, which cannot deadlock.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::random::mix;
use hopsim_sim::routing::{Draw, Hop, Hops, Load, RouteState, Routing, RoutingInfo};
use hopsim_sim::{ChannelId, NicId, SwitchId};

use super::{Level, Shares, Tree};
use crate::analysis::{Carrier, Flow, Loaded};
use crate::router::walk_preferred;
use crate::{Chance, Router};

/// How the way up is chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    DestinationModK,
    Hashed,
    Random,
    Adaptive,
}

pub(super) const KINDS: [(&str, Kind); 4] = [
    ("destination-mod-k", Kind::DestinationModK),
    ("hashed", Kind::Hashed),
    ("random-up", Kind::Random),
    ("adaptive", Kind::Adaptive),
];

// A state holds the number of hops up that are left, and above it the ports to take, first lowest.
const CLIMB_BITS: u32 = 5;
pub(super) const PORT_BITS: u32 = 56;

#[derive(Clone, Debug)]
pub(super) struct TreeRouter {
    pub tree: Tree,
    name: &'static str,
    pub kind: Kind,
    seed: u64,
    /// By level, where destination-mod-k also looks at the source. Empty on a tree whose counts divide.
    pub shares: Vec<Shares>,
}

impl TreeRouter {
    pub fn new(tree: Tree, (name, kind): (&'static str, Kind), seed: u64) -> TreeRouter {
        let shares = if kind == Kind::DestinationModK { tree.shares() } else { Vec::new() };
        TreeRouter { tree, name, kind, seed, shares }
    }

    /// The level at which a route turns, or `None` for NICs on different rails.
    #[inline]
    pub fn summit(&self, from: NicId, to: NicId) -> Option<usize> {
        let Tree { levels, nics_per_node, .. } = &self.tree;
        let rails = levels[0].up;
        if rails > 1 && from.0 % rails != to.0 % rails {
            return None;
        }
        let (from, to) = (from.0 / nics_per_node, to.0 / nics_per_node);
        levels.iter().position(|level| from / level.span == to / level.span)
    }

    /// For each level above the leaves, the port that destination-mod-k takes up to it from the node `from`.
    #[inline]
    pub fn ports(&self, from: u32, to: NicId) -> impl Iterator<Item = u32> {
        let (mut key, mut cable) = (if self.shares.is_empty() { self.key(to) } else { 0 }, 0);
        self.tree.levels[1..].iter().enumerate().map(move |(index, level)| {
            if !self.shares.is_empty() {
                let port = self.shared_port(index, from / self.tree.levels[index].span, to, cable);
                cable = port % level.parallel;
                return port;
            }
            let parent = key % level.up;
            key /= level.up;
            parent * level.parallel + key % level.parallel
        })
    }

    /// On a tree with `shares`: the port up from a `subtree` at level `index`, for a route that has come
    /// up to there by the parallel cable `cable`.
    fn shared_port(&self, index: usize, subtree: u32, to: NicId, cable: u32) -> u32 {
        let Tree { levels, nics_per_node, .. } = &self.tree;
        let (node, level, above) = (to.0 / nics_per_node, &levels[index], &levels[index + 1]);
        let down = match levels[..index].last() {
            Some(below) => node / below.span % level.down * level.parallel + cable,
            None => to.0 % nics_per_node / level.up * level.down + node % level.down,
        };
        let uplink = self.shares[index].uplink(subtree, node / level.span, down);
        uplink % above.up * above.parallel + uplink / above.up
    }

    /// On any other tree: the number whose digits are the ports up.
    #[inline]
    fn key(&self, to: NicId) -> u32 {
        let Tree { levels, nics_per_node, .. } = &self.tree;
        let mut key = to.0;
        if *nics_per_node > 1 {
            // A leaf's first NICs are numbered before its second ones, so that the uplinks share
            // the traffic evenly whether one NIC of each node is in use or all.
            let (node, leaves) = (to.0 / nics_per_node, levels[0]);
            let uplinks = levels.get(1).map_or(1, Level::up_ports);
            let (leaf, each, own) =
                (node / leaves.down, nics_per_node / leaves.up, to.0 % nics_per_node / leaves.up);
            let block = if uplinks.is_multiple_of(leaves.down) || leaves.down.is_multiple_of(uplinks) {
                leaf * (uplinks / leaves.down).clamp(1, each) + own
            } else {
                // Here blocks that overlap would crowd some cables further up.
                leaf * each + (own + leaf) % each
            };
            key = block * leaves.down + node % leaves.down;
        }
        key
    }
}

impl Router for TreeRouter {
    #[inline]
    fn begin(&self, from: NicId, to: NicId, chance: &mut Chance, _: Load) -> Option<RouteState> {
        let summit = self.summit(from, to)?;
        let levels = &self.tree.levels;
        let mut subtree = to.0 / self.tree.nics_per_node / levels[0].down;
        let (mut ups, mut up_bits, mut downs) = (0, 0, 0);
        for (level, fixed) in levels[1..=summit].iter().zip(self.ports(from.0 / self.tree.nics_per_node, to))
        {
            let up = match self.kind {
                Kind::DestinationModK => fixed,
                Kind::Hashed => {
                    chance.hashed(mix(mix(self.seed, from.0.into()), to.0.into()), level.up_ports())
                }
                Kind::Random => chance.per_packet(level.up_ports()),
                Kind::Adaptive => 0,
            };
            let down = subtree % level.down * level.parallel + up % level.parallel;
            subtree /= level.down;
            ups |= u64::from(up) << up_bits;
            up_bits += level.port_bits().0;
            downs = downs << level.port_bits().1 | u64::from(down);
        }
        Some((downs << up_bits | ups) << CLIMB_BITS | summit as u64)
    }

    fn may_take(&self, fabric: &Fabric, channel: ChannelId, to: NicId) -> bool {
        let ends = fabric.channels()[channel.index()];
        // Switches are numbered level by level.
        let lower = ends.from.min(ends.to);
        let site = self.tree.sites[lower.index()];
        let level = &self.tree.levels[site.level as usize];
        let (index, subtree) = (site.level as usize, (lower.0 - level.first_switch) / level.replicas);
        let is_below = subtree == to.0 / self.tree.nics_per_node / level.span;
        if lower == ends.to {
            return is_below;
        }
        let port = channel.0 - site.first_up;
        let is_its_port = || match self.shares.is_empty() {
            true => self.ports(0, to).nth(index) == Some(port),
            false => (0..level.parallel).any(|cable| self.shared_port(index, subtree, to, cable) == port),
        };
        !is_below && (self.kind != Kind::DestinationModK || is_its_port())
    }

    fn uniform_loads(&self, _: &Carrier) -> Option<Loaded> {
        Some(self.uniform_by_subtree())
    }

    fn flow_loads(&self, _: &Carrier, flows: &[Flow]) -> Option<Loaded> {
        (self.kind != Kind::DestinationModK).then(|| Ok(self.flows_by_subtree(flows)))
    }
}

impl Routing for TreeRouter {
    fn info(&self) -> RoutingInfo {
        let as_flow = match self.kind {
            Kind::DestinationModK | Kind::Hashed => None,
            Kind::Random => Some("one random route per message"),
            Kind::Adaptive => Some("the least loaded uplink at each level, once per message"),
        };
        let has_choice = self.tree.has_choice();
        let random = match self.kind {
            Kind::DestinationModK => None,
            Kind::Hashed => Some("the hash of the uplinks"),
            Kind::Random => Some("uplinks"),
            Kind::Adaptive => Some("ties between equally loaded uplinks"),
        };
        RoutingInfo {
            random: random.filter(|_| has_choice),
            name: self.name,
            classes: 1,
            bubble: false,
            spreads_packets: as_flow.is_some(),
            as_flow,
        }
    }

    fn start(&self, from: NicId, to: NicId, draw: Draw, load: Load) -> Option<RouteState> {
        self.begin(from, to, &mut Chance::drawn(draw), load)
    }

    #[inline]
    fn next(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops) {
        let Tree { levels, sites, nodes, nics_per_node } = &self.tree;
        let site = sites[at.index()];
        let (climb, ports) = (state % (1 << CLIMB_BITS), state >> CLIMB_BITS);
        let (first, bits, choices) = if climb > 0 {
            let above = &levels[site.level as usize + 1];
            (site.first_up, above.port_bits().0, above.up_ports())
        } else if site.level > 0 {
            let level = &levels[site.level as usize];
            (site.first_down, level.port_bits().1, level.parallel)
        } else {
            return hops.push(Hop::new(ChannelId(nodes * nics_per_node + to.0), 0, 0));
        };
        let channel = first + (ports & ((1 << bits) - 1)) as u32;
        let state = (ports >> bits) << CLIMB_BITS | climb.saturating_sub(1);
        hops.push(Hop::new(ChannelId(channel), 0, state));
        if self.kind == Kind::Adaptive {
            hops.extend((1..choices).map(|port| Hop::new(ChannelId(channel + port), 0, state)));
        }
    }

    fn walk(
        &self,
        fabric: &Fabric,
        from: NicId,
        to: NicId,
        draw: Draw,
        load: Load,
        path: &mut Vec<ChannelId>,
    ) -> bool {
        if self.kind == Kind::Adaptive {
            return walk_preferred(self, fabric, [from, to], draw, load, path);
        }
        let Some(state) = self.start(from, to, draw, load) else { return false };
        let (tree, summit, mut ports) =
            (&self.tree, (state % (1 << CLIMB_BITS)) as usize, state >> CLIMB_BITS);
        let (first, mut replica) = (path.len(), from.0 % tree.levels[0].up);
        path.resize(first + 2 * summit, ChannelId(0));
        for (index, pair) in tree.levels[..=summit].windows(2).enumerate() {
            let bits = pair[1].port_bits().0;
            let port = (ports & ((1 << bits) - 1)) as u32;
            let cable =
                |nic: NicId| tree.cable(index, nic.0 / tree.nics_per_node / pair[0].span, replica, port);
            path[first + index] = ChannelId(cable(from).0 as u32);
            path[first + 2 * summit - 1 - index] = ChannelId(cable(to).1 as u32);
            (ports, replica) = (ports >> bits, replica + port / pair[1].parallel * pair[0].replicas);
        }
        true
    }

    fn hops(&self, from: NicId, to: NicId, _: Draw) -> Option<u32> {
        self.summit(from, to).map(|summit| 2 * summit as u32)
    }
}
