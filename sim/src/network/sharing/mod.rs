//! Max-min fair sharing of links among flows, and the times at which the flows finish.
//!
//! It knows nothing of networks: a link is anything with a capacity.

mod bundles;
mod prefetch;
mod repair;
mod solver;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use self::solver::{Capacities, Pace, Solver};
use crate::prefetch::{Batch, fetch_at};
use crate::queue::Queue;
use crate::slots::NONE;
use crate::{Rate, Time, TransferId};

/// Marks a bundle's number in the queue of finishes.
const BUNDLE: u32 = 1 << 31;

/// A count of bytes that falls at a steady rate.
#[derive(Clone, Copy, Default)]
struct Countdown {
    left: f64,
    since: Time,
    rate: f64,
}

impl Countdown {
    fn left_at(&self, now: Time) -> f64 {
        if now > self.since { self.left - self.rate * (now - self.since).0 as f64 / 1e12 } else { self.left }
    }

    /// When it is down to `bytes`; no later than `since` if that is past.
    fn reaches(&self, bytes: f64) -> Time {
        self.since + Time::from_picos((self.left - bytes) * 1e12 / self.rate)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Progress {
    /// In a bundle only `left` counts: the flow has that much more left than the bundle's countdown.
    countdown: Countdown,
    bundle: u32,
    /// Whether it has an entry in `blame`, as those do that a link has owned.
    held_back: bool,
    /// The time of its entry in the queue, which is never after its finish.
    queued: Option<Time>,
    latency: Time,
}

/// A flow that has finished.
#[derive(Clone, Copy)]
pub struct Finish {
    pub id: TransferId,
    /// As it was started with.
    pub latency: Time,
}

/// Finds the link that held a flow back for longest, by a running majority vote.
#[derive(Clone, Copy)]
struct Blame {
    owner: u32,
    since: Time,
    leader: u32,
    lead: Time,
    /// How long any link has held it back.
    held: Time,
}

impl Blame {
    const NOBODY: Blame =
        Blame { owner: NONE, since: Time::ZERO, leader: NONE, lead: Time::ZERO, held: Time::ZERO };

    fn pass_to(&mut self, owner: u32, now: Time) {
        let held = if self.owner == NONE { Time::ZERO } else { now - self.since };
        (self.leader, self.lead) = match self.leader {
            leader if leader == self.owner => (leader, self.lead + held),
            _ if held > self.lead => (self.owner, held - self.lead),
            leader => (leader, self.lead - held),
        };
        (self.owner, self.since, self.held) = (owner, now, self.held + held);
    }
}

/// The flows of a bundle all advance alike, so one countdown, which runs below zero, serves them all.
#[derive(Default)]
struct Clock {
    countdown: Countdown,
    /// Its flows by the bits of their `left`, which sort like it, and some that have gone.
    members: BinaryHeap<Reverse<(u64, u32)>>,
    size: usize,
    queued: Option<Time>,
}

/// Flows in progress.
pub struct Sharing<'a> {
    pub finds_bottlenecks: bool,

    solver: Solver<'a>,
    flows: Vec<Progress>,
    blame: Vec<Blame>,
    clocks: Vec<Clock>,
    /// Bundles whose next finish may have moved.
    moved: Vec<u32>,
    finishes: Queue<u32>,
    /// The time of the starts and finishes that the solver has yet to take in.
    now: Time,
    finished: Vec<Finish>,
    upcoming: Batch<u32>,
    /// Room for the places of a batch's links.
    reading: Vec<u32>,
}

/// A finish that moves later keeps its entry in the queue, and is put back when that comes up.
#[inline]
fn schedule(finishes: &mut Queue<u32>, queued: &mut Option<Time>, finish: Time, entry: u32) {
    if queued.is_none_or(|queued| finish < queued) {
        *queued = Some(finish);
        finishes.push(finish, entry);
    }
}

impl<'a> Sharing<'a> {
    /// Idle links, numbered from 0. With a `tolerance` of 0 the rates are exact.
    pub fn new(links: usize, capacities: Capacities<'a>, tolerance: f64) -> Self {
        Sharing {
            finds_bottlenecks: false,

            upcoming: Batch::default(),
            reading: Vec::new(),
            solver: Solver::new(links, capacities, tolerance),
            flows: Vec::new(),
            blame: Vec::new(),
            clocks: Vec::new(),
            moved: Vec::new(),
            finishes: Queue::default(),
            now: Time::ZERO,
            finished: Vec::new(),
        }
    }

