//! Restores max-min fairness after a change. Links are repaired from the lowest rate upwards, as progressive filling would.

use std::cmp::Reverse;

use super::{Flow, MAX_SEARCHED, ROUNDING, Solver};
use crate::prefetch::fetch;
use crate::slots::NONE;

/// A link bundles its flows once it has changed the rate of at least `BUNDLE_FROM` of them more than
/// `BUNDLE_AFTER` times in a row.
const BUNDLE_FROM: u32 = 24;
const BUNDLE_AFTER: u8 = 3;

impl Solver<'_> {
    /// Makes the rates max-min fair again after insertions and removals.
    #[inline]
    pub fn solve(&mut self) {
        if !self.dirty.is_empty() {
            self.repair_all();
        }
    }

    fn repair_all(&mut self) {
        // The number of repairs has no proven bound. If it exceeds this budget, all rates are reset,
        // after which each link needs only a few.
        let mut budget = 64 * (self.links.len() + self.flows.len());
        self.queue_dirty();
        while let Some(Reverse(entry)) = self.repairs.pop() {
            let (key, at) = ((entry >> 32) as u32, entry as u32);
            if self.links[at as usize].queued.to_bits() != key {
                continue;
            }
            self.links[at as usize].queued = 0.0;
            self.repair(at);
            budget = budget.wrapping_sub(1);
            if budget == 0 {
                self.reset_rates();
            }
            self.queue_dirty();
        }
    }

    /// Puts every flow back at its cap. From there repairs only lower rates, as in progressive filling.
    pub fn reset_rates(&mut self) {
        for id in 0..self.flows.len() as u32 {
            if !self.flows[id as usize].route.is_empty() {
                if self.flows[id as usize].bundled {
                    self.unbundle(id);
                }
                self.assign(id, NONE, self.flows[id as usize].cap);
            }
        }
    }

    /// Queues each dirty link, keyed by a lower bound of the rates that its repair can change.
    fn queue_dirty(&mut self) {
        while let Some(at) = self.dirty.pop() {
            self.links[at as usize].dirty = false;
            let link = &self.links[at as usize];

            if self.prefetches {
                link.unbundled.iter().take(MAX_SEARCHED).for_each(|&id| fetch(&self.flows[id as usize]));
            }
            let even = link.capacity / self.weight_on(at);
            if link.limited > 0 {
                let excess = (link.load - link.capacity).max(0.0) / f64::from(link.limited);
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
            self.repairs.push(Reverse(u64::from(key.to_bits()) << 32 | u64::from(at)));
        }
    }

    /// Finds a link's level, sets the flows that it limits to that, and becomes the bottleneck of any
    /// flow that runs faster.
    fn repair(&mut self, at: u32) {
        let mut level = self.level_of(at);
        if self.dissolve_if_capped(at, level) {
            level = self.level_of(at);
        }
        let link = &self.links[at as usize];
        let key = if link.limited > 0 { level.min(link.level) } else { level };
        if key.is_infinite() {
            return;
        }
        // If another link turns out to have a lower rate, repair that one first.
        if self.repairs.peek().is_some_and(|Reverse(next)| ((next >> 32) as u32) < (key as f32).to_bits()) {
            return self.enqueue(at, key as f32);
        }
        let moved = link.limited == 0 || (level - link.level).abs() > link.level * ROUNDING;
        let level = if moved { level } else { link.level };
        let above = level * (1.0 + ROUNDING);
        if moved && self.prefetches {
            self.prefetch_changes(at, above);
        }
        // Marked as dirty meanwhile, so that its own changes do not list it again.
        self.links[at as usize].dirty = true;
        let mut load = self.level_bundles(at, level, above);
        for position in 0..self.links[at as usize].unbundled.len() {
            let id = self.links[at as usize].unbundled[position];
            let Flow { rate, cap, bottleneck, .. } = self.flows[id as usize];
            if bottleneck == at || rate > above {
                self.assign(id, if level < cap { at } else { NONE }, level.min(cap));
            }
            load += self.flows[id as usize].rate * self.weight_at(at, position);
        }
        let link = &mut self.links[at as usize];
        (link.level, link.load, link.dirty) = (level, load, false);
        link.large_changes =
            if link.limited < BUNDLE_FROM { 0 } else { link.large_changes.saturating_add(moved.into()) };
        if link.large_changes > BUNDLE_AFTER && self.weights.is_none() {
            self.bundle_limited(at, level);
        }
    }

    /// The rate `s` that fills the link when each flow takes `min(s, what it is otherwise allowed)`.
    fn level_of(&mut self, at: u32) -> f64 {
        let (link, mut count) = (&self.links[at as usize], self.weight_on(at));
        self.demands.clear();
        let demand = |&id: &u32| {
            let flow = &self.flows[id as usize];
            if flow.bottleneck == at { flow.cap } else { flow.rate }
        };
        let demands = link.unbundled.iter().map(demand);
        match &self.weights {
            Some(all) => self
                .demands
                .extend(demands.zip(all.on_link[at as usize].each.iter().map(|&weight| weight.into()))),
            None => self.demands.extend(demands.map(|demand| (demand, 1.0))),
        }
        self.demands.extend(self.bundles.demands(link.bundle));
        self.visits += self.demands.len() as u64;
        let mut left = link.capacity;
        while !self.demands.is_empty() {
            let share = left / count;
            let (enough, mut kept) = (share * (1.0 + ROUNDING), 0);
            for index in 0..self.demands.len() {
                let (demand, flows) = self.demands[index];
                let satisfied = demand <= enough;
                left -= if satisfied { demand * flows } else { 0.0 };
                count -= if satisfied { flows } else { 0.0 };
                self.demands[kept] = (demand, flows);
                kept += usize::from(!satisfied);
            }
            if kept == self.demands.len() {
                return share;
            }
            self.demands.truncate(kept);
        }
        f64::INFINITY
    }

    #[inline]
    fn assign(&mut self, id: u32, bottleneck: u32, rate: f64) {
        let flow = &mut self.flows[id as usize];
        if flow.bottleneck != bottleneck {
            if flow.bottleneck != NONE {
                self.links[flow.bottleneck as usize].limited -= 1;
            }
            if bottleneck != NONE {
                self.links[bottleneck as usize].limited += 1;
            }
            flow.bottleneck = bottleneck;
        }
        let change = rate - flow.rate;
        if change != 0.0 {
            flow.rate = rate;
            self.note_change(id);
            let route = &self.flows[id as usize].route;
            self.visits += route.len() as u64;
            for (hop, &at) in route.iter().enumerate() {
                let change = change * self.weight_of(id, hop);
                self.links[at as usize].add_load(at, change, &mut self.dirty);
            }
        }
    }
}
