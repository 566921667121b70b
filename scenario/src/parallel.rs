//! Independent simulations on several cores, with one result, one error and one progress however many there are.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use hopsim_sim::{Progress, Result};
use rayon::prelude::*;

/// The units in which the share of a task that is done is counted.
const WHOLE: u64 = 1 << 20;

/// As a [`Watch`](hopsim_sim::Watch), but for several threads.
pub(crate) type SharedWatch<'a> = &'a (dyn Fn(Progress) -> Result<()> + Sync);

/// The bytes that the simulations of a run may take together before they have to take turns.
#[derive(Clone, Copy)]
pub(crate) struct Memory(pub f64);

impl Memory {
    pub const USUAL: Memory = Memory((4u64 << 30) as f64);

    /// How many of so many `tasks` run at a time, if each takes `bytes`.
    pub fn width(self, tasks: usize, bytes: f64) -> usize {
        match tasks.min((self.0 / bytes) as usize) {
            // Asking for the number of threads starts them.
            0 | 1 => 1,
            fit => fit.min(rayon::current_num_threads()),
        }
    }
}

/// The order in which tasks start. With the longest first, the cores finish together.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    FromFirst,
    FromLast,
}

/// Does `work` on each of the `tasks`, `width` at a time, and gives the results in order. `watch` sees the
/// progress of all together.
///
/// The error is that of the first task in the list that fails, as if they had run one after the other. So a
/// failure stops only the tasks after it.
pub(crate) fn run_all<T: Send, R: Send>(
    tasks: Vec<T>,
    (width, start): (usize, Start),
    watch: SharedWatch,
    work: impl Fn(T, SharedWatch) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (count, mut queue) = (tasks.len(), Vec::from_iter(tasks.into_iter().enumerate()));
    if width == 1 || start == Start::FromFirst {
        queue.reverse();
    }
    let (first_failed, events, done) = (AtomicUsize::new(usize::MAX), AtomicU64::new(0), AtomicU64::new(0));
    // Replaces what a task has added to a `sum` so far, and returns the sum.
    let update = |sum: &AtomicU64, added: &AtomicU64, now: u64| {
        let change = now.wrapping_sub(added.swap(now, Relaxed));
        sum.fetch_add(change, Relaxed).wrapping_add(change)
    };
    let run = |(index, task): (usize, T)| {
        let (own_events, own_done) = (AtomicU64::new(0), AtomicU64::new(0));
        let own_watch = |progress: Progress| {
            if first_failed.load(Relaxed) < index {
                return Err(progress.stopped("another simulation failed"));
            }
            let all = update(&done, &own_done, (progress.done.unwrap_or(0.0) * WHOLE as f64) as u64);
            let done =
                if count == 1 { progress.done } else { Some(all as f64 / (count as u64 * WHOLE) as f64) };
            watch(Progress { events: update(&events, &own_events, progress.events), done, ..progress })
        };
        let may_start = if count > 1 { own_watch(Progress::default()) } else { Ok(()) };
        let result = may_start.and_then(|()| work(task, &own_watch));
        match result {
            Ok(_) => _ = update(&done, &own_done, WHOLE),
            Err(_) => _ = first_failed.fetch_min(index, Relaxed),
        }
        (index, result)
    };
    let queue = Mutex::new(queue);
    let work_off_queue = |_| std::iter::from_fn(|| queue.lock().ok()?.pop()).map(run).collect::<Vec<_>>();
    let mut results: Vec<_> = match width {
        1 => work_off_queue(0),
        _ => (0..width).into_par_iter().with_max_len(1).flat_map_iter(work_off_queue).collect(),
    };
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use hopsim_sim::Error;

    use super::*;

    #[test]
    fn results_come_in_order_and_the_first_error_wins_at_any_width() {
        for plan in [(1, Start::FromLast), (3, Start::FromLast), (3, Start::FromFirst)] {
            let run = |failing: &[u32]| {
                run_all(Vec::from_iter(0..9), plan, &|_| Ok(()), |task, watch| {
                    watch(Progress::default())?;
                    if failing.contains(&task) { Err(Error::input(task.to_string())) } else { Ok(task) }
                })
            };
            assert_eq!(run(&[]), Ok(Vec::from_iter(0..9)));
            assert_eq!(run(&[2, 3, 8]), Err(Error::input("2")));
        }
    }

    #[test]
    fn progress_is_that_of_all_tasks() {
        let seen = Mutex::new(Vec::new());
        let watch = |progress: Progress| {
            seen.lock().unwrap().push((progress.events, progress.done.unwrap()));
            Ok(())
        };
        let halfway = Progress { events: 10, done: Some(0.5), ..Progress::default() };
        run_all(vec![(); 2], (1, Start::FromFirst), &watch, |(), watch| watch(halfway)).unwrap();
        assert_eq!(seen.into_inner().unwrap(), [(0, 0.0), (10, 0.25), (10, 0.5), (20, 0.75)]);
    }

    #[test]
    fn large_simulations_take_turns() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(8).build().unwrap();
        let widths = pool.install(|| [1e6, 1e9, 3e9, 1e11].map(|bytes| Memory::USUAL.width(20, bytes)));
        assert_eq!(widths, [8, 4, 1, 1]);
    }
}
