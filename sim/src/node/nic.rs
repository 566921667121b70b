//! The NICs of all nodes: their engines, their message rate and their latency.

use super::engines::{EnginePool, Engines};
use super::stage::{DataMover, Endpoint};
use crate::cause::{Breakdown, Cause, Clock};
use crate::fabric::Fabric;
use crate::prefetch::fetch_at;
use crate::setup::Setup;
use crate::spec::Host;
use crate::{NicId, Time};

#[derive(Clone, Copy)]
pub enum NicSide {
    Send,
    Receive,
}

/// The fixed latencies between a node's memory and its host link, in either direction. A message pays
/// them at both ends, and so does a collective in the switches.
pub fn latencies_in_node(host: &Host) -> impl Iterator<Item = (Cause, Time)> {
    [(Cause::NicLatency, host.nic.latency), (Cause::PcieLatency, host.pcie.latency)].into_iter()
}

pub struct Nics<'a> {
    host: &'a Host,
    fabric: &'a Fabric,
    engines: Engines,
    /// The least time between two messages on one side of a NIC, if the message rate is limited.
    message_interval: Option<Time>,
    /// By side and NIC: the picosecond at which it can take its next message. These are plain numbers
    /// because zeros take neither time nor memory until they are used.
    next_message: [Vec<u64>; 2],
}

impl<'a> Nics<'a> {
    pub fn new(setup: &Setup<'a>) -> Self {
        let (host, fabric) = (setup.host, setup.network.fabric);
        let limited = if host.nic.message_rate.is_some() { fabric.nics() } else { 0 };
        Nics {
            host,
            fabric,
            engines: Engines::new(host.nic.engines, Cause::EngineQueue),
            message_interval: host.nic.message_rate.map(|rate| Time::from_secs(1.0 / rate.0)),
            next_message: [(); 2].map(|()| vec![0; limited as usize]),
        }
    }

    /// The sending engines of a NIC, if their number is limited.
    pub fn engines(&mut self, nic: NicId) -> Option<EnginePool<'_>> {
        self.engines.pool(|| nic.index())
    }

    /// The same for the NIC at one end of a stage.
    pub fn engines_at(&mut self, end: &Endpoint) -> Option<EnginePool<'_>> {
        self.engines.pool(|| end.nic(self.fabric).index())
    }

    pub fn limits_message_rate(&self) -> bool {
        self.message_interval.is_some()
    }

    /// Reserves the earliest time from `now` on at which the message rate lets a message pass.
    #[inline]
    pub fn next_turn(&mut self, end: &Endpoint, side: NicSide, now: Time) -> Time {
        let Some(interval) = self.message_interval else { return now };
        let next = &mut self.next_message[side as usize][end.nic(self.fabric).index()];
        let turn = now.max(Time(*next));
        *next = (turn + interval).0;
        turn
    }

    /// Adds the latency of both NICs and both PCIe links, the DMA's start-up, and any jitter.
    #[inline]
    pub fn add_latency(&self, mover: DataMover, draw: u64, clock: &mut Clock<impl Breakdown>) {
        let Host { nic, noise, .. } = self.host;
        for (cause, time) in latencies_in_node(self.host) {
            clock.advance(cause, time + time);
        }
        if mover == DataMover::Dma {
            clock.advance(Cause::DmaLatency, nic.dma_latency);
        }
        if noise.latency.mean > Time::ZERO {
            clock.advance(Cause::Jitter, noise.latency.draw(draw));
        }
    }

    pub fn prefetch(&self, nic: NicId, side: NicSide) {
        fetch_at(&self.next_message[side as usize], nic.index());
    }
}
