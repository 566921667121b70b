//! Links whose buffers are too small to keep them busy until their credits return.
//!
//! Such a link sends a buffer's worth at its full rate, and beyond that only as fast as credits come
//! back. The time that it waits for them counts as time that the flow occupies it.

use crate::network::NetworkConfig;
use crate::network::packet::CreditWindow;
use crate::{ChannelId, Rate, Time};

pub struct Credits {
    window: CreditWindow,
    /// By channel: the picosecond by which all that it has been given can have been acknowledged.
    restored_at: Vec<u64>,
}

impl Credits {
    /// `None` if no link has to wait for credits.
    pub fn new(config: &NetworkConfig) -> Option<Credits> {
        let restored_at = || vec![0; config.fabric.channels().len()];
        config
            .buffers_limit_rate()
            .then(|| Credits { window: config.credit_window(), restored_at: restored_at() })
    }

    /// The rate to which the credits hold a channel, if that is below its bandwidth.
    pub fn limit(&self, config: &NetworkConfig, channel: ChannelId) -> Option<Rate> {
        self.window.limit(config, channel)
    }

    /// How many messages can wait for the credits of a channel at the same time, each for its own.
    pub fn sharers(&self, config: &NetworkConfig, channel: ChannelId) -> f32 {
        self.window.sharers(config, channel).into()
    }

    /// Gives a channel `bytes` to send from `now` on. Returns how many times longer they occupy it
    /// than with enough credits.
    pub fn spend(&mut self, config: &NetworkConfig, now: Time, channel: ChannelId, bytes: f64) -> f64 {
        let Some(limit) = self.limit(config, channel) else { return 1.0 };
        let restored_at = &mut self.restored_at[channel.index()];
        let outstanding = (Time(*restored_at) - now).secs() * limit.0;
        *restored_at = (Time(*restored_at).max(now) + Time::from_secs(bytes / limit.0)).0;
        let at_once = ((self.window.bytes(config, channel) - outstanding) / bytes).clamp(0.0, 1.0);
        at_once + (1.0 - at_once) * config.fabric.link(channel).bandwidth.0 / limit.0
    }
}
