//! Flows that share links max-min fairly, and the times at which they finish.
//!
//! It knows nothing of networks: a link is anything with a capacity. The [`solver`] finds the rates,
//! and [`Sharing`] turns them into progress over time.

mod solver;
#[cfg(test)]
mod tests;
mod vote;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub use self::solver::Capacities;
use self::solver::{RateSource, Solver};
use self::vote::BottleneckVote;
use crate::prefetch::{Batch, PAUSE, fetch_at, is_in_order};
use crate::queue::Queue;
use crate::slots::{NONE, grow_to};
use crate::{Rate, Time, TransferId};

/// Set in an entry of the queue of finishes if the rest is the number of a bundle, not of a flow.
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

    /// When it is down to `bytes`; `since` if it was there already.
    fn reaches(&self, bytes: f64) -> Time {
        self.since + Time::from_picos((self.left - bytes) * 1e12 / self.rate)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct FlowProgress {
    /// In a bundle only `left` counts: the flow has that much more left than the bundle's countdown.
    countdown: Countdown,
    /// The bundle that it is in, or [`NONE`].
    bundle: u32,
    /// Whether a link has ever limited it. Only then is its entry in `Sharing::votes` valid.
    held_back: bool,
    /// The time of its entry in the queue, which is never after its finish.
    queued: Option<Time>,
    latency: Time,
}

/// A flow that has finished.
#[derive(Clone, Copy)]
pub struct Finish {
    pub id: TransferId,
    /// The latency that was given to [`Sharing::start`].
    pub latency: Time,
}

/// The flows of a bundle all advance alike, so one countdown, which runs below zero, serves them all.
#[derive(Default)]
struct BundleProgress {
    countdown: Countdown,
    /// Its flows, keyed by the bits of their `left`, which sort like its value. Flows that have left the
    /// bundle are removed lazily; `size` counts the true members.
    members: BinaryHeap<Reverse<(u64, u32)>>,
    size: usize,
    queued: Option<Time>,
}

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// The fraction of its capacity by which a link's load may be off; 0 for exact rates.
    pub tolerance: f64,
    /// Whether to prefetch the state of flows and links.
    pub prefetch: bool,
    /// Whether to gather what [`Sharing::bottleneck`] needs.
    pub find_bottlenecks: bool,
}

/// Flows in progress.
#[derive(Default)]
pub struct Sharing<'a> {
    options: Options,
    solver: Solver<'a>,
    /// By flow.
    flows: Vec<FlowProgress>,
    votes: Vec<BottleneckVote>,
    /// By bundle.
    bundles: Vec<BundleProgress>,
    /// Bundles whose next finish may have moved.
    moved: Vec<u32>,
    /// Flows and bundles by the time of their next finish, or an earlier time.
    finishes: Queue<u32>,
    /// The time of the starts and finishes for which the rates have yet to be solved.
    now: Time,
    finished: Vec<Finish>,
    /// The next entries of `finishes`, for prefetching.
    upcoming: Batch<u32>,
}

/// Makes sure that `entry` is queued for no later than `finish`. An entry whose finish has moved later
/// stays where it is, and is queued again when it comes up.
#[inline]
fn schedule(finishes: &mut Queue<u32>, queued: &mut Option<Time>, finish: Time, entry: u32) {
    if queued.is_none_or(|queued| finish < queued) {
        *queued = Some(finish);
        finishes.push(finish, entry);
    }
}

impl<'a> Sharing<'a> {
    /// `links` idle links, numbered from 0.
    pub fn new(links: usize, capacities: Capacities<'a>, options: Options) -> Self {
        let solver = Solver::new(links, capacities, options.tolerance, options.prefetch);
        Sharing { options, solver, ..Sharing::default() }
    }

