//! A NIC's sending side: one packet at a time, flit by flit, on any virtual channel.

use super::engine::{Engine, Flit, Step};
use crate::routing::{Draw, RouteState};
use crate::{ChannelId, NicId, Result, Time};

/// A packet to send.
#[derive(Clone, Copy)]
pub(crate) struct Outgoing {
    pub to: NicId,
    pub payload: u64,
    /// Its message's bits for random choices.
    pub draw: u64,
    /// Comes back in its delivery.
    pub tag: u32,
    /// Whether to note its way in [`Engine::trail`].
    pub traced: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Nic {
    /// The unsent part of its packet, as one long flit.
    rest: Option<Flit>,
    /// From when on the user wants to hear that it is ready.
    called: Time,
    packets: u32,
}

impl Nic {
    pub const IDLE: Nic = Nic { rest: None, called: Time::NEVER, packets: 0 };
}

impl Engine<'_> {
    /// Asks for a [`Step::Ready`] once it is `time` and the NIC's last packet has left. The
    /// earliest call counts, and that step uses up all calls.
    #[inline]
    pub fn call(&mut self, nic: NicId, time: Time) {
        let state = &mut self.nics[nic.index()];
        state.called = state.called.min(time);
        if state.rest.is_none() {
            self.wake(ChannelId(nic.0), time);
        }
    }

    /// What the random choices of a NIC's next packet are keyed on.
    #[inline]
    pub fn draw(&self, nic: NicId, message: u64) -> Draw {
        Draw { message, packet: self.nics[nic.index()].packets }
    }

    /// Gives a packet to a NIC that is ready, and returns the route chosen for it.
    #[inline]
    pub fn inject(&mut self, nic: NicId, packet: Outgoing) -> Result<RouteState> {
        let Outgoing { to, tag, traced, .. } = packet;
        let draw = self.draw(nic, packet.draw);
        let Some(state) = self.wire.routing.start(nic, to, draw, &|channel| self.load(channel)) else {
            return Err(self.wire.unreachable(nic, to));
        };
        let bytes = (packet.payload + self.wire.packet.header.0) as u32;
        let rest = Some(Flit { state, to, bytes, tag, traced, head: true, ..Flit::default() });
        self.nics[nic.index()] = Nic { rest, packets: draw.packet.wrapping_add(1), ..self.nics[nic.index()] };
        self.feed(nic);
        Ok(state)
    }

    /// Sends a NIC's next flit, or tells the user that it is ready.
    #[inline]
    pub(super) fn feed(&mut self, nic: NicId) {
        let (channel, state) = (ChannelId(nic.0), &mut self.nics[nic.index()]);
        let called = state.called;
        let Some(rest) = state.rest else {
            if called.max(self.ports[channel.index()].free) <= self.now {
                state.called = Time::NEVER;
                self.step = Some(Step::Ready(nic));
            } else {
                self.wake(channel, called);
            }
            return;
        };
        self.absorb(channel);
        let bytes = rest.bytes.min(self.rules.flit);
        let vcs = if rest.head { (0, self.rules.vcs) } else { (rest.vc, rest.vc + 1) };
        let Some(vc) = self.room(channel, vcs, self.rules.space(bytes).into(), rest.head) else {
            return self.await_credit(channel);
        };
        let tail = bytes == rest.bytes;
        self.flits += 1;
        self.launch(&Flit { bytes, tail, ..rest }, self.now, channel, vc, rest.state);
        self.nics[nic.index()].rest =
            (!tail).then(|| Flit { bytes: rest.bytes - bytes, vc, head: false, traced: false, ..rest });
        self.wake(channel, if tail { called } else { self.now });
    }
}
