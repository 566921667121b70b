//! The life of one message: inline, eager or rendezvous, from host or GPU memory, and what each
//! protocol costs the two CPUs.
//!
//! A rendezvous is a request to send, an answer once the receive has matched, and then the data. Where
//! the CPU drives the adapter, it sends and receives each of these as it does any message.

use super::requests::What;
use super::{Activity, Chore, Engine, Event};
use crate::cause::{Cause, Ledger};
use crate::node::{Cargo, Delivery};
use crate::program::SendMode;
use crate::spec::GpuTransfer;
use crate::usage::Feature;
use crate::{CommId, Rank, Result};

#[derive(Clone, Copy)]
pub struct Envelope {
    pub from: Rank,
    pub to: Rank,
    pub tag: u32,
    pub comm: CommId,
    pub bytes: u64,
}

/// Who is told when one end of a message is complete.
#[derive(Clone, Copy)]
pub enum Party {
    Request(u32),
    Task(u32),
}

#[derive(Clone, Copy)]
pub enum Side {
    Send,
    Receive,
}

impl Side {
    #[inline]
    pub fn other(self) -> Side {
        match self {
            Side::Send => Side::Receive,
            Side::Receive => Side::Send,
        }
    }
}

#[repr(align(64))]
pub struct Message {
    pub envelope: Envelope,
    /// Its neighbours among its destination's unexpected messages.
    pub neighbours: [u32; 2],
    /// Whether its envelope has been offered for matching.
    pub presented: bool,
    /// `None` once the send is complete.
    sender: Option<Party>,
    pub receiver: Option<Party>,
    of_collective: bool,
    mode: SendMode,
    cargo: Cargo,
    pub rendezvous: bool,
    remote: bool,
    on_gpu: bool,
    announced: bool,
    unexpected: bool,
    received: bool,
    /// Whether its send completes on an answer from the receiver.
    acknowledged: bool,
}

impl Message {
    /// The rank at one end, and who is told there.
    #[inline]
    pub fn end(&self, side: Side) -> (Rank, Option<Party>) {
        match side {
            Side::Send => (self.envelope.from, self.sender),
            Side::Receive => (self.envelope.to, self.receiver),
        }
    }
}

