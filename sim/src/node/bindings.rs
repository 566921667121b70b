//! Where each rank runs, and the devices that it is bound to.

use super::gpu::GpuId;
use super::pcie::spread;
use super::stage::{Endpoint, HOST_MEMORY};
use crate::setup::Setup;
use crate::spec::MAX_DEVICES;
use crate::{Error, NodeId, Rank, Result};

/// A rank's node, and the numbers of its NIC and GPU there.
#[derive(Clone, Copy)]
pub struct DeviceBinding {
    pub node: NodeId,
    pub rail: u8,
    pub gpu: u8,
}

impl DeviceBinding {
    /// As one end of a stage between nodes, whose data is `on_gpu` or else in host memory.
    pub fn endpoint(self, on_gpu: bool) -> Endpoint {
        Endpoint { node: self.node, rail: self.rail, memory: if on_gpu { self.gpu } else { HOST_MEMORY } }
    }

    pub fn gpu(self) -> GpuId {
        GpuId { node: self.node, number: self.gpu }
    }
}

pub struct Bindings<'a> {
    /// Empty if each rank is on the node of its own number.
    node_of: &'a [NodeId],
    /// The NIC and GPU of each rank; empty where nodes offer no choice.
    devices: Vec<(u8, u8)>,
    /// The nodes up to the last that holds a rank.
    pub nodes: u32,
    /// The most NICs that one of the ranks' nodes has.
    pub most_nics: u32,
    /// Whether a node holds several ranks. Known only where nodes offer a choice of devices.
    pub ranks_share_nodes: bool,
}

impl<'a> Bindings<'a> {
    pub fn new(setup: &'a Setup) -> Result<Self> {
        let (host, fabric, node_of) = (setup.host, setup.network.fabric, &setup.shape.node_of[..]);
        let nodes = node_of.iter().max().map_or(0, |last| last.0 + 1);
        let in_order = (0..).zip(node_of).all(|(rank, node)| node.0 == rank);
        let mut bindings = Bindings {
            node_of: if in_order { &[] } else { node_of },
            devices: Vec::new(),
            nodes,
            most_nics: 1,
            ranks_share_nodes: false,
        };
        let unbound = host.nic.binding.is_empty() && host.gpu.binding.is_empty();
        if unbound && fabric.nics_each() == Some(1) && host.gpu.count <= 1 {
            return Ok(bindings);
        }
        // The ranks of each node, and how many of them have their devices.
        let mut counts = vec![(0, 0); nodes as usize];
        node_of.iter().for_each(|node| counts[node.index()].0 += 1);
        for &node in node_of {
            let (ranks, local) = counts[node.index()];
            counts[node.index()].1 += 1;
            let nics = fabric.nics_of(node).len() as u32;
            let rail = spread(&host.nic.binding, local, ranks, nics);
            if rail >= nics || nics > MAX_DEVICES {
                let problem = format!("node {node} has {nics} NICs, so a rank cannot use number {rail}");
                return Err(Error::key(
                    "machine.nic.binding",
                    format!("{problem}; number them from 0, at most {MAX_DEVICES}"),
                ));
            }
            bindings.ranks_share_nodes |= ranks > 1;
            bindings.most_nics = bindings.most_nics.max(nics);
            bindings
                .devices
                .push((rail as u8, spread(&host.gpu.binding, local, ranks, host.gpu.count) as u8));
        }
        Ok(bindings)
    }

    pub fn node(&self, rank: Rank) -> NodeId {
        self.node_of.get(rank.index()).copied().unwrap_or(NodeId(rank.0))
    }

    pub fn of(&self, rank: Rank) -> DeviceBinding {
        let (rail, gpu) = self.devices.get(rank.index()).copied().unwrap_or_default();
        DeviceBinding { node: self.node(rank), rail, gpu }
    }
}
