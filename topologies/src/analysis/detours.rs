//! The loads of uniform traffic on a damaged network, from those on the intact one.
//!
//! Most routes meet nothing dead. Those that may are found by going back from each dead channel, and
//! only they are followed: taken away as they were, and added as they are.

use hopsim_sim::{ChannelId, NicId, NodeId};
use itertools::Itertools;
use rayon::prelude::*;
use smallvec::SmallVec;

use super::loads::{ChannelLoads, Flow, LoadAnalysis, LoadSum, MAX_STEPS};
use crate::Router;
use crate::graph::{Graph, NodeGroup};

/// The number of receivers that are sampled to estimate how many routes have changed.
const SAMPLES: u32 = 16;
/// From so many changed routes on, the receivers are divided into parts for several cores. The number of parts
/// is fixed, so that the sums round alike on any machine.
const MANY_ROUTES: u64 = 100_000;
const PARTS: u32 = 8;

/// Finds the senders whose routes to a node may have changed.
struct Search<'a> {
    intact: LoadAnalysis<'a>,
    dead: &'a [ChannelId],
    /// By switch: the channels that enter it.
    entries: Vec<Vec<ChannelId>>,
    /// Nodes with a dead host link, in order. All their routes may have changed.
    impaired: Vec<NodeGroup>,
    /// The other nodes in groups, and for each switch the indices of the groups that have a NIC on it.
    healthy: Vec<NodeGroup>,
    healthy_on: Vec<SmallVec<[u32; 2]>>,
    /// Marks the switches that a search has found. All are false between searches.
    seen: Vec<bool>,
}

impl<'a> Search<'a> {
    fn new(damaged: &LoadAnalysis, intact: LoadAnalysis<'a>, dead: &'a [ChannelId]) -> Search<'a> {
        let (LoadAnalysis { fabric, graph, .. }, switches) = (*damaged, damaged.fabric.switches() as usize);
        let is_impaired =
            |group: &NodeGroup| fabric.nics_of(group.first).any(|nic| graph.switch_of(NicId(nic)).is_none());
        let nodes = (0..fabric.nodes()).map(|node| NodeGroup { first: NodeId(node), count: 1 });
        let healthy = graph.node_groups(fabric).into_iter().filter(|group| !is_impaired(group)).collect_vec();
        let (mut entries, healthy_on) = (vec![Vec::new(); switches], graph.groups_on(fabric, &healthy));
        for channel in fabric.switch_channels() {
            entries[fabric.channels()[channel as usize].to.index()].push(ChannelId(channel));
        }
        let impaired = nodes.filter(is_impaired).collect();
        Search { intact, dead, entries, impaired, healthy, healthy_on, seen: vec![false; switches] }
    }

    /// The switches from which a route to `to` may lead over a dead channel.
    fn upstream_of_dead(&mut self, to: NicId) -> Vec<usize> {
        let LoadAnalysis { fabric, router, .. } = self.intact;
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

    /// The nodes whose routes to `to` may have changed.
    fn senders(&mut self, to: NodeId) -> Vec<NodeGroup> {
        if self.impaired.binary_search_by_key(&to, |group| group.first).is_ok() {
            return [&self.healthy[..], &self.impaired].concat();
        }
        let mut indices = Vec::new();
        for nic in self.intact.fabric.nics_of(to) {
            let switches = self.upstream_of_dead(NicId(nic));
            indices.extend(switches.into_iter().flat_map(|switch| &self.healthy_on[switch]).copied());
        }
        let healthy = indices.into_iter().sorted_unstable().dedup().map(|index| self.healthy[index as usize]);
        healthy.chain(self.impaired.iter().copied()).collect()
    }
}

impl LoadAnalysis<'_> {
    /// The loads of uniform traffic, where the routes are those of `own` unless they meet one of the `dead`
    /// channels between switches. `None` if so many do that nothing is gained.
    pub(crate) fn uniform_by_detours(&self, own: &dyn Router, dead: &[ChannelId]) -> Option<ChannelLoads> {
        let (fabric, nodes) = (self.fabric, self.fabric.nodes());
        if dead.len() as i64 * i64::from(fabric.nics()) > MAX_STEPS {
            return None;
        }
        let intact = LoadAnalysis { fabric, graph: &Graph::new(fabric, &[]), router: own };
        let mut search = Search::new(self, intact, dead);
        let sampled = (0..SAMPLES).flat_map(|sample| search.senders(NodeId(nodes * sample / SAMPLES)));
        let changed: u32 = sampled.map(|group| group.count).sum();
        let parts = if u64::from(changed / SAMPLES) * u64::from(nodes) < MANY_ROUTES { 1 } else { PARTS };
        let changes_of = |part: u32| {
            let mut search = Search::new(self, intact, dead);
            let [mut before, mut after] =
                [intact, *self].map(|analysis| LoadSum::new(analysis, nodes as usize));
            for to in (part..nodes).step_by(parts as usize).map(NodeId) {
                let senders = search.senders(to);
                let flows = || senders.iter().map(|group| Flow::from_each(group, to, 1.0 / f64::from(nodes)));
                before.add(flows())?;
                after.add(flows())?;
            }
            Ok([before.loads, after.loads])
        };
        (2 * changed < SAMPLES * nodes).then(|| {
            let mut loads = intact.uniform()?;
            let changes = (0..parts).into_par_iter().map(changes_of).collect::<Result<Vec<_>, _>>()?;
            for (channel, load) in loads.iter_mut().enumerate() {
                let [before, after] =
                    [0, 1].map(|side| changes.iter().map(|part| part[side][channel]).sum::<f64>());
                // Where all traffic was taken away, only rounding is left of it.
                *load = after + if before > *load * (1.0 - 1e-10) { 0.0 } else { *load - before };
            }
            Ok(loads)
        })
    }
}
