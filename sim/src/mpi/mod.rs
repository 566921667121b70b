//! MPI: ranks that run their programs, requests, matching, protocols and collectives.
//!
//! Each rank has one CPU, on which its compute and the library's work take turns. The library books
//! its work on that CPU's clock, which may thus run ahead of the present; the program goes on only
//! when the present has caught up. One-sided operations and intercommunicators are left out.

mod collectives;
mod cpu;
mod fifos;
mod matching;
mod offload;
mod ops;
mod protocol;
mod requests;
mod stuck;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use slab::Slab;

use self::collectives::{Collectives, Task};
use self::matching::Matching;
use self::offload::Offloaded;
use self::protocol::Message;
use self::requests::Request;
use crate::cause::{Ledger, Stamp};
use crate::collective::Algorithms;
use crate::node::{News, Nodes};
use crate::program::{Buffer, Op, Program, Status};
use crate::simulate::{Outcome, Setup, Span};
use crate::spec::Host;
use crate::{Error, Progress, Rank, Result, Time, Watch};

/// How many steps pass between calls of the watch.
const WATCH_EVERY: u64 = 1 << 12;

/// So many messages take about 8 GiB.
const MAX_IN_FLIGHT: usize = 1 << 24;

/// Events carry the key of a message, request or collective call.
#[derive(Clone, Copy)]
enum Event {
    Resume(Rank),
    /// The send side of a message is complete.
    Sent(u32),
    /// An eager message, or the request to send of a rendezvous, has arrived.
    Announced(u32),
    /// The answer to a request to send has arrived.
    Cleared(u32),
    /// The data of a rendezvous has arrived.
    Arrived(u32),
    Complete(u32),
    /// A collective's data has passed the top of its tree in the switches.
    Streamed(u32),
    /// The result of such a collective has reached the rank of this task.
    Offloaded(u32),
    /// Background traffic has arrived.
    Absorbed,
}

/// Library work that had to wait until its rank stopped computing.
#[derive(Clone, Copy)]
enum Chore {
    Matched(u32),
    Cleared(u32),
    Receive(u32),
    Advance(u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Activity {
    Computing,
    /// In an MPI call that will return when its CPU time is over.
    Calling,
    Waiting(u32),
    WaitingForAny,
    Probing,
    Finished,
}

struct Process<L> {
    /// When its CPU is free.
    cpu: Stamp<L>,
    /// Its compute time so far; once it has finished, `status.now` is when.
    computed: Time,
    activity: Activity,
    buffer: Buffer,
    status: Status,
    rare: Option<Box<Rare<L>>>,
}

/// What a rank that only calls blocking collectives never needs.
#[derive(Default)]
struct Rare<L> {
    /// The key of each request by the program's number for it.
    numbered: Vec<Option<u32>>,
    /// Requests that are complete but not waited for, oldest first, with some stale entries.
    completed: VecDeque<u32>,
    unclaimed: u32,
    /// The requests that a wait for any is about; all if empty.
    awaited: Box<[crate::RequestId]>,
    chores: Vec<Chore>,
    /// An operation that runs before the program is asked again.
    held: Option<Op>,
    /// The clock of library work that goes on while the rank computes.
    background: Stamp<L>,
    /// Its largest registered buffer.
    registered: u64,
    /// How many draws of noise it has made.
    draws: u64,
}

pub(crate) struct Engine<'a, L> {
    setup: &'a Setup<'a>,
    host: &'a Host,
    program: &'a mut dyn Program,
    algorithms: &'a mut dyn Algorithms,
    watch: Watch<'a>,
    nodes: Nodes<'a, Event, L>,
    ranks: Vec<Process<L>>,
    requests: Slab<Request>,
    messages: Slab<Message>,
    tasks: Slab<Task>,
    matching: Matching,
    collectives: Collectives,
    /// By call.
    offloaded: FxHashMap<u32, Offloaded<L>>,
    /// The span that each rank is in, if a timeline is kept.
    open_spans: Vec<Option<Span>>,
    outcome: Outcome,
}

impl<'a, L: Ledger> Engine<'a, L> {
    pub fn new(
        setup: &'a Setup<'a>,
        program: &'a mut dyn Program,
        algorithms: &'a mut dyn Algorithms,
        watch: Watch<'a>,
    ) -> Result<Self> {
        let nodes = Nodes::new(setup)?;
        let ranks = (0..program.ranks()).map(|rank| {
            let buffer = setup.buffer.unwrap_or_else(|| program.buffer(Rank(rank)));
            if matches!(buffer, Buffer::Device | Buffer::Staged) {
                nodes.gpu(Rank(rank), None)?;
            }
            let (cpu, status) = Default::default();
            Ok(Process {
                cpu,
                computed: Time::ZERO,
                activity: Activity::Computing,
                buffer,
                status,
                rare: None,
            })
        });
        let ranks = ranks.collect::<Result<Vec<_>>>()?;
        Ok(Engine {
            setup,
            host: setup.host,
            open_spans: vec![None; if setup.timeline > 0 { ranks.len() } else { 0 }],
            collectives: Collectives::default(),
            offloaded: FxHashMap::default(),
            program,
            algorithms,
            watch,
            nodes,
            ranks,
            requests: Slab::new(),
            messages: Slab::new(),
            tasks: Slab::new(),
            matching: Matching::default(),
            outcome: Outcome::default(),
        })
    }

