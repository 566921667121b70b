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
    #[inline]
    pub(super) fn release(&mut self, flit: &Flit, length: Time) {
        let latency = self.speed(flit.channel).latency;
        let port = &mut self.ports[flit.channel.index()];
        port.input_free = port.input_free.max(self.now) + length;
        let arrives = port.input_free + latency;
        let credit = Credit { arrives, next: NONE, space: self.rules.space(flit.bytes), vc: flit.vc };
        let id = self.credits.insert(credit) as u32;
        if let Some(last) = port.credits.append(id) {
            self.credits[last].next = id;
        }
        if port.starved {
            port.starved = false;
            self.wake(flit.channel, arrives);
        }
    }

    /// Takes in the credits that have arrived.
    #[inline]
    pub(super) fn absorb(&mut self, channel: ChannelId) {
        let lanes = self.lane(channel, 0);
        let first = &mut self.ports[channel.index()].credits.first;
        while let Some(&credit) = self.credits.get(*first as usize)
            && credit.arrives <= self.now
        {
            self.lanes[lanes + usize::from(credit.vc)].used -= u64::from(credit.space);
            self.credits.remove(*first as usize);
            *first = credit.next;
        }
    }

    /// Wakes a channel's sender when its next credit arrives.
    pub(super) fn await_credit(&mut self, channel: ChannelId) {
        let port = &mut self.ports[channel.index()];
        match self.credits.get(port.credits.first as usize) {
            Some(credit) => self.wake(channel, credit.arrives),
            None => port.starved = true,
        }
    }

    /// The emptiest of `vcs` that has `space` left. A head cannot enter one that a worm holds.
    #[inline]
    pub(super) fn room(&self, channel: ChannelId, vcs: Range<u8>, space: u32, head: bool) -> Option<u8> {
        let lanes = &self.lanes[self.lane(channel, vcs.start)..self.lane(channel, vcs.end)];
        let (mut best, mut least) = (0, u64::MAX);
        for (vc, lane) in vcs.zip(lanes) {
            let used = if head & lane.held { u64::MAX } else { lane.used };
            (best, least) = if used < least { (vc, used) } else { (best, least) };
        }
        (least < u64::MAX && least + u64::from(space) <= self.rules.buffer).then_some(best)
    }

    /// The bytes that a channel's sender has no credits for, and those that ask for the channel.
    pub fn load(&self, channel: ChannelId) -> u64 {
        let port = &self.ports[channel.index()];
        let lanes = &self.lanes[self.lane(channel, 0)..][..usize::from(self.rules.vcs)];
        let credit = |id: u32| self.credits.get(id as usize).filter(|credit| credit.arrives <= self.now);
        let back = std::iter::successors(credit(port.credits.first), |earlier| credit(earlier.next));
        let asking = self.requests_for(channel).map(|request| self.flits[request.flit as usize].bytes);
        lanes.iter().map(|lane| lane.used).sum::<u64>() + asking.map(u64::from).sum::<u64>()
            - back.map(|credit| u64::from(credit.space)).sum::<u64>()
    }
}
