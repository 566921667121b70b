//! Numbers all that transfers share as links of the max-min solver: first the channels, then the nodes' resources.

use std::rc::Rc;

use super::sharing::{Capacities, Options, Votes};
use super::{Bottleneck, Contended, NetworkConfig};
use crate::{ChannelId, Rate, ResourceId, TransferId};

/// The parts of the nodes that transfers share, such as PCIe links, and how their rates are solved.
#[derive(Clone, Debug, Default)]
pub struct NodeResources {
    /// The capacities of one node's parts. A [`ResourceId`] counts through them node by node.
    pub capacities: Vec<Rate>,
    /// The number of nodes that have them.
    pub nodes: u32,
    /// The error that is accepted where exact rates are expensive; 0 for none.
    pub tolerance: f64,
    /// Whether the run is so large that its state should be prefetched.
    pub prefetch: bool,
    /// Whether transfers queue for the NICs' engines. The flow model then works out how soon the buffers
    /// take a transfer off its NIC.
    pub queue_for_engines: bool,
}

impl<'a> NetworkConfig<'a> {
    /// The solver's links and options. The links count bytes on the wire, so the nodes' payload rates grow by the headers.
    pub(super) fn sharing(self, resources: NodeResources) -> (Capacities<'a>, Options) {
        let NodeResources { capacities: parts, nodes, tolerance, prefetch, .. } = resources;
        let channels = self.fabric.channels().len();
        let links = channels + parts.len() * nodes as usize;
        let capacity = move |link: u32| match (link as usize).checked_sub(channels) {
            Some(resource) => parts[resource % parts.len()].0 * self.packet.wire_factor(),
            None => self.fabric.link(ChannelId(link)).bandwidth.0,
        };
        let options = Options { tolerance, prefetch, find_bottlenecks: self.count_bytes, find_by_id: false };
        (Capacities { links, of: Rc::new(capacity) }, options)
    }

    /// The solver's number for a resource.
    #[inline]
    pub(super) fn link_of(&self, resource: ResourceId) -> u32 {
        self.fabric.channels().len() as u32 + resource.0
    }

    /// The channel or resource that the solver has found to hold a transfer back.
    pub(super) fn bottleneck(&self, votes: Option<&Votes>, id: TransferId) -> Option<Bottleneck> {
        let (link, held) = votes?.bottleneck(id)?;
        Some(Bottleneck { place: self.contended(link), held })
    }

    /// The channel or resource that has this number in the solver.
    pub(super) fn contended(&self, link: u32) -> Contended {
        match link.checked_sub(self.fabric.channels().len() as u32) {
            Some(resource) => Contended::Resource(ResourceId(resource)),
            None => Contended::Channel(ChannelId(link)),
        }
    }
}
