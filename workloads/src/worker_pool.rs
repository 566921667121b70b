//! A rank whose main thread only communicates, while its workers (other threads and GPUs) compute.
//!
//! The main thread keeps one receive open, and waits for that or for any worker. A GPU takes one work item at
//! a time, and does not overlap the item's copy in, kernel and copy out.

use std::collections::VecDeque;

use hopsim_sim::program::{ANY_SIZE, Direction, Op, Pattern, Status};
use hopsim_sim::{CommId, Rank, RequestId, Time};

const RECEIVE: RequestId = RequestId(0);
const SEND: RequestId = RequestId(1);
/// The request number of worker 0; those of the other workers follow.
const FIRST_WORKER: u32 = 2;

/// Work for one worker. `input` and `output` are bytes, which only a GPU has to copy.
#[derive(Clone, Copy)]
pub struct WorkItem {
    pub input: u64,
    pub time: Time,
    pub output: u64,
}

/// Why the main thread's wait has ended.
pub enum Event {
    /// The worker with this number is free again.
    Done(u32),
    /// A message has arrived. The program must listen again if it wants another.
    Message { from: Rank, tag: u32 },
}

/// The workers of one rank, and the operations of its main thread.
#[derive(Clone, Default)]
pub struct WorkerPool {
    /// The operations that the main thread performs before it waits again.
    queue: VecDeque<Op>,
    /// The copies and kernels that GPUs have yet to start, each with its worker.
    gpu_stages: Vec<(u32, Op)>,
    /// Whether the last operation was the wait for an event.
    waiting: bool,
    /// How many workers have an item.
    working: u32,
    /// When the present period began in which any worker has an item.
    since: Time,
    /// The total length of such periods.
    pub busy: Time,
}

impl WorkerPool {
    /// Queues an operation of the main thread.
    pub fn push(&mut self, op: Op) {
        self.queue.push_back(op);
    }

    /// Sends without waiting.
    pub fn send(&mut self, to: Rank, tag: u32, bytes: u64) {
        self.queue.extend([Op::send(to, tag, bytes, Some(SEND)), Op::Free(SEND)]);
    }

    /// Opens the receive for the next message.
    pub fn listen(&mut self) {
        let pattern = Pattern { from: None, tag: None, comm: CommId::WORLD };
        self.push(Op::Recv { pattern, capacity: ANY_SIZE, request: Some(RECEIVE) });
    }

    /// Cancels the open receive.
    pub fn stop_listening(&mut self) {
        self.queue.extend([Op::Cancel(RECEIVE), Op::Wait(RECEIVE)]);
    }

    /// Gives an item to a free worker, which is the node's GPU with this number, or else CPU threads.
    pub fn start(&mut self, worker: u32, gpu: Option<u32>, item: WorkItem, now: Time) {
        if self.working == 0 {
            self.since = now;
        }
        self.working += 1;
        let request = RequestId(FIRST_WORKER + worker);
        if gpu.is_none() {
            return self.push(Op::Background { time: item.time, request });
        }
        let request = Some(request);
        let copy = |direction, bytes| {
            (bytes > 0).then_some(Op::GpuCopy { direction, bytes, pinned: true, gpu, request })
        };
        let kernel = Some(Op::Kernel { time: item.time, gpu, request });
        let gpu_stages = [copy(Direction::ToGpu, item.input), kernel, copy(Direction::ToHost, item.output)];
        self.gpu_stages.extend(gpu_stages.into_iter().flatten().map(|op| (worker, op)));
        self.advance(worker);
    }

    /// Queues the next copy or kernel of a worker's item. False if none is left.
    fn advance(&mut self, worker: u32) -> bool {
        let next = self.gpu_stages.iter().position(|(owner, _)| *owner == worker);
        self.queue.extend(next.map(|index| self.gpu_stages.remove(index).1));
        next.is_some()
    }

    /// The event that ended the wait. `None` if the last operation was no wait, or if a GPU has only moved on
    /// to the next stage of its item.
    pub fn take_event(&mut self, status: &Status) -> Option<Event> {
        if !std::mem::take(&mut self.waiting) {
            return None;
        }
        if status.request == RECEIVE {
            return Some(Event::Message { from: status.from, tag: status.tag });
        }
        let worker = status.request.0 - FIRST_WORKER;
        if self.advance(worker) {
            return None;
        }
        self.working -= 1;
        if self.working == 0 {
            self.busy += status.now - self.since;
        }
        Some(Event::Done(worker))
    }

    /// The next queued operation, or else a wait for an event.
    pub fn next(&mut self) -> Op {
        self.queue.pop_front().unwrap_or_else(|| {
            self.waiting = true;
            Op::WaitAny(Box::default())
        })
    }

    /// Whether no operation is queued and no worker has an item.
    pub fn is_idle(&self) -> bool {
        self.queue.is_empty() && self.working == 0
    }
}
