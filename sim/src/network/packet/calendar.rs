//! The packet model's events, by time.

use std::collections::VecDeque;

use crate::queue::Queue;
use crate::{ChannelId, Time};

#[derive(Clone, Copy)]
pub(super) enum Event {
    /// A flit has come through a switch as far as the outputs.
    Head(u32),
    /// Something that kept a channel's sender waiting may be over.
    Wake(ChannelId),
}

/// Most heads are due one constant delay after they are scheduled, so they come sorted and a plain
/// FIFO holds them. Everything else goes into the general queue.
#[derive(Default)]
pub(super) struct Calendar {
    heads: VecDeque<(Time, u32)>,
    others: Queue<Event>,
}

impl Calendar {
    #[inline]
    pub fn push_head(&mut self, time: Time, flit: u32) {
        if self.heads.back().is_none_or(|&(last, _)| last <= time) {
            self.heads.push_back((time, flit));
        } else {
            self.others.push(time, Event::Head(flit));
        }
    }

    #[inline]
    pub fn push_wake(&mut self, time: Time, channel: ChannelId) {
        self.others.push(time, Event::Wake(channel));
    }

    /// Takes the next event, unless it lies after `until`.
    #[inline]
    pub fn pop_until(&mut self, until: Time) -> Option<(Time, Event)> {
        match self.heads.front() {
            Some(&(time, flit)) if time <= until => self.others.pop_until(time).or_else(|| {
                self.heads.pop_front();
                Some((time, Event::Head(flit)))
            }),
            _ => self.others.pop_until(until),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty() && self.others.peek().is_none()
    }
}
