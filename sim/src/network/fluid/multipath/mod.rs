//! A message whose packets take several routes, as one flow with a weight on each link.
//!
//! The message is routed as a few equal pieces, each of which stands for some of its packets. Under an
//! adaptive routing, each piece sees the other flows and the earlier pieces.

mod blocking;
mod pools;
mod slow_links;
mod spread;

use self::blocking::{Blocking, Turn, TurnKind, wait_share};
use self::pools::Pools;
use self::slow_links::{SlowLinks, whole_load};
use self::spread::Spread;
use super::FlowLinks;
use crate::network::sharing::Capacities;
use crate::network::{Endpoints, NetworkConfig, NetworkStats, RouteCost};
use crate::routing::{Choice, Draw, RoutingInfo};
use crate::{ChannelId, NicId, Rate, Result, Size, Time};

/// Up to so many packets are routed one by one. The slowest of so many gives a message its latency.
const FEW_PACKETS: u32 = 4;
/// The most pieces that all flows of a NIC get together, though each gets two.
const PIECES_PER_NIC: f64 = 64.0;
/// The same for the hops of those pieces. On long routes more flows meet on each link, and chance evens out.
const HOPS_PER_NIC: f64 = 256.0;
/// The most legs that all messages of a NIC get together; the same if their packets choose by the load, which
/// changes on the way; and the fewest packets in one.
const LEGS_PER_NIC: f64 = 2.0;
const ADAPTIVE_LEGS_PER_NIC: f64 = 4.0;
const LEAST_LEG: u64 = 32;

/// Some or all of a message.
#[derive(Clone, Copy)]
pub struct Portion {
    pub nics: (NicId, NicId),
    /// On the wire.
    pub bytes: u64,
    /// The payload of the message's first packet.
    pub payload: u64,
    pub draw: Draw,
}

/// The routes of a flow that is under way.
#[derive(Clone, Default)]
pub struct Routes {
    /// Grouped by the link that they come from, the sender's host link first.
    turns: Vec<Turn>,
    /// Links on which nothing waits, each with its share. The receiver's host link is the first.
    others: Vec<(u32, f32)>,
}

pub struct Multipath<'a> {
    config: NetworkConfig<'a>,
    routing: RoutingInfo,
    capacities: Capacities<'a>,
    pools: Pools,
    /// `None` in the analytic model, where flows do not meet inside the fabric.
    blocking: Option<Blocking>,
    /// `None` if all links between switches are equally fast.
    slow_links: Option<SlowLinks>,
    spread: Spread,
    path: Vec<ChannelId>,
}

impl<'a> Multipath<'a> {
    /// `None` if the routing gives a message one path. It adds its pools to the solver's `capacities`.
    pub fn new(
        config: NetworkConfig<'a>,
        shares_fabric: bool,
        capacities: &mut Capacities<'a>,
    ) -> Option<Self> {
        let routing = Some(config.routing.info()).filter(|routing| routing.pieces > 1)?;
        let pools = Pools::new(&config, capacities);
        let blocking = shares_fabric.then(|| Blocking::new(&config, capacities.links));
        let spread = Spread::new(config.fabric.channels().len());
        Some(Multipath {
            slow_links: SlowLinks::new(&config),
            config,
            routing,
            capacities: capacities.clone(),
            pools,
            blocking,
            spread,
            path: Vec::new(),
        })
    }

    pub fn pools(&self) -> &Pools {
        &self.pools
    }

    /// The flows on a channel, each counted by its share.
    fn flows_on(&self, channel: ChannelId) -> f64 {
        self.blocking.as_ref().map_or(0.0, |blocking| blocking.flows_on(channel.0))
    }

    /// The flows that a NIC is sending, but at least 1. The more there are, the more chance evens out among
    /// them, and the less detail each needs.
    fn crowd(&self, nic: NicId) -> f64 {
        self.flows_on(self.config.fabric.injection(nic)).max(1.0)
    }

