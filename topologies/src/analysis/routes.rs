//! Every route to one destination, as a graph of the places where a packet can be.
//!
//! Routes that reach a switch in the same state go on alike, so they are followed once.

use std::ops::Range;

use hopsim_sim::fabric::Fabric;
use hopsim_sim::routing::{Hop, Hops, RouteState};
use hopsim_sim::{NicId, SwitchId};
use rustc_hash::FxHashMap;

use crate::router::{Chooser, IDLE, Router};

/// The analysis would take more steps than it is allowed.
#[derive(Clone, Copy, Debug)]
pub struct TooLarge;

/// A place where a packet can be: a switch and a route state.
#[derive(Clone, Debug)]
pub(super) struct Position {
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
    /// For each switch, the index of the first position at it. An entry is stale unless that position really
    /// is at the switch. Most switches have only one position; any others are in `later`.
    first: Vec<u32>,
    later: FxHashMap<(SwitchId, RouteState), u32>,
    pub positions: Vec<Position>,
    /// Each hop, with the position that it leads to.
    pub steps: Vec<(Hop, u32)>,
    /// How many more starts and steps may be taken.
    pub steps_left: i64,
}

impl<'a> Routes<'a> {
    pub fn new(fabric: &'a Fabric, router: &'a dyn Router, steps_left: i64) -> Routes<'a> {
        let (first, (later, positions, steps)) = (vec![0; fabric.switches() as usize], Default::default());
        Routes { fabric, router, to: NicId(0), first, later, positions, steps, steps_left }
    }

    /// Forgets the routes so far and turns to another destination.
    pub fn reset(&mut self, to: NicId) {
        self.to = to;
        self.later.clear();
        self.positions.clear();
        self.steps.clear();
    }

    #[inline]
    fn position(&mut self, at: SwitchId, state: RouteState) -> u32 {
        self.steps_left -= 1;
        let (first, new) = (&mut self.first[at.index()], self.positions.len() as u32);
        let position = match self.positions.get(*first as usize).filter(|position| position.at == at) {
            Some(position) if position.state == state => return *first,
            Some(_) => *self.later.entry((at, state)).or_insert(new),
            None => {
                *first = new;
                new
            }
        };
        if position == new {
            self.positions.push(Position { at, state, rate: 0.0, steps: 0..0, entries: 0 });
        }
        position
    }

    /// Fails once more steps have been taken than were allowed.
    pub fn check_budget(&self) -> Result<(), TooLarge> {
        if self.steps_left < 0 { Err(TooLarge) } else { Ok(()) }
    }

    /// Adds every way in which a route can start, with its share of `rate`.
    pub fn start(&mut self, from: NicId, rate: f64) -> Result<(), TooLarge> {
        self.start_unless(from, rate, |_, _| false)
    }

    /// The same, but without the starts that `is_done` takes care of. It gets each one's state and rate.
    #[inline]
    pub fn start_unless(
        &mut self,
        from: NicId,
        rate: f64,
        mut is_done: impl FnMut(RouteState, f64) -> bool,
    ) -> Result<(), TooLarge> {
        let (router, to, at) = (self.router, self.to, self.fabric.switch_of(from));
        for (state, probability) in Chooser::outcomes(|chooser| router.start_with(from, to, chooser, IDLE)) {
            if let Some(state) = state.filter(|&state| !is_done(state, rate * probability)) {
                let position = self.position(at, state);
                self.positions[position as usize].rate += rate * probability;
            }
        }
        self.check_budget()
    }

    /// Follows the routes from their starts, with or without their escapes.
    pub fn follow(&mut self, escapes: bool) -> Result<(), TooLarge> {
        let (mut hops, mut done, exit) = (Hops::new(), 0, self.fabric.ejection(self.to));
        while let Some(&Position { at, state, .. }) = self.positions.get(done) {
            hops.clear();
            if escapes {
                self.router.next(at, self.to, state, &mut hops);
            } else {
                self.router.preferred(at, self.to, state, &mut hops);
                hops.truncate(hops.iter().take_while(|hop| !hop.escape).count().max(1));
            }
            let first = self.steps.len();
            for hop in hops.iter().filter(|hop| hop.channel != exit) {
                let position = self.position(self.fabric.channels()[hop.channel.index()].to, hop.state);
                self.positions[position as usize].entries += 1;
                self.steps.push((*hop, position));
            }
            self.positions[done].steps = first..self.steps.len();
            done += 1;
        }
        self.check_budget()
    }
}
