//! The life of one message, and what it costs the two CPUs.
//!
//! An *eager* message is sent at once, and carries its envelope with it:
//!
//! 1. [`Protocol::start_send`] hands the data to the nodes.
//! 2. [`Protocol::on_send_done`] completes the send when the data has left.
//! 3. [`Protocol::on_envelope`] completes the receive when it arrives. If the receive is posted only
//!    later, [`Protocol::on_receive_posted`] does.
//!
//! A message above the eager limit is a *rendezvous*:
//!
//! 1. [`Protocol::start_send`] sends only a request to send.
//! 2. [`Protocol::answer_request_to_send`] sends a clear to send, once the request has both arrived
//!    ([`Protocol::on_envelope`]) and found its receive ([`Protocol::on_receive_posted`]).
//! 3. [`Protocol::on_clear_to_send`] hands the data to the nodes.
//! 4. [`Protocol::on_send_done`] completes the send, and [`Protocol::on_data`] the receive.
//!
//! A method that may complete one end returns the [`Owner`] of that end if it has.

use super::cpu::{Activity, DeferredWork};
use super::envelope::{Envelope, Side};
use super::event::{MessageId, MpiEvent, Owner};
use super::machine::Machine;
use crate::cause::{Breakdown, Cause, Clock};
use crate::node::{PayloadKind, Reports};
use crate::program::SendMode;
use crate::setup::Setup;
use crate::slots::{Slots, grow_to};
use crate::spec::{GpuTransfer, Host};
use crate::usage::Feature;
use crate::{Rank, Result};

/// It fills one cache line.
#[repr(align(64))]
struct Message {
    envelope: Envelope,
    /// `None` once the send is complete.
    sender: Option<Owner>,
    /// `None` until it has matched a receive.
    receiver: Option<Owner>,
    mode: SendMode,
    payload: PayloadKind,
    is_of_collective: bool,
    is_rendezvous: bool,
    /// Whether it goes to another node.
    is_remote: bool,
    is_on_gpu: bool,
    /// Whether it has looked for a receive, with or without success.
    was_offered: bool,
    envelope_arrived: bool,
    /// Whether its envelope arrived before its receive was posted.
    was_unexpected: bool,
    /// Whether the receiver has acknowledged it, as a synchronous eager send needs.
    was_acknowledged: bool,
    was_received: bool,
}

impl Message {
    #[inline]
    fn needs_acknowledgement(&self) -> bool {
        self.mode == SendMode::Synchronous && !self.is_rendezvous && !self.was_acknowledged
    }
}

/// The messages that are under way. One stays readable after it is complete, until the next is created.
pub struct Protocol<'a> {
    host: &'a Host,
    messages: Slots<Message, MessageId>,
    /// By rank: the largest buffer that it has registered, if registrations are cached.
    registered: Vec<u64>,
}

impl<'a> Protocol<'a> {
    pub fn new(setup: &Setup<'a>) -> Self {
        let messages = Slots::with_capacity(2 * setup.shape.node_of.len());
        Protocol { host: setup.host, messages, registered: Vec::new() }
    }

    #[inline]
    pub fn envelope(&self, id: MessageId) -> &Envelope {
        &self.messages[id].envelope
    }

    /// The rank at one end of a message, and the owner there.
    #[inline]
    pub fn end(&self, id: MessageId, side: Side) -> (Rank, Option<Owner>) {
        let message = &self.messages[id];
        match side {
            Side::Send => (message.envelope.from, message.sender),
            Side::Receive => (message.envelope.to, message.receiver),
        }
    }

    #[inline]
    pub fn is_of_collective(&self, id: MessageId) -> bool {
        self.messages[id].is_of_collective
    }

    #[inline]
    pub fn is_rendezvous(&self, id: MessageId) -> bool {
        self.messages[id].is_rendezvous
    }

    /// Whether a message has looked for a receive.
    #[inline]
    pub fn was_offered(&self, id: MessageId) -> bool {
        self.messages[id].was_offered
    }

