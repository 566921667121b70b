//! The seam between the node and the three network models.
//!
//! The node starts a transfer and later hears that it has left the source and when it arrives.

mod fluid;
pub mod packet;
mod resources;
mod sharing;
mod switch;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::resources::NodeResources;
pub use self::switch::*;
use crate::fabric::{Fabric, Link};
use crate::routing::{Draw, Load, Routing};
use crate::{ChannelId, Error, NicId, Rate, ResourceId, Result, Time, TransferId};

/// How closely the network is modelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    /// Route latency and the limits of the two nodes, with no contention inside the fabric.
    Analytic,
    /// Exact max-min sharing of every link.
    #[default]
    Flow,
    /// Packets, buffers, virtual channels and credits.
    Packet,
}

impl Model {
    /// Every model.
    pub const ALL: [Model; 3] = [Model::Analytic, Model::Flow, Model::Packet];

    /// Its name in scenarios and results.
    pub fn name(self) -> &'static str {
        ["analytic", "flow", "packet"][self as usize]
    }

    /// An idle network.
    pub fn build<'a>(
        self,
        wire: NetworkConfig<'a>,
        resources: NodeResources,
    ) -> Result<Box<dyn Network + 'a>> {
        Ok(match self {
            Model::Packet => Box::new(packet::PacketNetwork::new(wire, resources)?),
            _ => Box::new(fluid::FluidNetwork::new(wire, resources, self == Model::Flow)),
        })
    }
}

/// Everything that a network model is built from.
#[derive(Clone, Copy)]
pub struct NetworkConfig<'a> {
    /// Switches and channels.
    pub fabric: &'a Fabric,
    /// The ways through them.
    pub routing: &'a dyn Routing,
    /// What the switches are like.
    pub switch: &'a Switch,
    /// How messages are cut up.
    pub packet: Packet,
    /// Whether to fill [`NetworkStats::carried`], and to find each transfer's [`Bottleneck`].
    pub count_bytes: bool,
}

impl NetworkConfig<'_> {
    /// Sets `path` to the channels that one flow takes, both host channels included.
    pub fn path(
        &self,
        from: NicId,
        to: NicId,
        draw: Draw,
        load: Load,
        path: &mut Vec<ChannelId>,
    ) -> Result<()> {
        path.clear();
        path.push(self.fabric.injection(from));
        if !self.routing.walk(self.fabric, from, to, draw, load, path) {
            return Err(self.unreachable(from, to));
        }
        path.push(self.fabric.ejection(to));
        Ok(())
    }

    /// What a message of `bytes` meets on `path` when the network is empty. The path includes
    /// both host channels.
    #[inline]
    pub fn route_cost(&self, path: &[ChannelId], bytes: u64) -> RouteCost {
        let (hosts, between) = ([path[0], path[path.len() - 1]], &path[1..path.len() - 1]);
        match self.fabric.common_link() {
            Some(link) => self.route_cost_over(hosts, std::iter::once((link, between.len() as u32)), bytes),
            None => self.route_cost_over(
                hosts,
                between.iter().map(|&channel| (self.fabric.link(channel), 1)),
                bytes,
            ),
        }
    }

    /// The same from the two host channels and the links between switches, each with its count.
    #[inline]
    fn route_cost_over(
        &self,
        hosts: [ChannelId; 2],
        between: impl Iterator<Item = (Link, u32)>,
        bytes: u64,
    ) -> RouteCost {
        // A store-and-forward switch sends the first packet again; the others follow it in a pipeline.
        let stored = self.switch.switching == Switching::StoreAndForward;
        let resend = |rate: Rate| match stored {
            true => rate.time_for(self.packet.wire_bytes(bytes.min(self.packet.payload.0))),
            false => Time::ZERO,
        };
        let mut idle = RouteCost { host_is_slowest: true, ..RouteCost::default() };
        for link in hosts.map(|channel| self.fabric.link(channel)) {
            idle.host_links += link.latency;
            idle.switches += resend(link.bandwidth);
            idle.rate = idle.rate.min(link.bandwidth);
        }
        for (link, count) in between.filter(|(_, count)| *count > 0) {
            idle.hops += count;
            idle.links += link.latency * count.into();
            idle.switches += resend(link.bandwidth) * count.into();
            idle.host_is_slowest &= link.bandwidth >= idle.rate;
            idle.rate = idle.rate.min(link.bandwidth);
        }
        idle.switches = idle.switches - resend(idle.rate) + self.switch.latency * (u64::from(idle.hops) + 1);
        if self.fabric.is_joint(self.fabric.channels()[hosts[0].index()].to) {
            idle.switches = Time::ZERO;
        }
        idle
    }

    /// The error for a pair that the routing cannot join.
    pub fn unreachable(&self, from: NicId, to: NicId) -> Error {
        let (from, to) = (self.fabric.node_of(from), self.fabric.node_of(to));
        let (from, to) = (self.fabric.node_name(from), self.fabric.node_name(to));
        Error::unfinished(format!(
            "{to} cannot be reached from {from}; if one of them is dead, leave spare nodes with `ranks`; \
             else restore a link, choose another routing or place the ranks elsewhere"
        ))
    }
}