    /// Starts a flow over `links` that never exceeds `cap`. Its `latency` is only kept for the caller.
    pub fn start(&mut self, now: Time, id: TransferId, bytes: f64, cap: Rate, links: &[u32], latency: Time) {
        self.move_to(now);
        if self.flows.len() <= id.index() {
            self.flows.resize(id.index() + 1, Progress::default());
        }
        self.flows[id.index()] = Progress {
            countdown: Countdown { left: bytes, since: now, rate: 0.0 },
            bundle: NONE,
            held_back: false,
            queued: None,
            latency,
        };
        self.solver.insert(id.0, cap.0, if bytes > 0.0 { links } else { &[] });
    }

    /// Ends a flow before it has finished.
    pub fn stop(&mut self, now: Time, id: TransferId) {
        self.move_to(now);
        self.end(id.0);
    }

    #[inline]
    fn end(&mut self, id: u32) {
        let flow = &mut self.flows[id as usize];
        if let Some(clock) = self.clocks.get_mut(flow.bundle as usize) {
            clock.size -= 1;
        }
        (flow.queued, flow.bundle) = (None, NONE);
        self.solver.remove(id);
    }

    /// When a flow, at its present rate, has `bytes` left; no later than now if that is past.
    #[inline]
    pub fn time_with_left(&mut self, id: TransferId, bytes: f64) -> Time {
        self.settle();
        let Progress { countdown, bundle, .. } = self.flows[id.index()];
        match self.clocks.get(bundle as usize) {
            Some(clock) => clock.countdown.reaches(bytes - countdown.left),
            None => countdown.reaches(bytes),
        }
    }

    /// A time before which no flow finishes.
    #[inline]
    pub fn earliest(&mut self) -> Time {
        self.settle();
        self.finishes.peek().unwrap_or(Time::NEVER)
    }

    /// Has it fetch the state of flows and links before it needs them.
    pub fn prefetch(&mut self, on: bool) {
        self.solver.prefetches = on;
    }

    /// The flows and bundles that it has gone over.
    pub fn visits(&self) -> u64 {
        self.solver.visits
    }

    pub fn capacity(&self, link: u32) -> Rate {
        Rate((self.solver.capacities)(link))
    }

    /// The number of flows on a link.
    #[inline]
    pub fn users(&self, link: u32) -> u64 {
        self.solver.users(link)
    }

    /// Runs on to the next time at which flows finish, unless that lies after `until`.
    pub fn advance(&mut self, mut until: Time) -> Option<Time> {
        self.finished.clear();
        self.settle();
        while let Some((time, entry)) = self.finishes.pop_until(until) {
            if self.solver.prefetches && self.upcoming.refill(&self.finishes) {
                self.read_finishes();
            }
            if entry & BUNDLE != 0 {
                self.finish_in_bundle(entry & !BUNDLE, time);
            } else if let Progress { countdown, queued, .. } = &mut self.flows[entry as usize]
                && queued.take_if(|queued| *queued == time).is_some()
            {
                match countdown.reaches(0.0) {
                    finish if finish > time => schedule(&mut self.finishes, queued, finish, entry),
                    _ => self.finish(entry, time),
                }
            }
            if !self.finished.is_empty() {
                (self.now, until) = (time, time);
            }
        }
        (!self.finished.is_empty()).then_some(self.now)
    }

    /// The flows that the last advance finished.
    pub fn finished(&self) -> &[Finish] {
        &self.finished
    }

    #[inline]
    fn finish(&mut self, id: u32, time: Time) {
        self.end(id);
        let Progress { held_back, latency, .. } = self.flows[id as usize];
        if held_back {
            self.blame[id as usize].pass_to(NONE, time);
        }
        self.finished.push(Finish { id: TransferId(id), latency });
    }

    /// The link that held a finished flow back for longest, and for how long any did. Needs
    /// [`Sharing::finds_bottlenecks`].
    pub fn bottleneck(&self, id: TransferId) -> Option<(u32, Time)> {
        let blame = self.flows.get(id.index())?.held_back.then(|| self.blame[id.index()])?;
        Some((self.solver.number_of(blame.leader)?, blame.held))
    }

