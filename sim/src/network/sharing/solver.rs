//! Exact max-min rates, kept up to date by touching only what a change reaches.
//!
//! Every flow either runs at its own cap or is owned by a full link on which no flow is faster.
//! That is the definition of max-min fairness, so the solver repairs links until it holds again.
//! It takes them from the lowest rate upwards, as progressive filling would.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

/// Relative differences below this are rounding.
const TOLERANCE: f64 = 1e-12;
const NO_OWNER: u32 = u32::MAX;

#[derive(Clone, Default)]
struct Link {
    capacity: f64,
    /// The sum of its flows' rates.
    load: f64,
    /// The rate of the flows that it owns.
    level: f64,
    /// Its key in the heap of links to repair, or 0.
    queued: f64,
    owned: u32,
    touched: bool,
    /// Its flows, each with this link's position in the flow's route.
    flows: SmallVec<[(u32, u32); 2]>,
}

#[derive(Clone, Copy, Default)]
struct Flow {
    rate: f64,
    cap: f64,
    owner: u32,
    changed: bool,
}

pub struct Solver {
    links: Vec<Link>,
    flows: Vec<Flow>,
    /// Each flow's links, each with the flow's position in the link's list.
    routes: Vec<SmallVec<[(u32, u32); 3]>>,
    /// Links whose load has changed and that may need repair.
    touched: Vec<u32>,
    /// Links to repair, by the bits of their positive key, which sort like the key.
    heap: BinaryHeap<Reverse<(u64, u32)>>,
    changed: Vec<u32>,
    demands: Vec<f64>,
}

impl Link {
    fn is_overloaded(&self) -> bool {
        self.load > self.capacity * (1.0 + TOLERANCE)
    }

    /// Adds to the load, and lists the link if that can upset it.
    #[inline]
    fn add_load(&mut self, id: u32, rate: f64, touched: &mut Vec<u32>) {
        self.load += rate;
        if !self.touched && (self.owned > 0 || self.is_overloaded()) {
            self.touched = true;
            touched.push(id);
        }
    }
}

impl Solver {
    pub fn new(capacities: impl IntoIterator<Item = crate::Rate>) -> Solver {
        Solver {
            links: capacities.into_iter().map(|rate| Link { capacity: rate.0, ..Link::default() }).collect(),
            flows: Vec::new(),
            routes: Vec::new(),
            touched: Vec::new(),
            heap: BinaryHeap::new(),
            changed: Vec::new(),
            demands: Vec::new(),
        }
    }

    #[inline]
    pub fn users(&self, link: u32) -> u64 {
        self.links[link as usize].flows.len() as u64
    }

    /// Adds a flow at the rate that it would have alone.
    pub fn insert(&mut self, id: u32, cap: f64, links: &[u32]) {
        if self.flows.len() <= id as usize {
            self.flows.resize(id as usize + 1, Flow::default());
            self.routes.resize(id as usize + 1, SmallVec::new());
        }
        let cap = links.iter().fold(cap, |cap, &link| cap.min(self.links[link as usize].capacity));
        self.flows[id as usize] = Flow { rate: cap, cap, owner: NO_OWNER, changed: true };
        self.changed.push(id);
        let route = &mut self.routes[id as usize];
        route.reserve(links.len());
        for &at in links {
            let link = &mut self.links[at as usize];
            if link.capacity.is_finite() {
                link.flows.push((id, route.len() as u32));
                route.push((at, link.flows.len() as u32 - 1));
                link.add_load(at, cap, &mut self.touched);
            }
        }
    }

    /// Removes a flow and returns the link that owned it.
    pub fn remove(&mut self, id: u32) -> Option<u32> {
        let flow = &mut self.flows[id as usize];
        flow.changed = false;
        let Flow { rate, owner, .. } = *flow;
        if owner != NO_OWNER {
            self.links[owner as usize].owned -= 1;
        }
        while let Some((at, position)) = self.routes[id as usize].pop() {
            let link = &mut self.links[at as usize];
            link.flows.swap_remove(position as usize);
            if let Some(&(moved, hop)) = link.flows.get(position as usize) {
                self.routes[moved as usize][hop as usize].1 = position;
            }
            // An empty link drops the rounding that its load has gathered.
            let less = if link.flows.is_empty() { link.load } else { rate };
            link.add_load(at, -less, &mut self.touched);
        }
        (owner != NO_OWNER).then_some(owner)
    }

