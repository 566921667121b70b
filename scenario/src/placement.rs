//! Which node each rank runs on.

use hopsim_sim::collective::Shape;
use hopsim_sim::{Error, NodeId, Result};
use hopsim_topologies::Wired;

use crate::Scenario;

/// Places `ranks` ranks in order, `ranks_per_node` on each node.
pub fn place(scenario: &Scenario, wired: &Wired, ranks: u32) -> Result<Shape> {
    let (per_node, nodes) = (scenario.ranks_per_node, wired.fabric.nodes());
    if ranks.div_ceil(per_node) > nodes {
        let problem = format!("{ranks} ranks do not fit on {nodes} nodes with {per_node} on each");
        let remedy = format!("choose a larger machine, or set ranks_per_node to {}", ranks.div_ceil(nodes));
        return Err(Error::key("ranks", format!("{problem}; {remedy}")));
    }
    Ok(Shape { dims: wired.dims.clone(), node_of: (0..ranks).map(|rank| NodeId(rank / per_node)).collect() })
}
