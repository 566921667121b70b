//! The flow and analytic models: a transfer is a fluid that shares what it crosses max-min fairly.
//!
//! The flow model shares every channel of the route. The analytic model shares only the two host
//! links, and treats the route's slowest link as a cap. Neither has buffers or head-of-line blocking.

use super::sharing::Sharing;
use super::{
    Bottleneck, Endpoints, Network, NetworkConfig, NetworkStats, NodeResources, RouteCost, Switching,
    Transfer, TransferEvent, UpcomingTransfers,
};
use crate::routing::Draw;
use crate::{ChannelId, Rate, ResourceId, Result, Time, TransferId};

pub struct FluidNetwork<'a> {
    wire: NetworkConfig<'a>,
    sharing: Sharing<'a>,
    shares_fabric: bool,
    /// Host links that are all unlimited need no sharing.
    shares_hosts: bool,
    /// The solver counts bytes on the wire, so a node's payload rates grow by this factor.
    headers: f64,
    /// What a route costs by its hops, for the lengths met so far, if nothing else matters.
    by_hops: Option<Vec<RouteCost>>,
    /// The flows that each NIC has started, if the routing draws on that.
    started: Vec<u32>,
    path: Vec<ChannelId>,
    shared: Vec<u32>,
    stats: NetworkStats,
}

impl<'a> FluidNetwork<'a> {
    pub fn new(wire: NetworkConfig<'a>, resources: NodeResources, shares_fabric: bool) -> Self {
        let (fabric, hosts) = (wire.fabric, wire.fabric.common_host_link());
        let uniform = hosts.is_some()
            && (fabric.common_link().is_some() || fabric.switch_channels().is_empty())
            && wire.switch.switching != Switching::StoreAndForward;
        let carried = vec![0; if wire.count_bytes { fabric.channels().len() } else { 0 }];
        FluidNetwork {
            wire,
            sharing: wire.sharing(resources),
            shares_fabric,
            shares_hosts: hosts.is_none_or(|link| link.bandwidth.is_limited()),
            headers: wire.packet.wire_factor(),
            by_hops: uniform.then(Vec::new),
            started: vec![0; if wire.routing.info().spreads_packets { fabric.nics() as usize } else { 0 }],
            path: Vec::new(),
            shared: Vec::new(),
            stats: NetworkStats { carried, ..NetworkStats::default() },
        }
    }

    #[inline]
    fn draw(&self, Endpoints { from, draw: message, .. }: Endpoints) -> Draw {
        Draw { message, packet: self.started.get(from.index()).copied().unwrap_or(0) }
    }

    /// Routes a transfer. If it has a payload and the fabric is shared, `self.path` is its route.
    #[inline]
    fn route(&mut self, ends: Endpoints, bytes: u64) -> Result<RouteCost> {
        let (Endpoints { from, to, .. }, draw, wire) = (ends, self.draw(ends), &self.wire);
        if let Some(started) = self.started.get_mut(from.index()) {
            *started = started.wrapping_add(1);
        }
        // Where only the length of the route matters, arithmetic spares the walk.
        let needs_path = self.by_hops.is_none() || (self.shares_fabric && bytes > 0);
        let idle_hops = if needs_path { None } else { wire.routing.hops(from, to, draw) };
        if idle_hops.is_none() || wire.count_bytes {
            // A walk that is taken only to count bytes must find the route that arithmetic did.
            let load =
                |channel: ChannelId| if idle_hops.is_some() { 0 } else { self.sharing.users(channel.0) };
            wire.path(from, to, draw, &load, &mut self.path)?;
        }
        if wire.count_bytes {
            let bytes = wire.packet.wire_bytes(bytes);
            self.path.iter().for_each(|channel| self.stats.carried[channel.index()] += bytes);
        }
        let hops = idle_hops.map_or_else(|| self.path.len() - 2, |hops| hops as usize);
        let Some(by_hops) = &mut self.by_hops else { return Ok(wire.route_cost(&self.path, bytes)) };
        while by_hops.len() <= hops {
            let between = wire.fabric.common_link().map(|link| (link, by_hops.len() as u32));
            by_hops.push(wire.route_cost_over([ChannelId(0); 2], between.into_iter(), 0));
        }
        Ok(by_hops[hops])
    }

    /// Adds the channels of a routed transfer to `self.shared`.
    #[inline]
    fn share_route(&mut self, Endpoints { from, to, .. }: Endpoints) {
        let fabric = self.wire.fabric;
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

    #[inline]
    fn share_resources(&mut self, resources: &[ResourceId]) {
        self.shared.clear();
        self.shared.extend(resources.iter().map(|&resource| self.wire.link_of(resource)));
    }
}

impl Network for FluidNetwork<'_> {
    fn send_empty(&mut self, ends: Endpoints) -> Result<Option<RouteCost>> {
        self.route(ends, 0).map(Some)
    }

    fn start(&mut self, now: Time, id: TransferId, transfer: &Transfer) -> Result<RouteCost> {
        let NetworkConfig { fabric, packet, count_bytes, .. } = self.wire;
        let (mut idle, mut bytes) = (RouteCost::default(), transfer.bytes as f64 * self.headers);
        let mut cap = Rate(transfer.cap.0 * self.headers);
        self.share_resources(&transfer.resources);
        if let Some((from, to)) = transfer.nics {
            let ends = Endpoints { from, to, draw: transfer.draw };
            (idle, bytes) = (self.route(ends, transfer.bytes)?, packet.wire_bytes(transfer.bytes) as f64);
            if transfer.bytes > 0 {
                self.share_route(ends);
            } else {
                // A bare header slips between other packets, so it takes no share.
                cap = self.shared.drain(..).fold(cap, |cap, link| cap.min(self.sharing.capacity(link)));
            }
        }
        for channel in &transfer.tree {
            if self.shares_fabric || channel.0 < 2 * fabric.nics() {
                self.shared.push(channel.0);
            }
            if count_bytes {
                self.stats.carried[channel.index()] += packet.wire_bytes(transfer.bytes);
            }
        }
        self.sharing.start(now, id, bytes, idle.rate.min(cap), &self.shared, idle.latency());
        Ok(idle)
    }

    fn advance(&mut self, until: Time, notices: &mut Vec<TransferEvent>) -> Result<Option<Time>> {
        let now = self.sharing.advance(until);
        self.stats.visits = self.sharing.visits();
        let Some(now) = now else { return Ok(None) };
        for finish in self.sharing.finished() {
            notices.extend([
                TransferEvent::Left(finish.id),
                TransferEvent::Arrives(finish.id, now + finish.latency),
            ]);
        }
        self.stats.events += self.sharing.finished().len() as u64;
        Ok(Some(now))
    }

    fn prefetch(&mut self, starts: &UpcomingTransfers) {
        self.share_resources(&starts.resources);
        for &ends in &starts.endpoints {
            let (from, to, draw) = (ends.from, ends.to, self.draw(ends));
            if !self.shares_fabric || self.wire.path(from, to, draw, &|_| 0, &mut self.path).is_ok() {
                self.share_route(ends);
            }
        }
        self.sharing.read_starts(&starts.ids, &self.shared);
    }

    fn leaving_soon(&mut self, transfers: &mut Vec<TransferId>) {
        self.sharing.finishing_soon(transfers);
    }

    fn bottleneck(&self, id: TransferId) -> Option<Bottleneck> {
        self.wire.bottleneck(&self.sharing, id)
    }

    fn stats(&self) -> &NetworkStats {
        &self.stats
    }
}
