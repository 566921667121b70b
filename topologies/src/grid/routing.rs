//! Routing on a torus or mesh.
//!
//! A packet carries its target and a direction for each axis, both chosen at the source. The
//! routings differ in how they choose those, and in which unfinished axis may go next.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::routing::{Choice, Draw, Hop, Hops, Load, RouteState, Routing, RoutingInfo};
use hopsim_sim::{ChannelId, Error, NicId, Result, SwitchId};
use strum::{IntoStaticStr, VariantArray};

use super::{Axis, Grid, GridSwitch};
use crate::analysis::{ChannelLoads, Flow, LoadAnalysis};
use crate::router::{IDLE, MANY_PIECES, info, walk_preferred};
use crate::{Avoidance, Chooser, Purpose, Repair, Router, RoutingOptions, Ties};

/// The routings, each offered under its variant's name. The first is the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Kind {
    DimensionOrder,
    DirectionOrder,
    Adaptive,
    Valiant,
    RandomDirection,
    WeightedDirection,
    XyYx,
    WestFirst,
    NorthLast,
    NegativeFirst,
}

impl Kind {
    fn is_turn_model(self) -> bool {
        matches!(self, Kind::WestFirst | Kind::NorthLast | Kind::NegativeFirst)
    }

    pub fn is_adaptive(self) -> bool {
        self == Kind::Adaptive || self.is_turn_model()
    }

    fn goes_the_long_way(self) -> bool {
        matches!(self, Kind::RandomDirection | Kind::WeightedDirection)
    }

    fn is_minimal(self) -> bool {
        self != Kind::Valiant && !self.goes_the_long_way()
    }

    fn is_ordered(self) -> bool {
        matches!(self, Kind::DimensionOrder | Kind::DirectionOrder)
    }

    /// What this routing needs and `grid` does not have, if anything.
    fn missing_feature(self, grid: &Grid) -> Option<&'static str> {
        let rings = grid.axes.iter().any(|axis| axis.ring);
        match self {
            _ if self.is_turn_model() && rings => Some("a mesh"),
            Kind::WestFirst | Kind::NorthLast if grid.axes.len() != 2 => Some("two dimensions"),
            _ if self.goes_the_long_way() && (!rings || grid.one_way) => Some("two-way rings"),
            _ => None,
        }
    }
}

// A route state holds the target's packed position, then a mask of the axes that are travelled in the
// negative direction, then the flags below.
const POSITION_BITS: u32 = 28;
const POSITION: u64 = (1 << POSITION_BITS) - 1;
/// The packet is part of the way along a ring.
const IN_RING: u64 = 1 << 56;
/// It uses the class of virtual channels for packets that cross this ring's dateline.
const CROSSING: u64 = 1 << 57;
/// It is on Valiant's first leg, or takes the axes in reverse: either has classes of its own.
const OTHER_PHASE: u64 = 1 << 58;
/// Random ties on Valiant's second leg go the negative way.
const LATER_TIES_NEGATIVE: u64 = 1 << 59;

pub(super) fn pack(target: u32, negative: u32) -> RouteState {
    u64::from(target) | u64::from(negative) << POSITION_BITS
}

/// A state's target position, and its mask of the axes that are travelled in the negative direction.
#[inline]
fn unpack(state: RouteState) -> (u32, u32) {
    ((state & POSITION) as u32, (state >> POSITION_BITS & POSITION) as u32)
}

#[derive(Clone, Debug)]
pub struct GridRouter {
    pub(super) grid: Grid,
    pub(super) kind: Kind,
    pub ties: Ties,
    avoidance: Avoidance,
    repair: Repair,
    /// The mask, in a packed position, of the rings that are long enough to deadlock.
    cyclic: u32,
    /// The number of classes of virtual channels that one ordered route needs.
    ring_classes: u8,
    /// The first class of packets with [`OTHER_PHASE`], or of adaptive hops; 0 if they have no classes of
    /// their own.
    upper_class: u8,
    /// Whether a packet keeps one class along a whole ring, instead of changing at the dateline. More
    /// channels then use both their classes, but it is safe only if no route goes further than half-way
    /// round.
    keeps_class: bool,
    nics: u32,
    /// The position of each switch. This copy is denser than `grid.switches`, and so causes fewer cache
    /// misses.
    positions: Vec<u32>,
    /// The number of channels that leave each switch, if all have the same ports.
    channels_each: Option<u32>,
}

