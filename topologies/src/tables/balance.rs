//! Forwarding tables that share the routes evenly among the channels, as a subnet manager's do.
//!
//! This is the method of OpenSM's SSSP routing. Each channel counts the routes that cross it. The
//! destinations are routed one after another, each over the least used of its shortest paths, and
//! the counts then grow by its routes. Here a count is also divided by the channel's rate.
//! Where it takes little time, each switch then moves its routes to a path that has turned out less used.
//! On a larger network, only the routes to a destination that make a new hot spot are moved.
//!
//! Counts alone would scramble the regular routes of a fat-tree, which let any shift pass without
//! conflict. So a tree with a few parts missing starts from its regular routes, and moves only those
//! for which another path is clearly less used.

use std::sync::{Mutex, OnceLock, PoisonError};

use hopsim_sim::ChannelId;
use hopsim_sim::fabric::Fabric;
use itertools::chain;

use super::shape::TreePlace;
use crate::graph::Graph;

/// The most destinations times channels, which bounds the time, and the most entries of all tables.
const MAX_WORK: u64 = 1 << 30;
const MAX_ENTRIES: u64 = 1 << 27;
/// The most rounds of rerouting, and the most hops that they may follow together.
const MAX_ROUNDS: u64 = 4;
const MAX_REFINING_WORK: u64 = 1 << 26;

/// A channel is a new hot spot if its usage is this many times the highest so far.
const HOT_SPOT: f64 = 1.1;

/// How much more used than the best path a fat-tree's regular path may be before it is given up, as a share
/// of the routes to one destination.
const REGULAR_SLACK: f64 = 0.1;

/// A channel out of a switch.
#[derive(Clone, Copy)]
struct Port {
    channel: ChannelId,
    to: u32,
    /// The fastest channel's rate over its own.
    slowness: f32,
}

/// By position: the port to take, counted from the switch's first.
type Table = Box<[u16]>;

/// The balanced tables. They are indexed by position, which is all that decides where a packet may go next.
/// That is its switch; under up/down routing it is twice the switch's number, plus 1 once the packet has
/// begun to fall.
pub(super) struct Balanced {
    first_port: Vec<u32>,
    ports: Vec<Port>,
    /// By switch: its NICs, each of which has a route to every destination.
    sources: Vec<u32>,
    /// Under up/down routing: the rank of each switch. Otherwise empty.
    ranks: Vec<u32>,
    /// By switch, on a tree with a few parts missing.
    tree: Option<Vec<TreePlace>>,
    /// By destination: its switch.
    targets: Vec<u32>,
    /// The destinations times the channels.
    work: u64,
    /// By destination. They are filled in order, as far as they are needed.
    tables: Vec<OnceLock<Table>>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    filled: usize,
    /// The number of rounds in which all routes are reconsidered.
    rounds: u64,
    /// If there is no time for such rounds: how many more destinations may be rerouted, and the highest usage
    /// so far.
    moves: u64,
    peak: f64,
    /// By port: the routes that cross it, times its slowness.
    usage: Vec<f64>,
    paths: ShortestPaths,
}

/// All the shortest paths to one switch.
#[derive(Default)]
struct ShortestPaths {
    target: Option<u32>,
    /// The positions from which it can be reached, nearest first, each with the end of its `steps`.
    positions: Vec<(u32, u32)>,
    /// A port that leads nearer, and the position that it leads to.
    steps: Vec<(u32, u32)>,
    /// The hops from the furthest position.
    longest: u32,
}

impl ShortestPaths {
    /// The position at `index`, and its steps.
    #[inline]
    fn get(&self, index: usize) -> (u32, &[(u32, u32)]) {
        let first = index.checked_sub(1).map_or(0, |before| self.positions[before].1);
        let (position, end) = self.positions[index];
        (position, &self.steps[first as usize..end as usize])
    }
}

impl Balanced {
    /// Tables to the switches `targets`, of up/down routes if there are `ranks`. `None` if they would
    /// take too long or too much memory.
    pub fn new(
        graph: &Graph,
        fabric: &Fabric,
        targets: Vec<u32>,
        ranks: &[u32],
        tree: Option<Vec<TreePlace>>,
    ) -> Option<Balanced> {
        let entries = targets.len() as u64 * (1 + u64::from(!ranks.is_empty()));
        let work = entries * graph.channels.len() as u64;
        if work > MAX_WORK || entries * u64::from(graph.switches()) > MAX_ENTRIES {
            return None;
        }
        let rate = |channel| fabric.link(channel).bandwidth;
        let limited = fabric.switch_channels().map(ChannelId).map(rate).filter(|rate| rate.is_limited());
        let fastest = limited.fold(1.0, |most, rate| rate.0.max(most));
        let (mut first_port, mut ports) = (vec![0], Vec::with_capacity(graph.channels.len()));
        for at in 0..graph.switches() {
            for next in graph.neighbours(at) {
                let slowness = |channel| (fastest / rate(channel).0).clamp(1.0, 1e9) as f32;
                let port = |&channel| Port { channel, to: next.switch, slowness: slowness(channel) };
                ports.extend(graph.bundle(next).iter().map(port));
            }
            first_port.push(ports.len() as u32);
        }
        let fits = first_port.windows(2).all(|pair| pair[1] - pair[0] <= u16::MAX.into());
        fits.then(|| Balanced {
            first_port,
            ports,
            sources: graph.nics_on.clone(),
            ranks: ranks.to_vec(),
            tree,
            work,
            tables: targets.iter().map(|_| OnceLock::new()).collect(),
            targets,
            progress: Mutex::default(),
        })
    }

