//! The workers that run a loop, and their shares under a static schedule.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use hopsim_sim::{Error, Result, Time};

use super::{Hybrid, KEYS};
use crate::model::{JobContext, MAX_THREADS};
use crate::nodes::NodeGroups;

/// One GPU, or all the threads of a rank.
pub struct Worker {
    /// Which GPU of its node it is.
    pub gpu: Option<u32>,
    /// The threads that divide its chunk evenly among them; 1 for a GPU.
    pub threads: u32,
    /// The flop rate of each of those.
    rate: f64,
    /// The iterations in its present or last chunk.
    pub iterations: u64,
    /// Whether the data that all iterations read has been copied to it.
    pub has_shared: bool,
}

impl Worker {
    fn new(gpu: Option<u32>, threads: u32, rate: f64) -> Worker {
        Worker { gpu, threads, rate, iterations: 0, has_shared: false }
    }

    /// The flop rate of the whole worker.
    pub fn speed(&self) -> f64 {
        self.rate * f64::from(self.threads)
    }

    /// How long its chunk takes at `flops` an iteration.
    pub fn time(&self, flops: f64) -> Time {
        Time::from_secs(self.iterations.div_ceil(self.threads.into()) as f64 * flops / self.rate)
    }
}

/// All workers, and the range of them that each rank has.
type Workers = (Vec<Worker>, Vec<Range<u32>>);

/// Makes a worker of each GPU in use, and of the threads of each rank.
pub fn create(options: &Hybrid, context: &JobContext, nodes: &NodeGroups) -> Result<Workers> {
    let installed = context.host.gpu.count as usize;
    let kinds = match &options.gpus {
        Some(kinds) if !kinds.is_empty() => kinds.clone(),
        None if installed > 0 => vec![vec![context.flop_rate(true)?; installed]],
        _ => vec![Vec::new()],
    };
    if let Some(most) = kinds.iter().map(Vec::len).max().filter(|&most| most > installed) {
        let problem = format!("the loop uses {most} GPUs of a node, but a node has {installed}");
        return Err(Error::key("machine.gpu.count", format!("{problem}; set it to at least {most}")));
    }
    KEYS.within("threads", options.threads.unwrap_or(1), 0..=MAX_THREADS)?;
    let (mut workers, mut ranges) = (Vec::new(), Vec::new());
    for &place in &nodes.place {
        let (rates, first) = (&kinds[place.0 as usize % kinds.len()], workers.len());
        let gpus = nodes.gpus(place, rates.len() as u32);
        workers.extend(gpus.map(|gpu| Worker::new(Some(gpu), 1, rates[gpu as usize].0)));
        let threads = options.threads.unwrap_or((workers.len() == first).into());
        if threads > 0 {
            workers.push(Worker::new(None, threads, context.flop_rate(false)?.0));
        }
        ranges.push(first as u32..workers.len() as u32);
    }
    if workers.is_empty() {
        return KEYS.refuse("threads", "with no threads and no GPUs nothing runs the loop; give at least 1");
    }
    Ok((workers, ranges))
}

/// Divides the iterations evenly, or in proportion to speed. Shares are rounded down, and each iteration that
/// is left goes to the worker that would finish it soonest.
pub fn divide(workers: &mut [Worker], iterations: u64, by_speed: bool) {
    // A worker's threads and the rate of each. An even division treats all workers as one thread of rate 1.
    let capacity =
        |worker: &Worker| if by_speed { (u64::from(worker.threads), worker.rate) } else { (1, 1.0) };
    let total: f64 = workers.iter().map(capacity).map(|(threads, rate)| threads as f64 * rate).sum();
    let mut left = iterations;
    for worker in workers.iter_mut() {
        let (threads, rate) = capacity(worker);
        worker.iterations = ((iterations as f64 * rate / total) as u64 * threads).min(left);
        left -= worker.iterations;
    }
    let with_one_more = |worker: &Worker| {
        let (threads, rate) = capacity(worker);
        // Positive floats are ordered as their bits are.
        ((worker.iterations / threads + 1) as f64 / rate).to_bits()
    };
    let mut soonest: BinaryHeap<_> = workers.iter().map(with_one_more).zip(0usize..).map(Reverse).collect();
    for _ in 0..left {
        let Some(mut top) = soonest.peek_mut() else { break };
        let Reverse((finish, index)) = &mut *top;
        workers[*index].iterations += 1;
        *finish = with_one_more(&workers[*index]);
    }
}
