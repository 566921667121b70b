//! Streams a format in which each rank is a sequence of calls.
//!
//! Some calls are described only by a later record: a receive learns its sender, or that it was
//! cancelled, when it completes. The format then holds a place in the rank's queue and fills it
//! later. So that a request that lives for the whole run cannot pull the whole trace into memory,
//! the queue stops growing at [`WINDOW`], and a second cursor scouts ahead for the late answers only.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use hopsim_sim::program::Op;
use hopsim_sim::{Place, Rank, RequestId, Result, Time, fetch};

use super::comms::Comms;
use super::reader::{Call, Origin, Purpose, Reader, Remark};

const WINDOW: u64 = 256;

/// A trace whose ranks can each be read from the start, more than once and with the same result.
pub trait Format: Send {
    /// How far one rank has been read.
    type Cursor: Send;

    /// Whether it may [hold](Queue::hold) places, and so be scouted.
    const HOLDS: bool = true;

    fn origin(&self) -> Origin;

    fn comms(&self) -> &Comms;

    fn start(&mut self, rank: Rank) -> Result<Self::Cursor>;

    /// Reads one record. After the last, it fills every held place and queues [`Op::End`].
    fn read(&mut self, rank: Rank, cursor: &mut Self::Cursor, out: &mut Queue) -> Result<()>;

    /// Tells which request a replay's [`Op::WaitAny`] completed, before anything more is read. That
    /// operation must be the last of its record, with no place held.
    fn completed(_cursor: &mut Self::Cursor, _request: RequestId) {}

    /// Names the record that [`Queue::at`] numbered.
    fn place(&self, rank: Rank, at: u64) -> Place;

    fn progress(&self, cursor: &Self::Cursor) -> f64;
}

/// A held place in a [`Queue`]: the number of the call within its rank.
#[derive(Clone, Copy)]
pub struct Ticket(u64);

enum Slot {
    Held,
    Void,
    Ready(Call),
    /// A wait for each of these requests. One slot, since a waitall would otherwise fill the queue.
    Waits(Range<u32>),
}

/// The calls of one rank that have been read and not yet handed over.
#[derive(Default)]
pub struct Queue {
    /// The line or record being read.
    pub at: u64,
    /// Whether the purpose is [`Purpose::Convert`].
    pub converts: bool,
    slots: VecDeque<(u64, Slot)>,
    first: u64,
    /// In a scout: what filled the places that were held for longer than the window.
    late: Option<BTreeMap<u64, Slot>>,
}

impl Queue {
    #[inline(always)]
    pub fn call(&mut self, call: Call) {
        self.slots.push_back((self.at, Slot::Ready(call)));
    }

    #[inline(always)]
    pub fn op(&mut self, op: Op) {
        self.call(Call::Op(op));
    }

    /// Waits for the requests below `count`.
    pub fn waits(&mut self, count: u32) {
        self.slots.push_back((self.at, Slot::Waits(0..count)));
    }

    #[inline]
    pub fn compute(&mut self, time: Time) {
        if time > Time::ZERO {
            self.op(Op::Compute(time));
        }
    }

    #[cold]
    pub fn remark(&mut self, remark: Remark, text: impl Into<Cow<'static, str>>) {
        self.call(Call::Remark(remark, text.into()));
    }

    /// Remarks that the recording has lost something essential of this call.
    #[cold]
    pub fn lost(&mut self, text: impl Into<Cow<'static, str>>) {
        self.call(Call::Remark(Remark::Lost, text.into()));
    }

    pub fn hold(&mut self) -> Ticket {
        self.slots.push_back((self.at, Slot::Held));
        Ticket(self.end() - 1)
    }

    /// Says what happened at a held place; `None` if nothing did.
    pub fn fill(&mut self, Ticket(number): Ticket, call: Option<Call>) {
        let (slot, age) = (call.map_or(Slot::Void, Slot::Ready), self.end() - number);
        match &mut self.late {
            Some(late) if age >= WINDOW => drop(late.insert(number, slot)),
            _ if number >= self.first => self.slots[(number - self.first) as usize].1 = slot,
            _ => {}
        }
    }

    fn end(&self) -> u64 {
        self.first + self.slots.len() as u64
    }
}

/// A rank that is being read.
struct Lane<C> {
    cursor: C,
    queue: Queue,
    scout: Option<Box<Scout<C>>>,
    at: u64,
    waits_for_any: bool,
}

struct Scout<C> {
    /// `None` until a place has been held for too long.
    cursor: Option<C>,
    queue: Queue,
    /// What the waits for any request completed, from the one that it passes next.
    completed: VecDeque<RequestId>,
}

impl<C> Scout<C> {
    fn new(converts: bool) -> Box<Scout<C>> {
        let queue = Queue { late: Some(BTreeMap::new()), converts, ..Queue::default() };
        Box::new(Scout { cursor: None, queue, completed: VecDeque::new() })
    }
}

/// A rank holds memory only between its first call and its last.
enum Stage<C> {
    Unread,
    Reading(Box<Lane<C>>),
    /// At this line or record.
    Ended(u64),
}

/// The [`Reader`] of a [`Format`].
pub struct Sequence<F: Format> {
    format: F,
    ranks: Vec<Stage<F::Cursor>>,
}

