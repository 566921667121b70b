//! What transfers share, as links of the max-min solver: the channels, and after them the nodes' parts.

use super::sharing::Sharing;
use super::{Bottleneck, Contended, NetworkConfig};
use crate::{ChannelId, Rate, ResourceId, TransferId};

/// The shared parts of the nodes, and how they are shared.
#[derive(Clone, Debug, Default)]
pub struct NodeResources {
    /// The capacities of one node's parts. A [`ResourceId`] counts through them node by node.
    pub capacities: Vec<Rate>,
    /// The number of nodes that have them.
    pub nodes: u32,
    /// The share by which a link may be under or over its capacity before its rates are solved anew.
    pub tolerance: f64,
    /// Whether the run is so large that its state should be fetched before it is needed.
    pub prefetch: bool,
}

impl<'a> NetworkConfig<'a> {
    /// The solver counts bytes on the wire, so a node's payload rates grow by the headers.
    pub(super) fn sharing(self, resources: NodeResources) -> Sharing<'a> {
        let NodeResources { capacities: parts, nodes, tolerance, prefetch } = resources;
        let channels = self.fabric.channels().len();
        let links = channels + parts.len() * nodes as usize;
        let capacity = move |link: u32| match (link as usize).checked_sub(channels) {
            Some(resource) => parts[resource % parts.len()].0 * self.packet.wire_factor(),
            None => self.fabric.link(ChannelId(link)).bandwidth.0,
        };
        let mut sharing = Sharing::new(links, Box::new(capacity), tolerance);
        sharing.finds_bottlenecks = self.count_bytes;
        sharing.prefetch(prefetch);
        sharing
    }

    /// The solver's number for a resource.
    #[inline]
    pub(super) fn link_of(&self, resource: ResourceId) -> u32 {
        self.fabric.channels().len() as u32 + resource.0
    }

    /// The channel or resource that the solver has found to hold a transfer back.
    pub(super) fn bottleneck(&self, sharing: &Sharing, id: TransferId) -> Option<Bottleneck> {
        let (link, held) = sharing.bottleneck(id)?;
        let place = match link.checked_sub(self.fabric.channels().len() as u32) {
            Some(resource) => Contended::Resource(ResourceId(resource)),
            None => Contended::Channel(ChannelId(link)),
        };
        Some(Bottleneck { place, held })
    }
}
