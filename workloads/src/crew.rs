//! A rank whose main thread only communicates, while other threads and GPUs do its work.
//!
//! The main thread keeps one receive open and waits for whatever ends first. A GPU takes one piece of
//! work at a time: its copy in, its kernel and its copy out do not overlap.

use std::collections::VecDeque;

use hopsim_sim::program::{ANY_SIZE, Direction, Op, Pattern, Status};
use hopsim_sim::{CommId, Rank, RequestId, Time};

const RECEIVE: RequestId = RequestId(0);
const SEND: RequestId = RequestId(1);
/// The request of worker 0.
const FIRST_WORKER: u32 = 2;

/// A piece of work. Only a GPU has to copy its input and output.
#[derive(Clone, Copy)]
pub struct Piece {
    pub input: u64,
    pub time: Time,
    pub output: u64,
}

/// What the main thread has to deal with.
pub enum News {
    /// The worker with this number is free again.
    Done(u32),
    Message {
        from: Rank,
        tag: u32,
    },
}

#[derive(Clone, Default)]
pub struct Crew {
    /// What the main thread does before it waits again.
    agenda: VecDeque<Op>,
    /// The operations that GPUs have left of their pieces, with their workers.
    stages: Vec<(u32, Op)>,
    waiting: bool,
    /// Workers that have a piece, and since when any has.
    working: u32,
    since: Time,
    /// The time in which any had one.
    pub busy: Time,
}

impl Crew {
    pub fn push(&mut self, op: Op) {
        self.agenda.push_back(op);
    }

    /// Sends without waiting.
    pub fn send(&mut self, to: Rank, tag: u32, bytes: u64) {
        self.agenda.extend([Op::send(to, tag, bytes, Some(SEND)), Op::Free(SEND)]);
    }

    /// Opens the receive for the next message.
    pub fn listen(&mut self) {
        let pattern = Pattern { from: None, tag: None, comm: CommId::WORLD };
        self.push(Op::Recv { pattern, capacity: ANY_SIZE, request: Some(RECEIVE) });
    }

    /// Withdraws the open receive.
    pub fn stop_listening(&mut self) {
        self.agenda.extend([Op::Cancel(RECEIVE), Op::Wait(RECEIVE)]);
    }

    /// Hands a piece to a free worker: that GPU of the node, or else CPU threads.
    pub fn start(&mut self, worker: u32, gpu: Option<u32>, piece: Piece, now: Time) {
        if self.working == 0 {
            self.since = now;
        }
        self.working += 1;
        let request = RequestId(FIRST_WORKER + worker);
        if gpu.is_none() {
            return self.push(Op::Background { time: piece.time, request });
        }
        let request = Some(request);
        let copy = |direction, bytes| {
            (bytes > 0).then_some(Op::GpuCopy { direction, bytes, pinned: true, gpu, request })
        };
        let kernel = Some(Op::Kernel { time: piece.time, gpu, request });
        let stages = [copy(Direction::ToGpu, piece.input), kernel, copy(Direction::ToHost, piece.output)];
        self.stages.extend(stages.into_iter().flatten().map(|op| (worker, op)));
        self.advance(worker);
    }

    /// Starts the next stage of a worker's piece, if it has one.
    fn advance(&mut self, worker: u32) -> bool {
        let next = self.stages.iter().position(|(owner, _)| *owner == worker);
        self.agenda.extend(next.map(|index| self.stages.remove(index).1));
        next.is_some()
    }

    /// What ended the wait, if the last operation was one and the program has to know.
    pub fn news(&mut self, status: &Status) -> Option<News> {
        if !std::mem::take(&mut self.waiting) {
            return None;
        }
        if status.request == RECEIVE {
            return Some(News::Message { from: status.from, tag: status.tag });
        }
        let worker = status.request.0 - FIRST_WORKER;
        if self.advance(worker) {
            return None;
        }
        self.working -= 1;
        if self.working == 0 {
            self.busy += status.now - self.since;
        }
        Some(News::Done(worker))
    }

    /// The next operation on the agenda, or else a wait for news.
    pub fn next(&mut self) -> Op {
        self.agenda.pop_front().unwrap_or_else(|| {
            self.waiting = true;
            Op::WaitAny(Box::default())
        })
    }

    /// Whether the agenda is empty and no worker has a piece.
    pub fn is_idle(&self) -> bool {
        self.agenda.is_empty() && self.working == 0
    }
}
