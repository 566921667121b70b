//! The load on each link over a whole run.

use std::fmt;
use std::sync::Arc;

use hopsim_sim::{ChannelId, Time};
use hopsim_topologies::BuiltTopology;
use itertools::Itertools;
use serde::Serialize;

/// One direction of a cable over a whole run.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct LinkLoad {
    pub from: String,
    pub to: String,
    /// Headers included.
    pub bytes: u64,
    pub busy_s: f64,
    /// Busy time over the run's time. The analytic model lets it exceed 1.
    pub utilisation: f64,
}

/// What every channel of a network carried. The names of the channels are made on demand, since
/// there can be millions.
#[derive(Clone)]
pub struct LinkLoads {
    pub(super) network: Arc<BuiltTopology>,
    /// By channel, headers included.
    pub(super) bytes: Vec<u64>,
    /// The time that utilisation refers to.
    pub(super) window: Time,
}

impl fmt::Debug for LinkLoads {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(&self.bytes).finish()
    }
}

impl LinkLoads {
    /// The network that the links belong to.
    pub fn network(&self) -> &BuiltTopology {
        &self.network
    }

    /// The figures of each channel, in the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = LinkLoad> {
        self.channels().map(|channel| self.load(channel))
    }

    /// The share of the run for which each channel was busy, in the same order.
    pub fn utilisations(&self) -> Vec<f64> {
        self.channels().map(|channel| self.utilisation(channel)).collect()
    }

    /// The `count` channels that were busy longest, the busiest first.
    pub(super) fn busiest(&self, count: usize) -> Vec<LinkLoad> {
        let used = self.channels().filter(|channel| self.bytes[channel.index()] > 0);
        let busiest = used.map(|channel| (std::cmp::Reverse(self.busy(channel)), channel)).k_smallest(count);
        busiest.map(|(_, channel)| self.load(channel)).collect()
    }

    fn channels(&self) -> impl Iterator<Item = ChannelId> {
        (0..self.bytes.len() as u32).map(ChannelId)
    }

    fn busy(&self, channel: ChannelId) -> Time {
        self.network.fabric.link(channel).bandwidth.time_for(self.bytes[channel.index()])
    }

    fn utilisation(&self, channel: ChannelId) -> f64 {
        self.busy(channel).0 as f64 / self.window.0.max(1) as f64
    }

    fn load(&self, channel: ChannelId) -> LinkLoad {
        let ((from, to), bytes) = (self.network.fabric.ends(channel), self.bytes[channel.index()]);
        let (busy_s, utilisation) = (self.busy(channel).secs(), self.utilisation(channel));
        LinkLoad { from, to, bytes, busy_s, utilisation }
    }
}
