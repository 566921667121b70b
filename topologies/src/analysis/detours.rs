//! The loads of uniform traffic on a damaged network, from those on the intact one.
//!
//! Most routes meet nothing dead. Those that may are found by going back from each dead channel, and
//! only they are followed: taken away as they were, and added as they are.

use hopsim_sim::{ChannelId, NicId, NodeId};
use smallvec::SmallVec;

use super::loads::{Carrier, Flow, Haul, Loaded, MAX_STEPS};
use crate::Router;
use crate::graph::{Graph, Twins};

/// The receivers that tell how many routes have changed.
const SAMPLES: u32 = 16;

/// Finds the senders whose routes to a node may have changed.
struct Search<'a> {
    intact: Carrier<'a>,
    dead: &'a [ChannelId],
    /// By switch: the channels that enter it.
    entries: Vec<Vec<ChannelId>>,
    /// Nodes with a dead host link, in order. All their routes may have changed.
    hurt: Vec<Twins>,
    /// The other nodes, and by switch those that have a NIC on it.
    sound: Vec<Twins>,
    sound_on: Vec<SmallVec<[u32; 2]>>,
    /// By switch: false between searches.
    seen: Vec<bool>,
}

impl<'a> Search<'a> {
    fn new(damaged: &Carrier, intact: Carrier<'a>, dead: &'a [ChannelId]) -> Search<'a> {
        let (fabric, switches) = (damaged.fabric, damaged.fabric.switches() as usize);
        let homes = |twins: &Twins| fabric.nics_of(twins.first).map(|nic| damaged.graph.home(NicId(nic)));
        let is_hurt = |twins: &Twins| homes(twins).any(|home| home.is_none());
        let nodes = (0..fabric.nodes()).map(|node| Twins { first: NodeId(node), count: 1 });
        let sound: Vec<_> = damaged.graph.twins(fabric).into_iter().filter(|twins| !is_hurt(twins)).collect();
        let (mut entries, mut sound_on) = (vec![Vec::new(); switches], vec![SmallVec::new(); switches]);
        for (index, twins) in (0..).zip(&sound) {
            homes(twins).flatten().for_each(|home| sound_on[home as usize].push(index));
        }
        for channel in fabric.switch_channels() {
            entries[fabric.channels()[channel as usize].to.index()].push(ChannelId(channel));
        }
        let hurt = nodes.filter(is_hurt).collect();
        Search { intact, dead, entries, hurt, sound, sound_on, seen: vec![false; switches] }
    }

    /// The switches from which a route to `to` may lead over a dead channel.
    fn behind(&mut self, to: NicId) -> Vec<usize> {
        let Carrier { fabric, router, .. } = self.intact;
        let (mut found, mut channels, mut done) = (Vec::new(), self.dead, 0);
        loop {
            for &channel in channels {
                let from = fabric.channels()[channel.index()].from.index();
                if !self.seen[from] && router.may_take(fabric, channel, to) {
                    self.seen[from] = true;
                    found.push(from);
                }
            }
            let Some(&switch) = found.get(done) else { break };
            (channels, done) = (&self.entries[switch], done + 1);
        }
        found.iter().for_each(|&switch| self.seen[switch] = false);
        found
    }

    fn senders(&mut self, to: NodeId) -> Vec<Twins> {
        if self.hurt.binary_search_by_key(&to, |twins| twins.first).is_ok() {
            return [&self.sound[..], &self.hurt].concat();
        }
        let mut groups = Vec::new();
        for nic in self.intact.fabric.nics_of(to) {
            let switches = self.behind(NicId(nic));
            groups.extend(switches.into_iter().flat_map(|switch| &self.sound_on[switch]).copied());
        }
        groups.sort_unstable();
        groups.dedup();
        groups.into_iter().map(|group| self.sound[group as usize]).chain(self.hurt.iter().copied()).collect()
    }
}

impl Carrier<'_> {
    /// The loads of uniform traffic, where this carrier's routes are those of `own` unless they meet
    /// one of the `dead` channels between switches. `None` if so many do that nothing is gained.
    pub(crate) fn uniform_by_detours(&self, own: &dyn Router, dead: &[ChannelId]) -> Option<Loaded> {
        let (fabric, nodes) = (self.fabric, self.fabric.nodes());
        if dead.len() as i64 * i64::from(fabric.nics()) > MAX_STEPS {
            return None;
        }
        let intact = Carrier { fabric, graph: &Graph::new(fabric, &[]), router: own };
        let mut search = Search::new(self, intact, dead);
        let sampled = (0..SAMPLES).flat_map(|sample| search.senders(NodeId(nodes * sample / SAMPLES)));
        let changed: u32 = sampled.map(|twins| twins.count).sum();
        (2 * changed < SAMPLES * nodes).then(|| {
            let mut loads = intact.uniform()?;
            let [mut before, mut after] = [intact, *self].map(|carrier| Haul::new(carrier, nodes as usize));
            for to in (0..nodes).map(NodeId) {
                let senders = search.senders(to);
                let flows = || senders.iter().map(|twins| Flow::from_each(twins, to, 1.0 / f64::from(nodes)));
                before.add(flows())?;
                after.add(flows())?;
            }
            for ((load, before), after) in loads.iter_mut().zip(before.loads).zip(after.loads) {
                // Where all traffic was taken away, only rounding is left of it.
                *load = after + if before > *load * (1.0 - 1e-10) { 0.0 } else { *load - before };
            }
            Ok(loads)
        })
    }
}
