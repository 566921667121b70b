//! Exact max-min rates, kept up to date by touching only what a change reaches.
//!
//! Every flow either runs at its own cap or is owned by a full link on which no flow is faster.
//! That is the definition of max-min fairness, so the solver repairs links until it holds again.
//! It takes them from the lowest rate upwards, as progressive filling would.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::bundles::Bundles;
use crate::read_ahead::{fetch, fetch_list};
use crate::slots::NONE;

/// Relative differences below this are rounding.
const ROUNDING: f64 = 1e-12;
/// A link bundles its flows once it has changed the rate of so many, so often.
const BUNDLE_FROM: u32 = 24;
const BUNDLE_AFTER: u8 = 3;
/// Searching so many of a link's flows is cheaper than keeping their positions.
const SEARCHED: usize = 32;

/// One cache line.
#[derive(Clone, Default)]
#[repr(align(64))]
pub struct Link {
    pub capacity: f64,
    /// The sum of its flows' rates.
    pub load: f64,
    /// The rate of the flows that it owns.
    level: f64,
    /// Its key in the heap of links to repair, or 0.
    queued: f32,
    pub owned: u32,
    /// Its flows that are in no bundle.
    pub singles: SmallVec<[u32; 4]>,
    /// Its entry in [`Bundles`], or [`NONE`].
    pub crowd: u32,
    large_changes: u8,
    touched: bool,
}

/// One cache line too.
#[derive(Clone, Default)]
#[repr(align(64))]
pub struct Flow {
    /// Out of date while it is bundled.
    pub rate: f64,
    pub cap: f64,
    pub owner: u32,
    /// Whether it is in its owner's bundle.
    pub bundled: bool,
    changed: bool,
    /// Its links, or its bundle's shares of them.
    pub route: SmallVec<[u32; 8]>,
}

/// What sets a flow's rate.
#[derive(Clone, Copy)]
pub enum Pace {
    Own(f64),
    Bundle(u32),
}

/// The capacity of each link, by the caller's number.
pub type Capacities<'a> = Box<dyn Fn(u32) -> f64 + 'a>;

pub struct Solver<'a> {
    pub capacities: Capacities<'a>,
    /// The share of its capacity by which a link's load may be off; 0 for exact rates.
    tolerance: f64,
    /// By the caller's numbers: 0 before a link is used, then 1 + its place in `links`, or
    /// [`NONE`] if it is unlimited.
    pub places: Vec<u32>,
    /// Only the links that have been used, so that a small job on a large machine starts quickly.
    pub links: Vec<Link>,
    numbers: Vec<u32>,
    pub flows: Vec<Flow>,
    /// By flow and hop: its position in a share, or among a link's singles if that is far down.
    positions: Vec<Vec<u32>>,
    pub bundles: Bundles,
    /// Links whose load has changed and that may need repair.
    pub touched: Vec<u32>,
    /// Links to repair, below the bits of their positive key, which sort like the key.
    heap: BinaryHeap<Reverse<u64>>,
    pub changed: Vec<u32>,
    /// Rates that flows are allowed elsewhere, each with the number of those flows.
    demands: Vec<(f64, f64)>,
}

impl Link {
    fn is_overloaded(&self) -> bool {
        self.load > self.capacity * (1.0 + ROUNDING)
    }

    /// Adds to the load, and lists the link if that can upset it.
    #[inline]
    pub fn add_load(&mut self, id: u32, rate: f64, touched: &mut Vec<u32>) {
        self.load += rate;
        if !self.touched && (self.owned > 0 || self.is_overloaded()) {
            self.touched = true;
            touched.push(id);
            fetch_list(&self.singles);
        }
    }
}

impl<'a> Solver<'a> {
    pub fn new(links: usize, capacities: Capacities<'a>, tolerance: f64) -> Self {
        Solver {
            capacities,
            tolerance,
            places: vec![0; links],
            links: Vec::new(),
            numbers: Vec::new(),
            flows: Vec::new(),
            positions: Vec::new(),
            bundles: Bundles::default(),
            touched: Vec::new(),
            heap: BinaryHeap::new(),
            changed: Vec::new(),
            demands: Vec::new(),
        }
    }

    /// The place of a link that has been used and is limited.
    #[inline]
    pub fn place_of(&self, number: u32) -> Option<u32> {
        Some(self.places[number as usize].wrapping_sub(1)).filter(|&at| (at as usize) < self.links.len())
    }

    pub fn number_of(&self, at: u32) -> Option<u32> {
        self.numbers.get(at as usize).copied()
    }

    #[inline]
    pub fn users(&self, number: u32) -> u64 {
        self.place_of(number).map_or(0, |at| self.flows_on(at).into())
    }

    #[inline(never)]
    fn first_use(&mut self, number: u32) -> Option<u32> {
        let place = &mut self.places[number as usize];
        if std::mem::replace(place, NONE) == NONE {
            return None;
        }
        let capacity = Some((self.capacities)(number)).filter(|capacity| capacity.is_finite())?;
        self.links.push(Link { capacity, crowd: NONE, ..Link::default() });
        self.numbers.push(number);
        *place = self.links.len() as u32;
        Some(*place - 1)
    }

