//! First-in first-out lists for each rank and key, in constant time however many there are.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use slab::Slab;
use smallvec::SmallVec;

use crate::Rank;

const END: u32 = u32::MAX;
/// A rank mostly has a few lists, and searching so many side by side is faster than hashing.
const AT_HOME: usize = 27;

/// Its oldest value, and the newest of a ring of cells with the others.
#[derive(Clone, Copy)]
struct List {
    oldest: u32,
    newest: u32,
}

/// A value and the next cell.
type Cells = Slab<(u32, u32)>;

impl List {
    fn push(&mut self, value: u32, cells: &mut Cells) {
        let cell = cells.vacant_key() as u32;
        let next =
            cells.get_mut(self.newest as usize).map_or(cell, |newest| std::mem::replace(&mut newest.1, cell));
        self.newest = cells.insert((value, next)) as u32;
    }

    /// Takes the oldest value, and says whether it was the last.
    #[inline]
    fn pop(&mut self, cells: &mut Cells) -> (u32, bool) {
        let Some(&(_, second)) = cells.get(self.newest as usize) else { return (self.oldest, true) };
        let (value, next) = cells.remove(second as usize);
        match cells.get_mut(self.newest as usize) {
            Some(newest) => newest.1 = next,
            None => self.newest = END,
        }
        (std::mem::replace(&mut self.oldest, value), false)
    }
}

pub struct Fifos<K> {
    homes: Vec<SmallVec<[(K, List); 1]>>,
    /// The lists that found their home full, and how many each rank has here.
    elsewhere: FxHashMap<(Rank, K), List>,
    spilt: Vec<u32>,
    cells: Cells,
}

impl<K> Default for Fifos<K> {
    fn default() -> Self {
        Fifos { homes: Vec::new(), elsewhere: FxHashMap::default(), spilt: Vec::new(), cells: Slab::new() }
    }
}

impl<K: Copy + Eq + Hash> Fifos<K> {
    #[inline]
    fn has_spilt(&self, rank: Rank) -> bool {
        self.spilt.get(rank.index()).is_some_and(|&lists| lists > 0)
    }

    #[inline]
    pub fn push(&mut self, rank: Rank, key: K, value: u32) {
        if self.homes.len() <= rank.index() {
            self.homes.resize(rank.index() + 1, SmallVec::new());
        }
        let (spilt, home, new) =
            (self.has_spilt(rank), &mut self.homes[rank.index()], List { oldest: value, newest: END });
        if let Some((_, list)) = home.iter_mut().find(|(known, _)| *known == key) {
            list.push(value, &mut self.cells);
        } else if let Some(list) = spilt.then(|| self.elsewhere.get_mut(&(rank, key))).flatten() {
            list.push(value, &mut self.cells);
        } else if home.len() < AT_HOME {
            home.push((key, new));
        } else {
            self.elsewhere.insert((rank, key), new);
            self.spilt.resize(self.homes.len(), 0);
            self.spilt[rank.index()] += 1;
        }
    }

    #[inline]
    pub fn peek(&self, rank: Rank, key: K) -> Option<u32> {
        let at_home =
            self.homes.get(rank.index())?.iter().find(|(known, _)| *known == key).map(|(_, list)| list);
        Some(at_home.or_else(|| self.has_spilt(rank).then(|| self.elsewhere.get(&(rank, key)))?)?.oldest)
    }

    #[inline]
    pub fn pop(&mut self, rank: Rank, key: K) -> Option<u32> {
        let home = self.homes.get_mut(rank.index())?;
        if let Some(position) = home.iter().position(|(known, _)| *known == key) {
            let (value, last) = home[position].1.pop(&mut self.cells);
            if last {
                home.swap_remove(position);
            }
            return Some(value);
        }
        let (value, last) =
            self.has_spilt(rank).then(|| self.elsewhere.get_mut(&(rank, key)))??.pop(&mut self.cells);
        if last {
            self.elsewhere.remove(&(rank, key));
            self.spilt[rank.index()] -= 1;
        }
        Some(value)
    }

    /// Takes `value` out of a list, in time that grows with the list. Returns whether it was there.
    pub fn remove(&mut self, rank: Rank, key: K, value: u32) -> bool {
        let values: Vec<_> = std::iter::from_fn(|| self.pop(rank, key)).collect();
        values.iter().filter(|&&other| other != value).for_each(|&other| self.push(rank, key, other));
        values.contains(&value)
    }

    /// The key of one of a rank's lists.
    pub fn some_key(&self, rank: Rank) -> Option<K> {
        let elsewhere = || self.elsewhere.keys().find(|(owner, _)| *owner == rank).map(|(_, key)| *key);
        self.homes.get(rank.index())?.first().map(|(key, _)| *key).or_else(elsewhere)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::random::mix;

    #[test]
    fn agrees_with_a_map_of_queues() {
        let (mut fifos, mut oracle) = (Fifos::default(), FxHashMap::<_, VecDeque<u32>>::default());
        for value in 0..50_000 {
            let bits = mix(1, value.into());
            let (rank, key) = (Rank((bits % 3) as u32), (bits >> 8) % 60);
            let queue = oracle.entry((rank, key)).or_default();
            assert_eq!(fifos.peek(rank, key), queue.front().copied());
            if (bits >> 32) % 5 < 2 {
                fifos.push(rank, key, value);
                queue.push_back(value);
            } else {
                assert_eq!(fifos.pop(rank, key), queue.pop_front());
            }
        }
        assert!(!fifos.spilt.is_empty());
    }
}
