//! The legs of a message: one for most, several when it is striped over NICs or pipelined through
//! host memory.

use smallvec::{SmallVec, smallvec};

use super::Nodes;
use super::leg::{End, Mover, Stage, Then};
use super::seats::Seat;
use crate::cause::{Cause, Ledger, Stamp};
use crate::program::Direction;
use crate::random::mix;
use crate::routing::Draw;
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

/// A message in chunks, each of which passes every stage in order.
pub struct Journey<E> {
    stages: SmallVec<[Passage; 3]>,
    /// The stage whose last chunk leaves the source.
    leaving: usize,
    bytes: u64,
    chunk: u64,
    /// The NICs that its chunks take in turn.
    rails: u8,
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
        let (nic, mut rails) = (&self.host.nic, 1);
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
            let on_gpu = cargo == Cargo::Direct;
            let wire = Stage::Wire { from: source.end(on_gpu), to: target.end(on_gpu), mover };
            match nic.rail_policy {
                _ if self.seats.most_nics == 1 => wire,
                RailPolicy::RoundRobin => self.on_rail(wire, (number % u32::from(self.rails(source))) as u8),
                policy => {
                    rails = if policy == RailPolicy::Stripe && bytes > nic.stripe_above.0 {
                        self.rails(source)
                    } else {
                        1
                    };
                    self.on_rail(wire, 0)
                }
            }
        } else if cargo == Cargo::Direct {
            Stage::Peer { node: source.node, from: source.gpu, to: target.gpu }
        } else {
            Stage::SharedMemory(source.node)
        };
        if cargo != Cargo::Pipelined && rails == 1 {
            return self.launch(middle, bytes, draw, start, Then::Tell { left, arrived });
        }
        self.stamp = *start;
        self.set_out(delivery, middle, rails)
    }

    /// The bits for the random choices of a rank's message.
    #[inline]
    pub(super) fn draw(&self, from: Rank, number: u32) -> u64 {
        mix(self.setup.seed, u64::from(from.0) << 32 | u64::from(number))
    }

    /// Starts a message that goes in chunks, at `self.stamp`.
    #[inline(never)]
    fn set_out(&mut self, delivery: Delivery<E>, middle: Stage, rails: u8) -> Result<()> {
        let Delivery { from, to, bytes, number, cargo, left, arrived } = delivery;
        let (source, target, draw) = (self.seats.of(from), self.seats.of(to), self.draw(from, number));
        let copy =
            |seat: Seat, direction| Stage::Copy { node: seat.node, gpu: seat.gpu, direction, pinned: true };
        let (stages, chunk): (SmallVec<[Stage; 3]>, _) = match cargo {
            Cargo::Pipelined => (
                smallvec![copy(source, Direction::ToHost), middle, copy(target, Direction::ToGpu)],
                self.host.mpi.gpu.chunk.0,
            ),
            _ => (smallvec![middle], bytes.div_ceil(rails.into())),
        };
        let leaving = stages.len() / 2;
        let stages = stages.iter().map(|&stage| Passage { stage, started: 0, left: 0, arrived: 0 }).collect();
        let key = self.journeys.insert(Journey { stages, leaving, bytes, chunk, rails, draw, left, arrived });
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
        let (seat, fabric) = (self.seats.of(rank), self.setup.wire.fabric);
        let nic = NicId(fabric.nics_of(seat.node).start + u32::from(seat.rail));
        self.host.nic.pio_rate.min(fabric.link(fabric.injection(nic)).bandwidth)
    }

    fn rails(&self, seat: Seat) -> u8 {
        self.setup.wire.fabric.nics_of(seat.node).len() as u8
    }

    /// Moves both ends of a wire on by `turn` NICs, and further if the two lie in separate planes.
    fn on_rail(&self, stage: Stage, turn: u8) -> Stage {
        let (Stage::Wire { from, to, mover }, wire) = (stage, &self.setup.wire) else { return stage };
        let (sources, targets) = (wire.fabric.nics_of(from.node), wire.fabric.nics_of(to.node));
        let (out, into) = (sources.len() as u32, targets.len() as u32);
        if out * into == 1 {
            return stage;
        }
        let rails = |pair: u32| {
            let shifted = |end: End, by: u32, count| (u32::from(end.rail) + u32::from(turn) + by) % count;
            (shifted(from, pair / into, out), shifted(to, pair % into, into))
        };
        let joined = |&(a, b): &(u32, u32)| {
            wire.routing
                .start(NicId(sources.start + a), NicId(targets.start + b), Draw::default(), &|_| 0)
                .is_some()
        };
        let (a, b) = (0..out * into).map(rails).find(joined).unwrap_or(rails(0));
        Stage::Wire { from: End { rail: a as u8, ..from }, to: End { rail: b as u8, ..to }, mover }
    }

    /// Starts the chunks that a stage has room for, at `self.stamp`.
    fn feed(&mut self, key: u32, index: usize) -> Result<()> {
        loop {
            let journey = &mut self.journeys[key];
            let available = if index == 0 { journey.chunks() } else { journey.stages[index - 1].arrived };
            let (lanes, passage) =
                (if index == journey.leaving { journey.rails } else { 1 }, &mut journey.stages[index]);
            let number = passage.started;
            if number == available || number - passage.left == u64::from(lanes) {
                return Ok(());
            }
            passage.started += 1;
            let (stage, draw) = (passage.stage, mix(journey.draw, number));
            let bytes = journey.chunk.min(journey.bytes - number * journey.chunk);
            let (stage, start) = (self.on_rail(stage, (number % u64::from(lanes)) as u8), self.stamp);
            self.launch(stage, bytes, draw, &start, Then::Journey { key, stage: index as u8 })?;
        }
    }

    pub(super) fn chunk_left(&mut self, key: u32, index: usize) -> Result<Option<E>> {
        let journey = &mut self.journeys[key];
        journey.stages[index].left += 1;
        let left = journey
            .left
            .filter(|_| index == journey.leaving && journey.stages[index].left == journey.chunks());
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