    /// Starts a flow over `links` that never exceeds `cap`. Its `latency` is only kept for the caller.
    pub fn start(&mut self, now: Time, id: TransferId, bytes: f64, cap: Rate, links: &[u32], latency: Time) {
        self.move_to(now);
        let countdown = Countdown { left: bytes, since: now, rate: 0.0 };
        *grow_to(&mut self.flows, id.index()) =
            FlowProgress { countdown, bundle: NONE, held_back: false, queued: None, latency };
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
        if let Some(shared) = self.bundles.get_mut(flow.bundle as usize) {
            shared.size -= 1;
        }
        (flow.queued, flow.bundle) = (None, NONE);
        self.solver.remove(id);
    }

    /// When a flow, at its present rate, will have `bytes` left; no later than now if it has fewer.
    #[inline]
    pub fn time_with_left(&mut self, id: TransferId, bytes: f64) -> Time {
        self.update_rates();
        let FlowProgress { countdown, bundle, .. } = self.flows[id.index()];
        match self.bundles.get(bundle as usize) {
            Some(shared) => shared.countdown.reaches(bytes - countdown.left),
            None => countdown.reaches(bytes),
        }
    }

    /// A time before which no flow finishes.
    #[inline]
    pub fn earliest(&mut self) -> Time {
        self.update_rates();
        self.finishes.peek().unwrap_or(Time::NEVER)
    }

    /// The number of flows and bundles that the solver has gone over.
    pub fn visits(&self) -> u64 {
        self.solver.visits()
    }

    pub fn capacity(&self, link: u32) -> Rate {
        Rate(self.solver.capacity(link))
    }

    /// The number of flows on a link.
    #[inline]
    pub fn users(&self, link: u32) -> u64 {
        self.solver.users(link)
    }

