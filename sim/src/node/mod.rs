//! The nodes: NICs, PCIe, GPUs and shared memory, between MPI above and a network model below.
//!
//! MPI hands over a message or a copy with the events that it wants back. The nodes cut it into
//! legs, each of which waits for an engine and then runs as one transfer. They also keep the event
//! queue, since they are the ones that must keep it in step with the network's.

mod journey;
mod layout;
mod leg;
mod solo;
mod tree;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use slab::Slab;

use self::journey::Journey;
pub(crate) use self::journey::{Cargo, Delivery};
use self::layout::{Layout, spread};
use self::leg::{Leg, Pool};
use self::solo::Solo;
pub(crate) use self::tree::Flow;
use self::tree::Tree;
use crate::cause::{Ledger, Stamp};
use crate::network::{Network, Notice, Tally, Transfer};
use crate::queue::Queue;
use crate::simulate::Setup;
use crate::spec::{Host, MAX_DEVICES};
use crate::{ChannelId, Error, NodeId, Rank, Result, SwitchId, Time};

/// Where a rank runs, and the devices that it is bound to.
#[derive(Clone, Copy)]
struct Seat {
    node: NodeId,
    rail: u8,
    gpu: u8,
    /// The messages that it has sent, which key its random choices.
    sent: u32,
}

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
    /// The payload that crossed the network, and the same weighted by hops between switches.
    pub network_bytes: u64,
    pub hop_bytes: f64,
    setup: &'a Setup<'a>,
    host: &'a Host,
    layout: Layout,
    network: Box<dyn Network + 'a>,
    queue: Queue<Event<E>>,
    notices: VecDeque<Notice>,
    seats: Vec<Seat>,
    /// Whether some node has several NICs.
    has_rails: bool,
    legs: Slab<Leg<E, L>>,
    /// By leg, if ledgers are kept.
    solo: Vec<Solo>,
    journeys: Slab<Journey<E>>,
    trees: Vec<Tree>,
    /// Filled when the first tree needs it.
    channel_between: FxHashMap<(SwitchId, SwitchId), ChannelId>,
    /// The engines of each NIC, then three pools for each GPU: two for copies, one for kernels.
    pools: Vec<Pool>,
    /// When each NIC can next send and receive, if its message rate is limited.
    next_message: Vec<[Time; 2]>,
    transfer: Transfer,
}

impl<'a, E: Copy, L: Ledger> Nodes<'a, E, L> {
    pub fn new(setup: &'a Setup<'a>) -> Result<Self> {
        let (host, fabric, node_of) = (setup.host, setup.wire.fabric, &setup.shape.node_of);
        let mut sharing = vec![(0, 0); node_of.iter().max().map_or(0, |last| last.index() + 1)];
        node_of.iter().for_each(|node| sharing[node.index()].0 += 1);
        let (mut seats, mut most_nics) = (Vec::with_capacity(node_of.len()), 1);
        for &node in node_of {
            let (ranks, local) = sharing[node.index()];
            sharing[node.index()].1 += 1;
            let nics = fabric.nics_of(node).len() as u32;
            let rail = spread(&host.nic.binding, local, ranks, nics);
            if rail >= nics || nics > MAX_DEVICES {
                let problem = format!("node {node} has {nics} NICs, so a rank cannot use number {rail}");
                return Err(Error::key(
                    "machine.nic.binding",
                    format!("{problem}; number them from 0, at most {MAX_DEVICES}"),
                ));
            }
            most_nics = most_nics.max(nics);
            let gpu = spread(&host.gpu.binding, local, ranks, host.gpu.count);
            seats.push(Seat { node, rail: rail as u8, gpu: gpu as u8, sent: 0 });
        }
        let layout = Layout::new(host, most_nics);
        let capacities: Vec<_> = layout.resources.iter().map(|resource| resource.capacity).collect();
        if capacities.len() * sharing.len() > 1 << 26 {
            return Err(Error::key(
                "machine",
                "the nodes have more than 2^26 shared parts in all; use fewer nodes or devices",
            ));
        }
        let limited_nics = if host.nic.message_rate.is_some() { fabric.nics() } else { 0 };
        Ok(Nodes {
            now: Time::ZERO,
            stamp: Stamp::default(),
            network_bytes: 0,
            hop_bytes: 0.0,
            setup,
            host,
            layout,
            network: setup.model.build(setup.wire, capacities.repeat(sharing.len()))?,
            queue: Queue::default(),
            notices: VecDeque::new(),
            seats,
            has_rails: most_nics > 1,
            legs: Slab::new(),
            solo: Vec::new(),
            journeys: Slab::new(),
            trees: Vec::new(),
            channel_between: FxHashMap::default(),
            pools: Vec::new(),
            next_message: vec![[Time::ZERO; 2]; limited_nics as usize],
            transfer: Transfer::default(),
        })
    }

    #[inline]
    pub fn same_node(&self, a: Rank, b: Rank) -> bool {
        self.seats[a.index()].node == self.seats[b.index()].node
    }

    pub fn tally(&mut self) -> &mut Tally {
        self.network.tally()
    }

    #[inline]
    pub fn schedule(&mut self, time: Time, event: E) {
        self.queue.push(time, Event::Above(event));
    }

    /// Takes one step; `None` when nothing is left to happen.
    #[inline]
    pub fn step(&mut self) -> Result<Option<News<E>>> {
        let event = if let Some(notice) = self.notices.pop_front() {
            self.notice(notice)?
        } else {
            let due = self.queue.peek();
            if due != Some(self.now) && self.run_network(due.unwrap_or(Time::NEVER))? {
                return Ok(Some(News::Nothing));
            }
            let Some((time, event)) = self.queue.pop_until(Time::NEVER) else { return Ok(None) };
            self.move_to(time)?;
            self.handle(event)?
        };
        Ok(Some(event.map_or(News::Nothing, News::Event)))
    }

    /// Returns whether the network stopped at or before `until`.
    fn run_network(&mut self, until: Time) -> Result<bool> {
        let mut notices = Vec::from(std::mem::take(&mut self.notices));
        let stopped = self.network.advance(until, &mut notices)?;
        self.notices = notices.into();
        stopped.map_or(Ok(false), |time| self.move_to(time).map(|()| true))
    }

    #[inline]
    fn move_to(&mut self, time: Time) -> Result<()> {
        self.now = time;
        if time == Time::NEVER { Err(Error::clock_overflow()) } else { Ok(()) }
    }
}
