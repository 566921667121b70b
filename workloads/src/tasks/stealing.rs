//! The messages between ranks: how tasks spread, and how the run ends.
//!
//! Stealing follows the lifeline scheme of Saraswat and others (2011). A rank with a free worker first asks a
//! few random ranks for tasks, and then its lifelines: the ranks 1, 2, 4, ... before it. A rank that is asked
//! hands over the older half of its ready tasks, or refuses if it has none. A lifeline remembers whom it
//! refused, and sends that rank tasks as soon as it has some. An idle rank therefore never polls. It asks
//! again only after it has started a task, which bounds the number of messages even if they take no time.
//!
//! When the last value is ready, three waves of messages run over a binary tree of the ranks. `Stop` goes
//! down, and ends the asking. `Quiet` goes up, once no request of a rank or its subtree is unanswered. `Exit`
//! goes down. So no message is in flight at the end.

use hopsim_sim::Rank;
use hopsim_sim::random::{below, mix};

use super::Runtime;
use super::tree::TaskId;

/// The bytes of each message besides the arguments and values that it carries.
const HEADER_BYTES: u64 = 16;

pub enum Message {
    /// A request for tasks, to a random rank or to the lifeline 2^n before the sender.
    Request { lifeline: Option<u32> },
    /// The reply to it; a refusal has no tasks.
    Reply { lifeline: Option<u32>, tasks: Vec<TaskId> },
    /// Tasks from a lifeline that had refused.
    LifelineTasks { lifeline: u32, tasks: Vec<TaskId> },
    /// The value of a finished task, for the rank on which its parent waits.
    Value(TaskId),
    /// The last value is ready: ask for no more tasks.
    Stop,
    /// No request of the sender or its subtree is unanswered.
    Quiet,
    /// The run is over.
    Exit,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Running,
    /// It has received `Stop`, and waits for `Quiet` from this many children in the tree.
    Stopping(u32),
    Quiet,
    Exited,
}

/// One rank's part in the protocol.
#[derive(Default)]
pub struct Stealing {
    phase: Phase,
    /// Whether a request of its own is unanswered.
    asking: bool,
    /// How many random ranks it may still ask in this round.
    attempts: u32,
    /// How many it has asked in all, which keys the next random choice.
    draws: u64,
    /// Bit n: the lifeline 2^n before it has been asked since it last started a task.
    tried: u32,
    /// Bit n: that lifeline has refused, and will send tasks when it has some.
    promised: u32,
    /// Bit n: it has refused the rank 2^n after it, and will send tasks there when it has some.
    owed: u32,
}

impl Stealing {
    /// Allows another round of requests.
    pub fn restart_round(&mut self, attempts: u32) {
        (self.attempts, self.tried) = (attempts, 0);
    }

    pub fn has_exited(&self) -> bool {
        self.phase == Phase::Exited
    }
}

impl Runtime {
    /// Sends a message, whose size includes the tasks' arguments or the value that it carries.
    pub(super) fn send(&mut self, from: Rank, to: Rank, message: Message) {
        let payload = match &message {
            Message::Reply { tasks, .. } | Message::LifelineTasks { tasks, .. } => {
                self.migrations += tasks.len() as u64;
                tasks.iter().map(|&id| self.tree.tasks[id as usize].input).sum()
            }
            Message::Value(id) => self.tree.tasks[*id as usize].output,
            _ => 0,
        };
        let tag = self.in_flight.insert(message) as u32;
        self.states[from.index()].pool.send(to, tag, HEADER_BYTES + payload);
    }