    /// Restores fairness, then reports each flow that is new or whose rate may have changed.
    #[inline]
    pub fn solve(&mut self, mut report: impl FnMut(u32, f64)) {
        if !self.touched.is_empty() {
            self.repair_all();
        }
        for id in self.changed.drain(..) {
            let flow = &mut self.flows[id as usize];
            if std::mem::take(&mut flow.changed) {
                report(id, flow.rate);
            }
        }
    }

    fn repair_all(&mut self) {
        // No proof bounds the repairs, so a budget does; starting afresh needs one for each link.
        let mut budget = 64 * (self.links.len() + self.flows.len());
        self.queue_touched();
        while let Some(Reverse((key, at))) = self.heap.pop() {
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
    fn start_afresh(&mut self) {
        for id in 0..self.flows.len() as u32 {
            if !self.routes[id as usize].is_empty() {
                self.assign(id, NO_OWNER, self.flows[id as usize].cap);
            }
        }
    }

    fn queue_touched(&mut self) {
        while let Some(at) = self.touched.pop() {
            let link = &mut self.links[at as usize];
            link.touched = false;
            let spare = link.capacity - link.load;
            let even = link.capacity / link.flows.len() as f64;
            if link.owned > 0 {
                self.enqueue(
                    at,
                    even.max(self.links[at as usize].level + spare.min(0.0))
                        .min(self.links[at as usize].level),
                );
            } else if link.is_overloaded() {
                self.enqueue(at, even);
            }
        }
    }

    fn enqueue(&mut self, at: u32, key: f64) {
        let link = &mut self.links[at as usize];
        if link.queued == 0.0 || key < link.queued {
            link.queued = key;
            self.heap.push(Reverse((key.to_bits(), at)));
        }
    }

    /// Sets the flows that a link owns to its level, and takes over any that run above it.
    fn repair(&mut self, at: u32) {
        let mut level = self.level_of(at);
        let link = &self.links[at as usize];
        let key = if link.owned > 0 { level.min(link.level) } else { level };
        if key.is_infinite() {
            return;
        }
        // The key was a lower bound. If another link turns out to come first, let it.
        if self.heap.peek().is_some_and(|Reverse((next, _))| f64::from_bits(*next) * (1.0 + TOLERANCE) < key)
        {
            return self.enqueue(at, key);
        }
        if link.owned > 0 && (level - link.level).abs() <= link.level * TOLERANCE {
            level = link.level;
        }
        // Marked as touched meanwhile, so that its own changes do not list it again.
        self.links[at as usize].touched = true;
        let mut load = 0.0;
        for position in 0..self.links[at as usize].flows.len() {
            let id = self.links[at as usize].flows[position].0;
            let Flow { rate, cap, owner, .. } = self.flows[id as usize];
            if owner == at || rate > level * (1.0 + TOLERANCE) {
                self.assign(id, if level < cap { at } else { NO_OWNER }, level.min(cap));
            }
            load += self.flows[id as usize].rate;
        }
        let link = &mut self.links[at as usize];
        (link.level, link.load, link.touched) = (level, load, false);
    }

    /// The rate `s` that fills the link when each flow takes `min(s, what it is otherwise allowed)`.
    fn level_of(&mut self, at: u32) -> f64 {
        let link = &self.links[at as usize];
        self.demands.clear();
        self.demands.extend(link.flows.iter().map(|&(id, _)| {
            let flow = &self.flows[id as usize];
            if flow.owner == at { flow.cap } else { flow.rate }
        }));
        let mut left = link.capacity;
        while !self.demands.is_empty() {
            let (count, share) = (self.demands.len(), left / self.demands.len() as f64);
            self.demands.retain(|&demand| {
                let satisfied = demand <= share * (1.0 + TOLERANCE);
                left -= if satisfied { demand } else { 0.0 };
                !satisfied
            });
            if self.demands.len() == count {
                return share;
            }
        }
        f64::INFINITY
    }

    fn assign(&mut self, id: u32, owner: u32, rate: f64) {
        let flow = &mut self.flows[id as usize];
        if flow.owner != owner {
            if flow.owner != NO_OWNER {
                let former = &mut self.links[flow.owner as usize];
                former.owned -= 1;
            }
            if owner != NO_OWNER {
                self.links[owner as usize].owned += 1;
            }
            flow.owner = owner;
        }
        let change = rate - flow.rate;
        if change != 0.0 {
            flow.rate = rate;
            if !std::mem::replace(&mut flow.changed, true) {
                self.changed.push(id);
            }
            for &(at, _) in &self.routes[id as usize] {
                self.links[at as usize].add_load(at, change, &mut self.touched);
            }
        }
    }
}
