//! Finds the channel of a message's route that was busiest while the message was under way.

use super::{CreditWindow, Engine};
use crate::network::Contended;
use crate::{ChannelId, Rate, Time};

/// The channels of a route, each with the bytes that it had carried when the message started.
#[derive(Clone, Default)]
pub struct RouteCounters(Vec<(ChannelId, u64)>);

impl RouteCounters {
    pub fn start(&mut self, carried: &[u64], path: &[ChannelId]) {
        self.0.clear();
        self.0.extend(path.iter().map(|&channel| (channel, carried[channel.index()])));
    }

    /// The link or the buffers that have been busy for longest since the start, and for how long.
    /// The message has `bytes` on the wire.
    pub fn busiest(&self, engine: &Engine, bytes: u64) -> Option<(Contended, Time)> {
        let packet = engine.config.packet.wire_bytes(engine.config.packet.payload.0).min(bytes);
        let window = CreditWindow::new(engine.parameters, packet, &engine.config);
        let busy = |&(channel, before): &(ChannelId, u64)| {
            let carried = engine.monitor.stats.carried[channel.index()] - before;
            let link = engine.config.fabric.link(channel).bandwidth;
            let credits = if bytes == 0 { Rate::UNLIMITED } else { window.rate(&engine.config, channel) };
            let place = if credits < link { Contended::Buffer } else { Contended::Channel(channel) };
            (place, link.min(credits).time_for(carried))
        };
        self.0.iter().map(busy).max_by_key(|(_, time)| *time)
    }
}
