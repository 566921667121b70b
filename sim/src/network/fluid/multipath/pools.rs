//! [Pools](crate::routing::Routing::pools) of channels that always carry equal loads. The solver takes
//! each as one link, so that a message over hundreds of them costs no more than one over a single path.

use std::rc::Rc;

use crate::ChannelId;
use crate::network::sharing::Capacities;
use crate::network::{NetworkConfig, NetworkStats};

struct Pool {
    channels: Vec<ChannelId>,
    /// How many of them enter each switch that any enters.
    inputs_per_switch: usize,
    /// Whether those that leave one switch lead to several others.
    fans_out: bool,
    /// The channel that is counted as carrying the next packet.
    turn: usize,
}

#[derive(Default)]
pub struct Pools {
    pools: Vec<Pool>,
    /// By channel: 1 + the index of its pool, or 0.
    of: Vec<u32>,
    /// The solver's number for the first pool.
    first_link: u32,
}

impl Pools {
    /// The routing's pools, which are added to the solver's `capacities`. There are none if the channels
    /// of any differ in speed, or if channels lack credits, which each does on its own.
    pub fn new(config: &NetworkConfig, capacities: &mut Capacities) -> Pools {
        let (fabric, sets) = (config.fabric, config.routing.pools());
        let is_even = |set: &Vec<_>| set.iter().all(|&channel| fabric.link(channel) == fabric.link(set[0]));
        if sets.is_empty() || !sets.iter().all(is_even) || config.buffers_limit_rate() {
            return Pools::default();
        }
        let mut of = vec![0; fabric.channels().len()];
        for (number, set) in (1..).zip(&sets) {
            set.iter().for_each(|channel| of[channel.index()] = number);
        }
        let pooled: Vec<_> =
            sets.iter().map(|set| fabric.link(set[0]).bandwidth.0 * set.len() as f64).collect();
        let (first_link, others) = (capacities.links as u32, capacities.of.clone());
        capacities.links += pooled.len();
        capacities.of = Rc::new(move |link| match link.checked_sub(first_link) {
            Some(pool) => pooled[pool as usize],
            None => others(link),
        });
        let pool = |channels: Vec<ChannelId>| {
            let enters = |channel: &ChannelId| fabric.channels()[channel.index()].to;
            let inputs_per_switch =
                channels.iter().filter(|channel| enters(channel) == enters(&channels[0])).count();
            let ends = |channel: &ChannelId| fabric.channels()[channel.index()];
            let first = ends(&channels[0]);
            let fans_out =
                channels.iter().map(ends).any(|other| other.from == first.from && other.to != first.to);
            Pool { channels, inputs_per_switch, fans_out, turn: 0 }
        };
        Pools { pools: sets.into_iter().map(pool).collect(), of, first_link }
    }

    pub fn is_empty(&self) -> bool {
        self.pools.is_empty()
    }

    fn index_of(&self, channel: ChannelId) -> Option<usize> {
        (*self.of.get(channel.index())? as usize).checked_sub(1)
    }

    /// The solver's link for a channel's pool, or else for the channel itself.
    pub fn link_of(&self, channel: ChannelId) -> u32 {
        self.index_of(channel).map_or(channel.0, |index| self.first_link + index as u32)
    }

    /// A channel that stands for a link of the solver, if that is a pool.
    pub fn channel_of(&self, link: u32) -> Option<ChannelId> {
        Some(self.pools.get(link.checked_sub(self.first_link)? as usize)?.channels[0])
    }

    /// How many channels of a channel's pool enter the same switch as it does; 1 if it is in none.
    pub fn inputs_per_switch(&self, channel: ChannelId) -> usize {
        self.index_of(channel).map_or(1, |index| self.pools[index].inputs_per_switch)
    }

    /// Whether the switch that a channel leaves could send its packets to another switch instead.
    pub fn fans_out(&self, channel: ChannelId) -> bool {
        self.index_of(channel).is_some_and(|index| self.pools[index].fans_out)
    }

    /// Deals `packets`, of `bytes` in all, in turn to the channels of a channel's pool, and counts them as
    /// carried there. Returns how many channels get any.
    pub fn deal(&mut self, channel: ChannelId, bytes: u64, packets: u64, stats: &mut NetworkStats) -> u64 {
        let Some(pool) = self.index_of(channel).map(|index| &mut self.pools[index]) else { return 1 };
        let used = packets.min(pool.channels.len() as u64);
        for index in 0..if stats.carried.is_empty() { 0 } else { used } {
            stats.count(&[pool.channels[pool.turn]], bytes / used + u64::from(index < bytes % used));
            pool.turn = (pool.turn + 1) % pool.channels.len();
        }
        used
    }
}
