//! Approximate max-min sharing, for traffic in which each start or finish changes many rates.
//!
//! It solves all rates at once, in *steps* that come several times in a flow's life. In between, rates
//! stay as they are, a new flow gets the rate that its links' [levels](levels) promise, and each flow
//! finishes at its own time.
//!
//! A step *settles* all flows. Those that start later are *recent*, and may be far shorter, as when one
//! job's small messages cross another's large ones. They then get steps of their own.

mod flows;
mod groups;
mod levels;

use self::flows::FlowSet;
use self::groups::Route;
use self::levels::{Levels, Scope};
use super::{Capacities, Finish, NewFlow, Options, Votes, lower};
use crate::slots::NONE;
use crate::{Rate, Time, TransferId};

/// How closely the steps follow the exact rates.
#[derive(Clone, Copy)]
struct Resolution {
    /// A step is due when the shorter flows have advanced by this share of their size.
    progress: f64,
    /// It is also due when the starts and finishes reach this share of the flows.
    changes: f64,
    /// The mean error of the loads of full links at which a step has solved the rates.
    accuracy: f32,
}

/// The length of steps against those at the default tolerance. The error of a run's time grows about as its square.
pub fn step_scale(tolerance: f64) -> f64 {
    (tolerance / 0.01).sqrt()
}

impl Resolution {
    fn of(tolerance: f64) -> Resolution {
        let scale = step_scale(tolerance);
        Resolution { progress: 0.1 * scale, changes: 0.2 * scale, accuracy: 2.0 * tolerance as f32 }
    }
}

/// A rate in bytes per second as the steps count it. The bounds keep their sums and products finite.
fn per_picosecond(rate: f64) -> f32 {
    (rate / 1e12).clamp(1e-20, 1e20) as f32
}

pub struct SteppedSharing<'a> {
    /// Kept only if bottlenecks are to be found.
    pub votes: Option<Votes>,
    resolution: Resolution,
    levels: Levels<'a>,
    settled: FlowSet,
    recent: FlowSet,
    /// When all flows are next stepped, and when the recent ones are, unless changes make it sooner.
    horizon: Time,
    recent_horizon: Time,
    /// The number of recent flows at which `recent_horizon` is worked out again.
    next_review: usize,
    now: Time,
    /// The starts and finishes at that time that have yet to be dealt with.
    pending: usize,
    calm_steps: u32,
    finished: Vec<Finish>,
    visits: u64,
    /// Scratch space for the route of a new flow.
    links: Vec<u32>,
    weights: Vec<f32>,
}

impl<'a> SteppedSharing<'a> {
    pub fn new(capacities: Capacities<'a>, options: Options, now: Time) -> Self {
        SteppedSharing {
            votes: None,
            resolution: Resolution::of(options.tolerance),
            levels: Levels::new(capacities),
            settled: FlowSet::new(options.find_by_id),
            recent: FlowSet::new(options.find_by_id),
            horizon: now,
            recent_horizon: Time::NEVER,
            next_review: 1,
            now,
            pending: 0,
            calm_steps: 0,
            finished: Vec::new(),
            visits: 0,
            links: Vec::new(),
            weights: Vec::new(),
        }
    }

    #[inline(never)]
    pub fn start(&mut self, now: Time, NewFlow { id, bytes, cap, links, weights, latency }: NewFlow) {
        self.move_to(now);
        self.votes.iter_mut().for_each(|votes| votes.start(id));
        let mut cap = per_picosecond(cap.0);
        self.levels.prefetch_numbers(links);
        self.links.clear();
        self.weights.clear();
        for (hop, &number) in links.iter().enumerate().filter(|_| bytes > 0.0) {
            let weight = weights.get(hop).copied();
            if let Some((at, capacity)) = self.levels.join(number, weight.unwrap_or(1.0)) {
                cap = lower(cap, weight.map_or(capacity, |weight| capacity / weight));
                self.links.push(at);
                self.weights.extend(weight);
            }
        }
        let route = Route { links: &self.links, weights: &self.weights };
        self.recent.start(now, id, bytes as f32, cap, route, latency);
        self.pending += 1;
    }

    pub fn stop(&mut self, now: Time, id: TransferId) {
        self.move_to(now);
        for (set, scope) in [(&mut self.settled, Scope::All), (&mut self.recent, Scope::Recent)] {
            if let Some(position) = set.position_of(id) {
                set.end(position, scope, &mut self.levels);
            }
        }
        self.pending += 1;
    }

    pub fn time_with_left(&mut self, id: TransferId, bytes: f64) -> Time {
        self.deal_with_changes();
        let in_set = |set: &FlowSet| Some(set.time_with_left(set.position_of(id)?, bytes));
        in_set(&self.settled).or_else(|| in_set(&self.recent)).unwrap_or(self.now)
    }

