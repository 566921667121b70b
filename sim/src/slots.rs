//! Storage for items that come and go: numbered slots that are reused, and queues linked through them.
//!
//! The `slab` crate would check a tag at every access, and cannot prefetch a slot without reading it.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use crate::TransferId;
use crate::prefetch::fetch_at;

/// The number that stands for no slot.
pub const NONE: u32 = u32::MAX;

/// The number of a slot. Give each kind of item a type of its own with [`slot_keys`].
pub trait Key: Copy + PartialEq {
    fn from_number(number: u32) -> Self;
    fn number(self) -> u32;

    /// For indexing a vector that runs parallel to the slots.
    #[inline(always)]
    fn index(self) -> usize {
        self.number() as usize
    }
}

/// Declares types of [`Key`], as in `slot_keys! { pub struct MessageKey; }`.
/// Each has a constant `NONE`, which is no slot and is also its default.
macro_rules! slot_keys {
    ($($(#[$doc:meta])* $visibility:vis struct $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(u32);

        impl $name {
            pub const NONE: $name = $name($crate::slots::NONE);
        }

        impl Default for $name {
            fn default() -> $name {
                $name::NONE
            }
        }

        $crate::slots::slot_keys!(impl $name);
    )*};
    (impl $name:ident) => {
        impl $crate::slots::Key for $name {
            #[inline(always)]
            fn from_number(number: u32) -> $name {
                $name(number)
            }

            #[inline(always)]
            fn number(self) -> u32 {
                self.0
            }
        }
    };
}
pub(crate) use slot_keys;

slot_keys!(impl TransferId);

impl Key for u32 {
    #[inline(always)]
    fn from_number(number: u32) -> u32 {
        number
    }

    #[inline(always)]
    fn number(self) -> u32 {
        self
    }
}

/// Items of type `T`, each under a key of type `K` from its insertion until its release.
pub struct Slots<T, K = u32> {
    items: Vec<T>,
    /// The last slot to be released is the first to be used again, while it is still in the cache.
    unused: Vec<u32>,
    key: PhantomData<K>,
}

impl<T, K> Default for Slots<T, K> {
    fn default() -> Self {
        Slots { items: Vec::new(), unused: Vec::new(), key: PhantomData }
    }
}

impl<T, K: Key> Slots<T, K> {
    /// Reserves room for `items`. Room that is never used takes no memory, whereas growing would
    /// hold the items twice for a moment.
    pub fn with_capacity(items: usize) -> Self {
        // It does take address space, which may be limited.
        Slots { items: Vec::with_capacity(items.min((128 << 20) / size_of::<T>())), ..Slots::default() }
    }

    #[inline(always)]
    pub fn insert(&mut self, item: T) -> K {
        let Some(number) = self.unused.pop() else {
            self.items.push(item);
            return K::from_number(self.items.len() as u32 - 1);
        };
        self.items[number as usize] = item;
        K::from_number(number)
    }

    /// Frees a slot. Its item stays readable, and is not dropped, until the slot is used again.
    #[inline(always)]
    pub fn release(&mut self, key: K) -> &mut T {
        let item = &mut self.items[key.index()];
        self.unused.push(key.number());
        item
    }

    /// The item under `key`, or `None` if the key is [`NONE`].
    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut T> {
        self.items.get_mut(key.index())
    }

    #[inline(always)]
    pub fn prefetch(&self, key: K) {
        fetch_at(&self.items, key.index());
    }

    /// The number of slots that are in use.
    pub fn in_use(&self) -> usize {
        self.items.len() - self.unused.len()
    }

    /// The keys in use, lowest first. It sorts the free slots, so keep it off hot paths.
    pub fn keys(&self) -> impl Iterator<Item = K> {
        let mut unused = if self.in_use() > 0 { self.unused.clone() } else { Vec::new() };
        unused.sort_unstable();
        let used = (0u32..).filter(move |number| unused.binary_search(number).is_err());
        used.take(self.in_use()).map(K::from_number)
    }

    /// The items under those keys.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.keys().map(|key| &self[key])
    }
}

impl<T, K: Key> Index<K> for Slots<T, K> {
    type Output = T;
    #[inline(always)]
    fn index(&self, key: K) -> &T {
        &self.items[key.index()]
    }
}

impl<T, K: Key> IndexMut<K> for Slots<T, K> {
    #[inline(always)]
    fn index_mut(&mut self, key: K) -> &mut T {
        &mut self.items[key.index()]
    }
}

/// The item at `index` of a vector that is only as long as it has to be, and grows with default items.
#[inline(always)]
pub fn grow_to<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if items.len() <= index {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}

