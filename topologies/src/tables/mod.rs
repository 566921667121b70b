//! Routing on any graph, from tables that are filled when a destination is first used.
//!
//! The switches are ranked by their distance from a root. An up/down route never turns from
//! falling (away from the root) to rising, so such routes cannot deadlock, but they may be long.
//! A shortest route that makes that turn is offered an up/down escape on a class of its own from
//! then on. [`Spread`] says how routes are shared among equally short paths.

mod balance;
mod repair;
mod shape;
mod uneven;

use std::sync::{Mutex, PoisonError};

use hopsim_sim::fabric::Fabric;
use hopsim_sim::random::{below, mix};
use hopsim_sim::routing::{Draw, Hop, Hops, Load, RouteState, Routing, RoutingInfo};
use hopsim_sim::{ChannelId, NicId, SwitchId};

use crate::graph::Graph;
use crate::router::{Chance, Router, walk_preferred};
use balance::Balanced;
pub(crate) use repair::Repaired;
use uneven::UnevenTree;

/// The most memory for each of the two kinds of table. Past it, tables replace one another.
const CACHE_BYTES: usize = 512 << 20;

/// Tables of one length, by destination switch.
struct Cache<T>(Vec<Mutex<(u32, Vec<T>)>>);

impl<T> Cache<T> {
    fn new(switches: usize, length: usize) -> Cache<T> {
        let slots = (CACHE_BYTES / size_of::<T>() / length.max(1)).min(switches);
        Cache((0..slots).map(|_| Mutex::new((u32::MAX, Vec::new()))).collect())
    }

    fn with<R>(&self, target: u32, fill: impl FnOnce() -> Vec<T>, read: impl FnOnce(&mut [T]) -> R) -> R {
        let mut slot = self.0[target as usize % self.0.len()].lock().unwrap_or_else(PoisonError::into_inner);
        if slot.0 != target {
            *slot = (target, fill());
        }
        read(&mut slot.1)
    }
}

/// Where a packet stands on its route. A state is this, shifted, over what is left of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    ShortestRising,
    ShortestFalling,
    /// On a shortest route, in need of an escape.
    Loose,
    Rising,
    Falling,
}

impl Phase {
    fn with(self, key: u32) -> RouteState {
        (self as u64) << 32 | u64::from(key)
    }

    fn of(state: RouteState) -> Phase {
        use Phase::*;
        [ShortestRising, ShortestFalling, Loose, Rising, Falling][(state >> 32) as usize]
    }
}

/// Which neighbours of one switch are nearer to a target.
#[derive(Clone, Copy)]
struct Nearer<'a> {
    /// Neighbours' distances differ by at most one, so they are kept modulo 3, four to a byte.
    distances: &'a [u8],
    wanted: u8,
}

impl Nearer<'_> {
    fn of(at: u32, distances: &[u8]) -> Nearer<'_> {
        Nearer { distances, wanted: (Nearer::distance(distances, at) + 2) % 3 }
    }

    #[inline]
    fn distance(distances: &[u8], switch: u32) -> u8 {
        distances[switch as usize / 4] >> (switch % 4 * 2) & 3
    }

    #[inline]
    fn holds(self, neighbour: u32) -> bool {
        Nearer::distance(self.distances, neighbour) == self.wanted
    }
}

/// The hops left where there is no route, and where they have not been worked out.
const NO_ROUTE: u32 = u32::MAX - 1;
const UNKNOWN: u32 = u32::MAX;

/// How a switch chooses among equally short paths.
enum Spread {
    /// By the digits of the destination's key, as destination-mod-k does. That is best on a whole fat-tree.
    ByDigits,
    /// Also by the source's subtree, on a whole fat-tree whose uplinks do not divide its hosts. A key then
    /// holds the parallel cables that the route has climbed, as digits.
    BySubtrees(UnevenTree),
    /// By counting the routes on each channel.
    Balanced(Box<Balanced>),
    /// By a hash of the switch and the destination, on a graph that is too large to count its routes.
    Hashed,
}