impl GridRouter {
    /// `key` is the topology's in the scenario: `torus` or `mesh`.
    pub(super) fn new(grid: Grid, key: &str, options: &RoutingOptions, purpose: Purpose) -> Result<Self> {
        let named: Vec<_> = Kind::VARIANTS.iter().map(|&kind| (kind.into(), kind)).collect();
        let (name, kind) = options.choose(key, &named)?;
        if let Some(need) = kind.missing_feature(&grid) {
            let message = format!("`{name}` needs {need}; choose `dimension-order` or `adaptive`");
            return Err(Error::key("machine.routing", message));
        }
        let uses_bubble = matches!(kind, Kind::DirectionOrder | Kind::Adaptive);
        let avoidance =
            options.avoidance.unwrap_or(if uses_bubble { Avoidance::Bubble } else { Avoidance::Dateline });
        let cyclic = grid.axes.iter().filter(|axis| axis.ring && axis.size > 2).map(|axis| axis.field).sum();
        let ring_classes = 1 + u8::from(avoidance == Avoidance::Dateline && cyclic != 0);
        let layered =
            matches!(kind, Kind::Adaptive | Kind::Valiant | Kind::XyYx) && avoidance != Avoidance::None;
        let is_fixed = purpose == Purpose::Programs && kind.is_ordered();
        let ties = options.ties.unwrap_or(if is_fixed { Ties::Fixed } else { Ties::Random });
        let (first, each) = (grid.switches[0], grid.switches[0].ports.count_ones());
        let is_like_first = |(at, switch): (u32, &GridSwitch)| {
            (switch.ports, switch.first_channel) == (first.ports, first.first_channel + at * each)
        };
        Ok(GridRouter {
            positions: grid.switches.iter().map(|switch| switch.position).collect(),
            channels_each: (0..).zip(&grid.switches).all(is_like_first).then_some(each),
            kind,
            ties,
            avoidance,
            repair: options.repair.unwrap_or_default(),
            cyclic,
            ring_classes,
            upper_class: if layered { ring_classes } else { 0 },
            keeps_class: !(grid.one_way || kind.goes_the_long_way() || kind == Kind::Adaptive),
            nics: grid.switches.len() as u32 * grid.nics_per_node,
            grid,
        })
    }