/// The handle of one first-in first-out list, whose items are stored in [`Lists`].
///
/// A list is linked as a ring, so its last slot alone gives both of its ends.
#[derive(Clone, Copy, PartialEq)]
pub struct List {
    last: u32,
}

impl List {
    pub const EMPTY: List = List { last: NONE };
}

impl Default for List {
    fn default() -> List {
        List::EMPTY
    }
}

/// The items of many short [`List`]s, linked through one set of slots.
pub struct Lists<T, K = u32> {
    /// Each item with the number of the next in its list.
    slots: Slots<(T, u32), K>,
}

impl<T, K> Default for Lists<T, K> {
    fn default() -> Self {
        Lists { slots: Slots::default() }
    }
}

impl<T: Copy, K: Key> Lists<T, K> {
    /// Appends an item to a list.
    #[inline(always)]
    pub fn push(&mut self, list: &mut List, item: T) -> K {
        let key = self.slots.insert((item, NONE));
        let last = self.slots.items.get_mut(list.last as usize);
        let first = last.map_or(key.number(), |(_, next)| std::mem::replace(next, key.number()));
        (self.slots[key].1, list.last) = (first, key.number());
        key
    }

    /// Takes the oldest item of a list.
    #[inline(always)]
    pub fn pop(&mut self, list: &mut List) -> Option<T> {
        let last = self.last(*list)?;
        Some(self.remove_after(list, last))
    }

    /// The oldest item of a list.
    #[inline(always)]
    pub fn front(&self, list: List) -> Option<&T> {
        Some(&self[self.after(self.last(list)?)])
    }

    /// The key of the newest item of a list.
    #[inline(always)]
    pub fn last(&self, list: List) -> Option<K> {
        ((list.last as usize) < self.slots.items.len()).then(|| K::from_number(list.last))
    }

    /// The key after `key` in its list. After the last comes the first.
    #[inline(always)]
    pub fn after(&self, key: K) -> K {
        K::from_number(self.slots[key].1)
    }

    /// Takes the item that comes after `before` out of its list.
    #[inline(always)]
    pub fn remove_after(&mut self, list: &mut List, before: K) -> T {
        let key = self.after(before);
        let (item, next) = self.slots[key];
        self.slots[before].1 = next;
        self.slots.release(key);
        let last = if before == key { NONE } else { before.number() };
        list.last = if list.last == key.number() { last } else { list.last };
        item
    }

    /// Prefetches the slot through which a list is reached.
    #[inline(always)]
    pub fn prefetch(&self, list: List) {
        self.slots.prefetch(K::from_number(list.last));
    }

    /// The items of a list, oldest first.
    pub fn iter(&self, list: List) -> impl Iterator<Item = &T> {
        let next = move |&key: &K| (key.number() != list.last).then(|| self.after(key));
        std::iter::successors(self.last(list).map(|last| self.after(last)), next).map(|key| &self[key])
    }
}

impl<T, K: Key> Index<K> for Lists<T, K> {
    type Output = T;
    #[inline(always)]
    fn index(&self, key: K) -> &T {
        &self.slots[key].0
    }
}

impl<T, K: Key> IndexMut<K> for Lists<T, K> {
    #[inline(always)]
    fn index_mut(&mut self, key: K) -> &mut T {
        &mut self.slots[key].0
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::random::mix;

    #[test]
    fn iterates_over_the_slots_in_use_and_reuses_the_last_released() {
        let mut slots = Slots::<char>::default();
        let keys = ['a', 'b', 'c', 'd'].map(|item| slots.insert(item));
        slots.release(keys[2]);
        slots.release(keys[0]);
        assert_eq!(String::from_iter(slots.iter()), "bd");
        assert_eq!(slots.insert('e'), keys[0]);
        assert_eq!(String::from_iter(slots.iter()), "ebd");
    }

    #[test]
    fn lists_agree_with_a_deque_for_each() {
        let (mut lists, mut handles) = (Lists::<u64>::default(), [List::EMPTY; 3]);
        let mut oracle = [const { VecDeque::new() }; 3];
        for item in 0..5000 {
            let bits = mix(1, item);
            let (list, expected) = (&mut handles[bits as usize % 3], &mut oracle[bits as usize % 3]);
            match (bits >> 32) % 4 {
                0 => assert_eq!(lists.pop(list), expected.pop_front()),
                1 if expected.len() > 1 => {
                    let first = lists.after(lists.last(*list).unwrap());
                    assert_eq!(Some(lists.remove_after(list, first)), expected.remove(1));
                }
                _ => {
                    lists.push(list, item);
                    expected.push_back(item);
                }
            }
            assert!(lists.iter(*list).eq(expected.iter()) && lists.front(*list) == expected.front());
        }
    }
}
