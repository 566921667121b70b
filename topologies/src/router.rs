//! Routings whose random choices can be enumerated as well as drawn.
//!
//! A routing makes all its random choices at the source, through a [`Chooser`]. A simulation draws them; the
//! analysis visits every outcome with its probability. Both run the same code, so they cannot disagree.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::random::{below, mix};
use hopsim_sim::routing::{Draw, Hops, Load, RouteState, Routing, RoutingInfo, follow};
use hopsim_sim::{ChannelId, NicId, SwitchId};
use smallvec::SmallVec;

use crate::analysis::{ChannelLoads, Flow, LoadAnalysis};
use crate::grid::GridRouter;

/// A routing that can be analysed, and led around dead parts. Its route states must leave the top three bits
/// clear, since the repair uses them.
pub trait Router: Routing {
    /// [`Routing::start`], with its random choices left to `chooser`.
    fn start_with(&self, from: NicId, to: NicId, chooser: &mut Chooser, load: Load) -> Option<RouteState>;

    /// As [`Routing::next`], but it may leave out the escape hop, which can be costly to find.
    fn preferred(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops) {
        self.next(at, to, state, hops);
    }

    /// Appends the channels between switches that a packet takes from `at` on, if it has no choice and they can
    /// be listed faster than by asking at each switch. Otherwise returns false, and may have appended some.
    fn fixed_route(&self, _at: SwitchId, _to: NicId, _: RouteState, _path: &mut Vec<ChannelId>) -> bool {
        false
    }

    /// Itself, if it is the routing of a torus or mesh and gets around dead parts by first and last steps.
    fn stepping_grid(&self) -> Option<&GridRouter> {
        None
    }

    /// Whether a route to `to` may take `channel`, which joins two switches. It may say yes in error, but not
    /// no.
    fn may_take(&self, _: &Fabric, _channel: ChannelId, _to: NicId) -> bool {
        true
    }

    /// Whether a route from `from` can start with `channel`. That answers [`may_take`](Self::may_take) for a
    /// routing whose next hop depends only on the switch and the destination.
    fn may_start_with(&self, fabric: &Fabric, from: NicId, to: NicId, channel: ChannelId) -> bool {
        let outcomes = Chooser::outcomes(|chooser| self.start_with(from, to, chooser, IDLE));
        outcomes.filter_map(|(state, _)| state).any(|state| {
            let mut hops = Hops::new();
            self.next(fabric.switch_of(from), to, state, &mut hops);
            hops.iter().any(|hop| hop.channel == channel)
        })
    }

    /// The channel loads of uniform traffic, if the routing has a faster way to them than following every
    /// route.
    fn uniform_loads(&self, _: &LoadAnalysis) -> Option<ChannelLoads> {
        None
    }

    /// The loads of `flows`, likewise.
    fn flow_loads(&self, _: &LoadAnalysis, _flows: &[Flow]) -> Option<ChannelLoads> {
        None
    }
}

/// The pieces that show how a message divides among the paths of a routing that has very many.
pub(crate) const MANY_PIECES: u32 = 64;

/// The description of a routing without the bubble rule.
pub(crate) fn info(name: &'static str, classes: u8, pieces: u32) -> RoutingInfo {
    RoutingInfo { name, classes, spreads_packets: pieces > 1, pieces, ..RoutingInfo::default() }
}

/// [`Routing::walk`] without escape hops.
pub(crate) fn walk_preferred(
    router: &impl Router,
    fabric: &Fabric,
    [from, to]: [NicId; 2],
    draw: Draw,
    load: Load,
    path: &mut Vec<ChannelId>,
) -> bool {
    router.start(from, to, draw, load).is_some_and(|state| {
        let next = |at, state, hops: &mut Hops| router.preferred(at, to, state, hops);
        follow(fabric, fabric.switch_of(from), state, next, draw, load, path)
    })
}

/// The load of a network that carries nothing.
pub(crate) const IDLE: Load<'static> = &|_| 0;

/// Makes a route's random choices: either it draws them, or it goes through all their combinations.
#[derive(Debug, Default)]
pub struct Chooser {
    /// What the choices are drawn from; `None` while outcomes are being enumerated.
    draw: Option<Draw>,
    /// The number of choices made for this route so far.
    made: usize,
    /// While enumerating: each choice's value and number of values, counted up like an odometer.
    outcome_digits: SmallVec<[(u32, u32); 4]>,
    /// While enumerating: the probability of the choices made so far.
    probability: f64,
}

