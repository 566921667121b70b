//! Exact max-min fair rates, kept up to date by touching only what a change reaches.
//!
//! Every flow either runs at its own cap, or has a bottleneck: a full link on which no flow is
//! faster. That is the definition of max-min fairness, so after a change the solver [repairs](repair)
//! links until it holds again. This file has the state, and adds and removes flows.
//!
//! The solver knows neither time nor bytes. Its user calls [`Solver::insert`] and [`Solver::remove`],
//! then [`Solver::solve`], and reads the new rates with [`Solver::take_bundle_changes`] and
//! [`Solver::take_flow_changes`]. The other public methods answer questions or prefetch.
//!
//! A flow may have a [weight](weights) on each link. It then loads the link with its rate times that.

mod bundles;
mod prefetch;
mod repair;
mod weights;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use self::bundles::Bundles;
use self::weights::Weights;
use crate::network::sharing::links::LinkIndex;
use crate::network::sharing::lower;
use crate::prefetch::fetch_list;
use crate::slots::{NONE, grow_to};

/// Relative differences below this are rounding errors.
const ROUNDING: f64 = 1e-12;
/// Searching this many of a link's flows is cheaper than storing their positions.
const MAX_SEARCHED: usize = 32;

/// A link that has been used. It fills one cache line.
#[derive(Clone, Default)]
#[repr(align(64))]
struct Link {
    capacity: f64,
    /// The sum of its flows' rates.
    load: f64,
    /// The water level: the rate of the flows whose bottleneck it is.
    level: f64,
    /// The number of those flows.
    limited: u32,
    /// Its key in `Solver::repairs`, or 0.
    queued: f32,
    /// Its flows that are in no bundle.
    unbundled: SmallVec<[u32; 4]>,
    /// The number of its record in [`Bundles`], and so of its own bundle; or [`NONE`].
    bundle: u32,
    /// How often in a row it has changed the rate of many flows.
    large_changes: u8,
    /// Whether it is listed in `Solver::dirty`.
    dirty: bool,
}

/// A flow. It fills one cache line too.
#[derive(Clone, Default)]
#[repr(align(64))]
struct Flow {
    /// Out of date while it is bundled.
    rate: f64,
    cap: f64,
    /// The link that limits it, or [`NONE`] if it runs at its cap.
    bottleneck: u32,
    /// Whether it is in the bundle of that link.
    bundled: bool,
    changed: bool,
    /// Its links; while it is bundled, its bundle's shares of them.
    route: SmallVec<[u32; 8]>,
}

/// Where a flow's rate comes from.
#[derive(Clone, Copy)]
pub enum RateSource {
    /// It has this rate of its own.
    Own(f64),
    /// It has whatever rate this bundle of flows has.
    Bundle(u32),
}

#[derive(Default)]
pub struct Solver<'a> {
    pub index: LinkIndex<'a>,
    prefetches: bool,
    links: Vec<Link>,
    flows: Vec<Flow>,
    weights: Option<Weights>,
    /// By flow and hop: its position in a share, or among a link's unbundled flows if that is
    /// beyond [`MAX_SEARCHED`].
    positions: Vec<Vec<u32>>,
    bundles: Bundles,
    /// Links whose load has changed and that may need repair.
    dirty: Vec<u32>,
    /// Links to repair, lowest rate first. The high half of an entry has the bits of a positive
    /// `f32`, which sort like its value, and the low half has the link.
    repairs: BinaryHeap<Reverse<u64>>,
    /// Flows whose rate may have changed since the changes were last taken.
    changed: Vec<u32>,
    /// Scratch space: rates that a link's flows are allowed elsewhere, each with a number of flows.
    demands: Vec<(f64, f64)>,
    visits: u64,
    /// Scratch space: the links that are being prefetched.
    upcoming_links: Vec<u32>,
}

impl Link {
    fn is_overloaded(&self) -> bool {
        self.load > self.capacity * (1.0 + ROUNDING)
    }

