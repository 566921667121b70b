//! Streams a format in which each rank is a sequence of calls.
//!
//! Some calls are fully described only by a later record. For example, the sender of a wildcard receive is
//! recorded when the receive completes. The format then reserves a slot in the rank's queue of calls, and
//! fills it when it reaches that record.
//!
//! A request that stays open for the whole run must not pull the whole trace into memory. So the queue stops
//! growing at [`WINDOW`] slots, and a second cursor reads ahead. That cursor drops the calls, and keeps only
//! what fills the slots that stayed reserved for so long.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use hopsim_sim::collective::Collective;
use hopsim_sim::program::Op;
use hopsim_sim::{Place, Rank, RequestId, Result, Time, fetch};

use super::comms::Comms;
use super::front::Front;
use super::reader::{Call, Origin, Purpose, Reader, Remark};
use crate::input::get_or_try;

/// The most slots that a queue takes on while it waits for its first one to be filled.
const WINDOW: u64 = 256;

/// A trace whose ranks can each be read from the start, more than once and with the same result.
pub trait Format: Send {
    /// How far one rank has been read.
    type Cursor: Send;

    /// Whether it may [reserve](Queue::reserve) slots, in which case a rank may be started twice.
    const RESERVES_SLOTS: bool = true;

    fn origin(&self) -> Origin;

    fn comms(&self) -> &Comms;

    /// A cursor at the first record of `rank`.
    fn start(&mut self, rank: Rank) -> Result<Self::Cursor>;

    /// Reads one record, and queues its calls. After the last record it fills every reserved slot and queues
    /// [`Op::End`].
    fn read(&mut self, rank: Rank, cursor: &mut Self::Cursor, out: &mut Queue) -> Result<()>;

    /// Tells which request a replay's [`Op::WaitAny`] completed, before anything more is read. That operation
    /// must be the last of its record, and no slot may be reserved at that point.
    fn completed(_cursor: &mut Self::Cursor, _request: RequestId) {}

    /// Finishes a collective just before it is handed over. This may return a remark, which is handed over
    /// first; it is then called for the same collective again.
    fn finish_collective(&mut self, _rank: Rank, _call: &mut Collective) -> Result<Option<Call>> {
        Ok(None)
    }

    /// The place in the input that a value of [`Queue::at`] stands for.
    fn place(&self, rank: Rank, at: u64) -> Place;

    fn progress(&self, cursor: &Self::Cursor) -> f64;

    /// A hint that the cursor may read its next record soon.
    fn prefetch(_cursor: &Self::Cursor) {}
}

/// A reserved slot of a [`Queue`], by its number among all slots of its rank.
#[derive(Clone, Copy)]
pub struct SlotId(u64);

enum Slot {
    Reserved,
    /// It was reserved for a call that turned out not to have happened.
    Empty,
    Ready(Call),
    /// A wait for each of these requests. They share one slot, since a waitall could otherwise fill the
    /// queue.
    Waits(Range<u32>),
}

/// The calls of one rank that have been read and not yet handed over.
#[derive(Default)]
pub struct Queue {
    /// The line or record being read.
    pub at: u64,
    /// Whether the purpose is [`Purpose::Convert`].
    pub converts: bool,
    /// The calls before those in `slots`, and the line or record that they came from.
    front: Front,
    front_at: u64,
    /// Each slot with the line or record that it came from.
    slots: VecDeque<(u64, Slot)>,
    /// The number of the first slot.
    first: u64,
    /// Only when reading ahead: what filled the slots that stayed reserved for longer than the window.
    late: Option<BTreeMap<u64, Slot>>,
}

impl Queue {
    #[inline(always)]
    pub fn call(&mut self, call: Call) {
        self.slots.push_back((self.at, Slot::Ready(call)));
    }

