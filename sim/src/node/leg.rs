//! One leg of a message or copy: wait for an engine, start up, run as a transfer, arrive.

use super::{Event, Nodes};
use crate::cause::{Cause, Ledger, Stamp};
use crate::network::TransferEvent;
use crate::program::Direction;
use crate::{NicId, NodeId, Rate, Result, Time};

/// One end of a leg between nodes. Packed, so that a leg fits a cache line.
#[derive(Clone, Copy)]
#[repr(Rust, packed(2))]
pub struct End {
    pub node: NodeId,
    pub rail: u8,
    /// The GPU that the NIC reads or writes, or [`HOST`](super::layout::HOST).
    pub memory: u8,
}

/// Who moves the data to the NIC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mover {
    /// Nobody: a control message, which passes the data in the engines' queue.
    Control,
    /// The CPU, before the leg.
    Inline,
    /// The CPU, during the leg.
    Cpu,
    Dma,
}

#[derive(Clone, Copy)]
pub enum Stage {
    NetworkConfig {
        from: End,
        to: End,
        mover: Mover,
    },
    SharedMemory(NodeId),
    Copy {
        node: NodeId,
        gpu: u8,
        direction: Direction,
        pinned: bool,
    },
    Peer {
        node: NodeId,
        from: u8,
        to: u8,
    },
    /// Its `bytes` are picoseconds.
    Kernel {
        node: NodeId,
        gpu: u8,
    },
    Tree(u32),
    /// Nothing but the time until it starts.
    Pause,
}

/// Whom a leg reports to.
#[derive(Clone, Copy)]
pub enum Then<E> {
    Tell { left: Option<E>, arrived: E },
    Journey { key: u32, stage: u8 },
    Stripe(u32),
}

#[repr(align(64))]
pub struct Leg<E, L> {
    pub stage: Stage,
    pub bytes: u64,
    pub draw: u64,
    pub then: Then<E>,
    pub stamp: Stamp<L>,
}

