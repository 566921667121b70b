//! First-in first-out lists for each rank and key, in constant time however many there are.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::protocol::Side;
use crate::Rank;
use crate::prefetch::{fetch_at, fetch_list};
use crate::slots::{self, Lists};

/// A rank mostly has a few lists, and searching so many side by side is faster than hashing.
const AT_HOME: usize = 32;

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

/// Entries that are all on one side.
#[derive(Clone, Copy)]
struct List {
    oldest: Entry,
    others: slots::List,
}

impl List {
    const NONE: List = List::of(Entry(u32::MAX));

    const fn of(oldest: Entry) -> List {
        List { oldest, others: slots::List::EMPTY }
    }

    #[inline(always)]
    fn is_some(&self) -> bool {
        self.oldest != List::NONE.oldest
    }

    /// Takes the oldest value if it is on the side to `take`, and otherwise adds `leave`.
    #[inline(always)]
    fn exchange(&mut self, take: Side, leave: Option<Entry>, cells: &mut Lists<Entry>) -> Option<u32> {
        let value = self.oldest.on(take);
        match (value, leave) {
            (Some(_), _) => self.oldest = cells.pop(&mut self.others).unwrap_or(List::NONE.oldest),
            (None, Some(entry)) => _ = cells.push(&mut self.others, entry),
            (None, None) => {}
        }
        value
    }
}

pub struct Fifos<K> {
    /// By rank: one list, which may be [`List::NONE`], and further ones.
    first: Vec<(K, List)>,
    more: Vec<Vec<(K, List)>>,
    /// The lists that found their home full, and how many each rank has here.
    elsewhere: FxHashMap<(Rank, K), List>,
    spilt: Vec<u32>,
    cells: Lists<Entry>,
}

impl<K> Default for Fifos<K> {
    fn default() -> Self {
        let (first, more, elsewhere, spilt) = Default::default();
        Fifos { first, more, elsewhere, spilt, cells: Lists::default() }
    }
}

impl<K: Copy + Eq + Hash> Fifos<K> {
    /// Takes the oldest value of the other side, or else leaves `value` to wait for one.
    #[inline]
    pub fn meet(&mut self, rank: Rank, key: K, side: Side, value: u32) -> Option<u32> {
        self.exchange(rank, key, side.other(), Some(Entry::new(side, value)))
    }

    /// Takes the oldest value of a side.
    #[inline]
    pub fn pop(&mut self, rank: Rank, key: K, side: Side) -> Option<u32> {
        self.exchange(rank, key, side, None)
    }

    #[inline(always)]
    fn exchange(&mut self, rank: Rank, key: K, take: Side, leave: Option<Entry>) -> Option<u32> {
        if self.first.len() <= rank.index() {
            self.first.resize(rank.index() + 1, (key, List::NONE));
        }
        let has_more =
            self.has_spilt(rank) || self.more.get(rank.index()).is_some_and(|more| !more.is_empty());
        let (known, list) = &mut self.first[rank.index()];
        if list.is_some() && *known == key {
            return list.exchange(take, leave, &mut self.cells);
        }
        if list.is_some() || has_more {
            return self.exchange_beyond_first(rank, key, take, leave);
        }
        (*known, *list) = (key, List::of(leave?));
        None
    }

    fn exchange_beyond_first(&mut self, rank: Rank, key: K, take: Side, leave: Option<Entry>) -> Option<u32> {
        if self.more.len() <= rank.index() {
            self.more.resize(rank.index() + 1, Vec::new());
        }
        let (has_spilt, more) = (self.has_spilt(rank), &mut self.more[rank.index()]);
        if let Some(position) = more.iter().position(|(known, _)| *known == key) {
            let value = more[position].1.exchange(take, leave, &mut self.cells);
            if !more[position].1.is_some() {
                more.swap_remove(position);
            }
            return value;
        }
        if let Some(list) = has_spilt.then(|| self.elsewhere.get_mut(&(rank, key))).flatten() {
            let value = list.exchange(take, leave, &mut self.cells);
            if !list.is_some() {
                self.elsewhere.remove(&(rank, key));
                self.spilt[rank.index()] -= 1;
            }
            return value;
        }
        let (new, first) = (List::of(leave?), &mut self.first[rank.index()]);
        if !first.1.is_some() {
            *first = (key, new);
        } else if more.len() < AT_HOME {
            more.push((key, new));
        } else {
            self.elsewhere.insert((rank, key), new);
            self.spilt.resize(self.more.len(), 0);
            self.spilt[rank.index()] += 1;
        }
        None
    }

    fn at_home(&self, rank: Rank) -> impl Iterator<Item = &(K, List)> {
        let first = self.first.get(rank.index()).filter(|(_, list)| list.is_some());
        first.into_iter().chain(self.more.get(rank.index()).into_iter().flatten())
    }

    #[inline]
    fn has_spilt(&self, rank: Rank) -> bool {
        self.spilt.get(rank.index()).is_some_and(|&lists| lists > 0)
    }

    #[inline]
    pub fn peek(&self, rank: Rank, key: K, side: Side) -> Option<u32> {
        let at_home = self.at_home(rank).find(|(known, _)| *known == key).map(|(_, list)| list);
        at_home.or_else(|| self.has_spilt(rank).then(|| self.elsewhere.get(&(rank, key)))?)?.oldest.on(side)
    }

    /// Takes `value` out of a list, and returns whether it was there. Unless it is the oldest, that
    /// takes time that grows with the list.
    pub fn remove(&mut self, rank: Rank, key: K, side: Side, value: u32) -> bool {
        if self.peek(rank, key, side) == Some(value) {
            return self.pop(rank, key, side).is_some();
        }
        let values: Vec<_> = std::iter::from_fn(|| self.pop(rank, key, side)).collect();
        for &other in values.iter().filter(|&&other| other != value) {
            self.meet(rank, key, side, other);
        }
        values.contains(&value)
    }

    /// The key of one of a rank's lists on a side.
    pub fn some_key(&self, rank: Rank, side: Side) -> Option<K> {
        let at_home = self.at_home(rank).map(|(key, list)| (*key, list));
        let own = self.elsewhere.iter().filter(|((owner, _), _)| *owner == rank);
        let mut lists = at_home.chain(own.map(|((_, key), list)| (*key, list)));
        lists.find(|(_, list)| list.oldest.on(side).is_some()).map(|(key, _)| key)
    }

    #[inline]
    pub fn fetch_home(&self, rank: Rank) {
        fetch_at(&self.first, rank.index());
        fetch_at(&self.more, rank.index());
    }

    /// To follow [`Fifos::fetch_home`].
    #[inline]
    pub fn fetch_lists(&self, rank: Rank) {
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
        let (mut fifos, mut oracle) = (Fifos::default(), FxHashMap::<_, [VecDeque<u32>; 2]>::default());
        for value in 0..50_000 {
            let bits = mix(1, value.into());
            let (rank, key) = (Rank((bits % 3) as u32), (bits >> 8) % 60);
            let side = [Side::Send, Side::Receive][(bits >> 24) as usize % 2];
            let queues = oracle.entry((rank, key)).or_default();
            assert_eq!(fifos.peek(rank, key, side), queues[side as usize].front().copied());
            if (bits >> 32) % 5 < 3 {
                let met = queues[side.other() as usize].pop_front();
                queues[side as usize].extend(met.is_none().then_some(value));
                assert_eq!(fifos.meet(rank, key, side, value), met);
            } else {
                assert_eq!(fifos.pop(rank, key, side), queues[side as usize].pop_front());
            }
        }
        assert!(!fifos.spilt.is_empty());
    }
}
