//! Routing and arbitration in a switch.
//!
//! The first flit of each buffer asks for every output that its routing offers. An output grants
//! the oldest request whose input is idle and that has room downstream. A buffer asks again only
//! after a grant, and then from the back, so the buffers take turns.

use super::NONE;
use super::engine::{Engine, Flit};
use crate::random::mix;
use crate::routing::{Hop, RouteState};
use crate::{ChannelId, Time};

/// One way for one flit to leave its switch.
#[derive(Clone, Copy)]
pub(super) struct Request {
    state: RouteState,
    /// `NONE` once the flit has left another way.
    pub flit: u32,
    pub channel: ChannelId,
    /// The free space that it needs downstream.
    space: u32,
    /// The next request for the same channel.
    next: u32,
    /// The same flit's requests form a ring.
    sibling: u32,
    /// The first virtual channel that it may take, and the one after the last.
    pub vcs: (u8, u8),
    head: bool,
    escape: bool,
}

impl Engine<'_> {
    /// Makes the requests of a flit that has become the first in its buffer. If it `may_leave` and
    /// meets no rival, it leaves without any; the result says so.
    #[inline]
    pub(super) fn route(&mut self, id: u32, may_leave: bool) -> bool {
        let flit = &self.flits[id as usize];
        if !flit.head {
            let (channel, vc) = self.worms.way(self.lane(flit.channel, flit.vc));
            return self.follow(id, channel, vc, may_leave);
        }
        self.hops.clear();
        self.wire.routing.next(self.ports[flit.channel.index()].to, flit.to, flit.state, &mut self.hops);
        match self.hops[..] {
            [hop] => self.leave_or_ask(Request { escape: false, ..self.request(id, hop) }, may_leave),
            _ => self.choose(id, may_leave),
        }
    }

    /// As [`Engine::route`], for a flit that goes where its head went.
    pub(super) fn follow(&mut self, id: u32, channel: ChannelId, vc: u8, may_leave: bool) -> bool {
        let request = Request { vcs: (vc, vc + 1), ..self.request(id, Hop::new(channel, 0, 0)) };
        self.leave_or_ask(request, may_leave)
    }

    /// As [`Engine::route`], among several candidates: the least loaded first, with ties drawn.
    fn choose(&mut self, id: u32, may_leave: bool) -> bool {
        let flit = &self.flits[id as usize];
        let bits = mix(mix(flit.state, self.now.0), flit.channel.0.into());
        let rank = |hop: &Hop| (hop.escape, self.load(hop.channel), mix(bits, hop.channel.0.into()));
        let mut hops: smallvec::SmallVec<[_; 8]> = self.hops.iter().map(|hop| (rank(hop), *hop)).collect();
        hops.sort_unstable_by_key(|&(rank, _)| rank);
        let mut ordinary = hops.iter().filter(|(_, hop)| !hop.escape);
        if may_leave && ordinary.any(|&(_, hop)| self.leave_unopposed(self.request(id, hop))) {
            return true;
        }
        let (mut first, mut last) = (NONE, NONE);
        for (_, hop) in hops {
            last = self.ask(Request { sibling: last, ..self.request(id, hop) });
            first = if first == NONE { last } else { first };
        }
        if let Some(first) = self.requests.get_mut(first as usize) {
            first.sibling = last;
        }
        false
    }

    #[inline]
    fn request(&self, id: u32, hop: Hop) -> Request {
        let flit = &self.flits[id as usize];
        // A NIC takes whatever comes, on any virtual channel.
        let (vcs, space) = if self.is_ejection(hop.channel) {
            (0..self.rules.vcs, 0)
        } else {
            (self.rules.vcs_of(hop.class), self.rules.space(flit.bytes) << u8::from(hop.bubble))
        };
        Request {
            state: hop.state,
            flit: id,
            channel: hop.channel,
            space,
            next: NONE,
            sibling: NONE,
            vcs: (vcs.start, vcs.end),
            head: flit.head,
            escape: hop.escape,
        }
    }

    #[inline]
    fn leave_or_ask(&mut self, request: Request, may_leave: bool) -> bool {
        let left = may_leave && self.leave_unopposed(request);
        if !left {
            self.ask(request);
        }
        left
    }

    #[inline]
    fn leave_unopposed(&mut self, request: Request) -> bool {
        let port = &self.ports[request.channel.index()];
        if port.free > self.now || port.requests.first != NONE || self.ready(&request) > self.now {
            return false;
        }
        self.absorb(request.channel);
        self.room_for(&request).map(|vc| self.forward(request, vc)).is_some()
    }

    #[inline]
    fn ask(&mut self, request: Request) -> u32 {
        let id = self.requests.insert(request) as u32;
        if let Some(last) = self.ports[request.channel.index()].requests.append(id) {
            self.requests[last].next = id;
        }
        self.wake(request.channel, self.ready(&request));
        id
    }

    /// When a flit's input is idle, and enough of it is in that a faster output cannot run dry.
    #[inline]
    fn ready(&self, request: &Request) -> Time {
        let flit = &self.flits[request.flit as usize];
        let fed = flit.whole - self.speed(request.channel).time_for(flit.bytes);
        if flit.parked { fed } else { fed.max(self.ports[flit.channel.index()].input_free) }
    }

    #[inline]
    fn room_for(&self, request: &Request) -> Option<u8> {
        self.room(request.channel, request.vcs.0..request.vcs.1, request.space, request.head)
    }

    /// Grants a channel to the oldest request that can use it, or waits until one might.
    pub(super) fn serve(&mut self, channel: ChannelId) {
        if self.ports[channel.index()].free > self.now {
            return self.wake(channel, self.now);
        }
        self.absorb(channel);
        let (mut retry, mut short_of_room) = (Time::NEVER, false);
        let (mut before, mut id) = (NONE, self.ports[channel.index()].requests.first);
        while let Some(&request) = self.requests.get(id as usize) {
            if request.flit == NONE {
                self.withdraw(before, id);
                id = request.next;
                continue;
            }
            if let Some(vc) = self.room_for(&request) {
                let mut ready = self.ready(&request);
                if request.escape && ready <= self.now {
                    ready = self.escape_opens(id);
                }
                if ready <= self.now {
                    return self.grant(before, id, vc);
                }
                retry = retry.min(ready);
            } else {
                short_of_room = true;
            }
            (before, id) = (id, request.next);
        }
        self.wake(channel, retry);
        if short_of_room {
            self.await_credit(channel);
        }
    }

    /// Now, if none of the flit's other candidates has room; else the time to look again.
    fn escape_opens(&mut self, id: u32) -> Time {
        let mut other = self.requests[id as usize].sibling;
        while other != id {
            let request = self.requests[other as usize];
            self.absorb(request.channel);
            if !request.escape && self.room_for(&request).is_some() {
                return self.ports[request.channel.index()].free.max(self.now + Time(1));
            }
            other = request.sibling;
        }
        self.now
    }

    #[inline]
    fn grant(&mut self, before: u32, id: u32, vc: u8) {
        let request = self.withdraw(before, id);
        let mut other = request.sibling;
        while other != NONE && other != id {
            let sibling = &mut self.requests[other as usize];
            (sibling.flit, other) = (NONE, sibling.sibling);
        }
        self.forward(request, vc);
        if self.ports[request.channel.index()].requests.first != NONE {
            self.wake(request.channel, self.now);
        }
    }

    /// Takes the request `id`, which follows `before`, off its channel's list.
    #[inline]
    fn withdraw(&mut self, before: u32, id: u32) -> Request {
        let request = self.requests.remove(id as usize);
        let list = &mut self.ports[request.channel.index()].requests;
        match self.requests.get_mut(before as usize) {
            Some(before) => before.next = request.next,
            None => list.first = request.next,
        }
        if request.next == NONE {
            list.last = before;
        }
        request
    }

    /// Moves a flit across its switch.
    #[inline]
    fn forward(&mut self, request: Request, vc: u8) {
        let moving = &mut self.flits[request.flit as usize];
        let flit: Flit = *moving;
        (moving.state, moving.hops, moving.parked) = (request.state, flit.hops.saturating_add(1), false);
        if !flit.parked {
            // The crossbar runs at the faster of the two links.
            let (input, output) = (self.speed(flit.channel), self.speed(request.channel));
            let faster = if input.per_byte < output.per_byte { input } else { output };
            self.release(&flit, faster.time_for(flit.bytes));
        }
        self.launch(request.flit, request.channel, vc);
        if self.worms.are_possible() {
            self.worm_left(&flit, request.channel, vc);
        } else {
            self.promote(self.lane(flit.channel, flit.vc), flit.next);
        }
    }

    /// Makes `next` the first flit of its buffer, or notes that the buffer is empty.
    #[inline]
    pub(super) fn promote(&mut self, lane: usize, next: u32) {
        if next == NONE {
            self.lanes[lane].last = NONE;
        } else {
            self.route_waiting(next);
        }
    }

    #[inline(never)]
    fn route_waiting(&mut self, id: u32) {
        self.route(id, false);
    }

    /// The standing requests for a channel.
    pub(super) fn requests_for(&self, channel: ChannelId) -> impl Iterator<Item = &Request> {
        let first = self.requests.get(self.ports[channel.index()].requests.first as usize);
        std::iter::successors(first, |request| self.requests.get(request.next as usize))
            .filter(|request| request.flit != NONE)
    }
}