    /// A message has looked for a receive before its envelope is handled, and has found `receiver`.
    #[inline]
    pub fn note_offered(&mut self, id: MessageId, receiver: Option<Owner>) {
        let message = &mut self.messages[id];
        (message.was_offered, message.receiver) = (true, receiver);
    }

    pub fn in_flight(&self) -> usize {
        self.messages.in_use()
    }

    pub fn some_unfinished(&self) -> Option<Envelope> {
        self.messages.iter().next().map(|message| message.envelope)
    }

    #[inline]
    pub fn prefetch(&self, id: MessageId) {
        self.messages.prefetch(id);
    }

    /// Creates a message, chooses its protocol, and charges the sender for preparing it.
    #[inline]
    pub fn create<B: Breakdown>(
        &mut self,
        envelope: Envelope,
        sender: Owner,
        mode: SendMode,
        on_gpu: bool,
        machine: &mut Machine<B>,
    ) -> MessageId {
        let (Host { mpi, node, .. }, Envelope { from, to, bytes, .. }) = (self.host, envelope);
        let (is_remote, is_on_gpu) = (!machine.nodes.same_node(from, to), on_gpu && bytes > 0);
        let local_limit = node.shared_memory.eager_limit.filter(|_| !is_remote);
        let is_rendezvous = bytes > local_limit.unwrap_or(mpi.eager_limit).0;
        // The CPU copies a small GPU buffer through mapped memory, and sends it like one on the host.
        let is_mapped = mpi.gpu.transfer == GpuTransfer::BySize && bytes <= mpi.gpu.mapped_limit.0;
        let is_from_host = !is_on_gpu || is_mapped;
        let payload = match mpi.gpu.transfer {
            _ if is_from_host && bytes <= mpi.inline_limit.0 && !is_rendezvous => PayloadKind::Inline,
            _ if is_from_host => PayloadKind::Host,
            _ if !is_remote && mpi.gpu.peer_copies => PayloadKind::GpuDirect,
            GpuTransfer::Direct if is_remote => PayloadKind::GpuDirect,
            GpuTransfer::BySize if is_remote && bytes <= mpi.gpu.direct_limit.0 => PayloadKind::GpuDirect,
            _ => PayloadKind::GpuPipelined,
        };
        let is_of_collective = matches!(sender, Owner::Task(_));
        let id = self.messages.insert(Message {
            envelope,
            sender: Some(sender),
            receiver: None,
            mode,
            payload,
            is_of_collective,
            is_rendezvous,
            is_remote,
            is_on_gpu,
            was_offered: false,
            envelope_arrived: false,
            was_unexpected: false,
            was_acknowledged: false,
            was_received: false,
        });
        machine.count(1, bytes);
        machine.cpus.work(from, Cause::SendOverhead, mpi.send_overhead);
        // The rank of a blocking send is waiting already.
        if is_of_collective || machine.cpus.activity(from) == Activity::InCall {
            machine.cpus.work(from, Cause::NonblockingOverhead, mpi.nonblocking_overhead);
        }
        self.charge_copies(id, from, machine);
        id
    }

    /// Copies the data of a buffered send, which completes that send before the message starts.
    pub fn copy_to_buffer<B: Breakdown>(&mut self, id: MessageId, machine: &mut Machine<B>) -> Option<Owner> {
        let Envelope { from, bytes, .. } = *self.envelope(id);
        machine.cpus.work_on(from, Cause::LocalCopy, self.host.node.copy_rate, bytes);
        self.messages[id].sender.take()
    }

    /// Sends the data of an eager message, or the request to send of a rendezvous.
    #[inline]
    pub fn start_send<B: Breakdown>(&mut self, id: MessageId, machine: &mut Machine<B>) -> Result<()> {
        let arrived = MpiEvent::EnvelopeArrived(id);
        if !self.is_rendezvous(id) {
            return self.send_data(id, arrived, machine);
        }
        let Envelope { from, to, .. } = *self.envelope(id);
        self.charge_rendezvous(id, from, machine);
        send_control((from, to), arrived, machine)
    }

