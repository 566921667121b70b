//! Messages that run as several flows in a row, called legs.
//!
//! On several paths, each leg is routed afresh, so that a long message follows changes in the load. With
//! a [backlog](super::backlog), the last leg is the tail that fits into the buffers.
//!
//! Legs that begin at the same time go to the solver together, so that each one's weights reflect all the others.

use super::FluidNetwork;
use super::multipath::{Portion, Routes};
use crate::network::sharing::{Finish, NewFlow};
use crate::network::{Endpoints, RouteCost, Transfer, TransferEvent};
use crate::slots::grow_to;
use crate::{Rate, Result, Time, TransferId};

/// A message between NICs. Its bytes are those on the wire.
#[derive(Clone, Default)]
struct Message {
    /// `None` once it has left.
    ends: Option<Endpoints>,
    /// The bytes of its present leg, of all later ones, of a full leg, and of its tail.
    running: u64,
    unsent: u64,
    leg: u64,
    tail: u64,
    /// The payload of its first packet.
    payload: u64,
    /// The rate that the nodes allow, and the highest rate of its present leg.
    cap: Rate,
    leg_cap: Rate,
    latency: Time,
    /// The links that all its legs share.
    links: Vec<u32>,
    routes: Routes,
}

#[derive(Default)]
pub struct Legs {
    /// By [`TransferId`].
    messages: Vec<Message>,
    /// The messages whose next leg begins at `now`, and has yet to go to the solver.
    beginning: Vec<TransferId>,
    now: Time,
    finished: Vec<Finish>,
}

impl FluidNetwork<'_> {
    /// Starts a transfer between NICs that has a payload. `self.shared` holds its resources.
    #[inline(never)]
    pub(super) fn start_in_legs(
        &mut self,
        now: Time,
        id: TransferId,
        ends: Endpoints,
        transfer: &Transfer,
    ) -> Result<RouteCost> {
        let (bytes, cap) =
            (self.config.packet.wire_bytes(transfer.bytes), transfer.with_headers(self.config.packet).1);
        let mut route = RouteCost::default();
        if self.multipath.is_none() {
            route = self.route(ends, transfer.bytes)?;
        }
        if self.multipath.is_none() || !self.shares_fabric {
            self.share_route(ends);
        }
        let tail = self.backlog.as_ref().map_or(0, |backlog| backlog.room.min(bytes));
        let legs = self.multipath.as_ref().map_or(1, |multipath| multipath.legs(ends, bytes - tail));
        let message = grow_to(&mut self.legs.messages, id.index());
        (message.ends, message.unsent, message.leg, message.tail) =
            (Some(ends), bytes, (bytes - tail).div_ceil(legs), tail);
        (message.cap, message.leg_cap) = (cap, cap.min(route.rate));
        message.payload = transfer.bytes.min(self.config.packet.payload.0);
        message.links.clone_from(&self.shared.links);
        route = self.begin_leg(now, id)?.unwrap_or(route);
        self.legs.messages[id.index()].latency = route.latency();

        if let Some(backlog) = &mut self.backlog {
            self.shared.truncate(transfer.resources.len());
            self.shared.links.push(self.config.fabric.injection(ends.from).0);
            let (links, cap) = (&self.shared.links, cap.min(route.rate));
            backlog.start(
                now,
                ends.from,
                NewFlow { id, bytes: bytes as f64, cap, links, weights: &[], latency: Time::ZERO },
            );
            if tail == bytes {
                // Nothing comes of it yet, since the NIC has only begun to send.
                backlog.reach_tail(id, tail, &mut Vec::new());
            }
        }
        Ok(route)
    }

    /// Cuts the next leg off a message. Returns the cost of its routes, if it has several.
    fn begin_leg(&mut self, now: Time, id: TransferId) -> Result<Option<RouteCost>> {
        self.legs.beginning.push(id);
        self.legs.now = now;
        let message = &mut self.legs.messages[id.index()];
        let before_tail = message.unsent - message.tail;
        message.running = if before_tail == 0 { message.tail } else { before_tail.min(message.leg) };
        message.unsent -= message.running;
        let (Some(ends), bytes, payload) = (message.ends, message.running, message.payload) else {
            return Ok(None);
        };
        let portion = Portion { nics: (ends.from, ends.to), bytes, payload, draw: self.draw(ends) };
        let (Some(multipath), message) = (&mut self.multipath, &mut self.legs.messages[id.index()]) else {
            return Ok(None);
        };
        let (route, draws) = multipath.route(portion, &mut message.routes, &mut self.stats)?;
        self.started[ends.from.index()] = portion.draw.packet.wrapping_add(draws);
        message.leg_cap = message.cap.min(route.rate);
        Ok(Some(route))
    }

    /// Gives the legs that have begun to the solver.
    fn start_flows(&mut self) {
        for index in 0..self.legs.beginning.len() {
            let id = self.legs.beginning[index];
            let Message { running, leg_cap: cap, latency, ref links, ref routes, .. } =
                self.legs.messages[id.index()];
            self.shared.truncate(0);
            self.shared.links.extend(links);
            self.multipath.iter().for_each(|multipath| multipath.weigh(routes, &mut self.shared));
            self.start_flow(self.legs.now, id, running as f64, (cap, latency), true);
        }
        self.legs.beginning.clear();
    }

    /// As [`Network::advance`](crate::network::Network::advance).
    #[inline(never)]
    pub(super) fn advance_legs(
        &mut self,
        until: Time,
        events: &mut Vec<TransferEvent>,
    ) -> Result<Option<Time>> {
        self.start_flows();
        let next_sent = self.backlog.as_mut().map_or(Time::NEVER, |backlog| backlog.next_sent());
        if let Some(now) = self.sharing.advance(until.min(next_sent)) {
            self.legs.finished.clear();
            self.legs.finished.extend(self.sharing.finished());
            self.stats.events += self.legs.finished.len() as u64;
            for index in 0..self.legs.finished.len() {
                self.end_leg(now, self.legs.finished[index], events)?;
            }
            return Ok(Some(now));
        }
        let backlog = self.backlog.as_mut().filter(|_| next_sent <= until && next_sent < Time::NEVER);
        Ok(backlog.map(|backlog| backlog.advance(next_sent, events)).map(|()| next_sent))
    }

    fn end_leg(
        &mut self,
        now: Time,
        Finish { id, latency }: Finish,
        events: &mut Vec<TransferEvent>,
    ) -> Result<()> {
        if let Some(message) = self.legs.messages.get_mut(id.index()).filter(|message| message.ends.is_some())
        {
            self.multipath.iter_mut().for_each(|multipath| multipath.release(&mut message.routes));
            if message.unsent > 0 {
                if let (Some(backlog), true) = (&mut self.backlog, message.unsent == message.tail) {
                    backlog.reach_tail(id, message.tail, events);
                }
                self.keep_bottleneck(id);
                return self.begin_leg(now, id).map(drop);
            }
            message.ends = None;
            self.backlog.iter_mut().for_each(|backlog| backlog.finish(now, id, events));
        }
        events.extend([TransferEvent::Left(id), TransferEvent::Arrives(id, now + latency)]);
        Ok(())
    }
}