pub(crate) struct Tables {
    graph: Graph,
    spread: Spread,
    /// By switch: its place in the graph's order.
    ranks: Vec<u32>,
    /// By NIC: a number that is consecutive among the NICs of a switch.
    keys: Vec<u32>,
    /// The class of up/down routes. If 0, no other routes are used.
    up_down_class: u8,
    distances: Cache<u8>,
    /// The hops left on an up/down route while it may still rise, if asked for yet, and once it falls.
    up_down: Cache<[u32; 2]>,
}

impl Tables {
    /// Tables for all the routes of a network. `fabric` gives the rates of the graph's channels.
    pub fn balanced(graph: Graph, fabric: &Fabric, up_down_class: u8) -> Tables {
        let levels = graph.levels();
        let is_layered = shape::is_layered(&graph, &levels);
        let whole_tree = is_layered.then(|| shape::whole_tree(&graph, fabric, &levels)).flatten();
        let mut places: Vec<_> = (0..graph.switches()).collect();
        (0..)
            .zip(whole_tree.iter().flat_map(|tree| &tree.order))
            .for_each(|(place, &switch)| places[switch as usize] = place);
        // A switch's first NICs come before its second ones, so that their routes are spread whether
        // one NIC of each node is in use or all. Dead NICs come last.
        let mut nics: Vec<_> = (0..graph.nics()).map(NicId).collect();
        nics.sort_by_cached_key(|&nic| {
            let place = graph.home(nic).map_or(u32::MAX, |home| places[home as usize]);
            (place, nic.0 - fabric.nics_of(fabric.node_of(nic)).start)
        });
        let mut tables = Tables::keyed(graph, &nics, up_down_class);
        if let Some(tree) = &whole_tree {
            tables.spread =
                UnevenTree::new(&tables.graph, &levels, tree).map_or(Spread::ByDigits, Spread::BySubtrees);
        } else {
            let targets = nics.iter().filter_map(|&nic| tables.graph.home(nic)).collect();
            let ranks = if up_down_class == 0 { &tables.ranks[..] } else { &[] };
            let tree = is_layered.then(|| shape::nearly_whole_tree(&tables.graph, fabric, &levels)).flatten();
            tables.spread = match Balanced::new(&tables.graph, fabric, targets, ranks, tree) {
                Some(balanced) => Spread::Balanced(Box::new(balanced)),
                None if is_layered => Spread::ByDigits,
                None => Spread::Hashed,
            };
        }
        tables
    }

    /// Tables for the few routes that another routing cannot take.
    fn for_detours(graph: Graph, up_down_class: u8) -> Tables {
        let mut nics: Vec<_> = (0..graph.nics()).map(NicId).collect();
        nics.sort_by_key(|&nic| graph.home(nic));
        Tables::keyed(graph, &nics, up_down_class)
    }

    /// A NIC's key is its place in `nics`.
    fn keyed(graph: Graph, nics: &[NicId], up_down_class: u8) -> Tables {
        let switches = graph.switches() as usize;
        let mut ranks = vec![0; switches];
        (0..).zip(&graph.order).for_each(|(rank, &switch)| ranks[switch as usize] = rank);
        let mut keys = vec![0; nics.len()];
        (0..).zip(nics).for_each(|(key, nic)| keys[nic.index()] = key);
        Tables {
            graph,
            spread: Spread::ByDigits,
            ranks,
            keys,
            up_down_class,
            distances: Cache::new(switches, switches.div_ceil(4)),
            up_down: Cache::new(switches, switches),
        }
    }

    fn with_nearer<R>(&self, at: u32, target: u32, read: impl FnOnce(Nearer) -> R) -> R {
        self.distances.with(
            target,
            || self.fill_distances(target),
            |distances| read(Nearer::of(at, distances)),
        )
    }

