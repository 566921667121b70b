//! Where each rank's data lives, and the copies that *stage* GPU data through host memory around an
//! MPI call. Such a copy is put into the rank's program as one more operation.

use super::hardware::Hardware;
use super::requests::RequestKind;
use crate::cause::Breakdown;
use crate::collective::Kind;
use crate::program::{Buffer, Direction, Op, Program};
use crate::setup::Setup;
use crate::slots::grow_to;
use crate::spec::{GpuAware, ReduceOn};
use crate::{Rank, Result};

pub struct GpuStaging<'a> {
    spec: &'a GpuAware,
    /// By rank; empty if all data is on the host.
    buffers: Vec<Buffer>,
    /// By rank: an operation that runs before its program is asked again.
    inserted: Vec<Option<Box<Op>>>,
}

fn copy(direction: Direction, bytes: u64) -> Op {
    Op::GpuCopy { direction, bytes, pinned: true, gpu: None, request: None }
}

impl<'a> GpuStaging<'a> {
    pub fn new(
        setup: &Setup<'a>,
        program: &dyn Program,
        hardware: &Hardware<impl Breakdown>,
    ) -> Result<Self> {
        let buffer = |rank| setup.buffer.unwrap_or_else(|| program.buffer(rank));
        let all_on_host = hardware.cpus.ranks().all(|rank| buffer(rank) == Buffer::Host);
        let buffers: Vec<_> =
            if all_on_host { Vec::new() } else { hardware.cpus.ranks().map(buffer).collect() };
        for (rank, buffer) in hardware.cpus.ranks().zip(&buffers) {
            if matches!(buffer, Buffer::Device | Buffer::Staged) {
                hardware.nodes.gpu(rank, None)?;
            }
        }
        Ok(GpuStaging { spec: &setup.host.mpi.gpu, buffers, inserted: Vec::new() })
    }

    pub fn buffer(&self, rank: Rank) -> Buffer {
        self.buffers.get(rank.index()).copied().unwrap_or_default()
    }

    /// Whether a collective of `rank` runs on the host, between copies from and to its GPU.
    #[inline]
    pub fn stages(&self, rank: Rank, kind: Kind) -> bool {
        match self.buffer(rank) {
            Buffer::Staged => true,
            Buffer::Device => {
                self.spec.stage_collectives || (kind.reduces() && self.spec.reduce_on == ReduceOn::Host)
            }
            Buffer::Host | Buffer::Pinned | Buffer::Pageable => false,
        }
    }

    /// Takes the operation that `rank` has to run before its program is asked again.
    pub fn take_inserted(&mut self, rank: Rank) -> Option<Box<Op>> {
        self.inserted.get_mut(rank.index())?.take()
    }

    /// Replaces `op` by a copy of `bytes` to the host, and has `op` run after that.
    #[inline]
    pub fn copy_out_before(&mut self, rank: Rank, op: &mut Op, bytes: u64) {
        if bytes > 0 {
            self.insert(rank, std::mem::replace(op, copy(Direction::ToHost, bytes)));
        }
    }

    /// Has `rank` copy to its GPU whatever a request that it has claimed left on the host.
    #[inline]
    pub fn copy_back(&mut self, rank: Rank, request: &RequestKind) {
        let bytes = match *request {
            RequestKind::Received { bytes, .. } if self.buffer(rank) == Buffer::Staged => bytes,
            RequestKind::Collective { result, .. } => result,
            _ => 0,
        };
        if bytes > 0 {
            self.insert(rank, copy(Direction::ToGpu, bytes));
        }
    }

    fn insert(&mut self, rank: Rank, op: Op) {
        *grow_to(&mut self.inserted, rank.index()) = Some(Box::new(op));
    }
}
