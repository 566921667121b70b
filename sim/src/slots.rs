//! Numbered slots that are reused.
//!
//! A slab would check a tag at every use, and could not be asked to fetch a slot without reading it.

use std::ops::{Index, IndexMut};

use crate::read_ahead::fetch_at;

/// No slot.
pub const NONE: u32 = u32::MAX;

pub struct Slots<T> {
    items: Vec<T>,
    /// The last to be released is the first to be used again, while it is still in the cache.
    unused: Vec<u32>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Slots { items: Vec::new(), unused: Vec::new() }
    }
}

impl<T> Slots<T> {
    /// Room that is never used takes no memory, while growing would hold the items twice for a moment.
    pub fn with_room(items: usize) -> Self {
        // It does take address space, which may be limited.
        Slots { items: Vec::with_capacity(items.min((128 << 20) / size_of::<T>())), unused: Vec::new() }
    }
    #[inline(always)]
    pub fn insert(&mut self, item: T) -> u32 {
        let Some(key) = self.unused.pop() else {
            self.items.push(item);
            return self.items.len() as u32 - 1;
        };
        self[key] = item;
        key
    }

    /// Frees a slot. Its item stays readable until the next insertion.
    #[inline(always)]
    pub fn release(&mut self, key: u32) -> &mut T {
        self.unused.push(key);
        &mut self[key]
    }

    /// Nothing for [`NONE`].
    #[inline(always)]
    pub fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        self.items.get_mut(key as usize)
    }

    #[inline(always)]
    pub fn fetch(&self, key: u32) {
        fetch_at(&self.items, key as usize);
    }

    pub fn in_use(&self) -> usize {
        self.items.len() - self.unused.len()
    }

    /// The item in the lowest slot that is in use.
    pub fn first(&mut self) -> Option<&T> {
        if self.in_use() == 0 {
            return None;
        }
        self.unused.sort_unstable();
        self.items.get((0..).zip(&self.unused).take_while(|(key, unused)| key == *unused).count())
    }
}

impl<T> Index<u32> for Slots<T> {
    type Output = T;
    #[inline(always)]
    fn index(&self, key: u32) -> &T {
        &self.items[key as usize]
    }
}

impl<T> IndexMut<u32> for Slots<T> {
    #[inline(always)]
    fn index_mut(&mut self, key: u32) -> &mut T {
        &mut self.items[key as usize]
    }
}