    /// The time of the next step or finish.
    pub fn earliest(&mut self) -> Time {
        self.deal_with_changes();
        let step = self.horizon.min(self.recent_horizon);
        if self.running() == 0 {
            Time::NEVER
        } else {
            self.next_finish().map_or(step, |finish| finish.min(step))
        }
    }

    #[inline]
    fn next_finish(&self) -> Option<Time> {
        [&self.settled, &self.recent].iter().filter_map(|set| set.finishes.peek()).min()
    }

    #[inline]
    fn move_to(&mut self, now: Time) {
        if now != self.now {
            self.deal_with_changes();
            self.now = now;
        }
    }

    /// Runs on to the next time at which flows finish, unless that lies after `until`.
    #[inline(never)]
    pub fn advance(&mut self, until: Time) -> Option<Time> {
        self.finished.clear();
        self.deal_with_changes();
        while self.running() > 0 {
            let step = self.horizon.min(self.recent_horizon);
            let finish = self.next_finish().filter(|&finish| finish <= step);
            self.now = Some(finish.unwrap_or(step)).filter(|&next| next <= until)?;
            match finish {
                Some(_) => return Some(self.finish_flows()),
                None if step == self.horizon => self.step_all(),
                None => self.step_recent(),
            }
        }
        None
    }

    fn finish_flows(&mut self) -> Time {
        for (set, scope) in [(&mut self.settled, Scope::All), (&mut self.recent, Scope::Recent)] {
            while let Some(finish) = set.finish_next(self.now, scope, &mut self.levels) {
                self.votes.iter_mut().for_each(|votes| votes.switch_to(finish.id, NONE, self.now));
                self.finished.push(finish);
            }
        }
        self.pending += self.finished.len();
        self.now
    }

    /// Deals with all starts and finishes of one time together.
    #[inline]
    fn deal_with_changes(&mut self) {
        let changes = std::mem::take(&mut self.pending);
        if changes == 0 {
            return;
        }
        self.settled.note_changes(changes, self.now);
        self.recent.note_changes(changes, self.now);
        if self.settled.changes.count as f64 >= self.resolution.changes * self.running() as f64
            || self.now >= self.horizon
        {
            return self.step_all();
        }
        if self.recent.unrated() > 0 {
            self.recent.rate_new_flows(self.now, self.horizon, &self.levels, self.votes.as_mut());
            if self.recent.running >= self.next_review || self.recent.running == 1 {
                self.review_recent_horizon();
            }
        }
    }

    /// Their steps are twice as long, so that recent flows like the settled ones seldom need any.
    fn review_recent_horizon(&mut self) {
        let step = self.recent.short_life().scaled(2.0 * self.resolution.progress).max(Time(1));
        self.recent_horizon = (self.recent.stepped_at + step).max(self.now);
        self.next_review = 2 * self.recent.running;
    }

    fn step_all(&mut self) {
        self.settled.take_from(&mut self.recent);
        self.visits += self.settled.solve(&mut self.levels, Scope::All, self.resolution.accuracy);
        self.votes.iter_mut().for_each(|votes| self.settled.vote(self.now, &self.levels, votes));
        self.horizon = self.now + self.settled.short_life().scaled(self.resolution.progress).max(Time(1));
        self.settled.advance(self.now, self.horizon);
        (self.recent_horizon, self.next_review) = (Time::NEVER, 1);
        self.calm_steps = if self.settled.is_uncontended() { self.calm_steps + 1 } else { 0 };
    }

    fn step_recent(&mut self) {
        self.visits += self.recent.solve(&mut self.levels, Scope::Recent, self.resolution.accuracy);
        self.votes.iter_mut().for_each(|votes| self.recent.vote(self.now, &self.levels, votes));
        self.recent.advance(self.now, self.horizon);
        self.review_recent_horizon();
    }

    pub fn finished(&self) -> &[Finish] {
        &self.finished
    }

    pub fn finishing_soon(&mut self, flows: &mut Vec<TransferId>) {
        self.settled.finishing_soon(flows);
    }

    /// The number of hops that sweeps have gone over.
    pub fn visits(&self) -> u64 {
        self.visits
    }

    /// The number of flows in progress.
    pub fn running(&self) -> usize {
        self.settled.running + self.recent.running
    }

    /// The steps in a row that found hardly any flow held back.
    pub fn calm_steps(&self) -> u32 {
        self.calm_steps
    }

    /// Gives what is left of each flow at `now`.
    pub fn for_each_flow(&self, now: Time, mut visit: impl FnMut(NewFlow)) {
        let mut links = Vec::new();
        for (id, left, group, route) in self.settled.running_flows(now).chain(self.recent.running_flows(now))
        {
            links.clear();
            links.extend(route.links.iter().map(|&at| self.levels.index.number(at)));
            let (bytes, cap) = (left.max(0.0).into(), Rate(f64::from(group.cap) * 1e12));
            visit(NewFlow { id, bytes, cap, links: &links, weights: route.weights, latency: group.latency });
        }
    }
}
