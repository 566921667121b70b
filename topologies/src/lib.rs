//! Network topologies, their routing and their analysis for hopsim.
//!
//! [`build`] turns a [`TopologySpec`] into a fabric and the routing that belongs to it. [`figures`],
//! [`channel_loads`] and [`check_deadlock`] judge the result without simulating. The crate knows
//! nothing of MPI or workloads.

mod analysis;
mod choice;
mod dot;
mod dragonfly;
mod drawing;
mod failures;
mod graph;
mod grid;
mod import;
mod router;
mod sp;
mod tables;
mod tree;
mod wired;

use hopsim_sim::fabric::{Link, MAX_CHANNELS, MAX_NODES};
use hopsim_sim::{Error, Rate, Result, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use analysis::{
    Bisection, Certainty, Demand, Figures, Flow, Loads, Verdict, channel_loads, check_deadlock, figures,
};
pub use choice::{Avoidance, Repair, RoutingChoice, RoutingOptions, Ties};
pub use dragonfly::Dragonfly;
pub use drawing::{Drawing, Point, Tier};
pub use failures::{Degraded, Failures, Part};
pub use grid::{Mesh, Torus};
pub use import::{FabricFile, HostList, HostListParser, TextFile, included_files, unknown_among};
pub use router::Router;
pub use sp::Sp;
pub use tree::{FatTree, Star};
pub use wired::BuiltTopology;

use analysis::Known;
use choice::GENERAL;
use graph::Graph;
use router::Chance;
use tables::{Repaired, Tables};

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
    /// The user's own fabric.
    File(FabricFile),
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
    /// `link` with these changes.
    pub fn applied_to(self, link: Link) -> Link {
        Link {
            bandwidth: self.bandwidth.unwrap_or(link.bandwidth),
            latency: self.latency.unwrap_or(link.latency),
        }
    }
}

/// The parts of a machine that decide its network.
#[derive(Clone, Copy, Debug)]
pub struct TopologySpec<'a> {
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

/// What a network is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Programs,
    Traffic,
    Survey,
}

/// Wires and routes a network for simulating programs.
pub fn build(design: &TopologySpec) -> Result<BuiltTopology> {
    assemble(design, Purpose::Programs)
}

/// As [`build`], for open-loop traffic. Unless the routing says otherwise, each pair of nodes splits
/// its traffic evenly at a half-way tie, as the textbook figures for traffic patterns assume.
pub fn build_for_traffic(design: &TopologySpec) -> Result<BuiltTopology> {
    assemble(design, Purpose::Traffic)
}

/// As [`build_for_traffic`], but accepts a file that lacks speeds or switches, and notes that instead.
pub fn build_for_analysis(design: &TopologySpec) -> Result<BuiltTopology> {
    assemble(design, Purpose::Survey)
}

fn assemble(design: &TopologySpec, purpose: Purpose) -> Result<BuiltTopology> {
    if design.nics == 0 {
        return Err(Error::key("machine.nic.count", "a node needs a NIC; give 1 or more"));
    }
    let chosen = design.routing.map(|choice| choice.0.clone()).unwrap_or_default();
    let is_file = matches!(design.topology, Topology::File(_));
    let is_general = GENERAL.iter().any(|(name, _)| chosen.name.as_deref() == Some(name));
    let options = if is_general && !is_file { &RoutingOptions::default() } else { &chosen };
    let mut wired = match design.topology {
        Topology::Torus(torus) => torus.wire("torus", design, options, purpose),
        Topology::Mesh(mesh) => mesh.as_torus().wire("mesh", design, options, purpose),
        Topology::Star(star) => star.wire(design, options),
        Topology::FatTree(tree) => tree.wire(design, options),
        Topology::Sp(sp) => sp.wire(design, options),
        Topology::Dragonfly(dragonfly) => dragonfly.wire(design, options),
        Topology::File(file) => file.wire(design, options, purpose != Purpose::Survey),
    }?;
    // Routes do not avoid degraded cables, so tables are balanced by the speeds before that.
    let undegraded =
        ((is_file || is_general) && !design.failures.degraded.is_empty()).then(|| wired.fabric.clone());
    design.failures.apply(&mut wired, design.seed)?;
    let damaged = !wired.dead.is_empty();
    if damaged {
        wired.known = Known::default();
    }
    wired.unused_if(chosen.repair.is_some() && !damaged, "machine.routing.repair", "nothing has failed");
    if wired.one_way && (damaged || is_general) {
        let key = if damaged { "machine.failures" } else { "machine.routing" };
        return Err(Error::key(key, "routing by tables needs two-way cables; remove this or `one_way`"));
    }
    if (is_file && damaged) || (!is_file && is_general) {
        let (_, up_down_class) = chosen.plain("graph", &GENERAL)?;
        let fabric = undegraded.as_ref().unwrap_or(&wired.fabric);
        wired.routing = Box::new(Tables::balanced(Graph::new(fabric, &wired.dead), fabric, up_down_class));
        if !is_file {
            wired.routings.push(wired.routing.info().name);
            wired.stepwise = None;
        }
    } else if damaged {
        wired.routing = Box::new(Repaired::new(wired.routing, &wired.fabric, &wired.dead));
    }
    Ok(wired)
}

impl Topology {
    /// A smaller network of the same family, on which routes make the same kinds of turn.
    fn smaller(&self, nics: u32) -> Option<Topology> {
        match self {
            Topology::Torus(torus) => torus.smaller().map(Topology::Torus),
            Topology::Mesh(mesh) => mesh
                .as_torus()
                .smaller()
                .map(|small| Topology::Mesh(Mesh { dims: small.dims, ..mesh.clone() })),
            Topology::FatTree(tree) => tree.smaller(nics).map(Topology::FatTree),
            Topology::Dragonfly(dragonfly) => dragonfly.smaller().map(Topology::Dragonfly),
            Topology::Star(_) | Topology::Sp(_) | Topology::File(_) => None,
        }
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
