//! The packet model's events, by time.

use std::collections::VecDeque;

use slab::Slab;

use super::engine::Flit;
use crate::queue::Queue;
use crate::{ChannelId, Time};

pub(super) enum Event {
    /// A flit has come through a switch as far as the outputs.
    Head(Flit),
    /// Something that kept a channel's sender waiting may be over.
    Wake(ChannelId),
}

#[derive(Clone, Copy)]
enum Other {
    Stray(u32),
    Wake(ChannelId),
}

/// Most heads are due one constant delay after they are scheduled, so they come sorted, and a plain
/// FIFO holds them with their flits. Everything else goes into the general queue.
#[derive(Default)]
pub(super) struct Calendar {
    pub heads: VecDeque<(Time, Flit)>,
    /// No head in the FIFO is later.
    latest: Time,
    strays: Slab<Flit>,
    others: Queue<Other>,
}

impl Calendar {
    /// `usual` says whether the flit is on the commonest kind of link.
    #[inline(always)]
    pub fn push_head(&mut self, time: Time, flit: Flit, usual: bool) {
        if usual && time >= self.latest {
            self.latest = time;
            self.heads.push_back((time, flit));
        } else {
            self.push_stray(time, flit);
        }
    }

    #[inline(never)]
    fn push_stray(&mut self, time: Time, flit: Flit) {
        self.others.push(time, Other::Stray(self.strays.insert(flit) as u32));
    }

    #[inline(never)]
    pub fn push_wake(&mut self, time: Time, channel: ChannelId) {
        self.others.push(time, Other::Wake(channel));
    }

    /// Takes the next event, unless it lies after `until`.
    #[inline(always)]
    pub fn pop_until(&mut self, until: Time) -> Option<(Time, Event)> {
        let head = self.heads.front().map(|&(time, _)| time).filter(|&time| time <= until);
        match self.others.pop_until(head.unwrap_or(until)) {
            Some((time, Other::Wake(channel))) => Some((time, Event::Wake(channel))),
            Some((time, Other::Stray(id))) => Some((time, Event::Head(self.strays.remove(id as usize)))),
            None => Some((head?, Event::Head(self.heads.pop_front()?.1))),
        }
    }

    /// The flits that are on links.
    pub fn flits(&self) -> usize {
        self.heads.len() + self.strays.len()
    }

    pub fn is_empty(&self) -> bool {
        self.heads.is_empty() && self.others.peek().is_none()
    }
}