    pub fn run(mut self) -> Result<Outcome> {
        for rank in 0..self.ranks.len() as u32 {
            self.resume(Rank(rank))?;
        }
        while let Some(news) = self.nodes.step()? {
            self.tick()?;
            if let News::Event(event) = news {
                self.handle(event)?;
            }
        }
        if self.ranks.iter().any(|rank| rank.activity != Activity::Finished) {
            return Err(self.stuck());
        }
        self.warn_of_leftovers();
        let mut outcome = self.outcome;
        outcome.finish = self.ranks.iter().map(|rank| rank.status.now).collect();
        outcome.compute = self.ranks.iter().map(|rank| rank.computed).collect();

        (outcome.network_bytes, outcome.hop_bytes) = (self.nodes.network_bytes, self.nodes.hop_bytes);
        outcome.network = std::mem::take(self.nodes.tally());
        Ok(outcome)
    }

    #[inline]
    fn tick(&mut self) -> Result<()> {
        self.outcome.events += 1;
        if self.outcome.events.is_multiple_of(WATCH_EVERY) { self.report() } else { Ok(()) }
    }

    #[cold]
    fn report(&mut self) -> Result<()> {
        if self.messages.len() > MAX_IN_FLIGHT {
            let remedy = "use fewer ranks, or an algorithm that sends fewer at once, such as `pairwise`";
            return Err(Error::unfinished(format!(
                "incomplete: over {MAX_IN_FLIGHT} messages are under way, the limit; {remedy}"
            )));
        }
        let events = self.outcome.events + self.nodes.tally().events;
        let expected = self.program.expected_messages();
        let done = expected
            .map(|all| ((self.outcome.messages - self.messages.len() as u64) as f64 / all).min(1.0))
            .or(self.program.progress());
        (self.watch)(Progress { now: self.nodes.now, events, done })
    }

    #[inline]
    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Resume(rank) => self.resume(rank),
            Event::Sent(message) => self.sent(message),
            Event::Announced(message) => self.announced(message),
            Event::Cleared(message) => self.cleared(message),
            Event::Arrived(message) => self.arrived(message),
            Event::Complete(request) => {
                self.hear_of_request(request);
                self.complete(request);
                Ok(())
            }
            Event::Streamed(call) => self.streamed(call),
            Event::Offloaded(task) => self.offloaded(task),
            Event::Absorbed => Ok(()),
        }
    }

    fn rare(&mut self, rank: Rank) -> &mut Rare<L> {
        self.ranks[rank.index()].rare.get_or_insert_default()
    }
}
