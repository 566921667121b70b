//! Arbitration among the flits that wait in a switch.
//!
//! The first flit of each buffer asks for every output that its routing offers. An output grants
//! the oldest request that has room downstream and whose input is idle. A buffer asks again only
//! after a grant, and then from the back, so the buffers take turns. An output that finds a
//! request's input busy for the second time waits for it, or the two might never be idle together.

use super::crossing::Way;
use super::engine::{Engine, Flit};
use crate::slots::List;
use crate::slots::NONE;
use crate::{ChannelId, Time};

/// A flit in a buffer or in the central queue.
#[derive(Clone, Copy, Default)]
pub(super) struct Waiting {
    pub flit: Flit,
    /// When its last byte is through the switch.
    pub whole: Time,
    /// The flit behind it.
    pub next: u32,
    /// Whether it is in the central queue.
    pub parked: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Request {
    pub way: Way,
    /// `NONE` once the flit has left another way.
    pub flit: u32,
    /// Several requests of one flit form a ring.
    sibling: u32,
    /// Whether its input has been found busy.
    passed: bool,
}

impl Engine<'_> {
    /// Asks for the way that [`Engine::route`] has just returned, and for the other candidates.
    #[inline(always)]
    pub(super) fn ask_all(&mut self, flit: u32, best: Way) {
        let first = self.ask(flit, best, NONE);
        if self.hops.len() > 1 && self.waiting[flit].flit.head {
            self.ask_others(flit, first);
        }
    }

    #[inline(never)]
    fn ask_others(&mut self, flit: u32, first: u32) {
        let mut last = first;
        for index in 1..self.hops.len() {
            last = self.ask(flit, self.way(&self.waiting[flit].flit, &self.hops[index]), last);
        }
        self.requests[first].sibling = last;
    }

    #[inline(always)]
    pub(super) fn ask(&mut self, flit: u32, way: Way, sibling: u32) -> u32 {
        let request = Request { way, flit, sibling, passed: false };
        let id = self.requests.push(&mut self.ports[way.channel.index()].requests, request);
        let (fed, idle) = self.ready(flit, way.channel);
        self.wake(way.channel, fed.max(idle));
        id
    }

    /// When enough of a waiting flit is in, and when its input is idle.
    #[inline(always)]
    fn ready(&self, flit: u32, channel: ChannelId) -> (Time, Time) {
        let Waiting { flit, whole, parked, .. } = &self.waiting[flit];
        let idle = if *parked { Time::ZERO } else { self.ports[flit.channel.index()].input_free };
        (self.fed(flit, *whole, channel), idle)
    }

    /// Grants a channel to the oldest request that can use it, or waits until one might.
    #[inline(never)]
    pub(super) fn serve(&mut self, channel: ChannelId) {
        if self.ports[channel.index()].free > self.now {
            return self.wake(channel, self.now);
        }
        self.absorb(channel);
        let (mut retry, mut short_of_room) = (Time::NEVER, false);
        let last = self.requests.last(self.ports[channel.index()].requests).unwrap_or(NONE);
        let (mut before, mut id) = (last, NONE);
        while id != last {
            id = self.requests.after(before);
            let request = &self.requests[id];
            if request.flit == NONE {
                self.requests.remove_after(&mut self.ports[channel.index()].requests, before);
                continue;
            }
            if let Some(vc) = self.room_for(&request.way) {
                let (mut allowed, idle) = self.ready(request.flit, channel);
                if request.way.escape {
                    allowed = allowed.max(self.escape_opens(id));
                }
                if allowed.max(idle) <= self.now {
                    return self.grant(channel, before, id, vc);
                }
                retry = retry.min(allowed.max(idle));
                if allowed <= self.now && std::mem::replace(&mut self.requests[id].passed, true) {
                    break;
                }
            } else {
                short_of_room = true;
            }
            before = id;
        }
        self.wake(channel, retry);
        if short_of_room {
            self.await_credit(channel);
        }
    }

    /// Now, if none of the flit's other candidates has room; else the time to look again.
    #[inline(never)]
    fn escape_opens(&mut self, id: u32) -> Time {
        let mut other = self.requests[id].sibling;
        while other != id {
            let Request { way, sibling, .. } = self.requests[other];
            self.absorb(way.channel);
            if !way.escape && self.room_for(&way).is_some() {
                let port = &self.ports[way.channel.index()];
                // That output grants or looks again by its next wake.
                return if port.wake == Time::NEVER { self.now } else { port.wake.max(self.now + Time(1)) };
            }
            other = sibling;
        }
        self.now
    }

    #[inline(always)]
    fn grant(&mut self, channel: ChannelId, before: u32, id: u32, vc: u8) {
        let requests = &mut self.ports[channel.index()].requests;
        let Request { way, flit, sibling: mut other, .. } = self.requests.remove_after(requests, before);
        let has_rivals = *requests != List::EMPTY;
        while other != NONE && other != id {
            let sibling = &mut self.requests[other];
            (sibling.flit, other) = (NONE, sibling.sibling);
        }
        let left = *self.waiting.release(flit);
        self.queued -= 1;
        self.forward(&left.flit, left.whole, left.parked, &way, vc);
        if self.worms.are_possible() {
            self.worm_left(&left, channel, vc);
        } else {
            self.promote(self.lane(left.flit.channel, left.flit.vc), left.next);
        }
        if has_rivals {
            self.wake(channel, self.now);
        }
    }

    /// The standing requests for a channel.
    pub(super) fn requests_for(&self, channel: ChannelId) -> impl Iterator<Item = &Request> {
        self.requests.iter(self.ports[channel.index()].requests).filter(|request| request.flit != NONE)
    }
}
