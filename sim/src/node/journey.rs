//! The legs of a message: one for most, several when it is pipelined through host memory.

use super::Nodes;
use super::leg::{Mover, Stage, Then};
use super::seats::Seat;
use crate::cause::{Cause, Ledger, Stamp};
use crate::program::Direction;
use crate::random::mix;
use crate::spec::RailPolicy;
use crate::{Error, NicId, Rank, Rate, Result, Time};

/// What a message carries, and from which memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cargo {
    /// No data: part of a protocol.
    Control,
    /// Host memory that the CPU has already written to the NIC.
    Inline,
    Host,
    /// GPU memory, read by the NIC or the other GPU.
    Direct,
    /// GPU memory, by way of host memory.
    Pipelined,
}

/// A message for the nodes to move, with the events that MPI wants back.
#[derive(Clone, Copy)]
pub struct Delivery<E> {
    pub from: Rank,
    pub to: Rank,
    pub bytes: u64,
    /// How many its sender has sent before, which keys its random choices.
    pub number: u32,
    pub cargo: Cargo,
    pub left: Option<E>,
    pub arrived: E,
}

/// The stage of a pipelined message that goes from one host's memory to the other's.
const MIDDLE: usize = 1;

/// A message in chunks, each of which passes every stage in order.
pub struct Journey<E> {
    stages: [Passage; 3],
    bytes: u64,
    chunk: u64,
    /// Whether each chunk is spread over all NICs.
    striped: bool,
    draw: u64,
    left: Option<E>,
    arrived: E,
}

/// How many chunks have got how far in one stage.
#[derive(Clone, Copy)]
struct Passage {
    stage: Stage,
    started: u64,
    left: u64,
    arrived: u64,
}

impl<E> Journey<E> {
    fn chunks(&self) -> u64 {
        self.bytes.div_ceil(self.chunk)
    }
}

