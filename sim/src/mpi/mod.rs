//! MPI: ranks that run their programs, requests, matching, protocols and collectives.
//!
//! Each rank has one CPU, on which its compute and the library's work take turns. The library books
//! its work on that CPU's clock, which may thus run ahead of the present; the program goes on only
//! when the present has caught up. One-sided operations and intercommunicators are left out.

mod calls;
mod collectives;
mod cpu;
mod fifos;
mod inbox;
mod matching;
mod offload;
mod ops;
mod prefetch;
mod process;
mod protocol;
mod requests;
mod stuck;

use rustc_hash::FxHashMap;

use self::collectives::{Collectives, Task};
use self::matching::Matching;
use self::offload::Offloaded;
use self::process::{Activity, Process, Rare};
use self::protocol::Message;
use self::requests::{Book, Request};
use crate::cause::Ledger;
use crate::collective::Algorithms;
use crate::network::NetworkStats;
use crate::node::{News, Nodes};
use crate::program::{Buffer, Program};
use crate::simulate::{Outcome, Setup, Span};
use crate::slots::Slots;
use crate::spec::Host;
use crate::{Error, Progress, Rank, Result, Time, Watch};

/// How many steps pass between calls of the watch, and how many while the run crawls.
const WATCH_EVERY: [u64; 2] = [1 << 10, 1 << 5];
/// A run crawls while the solver goes over so many flows for each step.
const CRAWLING: u64 = 1000;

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
pub enum Chore {
    Matched(u32),
    Cleared(u32),
    Receive(u32),
    Advance(u32),
}

pub(crate) struct Engine<'a, L> {
    setup: &'a Setup<'a>,
    host: &'a Host,
    program: &'a mut dyn Program,
    algorithms: &'a mut dyn Algorithms,
    watch: Watch<'a>,
    nodes: Nodes<'a, Event, L>,
    ranks: Vec<Process<L>>,
    /// Where each rank's data lives; empty if that is the host for all.
    buffers: Vec<Buffer>,
    /// By rank, up to the last that has needed one.
    books: Vec<Book>,
    rares: Vec<Rare<L>>,
    requests: Slots<Request>,
    messages: Slots<Message>,
    tasks: Slots<Task>,
    matching: Matching,
    collectives: Collectives,
    /// By call.
    offloaded: FxHashMap<u32, Offloaded<L>>,
    /// The span that each rank is in, if a timeline is kept.
    open_spans: Vec<Option<Span>>,
    /// The steps and the solver's visits at the last call of the watch, and the step of the next.
    watched: (u64, u64),
    next_watch: u64,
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
        let count = program.ranks();
        let buffer = |rank| setup.buffer.unwrap_or_else(|| program.buffer(Rank(rank)));
        let all_on_host = (0..count).all(|rank| buffer(rank) == Buffer::Host);
        let buffers: Vec<_> = (0..if all_on_host { 0 } else { count }).map(buffer).collect();
        for (rank, buffer) in (0..).zip(&buffers) {
            if matches!(buffer, Buffer::Device | Buffer::Staged) {
                nodes.gpu(Rank(rank), None)?;
            }
        }
        Ok(Engine {
            setup,
            host: setup.host,
            ranks: std::iter::repeat_with(Process::default).take(count as usize).collect(),
            buffers,
            books: Vec::new(),
            rares: Vec::new(),
            open_spans: vec![None; if setup.timeline > 0 { count as usize } else { 0 }],
            collectives: Collectives::default(),
            offloaded: FxHashMap::default(),
            program,
            algorithms,
            watch,
            nodes,
            requests: Slots::default(),
            messages: Slots::with_capacity(2 * count as usize),
            tasks: Slots::default(),
            matching: Matching::default(),
            watched: (0, 0),
            next_watch: WATCH_EVERY[0],
            outcome: Outcome::default(),
        })
    }

    pub fn run(mut self) -> Result<Outcome> {
        for rank in 0..self.ranks.len() as u32 {
            self.resume(Rank(rank))?;
        }
        let (prefetches, mut upcoming) = (self.setup.is_large(), Default::default());
        loop {
            if prefetches {
                self.prefetch(&mut upcoming);
            }
            let Some(news) = self.nodes.step()? else { break };
            self.tick()?;
            if let News::Event(event) = news {
                self.handle(event)?;
            }
        }
        if self.ranks.iter().any(|rank| rank.activity != Activity::Finished) {
            return Err(self.stuck());
        }
        self.check_leftovers()?;
        let (mut outcome, ranks) = (std::mem::take(&mut self.outcome), std::mem::take(&mut self.ranks));
        self.nodes.report(&mut outcome);
        // The results take the engine's place in memory.
        drop(self);
        outcome.finish = ranks.iter().map(|rank| rank.cpu.time).collect();
        outcome.compute.resize(ranks.len(), Time::ZERO);
        Ok(outcome)
    }

    #[inline]
    fn tick(&mut self) -> Result<()> {
        self.outcome.events += 1;
        if self.outcome.events == self.next_watch { self.report() } else { Ok(()) }
    }

    #[cold]
    fn report(&mut self) -> Result<()> {
        if self.messages.in_use() > MAX_IN_FLIGHT {
            let remedy = "use fewer ranks, or an algorithm that sends fewer at once, such as `pairwise`";
            return Err(Error::unfinished(format!(
                "incomplete: over {MAX_IN_FLIGHT} messages are under way, the limit; {remedy}"
            )));
        }
        let (steps, &NetworkStats { events, visits, .. }) = (self.outcome.events, self.nodes.stats());
        let (steps_before, visits_before) = std::mem::replace(&mut self.watched, (steps, visits));
        let crawls = visits - visits_before > CRAWLING * (steps - steps_before);
        self.next_watch = steps + WATCH_EVERY[usize::from(crawls)];
        // A program can be far ahead of its messages.
        let (sent, under_way) = (self.outcome.messages as f64, self.messages.in_use() as f64);
        let issued =
            self.program.progress().or(self.program.expected_messages().map(|all| (sent / all).min(1.0)));
        let done = issued.map(|share| share * (1.0 - under_way / sent.max(1.0)));
        (self.watch)(Progress { now: self.nodes.now, events: steps + events, done, crawls })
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
}