    /// An eager message or a request to send has arrived, and has looked for its receive.
    #[inline]
    pub fn on_envelope<B: Breakdown>(
        &mut self,
        id: MessageId,
        at: &Clock<B>,
        machine: &mut Machine<B>,
    ) -> Result<Option<Owner>> {
        let message = &mut self.messages[id];
        (message.envelope_arrived, message.was_unexpected) = (true, message.receiver.is_none());
        match (message.was_unexpected, message.is_rendezvous) {
            (true, _) => Ok(None),
            (false, false) => self.on_data(id, at, machine),
            (false, true) => {
                machine.cpus.catch_up(message.envelope.to, at);
                self.answer_request_to_send(id, machine).map(|()| None)
            }
        }
    }

    /// A receive has been posted that matches a message. The message may not have arrived yet.
    #[inline]
    pub fn on_receive_posted<B: Breakdown>(
        &mut self,
        id: MessageId,
        receiver: Owner,
        machine: &mut Machine<B>,
    ) -> Result<Option<Owner>> {
        let message = &mut self.messages[id];
        message.receiver = Some(receiver);
        match (message.envelope_arrived, message.is_rendezvous) {
            (false, _) => Ok(None),
            (true, false) => self.receive_waiting(id, machine),
            (true, true) => self.answer_request_to_send(id, machine).map(|()| None),
        }
    }

    /// Sends the clear to send for a request that has arrived and has its receive.
    pub fn answer_request_to_send<B: Breakdown>(
        &mut self,
        id: MessageId,
        machine: &mut Machine<B>,
    ) -> Result<()> {
        let to = self.envelope(id).to;
        if !machine.cpus.can_progress(to) {
            machine.cpus.defer(to, DeferredWork::AnswerRequestToSend(id));
            return Ok(());
        }
        self.charge_control(id, to, Side::Receive, machine);
        self.charge_rendezvous(id, to, machine);
        self.answer(id, MpiEvent::ClearToSendArrived(id), machine)
    }

    /// The clear to send has reached the sender.
    pub fn on_clear_to_send<B: Breakdown>(
        &mut self,
        id: MessageId,
        at: &Clock<B>,
        machine: &mut Machine<B>,
    ) -> Result<()> {
        let from = self.envelope(id).from;
        if !machine.cpus.can_progress(from) {
            machine.cpus.defer(from, DeferredWork::SendData(id));
            return Ok(());
        }
        machine.cpus.catch_up(from, at);
        self.send_rendezvous_data(id, machine)
    }

    pub fn send_rendezvous_data<B: Breakdown>(
        &mut self,
        id: MessageId,
        machine: &mut Machine<B>,
    ) -> Result<()> {
        let from = self.envelope(id).from;
        self.charge_control(id, from, Side::Receive, machine);
        self.charge_control(id, from, Side::Send, machine);
        self.send_data(id, MpiEvent::DataArrived(id), machine)
    }

    /// Hands the data to the nodes.
    fn send_data<B: Breakdown>(
        &self,
        id: MessageId,
        arrived: MpiEvent,
        machine: &mut Machine<B>,
    ) -> Result<()> {
        let message = &self.messages[id];
        let Envelope { from, to, bytes, .. } = message.envelope;
        if message.is_remote && message.payload == PayloadKind::Inline {
            machine.cpus.work_on(from, Cause::Pio, self.host.nic.pio_rate, bytes);
        }
        let completes_on_leaving = message.sender.is_some() && !message.needs_acknowledgement();
        let left = completes_on_leaving.then_some(MpiEvent::SendDone(id));
        machine.send((from, to), bytes, message.payload, Reports { left, arrived })?;
        self.charge_pio(id, from, machine);
        Ok(())
    }

