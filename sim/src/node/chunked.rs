//! A message between GPUs that is pipelined through host memory.
//!
//! Each chunk passes three stages: from the GPU to its host, from there to the other host, and on to
//! the other GPU. A stage takes one chunk at a time, so the three overlap.

use super::gpu::{GpuId, GpuWork};
use super::stage::{Callbacks, ChunkedId, StageKind, StageOwner, TransferStage};
use super::stages::Milestone;
use crate::cause::Clock;
use crate::program::Direction;
use crate::random::mix;

/// The stage from one host's memory to the other's, and the last one.
const BETWEEN_HOSTS: u8 = 1;
const TO_GPU: u8 = 2;

/// A chunk of a transfer, in one of the three stages.
#[derive(Clone, Copy)]
pub struct Chunk {
    pub transfer: ChunkedId,
    pub stage: u8,
}

pub struct ChunkedTransfer<E> {
    stages: [PipelineStage; 3],
    bytes: u64,
    chunk_bytes: u64,
    is_striped: bool,
    draw: u64,
    callbacks: Callbacks<E>,
}

/// How many chunks have started, left and arrived in one stage.
struct PipelineStage {
    kind: StageKind,
    started: u64,
    left: u64,
    arrived: u64,
}

impl<E: Copy> ChunkedTransfer<E> {
    /// `whole` is the message as it would go from host to host in one piece.
    pub fn new<B>(
        [from, to]: [GpuId; 2],
        whole: &TransferStage<E, B>,
        chunk_bytes: u64,
        is_striped: bool,
        callbacks: Callbacks<E>,
    ) -> Self {
        let copy = |gpu, direction| StageKind::Gpu(GpuWork::HostCopy { gpu, direction, pinned: true });
        let stages = [copy(from, Direction::ToHost), whole.kind, copy(to, Direction::ToGpu)]
            .map(|kind| PipelineStage { kind, started: 0, left: 0, arrived: 0 });
        ChunkedTransfer { stages, bytes: whole.bytes, chunk_bytes, is_striped, draw: whole.draw, callbacks }
    }

    /// Whether each chunk is spread over all NICs.
    pub fn is_striped(&self) -> bool {
        self.is_striped
    }

    fn chunks(&self) -> u64 {
        self.bytes.div_ceil(self.chunk_bytes)
    }

    /// The next chunk for a stage, if that has come out of the stage before and the last one has left.
    pub fn next_stage<B>(&mut self, chunk: Chunk, clock: Clock<B>) -> Option<TransferStage<E, B>> {
        let index = usize::from(chunk.stage);
        let available = if index == 0 { self.chunks() } else { self.stages[index - 1].arrived };
        let PipelineStage { kind, started: number, left, .. } = self.stages[index];
        if number == available || number > left {
            return None;
        }
        self.stages[index].started += 1;
        let bytes = self.chunk_bytes.min(self.bytes - number * self.chunk_bytes);
        Some(TransferStage {
            kind,
            bytes,
            draw: mix(self.draw, number),
            owner: StageOwner::Chunk(chunk),
            clock,
        })
    }

    /// Counts a chunk that has left or arrived in `stage`. Returns the caller's event if the whole
    /// message has now done so, and the stage that may be able to start another chunk.
    pub fn count(&mut self, stage: u8, milestone: Milestone) -> (Option<E>, Option<u8>) {
        let (chunks, counts) = (self.chunks(), &mut self.stages[usize::from(stage)]);
        let (count, decisive, next) = match milestone {
            Milestone::Left => (&mut counts.left, BETWEEN_HOSTS, Some(stage)),
            Milestone::Arrived => (&mut counts.arrived, TO_GPU, (stage < TO_GPU).then_some(stage + 1)),
        };
        *count += 1;
        (self.callbacks.on(milestone).filter(|_| stage == decisive && *count == chunks), next)
    }
}