impl<F: Format + 'static> Sequence<F> {
    pub fn boxed(format: F) -> Box<dyn Reader> {
        let ranks = (0..format.comms().ranks()).map(|_| Stage::Unread).collect();
        Box::new(Sequence { format, ranks })
    }
}

#[cold]
fn lane<F: Format>(format: &mut F, rank: Rank, purpose: Purpose) -> Result<Box<Lane<F::Cursor>>> {
    let converts = matches!(purpose, Purpose::Convert);
    let queue = Queue { converts, slots: VecDeque::with_capacity(1), ..Queue::default() };
    Ok(Box::new(Lane { cursor: format.start(rank)?, queue, scout: None, at: 0, waits_for_any: false }))
}

#[inline(never)]
fn read<F: Format>(format: &mut F, rank: Rank, cursor: &mut F::Cursor, queue: &mut Queue) -> Result<()> {
    format.read(rank, cursor, queue).map_err(|error| error.at(format.place(rank, queue.at)))
}

/// Finds what fills the held place `number`.
#[cold]
fn scout<F: Format>(format: &mut F, rank: Rank, ahead: &mut Scout<F::Cursor>, number: u64) -> Result<Slot> {
    let Scout { cursor, queue, completed } = ahead;
    let cursor = match cursor {
        Some(cursor) => cursor,
        None => cursor.insert(format.start(rank)?),
    };
    loop {
        while let Some(answer) =
            queue.late.as_mut().and_then(BTreeMap::first_entry).filter(|e| *e.key() <= number)
        {
            if let (key, slot) = answer.remove_entry()
                && key == number
            {
                return Ok(slot);
            }
        }
        match queue.slots.back() {
            Some((_, Slot::Ready(Call::Op(Op::End)))) => return Ok(Slot::Void),
            Some((_, Slot::Ready(Call::Op(Op::WaitAny(_))))) => {
                completed.pop_front().into_iter().for_each(|request| F::completed(cursor, request))
            }
            _ => {}
        }
        queue.first = queue.end();
        queue.slots.clear();
        read(format, rank, cursor, queue)?;
    }
}

impl<F: Format> Reader for Sequence<F> {
    fn origin(&self) -> Origin {
        self.format.origin()
    }

    fn comms(&self) -> &Comms {
        self.format.comms()
    }

    fn next(&mut self, rank: Rank, purpose: Purpose) -> Result<Call> {
        let stage = &mut self.ranks[rank.index()];
        if let Stage::Unread = stage {
            *stage = Stage::Reading(lane(&mut self.format, rank, purpose)?);
        }
        let Stage::Reading(lane) = stage else { return Ok(Call::Op(Op::End)) };
        let Lane { cursor, queue, scout: ahead, at, waits_for_any } = &mut **lane;
        if std::mem::take(waits_for_any)
            && let Some(status) = purpose.status()
        {
            F::completed(cursor, status.request);
            if F::HOLDS {
                ahead.get_or_insert_with(|| Scout::new(false)).completed.push_back(status.request);
            }
        }
        loop {
            let is_long = queue.slots.len() as u64 > WINDOW;
            let Some((number, slot)) =
                queue.slots.front_mut().filter(|(_, slot)| is_long || !matches!(slot, Slot::Held))
            else {
                read(&mut self.format, rank, cursor, queue)?;
                continue;
            };
            *at = *number;
            match slot {
                Slot::Held => {
                    let ahead = ahead.get_or_insert_with(|| Scout::new(queue.converts));
                    *slot = scout(&mut self.format, rank, ahead, queue.first)?;
                    continue;
                }
                Slot::Waits(ids) => {
                    if let Some(id) = ids.next() {
                        return Ok(Call::Op(Op::Wait(RequestId(id))));
                    }
                }
                Slot::Ready(Call::Op(Op::WaitAny(_))) => *waits_for_any = true,
                Slot::Ready(Call::Op(Op::End)) => {
                    *stage = Stage::Ended(*at);
                    return Ok(Call::Op(Op::End));
                }
                _ => {}
            }
            queue.first += 1;
            if let Some((_, Slot::Ready(call))) = queue.slots.pop_front() {
                return Ok(call);
            }
        }
    }

    fn prefetch(&self, ranks: &[Rank]) {
        let lanes = ranks.iter().filter_map(|rank| match &self.ranks[rank.index()] {
            Stage::Reading(lane) => Some(&**lane),
            _ => None,
        });
        lanes.clone().for_each(fetch);
        lanes.filter_map(|lane| lane.queue.slots.front()).for_each(fetch);
    }

    fn place(&self, rank: Rank) -> Place {
        let at = match &self.ranks[rank.index()] {
            Stage::Unread => 0,
            Stage::Reading(lane) => lane.at,
            Stage::Ended(at) => *at,
        };
        self.format.place(rank, at)
    }

    fn progress(&self, rank: Rank) -> f64 {
        match &self.ranks[rank.index()] {
            Stage::Unread => 0.0,
            Stage::Reading(lane) => self.format.progress(&lane.cursor),
            Stage::Ended(_) => 1.0,
        }
    }
}
