//! Queues in which messages and receivers wait for each other: one for each rank and key.
//!
//! A queue holds either messages or receivers, since one of each would have matched. Finding a queue
//! takes constant time however many a rank has: its first is stored inline, the next few in a short
//! list, and the rest in a hash map. That holds them in pages of neighbouring peers, since a rank with so
//! many mostly has one for every peer.

use std::hash::Hash;
use std::marker::PhantomData;

use rustc_hash::FxHashMap;

use super::envelope::Side;
use super::event::MessageId;
use crate::Rank;
use crate::memory::ROOM_TO_KEEP;
use crate::prefetch::{fetch_at, fetch_list};
use crate::slots::{self, Key, Lists};

/// The length of a rank's short list. Searching so many is faster than hashing.
const MOST_LISTED: usize = 32;

/// The queues in one page of the hash map.
const PAGE: u32 = 8;

type Page = [Queue; PAGE as usize];

/// What tells a rank's queues apart. It names a peer, among other things.
pub trait QueueKey: Copy + Eq + Hash {
    fn peer(&mut self) -> &mut u32;

    /// The key of its page, and its position there.
    #[inline]
    fn in_page(mut self) -> (Self, usize) {
        let position = *self.peer() % PAGE;
        *self.peer() -= position;
        (self, position as usize)
    }
}

impl QueueKey for Rank {
    fn peer(&mut self) -> &mut u32 {
        &mut self.0
    }
}

impl<T: Copy + Eq + Hash> QueueKey for (T, Rank) {
    fn peer(&mut self) -> &mut u32 {
        self.1.peer()
    }
}

/// The key of a message or of its receiver, with the side that it is on.
#[derive(Clone, Copy, Default, PartialEq)]
struct Entry(u32);

impl Entry {
    fn new(side: Side, value: u32) -> Entry {
        Entry(value << 1 | side as u32)
    }

    fn on(self, side: Side) -> Option<u32> {
        (self.0 & 1 == side as u32).then_some(self.0 >> 1)
    }
}

/// Entries that are all on one side. The oldest is stored inline, since it is mostly the only one.
#[derive(Clone, Copy)]
struct Queue {
    oldest: Entry,
    others: slots::List,
}

impl Queue {
    const NONE: Queue = Queue::of(Entry(u32::MAX));

    const fn of(oldest: Entry) -> Queue {
        Queue { oldest, others: slots::List::EMPTY }
    }

    #[inline(always)]
    fn is_some(&self) -> bool {
        self.oldest != Queue::NONE.oldest
    }

    /// Takes the oldest value if it is on the side to `take`, and otherwise adds `leave`.
    #[inline(always)]
    fn exchange(&mut self, take: Side, leave: Option<Entry>, cells: &mut Lists<Entry>) -> Option<u32> {
        let value = self.oldest.on(take);
        match (value, leave) {
            (Some(_), _) => self.oldest = cells.pop(&mut self.others).unwrap_or(Queue::NONE.oldest),
            (None, Some(entry)) => _ = cells.push(&mut self.others, entry),
            (None, None) => {}
        }
        value
    }
}

/// `K` is a [`QueueKey`], and `R` is the key of a receiver.
pub struct MatchQueues<K, R> {
    /// By rank: its first queue, which may be [`Queue::NONE`], and the short list.
    first: Vec<(K, Queue)>,
    more: Vec<Vec<(K, Queue)>>,
    /// The queues that found the short list full, and how many of them each rank has.
    hashed: FxHashMap<(Rank, K), Page>,
    hashed_counts: Vec<u32>,
    cells: Lists<Entry>,
    receiver: PhantomData<R>,
}

impl<K, R> Default for MatchQueues<K, R> {
    fn default() -> Self {
        let (first, more, hashed, hashed_counts, cells, receiver) = Default::default();
        MatchQueues { first, more, hashed, hashed_counts, cells, receiver }
    }
}

