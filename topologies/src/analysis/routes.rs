//! Every route to one destination, as a graph of the places where a packet can be.
//!
//! Routes that reach a switch in the same state go on alike, so they are followed once.

use std::ops::Range;

use hopsim_sim::fabric::Fabric;
use hopsim_sim::routing::{Hop, Hops, RouteState};
use hopsim_sim::{NicId, SwitchId};
use rustc_hash::FxHashMap;

use crate::router::{Chance, IDLE, Router};

/// The analysis would take more steps than it is allowed.
#[derive(Clone, Copy, Debug)]
pub struct TooLarge;

/// A packet's switch and state.
#[derive(Clone, Debug)]
pub(super) struct Stop {
    at: SwitchId,
    state: RouteState,
    /// The traffic that starts here.
    pub rate: f64,
    /// Its part of [`Routes::steps`]; empty at the destination.
    pub steps: Range<usize>,
    /// How many steps lead here.
    pub entries: u32,
}

pub(super) struct Routes<'a> {
    fabric: &'a Fabric,
    router: &'a dyn Router,
    to: NicId,
    /// By switch: its first stop, if the stop of that number is there. Most switches have no other.
    first: Vec<u32>,
    later: FxHashMap<(SwitchId, RouteState), u32>,
    pub stops: Vec<Stop>,
    /// A hop and the stop that it leads to.
    pub steps: Vec<(Hop, u32)>,
    /// How many more starts and steps may be taken.
    pub allowance: i64,
}

impl<'a> Routes<'a> {
    pub fn new(fabric: &'a Fabric, router: &'a dyn Router, allowance: i64) -> Routes<'a> {
        Routes {
            fabric,
            router,
            to: NicId(0),
            first: vec![0; fabric.switches() as usize],
            later: Default::default(),
            stops: Vec::new(),
            steps: Vec::new(),
            allowance,
        }
    }

    /// Forgets the routes so far and turns to another destination.
    pub fn aim_at(&mut self, to: NicId) {
        self.to = to;
        self.later.clear();
        self.stops.clear();
        self.steps.clear();
    }

    #[inline]
    fn stop(&mut self, at: SwitchId, state: RouteState) -> u32 {
        self.allowance -= 1;
        let (first, new) = (&mut self.first[at.index()], self.stops.len() as u32);
        let stop = match self.stops.get(*first as usize).filter(|stop| stop.at == at) {
            Some(stop) if stop.state == state => return *first,
            Some(_) => *self.later.entry((at, state)).or_insert(new),
            None => {
                *first = new;
                new
            }
        };
        if stop == new {
            self.stops.push(Stop { at, state, rate: 0.0, steps: 0..0, entries: 0 });
        }
        stop
    }

    /// Adds every way in which a route can start, with its share of `rate`.
    pub fn start(&mut self, from: NicId, rate: f64) -> Result<(), TooLarge> {
        let (router, to, at) = (self.router, self.to, self.fabric.switch_of(from));
        for (state, probability) in Chance::outcomes(|chance| router.begin(from, to, chance, IDLE)) {
            if let Some(state) = state {
                let stop = self.stop(at, state);
                self.stops[stop as usize].rate += rate * probability;
            }
        }
        if self.allowance < 0 { Err(TooLarge) } else { Ok(()) }
    }

    /// Follows the routes from their starts, with or without their escapes.
    pub fn follow(&mut self, escapes: bool) -> Result<(), TooLarge> {
        let (mut hops, mut done, exit) = (Hops::new(), 0, self.fabric.ejection(self.to));
        while let Some(&Stop { at, state, .. }) = self.stops.get(done) {
            hops.clear();
            if escapes {
                self.router.next(at, self.to, state, &mut hops);
            } else {
                self.router.preferred(at, self.to, state, &mut hops);
                hops.truncate(hops.iter().take_while(|hop| !hop.escape).count().max(1));
            }
            let first = self.steps.len();
            for hop in hops.iter().filter(|hop| hop.channel != exit) {
                let stop = self.stop(self.fabric.channels()[hop.channel.index()].to, hop.state);
                self.stops[stop as usize].entries += 1;
                self.steps.push((*hop, stop));
            }
            self.stops[done].steps = first..self.steps.len();
            done += 1;
        }
        if self.allowance < 0 { Err(TooLarge) } else { Ok(()) }
    }
}
