//! Requests: their numbers, their completion and the waits for them.
//!
//! A blocking call is a request without a number, followed by a wait.

use smallvec::SmallVec;

use super::matching::Wanted;
use super::{Activity, Engine, Event};
use crate::cause::Ledger;
use crate::program::{Direction, Op, Status};
use crate::slots::NONE;
use crate::{Error, Rank, RequestId, Result, Time};

/// The most requests that a rank can number.
const MAX_REQUESTS: u32 = 1 << 24;

/// What a request stands for.
#[derive(Clone, Copy)]
pub enum What {
    Send {
        to: Rank,
        tag: u32,
        bytes: u64,
    },
    /// Not yet received.
    Recv {
        wanted: Wanted,
        capacity: u64,
    },
    Received {
        from: Rank,
        tag: u32,
        bytes: u64,
    },
    /// `result` is what has to go back to the GPU if the collective was staged.
    Collective {
        task: u32,
        result: u64,
    },
    Local,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Pending,
    /// Pending, and one of a list of which any will do.
    Awaited,
    /// Pending, and nobody will ask for it.
    Abandoned,
    Done,
}

pub struct Request {
    pub rank: Rank,
    pub what: What,
    pub state: State,
    /// The program's number for it, or [`NONE`].
    number: u32,
    /// The low bytes of the engine's step in which it was posted; as many as fit beside `state`.
    posted: [u8; 7],
}

impl Request {
    /// Orders the requests of a rank as they were posted.
    pub fn serial(&self) -> u64 {
        let mut bytes = [0; 8];
        bytes[..7].copy_from_slice(&self.posted);
        u64::from_le_bytes(bytes)
    }
}

/// What a rank's program knows of its requests.
#[derive(Clone, Default)]
pub struct Book {
    /// The key of each request by the program's number for it, or [`NONE`].
    pub numbered: SmallVec<[u32; 4]>,
    /// The source, tag and size of the last message.
    pub received: (Rank, u32, u64),
    claimed: RequestId,
    /// Whether it has waited for any of all its requests, so that the order of completion matters.
    keeps_order: bool,
}

impl Book {
    #[inline]
    pub fn status(&self, now: Time) -> Status {
        let (from, tag, bytes) = self.received;
        Status { now, request: self.claimed, from, tag, bytes }
    }

    pub fn open(&self) -> impl Iterator<Item = u32> {
        self.numbered.iter().copied().filter(|&key| key != NONE)
    }
}

