//! Turns a graph into a sequence for each rank, for formats that have no dependencies.
//!
//! The graph is run on a nominal network without contention, and each wait for any request becomes a
//! wait for the one that came first there. On another machine the graph might take another order.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use hopsim_sim::program::{Op, Pattern, Status};
use hopsim_sim::{Error, Rank, Rate, RequestId, Result, Time};
use rustc_hash::FxHashMap;

use crate::trace::comms::Comms;
use crate::trace::reader::{Call, Reader, Remark};

const LATENCY: Time = Time::from_nanos(1000);
const BANDWIDTH: Rate = Rate(10e9);

/// When a request was posted, and its number.
type Posted = (Time, RequestId);

#[derive(Default)]
struct Process {
    calls: VecDeque<Call>,
    completed: BinaryHeap<Reverse<(Time, RequestId)>>,
    status: Status,
    waiting: bool,
    ended: bool,
    /// By the sender that they name.
    receives: FxHashMap<Option<Rank>, VecDeque<(Pattern, Posted)>>,
    /// Unmatched messages to this rank by sender, with tag and size.
    messages: FxHashMap<Rank, VecDeque<(u32, u64, Posted)>>,
}

struct Ordered {
    graph: Box<dyn Reader>,
    processes: Vec<Process>,
    /// When each rank may be able to go on.
    agenda: BinaryHeap<Reverse<(Time, Rank)>>,
    /// Sends that no receive has matched yet, oldest first; some may since have been.
    unmatched: VecDeque<(Rank, Rank)>,
}

/// Stands for the request of a send that was completed before it was matched.
const RELEASED: RequestId = RequestId(u32::MAX);

impl Ordered {
    fn complete(&mut self, rank: Rank, time: Time, request: RequestId) {
        if request != RELEASED {
            self.processes[rank.index()].completed.push(Reverse((time, request)));
            self.agenda.push(Reverse((time, rank)));
        }
    }

    /// Both ends complete together, so that the order also holds where sends wait for their receives.
    fn deliver(&mut self, from: Rank, to: Rank, bytes: u64, send: Posted, receive: Posted) {
        let time = send.0.max(receive.0) + LATENCY + BANDWIDTH.time_for(bytes);
        self.complete(from, time, send.1);
        self.complete(to, time, receive.1);
    }

    fn send(&mut self, from: Rank, to: Rank, tag: u32, bytes: u64, send: Posted) {
        let receiver = &mut self.processes[to.index()];
        let receive = [Some(from), None].iter().find_map(|source| {
            let receives = receiver.receives.get_mut(source)?;
            receives.remove(
                receives.iter().position(|(pattern, _)| pattern.tag.is_none_or(|wanted| wanted == tag))?,
            )
        });
        match receive {
            Some((_, receive)) => self.deliver(from, to, bytes, send, receive),
            None => {
                receiver.messages.entry(from).or_default().push_back((tag, bytes, send));
                self.unmatched.push_back((from, to));
            }
        }
    }

    fn receive(&mut self, to: Rank, pattern: Pattern, receive: Posted) {
        let receiver = &mut self.processes[to.index()];
        let take = |(&from, messages): (&Rank, &mut VecDeque<(u32, u64, Posted)>)| {
            let found =
                messages.iter().position(|(tag, ..)| pattern.tag.is_none_or(|wanted| wanted == *tag))?;
            Some((from, messages.remove(found)?))
        };
        let message = match &pattern.from {
            Some(from) => receiver.messages.get_mut(from).and_then(|messages| take((from, messages))),
            None => receiver.messages.iter_mut().find_map(take),
        };
        match message {
            Some((from, (_, bytes, send))) => self.deliver(from, to, bytes, send, receive),
            None => receiver.receives.entry(pattern.from).or_default().push_back((pattern, receive)),
        }
    }

    /// Runs `rank` until it computes or waits beyond `now`.
    fn advance(&mut self, rank: Rank, now: Time) -> Result<()> {
        loop {
            let process = &mut self.processes[rank.index()];
            if process.ended || process.status.now > now {
                return Ok(());
            }
            process.status.now = now;
            if process.waiting {
                let Some(&Reverse((_, request))) = process.completed.peek().filter(|first| first.0.0 <= now)
                else {
                    return Ok(());
                };
                process.completed.pop();
                (process.waiting, process.status.request) = (false, request);
                process.calls.push_back(Call::Op(Op::Wait(request)));
            }
            let Call::Op(op) = self.graph.next(rank, Some(&process.status))? else { continue };
            if let Op::WaitAny(_) = op {
                process.waiting = true;
                continue;
            }
            process.calls.push_back(Call::Op(op.clone()));
            match op {
                Op::Compute(time) => {
                    process.status.now += time;
                    self.agenda.push(Reverse((process.status.now, rank)));
                }
                Op::Background { time, request } => self.complete(rank, now + time, request),
                Op::Send { to, tag, bytes, request: Some(id), .. } => {
                    self.send(rank, to, tag, bytes, (now, id))
                }
                Op::Recv { pattern, request: Some(id) } => self.receive(rank, pattern, (now, id)),
                _ => process.ended = true,
            }
        }
    }

    /// When nothing else can happen, completes a send as an eager one would be. False if there is none.
    fn release_a_send(&mut self, now: Time) -> bool {
        while let Some((from, to)) = self.unmatched.pop_front() {
            let messages = self.processes[to.index()].messages.get_mut(&from).into_iter().flatten();
            if let Some(request) =
                messages.map(|(.., (_, request))| request).find(|request| **request != RELEASED)
            {
                let request = std::mem::replace(request, RELEASED);
                self.complete(from, now, request);
                return true;
            }
        }
        false
    }
}

/// Runs a graph, and gives a reader of the order that its ranks took.
pub fn in_sequence(graph: Box<dyn Reader>) -> Result<Box<dyn Reader>> {
    let ranks = (0..graph.comms().ranks()).map(Rank);
    let mut ordered = Ordered {
        graph,
        processes: ranks.clone().map(|_| Process::default()).collect(),
        agenda: ranks.clone().map(|rank| Reverse((Time::ZERO, rank))).collect(),
        unmatched: VecDeque::new(),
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
