//! Flows with the same route and cap have the same rate, so the solver treats them as one group.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use crate::Time;
use crate::memory::{move_all, truncate};
use crate::slots::NONE;

/// How many new groups are remembered, for later flows to join. A flow that finds none starts another.
const REMEMBERED: usize = 1 << 16;

/// The indices of a flow's links, and its weight on each. Without weights, all are 1.
#[derive(Clone, Copy, PartialEq)]
pub struct Route<'r> {
    pub links: &'r [u32],
    pub weights: &'r [f32],
}

impl Route<'_> {
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(usize, f32)) {
        match self.weights {
            [] => self.links.iter().for_each(|&at| visit(at as usize, 1.0)),
            weights => self.links.iter().zip(weights).for_each(|(&at, &weight)| visit(at as usize, weight)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Group {
    /// Where its route starts in the lists of [`Groups`], and its length.
    start: usize,
    hops: u32,
    /// Its flows that have not finished.
    pub flows: u32,
    pub cap: f32,
    /// The rate of each of its flows; 0 until it has one.
    pub rate: f32,
    /// That rate before the present step.
    pub earlier_rate: f32,
    /// The link that limits it, or [`NONE`]. Kept only if bottlenecks are to be found.
    pub bottleneck: u32,
    pub latency: Time,
}

impl Group {
    fn span(&self) -> Range<usize> {
        self.start..self.start + self.hops as usize
    }
}

#[derive(Default)]
pub struct Groups {
    pub list: Vec<Group>,
    /// All routes, one after the other. `weights` is empty until a route has some.
    links: Vec<u32>,
    weights: Vec<f32>,
    /// The groups in `list` that have no flows left.
    empty: usize,
    /// By the low bits of a route's hash: its high bits, and the group that was last started for it.
    remembered: Vec<(u32, u32)>,
}

impl Groups {
    #[inline(always)]
    pub fn route(&self, group: &Group) -> Route<'_> {
        Route { links: &self.links[group.span()], weights: self.weights.get(group.span()).unwrap_or(&[]) }
    }

    /// The links of all routes, some of empty groups among them.
    pub fn all_links(&self) -> &[u32] {
        &self.links
    }

    /// Adds a flow, and returns its group.
    #[inline]
    pub fn join(&mut self, route: Route, cap: f32, latency: Time) -> u32 {
        let hash = FxBuildHasher.hash_one(route.links);
        if self.remembered.is_empty() {
            self.remembered = vec![(0, 0); REMEMBERED];
        }
        let (slot, check) = (hash as usize % REMEMBERED, (hash >> 32) as u32);
        let (known, number) = self.remembered[slot];
        if known == check
            && let Some(group) = self.list.get(number as usize)
            && group.flows > 0
            && (group.cap, group.latency) == (cap, latency)
            && self.route(group) == route
        {
            self.list[number as usize].flows += 1;
            return number;
        }
        let (start, hops, number) = (self.links.len(), route.links.len() as u32, self.list.len() as u32);
        self.remembered[slot] = (check, number);
        self.list.push(Group {
            start,
            hops,
            flows: 1,
            cap,
            rate: 0.0,
            earlier_rate: 0.0,
            bottleneck: NONE,
            latency,
        });
        self.push_routes(route);
        number
    }

    #[inline]
    fn push_routes(&mut self, Route { links, weights }: Route) {
        if !(weights.is_empty() && self.weights.is_empty()) {
            self.weights.resize(self.links.len(), 1.0);
            self.weights.extend_from_slice(weights);
            self.weights.resize(self.links.len() + links.len(), 1.0);
        }
        self.links.extend_from_slice(links);
    }

    /// Takes a flow out of its group.
    #[inline]
    pub fn leave(&mut self, number: u32) -> Group {
        let group = &mut self.list[number as usize];
        group.flows -= 1;
        self.empty += usize::from(group.flows == 0);
        *group
    }

    /// Moves all groups of `other` to the end of the list.
    pub fn take_from(&mut self, other: &mut Groups) {
        let offset = self.links.len();
        other.list.iter_mut().for_each(|group| group.start += offset);
        if !(self.weights.is_empty() && other.weights.is_empty()) {
            self.weights.resize(self.links.len(), 1.0);
            other.weights.resize(other.links.len(), 1.0);
        }
        move_all(&mut other.list, &mut self.list);
        move_all(&mut other.links, &mut self.links);
        move_all(&mut other.weights, &mut self.weights);
        self.empty += std::mem::take(&mut other.empty);
    }

    pub fn clear(&mut self) {
        self.keep_first(0, 0);
    }

    /// Drops all but so many groups, none of which is empty, and the `hops` of their routes.
    fn keep_first(&mut self, groups: usize, hops: usize) {
        truncate(&mut self.list, groups);
        truncate(&mut self.links, hops);
        truncate(&mut self.weights, hops);
        self.empty = 0;
    }

    /// Drops the empty groups. `renumbered` becomes the new number of each other group.
    pub fn compact(&mut self, renumbered: &mut Vec<u32>) {
        let Groups { list, links, weights, .. } = self;
        let (mut kept, mut end) = (0, 0);
        renumbered.clear();
        for number in 0..list.len() {
            renumbered.push(kept as u32);
            let group = list[number];
            if group.flows > 0 {
                links.copy_within(group.span(), end);
                if !weights.is_empty() {
                    weights.copy_within(group.span(), end);
                }
                list[kept] = Group { start: end, ..group };
                (kept, end) = (kept + 1, end + group.hops as usize);
            }
        }
        self.keep_first(kept, end);
    }

    pub fn has_many_empty(&self) -> bool {
        4 * self.empty > self.list.len()
    }

    /// Gives each group that has flows the rate that `rate_of` finds from its route, cap and flows.
    #[inline(always)]
    pub fn set_rates(&mut self, mut rate_of: impl FnMut(Route, f32, f32) -> f32) {
        for number in 0..self.list.len() {
            let group = &self.list[number];
            if group.flows > 0 {
                self.list[number].rate = rate_of(self.route(group), group.cap, group.flows as f32);
            }
        }
    }
}
