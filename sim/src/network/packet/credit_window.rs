//! How much a channel can send before its first credit returns, and the rate that follows from that.

use super::parameters::Parameters;
use super::ports::LinkTiming;
use crate::network::{NetworkConfig, Switching};
use crate::routing::Choice;
use crate::{ChannelId, Rate, Size, Time};

/// The buffers of the channels, as packets of one size fill them.
#[derive(Clone, Copy)]
pub struct CreditWindow {
    parameters: Parameters,
    /// The bytes on the wire of a packet, and of a flit.
    packet: u64,
    flit: u32,
    /// Whether packets choose their outputs by the load.
    is_adaptive: bool,
}

impl CreditWindow {
    /// For packets of `packet` bytes on the wire.
    pub(super) fn new(parameters: Parameters, packet: u64, config: &NetworkConfig) -> CreditWindow {
        let flit = packet.min(parameters.flit.into()).min(parameters.buffer).max(1) as u32;
        CreditWindow { parameters, packet, flit, is_adaptive: config.routing.info().choice == Choice::ByLoad }
    }

    /// The bytes that a channel can have sent without a credit; infinite if it needs none.
    pub fn bytes(&self, config: &NetworkConfig, channel: ChannelId) -> f64 {
        let CreditWindow { parameters, packet, flit, .. } = *self;
        if parameters.is_ejection(channel) || parameters.buffer == Size::UNLIMITED.0 {
            return f64::INFINITY;
        }
        let is_injection = channel.0 < config.fabric.nics();
        // A packet that enters a ring under the bubble rule leaves a slot free.
        let bubble = u64::from(parameters.slot > 0 && !is_injection);
        let slots = parameters.buffer / u64::from(parameters.space(flit));
        let [whole, in_ring] = [slots, slots.saturating_sub(bubble)].map(|flits| flits.max(1) as f64);
        let (all, own) = (f64::from(parameters.vcs), f64::from(self.queues()));
        let flits = match packet {
            // A packet that is longer than a buffer keeps to one virtual channel.
            _ if packet > parameters.buffer => in_ring,
            _ if is_injection => all * whole,
            // The bubble rule holds only on the escape channels, which packets take when their own are full.
            _ if self.is_adaptive => own * whole + (all - own) * in_ring,
            _ => own * in_ring,
        };
        flits * f64::from(flit)
    }

    /// How many messages can each have that many bytes on a channel: several worms, if it has a virtual channel for each.
    pub fn sharers(&self, config: &NetworkConfig, channel: ChannelId) -> u8 {
        if self.packet > self.parameters.buffer && channel.0 >= config.fabric.nics() {
            self.queues()
        } else {
            1
        }
    }

    /// Those of the bytes that a channel does not need to keep busy.
    pub fn spare_bytes(&self, config: &NetworkConfig, channel: ChannelId) -> u64 {
        let bandwidth = config.fabric.link(channel).bandwidth;
        let under_way = if bandwidth.is_limited() {
            bandwidth.0 * self.round_trip(config, channel).secs()
        } else {
            self.flit.into()
        };
        (self.bytes(config, channel) - under_way) as u64
    }

    /// The virtual channels among which a packet between switches can choose.
    pub fn queues(&self) -> u8 {
        (self.parameters.vcs / self.parameters.classes).max(1)
    }

    /// From when a flit is sent until its credit is back.
    fn round_trip(&self, config: &NetworkConfig, channel: ChannelId) -> Time {
        let link = LinkTiming::new(config.fabric.link(channel));
        let transmissions = if config.switch.switching == Switching::StoreAndForward { 2 } else { 1 };
        link.latency * 2 + config.switch.latency + link.time_for(self.flit) * transmissions
    }

    /// The highest rate of a channel that sends those bytes in each round trip of the credits.
    pub fn rate(&self, config: &NetworkConfig, channel: ChannelId) -> Rate {
        Rate(self.bytes(config, channel) / self.round_trip(config, channel).secs())
    }

    /// That rate, if the channel has a bandwidth and it is higher.
    pub fn limit(&self, config: &NetworkConfig, channel: ChannelId) -> Option<Rate> {
        let bandwidth = config.fabric.link(channel).bandwidth;
        Some(self.rate(config, channel)).filter(|&rate| bandwidth.is_limited() && rate < bandwidth)
    }
}

impl NetworkConfig<'_> {
    /// The window for full packets.
    pub(crate) fn credit_window(&self) -> CreditWindow {
        let payload = self.packet.payload.0;
        CreditWindow::new(Parameters::unchecked(self, payload), self.packet.wire_bytes(payload), self)
    }

    /// Whether the buffers are too small to keep some link busy until its credits return.
    pub fn buffers_limit_rate(&self) -> bool {
        let (fabric, window) = (self.fabric, self.credit_window());
        // Where all channels of a kind are alike, the first stands for them.
        let hosts = (0..fabric.nics()).take(fabric.common_host_link().map_or(usize::MAX, |_| 1));
        let cables = fabric.switch_channels().take(fabric.common_link().map_or(usize::MAX, |_| 1));
        self.switch.buffer != Size::UNLIMITED
            && hosts.chain(cables).any(|channel| window.limit(self, ChannelId(channel)).is_some())
    }
}
