//! A topology's own routing, led around dead parts.
//!
//! A route that meets nothing dead is left as it is. Any other keeps to its own routing while that
//! lies on a shortest surviving path, and then follows the tables; on a torus or mesh it may take
//! first and last steps instead. Off its own routing a packet breaks that routing's order, so it
//! is offered an up/down escape, on one more class, at every hop.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::routing::{Draw, Hop, Hops, Load, RouteState, Routing, RoutingInfo};
use hopsim_sim::{ChannelId, NicId, SwitchId};

use super::{Phase, Tables};
use crate::analysis::{Carrier, Loaded};
use crate::graph::Graph;
use crate::router::{Chance, Router, walk_preferred};

// The top three bits of a state say what the rest is. An intact route has none set.
const TAG: u64 = 7 << 61;
/// The routing's own state, with its candidates to be checked at each switch.
const GUIDED: u64 = 1 << 61;
/// At the source, about to look for first and last steps.
const SEARCHING: u64 = 2 << 61;
/// The routing's own state for the ordered route between the first step and the last.
const STEPPING: u64 = 3 << 61;
/// A state of the tables.
const TABLED: u64 = 4 << 61;

pub(crate) struct Repaired {
    native: Box<dyn Router>,
    info: RoutingInfo,
    /// Whether its own routing gives a message one route.
    is_fixed: bool,
    /// Whether its own candidates stand for a draw, which does not avoid those that are dead.
    is_blind: bool,
    tables: Tables,
    /// By channel: the switch that it enters, unless it is dead.
    leads_to: Vec<Option<SwitchId>>,
}

impl Repaired {
    pub fn new(native: Box<dyn Router>, fabric: &Fabric, dead: &[bool]) -> Repaired {
        let own = native.info();
        Repaired {
            tables: Tables::for_detours(Graph::new(fabric, dead), own.classes),
            is_fixed: !own.spreads_packets,
            is_blind: false,
            info: RoutingInfo { classes: own.classes + 1, spreads_packets: true, ..own },
            leads_to: fabric
                .channels()
                .iter()
                .zip(dead)
                .map(|(channel, dead)| (!dead).then_some(channel.to))
                .collect(),
            native,
        }
    }

    /// For analysis: each candidate that leads astray gives its share to the tables.
    pub fn blind(self) -> Repaired {
        Repaired { is_blind: true, ..self }
    }

    /// A state of the tables. Routes that break at different switches spread over the paths that are left.
    fn fresh(&self, at: SwitchId, to: NicId) -> RouteState {
        Phase::Loose.with(self.tables.keys[to.index()] + at.0)
    }

    /// The tag for a route that starts with `state`.
    fn inspect(&self, mut at: SwitchId, to: NicId, mut state: RouteState) -> u64 {
        let mut hops = Hops::new();
        loop {
            hops.clear();
            self.native.next(at, to, state, &mut hops);
            let [hop] = hops[..] else { return GUIDED };
            match self.leads_to[hop.channel.index()] {
                None if self.native.takes_steps() => return SEARCHING,
                None => return GUIDED,
                Some(_) if hop.channel.0 < 2 * self.tables.graph.nics() => return 0,
                Some(next) => (at, state) = (next, hop.state),
            }
        }
    }

    /// Appends the routing's own candidates that lie on shortest paths, if they are safe to use.
    fn guide(&self, at: SwitchId, to: NicId, target: u32, state: RouteState, hops: &mut Hops) {
        self.native.next(at, to, state, hops);
        let has_escape = |hops: &Hops| hops.last().is_some_and(|hop| hop.escape);
        let (needs_escape, candidates) = (has_escape(hops), hops.len());
        self.tables.with_nearer(at.0, target, |nearer| {
            hops.retain(|hop| self.leads_to[hop.channel.index()].is_some_and(|next| nearer.holds(next.0)));
        });
        if needs_escape && !has_escape(hops) {
            hops.clear();
        }
        hops.iter_mut().for_each(|hop| hop.state |= GUIDED);
        if self.is_blind && hops.len() < candidates {
            let mut detour = Hops::new();
            self.route(at, to, self.fresh(at, to) | TABLED, false, &mut detour);
            hops.resize(candidates, detour[0]);
        }
    }