    #[inline]
    fn flows_on(&self, at: u32) -> u32 {
        let link = &self.links[at as usize];
        link.singles.len() as u32 + self.bundles.crossing_flows(link.crowd)
    }

    /// Adds a flow at the rate that it would have alone.
    pub fn insert(&mut self, id: u32, mut cap: f64, numbers: &[u32]) {
        if self.flows.len() <= id as usize {
            self.flows.resize(id as usize + 1, Flow::default());
        }
        let mut route = std::mem::take(&mut self.flows[id as usize].route);
        route.reserve_exact(numbers.len());
        for &number in numbers {
            let Some(at) = self.place_of(number).or_else(|| self.first_use(number)) else { continue };
            cap = cap.min(self.links[at as usize].capacity);
            route.push(at);
        }
        for (hop, &at) in route.iter().enumerate() {
            self.attach(at, id, hop);
            self.links[at as usize].add_load(at, cap, &mut self.touched);
        }
        self.flows[id as usize] = Flow { rate: cap, cap, owner: NONE, bundled: false, changed: true, route };
        self.changed.push(id);
    }

    pub fn position(&self, id: u32, hop: usize) -> usize {
        self.positions[id as usize][hop] as usize
    }

    pub fn set_position(&mut self, id: u32, hop: usize, position: usize) {
        self.positions.resize(self.positions.len().max(id as usize + 1), Vec::new());
        let positions = &mut self.positions[id as usize];
        positions.resize(positions.len().max(hop + 1), 0);
        positions[hop] = position as u32;
    }

    /// Lists a flow among a link's singles.
    #[inline]
    pub fn attach(&mut self, at: u32, id: u32, hop: usize) {
        if self.links[at as usize].crowd != NONE {
            self.keep_load(at);
        }
        let singles = &mut self.links[at as usize].singles;
        let position = singles.len();
        singles.push(id);
        if position >= SEARCHED {
            self.set_position(id, hop, position);
        }
    }

    #[inline]
    pub fn detach(&mut self, at: u32, id: u32, hop: usize) {
        let near = self.links[at as usize].singles.iter().take(SEARCHED).position(|&single| single == id);
        let position = near.unwrap_or_else(|| self.position(id, hop));
        let singles = &mut self.links[at as usize].singles;
        singles.swap_remove(position);
        if near.is_none()
            && let Some(&moved) = singles.get(position)
        {
            let hop = self.flows[moved as usize].route.iter().take_while(|&&link| link != at).count();
            self.set_position(moved, hop, position);
        }
    }

    pub fn remove(&mut self, id: u32) {
        if self.flows[id as usize].bundled {
            self.unbundle(id);
        }
        let flow = &mut self.flows[id as usize];
        flow.changed = false;
        let Flow { rate, owner, .. } = *flow;
        if owner != NONE {
            self.links[owner as usize].owned -= 1;
        }
        while let Some(at) = self.flows[id as usize].route.pop() {
            self.detach(at, id, self.flows[id as usize].route.len());
            // An empty link drops the rounding that its load has gathered.
            let less = if self.flows_on(at) == 0 { self.links[at as usize].load } else { rate };
            self.links[at as usize].add_load(at, -less, &mut self.touched);
        }
    }

    /// Whether anything has happened since the last solve and its changes were taken.
    #[inline]
    pub fn has_changed(&self) -> bool {
        !(self.touched.is_empty() && self.changed.is_empty())
    }

    /// Restores fairness.
    #[inline]
    pub fn solve(&mut self) {
        if !self.touched.is_empty() {
            self.repair_all();
        }
    }

    /// Reports each flow that is new or whose pace may have changed, with its owner or [`NONE`].
    #[inline]
    pub fn take_changes(&mut self, mut report: impl FnMut(u32, Pace, u32)) {
        for id in self.changed.drain(..) {
            let flow = &mut self.flows[id as usize];
            if std::mem::take(&mut flow.changed) {
                report(
                    id,
                    if flow.bundled {
                        Pace::Bundle(self.links[flow.owner as usize].crowd)
                    } else {
                        Pace::Own(flow.rate)
                    },
                    flow.owner,
                );
            }
        }
    }

    #[inline]
    pub fn note_change(&mut self, id: u32) {
        if !std::mem::replace(&mut self.flows[id as usize].changed, true) {
            self.changed.push(id);
        }
    }

    fn repair_all(&mut self) {
        // No proof bounds the repairs, so a budget does; starting afresh needs a few for each link.
        let mut budget = 64 * (self.links.len() + self.flows.len());
        self.queue_touched();
        while let Some(Reverse(entry)) = self.heap.pop() {
            let (key, at) = ((entry >> 32) as u32, entry as u32);
            if self.links[at as usize].queued.to_bits() != key {
                continue;
            }
            self.links[at as usize].queued = 0.0;
            self.repair(at);
            budget = budget.wrapping_sub(1);
            if budget == 0 {
                self.start_afresh();
            }
            self.queue_touched();
        }
    }

