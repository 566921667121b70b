//! Max-min fair sharing of links among flows, and the times at which the flows finish.
//!
//! It knows nothing of networks: a link is anything with a capacity.

mod solver;

use self::solver::Solver;
use crate::queue::Queue;
use crate::{Rate, Time, TransferId};

#[derive(Clone, Copy, Default)]
struct Progress {
    /// The bytes left at `since`, from when on the flow has run at `rate`.
    left: f64,
    since: Time,
    rate: f64,
    finish: Time,
    /// The time of its entry in the queue, which is never after `finish`; `None` once it is over.
    queued: Option<Time>,
}

/// Flows in progress.
pub struct Sharing {
    solver: Solver,
    flows: Vec<Progress>,
    finishes: Queue<TransferId>,
    /// The time of the starts and finishes that the solver has yet to take in.
    now: Time,
    finished: Vec<(TransferId, Option<u32>)>,
}

impl Sharing {
    /// Idle links with these capacities, numbered from 0.
    pub fn new(capacities: impl IntoIterator<Item = Rate>) -> Sharing {
        Sharing {
            solver: Solver::new(capacities),
            flows: Vec::new(),
            finishes: Queue::default(),
            now: Time::ZERO,
            finished: Vec::new(),
        }
    }

    /// Starts a flow over `links` that never exceeds `cap`. With infinite `bytes` it runs until
    /// [`Sharing::stop`].
    pub fn start(&mut self, now: Time, id: TransferId, bytes: f64, cap: Rate, links: &[u32]) {
        self.move_to(now);
        if self.flows.len() <= id.index() {
            self.flows.resize(id.index() + 1, Progress::default());
        }
        self.flows[id.index()] = Progress { left: bytes, since: now, ..Progress::default() };
        self.solver.insert(id.0, cap.0, if bytes > 0.0 { links } else { &[] });
    }

    /// Ends a flow before it has finished.
    pub fn stop(&mut self, now: Time, id: TransferId) {
        self.move_to(now);
        self.flows[id.index()].queued = None;
        self.solver.remove(id.0);
    }

    /// When a flow, at its present rate, has `bytes` left; no later than now if that is past.
    #[inline]
    pub fn time_with_left(&mut self, id: TransferId, bytes: f64) -> Time {
        self.settle();
        let flow = &self.flows[id.index()];
        flow.since + Time::from_picos((flow.left - bytes) * 1e12 / flow.rate)
    }

    /// A time before which no flow finishes.
    #[inline]
    pub fn earliest(&mut self) -> Time {
        self.settle();
        self.finishes.peek().unwrap_or(Time::NEVER)
    }

    /// The present rate of a flow.
    pub fn rate(&mut self, id: TransferId) -> Rate {
        self.settle();
        Rate(self.flows[id.index()].rate)
    }

    /// The number of flows on a link.
    #[inline]
    pub fn users(&self, link: u32) -> u64 {
        self.solver.users(link)
    }

    /// Runs on to the next time at which flows finish, unless that lies after `until`.
    pub fn advance(&mut self, until: Time) -> Option<Time> {
        self.finished.clear();
        self.settle();
        let mut until = until;
        while let Some((time, id)) = self.finishes.pop_until(until) {
            let flow = &mut self.flows[id.index()];
            if flow.queued != Some(time) {
                continue;
            }
            if flow.finish > time {
                flow.queued = Some(flow.finish);
                self.finishes.push(flow.finish, id);
            } else {
                flow.queued = None;
                self.finished.push((id, self.solver.remove(id.0)));
                (self.now, until) = (time, time);
            }
        }
        (!self.finished.is_empty()).then_some(self.now)
    }

    /// The flows that the last advance finished, each with the link that last held it back.
    pub fn finished(&self) -> &[(TransferId, Option<u32>)] {
        &self.finished
    }

    fn move_to(&mut self, now: Time) {
        if now != self.now {
            self.settle();
            self.now = now;
        }
    }

    /// Solves for all starts and finishes of one time together, and moves the finishes that changed.
    fn settle(&mut self) {
        let now = self.now;
        self.solver.solve(|id, rate| {
            let flow = &mut self.flows[id as usize];
            if rate == flow.rate {
                return;
            }
            if now > flow.since {
                flow.left -= flow.rate * (now - flow.since).0 as f64 / 1e12;
            }
            (flow.since, flow.rate) = (now, rate);
            flow.finish = now + Time::from_picos(flow.left * 1e12 / rate);
            // A finish that moves later keeps its entry, and is put back when that comes up.
            if flow.left.is_finite() && flow.queued.is_none_or(|queued| flow.finish < queued) {
                flow.queued = Some(flow.finish);
                self.finishes.push(flow.finish, TransferId(id));
            }
        });
    }
}
