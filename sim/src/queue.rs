//! The event queue: a monotone radix queue that keeps ties in the order in which they were pushed.

use crate::Time;

/// Events by time. Nothing may be pushed before the time of the last pop.
#[derive(Debug)]
pub struct Queue<E> {
    /// The time of the last pop.
    base: u64,
    /// The events at `base`, of which the first `taken` are gone.
    current: Vec<E>,
    taken: usize,
    /// Bucket `i` holds the events whose highest bit that differs from `base` is bit `i`.
    buckets: [Vec<(u64, E)>; 64],
    earliest: [u64; 64],
    /// Bit `i` is set if bucket `i` holds anything.
    occupied: u64,
}

impl<E> Default for Queue<E> {
    fn default() -> Self {
        Queue {
            base: 0,
            current: Vec::new(),
            taken: 0,
            buckets: std::array::from_fn(|_| Vec::new()),
            earliest: [u64::MAX; 64],
            occupied: 0,
        }
    }
}

impl<E: Copy> Queue<E> {
    /// Schedules an event.
    #[inline]
    pub fn push(&mut self, time: Time, event: E) {
        debug_assert!(time.0 >= self.base, "an event was scheduled in the past");
        if time.0 == self.base {
            self.current.push(event);
        } else {
            let bucket = (time.0 ^ self.base).ilog2() as usize;
            self.buckets[bucket].push((time.0, event));
            self.earliest[bucket] = self.earliest[bucket].min(time.0);
            self.occupied |= 1 << bucket;
        }
    }

    /// The time of the next event. Earlier ones may still be pushed after this.
    #[inline]
    pub fn peek(&self) -> Option<Time> {
        if self.taken < self.current.len() {
            Some(Time(self.base))
        } else {
            self.earliest.get(self.occupied.trailing_zeros() as usize).map(|&time| Time(time))
        }
    }

    /// Takes the next event, unless it lies after `until`.
    #[inline]
    pub fn pop_until(&mut self, until: Time) -> Option<(Time, E)> {
        if self.peek()? > until {
            return None;
        }
        if self.taken == self.current.len() {
            self.refill();
        }
        self.taken += 1;
        Some((Time(self.base), self.current[self.taken - 1]))
    }

    /// The events that are due at the time of the last pop, in order.
    #[inline]
    pub fn due(&self) -> &[E] {
        &self.current[self.taken..]
    }

    /// Moves on to the earliest time and spreads its bucket over the lower ones.
    fn refill(&mut self) {
        let bucket = self.occupied.trailing_zeros() as usize;
        self.base = std::mem::replace(&mut self.earliest[bucket], u64::MAX);
        self.occupied &= !(1 << bucket);
        self.current.clear();
        self.taken = 0;
        let mut events = std::mem::take(&mut self.buckets[bucket]);
        for (time, event) in events.drain(..) {
            self.push(Time(time), event);
        }
        // Keeping every large bucket would hold the peak number of events once for each bit.
        if events.capacity() <= 1 << 16 {
            self.buckets[bucket] = events;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;
    use std::collections::BinaryHeap;

    use super::*;
    use crate::random::mix;

    #[test]
    fn agrees_with_a_heap_that_breaks_ties_by_order_of_arrival() {
        let (mut queue, mut heap, mut now) = (Queue::default(), BinaryHeap::new(), Time::ZERO);
        for serial in 0..50_000u64 {
            let bits = mix(1, serial);
            if bits % 5 < 3 {
                let time = now + Time((bits >> 16) % (1 << ((bits >> 8) % 40)));
                queue.push(time, serial);
                heap.push(Reverse((time, serial)));
            } else {
                let expected = heap.pop().map(|Reverse(entry)| entry);
                assert_eq!(queue.pop_until(Time::NEVER), expected);
                now = expected.map_or(now, |(time, _)| time);
            }
            assert_eq!(queue.peek(), heap.peek().map(|Reverse((time, _))| *time));
        }
    }
}
