//! Feeds the sources' messages into a network: into the packet engine directly, or into a fluid model.

use super::sources::{Message, Sources};
use crate::network::packet::{Engine, OutgoingMessage, Step};
use crate::network::{Model, Network, NetworkConfig, NetworkStats, NodeResources, Transfer, TransferEvent};
use crate::prefetch::LARGE;
use crate::queue::Queue;
use crate::{ChannelId, Error, NicId, Result, Time};

/// The steps between two reports of progress.
const STEPS: u32 = 4096;
/// The flows that a source keeps going at once. A single one would block the queue behind it; with
/// no limit, time and memory would grow without bound past saturation.
const MAX_FLOWS: u8 = 16;
/// With this many flits waiting in switches, saturation is beyond doubt.
const MAX_WAITING: usize = 1 << 21;
/// The most flits that a run keeps in memory.
const MAX_IN_FLIGHT: usize = 1 << 25;

pub trait Driver {
    /// Runs on for a while and returns the time, or `None` once nothing is left up to `until`.
    fn advance(&mut self, sources: &mut Sources, until: Time) -> Result<Option<Time>>;

    fn stats(&self) -> &NetworkStats;

    /// The number of messages that wait inside the network.
    fn waiting_messages(&self) -> u64 {
        0
    }

    /// Whether so much waits inside the network that the window must end. Fails if memory would run out.
    fn is_overfull(&self) -> Result<bool> {
        Ok(false)
    }

    /// As [`Outcome::non_minimal`](super::Outcome::non_minimal).
    fn non_minimal(&self) -> Option<f64> {
        None
    }
}

pub struct PacketDriver<'a> {
    engine: Engine<'a>,
    /// The number of packets in a message.
    packets: u64,
    /// For each NIC, the message that it is sending, unless nothing of that is unsent.
    sending: Vec<OutgoingMessage>,
    /// The measured packets, and those of them that took a longer route than the shortest.
    measured: u64,
    detours: u64,
    /// The random bits of the message whose route is to be recorded.
    traced: Option<u64>,
    /// The number of flits in a message, roughly.
    flits: u64,
}

impl<'a> PacketDriver<'a> {
    pub fn new(config: NetworkConfig<'a>, sources: &Sources, traced: Option<u64>) -> Result<Self> {
        let (size, packet) = (sources.experiment.size, config.packet);
        let mut engine = Engine::new(config, size.min(packet.payload.0))?;
        sources.nics().for_each(|nic| engine.request_ready(nic, sources.due(nic)));
        let sending = vec![OutgoingMessage::default(); config.fabric.nics() as usize];
        let flits = packet.wire_bytes(size).div_ceil(engine.parameters.flit.into());
        Ok(PacketDriver {
            engine,
            packets: packet.count(size),
            flits,
            sending,
            measured: 0,
            detours: 0,
            traced,
        })
    }

    pub fn into_trail(self) -> Vec<(ChannelId, Time)> {
        self.engine.monitor.trail
    }

    #[inline]
    fn send_packet(&mut self, sources: &mut Sources, nic: NicId) -> Result<()> {
        let message = &mut self.sending[nic.index()];
        if message.unsent == 0 {
            if sources.due(nic) > self.engine.now() {
                return Ok(());
            }
            let (id, Message { to, draw, .. }) = sources.take(nic, self.packets);
            let (unsent, traced) = (sources.experiment.size, self.traced == Some(draw));
            *message = OutgoingMessage { id, to, unsent, draw, traced };
        }
        let state = self.engine.inject(nic, message)?;
        if sources.window.contains(&sources.messages[message.id].created) {
            self.measured += 1;
            self.detours += u64::from(self.engine.config.routing.is_non_minimal(nic, message.to, state));
        }
        self.engine.request_ready(nic, if message.unsent == 0 { sources.due(nic) } else { Time::ZERO });
        Ok(())
    }
}