    /// The routings that this grid can have.
    pub fn offered(&self) -> Vec<&'static str> {
        let possible = Kind::VARIANTS.iter().filter(|kind| kind.missing_feature(&self.grid).is_none());
        possible.map(Into::into).collect()
    }

    /// The keys among `options` that change nothing here, each with the reason.
    pub fn unused(&self, options: &RoutingOptions) -> Vec<(String, String)> {
        let has_ties = self.grid.has_ties() && !self.kind.goes_the_long_way();
        let may_deadlock =
            self.cyclic != 0 || matches!(self.kind, Kind::Adaptive | Kind::Valiant | Kind::XyYx);
        let keys = [
            ("ties", options.ties.is_some() && !has_ties, "no route has a half-way tie"),
            ("avoidance", options.avoidance.is_some() && !may_deadlock, "these routes cannot deadlock"),
            ("order", options.order.is_some() && self.grid.axes.len() < 2, "only one dimension has cables"),
            ("repair", options.repair.is_some() && !self.kind.is_ordered(), "only ordered routes take steps"),
        ];
        let unused = keys.into_iter().filter(|(_, unused, _)| *unused);
        unused.map(|(key, _, reason)| (format!("machine.routing.{key}"), reason.to_owned())).collect()
    }

    /// Each of Valiant's two legs is a dimension-order route.
    pub fn leg(&self) -> GridRouter {
        GridRouter { kind: Kind::DimensionOrder, ..self.clone() }
    }

    /// What the seed decides.
    fn random(&self) -> Option<&'static str> {
        let axes = self.grid.axes.len();
        match self.kind {
            Kind::Valiant if axes > 0 => Some("intermediate nodes"),
            Kind::RandomDirection | Kind::WeightedDirection => Some("directions round the rings"),
            Kind::XyYx if axes > 1 => Some("the order of the dimensions"),
            kind if kind.is_adaptive() && axes > 1 => Some("ties between equally loaded channels"),
            _ => (self.ties == Ties::Random && self.grid.has_ties()).then_some("half-way ties"),
        }
    }

    #[inline]
    fn position_of(&self, nic: NicId) -> u32 {
        self.positions[self.grid.switch_of(nic) as usize]
    }

    /// Whether the shorter way between two positions is the negative one on `axis`. At a half-way tie, `coin`
    /// gives the direction if ties are random, and says whether to reverse it if they are fixed.
    #[inline]
    fn shorter_is_negative(&self, axis: &Axis, ends: [u32; 2], coin: impl FnOnce() -> bool) -> bool {
        let [from, to] = ends.map(|position| axis.of(position));
        let twice = 2 * axis.span(from, to, false);
        match self.ties {
            _ if !axis.ring => to < from,
            _ if self.grid.one_way => false,
            _ if twice != axis.size => twice > axis.size,
            // Neighbouring sources go opposite ways, which loads a ring evenly if its size divides by 4.
            // On other rings, the pairs that share them even it out.
            Ties::Fixed => ((from + self.span_off_axis(axis, ends)) % 2 == 1) != coin(),
            Ties::Random => coin(),
            Ties::Positive => false,
            Ties::Parity => from % 2 == 1,
        }
    }

    /// The hops between two positions on the other axes, going the positive way.
    fn span_off_axis(&self, axis: &Axis, [from, to]: [u32; 2]) -> u32 {
        let others = self.grid.axes.iter().filter(|other| other.field != axis.field);
        others.map(|other| other.span(other.of(from), other.of(to), false)).sum()
    }

    /// The state for a route between two positions; `negative` gives the direction on an axis.
    #[inline]
    fn state_towards(&self, from: u32, to: u32, mut negative: impl FnMut(&Axis) -> bool) -> RouteState {
        let unfinished = self.grid.axes.iter().filter(|axis| (from ^ to) & axis.field != 0);
        let fields = unfinished.map(|axis| axis.field * u32::from(negative(axis)));
        pack(to, fields.sum())
    }

    /// The state for a shortest route whose random ties all go one way.
    pub fn direct(&self, from: u32, to: u32, ties_negative: bool) -> RouteState {
        self.state_towards(from, to, |axis| self.shorter_is_negative(axis, [from, to], || ties_negative))
    }

    #[inline(never)]
    fn second_leg(&self, to: NicId, state: RouteState) -> RouteState {
        self.direct(unpack(state).0, self.position_of(to), state & LATER_TIES_NEGATIVE != 0)
    }

    fn is_on_first_leg(&self, state: RouteState) -> bool {
        self.kind == Kind::Valiant && state & OTHER_PHASE != 0
    }

    /// The hops from a position to the state's target.
    pub fn leg_length(&self, from: u32, state: RouteState) -> u32 {
        let (to, negative) = unpack(state);
        let hops = |axis: &Axis| axis.span(axis.of(from), axis.of(to), negative & axis.field != 0);
        self.grid.axes.iter().map(hops).sum()
    }

    fn length(&self, from: NicId, to: NicId, state: RouteState) -> u32 {
        let first = self.leg_length(self.position_of(from), state);
        match self.is_on_first_leg(state) {
            true => first + self.leg_length(unpack(state).0, self.second_leg(to, state)),
            false => first,
        }
    }

    /// The axis that an ordered route takes next. `left` has bits set in the fields of the axes that are not
    /// finished.
    #[inline]
    fn next_axis(&self, left: u32, state: RouteState) -> usize {
        let positive = left & !unpack(state).1;
        let bit = match self.kind {
            Kind::DirectionOrder | Kind::Adaptive if positive != 0 => positive.trailing_zeros(),
            Kind::XyYx if state & OTHER_PHASE != 0 => left.ilog2(),
            _ => left.trailing_zeros(),
        };
        self.grid.axis_of_bit[bit as usize % 32].into()
    }

    /// The hop along axis `index`, with the class and the bubble rule that keep an ordered route free of
    /// deadlock.
    #[inline(always)]
    fn ordered_hop(&self, switch: &GridSwitch, index: usize, state: RouteState) -> Hop {
        let axis = &self.grid.axes[index];
        let (target, negative) = unpack(state);
        let (here, there, negative) = (axis.of(switch.position), axis.of(target), negative & axis.field != 0);
        let class = if state & OTHER_PHASE == 0 { 0 } else { self.upper_class };
        let mut hop = Hop::new(switch.channel(index, negative), class, state);
        if self.cyclic & axis.field != 0 {
            if self.ring_classes == 2 {
                let crossing = state & CROSSING != 0 || negative != (there < here);
                hop.class += u8::from(crossing);
                hop.state |= CROSSING * u64::from(crossing && self.keeps_class);
            } else if self.avoidance == Avoidance::Bubble {
                hop.bubble = state & IN_RING == 0;
                hop.state |= IN_RING;
            }
        }
        if axis.step(here, negative) == there {
            // Clearing the bits of a finished axis also lets the analysis merge routes that go on alike.
            hop.state &= !(IN_RING | CROSSING | pack(0, axis.field));
        }
        hop
    }

    /// Appends a hop for each axis that the routing allows next, and then the ordered escape hop if there is
    /// one.
    #[inline(never)]
    fn adaptive_hops(&self, switch: &GridSwitch, left: u32, state: RouteState, hops: &mut Hops) {
        let (axes, negative) = (&self.grid.axes, unpack(state).1);
        let first = match self.kind {
            Kind::WestFirst => negative & axes[0].field,
            Kind::NorthLast => negative | axes[0].field,
            Kind::NegativeFirst => negative,
            _ => 0,
        };
        let allowed = if left & first != 0 { left & first } else { left };
        for index in (0..axes.len()).filter(|&index| allowed & axes[index].field != 0) {
            let hop = self.ordered_hop(switch, index, state);
            hops.push(Hop::new(hop.channel, self.upper_class, hop.state & !IN_RING));
        }
        if self.upper_class != 0 {
            hops.push(Hop { escape: true, ..self.ordered_hop(switch, self.next_axis(left, state), state) });
        }
    }

    /// Calls `take` with each channel of the ordered route from switch `at` to the state's target. Stops and
    /// returns false as soon as `take` does.
    #[inline]
    pub fn follow_ordered(
        &self,
        mut at: u32,
        state: RouteState,
        mut take: impl FnMut(ChannelId) -> bool,
    ) -> bool {
        let (target, negative) = unpack(state);
        let start = self.positions[at as usize];
        let mut left = start ^ target;
        while left != 0 {
            let index = self.next_axis(left, state);
            let axis = &self.grid.axes[index];
            let (mut here, there, negative) = (axis.of(start), axis.of(target), negative & axis.field != 0);
            let of_first = self.grid.switches[0].channel(index, negative).0;
            while here != there {
                let channel = match self.channels_each {
                    Some(each) => ChannelId(of_first + at * each),
                    None => self.grid.switches[at as usize].channel(index, negative),
                };
                if !take(channel) {
                    return false;
                }
                (at, here) = (axis.neighbour(at, here, negative), axis.step(here, negative));
            }
            left &= !axis.field;
        }
        true
    }
}

