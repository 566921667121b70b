//! Point-to-point calls, requests and their completion.

use hopsim_sim::program::{Op, Pattern, SendMode};
use hopsim_sim::{RequestId, Result};
use rustc_hash::FxHashMap;

use super::Context;
use super::file::{File, Record, Status};
use super::functions::Role;
use crate::trace::reader::{Call, Remark, capacity, checked_tag};
use crate::trace::requests::{Requests, nonblocking};
use crate::trace::sequence::{Queue, Ticket};

const NULL_REQUEST: i64 = 1;

/// DUMPI's wildcard, and also `MPI_PROC_NULL` under MPICH, which it does not translate.
const ANY: i64 = -1;

/// How many records are searched for a sign that -1 means the null process.
const SEARCH: u64 = 20_000;

/// What a request does when it is started.
#[derive(Clone)]
enum Start {
    Send(Op),
    /// With its capacity.
    Receive(Pattern, u64),
    /// Nothing: its peer is the null process.
    Nothing,
}

enum Open {
    /// The engine has it.
    Posted,
    /// The same, for a send that the program has tried to cancel.
    Cancelling,
    Nothing,
    /// A receive that is held until its completion tells what it was.
    Held {
        ticket: Ticket,
        pattern: Pattern,
        capacity: u64,
        cancelled: bool,
    },
}

#[derive(Default)]
pub struct Messages {
    requests: Requests<i64, Open>,
    persistent: FxHashMap<i64, Start>,
    /// Whether this rank names the null process -1; `None` until that matters.
    null_is_any: Option<bool>,
}

