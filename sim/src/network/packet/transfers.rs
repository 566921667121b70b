//! Transfers in the packet model: cut into packets only when their NIC can send one.
//!
//! The nodes' side of a transfer is a fluid, as in the other models. It fills a small NIC buffer,
//! and stands still while that is full. A packet may leave once the fluid has reached its first
//! byte, and the transfer is over only when both fluid and packets are. So DMA overlaps the wire,
//! and a transfer that the nodes limit takes the fluid's time exactly.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::congestion::RouteCounters;
use super::{Engine, Outgoing, Step};
use crate::network::sharing::{Finish, Sharing};
use crate::network::{
    Bottleneck, Network, NetworkConfig, NetworkStats, NodeResources, RouteCost, Transfer, TransferEvent,
};
use crate::{ChannelId, NicId, Rate, Result, Size, Time, TransferId};

/// The fluid may run ahead of the wire by this many packets, or by this many bytes if that is more.
/// A smaller window stops and starts it more often, and the rates are solved anew each time.
const WINDOW_PACKETS: u64 = 8;
const WINDOW_BYTES: u64 = 32 << 10;
/// The events after which the caller gets a chance to show progress.
const PAUSE_EVENTS: u64 = 1 << 16;

/// The nodes' side of a transfer.
#[derive(Clone, Copy, Default, PartialEq)]
enum Fluid {
    Running,
    /// It has moved the message up to this byte, and waits for the wire.
    Paused(u64),
    #[default]
    Done,
}

#[derive(Clone, Default)]
struct Message {
    nics: Option<(NicId, NicId)>,
    bytes: u64,
    draw: u64,
    /// On the wire, headers included.
    cap: Rate,
    resources: SmallVec<[u32; 8]>,
    started: Time,
    latency: Time,
    fluid: Fluid,
    /// The payload that has gone into packets.
    sent: u64,
    /// The bytes that have yet to go on the wire.
    unsent: u64,
    /// The value of `changes` for which its place in the turns is the fluid's true time, if any.
    timed_at: u64,
    /// The number of its entry in the NIC's turns; 0 once all packets are cut.
    turn: u64,
    /// Whether its last packet is yet to leave the NIC.
    sending: bool,
    undelivered: u64,
    arrives: Time,
}

#[derive(Clone, Default)]
struct Source {
    /// Messages by the time of their next packet, and then in turn.
    turns: BinaryHeap<Reverse<(Time, u64, TransferId)>>,
    /// The message whose last packet is leaving.
    finishing: Option<TransferId>,
}

pub(in crate::network) struct PacketNetwork<'a> {
    engine: Engine<'a>,
    /// Shares the nodes' resources and the channels. Only collectives that
    /// run in the switches take those: they stay fluids, which meet each other but no packets.
    sharing: Sharing<'a>,
    messages: Vec<Message>,
    /// By message, if bottlenecks are to be found.
    routes: Vec<RouteCounters>,
    sources: Vec<Source>,
    turns: u64,
    /// Counts the starts and ends of fluids, which change the rates.
    changes: u64,
    /// Whether a message is paced at the rate of its route's slowest link. That is all that one
    /// path can carry, and keeps the rest out of the buffers. On several paths it may go faster, if
    /// credits can hold it back.
    paced_by_route: bool,
    /// The bytes of a message that its NIC buffers.
    window: u64,
    path: Vec<ChannelId>,
}

impl<'a> PacketNetwork<'a> {
    pub fn new(wire: NetworkConfig<'a>, resources: NodeResources) -> Result<Self> {
        Ok(PacketNetwork {
            engine: Engine::new(wire, wire.packet.payload.0)?,
            sharing: wire.sharing(resources),
            messages: Vec::new(),
            routes: Vec::new(),
            sources: vec![Source::default(); wire.fabric.nics() as usize],
            turns: 0,
            changes: 0,
            paced_by_route: !wire.routing.info().spreads_packets || wire.switch.buffer == Size::UNLIMITED,
            window: WINDOW_BYTES.max(WINDOW_PACKETS * wire.packet.payload.0),
            path: Vec::new(),
        })
    }

    /// Puts a message in line for its next packet.
    fn line_up(&mut self, nic: NicId, id: TransferId, due: Time) {
        self.turns += 1;
        self.messages[id.index()].turn = self.turns;
        self.sources[nic.index()].turns.push(Reverse((due, self.turns, id)));
    }

