//! Prefetching the state that the next events will need, in runs too large for the processor's caches.
//!
//! Once the ranks drift apart, each event reads state from all over memory, and waits for one cache
//! miss after another. But memory can serve many independent reads at once. So each layer takes a batch
//! of the next events and goes over it once for every pointer that it has to follow, asking for the
//! cache lines ahead of time. None of this changes a result.

use crate::queue::Queue;

/// From so many ranks on, prefetching saves more than it costs.
pub const LARGE: u32 = 4000;
/// With fewer ranks it does while so many messages are under way.
pub const MANY_MESSAGES: usize = 1 << 15;

const LINE: usize = 64;

/// Asks for the cache lines of `item`, without waiting for them.
#[inline(always)]
pub fn fetch<T>(item: &T) {
    let start = std::ptr::from_ref(item).cast::<i8>();
    (0..size_of::<T>()).step_by(LINE).for_each(|offset| fetch_line(start.wrapping_add(offset)));
    if size_of::<T>() > align_of::<T>() && align_of::<T>() < LINE {
        fetch_line(start.wrapping_add(size_of::<T>() - 1));
    }
}

/// Asks for the element at `index`, if there is one.
#[inline(always)]
pub fn fetch_at<T>(items: &[T], index: usize) {
    items.get(index).into_iter().for_each(fetch);
}

/// Asks for a list; of a long one, only its start and end.
#[inline(always)]
pub fn fetch_list<T>(items: &[T]) {
    let ends = items.as_ptr_range();
    (0..size_of_val(items).min(8 * LINE))
        .step_by(LINE)
        .for_each(|offset| fetch_line(ends.start.cast::<i8>().wrapping_add(offset)));
    fetch_line(ends.end.cast::<i8>().wrapping_sub(1));
}

#[inline(always)]
#[allow(unsafe_code, unused_variables)]
fn fetch_line(address: *const i8) {
    // SAFETY: a prefetch is a hint that neither reads nor faults, whatever the address.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch(address, std::arch::x86_64::_MM_HINT_T0);
    }
}

/// The fewest events in a batch, if there are that many, and the most from one bucket of a queue.
/// What a larger batch fetches is evicted again before it is used.
pub const BATCH: std::ops::Range<usize> = 32..96;

/// The events for which prefetching stops after a batch that [is in order](is_in_order).
pub const PAUSE: usize = 2048;

/// Whether most of these numbers lie near the one before. The processor then prefetches by itself.
pub fn is_in_order(numbers: impl Iterator<Item = u32>) -> bool {
    let (mut near, mut count, mut last) = (0, 0, 0u32);
    for number in numbers {
        (near, count, last) = (near + usize::from(number.abs_diff(last) < 4), count + 1, number);
    }
    count >= BATCH.start / 2 && 8 * near >= 7 * count
}

/// The next events of a queue.
pub struct Batch<E> {
    pub events: Vec<E>,
    /// The events to take before the next batch is due.
    pub left: usize,
}

impl<E> Default for Batch<E> {
    fn default() -> Self {
        Batch { events: Vec::new(), left: 0 }
    }
}

impl<E: Copy> Batch<E> {
    /// To be called for each event that is taken. Returns whether there is a new batch.
    #[inline]
    pub fn refill(&mut self, queue: &Queue<E>) -> bool {
        self.left = self.left.saturating_sub(1);
        self.left == 0 && self.fill(queue)
    }

    fn fill(&mut self, queue: &Queue<E>) -> bool {
        self.events.clear();
        queue.upcoming(&mut self.events, BATCH);
        self.left = self.events.len();
        self.left > 0
    }
}