impl Router for GridRouter {
    #[inline]
    fn start_with(&self, from: NicId, to: NicId, chooser: &mut Chooser, _: Load) -> Option<RouteState> {
        let switches = &self.grid.switches;
        let (target, flags) = match self.kind {
            Kind::Valiant => {
                let via = switches[chooser.per_packet(switches.len() as u32) as usize].position;
                (via, OTHER_PHASE | (LATER_TIES_NEGATIVE * u64::from(chooser.per_packet(2))))
            }
            Kind::XyYx => (self.position_of(to), OTHER_PHASE * u64::from(chooser.per_packet(2))),
            _ => (self.position_of(to), 0),
        };
        let source = self.position_of(from);
        let negative = |axis: &Axis| match self.kind {
            Kind::RandomDirection if axis.ring => chooser.with_odds(1, 2),
            Kind::WeightedDirection if axis.ring => {
                chooser.with_odds(axis.span(axis.of(source), axis.of(target), false), axis.size)
            }
            _ => self.shorter_is_negative(axis, [source, target], || match self.ties {
                // A node's NICs take the two ways in turn.
                Ties::Fixed => from.0 % self.grid.nics_per_node % 2 == 1,
                _ => chooser.per_message(2) == 1,
            }),
        };
        Some(self.state_towards(source, target, negative) | flags)
    }

