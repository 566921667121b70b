//! Dividing the time of a stage among its causes, in a run that is explained.
//!
//! The time that a stage would take alone goes to the slowest part on its path, and whatever exceeds
//! it is queueing. For as long as a shared part held the stage back, that part gets the blame instead.

use super::pcie::RateCap;
use super::rounds::Rounds;
use super::stage::{StageKind, TransferStage};
use crate::cause::{Breakdown, Cause, Clock};
use crate::network::RouteCost;
use crate::outcome::Sent;
use crate::prefetch::fetch_at;
use crate::setup::Setup;
use crate::slots::grow_to;
use crate::{NodeId, Time, TransferId};

/// What a stage would take if it were alone, and why. It fills one cache line.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct UncontendedTime {
    /// The time for which it held its engine before the first byte moved.
    start_up: Time,
    /// The time from its first byte to its last, and the slowest part on its path.
    sending: Time,
    slowest_part: Cause,
    route: RouteCost,
}

/// A shared part that has slowed a stage down.
pub struct Hindrance {
    /// The cause of the stage's own time in that part, and of its waiting for others there.
    pub own: Cause,
    pub queue: Cause,
    /// For how long the stage went slower than it would alone.
    pub held: Time,
}

pub struct Attribution<'a> {
    setup: &'a Setup<'a>,
    /// By stage.
    alone: Vec<UncontendedTime>,
    /// By stage between nodes: the [round](super::rounds) that it leads to.
    leads_to: Vec<u32>,
    rounds: Rounds,
}

impl<'a> Attribution<'a> {
    pub fn new(setup: &'a Setup<'a>) -> Self {
        Attribution { setup, alone: Vec::new(), leads_to: Vec::new(), rounds: Rounds::default() }
    }

    /// A stage has got its engine, and takes `time` to start up.
    #[inline]
    pub fn started_up(&mut self, id: TransferId, time: Time) {
        grow_to(&mut self.alone, id.index()).start_up = time;
    }

    /// Works out what a stage that begins now would take alone. Inside a node its `route` costs
    /// nothing. `cap` is the rate that the nodes allow.
    #[inline]
    pub fn began(&mut self, id: TransferId, route: RouteCost, bytes: u64, cap: RateCap) {
        let on_wire = route.rate.time_for(self.setup.network.packet.wire_bytes(bytes));
        let (in_node, alone) = (cap.rate.time_for(bytes), &mut self.alone[id.index()]);
        (alone.sending, alone.slowest_part) = match in_node > on_wire {
            true => (in_node, cap.cause),
            false => (on_wire, self.setup.cause_of_rate(route.rate, route.host_is_slowest)),
        };
        alone.route = route;
    }

    pub fn slowest_part(&self, id: TransferId) -> Cause {
        self.alone[id.index()].slowest_part
    }

    /// A stage has begun to go from `node` to another node.
    #[inline]
    pub fn sent(&mut self, id: TransferId, node: NodeId, sent: Sent) {
        *grow_to(&mut self.leads_to, id.index()) = self.rounds.start(node, sent);
    }

    /// Such a stage has left `node`, or has arrived there.
    #[inline]
    pub fn reached(&mut self, id: TransferId, node: NodeId) {
        self.rounds.reach(node, self.leads_to[id.index()]);
    }

    pub fn take_rounds(&mut self) -> Vec<Vec<Sent>> {
        self.rounds.heaviest().into_iter().map(|(_, sent)| sent).collect()
    }

    /// Charges the time from a stage's first byte until `now`, when its last byte has left.
    ///
    /// Returns what kept the stage's engine busy for longest, which is what the stages in the engine's
    /// queue really wait for. It is `None` for a cost that each engine has for itself, since only
    /// then would more engines help.
    pub fn charge_leaving<E, B: Breakdown>(
        &mut self,
        id: TransferId,
        stage: &mut TransferStage<E, B>,
        now: Time,
        hindrance: impl FnOnce() -> Option<Hindrance>,
    ) -> Option<Cause> {
        let UncontendedTime { sending, slowest_part, start_up, .. } = self.alone[id.index()];
        let (taken, clock) = (now - stage.clock.time, &mut stage.clock);
        let Hindrance { own, queue, held } =
            (taken > sending).then(hindrance).flatten().unwrap_or_else(|| Hindrance {
                own: slowest_part,
                queue: slowest_part.queue().unwrap_or(slowest_part),
                held: Time::ZERO,
            });
        let unhindered = sending.min(taken - held);
        clock.advance(slowest_part, unhindered);
        clock.advance(own, sending.min(taken) - unhindered);
        clock.advance_to(queue, now);

        let moving = (taken, if held > unhindered { Some(queue) } else { slowest_part.queue() });
        let mut others = [(start_up, None); 2];
        if let StageKind::Network(trip) = stage.kind {
            self.reached(id, trip.from.node);
            others =
                [(start_up, Some(Cause::MessageRateQueue)), (self.setup.host.nic.gap, Some(Cause::GapQueue))];
        }
        others.into_iter().chain([moving]).max_by_key(|(time, _)| *time)?.1
    }

    /// Charges the time from the leaving of a stage's last byte until its `arrival`.
    pub fn charge_propagation(
        &self,
        id: TransferId,
        clock: &mut Clock<impl Breakdown>,
        arrival: Time,
        hindrance: impl FnOnce() -> Option<Hindrance>,
    ) {
        let (route, (link, host_link)) = (&self.alone[id.index()].route, self.setup.usual_links);
        let host_links = route.host_links.min(host_link.latency * 2);
        let links = route.links.min(link.latency * route.hops.into());
        let switches = route.switches.min(self.setup.network.switch.latency * (u64::from(route.hops) + 1));
        clock.advance_at_most(Cause::HostLinkLatency, host_links, arrival);
        clock.advance_at_most(Cause::LinkLatency, links, arrival);
        clock.advance_at_most(Cause::SwitchLatency, switches, arrival);
        if route.switches > switches {
            // The rest of the time in switches is that of sending a stored packet again.
            let slowest_link = self.setup.cause_of_rate(route.rate, route.host_is_slowest);
            clock.advance_at_most(slowest_link, route.switches - switches, arrival);
        }
        clock.advance_at_most(Cause::OddLink, route.host_links + route.links - host_links - links, arrival);
        if clock.time < arrival {
            clock.advance_to(hindrance().map_or(Cause::LinkQueue, |hindrance| hindrance.queue), arrival);
        }
    }

    pub fn prefetch(&self, id: TransferId) {
        fetch_at(&self.alone, id.index());
    }
}