/// All that decides the route of a transfer between NICs.
#[derive(Clone, Copy, Debug)]
pub struct Endpoints {
    /// The NIC that sends.
    pub from: NicId,
    /// The NIC that receives.
    pub to: NicId,
    /// As [`Transfer::draw`].
    pub draw: u64,
}

/// What the transfers that start soon will use, each list in any order.
#[derive(Debug, Default)]
#[allow(missing_docs)]
pub struct UpcomingTransfers {
    pub ids: Vec<TransferId>,
    pub endpoints: Vec<Endpoints>,
    pub resources: Vec<ResourceId>,
}

/// Data to move, with everything that it occupies on the way.
#[derive(Clone, Debug, Default)]
pub struct Transfer {
    /// The two NICs, or `None` for a copy inside a node.
    pub nics: Option<(NicId, NicId)>,
    /// The payload.
    pub bytes: u64,
    /// The most payload per second that it can take when it is alone.
    pub cap: Rate,
    /// The parts of both nodes that it shares with other transfers. None is named twice.
    pub resources: Vec<ResourceId>,
    /// Without `nics`: the channels of a collective that runs in the switches.
    pub tree: Vec<ChannelId>,
    /// Mixed bits for its random choices.
    pub draw: u64,
}

/// What a transfer's route costs when the network is empty.
#[derive(Clone, Copy, Debug, Default)]
pub struct RouteCost {
    /// The latency of the two host links.
    pub host_links: Time,
    /// The latency of the links between switches.
    pub links: Time,
    /// The time in switches.
    pub switches: Time,
    /// The rate of the slowest link, headers included.
    pub rate: Rate,
    /// Whether that is a host link.
    pub host_is_slowest: bool,
    /// The links between switches that it crosses.
    pub hops: u32,
}

impl RouteCost {
    /// From the last byte's leaving to its arrival.
    #[inline]
    pub fn latency(&self) -> Time {
        self.host_links + self.links + self.switches
    }
}

/// Something that transfers share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contended {
    /// A channel's bandwidth.
    Channel(ChannelId),
    /// Buffers that are too small to keep a channel busy until their credits return.
    Buffer,
    /// A part of a node.
    Resource(ResourceId),
}

/// What held a transfer back for longest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bottleneck {
    /// What that was.
    pub place: Contended,
    /// For how long the transfer went slower than it would alone.
    pub held: Time,
}

/// News of a transfer. `Left` comes first; after `Arrives` its number is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferEvent {
    /// Its last byte has left the source, now.
    Left(TransferId),
    /// Its last byte reaches the destination at this time, now or later.
    Arrives(TransferId, Time),
}

/// What a network has counted.
#[derive(Clone, Debug, Default)]
pub struct NetworkStats {
    /// The events that it handled.
    pub events: u64,
    /// The flows and bundles that the max-min solver went over; 0 in the packet model.
    pub visits: u64,
    /// Switches visited by packets; 0 in other models.
    pub packet_hops: u64,
    /// Bytes on the wire by [`ChannelId`], if [`NetworkConfig::count_bytes`] asked for them.
    pub carried: Vec<u64>,
}

/// A network model.
pub trait Network {
    /// Starts a transfer. `now` is no earlier than the time that [`Network::advance`] last returned.
    fn start(&mut self, now: Time, id: TransferId, transfer: &Transfer) -> Result<RouteCost>;

    /// Sends an empty transfer between NICs, if the model can tell at once what its route costs.
    /// No notices follow then. With `None`, start it like any other.
    fn send_empty(&mut self, _ends: Endpoints) -> Result<Option<RouteCost>> {
        Ok(None)
    }

    /// Fetches the state that transfers will need.
    fn prefetch(&mut self, _starts: &UpcomingTransfers) {}

    /// Adds transfers that are about to leave and have not been named yet.
    fn leaving_soon(&mut self, _transfers: &mut Vec<TransferId>) {}

    /// Runs on until something is to be noticed, and returns that time; or, if nothing is up to and
    /// including `until`, returns `None`. It may also pause, with a time and no notices, so that the
    /// caller can show progress. All transfers that start before `until` have been started.
    /// A deadlock is an error.
    fn advance(&mut self, until: Time, notices: &mut Vec<TransferEvent>) -> Result<Option<Time>>;

    /// What has held back a transfer that has left and whose number is not yet free, if anything has.
    /// Needs [`NetworkConfig::count_bytes`].
    fn bottleneck(&self, id: TransferId) -> Option<Bottleneck>;

    /// What it has counted so far.
    fn stats(&self) -> &NetworkStats;
}