    fn fixed_route(&self, at: SwitchId, _: NicId, state: RouteState, path: &mut Vec<ChannelId>) -> bool {
        let take = |channel| {
            path.push(channel);
            true
        };
        !self.kind.is_adaptive() && self.kind != Kind::Valiant && self.follow_ordered(at.0, state, take)
    }

    fn stepping_grid(&self) -> Option<&GridRouter> {
        (self.repair == Repair::FirstLastSteps && self.kind.is_ordered()).then_some(self)
    }

    fn may_take(&self, fabric: &Fabric, channel: ChannelId, to: NicId) -> bool {
        let from = NicId(fabric.channels()[channel.index()].from.0 * self.grid.nics_per_node);
        self.kind == Kind::Valiant || self.has_fixed_ties() || self.may_start_with(fabric, from, to, channel)
    }

    fn uniform_loads(&self, analysis: &LoadAnalysis) -> Option<ChannelLoads> {
        self.has_shortcuts().then(|| self.uniform_by_symmetry(analysis))
    }

    fn flow_loads(&self, analysis: &LoadAnalysis, flows: &[Flow]) -> Option<ChannelLoads> {
        self.has_shortcuts().then(|| self.flows_by_symmetry(analysis, flows))?
    }
}

impl Routing for GridRouter {
    fn info(&self) -> RoutingInfo {
        let pieces = if self.kind.is_ordered() { 1 } else { MANY_PIECES };
        let classes = self.upper_class + if self.kind == Kind::Adaptive { 1 } else { self.ring_classes };
        let choice = if self.kind.is_adaptive() { Choice::ByLoad } else { Choice::AtRandom };
        let bubble = self.avoidance == Avoidance::Bubble && self.cyclic != 0;
        RoutingInfo { bubble, choice, random: self.random(), ..info(self.kind.into(), classes, pieces) }
    }

    fn start(&self, from: NicId, to: NicId, draw: Draw, load: Load) -> Option<RouteState> {
        self.start_with(from, to, &mut Chooser::from_draw(draw), load)
    }

    #[inline]
    fn next(&self, at: SwitchId, to: NicId, mut state: RouteState, hops: &mut Hops) {
        let switch = &self.grid.switches[at.index()];
        if switch.position == unpack(state).0 && self.is_on_first_leg(state) {
            state = self.second_leg(to, state);
        }
        match switch.position ^ unpack(state).0 {
            0 => hops.push(Hop::new(ChannelId(self.nics + to.0), 0, 0)),
            left if self.kind.is_adaptive() => self.adaptive_hops(switch, left, state, hops),
            left => hops.push(self.ordered_hop(switch, self.next_axis(left, state), state)),
        }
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
        if self.kind.is_adaptive() || self.kind == Kind::Valiant {
            return walk_preferred(self, fabric, [from, to], draw, load, path);
        }
        let take = |channel| {
            path.push(channel);
            true
        };
        self.start(from, to, draw, load)
            .is_some_and(|state| self.follow_ordered(self.grid.switch_of(from), state, take))
    }

    fn hops(&self, from: NicId, to: NicId, draw: Draw) -> Option<u32> {
        if !self.kind.is_minimal() {
            return Some(self.length(from, to, self.start(from, to, draw, IDLE)?));
        }
        let (from, to) = (self.position_of(from), self.position_of(to));
        let shortest = |axis: &Axis| match self.grid.one_way {
            true => axis.span(axis.of(from), axis.of(to), false),
            false => axis.shortest(axis.of(from).abs_diff(axis.of(to))),
        };
        Some(self.grid.axes.iter().map(shortest).sum())
    }

    fn is_non_minimal(&self, from: NicId, to: NicId, state: RouteState) -> bool {
        let direct = || self.direct(self.position_of(from), self.position_of(to), false);
        !self.kind.is_minimal() && self.length(from, to, state) > self.length(from, to, direct())
    }
}
