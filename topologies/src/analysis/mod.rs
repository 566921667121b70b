//! What can be said of a network without simulating it.

mod bisection;
mod damaged_grid;
mod deadlock;
mod detours;
mod distance;
mod loads;
mod routes;

pub use bisection::{Bisection, Certainty};
pub(crate) use damaged_grid::GridDistances;
pub use deadlock::{Verdict, check_deadlock};
pub(crate) use loads::{ChannelLoads, LoadAnalysis, MAX_STEPS};
pub use loads::{Demand, Flow, Loads, channel_loads};
pub(crate) use routes::TooLarge;

use crate::BuiltTopology;
use crate::graph::Graph;

/// The figures that formulas give for a topology while nothing is dead.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ClosedForm {
    /// The diameter and the mean hops.
    pub hops: Option<(u32, f64)>,
    /// The cables of a smallest bisection, if a formula gives it exactly.
    pub bisection: Option<u64>,
}

/// Figures of the working part of a network, whatever its routing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figures {
    /// The most hops between switches on a shortest path between two nodes.
    pub diameter: u32,
    /// The mean of those hops over the ordered pairs of nodes that are joined, self included.
    pub mean_hops: f64,
    /// The ordered pairs of different nodes with no path.
    pub unreachable_pairs: u64,
    /// The fewest cables between switches that part half the nodes from the rest.
    pub bisection: Bisection,
}

/// The diameter, the mean hops and the unreachable pairs.
fn measure(network: &BuiltTopology, graph: &Graph) -> (u32, f64, u64) {
    let on_grid = damaged_grid::pairs_by_distance(network, graph);
    let pairs = on_grid.unwrap_or_else(|| distance::pairs_by_distance(&network.fabric, graph));
    let hops: f64 = pairs.iter().enumerate().map(|(hops, &count)| hops as f64 * count as f64).sum();
    let (joined, nodes) = (pairs.iter().sum::<u64>(), u64::from(network.fabric.nodes()));
    let connected: u64 = graph.node_groups(&network.fabric).iter().map(|group| u64::from(group.count)).sum();
    let diameter = pairs.iter().rposition(|&count| count > 0).unwrap_or(0) as u32;
    (diameter, hops / joined.max(1) as f64, nodes * (nodes - 1) + connected - joined)
}

/// Measures a network.
pub fn figures(network: &BuiltTopology) -> Figures {
    let graph = std::cell::LazyCell::new(|| Graph::new(&network.fabric, &network.dead));
    let (diameter, mean_hops, unreachable_pairs) = match network.closed_form.hops {
        Some((diameter, mean)) => (diameter, mean, 0),
        None => measure(network, &graph),
    };
    let exact = network.closed_form.bisection.map(|cables| Bisection { cables, certainty: Certainty::Exact });
    let bisection = exact.unwrap_or_else(|| bisection::search(network, &graph));
    Figures { diameter, mean_hops, unreachable_pairs, bisection }
}
