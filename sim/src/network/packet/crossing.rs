//! A flit's way across a switch: its buffer, its route and the crossbar.

use super::arbiter::Waiting;
use super::engine::{Engine, Flit};
use crate::network::Switching;
use crate::random::{below, mix};
use crate::routing::{Hop, RouteState};
use crate::slots::List;
use crate::slots::NONE;
use crate::{ChannelId, Size, Time};

/// One way for one flit to leave its switch.
#[derive(Clone, Copy, Default)]
pub(super) struct Way {
    state: RouteState,
    pub channel: ChannelId,
    /// The free space that it needs downstream.
    space: u64,
    /// The first virtual channel that it may take, and the one after the last.
    pub vcs: (u8, u8),
    head: bool,
    pub escape: bool,
}

impl Engine<'_> {
    /// Sends a flit on if nothing stands in its way, or else puts it into its buffer.
    #[inline(never)]
    pub(super) fn arrive(&mut self, flit: &Flit) {
        let lane = self.lane(flit.channel, flit.vc);
        let ahead = self.lanes[lane].last;
        if ahead != NONE {
            self.waiting[ahead].next = self.hold(flit, lane);
            return self.divert(lane);
        }
        let Some(way) = self.route(flit) else {
            self.hold(flit, lane);
            return;
        };
        let (input, output) = (&self.ports[flit.channel.index()], &self.ports[way.channel.index()]);
        if (output.free.max(input.input_free) <= self.now) & (output.requests == List::EMPTY) {
            let whole = if input.per_byte <= output.per_byte { Time::ZERO } else { self.whole(flit) };
            if whole == Time::ZERO || self.fed(flit, whole, way.channel) <= self.now {
                self.absorb(way.channel);
                if let Some(vc) = self.room_for(&way) {
                    if !flit.tail {
                        self.worms.lead(lane, way.channel, vc);
                    }
                    return self.forward(flit, whole, false, &way, vc);
                }
            }
        }
        let id = self.hold(flit, lane);
        self.ask_all(id, way);
        self.divert(lane);
    }

    /// Makes a flit that arrives now the last in its buffer.
    #[inline(always)]
    fn hold(&mut self, flit: &Flit, lane: usize) -> u32 {
        let id =
            self.waiting.insert(Waiting { flit: *flit, whole: self.whole(flit), next: NONE, parked: false });
        (self.lanes[lane].last, self.queued) = (id, self.queued + 1);
        id
    }

    /// When the last byte of a flit that arrives now is through the switch.
    #[inline(always)]
    fn whole(&self, flit: &Flit) -> Time {
        match self.rules.switching {
            Switching::StoreAndForward => self.now,
            _ => self.now + self.ports[flit.channel.index()].time_for(flit.bytes),
        }
    }

    /// When enough of a flit is in that a faster output cannot run dry. An unlimited host link need
    /// not wait, since a flit that trickles through it keeps nobody else off.
    #[inline(always)]
    pub(super) fn fed(&self, flit: &Flit, whole: Time, channel: ChannelId) -> Time {
        let output = &self.ports[channel.index()];
        if output.per_byte == 0 && self.is_ejection(channel) {
            Time::ZERO
        } else {
            whole - output.time_for(flit.bytes)
        }
    }

    /// The best way for the first flit of a buffer. Any other candidates are left in `self.hops`.
    #[inline(always)]
    pub(super) fn route(&mut self, flit: &Flit) -> Option<Way> {
        if !flit.head {
            let (channel, vc) = self.worms.way(self.lane(flit.channel, flit.vc));
            return Some(self.following(flit, channel, vc));
        }
        self.hops.clear();
        self.wire.routing.next(self.ports[flit.channel.index()].to, flit.to, flit.state, &mut self.hops);
        if self.hops.len() > 1 {
            self.choose(flit);
        }
        Some(Way { escape: false, ..self.way(flit, self.hops.first()?) })
    }

    /// The way of a flit that goes where its head went.
    #[inline(always)]
    pub(super) fn following(&self, flit: &Flit, channel: ChannelId, vc: u8) -> Way {
        Way { vcs: (vc, vc + 1), ..self.way(flit, &Hop::new(channel, 0, 0)) }
    }

    /// Moves the best candidate to the front: one that can be taken now before one that cannot, then
    /// the least loaded, with ties drawn. Escapes stay last.
    #[inline(never)]
    fn choose(&mut self, flit: &Flit) {
        let count = self.hops.iter().take_while(|hop| !hop.escape).count();
        if count > 1 {
            let start = below(mix(flit.state ^ self.now.0, flit.channel.0.into()), count as u32) as usize;
            let best = (start..count).chain(0..start).min_by_key(|&index| {
                let way = self.way(flit, &self.hops[index]);
                self.absorb(way.channel);
                let blocked =
                    self.ports[way.channel.index()].free > self.now || self.room_for(&way).is_none();
                (blocked, self.load(way.channel))
            });
            self.hops[..count].rotate_left(best.unwrap_or(0));
        }
    }

    #[inline(always)]
    pub(super) fn way(&self, flit: &Flit, hop: &Hop) -> Way {
        // A NIC takes whatever comes, on any virtual channel.
        let (vcs, space) = if self.is_ejection(hop.channel) {
            ((0, self.rules.vcs), 0)
        } else if self.worms.are_possible() && flit.head && self.needs_empty_buffer(hop) {
            (self.rules.vcs_of(hop.class), self.rules.buffer)
        } else {
            (self.rules.vcs_of(hop.class), u64::from(self.rules.space(flit.bytes)) << u8::from(hop.bubble))
        };
        Way { state: hop.state, channel: hop.channel, space, vcs, head: flit.head, escape: hop.escape }
    }

    /// A worm that relies on an escape enters other buffers only when they are empty: behind another
    /// worm's tail its head could not turn to the escape.
    fn needs_empty_buffer(&self, hop: &Hop) -> bool {
        !hop.escape
            && self.rules.buffer < Size::UNLIMITED.0
            && self.hops.last().is_some_and(|last| last.escape)
    }

    #[inline(always)]
    pub(super) fn room_for(&self, way: &Way) -> Option<u8> {
        self.room(way.channel, way.vcs, way.space, way.head)
    }

    /// Moves a flit from its input, or from the central queue if it is `parked`, onto an output.
    /// That is not over before `whole`.
    #[inline(always)]
    pub(super) fn forward(&mut self, flit: &Flit, whole: Time, parked: bool, way: &Way, vc: u8) {
        // The crossbar runs at the faster of the two links.
        let (input, output) = (&self.ports[flit.channel.index()], &self.ports[way.channel.index()]);
        let faster = if input.per_byte < output.per_byte { input } else { output };
        let length = faster.time_for(flit.bytes).max(whole - self.now);
        let starved = !parked && self.release(flit, length);
        self.launch(flit, whole, way.channel, vc, way.state);
        if starved {
            self.await_credit(flit.channel);
        }
    }

    /// Makes `next` the first flit of its buffer, or notes that the buffer is empty.
    #[inline(always)]
    pub(super) fn promote(&mut self, lane: usize, next: u32) {
        if next == NONE { self.lanes[lane].last = NONE } else { self.route_waiting(next) }
    }

    #[inline(never)]
    fn route_waiting(&mut self, id: u32) {
        let flit = self.waiting[id].flit;
        if let Some(way) = self.route(&flit) {
            self.ask_all(id, way);
        }
    }
}