    /// The next switch on the way to a destination, and the channel to it.
    #[inline]
    pub fn next(&self, at: u32, falling: bool, destination: u32) -> (u32, ChannelId) {
        let table =
            self.tables[destination as usize].get().unwrap_or_else(|| self.fill(destination as usize));
        let entry = table[self.position(at, falling) as usize];
        let port = self.ports[self.first_port[at as usize] as usize + usize::from(entry)];
        (port.to, port.channel)
    }

    #[inline]
    fn position(&self, switch: u32, falling: bool) -> u32 {
        if self.ranks.is_empty() { switch } else { 2 * switch + u32::from(falling) }
    }

    #[inline]
    fn switch(&self, position: u32) -> usize {
        (if self.ranks.is_empty() { position } else { position / 2 }) as usize
    }

    fn positions(&self) -> usize {
        self.sources.len() + self.ranks.len()
    }

    fn ports_of(&self, position: u32) -> std::ops::Range<u32> {
        self.first_port[self.switch(position)]..self.first_port[self.switch(position) + 1]
    }

    /// The position after a hop to the switch `to`, if the routing allows that hop.
    #[inline]
    fn after(&self, position: u32, to: u32) -> Option<u32> {
        if self.ranks.is_empty() {
            return Some(to);
        }
        let falls = self.ranks[to as usize] > self.ranks[self.switch(position)];
        (falls || position.is_multiple_of(2)).then(|| self.position(to, falls))
    }

    /// Fills the tables up to a destination's. Their order is fixed, so no route depends on when it is asked for.
    #[cold]
    fn fill(&self, destination: usize) -> &Table {
        let progress = &mut *self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        if progress.filled == 0 {
            // A first route already counts for more on a slow channel.
            progress.usage = self.ports.iter().map(|port| port.slowness.into()).collect();
            self.search(&mut progress.paths, self.targets[0]);
            let paths = &progress.paths;
            let one = (paths.steps.len() as u64 * u64::from(paths.longest)).max(1);
            progress.rounds =
                (MAX_REFINING_WORK / (one * self.targets.len() as u64).max(self.work)).min(MAX_ROUNDS);
            progress.moves = if progress.rounds == 0 { MAX_REFINING_WORK / one } else { 0 };
        }
        let end = if progress.rounds > 0 { self.targets.len() } else { destination + 1 };
        let targets = self.targets.get(progress.filled..end).unwrap_or_default();
        let mut tables: Vec<_> =
            (progress.filled..end).map(|destination| self.route(progress, destination)).collect();
        for _ in 0..progress.rounds {
            tables.iter_mut().zip(targets).for_each(|(table, &target)| self.refine(progress, target, table));
        }
        for table in tables {
            self.tables[progress.filled].get_or_init(|| table);
            progress.filled += 1;
        }
        self.tables[destination].get().expect("it has been filled")
    }

    /// By position: the routes to one destination that start there.
    fn starting_routes(&self) -> Vec<u32> {
        let mut routes = vec![0; self.positions()];
        (0..).zip(&self.sources).for_each(|(at, &nics)| routes[self.position(at, false) as usize] = nics);
        routes
    }

    /// The port that `table` takes at a position, and the position that it leads to.
    #[inline]
    fn step(&self, table: &Table, position: u32) -> (u32, u32) {
        let port = self.ports_of(position).start + u32::from(table[position as usize]);
        (port, self.after(position, self.ports[port as usize].to).expect("tables take allowed hops"))
    }

    /// Routes one more destination.
    fn route(&self, progress: &mut Progress, destination: usize) -> Table {
        let (mut table, mut peak) = self.least_used(progress, destination);
        if progress.moves > 0 && progress.peak > 0.0 && peak > HOT_SPOT * progress.peak {
            progress.moves -= 1;
            self.refine(progress, self.targets[destination], &mut table);
            let ports = progress.paths.positions.iter().map(|&(position, _)| self.step(&table, position).0);
            peak = ports.map(|port| progress.usage[port as usize]).fold(0.0, f64::max);
        }
        progress.peak = progress.peak.max(peak);
        table
    }

