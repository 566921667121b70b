//! Charging a leg's time to its causes, in a run that is explained.
//!
//! The time for which something shared held a leg back goes to that thing, and the rest to the
//! slowest thing on its way. Whatever exceeds the time that it would take alone is queueing.

use super::Nodes;
use super::leg::Stage;
use crate::cause::{Cause, Ledger};
use crate::network::{Bottleneck, Contended, RouteCost};
use crate::simulate::Setup;
use crate::{ChannelId, Rate, Time, TransferId};

/// What a leg would take if it were alone, and why.
#[derive(Clone, Copy)]
pub struct Uncontended {
    /// The time to leave, and the slowest thing on the way.
    time: Time,
    pub cause: Cause,
    flight: [(Cause, Time); 5],
    /// How long it had held its engine before the first byte moved.
    pub start_up: Time,
    /// Its number among the [rounds](super::rounds), if it goes between nodes.
    pub round: u32,
}

impl Default for Uncontended {
    fn default() -> Uncontended {
        let (cause, time) = (Cause::Compute, Time::ZERO);
        Uncontended { time, cause, flight: [(cause, time); 5], start_up: time, round: 0 }
    }
}

impl Setup<'_> {
    /// The key that gives a link of this `rate` its speed.
    fn cause_of_rate(&self, rate: Rate, is_host_link: bool) -> Cause {
        let (link, host_link) = self.usual_links;
        match is_host_link {
            true if rate == host_link.bandwidth => Cause::HostLinkBandwidth,
            false if rate == link.bandwidth => Cause::LinkBandwidth,
            _ => Cause::OddLink,
        }
    }

    /// The key that gives `channel` its speed.
    pub(super) fn cause_of_channel(&self, channel: ChannelId) -> Cause {
        let fabric = self.network.fabric;
        self.cause_of_rate(fabric.link(channel).bandwidth, !fabric.switch_channels().contains(&channel.0))
    }
}

impl<E: Copy, L: Ledger> Nodes<'_, E, L> {
    /// Works out what a leg that begins now would take alone. `route` is `None` inside a node, and
    /// `cap` is what the nodes allow.
    pub(super) fn note_uncontended(
        &mut self,
        key: u32,
        route: Option<RouteCost>,
        bytes: u64,
        cap: (Rate, Cause),
    ) {
        let (setup, idle) = (self.setup, route.unwrap_or_default());
        let ((link, host_link), wire) =
            (setup.usual_links, setup.cause_of_rate(idle.rate, idle.host_is_slowest));
        let (on_wire, in_node) =
            (idle.rate.time_for(setup.network.packet.wire_bytes(bytes)), cap.0.time_for(bytes));
        let host_links = idle.host_links.min(host_link.latency * 2);
        let links = idle.links.min(link.latency * idle.hops.into());
        let switches = idle.switches.min(setup.network.switch.latency * (u64::from(idle.hops) + 1));
        let alone = &mut self.uncontended[key as usize];
        (alone.time, alone.cause) = if in_node > on_wire { (in_node, cap.1) } else { (on_wire, wire) };
        alone.flight = [
            (Cause::HostLinkLatency, host_links),
            (Cause::LinkLatency, links),
            (Cause::SwitchLatency, switches),
            // What is left of the time in switches is that of sending a stored packet again.
            (wire, idle.switches - switches),
            (Cause::OddLink, idle.host_links + idle.links - host_links - links),
        ];
    }

    /// What held a leg back, as the cause of its own time there, and for how long.
    fn held_by(&self, key: u32) -> Option<(Cause, Cause, Time)> {
        let Bottleneck { place, held } = self.network.bottleneck(TransferId(key))?;
        let on_wire = |cause: Cause| (cause, cause.queue().unwrap_or(Cause::LinkQueue), held);
        Some(match place {
            Contended::Channel(channel) => on_wire(self.setup.cause_of_channel(channel)),
            Contended::Buffer => on_wire(Cause::Buffer),
            Contended::Resource(id) => {
                (self.layout.resource(id).alone, self.layout.resource(id).shared, held)
            }
        })
    }

    /// Charges the time from a leg's first byte until now, when its last has left.
    pub(super) fn charge_leaving(&mut self, key: u32) {
        let Uncontended { time, cause, start_up, .. } = self.uncontended[key as usize];
        let (stage, taken) = (self.legs[key].stage, self.now - self.legs[key].stamp.time);
        let held_by = if taken > time { self.held_by(key) } else { None };
        let (shared, queue, held) = held_by.unwrap_or((cause, cause.queue().unwrap_or(cause), Time::ZERO));
        let (own, stamp) = (time.min(taken), &mut self.legs[key].stamp);
        let unhindered = own.min(taken - held);
        stamp.spend(cause, unhindered);
        stamp.spend(shared, own - unhindered);
        stamp.spend_until(queue, self.now);

        // Those who wait for its engine wait for whatever kept that engine longest. More engines
        // would help only against a cost that each engine has for itself.
        let Some((pool, _, more_engines)) = self.pool_of(stage) else { return };
        let moving = if held > unhindered { Some(queue) } else { cause.queue() };
        let stretches = match stage {
            Stage::NetworkConfig { .. } => {
                [(start_up, Cause::MessageRateQueue), (self.host.nic.gap, Cause::GapQueue)]
            }
            _ => [(start_up, more_engines); 2],
        };
        let all = stretches.into_iter().chain([(taken, moving.unwrap_or(more_engines))]);
        self.engine_causes
            .insert(pool, all.max_by_key(|(time, _)| *time).map_or(more_engines, |(_, cause)| cause));
    }

    /// Charges the time from the leaving of a leg's last byte until its `arrival`.
    pub(super) fn charge_flight(&mut self, key: u32, arrival: Time) {
        let stamp = &mut self.legs[key].stamp;
        for (cause, time) in self.uncontended[key as usize].flight {
            stamp.spend(cause, time.min(arrival - stamp.time));
        }
        if stamp.time < arrival {
            let queue = self.held_by(key).map_or(Cause::LinkQueue, |(_, queue, _)| queue);
            self.legs[key].stamp.spend_until(queue, arrival);
        }
    }
}
