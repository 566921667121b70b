//! Credit flow control. A credit is no event: it waits, with its time of arrival, until the
//! sender next looks for room.

use std::ops::Range;

use super::NONE;
use super::engine::{Engine, Flit};
use crate::{ChannelId, Time};

/// Buffer space that is on its way back to the sender.
#[derive(Clone, Copy)]
pub(super) struct Credit {
    arrives: Time,
    next: u32,
    space: u32,
    vc: u8,
}

impl Engine<'_> {
    /// Reads a flit out of its input buffer, which takes `length`, and sends its credit back.
    #[inline(always)]
    pub(super) fn release(&mut self, flit: &Flit, length: Time) {
        let (lanes, latency) = (self.lane(flit.channel, 0), self.speed(flit.channel).latency);
        let port = &mut self.ports[flit.channel.index()];
        let (arrives, space, vc) = (port.input_free + latency, port.credit, port.credit_vc);
        if arrives <= self.now {
            self.lanes[lanes + usize::from(vc)].used -= u64::from(space);
        } else {
            let id = self.credits.insert(Credit { arrives, next: NONE, space, vc }) as u32;
            if let Some(last) = port.credits.append(id) {
                self.credits[last].next = id;
            }
        }
        port.input_free = port.input_free.max(self.now) + length;
        (port.credit, port.credit_vc) = (self.rules.space(flit.bytes), flit.vc);
        if port.starved {
            port.starved = false;
            let arrives = port.input_free + latency;
            self.wake(flit.channel, arrives);
        }
    }

    /// Takes in the credits that have arrived.
    #[inline(always)]
    pub(super) fn absorb(&mut self, channel: ChannelId) {
        let (lanes, latency) = (self.lane(channel, 0), self.speed(channel).latency);
        let port = &mut self.ports[channel.index()];
        while let Some(&credit) = self.credits.get(port.credits.first as usize)
            && credit.arrives <= self.now
        {
            self.lanes[lanes + usize::from(credit.vc)].used -= u64::from(credit.space);
            self.credits.remove(port.credits.first as usize);
            port.credits.first = credit.next;
        }
        let space = port.credit * u32::from(port.input_free + latency <= self.now);
        port.credit -= space;
        self.lanes[lanes + usize::from(port.credit_vc)].used -= u64::from(space);
    }

    /// Wakes a channel's sender when its next credit arrives.
    pub(super) fn await_credit(&mut self, channel: ChannelId) {
        let port = self.ports[channel.index()];
        match self.credits.get(port.credits.first as usize) {
            Some(credit) => self.wake(channel, credit.arrives),
            None if port.credit > 0 => self.wake(channel, port.input_free + self.speed(channel).latency),
            None => self.ports[channel.index()].starved = true,
        }
    }

    /// One of `vcs` that has `space` left: the first that holds less than two flits, which keeps the
    /// others free for packets that must pass a queue, or else the emptiest. A head cannot enter one
    /// that a worm holds.
    #[inline(always)]
    pub(super) fn room(&self, channel: ChannelId, vcs: Range<u8>, space: u64, head: bool) -> Option<u8> {
        let (lanes, limit) = (self.lane(channel, 0), self.rules.buffer - space);
        let (mut best, mut least) = (None, u64::MAX);
        for vc in vcs {
            let lane = &self.lanes[lanes + usize::from(vc)];
            if lane.used <= limit && !(head & lane.held) {
                if lane.used < 2 * u64::from(self.rules.flit) {
                    return Some(vc);
                }
                (best, least) = if lane.used < least { (Some(vc), lane.used) } else { (best, least) };
            }
        }
        best
    }

    /// The bytes that a channel's sender has no credits for, and those that ask for the channel.
    pub fn load(&self, channel: ChannelId) -> u64 {
        let port = &self.ports[channel.index()];
        let lanes = &self.lanes[self.lane(channel, 0)..][..usize::from(self.rules.vcs)];
        let credit = |id: u32| self.credits.get(id as usize).filter(|credit| credit.arrives <= self.now);
        let back = std::iter::successors(credit(port.credits.first), |earlier| credit(earlier.next));
        let last = port.credit * u32::from(port.input_free + self.speed(channel).latency <= self.now);
        let asking = self.requests_for(channel).count() as u64 * u64::from(self.rules.flit);
        lanes.iter().map(|lane| lane.used).sum::<u64>() + asking
            - back.fold(u64::from(last), |sum, credit| sum + u64::from(credit.space))
    }
}
