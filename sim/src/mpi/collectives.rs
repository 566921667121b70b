//! Running collectives step by step. Each rank's part of a call is a task beside its program, so a
//! nonblocking collective is the same as a blocking one without the wait.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::calls::{Call, Communicator};
use super::fifos::Fifos;
use super::protocol::{Envelope, Party, Side};
use super::requests::What;
use super::{Activity, Chore, Engine};
use crate::cause::{Cause, Ledger};
use crate::collective::{Collective, Kind, Plan, Step};
use crate::node::Flow;
use crate::prefetch::BATCH;
use crate::program::{Buffer, SendMode};
use crate::slots::Slots;

use crate::spec::ReduceOn;
use crate::usage::Feature;
use crate::{CommId, Rank, RequestId, Result};

/// One rank's part of a call.
pub struct Task {
    pub position: u32,
    pub call: u32,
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
    /// Whether it has an [`Extra`].
    has_extra: bool,
}

/// What a task has unless it blocks and has the arguments of its call.
struct Extra {
    arguments: Collective,
    request: Option<u32>,
}

#[derive(Default)]
pub struct Collectives {
    pub communicators: FxHashMap<CommId, Communicator>,
    pub calls: Slots<Call>,
    /// Messages and receiving tasks, by destination and then by call and source.
    /// With no wildcards, matching depends only on the order in which each side issues.
    pub unmatched: Fifos<(u32, Rank)>,
    /// By task.
    extras: FxHashMap<u32, Extra>,
    pub trees: FxHashMap<(CommId, u32, Flow), u32>,
    /// Sends that have yet to look for their receive, each with its call. They do so in batches,
    /// once the destinations' lists have been fetched, and at the latest when one arrives.
    unmet: Vec<(u32, u32)>,
    step: Option<Box<Step>>,
}

impl Collectives {
    #[inline]
    pub fn rank(&self, task: &Task) -> Rank {
        self.calls[task.call].member(task.position)
    }

    #[inline]
    pub fn arguments(&self, key: u32, task: &Task) -> &Collective {
        if task.has_extra { &self.extras[&key].arguments } else { &self.calls[task.call].arguments }
    }
}

impl Task {
    fn must_wait(&self) -> bool {
        self.open[0].max(self.open[1]) > self.window
    }
}

