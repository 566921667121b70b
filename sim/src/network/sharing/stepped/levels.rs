//! Approximate max-min rates by iteration.
//!
//! Each link has a *level*, the highest rate that it allows a flow, and a flow takes the lowest level
//! on its route. A *sweep* adds up the loads that follow, and then moves each level to where its link
//! would be just full. Starting from the last levels, a few sweeps are enough.

use fixedbitset::FixedBitSet;

use super::groups::{Groups, Route};
use super::per_picosecond;
use crate::network::sharing::links::LinkIndex;
use crate::network::sharing::{Capacities, higher, lower};
use crate::prefetch::fetch_at;
use crate::slots::NONE;

/// A link limits the flows that run at this share of its level or more.
const NEAR_LEVEL: f32 = 0.97;
/// The sweeps for one step at most. The next step goes on from the levels that they reach.
const MOST_SWEEPS: u32 = 12;

#[derive(Clone, Copy)]
struct Link {
    /// The sum of its flows' weights.
    weight: f64,
    capacity: f32,
    /// Its level times its weight, at the last sweep. Between sweeps the level follows the weight.
    supply: f32,
    /// The load of its settled flows, and the rate of the fastest of them.
    settled_load: f32,
    settled_rate: f32,
}

impl Link {
    fn idle(capacity: f32) -> Link {
        Link { weight: 0.0, capacity, supply: capacity, settled_load: 0.0, settled_rate: 0.0 }
    }

    fn expected_level(&self) -> f32 {
        self.supply / self.weight as f32
    }

    /// The level at which it would be full, if only the flows that it limits changed their rate.
    #[inline]
    fn next_level(&self, Tally { load, fastest, limited }: Tally) -> f32 {
        let (slack, weight) = ((f64::from(self.capacity) - load) as f32, self.weight as f32);
        // If it limits none, its fastest flow could have all the slack, and an overload slows all down alike.
        let limits_none = one_if(limited == 0.0);
        let level = match slack * limits_none < 0.0 {
            true => fastest * self.capacity / load as f32,
            false => fastest + slack / (limited + limits_none),
        };
        higher(self.capacity / weight, level)
    }

    /// Its settled flows as one flow, which gives way when the level falls below its rate.
    #[inline]
    fn settled_tally(&self, level: f32) -> Tally {
        let mut tally = Tally::default();
        if self.settled_load > 0.0 {
            tally.add(self.settled_rate.min(level), self.settled_load / self.settled_rate, level);
        }
        tally
    }
}

/// What a sweep adds up for a link.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
struct Tally {
    load: f64,
    /// The rate of its fastest flow, and the weight of the flows that it limits.
    fastest: f32,
    limited: f32,
}

impl Tally {
    #[inline(always)]
    fn add(&mut self, rate: f32, weight: f32, level: f32) {
        self.load += f64::from(rate * weight);
        self.fastest = higher(self.fastest, rate);
        self.limited += if rate >= NEAR_LEVEL * level { weight } else { 0.0 };
    }
}

/// Which flows a step solves for.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    All,
    /// Only the recent ones. The settled flows are a load on their links.
    Recent,
}

/// The links, by index. What a sweep touches for each hop is stored apart, to fit the processor's cache.
pub struct Levels<'a> {
    pub index: LinkIndex<'a>,
    links: Vec<Link>,
    levels: Vec<f32>,
    tallies: Vec<Tally>,
    /// Scratch space: the links of the flows that are being solved for, as a set and as a list.
    is_swept: FixedBitSet,
    swept: Vec<u32>,
}

impl<'a> Levels<'a> {
    pub fn new(capacities: Capacities<'a>) -> Self {
        let (links, levels, tallies, is_swept, swept) = Default::default();
        Levels { index: LinkIndex::new(capacities), links, levels, tallies, is_swept, swept }
    }

    /// Puts a flow on a link. Returns the link's index and its capacity, unless it is unlimited.
    #[inline]
    pub fn join(&mut self, number: u32, weight: f32) -> Option<(u32, f32)> {
        let at = self
            .index
            .get_or_add(number, |capacity| self.links.push(Link::idle(per_picosecond(capacity))))?;
        let link = &mut self.links[at as usize];
        link.weight += f64::from(weight);
        Some((at, link.capacity))
    }

    /// Takes a flow off its links. `settled_rate` is 0 for a recent flow.
    #[inline]
    pub fn leave(&mut self, route: Route, settled_rate: f32) {
        route.for_each(|at, weight| {
            let link = &mut self.links[at];
            link.weight -= f64::from(weight);
            link.settled_load -= settled_rate * weight;
            if link.weight < 0.001 * f64::from(weight) {
                *link = Link::idle(link.capacity);
            }
        });
    }