    /// The data has left the sender, or the acknowledgement that the send waited for has come.
    #[inline]
    pub fn on_send_done<B: Breakdown>(&mut self, id: MessageId, machine: &mut Machine<B>) -> Option<Owner> {
        if self.messages[id].was_acknowledged {
            self.charge_control(id, self.envelope(id).from, Side::Receive, machine);
        }
        if self.messages[id].was_received {
            self.messages.release(id);
        }
        self.messages[id].sender.take()
    }

    /// The data of a message that has its receive has just arrived.
    pub fn on_data<B: Breakdown>(
        &mut self,
        id: MessageId,
        at: &Clock<B>,
        machine: &mut Machine<B>,
    ) -> Result<Option<Owner>> {
        let message = &self.messages[id];
        let (to, can_progress) = (message.envelope.to, machine.cpus.can_progress(message.envelope.to));
        // The program's own receives cost its own CPU, so they wait for its next call in any case.
        let waits_for_call = !message.is_of_collective && machine.cpus.activity(to) == Activity::Computing;
        if waits_for_call && can_progress && message.needs_acknowledgement() {
            machine.cpus.catch_up(to, at);
            self.acknowledge(id, machine)?;
        }
        if waits_for_call || !can_progress {
            machine.cpus.defer(to, DeferredWork::Receive(id));
            return Ok(None);
        }
        // This comes before catching up, since an idle CPU reads the NIC while the data comes in.
        self.charge_pio(id, to, machine);
        machine.cpus.catch_up(to, at);
        self.receive(id, machine)
    }

    /// Receives a message whose data arrived earlier.
    pub fn receive_waiting<B: Breakdown>(
        &mut self,
        id: MessageId,
        machine: &mut Machine<B>,
    ) -> Result<Option<Owner>> {
        self.charge_pio(id, self.envelope(id).to, machine);
        self.receive(id, machine)
    }

    /// Charges the receiver, and completes its end.
    fn receive<B: Breakdown>(&mut self, id: MessageId, machine: &mut Machine<B>) -> Result<Option<Owner>> {
        let (Host { mpi, nic, .. }, message) = (self.host, &self.messages[id]);
        let (Envelope { to, bytes, .. }, needs_acknowledgement) =
            (message.envelope, message.needs_acknowledgement());
        // A NIC acknowledges at once. A CPU that drives the NIC does so once it has taken the message in.
        if needs_acknowledgement && !nic.cpu_driven {
            self.acknowledge(id, machine)?;
        }
        machine.cpus.work(to, Cause::ReceiveOverhead, mpi.receive_overhead);
        if needs_acknowledgement && nic.cpu_driven {
            self.acknowledge(id, machine)?;
        }
        self.charge_copies(id, to, machine);
        let message = &mut self.messages[id];
        if message.was_unexpected && !message.is_rendezvous {
            machine.cpus.work_on(to, Cause::UnexpectedCopy, mpi.unexpected_copy_rate, bytes);
        }
        message.was_received = true;
        let receiver = message.receiver;
        if message.sender.is_none() {
            self.messages.release(id);
        }
        Ok(receiver)
    }

    /// Tells the sender of a synchronous eager message that it has matched.
    fn acknowledge<B: Breakdown>(&mut self, id: MessageId, machine: &mut Machine<B>) -> Result<()> {
        self.messages[id].was_acknowledged = true;
        self.answer(id, MpiEvent::SendDone(id), machine)
    }

    /// Sends a control message from the receiver of a message to its sender.
    #[inline]
    fn answer<B: Breakdown>(&self, id: MessageId, arrived: MpiEvent, machine: &mut Machine<B>) -> Result<()> {
        let Envelope { from, to, .. } = *self.envelope(id);
        self.charge_control(id, to, Side::Send, machine);
        send_control((to, from), arrived, machine)
    }

