//! Where each rank runs, and the devices that it is bound to.

use super::layout::{HOST, spread};
use super::leg::End;
use crate::simulate::Setup;
use crate::spec::MAX_DEVICES;
use crate::{Error, NodeId, Rank, Result};

#[derive(Clone, Copy)]
pub struct Seat {
    pub node: NodeId,
    pub rail: u8,
    pub gpu: u8,
}

impl Seat {
    /// As one end of a leg between nodes, whose data may be `on_gpu`.
    #[inline]
    pub fn end(self, on_gpu: bool) -> End {
        End { node: self.node, rail: self.rail, memory: if on_gpu { self.gpu } else { HOST } }
    }
}

pub struct Seats<'a> {
    /// Empty if each rank is on the node of its own number.
    node_of: &'a [NodeId],
    /// The NIC and GPU of each rank; empty where nodes offer no choice.
    devices: Vec<(u8, u8)>,
    /// The nodes up to the last that holds a rank.
    pub nodes: u32,
    /// The most NICs that one of the ranks' nodes has.
    pub most_nics: u32,
    /// Whether a node holds several ranks. Known only where nodes offer a choice of devices.
    pub share_nodes: bool,
}

impl<'a> Seats<'a> {
    pub fn new(setup: &'a Setup) -> Result<Self> {
        let (host, fabric, node_of) = (setup.host, setup.network.fabric, &setup.shape.node_of[..]);
        let nodes = node_of.iter().max().map_or(0, |last| last.0 + 1);
        let in_order = (0..).zip(node_of).all(|(rank, node)| node.0 == rank);
        let mut seats = Seats {
            node_of: if in_order { &[] } else { node_of },
            devices: Vec::new(),
            nodes,
            most_nics: 1,
            share_nodes: false,
        };
        let unbound = host.nic.binding.is_empty() && host.gpu.binding.is_empty();
        if unbound && fabric.nics_each() == Some(1) && host.gpu.count <= 1 {
            return Ok(seats);
        }
        // The ranks of each node, and how many of them are seated.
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
            seats.share_nodes |= ranks > 1;
            seats.most_nics = seats.most_nics.max(nics);
            seats.devices.push((rail as u8, spread(&host.gpu.binding, local, ranks, host.gpu.count) as u8));
        }
        Ok(seats)
    }

    #[inline]
    pub fn node(&self, rank: Rank) -> NodeId {
        self.node_of.get(rank.index()).copied().unwrap_or(NodeId(rank.0))
    }

    #[inline]
    pub fn of(&self, rank: Rank) -> Seat {
        let (rail, gpu) = self.devices.get(rank.index()).copied().unwrap_or_default();
        Seat { node: self.node(rank), rail, gpu }
    }
}
