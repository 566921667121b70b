//! Flows with the same bottleneck have the same rate, so a link that limits many treats them as one bundle.
//!
//! A change of that rate then costs one step for each link that the bundle shares with other
//! traffic, and nothing for each flow. Without this, an incast of unequal sizes is quadratic.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Solver;
use crate::slots::{NONE, Slots};

/// Stands for the load of a link that only one bundle crosses and that cannot become full. Such a load
/// is not tracked: a change of the bundle's rate skips the link.
const UNTRACKED: f64 = f64::NEG_INFINITY;

/// The flows of one bundle on one link.
struct Share {
    bundle: u32,
    link: u32,
    /// Each flow, with this link's position in the flow's route.
    members: SmallVec<[(u32, u32); 2]>,
    /// Its positions in the link's `crossing` and the bundle's `tracked`; the second may be [`NONE`].
    in_link: u32,
    in_bundle: u32,
}

/// A share in the list of its link or of its bundle.
#[derive(Clone, Copy)]
struct Entry {
    /// In a link's list the bundle, and in a bundle's list the link.
    other: u32,
    flows: u32,
    share: u32,
}

/// The record of a link that has met a bundle: the bundles that cross it, and its own bundle, which has
/// the same number as this record and may be empty.
#[derive(Default)]
struct LinkBundles {
    /// The shares of the bundles that cross it, and the number of flows in them.
    crossing: Vec<Entry>,
    crossing_flows: u32,
    /// Its own bundle's size, its shares of the links whose load is tracked, and a lower bound
    /// of the caps of its flows.
    size: u32,
    tracked: Vec<Entry>,
    least_cap: f64,
    changed: bool,
}

#[derive(Default)]
pub struct Bundles {
    records: Vec<LinkBundles>,
    rates: Vec<f64>,
    shares: Slots<Share>,
    /// By bundle and link.
    share_of: FxHashMap<(u32, u32), u32>,
    changed: Vec<u32>,
}

impl Bundles {
    /// The bundles on a link.
    #[inline]
    fn crossing(&self, record: u32) -> &[Entry] {
        self.records.get(record as usize).map_or(&[], |record| &record.crossing)
    }

    pub fn link_of(&self, share: u32) -> u32 {
        self.shares[share].link
    }

    /// The number of bundled flows on a link.
    #[inline]
    pub fn crossing_flows(&self, record: u32) -> u32 {
        self.records.get(record as usize).map_or(0, |record| record.crossing_flows)
    }

    /// The rate that each bundle on a link is allowed elsewhere, with its flows there.
    #[inline]
    pub fn demands(&self, record: u32) -> impl Iterator<Item = (f64, f64)> {
        let rate =
            move |bundle: u32| if bundle == record { f64::INFINITY } else { self.rates[bundle as usize] };
        self.crossing(record).iter().map(move |entry| (rate(entry.other), entry.flows.into()))
    }

    fn set_rate(&mut self, bundle: u32, rate: f64) {
        self.rates[bundle as usize] = rate;
        if !std::mem::replace(&mut self.records[bundle as usize].changed, true) {
            self.changed.push(bundle);
        }
    }

    fn add_share(&mut self, bundle: u32, link: u32, record: u32) -> u32 {
        let crossing = &mut self.records[record as usize].crossing;
        let in_link = crossing.len() as u32;
        let key =
            self.shares.insert(Share { bundle, link, members: SmallVec::new(), in_link, in_bundle: NONE });
        crossing.push(Entry { other: bundle, flows: 0, share: key });
        self.share_of.insert((bundle, link), key);
        self.track(key);
        key
    }

    fn track(&mut self, key: u32) {
        let share = &mut self.shares[key];
        let tracked = &mut self.records[share.bundle as usize].tracked;
        share.in_bundle = tracked.len() as u32;
        tracked.push(Entry { other: share.link, flows: share.members.len() as u32, share: key });
    }