    /// Runs on to the next time at which flows finish, unless that lies after `until`.
    pub fn advance(&mut self, mut until: Time) -> Option<Time> {
        self.finished.clear();
        self.update_rates();
        while let Some((time, entry)) = self.finishes.pop_until(until) {
            if self.options.prefetch && self.upcoming.refill(&self.finishes) {
                self.prefetch_finishes();
            }
            if entry & BUNDLE != 0 {
                self.finish_in_bundle(entry & !BUNDLE, time);
            } else if let FlowProgress { countdown, queued, .. } = &mut self.flows[entry as usize]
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
        let FlowProgress { held_back, latency, .. } = self.flows[id as usize];
        if held_back {
            self.votes[id as usize].switch_to(NONE, time);
        }
        self.finished.push(Finish { id: TransferId(id), latency });
    }

    /// The link that held a finished flow back for longest, and for how long any did. Needs
    /// [`Options::find_bottlenecks`].
    pub fn bottleneck(&self, id: TransferId) -> Option<(u32, Time)> {
        let vote = self.flows.get(id.index())?.held_back.then(|| self.votes[id.index()])?;
        Some((self.solver.number_of(vote.leader)?, vote.held))
    }

    fn finish_in_bundle(&mut self, bundle: u32, time: Time) {
        if self.bundles[bundle as usize].queued.take_if(|queued| *queued == time).is_none() {
            return;
        }
        while let Some((finish, id)) = self.next_in_bundle(bundle) {
            if finish > time {
                return self.schedule_bundle(bundle, finish);
            }
            self.finish(id, time);
        }
    }

    /// The flow of a bundle that finishes first, and when.
    fn next_in_bundle(&mut self, bundle: u32) -> Option<(Time, u32)> {
        let shared = &mut self.bundles[bundle as usize];
        let is_member = |&Reverse((left, id)): &Reverse<(u64, u32)>| {
            let flow = &self.flows[id as usize];
            flow.bundle == bundle && flow.countdown.left.to_bits() == left
        };
        if shared.members.len() > 2 * shared.size + 16 {
            shared.members.retain(is_member);
        }
        while !is_member(shared.members.peek()?) {
            shared.members.pop();
        }
        let &Reverse((left, id)) = shared.members.peek()?;
        Some((shared.countdown.reaches(-f64::from_bits(left)), id))
    }

    #[inline]
    fn move_to(&mut self, now: Time) {
        if now != self.now {
            self.update_rates();
            self.now = now;
        }
    }

    /// Solves for all starts and finishes of one time together, and moves the finishes that changed.
    #[inline]
    fn update_rates(&mut self) {
        if self.solver.has_changed() {
            self.solve();
        }
    }

    fn solve(&mut self) {
        let Sharing { solver, flows, votes, bundles, moved, finishes, now, options, .. } = self;
        let now = *now;
        solver.solve();
        if options.prefetch {
            solver.changed_flows().iter().for_each(|&id| fetch_at(flows, id as usize));
        }
        solver.take_bundle_changes(|bundle, rate| {
            let shared = grow_to(bundles, bundle as usize);
            // Restarting the countdown of an empty bundle from zero keeps its precision.
            let left = if shared.size == 0 { 0.0 } else { shared.countdown.left_at(now) };
            shared.countdown = Countdown { left, since: now, rate };
            moved.push(bundle);
        });
        solver.take_flow_changes(|id, source, bottleneck| {
            let flow = &mut flows[id as usize];
            if options.find_bottlenecks && bottleneck != NONE && !std::mem::replace(&mut flow.held_back, true)
            {
                votes.resize(votes.len().max(id as usize + 1), BottleneckVote::EMPTY);
                votes[id as usize] = BottleneckVote::EMPTY;
            }
            if flow.held_back {
                votes[id as usize].switch_to(bottleneck, now);
            }
            let left = match (bundles.get_mut(flow.bundle as usize), source) {
                (Some(_), RateSource::Bundle(bundle)) if bundle == flow.bundle => return,
                (None, RateSource::Own(rate)) if rate == flow.countdown.rate => return,
                (Some(shared), _) => {
                    shared.size -= 1;
                    flow.countdown.left + shared.countdown.left_at(now)
                }
                (None, _) => flow.countdown.left_at(now),
            };
            match source {
                RateSource::Own(rate) => {
                    (flow.countdown, flow.bundle) = (Countdown { left, since: now, rate }, NONE);
                    schedule(finishes, &mut flow.queued, flow.countdown.reaches(0.0), id);
                }
                RateSource::Bundle(bundle) => {
                    let shared = &mut bundles[bundle as usize];
                    let left = (left - shared.countdown.left_at(now)).abs();
                    (flow.countdown.left, flow.bundle, flow.queued) = (left, bundle, None);
                    shared.members.push(Reverse((left.to_bits(), id)));
                    shared.size += 1;
                    moved.push(bundle);
                }
            }
        });
        while let Some(bundle) = self.moved.pop() {
            if let Some((finish, _)) = self.next_in_bundle(bundle) {
                self.schedule_bundle(bundle, finish.max(now));
            }
        }
    }

    fn schedule_bundle(&mut self, bundle: u32, finish: Time) {
        schedule(&mut self.finishes, &mut self.bundles[bundle as usize].queued, finish, bundle | BUNDLE);
    }

    /// [Prefetches](crate::prefetch) for flows that will start with these numbers, on these links.
    pub fn prefetch_starts(&mut self, ids: &[TransferId], links: &[u32]) {
        self.solver
            .prefetch_inserts(ids.iter().map(|id| id.0), links, |id| fetch_at(&self.flows, id as usize));
    }

    /// Prefetches for a new batch of finishes.
    #[inline(never)]
    fn prefetch_finishes(&mut self) {
        let (ids, prefetch) = (&mut self.upcoming.events, |id: u32| fetch_at(&self.flows, id as usize));
        if is_in_order(ids.iter().copied()) {
            self.upcoming.left = PAUSE;
            return ids.clear();
        }
        ids.retain(|entry| entry & BUNDLE == 0);
        ids.iter().for_each(|&id| self.solver.prefetch_flow(id, prefetch));
        // Many entries are out of date, or will only be put back into the queue.
        ids.retain(|&id| {
            let flow = &self.flows[id as usize];
            flow.queued.is_some_and(|queued| flow.countdown.reaches(0.0) <= queued)
        });
        self.solver.prefetch_removals(ids, prefetch);
    }

    /// Appends the flows of the last prefetched batch of finishes, once.
    pub fn finishing_soon(&mut self, flows: &mut Vec<TransferId>) {
        flows.extend(self.upcoming.events.drain(..).map(TransferId));
    }
}
