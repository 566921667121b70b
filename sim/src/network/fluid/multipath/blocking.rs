//! Head-of-line blocking among packets that take many routes.
//!
//! A packet at the head of a switch's input waits while other inputs use its output, and meanwhile the
//! packets behind it wait too. So an input is busy for its own load, plus `wait` times the load that other
//! inputs put on its outputs. With a `wait` of 0.7 and uniform traffic, that gives the known limits of a
//! switch with one queue at each input to within 2%: 0.75 for 2 ports, 0.618 for 8, and 0.586 for very many.
//!
//! A flow pays for its waiting with a higher weight on the input's link. The loads are estimated when
//! the flow starts, as if all flows had the same rate.

use rustc_hash::FxHashMap;

use crate::network::NetworkConfig;
use crate::routing::Choice;

/// The `wait` with one virtual channel to choose from, and with very many. The second is the packet model's.
const MOST_WAIT: f64 = 0.7;
const LEAST_WAIT: f64 = 0.45;

/// How long packets wait, against those that pick their outputs at random. The values are fitted to the packet
/// model. On a fabric of pools, `fans_out` says whether the next pool offers a choice of switches.
pub fn wait_share(choice: Choice, fans_out: Option<bool>) -> f32 {
    match (choice, fans_out) {
        (Choice::AtRandom, Some(_)) => 1.0,
        // Pieces load the links less evenly than packets do, which already costs some of the time.
        (Choice::AtRandom, None) => 0.7,
        // Streams that repeat a short cycle partly fall into step.
        (Choice::InTurn, _) => 0.5,
        // Most hops have a choice, and a packet waits only if all its outputs are busy.
        (Choice::ByLoad, None) => 0.4,
        (Choice::ByLoad, Some(true)) => 0.0,
        // Packets that have waited here leave mixed, and so wait at the next switch too.
        (Choice::ByLoad, Some(false)) => 1.5,
    }
}

/// The part of a flow that passes a switch from one of the solver's links to another.
#[derive(Clone, Copy)]
pub struct Turn {
    pub from: u32,
    /// Its index in `Blocking::turns`.
    at: u32,
    share: f32,
}

/// What does not change about the step from one link to another.
pub struct TurnKind {
    /// The capacity of the first link over that of the second.
    pub capacity_ratio: f32,
    /// The inputs of a switch that the first link stands for: more than one if it is a pool.
    pub inputs: f32,
    /// The [`wait_share`] of its packets.
    pub waits: f32,
}

struct TurnLoad {
    to: u32,
    kind: TurnKind,
    flows: f64,
}

/// The flows on each link and each turn, each counted by its share.
pub struct Blocking {
    wait: f64,
    /// By the solver's link.
    links: Vec<f64>,
    turns: Vec<TurnLoad>,
    indices: FxHashMap<(u32, u32), u32>,
}

impl Blocking {
    pub fn new(config: &NetworkConfig, links: usize) -> Blocking {
        let queues = f64::from(config.credit_window().queues());
        let wait = LEAST_WAIT + (MOST_WAIT - LEAST_WAIT) / queues;
        Blocking { wait, links: vec![0.0; links], turns: Vec::new(), indices: FxHashMap::default() }
    }

    pub fn flows_on(&self, link: u32) -> f64 {
        self.links[link as usize].max(0.0)
    }

    /// Adds a `share` of a flow that goes from one link to another.
    pub fn add(&mut self, (from, to): (u32, u32), share: f64, kind: impl FnOnce() -> TurnKind) -> Turn {
        let at = *self.indices.entry((from, to)).or_insert_with(|| {
            self.turns.push(TurnLoad { to, kind: kind(), flows: 0.0 });
            self.turns.len() as u32 - 1
        });
        let turn = Turn { from, at, share: share as f32 };
        self.change(turn, turn.share.into());
        turn
    }

    pub fn remove(&mut self, turn: Turn) {
        self.change(turn, (-turn.share).into());
    }

    fn change(&mut self, turn: Turn, flows: f64) {
        self.turns[turn.at as usize].flows += flows;
        self.links[turn.from as usize] += flows;
    }

    /// Adds flows to a link that no turn leaves.
    pub fn add_to_link(&mut self, link: u32, flows: f64) {
        self.links[link as usize] += flows;
    }

    /// The weight of a turn on the link that it comes from: its share, and its waiting.
    pub fn weight(&self, turn: Turn) -> f64 {
        let TurnLoad { to, ref kind, flows } = self.turns[turn.at as usize];
        let (input, output) = (self.links[turn.from as usize], self.links[to as usize]);
        let others = output - flows / f64::from(kind.inputs);
        if others < 1e-6 {
            return turn.share.into();
        }
        let wait = self.wait * f64::from(kind.waits);
        // However much longer its queue, the output is busy for no more than all the time.
        let slowdown = (1.0 + wait * others / input * f64::from(kind.capacity_ratio))
            .min(1.0 / (1.0 - wait.min(MOST_WAIT) * others / output));
        f64::from(turn.share) * slowdown
    }
}
