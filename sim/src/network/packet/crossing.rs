//! A flit's way across a switch: its buffer, its route and the crossbar.

use super::NONE;
use super::arbiter::Waiting;
use super::engine::{Engine, Flit};
use crate::network::Switching;
use crate::random::{below, mix};
use crate::routing::{Hop, RouteState};
use crate::{ChannelId, Size, Time};

/// One way for one flit to leave its switch.
#[derive(Clone, Copy)]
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
    #[inline(always)]
    pub(super) fn arrive(&mut self, flit: Flit) {
        let lane = self.lane(flit.channel, flit.vc);
        let ahead = self.lanes[lane].last;
        let way = if ahead == NONE { self.route(&flit) } else { None };
        if let Some(way) = way
            && self.is_open(&flit, way.channel)
        {
            self.absorb(way.channel);
            if let Some(vc) = self.room_for(&way) {
                if !flit.tail {
                    self.worms.lead(lane, way.channel, vc);
                }
                return self.forward(flit, false, way, vc);
            }
        }
        self.hold(flit, ahead, way);
    }

    #[inline(never)]
    fn hold(&mut self, flit: Flit, ahead: u32, way: Option<Way>) {
        let (lane, whole) = (self.lane(flit.channel, flit.vc), self.whole(&flit));
        let id = self.waiting.insert(Waiting { flit, whole, next: NONE, parked: false }) as u32;
        self.lanes[lane].last = id;
        match way {
            Some(way) => self.ask_all(id, way),
            None if ahead != NONE => self.waiting[ahead as usize].next = id,
            None => {}
        }
        if self.rules.central_flits > 0 {
            self.divert(lane, id);
        }
    }

    /// When the last byte of a flit that arrives now is through the switch.
    #[inline(always)]
    fn whole(&self, flit: &Flit) -> Time {
        match self.rules.switching {
            Switching::StoreAndForward => self.now,
            _ => self.now + self.speed(flit.channel).time_for(flit.bytes),
        }
    }

    /// Whether a flit that arrives now finds its input and an output idle, and no rival.
    #[inline(always)]
    fn is_open(&self, flit: &Flit, channel: ChannelId) -> bool {
        let (input, output) = (&self.ports[flit.channel.index()], &self.ports[channel.index()]);
        (output.free.max(input.input_free) <= self.now) & (output.requests.first == NONE)
            && (input.speed == output.speed || self.fed(flit, self.whole(flit), channel) <= self.now)
    }

    /// When enough of a flit is in that a faster output cannot run dry.
    #[inline(always)]
    pub(super) fn fed(&self, flit: &Flit, whole: Time, channel: ChannelId) -> Time {
        whole - self.speed(channel).time_for(flit.bytes)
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
        let hop = match self.hops[..] {
            [] => return None,
            [hop] => hop,
            _ => self.choose(flit),
        };
        Some(Way { escape: false, ..self.way(flit, hop) })
    }

    /// The way of a flit that goes where its head went.
    #[inline(always)]
    pub(super) fn following(&self, flit: &Flit, channel: ChannelId, vc: u8) -> Way {
        Way { vcs: (vc, vc + 1), ..self.way(flit, Hop::new(channel, 0, 0)) }
    }

    /// Moves the best candidate to the front: one that can be taken now before one that cannot, then
    /// the least loaded, with ties drawn. Escapes stay last.
    #[inline(never)]
    fn choose(&mut self, flit: &Flit) -> Hop {
        let count = self.hops.iter().take_while(|hop| !hop.escape).count();
        if count > 1 {
            let start = below(mix(flit.state ^ self.now.0, flit.channel.0.into()), count as u32) as usize;
            let best = (start..count).chain(0..start).min_by_key(|&index| {
                let way = self.way(flit, self.hops[index]);
                self.absorb(way.channel);
                let blocked =
                    self.ports[way.channel.index()].free > self.now || self.room_for(&way).is_none();
                (blocked, self.load(way.channel))
            });
            self.hops[..count].rotate_left(best.unwrap_or(0));
        }
        self.hops[0]
    }

    #[inline(always)]
    pub(super) fn way(&self, flit: &Flit, hop: Hop) -> Way {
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
    fn needs_empty_buffer(&self, hop: Hop) -> bool {
        !hop.escape
            && self.rules.buffer < Size::UNLIMITED.0
            && self.hops.last().is_some_and(|last| last.escape)
    }

    #[inline(always)]
    pub(super) fn room_for(&self, way: &Way) -> Option<u8> {
        self.room(way.channel, way.vcs.0..way.vcs.1, way.space, way.head)
    }

    /// Moves a flit from its input, or from the central queue if it is `parked`, onto an output.
    #[inline(always)]
    pub(super) fn forward(&mut self, flit: Flit, parked: bool, way: Way, vc: u8) {
        if !parked {
            // The crossbar runs at the faster of the two links.
            let (input, output) = (self.speed(flit.channel), self.speed(way.channel));
            let faster = if input.per_byte < output.per_byte { input } else { output };
            self.release(&flit, faster.time_for(flit.bytes));
        }
        self.launch(Flit { state: way.state, channel: way.channel, vc, hops: flit.hops + 1, ..flit });
    }

    /// Makes `next` the first flit of its buffer, or notes that the buffer is empty.
    #[inline]
    pub(super) fn promote(&mut self, lane: usize, next: u32) {
        let Some(&Waiting { flit, .. }) = self.waiting.get(next as usize) else {
            self.lanes[lane].last = NONE;
            return;
        };
        if let Some(way) = self.route(&flit) {
            self.ask_all(next, way);
        }
    }
}
