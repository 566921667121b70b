//! Flows with one owner share one rate, so a link that owns many treats them as one bundle.
//!
//! A change of that rate then costs one step for each link that the bundle shares with other
//! traffic, and nothing for each flow. Without this, an incast of unequal sizes is quadratic.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::solver::Solver;
use crate::slots::{NONE, Slots};

/// The load of a link that only one bundle crosses and that cannot fill. It is not kept up to date.
const NOT_KEPT: f64 = f64::NEG_INFINITY;

/// The flows of one bundle on one link.
struct Share {
    bundle: u32,
    link: u32,
    /// Each with this link's position in the flow's route.
    members: SmallVec<[(u32, u32); 2]>,
    /// Its positions in the link's `crossing` and the bundle's `kept`; the second may be [`NONE`].
    in_link: u32,
    in_bundle: u32,
}

/// A share as its link or its bundle lists it, with the other of the two.
#[derive(Clone, Copy)]
struct Entry {
    other: u32,
    flows: u32,
    share: u32,
}

/// What a link has to do with bundles. Its number is also that of its own bundle.
#[derive(Default)]
struct Crowd {
    crossing: Vec<Entry>,
    crossing_flows: u32,
    /// Its own bundle's size, its shares of the links whose load is kept, and a lower bound of its caps.
    size: u32,
    kept: Vec<Entry>,
    least_cap: f64,
    changed: bool,
}

#[derive(Default)]
pub struct Bundles {
    crowds: Vec<Crowd>,
    rates: Vec<f64>,
    shares: Slots<Share>,
    /// By bundle and link.
    share_of: FxHashMap<(u32, u32), u32>,
    changed: Vec<u32>,
}

impl Bundles {
    /// The bundles on a link.
    #[inline]
    fn crossing(&self, crowd: u32) -> &[Entry] {
        self.crowds.get(crowd as usize).map_or(&[], |crowd| &crowd.crossing)
    }

    /// The number of their flows there.
    #[inline]
    pub fn crossing_flows(&self, crowd: u32) -> u32 {
        self.crowds.get(crowd as usize).map_or(0, |crowd| crowd.crossing_flows)
    }

    /// The rate that each bundle on a link is allowed elsewhere, with its flows there.
    #[inline]
    pub fn demands(&self, crowd: u32) -> impl Iterator<Item = (f64, f64)> {
        let rate =
            move |bundle: u32| if bundle == crowd { f64::INFINITY } else { self.rates[bundle as usize] };
        self.crossing(crowd).iter().map(move |entry| (rate(entry.other), entry.flows.into()))
    }

    /// Reports each bundle whose rate has changed.
    #[inline]
    pub fn take_changes(&mut self, mut report: impl FnMut(u32, f64)) {
        for bundle in self.changed.drain(..) {
            self.crowds[bundle as usize].changed = false;
            report(bundle, self.rates[bundle as usize]);
        }
    }

    fn set_rate(&mut self, bundle: u32, rate: f64) {
        self.rates[bundle as usize] = rate;
        if !std::mem::replace(&mut self.crowds[bundle as usize].changed, true) {
            self.changed.push(bundle);
        }
    }

    fn add_share(&mut self, bundle: u32, link: u32, crowd: u32) -> u32 {
        let crossing = &mut self.crowds[crowd as usize].crossing;
        let in_link = crossing.len() as u32;
        let key =
            self.shares.insert(Share { bundle, link, members: SmallVec::new(), in_link, in_bundle: NONE });
        crossing.push(Entry { other: bundle, flows: 0, share: key });
        self.share_of.insert((bundle, link), key);
        self.keep(key);
        key
    }

    fn keep(&mut self, key: u32) {
        let share = &mut self.shares[key];
        let kept = &mut self.crowds[share.bundle as usize].kept;
        share.in_bundle = kept.len() as u32;
        kept.push(Entry { other: share.link, flows: share.members.len() as u32, share: key });
    }

    fn stop_keeping(&mut self, key: u32) {
        let share = &mut self.shares[key];
        let (kept, position) =
            (&mut self.crowds[share.bundle as usize].kept, std::mem::replace(&mut share.in_bundle, NONE));
        kept.swap_remove(position as usize);
        if let Some(moved) = kept.get(position as usize) {
            self.shares[moved.share].in_bundle = position;
        }
    }

    /// Brings both listings of a kept share up to date with its members; `crowd` is its link's.
    fn recount(&mut self, key: u32, crowd: u32) {
        let Share { bundle, link, ref members, in_link, in_bundle } = self.shares[key];
        let (flows, crowd) = (members.len() as u32, crowd as usize);
        self.crowds[bundle as usize].kept[in_bundle as usize].flows = flows;
        let before = std::mem::replace(&mut self.crowds[crowd].crossing[in_link as usize].flows, flows);
        self.crowds[crowd].crossing_flows = self.crowds[crowd].crossing_flows + flows - before;
        if flows == 0 {
            self.stop_keeping(key);
            self.crowds[crowd].crossing.swap_remove(in_link as usize);
            if let Some(moved) = self.crowds[crowd].crossing.get(in_link as usize) {
                self.shares[moved.share].in_link = in_link;
            }
            self.shares.release(key);
            self.share_of.remove(&(bundle, link));
        }
    }
}