    fn packets_in(&self, wire_bytes: u64) -> u64 {
        wire_bytes.div_ceil(self.config.packet.wire_bytes(self.config.packet.payload.0))
    }

    /// Into how many pieces to cut so many packets that a NIC sends now.
    fn pieces(&self, Portion { nics: (from, to), draw, .. }: Portion, packets: u64) -> u32 {
        let by_length = (packets / 2).max(FEW_PACKETS.into()).min(packets);
        let hops = self.config.routing.hops(from, to, draw).unwrap_or(0);
        let by_crowd = (PIECES_PER_NIC.min(HOPS_PER_NIC / f64::from(hops)) / self.crowd(from)).max(2.0);
        by_length.min(by_crowd as u64).min(self.routing.pieces.into()) as u32
    }

    /// Into how many legs to cut a message that a NIC starts now.
    pub fn legs(&self, Endpoints { from, to, .. }: Endpoints, wire_bytes: u64) -> u64 {
        let leaves_switch = self.config.fabric.switch_of(from) != self.config.fabric.switch_of(to);
        let per_nic =
            if self.routing.choice == Choice::ByLoad { ADAPTIVE_LEGS_PER_NIC } else { LEGS_PER_NIC };
        let most = if self.blocking.is_some() && leaves_switch { per_nic / self.crowd(from) } else { 1.0 };
        (self.packets_in(wire_bytes) / LEAST_LEG).min(most as u64).max(1)
    }

    /// Finds the `routes` of a portion, which must be empty, and counts its bytes. Returns what they cost
    /// on an empty network, and the number of draws that it has used.
    pub fn route(
        &mut self,
        portion: Portion,
        routes: &mut Routes,
        stats: &mut NetworkStats,
    ) -> Result<(RouteCost, u32)> {
        let (config, Portion { nics: (from, to), bytes, .. }) = (self.config, portion);
        let (fabric, packets) = (config.fabric, self.packets_in(bytes));
        let hosts = [fabric.injection(from), fabric.ejection(to)];
        let host_rate = fabric.link(hosts[0]).bandwidth.min(fabric.link(hosts[1]).bandwidth);
        // With unlimited buffers, the packet model too holds a message to the rate of one route.
        let may_outrun_route = config.switch.buffer != Size::UNLIMITED;
        let is_even = !self.pools.is_empty() && packets > FEW_PACKETS.into();

        let drawn = if is_even { 1 } else { self.pieces(portion, packets) };
        let (mut pieces, draw) = (drawn, Draw { is_piece: true, ..portion.draw });
        let hosts_are_slowest = config.hosts_are_slowest();
        // Unless its shares are counted or limit its rate, the analytic model needs only the latency.
        if self.blocking.is_none() && !config.count_bytes && (hosts_are_slowest || !may_outrun_route) {
            // Packets that choose by the load take only shortest paths, which are all alike if the links are.
            let are_alike = self.routing.choice == Choice::ByLoad && fabric.common_link().is_some();
            pieces = pieces.min(if are_alike { 1 } else { FEW_PACKETS });
        }
        let mut cost = self.route_pieces(Portion { draw, ..portion }, pieces, drawn)?;

        stats.count(&hosts, bytes);
        let (share, mut rate) = (|count: u32| f64::from(count) / f64::from(pieces), host_rate);
        for (channel, count) in self.spread.channels().skip(1) {
            let bandwidth = fabric.link(channel).bandwidth.0;
            if is_even {
                let used = self.pools.deal(channel, bytes, packets, stats);
                rate = rate.min(Rate(bandwidth * used as f64));
            } else {
                stats.count(&[channel], (bytes as f64 * share(count)).round() as u64);
                rate = rate.min(Rate(bandwidth / share(count)));
            }
        }
        if may_outrun_route && !hosts_are_slowest {
            (cost.rate, cost.host_is_slowest) = (rate, rate == host_rate);
        }
        self.occupy(routes, hosts[1], pieces, is_even);
        Ok((cost, drawn))
    }