impl<E: Copy, L: Ledger> Nodes<'_, E, L> {
    /// Sends a message, from `start` on.
    #[inline(always)]
    pub fn send(&mut self, delivery: Delivery<E>, start: &Stamp<L>) -> Result<()> {
        let Delivery { from, to, bytes, number, cargo, left, arrived } = delivery;
        let (source, target, draw) = (self.seats.of(from), self.seats.of(to), self.draw(from, number));
        let (nic, mut striped) = (&self.host.nic, false);
        let (mut start, mut fetched) = (start, None);
        let middle = if source.node != target.node {
            let mover = match cargo {
                Cargo::Control => Mover::Control,
                Cargo::Inline => Mover::Inline,
                _ if nic.cpu_driven => Mover::Cpu,
                _ => Mover::Dma,
            };
            if mover == Mover::Dma {
                let later = fetched.insert(*start);
                later.spend(Cause::DmaFetch, nic.dma_rate.time_for(bytes.min(nic.dma_chunk.0)));
                start = later;
            }
            let mut ends = (source.end(cargo == Cargo::Direct), target.end(cargo == Cargo::Direct));
            if self.seats.most_nics > 1 {
                let rails = self.rails(source.node);
                let turn =
                    if nic.rail_policy == RailPolicy::RoundRobin { number % u32::from(rails) } else { 0 };
                ends = self.on_rail(ends.0, ends.1, turn as u8);
                striped = nic.rail_policy == RailPolicy::Stripe && bytes > nic.stripe_above.0 && rails > 1;
                let is_chosen =
                    striped || nic.rail_policy == RailPolicy::RoundRobin || !nic.binding.is_empty();
                if !is_chosen && self.setup.network.fabric.joints() > 0 {
                    ends = self.on_own_cable(ends.0, ends.1);
                }
            }
            Stage::NetworkConfig { from: ends.0, to: ends.1, mover }
        } else if cargo == Cargo::Direct {
            Stage::Peer { node: source.node, from: source.gpu, to: target.gpu }
        } else {
            Stage::SharedMemory(source.node)
        };
        if cargo != Cargo::Pipelined && !striped {
            return self.launch(middle, bytes, draw, start, Then::Tell { left, arrived });
        }
        self.stamp = *start;
        if cargo == Cargo::Pipelined {
            self.set_out(delivery, middle, striped)
        } else {
            self.launch_striped(middle, bytes, draw, Then::Tell { left, arrived })
        }
    }

    /// The bits for the random choices of a rank's message.
    #[inline]
    pub(super) fn draw(&self, from: Rank, number: u32) -> u64 {
        mix(self.setup.seed, u64::from(from.0) << 32 | u64::from(number))
    }

    /// Starts a message that goes in chunks, at `self.stamp`.
    #[inline(never)]
    fn set_out(&mut self, delivery: Delivery<E>, middle: Stage, striped: bool) -> Result<()> {
        let Delivery { from, to, bytes, number, left, arrived, .. } = delivery;
        let (source, target, draw) = (self.seats.of(from), self.seats.of(to), self.draw(from, number));
        let copy =
            |seat: Seat, direction| Stage::Copy { node: seat.node, gpu: seat.gpu, direction, pinned: true };
        let stages = [copy(source, Direction::ToHost), middle, copy(target, Direction::ToGpu)]
            .map(|stage| Passage { stage, started: 0, left: 0, arrived: 0 });
        let chunk = self.host.mpi.gpu.chunk.0;
        let key = self.journeys.insert(Journey { stages, bytes, chunk, striped, draw, left, arrived });
        self.feed(key, 0)
    }

    /// Copies between host memory and a GPU of the rank's node.
    pub fn copy(
        &mut self,
        rank: Rank,
        gpu: Option<u32>,
        how: (Direction, bool),
        bytes: u64,
        start: &Stamp<L>,
        done: E,
    ) -> Result<()> {
        let (node, gpu) = (self.seats.node(rank), self.gpu(rank, gpu)?);
        let stage = Stage::Copy { node, gpu, direction: how.0, pinned: how.1 };
        self.launch(stage, bytes, 0, start, Then::Tell { left: None, arrived: done })
    }

    /// Runs a kernel, once the GPU is free.
    pub fn kernel(
        &mut self,
        rank: Rank,
        gpu: Option<u32>,
        time: Time,
        start: &Stamp<L>,
        done: E,
    ) -> Result<()> {
        let stage = Stage::Kernel { node: self.seats.node(rank), gpu: self.gpu(rank, gpu)? };
        self.launch(stage, time.0, 0, start, Then::Tell { left: None, arrived: done })
    }

    /// Sets off `event` at `end`, with that as its stamp.
    pub fn pass(&mut self, end: &Stamp<L>, event: E) -> Result<()> {
        self.launch(Stage::Pause, 0, 0, end, Then::Tell { left: None, arrived: event })
    }

    /// The GPU that is asked for, or else the rank's own.
    pub fn gpu(&self, rank: Rank, gpu: Option<u32>) -> Result<u8> {
        let (gpu, count) = (gpu.unwrap_or(self.seats.of(rank).gpu.into()), self.host.gpu.count);
        if gpu >= count {
            let problem = format!("the workload uses GPU {gpu} of a node, but a node has {count} GPUs");
            return Err(Error::key(
                "machine.gpu.count",
                format!("{problem}; set it to at least {}", gpu + 1),
            ));
        }
        Ok(gpu as u8)
    }

    /// How fast the CPU of `rank` can feed or drain an adapter that has no DMA.
    pub fn pio_rate(&self, rank: Rank) -> Rate {
        let (seat, fabric) = (self.seats.of(rank), self.setup.network.fabric);
        let nic = NicId(fabric.nics_of(seat.node).start + u32::from(seat.rail));
        self.host.nic.pio_rate.min(fabric.link(fabric.injection(nic)).bandwidth)
    }

    /// Starts a stage's next chunk at `self.stamp`, if that has come and the one before it has left.
    fn feed(&mut self, key: u32, index: usize) -> Result<()> {
        let journey = &mut self.journeys[key];
        let available = if index == 0 { journey.chunks() } else { journey.stages[index - 1].arrived };
        let Passage { stage, started: number, left, .. } = journey.stages[index];
        if number == available || number > left {
            return Ok(());
        }
        journey.stages[index].started += 1;
        let (bytes, draw) =
            (journey.chunk.min(journey.bytes - number * journey.chunk), mix(journey.draw, number));
        let (then, start) = (Then::Journey { key, stage: index as u8 }, self.stamp);
        if journey.striped {
            self.launch_striped(stage, bytes, draw, then)
        } else {
            self.launch(stage, bytes, draw, &start, then)
        }
    }

    pub(super) fn chunk_left(&mut self, key: u32, index: usize) -> Result<Option<E>> {
        let journey = &mut self.journeys[key];
        journey.stages[index].left += 1;
        let left = journey.left.filter(|_| index == MIDDLE && journey.stages[index].left == journey.chunks());
        self.feed(key, index)?;
        Ok(left)
    }

    pub(super) fn chunk_arrived(&mut self, key: u32, index: usize) -> Result<Option<E>> {
        let journey = &mut self.journeys[key];
        journey.stages[index].arrived += 1;
        if index + 1 < journey.stages.len() {
            self.feed(key, index + 1)?;
        } else if journey.stages[index].arrived == journey.chunks() {
            return Ok(Some(self.journeys.release(key).arrived));
        }
        Ok(None)
    }
}
