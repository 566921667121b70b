//! Many short lists, threaded through one vector of numbered slots.

use std::ops::{Index, IndexMut};

use crate::read_ahead::fetch_at;
use crate::slots::NONE;

#[derive(Clone, Copy)]
struct Slot<T> {
    item: T,
    next: u32,
}

pub struct Pool<T> {
    slots: Vec<Slot<T>>,
    /// The first of a chain of unused slots.
    unused: u32,
}

/// A FIFO of slots, kept as a ring and known by its last.
#[derive(Clone, Copy, PartialEq)]
pub struct List {
    pub last: u32,
}

impl List {
    pub const EMPTY: List = List { last: NONE };
}

impl<T: Copy + Default> Pool<T> {
    pub fn new() -> Pool<T> {
        Pool { slots: Vec::new(), unused: NONE }
    }

    #[inline(always)]
    pub fn insert(&mut self, item: T) -> u32 {
        if self.unused == NONE {
            self.grow();
        }
        let (id, slot) = (self.unused, &mut self.slots[self.unused as usize]);
        (slot.item, self.unused) = (item, slot.next);
        id
    }

    #[cold]
    fn grow(&mut self) {
        self.unused = self.slots.len() as u32;
        self.slots.push(Slot { item: T::default(), next: NONE });
    }

    #[inline(always)]
    pub fn remove(&mut self, id: u32) -> T {
        let slot = &mut self.slots[id as usize];
        slot.next = std::mem::replace(&mut self.unused, id);
        slot.item
    }

    #[inline(always)]
    pub fn push(&mut self, list: &mut List, item: T) -> u32 {
        let id = self.insert(item);
        let first =
            self.slots.get_mut(list.last as usize).map_or(id, |last| std::mem::replace(&mut last.next, id));
        (self.slots[id as usize].next, list.last) = (first, id);
        id
    }

    /// The slot after `id` in its list; after the last comes the first, and after `NONE` nothing.
    #[inline(always)]
    pub fn after(&self, id: u32) -> Option<u32> {
        self.slots.get(id as usize).map(|slot| slot.next)
    }

    /// Takes `id`, which comes after `before`, out of its list.
    #[inline(always)]
    pub fn unlink(&mut self, list: &mut List, before: u32, id: u32) -> T {
        self.slots[before as usize].next = self.slots[id as usize].next;
        let last = if before == id { NONE } else { before };
        list.last = if list.last == id { last } else { list.last };
        self.remove(id)
    }

    /// Takes the oldest item of a list.
    #[inline(always)]
    pub fn pop(&mut self, list: &mut List) -> Option<T> {
        let first = self.after(list.last)?;
        Some(self.unlink(list, list.last, first))
    }

    /// Asks for the slot by which a list is known.
    #[inline(always)]
    pub fn fetch(&self, list: List) {
        fetch_at(&self.slots, list.last as usize);
    }

    pub fn iter(&self, list: List) -> impl Iterator<Item = &T> {
        let next = move |&id: &u32| self.after(id).filter(|_| id != list.last);
        std::iter::successors(self.after(list.last), next).map(|id| &self[id])
    }
}

impl<T> Index<u32> for Pool<T> {
    type Output = T;
    #[inline(always)]
    fn index(&self, id: u32) -> &T {
        &self.slots[id as usize].item
    }
}

impl<T> IndexMut<u32> for Pool<T> {
    #[inline(always)]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.slots[id as usize].item
    }
}
