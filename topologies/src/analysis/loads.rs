//! The traffic on each channel for a pattern, and the throughput that it allows.
//!
//! Random choices count with their exact probabilities. Adaptive choices are those of an idle
//! network, shared evenly among equals. A node spreads its traffic evenly over its NICs.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::traffic::Destinations;
use hopsim_sim::{ChannelId, Error, NicId, NodeId, Result};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::routes::{Routes, TooLarge};
use crate::graph::{Graph, NodeGroup};
use crate::tables::Repaired;
use crate::{BuiltTopology, Router};

/// The most steps of routes that one analysis may follow.
pub(crate) const MAX_STEPS: i64 = 500_000_000;
/// So many hops of a [fixed route](Router::fixed_route) take about as long as one step.
const HOPS_PER_STEP: usize = 16;

/// Steady traffic from one node to another, as a share of what a node injects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Flow {
    /// The sender.
    pub from: NodeId,
    /// The receiver.
    pub to: NodeId,
    /// 1 for all that a node injects.
    pub rate: f64,
}

impl Flow {
    /// The flow of a whole `group` of nodes, each of which sends `rate`.
    pub(super) fn from_each(group: &NodeGroup, to: NodeId, rate: f64) -> Flow {
        Flow { from: group.first, to, rate: rate * f64::from(group.count) }
    }
}

/// A traffic pattern.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    /// What each node spreads evenly over all nodes, itself included.
    pub uniform: f64,
    /// The rest, best in the order of the senders.
    pub flows: Vec<Flow>,
}

impl Demand {
    /// The exact shares of a pattern on a machine of `nodes`. A table of fixed destinations has a sender for each
    /// of its entries.
    pub fn new(destinations: &Destinations, nodes: u32) -> Demand {
        let senders = if let Destinations::Fixed(table) = destinations { table.len() as u32 } else { nodes };
        let flows = |from| destinations.targets(from).map(move |(to, rate)| Flow { from, to, rate });
        let flows = (0..senders).map(NodeId).flat_map(flows).collect();
        Demand { uniform: destinations.uniform_share(), flows }
    }
}

/// What a pattern asks of a network.
#[derive(Clone, Debug, PartialEq)]
pub struct Loads {
    /// By channel, host links included.
    pub by_channel: Vec<f64>,
    /// The load of the busiest channel between switches.
    pub max: f64,
    /// That channel, if any is loaded.
    pub busiest: Option<ChannelId>,
    /// The mean hops between switches on the routes taken.
    pub mean_hops: f64,
    /// The share of the traffic that is between nodes with no route.
    pub unroutable: f64,
    /// The share of the host links' rate that arrives when every node injects as much as it can before
    /// some channel is full. An unlimited link counts as the fastest limited one.
    pub ideal_throughput: f64,
}

/// Loads by channel. Those of host links are left at zero.
pub(crate) type ChannelLoads = Result<Vec<f64>, TooLarge>;

/// Works out channel loads by following every route of a routing.
#[derive(Clone, Copy)]
pub struct LoadAnalysis<'a> {
    pub(crate) fabric: &'a Fabric,
    pub(crate) graph: &'a Graph,
    pub(crate) router: &'a dyn Router,
}

