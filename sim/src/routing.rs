//! The routing function of a topology, which all models share.
//!
//! The packet model calls it at every switch, the flow model follows it for each piece of a flow,
//! and the deadlock check builds its graph of channel dependencies from it.

use smallvec::SmallVec;

use crate::fabric::Fabric;
use crate::random::{below, mix};
use crate::{ChannelId, NicId, SwitchId};

/// What a packet carries for its routing, such as the hops left in each dimension.
pub type RouteState = u64;

/// An output that a packet may take from a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    /// The channel to take: to another switch, or the destination's ejection channel.
    pub channel: ChannelId,
    /// Which class of virtual channels the packet may use on it.
    pub class: u8,
    /// The packet enters a ring here, so the bubble rule asks for room for two full packets.
    pub bubble: bool,
    /// Taken only when no other candidate has room.
    pub escape: bool,
    /// The packet's state at the next switch.
    pub state: RouteState,
}

impl Hop {
    /// A hop with no bubble rule that is not an escape.
    #[inline]
    pub fn new(channel: ChannelId, class: u8, state: RouteState) -> Hop {
        Hop { channel, class, bubble: false, escape: false, state }
    }
}

/// The candidates at one switch.
pub type Hops = SmallVec<[Hop; 8]>;

/// What a route's random choices are keyed on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Draw {
    /// Random bits derived from the seed, the source and the message's number.
    pub message: u64,
    /// How many packets the source NIC has sent before this one. Each piece of a flow counts as one.
    pub packet: u32,
    /// Whether it is a piece of a flow, and stands for many packets. The choices of successive pieces cover
    /// all values evenly, as those of many independent packets would.
    pub is_piece: bool,
}

/// How busy a channel is, for adaptive choices: queued bytes or flows. Only ratios matter.
pub type Load<'a> = &'a dyn Fn(ChannelId) -> u64;

/// How the packets of a message choose among its paths. That decides how often they wait for each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    /// At the source, among routes that are drawn at random.
    #[default]
    AtRandom,
    /// At the source, which takes its routes in turn.
    InTurn,
    /// At each switch, which picks the least loaded output.
    ByLoad,
}

/// What a routing needs from the switches and how it treats a message.
#[derive(Clone, Debug, Default)]
pub struct RoutingInfo {
    /// Its name in a machine file.
    pub name: &'static str,
    /// The classes of virtual channels that keep it free of deadlock: at least 1. A switch's
    /// virtual channels are divided evenly among them.
    pub classes: u8,
    /// Whether it uses the bubble rule, which needs buffers of two whole packets.
    pub bubble: bool,
    /// Whether packets of one message can take different paths.
    pub spreads_packets: bool,
    /// The pieces into which a long message is cut to find how it divides among those paths. It is 1 if
    /// packets leave their one path only for an escape, which flows never take.
    pub pieces: u32,
    /// How packets choose among those paths.
    pub choice: Choice,
    /// What it chooses at random on this network, such as "half-way ties". `None` if the seed changes no route.
    pub random: Option<&'static str>,
}

/// Chooses a packet's path from switch to switch.
pub trait Routing: Send + Sync {
    /// What it needs and does.
    fn info(&self) -> RoutingInfo;

    /// Makes the choices at the source, and returns a packet's first state; `None` if `to` is
    /// unreachable. `from` may equal `to`.
    fn start(&self, from: NicId, to: NicId, draw: Draw, load: Load) -> Option<RouteState>;

    /// Appends the candidates at a switch to an empty `hops`: one, or several if adaptive, with
    /// any escape last.
    fn next(&self, at: SwitchId, to: NicId, state: RouteState, hops: &mut Hops);

    /// Appends the channels between switches that one flow takes; false if `to` is unreachable.
    /// Where there is a choice it takes the least loaded, with ties broken at random.
    fn walk(
        &self,
        fabric: &Fabric,
        from: NicId,
        to: NicId,
        draw: Draw,
        load: Load,
        path: &mut Vec<ChannelId>,
    ) -> bool {
        self.start(from, to, draw, load).is_some_and(|state| {
            let next = |at, state, hops: &mut Hops| self.next(at, to, state, hops);
            follow(fabric, fabric.switch_of(from), state, next, draw, load, path)
        })
    }

    /// How many channels `walk` gives on an idle network, if that can be computed without walking.
    fn hops(&self, _from: NicId, _to: NicId, _draw: Draw) -> Option<u32> {
        None
    }

    /// Sets of channels over which every message spreads evenly, if it uses any of them. If there are
    /// any, each channel between switches is in one, and all routes of a message cross the same ones.
    fn pools(&self) -> Vec<Vec<ChannelId>> {
        Vec::new()
    }

    /// Whether the `state` that `start` returned stands for a route that is longer than the shortest.
    fn is_non_minimal(&self, _from: NicId, _to: NicId, _state: RouteState) -> bool {
        false
    }
}

/// Walks from the switch `at`, taking the least loaded of `next`'s candidates each time, until one leads
/// to a NIC. Appends the channels between switches to `path`, and returns false at a dead end.
#[inline]
pub fn follow(
    fabric: &Fabric,
    mut at: SwitchId,
    mut state: RouteState,
    next: impl Fn(SwitchId, RouteState, &mut Hops),
    draw: Draw,
    load: Load,
    path: &mut Vec<ChannelId>,
) -> bool {
    let first = fabric.switch_channels().start;
    let mut hops = Hops::new();
    loop {
        hops.clear();
        next(at, state, &mut hops);
        let hop = match hops[..] {
            [] => return false,
            [only] => only,
            _ => least_loaded(&hops, mix(draw.message, u64::from(draw.packet) << 32 | u64::from(at.0)), load),
        };
        if hop.channel.0 < first {
            return true;
        }
        path.push(hop.channel);
        (at, state) = (fabric.channels()[hop.channel.index()].to, hop.state);
    }
}

fn least_loaded(hops: &[Hop], bits: u64, load: Load) -> Hop {
    // Escapes come last. Counting them in the draw would favour the first candidate.
    let preferred = &hops[..hops.iter().take_while(|hop| !hop.escape).count().max(1)];
    let (late, early) = preferred.split_at(below(bits, preferred.len() as u32) as usize);
    *early.iter().chain(late).min_by_key(|hop| load(hop.channel)).unwrap_or(&hops[0])
}