impl<K: QueueKey, R: Key> MatchQueues<K, R> {
    /// Takes the oldest receiver, or else leaves the message to wait for one.
    pub fn offer(&mut self, rank: Rank, key: K, message: MessageId) -> Option<R> {
        self.meet(rank, key, Side::Send, message.number()).map(R::from_number)
    }

    /// Takes the oldest message, or else leaves the receiver to wait for one.
    pub fn post(&mut self, rank: Rank, key: K, receiver: R) -> Option<MessageId> {
        self.meet(rank, key, Side::Receive, receiver.number()).map(MessageId::from_number)
    }

    pub fn take_message(&mut self, rank: Rank, key: K) -> Option<MessageId> {
        self.pop(rank, key, Side::Send).map(MessageId::from_number)
    }

    pub fn oldest_message(&self, rank: Rank, key: K) -> Option<MessageId> {
        self.peek(rank, key, Side::Send).map(MessageId::from_number)
    }

    pub fn oldest_receiver(&self, rank: Rank, key: K) -> Option<R> {
        self.peek(rank, key, Side::Receive).map(R::from_number)
    }

    /// Takes the oldest value of the other side, or else leaves `value` to wait for one.
    fn meet(&mut self, rank: Rank, key: K, side: Side, value: u32) -> Option<u32> {
        self.exchange(rank, key, side.other(), Some(Entry::new(side, value)))
    }

    /// Takes the oldest value of a side.
    fn pop(&mut self, rank: Rank, key: K, side: Side) -> Option<u32> {
        self.exchange(rank, key, side, None)
    }

    #[inline(always)]
    fn exchange(&mut self, rank: Rank, key: K, take: Side, leave: Option<Entry>) -> Option<u32> {
        if self.first.len() <= rank.index() {
            self.first.resize(rank.index() + 1, (key, Queue::NONE));
        }
        let has_more =
            self.has_hashed(rank) || self.more.get(rank.index()).is_some_and(|more| !more.is_empty());
        let (known, queue) = &mut self.first[rank.index()];
        if queue.is_some() && *known == key {
            return queue.exchange(take, leave, &mut self.cells);
        }
        if queue.is_some() || has_more {
            return self.exchange_beyond_first(rank, key, take, leave);
        }
        (*known, *queue) = (key, Queue::of(leave?));
        None
    }

    fn exchange_beyond_first(&mut self, rank: Rank, key: K, take: Side, leave: Option<Entry>) -> Option<u32> {
        if self.more.len() <= rank.index() {
            self.more.resize(rank.index() + 1, Vec::new());
        }
        let (has_hashed, more) = (self.has_hashed(rank), &mut self.more[rank.index()]);
        if let Some(position) = more.iter().position(|(known, _)| *known == key) {
            let value = more[position].1.exchange(take, leave, &mut self.cells);
            if !more[position].1.is_some() {
                more.swap_remove(position);
            }
            return value;
        }
        let (page_key, position) = key.in_page();
        if has_hashed
            && let Some(page) = self.hashed.get_mut(&(rank, page_key)).filter(|page| page[position].is_some())
        {
            let value = page[position].exchange(take, leave, &mut self.cells);
            self.hashed_counts[rank.index()] -= u32::from(!page[position].is_some());
            if !page.iter().any(Queue::is_some) {
                self.hashed.remove(&(rank, page_key));
                if self.hashed.capacity() > ROOM_TO_KEEP + 8 * self.hashed.len() {
                    self.hashed.shrink_to_fit();
                }
            }
            return value;
        }
        let (new, first) = (Queue::of(leave?), &mut self.first[rank.index()]);
        if !first.1.is_some() {
            *first = (key, new);
        } else if more.len() < MOST_LISTED {
            more.push((key, new));
        } else {
            self.hashed.entry((rank, page_key)).or_insert([Queue::NONE; PAGE as usize])[position] = new;
            self.hashed_counts.resize(self.more.len(), 0);
            self.hashed_counts[rank.index()] += 1;
        }
        None
    }

