//! Running collectives step by step. Each rank's part of a call is a task beside its program, so a
//! nonblocking collective is the same as a blocking one without the wait.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::fifos::Fifos;
use super::protocol::{Envelope, Party, Side};
use super::requests::What;
use super::{Chore, Engine};
use crate::cause::{Cause, Ledger};
use crate::collective::{Collective, Group, Kind, Plan, Step};
use crate::node::Flow;
use crate::program::{Buffer, SendMode};
use crate::spec::ReduceOn;
use crate::{CommId, Rank, RequestId, Result};

pub struct Communicator {
    pub members: Arc<[Rank]>,
    /// Empty if each member's position is its rank.
    position_of: FxHashMap<Rank, u32>,
    /// How many collectives each member has entered.
    entered: Vec<u32>,
    /// The calls that some but not all members have entered, and the number of the first.
    open: VecDeque<u32>,
    first_open: u32,
}

/// One collective, shared by all its members.
pub struct Call {
    pub kind: Kind,
    pub root: u32,
    pub comm: CommId,
    /// The first rank to enter it, whose arguments the others must agree with.
    pub first: Rank,
    bytes: u64,
    plan: Plan,
    pub members: Arc<[Rank]>,
    pub entered: u32,
    finished: u32,
}

/// One rank's part of a call.
pub struct Task {
    pub rank: Rank,
    pub position: u32,
    pub call: u32,
    pub arguments: Collective,
    request: u32,
    cursor: u64,
    /// What is not complete, by [`Side`], and how many of each may be for the next step to start.
    open: [u32; 2],
    window: u32,
    /// What is to be reduced before the next step.
    reduce: u64,
    on_gpu: bool,
    /// A step is being issued, or the task waits among its rank's chores.
    busy: bool,
    last_step_issued: bool,
}

#[derive(Default)]
pub struct Collectives {
    pub communicators: FxHashMap<CommId, Communicator>,
    pub calls: Slab<Call>,
    /// By destination, then by call and source. Only one of the two holds anything for a key.
    /// With no wildcards, matching does not depend on time and happens as each side is issued.
    early_sends: Fifos<(u32, Rank)>,
    pub early_receives: Fifos<(u32, Rank)>,
    pub trees: FxHashMap<(CommId, u32, Flow), u32>,
    step: Step,
}

impl Task {
    fn must_wait(&self) -> bool {
        self.open[0].max(self.open[1]) > self.window
    }
}

impl Communicator {
    /// The members that have not entered the oldest open call.
    pub fn absent(&self) -> impl Iterator<Item = Rank> {
        self.members
            .iter()
            .zip(&self.entered)
            .filter(|(_, entered)| **entered == self.first_open)
            .map(|(rank, _)| *rank)
    }
}