    /// Takes the least used paths to a destination, and counts their routes. Also gives the highest usage on them.
    fn least_used(&self, Progress { usage, paths, .. }: &mut Progress, destination: usize) -> (Table, f64) {
        self.search(paths, self.targets[destination]);
        let mut table: Table = vec![0; self.positions()].into();
        let mut costs = vec![0.0; self.positions()];
        for (position, steps) in (0..paths.positions.len()).map(|index| paths.get(index)) {
            let priced = |&(port, next): &(u32, u32)| (usage[port as usize] + costs[next as usize], port);
            let least = |best: (f64, u32), other: (f64, u32)| if other.0 < best.0 { other } else { best };
            let best = match self.regular(position, steps, destination) {
                Some(step) => priced(&step),
                None => steps.iter().map(priced).fold((f64::INFINITY, 0), least),
            };
            costs[position as usize] = best.0;
            table[position as usize] = (best.1 - self.ports_of(position).start) as u16;
        }
        let (mut routes, mut peak) = (self.starting_routes(), 0.0);
        for &(position, _) in paths.positions.iter().rev() {
            let ((port, next), count) = (self.step(&table, position), routes[position as usize]);
            usage[port as usize] += f64::from(count) * f64::from(self.ports[port as usize].slowness);
            routes[next as usize] += count;
            peak = usage[port as usize].max(peak);
        }
        (table, peak)
    }

    /// On a tree with a few parts missing, the step up that destination-mod-k takes. Where that is
    /// missing, each switch takes another one.
    fn regular(&self, position: u32, steps: &[(u32, u32)], destination: usize) -> Option<(u32, u32)> {
        let (tree, at) = (self.tree.as_ref()?, self.switch(position));
        let (own, place_after) = (tree[at], |step: &(u32, u32)| tree[self.switch(step.1)]);
        if place_after(&steps[0]).level < own.level {
            return None;
        }
        let key = destination as u32 / own.digit;
        let mut to_parent = steps.iter().filter(|step| place_after(step).among_parents == key % own.parents);
        let step = to_parent.nth((key / own.parents % own.cables) as usize);
        Some(*step.unwrap_or(&steps[(destination + at) % steps.len()]))
    }

    /// Moves the routes of a table, from the furthest switch inwards, wherever another path is less used.
    fn refine(&self, Progress { usage, paths, .. }: &mut Progress, target: u32, table: &mut Table) {
        self.search(paths, target);
        let slack = if self.tree.is_some() { REGULAR_SLACK * self.targets.len() as f64 } else { 0.0 };
        let mut routes = self.starting_routes();
        for (position, steps) in (0..paths.positions.len()).rev().map(|index| paths.get(index)) {
            let (count, mut best) = (routes[position as usize], self.step(table, position));
            if count > 0 && steps.len() > 1 {
                let onwards = |&(_, next): &(u32, u32)| {
                    (self.switch(next) != target as usize).then(|| self.step(table, next))
                };
                let path = |first| std::iter::successors(Some(first), onwards).map(|(port, _)| port as usize);
                let share = |port: usize| f64::from(count) * f64::from(self.ports[port].slowness);
                path(best).for_each(|port| usage[port] -= share(port));
                let cost = |first| path(first).map(|port| usage[port] + share(port)).sum::<f64>();
                let costs = chain([(cost(best) - slack, best)], steps.iter().map(|&step| (cost(step), step)));
                best = costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(best, |(_, step)| step);
                path(best).for_each(|port| usage[port] += share(port));
                table[position as usize] = (best.0 - self.ports_of(position).start) as u16;
            }
            routes[best.1 as usize] += count;
        }
    }

    /// Searches breadth first, backwards from `target`, unless `paths` lead there already.
    fn search(&self, paths: &mut ShortestPaths, target: u32) {
        const UNSEEN: u32 = u32::MAX;
        if paths.target.replace(target) == Some(target) {
            return;
        }
        paths.positions.clear();
        paths.steps.clear();
        let positions_at = |switch| self.position(switch, false)..self.position(switch, true) + 1;
        let (mut queue, mut done) = (Vec::from_iter(positions_at(target)), 0);
        let mut distances = vec![UNSEEN; self.positions()];
        queue.iter().for_each(|&position| distances[position as usize] = 0);
        while let Some(&position) = queue.get(done) {
            done += 1;
            let (distance, at) = (distances[position as usize], self.switch(position) as u32);
            for port in self.ports_of(position) {
                let neighbour = self.ports[port as usize].to;
                if let Some(next) = self.after(position, neighbour)
                    && distances[next as usize] < distance
                {
                    paths.steps.push((port, next));
                }
                for before in positions_at(neighbour) {
                    if distances[before as usize] == UNSEEN && self.after(before, at) == Some(position) {
                        distances[before as usize] = distance + 1;
                        queue.push(before);
                    }
                }
            }
            paths.longest = distance;
            paths.positions.extend((distance > 0).then_some((position, paths.steps.len() as u32)));
        }
    }
}
