//! What can be said of a network without simulating it.

mod bisection;
mod deadlock;
mod detours;
mod distance;
mod lengthened;
mod loads;
mod routes;

pub use bisection::{Bisection, Certainty};
pub use deadlock::{Verdict, check_deadlock};
pub(crate) use loads::{Carrier, Loaded, MAX_STEPS};
pub use loads::{Demand, Flow, Loads, channel_loads};
pub(crate) use routes::TooLarge;

use crate::BuiltTopology;
use crate::graph::Graph;
use crate::wired::Layout;

/// Figures that a topology has in closed form while nothing is dead.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Known {
    /// The diameter and the mean hops.
    pub hops: Option<(u32, f64)>,
    /// Only if it is exact.
    pub bisection: Option<u64>,
}

/// The shape of what works of a network, whatever its routing.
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
fn measure(wired: &BuiltTopology, graph: &Graph) -> (u32, f64, u64) {
    let on_grid = (wired.layout == Layout::Grid).then(|| lengthened::pairs_by_distance(wired, graph));
    let pairs = on_grid.flatten().unwrap_or_else(|| distance::pairs_by_distance(&wired.fabric, graph));
    let hops: f64 = pairs.iter().enumerate().map(|(hops, &count)| hops as f64 * count as f64).sum();
    let (joined, nodes) = (pairs.iter().sum::<u64>(), u64::from(wired.fabric.nodes()));
    let connected: u64 = graph.twins(&wired.fabric).iter().map(|twins| u64::from(twins.count)).sum();
    let diameter = pairs.iter().rposition(|&count| count > 0).unwrap_or(0) as u32;
    (diameter, hops / joined.max(1) as f64, nodes * (nodes - 1) + connected - joined)
}

/// Measures a network.
pub fn figures(wired: &BuiltTopology) -> Figures {
    let graph = std::cell::LazyCell::new(|| Graph::new(&wired.fabric, &wired.dead));
    let (diameter, mean_hops, unreachable_pairs) = match wired.known.hops {
        Some((diameter, mean)) => (diameter, mean, 0),
        None => measure(wired, &graph),
    };
    let exact = wired.known.bisection.map(|cables| Bisection { cables, certainty: Certainty::Exact });
    Figures {
        diameter,
        mean_hops,
        unreachable_pairs,
        bisection: exact.unwrap_or_else(|| bisection::search(wired, &graph)),
    }
}