impl LoadAnalysis<'_> {
    /// Calls `each` with every pair of NICs that carries traffic between two nodes, and its share. These are
    /// the pairs with the same number on both nodes or, if none of those is joined, all pairs that are.
    #[inline]
    fn nic_pairs(&self, from: NodeId, to: NodeId, mut each: impl FnMut(NicId, NicId, f64)) {
        let (sources, targets) = (self.fabric.nics_of(from).map(NicId), self.fabric.nics_of(to).map(NicId));
        let joined = |&(from, to): &(NicId, NicId)| self.graph.joins(from, to);
        let alike = sources.clone().zip(targets.clone().cycle()).filter(joined);
        let count = alike.clone().count();
        if count > 0 {
            return alike.for_each(|(from, to)| each(from, to, 1.0 / count as f64));
        }
        let any = sources.flat_map(|from| targets.clone().map(move |to| (from, to))).filter(joined);
        let count = any.clone().count();
        any.for_each(|(from, to)| each(from, to, 1.0 / count as f64));
    }

    pub(crate) fn flows(&self, flows: &[Flow]) -> ChannelLoads {
        let flows = flows.iter().copied().sorted_by_key(|flow| flow.to).collect_vec();
        let groups = || flows.chunk_by(|a, b| a.to == b.to);
        let mut sum = LoadSum::new(*self, groups().count());
        groups().try_for_each(|group| sum.add(group.iter().copied()))?;
        Ok(sum.loads)
    }

    /// The loads when every node sends to each of the `destinations` at that destination's rate.
    pub(crate) fn towards(&self, destinations: &[(NodeId, f64)]) -> ChannelLoads {
        let (senders, mut sum) =
            (self.graph.node_groups(self.fabric), LoadSum::new(*self, destinations.len()));
        for &(to, rate) in destinations {
            sum.add(senders.iter().map(|group| Flow::from_each(group, to, rate)))?;
        }
        Ok(sum.loads)
    }

    /// Shares the loads evenly within each orbit: a set of channels that a symmetry maps onto one
    /// another. `orbits` names one for each channel between switches.
    pub(crate) fn averaged(&self, mut loads: Vec<f64>, orbits: &[u64]) -> Vec<f64> {
        let between = &mut loads[self.fabric.switch_channels().start as usize..];
        let mut sums = FxHashMap::<u64, (f64, f64)>::default();
        for (load, orbit) in between.iter().zip(orbits) {
            let sum = sums.entry(*orbit).or_default();
            *sum = (sum.0 + load, sum.1 + 1.0);
        }
        between.iter_mut().zip(orbits).for_each(|(load, orbit)| *load = sums[orbit].0 / sums[orbit].1);
        loads
    }

    pub(super) fn uniform(&self) -> ChannelLoads {
        self.router.uniform_loads(self).unwrap_or_else(|| {
            let nodes = self.fabric.nodes();
            self.towards(&(0..nodes).map(|node| (NodeId(node), 1.0 / f64::from(nodes))).collect::<Vec<_>>())
        })
    }

    fn between_switches(&self, demand: &Demand) -> ChannelLoads {
        let mut loads =
            self.router.flow_loads(self, &demand.flows).unwrap_or_else(|| self.flows(&demand.flows))?;
        if demand.uniform > 0.0 {
            let pairs = loads.iter_mut().zip(self.uniform()?);
            pairs.for_each(|(load, uniform)| *load += demand.uniform * uniform);
        }
        Ok(loads)
    }

    /// Adds the loads of the host links, and returns all the traffic that arrives.
    fn add_host_links(&self, demand: &Demand, loads: &mut [f64]) -> f64 {
        if self.fabric.joints() > 0 {
            return self.add_host_links_by_pair(demand, loads);
        }
        let mut add = |node: NodeId, first_channel: u32, rate: f64| {
            let nics = self.fabric.nics_of(node).filter(|&nic| self.graph.switch_of(NicId(nic)).is_some());
            let share = rate / nics.clone().count() as f64;
            nics.for_each(|nic| loads[(first_channel + nic) as usize] += share);
        };
        let (nodes, nics) = (self.fabric.nodes(), self.fabric.nics());
        for flow in &demand.flows {
            let mut rate = 0.0;
            self.nic_pairs(flow.from, flow.to, |_, _, _| rate = flow.rate);
            add(flow.from, 0, rate);
            add(flow.to, nics, rate);
        }
        for (node, reach) in (0..).zip(self.graph.reach(self.fabric)) {
            let rate = demand.uniform * f64::from(reach) / f64::from(nodes);
            [0, nics].into_iter().for_each(|first_channel| add(NodeId(node), first_channel, rate));
        }
        loads[..nics as usize].iter().sum()
    }

    /// The same where hosts are cabled to one another, so that a NIC may lead to only one node.
    fn add_host_links_by_pair(&self, demand: &Demand, loads: &mut [f64]) -> f64 {
        let (fabric, rate) = (self.fabric, demand.uniform / f64::from(self.fabric.nodes()));
        let nodes = || (0..if rate > 0.0 { fabric.nodes() } else { 0 }).map(NodeId);
        let uniform = nodes().flat_map(|from| nodes().map(move |to| Flow { from, to, rate }));
        for flow in uniform.chain(demand.flows.iter().copied()) {
            self.nic_pairs(flow.from, flow.to, |from, to, share| {
                loads[fabric.injection(from).index()] += flow.rate * share;
                loads[fabric.ejection(to).index()] += flow.rate * share;
            });
        }
        loads[..fabric.nics() as usize].iter().sum()
    }
}

/// Sums the loads of flows, one receiver at a time.
pub(super) struct LoadSum<'a> {
    analysis: LoadAnalysis<'a>,
    routes: Routes<'a>,
    /// The steps that each receiver adds to the budget. Adding them one receiver at a time refuses a hopeless
    /// case early.
    steps_each: i64,
    /// The receiving NIC, the sending one and the rate.
    nic_pairs: Vec<(NicId, NicId, f64)>,
    path: Vec<ChannelId>,
    pub loads: Vec<f64>,
}

