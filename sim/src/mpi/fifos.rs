//! First-in first-out lists for each rank and key, in constant time however many there are.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::Rank;

const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct List {
    first: u32,
    last: u32,
}

/// A rank mostly has one list at a time, which lives here and needs no hashing.
#[derive(Clone, Copy)]
struct Home<K> {
    list: Option<(K, List)>,
    elsewhere: u32,
}

pub struct Fifos<K> {
    homes: Vec<Home<K>>,
    elsewhere: FxHashMap<(Rank, K), List>,
    /// A value and the next cell.
    cells: Slab<(u32, u32)>,
}

impl<K> Default for Fifos<K> {
    fn default() -> Self {
        Fifos { homes: Vec::new(), elsewhere: FxHashMap::default(), cells: Slab::new() }
    }
}

impl<K: Copy + Eq + Hash> Fifos<K> {
    pub fn push(&mut self, rank: Rank, key: K, value: u32) {
        if self.homes.len() <= rank.index() {
            self.homes.resize(rank.index() + 1, Home { list: None, elsewhere: 0 });
        }
        let cell = self.cells.insert((value, END)) as u32;
        let (home, new) = (&mut self.homes[rank.index()], List { first: cell, last: cell });
        let list = match &mut home.list {
            Some((known, list)) if *known == key => list,
            None if home.elsewhere == 0 => return home.list = Some((key, new)),
            _ => match self.elsewhere.entry((rank, key)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    entry.insert(new);
                    return home.elsewhere += 1;
                }
            },
        };
        self.cells[list.last as usize].1 = cell;
        list.last = cell;
    }

    pub fn peek(&self, rank: Rank, key: K) -> Option<u32> {
        let home = self.homes.get(rank.index())?;
        let list = match &home.list {
            Some((known, list)) if *known == key => list,
            _ if home.elsewhere == 0 => return None,
            _ => self.elsewhere.get(&(rank, key))?,
        };
        Some(self.cells[list.first as usize].0)
    }

    pub fn pop(&mut self, rank: Rank, key: K) -> Option<u32> {
        let home = self.homes.get_mut(rank.index())?;
        let (value, next);
        match &mut home.list {
            Some((known, list)) if *known == key => {
                (value, next) = self.cells.remove(list.first as usize);
                list.first = next;
                home.list.take_if(|_| next == END);
            }
            _ if home.elsewhere == 0 => return None,
            _ => {
                let Entry::Occupied(mut entry) = self.elsewhere.entry((rank, key)) else { return None };
                (value, next) = self.cells.remove(entry.get().first as usize);
                entry.get_mut().first = next;
                if next == END {
                    entry.remove();
                    home.elsewhere -= 1;
                }
            }
        }
        Some(value)
    }

    /// Takes `value` out of a list, in time that grows with the list. Returns whether it was there.
    pub fn remove(&mut self, rank: Rank, key: K, value: u32) -> bool {
        let values: Vec<_> = std::iter::from_fn(|| self.pop(rank, key)).collect();
        values.iter().filter(|&&other| other != value).for_each(|&other| self.push(rank, key, other));
        values.contains(&value)
    }

    /// The key of some list of each rank that has one.
    pub fn some_keys(&self) -> FxHashMap<Rank, K> {
        let at_home = (0..).zip(&self.homes).filter_map(|(rank, home)| Some((Rank(rank), home.list?.0)));
        self.elsewhere.keys().copied().chain(at_home).collect()
    }
}