    pub(super) fn receive(&mut self, rank: Rank, from: Rank, tag: u32) {
        let (message, state) = (self.in_flight.remove(tag as usize), &mut self.states[rank.index()]);
        if !matches!(message, Message::Exit) {
            state.pool.listen();
        }
        let bit = |lifeline: Option<u32>| lifeline.map_or(0, |n| 1 << n);
        match message {
            Message::Request { lifeline } => {
                state.stealing.owed |= bit(lifeline.filter(|_| state.ready.is_empty()));
                let tasks = self.take_half(rank);
                self.send(rank, from, Message::Reply { lifeline, tasks });
            }
            Message::Reply { lifeline, tasks } => {
                state.stealing.asking = false;
                state.stealing.promised |= bit(lifeline.filter(|_| tasks.is_empty()));
                state.ready.extend(tasks);
            }
            Message::LifelineTasks { lifeline, tasks } => {
                state.stealing.promised &= !bit(Some(lifeline));
                state.ready.extend(tasks);
            }
            Message::Value(id) => self.deliver(rank, id),
            Message::Stop => self.stop(rank),
            Message::Quiet => {
                if let Phase::Stopping(children) = &mut state.stealing.phase {
                    *children -= 1;
                }
            }
            Message::Exit => self.exit(rank),
        }
    }

    /// Takes the older half of a rank's ready tasks, for which it has no free worker.
    fn take_half(&mut self, rank: Rank) -> Vec<TaskId> {
        let ready = &mut self.states[rank.index()].ready;
        ready.drain(..ready.len().div_ceil(2)).collect()
    }

    /// Called after the rank's workers have taken what they can. Sends spare tasks to the ranks that are owed
    /// some, and then asks for tasks or takes the next step towards exit.
    pub(super) fn balance(&mut self, rank: Rank) {
        let ranks = self.states.len() as u32;
        while !self.states[rank.index()].ready.is_empty()
            && let Some(lifeline) = self.states[rank.index()].stealing.owed.checked_ilog2()
        {
            self.states[rank.index()].stealing.owed -= 1 << lifeline;
            let (to, tasks) = (Rank((rank.0 + (1 << lifeline)) % ranks), self.take_half(rank));
            self.send(rank, to, Message::LifelineTasks { lifeline, tasks });
        }
        let state = &mut self.states[rank.index()];
        let is_free = state.free_threads > 0 || !state.free_gpus.is_empty();
        match state.stealing.phase {
            _ if state.stealing.asking => {}
            Phase::Running if ranks > 1 && is_free && state.ready.is_empty() => self.ask(rank),
            Phase::Stopping(0) if rank.0 == 0 => {
                if ranks > 1 {
                    state.pool.stop_listening();
                }
                self.exit(rank);
            }
            Phase::Stopping(0) => {
                state.stealing.phase = Phase::Quiet;
                self.send(rank, Rank((rank.0 - 1) / 2), Message::Quiet);
            }
            _ => {}
        }
    }

    /// Sends the next request of this round, if any is left.
    fn ask(&mut self, rank: Rank) {
        let (ranks, stealing) = (self.states.len() as u32, &mut self.states[rank.index()].stealing);
        let (distance, lifeline) = if stealing.attempts > 0 {
            (stealing.attempts, stealing.draws) = (stealing.attempts - 1, stealing.draws + 1);
            (1 + below(mix(mix(self.seed, rank.0.into()), stealing.draws), ranks - 1), None)
        } else {
            let lifeline = (stealing.tried | stealing.promised).trailing_ones();
            if 1 << lifeline >= ranks {
                return;
            }
            stealing.tried |= 1 << lifeline;
            (1 << lifeline, Some(lifeline))
        };
        stealing.asking = true;
        self.requests += 1;
        self.send(rank, Rank((rank.0 + ranks - distance) % ranks), Message::Request { lifeline });
    }

    pub(super) fn stop(&mut self, rank: Rank) {
        let children = self.send_to_children(rank, || Message::Stop);
        self.states[rank.index()].stealing.phase = Phase::Stopping(children);
    }

    fn exit(&mut self, rank: Rank) {
        self.send_to_children(rank, || Message::Exit);
        self.states[rank.index()].stealing.phase = Phase::Exited;
    }

    /// Sends a message to each of a rank's children in the tree, and returns their number.
    fn send_to_children(&mut self, rank: Rank, message: fn() -> Message) -> u32 {
        let children = 2 * rank.0 + 1..(2 * rank.0 + 3).min(self.states.len() as u32);
        children.clone().for_each(|child| self.send(rank, Rank(child), message()));
        children.len() as u32
    }
}