    /// Puts every flow back at its cap, from where repairs only ever lower rates: progressive filling.
    pub fn start_afresh(&mut self) {
        for id in 0..self.flows.len() as u32 {
            if !self.flows[id as usize].route.is_empty() {
                if self.flows[id as usize].bundled {
                    self.unbundle(id);
                }
                self.assign(id, NONE, self.flows[id as usize].cap);
            }
        }
    }

    /// Queues each link under a lower bound of the rates that its repair can change.
    fn queue_touched(&mut self) {
        while let Some(at) = self.touched.pop() {
            self.links[at as usize].touched = false;
            let link = &self.links[at as usize];
            if (link.load - link.capacity).abs() < link.capacity * self.tolerance {
                continue;
            }
            link.singles.iter().take(SEARCHED).for_each(|&id| fetch(&self.flows[id as usize]));
            let even = link.capacity / f64::from(self.flows_on(at));
            if link.owned > 0 {
                let excess = (link.load - link.capacity).max(0.0) / f64::from(link.owned);
                self.enqueue(at, even.max(link.level - excess).min(link.level) as f32);
            } else if link.is_overloaded() {
                self.enqueue(at, even as f32);
            }
        }
    }

    fn enqueue(&mut self, at: u32, key: f32) {
        let link = &mut self.links[at as usize];
        if link.queued == 0.0 || key < link.queued {
            link.queued = key;
            self.heap.push(Reverse(u64::from(key.to_bits()) << 32 | u64::from(at)));
        }
    }

    /// Sets the flows that a link owns to its level, and takes over any that run above it.
    fn repair(&mut self, at: u32) {
        let mut level = self.level_of(at);
        if self.dissolve_if_capped(at, level) {
            level = self.level_of(at);
        }
        let link = &self.links[at as usize];
        let key = if link.owned > 0 { level.min(link.level) } else { level };
        if key.is_infinite() {
            return;
        }
        // If another link turns out to come first, let it.
        if self.heap.peek().is_some_and(|Reverse(next)| ((next >> 32) as u32) < (key as f32).to_bits()) {
            return self.enqueue(at, key as f32);
        }
        let moved = link.owned == 0 || (level - link.level).abs() > link.level * ROUNDING;
        let level = if moved { level } else { link.level };
        let above = level * (1.0 + ROUNDING + self.tolerance);
        // Marked as touched meanwhile, so that its own changes do not list it again.
        self.links[at as usize].touched = true;
        let mut load = self.level_bundles(at, level, above);
        for position in 0..self.links[at as usize].singles.len() {
            let id = self.links[at as usize].singles[position];
            let Flow { rate, cap, owner, .. } = self.flows[id as usize];
            if owner == at || rate > above {
                self.assign(id, if level < cap { at } else { NONE }, level.min(cap));
            }
            load += self.flows[id as usize].rate;
        }
        let link = &mut self.links[at as usize];
        (link.level, link.load, link.touched) = (level, load, false);
        link.large_changes =
            if link.owned < BUNDLE_FROM { 0 } else { link.large_changes.saturating_add(moved.into()) };
        if link.large_changes > BUNDLE_AFTER {
            self.bundle_owned(at, level);
        }
    }

    /// The rate `s` that fills the link when each flow takes `min(s, what it is otherwise allowed)`.
    fn level_of(&mut self, at: u32) -> f64 {
        let (link, mut count) = (&self.links[at as usize], f64::from(self.flows_on(at)));
        self.demands.clear();
        self.demands.extend(link.singles.iter().map(|&id| {
            let flow = &self.flows[id as usize];
            if flow.route.spilled() && flow.owner == at {
                fetch_list(&flow.route);
            }
            (if flow.owner == at { flow.cap } else { flow.rate }, 1.0)
        }));
        self.demands.extend(self.bundles.demands(link.crowd));
        let mut left = link.capacity;
        while count > 0.0 {
            let (before, share) = (count, left / count);
            let (enough, mut kept) = (share * (1.0 + ROUNDING), 0);
            for index in 0..self.demands.len() {
                let (demand, flows) = self.demands[index];
                let satisfied = demand <= enough;
                left -= if satisfied { demand * flows } else { 0.0 };
                count -= if satisfied { flows } else { 0.0 };
                self.demands[kept] = (demand, flows);
                kept += usize::from(!satisfied);
            }
            if count == before {
                return share;
            }
            self.demands.truncate(kept);
        }
        f64::INFINITY
    }

    #[inline]
    fn assign(&mut self, id: u32, owner: u32, rate: f64) {
        let flow = &mut self.flows[id as usize];
        if flow.owner != owner {
            if flow.owner != NONE {
                self.links[flow.owner as usize].owned -= 1;
            }
            if owner != NONE {
                self.links[owner as usize].owned += 1;
            }
            flow.owner = owner;
        }
        let change = rate - flow.rate;
        if change != 0.0 {
            flow.rate = rate;
            self.note_change(id);
            for &at in &self.flows[id as usize].route {
                self.links[at as usize].add_load(at, change, &mut self.touched);
            }
        }
    }
}