    fn untrack(&mut self, key: u32) {
        let share = &mut self.shares[key];
        let (tracked, position) =
            (&mut self.records[share.bundle as usize].tracked, std::mem::replace(&mut share.in_bundle, NONE));
        tracked.swap_remove(position as usize);
        if let Some(moved) = tracked.get(position as usize) {
            self.shares[moved.share].in_bundle = position;
        }
    }

    /// Updates both entries of a tracked share after its members have changed. `record` is that of its link.
    fn recount(&mut self, key: u32, record: u32) {
        let Share { bundle, link, ref members, in_link, in_bundle } = self.shares[key];
        let (flows, record) = (members.len() as u32, record as usize);
        self.records[bundle as usize].tracked[in_bundle as usize].flows = flows;
        let before = std::mem::replace(&mut self.records[record].crossing[in_link as usize].flows, flows);
        self.records[record].crossing_flows = self.records[record].crossing_flows + flows - before;
        if flows == 0 {
            self.untrack(key);
            self.records[record].crossing.swap_remove(in_link as usize);
            if let Some(moved) = self.records[record].crossing.get(in_link as usize) {
                self.shares[moved.share].in_link = in_link;
            }
            self.shares.release(key);
            self.share_of.remove(&(bundle, link));
        }
    }
}

impl Solver<'_> {
    /// Reports each bundle whose rate has changed, with its new rate. Call it before
    /// [`Solver::take_flow_changes`], which may name these bundles.
    #[inline]
    pub fn take_bundle_changes(&mut self, mut report: impl FnMut(u32, f64)) {
        for bundle in self.bundles.changed.drain(..) {
            self.bundles.records[bundle as usize].changed = false;
            report(bundle, self.bundles.rates[bundle as usize]);
        }
    }

    fn record_of(&mut self, at: u32) -> u32 {
        let link = &mut self.links[at as usize];
        if link.bundle == NONE {
            link.bundle = self.bundles.records.len() as u32;
            self.bundles.records.push(LinkBundles::default());
            self.bundles.rates.push(0.0);
        }
        link.bundle
    }

    /// Makes sure that a link's load is up to date, before anything else comes onto it.
    #[inline(never)]
    pub(super) fn track_load(&mut self, at: u32) {
        let link = &mut self.links[at as usize];
        if link.load == UNTRACKED {
            let only = self.bundles.records[link.bundle as usize].crossing[0];
            link.load = self.bundles.rates[only.other as usize] * f64::from(only.flows);
            self.bundles.track(only.share);
        }
    }

    /// Moves the flows that a link limits into its bundle. They all run at `level`.
    pub(super) fn bundle_limited(&mut self, bottleneck: u32, level: f64) {
        let bundle = self.record_of(bottleneck);
        if self.bundles.records[bundle as usize].size == 0 {
            self.bundles.records[bundle as usize].least_cap = f64::INFINITY;
            self.bundles.set_rate(bundle, level);
        }
        // From the back, since each one that goes is replaced by the last.
        for position in (0..self.links[bottleneck as usize].unbundled.len()).rev() {
            let id = self.links[bottleneck as usize].unbundled[position];
            if self.flows[id as usize].bottleneck == bottleneck {
                self.join(id, bundle);
            }
        }
    }

    fn join(&mut self, id: u32, bundle: u32) {
        for hop in 0..self.flows[id as usize].route.len() {
            let at = self.flows[id as usize].route[hop];
            self.detach(at, id, hop);
            let (record, bundles) = (self.record_of(at), &mut self.bundles);
            let known = bundles.share_of.get(&(bundle, at)).copied();
            let key = known.unwrap_or_else(|| bundles.add_share(bundle, at, record));
            let members = &mut bundles.shares[key].members;
            let position = members.len();
            members.push((id, hop as u32));
            bundles.recount(key, record);
            self.flows[id as usize].route[hop] = key;
            self.set_position(id, hop, position);
        }
        let record = &mut self.bundles.records[bundle as usize];
        (record.size, record.least_cap) =
            (record.size + 1, record.least_cap.min(self.flows[id as usize].cap));
        self.flows[id as usize].bundled = true;
        self.note_change(id);
    }

    /// Takes a flow out of its bundle. It keeps its bottleneck and its rate.
    pub(super) fn unbundle(&mut self, id: u32) {
        let bundle = self.links[self.flows[id as usize].bottleneck as usize].bundle;
        for hop in 0..self.flows[id as usize].route.len() {
            let (key, position) = (self.flows[id as usize].route[hop], self.position(id, hop));
            let at = self.bundles.shares[key].link;
            self.flows[id as usize].route[hop] = at;
            self.attach(at, id, hop);
            let members = &mut self.bundles.shares[key].members;
            members.swap_remove(position);
            if let Some(&(moved, hop)) = members.get(position) {
                self.set_position(moved, hop as usize, position);
            }
            self.bundles.recount(key, self.links[at as usize].bundle);
        }
        self.bundles.records[bundle as usize].size -= 1;
        let flow = &mut self.flows[id as usize];
        (flow.bundled, flow.rate) = (false, self.bundles.rates[bundle as usize]);
        self.note_change(id);
    }

    fn unbundle_share(&mut self, Entry { flows, share, .. }: Entry) {
        for _ in 0..flows {
            self.unbundle(self.bundles.shares[share].members[0].0);
        }
    }

    /// Breaks up a link's bundle if some of its flows may be unable to reach `level`.
    #[inline]
    pub(super) fn dissolve_if_capped(&mut self, at: u32, level: f64) -> bool {
        let bundle = self.links[at as usize].bundle;
        let record = self.bundles.records.get(bundle as usize);
        let capped = record.filter(|record| record.size > 0 && level >= record.least_cap);
        let own =
            capped.and_then(|record| record.crossing.iter().find(|entry| entry.other == bundle)).copied();
        own.map(|own| self.unbundle_share(own)).is_some()
    }

    /// Sets a link's bundle to `level`, and unbundles the other bundles' flows on it that run
    /// `above` that. Returns the load of the bundles that are left.
    #[inline]
    pub(super) fn level_bundles(&mut self, at: u32, level: f64, above: f64) -> f64 {
        let (bundle, mut load) = (self.links[at as usize].bundle, 0.0);
        for position in (0..self.bundles.crossing(bundle).len()).rev() {
            let entry = self.bundles.records[bundle as usize].crossing[position];
            if entry.other == bundle {
                self.set_bundle_rate(at, bundle, level);
            }
            match self.bundles.rates[entry.other as usize] {
                rate if rate > above => self.unbundle_share(entry),
                rate => load += rate * f64::from(entry.flows),
            }
        }
        load
    }

    fn set_bundle_rate(&mut self, bottleneck: u32, bundle: u32, rate: f64) {
        let (change, capacity) =
            (rate - self.bundles.rates[bundle as usize], self.links[bottleneck as usize].capacity);
        if change == 0.0 {
            return;
        }
        self.bundles.set_rate(bundle, rate);
        for position in (0..self.bundles.records[bundle as usize].tracked.len()).rev() {
            let Entry { other: at, flows, share } = self.bundles.records[bundle as usize].tracked[position];
            let link = &mut self.links[at as usize];
            // Part of what fits through the bottleneck fits through a link that is as fast, and one flow
            // fits through any link of its route.
            let alone = link.limited == 0
                && link.unbundled.is_empty()
                && self.bundles.crossing(link.bundle).len() == 1;
            if alone && (flows == 1 || link.capacity >= capacity) {
                link.load = UNTRACKED;
                self.bundles.untrack(share);
            } else {
                link.add_load(at, change * f64::from(flows), &mut self.dirty);
            }
        }
    }
}
