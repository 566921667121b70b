//! Which channel on a message's route had the most to do while the message was under way.

use super::Engine;
use crate::network::{Contended, Switching};
use crate::{ChannelId, Rate, Size, Time};

/// The channels of a route, each with the bytes that it had carried when the message started.
#[derive(Clone, Default)]
pub(super) struct RouteCounters(Vec<(ChannelId, u64)>);

impl RouteCounters {
    pub fn start(&mut self, engine: &Engine, path: &[ChannelId]) {
        self.0.clear();
        self.0.extend(path.iter().map(|&channel| (channel, engine.stats.carried[channel.index()])));
    }

    /// The link or the buffers that have been busy for longest since, and for how long. The message
    /// has `bytes` on the wire.
    pub fn busiest(&self, engine: &Engine, bytes: u64) -> Option<(Contended, Time)> {
        let busy = |&(channel, before): &(ChannelId, u64)| {
            let carried = engine.stats.carried[channel.index()] - before;
            let (link, credits) =
                (engine.wire.fabric.link(channel).bandwidth, engine.credit_rate(channel, bytes));
            let place = if credits < link { Contended::Buffer } else { Contended::Channel(channel) };
            (place, link.min(credits).time_for(carried))
        };
        self.0.iter().map(busy).max_by_key(|(_, time)| *time)
    }
}

impl Engine<'_> {
    /// The most that a channel carries of messages of `bytes`, as each buffer's worth must wait for
    /// its credits to return.
    fn credit_rate(&self, channel: ChannelId, bytes: u64) -> Rate {
        let (rules, port) = (&self.rules, &self.ports[channel.index()]);
        if self.is_ejection(channel) || rules.buffer == Size::UNLIMITED.0 || bytes == 0 {
            return Rate::UNLIMITED;
        }
        let (flit, is_injection) = (bytes.min(rules.flit.into()) as u32, channel.index() < self.nics.len());
        // A packet that enters a ring under the bubble rule leaves a slot free.
        let flits = rules.buffer / u64::from(rules.space(flit)) - u64::from(rules.slot > 0 && !is_injection);
        let packet = self.wire.packet.wire_bytes(self.wire.packet.payload.0).min(bytes);
        let channels = match rules.vcs_of(0) {
            // A worm keeps to one virtual channel.
            _ if packet > rules.buffer => 1,
            _ if is_injection => rules.vcs,
            (first, end) => end - first,
        };
        let readings = if rules.switching == Switching::StoreAndForward { 2 } else { 1 };
        let round_trip = port.latency * 2 + rules.latency + port.time_for(flit) * readings;
        Rate(flits as f64 * f64::from(flit) * f64::from(channels) / round_trip.secs())
    }
}
