//! Credit flow control. A credit is no event: it waits, with its time of arrival, until the
//! sender next looks for room.

use super::engine::{Engine, Flit};
use crate::{ChannelId, Time};

/// A load counts no more requests than this, so that it takes constant time at any radix.
const COUNTED_REQUESTS: usize = 64;

/// Buffer space that is on its way back to the sender.
#[derive(Clone, Copy, Default)]
pub(super) struct Credit {
    arrives: Time,
    space: u32,
    vc: u8,
}

impl Engine<'_> {
    /// Reads a flit out of its input buffer, which takes `length`, and sends its credit back. If
    /// the result is true, the sender must be told with [`Engine::await_credit`].
    #[inline(always)]
    #[must_use]
    pub(super) fn release(&mut self, flit: &Flit, length: Time) -> bool {
        let lanes = self.lane(flit.channel, 0);
        let port = &mut self.ports[flit.channel.index()];
        let (arrives, space, vc) = (port.credit_arrives(), port.credit, port.credit_vc);
        if arrives <= self.now {
            self.lanes[lanes + usize::from(vc)].used -= u64::from(space);
        } else {
            self.credits.push(&mut port.credits, Credit { arrives, space, vc });
        }
        port.input_free = port.input_free.max(self.now) + length;
        (port.credit, port.credit_vc) = (self.rules.space(flit.bytes), flit.vc);
        port.starved
    }

    /// Takes in the credits that have arrived.
    #[inline(always)]
    pub(super) fn absorb(&mut self, channel: ChannelId) {
        let lanes = self.lane(channel, 0);
        let port = &mut self.ports[channel.index()];
        while self.credits.front(port.credits).is_some_and(|first| first.arrives <= self.now)
            && let Some(credit) = self.credits.pop(&mut port.credits)
        {
            self.lanes[lanes + usize::from(credit.vc)].used -= u64::from(credit.space);
        }
        let space = port.credit * u32::from(port.credit_arrives() <= self.now);
        port.credit -= space;
        self.lanes[lanes + usize::from(port.credit_vc)].used -= u64::from(space);
    }

    /// Wakes a channel's sender when its next credit arrives.
    #[inline(never)]
    pub(super) fn await_credit(&mut self, channel: ChannelId) {
        let port = &mut self.ports[channel.index()];
        let first = self.credits.iter(port.credits).next().map(|credit| credit.arrives);
        let next = first.or((port.credit > 0).then(|| port.credit_arrives()));
        port.starved = next.is_none();
        self.wake(channel, next.unwrap_or(Time::NEVER));
    }

    /// One of `vcs` that has `space` left: the first that holds less than two flits, which keeps the
    /// others free for packets that must pass a queue, or else the emptiest. A head cannot enter one
    /// that a worm holds.
    #[inline(always)]
    pub(super) fn room(&self, channel: ChannelId, vcs: (u8, u8), space: u64, head: bool) -> Option<u8> {
        let (lanes, limit) = (self.lane(channel, 0), self.rules.buffer - space);
        let (mut best, mut least, mut vc) = (None, u64::MAX, vcs.0);
        loop {
            let lane = &self.lanes[lanes + usize::from(vc)];
            let fits = (lane.used <= limit) & !(head & lane.held);
            if fits & (lane.used < 2 * u64::from(self.rules.flit)) {
                return Some(vc);
            }
            if fits & (lane.used < least) {
                (best, least) = (Some(vc), lane.used);
            }
            vc += 1;
            if vc >= vcs.1 {
                return best;
            }
        }
    }

    /// The bytes that a channel's sender has no credits for, and those that ask for the channel.
    pub fn load(&self, channel: ChannelId) -> u64 {
        let port = &self.ports[channel.index()];
        let lanes = &self.lanes[self.lane(channel, 0)..][..usize::from(self.rules.vcs)];
        let back = self.credits.iter(port.credits).take_while(|credit| credit.arrives <= self.now);
        let last = port.credit * u32::from(port.credit_arrives() <= self.now);
        let asking = self.requests_for(channel).take(COUNTED_REQUESTS).count() as u64;
        lanes.iter().map(|lane| lane.used).sum::<u64>() + asking * u64::from(self.rules.flit)
            - back.fold(u64::from(last), |sum, credit| sum + u64::from(credit.space))
    }
}