/// Whether the rank sends to -1 or finds it as a neighbour, which a wildcard cannot explain.
fn names_null(file: &File) -> Result<bool> {
    let mut records = file.records(1);
    for _ in 0..SEARCH {
        let Some(record) = records.next()? else { break };
        let peers = match record.role() {
            Role::Send(_) | Role::Isend(_) | Role::SendInit(_) | Role::Sendrecv | Role::SendrecvReplace => {
                2..3
            }
            Role::CartShift => 3..5,
            _ => continue,
        };
        if peers.into_iter().any(|index| record.get(index) == ANY) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The send whose count, datatype, destination and tag open the record.
#[inline]
fn send(
    record: &Record,
    comm: usize,
    mode: SendMode,
    context: &mut Context,
    out: &mut Queue,
) -> Result<Option<Op>> {
    let Some(comm) = context.comm(record.get(comm), out).filter(|_| record.get(2) >= 0) else {
        return Ok(None);
    };
    let to = context.comms.members(comm).rank(record.get(2))?;
    let bytes = context.types.bytes(record.get(0), record.get(1), out)?;
    Ok(Some(Op::Send { to, tag: checked_tag(record.get(3))?, comm, bytes, mode, request: None }))
}

/// The source, tag and communicator that start at argument `first`.
#[inline]
fn pattern(record: &Record, first: usize, context: &mut Context, out: &mut Queue) -> Result<Option<Pattern>> {
    let (source, tag) = (record.get(first), record.get(first + 1));
    let Some(comm) = context.comm(record.get(first + 2), out).filter(|_| source >= ANY) else {
        return Ok(None);
    };
    let from = (source != ANY).then(|| context.comms.members(comm).rank(source)).transpose()?;
    Ok(Some(Pattern { from, tag: (tag != ANY).then(|| checked_tag(tag)).transpose()?, comm }))
}

/// The capacity of the receive whose count and datatype start at argument `first`.
#[inline]
fn room(record: &Record, first: usize, context: &Context) -> u64 {
    capacity(record.get(first), context.types.known(record.get(first + 1)))
}

impl Messages {
    /// Replaces wildcards by what they matched. `None` if it was a receive from the null process.
    #[inline]
    fn resolve(
        &mut self,
        mut pattern: Pattern,
        status: Option<Status>,
        context: &Context,
        out: &mut Queue,
    ) -> Result<Option<Pattern>> {
        match (status, pattern.from) {
            (Some(status), None) if status.source < 0 => return Ok(None),
            (Some(status), None) => {
                pattern.from = Some(context.comms.members(pattern.comm).rank(status.source)?)
            }
            (None, None) => {
                let null = self.null_is_any.map_or_else(|| names_null(context.file), Ok)?;
                if *self.null_is_any.insert(null) && pattern.tag.is_some() {
                    out.remark(Remark::Doubt, "a receive from -1 was read as one from MPICH's null process");
                    return Ok(None);
                }
                out.remark(
                    Remark::Doubt,
                    "the sender of a wildcard receive was not recorded, so the replay chooses it",
                );
            }
            _ => {}
        }
        pattern.tag = pattern.tag.or(status.and_then(|status| u32::try_from(status.tag).ok()));
        Ok(Some(pattern))
    }

    /// The pattern of a blocking call.
    fn matched(
        &mut self,
        record: &Record,
        first: usize,
        context: &mut Context,
        out: &mut Queue,
    ) -> Result<Option<Pattern>> {
        pattern(record, first, context, out)?
            .map_or(Ok(None), |pattern| self.resolve(pattern, record.status(0), context, out))
    }

    #[inline]
    fn start(&mut self, handle: i64, start: Start, context: &Context, out: &mut Queue) {
        match start {
            Start::Nothing => drop(self.requests.post(handle, Open::Nothing)),
            Start::Receive(pattern, capacity)
                if context.file.cancels || pattern.from.is_none() || pattern.tag.is_none() =>
            {
                self.requests
                    .post(handle, Open::Held { ticket: out.hold(), pattern, capacity, cancelled: false });
            }
            Start::Receive(pattern, capacity) => out.op(Op::Recv {
                pattern,
                capacity,
                request: Some(self.requests.post(handle, Open::Posted)),
            }),
            Start::Send(op) => out.op(nonblocking(op, self.requests.post(handle, Open::Posted))),
        }
    }

    /// Closes a request, and gives its number if the engine has it.
    #[inline]
    fn close(
        &mut self,
        handle: i64,
        status: Option<Status>,
        context: &Context,
        out: &mut Queue,
    ) -> Result<Option<RequestId>> {
        if handle == NULL_REQUEST {
            return Ok(None);
        }
        match self.requests.take(handle) {
            Some((id, Open::Posted)) => return Ok(Some(id)),
            Some((id, Open::Cancelling)) => {
                // Without a status, a cancel that succeeded shows as a message that is never received.
                if status.is_some_and(|status| status.cancelled) {
                    out.remark(Remark::Unmodelled, "MPI_Cancel of a send");
                }
                return Ok(Some(id));
            }
            Some((id, Open::Held { ticket, pattern, capacity, cancelled })) => {
                // With no status to say otherwise, a cancel is taken to have succeeded.
                let cancelled = cancelled && status.is_none_or(|status| status.cancelled);
                let pattern = if cancelled { None } else { self.resolve(pattern, status, context, out)? };
                out.fill(
                    ticket,
                    pattern.map(|pattern| Call::Op(Op::Recv { pattern, capacity, request: Some(id) })),
                );
                return Ok(pattern.map(|_| id));
            }
            None if !self.persistent.contains_key(&handle) => out.remark(
                Remark::Lost,
                "a wait for a call that DUMPI did not record, such as a nonblocking collective",
            ),
            _ => {}
        }
        Ok(None)
    }

    #[inline]
    fn wait(
        &mut self,
        handle: i64,
        status: Option<Status>,
        context: &Context,
        out: &mut Queue,
    ) -> Result<()> {
        if let Some(id) = self.close(handle, status, context, out)? {
            out.op(Op::Wait(id));
        }
        Ok(())
    }

    /// Requests that are still open when the rank ends never mattered to it.
    pub fn finish(&mut self, out: &mut Queue) {
        for (id, open) in self.requests.drain() {
            match open {
                Open::Held { ticket, cancelled: true, .. } => out.fill(ticket, None),
                Open::Held { ticket, pattern, capacity, .. } => {
                    out.fill(ticket, Some(Call::Op(Op::Recv { pattern, capacity, request: Some(id) })));
                    out.op(Op::Free(id));
                }
                Open::Posted | Open::Cancelling => out.op(Op::Free(id)),
                Open::Nothing => {}
            }
        }
    }

    #[inline]
    pub fn read(&mut self, record: &Record, context: &mut Context, out: &mut Queue) -> Result<()> {
        let (get, role) = (|index| record.get(index), record.role());
        match role {
            Role::Send(mode) => send(record, 4, mode, context, out)?.into_iter().for_each(|op| out.op(op)),
            Role::Recv => {
                if let Some(pattern) = self.matched(record, 2, context, out)? {
                    out.op(Op::Recv { pattern, capacity: room(record, 0, context), request: None });
                }
            }
            Role::Isend(_) | Role::SendInit(_) | Role::Irecv | Role::RecvInit => {
                let start = match role {
                    Role::Isend(mode) | Role::SendInit(mode) => {
                        send(record, 4, mode, context, out)?.map(Start::Send)
                    }
                    _ => pattern(record, 2, context, out)?
                        .map(|pattern| Start::Receive(pattern, room(record, 0, context))),
                };
                match (role, start.unwrap_or(Start::Nothing)) {
                    (Role::Isend(_) | Role::Irecv, start) => self.start(get(5), start, context, out),
                    (_, start) => drop(self.persistent.insert(get(5), start)),
                }
            }
            Role::Start | Role::Startall => {
                for handle in record.list(0).chain((role == Role::Start).then(|| get(0))) {
                    match self.persistent.get(&handle) {
                        Some(start) => self.start(handle, start.clone(), context, out),
                        None => {
                            out.remark(Remark::Lost, "MPI_Start of a request whose creation was not recorded")
                        }
                    }
                }
            }
            Role::Sendrecv | Role::SendrecvReplace => {
                let (buffer, source) = if role == Role::Sendrecv { (4, 6) } else { (0, 4) };
                let send = send(record, source + 2, SendMode::Standard, context, out)?;
                let receive = self.matched(record, source, context, out)?;
                let capacity = room(record, buffer, context);
                self.requests.exchange(
                    receive.map(|pattern| Op::Recv { pattern, capacity, request: None }),
                    send,
                    out,
                );
            }
            Role::Test | Role::Testall if get(1) == 0 => out.op(Op::Poll),
            Role::Testany if get(2) == 0 => out.op(Op::Poll),
            Role::Iprobe if get(3) == 0 => out.op(Op::Poll),
            Role::Waitsome if get(1) == 0 => out.op(Op::Poll),
            Role::Poll => out.op(Op::Poll),
            Role::Wait | Role::Test => self.wait(get(0), record.status(0), context, out)?,
            Role::Waitall | Role::Testall => {
                for (index, handle) in record.list(0).enumerate() {
                    self.wait(handle, record.status(index), context, out)?;
                }
            }
            Role::Waitany | Role::Testany | Role::Waitsome => {
                let completed = record.list(1).chain((role != Role::Waitsome).then(|| get(1)));
                for (index, position) in completed.enumerate() {
                    if let Some(handle) =
                        usize::try_from(position).ok().and_then(|position| record.item(0, position))
                    {
                        self.wait(handle, record.status(index), context, out)?;
                    }
                }
            }
            Role::Probe | Role::Iprobe => {
                self.matched(record, 0, context, out)?.into_iter().for_each(|found| out.op(Op::Probe(found)))
            }
            Role::Cancel => match self.requests.oldest(&get(0)) {
                Some((_, Open::Held { cancelled, .. })) => *cancelled = true,
                Some((_, open @ Open::Posted)) => *open = Open::Cancelling,
                _ => {}
            },
            Role::Free => {
                self.close(get(0), None, context, out)?.into_iter().for_each(|id| out.op(Op::Free(id)));
                self.persistent.remove(&get(0));
            }
            _ => {}
        }
        Ok(())
    }
}
