//! The structure of a network: switches, the nodes' NICs and the directed channels between them.
//!
//! A fabric knows no routes and no particular topology. Its methods take only the numbers of nodes,
//! NICs, switches and channels that it has; like a slice, it may panic on any other.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ChannelId, NicId, NodeId, Rate, SwitchId, Time};

/// The most nodes that a machine may have.
pub const MAX_NODES: u64 = 1 << 22;
/// The most directed channels that a machine may have.
pub const MAX_CHANNELS: u64 = 1 << 26;

/// The speed of one direction of a cable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Link {
    /// Data rate in each direction.
    pub bandwidth: Rate,
    /// Time of flight.
    pub latency: Time,
}

/// One direction of a cable between two switches, or between a NIC and its switch.
///
/// With `n` NICs, channel `i` leaves NIC `i`, channel `n + i` enters it, and those from `2n` on
/// join switches, in the order in which they were added.
#[derive(Clone, Copy, Debug)]
pub struct Channel {
    /// The switch that it leaves; the NIC's own switch for a host channel.
    pub from: SwitchId,
    /// The switch that it enters; the NIC's own switch for a host channel.
    pub to: SwitchId,
}

/// The speeds of a range of channels.
#[derive(Clone, Debug, Default)]
struct Speeds {
    /// The distinct speeds.
    links: Vec<Link>,
    /// Each channel's index into `links`. Channels past the end of this list have the first speed.
    of: Vec<u32>,
}

impl Speeds {
    #[inline]
    fn get(&self, index: usize) -> Link {
        self.links[self.of.get(index).map_or(0, |&link| link as usize)]
    }

    fn set(&mut self, index: usize, link: Link) {
        if !self.links.is_empty() && self.get(index) == link {
            return;
        }
        // Searching only the last few keeps the time to build linear, even if all links differ.
        let recent = self.links.iter().rev().take(16).position(|known| *known == link);
        self.links.extend(recent.is_none().then_some(link));
        if self.links.len() > 1 {
            self.of.resize(self.of.len().max(index + 1), 0);
            self.of[index] = (self.links.len() - 1 - recent.unwrap_or(0)) as u32;
        }
    }

    #[inline]
    fn common(&self) -> Option<Link> {
        self.links.first().copied().filter(|_| self.of.is_empty())
    }
}

/// Switches, NICs and channels.
#[derive(Clone, Debug)]
pub struct Fabric {
    /// By node; empty unless imported.
    pub node_names: Vec<String>,
    /// By switch; empty unless imported.
    pub switch_names: Vec<String>,
    switches: u32,
    /// The number of the first [joint](Fabric::is_joint), or `switches` if there is none.
    first_joint: u32,
    nodes: u32,
    nics: u32,
    /// Node `i` has the NICs `first_nic[i]..first_nic[i + 1]`. Empty if all have as many.
    first_nic: Vec<u32>,
    channels: Vec<Channel>,
    /// The speeds of the host channels, and of those between switches.
    speeds: [Speeds; 2],
    /// The NICs of every node, if all have as many.
    nics_each: Option<u32>,
}

impl Fabric {
    /// A fabric with no cables between its switches yet. Each item of `nodes` lists the switches
    /// that the node's NICs plug into.
    pub fn new<N>(switches: u32, nodes: impl IntoIterator<Item = N>, host_link: Link) -> Fabric
    where
        N: IntoIterator<Item = SwitchId>,
    {
        let mut first_nic = vec![0];
        let mut channels = Vec::new();
        for nics in nodes {
            channels.extend(nics.into_iter().map(|switch| Channel { from: switch, to: switch }));
            first_nic.push(channels.len() as u32);
        }
        channels.extend_from_within(..);
        let nics_each = first_nic
            .get(1)
            .copied()
            .filter(|&each| first_nic.windows(2).all(|pair| pair[1] - pair[0] == each));
        Fabric {
            node_names: Vec::new(),
            switch_names: Vec::new(),
            switches,
            first_joint: switches,
            nodes: first_nic.len() as u32 - 1,
            nics: channels.len() as u32 / 2,
            first_nic: if nics_each.is_some() { Vec::new() } else { first_nic },
            channels,
            speeds: [Speeds { links: vec![host_link], of: Vec::new() }, Speeds::default()],
            nics_each,
        }
    }

    /// Makes [joints](Fabric::is_joint) of the last `count` switches.
    pub fn with_joints(self, count: u32) -> Fabric {
        Fabric { first_joint: self.switches.saturating_sub(count), ..self }
    }

    /// Reserves memory for exactly this many more channels.
    pub fn reserve(&mut self, channels: usize) {
        self.channels.reserve_exact(channels);
    }

