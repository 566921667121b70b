//! A set of flows that are stepped together: their progress, and their finishes before the next step.

use smallvec::SmallVec;

use super::groups::{Group, Groups, Route};
use super::levels::{Levels, Scope};
use crate::memory::{move_all, truncate};
use crate::network::sharing::{Finish, Votes, lower};
use crate::prefetch::{Batch, LARGE, PAUSE, fetch_at, fetch_list, is_in_order};
use crate::queue::Queue;
use crate::slots::{NONE, grow_to};
use crate::{Time, TransferId};

/// How many flows are looked at to find how long flows take.
const SAMPLE: usize = 32;
/// A flow below this share of its cap counts as held back by a link.
const HELD_BACK: f32 = 0.99;

#[derive(Clone, Copy)]
struct Flow {
    /// Its bytes that were left at the last step, or at its start if that came later.
    left: f32,
    size: f32,
    /// [`NONE`] once it has finished.
    group: u32,
    id: TransferId,
}

/// The starts and finishes since the last step.
#[derive(Clone, Copy, Default)]
pub struct Changes {
    pub count: usize,
    /// The sum of their times, counted from that step.
    picos: f64,
}

#[derive(Default)]
pub struct FlowSet {
    groups: Groups,
    flows: Vec<Flow>,
    /// By [`TransferId`], if flows are to be found by it: its position in `flows`, if it is there.
    positions: Option<Vec<u32>>,
    /// How many of them have not finished.
    pub running: usize,
    /// The time of the last step, and the start times of the last flows, which that step did not see.
    pub stepped_at: Time,
    started: Vec<Time>,
    /// The number of flows, from the first, that have a rate.
    rated: usize,
    pub changes: Changes,
    /// The flows that finish before all are stepped again, by their position in `flows`.
    pub finishes: Queue<u32>,
    /// The next entries of `finishes`, for prefetching.
    upcoming: Batch<u32>,
    /// Scratch space for [`Groups::compact`].
    renumbered: Vec<u32>,
}

impl FlowSet {
    pub fn new(find_by_id: bool) -> FlowSet {
        FlowSet { positions: find_by_id.then(Vec::new), ..FlowSet::default() }
    }

    /// The position of a flow that is in this set and has not finished.
    pub fn position_of(&self, id: TransferId) -> Option<usize> {
        let position = *self.positions.as_ref()?.get(id.index())? as usize;
        self.flows.get(position).is_some_and(|flow| flow.id == id && flow.group != NONE).then_some(position)
    }

    #[inline]
    fn note_position(&mut self, id: TransferId, position: usize) {
        self.positions.iter_mut().for_each(|positions| *grow_to(positions, id.index()) = position as u32);
    }

    /// The time at which the flow at `position` had its `left`.
    #[inline]
    fn since(&self, position: usize) -> Time {
        position
            .checked_sub(self.flows.len() - self.started.len())
            .map_or(self.stepped_at, |new| self.started[new])
    }

    /// When the flow at `position` is down to `bytes`, at its present rate.
    pub fn time_with_left(&self, position: usize, bytes: f64) -> Time {
        let Flow { left, group, .. } = self.flows[position];
        let rate = self.groups.list[group as usize].rate;
        self.since(position) + Time::from_picos((f64::from(left) - bytes) / f64::from(rate))
    }

    #[inline]
    pub fn note_changes(&mut self, count: usize, now: Time) {
        self.changes.count += count;
        self.changes.picos += count as f64 * (now - self.stepped_at).0 as f64;
    }

    #[inline]
    pub fn start(&mut self, now: Time, id: TransferId, bytes: f32, cap: f32, route: Route, latency: Time) {
        if self.running == 0 {
            (self.stepped_at, self.changes) = (now, Changes::default());
        }
        let group = self.groups.join(route, cap, latency);
        self.note_position(id, self.flows.len());
        self.flows.push(Flow { left: bytes, size: bytes, group, id });
        self.started.push(now);
        self.running += 1;
    }

    pub fn unrated(&self) -> usize {
        self.flows.len() - self.rated
    }