    /// Fills `self.spread` with the first `pieces` `of_all`. Returns the cost of the route whose packet would arrive last.
    fn route_pieces(
        &mut self,
        portion @ Portion { nics: (from, to), draw: first, payload, .. }: Portion,
        pieces: u32,
        of_all: u32,
    ) -> Result<RouteCost> {
        let (config, per_piece) = (self.config, 1.0 / f64::from(of_all));
        let (mut last, mut arrives, mut path) =
            (RouteCost::default(), Time::ZERO, std::mem::take(&mut self.path));
        self.spread.clear();
        for piece in 0..pieces {
            let own = |channel| f64::from(self.spread.pieces_on(channel)) * per_piece;
            let flows = |channel| self.flows_on(channel) + own(channel);
            let draw = Draw { packet: first.packet.wrapping_add(piece), ..first };
            match &self.slow_links {
                Some(slow) => slow.route(
                    &config,
                    Portion { draw, ..portion },
                    |channel| flows(channel) + per_piece,
                    &mut path,
                )?,
                None => config.path(from, to, draw, &|channel| whole_load(flows(channel)), &mut path)?,
            }
            self.spread.add(&path);
            if piece < FEW_PACKETS {
                let cost = config.route_cost(&path, payload);
                let time = cost.latency() + cost.rate.time_for(payload) * piece.into();
                if time >= arrives {
                    (last, arrives) = (cost, time);
                }
            }
        }
        self.path = path;
        Ok(last)
    }

    /// Adds the flow in `self.spread` to the loads, and notes in `routes` what it has added.
    fn occupy(&mut self, routes: &mut Routes, ejection: ChannelId, pieces: u32, is_even: bool) {
        let Multipath { blocking: Some(blocking), pools, spread, capacities, routing, path, .. } = self
        else {
            return;
        };
        let share = |count: u32| f64::from(count) / f64::from(pieces);
        let mut add = |from: ChannelId, to: ChannelId, share| {
            let links = (pools.link_of(from), pools.link_of(to));
            routes.turns.push(blocking.add(links, share, || {
                let (first, second) = ((capacities.of)(links.0), (capacities.of)(links.1));
                // A packet that picks its output by the load does not wait for its twin on a parallel cable.
                let inputs = if routing.choice == Choice::ByLoad { 1 } else { pools.inputs_per_switch(from) };
                TurnKind {
                    capacity_ratio: if first.is_finite() { (first / second) as f32 } else { 0.0 },
                    inputs: inputs as f32,
                    waits: wait_share(routing.choice, (!pools.is_empty()).then(|| pools.fans_out(to))),
                }
            }));
        };
        routes.others.push((ejection.0, 1.0));
        if pools.is_empty() {
            spread.steps().for_each(|(from, to, count)| add(from, to, share(count)));
        } else {
            path.windows(2).for_each(|pair| add(pair[0], pair[1], 1.0));
            // A few packets do not spread evenly, so they also meet other such packets on their own channels.
            let own = spread.channels().skip(1).filter(|_| !is_even);
            routes.others.extend(own.map(|(channel, count)| (channel.0, share(count) as f32)));
        }
        routes.others.iter().for_each(|&(link, share)| blocking.add_to_link(link, share.into()));
    }

    /// Adds the links of a flow's routes to `links`, with the waiting that the present loads cause.
    pub fn weigh(&self, routes: &Routes, links: &mut FlowLinks) {
        let Some(blocking) = &self.blocking else { return };
        for turns in routes.turns.chunk_by(|a, b| a.from == b.from) {
            links.push(turns[0].from, turns.iter().map(|&turn| blocking.weight(turn)).sum());
        }
        routes.others.iter().for_each(|&(link, share)| links.push(link, share.into()));
    }

    /// Takes a flow that has ended off its routes, and empties them.
    pub fn release(&mut self, routes: &mut Routes) {
        let Some(blocking) = &mut self.blocking else { return };
        routes.turns.drain(..).for_each(|turn| blocking.remove(turn));
        routes.others.drain(..).for_each(|(link, share)| blocking.add_to_link(link, (-share).into()));
    }
}
