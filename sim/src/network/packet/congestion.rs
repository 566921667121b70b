//! Finds the channel of a message's route that was busiest while the message was under way.

use super::Engine;
use super::ports::LinkTiming;
use crate::network::{Contended, Switching};
use crate::{ChannelId, Rate, Size, Time};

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
        let busy = |&(channel, before): &(ChannelId, u64)| {
            let carried = engine.monitor.stats.carried[channel.index()] - before;
            let (link, credits) =
                (engine.config.fabric.link(channel).bandwidth, credit_rate(engine, channel, bytes));
            let place = if credits < link { Contended::Buffer } else { Contended::Channel(channel) };
            (place, link.min(credits).time_for(carried))
        };
        self.0.iter().map(busy).max_by_key(|(_, time)| *time)
    }
}

/// The highest rate at which a channel carries messages of `bytes`, given that it can send only one
/// buffer's worth in each round trip of the credits.
fn credit_rate(Engine { config, parameters, .. }: &Engine, channel: ChannelId, bytes: u64) -> Rate {
    if parameters.is_ejection(channel) || parameters.buffer == Size::UNLIMITED.0 || bytes == 0 {
        return Rate::UNLIMITED;
    }
    let (flit, is_injection) = (bytes.min(parameters.flit.into()) as u32, channel.0 < config.fabric.nics());
    // A packet that enters a ring under the bubble rule leaves a slot free.
    let bubble = u64::from(parameters.slot > 0 && !is_injection);
    let flits = parameters.buffer / u64::from(parameters.space(flit)) - bubble;
    let vcs = match config.packet.wire_bytes(config.packet.payload.0).min(bytes) {
        // A packet that is longer than a buffer keeps to one virtual channel.
        packet if packet > parameters.buffer => 1,
        _ if is_injection => parameters.vcs,
        _ => parameters.vcs / parameters.classes,
    };
    let link = LinkTiming::new(config.fabric.link(channel));
    let transmissions = if config.switch.switching == Switching::StoreAndForward { 2 } else { 1 };
    let round_trip = link.latency * 2 + config.switch.latency + link.time_for(flit) * transmissions;
    Rate(flits as f64 * f64::from(flit) * f64::from(vcs) / round_trip.secs())
}
