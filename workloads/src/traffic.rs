//! The `traffic` workload's settings and its patterns.
//!
//! The patterns agree with BookSim's wherever BookSim defines them. Bit-complement and transpose
//! also take node counts that are not powers of two.

use hopsim_sim::random::generator;
use hopsim_sim::traffic::Destinations;
use hopsim_sim::{NodeId, Result, Size, Time, unknown_name};
use rand::seq::SliceRandom;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;
use strum::{EnumString, IntoStaticStr, VariantNames};

use crate::model::Keys;

const KEYS: Keys = Keys("traffic");
const MAX_LOAD: f64 = 10.0;

/// Open-loop traffic: every node creates messages at random times, without MPI.
#[derive(Clone, Debug, SmartDefault, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Who sends to whom. Default `uniform`.
    #[default(Pattern::Uniform)]
    pub pattern: Pattern,
    /// What each node offers, as a share of its host link. A list gives a load-latency curve and
    /// its saturation point. Default 0.1.
    #[default(Loads::One(0.1))]
    pub load: Loads,
    /// The payload of a message. Default: one full packet.
    pub size: Option<Size>,
    /// The time before measuring starts. Default: a fifth of `measure`.
    pub warmup: Option<Time>,
    /// The time during which new messages are measured. Default: as long as the host link takes
    /// for 2,000 messages, less on machines of over 1,024 nodes, and at least 100 hops' latency.
    pub measure: Option<Time>,
    /// The hot nodes of the `hot-spot` pattern. Default: node 0.
    #[default(vec![0])]
    pub hot_spots: Vec<u32>,
    /// The share of messages that go to them; the rest are uniform. Default 1.
    #[default(1.0)]
    pub hot_share: f64,
    /// Whether to show the slowest packet hop by hop, which takes a second run. Default false.
    pub trace_slowest: bool,
}

/// One load or several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a share of the host link such as 0.3, or a list such as [0.1, 0.2]")]
pub enum Loads {
    /// One run.
    One(f64),
    /// A curve.
    Many(Vec<f64>),
}

/// Who sends to whom. Coordinates are those of a torus or mesh, or a node's place in each level of a
/// fat-tree; any other network counts as one ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[derive(EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
#[strum(parse_err_ty = String, parse_err_fn = unknown_pattern)]
pub enum Pattern {
    /// To any node alike, the source included.
    Uniform,
    /// Just under half-way round every dimension: ceil(k/2) - 1 further.
    Tornado,
    /// From (x, y) to (y, x), with the nodes laid out in a square.
    Transpose,
    /// From node i to node N - 1 - i.
    BitComplement,
    /// To the node whose number has the same bits in reverse.
    BitReverse,
    /// To the node whose number has the bits rotated left by one.
    Shuffle,
    /// One further in every dimension.
    #[serde(alias = "neighbor")]
    #[strum(to_string = "neighbour", serialize = "neighbor")]
    Neighbour,
    /// To the nodes in `hot_spots`.
    HotSpot,
    /// One permutation, drawn from the seed.
    RandomPermutation,
}

impl Pattern {
    /// Its name in scenarios and results.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

fn unknown_pattern(name: &str) -> String {
    unknown_name("pattern", name, Pattern::VARIANTS.iter().copied())
}

impl Options {
    /// The loads in rising order, each once.
    pub fn loads(&self) -> Result<Vec<f64>> {
        let mut loads = match &self.load {
            Loads::One(load) => vec![*load],
            Loads::Many(loads) => loads.clone(),
        };
        if loads.is_empty() {
            return KEYS.refuse("load", "the list is empty; give a load such as 0.3");
        }
        if let Some(load) = loads.iter().find(|&&load| !(load > 0.0 && load <= MAX_LOAD)) {
            let remedy =
                format!("give a share of the host link above 0 and up to {MAX_LOAD}, such as 0.3 for 30%");
            return KEYS.refuse("load", format!("{load} is out of range; {remedy}"));
        }
        loads.sort_by(f64::total_cmp);
        loads.dedup();
        Ok(loads)
    }

    /// Who sends to whom among `nodes` nodes. `dims` are the sizes of the network's dimensions, with the one
    /// that varies fastest in a node's number first.
    pub fn destinations(&self, nodes: u32, dims: &[u32], seed: u64) -> Result<Destinations> {
        let is_by_coordinates = matches!(self.pattern, Pattern::Tornado | Pattern::Neighbour);
        if nodes == 0 || is_by_coordinates && dims.iter().copied().fold(1, u32::saturating_mul) != nodes {
            return KEYS.refuse("pattern", format!("{nodes} nodes do not fill a grid of the sizes {dims:?}"));
        }
        let fixed =
            |to: &dyn Fn(u32) -> u32| Ok(Destinations::Fixed((0..nodes).map(to).map(NodeId).collect()));
        let unfit = |needs: &str| {
            let problem = format!("`{}` needs {needs} of nodes, not {nodes}", self.pattern.name());
            KEYS.refuse("pattern", format!("{problem}; change the pattern or the machine"))
        };
        let (bits, side) = (nodes.trailing_zeros(), nodes.isqrt());
        match self.pattern {
            Pattern::Uniform => Ok(Destinations::Uniform),
            Pattern::Tornado => fixed(&|node| shifted(node, dims, |k| k.div_ceil(2) - 1)),
            Pattern::Neighbour => fixed(&|node| shifted(node, dims, |_| 1)),
            Pattern::BitComplement => fixed(&|node| nodes - 1 - node),
            Pattern::Transpose if side * side != nodes => unfit("a square number"),
            Pattern::Transpose => fixed(&|node| node % side * side + node / side),
            Pattern::BitReverse | Pattern::Shuffle if !nodes.is_power_of_two() => unfit("a power of two"),
            Pattern::BitReverse => fixed(&|node| node.reverse_bits().unbounded_shr(32 - bits)),
            Pattern::Shuffle => fixed(&|node| 2 * node % nodes + 2 * node / nodes),
            Pattern::RandomPermutation => {
                let mut order: Vec<NodeId> = (0..nodes).map(NodeId).collect();
                order.shuffle(&mut generator(seed, "permutation", 0));
                Ok(Destinations::Fixed(order))
            }
            Pattern::HotSpot => self.hot_spots(nodes),
        }
    }

    fn hot_spots(&self, nodes: u32) -> Result<Destinations> {
        if self.hot_spots.is_empty() || self.hot_spots.iter().any(|&node| node >= nodes) {
            return KEYS
                .refuse("hot_spots", format!("the machine has nodes 0 to {}; list some of them", nodes - 1));
        }
        if !(0.0..=1.0).contains(&self.hot_share) {
            let problem = format!("{} is out of range; give a share from 0 to 1", self.hot_share);
            return KEYS.refuse("hot_share", problem);
        }
        let nodes = self.hot_spots.iter().copied().map(NodeId).collect();
        Ok(Destinations::HotSpots { nodes, share: self.hot_share })
    }
}

/// The node that lies `step(k)` further along each dimension of size `k`, wrapping round.
fn shifted(node: u32, dims: &[u32], step: impl Fn(u32) -> u32) -> u32 {
    let (mut to, mut stride) = (0, 1);
    for &k in dims {
        to += (node / stride + step(k)) % k * stride;
        stride *= k;
    }
    to
}
