//! Pools of engines, such as a NIC's DMA engines, and the legs that wait for one.

use crate::prefetch::fetch_at;
use crate::slots::{List, Lists};

#[derive(Clone, Copy)]
struct State {
    busy: u32,
    waiting: List,
}

#[derive(Default)]
pub struct Engines {
    pools: Vec<State>,
    legs: Lists<u32>,
}

impl Engines {
    /// Gives a leg one of the `size` engines of a pool. If none is free, it queues and gets false.
    #[inline]
    pub fn take(&mut self, pool: u32, size: u32, leg: u32) -> bool {
        if self.pools.len() <= pool as usize {
            self.pools.resize(pool as usize + 1, State { busy: 0, waiting: List::EMPTY });
        }
        let state = &mut self.pools[pool as usize];
        if state.busy == size {
            self.legs.push(&mut state.waiting, leg);
            return false;
        }
        state.busy += 1;
        true
    }

    /// Frees an engine, or hands it to the leg that has waited longest.
    #[inline]
    pub fn release(&mut self, pool: u32) -> Option<u32> {
        let state = &mut self.pools[pool as usize];
        let next = self.legs.pop(&mut state.waiting);
        state.busy -= u32::from(next.is_none());
        next
    }

    #[inline]
    pub fn fetch(&self, pool: u32) {
        fetch_at(&self.pools, pool as usize);
    }
}
