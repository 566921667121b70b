//! Network topologies, their routing and their analysis for hopsim.
//!
//! [`build`] turns a [`Design`] into a fabric and the routing that belongs to it. The crate knows
//! nothing of MPI or workloads.

mod choice;
mod dragonfly;
mod failures;
mod grid;
mod router;
mod sp;
mod tree;

use hopsim_sim::fabric::{Fabric, Link, MAX_CHANNELS, MAX_NODES};
use hopsim_sim::{Error, Rate, Result, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use choice::{Avoidance, Repair, RoutingChoice, RoutingOptions, Ties};
pub use dragonfly::Dragonfly;
pub use failures::Failures;
pub use grid::{Mesh, Torus};
pub use router::{Chance, Router};
pub use sp::Sp;
pub use tree::{FatTree, Star};

/// How the nodes and switches are cabled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Topology {
    /// A router at each node, joined in rings.
    Torus(Torus),
    /// A router at each node, joined in lines.
    Mesh(Mesh),
    /// All nodes on one switch.
    Star(Star),
    /// Levels of switches, with the nodes on the lowest.
    FatTree(FatTree),
    /// IBM SP frames, each with a 16-way switch board.
    Sp(Sp),
    /// Fully connected groups of fully connected switches.
    Dragonfly(Dragonfly),
}

/// What differs from `machine.link` on some cables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkChange {
    /// Data rate in each direction. Default: unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<Rate>,
    /// Time of flight. Default: unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency: Option<Time>,
}

impl LinkChange {
    fn applied_to(self, link: Link) -> Link {
        Link {
            bandwidth: self.bandwidth.unwrap_or(link.bandwidth),
            latency: self.latency.unwrap_or(link.latency),
        }
    }
}

/// The parts of a machine that decide its network.
#[derive(Clone, Copy, Debug)]
pub struct Design<'a> {
    /// `machine.topology`.
    pub topology: &'a Topology,
    /// `machine.routing`, or the topology's default.
    pub routing: Option<&'a RoutingChoice>,
    /// Between switches.
    pub link: Link,
    /// Whether the user gave `link.bandwidth`, which some files cannot supply.
    pub link_stated: bool,
    /// Between a NIC and its switch.
    pub host_link: Link,
    /// NICs per node, each with a host link. A fat-tree has at least one per rail; a file says it itself.
    pub nics: u32,
    /// `machine.failures`.
    pub failures: &'a Failures,
    /// The scenario's seed.
    pub seed: u64,
}

/// A built network.
pub struct Wired {
    /// Its switches and channels. Dead channels keep their numbers, and no route uses them.
    pub fabric: Fabric,
    /// Its routing; it coerces to `dyn Routing`.
    pub routing: Box<dyn Router>,
    /// The digits of a node's number, fastest first. Their product is the number of nodes.
    pub dims: Vec<u32>,
    /// Such as "4x2x2x2 torus".
    pub description: String,
    /// What an importer assumed, and what has failed.
    pub notes: Vec<String>,
    /// By node; empty unless imported.
    pub node_names: Vec<String>,
    /// Working cables between switches.
    pub cables: u64,
}

impl Wired {
    fn new(fabric: Fabric, routing: impl Router + 'static, description: String) -> Wired {
        Wired {
            dims: vec![fabric.nodes()],
            cables: fabric.switch_channels().len() as u64 / 2,
            fabric,
            routing: Box::new(routing),
            description,
            notes: Vec::new(),
            node_names: Vec::new(),
        }
    }
}

/// Wires and routes a network.
pub fn build(design: &Design) -> Result<Wired> {
    if design.nics == 0 {
        return Err(Error::key("machine.nic.count", "a node needs a NIC; give 1 or more"));
    }
    let options = design.routing.map(|choice| choice.0.clone()).unwrap_or_default();
    match design.topology {
        Topology::Torus(torus) => torus.wire("torus", design, &options),
        Topology::Mesh(mesh) => mesh.as_torus().wire("mesh", design, &options),
        Topology::Star(star) => star.wire(design, &options),
        Topology::FatTree(tree) => tree.wire(design, &options),
        Topology::Sp(sp) => sp.wire(design, &options),
        Topology::Dragonfly(dragonfly) => dragonfly.wire(design, &options),
    }
}

/// A product that stops at the largest number, so that a limit can refuse it.
fn product(factors: impl IntoIterator<Item = u32>) -> u64 {
    factors.into_iter().fold(1, |product: u64, factor| product.saturating_mul(factor.into()))
}

/// Refuses a network that is empty or too large, before any memory is spent on it.
fn check_size(key: &str, nodes: u64, nics: u32, switch_channels: u64) -> Result<()> {
    let channels = nodes.saturating_mul(2 * u64::from(nics)).saturating_add(switch_channels);
    let problem = match nodes {
        0 => "the network has no nodes; give sizes of 1 or more".to_owned(),
        _ if nodes > MAX_NODES => {
            format!("the network has over {MAX_NODES} nodes, the limit; make it smaller")
        }
        _ if channels > MAX_CHANNELS => {
            format!("the network has over {MAX_CHANNELS} directed channels, the limit; make it smaller")
        }
        _ => return Ok(()),
    };
    Err(Error::key(key, problem))
}

/// Refuses a list that is given but lacks one entry for each `what`.
fn check_length(key: String, found: usize, wanted: usize, what: &str) -> Result<()> {
    if found == 0 || found == wanted {
        return Ok(());
    }
    Err(Error::key(key, format!("the list has {found} entries; give {wanted}, one for each {what}")))
}

/// The bits that hold any of `0..count`.
fn bits_for(count: u32) -> u32 {
    count.next_power_of_two().trailing_zeros()
}
