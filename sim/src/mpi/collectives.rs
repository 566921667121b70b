//! Running collectives step by step. Each rank's part of a call is a task beside its program, so a
//! nonblocking collective is the same as a blocking one without the wait.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use slab::Slab;

use super::fifos::Fifos;
use super::protocol::{Envelope, Party, Side};
use super::requests::What;
use super::{Activity, Chore, Engine};
use crate::cause::{Cause, Ledger};
use crate::collective::{Collective, Group, Kind, Plan, Step};
use crate::node::Flow;
use crate::program::{Buffer, SendMode};
use crate::read_ahead::BATCH;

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
    /// The first rank to enter it, and its arguments, which the others must agree with.
    pub first: Rank,
    pub arguments: Collective,
    pub plan: Plan,
    pub members: Arc<[Rank]>,
    /// Whether each member's position is its rank.
    in_order: bool,
    pub entered: u32,
    finished: u32,
}

impl Call {
    #[inline]
    pub fn member(&self, position: u32) -> Rank {
        if self.in_order { Rank(position) } else { self.members[position as usize] }
    }
}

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
    pub calls: Slab<Call>,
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
        self.calls[task.call as usize].member(task.position)
    }
    #[inline]
    pub fn arguments(&self, key: u32, task: &Task) -> &Collective {
        if task.has_extra { &self.extras[&key].arguments } else { &self.calls[task.call as usize].arguments }
    }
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
        let call = self.join(rank, position, arguments)?;
        let device = self.buffer(rank) == Buffer::Device && arguments.kind != Kind::Barrier;
        if device {
            self.work(rank, Cause::GpuLibrary, self.host.mpi.gpu.collective_overhead);
        }
        let staged = self.stages(rank, arguments.kind);
        let shared = &self.collectives.calls[call as usize];
        let (in_hardware, first) = (shared.plan == Plan::Hardware, &shared.arguments);
        let counts = |arguments: &Collective| arguments.counts.as_ref().map(Arc::as_ptr);
        let has_own_arguments = (first.bytes, first.element, counts(first))
            != (arguments.bytes, arguments.element, counts(arguments));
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
            self.collectives.extras.insert(task, Extra { arguments: arguments.clone(), request });
        }
        if !has_request {
            self.ranks[rank.index()].activity = Activity::Collective(task);
        }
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
                first: rank,
                arguments: arguments.clone(),
                plan,
                members,
                in_order: comm.position_of.is_empty(),
                entered: 0,
                finished: 0,
            }) as u32);
        }
        let key = comm.open[index];
        let call = &mut calls[key as usize];
        let first = &call.arguments;
        if (first.kind, first.root) != (kind, root) {
            let theirs = format!("rank {} calls {} with root {}", call.first, first.kind.name(), first.root);
            let problem = format!("calls {} with root {root} where {theirs}", kind.name());
            return Err(self.fault(
                rank,
                format!("{problem}; all members must call the same collectives in the same order"),
            ));
        }
        if first.bytes != arguments.bytes
            && !matches!(kind, Kind::Gatherv | Kind::Scatterv)
            && self.outcome.warnings.is_empty()
        {
            let place = self.program.place(rank).map_or(String::new(), |place| format!("{place}: "));
            self.outcome.warnings.push(format!(
"{place}rank {rank} calls {} with {} bytes and rank {} with {}; the sizes should agree, and each sender's own was used",
kind.name(), arguments.bytes, call.first, first.bytes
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
        let (call, mut cursor) = (&self.collectives.calls[task.call as usize], task.cursor);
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
        let member = |engine: &Self, position: u32| engine.collectives.calls[call as usize].member(position);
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
        let shared = &mut self.collectives.calls[call as usize];
        shared.finished += 1;
        if shared.finished as usize == shared.members.len() {
            self.collectives.calls.remove(call as usize);
            self.offloaded.remove(&call);
        }
        match extra.and_then(|extra| extra.request) {
            Some(request) => self.complete(request),
            None => self.wake(rank),
        }
    }
}
