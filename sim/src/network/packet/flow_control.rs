//! Credit flow control. A credit is not an event: it is stored with its time of arrival, and
//! collected when the sender next looks for room.

use super::flit::{Flit, Vc};
use super::ports::Port;
use super::virtual_channels::VirtualChannels;
use crate::slots::{List, Lists};
use crate::{ChannelId, SwitchId, Time};

/// The receiving end of a channel, with the credits that it has sent back.
#[derive(Default)]
pub struct InputPort {
    /// The switch that it belongs to.
    pub switch: SwitchId,
    free: Time,
    /// The newest credit, which sets off at `free`. Its space is 0 once it has been collected.
    credit_space: u32,
    credit_vc: Vc,
    /// The older credits that have not been collected, earliest first.
    older_credits: List,
    /// Whether the sender must be woken when the next credit arrives.
    sender_waits: bool,
    /// Whether an output waits to read the next flit from it. The [arbiter](super::arbiter) sets this.
    pub is_claimed: bool,
}

impl InputPort {
    pub fn new(switch: SwitchId) -> InputPort {
        InputPort { switch, ..InputPort::default() }
    }

    /// When the switch can read another flit from this input.
    pub fn free_at(&self) -> Time {
        self.free
    }
}

/// Buffer space that is on its way back to the sender.
#[derive(Clone, Copy)]
struct Credit {
    arrives: Time,
    space: u32,
    vc: Vc,
}

#[inline(always)]
fn newest_credit(Port { input, link, .. }: &Port) -> Credit {
    Credit { arrives: input.free + link.latency, space: input.credit_space, vc: input.credit_vc }
}

#[derive(Default)]
pub struct FlowControl {
    older_credits: Lists<Credit>,
}

impl FlowControl {
    /// Reads a flit out of its input buffer during `duration`, and then sends a credit for `space`
    /// back. Returns whether the sender waits for one: it must then be woken at the
    /// [next arrival](FlowControl::await_credit).
    #[inline(always)]
    #[must_use]
    pub fn release(
        &mut self,
        now: Time,
        flit: &Flit,
        (space, duration): (u32, Time),
        port: &mut Port,
        vcs: &mut VirtualChannels,
    ) -> bool {
        let (previous, input) = (newest_credit(port), &mut port.input);
        if previous.arrives <= now {
            vcs.credit(flit.channel, previous.vc, previous.space);
        } else {
            self.older_credits.push(&mut input.older_credits, previous);
        }
        (input.free, input.credit_space, input.credit_vc) = (input.free.max(now) + duration, space, flit.vc);
        input.is_claimed = false;
        input.sender_waits
    }

    /// Gives the sender of a channel the credits that have arrived.
    #[inline(always)]
    pub fn collect(&mut self, now: Time, channel: ChannelId, ports: &mut [Port], vcs: &mut VirtualChannels) {
        let port = &mut ports[channel.index()];
        while self.older_credits.front(port.input.older_credits).is_some_and(|first| first.arrives <= now)
            && let Some(credit) = self.older_credits.pop(&mut port.input.older_credits)
        {
            vcs.credit(channel, credit.vc, credit.space);
        }
        let newest = newest_credit(port);
        let space = newest.space * u32::from(newest.arrives <= now);
        port.input.credit_space -= space;
        vcs.credit(channel, newest.vc, space);
    }

    /// When the sender's next credit arrives. If none is on its way, that is [`Time::NEVER`], and the
    /// next [release](FlowControl::release) will report that the sender waits.
    #[inline(always)]
    pub fn await_credit(&self, port: &mut Port) -> Time {
        let newest = Some(newest_credit(port)).filter(|credit| credit.space > 0);
        let next = self.older_credits.front(port.input.older_credits).copied().or(newest);
        port.input.sender_waits = next.is_none();
        next.map_or(Time::NEVER, |credit| credit.arrives)
    }

    /// The space of the credits that have arrived and have not been collected.
    #[inline(always)]
    pub fn uncollected(&self, now: Time, port: &Port) -> u64 {
        let older =
            self.older_credits.iter(port.input.older_credits).take_while(|credit| credit.arrives <= now);
        let newest = newest_credit(port);
        let space = newest.space * u32::from(newest.arrives <= now);
        older.fold(u64::from(space), |sum, credit| sum + u64::from(credit.space))
    }

    pub fn prefetch(&self, port: &Port) {
        self.older_credits.prefetch(port.input.older_credits);
    }
}
