//! Adaptive routing among links of different speeds.
//!
//! Packets see queues, and the same flows make a longer queue at a slower link. As that queue fills a
//! buffer it backs up to the switches before it, so packets keep away from a slow link several hops ahead.

use smallvec::SmallVec;

use super::Portion;
use crate::network::NetworkConfig;
use crate::routing::Choice;
use crate::{ChannelId, Result};

/// How often a piece is routed at most.
const TRIES: usize = 4;

/// A number of flows as a routing takes it: as a whole number.
#[inline]
pub fn whole_load(flows: f64) -> u64 {
    (flows * 65536.0) as u64
}

pub struct SlowLinks {
    /// The bandwidth of the fastest link between switches that has one.
    fastest: f64,
    /// The bytes at a slow link from which earlier switches notice it: half a buffer, fitted to the packet model.
    /// Infinite if packets choose their routes only at the source.
    backs_up_from: f64,
}

impl SlowLinks {
    /// `None` if the links between switches are equally fast.
    pub fn new(config: &NetworkConfig) -> Option<SlowLinks> {
        let fabric = config.fabric;
        if fabric.common_link().is_some() {
            return None;
        }
        let rates = fabric.switch_channels().map(|channel| fabric.link(ChannelId(channel)).bandwidth.0);
        let fastest = rates.clone().filter(|rate| rate.is_finite()).reduce(f64::max)?;
        let is_adaptive = config.routing.info().choice == Choice::ByLoad;
        let backs_up_from = if is_adaptive { config.switch.buffer.0 as f64 / 2.0 } else { f64::INFINITY };
        rates.into_iter().any(|rate| rate != fastest).then_some(SlowLinks { fastest, backs_up_from })
    }

    /// Sets `best` to the path of one piece. `flows` gives a channel's flows if the piece takes it too.
    pub fn route(
        &self,
        config: &NetworkConfig,
        Portion { nics: (from, to), draw, bytes, .. }: Portion,
        flows: impl Fn(ChannelId) -> f64,
        best: &mut Vec<ChannelId>,
    ) -> Result<()> {
        let slowness = |channel| self.fastest / config.fabric.link(channel).bandwidth.0;
        let queue = |channel| whole_load(flows(channel) * slowness(channel));
        let (mut backed_up, mut path, mut least) = (SmallVec::<[_; 32]>::new(), Vec::new(), u64::MAX);
        for _ in 0..TRIES {
            let felt = |channel| {
                let behind = backed_up.iter().filter(|&&(before, _)| before == channel);
                behind.map(|&(_, ahead)| ahead).fold(queue(channel), u64::max)
            };
            config.path(from, to, draw, &felt, &mut path)?;
            let cables = &path[1..path.len() - 1];
            let hop = (0..cables.len()).max_by_key(|&hop| queue(cables[hop]));
            let longest = hop.map_or(0, |hop| queue(cables[hop]));
            let slow_hop = hop.filter(|&hop| {
                slowness(cables[hop]) > 1.0 && flows(cables[hop]) * bytes as f64 > self.backs_up_from
            });
            backed_up.extend(cables[..slow_hop.unwrap_or(0)].iter().map(|&before| (before, longest)));
            if longest <= least {
                least = longest;
                std::mem::swap(best, &mut path);
            }
            if slow_hop.is_none_or(|hop| hop == 0) {
                break;
            }
        }
        Ok(())
    }
}
