//! Requests: their numbers, their completion and the waits for them.
//!
//! A blocking call is a request without a number, followed by a wait.

use super::{Activity, Engine, Event};
use crate::cause::Ledger;
use crate::program::{Direction, Op, Pattern};
use crate::{Error, Rank, RequestId, Result};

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
    /// Not yet received. The serial orders the receives of a rank.
    Recv {
        pattern: Pattern,
        serial: u64,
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
    number: Option<RequestId>,
}

impl<L: Ledger> Engine<'_, L> {
    /// A pending request. Without a number, the rank waits for it from now on.
    #[inline]
    pub(super) fn request(&mut self, rank: Rank, what: What, number: Option<RequestId>) -> Result<u32> {
        let key = self.requests.insert(Request { rank, what, state: State::Pending, number }) as u32;
        let Some(number) = number else {
            self.ranks[rank.index()].activity = Activity::Waiting(key);
            return Ok(key);
        };
        if number.0 >= MAX_REQUESTS {
            return Err(
                self.fault(rank, format!("has more than {MAX_REQUESTS} open requests; wait for some"))
            );
        }
        let numbered = &mut self.rare(rank).numbered;
        if numbered.len() <= number.index() {
            numbered.resize(number.index() + 1, None);
        }
        match numbered[number.index()].replace(key) {
            None => Ok(key),
            Some(_) => {
                Err(self.fault(rank, format!("starts request {number} while it is open; wait for it first")))
            }
        }
    }

    pub(super) fn key_of(&mut self, rank: Rank, number: RequestId) -> Result<u32> {
        let key = self.rare(rank).numbered.get(number.index()).copied().flatten();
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
        let request = &self.requests[key as usize];
        let process = &self.ranks[request.rank.index()];
        match process.activity {
            Activity::Waiting(awaited) => awaited == key,
            Activity::WaitingForAny if request.state == State::Pending => {
                process.rare.as_ref().is_some_and(|rare| rare.awaited.is_empty())
            }
            _ => request.state == State::Awaited,
        }
    }

    /// Puts the transfer that has just ended on the critical path, if the rank is waiting for it.
    #[inline]
    pub(super) fn hear_of_request(&mut self, key: u32) {
        if self.is_awaited(key) {
            self.hear(self.requests[key as usize].rank);
        }
    }

    /// Completes a request. If its rank waits for it, that rank's clock is up to date.
    #[inline]
    pub(super) fn complete(&mut self, key: u32) {
        let rank = self.requests[key as usize].rank;
        if self.is_awaited(key) {
            self.claim(key);
            return self.wake(rank);
        }
        if std::mem::replace(&mut self.requests[key as usize].state, State::Done) == State::Abandoned {
            self.requests.remove(key as usize);
        } else {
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
            for number in std::mem::take(&mut self.rare(rank).awaited) {
                if let Some(other) = self.rare(rank).numbered[number.index()] {
                    self.requests[other as usize].state = State::Pending;
                }
            }
        }
        self.nodes.schedule(self.ranks[rank.index()].cpu.time, Event::Resume(rank));
    }

    /// Ends a complete request, and tells its rank what it was.
    #[inline]
    fn claim(&mut self, key: u32) {
        let Request { rank, what, state, number } = self.requests.remove(key as usize);
        if let Some(number) = number {
            self.ranks[rank.index()].status.request = number;
            let rare = self.rare(rank);
            rare.numbered[number.index()] = None;
            rare.unclaimed -= u32::from(state == State::Done);
            if rare.unclaimed == 0 {
                rare.completed.clear();
            }
        }
        let result = match what {
            What::Received { from, tag, bytes } => {
                let status = &mut self.ranks[rank.index()].status;
                (status.from, status.tag, status.bytes) = (from, tag, bytes);
                if self.is_staged(rank) { bytes } else { 0 }
            }
            What::Collective { result, .. } => result,
            _ => 0,
        };
        if result > 0 {
            let copy = Op::GpuCopy {
                direction: Direction::ToGpu,
                bytes: result,
                pinned: true,
                gpu: None,
                request: None,
            };
            self.rare(rank).held = Some(copy);
        }
    }

    pub(super) fn wait(&mut self, rank: Rank, number: RequestId) -> Result<()> {
        let key = self.key_of(rank, number)?;
        match self.requests[key as usize].state {
            State::Done => self.claim(key),
            _ => self.ranks[rank.index()].activity = Activity::Waiting(key),
        }
        Ok(())
    }

    pub(super) fn wait_any(&mut self, rank: Rank, numbers: Box<[RequestId]>) -> Result<()> {
        let keys = numbers.iter().map(|&number| self.key_of(rank, number)).collect::<Result<Vec<_>>>()?;
        let is_done = |requests: &slab::Slab<Request>, key: u32| {
            requests
                .get(key as usize)
                .is_some_and(|request| request.rank == rank && request.state == State::Done)
        };
        let mut done = keys.iter().copied().find(|&key| is_done(&self.requests, key));
        while keys.is_empty() && done.is_none() {
            let Some(key) = self.rare(rank).completed.pop_front() else { break };
            done = Some(key).filter(|&key| is_done(&self.requests, key));
        }
        match done {
            Some(key) => self.claim(key),
            None => {
                keys.iter().for_each(|&key| self.requests[key as usize].state = State::Awaited);
                self.rare(rank).awaited = numbers;
                self.ranks[rank.index()].activity = Activity::WaitingForAny;
            }
        }
        Ok(())
    }

    pub(super) fn free(&mut self, rank: Rank, number: RequestId) -> Result<()> {
        let key = self.key_of(rank, number)?;
        self.rare(rank).numbered[number.index()] = None;
        if self.requests[key as usize].state == State::Done {
            self.requests.remove(key as usize);
            self.rare(rank).unclaimed -= 1;
        } else {
            self.requests[key as usize].state = State::Abandoned;
        }
        Ok(())
    }
}