impl<L: Ledger> Engine<'_, L> {
    /// Whether a collective of `rank` runs on the host between copies from and to its GPU.
    pub(super) fn stages(&self, rank: Rank, kind: Kind) -> bool {
        let gpu = &self.host.mpi.gpu;
        let by_library = gpu.stage_collectives || (kind.reduces() && gpu.reduce_on == ReduceOn::Host);
        self.is_staged(rank) || (by_library && self.buffer(rank) == Buffer::Device)
    }

    pub(super) fn enter_collective(
        &mut self,
        rank: Rank,
        arguments: &Collective,
        number: Option<RequestId>,
    ) -> Result<()> {
        let (size, position) = self.position(rank, arguments.comm)?;
        if arguments.root >= size {
            return Err(self.fault(
                rank,
                format!("names root {}, but its communicator has {size} members", arguments.root),
            ));
        }
        let call = self.join(rank, position, arguments, number.is_none())?;
        let device = self.buffer(rank) == Buffer::Device && arguments.kind != Kind::Barrier;
        if device {
            self.nodes.usage.note(Feature::GpuCollective, true);
            self.work(rank, Cause::GpuCollectiveOverhead, self.host.mpi.gpu.collective_overhead);
        }
        let staged = self.stages(rank, arguments.kind);
        let shared = &self.collectives.calls[call];
        let (in_hardware, first) = (shared.plan == Plan::Hardware, &shared.arguments);
        let counts = |arguments: &Collective| arguments.counts.as_ref().map(Arc::as_ptr);
        let has_own_arguments =
            arguments.has_own_sizes() && (first.bytes, counts(first)) != (arguments.bytes, counts(arguments));
        // Datatypes may differ, but all members must cut the data alike.
        let element = first.element;
        // A staged result has to go back to the GPU, which a request sees to.
        let result = if staged { arguments.buffers(size, position).1 } else { 0 };
        let has_request = number.is_some() || result > 0;
        let task = self.tasks.insert(Task {
            position,
            call,
            has_extra: has_own_arguments || has_request,
            cursor: 0,
            open: [0; 2],
            window: 0,
            reduce: 0,
            on_gpu: device && !staged,
            busy: false,
            last_step_issued: false,
        });
        let request =
            has_request.then(|| self.request(rank, What::Collective { task, result }, number)).transpose()?;
        if has_own_arguments || has_request {
            let arguments = Collective { element, ..arguments.clone() };
            self.collectives.extras.insert(task, Extra { arguments, request });
        }
        if !has_request {
            self.ranks[rank.index()].activity = Activity::Collective(task);
        }
        if in_hardware { self.enter_offloaded(task) } else { self.advance(task) }
    }

    /// One of a task's sends or receives is complete.
    #[inline]
    pub(super) fn close_one(&mut self, key: u32, side: Side) -> Result<()> {
        let task = &mut self.tasks[key];
        task.open[side as usize] -= 1;
        if task.busy || task.must_wait() {
            return Ok(());
        }
        let rank = self.collectives.rank(task);
        if self.can_progress(rank) {
            return self.advance(key);
        }
        self.tasks[key].busy = true;
        self.defer(rank, Chore::Advance(key))
    }

    /// Runs steps until one has to wait.
    pub(super) fn advance(&mut self, key: u32) -> Result<()> {
        let mut step = self.collectives.step.take().unwrap_or_default();
        self.tasks[key].busy = true;
        loop {
            let task = &mut self.tasks[key];
            if task.must_wait() {
                task.busy = false;
                break;
            }
            if task.last_step_issued {
                self.leave(key);
                break;
            }
            let (rank, on_gpu, reduce) =
                (self.collectives.rank(task), task.on_gpu, std::mem::take(&mut task.reduce));
            let cursor = self.next_step(key, &mut step);
            let (task, more) = (&mut self.tasks[key], cursor.is_some());
            task.cursor = cursor.unwrap_or_default();
            (task.last_step_issued, task.window, task.reduce) =
                (!more, if more { step.open } else { 0 }, step.reduce);
            self.work_on_data(rank, on_gpu, reduce, if more { step.copy } else { 0 });
            if more {
                self.issue(key, &step)?;
            }
        }
        self.collectives.step = Some(step);
        Ok(())
    }

    /// Works out a task's next step, and returns the cursor after it; nothing after the last.
    #[inline]
    fn next_step(&self, key: u32, step: &mut Step) -> Option<u64> {
        let task = &self.tasks[key];
        let (call, mut cursor) = (&self.collectives.calls[task.call], task.cursor);
        let (Plan::Steps(plan), size) = (call.plan, call.members.len() as u32) else { return None };
        step.recvs.clear();
        step.sends.clear();
        (step.copy, step.open, step.reduce, step.derived_type) = (0, 0, 0, false);
        let arguments = self.collectives.arguments(key, task);
        self.algorithms.step(plan, arguments, size, task.position, &mut cursor, step).then_some(cursor)
    }

    #[inline]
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
        let task = &mut self.tasks[key];
        let (rank, call, on_gpu, mpi) = (self.collectives.rank(task), task.call, task.on_gpu, &self.host.mpi);
        task.open[Side::Send as usize] += step.sends.len() as u32;
        task.open[Side::Receive as usize] += step.recvs.len() as u32;
        if step.recvs.len() + step.sends.len() > 0 {
            self.work(rank, Cause::StepOverhead, mpi.step_overhead);
        }
        if step.derived_type {
            self.work(rank, Cause::DatatypeOverhead, mpi.datatype_overhead);
        }
        let member = |engine: &Self, position: u32| engine.collectives.calls[call].member(position);
        for &peer in &step.recvs {
            let from = member(self, peer);
            if let Some(message) = self.collectives.unmatched.meet(rank, (call, from), Side::Receive, key) {
                self.bind(message, Party::Task(key))?;
            }
        }
        for &(peer, bytes) in &step.sends {
            let to = member(self, peer);
            let message = self.message(
                Envelope { from: rank, to, tag: 0, comm: CommId::WORLD, bytes },
                Party::Task(key),
                SendMode::Standard,
                on_gpu,
            );
            if self.collectives.unmet.len() == BATCH.start {
                self.meet_receives();
            }
            self.collectives.unmatched.fetch_home(to);
            self.collectives.unmet.push((call, message));
            self.send(message)?;
            self.tick()?;
            self.work(rank, Cause::IssueOverhead, mpi.issue_overhead);
        }
        Ok(())
    }

    /// Lets the sends that have been put off look for their receives.
    pub(super) fn meet_receives(&mut self) {
        for index in 0..self.collectives.unmet.len() {
            let (call, key) = self.collectives.unmet[index];
            let message = &mut self.messages[key];
            let Envelope { from, to, .. } = message.envelope;
            message.presented = true;
            message.receiver =
                self.collectives.unmatched.meet(to, (call, from), Side::Send, key).map(Party::Task);
        }
        self.collectives.unmet.clear();
    }

    /// Ends a rank's part of a call.
    pub(super) fn leave(&mut self, key: u32) {
        let task = self.tasks.release(key);
        let (rank, call) = (self.collectives.rank(task), task.call);
        let extra = if task.has_extra { self.collectives.extras.remove(&key) } else { None };
        let shared = &mut self.collectives.calls[call];
        shared.finished += 1;
        if shared.finished as usize == shared.members.len() {
            self.collectives.calls.release(call);
            self.offloaded.remove(&call);
        }
        match extra.and_then(|extra| extra.request) {
            Some(request) => self.complete(request),
            None => self.wake(rank),
        }
    }
}
