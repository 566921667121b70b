//! What a leg would take if it were alone, and why. The rest of its time is queueing.

use super::layout::slower;
use crate::cause::Cause;
use crate::network::{Idle, Model};
use crate::simulate::Setup;
use crate::{Rate, Time};

#[derive(Clone, Copy)]
pub struct Solo {
    /// The time to leave, and the slowest thing on the way.
    pub time: Time,
    pub cause: Cause,
    pub flight: [(Cause, Time); 4],
}

impl Solo {
    /// `route` is `None` inside a node, and `cap` is what the nodes allow.
    pub fn new(setup: &Setup, route: Option<Idle>, bytes: u64, cap: (Rate, Cause)) -> Solo {
        let (idle, (link, host_link)) = (route.unwrap_or_default(), setup.usual_links);
        let (usual, cause) = if idle.host_is_slowest {
            (host_link, Cause::HostLinkBandwidth)
        } else {
            (link, Cause::LinkBandwidth)
        };
        let mut wire = (idle.rate, if idle.rate == usual.bandwidth { cause } else { Cause::OddLink });
        if setup.model == Model::Packet && route.is_some() {
            wire = slower(wire, (credit_rate(setup, &idle, bytes), Cause::Buffer));
        }
        let (on_wire, in_node) =
            (wire.0.time_for(setup.wire.packet.wire_bytes(bytes)), cap.0.time_for(bytes));
        let (host_links, links) =
            (idle.host_links.min(host_link.latency * 2), idle.links.min(link.latency * idle.hops.into()));
        Solo {
            time: on_wire.max(in_node),
            cause: if in_node > on_wire { cap.1 } else { wire.1 },
            flight: [
                (Cause::HostLinkLatency, host_links),
                (Cause::LinkLatency, links),
                (Cause::SwitchLatency, idle.switches),
                (Cause::OddLink, idle.host_links + idle.links - host_links - links),
            ],
        }
    }
}

/// The most that a link carries when each buffer's worth must wait for its credits to return.
fn credit_rate(setup: &Setup, idle: &Idle, bytes: u64) -> Rate {
    let switch = setup.wire.switch;
    let channels = switch.virtual_channels.map_or(1, |all| all / setup.wire.routing.info().classes).max(1);
    let room = switch.buffer.0.saturating_mul(channels.into());
    let round_trip =
        idle.host_links.max(Time(idle.links.0 * 2 / u64::from(idle.hops.max(1)))) + switch.latency;
    if bytes > room { Rate(room as f64 / round_trip.secs()) } else { Rate::UNLIMITED }
}
