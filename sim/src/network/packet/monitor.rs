//! What is counted and recorded about flits. Nothing here affects a simulated time.

use super::flit::Flit;
use crate::network::{NetworkConfig, NetworkStats};
use crate::{ChannelId, Time};

pub struct Monitor {
    pub stats: NetworkStats,
    /// When the traced packet entered each channel.
    pub trail: Vec<(ChannelId, Time)>,
    flits_in_network: usize,
}

impl Monitor {
    pub fn new(config: &NetworkConfig) -> Monitor {
        Monitor { stats: NetworkStats::new(config), trail: Vec::new(), flits_in_network: 0 }
    }

    /// The flits that have left their NIC and have not been sent to their destination.
    pub fn flits_in_network(&self) -> usize {
        self.flits_in_network
    }

    pub fn injected(&mut self) {
        self.flits_in_network += 1;
    }

    pub fn ejected(&mut self, flit: &Flit) {
        self.flits_in_network -= 1;
        if flit.tail {
            self.stats.packet_hops += u64::from(flit.hops);
        }
    }

    /// Notes that a flit enters a channel. Needed only for a traced flit, or if bytes are counted.
    #[inline(never)]
    pub fn sent(&mut self, now: Time, flit: &Flit, channel: ChannelId) {
        self.stats.count(&[channel], flit.bytes.into());
        if flit.traced {
            self.trail.push((channel, now));
        }
    }
}
