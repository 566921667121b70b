//! Turns a graph into a sequence for each rank, for formats that have no dependencies.
//!
//! The graph is run on a nominal network without contention, and each wait for any request becomes a
//! wait for the one that came first there. On another machine the graph might take another order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, VecDeque};

use hopsim_sim::program::{Op, Status};
use hopsim_sim::{Error, Rank, Rate, RequestId, Result, Time};

use crate::trace::comms::Comms;
use crate::trace::reader::{Call, Reader, Remark};

const LATENCY: Time = Time::from_nanos(1000);
const BANDWIDTH: Rate = Rate(10e9);

/// When a request was posted, and its number.
type Posted = (Time, RequestId);

/// The receiver, sender and tag of a receive; `None` is a wildcard.
type Wanted = (Rank, Option<Rank>, Option<u32>);

/// Stands for the request of a send that was completed before it was matched.
const RELEASED: RequestId = RequestId(u32::MAX);
/// Stands for the request of a blocking call.
const BLOCKING: RequestId = RequestId(u32::MAX - 1);

#[derive(Clone, Copy)]
struct Message {
    from: Rank,
    to: Rank,
    tag: u32,
    bytes: u64,
    send: Posted,
}

impl Message {
    /// The receives that would take it.
    fn takers(&self) -> [Wanted; 4] {
        let (from, tag) = (Some(self.from), Some(self.tag));
        [(from, tag), (from, None), (None, tag), (None, None)].map(|(from, tag)| (self.to, from, tag))
    }
}

#[derive(Default)]
struct Process {
    calls: VecDeque<Call>,
    completed: BinaryHeap<Reverse<(Time, RequestId)>>,
    now: Time,
    waiting: bool,
    ended: bool,
}

struct Ordered {
    graph: Box<dyn Reader>,
    processes: Vec<Process>,
    /// When each rank may be able to go on.
    agenda: BinaryHeap<Reverse<(Time, Rank)>>,
    /// Numbers the sends and receives as they are posted.
    serial: u64,
    /// Those that are unmatched. A message is on offer to each kind of receive that would take it.
    receives: BTreeMap<(Wanted, u64), Posted>,
    messages: BTreeMap<u64, Message>,
    offers: BTreeSet<(Wanted, u64)>,
    /// The unmatched sends below this number have been released.
    released: u64,
}

impl Ordered {
    fn complete(&mut self, rank: Rank, time: Time, request: RequestId) {
        if request != RELEASED {
            self.processes[rank.index()].completed.push(Reverse((time, request)));
            self.agenda.push(Reverse((time, rank)));
        }
    }

    /// Both ends complete together, so that the order also holds where sends wait for their receives.
    fn deliver(&mut self, Message { from, to, bytes, send, .. }: Message, receive: Posted) {
        let time = send.0.max(receive.0) + LATENCY + BANDWIDTH.time_for(bytes);
        self.complete(from, time, send.1);
        self.complete(to, time, receive.1);
    }

    fn send(&mut self, message: Message) {
        let oldest =
            |wanted| self.receives.range((wanted, 0)..(wanted, u64::MAX)).next().map(|(key, _)| *key);
        let taker = message.takers().into_iter().filter_map(oldest).min_by_key(|(_, serial)| *serial);
        match taker.and_then(|key| self.receives.remove(&key)) {
            Some(receive) => self.deliver(message, receive),
            None => {
                self.offers.extend(message.takers().map(|wanted| (wanted, self.serial)));
                self.messages.insert(self.serial, message);
            }
        }
    }

    fn receive(&mut self, wanted: Wanted, receive: Posted) {
        let oldest = self.offers.range((wanted, 0)..(wanted, u64::MAX)).next();
        match oldest.and_then(|(_, serial)| self.messages.remove_entry(serial)) {
            Some((serial, message)) => {
                message.takers().into_iter().for_each(|wanted| _ = self.offers.remove(&(wanted, serial)));
                self.deliver(message, receive);
            }
            None => _ = self.receives.insert((wanted, self.serial), receive),
        }
    }