    #[inline]
    pub fn prefetch(&self, route: Route) {
        route.links.iter().for_each(|&at| fetch_at(&self.links, at as usize));
    }

    #[inline]
    pub fn prefetch_numbers(&self, numbers: &[u32]) {
        numbers
            .iter()
            .filter_map(|&number| self.index.get(number))
            .for_each(|at| fetch_at(&self.links, at as usize));
    }

    /// The rate to expect for a flow that has started since the last sweep.
    #[inline]
    pub fn expected_rate(&self, route: Route, cap: f32) -> f32 {
        route.links.iter().map(|&at| self.links[at as usize].expected_level()).fold(cap, lower)
    }

    /// The number of the link with the lowest level on a route; [`NONE`] if it has no links.
    pub fn tightest(&self, route: Route) -> u32 {
        let lowest = |(lowest, tightest), &at: &u32| match self.links[at as usize].expected_level() {
            level if level < lowest => (level, at),
            _ => (lowest, tightest),
        };
        self.index.number(route.links.iter().fold((f32::INFINITY, NONE), lowest).1)
    }

    /// Sweeps until the links that limit flows are within `accuracy` of their capacity on average, and
    /// sets the rates of `groups`. Returns the number of sweeps.
    pub fn solve(&mut self, groups: &mut Groups, scope: Scope, accuracy: f32) -> u32 {
        self.begin(groups, scope);
        let mut sweeps = 0;
        loop {
            self.add_loads(groups);
            sweeps += 1;
            if self.move_levels(scope) <= accuracy || sweeps == MOST_SWEEPS {
                break;
            }
        }
        groups.set_rates(|route, cap, _| lowest_level(&self.levels, route, cap));
        sweeps
    }

    /// Lists the links to sweep, and gives them their first levels.
    fn begin(&mut self, groups: &Groups, scope: Scope) {
        self.levels.resize(self.links.len(), 0.0);
        self.tallies.resize(self.links.len(), Tally::default());
        self.is_swept.clear();
        self.is_swept.grow(self.links.len());
        if scope == Scope::All && groups.all_links().len() > self.links.len() {
            self.is_swept.insert_range(..);
        } else {
            groups.all_links().iter().for_each(|&at| self.is_swept.insert(at as usize));
        }
        self.swept.clear();
        for at in self.is_swept.ones() {
            let link = &self.links[at];
            if link.weight > 0.0 {
                self.levels[at] = link.expected_level();
                self.tallies[at] = if scope == Scope::Recent {
                    link.settled_tally(self.levels[at])
                } else {
                    Tally::default()
                };
                self.swept.push(at as u32);
            }
        }
    }

    fn add_loads(&mut self, groups: &mut Groups) {
        let (levels, tallies) = (&self.levels[..], &mut self.tallies[..self.levels.len()]);
        groups.set_rates(|route, cap, flows| {
            route.links.iter().for_each(|&at| fetch_at(tallies, at as usize));
            let rate = lowest_level(levels, route, cap);
            route.for_each(|at, weight| tallies[at].add(rate, weight * flows, levels[at]));
            rate
        });
    }

    /// Returns how far the loads were off, on average over the flows that links limit.
    fn move_levels(&mut self, scope: Scope) -> f32 {
        let (mut errors, mut flows) = (0.0, 0.0);
        for &at in &self.swept {
            let (link, tally) = (&mut self.links[at as usize], &mut self.tallies[at as usize]);
            let excess = tally.load as f32 / link.capacity - 1.0;
            let concerned = higher(tally.limited, one_if(excess > 0.0) * link.weight as f32);
            errors += f64::from(excess.abs() * concerned);
            flows += f64::from(concerned);
            let level = link.next_level(*tally);
            (self.levels[at as usize], link.supply) = (level, level * link.weight as f32);
            *tally = match scope {
                Scope::Recent => link.settled_tally(level),
                Scope::All => {
                    (link.settled_load, link.settled_rate) = (tally.load as f32, tally.fastest);
                    Tally::default()
                }
            };
        }
        (errors / flows.max(1.0)) as f32
    }
}

#[inline(always)]
fn lowest_level(levels: &[f32], route: Route, cap: f32) -> f32 {
    route.links.iter().map(|&at| levels[at as usize]).fold(cap, lower)
}

/// Multiplying by this takes the place of a branch that the processor could not predict.
#[inline(always)]
fn one_if(is_true: bool) -> f32 {
    u8::from(is_true).into()
}