    /// Whether it has few flows and has met no bundle, so that its list of flows is all that has to be kept.
    #[inline(always)]
    fn is_simple(&self) -> bool {
        self.bundle == NONE && self.unbundled.len() < MAX_SEARCHED
    }

    /// A link that `is_empty` also drops the rounding errors that its load has gathered.
    #[inline(always)]
    fn take_load(&mut self, id: u32, rate: f64, is_empty: bool, dirty: &mut Vec<u32>) {
        self.add_load(id, if is_empty { -self.load } else { -rate }, dirty);
    }

    /// Adds to the load, and lists the link as dirty if it may now need repair.
    #[inline]
    fn add_load(&mut self, id: u32, rate: f64, dirty: &mut Vec<u32>) {
        self.load += rate;
        if !self.dirty && (self.limited > 0 || self.is_overloaded()) {
            self.dirty = true;
            dirty.push(id);
            fetch_list(&self.unbundled);
        }
    }
}

impl<'a> Solver<'a> {
    pub fn new(index: LinkIndex<'a>, prefetches: bool) -> Self {
        Solver { index, prefetches, ..Solver::default() }
    }

    /// A measure of its work so far: the number of flows and bundles that repairs have gone over.
    pub fn visits(&self) -> u64 {
        self.visits
    }

    #[inline]
    fn flows_on(&self, at: u32) -> u32 {
        let link = &self.links[at as usize];
        link.unbundled.len() as u32 + self.bundles.crossing_flows(link.bundle)
    }

    /// Adds a flow at the rate that it would have alone.
    #[inline]
    pub fn insert(&mut self, id: u32, mut cap: f64, numbers: &[u32], weights: &[f32]) {
        let Solver { index, links, flows, .. } = self;
        let mut route = std::mem::take(&mut grow_to(flows, id as usize).route);
        let mut add = |capacity| links.push(Link { capacity, bundle: NONE, ..Link::default() });
        route.extend(numbers.iter().map(|&number| index.get_or_add(number, &mut add).unwrap_or(NONE)));
        let (mut narrowest, mut has_unlimited) = (f64::INFINITY, false);
        for &at in &route {
            match links.get(at as usize) {
                Some(link) => narrowest = lower(narrowest, link.capacity),
                None => has_unlimited = true,
            }
        }
        let is_weighted = !weights.is_empty() || self.weights.is_some();
        if is_weighted {
            narrowest = self.set_weights(id, &route, weights);
        }
        if has_unlimited {
            route.retain(|at| *at != NONE);
        }
        cap = lower(cap, narrowest);
        for (hop, &at) in route.iter().enumerate() {
            let link = &mut self.links[at as usize];
            if link.is_simple() && !is_weighted {
                link.unbundled.push(id);
                link.add_load(at, cap, &mut self.dirty);
            } else {
                self.attach(at, id, hop);
                let load = cap * self.weight_of(id, hop);
                self.links[at as usize].add_load(at, load, &mut self.dirty);
            }
        }
        self.flows[id as usize] =
            Flow { rate: cap, cap, bottleneck: NONE, bundled: false, changed: true, route };
        self.changed.push(id);
    }

    /// Returns a flow's cap and weights, and sets `numbers` to its links.
    pub fn describe(&self, id: u32, numbers: &mut Vec<u32>) -> (f64, &[f32]) {
        let Flow { cap, bundled, ref route, .. } = self.flows[id as usize];
        numbers.clear();
        numbers.extend(
            route
                .iter()
                .map(|&entry| self.index.number(if bundled { self.bundles.link_of(entry) } else { entry })),
        );
        (cap, self.weights.as_ref().map_or(&[], |weights| &weights.of_flow[id as usize]))
    }

    fn position(&self, id: u32, hop: usize) -> usize {
        self.positions[id as usize][hop] as usize
    }

