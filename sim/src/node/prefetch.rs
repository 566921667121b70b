//! [Prefetching](crate::prefetch) for legs.

use super::leg::{Mover, Stage, Then};
use super::{Event, Nodes};
use crate::cause::Ledger;
use crate::network::{Endpoints, TransferEvent, UpcomingTransfers};
use crate::prefetch::{BATCH, Batch, PAUSE, fetch_at, is_in_order};
use crate::{Rank, TransferId};

/// What has been read, and room for the next batch.
pub struct Upcoming<E> {
    /// The steps for which it pauses.
    pause: usize,
    batch: Batch<Event<E>>,
    /// Whether an event has been taken, or the network has run, since the last look.
    taken: bool,
    network_has_run: bool,
    /// How many of the notices have been read.
    notices: usize,
    leaving: Vec<TransferId>,
    starts: UpcomingTransfers,
}

impl<E> Default for Upcoming<E> {
    fn default() -> Self {
        Upcoming {
            pause: 0,
            batch: Batch::default(),
            taken: true,
            network_has_run: false,
            notices: 0,
            leaving: Vec::new(),
            starts: UpcomingTransfers::default(),
        }
    }
}

impl<E> Upcoming<E> {
    #[inline]
    pub fn taken(&mut self) {
        self.taken = true;
    }

    #[inline]
    pub fn network_has_run(&mut self) {
        (self.network_has_run, self.notices) = (true, BATCH.start / 4);
    }
}

impl<E: Copy, L: Ledger> Nodes<'_, E, L> {
    /// To be called before each step. Adds the events that MPI will get from any new batch.
    #[inline]
    pub fn prefetch(&mut self, above: &mut Vec<E>) {
        let upcoming = &mut self.upcoming;
        if upcoming.pause > 0 {
            upcoming.pause -= 1;
            return;
        }
        if std::mem::take(&mut upcoming.network_has_run) {
            self.network.leaving_soon(&mut upcoming.leaving);
        }
        if self.noticed >= upcoming.notices || !upcoming.leaving.is_empty() {
            self.read_leaving(above);
        }
        if std::mem::take(&mut self.upcoming.taken) && self.upcoming.batch.refill(&self.queue) {
            self.read_events(above);
        }
    }

    #[inline(never)]
    fn read_leaving(&mut self, above: &mut Vec<E>) {
        let mut leaving = std::mem::take(&mut self.upcoming.leaving);
        if self.notices.len() > BATCH.start {
            // So many leave at once that the network's forecast has been overtaken.
            leaving.clear();
            self.upcoming.notices = self.noticed + 2 * BATCH.start;
            let next = self.notices[self.noticed..].iter().take(2 * BATCH.start);
            leaving.extend(
                next.filter_map(|notice| if let TransferEvent::Left(id) = notice { Some(*id) } else { None }),
            );
        } else {
            self.upcoming.notices = usize::MAX;
        }
        leaving.iter().for_each(|id| self.fetch_leg(id.0));
        for id in leaving.drain(..) {
            let leg = &self.legs[id.0];
            self.fetch_engines(leg.stage);
            if let Then::Tell { left, .. } = leg.then {
                above.extend(left);
            }
        }
        self.upcoming.leaving = leaving;
    }

    #[inline(never)]
    fn read_events(&mut self, above: &mut Vec<E>) {
        let events = std::mem::take(&mut self.upcoming.batch.events);
        for &event in &events {
            match event {
                Event::Above(event) => above.push(event),
                Event::Rested(pool) => self.engines.fetch(pool),
                Event::Ready(key) | Event::Begin(key) | Event::Lands(key) | Event::Done(key) => {
                    self.fetch_leg(key)
                }
            }
        }
        let source = |event: &Event<E>| match *event {
            Event::Ready(key) => match self.legs[key].stage {
                Stage::NetworkConfig { from, .. } => Some(from.node.0),
                _ => None,
            },
            _ => None,
        };
        if is_in_order(events.iter().filter_map(source)) {
            self.pause_reading();
        }
        for &event in &events {
            match event {
                Event::Ready(key) | Event::Begin(key) => self.read_start(key, above),
                Event::Lands(key) | Event::Done(key) => self.read_arrival(key, above),
                Event::Above(_) | Event::Rested(_) => {}
            }
        }
        self.upcoming.batch.events = events;
    }

    #[inline]
    fn read_start(&mut self, key: u32, above: &mut Vec<E>) {
        let leg = &self.legs[key];
        let Stage::NetworkConfig { from, to, .. } = leg.stage else { return };
        let ends = Endpoints { from: self.nic(from), to: self.nic(to), draw: leg.draw };
        fetch_at(&self.next_message[0], ends.from.index());
        self.fetch_engines(leg.stage);
        if leg.bytes > self.host.first_byte_free.into() {
            self.upcoming.starts.ids.push(TransferId(key));
            self.upcoming.starts.endpoints.push(ends);
            self.layout.occupy_wire(from, to, &mut self.upcoming.starts.resources);
        } else if let Then::Tell { left, .. } = leg.then {
            above.extend(left);
        }
    }

    #[inline]
    fn read_arrival(&mut self, key: u32, above: &mut Vec<E>) {
        let leg = &self.legs[key];
        if let Stage::NetworkConfig { to, mover, .. } = leg.stage {
            let nic = self.nic(to).index();
            fetch_at(&self.next_message[1], nic);
            if mover == Mover::Control {
                fetch_at(&self.next_message[0], nic);
                // The data that a control message sets off takes over its slot.
                self.upcoming.starts.ids.push(TransferId(key));
            }
        }
        if let Then::Tell { arrived, .. } = leg.then {
            above.push(arrived);
        }
    }

    #[inline]
    fn fetch_leg(&self, key: u32) {
        self.legs.prefetch(key);
        fetch_at(&self.uncontended, key as usize);
    }

    #[inline]
    fn fetch_engines(&self, stage: Stage) {
        self.pool_of(stage).into_iter().for_each(|(pool, ..)| self.engines.fetch(pool));
    }

    /// For a while, since the events come in order.
    pub fn pause_reading(&mut self) {
        (self.upcoming.pause, self.upcoming.batch.left) = (PAUSE, 0);
    }

    /// Adds a message that may start as soon as MPI hears of an event of this batch.
    pub fn expect(&mut self, from: Rank, to: Rank, number: u32) {
        let (source, target) = (self.seats.of(from), self.seats.of(to));
        if source.node != target.node {
            let (source, target) = (source.end(false), target.end(false));
            self.upcoming.starts.endpoints.push(Endpoints {
                from: self.nic(source),
                to: self.nic(target),
                draw: self.draw(from, number),
            });
            self.layout.occupy_wire(source, target, &mut self.upcoming.starts.resources);
        }
    }

    /// Ends a batch with the routes of the transfers that it starts.
    #[inline]
    pub fn read_routes(&mut self) {
        let starts = &mut self.upcoming.starts;
        if !starts.ids.is_empty() {
            self.network.prefetch(starts);
            starts.ids.clear();
            starts.endpoints.clear();
            starts.resources.clear();
        }
    }
}