    fn unhashed(&self, rank: Rank) -> impl Iterator<Item = &(K, Queue)> {
        let first = self.first.get(rank.index()).filter(|(_, queue)| queue.is_some());
        first.into_iter().chain(self.more.get(rank.index()).into_iter().flatten())
    }

    fn has_hashed(&self, rank: Rank) -> bool {
        self.hashed_counts.get(rank.index()).is_some_and(|&queues| queues > 0)
    }

    fn peek(&self, rank: Rank, key: K, side: Side) -> Option<u32> {
        let unhashed = self.unhashed(rank).find(|(known, _)| *known == key).map(|(_, queue)| queue);
        let hashed = || {
            let (page_key, position) = self.has_hashed(rank).then(|| key.in_page())?;
            Some(&self.hashed.get(&(rank, page_key))?[position]).filter(|queue| queue.is_some())
        };
        unhashed.or_else(hashed)?.oldest.on(side)
    }

    /// Takes a receiver out of its queue, and returns whether it was there. Unless it is the oldest,
    /// that takes time that grows with the queue.
    pub fn withdraw(&mut self, rank: Rank, key: K, receiver: R) -> bool {
        let (side, value) = (Side::Receive, receiver.number());
        if self.peek(rank, key, side) == Some(value) {
            return self.pop(rank, key, side).is_some();
        }
        let values: Vec<_> = std::iter::from_fn(|| self.pop(rank, key, side)).collect();
        for &other in values.iter().filter(|&&other| other != value) {
            self.meet(rank, key, side, other);
        }
        values.contains(&value)
    }

    /// The key of some queue in which a receiver of `rank` waits.
    pub fn some_waiting(&self, rank: Rank) -> Option<K> {
        let unhashed = self.unhashed(rank).map(|(key, queue)| (*key, queue));
        let own = self.hashed.iter().filter(|((owner, _), _)| *owner == rank);
        let hashed = own.flat_map(|(&(_, page_key), page)| {
            (0..).zip(page).filter(|(_, queue)| queue.is_some()).map(move |(position, queue)| {
                let mut key = page_key;
                *key.peer() += position;
                (key, queue)
            })
        });
        let mut queues = unhashed.chain(hashed);
        queues.find(|(_, queue)| queue.oldest.on(Side::Receive).is_some()).map(|(key, _)| key)
    }

    pub fn prefetch(&self, rank: Rank) {
        fetch_at(&self.first, rank.index());
        fetch_at(&self.more, rank.index());
    }

    /// Prefetches the short list, some time after [`MatchQueues::prefetch`].
    #[inline]
    pub fn prefetch_further(&self, rank: Rank) {
        if let Some(more) = self.more.get(rank.index()).filter(|more| !more.is_empty()) {
            fetch_list(more);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::random::mix;

    #[test]
    fn agrees_with_a_map_of_queues_for_each_side() {
        let (mut tested, mut oracle) =
            (MatchQueues::<_, u32>::default(), FxHashMap::<_, [VecDeque<u32>; 2]>::default());
        for value in 0..50_000 {
            let bits = mix(1, value.into());
            let (rank, key) = (Rank((bits % 3) as u32), Rank((bits >> 8) as u32 % 60));
            let side = [Side::Send, Side::Receive][(bits >> 24) as usize % 2];
            let queues = oracle.entry((rank, key)).or_default();
            assert_eq!(tested.peek(rank, key, side), queues[side as usize].front().copied());
            if (bits >> 32) % 5 < 3 {
                let met = queues[side.other() as usize].pop_front();
                queues[side as usize].extend(met.is_none().then_some(value));
                assert_eq!(tested.meet(rank, key, side, value), met);
            } else {
                assert_eq!(tested.pop(rank, key, side), queues[side as usize].pop_front());
            }
        }
        assert!(!tested.hashed_counts.is_empty());
    }
}