    /// Gives the flows that started just `now` the rate that they can expect, until the next step.
    pub fn rate_new_flows(
        &mut self,
        now: Time,
        horizon: Time,
        levels: &Levels,
        mut votes: Option<&mut Votes>,
    ) {
        for position in std::mem::replace(&mut self.rated, self.flows.len())..self.flows.len() {
            let Flow { left, group: number, id, .. } = self.flows[position];
            let Some(mut group) = self.groups.list.get(number as usize).copied() else { continue };
            if group.rate == 0.0 {
                group.rate = levels.expected_rate(self.groups.route(&group), group.cap);
                if votes.is_some() {
                    group.bottleneck = self.bottleneck_of(&group, levels);
                }
                self.groups.list[number as usize] = group;
            }
            votes.iter_mut().for_each(|votes| votes.switch_to(id, group.bottleneck, now));
            let finish = now + Time::from_picos((left / group.rate).into());
            if finish <= horizon {
                self.finishes.push(finish, position as u32);
            }
        }
    }

    fn bottleneck_of(&self, group: &Group, levels: &Levels) -> u32 {
        if is_held_back(group) { levels.tightest(self.groups.route(group)) } else { NONE }
    }

    /// Ends the next flow, if it finishes by `now`.
    #[inline]
    pub fn finish_next(&mut self, now: Time, scope: Scope, levels: &mut Levels) -> Option<Finish> {
        loop {
            let position = self.finishes.pop_until(now)?.1 as usize;
            if self.flows.len() >= LARGE as usize && self.upcoming.refill(&self.finishes) {
                self.prefetch_finishes(levels);
            }
            // A flow that was stopped is still in the queue.
            if self.flows[position].group != NONE {
                return Some(self.end(position, scope, levels));
            }
        }
    }

    #[inline]
    pub fn end(&mut self, position: usize, scope: Scope, levels: &mut Levels) -> Finish {
        let flow = &mut self.flows[position];
        let group = self.groups.leave(std::mem::replace(&mut flow.group, NONE));
        levels.leave(self.groups.route(&group), if scope == Scope::All { group.rate } else { 0.0 });
        self.running -= 1;
        Finish { id: flow.id, latency: group.latency }
    }

    /// [Prefetches](crate::prefetch) for a new batch of finishes.
    #[inline(never)]
    fn prefetch_finishes(&mut self, levels: &Levels) {
        let positions = &mut self.upcoming.events;
        if is_in_order(positions.iter().copied()) {
            self.upcoming.left = PAUSE;
            return positions.clear();
        }
        positions.iter().for_each(|&position| fetch_at(&self.flows, position as usize));
        let groups = || positions.iter().map(|&position| self.flows[position as usize].group as usize);
        groups().for_each(|group| fetch_at(&self.groups.list, group));
        let routes = || groups().filter_map(|group| Some(self.groups.route(self.groups.list.get(group)?)));
        routes().for_each(|route| fetch_list(route.links));
        routes().for_each(|route| levels.prefetch(route));
    }

    /// Appends the flows of the last prefetched batch of finishes, once.
    pub fn finishing_soon(&mut self, ids: &mut Vec<TransferId>) {
        let flows = self.upcoming.events.drain(..).filter_map(|position| self.flows.get(position as usize));
        ids.extend(flows.map(|flow| flow.id));
    }

    /// Moves all flows of `recent` into this set. A step must follow.
    pub fn take_from(&mut self, recent: &mut FlowSet) {
        if self.running == 0 {
            self.flows.clear();
            self.groups.clear();
        }
        let offset = self.groups.list.len() as u32;
        self.groups.take_from(&mut recent.groups);
        self.started.resize(recent.flows.len() - recent.started.len(), recent.stepped_at);
        move_all(&mut recent.started, &mut self.started);
        recent.flows.iter_mut().for_each(|flow| flow.group = flow.group.saturating_add(offset));
        move_all(&mut recent.flows, &mut self.flows);
        self.running += std::mem::take(&mut recent.running);
        recent.rated = 0;
        recent.finishes.clear();
    }

    /// The first half of a step: solves the rates. Returns the number of hops that it went over.
    pub fn solve(&mut self, levels: &mut Levels, scope: Scope, accuracy: f32) -> u64 {
        if self.groups.has_many_empty() {
            self.groups.compact(&mut self.renumbered);
            for flow in &mut self.flows {
                flow.group = self.renumbered.get(flow.group as usize).copied().unwrap_or(NONE);
            }
        }
        self.groups.list.iter_mut().for_each(|group| group.earlier_rate = group.rate);
        u64::from(levels.solve(&mut self.groups, scope, accuracy)) * self.groups.all_links().len() as u64
    }

