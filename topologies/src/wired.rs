//! A built network, and the names of its parts.

use hopsim_sim::fabric::Fabric;
use hopsim_sim::{ChannelId, NicId, NodeId, SwitchId};

use crate::Router;
use crate::analysis::Known;
use crate::tree::Stepwise;

/// What the numbers of the switches say of the cables between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    /// They are positions in a torus or mesh.
    Grid,
    /// So many in a row are a dragonfly's group.
    Groups(u32),
    Any,
}

/// A built network.
pub struct BuiltTopology {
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
    /// The keys of its design that have no effect on it, each with the reason.
    pub unused: Vec<(String, String)>,
    /// The names of the routings that its topology offers.
    pub routings: Vec<&'static str>,
    /// Whether the scenario's seed chose which parts have failed.
    pub random_failures: bool,
    /// Working cables between switches.
    pub cables: u64,
    /// Those that have failed.
    pub dead_cables: u64,
    /// By channel; empty if none is dead.
    pub(crate) dead: Vec<bool>,
    pub(crate) layout: Layout,
    /// By dimension of a grid: whether it is a ring.
    pub(crate) rings: Vec<bool>,
    /// The same routes in a form that is faster to list, if there is one.
    pub(crate) stepwise: Option<Stepwise>,
    /// Whether a cable between switches is one channel, not two.
    pub(crate) one_way: bool,
    pub(crate) known: Known,
}

impl BuiltTopology {
    pub(crate) fn new(fabric: Fabric, routing: impl Router + 'static, description: String) -> BuiltTopology {
        BuiltTopology {
            dims: vec![fabric.nodes()],
            cables: fabric.switch_channels().len() as u64 / 2,
            fabric,
            description,
            notes: Vec::new(),
            unused: Vec::new(),
            routings: vec![routing.info().name],
            random_failures: false,
            dead_cables: 0,
            dead: Vec::new(),
            layout: Layout::Any,
            rings: Vec::new(),
            stepwise: None,
            one_way: false,
            known: Known::default(),
            routing: Box::new(routing),
        }
    }

    /// Lists `key` as having no effect, if that `applies`.
    pub(crate) fn unused_if(&mut self, applies: bool, key: &str, reason: &str) {
        self.unused.extend(applies.then(|| (key.to_owned(), reason.to_owned())));
    }

    /// Whether all of a node's host links have failed.
    pub fn is_dead_node(&self, node: NodeId) -> bool {
        self.fabric.nics_of(node).all(|nic| self.is_dead(self.fabric.injection(NicId(nic))))
    }

    /// Whether a channel has failed.
    pub fn is_dead(&self, channel: ChannelId) -> bool {
        self.dead.get(channel.index()) == Some(&true)
    }

    /// The switches that a channel joins, lower first.
    pub(crate) fn cable_ends(&self, id: ChannelId) -> [SwitchId; 2] {
        let channel = self.fabric.channels()[id.index()];
        [channel.from.min(channel.to), channel.from.max(channel.to)]
    }

    /// Both channels of each cable between switches, in the order of their ends. A one-way cable
    /// has its channel twice.
    pub(crate) fn cable_channels(&self) -> Vec<[ChannelId; 2]> {
        let mut channels: Vec<_> = self.fabric.switch_channels().map(ChannelId).collect();
        channels.sort_by_key(|&id| (self.cable_ends(id), self.fabric.channels()[id.index()].from));
        let bundles = channels.chunk_by(|&a, &b| self.cable_ends(a) == self.cable_ends(b));
        let directions =
            bundles.map(|both| if self.one_way { (both, both) } else { both.split_at(both.len() / 2) });
        directions.flat_map(|(out, back)| out.iter().zip(back).map(|(&out, &back)| [out, back])).collect()
    }
}