impl<E: Copy, L: Ledger> Nodes<'_, E, L> {
    /// Starts a leg at `start`, which is now or later.
    #[inline]
    pub(super) fn launch(
        &mut self,
        stage: Stage,
        bytes: u64,
        draw: u64,
        start: &Stamp<L>,
        then: Then<E>,
    ) -> Result<()> {
        let key = self.legs.insert(Leg { stage, bytes, draw, stamp: *start, then });
        if L::KEPT {
            self.uncontended.resize_with(self.uncontended.len().max(key as usize + 1), Default::default);
            self.uncontended[key as usize].start_up = Time::ZERO;
        }
        if start.time > self.now {
            self.queue.push(start.time, Event::Ready(key));
            return Ok(());
        }
        self.ready(key)
    }

    #[inline]
    pub(super) fn handle(&mut self, event: Event<E>) -> Result<Option<E>> {
        match event {
            Event::Above(event) => return Ok(Some(event)),
            Event::Ready(key) => self.ready(key)?,
            Event::Begin(key) => self.begin(key)?,
            Event::Lands(key) => return self.land(key),
            Event::Done(key) => return self.done(key),
            Event::Rested(pool) => self.release(pool)?,
        }
        Ok(None)
    }

    #[inline]
    pub(super) fn nic(&self, end: End) -> NicId {
        NicId(self.setup.network.fabric.nics_of(end.node).start + u32::from(end.rail))
    }

    /// The pool that a stage draws on, if it is limited: its number, its size and the cause of waiting.
    /// Each NIC has one, and each GPU three: two for copies and one for kernels.
    #[inline]
    pub(super) fn pool_of(&self, stage: Stage) -> Option<(u32, u32, Cause)> {
        let of_gpu = |node: NodeId, gpu: u8, pool: u32| {
            self.setup.network.fabric.nics() + 3 * (node.0 * self.host.gpu.count + u32::from(gpu)) + pool
        };
        let copies = |node, gpu, direction: Direction| {
            Some((of_gpu(node, gpu, direction as u32), self.host.gpu.copy_engines?, Cause::CopyEngineQueue))
        };
        match stage {
            Stage::NetworkConfig { mover: Mover::Control, .. }
            | Stage::SharedMemory(_)
            | Stage::Tree(_)
            | Stage::Pause => None,
            Stage::NetworkConfig { from, .. } => {
                self.host.nic.engines.map(|engines| (self.nic(from).0, engines, Cause::EngineQueue))
            }
            Stage::Copy { node, gpu, direction, .. } => copies(node, gpu, direction),
            Stage::Peer { node, from, .. } => copies(node, from, Direction::ToHost),
            Stage::Kernel { node, gpu } => Some((of_gpu(node, gpu, 2), 1, Cause::GpuQueue)),
        }
    }

    #[inline]
    fn ready(&mut self, key: u32) -> Result<()> {
        match self.pool_of(self.legs[key].stage) {
            Some((pool, size, _)) if !self.engines.take(pool, size, key) => Ok(()),
            _ => self.start_up(key),
        }
    }

    fn release(&mut self, pool: u32) -> Result<()> {
        let Some(key) = self.engines.release(pool) else { return Ok(()) };
        let cause = if L::KEPT { self.engine_causes[&pool] } else { Cause::EngineQueue };
        self.legs[key].stamp.spend_until(cause, self.now);
        self.start_up(key)
    }

    /// The time at which a NIC's message rate lets it send (0) or receive (1) its next message.
    #[inline]
    fn message_slot(&mut self, end: End, direction: usize) -> Time {
        let Some(interval) = self.message_interval else { return self.now };
        let nic = self.nic(end);
        let next = &mut self.next_message[direction][nic.index()];
        let slot = self.now.max(Time(*next));
        *next = (slot + interval).0;
        slot
    }

    /// Spends what comes before the first byte moves.
    fn start_up(&mut self, key: u32) -> Result<()> {
        let (Leg { stage, bytes, .. }, gpu) = (&self.legs[key], &self.host.gpu);
        let (cause, delay) = match *stage {
            Stage::NetworkConfig { from, .. } => {
                (Cause::MessageRateQueue, self.message_slot(from, 0) - self.now)
            }
            Stage::Copy { gpu: number, direction, pinned, .. } => {
                let (copy, way) =
                    ([&gpu.to_gpu, &gpu.to_host][direction as usize], self.layout.copy(number, direction));
                // The slower of the driver's copy and the DMA sets the rate; the other adds one chunk.
                let faster = Rate(copy.pageable_rate.0.max(way.cap.0.0));
                let (latency, chunk) = match pinned {
                    true => (copy.latency, Time::ZERO),
                    false => (
                        copy.pageable_latency.unwrap_or(copy.latency),
                        faster.time_for(copy.pageable_chunk.0.min(*bytes)),
                    ),
                };
                let causes = match !pinned && copy.pageable_latency.is_some() {
                    _ if chunk > latency => [Cause::PageableToGpuRate, Cause::PageableToHostRate],
                    true => [Cause::PageableToGpuLatency, Cause::PageableToHostLatency],
                    false => [Cause::ToGpuLatency, Cause::ToHostLatency],
                };
                (causes[direction as usize], latency + chunk)
            }
            Stage::Peer { .. } => (Cause::GpuPeerLatency, gpu.peer.latency),
            Stage::Kernel { .. } => (Cause::Compute, Time(*bytes)),
            Stage::SharedMemory(_) | Stage::Tree(_) | Stage::Pause => return self.begin(key),
        };
        if delay == Time::ZERO {
            return self.begin(key);
        }
        self.legs[key].stamp.spend(cause, delay);
        if L::KEPT {
            self.uncontended[key as usize].start_up = delay;
        }
        self.queue.push(self.now + delay, Event::Begin(key));
        Ok(())
    }

    #[inline]
    pub(super) fn notice(&mut self, notice: TransferEvent) -> Result<Option<E>> {
        match notice {
            TransferEvent::Left(id) => self.leave(id.0),
            TransferEvent::Arrives(id, time) => {
                self.fly(id.0, time);
                Ok(None)
            }
        }
    }

    fn leave(&mut self, key: u32) -> Result<Option<E>> {
        if L::KEPT {
            self.charge_leaving(key);
            if let Stage::NetworkConfig { from, .. } = self.legs[key].stage {
                self.rounds.reach(from.node, self.uncontended[key as usize].round);
            }
        }
        let leg = &mut self.legs[key];
        leg.stamp.spend_until(Cause::LinkQueue, self.now);
        let (stage, then) = (leg.stage, leg.then);
        if !matches!(then, Then::Tell { left: None, .. }) {
            self.stamp = leg.stamp;
        }
        if let Some((pool, ..)) = self.pool_of(stage) {
            match stage {
                Stage::NetworkConfig { .. } if self.host.nic.gap > Time::ZERO => {
                    self.queue.push(self.now + self.host.nic.gap, Event::Rested(pool));
                }
                _ => self.release(pool)?,
            }
        }
        let then = if let Then::Stripe(key) = then { self.stripe_left(key) } else { Some(then) };
        match then {
            Some(Then::Tell { left, .. }) => Ok(left),
            Some(Then::Journey { key, stage }) => self.chunk_left(key, stage.into()),
            Some(Then::Stripe(_)) | None => Ok(None),
        }
    }

    /// Spends the flight. The pure delays of both nodes are charged here too, which saves events.
    pub(super) fn fly(&mut self, key: u32, arrival: Time) {
        if L::KEPT {
            self.charge_flight(key, arrival);
        }
        let (host, Leg { stage, stamp, draw, .. }) = (self.host, &mut self.legs[key]);
        stamp.spend_until(Cause::LinkQueue, arrival);
        let mut event = Event::Done(key);
        match *stage {
            Stage::NetworkConfig { mover, .. } => {
                stamp.spend(Cause::NicLatency, host.nic.latency + host.nic.latency);
                stamp.spend(Cause::PcieLatency, host.pcie.latency + host.pcie.latency);
                if mover == Mover::Dma {
                    stamp.spend(Cause::DmaLatency, host.nic.dma_latency);
                }
                if host.noise.latency.mean > Time::ZERO {
                    stamp.spend(Cause::Jitter, host.noise.latency.draw(*draw));
                }
                if host.nic.message_rate.is_some() {
                    event = Event::Lands(key);
                }
            }
            Stage::SharedMemory(_) => stamp.spend(Cause::SharedLatency, host.node.shared_memory.latency),
            _ => {}
        }
        self.queue.push(stamp.time, event);
    }

    fn land(&mut self, key: u32) -> Result<Option<E>> {
        if let Stage::NetworkConfig { to, .. } = self.legs[key].stage {
            let slot = self.message_slot(to, 1);
            if slot > self.now {
                self.legs[key].stamp.spend_until(Cause::MessageRateQueue, slot);
                self.queue.push(slot, Event::Done(key));
                return Ok(None);
            }
        }
        self.done(key)
    }

    fn done(&mut self, key: u32) -> Result<Option<E>> {
        let leg = self.legs.release(key);
        self.stamp = leg.stamp;
        let (stage, then) = (leg.stage, leg.then);
        if let (true, Stage::NetworkConfig { to, .. }) = (L::KEPT, stage) {
            self.rounds.reach(to.node, self.uncontended[key as usize].round);
        }
        let then = if let Then::Stripe(key) = then { self.stripe_arrived(key) } else { Some(then) };
        match then {
            Some(Then::Tell { arrived, .. }) => Ok(Some(arrived)),
            Some(Then::Journey { key, stage }) => self.chunk_arrived(key, stage.into()),
            Some(Then::Stripe(_)) | None => Ok(None),
        }
    }
}