    /// Charges `rank` for the copies and the GPU handling that both ends of a message pay.
    #[inline]
    fn charge_copies<B: Breakdown>(&self, id: MessageId, rank: Rank, machine: &mut Machine<B>) {
        let (Host { mpi, node, .. }, Machine { cpus, usage, .. }) = (self.host, machine);
        let Message {
            envelope: Envelope { bytes, .. }, payload, is_rendezvous, is_remote, is_on_gpu, ..
        } = self.messages[id];
        if is_on_gpu {
            let mapped = if matches!(payload, PayloadKind::Inline | PayloadKind::Host) { bytes } else { 0 };
            usage.note(if is_remote { Feature::GpuRemote } else { Feature::GpuLocal }, true);
            usage.note(Feature::GpuPipelined, payload == PayloadKind::GpuPipelined);
            cpus.work(rank, Cause::GpuOverhead, mpi.gpu.overhead);
            cpus.work_on(rank, Cause::MappedCopy, mpi.gpu.mapped_rate, mapped);
        }
        if is_rendezvous {
            return;
        }
        if is_remote && payload == PayloadKind::Host && bytes <= mpi.copy_limit.0 {
            cpus.work_on(rank, Cause::EagerCopy, mpi.eager_copy_rate, bytes);
        } else if !is_remote && payload != PayloadKind::GpuDirect {
            cpus.work_on(rank, Cause::SharedEagerCopy, node.shared_memory.eager_copy_rate, bytes);
        }
    }

    /// Charges `rank` for what both ends of a rendezvous pay: its overhead, and pinning the memory.
    fn charge_rendezvous<B: Breakdown>(&mut self, id: MessageId, rank: Rank, machine: &mut Machine<B>) {
        let (Host { mpi, node, .. }, cpus) = (self.host, &mut machine.cpus);
        let Message { envelope: Envelope { bytes, .. }, is_remote, .. } = self.messages[id];
        match node.shared_memory.rendezvous_overhead {
            Some(overhead) if !is_remote => cpus.work(rank, Cause::SharedRendezvous, overhead),
            _ => cpus.work(rank, Cause::RendezvousOverhead, mpi.rendezvous_overhead),
        }
        if !is_remote {
            return;
        }
        if mpi.registration.cached {
            let largest = grow_to(&mut self.registered, rank.index());
            if bytes <= *largest {
                return;
            }
            *largest = bytes;
        }
        cpus.work(rank, Cause::Registration, mpi.registration.latency);
        cpus.work_on(rank, Cause::Pinning, mpi.registration.rate, bytes);
    }

    /// Where the CPU drives the NIC, each further message of a protocol costs it the usual overhead.
    #[inline]
    fn charge_control<B: Breakdown>(&self, id: MessageId, rank: Rank, side: Side, machine: &mut Machine<B>) {
        if self.host.nic.cpu_driven && self.messages[id].is_remote {
            match side {
                Side::Send => machine.cpus.work(rank, Cause::SendOverhead, self.host.mpi.send_overhead),
                Side::Receive => {
                    machine.cpus.work(rank, Cause::ReceiveOverhead, self.host.mpi.receive_overhead)
                }
            }
        }
    }

    /// Where the NIC has no DMA, charges `rank` for moving the data to or from it by programmed I/O.
    #[inline]
    fn charge_pio<B: Breakdown>(&self, id: MessageId, rank: Rank, machine: &mut Machine<B>) {
        let message = &self.messages[id];
        if self.host.nic.cpu_driven && message.is_remote && message.payload != PayloadKind::Inline {
            machine.cpus.work_on(rank, Cause::Pio, machine.nodes.pio_rate(rank), message.envelope.bytes);
        }
    }
}

fn send_control<B: Breakdown>(ends: (Rank, Rank), arrived: MpiEvent, machine: &mut Machine<B>) -> Result<()> {
    machine.send(ends, 0, PayloadKind::Control, Reports { left: None, arrived })
}
