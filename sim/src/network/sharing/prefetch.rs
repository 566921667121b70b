//! [Prefetching](crate::prefetch) for flows that are about to start or finish, and for the
//! first ring of repairs around them.

use super::{BUNDLE, Sharing};
use crate::TransferId;
use crate::prefetch::{PAUSE, fetch, fetch_at, fetch_list, is_in_order};

/// The flows of a link that has more are not fetched: its repair is one long loop over them.
const FETCHED_FLOWS: usize = 32;

impl Sharing<'_> {
    /// For flows that will start with these numbers, on these links.
    pub fn read_starts(&mut self, ids: &[TransferId], numbers: &[u32]) {
        numbers.iter().for_each(|&number| fetch(&self.solver.places[number as usize]));
        ids.iter().for_each(|id| self.fetch_flow(id.0));
        self.reading.extend(numbers.iter().filter_map(|&number| self.solver.place_of(number)));
        self.reading.iter().for_each(|&at| fetch(&self.solver.links[at as usize]));
        ids.iter().for_each(|id| self.fetch_route(id.0));
        self.fetch_neighbours(1);
    }

    /// For the new batch of finishes.
    #[inline(never)]
    pub(super) fn read_finishes(&mut self) {
        if is_in_order(self.upcoming.events.iter().copied()) {
            self.upcoming.left = PAUSE;
            return self.upcoming.events.clear();
        }
        self.upcoming.events.retain(|entry| entry & BUNDLE == 0);
        self.upcoming.events.iter().for_each(|&id| self.fetch_flow(id));
        // Many entries are out of date, or will only be put back.
        self.upcoming.events.retain(|&id| {
            let flow = &self.flows[id as usize];
            flow.queued.is_some_and(|queued| flow.countdown.reaches(0.0) <= queued)
        });
        self.upcoming.events.iter().for_each(|&id| self.fetch_route(id));
        for &id in &self.upcoming.events {
            self.reading.extend_from_slice(&self.solver.flows[id as usize].route);
        }
        self.reading.iter().for_each(|&at| fetch(&self.solver.links[at as usize]));
        self.fetch_neighbours(2);
    }

    /// Adds the flows of the last batch of finishes, once.
    pub fn finishing_soon(&mut self, flows: &mut Vec<TransferId>) {
        flows.extend(self.upcoming.events.drain(..).map(TransferId));
    }

    #[inline]
    fn fetch_flow(&self, id: u32) {
        fetch_at(&self.flows, id as usize);
        fetch_at(&self.solver.flows, id as usize);
    }

    #[inline]
    fn fetch_route(&self, id: u32) {
        if let Some(flow) = self.solver.flows.get(id as usize).filter(|flow| flow.route.spilled()) {
            fetch_list(&flow.route);
        }
    }

    /// Fetches the flows on those of the batch's links that have at least `least`.
    fn fetch_neighbours(&mut self, least: usize) {
        let (mut links, solver) = (std::mem::take(&mut self.reading), &self.solver);
        links.retain(|&at| {
            let singles = &solver.links[at as usize].singles;
            if singles.spilled() {
                fetch_list(singles);
            }
            (least..=FETCHED_FLOWS).contains(&singles.len())
        });
        for at in links.drain(..) {
            solver.links[at as usize].singles.iter().for_each(|&id| self.fetch_flow(id));
        }
        self.reading = links;
    }
}
