//! How long a flit takes from the input of a switch to its output.

use super::flit::Flit;
use super::ports::{LinkTiming, Port, Receiver};
use super::virtual_channels::WaitingFlit;
use crate::Time;
use crate::network::{Switch, Switching};

pub struct Crossbar {
    latency: Time,
    store_and_forward: bool,
}

impl Crossbar {
    pub fn new(switch: &Switch) -> Crossbar {
        Crossbar {
            latency: switch.latency,
            store_and_forward: switch.switching == Switching::StoreAndForward,
        }
    }

    /// From when a flit's first byte reaches a switch over `input` until the flit may ask for an output.
    #[inline(always)]
    pub fn delay(&self, flit: &Flit, input: LinkTiming) -> Time {
        if self.store_and_forward { self.latency + input.time_for(flit.bytes) } else { self.latency }
    }

    /// When the last byte has come through the switch, for a flit whose [delay](Crossbar::delay) ends now.
    #[inline(always)]
    pub fn complete_at(&self, now: Time, flit: &Flit, input: LinkTiming) -> Time {
        if self.store_and_forward { now } else { now + input.time_for(flit.bytes) }
    }

    /// For how long a flit that starts to cross now keeps its input busy. The crossbar runs at the
    /// faster of the two links, but cannot finish before the flit is `complete`.
    #[inline(always)]
    pub fn crossing_time(&self, now: Time, flit: &Flit, complete: Time, links: [LinkTiming; 2]) -> Time {
        let faster = if links[0].per_byte < links[1].per_byte { links[0] } else { links[1] };
        faster.time_for(flit.bytes).max(complete - now)
    }
}

/// When enough of a flit has come in that a faster `output` cannot run out of data. An unlimited
/// host link need not wait, since a flit that trickles through it keeps no other flit off.
#[inline(always)]
pub fn earliest_start(flit: &Flit, complete: Time, output: &Port) -> Time {
    let is_unlimited_host_link = output.link.per_byte == 0 && output.output.receiver == Receiver::Nic;
    if is_unlimited_host_link { Time::ZERO } else { complete - output.link.time_for(flit.bytes) }
}

/// When the input that a waiting flit must be read from is free.
#[inline(always)]
pub fn input_free_at(waiting: &WaitingFlit, ports: &[Port]) -> Time {
    if waiting.in_central_queue { Time::ZERO } else { ports[waiting.flit.channel.index()].input.free_at() }
}