    /// Tells `votes` of the flows whose bottleneck the new rates have changed.
    pub fn vote(&mut self, now: Time, levels: &Levels, votes: &mut Votes) {
        let mut changed = vec![false; self.groups.list.len()];
        for (number, changed) in changed.iter_mut().enumerate() {
            let group = &self.groups.list[number];
            let bottleneck = if group.flows > 0 { self.bottleneck_of(group, levels) } else { NONE };
            *changed = bottleneck != std::mem::replace(&mut self.groups.list[number].bottleneck, bottleneck);
        }
        let seen = self.flows.len() - self.started.len();
        for (position, flow) in self.flows.iter().enumerate() {
            if changed.get(flow.group as usize).is_some_and(|&changed| changed || position >= seen) {
                votes.switch_to(flow.id, self.groups.list[flow.group as usize].bottleneck, now);
            }
        }
    }

    /// The second half of a step: brings the flows up to `now`, and queues those that finish by `horizon`.
    ///
    /// The rates really changed with each start and finish since the last step. So each flow is
    /// credited with its new rate for as long ago as those happened on average.
    pub fn advance(&mut self, now: Time, horizon: Time) {
        let Changes { count, picos } = std::mem::take(&mut self.changes);
        let lag =
            if count == 0 { 0.0 } else { ((now - self.stepped_at).0 as f64 - picos / count as f64) as f32 };

        let (ahead, mut kept) = ((horizon - now).0 as f32, 0);
        self.finishes.clear();
        for position in 0..self.flows.len() {
            let mut flow = self.flows[position];
            let Some(&Group { rate, earlier_rate, .. }) = self.groups.list.get(flow.group as usize) else {
                continue;
            };
            let age = (now - self.since(position)).0 as f32;
            flow.left -= earlier_rate * age + (rate - earlier_rate) * lower(age, lag);
            if flow.left <= rate * ahead || horizon == Time::NEVER {
                self.finishes.push(now + Time::from_picos((flow.left / rate).into()), kept as u32);
            }
            self.flows[kept] = flow;
            self.note_position(flow.id, kept);
            kept += 1;
        }
        truncate(&mut self.flows, kept);
        truncate(&mut self.started, 0);
        (self.stepped_at, self.rated) = (now, kept);
    }

    /// Some of the flows that have not finished, spread evenly, each with its group.
    fn sample(&self) -> impl Iterator<Item = (&Flow, &Group)> {
        let stretches = self.flows.chunks(self.flows.len().div_ceil(SAMPLE).max(1));
        let running = stretches.filter_map(|stretch| stretch.iter().find(|flow| flow.group != NONE));
        running.map(|flow| (flow, &self.groups.list[flow.group as usize]))
    }

    /// A time that three quarters of the flows take at least, from start to finish at their present rates.
    pub fn short_life(&self) -> Time {
        let lives = self.sample().map(|(flow, group)| Time::from_picos((flow.size / group.rate).into()));
        let mut lives: SmallVec<[Time; SAMPLE]> = lives.collect();
        let quarter = lives.len() / 4;
        if lives.is_empty() { Time::NEVER } else { *lives.select_nth_unstable(quarter).1 }
    }

    /// Whether nearly all flows run as fast as they would alone.
    pub fn is_uncontended(&self) -> bool {
        self.sample().all(|(_, group)| !is_held_back(group))
    }

    /// Each flow that has not finished, with its bytes that are left at `now`, its group and its route.
    pub fn running_flows(&self, now: Time) -> impl Iterator<Item = (TransferId, f32, &Group, Route<'_>)> {
        self.flows.iter().enumerate().filter_map(move |(position, flow)| {
            let since = self.since(position);
            let group = self.groups.list.get(flow.group as usize)?;
            Some((flow.id, flow.left - group.rate * (now - since).0 as f32, group, self.groups.route(group)))
        })
    }
}

fn is_held_back(group: &Group) -> bool {
    group.rate < HELD_BACK * group.cap
}