    fn fill_distances(&self, target: u32) -> Vec<u8> {
        const UNSEEN: u8 = 3;
        let mut distances = vec![UNSEEN; self.ranks.len()];
        distances[target as usize] = 0;
        self.graph.spread(vec![target], |from, to| {
            let new = distances[to] == UNSEEN;
            if new {
                distances[to] = (distances[from] + 1) % 3;
            }
            new
        });
        distances.chunks(4).map(|four| four.iter().rfold(0, |byte, distance| byte << 2 | distance)).collect()
    }

    fn rises(&self, from: u32, to: u32) -> bool {
        self.ranks[to as usize] < self.ranks[from as usize]
    }

    fn fill_falling(&self, target: u32) -> Vec<[u32; 2]> {
        let mut left = vec![[UNKNOWN, NO_ROUTE]; self.ranks.len()];
        left[target as usize][1] = 0;
        self.graph.spread(vec![target], |from, to| {
            let new = left[to][1] == NO_ROUTE && self.ranks[to] < self.ranks[from];
            if new {
                left[to][1] = left[from][1] + 1;
            }
            new
        });
        left
    }

    /// Works out `at` and the switches above it, which on a large torus are a small part of all.
    fn fill_rising(&self, at: u32, left: &mut [[u32; 2]]) {
        let mut stack = vec![at];
        while let Some(&at) = stack.last() {
            let (waiting, mut least) = (stack.len(), left[at as usize][1]);
            for above in self.graph.neighbours(at).iter().filter(|next| self.rises(at, next.switch)) {
                match left[above.switch as usize][0] {
                    UNKNOWN => stack.push(above.switch),
                    hops => least = least.min(hops + 1),
                }
            }
            if stack.len() == waiting {
                left[at as usize][0] = least;
                stack.pop();
            }
        }
    }

    /// The neighbour that `key` picks among those that are `good`, its channel, and the rest of the key.
    fn pick(&self, at: u32, to: NicId, key: u32, good: impl Fn(u32) -> bool) -> (u32, ChannelId, u32) {
        let choices = || self.graph.neighbours(at).iter().filter(|next| good(next.switch));
        let count = choices().count() as u32;
        if matches!(self.spread, Spread::Hashed) {
            let bits = mix(to.0.into(), at.into());
            let next = choices().nth(below(bits, count) as usize).expect("it is below the count");
            return (next.switch, self.graph.channel(next, bits as u32), key);
        }
        if let (Spread::BySubtrees(tree), Some(leaf)) = (&self.spread, self.graph.home(to)) {
            let first = choices().next().expect("there is a route");
            if !tree.climbs(at, first.switch) {
                return (first.switch, self.graph.channel(first, key), key / first.cables);
            }
            let uplink = tree.uplink(at, leaf, self.keys[to.index()], key);
            let next = choices().nth((uplink % count) as usize).expect("it is below the count");
            let before = if self.graph.nics_on[at as usize] > 0 { 0 } else { key };
            let taken = before.wrapping_mul(next.cables).wrapping_add(uplink / count);
            return (next.switch, self.graph.channel(next, taken), taken);
        }
        let (next, rest) =
            (choices().nth((key % count) as usize).expect("it is below the count"), key / count);
        // The key may be used up by the last hop, whose parallel cables still have to share the NICs.
        let cable = match self.graph.home(to) == Some(next.switch) {
            true => self.keys[to.index()] / self.graph.neighbours(next.switch).len() as u32,
            false => rest,
        };
        (next.switch, self.graph.channel(next, cable), rest)
    }

    /// As [`pick`](Self::pick), from the balanced tables if there are any.
    #[inline]
    fn look_up(&self, at: u32, to: NicId, falling: bool) -> Option<(u32, ChannelId, u32)> {
        let Spread::Balanced(balanced) = &self.spread else { return None };
        let key = self.keys[to.index()];
        let (next, channel) = balanced.next(at, falling, key);
        Some((next, channel, key))
    }