impl<L: Ledger> Engine<'_, L> {
    /// The size of a communicator and the position of `rank` in it.
    #[inline]
    pub(super) fn position(&mut self, rank: Rank, id: CommId) -> Result<(u32, u32)> {
        let ranks = self.ranks.len() as u32;
        let comm = self.collectives.communicators.entry(id).or_insert_with(|| {
            let members =
                if id == CommId::WORLD { (0..ranks).map(Rank).collect() } else { self.program.members(id) };
            let plain = members.iter().map(|rank| rank.0).eq(0..members.len() as u32);
            let position_of =
                if plain { FxHashMap::default() } else { members.iter().copied().zip(0..).collect() };
            Communicator {
                entered: vec![0; members.len()],
                members,
                position_of,
                open: VecDeque::new(),
                first_open: 0,
            }
        });
        let size = comm.members.len() as u32;
        let position =
            if comm.position_of.is_empty() { Some(rank.0) } else { comm.position_of.get(&rank).copied() };
        match position {
            Some(position) if position < size => Ok((size, position)),
            _ => Err(self
                .fault(rank, format!("calls a collective on communicator {id}, of which it is no member"))),
        }
    }

    /// Whether a collective of `rank` runs on the host between copies from and to its GPU.
    pub(super) fn stages(&self, rank: Rank, kind: Kind) -> bool {
        let gpu = &self.host.mpi.gpu;
        let by_library = gpu.stage_collectives || (kind.reduces() && gpu.reduce_on == ReduceOn::Host);
        self.is_staged(rank) || (by_library && self.ranks[rank.index()].buffer == Buffer::Device)
    }

    pub(super) fn enter_collective(
        &mut self,
        rank: Rank,
        arguments: Collective,
        number: Option<RequestId>,
    ) -> Result<()> {
        let (size, position) = self.position(rank, arguments.comm)?;
        if arguments.root >= size {
            return Err(self.fault(
                rank,
                format!("names root {}, but its communicator has {size} members", arguments.root),
            ));
        }
        let call = self.join(rank, position, &arguments)?;
        let device = self.ranks[rank.index()].buffer == Buffer::Device && arguments.kind != Kind::Barrier;
        if device {
            self.work(rank, Cause::GpuLibrary, self.host.mpi.gpu.collective_overhead);
        }
        let staged = self.stages(rank, arguments.kind);
        let (task, result) =
            (self.tasks.vacant_key() as u32, if staged { arguments.buffers(size, position).1 } else { 0 });
        let request = self.request(rank, What::Collective { task, result }, number)?;
        let in_hardware = self.collectives.calls[call as usize].plan == Plan::Hardware;
        self.tasks.insert(Task {
            rank,
            position,
            call,
            arguments,
            request,
            cursor: 0,
            open: [0; 2],
            window: 0,
            reduce: 0,
            on_gpu: device && !staged,
            busy: false,
            last_step_issued: false,
        });
        if in_hardware { self.enter_offloaded(task) } else { self.advance(task) }
    }

    /// The call that is next for `rank` on its communicator, opened if it is the first there.
    fn join(&mut self, rank: Rank, position: u32, arguments: &Collective) -> Result<u32> {
        let Collectives { communicators, calls, .. } = &mut self.collectives;
        let &Collective { kind, comm: id, root, .. } = arguments;
        let comm = communicators.get_mut(&id).expect("`position` has registered it");
        let index = comm.entered[position as usize].wrapping_sub(comm.first_open) as usize;
        comm.entered[position as usize] = comm.entered[position as usize].wrapping_add(1);
        if index == comm.open.len() {
            let plan = self
                .algorithms
                .choose(arguments, Group { members: &comm.members, shape: self.setup.shape })?;
            let members = comm.members.clone();
            comm.open.push_back(calls.insert(Call {
                kind,
                root,
                comm: id,
                first: rank,
                bytes: arguments.bytes,
                plan,
                members,
                entered: 0,
                finished: 0,
            }) as u32);
        }
        let key = comm.open[index];
        let call = &mut calls[key as usize];
        if (call.kind, call.root) != (kind, root) {
            let theirs = format!("rank {} calls {} with root {}", call.first, call.kind.name(), call.root);
            let problem = format!("calls {} with root {root} where {theirs}", kind.name());
            return Err(self.fault(
                rank,
                format!("{problem}; all members must call the same collectives in the same order"),
            ));
        }
        if call.bytes != arguments.bytes
            && !matches!(kind, Kind::Gatherv | Kind::Scatterv)
            && self.outcome.warnings.is_empty()
        {
            let place = self.program.place(rank).map_or(String::new(), |place| format!("{place}: "));
            self.outcome.warnings.push(format!(
"{place}rank {rank} calls {} with {} bytes and rank {} with {}; the sizes should agree, and each sender's own was used",
kind.name(), arguments.bytes, call.first, call.bytes
));
        }
        call.entered += 1;
        if call.entered as usize == comm.members.len() {
            comm.open.pop_front();
            comm.first_open = comm.first_open.wrapping_add(1);
        }
        Ok(key)
    }

    /// One of a task's sends or receives is complete.
    #[inline]
    pub(super) fn close_one(&mut self, key: u32, side: Side) -> Result<()> {
        let task = &mut self.tasks[key as usize];
        task.open[side as usize] -= 1;
        if task.busy || task.must_wait() {
            return Ok(());
        }
        let rank = task.rank;
        if self.can_progress(rank) {
            return self.advance(key);
        }
        self.tasks[key as usize].busy = true;
        self.defer(rank, Chore::Advance(key))
    }

    /// Runs steps until one has to wait.
    pub(super) fn advance(&mut self, key: u32) -> Result<()> {
        let mut step = std::mem::take(&mut self.collectives.step);
        self.tasks[key as usize].busy = true;
        loop {
            let task = &mut self.tasks[key as usize];
            if task.must_wait() {
                task.busy = false;
                break;
            }
            if task.last_step_issued {
                self.leave(key);
                break;
            }
            let (rank, on_gpu, reduce) = (task.rank, task.on_gpu, std::mem::take(&mut task.reduce));
            let call = &self.collectives.calls[task.call as usize];
            let (Plan::Steps(plan), size) = (call.plan, call.members.len() as u32) else { break };
            step.recvs.clear();
            step.sends.clear();
            (step.copy, step.open, step.reduce, step.derived_type) = (0, 0, 0, false);
            let more =
                self.algorithms.step(plan, &task.arguments, size, task.position, &mut task.cursor, &mut step);
            (task.last_step_issued, task.window, task.reduce) =
                (!more, if more { step.open } else { 0 }, step.reduce);
            self.work_on_data(rank, on_gpu, reduce, if more { step.copy } else { 0 });
            if more {
                self.issue(key, &step)?;
            }
        }
        self.collectives.step = step;
        Ok(())
    }

    fn work_on_data(&mut self, rank: Rank, on_gpu: bool, reduce: u64, copy: u64) {
        let (node, gpu) = (&self.host.node, &self.host.gpu);
        for (bytes, by_host, by_gpu) in [
            (reduce, (Cause::Reduction, node.reduce_rate), (Cause::GpuReduction, gpu.reduce_rate)),
            (copy, (Cause::LocalCopy, node.copy_rate), (Cause::GpuCopy, gpu.copy_rate)),
        ] {
            if bytes > 0 {
                if on_gpu {
                    self.work(rank, Cause::Launch, gpu.launch_latency);
                }
                let (cause, rate) = if on_gpu { by_gpu } else { by_host };
                self.work(rank, cause, rate.time_for(bytes));
            }
        }
    }

    fn issue(&mut self, key: u32, step: &Step) -> Result<()> {
        let task = &mut self.tasks[key as usize];
        let (rank, call, comm, on_gpu, mpi) =
            (task.rank, task.call, task.arguments.comm, task.on_gpu, &self.host.mpi);
        task.open[Side::Send as usize] += step.sends.len() as u32;
        task.open[Side::Receive as usize] += step.recvs.len() as u32;
        if step.recvs.len() + step.sends.len() > 0 {
            self.work(rank, Cause::StepOverhead, mpi.step_overhead);
        }
        if step.derived_type {
            self.work(rank, Cause::DatatypeOverhead, mpi.datatype_overhead);
        }
        let member =
            |engine: &Self, position: u32| engine.collectives.calls[call as usize].members[position as usize];
        for &peer in &step.recvs {
            let from = member(self, peer);
            match self.collectives.early_sends.pop(rank, (call, from)) {
                Some(message) => self.bind(message, Party::Task(key))?,
                None => self.collectives.early_receives.push(rank, (call, from), key),
            }
        }
        for &(peer, bytes) in &step.sends {
            let to = member(self, peer);
            let message = self.message(
                Envelope { from: rank, to, tag: 0, comm, bytes },
                Party::Task(key),
                SendMode::Standard,
                on_gpu,
            );
            match self.collectives.early_receives.pop(to, (call, rank)) {
                Some(task) => self.bind(message, Party::Task(task))?,
                None => self.collectives.early_sends.push(to, (call, rank), message),
            }
            self.send(message)?;
            self.tick()?;
            self.work(rank, Cause::IssueOverhead, mpi.issue_overhead);
        }
        Ok(())
    }

    /// Ends a rank's part of a call.
    pub(super) fn leave(&mut self, key: u32) {
        let Task { call, request, .. } = self.tasks.remove(key as usize);
        let shared = &mut self.collectives.calls[call as usize];
        shared.finished += 1;
        if shared.finished as usize == shared.members.len() {
            self.collectives.calls.remove(call as usize);
            self.offloaded.remove(&call);
        }
        self.complete(request);
    }
}