    /// Adds one direction of a cable. Channels are numbered in order, so that routing can compute them.
    pub fn connect(&mut self, from: SwitchId, to: SwitchId, link: Link) -> ChannelId {
        let channel = ChannelId(self.channels.len() as u32);
        self.channels.push(Channel { from, to });
        self.set_link(channel, link);
        channel
    }

    /// Changes the speed of one channel.
    pub fn set_link(&mut self, channel: ChannelId, link: Link) {
        let (kind, index) = self.speed_index(channel);
        self.speeds[kind].set(index, link);
    }

    #[inline]
    fn speed_index(&self, channel: ChannelId) -> (usize, usize) {
        channel.index().checked_sub(2 * self.nics() as usize).map_or((0, channel.index()), |index| (1, index))
    }

    /// The number of nodes.
    pub fn nodes(&self) -> u32 {
        self.nodes
    }

    /// The number of NICs on all nodes.
    #[inline]
    pub fn nics(&self) -> u32 {
        self.nics
    }

    /// The number of switches, joints included.
    pub fn switches(&self) -> u32 {
        self.switches
    }

    /// Whether this switch is a joint: not a real switch, but the middle of a cable that connects two
    /// hosts directly. Only their two NICs plug into it, and passing it takes no time.
    #[inline]
    pub fn is_joint(&self, switch: SwitchId) -> bool {
        switch.0 >= self.first_joint
    }

    /// The number of cables between hosts.
    pub fn joints(&self) -> u32 {
        self.switches - self.first_joint
    }

    /// The number of switches, without joints.
    pub fn real_switches(&self) -> u32 {
        self.first_joint
    }

    /// Every channel, by [`ChannelId`].
    #[inline]
    pub fn channels(&self) -> &[Channel] {
        &self.channels
    }

    /// The numbers of the channels between switches.
    pub fn switch_channels(&self) -> Range<u32> {
        2 * self.nics()..self.channels.len() as u32
    }

    /// The speed of a channel.
    #[inline]
    pub fn link(&self, channel: ChannelId) -> Link {
        let (kind, index) = self.speed_index(channel);
        self.speeds[kind].get(index)
    }

    /// The speed of the channels between NICs and their switches, if all are alike and none leads to a joint.
    #[inline]
    pub fn common_host_link(&self) -> Option<Link> {
        self.speeds[0].common().filter(|_| self.joints() == 0)
    }

    /// The speed of the channels between switches, if there are any and all are alike.
    #[inline]
    pub fn common_link(&self) -> Option<Link> {
        self.speeds[1].common()
    }

    /// The number of NICs on each node, if all have as many.
    pub fn nics_each(&self) -> Option<u32> {
        self.nics_each
    }

    /// The numbers of a node's NICs.
    #[inline]
    pub fn nics_of(&self, node: NodeId) -> Range<u32> {
        match self.nics_each {
            Some(each) => node.0 * each..(node.0 + 1) * each,
            None => self.first_nic[node.index()]..self.first_nic[node.index() + 1],
        }
    }

    /// The node that a NIC belongs to.
    pub fn node_of(&self, nic: NicId) -> NodeId {
        NodeId(match self.nics_each {
            Some(each) => nic.0 / each,
            None => self.first_nic.partition_point(|&first| first <= nic.0) as u32 - 1,
        })
    }

    /// The switch that a NIC plugs into.
    #[inline]
    pub fn switch_of(&self, nic: NicId) -> SwitchId {
        self.channels[nic.index()].to
    }

    /// The channel from a NIC to its switch.
    #[inline]
    pub fn injection(&self, nic: NicId) -> ChannelId {
        ChannelId(nic.0)
    }

    /// The channel from a switch to its NIC.
    #[inline]
    pub fn ejection(&self, nic: NicId) -> ChannelId {
        ChannelId(self.nics() + nic.0)
    }

    /// A node's name in an imported file, or else a name such as `node 3`.
    pub fn node_name(&self, node: NodeId) -> String {
        self.node_names.get(node.index()).cloned().unwrap_or_else(|| format!("node {node}"))
    }

    /// A switch's name in an imported file, or else a name such as `switch 3`.
    pub fn switch_name(&self, switch: SwitchId) -> String {
        self.switch_names.get(switch.index()).cloned().unwrap_or_else(|| format!("switch {switch}"))
    }

    /// The names of the node or switch at the start of a channel, and at its end.
    pub fn ends(&self, id: ChannelId) -> (String, String) {
        let Channel { from, to } = self.channels[id.index()];
        let node = || self.node_name(self.node_of(NicId(id.0 % self.nics)));
        match id.0.checked_div(self.nics) {
            Some(0) => (node(), self.switch_name(to)),
            Some(1) => (self.switch_name(from), node()),
            _ => (self.switch_name(from), self.switch_name(to)),
        }
    }
}