impl Solver<'_> {
    fn crowd_of(&mut self, at: u32) -> u32 {
        let link = &mut self.links[at as usize];
        if link.crowd == NONE {
            link.crowd = self.bundles.crowds.len() as u32;
            self.bundles.crowds.push(Crowd::default());
            self.bundles.rates.push(0.0);
        }
        link.crowd
    }

    /// Makes sure that a link's load is up to date, before anything else comes onto it.
    #[inline(never)]
    pub fn keep_load(&mut self, at: u32) {
        let link = &mut self.links[at as usize];
        if link.load == NOT_KEPT {
            let only = self.bundles.crowds[link.crowd as usize].crossing[0];
            link.load = self.bundles.rates[only.other as usize] * f64::from(only.flows);
            self.bundles.keep(only.share);
        }
    }

    /// Moves the singles that a link owns into its bundle. They all run at `level`.
    pub fn bundle_owned(&mut self, owner: u32, level: f64) {
        let bundle = self.crowd_of(owner);
        if self.bundles.crowds[bundle as usize].size == 0 {
            self.bundles.crowds[bundle as usize].least_cap = f64::INFINITY;
            self.bundles.set_rate(bundle, level);
        }
        // From the back, since each one that goes is replaced by the last.
        for position in (0..self.links[owner as usize].singles.len()).rev() {
            let id = self.links[owner as usize].singles[position];
            if self.flows[id as usize].owner == owner {
                self.join(id, bundle);
            }
        }
    }

    fn join(&mut self, id: u32, bundle: u32) {
        for hop in 0..self.flows[id as usize].route.len() {
            let at = self.flows[id as usize].route[hop];
            self.detach(at, id, hop);
            let (crowd, bundles) = (self.crowd_of(at), &mut self.bundles);
            let known = bundles.share_of.get(&(bundle, at)).copied();
            let key = known.unwrap_or_else(|| bundles.add_share(bundle, at, crowd));
            let members = &mut bundles.shares[key].members;
            let position = members.len();
            members.push((id, hop as u32));
            bundles.recount(key, crowd);
            self.flows[id as usize].route[hop] = key;
            self.set_position(id, hop, position);
        }
        let crowd = &mut self.bundles.crowds[bundle as usize];
        (crowd.size, crowd.least_cap) = (crowd.size + 1, crowd.least_cap.min(self.flows[id as usize].cap));
        self.flows[id as usize].bundled = true;
        self.note_change(id);
    }

    /// Makes a bundled flow a single again, with the same owner and rate.
    pub fn unbundle(&mut self, id: u32) {
        let bundle = self.links[self.flows[id as usize].owner as usize].crowd;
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
            self.bundles.recount(key, self.links[at as usize].crowd);
        }
        self.bundles.crowds[bundle as usize].size -= 1;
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
    pub fn dissolve_if_capped(&mut self, at: u32, level: f64) -> bool {
        let bundle = self.links[at as usize].crowd;
        let capped = self
            .bundles
            .crowds
            .get(bundle as usize)
            .filter(|crowd| crowd.size > 0 && level >= crowd.least_cap);
        let own = capped.and_then(|crowd| crowd.crossing.iter().find(|entry| entry.other == bundle)).copied();
        own.map(|own| self.unbundle_share(own)).is_some()
    }

    /// Sets a link's bundle to `level`, and makes singles of the other bundles' flows on it that run
    /// `above` that. Returns the load of the bundles that are left.
    #[inline]
    pub fn level_bundles(&mut self, at: u32, level: f64, above: f64) -> f64 {
        let (bundle, mut load) = (self.links[at as usize].crowd, 0.0);
        for position in (0..self.bundles.crossing(bundle).len()).rev() {
            let entry = self.bundles.crowds[bundle as usize].crossing[position];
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

    fn set_bundle_rate(&mut self, owner: u32, bundle: u32, rate: f64) {
        let (change, capacity) =
            (rate - self.bundles.rates[bundle as usize], self.links[owner as usize].capacity);
        if change == 0.0 {
            return;
        }
        self.bundles.set_rate(bundle, rate);
        for position in (0..self.bundles.crowds[bundle as usize].kept.len()).rev() {
            let Entry { other: at, flows, share } = self.bundles.crowds[bundle as usize].kept[position];
            let link = &mut self.links[at as usize];
            // Part of what fits through the owner fits through a link that is as fast, and one flow
            // fits through any link of its route.
            let alone =
                link.owned == 0 && link.singles.is_empty() && self.bundles.crossing(link.crowd).len() == 1;
            if alone && (flows == 1 || link.capacity >= capacity) {
                link.load = NOT_KEPT;
                self.bundles.stop_keeping(share);
            } else {
                link.add_load(at, change * f64::from(flows), &mut self.touched);
            }
        }
    }
}
