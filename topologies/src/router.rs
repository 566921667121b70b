//! A routing whose random choices can be listed as well as drawn.
//!
//! Each routing makes its choices once, through a [`Chance`]. A simulation draws them; the analysis
//! visits every outcome with its probability, so the two cannot disagree.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::random::{below, mix};
use hopsim_sim::routing::{Draw, Hops, Load, RouteState, Routing, follow};
use hopsim_sim::{ChannelId, NicId, SwitchId};
use smallvec::SmallVec;

use crate::analysis::{Carrier, Flow, Loaded};
use crate::graph::Graph;

/// A routing that can be analysed and repaired. Its states leave the top three bits clear.
pub trait Router: Routing {
    /// [`Routing::start`], with its random choices left to `chance`.
    fn begin(&self, from: NicId, to: NicId, chance: &mut Chance, load: Load) -> Option<RouteState>;

    /// As [`Routing::next`], but it may leave out an escape that is costly to find.
    fn preferred(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops) {
        self.next(at, to, state, hops);
    }

    /// Whether it gets around dead parts by [`steps`](Self::steps).
    fn takes_steps(&self) -> bool {
        false
    }

    /// A route between two switches over channels that `work`, with a free first and last hop:
    /// the switch where its own part starts, and its state there.
    fn steps(
        &self,
        _: &Graph,
        _from: u32,
        _to: u32,
        _works: &dyn Fn(ChannelId) -> bool,
    ) -> Option<(u32, RouteState)> {
        None
    }

    /// False only if no route to `to` takes `channel`, which joins two switches.
    fn may_take(&self, _: &Fabric, _channel: ChannelId, _to: NicId) -> bool {
        true
    }

    /// The loads of uniform traffic, where there is a faster way than following every route.
    fn uniform_loads(&self, _: &Carrier) -> Option<Loaded> {
        None
    }

    /// The loads of `flows`, likewise.
    fn flow_loads(&self, _: &Carrier, _flows: &[Flow]) -> Option<Loaded> {
        None
    }
}

/// [`Routing::walk`] over the preferred hops alone.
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

/// Whether a route from `from` can start with `channel`. That settles [`Router::may_take`] where
/// routes go on from each switch as one from its own NIC would.
pub(crate) fn may_start_with(
    router: &impl Router,
    fabric: &Fabric,
    [from, to]: [NicId; 2],
    channel: ChannelId,
) -> bool {
    Chance::outcomes(|chance| router.begin(from, to, chance, IDLE)).filter_map(|(state, _)| state).any(
        |state| {
            let mut hops = Hops::new();
            router.next(fabric.switch_of(from), to, state, &mut hops);
            hops.iter().any(|hop| hop.channel == channel)
        },
    )
}

/// The load of a network that carries nothing.
pub(crate) const IDLE: Load<'static> = &|_| 0;

/// The source of a route's random choices.
#[derive(Debug, Default)]
pub struct Chance {
    /// What the choices are keyed on; `None` while outcomes are being listed.
    draw: Option<Draw>,
    made: usize,
    /// While listing: each choice's value and number of values, counted up like an odometer.
    script: SmallVec<[(u32, u32); 4]>,
    probability: f64,
}

impl Chance {
    /// Choices that follow from `draw`.
    #[inline]
    pub(crate) fn drawn(draw: Draw) -> Chance {
        Chance { draw: Some(draw), ..Chance::default() }
    }

    /// What `decide` gives for each way in which its choices can fall, and how likely that is.
    pub(crate) fn outcomes<T>(decide: impl Fn(&mut Chance) -> T) -> impl Iterator<Item = (T, f64)> {
        let (mut chance, mut more) = (Chance::default(), true);
        std::iter::from_fn(move || {
            more.then(|| {
                (chance.made, chance.probability) = (0, 1.0);
                let outcome = decide(&mut chance);
                while chance.script.last().is_some_and(|(value, count)| value + 1 == *count) {
                    chance.script.pop();
                }
                more = chance.script.last_mut().map(|(value, _)| *value += 1).is_some();
                (outcome, chance.probability)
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
        if self.script.len() < self.made {
            self.script.push((0, count));
        }
        self.probability /= f64::from(count);
        self.script[self.made - 1].0
    }

    /// One of `0..count`, the same whenever `key` is.
    #[inline]
    pub(crate) fn hashed(&mut self, key: u64, count: u32) -> u32 {
        self.choose(count, |_, choice| below(mix(key, choice), count))
    }

    /// One of `0..count`, the same for all packets of a message.
    #[inline]
    pub(crate) fn per_message(&mut self, count: u32) -> u32 {
        // Small values are taken: a walk mixes in each switch's number.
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
    pub(crate) fn odds(&mut self, part: u32, whole: u32) -> bool {
        let yes = self.choose(2, |draw, choice| (below(packet_bits(draw, choice), whole) < part).into()) == 1;
        self.probability *= 2.0 * f64::from(if yes { part } else { whole - part }) / f64::from(whole);
        yes
    }

    /// A decision taken from the load. Its opposite is listed too, as possible but of no weight.
    #[inline]
    pub(crate) fn decided(&mut self, decision: bool) -> bool {
        let outcome = self.choose(2, |_, _| decision.into()) == 1;
        self.probability *= if outcome == decision { 2.0 } else { 0.0 };
        outcome
    }
}

#[inline]
fn packet_bits(draw: Draw, choice: u64) -> u64 {
    mix(draw.message, choice << 32 | u64::from(draw.packet))
}
