//! The flow and analytic models: a transfer is a fluid that shares what it crosses max-min fairly.
//!
//! The flow model shares every channel of the route. The analytic model shares only the two host
//! links, and treats the route's slowest link as a cap. Neither has buffers or head-of-line blocking.

use super::sharing::{Finish, NewFlow, Sharing};
use super::{
    Bottleneck, Endpoints, Network, NetworkConfig, NetworkStats, NodeResources, RouteCost, Switching,
    Transfer, TransferEvent,
};
use crate::routing::Draw;
use crate::{ChannelId, ResourceId, Result, Time, TransferId};

pub struct FluidNetwork<'a> {
    config: NetworkConfig<'a>,
    sharing: Sharing<'a>,
    /// Whether the links between switches are shared: in the flow model, but not in the analytic one.
    shares_fabric: bool,
    /// Whether the host links are. They need not be if all are unlimited.
    shares_hosts: bool,
    /// If the cost of a route depends only on its number of hops: the cost of each length met so far.
    by_hops: Option<Vec<RouteCost>>,
    /// The number of flows that each NIC has started, if the routing's choices depend on it.
    started: Vec<u32>,
    /// Scratch space for the route of a transfer, and for its links in `sharing`.
    path: Vec<ChannelId>,
    shared: Vec<u32>,
    stats: NetworkStats,
}

impl<'a> FluidNetwork<'a> {
    pub fn new(config: NetworkConfig<'a>, resources: NodeResources, shares_fabric: bool) -> Self {
        let (fabric, hosts) = (config.fabric, config.fabric.common_host_link());
        let uniform = hosts.is_some()
            && (fabric.common_link().is_some() || fabric.switch_channels().is_empty())
            && config.switch.switching != Switching::StoreAndForward;
        let (capacities, options) = config.sharing(resources);
        FluidNetwork {
            config,
            sharing: Sharing::new(capacities, options),
            shares_fabric,
            shares_hosts: hosts.is_none_or(|link| link.bandwidth.is_limited()),
            by_hops: uniform.then(Vec::new),
            started: vec![0; if config.routing.info().spreads_packets { fabric.nics() as usize } else { 0 }],
            path: Vec::new(),
            shared: Vec::new(),
            stats: NetworkStats::new(&config),
        }
    }

    #[inline]
    fn draw(&self, Endpoints { from, draw: message, .. }: Endpoints) -> Draw {
        Draw { message, packet: self.started.get(from.index()).copied().unwrap_or(0) }
    }

    /// Routes a transfer. If it has a payload and the fabric is shared, `self.path` is its route.
    #[inline]
    fn route(&mut self, ends: Endpoints, bytes: u64) -> Result<RouteCost> {
        let (Endpoints { from, to, .. }, draw, config) = (ends, self.draw(ends), &self.config);
        if let Some(started) = self.started.get_mut(from.index()) {
            *started = started.wrapping_add(1);
        }
        // Where only the length of the route matters, the routing may compute it without walking the route.
        let needs_path = self.by_hops.is_none() || (self.shares_fabric && bytes > 0);
        let known_hops = if needs_path { None } else { config.routing.hops(from, to, draw) };
        if known_hops.is_none() || config.count_bytes {
            // A walk that is taken only to count bytes must find that route, which ignores the load.
            let load = |channel: ChannelId| {
                if known_hops.is_some() { 0 } else { self.sharing.users(channel.0) as u64 }
            };
            config.path(from, to, draw, &load, &mut self.path)?;
        }
        if config.count_bytes {
            self.stats.count(&self.path, config.packet.wire_bytes(bytes));
        }
        let hops = known_hops.map_or_else(|| self.path.len() - 2, |hops| hops as usize);
        let Some(by_hops) = &mut self.by_hops else { return Ok(config.route_cost(&self.path, bytes)) };
        while by_hops.len() <= hops {
            let between = config.fabric.common_link().map(|link| (link, by_hops.len() as u32));
            by_hops.push(config.route_cost_over([ChannelId(0); 2], between.into_iter(), 0));
        }
        Ok(by_hops[hops])
    }

    /// Adds the channels of a routed transfer to `self.shared`.
    #[inline]
    fn share_route(&mut self, Endpoints { from, to, .. }: Endpoints) {
        let fabric = self.config.fabric;
        if self.shares_hosts {
            self.shared.push(fabric.injection(from).0);
        }
        if self.shares_fabric {
            self.shared.extend(self.path[1..self.path.len() - 1].iter().map(|channel| channel.0));
        }
        if self.shares_hosts {
            self.shared.push(fabric.ejection(to).0);
        }
    }

    /// Sets `self.shared` to these resources.
    #[inline]
    fn share_resources(&mut self, resources: &[ResourceId]) {
        self.shared.clear();
        self.shared.extend(resources.iter().map(|&resource| self.config.link_of(resource)));
    }
}

impl Network for FluidNetwork<'_> {
    fn send_empty(&mut self, ends: Endpoints) -> Result<Option<RouteCost>> {
        self.route(ends, 0).map(Some)
    }

    fn start(&mut self, now: Time, id: TransferId, transfer: &Transfer) -> Result<RouteCost> {
        let NetworkConfig { fabric, packet, count_bytes, .. } = self.config;
        let (mut route, (bytes, mut cap)) = (RouteCost::default(), transfer.with_headers(packet));
        self.share_resources(&transfer.resources);
        if let Some((from, to)) = transfer.nics {
            let ends = Endpoints { from, to, draw: transfer.draw };
            route = self.route(ends, transfer.bytes)?;
            if transfer.bytes > 0 {
                self.share_route(ends);
            } else {
                // A bare header slips between other packets, so it takes no share.
                cap = self.shared.drain(..).fold(cap, |cap, link| cap.min(self.sharing.capacity(link)));
            }
        }
        for channel in &transfer.tree {
            if self.shares_fabric || channel.0 < fabric.switch_channels().start {
                self.shared.push(channel.0);
            }
        }
        if count_bytes {
            self.stats.count(&transfer.tree, packet.wire_bytes(transfer.bytes));
        }
        let (cap, latency) = (route.rate.min(cap), route.latency());
        self.sharing.start(now, NewFlow { id, bytes, cap, links: &self.shared, weights: &[], latency });
        Ok(route)
    }

    fn advance(&mut self, until: Time, events: &mut Vec<TransferEvent>) -> Result<Option<Time>> {
        let now = self.sharing.advance(until);
        (self.stats.visits, self.stats.approximate) = (self.sharing.visits(), self.sharing.is_approximate());
        let Some(now) = now else { return Ok(None) };
        for &Finish { id, latency } in self.sharing.finished() {
            events.extend([TransferEvent::Left(id), TransferEvent::Arrives(id, now + latency)]);
        }
        self.stats.events += self.sharing.finished().len() as u64;
        Ok(Some(now))
    }

    fn leaving_soon(&mut self, transfers: &mut Vec<TransferId>) {
        self.sharing.finishing_soon(transfers);
    }

    fn bottleneck(&self, id: TransferId) -> Option<Bottleneck> {
        self.config.bottleneck(self.sharing.votes(), id)
    }

    fn stats(&self) -> &NetworkStats {
        &self.stats
    }
}
