//! The packet model's events, by time.

use std::collections::VecDeque;

use super::engine::Flit;
use super::pool::Pool;
use crate::queue::Queue;
use crate::{ChannelId, Time};

#[derive(Clone, Copy)]
pub(super) enum Event {
    /// The flit in this slot of [`Calendar::strays`] has come through a switch as far as the outputs.
    Head(u32),
    /// Something that kept a channel's sender waiting may be over.
    Wake(ChannelId),
}

/// Most heads are due one constant delay after they are scheduled, so they come sorted, and a plain
/// FIFO holds them with their flits. Everything else goes into the general queue.
pub(super) struct Calendar {
    pub heads: VecDeque<(Time, Flit)>,
    /// No head in the FIFO is later.
    latest: Time,
    /// The latency of the links whose heads belong in the FIFO.
    usual_latency: Time,
    pub others: Queue<Event>,
    pub strays: Pool<Flit>,
}

impl Calendar {
    pub fn new(usual_latency: Time) -> Calendar {
        let (heads, others) = Default::default();
        Calendar { heads, latest: Time::ZERO, usual_latency, others, strays: Pool::new() }
    }

    /// Schedules the head of a flit on a link with this latency.
    #[inline(always)]
    pub fn push_head(&mut self, time: Time, flit: Flit, latency: Time) {
        if (latency == self.usual_latency) & (time >= self.latest) {
            self.latest = time;
            self.heads.push_back((time, flit));
        } else {
            let id = self.strays.insert(flit);
            self.push(time, Event::Head(id));
        }
    }

    #[inline(never)]
    pub fn push(&mut self, time: Time, event: Event) {
        self.others.push(time, event);
    }

    /// Takes the FIFO's first head, if that is the next event and not after `until`.
    #[inline(always)]
    pub fn pop_head(&mut self, until: Time) -> Option<(Time, Flit)> {
        let time = self.heads.front()?.0;
        if (time > until) | self.others.peek().is_some_and(|other| other <= time) {
            return None;
        }
        self.heads.pop_front()
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty() && self.others.peek().is_none()
    }
}