    /// Runs `rank` until it computes or waits beyond `now`.
    fn advance(&mut self, rank: Rank, now: Time) -> Result<()> {
        loop {
            let process = &mut self.processes[rank.index()];
            if process.ended || process.now > now {
                return Ok(());
            }
            let mut status = Status { now, ..Status::default() };
            if process.waiting {
                let Some(&Reverse((_, request))) = process.completed.peek().filter(|first| first.0.0 <= now)
                else {
                    return Ok(());
                };
                process.completed.pop();
                (process.waiting, status.request) = (false, request);
                process.calls.extend((request != BLOCKING).then_some(Call::Op(Op::Wait(request))));
            }
            let Call::Op(op) = self.graph.next(rank, Some(&status))? else { continue };
            if let Op::WaitAny(_) = op {
                process.waiting = true;
                continue;
            }
            process.calls.push_back(Call::Op(op.clone()));
            process.waiting = matches!(op, Op::Send { request: None, .. } | Op::Recv { request: None, .. });
            let posted = |request: Option<RequestId>| (now, request.unwrap_or(BLOCKING));
            self.serial += 1;
            match op {
                Op::Compute(time) => {
                    process.now = now + time;
                    self.agenda.push(Reverse((process.now, rank)));
                }
                Op::Background { time, request } => self.complete(rank, now + time, request),
                Op::Send { to, tag, bytes, request, .. } => {
                    self.send(Message { from: rank, to, tag, bytes, send: posted(request) })
                }
                Op::Recv { pattern, request } => {
                    self.receive((rank, pattern.from, pattern.tag), posted(request))
                }
                _ => process.ended = true,
            }
        }
    }

    /// When nothing else can happen, completes a send as an eager one would be. False if there is none.
    fn release_a_send(&mut self, now: Time) -> bool {
        let Some((serial, message)) = self.messages.range_mut(self.released..).next() else { return false };
        self.released = serial + 1;
        let (from, request) = (message.from, std::mem::replace(&mut message.send.1, RELEASED));
        self.complete(from, now, request);
        true
    }
}

/// Runs a graph, and gives a reader of the order that its ranks took.
pub fn in_sequence(graph: Box<dyn Reader>) -> Result<Box<dyn Reader>> {
    let ranks = (0..graph.comms().ranks()).map(Rank);
    let mut ordered = Ordered {
        graph,
        processes: ranks.clone().map(|_| Process::default()).collect(),
        agenda: ranks.clone().map(|rank| Reverse((Time::ZERO, rank))).collect(),
        serial: 0,
        receives: BTreeMap::new(),
        messages: BTreeMap::new(),
        offers: BTreeSet::new(),
        released: 0,
    };
    let note = "a GOAL graph was converted to one of its possible orders";
    ordered.processes[0].calls.push_back(Call::Remark(Remark::Note, note.into()));
    let mut now = Time::ZERO;
    while !ordered.agenda.is_empty() || ordered.release_a_send(now) {
        if let Some(Reverse((time, rank))) = ordered.agenda.pop() {
            now = time;
            ordered.advance(rank, now)?;
        }
    }
    match ranks.into_iter().find(|rank| !ordered.processes[rank.index()].ended) {
        Some(rank) => {
            let problem =
                format!("rank {rank} waits here for ever, so the graph has no order; `hopsim run` shows why");
            Err(Error::input(problem).at(ordered.graph.place(rank)))
        }
        None => Ok(Box::new(ordered)),
    }
}

impl Reader for Ordered {
    fn format(&self) -> &'static str {
        self.graph.format()
    }

    fn comms(&self) -> &Comms {
        self.graph.comms()
    }

    fn next(&mut self, rank: Rank, _: Option<&Status>) -> Result<Call> {
        Ok(self.processes[rank.index()].calls.pop_front().unwrap_or(Call::Op(Op::End)))
    }

    fn place(&self, rank: Rank) -> String {
        self.graph.place(rank)
    }

    fn progress(&self, rank: Rank) -> f64 {
        self.graph.progress(rank)
    }

    fn is_recording(&self) -> bool {
        false
    }
}
