//! The nodes: NICs, PCIe, GPUs and shared memory, between MPI above and a network model below.
//!
//! MPI hands over a message or a copy with the events that it wants back. The nodes cut it into
//! legs, each of which waits for an engine and then runs as one transfer. They also keep the event
//! queue, since they are the ones that must keep it in step with the network's.

mod attribution;
mod engines;
mod journey;
mod layout;
mod leg;
mod prefetch;
mod rounds;
mod seats;
mod stripes;
mod transfer;
mod tree;

use rustc_hash::FxHashMap;

use self::attribution::Uncontended;
use self::engines::Engines;
use self::journey::Journey;
pub(crate) use self::journey::{Cargo, Delivery};
use self::layout::Layout;
use self::leg::Leg;
use self::prefetch::Upcoming;
use self::rounds::Rounds;
pub use self::rounds::Sent;
use self::seats::Seats;
use self::stripes::Stripes;
pub(crate) use self::tree::Flow;
use self::tree::Tree;
use crate::cause::{Cause, Ledger, Stamp};
use crate::network::{Network, NetworkStats, NodeResources, Transfer, TransferEvent};
use crate::queue::Queue;
use crate::simulate::{Outcome, Setup};
use crate::slots::Slots;
use crate::spec::Host;
use crate::usage::Usage;
use crate::{ChannelId, Error, Rank, Result, SwitchId, Time};

#[derive(Clone, Copy)]
enum Event<E> {
    Above(E),
    /// A leg asks for its engine.
    Ready(u32),
    /// It has one, and its start-up is over.
    Begin(u32),
    /// It reaches the destination's NIC.
    Lands(u32),
    /// It is where it was going.
    Done(u32),
    /// An engine of this pool has rested.
    Rested(u32),
}

/// What the nodes tell MPI.
pub(crate) enum News<E> {
    /// An event that MPI asked for. If a transfer set it off, [`Nodes::stamp`] tells how.
    Event(E),
    /// Only that time has passed.
    Nothing,
}

/// All nodes of a run. `E` is MPI's type of event.
pub(crate) struct Nodes<'a, E, L> {
    pub now: Time,
    /// The past of the transfer that set off the last event.
    pub stamp: Stamp<L>,
    pub usage: Usage,
    /// The payload that crossed the network, and the same weighted by hops between switches.
    network_bytes: u64,
    hop_bytes: f64,
    setup: &'a Setup<'a>,
    host: &'a Host,
    layout: Layout,
    network: Box<dyn Network + 'a>,
    queue: Queue<Event<E>>,
    /// What the network has told, of which the first `noticed` have been acted on.
    notices: Vec<TransferEvent>,
    noticed: usize,
    seats: Seats<'a>,
    legs: Slots<Leg<E, L>>,
    /// If ledgers are kept: what each leg would take alone, what those who wait for an engine of each
    /// pool wait for, and the transfers between nodes.
    uncontended: Vec<Uncontended>,
    engine_causes: FxHashMap<u32, Cause>,
    rounds: Rounds,
    journeys: Slots<Journey<E>>,
    stripes: Slots<Stripes<E>>,
    trees: Vec<Tree>,
    /// Filled when the first tree needs it.
    channel_between: FxHashMap<(SwitchId, SwitchId), ChannelId>,
    engines: Engines,
    /// The picosecond at which each NIC can next send, and next receive, if its message rate is limited.
    /// Plain zeros take neither time nor memory until they are used.
    next_message: [Vec<u64>; 2],
    message_interval: Option<Time>,
    /// Bytes on the wire for each byte of payload.
    wire_factor: f64,
    transfer: Transfer,
    upcoming: Upcoming<E>,
}

impl<'a, E: Copy, L: Ledger> Nodes<'a, E, L> {
    pub fn new(setup: &'a Setup<'a>) -> Result<Self> {
        let (host, fabric, seats) = (setup.host, setup.network.fabric, Seats::new(setup)?);
        let layout = Layout::new(host, seats.most_nics);
        if layout.resources.len() * seats.nodes as usize > 1 << 26 {
            return Err(Error::key(
                "machine",
                "the nodes have more than 2^26 shared parts in all; use fewer nodes or devices",
            ));
        }
        let resources = NodeResources {
            capacities: layout.resources.iter().map(|resource| resource.capacity).collect(),
            nodes: seats.nodes,
            tolerance: setup.tolerance,
            prefetch: setup.is_large(),
        };
        let limited_nics = if host.nic.message_rate.is_some() { fabric.nics() } else { 0 };
        Ok(Nodes {
            now: Time::ZERO,
            stamp: Stamp::default(),
            usage: Usage::default(),
            network_bytes: 0,
            hop_bytes: 0.0,
            setup,
            host,
            layout,
            network: setup.model.build(setup.network, resources)?,
            queue: Queue::default(),
            notices: Vec::new(),
            noticed: 0,
            seats,
            legs: Slots::with_capacity(2 * setup.shape.node_of.len()),
            uncontended: Vec::new(),
            engine_causes: FxHashMap::default(),
            rounds: Rounds::default(),
            stripes: Slots::default(),
            journeys: Slots::default(),
            trees: Vec::new(),
            channel_between: FxHashMap::default(),
            engines: Engines::default(),
            next_message: [(); 2].map(|()| vec![0; limited_nics as usize]),
            message_interval: host.nic.message_rate.map(|rate| Time::from_secs(1.0 / rate.0)),
            wire_factor: setup.network.packet.wire_factor(),
            transfer: Transfer::default(),
            upcoming: Upcoming::default(),
        })
    }

    #[inline]
    pub fn same_node(&self, a: Rank, b: Rank) -> bool {
        self.seats.node(a) == self.seats.node(b)
    }

    pub fn stats(&self) -> &NetworkStats {
        self.network.stats()
    }

    /// Hands over what the nodes and the network have counted, at the end of a run.
    pub fn report(&mut self, outcome: &mut Outcome) {
        (outcome.network_bytes, outcome.hop_bytes) = (self.network_bytes, self.hop_bytes);
        (outcome.usage, outcome.network) = (self.usage, self.stats().clone());
        outcome.rounds = self.rounds.heaviest().into_iter().map(|(_, sent)| sent).collect();
    }

    #[inline]
    pub fn schedule(&mut self, time: Time, event: E) {
        self.queue.push(time, Event::Above(event));
    }

    /// Takes one step; `None` when nothing is left to happen.
    #[inline]
    pub fn step(&mut self) -> Result<Option<News<E>>> {
        let event = if let Some(&notice) = self.notices.get(self.noticed) {
            self.noticed += 1;
            self.notice(notice)?
        } else {
            self.notices.clear();
            self.noticed = 0;
            let due = self.queue.peek();
            if due != Some(self.now) && self.run_network(due.unwrap_or(Time::NEVER))? {
                return Ok(Some(News::Nothing));
            }
            let Some((time, event)) = self.queue.pop_until(Time::NEVER) else { return Ok(None) };
            self.move_to(time)?;
            self.upcoming.taken();
            self.handle(event)?
        };
        Ok(Some(event.map_or(News::Nothing, News::Event)))
    }

    /// Returns whether the network stopped at or before `until`.
    fn run_network(&mut self, until: Time) -> Result<bool> {
        let stopped = self.network.advance(until, &mut self.notices)?;
        self.upcoming.network_has_run();
        stopped.map_or(Ok(false), |time| self.move_to(time).map(|()| true))
    }

    #[inline]
    fn move_to(&mut self, time: Time) -> Result<()> {
        self.now = time;
        if time == Time::NEVER { Err(Error::clock_overflow()) } else { Ok(()) }
    }
}
