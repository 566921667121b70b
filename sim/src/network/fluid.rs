//! The flow and analytic models: a transfer is a fluid that shares what it crosses max-min fairly.
//!
//! The flow model shares every channel of the route. The analytic model shares only the two host
//! links, and treats the route's slowest link as a cap. Neither has buffers or head-of-line blocking.

use super::sharing::Sharing;
use super::{Contended, Idle, Network, Notice, Tally, Transfer, Wire};
use crate::routing::Draw;
use crate::{ChannelId, NicId, Rate, ResourceId, Result, Time, TransferId};

pub struct FluidNetwork<'a> {
    wire: Wire<'a>,
    /// Shares the nodes' resources and, numbered after them, the channels.
    sharing: Sharing,
    first_channel: u32,
    shares_fabric: bool,
    /// The solver counts bytes on the wire, so a node's payload rates grow by this factor.
    headers: f64,
    /// The route latency of each transfer.
    latency: Vec<Time>,
    /// The flows that each NIC has started.
    started: Vec<u32>,
    /// Transfers that take no time to leave, and when they were started.
    instant: Vec<TransferId>,
    now: Time,
    path: Vec<ChannelId>,
    shared: Vec<u32>,
    tally: Tally,
}

impl<'a> FluidNetwork<'a> {
    pub fn new(wire: Wire<'a>, resources: Vec<Rate>, shares_fabric: bool) -> Self {
        let (fabric, first_channel) = (wire.fabric, resources.len() as u32);
        let all = fabric.switch_channels();
        let channels = 0..if shares_fabric { all.end } else { all.start };
        let headers = wire.packet.wire_factor();
        let capacities = resources.into_iter().map(|rate| Rate(rate.0 * headers));
        FluidNetwork {
            wire,
            sharing: Sharing::new(capacities.chain(channels.map(|c| fabric.link(ChannelId(c)).bandwidth))),
            first_channel,
            shares_fabric,
            headers,
            latency: Vec::new(),
            started: vec![0; fabric.nics() as usize],
            instant: Vec::new(),
            now: Time::ZERO,
            path: Vec::new(),
            shared: Vec::new(),
            tally: Tally {
                carried: vec![0; if wire.count_bytes { all.end as usize } else { 0 }],
                ..Tally::default()
            },
        }
    }

    fn contended(&self, bottleneck: Option<u32>) -> Contended {
        match bottleneck {
            Some(shared) if shared < self.first_channel => Contended::Resource(ResourceId(shared)),
            Some(shared) if shared - self.first_channel < 2 * self.wire.fabric.nics() => Contended::HostLink,
            _ => Contended::Link,
        }
    }

    /// Routes a transfer, and adds the channels that it shares to `self.shared`.
    #[inline]
    fn route(&mut self, from: NicId, to: NicId, transfer: &Transfer) -> Result<Idle> {
        let (wire, first) = (self.wire, self.first_channel);
        let (injection, ejection) = (wire.fabric.injection(from), wire.fabric.ejection(to));
        let draw = Draw { message: transfer.draw, packet: self.started[from.index()] };
        self.started[from.index()] = draw.packet.wrapping_add(1);
        if !self.shares_fabric {
            self.shared.extend([first + injection.0, first + ejection.0]);
        }
        // Where only the length of the route matters, arithmetic spares the walk.
        let needs_path = wire.count_bytes || (self.shares_fabric && transfer.bytes > 0);
        if let Some(link) = wire.fabric.common_link().filter(|_| !needs_path)
            && let Some(hops) = wire.routing.hops(from, to, draw)
        {
            return Ok(wire.idle_over([injection, ejection], std::iter::once((link, hops)), transfer.bytes));
        }
        let load =
            |channel: ChannelId| if self.shares_fabric { self.sharing.users(first + channel.0) } else { 0 };
        wire.path(from, to, draw, &load, &mut self.path)?;
        if wire.count_bytes {
            let bytes = wire.packet.wire_bytes(transfer.bytes);
            self.path.iter().for_each(|channel| self.tally.carried[channel.index()] += bytes);
        }
        if self.shares_fabric {
            self.shared.extend(self.path.iter().map(|channel| first + channel.0));
        }
        Ok(wire.idle(&self.path, transfer.bytes))
    }

    /// Fills `self.shared`, and returns the idle route, the bytes on the wire and their cap.
    #[inline]
    fn lay_out(&mut self, transfer: &Transfer) -> Result<(Idle, f64, Rate)> {
        let Wire { fabric, packet, .. } = self.wire;
        self.shared.clear();
        transfer.resources.iter().for_each(|resource| self.shared.push(resource.0));
        let (idle, bytes) = match transfer.nics {
            Some((from, to)) => (self.route(from, to, transfer)?, packet.wire_bytes(transfer.bytes) as f64),
            None => (Idle::default(), transfer.bytes as f64 * self.headers),
        };
        for channel in &transfer.tree {
            if self.shares_fabric || channel.0 < 2 * fabric.nics() {
                self.shared.push(self.first_channel + channel.0);
            }
            if self.wire.count_bytes {
                self.tally.carried[channel.index()] += packet.wire_bytes(transfer.bytes);
            }
        }
        let mut cap = idle.rate.min(Rate(transfer.cap.0 * self.headers));
        if transfer.bytes == 0 && bytes > 0.0 {
            // A bare header slips between other packets, so it takes no share.
            cap = self.shared.drain(..).fold(cap, |cap, link| cap.min(self.sharing.capacity(link)));
        }
        Ok((idle, bytes, cap))
    }
}

impl Network for FluidNetwork<'_> {
    fn signal(&mut self, transfer: &Transfer) -> Result<Option<(Idle, Time)>> {
        let (idle, bytes, cap) = self.lay_out(transfer)?;
        Ok(Some((idle, cap.time_for(bytes as u64))))
    }

    fn start(&mut self, now: Time, id: TransferId, transfer: &Transfer) -> Result<Idle> {
        let (idle, bytes, cap) = self.lay_out(transfer)?;
        if self.latency.len() <= id.index() {
            self.latency.resize(id.index() + 1, Time::ZERO);
        }
        self.latency[id.index()] = idle.latency();
        if bytes == 0.0 {
            self.now = now;
            self.instant.push(id);
        } else {
            self.sharing.start(now, id, bytes, cap, &self.shared);
        }
        Ok(idle)
    }

    fn advance(&mut self, until: Time, notices: &mut Vec<Notice>) -> Result<Option<Time>> {
        if !self.instant.is_empty() {
            self.tally.events += self.instant.len() as u64;
            for id in self.instant.drain(..) {
                notices.extend([
                    Notice::Left(id, Contended::Link),
                    Notice::Arrives(id, self.now + self.latency[id.index()]),
                ]);
            }
            return Ok(Some(self.now));
        }
        let Some(now) = self.sharing.advance(until) else { return Ok(None) };
        for &(id, bottleneck) in self.sharing.finished() {
            notices.push(Notice::Left(id, self.contended(bottleneck)));
            notices.push(Notice::Arrives(id, now + self.latency[id.index()]));
        }
        self.tally.events += self.sharing.finished().len() as u64;
        Ok(Some(now))
    }

    fn tally(&mut self) -> &mut Tally {
        &mut self.tally
    }
}
