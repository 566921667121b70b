//! The messages between ranks: how tasks spread, and how the run ends.
//!
//! Stealing follows the lifeline scheme of Saraswat and others (2011). A rank with a free worker asks
//! a few ranks at random, then its lifelines, the ranks 1, 2, 4, ... before it. A victim hands over
//! the older half of its ready tasks or refuses. A lifeline remembers whom it refused and sends tasks
//! as soon as it has some to spare, so an idle rank never polls: it asks again only after it has
//! started a task, which bounds the messages even if they take no time.
//!
//! When the last value is ready, three waves run over a binary tree: stop asking; no request of mine or
//! below me is open; exit. So no message is on its way at the end.

use hopsim_sim::Rank;
use hopsim_sim::random::{below, mix};

use super::Runtime;
use super::tree::TaskId;

/// What each message carries beside arguments and values.
const HEADER_BYTES: u64 = 16;

pub enum Letter {
    /// A request for tasks, to a random rank or to the lifeline 2^n before the sender.
    Request {
        lifeline: Option<u32>,
    },
    /// The reply to it; a refusal has no tasks.
    Reply {
        lifeline: Option<u32>,
        tasks: Vec<TaskId>,
    },
    /// Tasks from a lifeline that had refused.
    Relief {
        lifeline: u32,
        tasks: Vec<TaskId>,
    },
    Value(TaskId),
    Stop,
    Quiet,
    Exit,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Running,
    /// This many children in the tree have yet to say that they are quiet.
    Stopping(u32),
    Quiet,
    Left,
}

#[derive(Default)]
pub struct Thief {
    phase: Phase,
    /// Whether a request of its own is unanswered.
    asking: bool,
    /// The random ranks that it may still ask, and how many it has asked in all.
    attempts: u32,
    draws: u64,
    /// Bit n: the lifeline 2^n before it has been asked since it last started a task.
    tried: u32,
    /// Bit n: that lifeline owes it tasks.
    promised: u32,
    /// Bit n: it owes tasks to the rank 2^n after it.
    owed: u32,
}

impl Thief {
    /// Allows another round of requests.
    pub fn renew(&mut self, attempts: u32) {
        (self.attempts, self.tried) = (attempts, 0);
    }

    pub fn has_left(&self) -> bool {
        self.phase == Phase::Left
    }
}

impl Runtime {
    pub(super) fn post(&mut self, from: Rank, to: Rank, letter: Letter) {
        let payload = match &letter {
            Letter::Reply { tasks, .. } | Letter::Relief { tasks, .. } => {
                self.migrations += tasks.len() as u64;
                tasks.iter().map(|&id| self.tree.tasks[id as usize].input).sum()
            }
            Letter::Value(id) => self.tree.tasks[*id as usize].output,
            _ => 0,
        };
        let tag = self.letters.insert(letter) as u32;
        self.processes[from.index()].crew.send(to, tag, HEADER_BYTES + payload);
    }

    pub(super) fn receive(&mut self, rank: Rank, from: Rank, tag: u32) {
        let (letter, process) = (self.letters.remove(tag as usize), &mut self.processes[rank.index()]);
        if !matches!(letter, Letter::Exit) {
            process.crew.listen();
        }
        let bit = |lifeline: Option<u32>| lifeline.map_or(0, |n| 1 << n);
        match letter {
            Letter::Request { lifeline } => {
                process.thief.owed |= bit(lifeline.filter(|_| process.ready.is_empty()));
                let tasks = self.spare(rank);
                self.post(rank, from, Letter::Reply { lifeline, tasks });
            }
            Letter::Reply { lifeline, tasks } => {
                process.thief.asking = false;
                process.thief.promised |= bit(lifeline.filter(|_| tasks.is_empty()));
                process.ready.extend(tasks);
            }
            Letter::Relief { lifeline, tasks } => {
                process.thief.promised &= !bit(Some(lifeline));
                process.ready.extend(tasks);
            }
            Letter::Value(id) => self.deliver(rank, id),
            Letter::Stop => self.stop(rank),
            Letter::Quiet => {
                if let Phase::Stopping(children) = &mut process.thief.phase {
                    *children -= 1;
                }
            }
            Letter::Exit => self.leave(rank),
        }
    }

    /// Takes the older half of a rank's ready tasks, for which it has no free worker.
    fn spare(&mut self, rank: Rank) -> Vec<TaskId> {
        let ready = &mut self.processes[rank.index()].ready;
        ready.drain(..ready.len().div_ceil(2)).collect()
    }

    /// Once its workers have what they can take: shares what is left, asks for more, or winds down.
    pub(super) fn balance(&mut self, rank: Rank) {
        let ranks = self.processes.len() as u32;
        loop {
            let process = &mut self.processes[rank.index()];
            let Some(lifeline) = process.thief.owed.checked_ilog2().filter(|_| !process.ready.is_empty())
            else {
                break;
            };
            process.thief.owed -= 1 << lifeline;
            let tasks = self.spare(rank);
            self.post(rank, Rank((rank.0 + (1 << lifeline)) % ranks), Letter::Relief { lifeline, tasks });
        }
        let process = &mut self.processes[rank.index()];
        let is_free = process.free_threads > 0 || !process.free_gpus.is_empty();
        match process.thief.phase {
            _ if process.thief.asking => {}
            Phase::Running if ranks > 1 && is_free && process.ready.is_empty() => self.ask(rank),
            Phase::Stopping(0) if rank.0 == 0 => {
                if ranks > 1 {
                    process.crew.stop_listening();
                }
                self.leave(rank);
            }
            Phase::Stopping(0) => {
                process.thief.phase = Phase::Quiet;
                self.post(rank, Rank((rank.0 - 1) / 2), Letter::Quiet);
            }
            _ => {}
        }
    }

    /// Sends the next request of this round, if any is left.
    fn ask(&mut self, rank: Rank) {
        let (ranks, thief) = (self.processes.len() as u32, &mut self.processes[rank.index()].thief);
        let (distance, lifeline) = if thief.attempts > 0 {
            (thief.attempts, thief.draws) = (thief.attempts - 1, thief.draws + 1);
            (1 + below(mix(mix(self.seed, rank.0.into()), thief.draws), ranks - 1), None)
        } else {
            let lifeline = (thief.tried | thief.promised).trailing_ones();
            if 1 << lifeline >= ranks {
                return;
            }
            thief.tried |= 1 << lifeline;
            (1 << lifeline, Some(lifeline))
        };
        thief.asking = true;
        self.requests += 1;
        self.post(rank, Rank((rank.0 + ranks - distance) % ranks), Letter::Request { lifeline });
    }

    pub(super) fn stop(&mut self, rank: Rank) {
        let children = self.pass_down(rank, || Letter::Stop);
        self.processes[rank.index()].thief.phase = Phase::Stopping(children);
    }

    fn leave(&mut self, rank: Rank) {
        self.pass_down(rank, || Letter::Exit);
        self.processes[rank.index()].thief.phase = Phase::Left;
    }

    /// Writes to a rank's children in the tree, and returns their number.
    fn pass_down(&mut self, rank: Rank, letter: fn() -> Letter) -> u32 {
        let children = 2 * rank.0 + 1..(2 * rank.0 + 3).min(self.processes.len() as u32);
        children.clone().for_each(|child| self.post(rank, Rank(child), letter()));
        children.len() as u32
    }
}
