//! A topology's own routing, led around dead parts.
//!
//! A route that meets nothing dead is left as it is. Any other keeps to its own routing while that
//! lies on a shortest surviving path, and then follows the tables; on a torus or mesh it may take
//! first and last steps instead. Off its own routing a packet breaks that routing's order, so it
//! is offered an up/down escape, on one more class, at every hop.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::routing::{Draw, Hop, Hops, Load, RouteState, Routing, RoutingInfo};
use hopsim_sim::{ChannelId, NicId, SwitchId};

use super::{Phase, Tables, is_nearer};
use crate::analysis::{ChannelLoads, GridDistances, LoadAnalysis};
use crate::graph::Graph;
use crate::router::{Chooser, Router, walk_preferred};

// The top three bits of a state say what the rest is. An intact route has none set.
const TAG: u64 = 7 << 61;
/// The rest is the routing's own state, and its candidates are checked at each switch.
const CHECKED: u64 = 1 << 61;
/// The packet is at its source, and a route with first and last steps is still to be found.
const SEARCHING: u64 = 2 << 61;
/// The rest is the routing's own state for the ordered route between the first step and the last.
const STEPPING: u64 = 3 << 61;
/// The rest is a state of the tables.
const BY_TABLES: u64 = 4 << 61;

/// Wraps a topology's own routing, `native`, on a network with dead parts.
pub(crate) struct Repaired {
    native: Box<dyn Router>,
    info: RoutingInfo,
    /// Whether its own routing gives a message one route.
    is_fixed: bool,
    /// Whether the routing's own candidates stand for a random choice made without knowing what is dead. The
    /// share of a dead candidate then goes to the tables, not to the other candidates.
    keeps_dead_shares: bool,
    tables: Tables,
    /// By channel: the switch that it enters, unless it is dead.
    leads_to: Vec<Option<SwitchId>>,
}

impl Repaired {
    pub fn new(native: Box<dyn Router>, fabric: &Fabric, dead: &[bool]) -> Repaired {
        let (own, channels) = (native.info(), fabric.channels().iter().zip(dead));
        Repaired {
            tables: Tables::for_detours(Graph::new(fabric, dead), own.classes),
            is_fixed: !own.spreads_packets,
            keeps_dead_shares: false,
            info: RoutingInfo { classes: own.classes + 1, spreads_packets: true, ..own },
            leads_to: channels.map(|(channel, dead)| (!dead).then_some(channel.to)).collect(),
            native,
        }
    }

    /// As [`Tables::on_grid`].
    pub fn on_grid(self, grid: Option<GridDistances>) -> Repaired {
        Repaired { tables: self.tables.on_grid(grid), ..self }
    }

    /// The same routing with `keeps_dead_shares`, for working out channel loads.
    pub fn for_analysis(self) -> Repaired {
        Repaired { keeps_dead_shares: true, ..self }
    }

    /// The state with which a packet starts to follow the tables. Its key includes the switch, so that routes
    /// that break at different switches spread over the paths that are left.
    fn table_state(&self, at: SwitchId, to: NicId) -> RouteState {
        Phase::NeedsEscape.with(self.tables.keys[to.index()] + at.0)
    }

    /// Follows the routing's own route from `state`, and returns the tag that it needs: 0 if it meets nothing
    /// dead.
    fn classify(&self, mut at: SwitchId, to: NicId, mut state: RouteState) -> u64 {
        if let Some(grid) = self.native.stepping_grid() {
            return if grid.follow_ordered(at.0, state, |channel| self.works(channel)) {
                0
            } else {
                SEARCHING
            };
        }
        let mut hops = Hops::new();
        loop {
            hops.clear();
            self.native.next(at, to, state, &mut hops);
            let [hop] = hops[..] else { return CHECKED };
            match self.leads_to[hop.channel.index()] {
                None => return CHECKED,
                Some(_) if hop.channel.0 < 2 * self.tables.graph.nics() => return 0,
                Some(next) => (at, state) = (next, hop.state),
            }
        }
    }

    /// Appends the routing's own candidates that lie on shortest paths, if they are safe to use.
    fn own_candidates(&self, at: SwitchId, to: NicId, target: u32, state: RouteState, hops: &mut Hops) {
        self.native.next(at, to, state, hops);
        let has_escape = |hops: &Hops| hops.last().is_some_and(|hop| hop.escape);
        let (needs_escape, candidates) = (has_escape(hops), hops.len());
        self.tables.with_distances(target, |distances| {
            let is_nearer = is_nearer(distances, at.0);
            hops.retain(|hop| self.leads_to[hop.channel.index()].is_some_and(|next| is_nearer(next.0)));
        });
        if needs_escape && !has_escape(hops) {
            hops.clear();
        }
        hops.iter_mut().for_each(|hop| hop.state |= CHECKED);
        if self.keeps_dead_shares && hops.len() < candidates {
            let mut detour = Hops::new();
            self.route(at, to, self.table_state(at, to) | BY_TABLES, false, &mut detour);
            hops.resize(candidates, detour[0]);
        }
    }