impl<L: Ledger> Engine<'_, L> {
    #[inline]
    pub(super) fn book_of(&mut self, rank: Rank) -> &mut Book {
        if self.books.len() <= rank.index() {
            self.books.resize(rank.index() + 1, Book::default());
        }
        &mut self.books[rank.index()]
    }

    /// A pending request. Without a number, the rank waits for it from now on.
    #[inline]
    pub(super) fn request(&mut self, rank: Rank, what: What, number: Option<RequestId>) -> Result<u32> {
        let [posted @ .., _] = self.outcome.events.to_le_bytes();
        let key = self.requests.insert(Request {
            posted,
            rank,
            what,
            state: State::Pending,
            number: number.map_or(NONE, |number| number.0),
        });
        let Some(number) = number else {
            self.ranks[rank.index()].activity = Activity::Waiting(key);
            return Ok(key);
        };
        if number.0 >= MAX_REQUESTS {
            return Err(
                self.fault(rank, format!("has more than {MAX_REQUESTS} open requests; wait for some"))
            );
        }
        let numbered = &mut self.book_of(rank).numbered;
        if numbered.len() <= number.index() {
            numbered.resize(number.index() + 1, NONE);
        }
        match std::mem::replace(&mut numbered[number.index()], key) {
            NONE => Ok(key),
            _ => {
                Err(self.fault(rank, format!("starts request {number} while it is open; wait for it first")))
            }
        }
    }

    #[inline]
    pub(super) fn key_of(&mut self, rank: Rank, number: RequestId) -> Result<u32> {
        let key = self.book_of(rank).numbered.get(number.index()).copied().filter(|&key| key != NONE);
        key.ok_or_else(|| {
            self.fault(rank, format!("names request {number}, which is not open; start it first"))
        })
    }

    /// Bad input, at the last operation of `rank`.
    #[cold]
    pub(super) fn fault(&self, rank: Rank, problem: String) -> Error {
        self.at_last_op(rank, Error::input(format!("rank {rank} {problem}")))
    }

    #[cold]
    pub(super) fn at_last_op(&self, rank: Rank, error: Error) -> Error {
        self.program.place(rank).into_iter().fold(error, Error::at)
    }

    #[inline]
    fn is_awaited(&self, key: u32) -> bool {
        let request = &self.requests[key];
        let process = &self.ranks[request.rank.index()];
        match process.activity {
            Activity::Waiting(awaited) => awaited == key,
            Activity::WaitingForAny if request.state == State::Pending => {
                self.rares.get(process.rare as usize).is_none_or(|rare| rare.awaited.is_empty())
            }
            _ => request.state == State::Awaited,
        }
    }

    /// Puts the transfer that has just ended on the critical path, if the rank is waiting for it.
    #[inline]
    pub(super) fn hear_of_request(&mut self, key: u32) {
        let Request { rank, state, .. } = self.requests[key];
        if self.is_awaited(key) || (state == State::Abandoned && self.has_ended(rank)) {
            self.hear(rank);
        }
    }

    /// Completes a request. If its rank waits for it, that rank's clock is up to date.
    #[inline]
    pub(super) fn complete(&mut self, key: u32) {
        let rank = self.requests[key].rank;
        if self.is_awaited(key) {
            self.claim(key);
            return self.wake(rank);
        }
        if std::mem::replace(&mut self.requests[key].state, State::Done) == State::Abandoned {
            self.release(key);
            if self.has_ended(rank) {
                self.finish_later(rank);
            }
        } else if self.books[rank.index()].keeps_order {
            let rare = self.rare(rank);
            rare.completed.push_back(key);
            rare.unclaimed += 1;
        }
    }

    /// Lets a blocked rank go on as soon as its CPU is free.
    #[inline]
    pub(super) fn wake(&mut self, rank: Rank) {
        let process = &mut self.ranks[rank.index()];
        if std::mem::replace(&mut process.activity, Activity::Calling) == Activity::WaitingForAny {
            for number in
                self.rare_if_any(rank).map(|rare| std::mem::take(&mut rare.awaited)).unwrap_or_default()
            {
                if let Some(other) = self.requests.get_mut(self.books[rank.index()].numbered[number.index()])
                {
                    other.state = State::Pending;
                }
            }
        }
        self.nodes.schedule(self.ranks[rank.index()].cpu.time, Event::Resume(rank));
    }

    /// Frees a request's slot, so that a stale entry for it does not count as complete.
    #[inline]
    fn release(&mut self, key: u32) {
        self.requests.release(key).state = State::Pending;
    }

    /// Frees a request's number.
    #[inline]
    fn strike_out(&mut self, rank: Rank, number: RequestId, state: State) {
        let book = &mut self.books[rank.index()];
        book.numbered[number.index()] = NONE;
        if book.keeps_order && state == State::Done {
            let rare = self.rare(rank);
            rare.unclaimed -= 1;
            if rare.unclaimed == 0 {
                rare.completed.clear();
            }
        }
    }

    /// Ends a complete request, and tells its rank what it was.
    #[inline]
    fn claim(&mut self, key: u32) {
        let Request { rank, what, state, number, .. } = self.requests[key];
        self.release(key);
        if number != NONE {
            self.books[rank.index()].claimed = RequestId(number);
            self.strike_out(rank, RequestId(number), state);
        }
        match what {
            What::Received { from, tag, bytes } => {
                self.book_of(rank).received = (from, tag, bytes);
                if self.is_staged(rank) {
                    self.copy_back(rank, bytes);
                }
            }
            What::Collective { result, .. } => self.copy_back(rank, result),
            _ => {}
        }
    }

    /// Has a rank copy what it has received to its GPU, before it goes on.
    fn copy_back(&mut self, rank: Rank, bytes: u64) {
        if bytes > 0 {
            let copy =
                Op::GpuCopy { direction: Direction::ToGpu, bytes, pinned: true, gpu: None, request: None };
            self.rare(rank).held = Some(Box::new(copy));
        }
    }

    #[inline]
    pub(super) fn wait(&mut self, rank: Rank, number: RequestId) -> Result<()> {
        let key = self.key_of(rank, number)?;
        match self.requests[key].state {
            State::Done => self.claim(key),
            _ => self.ranks[rank.index()].activity = Activity::Waiting(key),
        }
        Ok(())
    }

    pub(super) fn wait_any(&mut self, rank: Rank, numbers: Box<[RequestId]>) -> Result<()> {
        let keys = numbers.iter().map(|&number| self.key_of(rank, number)).collect::<Result<Vec<_>>>()?;
        let done = match keys.is_empty() {
            true => self.oldest_complete(rank),
            false => keys.iter().copied().find(|&key| self.requests[key].state == State::Done),
        };
        match done {
            Some(key) => self.claim(key),
            None => {
                if !keys.is_empty() {
                    keys.iter().for_each(|&key| self.requests[key].state = State::Awaited);
                    self.rare(rank).awaited = numbers;
                }
                self.ranks[rank.index()].activity = Activity::WaitingForAny;
            }
        }
        Ok(())
    }

    /// Those that were complete before the rank first asked count in the order in which they were posted.
    fn oldest_complete(&mut self, rank: Rank) -> Option<u32> {
        let is_first = !std::mem::replace(&mut self.book_of(rank).keeps_order, true);
        let (process, requests) = (&mut self.ranks[rank.index()], &self.requests);
        let is_done = |key: &u32| requests[*key].rank == rank && requests[*key].state == State::Done;
        if is_first {
            let mut done: Vec<_> = self.books[rank.index()].open().filter(is_done).collect();
            done.sort_unstable_by_key(|&key| requests[key].serial());
            for key in done {
                let rare = process.rare(&mut self.rares);
                rare.completed.push_back(key);
                rare.unclaimed += 1;
            }
        }
        let completed = &mut self.rares.get_mut(process.rare as usize)?.completed;
        std::iter::from_fn(|| completed.pop_front()).find(is_done)
    }

    pub(super) fn free(&mut self, rank: Rank, number: RequestId) -> Result<()> {
        let key = self.key_of(rank, number)?;
        let state = std::mem::replace(&mut self.requests[key].state, State::Abandoned);
        self.strike_out(rank, number, state);
        if state == State::Done {
            self.release(key);
        }
        Ok(())
    }
}
