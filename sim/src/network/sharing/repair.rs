//! Restoring fairness. Links are repaired from the lowest rate upwards, as progressive filling would.

use std::cmp::Reverse;

use super::solver::{Flow, ROUNDING, SEARCHED, Solver};
use crate::prefetch::{fetch, fetch_list};
use crate::slots::NONE;

/// A link bundles its flows once it has changed the rate of so many, so often.
const BUNDLE_FROM: u32 = 24;
const BUNDLE_AFTER: u8 = 3;

impl Solver<'_> {
    #[inline]
    pub fn solve(&mut self) {
        if !self.touched.is_empty() {
            self.repair_all();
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
            if self.prefetches {
                link.singles.iter().take(SEARCHED).for_each(|&id| fetch(&self.flows[id as usize]));
            }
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
        if moved && self.prefetches {
            self.fetch_changes(at, above);
        }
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

    /// Fetches the links of the flows that a repair is about to change.
    fn fetch_changes(&self, at: u32, above: f64) {
        let flows = self.links[at as usize].singles.iter().take(SEARCHED).map(|&id| &self.flows[id as usize]);
        let changing = flows.filter(|flow| flow.owner == at || flow.rate > above);
        changing.clone().for_each(|flow| fetch_list(&flow.route));
        changing.flat_map(|flow| &flow.route).for_each(|&other| fetch(&self.links[other as usize]));
    }

    /// The rate `s` that fills the link when each flow takes `min(s, what it is otherwise allowed)`.
    fn level_of(&mut self, at: u32) -> f64 {
        let (link, mut count) = (&self.links[at as usize], f64::from(self.flows_on(at)));
        self.demands.clear();
        self.demands.extend(link.singles.iter().map(|&id| {
            let flow = &self.flows[id as usize];
            (if flow.owner == at { flow.cap } else { flow.rate }, 1.0)
        }));
        self.demands.extend(self.bundles.demands(link.crowd));
        self.visits += self.demands.len() as u64;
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
