//! The packet model's events, by time.

use std::collections::VecDeque;

use super::engine::Flit;
use crate::queue::Queue;
use crate::slots::Slots;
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
    pub others: Queue<Event>,
    pub strays: Slots<Flit>,
}

impl Calendar {
    pub fn new() -> Calendar {
        let (heads, others) = Default::default();
        Calendar { heads, latest: Time::ZERO, others, strays: Default::default() }
    }

    /// Schedules a head, whose delay may be the `usual` one, and returns the flit's copy to be
    /// changed in place: changing it first and copying it then stalls the processor.
    #[inline(always)]
    pub fn push_head(&mut self, time: Time, flit: &Flit, usual: bool) -> &mut Flit {
        if usual & (time >= self.latest) {
            self.latest = time;
            let index = self.heads.len();
            self.heads.push_back((time, *flit));
            &mut self.heads[index].1
        } else {
            let id = self.strays.insert(*flit);
            self.push(time, Event::Head(id));
            &mut self.strays[id]
        }
    }

    #[inline(always)]
    pub fn push(&mut self, time: Time, event: Event) {
        self.others.push(time, event);
    }

    /// Takes the FIFO's first head, if that is the next event and not after `until`.
    #[inline(always)]
    pub fn pop_head(&mut self, until: Time) -> Option<(Time, Flit)> {
        let &(time, flit) = self.heads.front()?;
        if (time > until) | self.others.peek().is_some_and(|other| other <= time) {
            return None;
        }
        self.heads.pop_front();
        Some((time, flit))
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty() && self.others.peek().is_none()
    }
}