impl Driver for PacketDriver<'_> {
    fn advance(&mut self, sources: &mut Sources, until: Time) -> Result<Option<Time>> {
        for _ in 0..STEPS {
            match self.engine.step(until) {
                Some(Step::Ready(nic)) => self.send_packet(sources, nic)?,
                Some(Step::Delivered(id, time)) => sources.arrive(id, time),
                None => return self.engine.check_for_deadlock().map(|()| None),
            }
        }
        Ok(Some(self.engine.now()))
    }

    fn stats(&self) -> &NetworkStats {
        &self.engine.monitor.stats
    }

    fn waiting_messages(&self) -> u64 {
        self.engine.waiting_flits() as u64 / self.flits
    }

    fn is_overfull(&self) -> Result<bool> {
        if self.engine.monitor.flits_in_network() > MAX_IN_FLIGHT {
            return Err(Error::unfinished(format!(
                "more than {MAX_IN_FLIGHT} packets are in flight; raise workload.traffic.size or lower the load"
            )));
        }
        // A large network may have many short queues without being saturated.
        Ok(self.engine.waiting_flits() > MAX_WAITING + 8 * self.engine.config.fabric.channels().len())
    }

    fn non_minimal(&self) -> Option<f64> {
        (self.measured > 0).then(|| self.detours as f64 / self.measured as f64)
    }
}

pub struct FlowDriver<'a> {
    network: Box<dyn Network + 'a>,
    /// The sources that may start another flow, by the time of their next message.
    ready: Queue<NicId>,
    /// For each NIC, the number of its flows that have not left yet.
    flows: Vec<u8>,
}

impl<'a> FlowDriver<'a> {
    pub fn new(config: NetworkConfig<'a>, model: Model, sources: &Sources) -> Result<Self> {
        let (mut ready, nics) = (Queue::default(), config.fabric.nics());
        sources.nics().for_each(|nic| ready.push(sources.due(nic), nic));
        let resources = NodeResources { prefetch: nics >= LARGE, ..NodeResources::default() };
        Ok(FlowDriver { network: model.build(config, resources)?, ready, flows: vec![0; nics as usize] })
    }

    /// Schedules a source's next message, if it has one and may start another flow.
    fn schedule(&mut self, sources: &Sources, nic: NicId, now: Time) {
        if self.flows[nic.index()] < MAX_FLOWS && sources.due(nic) < Time::NEVER {
            self.ready.push(sources.due(nic).max(now), nic);
        }
    }

    fn handle(&mut self, sources: &mut Sources, event: TransferEvent, now: Time) {
        match event {
            TransferEvent::Buffered(_) => {}
            TransferEvent::Left(id) => {
                let nic = sources.messages[id].from;
                self.flows[nic.index()] -= 1;
                if self.flows[nic.index()] == MAX_FLOWS - 1 {
                    self.schedule(sources, nic, now);
                }
            }
            TransferEvent::Arrives(id, time) => sources.arrive(id, time),
        }
    }
}

impl Driver for FlowDriver<'_> {
    fn advance(&mut self, sources: &mut Sources, until: Time) -> Result<Option<Time>> {
        let (mut now, mut events) = (Time::ZERO, Vec::new());
        for _ in 0..STEPS {
            let horizon = self.ready.peek().map_or(until, |next| next.min(until));
            if let Some(time) = self.network.advance(horizon, &mut events)? {
                now = time;
                events.drain(..).for_each(|event| self.handle(sources, event, now));
                continue;
            }
            let Some((time, nic)) = self.ready.pop_until(until) else { return Ok(None) };
            now = time;
            if sources.due(nic) < Time::NEVER {
                let (id, Message { to, draw, .. }) = sources.take(nic, 1);
                let (nics, bytes) = (Some((nic, to)), sources.experiment.size);
                self.network.start(now, id, &Transfer { nics, bytes, draw, ..Transfer::default() })?;
                self.flows[nic.index()] += 1;
                self.schedule(sources, nic, now);
            }
        }
        Ok(Some(now))
    }

    fn stats(&self) -> &NetworkStats {
        self.network.stats()
    }
}