impl Chooser {
    /// Choices that follow from `draw`.
    #[inline]
    pub(crate) fn from_draw(draw: Draw) -> Chooser {
        Chooser { draw: Some(draw), ..Chooser::default() }
    }

    /// Whether the choices are those of a [piece of a flow](Draw::is_piece).
    #[inline]
    pub(crate) fn is_for_piece(&self) -> bool {
        self.draw.is_some_and(|draw| draw.is_piece)
    }

    /// Calls `decide` once for each combination of its choices, and gives each result with its probability.
    pub(crate) fn outcomes<T>(decide: impl Fn(&mut Chooser) -> T) -> impl Iterator<Item = (T, f64)> {
        let (mut chooser, mut more) = (Chooser::default(), true);
        std::iter::from_fn(move || {
            more.then(|| {
                (chooser.made, chooser.probability) = (0, 1.0);
                let outcome = decide(&mut chooser);
                while chooser.outcome_digits.last().is_some_and(|(value, count)| value + 1 == *count) {
                    chooser.outcome_digits.pop();
                }
                more = chooser.outcome_digits.last_mut().map(|(value, _)| *value += 1).is_some();
                (outcome, chooser.probability)
            })
        })
    }

    /// One of `0..count`, taken by `pick` from the draw and the choice's number.
    #[inline]
    fn choose(&mut self, count: u32, pick: impl Fn(Draw, u64) -> u32) -> u32 {
        self.made += 1;
        if let Some(draw) = self.draw {
            return pick(draw, self.made as u64);
        }
        if self.outcome_digits.len() < self.made {
            self.outcome_digits.push((0, count));
        }
        self.probability /= f64::from(count);
        self.outcome_digits[self.made - 1].0
    }

    /// One of `0..count`, the same whenever `key` is.
    #[inline]
    pub(crate) fn hashed(&mut self, key: u64, count: u32) -> u32 {
        self.choose(count, |_, choice| below(mix(key, choice), count))
    }

    /// One of `0..count`, the same for all packets of a message.
    #[inline]
    pub(crate) fn per_message(&mut self, count: u32) -> u32 {
        // The choice's number is inverted, because a walk mixes the same bits with each switch's number.
        self.choose(count, |draw, choice| below(mix(draw.message, !choice), count))
    }

    /// One of `0..count`, drawn anew for each packet.
    #[inline]
    pub(crate) fn per_packet(&mut self, count: u32) -> u32 {
        self.choose(count, |draw, choice| below(packet_bits(draw, choice), count))
    }

    /// Each of `0..count` in turn.
    #[inline]
    pub(crate) fn in_turn(&mut self, count: u32) -> u32 {
        self.choose(count, |draw, _| draw.packet % count)
    }

    /// True for `part` of every `whole` packets.
    #[inline]
    pub(crate) fn with_odds(&mut self, part: u32, whole: u32) -> bool {
        let yes = self.choose(2, |draw, choice| (below(packet_bits(draw, choice), whole) < part).into()) == 1;
        self.probability *= 2.0 * f64::from(if yes { part } else { whole - part }) / f64::from(whole);
        yes
    }

    /// Returns a decision that was taken from the load. Enumerating also visits its opposite, with
    /// probability 0: the deadlock check must see that route, but it carries no traffic on an idle network.
    #[inline]
    pub(crate) fn by_load(&mut self, decision: bool) -> bool {
        let outcome = self.choose(2, |_, _| decision.into()) == 1;
        self.probability *= if outcome == decision { 2.0 } else { 0.0 };
        outcome
    }
}

/// The fractional parts of the square roots of 17, of the golden ratio, and of the roots of 2, 3, 7, 11, 13
/// and 19. The multiples of such numbers cover their range evenly, each alone and all together.
const EVEN_STEPS: [u64; 8] = [
    0x1f83_d9ab_fb41_bd6b,
    0x9e37_79b9_7f4a_7c15,
    0x6a09_e667_f3bc_c908,
    0xbb67_ae85_84ca_a73b,
    0xa54f_f53a_5f1d_36f1,
    0x510e_527f_ade6_82d1,
    0x9b05_688c_2b3e_6c1f,
    0x5be0_cd19_137e_2179,
];

#[inline]
fn packet_bits(draw: Draw, choice: u64) -> u64 {
    if draw.is_piece {
        let step = EVEN_STEPS[choice as usize % EVEN_STEPS.len()];
        return mix(draw.message, choice << 32).wrapping_add(step.wrapping_mul(draw.packet.into()));
    }
    mix(draw.message, choice << 32 | u64::from(draw.packet))
}
