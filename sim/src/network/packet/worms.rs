//! Wormhole switching, and the central queue of IBM's Vulcan switch.
//!
//! A flit that cannot leave at once moves from its input buffer into the switch's central queue if
//! that has space, which frees the input for the flits and packets behind it. The worm that holds
//! an output never needs such space: once its parked flits have gone, the rest take the crossbar.
//! So the queue adds no way to deadlock. The time to write and read it is left out.

use std::collections::VecDeque;

use super::arbiter::Waiting;
use super::engine::Engine;
use super::rules::Rules;
use crate::network::Switching;
use crate::slots::NONE;
use crate::{ChannelId, SwitchId};

/// What one input buffer knows of its worms.
#[derive(Clone, Copy)]
struct Input {
    /// Where the head of the worm that is still coming in went.
    way: (ChannelId, u8),
    /// The first flit that is not in the central queue.
    unparked: u32,
    /// Whether it is listed in [`Central::waiting`].
    waiting: bool,
}

#[derive(Clone, Default)]
struct Central {
    flits: u64,
    /// The buffers that wait for space, in turn.
    waiting: VecDeque<u32>,
}

/// Empty unless switching is wormhole.
pub(super) struct Worms {
    inputs: Vec<Input>,
    central: Vec<Central>,
}

impl Worms {
    pub fn new(rules: &Rules, lanes: usize, switches: u32) -> Worms {
        let input = Input { way: (ChannelId(0), 0), unparked: NONE, waiting: false };
        Worms {
            inputs: vec![input; if rules.switching == Switching::Wormhole { lanes } else { 0 }],
            central: vec![Central::default(); if rules.central_flits > 0 { switches as usize } else { 0 }],
        }
    }

    #[inline]
    pub fn are_possible(&self) -> bool {
        !self.inputs.is_empty()
    }

    /// Notes where the worm that is coming in on a lane goes.
    #[inline]
    pub fn lead(&mut self, lane: usize, channel: ChannelId, vc: u8) {
        self.inputs[lane].way = (channel, vc);
    }

    #[inline]
    pub fn way(&self, lane: usize) -> (ChannelId, u8) {
        self.inputs[lane].way
    }
}

impl Engine<'_> {
    /// Draws the rest of a worm after a flit that has left on `channel`.
    pub(super) fn worm_left(&mut self, left: &Waiting, channel: ChannelId, vc: u8) {
        let Waiting { flit, next, parked, .. } = *left;
        let lane = self.lane(flit.channel, flit.vc);
        if !parked && self.rules.central_flits > 0 {
            self.worms.inputs[lane].unparked = next;
        }
        if flit.tail {
            // A parked tail has made way for the next worm already.
            if !parked {
                self.promote(lane, next);
            }
        } else if next == NONE {
            self.worms.lead(lane, channel, vc);
            self.promote(lane, NONE);
        } else {
            self.ask(next, self.following(&self.waiting[next].flit, channel, vc), NONE);
        }
        if parked {
            self.vacate(self.ports[flit.channel.index()].to);
        }
    }

    /// Sends the flit that has just joined a buffer to the central queue, if there is one.
    #[inline(always)]
    pub(super) fn divert(&mut self, lane: usize) {
        if self.rules.central_flits > 0 && self.worms.inputs[lane].unparked == NONE {
            self.worms.inputs[lane].unparked = self.lanes[lane].last;
            self.park(lane);
        }
    }

    /// Moves a buffer's flits into the central queue for as long as that has space.
    fn park(&mut self, lane: usize) {
        while self.worms.inputs[lane].unparked != NONE {
            let waiting = &mut self.waiting[self.worms.inputs[lane].unparked];
            let (Waiting { flit, next, .. }, input) = (*waiting, &mut self.worms.inputs[lane]);
            let central = &mut self.worms.central[self.ports[flit.channel.index()].to.index()];
            if central.flits == self.rules.central_flits {
                if !std::mem::replace(&mut input.waiting, true) {
                    central.waiting.push_back(lane as u32);
                }
                return;
            }
            central.flits += 1;
            (waiting.parked, input.unparked) = (true, next);
            if self.release(&flit, self.ports[flit.channel.index()].time_for(flit.bytes)) {
                self.await_credit(flit.channel);
            }
            if flit.tail {
                self.promote(lane, next);
            }
        }
    }

    /// Gives the space of one flit in a central queue to whoever has waited longest.
    fn vacate(&mut self, switch: SwitchId) {
        self.worms.central[switch.index()].flits -= 1;
        while self.worms.central[switch.index()].flits < self.rules.central_flits
            && let Some(lane) = self.worms.central[switch.index()].waiting.pop_front()
        {
            self.worms.inputs[lane as usize].waiting = false;
            self.park(lane as usize);
        }
    }
}
