//! The packet model's future events, in order of time.
//!
//! Most flits arrive one constant delay after they are sent, so their events come already sorted,
//! and a plain FIFO holds them. All other events go into the general queue.

use std::collections::VecDeque;

use super::flit::Flit;
use crate::prefetch::BATCH;
use crate::queue::Queue;
use crate::slots::{Slots, slot_keys};
use crate::{ChannelId, Time};

slot_keys! {
    /// A flit whose arrival is in the general queue.
    pub struct ArrivalKey;
}

/// An event of the general queue.
#[derive(Clone, Copy)]
pub enum Event {
    /// A flit has crossed a link and the delay of the next switch, and needs an output.
    Arrival(ArrivalKey),
    /// The sender of a channel may be able to send again.
    Wake(ChannelId),
}

#[derive(Default)]
pub struct Calendar {
    fifo: VecDeque<(Time, Flit)>,
    /// No arrival in the FIFO is later.
    latest: Time,
    queue: Queue<Event>,
    arrivals: Slots<Flit, ArrivalKey>,
}

impl Calendar {
    /// Schedules the arrival of a flit, whose delay may be the `usual` one. Returns the stored flit, to
    /// be updated in place: updating it first and then copying it stalls the processor.
    #[inline(always)]
    pub fn push_arrival(&mut self, time: Time, flit: &Flit, usual: bool) -> &mut Flit {
        if usual & (time >= self.latest) {
            self.latest = time;
            let index = self.fifo.len();
            self.fifo.push_back((time, *flit));
            &mut self.fifo[index].1
        } else {
            let key = self.arrivals.insert(*flit);
            self.queue.push(time, Event::Arrival(key));
            &mut self.arrivals[key]
        }
    }

    pub fn push_wake(&mut self, time: Time, channel: ChannelId) {
        self.queue.push(time, Event::Wake(channel));
    }

    /// Takes the first arrival of the FIFO, if that is the next event and not after `until`.
    #[inline(always)]
    pub fn pop_fifo(&mut self, until: Time) -> Option<(Time, Flit)> {
        let &(time, flit) = self.fifo.front()?;
        if (time > until) | self.queue.peek().is_some_and(|other| other <= time) {
            return None;
        }
        self.fifo.pop_front();
        Some((time, flit))
    }

    /// Takes the first event of the general queue, unless it is after `until`. Try the FIFO first.
    #[inline(always)]
    pub fn pop_queue(&mut self, until: Time) -> Option<(Time, Event)> {
        self.queue.pop_until(until)
    }

    /// Takes the flit of an [`Event::Arrival`].
    pub fn take_flit(&mut self, key: ArrivalKey) -> Flit {
        *self.arrivals.release(key)
    }

    pub fn is_empty(&self) -> bool {
        self.fifo.is_empty() && self.queue.peek().is_none()
    }

    /// The next flits of the FIFO, for prefetching.
    pub fn upcoming_flits(&self) -> impl Iterator<Item = &Flit> {
        self.fifo.iter().take(BATCH.start).map(|(_, flit)| flit)
    }

    /// Some of the next events of the general queue, for prefetching.
    pub fn upcoming_events(&self) -> Vec<Event> {
        let mut events = Vec::with_capacity(BATCH.start);
        self.queue.upcoming(&mut events, BATCH);
        events
    }
}
