//! Pools of engines, such as the DMA engines of each NIC, and the stages that queue for one.

use crate::TransferId;
use crate::cause::Cause;
use crate::prefetch::fetch_at;
use crate::slots::{List, Lists, grow_to};

#[derive(Clone, Copy, Default)]
struct PoolState {
    busy: u32,
    waiting: List,
}

/// Numbered pools that all have the same number of engines.
pub struct Engines {
    /// `None` if there is no limit.
    size: Option<u32>,
    /// The cause of waiting that more engines would remove.
    shortage: Cause,
    pools: Vec<PoolState>,
    waiting: Lists<TransferId>,
    /// By pool, if the run is explained: what kept its last engine busy, where more engines would not help.
    kept_by: Vec<Option<Cause>>,
}

/// One of the pools.
pub struct EnginePool<'a> {
    all: &'a mut Engines,
    index: usize,
}

impl Engines {
    pub fn new(size: Option<u32>, shortage: Cause) -> Engines {
        Engines { size, shortage, pools: Vec::new(), waiting: Lists::default(), kept_by: Vec::new() }
    }

    /// The pool with the number that `index` gives; `None` if there is no limit.
    pub fn pool(&mut self, index: impl FnOnce() -> usize) -> Option<EnginePool<'_>> {
        self.size.map(|_| EnginePool { all: self, index: index() })
    }
}

impl EnginePool<'_> {
    /// Gives a stage an engine. If none is free, the stage queues and the result is false.
    #[inline]
    pub fn acquire(self, stage: TransferId) -> bool {
        let state = grow_to(&mut self.all.pools, self.index);
        if Some(state.busy) == self.all.size {
            self.all.waiting.push(&mut state.waiting, stage);
            return false;
        }
        state.busy += 1;
        true
    }

    /// Frees an engine. If stages queue, the oldest gets it, and is returned with the cause of its wait.
    #[inline]
    pub fn release(self) -> Option<(TransferId, Cause)> {
        let Engines { pools, waiting, kept_by, shortage, .. } = self.all;
        let state = &mut pools[self.index];
        let next = waiting.pop(&mut state.waiting);
        state.busy -= u32::from(next.is_none());
        Some((next?, kept_by.get(self.index).copied().flatten().unwrap_or(*shortage)))
    }

    /// Sets the cause of the waits that end from now on; `None` is the shortage of engines itself.
    pub fn blame(self, cause: Option<Cause>) {
        *grow_to(&mut self.all.kept_by, self.index) = cause;
    }

    pub fn prefetch(self) {
        fetch_at(&self.all.pools, self.index);
    }
}