    #[inline(never)]
    fn set_position(&mut self, id: u32, hop: usize, position: usize) {
        *grow_to(grow_to(&mut self.positions, id as usize), hop) = position as u32;
    }

    /// Lists a flow among a link's unbundled flows.
    #[inline(never)]
    fn attach(&mut self, at: u32, id: u32, hop: usize) {
        let link = &mut self.links[at as usize];
        let (position, has_bundles) = (link.unbundled.len(), link.bundle != NONE);
        link.unbundled.push(id);
        if let Some(weights) = &mut self.weights {
            weights.attach(at, id, hop);
        }
        if has_bundles {
            self.track_load(at);
        }
        if position >= MAX_SEARCHED {
            self.set_position(id, hop, position);
        }
    }

    #[inline(never)]
    fn detach(&mut self, at: u32, id: u32, hop: usize) {
        let near = self.links[at as usize].unbundled.iter().take(MAX_SEARCHED).position(|&other| other == id);
        let position = near.unwrap_or_else(|| self.position(id, hop));
        let unbundled = &mut self.links[at as usize].unbundled;
        unbundled.swap_remove(position);
        if let Some(weights) = &mut self.weights {
            weights.detach(at, position);
        }
        if near.is_none()
            && let Some(&moved) = unbundled.get(position)
        {
            let hop = self.flows[moved as usize].route.iter().take_while(|&&link| link != at).count();
            self.set_position(moved, hop, position);
            self.prefetch_last_unbundled(at);
        }
    }

    pub fn remove(&mut self, id: u32) {
        if self.flows[id as usize].bundled {
            self.unbundle(id);
        }
        let flow = &mut self.flows[id as usize];
        flow.changed = false;
        let Flow { rate, bottleneck, .. } = *flow;
        if bottleneck != NONE {
            self.links[bottleneck as usize].limited -= 1;
        }
        let mut route = std::mem::take(&mut self.flows[id as usize].route);
        let is_weighted = self.weights.is_some();
        for (hop, &at) in route.iter().enumerate().rev() {
            let link = &mut self.links[at as usize];
            if link.is_simple() && !is_weighted {
                let left = link.unbundled.len() - 1;
                let (others, last) = link.unbundled.split_at_mut(left);
                others.iter_mut().find(|other| **other == id).into_iter().for_each(|entry| *entry = last[0]);
                link.unbundled.truncate(left);
                link.take_load(at, rate, left == 0, &mut self.dirty);
            } else {
                self.detach(at, id, hop);
                let (load, is_empty) = (rate * self.weight_of(id, hop), self.flows_on(at) == 0);
                self.links[at as usize].take_load(at, load, is_empty, &mut self.dirty);
            }
        }
        route.clear();
        self.flows[id as usize].route = route;
    }

    /// Whether there is anything to solve, or any change to take.
    #[inline]
    pub fn has_changed(&self) -> bool {
        !(self.dirty.is_empty() && self.changed.is_empty())
    }

    /// Reports each flow that is new or whose rate may have changed, with the number of its
    /// bottleneck or [`NONE`]. A flow is not reported when only the rate of its bundle has changed.
    #[inline]
    pub fn take_flow_changes(
        &mut self,
        with_bottlenecks: bool,
        mut report: impl FnMut(u32, RateSource, u32),
    ) {
        for id in self.changed.drain(..) {
            let Flow { rate, bottleneck, bundled, ref mut changed, .. } = self.flows[id as usize];
            if std::mem::take(changed) {
                let source = match bundled {
                    true => RateSource::Bundle(self.links[bottleneck as usize].bundle),
                    false => RateSource::Own(rate),
                };
                report(id, source, if with_bottlenecks { self.index.number(bottleneck) } else { NONE });
            }
        }
    }

    #[inline]
    fn note_change(&mut self, id: u32) {
        if !std::mem::replace(&mut self.flows[id as usize].changed, true) {
            self.changed.push(id);
        }
    }
}
