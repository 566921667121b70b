//! Exact max-min rates, kept up to date by touching only what a change reaches.
//!
//! Every flow either runs at its own cap or is owned by a full link on which no flow is faster.
//! That is the definition of max-min fairness, so the solver [repairs](super::repair) links until it
//! holds again. This is its state, and how flows come and go.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::bundles::Bundles;
use crate::prefetch::{fetch, fetch_at, fetch_list};
use crate::slots::NONE;

/// Relative differences below this are rounding.
pub const ROUNDING: f64 = 1e-12;
/// Searching so many of a link's flows is cheaper than keeping their positions.
pub const SEARCHED: usize = 32;

/// One cache line.
#[derive(Clone, Default)]
#[repr(align(64))]
pub struct Link {
    pub capacity: f64,
    /// The sum of its flows' rates.
    pub load: f64,
    /// The rate of the flows that it owns.
    pub level: f64,
    /// Its key in the heap of links to repair, or 0.
    pub queued: f32,
    pub owned: u32,
    /// Its flows that are in no bundle.
    pub singles: SmallVec<[u32; 4]>,
    /// Its entry in [`Bundles`], or [`NONE`].
    pub crowd: u32,
    /// How often in a row it has changed the rate of many flows.
    pub large_changes: u8,
    pub touched: bool,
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
    pub tolerance: f64,
    pub prefetches: bool,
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
    pub heap: BinaryHeap<Reverse<u64>>,
    pub changed: Vec<u32>,
    /// Rates that flows are allowed elsewhere, each with the number of those flows.
    pub demands: Vec<(f64, f64)>,
    /// How many of those it has gone over.
    pub visits: u64,
}

impl Link {
    pub fn is_overloaded(&self) -> bool {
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
            prefetches: false,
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
            visits: 0,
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
    pub fn flows_on(&self, at: u32) -> u32 {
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
        route.extend(numbers.iter().filter_map(|&number| {
            let at = self.place_of(number).or_else(|| self.first_use(number))?;
            let capacity = self.links[at as usize].capacity;
            cap = if capacity < cap { capacity } else { cap };
            Some(at)
        }));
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

    #[inline(never)]
    pub fn set_position(&mut self, id: u32, hop: usize, position: usize) {
        self.positions.resize(self.positions.len().max(id as usize + 1), Vec::new());
        let positions = &mut self.positions[id as usize];
        positions.resize(positions.len().max(hop + 1), 0);
        positions[hop] = position as u32;
    }

    /// Lists a flow among a link's singles.
    #[inline(always)]
    pub fn attach(&mut self, at: u32, id: u32, hop: usize) {
        let link = &mut self.links[at as usize];
        let (position, is_crowded) = (link.singles.len(), link.crowd != NONE);
        link.singles.push(id);
        if is_crowded {
            self.keep_load(at);
        }
        if position >= SEARCHED {
            self.set_position(id, hop, position);
        }
    }

    #[inline(always)]
    pub fn detach(&mut self, at: u32, id: u32, hop: usize) {
        let singles = &mut self.links[at as usize].singles;
        let Some((&mut last, others)) =
            singles.split_last_mut().filter(|(_, others)| others.len() < SEARCHED)
        else {
            return self.detach_among_many(at, id, hop);
        };
        if let Some(place) = others.iter_mut().find(|single| **single == id) {
            *place = last;
        }
        singles.pop();
    }

    #[inline(never)]
    fn detach_among_many(&mut self, at: u32, id: u32, hop: usize) {
        let near = self.links[at as usize].singles.iter().take(SEARCHED).position(|&single| single == id);
        let position = near.unwrap_or_else(|| self.position(id, hop));
        let singles = &mut self.links[at as usize].singles;
        singles.swap_remove(position);
        if near.is_none()
            && let Some(&moved) = singles.get(position)
        {
            let hop = self.flows[moved as usize].route.iter().take_while(|&&link| link != at).count();
            self.set_position(moved, hop, position);
            self.fetch_last_singles(at);
        }
    }

    /// The last singles of a crowded link are the next to be moved.
    fn fetch_last_singles(&self, at: u32) {
        if let [.., later, _, next, _] = self.links[at as usize].singles[..] {
            fetch(&self.flows[later as usize]);
            fetch_at(&self.positions, later as usize);
            fetch_list(&self.flows[next as usize].route);
            self.positions.get(next as usize).into_iter().for_each(|positions| fetch_list(positions));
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
        let mut route = std::mem::take(&mut self.flows[id as usize].route);
        for (hop, &at) in route.iter().enumerate().rev() {
            self.detach(at, id, hop);
            // An empty link drops the rounding that its load has gathered.
            let less = if self.flows_on(at) == 0 { self.links[at as usize].load } else { rate };
            self.links[at as usize].add_load(at, -less, &mut self.touched);
        }
        route.clear();
        self.flows[id as usize].route = route;
    }

    /// Whether anything has happened since the last solve and its changes were taken.
    #[inline]
    pub fn has_changed(&self) -> bool {
        !(self.touched.is_empty() && self.changed.is_empty())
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
}
