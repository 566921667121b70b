//! Running a rank's program, one operation after the other.

use super::protocol::{Envelope, Party};
use super::requests::What;
use super::{Activity, Engine, Event};
use crate::cause::{Cause, Ledger};
use crate::node::{Cargo, Delivery};
use crate::program::{Buffer, Direction, Op, Status};
use crate::simulate::Span;
use crate::usage::Feature;
use crate::{Error, Rank, Result, Time};

impl<L: Ledger> Engine<'_, L> {
    /// Runs operations until one takes time or blocks.
    pub(super) fn resume(&mut self, rank: Rank) -> Result<()> {
        loop {
            let (now, process) = (self.nodes.now, &self.ranks[rank.index()]);
            if process.cpu.time > now {
                self.nodes.schedule(process.cpu.time, Event::Resume(rank));
                return Ok(());
            }
            let (has_buffers, book) = (!self.buffers.is_empty(), self.books.get(rank.index()));
            let status = book.map_or(Status { now, ..Status::default() }, |book| book.status(now));
            let held =
                if has_buffers { self.rare_if_any(rank).and_then(|rare| rare.held.take()) } else { None };
            let is_new = held.is_none();
            // The operation stays where it was written: copying it stalls the processor.
            let mut next = match held {
                Some(op) => Ok(*op),
                None => self.program.next(rank, &status),
            };
            let Ok(op) = &mut next else { return next.map(drop) };
            if is_new && self.setup.timeline > 0 {
                self.record(rank, op);
            }
            if is_new && has_buffers {
                self.stage(rank, op)?;
            }
            self.tick()?;
            if !self.execute(rank, op)? {
                return Ok(());
            }
        }
    }

    /// Returns whether the rank goes on by itself; if not, it is woken or has finished.
    #[inline]
    fn execute(&mut self, rank: Rank, op: &mut Op) -> Result<bool> {
        if !matches!(op, Op::Compute(_) | Op::Flops(_) | Op::Sleep(_)) {
            self.enter_library(rank)?;
        }
        let number = match *op {
            Op::Compute(time) => return self.spend(rank, time, true),
            Op::Sleep(time) => return self.spend(rank, time, false),
            Op::Flops(flops) => {
                self.nodes.usage.note(Feature::Flops, flops > 0.0);
                let Some(rate) = self.host.node.flop_rate else {
                    if flops == 0.0 {
                        return Ok(true);
                    }
                    let remedy =
                        "the workload gives its work in flops; set this key, for example to 10Gflop/s";
                    return Err(Error::key("machine.node.flop_rate", remedy));
                };
                return self.spend(rank, Time::from_secs(flops / rate.0), true);
            }
            Op::Send { to, tag, comm, bytes, mode, request } => {
                self.check_peer(rank, Some(to))?;
                let key = self.request(rank, What::Send { to, tag, bytes }, request)?;
                let on_gpu = self.buffer(rank) == Buffer::Device;
                let message = self.message(
                    Envelope { from: rank, to, tag, comm, bytes },
                    Party::Request(key),
                    mode,
                    on_gpu,
                );
                self.matching.note_sent(rank, to, message);
                self.send(message)?;
                request
            }
            Op::Recv { pattern, capacity, request } => {
                self.check_peer(rank, pattern.from)?;
                let what = What::Recv { wanted: pattern.into(), capacity };
                let key = self.request(rank, what, request)?;
                self.post(rank, pattern.into(), key)?;
                request
            }
            Op::Collective { ref call, request } => {
                self.enter_collective(rank, call, request)?;
                request
            }
            Op::GpuCopy { direction, bytes, pinned, gpu, request } => {
                let done = Event::Complete(self.request(rank, What::Local, request)?);
                self.nodes.copy(
                    rank,
                    gpu,
                    (direction, pinned),
                    bytes,
                    &self.ranks[rank.index()].cpu,
                    done,
                )?;
                request
            }
            Op::Kernel { time, gpu, request } => {
                let done = Event::Complete(self.request(rank, What::Local, request)?);
                self.work(rank, Cause::Launch, self.host.gpu.launch_latency);
                self.count_compute(rank, if request.is_none() { time } else { Time::ZERO });
                self.nodes.kernel(rank, gpu, time, &self.ranks[rank.index()].cpu, done)?;
                request
            }
            Op::Background { time, request } => {
                let done = Event::Complete(self.request(rank, What::Local, Some(request))?);
                let mut end = self.ranks[rank.index()].cpu;
                end.spend(Cause::Compute, time);
                end.spend(Cause::Noise, self.noise_during(rank, time));
                self.nodes.pass(&end, done)?;
                Some(request)
            }
            Op::Inject { to, bytes } => {
                self.check_peer(rank, Some(to))?;
                self.outcome.messages += 1;
                self.outcome.bytes = self.outcome.bytes.saturating_add(bytes);
                let left = Some(Event::Complete(self.request(rank, What::Local, None)?));
                let number = self.ranks[rank.index()].number_message();
                let delivery = Delivery {
                    from: rank,
                    to,
                    bytes,
                    number,
                    cargo: Cargo::Inline,
                    left,
                    arrived: Event::Absorbed,
                };
                self.nodes.send(delivery, &self.ranks[rank.index()].cpu)?;
                None
            }
            _ => return self.execute_without_request(rank, op),
        };
        Ok(number.is_some())
    }

    fn execute_without_request(&mut self, rank: Rank, op: &mut Op) -> Result<bool> {
        match *op {
            Op::Wait(number) => self.wait(rank, number)?,
            Op::WaitAny(ref mut numbers) => self.wait_any(rank, std::mem::take(numbers))?,
            Op::Free(number) => self.free(rank, number)?,
            Op::Cancel(number) => {
                let key = self.key_of(rank, number)?;
                self.cancel(rank, key);
            }
            Op::Probe(pattern) => {
                self.check_peer(rank, pattern.from)?;
                self.probe(rank, pattern.into());
            }
            Op::End => self.finish(rank),
            _ => {}
        }
        Ok(self.ranks[rank.index()].activity == Activity::Calling)
    }

    fn spend(&mut self, rank: Rank, time: Time, works: bool) -> Result<bool> {
        if works {
            self.compute(rank, time);
        } else {
            self.ranks[rank.index()].activity = Activity::Computing;
            self.ranks[rank.index()].cpu.spend(Cause::Sleep, time);
            self.nodes.usage.note_work(Cause::Sleep);
        }
        if self.ranks[rank.index()].cpu.time == Time::NEVER {
            return Err(self.at_last_op(rank, Error::clock_overflow()));
        }
        Ok(true)
    }

    fn finish(&mut self, rank: Rank) {
        let process = &mut self.ranks[rank.index()];
        process.activity = Activity::Finished;
        if let Some(rare) = self.rares.get_mut(process.rare as usize) {
            rare.background = process.cpu;
        }
        if process.cpu.time >= self.outcome.time && !self.program.is_background(rank) {
            (self.outcome.time, self.outcome.last) = (process.cpu.time, rank);
            self.outcome.critical_compute = process.cpu.compute;
            self.outcome.critical_path = process.cpu.ledger.by_cause();
        }
    }

    pub(super) fn has_ended(&self, rank: Rank) -> bool {
        self.ranks[rank.index()].activity == Activity::Finished
    }

    /// Moves a rank's end to that of a freed request, which `MPI_Finalize` waits for.
    pub(super) fn finish_later(&mut self, rank: Rank) {
        let library = *self.clock(rank);
        self.ranks[rank.index()].cpu.wait_for(&library);
        self.finish(rank);
    }

    #[inline]
    fn check_peer(&self, rank: Rank, peer: Option<Rank>) -> Result<()> {
        match peer {
            Some(peer) if peer.index() >= self.ranks.len() => {
                Err(self
                    .fault(rank, format!("names rank {peer}; ranks run from 0 to {}", self.ranks.len() - 1)))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_staged(&self, rank: Rank) -> bool {
        self.buffer(rank) == Buffer::Staged
    }

    /// If an operation's data must first come from the GPU, holds it back and puts that copy in its place.
    fn stage(&mut self, rank: Rank, op: &mut Op) -> Result<()> {
        let bytes = match &*op {
            Op::Send { bytes, .. } if self.is_staged(rank) => *bytes,
            Op::Collective { call, .. } if self.stages(rank, call.kind) => {
                let (size, position) = self.position(rank, call.comm)?;
                call.buffers(size, position).0
            }
            _ => 0,
        };
        if bytes > 0 {
            let copy =
                Op::GpuCopy { direction: Direction::ToHost, bytes, pinned: true, gpu: None, request: None };
            self.rare(rank).held = Some(Box::new(std::mem::replace(op, copy)));
        }
        Ok(())
    }

    /// Closes the rank's span of the timeline and opens one for `op`.
    fn record(&mut self, rank: Rank, op: &Op) {
        let label = match op {
            Op::Compute(_) | Op::Flops(_) | Op::Kernel { .. } | Op::Background { .. } => "compute",
            Op::Sleep(_) => "sleep",
            Op::Send { .. } | Op::Inject { .. } => "send",
            Op::Recv { .. } | Op::Probe(_) => "receive",
            Op::Collective { call, .. } => call.kind.name(),
            Op::GpuCopy { .. } => "GPU copy",
            Op::Wait(_) | Op::WaitAny(_) | Op::Poll | Op::Cancel(_) | Op::Free(_) | Op::End => "wait",
        };
        let now = self.nodes.now;
        let Some(span) = self.open_spans[rank.index()].replace(Span { rank, start: now, end: now, label })
        else {
            return;
        };
        if now > span.start {
            if self.outcome.timeline.len() < self.setup.timeline {
                self.outcome.timeline.push(Span { end: now, ..span });
            } else {
                self.outcome.timeline_is_cut = true;
            }
        }
    }
}
