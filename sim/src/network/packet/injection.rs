//! The sending side of a NIC. It cuts one packet at a time off a message, and sends it flit by flit.

use super::flit::{Flit, Vc};
use crate::network::Packet;
use crate::routing::{Draw, RouteState};
use crate::{NicId, Time, TransferId};

/// A message whose packets are being injected.
#[derive(Clone, Copy, Default)]
pub struct OutgoingMessage {
    /// Reported back when each of its packets is delivered.
    pub id: TransferId,
    pub to: NicId,
    /// The payload that has not yet gone into packets. An empty message is one packet.
    pub unsent: u64,
    /// The random bits for its routing.
    pub draw: u64,
    /// Whether the [monitor](super::monitor) records the route of its last packet.
    pub traced: bool,
}

#[derive(Clone, Copy)]
pub struct Injector {
    /// The unsent part of its packet, as one long flit.
    rest: Option<Flit>,
    /// From when on the engine's user wants to hear that the NIC is ready for another packet.
    wanted_at: Time,
    packets_sent: u32,
}

impl Injector {
    pub const IDLE: Injector = Injector { rest: None, wanted_at: Time::NEVER, packets_sent: 0 };

    pub fn is_idle(&self) -> bool {
        self.rest.is_none()
    }

    pub fn wanted_at(&self) -> Time {
        self.wanted_at
    }

    /// Notes that the user has a packet from `time` on. The earliest such time counts.
    pub fn want_at(&mut self, time: Time) {
        self.wanted_at = self.wanted_at.min(time);
    }

    /// Forgets that time, once the user has been told that the NIC is ready.
    pub fn clear_wanted(&mut self) {
        self.wanted_at = Time::NEVER;
    }

    /// What the random choices of its next packet are keyed on, given those of the message.
    pub fn draw(&self, message: u64) -> Draw {
        Draw { message, packet: self.packets_sent, is_piece: false }
    }

    /// Cuts the next packet off a message. `state` is the packet's route.
    #[inline(always)]
    pub fn start_packet(&mut self, message: &mut OutgoingMessage, packet: Packet, state: RouteState) {
        let payload = message.unsent.min(packet.payload.0);
        message.unsent -= payload;
        let (bytes, traced) = ((payload + packet.header.0) as u32, message.traced && message.unsent == 0);
        let OutgoingMessage { id: message, to, .. } = *message;
        self.rest = Some(Flit { state, to, bytes, message, traced, head: true, ..Flit::default() });
        self.packets_sent = self.packets_sent.wrapping_add(1);
    }

    /// Its next flit, of at most `most_bytes`. Unless that is a head, it has the head's virtual channel.
    #[inline(always)]
    pub fn next_flit(&self, most_bytes: u32) -> Option<Flit> {
        self.rest.map(|rest| Flit {
            bytes: rest.bytes.min(most_bytes),
            tail: rest.bytes <= most_bytes,
            ..rest
        })
    }

    /// Notes that its next flit has been sent on `vc`.
    #[inline(always)]
    pub fn flit_sent(&mut self, flit: &Flit, vc: Vc) {
        match &mut self.rest {
            Some(rest) if !flit.tail => {
                (rest.bytes, rest.vc, rest.head, rest.traced) = (rest.bytes - flit.bytes, vc, false, false);
            }
            _ => self.rest = None,
        }
    }
}