    /// Lets a NIC that is ready send the packet whose turn it is.
    fn send(&mut self, nic: NicId, notices: &mut Vec<TransferEvent>) -> Result<()> {
        let now = self.engine.now;
        if let Some(id) = self.sources[nic.index()].finishing.take() {
            let message = &mut self.messages[id.index()];
            message.sending = false;
            if message.fluid == Fluid::Done {
                notices.push(TransferEvent::Left(id));
                self.report_arrival(id, notices);
            }
        }
        while let Some(&Reverse((due, turn, id))) = self.sources[nic.index()].turns.peek() {
            if due > now {
                break;
            }
            self.sources[nic.index()].turns.pop();
            let message = &self.messages[id.index()];
            if message.turn != turn {
                continue;
            }
            let due = if message.timed_at == self.changes { now } else { self.due(id) };
            if due <= now {
                self.cut(nic, id)?;
                break;
            }
            self.line_up(nic, id, due);
        }
        let source = &self.sources[nic.index()];
        let next = source.turns.peek().map_or(Time::NEVER, |&Reverse((due, ..))| due);
        self.engine.call(nic, if source.finishing.is_some() { now } else { next });
        Ok(())
    }

    /// When to look whether the fluid has reached a message's next packet.
    fn due(&mut self, id: TransferId) -> Time {
        let (now, message) = (self.engine.now, &mut self.messages[id.index()]);
        message.timed_at = self.changes;
        if message.fluid != Fluid::Running || message.sent == 0 {
            return now;
        }
        let due = self.sharing.time_with_left(id, message.unsent as f64);
        // The rate rises when others finish, so a long wait is taken in steps that grow with age.
        let step = Time((now - message.started).0 / 4);
        if due <= now + step {
            return due.max(now);
        }
        message.timed_at = 0;
        let least =
            message.cap.time_for(WINDOW_PACKETS * self.engine.wire.packet.payload.0).max(Time::from_nanos(1));
        due.min(now + step.max(least))
    }

    /// Injects a message's next packet.
    fn cut(&mut self, nic: NicId, id: TransferId) -> Result<()> {
        let (now, message) = (self.engine.now, &mut self.messages[id.index()]);
        let payload = self.engine.wire.packet.payload.0.min(message.bytes - message.sent);
        message.sent += payload;
        message.unsent -= payload + self.engine.wire.packet.header.0;
        message.undelivered += 1;
        let to = message.nics.map_or(nic, |(_, to)| to);
        self.engine.inject(nic, Outgoing { to, payload, draw: message.draw, tag: id.0, traced: false })?;
        if message.sent == message.bytes {
            message.turn = 0;
            self.sources[nic.index()].finishing = Some(id);
        } else {
            let due = self.due(id);
            if due <= now {
                self.regulate(id);
            }
            self.line_up(nic, id, due);
        }
        Ok(())
    }

    /// The byte up to which the NIC's buffer holds a message, if it does not hold all of it.
    fn window_end(&self, id: TransferId) -> Option<u64> {
        let message = &self.messages[id.index()];
        let end = message.sent + self.window;
        (end < message.bytes).then_some(end)
    }

    /// Stops the fluid when it is a window ahead of the wire, and restarts it at half a window.
    fn regulate(&mut self, id: TransferId) {
        let (now, packet, end) = (self.engine.now, self.engine.wire.packet, self.window_end(id));
        let message = &mut self.messages[id.index()];
        let after = |byte: u64| packet.wire_bytes(message.bytes - byte) as f64;
        match (message.fluid, end) {
            (Fluid::Running, Some(end)) if self.sharing.time_with_left(id, after(end)) <= now => {
                self.sharing.stop(now, id);
                message.fluid = Fluid::Paused(end);
            }
            (Fluid::Paused(end), _) if end - message.sent <= self.window / 2 => {
                self.sharing.start(now, id, after(end), message.cap, &message.resources, message.latency);
                message.fluid = Fluid::Running;
            }
            _ => return,
        }
        self.changes += 1;
    }

    fn fluid_finished(&mut self, now: Time, finish: Finish, notices: &mut Vec<TransferEvent>) {
        let Finish { id, latency } = finish;
        self.changes += 1;
        let end = self.window_end(id);
        let message = &mut self.messages[id.index()];
        message.fluid = Fluid::Done;
        match message.nics {
            Some((nic, _)) if message.sending => {
                // It cannot have moved more than the NIC's buffer holds.
                message.fluid = end.map_or(Fluid::Done, Fluid::Paused);
                if message.turn != 0 && message.sent > 0 {
                    self.line_up(nic, id, now);
                    self.engine.call(nic, now);
                }
            }
            _ => {
                message.arrives = message.arrives.max(now + latency);
                notices.push(TransferEvent::Left(id));
                self.report_arrival(id, notices);
            }
        }
    }

    fn report_arrival(&mut self, id: TransferId, notices: &mut Vec<TransferEvent>) {
        let message = &self.messages[id.index()];
        if message.undelivered == 0 && !message.sending && message.fluid == Fluid::Done {
            notices.push(TransferEvent::Arrives(id, message.arrives.max(self.engine.now)));
        }
    }
}