    #[inline]
    fn works(&self, channel: ChannelId) -> bool {
        self.leads_to[channel.index()].is_some()
    }

    /// The channel of a first or last step from `at` to its neighbour `next`.
    fn free_step(&self, at: u32, next: u32, to: NicId) -> Option<ChannelId> {
        let graph = &self.tables.graph;
        Some(graph.channel(graph.neighbours(at).iter().find(|other| other.switch == next)?, to.0))
    }

    /// Appends all that [`Repaired::step`] gives from the source `from` on; `None` if there is no such route.
    fn steps(&self, from: u32, to: NicId, path: &mut Vec<ChannelId>) -> Option<()> {
        let (grid, graph) = (self.native.stepping_grid()?, &self.tables.graph);
        let target = graph.switch_of(to)?;
        let (mut at, state) = grid.search_steps(graph, from, target, |channel| self.works(channel))?;
        if at != from {
            path.push(self.free_step(from, at, to)?);
        }
        // A packet that passes its destination's switch leaves there.
        grid.follow_ordered(at, state, |channel| {
            let Some(next) = self.leads_to[channel.index()].filter(|_| at != target) else { return false };
            path.push(channel);
            at = next.0;
            true
        });
        if at != target {
            path.push(self.free_step(at, target, to)?);
        }
        Some(())
    }

    /// The next hop of a route with first and last steps, or `None` if there is no such route.
    fn step(&self, at: SwitchId, to: NicId, target: u32, state: RouteState) -> Option<Hop> {
        let graph = &self.tables.graph;
        let (towards, works) = (|switch| self.free_step(at.0, switch, to), |channel| self.works(channel));
        let (first, state) = match state & TAG {
            SEARCHING => self.native.stepping_grid()?.search_steps(graph, at.0, target, works)?,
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
        if state & TAG == CHECKED {
            self.own_candidates(at, to, target, state & !TAG, hops);
            if !hops.is_empty() {
                return;
            }
        }
        let stepping = matches!(state & TAG, SEARCHING | STEPPING);
        if let Some(hop) = stepping.then(|| self.step(at, to, target, state)).flatten() {
            hops.push(Hop { state: hop.state | STEPPING, ..hop });
            hops.extend(escapes.then(|| self.tables.escape(at.0, to, target)));
        } else {
            let state = if state & TAG == BY_TABLES { state & !TAG } else { self.table_state(at, to) };
            self.tables.route(at, to, state, escapes, hops);
        }
        for hop in hops {
            hop.state |= if hop.state & TAG == 0 { BY_TABLES } else { 0 };
            // The packet may be entering a ring of the routing's own.
            hop.bubble = self.info.bubble && hop.class != self.tables.up_down_class;
        }
    }
}

impl Router for Repaired {
    fn start_with(&self, from: NicId, to: NicId, chooser: &mut Chooser, load: Load) -> Option<RouteState> {
        let source = self.tables.graph.switch_of(from).filter(|_| self.tables.graph.joins(from, to))?;
        let state = self.native.start_with(from, to, chooser, load)?;
        Some(match self.classify(SwitchId(source), to, state) {
            // The search does not depend on the choices so far. Dropping them lets the analysis make it only
            // once.
            SEARCHING => SEARCHING,
            tag => state | tag,
        })
    }

    fn fixed_route(&self, at: SwitchId, to: NicId, state: RouteState, path: &mut Vec<ChannelId>) -> bool {
        match state & TAG {
            0 => self.native.fixed_route(at, to, state, path),
            SEARCHING => self.steps(at.0, to, path).is_some(),
            _ => false,
        }
    }

    fn uniform_loads(&self, analysis: &LoadAnalysis) -> Option<ChannelLoads> {
        let dead =
            analysis.fabric.switch_channels().filter(|&channel| self.leads_to[channel as usize].is_none());
        analysis.uniform_by_detours(&*self.native, &Vec::from_iter(dead.map(ChannelId)))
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
        self.start_with(from, to, &mut Chooser::from_draw(draw), load)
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
            let works = |&channel: &ChannelId| self.works(channel);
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