    fn finish_in_bundle(&mut self, bundle: u32, time: Time) {
        if self.clocks[bundle as usize].queued.take_if(|queued| *queued == time).is_none() {
            return;
        }
        while let Some((finish, id)) = self.next_in_bundle(bundle) {
            if finish > time {
                return schedule(
                    &mut self.finishes,
                    &mut self.clocks[bundle as usize].queued,
                    finish,
                    bundle | BUNDLE,
                );
            }
            self.finish(id, time);
        }
    }

    /// The flow of a bundle that finishes first, and when.
    fn next_in_bundle(&mut self, bundle: u32) -> Option<(Time, u32)> {
        let clock = &mut self.clocks[bundle as usize];
        let is_member = |&Reverse((left, id)): &Reverse<(u64, u32)>| {
            let flow = &self.flows[id as usize];
            flow.bundle == bundle && flow.countdown.left.to_bits() == left
        };
        if clock.members.len() > 2 * clock.size + 16 {
            clock.members.retain(is_member);
        }
        while !is_member(clock.members.peek()?) {
            clock.members.pop();
        }
        clock.members.peek().map(|&Reverse((left, id))| (clock.countdown.reaches(-f64::from_bits(left)), id))
    }

    #[inline]
    fn move_to(&mut self, now: Time) {
        if now != self.now {
            self.settle();
            self.now = now;
        }
    }

    /// Solves for all starts and finishes of one time together, and moves the finishes that changed.
    #[inline]
    fn settle(&mut self) {
        if self.solver.has_changed() {
            self.solve();
        }
    }

    fn solve(&mut self) {
        let Sharing { solver, flows, blame, clocks, moved, finishes, now, finds_bottlenecks, .. } = self;
        let now = *now;
        solver.solve();
        if solver.prefetches {
            solver.changed.iter().for_each(|&id| fetch_at(flows, id as usize));
        }
        solver.bundles.take_changes(|bundle, rate| {
            clocks.resize_with(clocks.len().max(bundle as usize + 1), Clock::default);
            let clock = &mut clocks[bundle as usize];
            // Starting an empty one from zero keeps its precision.
            let left = if clock.size == 0 { 0.0 } else { clock.countdown.left_at(now) };
            clock.countdown = Countdown { left, since: now, rate };
            moved.push(bundle);
        });
        solver.take_changes(|id, pace, owner| {
            let flow = &mut flows[id as usize];
            if *finds_bottlenecks && owner != NONE && !std::mem::replace(&mut flow.held_back, true) {
                blame.resize(blame.len().max(id as usize + 1), Blame::NOBODY);
                blame[id as usize] = Blame::NOBODY;
            }
            if flow.held_back {
                blame[id as usize].pass_to(owner, now);
            }
            let left = match (clocks.get_mut(flow.bundle as usize), pace) {
                (Some(_), Pace::Bundle(bundle)) if bundle == flow.bundle => return,
                (None, Pace::Own(rate)) if rate == flow.countdown.rate => return,
                (Some(clock), _) => {
                    clock.size -= 1;
                    flow.countdown.left + clock.countdown.left_at(now)
                }
                (None, _) => flow.countdown.left_at(now),
            };
            match pace {
                Pace::Own(rate) => {
                    (flow.countdown, flow.bundle) = (Countdown { left, since: now, rate }, NONE);
                    schedule(finishes, &mut flow.queued, flow.countdown.reaches(0.0), id);
                }
                Pace::Bundle(bundle) => {
                    let clock = &mut clocks[bundle as usize];
                    let left = (left - clock.countdown.left_at(now)).abs();
                    (flow.countdown.left, flow.bundle, flow.queued) = (left, bundle, None);
                    clock.members.push(Reverse((left.to_bits(), id)));
                    clock.size += 1;
                    moved.push(bundle);
                }
            }
        });
        while let Some(bundle) = self.moved.pop() {
            if let Some((finish, _)) = self.next_in_bundle(bundle) {
                schedule(
                    &mut self.finishes,
                    &mut self.clocks[bundle as usize].queued,
                    finish.max(now),
                    bundle | BUNDLE,
                );
            }
        }
    }
}