impl Network for PacketNetwork<'_> {
    fn start(&mut self, now: Time, id: TransferId, transfer: &Transfer) -> Result<RouteCost> {
        let wire = self.engine.wire;
        self.engine.now = self.engine.now.max(now);
        let factor = wire.packet.wire_factor();
        let (mut idle, mut bytes) = (RouteCost::default(), transfer.bytes as f64 * factor);
        let mut cap = Rate(transfer.cap.0 * factor);
        if let Some((from, to)) = transfer.nics {
            let draw = self.engine.draw(from, transfer.draw);
            wire.path(from, to, draw, &|channel| self.engine.load(channel), &mut self.path)?;
            idle = wire.route_cost(&self.path, transfer.bytes);
            bytes = wire.packet.wire_bytes(transfer.bytes) as f64;
            let rate = |channel| wire.fabric.link(channel).bandwidth;
            let hosts = rate(wire.fabric.injection(from)).min(rate(wire.fabric.ejection(to)));
            cap = cap.min(if self.paced_by_route { idle.rate } else { hosts });
        }
        if wire.count_bytes {
            self.routes.resize_with(self.routes.len().max(id.index() + 1), RouteCounters::default);
            self.routes[id.index()]
                .start(&self.engine, if transfer.nics.is_some() { &self.path } else { &[] });
        }
        for channel in transfer.tree.iter().filter(|_| wire.count_bytes) {
            self.engine.stats.carried[channel.index()] += wire.packet.wire_bytes(transfer.bytes);
        }
        let tree = transfer.tree.iter().map(|channel| channel.0);
        if self.messages.len() <= id.index() {
            self.messages.resize(id.index() + 1, Message::default());
        }
        let message = &mut self.messages[id.index()];
        *message = Message {
            nics: transfer.nics,
            bytes: transfer.bytes,
            unsent: wire.packet.wire_bytes(transfer.bytes),
            draw: transfer.draw,
            cap,
            resources: transfer
                .resources
                .iter()
                .map(|&resource| wire.link_of(resource))
                .chain(tree)
                .collect(),
            started: now,
            latency: idle.latency(),
            fluid: Fluid::Running,
            sending: transfer.nics.is_some(),
            ..Message::default()
        };
        self.changes += 1;
        self.sharing.start(now, id, bytes, cap, &message.resources, message.latency);
        if let Some((from, _)) = transfer.nics {
            self.line_up(from, id, now);
            self.engine.call(from, now);
        }
        Ok(idle)
    }

    fn advance(&mut self, until: Time, notices: &mut Vec<TransferEvent>) -> Result<Option<Time>> {
        let (known, pause) = (notices.len(), self.engine.stats.events + PAUSE_EVENTS);
        while notices.len() == known && self.engine.stats.events < pause {
            let fluids = self.sharing.earliest();
            match self.engine.step(until.min(fluids)) {
                Some(Step::Ready(nic)) => self.send(nic, notices)?,
                Some(Step::Delivered(tag, time)) => {
                    let message = &mut self.messages[tag as usize];
                    message.undelivered -= 1;
                    message.arrives = message.arrives.max(time);
                    self.report_arrival(TransferId(tag), notices);
                }
                None if fluids > until => return self.engine.check_alive().map(|()| None),
                None => match self.sharing.advance(fluids) {
                    Some(now) => {
                        self.engine.now = now;
                        for index in 0..self.sharing.finished().len() {
                            self.engine.stats.events += 1;
                            self.fluid_finished(now, self.sharing.finished()[index], notices);
                        }
                    }
                    None if fluids == Time::NEVER => return self.engine.check_alive().map(|()| None),
                    None => {}
                },
            }
        }
        Ok(Some(self.engine.now))
    }

    fn bottleneck(&self, id: TransferId) -> Option<Bottleneck> {
        let (wire, message) = (self.engine.wire, self.messages.get(id.index())?);
        let (bytes, in_nodes) = (wire.packet.wire_bytes(message.bytes), wire.bottleneck(&self.sharing, id));
        match (self.routes.get(id.index())?.busiest(&self.engine, bytes), in_nodes) {
            (Some((place, busy)), _) if in_nodes.is_none_or(|in_nodes| in_nodes.held < busy) => {
                // A channel that had less to do than the message takes alone did not set its rate.
                let sets_rate = busy > message.cap.time_for(bytes);
                Some(Bottleneck {
                    place,
                    held: if sets_rate { self.engine.now - message.started } else { Time::ZERO },
                })
            }
            _ => in_nodes,
        }
    }

    fn stats(&self) -> &NetworkStats {
        &self.engine.stats
    }
}