    #[inline(always)]
    pub fn op(&mut self, op: Op) {
        match Front::of(&op) {
            Some(front) if self.is_empty() => self.set_front(front),
            _ => self.call(Call::Op(op)),
        }
    }

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.front.is_empty() && self.slots.is_empty()
    }

    /// The front counts as a slot that has been handed over, so slots get the same numbers with or without it.
    #[inline(always)]
    fn set_front(&mut self, front: Front) {
        (self.front, self.front_at, self.first) = (front, self.at, self.first + 1);
    }

    /// Waits for the requests below `count`.
    #[inline]
    pub fn waits(&mut self, count: u32) {
        if self.is_empty() {
            self.set_front(Front::waits(0..count));
        } else {
            self.slots.push_back((self.at, Slot::Waits(0..count)));
        }
    }

    /// Queues compute, unless it takes no time.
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

    /// Reserves a slot for a call that a later record will describe.
    pub fn reserve(&mut self) -> SlotId {
        self.slots.push_back((self.at, Slot::Reserved));
        SlotId(self.end() - 1)
    }

    /// Fills a reserved slot; `None` if there turned out to be no call.
    pub fn fill(&mut self, SlotId(number): SlotId, call: Option<Call>) {
        let (slot, age) = (call.map_or(Slot::Empty, Slot::Ready), self.end() - number);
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
struct RankStream<C> {
    cursor: C,
    queue: Queue,
    lookahead: Option<Box<Lookahead<C>>>,
    at: u64,
    /// Whether the last call was a wait for any request, whose outcome the format must be told.
    waits_for_any: bool,
}

/// The second cursor of a rank, which reads ahead.
struct Lookahead<C> {
    /// `None` until a slot has stayed reserved for too long.
    cursor: Option<C>,
    queue: Queue,
    /// The requests that the replay's waits for any completed, starting with the wait that this cursor passes
    /// next.
    completed: VecDeque<RequestId>,
}

impl<C> Lookahead<C> {
    fn new(converts: bool) -> Box<Lookahead<C>> {
        let queue = Queue { late: Some(BTreeMap::new()), converts, ..Queue::default() };
        Box::new(Lookahead { cursor: None, queue, completed: VecDeque::new() })
    }

    /// Reads ahead to find what fills the reserved slot `number`.
    #[cold]
    fn resolve<F: Format<Cursor = C>>(&mut self, format: &mut F, rank: Rank, number: u64) -> Result<Slot> {
        let Lookahead { cursor, queue, completed } = self;
        let cursor = get_or_try(cursor, || format.start(rank))?;
        loop {
            while let Some(answer) = queue.late.as_mut().and_then(BTreeMap::first_entry) {
                match answer.key().cmp(&number) {
                    Ordering::Less => drop(answer.remove()),
                    Ordering::Equal => return Ok(answer.remove()),
                    Ordering::Greater => break,
                }
            }
            match queue.slots.back() {
                Some((_, Slot::Ready(Call::Op(Op::End)))) => return Ok(Slot::Empty),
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
}

/// How far a rank has been read. It holds memory only between its first call and its last.
enum Stage<C> {
    Unread,
    Reading(Box<RankStream<C>>),
    /// It ended at this line or record.
    Ended(u64),
}

/// The [`Reader`] of a [`Format`].
pub struct StreamReader<F: Format> {
    format: F,
    ranks: Vec<Stage<F::Cursor>>,
}

impl<F: Format + 'static> StreamReader<F> {
    pub fn boxed(format: F) -> Box<dyn Reader> {
        let ranks = (0..format.comms().ranks()).map(|_| Stage::Unread).collect();
        Box::new(StreamReader { format, ranks })
    }
}

#[cold]
fn start_rank<F: Format>(format: &mut F, rank: Rank, purpose: Purpose) -> Result<Box<RankStream<F::Cursor>>> {
    let converts = matches!(purpose, Purpose::Convert);
    let queue = Queue { converts, ..Queue::default() };
    let cursor = format.start(rank)?;
    Ok(Box::new(RankStream { cursor, queue, lookahead: None, at: 0, waits_for_any: false }))
}

#[inline(never)]
fn read<F: Format>(format: &mut F, rank: Rank, cursor: &mut F::Cursor, queue: &mut Queue) -> Result<()> {
    format.read(rank, cursor, queue).map_err(|error| error.at(format.place(rank, queue.at)))
}

impl<F: Format> StreamReader<F> {
    /// The next call of a rank whose queue has nothing at its front.
    #[inline(never)]
    fn next_from_slots(&mut self, rank: Rank, purpose: Purpose) -> Result<Call> {
        let stage = &mut self.ranks[rank.index()];
        if let Stage::Unread = stage {
            *stage = Stage::Reading(start_rank(&mut self.format, rank, purpose)?);
        }
        let Stage::Reading(stream) = stage else { return Ok(Call::Op(Op::End)) };
        let RankStream { cursor, queue, lookahead, at, waits_for_any } = &mut **stream;
        if std::mem::take(waits_for_any)
            && let Purpose::Replay(status) = purpose
        {
            F::completed(cursor, status.request);
            if F::RESERVES_SLOTS {
                lookahead.get_or_insert_with(|| Lookahead::new(false)).completed.push_back(status.request);
            }
        }
        loop {
            if !queue.front.is_empty() {
                return self.next(rank, purpose);
            }
            let is_long = queue.slots.len() as u64 > WINDOW;
            let Some((number, slot)) =
                queue.slots.front_mut().filter(|(_, slot)| is_long || !matches!(slot, Slot::Reserved))
            else {
                read(&mut self.format, rank, cursor, queue)?;
                continue;
            };
            *at = *number;
            match slot {
                Slot::Reserved => {
                    let lookahead = lookahead.get_or_insert_with(|| Lookahead::new(queue.converts));
                    *slot = lookahead.resolve(&mut self.format, rank, queue.first)?;
                    continue;
                }
                Slot::Waits(ids) => {
                    if let Some(id) = ids.next() {
                        return Ok(Call::Op(Op::Wait(RequestId(id))));
                    }
                }
                Slot::Ready(Call::Op(Op::Collective { call, .. })) => {
                    let remark = self.format.finish_collective(rank, call);
                    if let Some(remark) = remark.map_err(|error| error.at(self.format.place(rank, *at)))? {
                        return Ok(remark);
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
}

impl<F: Format> Reader for StreamReader<F> {
    fn origin(&self) -> Origin {
        self.format.origin()
    }

    fn comms(&self) -> &Comms {
        self.format.comms()
    }

    #[inline(always)]
    fn front(&mut self, rank: Rank) -> Result<Option<&mut Front>> {
        let Stage::Reading(stream) = &mut self.ranks[rank.index()] else { return Ok(None) };
        let RankStream { cursor, queue, at, waits_for_any: false, .. } = &mut **stream else {
            return Ok(None);
        };
        while queue.front.is_empty() {
            if !queue.slots.is_empty() {
                return Ok(None);
            }
            read(&mut self.format, rank, cursor, queue)?;
        }
        *at = queue.front_at;
        Ok(Some(&mut queue.front))
    }

    fn next(&mut self, rank: Rank, purpose: Purpose) -> Result<Call> {
        match self.front(rank)? {
            Some(front) => Ok(Call::Op(front.take())),
            None => self.next_from_slots(rank, purpose),
        }
    }

    fn prefetch(&self, ranks: &[Rank]) {
        let streams = ranks.iter().filter_map(|rank| match &self.ranks[rank.index()] {
            Stage::Reading(stream) => Some(&**stream),
            _ => None,
        });
        streams.clone().for_each(fetch);
        for stream in streams {
            stream.queue.slots.front().into_iter().for_each(fetch);
            F::prefetch(&stream.cursor);
        }
    }

    fn place(&self, rank: Rank) -> Place {
        let at = match &self.ranks[rank.index()] {
            Stage::Unread => 0,
            Stage::Reading(stream) => stream.at,
            Stage::Ended(at) => *at,
        };
        self.format.place(rank, at)
    }

    fn progress(&self, rank: Rank) -> f64 {
        match &self.ranks[rank.index()] {
            Stage::Unread => 0.0,
            Stage::Reading(stream) => self.format.progress(&stream.cursor),
            Stage::Ended(_) => 1.0,
        }
    }
}