impl<L: Ledger> Engine<'_, L> {
    /// A message that has yet to be sent, with its protocol chosen.
    #[inline]
    pub(super) fn message(&mut self, envelope: Envelope, sender: Party, mode: SendMode, on_gpu: bool) -> u32 {
        let (mpi, bytes) = (&self.host.mpi, envelope.bytes);
        let (remote, on_gpu) = (!self.nodes.same_node(envelope.from, envelope.to), on_gpu && bytes > 0);
        let own_limit = self.host.node.shared_memory.eager_limit.filter(|_| !remote);
        let rendezvous = bytes > own_limit.unwrap_or(mpi.eager_limit).0;
        let cargo = match mpi.gpu.transfer {
            _ if !on_gpu || (mpi.gpu.transfer == GpuTransfer::BySize && bytes <= mpi.gpu.mapped_limit.0) => {
                if bytes <= mpi.inline_limit.0 && !rendezvous {
                    Cargo::Inline
                } else {
                    Cargo::Host
                }
            }
            _ if !remote && mpi.gpu.peer_copies => Cargo::Direct,
            GpuTransfer::Direct if remote => Cargo::Direct,
            GpuTransfer::BySize if remote && bytes <= mpi.gpu.direct_limit.0 => Cargo::Direct,
            _ => Cargo::Pipelined,
        };
        self.outcome.messages += 1;
        self.outcome.bytes = self.outcome.bytes.saturating_add(bytes);
        self.messages.insert(Message {
            envelope,
            neighbours: [0; 2],
            presented: false,
            of_collective: matches!(sender, Party::Task(_)),
            sender: Some(sender),
            receiver: None,
            mode,
            cargo,
            rendezvous,
            remote,
            on_gpu,
            announced: false,
            unexpected: false,
            received: false,
            acknowledged: false,
        })
    }

    pub(super) fn send(&mut self, key: u32) -> Result<()> {
        let (host, &Message { envelope: Envelope { from, bytes, .. }, sender, mode, rendezvous, .. }) =
            (self.host, &self.messages[key]);
        self.work(from, Cause::SendOverhead, host.mpi.send_overhead);
        if matches!(sender, Some(Party::Task(_))) || self.ranks[from.index()].activity == Activity::Calling {
            self.work(from, Cause::NonblockingOverhead, host.mpi.nonblocking_overhead);
        }
        self.prepare(key, from);
        if mode == SendMode::Buffered {
            self.work_at(from, Cause::LocalCopy, host.node.copy_rate, bytes);
            self.release_sender(key)?;
        }
        if rendezvous {
            self.prepare_rendezvous(key, from);
            return self.control(key, false, Event::Announced(key));
        }
        self.transmit(key, Event::Announced(key))
    }

    /// The copies and GPU handling that both ends of a message pay.
    #[inline]
    fn prepare(&mut self, key: u32, rank: Rank) {
        let (mpi, &Message { envelope, cargo, rendezvous, remote, on_gpu, .. }) =
            (&self.host.mpi, &self.messages[key]);
        if on_gpu {
            let mapped = if matches!(cargo, Cargo::Inline | Cargo::Host) { envelope.bytes } else { 0 };
            let usage = &mut self.nodes.usage;
            usage.note(if remote { Feature::GpuRemote } else { Feature::GpuLocal }, true);
            usage.note(Feature::GpuPipelined, cargo == Cargo::Pipelined);
            self.work(rank, Cause::GpuOverhead, mpi.gpu.overhead);
            self.work_at(rank, Cause::MappedCopy, mpi.gpu.mapped_rate, mapped);
        }
        if rendezvous {
            return;
        }
        if remote && cargo == Cargo::Host && envelope.bytes <= mpi.copy_limit.0 {
            self.work_at(rank, Cause::EagerCopy, mpi.eager_copy_rate, envelope.bytes);
        } else if !remote && cargo != Cargo::Direct {
            let rate = self.host.node.shared_memory.eager_copy_rate;
            self.work_at(rank, Cause::SharedEagerCopy, rate, envelope.bytes);
        }
    }

    fn prepare_rendezvous(&mut self, key: u32, rank: Rank) {
        let (mpi, &Message { envelope: Envelope { bytes, .. }, remote, .. }) =
            (&self.host.mpi, &self.messages[key]);
        match self.host.node.shared_memory.rendezvous_overhead {
            Some(own) if !remote => self.work(rank, Cause::SharedRendezvous, own),
            _ => self.work(rank, Cause::RendezvousOverhead, mpi.rendezvous_overhead),
        }
        if !remote || (mpi.registration.cached && bytes <= self.rare(rank).registered) {
            return;
        }
        if mpi.registration.cached {
            self.rare(rank).registered = bytes;
        }
        self.work(rank, Cause::Registration, mpi.registration.latency);
        self.work_at(rank, Cause::Pinning, mpi.registration.rate, bytes);
    }

    /// Sends an empty message along with the data, or `back` against it.
    fn control(&mut self, key: u32, back: bool, arrived: Event) -> Result<()> {
        let Envelope { from, to, .. } = self.messages[key].envelope;
        let (from, to) = if back { (to, from) } else { (from, to) };
        if back {
            self.drive_adapter(key, from, Side::Send);
        }
        let process = &mut self.ranks[from.index()];
        let delivery = Delivery {
            from,
            to,
            bytes: 0,
            number: process.number_message(),
            cargo: Cargo::Control,
            left: None,
            arrived,
        };
        self.nodes.send(delivery, process.clock(&mut self.rares))
    }

    /// Charges a CPU that drives its adapter for sending or receiving one more message of a protocol.
    #[inline]
    fn drive_adapter(&mut self, key: u32, rank: Rank, side: Side) {
        if self.host.nic.cpu_driven && self.messages[key].remote {
            match side {
                Side::Send => self.work(rank, Cause::SendOverhead, self.host.mpi.send_overhead),
                Side::Receive => self.work(rank, Cause::ReceiveOverhead, self.host.mpi.receive_overhead),
            }
        }
    }

    /// Hands the data to the node.
    fn transmit(&mut self, key: u32, arrived: Event) -> Result<()> {
        let &Message {
            envelope: Envelope { from, to, bytes, .. },
            sender,
            mode,
            cargo,
            rendezvous,
            remote,
            ..
        } = &self.messages[key];
        if remote && cargo == Cargo::Inline {
            self.work_at(from, Cause::Pio, self.host.nic.pio_rate, bytes);
        }
        let needs_answer = mode == SendMode::Synchronous && !rendezvous;
        let left = (sender.is_some() && !needs_answer).then_some(Event::Sent(key));
        let process = &mut self.ranks[from.index()];
        let delivery = Delivery { from, to, bytes, number: process.number_message(), cargo, left, arrived };
        self.nodes.send(delivery, process.clock(&mut self.rares))?;
        self.move_by_cpu(key, from);
        Ok(())
    }

    /// Has the CPU of `rank` move a message to or from its adapter, if that has no DMA.
    #[inline]
    fn move_by_cpu(&mut self, key: u32, rank: Rank) {
        let message = &self.messages[key];
        if self.host.nic.cpu_driven && message.remote && message.cargo != Cargo::Inline {
            self.work_at(rank, Cause::Pio, self.nodes.pio_rate(rank), message.envelope.bytes);
        }
    }

    pub(super) fn sent(&mut self, key: u32) -> Result<()> {
        match self.messages[key].sender {
            Some(Party::Request(request)) => self.hear_of_request(request),
            _ => self.hear(self.messages[key].envelope.from),
        }
        if self.messages[key].acknowledged {
            self.drive_adapter(key, self.messages[key].envelope.from, Side::Receive);
        }
        self.release_sender(key)
    }

    fn release_sender(&mut self, key: u32) -> Result<()> {
        let message = &mut self.messages[key];
        let sender = message.sender.take();
        if message.received {
            self.messages.release(key);
        }
        sender.map_or(Ok(()), |party| self.tell(party, Side::Send))
    }

    fn tell(&mut self, party: Party, side: Side) -> Result<()> {
        match party {
            Party::Request(request) => self.complete(request),
            Party::Task(task) => self.close_one(task, side)?,
        }
        Ok(())
    }

    pub(super) fn announced(&mut self, key: u32) -> Result<()> {
        match self.messages[key] {
            Message { presented: true, .. } => {}
            Message { of_collective: true, .. } => self.meet_receives(),
            _ => self.present_through(key)?,
        }
        let message = &mut self.messages[key];
        (message.announced, message.unexpected) = (true, message.receiver.is_none());
        match (message.unexpected, message.rendezvous) {
            (true, _) => Ok(()),
            (false, false) => self.arrived(key),
            (false, true) => {
                self.hear(self.messages[key].envelope.to);
                self.matched(key)
            }
        }
    }

    /// Gives a message its receive.
    #[inline]
    pub(super) fn bind(&mut self, key: u32, receiver: Party) -> Result<()> {
        let message = &mut self.messages[key];
        message.receiver = Some(receiver);
        match (message.announced, message.rendezvous) {
            (false, _) => Ok(()),
            (true, true) => self.matched(key),
            (true, false) => {
                self.drain(key);
                self.receive(key)
            }
        }
    }

    /// Answers a request to send.
    pub(super) fn matched(&mut self, key: u32) -> Result<()> {
        let rank = self.messages[key].envelope.to;
        if !self.can_progress(rank) {
            return self.defer(rank, Chore::Matched(key));
        }
        self.drive_adapter(key, rank, Side::Receive);
        self.prepare_rendezvous(key, rank);
        self.control(key, true, Event::Cleared(key))
    }

    pub(super) fn cleared(&mut self, key: u32) -> Result<()> {
        let rank = self.messages[key].envelope.from;
        if !self.can_progress(rank) {
            return self.defer(rank, Chore::Cleared(key));
        }
        self.hear(rank);
        self.send_data(key)
    }

    pub(super) fn send_data(&mut self, key: u32) -> Result<()> {
        let rank = self.messages[key].envelope.from;
        self.drive_adapter(key, rank, Side::Receive);
        self.drive_adapter(key, rank, Side::Send);
        self.transmit(key, Event::Arrived(key))
    }

    /// The data of a message that has its receive has just arrived.
    pub(super) fn arrived(&mut self, key: u32) -> Result<()> {
        let Message { envelope: Envelope { to, .. }, receiver, mode, rendezvous, .. } = self.messages[key];
        // The program's own receives cost its own CPU, so they wait for its next call.
        let own = matches!(receiver, Some(Party::Request(_))) && self.is_computing(to);
        if own && mode == SendMode::Synchronous && !rendezvous && self.can_progress(to) {
            self.hear(to);
            self.acknowledge(key)?;
        }
        if own || !self.can_progress(to) {
            return self.defer(to, Chore::Receive(key));
        }
        // A CPU that was idle has drained the adapter while the data came in.
        self.drain(key);
        self.hear(to);
        self.receive(key)
    }

    pub(super) fn drain(&mut self, key: u32) {
        self.move_by_cpu(key, self.messages[key].envelope.to);
    }

    /// Tells the sender of a synchronous eager message that it has matched.
    fn acknowledge(&mut self, key: u32) -> Result<()> {
        let message = &mut self.messages[key];
        (message.mode, message.acknowledged) = (SendMode::Standard, true);
        self.control(key, true, Event::Sent(key))
    }

    pub(super) fn receive(&mut self, key: u32) -> Result<()> {
        let (mpi, &Message { envelope, receiver, mode, rendezvous, unexpected, .. }) =
            (&self.host.mpi, &self.messages[key]);
        let Envelope { from, to, tag, bytes, .. } = envelope;
        // A NIC answers at once; a CPU that drives the adapter, only once it has taken the message in.
        let needs_answer = mode == SendMode::Synchronous && !rendezvous;
        if needs_answer && !self.host.nic.cpu_driven {
            self.acknowledge(key)?;
        }
        self.work(to, Cause::ReceiveOverhead, mpi.receive_overhead);
        if needs_answer && self.host.nic.cpu_driven {
            self.acknowledge(key)?;
        }
        self.prepare(key, to);
        if unexpected && !rendezvous {
            self.work_at(to, Cause::UnexpectedCopy, mpi.unexpected_copy_rate, bytes);
        }
        if let Some(Party::Request(request)) = receiver {
            // Only now is the request in the cache, so its room is checked here and not when it matched.
            let posted =
                std::mem::replace(&mut self.requests[request].what, What::Received { from, tag, bytes });
            if let What::Recv { capacity, .. } = posted
                && bytes > capacity
            {
                return Err(self.truncated(key, capacity));
            }
        }
        let message = &mut self.messages[key];
        message.received = true;
        if message.sender.is_none() {
            self.messages.release(key);
        }
        receiver.map_or(Ok(()), |party| self.tell(party, Side::Receive))
    }
}