    /// The next hop of a route with first and last steps, or `None` if there is no such route.
    fn step(&self, at: SwitchId, to: NicId, target: u32, state: RouteState) -> Option<Hop> {
        let graph = &self.tables.graph;
        let towards = |switch: u32| {
            let next = graph.neighbours(at.0).iter().find(|next| next.switch == switch)?;
            Some(graph.channel(next, to.0))
        };
        let (first, state) = match state & TAG {
            SEARCHING => {
                self.native.steps(graph, at.0, target, &|channel| self.leads_to[channel.index()].is_some())?
            }
            _ => (at.0, state & !TAG),
        };
        if first != at.0 {
            return Some(Hop::new(towards(first)?, 0, state));
        }
        let mut hops = Hops::new();
        self.native.next(at, to, state, &mut hops);
        match hops[0] {
            hop if hop.channel.0 < 2 * graph.nics() => Some(Hop::new(towards(target)?, 0, state)),
            hop => Some(hop),
        }
    }

    fn route(&self, at: SwitchId, to: NicId, state: RouteState, escapes: bool, hops: &mut Hops) {
        if state & TAG == 0 {
            return self.native.next(at, to, state, hops);
        }
        let Some(target) = self.tables.target(at, to, hops) else { return };
        if state & TAG == GUIDED {
            self.guide(at, to, target, state & !TAG, hops);
            if !hops.is_empty() {
                return;
            }
        }
        let stepping = matches!(state & TAG, SEARCHING | STEPPING);
        if let Some(hop) = stepping.then(|| self.step(at, to, target, state)).flatten() {
            hops.push(Hop { state: hop.state | STEPPING, ..hop });
            hops.extend(escapes.then(|| self.tables.escape(at.0, to, target)));
        } else {
            let state = if state & TAG == TABLED { state & !TAG } else { self.fresh(at, to) };
            self.tables.route(at, to, state, escapes, hops);
        }
        for hop in hops {
            hop.state |= if hop.state & TAG == 0 { TABLED } else { 0 };
            // The packet may be entering a ring of the routing's own.
            hop.bubble = self.info.bubble && hop.class != self.tables.up_down_class;
        }
    }
}

impl Router for Repaired {
    fn begin(&self, from: NicId, to: NicId, chance: &mut Chance, load: Load) -> Option<RouteState> {
        let source = self.tables.graph.home(from).filter(|_| self.tables.graph.joins(from, to))?;
        let state = self.native.begin(from, to, chance, load)?;
        Some(match self.inspect(SwitchId(source), to, state) {
            // A search owes nothing to the choices so far, so the analysis makes it once for all.
            SEARCHING => SEARCHING,
            tag => state | tag,
        })
    }

    fn uniform_loads(&self, carrier: &Carrier) -> Option<Loaded> {
        let dead =
            carrier.fabric.switch_channels().filter(|&channel| self.leads_to[channel as usize].is_none());
        carrier.uniform_by_detours(&*self.native, &Vec::from_iter(dead.map(ChannelId)))
    }

    fn preferred(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops) {
        self.route(at, to, state, false, hops);
    }
}

impl Routing for Repaired {
    fn info(&self) -> RoutingInfo {
        self.info.clone()
    }

    fn start(&self, from: NicId, to: NicId, draw: Draw, load: Load) -> Option<RouteState> {
        self.begin(from, to, &mut Chance::drawn(draw), load)
    }

    fn next(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops) {
        self.route(at, to, state, true, hops);
    }

    fn walk(
        &self,
        fabric: &Fabric,
        from: NicId,
        to: NicId,
        draw: Draw,
        load: Load,
        path: &mut Vec<ChannelId>,
    ) -> bool {
        // Most routes are intact, and where a route is fixed, the routing's own walk is faster.
        if self.is_fixed && self.tables.graph.joins(from, to) {
            let first = path.len();
            let works = |channel: &ChannelId| self.leads_to[channel.index()].is_some();
            if self.native.walk(fabric, from, to, draw, load, path) && path[first..].iter().all(works) {
                return true;
            }
            path.truncate(first);
        }
        walk_preferred(self, fabric, [from, to], draw, load, path)
    }

    fn is_non_minimal(&self, from: NicId, to: NicId, state: RouteState) -> bool {
        state & TAG == 0 && self.native.is_non_minimal(from, to, state)
    }
}
