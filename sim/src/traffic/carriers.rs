//! What takes messages from the sources: the packet engine, or a fluid model behind its seam.

use super::MAX_QUEUED;
use super::sources::{Message, Sources};
use crate::network::packet::{Engine, Outgoing, Step};
use crate::network::{Model, Network, NetworkConfig, NetworkStats, NodeResources, Transfer, TransferEvent};
use crate::prefetch::LARGE;
use crate::queue::Queue;
use crate::{ChannelId, NicId, Result, Time, TransferId};

/// The steps between two reports of progress.
const STEPS: u32 = 4096;
/// The flows that a source keeps going at once. One would block the queue behind it; no limit
/// would let time and memory grow without bound past saturation.
const MAX_FLOWS: u8 = 16;

pub(super) trait Carrier {
    /// Runs on for a while and returns the time, or `None` once nothing is left up to `until`.
    fn advance(&mut self, sources: &mut Sources, until: Time) -> Result<Option<Time>>;

    fn stats(&self) -> &NetworkStats;

    /// The flits that it keeps in memory.
    fn in_flight(&self) -> usize {
        0
    }

    /// The messages that wait inside the network.
    fn queued(&self) -> u64 {
        0
    }

    /// Whether so much waits inside the network that the run must end.
    fn overflows(&self) -> bool {
        false
    }

    fn non_minimal(&self) -> Option<f64> {
        None
    }
}

pub(super) struct Packets<'a> {
    engine: Engine<'a>,
    /// The packets of a message.
    parts: u64,
    /// Its flits, roughly.
    flits: u64,
    /// For each NIC, the message that it is sending and its unsent packets.
    sending: Vec<(u32, u64)>,
    /// The measured packets, and those of them that took a longer way than the shortest.
    measured: u64,
    detours: u64,
    /// The draw of the message to follow.
    traced: Option<u64>,
}

impl<'a> Packets<'a> {
    pub fn new(wire: NetworkConfig<'a>, sources: &Sources, traced: Option<u64>) -> Result<Packets<'a>> {
        let (size, payload) = (sources.experiment.size, wire.packet.payload.0);
        let mut engine = Engine::new(wire, size.min(payload))?;
        sources.nics().for_each(|nic| engine.call(nic, sources.due(nic)));
        let (parts, sending) = (size.div_ceil(payload).max(1), vec![(0, 0); wire.fabric.nics() as usize]);
        let flits = wire.packet.wire_bytes(size).div_ceil(engine.flit_bytes());
        Ok(Packets { engine, parts, flits, sending, measured: 0, detours: 0, traced })
    }

    pub fn into_trail(self) -> Vec<(ChannelId, Time)> {
        self.engine.trail
    }

    #[inline]
    fn send(&mut self, sources: &mut Sources, nic: NicId) -> Result<()> {
        let (tag, unsent) = &mut self.sending[nic.index()];
        if *unsent == 0 {
            if sources.due(nic) > self.engine.now {
                return Ok(());
            }
            (*tag, *unsent) = (sources.take(nic, self.parts), self.parts);
        }
        *unsent -= 1;
        let (message, last, full) =
            (&sources.messages[*tag], *unsent == 0, self.engine.wire.packet.payload.0);
        let payload = if last { sources.experiment.size - (self.parts - 1) * full } else { full };
        let traced = last && self.traced == Some(message.draw);
        let Message { to, draw, created, .. } = *message;
        let state = self.engine.inject(nic, Outgoing { to, payload, draw, tag: *tag, traced })?;
        if sources.window.contains(&created) {
            self.measured += 1;
            self.detours += u64::from(self.engine.wire.routing.is_non_minimal(nic, to, state));
        }
        self.engine.call(nic, if last { sources.due(nic) } else { Time::ZERO });
        Ok(())
    }
}

impl Carrier for Packets<'_> {
    fn advance(&mut self, sources: &mut Sources, until: Time) -> Result<Option<Time>> {
        for _ in 0..STEPS {
            match self.engine.step(until) {
                Some(Step::Ready(nic)) => self.send(sources, nic)?,
                Some(Step::Delivered(tag, time)) => sources.arrive(tag, time),
                None => return self.engine.check_alive().map(|()| None),
            }
        }
        Ok(Some(self.engine.now))
    }

    fn stats(&self) -> &NetworkStats {
        &self.engine.stats
    }

    fn in_flight(&self) -> usize {
        self.engine.flits
    }

    fn queued(&self) -> u64 {
        self.engine.queued as u64 / self.flits
    }

    fn overflows(&self) -> bool {
        // A large network may have many short queues without being saturated.
        let limit = MAX_QUEUED + 8 * self.engine.wire.fabric.channels().len() as u64;
        self.engine.queued as u64 > limit
    }

    fn non_minimal(&self) -> Option<f64> {
        (self.measured > 0).then(|| self.detours as f64 / self.measured as f64)
    }
}

pub(super) struct Flows<'a> {
    network: Box<dyn Network + 'a>,
    /// The sources that have a flow to spare, by their next message.
    calls: Queue<NicId>,
    /// The flows of each NIC that have not left yet.
    flows: Vec<u8>,
    notices: Vec<TransferEvent>,
}

impl<'a> Flows<'a> {
    pub fn new(wire: NetworkConfig<'a>, model: Model, sources: &Sources) -> Result<Flows<'a>> {
        let mut calls = Queue::default();
        sources.nics().for_each(|nic| calls.push(sources.due(nic), nic));
        let resources = NodeResources { prefetch: wire.fabric.nics() >= LARGE, ..NodeResources::default() };
        let flows = vec![0; wire.fabric.nics() as usize];
        Ok(Flows { network: model.build(wire, resources)?, calls, flows, notices: Vec::new() })
    }

    fn call(&mut self, sources: &Sources, nic: NicId, now: Time) {
        if self.flows[nic.index()] < MAX_FLOWS && sources.due(nic) < Time::NEVER {
            self.calls.push(sources.due(nic).max(now), nic);
        }
    }
}

impl Carrier for Flows<'_> {
    fn advance(&mut self, sources: &mut Sources, until: Time) -> Result<Option<Time>> {
        let mut now = Time::ZERO;
        for _ in 0..STEPS {
            let horizon = self.calls.peek().map_or(until, |call| call.min(until));
            if let Some(time) = self.network.advance(horizon, &mut self.notices)? {
                now = time;
                for index in 0..self.notices.len() {
                    match self.notices[index] {
                        TransferEvent::Left(id) => {
                            let nic = sources.messages[id.0].from;
                            self.flows[nic.index()] -= 1;
                            if self.flows[nic.index()] == MAX_FLOWS - 1 {
                                self.call(sources, nic, now);
                            }
                        }
                        TransferEvent::Arrives(id, time) => sources.arrive(id.0, time),
                    }
                }
                self.notices.clear();
                continue;
            }
            let Some((time, nic)) = self.calls.pop_until(until) else { return Ok(None) };
            now = time;
            if sources.due(nic) < Time::NEVER {
                let (id, bytes) = (TransferId(sources.take(nic, 1)), sources.experiment.size);
                let Message { to, draw, .. } = sources.messages[id.0];
                self.network.start(
                    now,
                    id,
                    &Transfer { nics: Some((nic, to)), bytes, draw, ..Transfer::default() },
                )?;
                self.flows[nic.index()] += 1;
                self.call(sources, nic, now);
            }
        }
        Ok(Some(now))
    }

    fn stats(&self) -> &NetworkStats {
        self.network.stats()
    }
}