impl<'a> LoadSum<'a> {
    pub fn new(analysis: LoadAnalysis<'a>, receivers: usize) -> LoadSum<'a> {
        LoadSum {
            analysis,
            routes: Routes::new(analysis.fabric, analysis.router, MAX_STEPS / 100),
            steps_each: MAX_STEPS / receivers.max(1) as i64,
            nic_pairs: Vec::new(),
            path: Vec::new(),
            loads: vec![0.0; analysis.fabric.channels().len()],
        }
    }

    /// Adds flows that have the same receiver.
    pub fn add(&mut self, flows: impl Iterator<Item = Flow>) -> Result<(), TooLarge> {
        let LoadSum { analysis, routes, steps_each, nic_pairs, path, loads } = self;
        routes.steps_left += *steps_each;
        nic_pairs.clear();
        for Flow { from, to, rate } in flows {
            analysis.nic_pairs(from, to, |from, to, share| nic_pairs.push((to, from, rate * share)));
        }
        nic_pairs.sort_by_key(|pair| pair.0);
        for nic_pairs in nic_pairs.chunk_by(|a, b| a.0 == b.0) {
            let (to, switches) = (nic_pairs[0].0, analysis.fabric.switches() as usize);
            routes.reset(to);
            // The routes of a few senders seldom merge, so it is quicker to list each on its own.
            let most_listed = if 2 * nic_pairs.len() < switches { HOPS_PER_STEP * switches } else { 0 };
            let mut listed = 0;
            for &(_, from, rate) in nic_pairs {
                routes.start_unless(from, rate, |state, rate| {
                    path.clear();
                    let at = analysis.fabric.switch_of(from);
                    if listed >= most_listed || !analysis.router.fixed_route(at, to, state, path) {
                        return false;
                    }
                    path.iter().for_each(|channel| loads[channel.index()] += rate);
                    listed += HOPS_PER_STEP + path.len();
                    true
                })?;
            }
            routes.steps_left -= (listed / HOPS_PER_STEP) as i64;
            routes.follow(false)?;
            propagate(routes, loads);
        }
        Ok(())
    }
}

/// Passes the traffic at each position on to the next ones, once all that leads to it has arrived, and adds
/// it to the loads of the channels.
fn propagate(routes: &mut Routes, loads: &mut [f64]) {
    let Routes { positions, steps, .. } = routes;
    let mut ready = positions.iter().positions(|position| position.entries == 0).collect_vec();
    while let Some(position) = ready.pop() {
        let steps = &steps[positions[position].steps.clone()];
        let share = positions[position].rate / steps.len() as f64;
        for &(hop, next) in steps {
            loads[hop.channel.index()] += share;
            let position = &mut positions[next as usize];
            (position.rate, position.entries) = (position.rate + share, position.entries - 1);
            ready.extend((position.entries == 0).then_some(next as usize));
        }
    }
}

fn ideal_throughput(fabric: &Fabric, loads: &[f64]) -> f64 {
    let rates = (0..loads.len() as u32).map(|channel| fabric.link(ChannelId(channel)).bandwidth);
    let fastest = rates.clone().filter(|rate| rate.is_limited()).fold(1.0, |most, rate| rate.0.max(most));
    let rates = rates.map(|rate| rate.0.min(fastest));
    let injection = rates.clone().take(fabric.nics() as usize).sum::<f64>() / f64::from(fabric.nodes());
    rates.zip(loads).map(|(rate, load)| rate / injection / load).fold(1.0, f64::min)
}

/// Routes a pattern over a network. Traffic between nodes that are not joined is left out.
pub fn channel_loads(network: &BuiltTopology, demand: &Demand) -> Result<Loads> {
    let (fabric, is_rate) = (&network.fabric, |rate: f64| rate.is_finite() && rate >= 0.0);
    let is_valid = |flow: &Flow| flow.from.max(flow.to).0 < fabric.nodes() && is_rate(flow.rate);
    if !is_rate(demand.uniform) || !demand.flows.iter().all(is_valid) {
        let problem = "the traffic is out of range; give the network's nodes, and rates of 0 or more";
        return Err(Error::input(problem));
    }
    let hop_by_hop = network.hop_by_hop.clone().filter(|_| !network.dead.is_empty());
    let hop_by_hop = hop_by_hop.map(|own| Repaired::new(Box::new(own), fabric, &network.dead).for_analysis());
    let router = hop_by_hop.as_ref().map_or(&*network.routing, |hop_by_hop| hop_by_hop);
    let analysis = LoadAnalysis { fabric, graph: &Graph::new(fabric, &network.dead), router };
    let mut by_channel = analysis.between_switches(demand).map_err(|TooLarge| {
        Error::unfinished(format!(
            "exact loads for this pattern and routing take over {MAX_STEPS} steps on the {}; \
             choose a permutation or a smaller network, or simulate it with `hopsim run`",
            network.description
        ))
    })?;
    let hops: f64 = by_channel.iter().sum();
    let carried = analysis.add_host_links(demand, &mut by_channel);
    let load = |channel: &u32| by_channel[*channel as usize];
    let max = fabric.switch_channels().map(|channel| load(&channel)).fold(0.0, f64::max);
    let offered =
        demand.uniform * f64::from(fabric.nodes()) + demand.flows.iter().map(|flow| flow.rate).sum::<f64>();
    // Smaller differences are rounding.
    let unroutable = Some(1.0 - carried / offered).filter(|share| *share > 1e-9).unwrap_or(0.0);
    Ok(Loads {
        unroutable,
        max,
        busiest: fabric.switch_channels().find(|channel| load(channel) > max * (1.0 - 1e-9)).map(ChannelId),
        mean_hops: if carried > 0.0 { hops / carried } else { 0.0 },
        ideal_throughput: ideal_throughput(fabric, &by_channel) * (1.0 - unroutable),
        by_channel,
    })
}