    fn up_down_hop(&self, at: u32, to: NicId, target: u32, falling: bool, key: u32) -> Hop {
        let choose = |left: &mut [[u32; 2]]| {
            if !falling && left[at as usize][0] == UNKNOWN {
                self.fill_rising(at, left);
            }
            let wanted = left[at as usize][usize::from(falling)] - 1;
            self.pick(at, to, key, |next| match self.rises(at, next) {
                true => !falling && left[next as usize][0] == wanted,
                false => left[next as usize][1] == wanted,
            })
        };
        let balanced = if self.up_down_class == 0 { self.look_up(at, to, falling) } else { None };
        let (next, channel, key) =
            balanced.unwrap_or_else(|| self.up_down.with(target, || self.fill_falling(target), choose));
        let phase = if self.rises(at, next) { Phase::Rising } else { Phase::Falling };
        Hop::new(channel, self.up_down_class, phase.with(key))
    }

    fn escape(&self, at: u32, to: NicId, target: u32) -> Hop {
        Hop { escape: true, ..self.up_down_hop(at, to, target, false, self.keys[to.index()]) }
    }

    /// The destination's switch, or `None` with the way out appended if that is `at`.
    fn target(&self, at: SwitchId, to: NicId, hops: &mut Hops) -> Option<u32> {
        let target = self.graph.home(to)?;
        if target == at.0 {
            hops.push(Hop::new(ChannelId(self.graph.nics() + to.0), 0, 0));
        }
        (target != at.0).then_some(target)
    }

    fn route(&self, at: SwitchId, to: NicId, state: RouteState, escapes: bool, hops: &mut Hops) {
        let Some(target) = self.target(at, to, hops) else { return };
        let (at, phase, key) = (at.0, Phase::of(state), state as u32);
        if matches!(phase, Phase::Rising | Phase::Falling) {
            return hops.push(self.up_down_hop(at, to, target, phase == Phase::Falling, key));
        }
        let (next, channel, key) = self.look_up(at, to, false).unwrap_or_else(|| {
            self.with_nearer(at, target, |nearer| self.pick(at, to, key, |next| nearer.holds(next)))
        });
        let phase = match (phase, self.rises(at, next)) {
            (Phase::ShortestRising, true) => Phase::ShortestRising,
            (Phase::ShortestRising | Phase::ShortestFalling, false) => Phase::ShortestFalling,
            _ => Phase::Loose,
        };
        hops.push(Hop::new(channel, 0, phase.with(key)));
        if escapes && phase == Phase::Loose {
            hops.push(self.escape(at, to, target));
        }
    }
}

impl Router for Tables {
    fn begin(&self, from: NicId, to: NicId, _: &mut Chance, _: Load) -> Option<RouteState> {
        let phase = if self.up_down_class == 0 { Phase::Rising } else { Phase::ShortestRising };
        self.graph.joins(from, to).then(|| phase.with(self.keys[to.index()]))
    }

    fn preferred(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops) {
        self.route(at, to, state, false, hops);
    }
}

impl Routing for Tables {
    fn info(&self) -> RoutingInfo {
        let escapes = self.up_down_class != 0;
        RoutingInfo {
            name: if escapes { "shortest-path" } else { "up-down" },
            classes: self.up_down_class + 1,
            bubble: false,
            spreads_packets: escapes,
            as_flow: escapes.then_some("the same shortest path, never the escape"),
            random: None,
        }
    }

    fn start(&self, from: NicId, to: NicId, draw: Draw, load: Load) -> Option<RouteState> {
        self.begin(from, to, &mut Chance::drawn(draw), load)
    }

    fn next(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops) {
        self.route(at, to, state, true, hops);
    }

    fn walk(
        &self,
        fabric: &Fabric,
        from: NicId,
        to: NicId,
        draw: Draw,
        load: Load,
        path: &mut Vec<ChannelId>,
    ) -> bool {
        walk_preferred(self, fabric, [from, to], draw, load, path)
    }
}
