//! Messages that are off their NIC's hands, and wait in the buffers of its switch for a crowded link.
//!
//! A message is in the buffers once both of these hold: the NIC could have sent all of it, had the network
//! not held it back; and what the network has yet to carry of it, its *tail*, fits into them. For the first,
//! the message is also a flow in a second solver, which shares only the nodes and the sender's host link.

use std::collections::VecDeque;

use crate::network::sharing::{Capacities, NewFlow, Options, Sharing};
use crate::network::{NetworkConfig, TransferEvent};
use crate::slots::grow_to;
use crate::{ChannelId, NicId, Size, Time, TransferId};

#[derive(Clone, Copy, Default)]
struct Message {
    nic: NicId,
    /// Whether it is a flow in the second solver.
    is_sending: bool,
    /// The bytes of its tail, once the network has carried all the rest.
    tail: Option<u64>,
    is_buffered: bool,
}

/// The buffers that one NIC sends into.
#[derive(Clone, Default)]
struct Buffers {
    used: u64,
    /// The messages that only lack room here.
    waiting: VecDeque<TransferId>,
}

pub struct Backlog<'a> {
    /// The bytes that can wait in the buffers of one host link.
    pub room: u64,
    senders: Sharing<'a>,
    /// By [`TransferId`], and by NIC.
    messages: Vec<Message>,
    buffers: Vec<Buffers>,
}

impl<'a> Backlog<'a> {
    /// `None` if the buffers hold no more than a NIC needs to keep its link busy. Also if their size
    /// is not stated: all of a NIC's messages would then be flows at once, however few its engines.
    pub fn new(config: &NetworkConfig, capacities: Capacities<'a>, tolerance: f64) -> Option<Self> {
        let room = config.credit_window().spare_bytes(config, ChannelId(0));
        let senders =
            || Sharing::new(capacities, Options { tolerance, find_by_id: true, ..Options::default() });
        (room > 0 && config.switch.buffer != Size::UNLIMITED).then(|| Backlog {
            room,
            senders: senders(),
            messages: Vec::new(),
            buffers: Vec::new(),
        })
    }

    /// A NIC starts to send. The links of `flow` are the parts of the nodes and the sender's host link.
    pub fn start(&mut self, now: Time, nic: NicId, flow: NewFlow) {
        self.senders.start(now, flow);
        *grow_to(&mut self.messages, flow.id.index()) =
            Message { nic, is_sending: true, tail: None, is_buffered: false };
        grow_to(&mut self.buffers, nic.index());
    }

    /// The network has no more of a message to carry than `bytes`, which do not exceed the room.
    pub fn reach_tail(&mut self, id: TransferId, bytes: u64, events: &mut Vec<TransferEvent>) {
        self.messages[id.index()].tail = Some(bytes);
        self.ask_for_room(id, events);
    }

    /// The network has carried all of a message.
    pub fn finish(&mut self, now: Time, id: TransferId, events: &mut Vec<TransferEvent>) {
        let Message { nic, is_sending, tail, is_buffered } = self.messages[id.index()];
        let buffers = &mut self.buffers[nic.index()];
        match (is_sending, is_buffered) {
            (true, _) => self.senders.stop(now, id),
            (_, true) => buffers.used -= tail.unwrap_or(0),
            _ => buffers.waiting.retain(|&other| other != id),
        }
        self.admit(nic, events);
    }

    pub fn is_approximate(&self) -> bool {
        self.senders.is_approximate()
    }

    /// A time before which no NIC could have sent all of a message.
    pub fn next_sent(&mut self) -> Time {
        self.senders.earliest()
    }

    /// Runs the second solver on to that time.
    pub fn advance(&mut self, next_sent: Time, events: &mut Vec<TransferEvent>) {
        self.senders.advance(next_sent);
        for index in 0..self.senders.finished().len() {
            let id = self.senders.finished()[index].id;
            self.messages[id.index()].is_sending = false;
            self.ask_for_room(id, events);
        }
    }

    fn ask_for_room(&mut self, id: TransferId, events: &mut Vec<TransferEvent>) {
        if let Message { nic, is_sending: false, tail: Some(_), .. } = self.messages[id.index()] {
            self.buffers[nic.index()].waiting.push_back(id);
            self.admit(nic, events);
        }
    }

    /// Lets the waiting messages of a NIC into the buffers, as far as there is room.
    fn admit(&mut self, nic: NicId, events: &mut Vec<TransferEvent>) {
        let buffers = &mut self.buffers[nic.index()];
        while let Some(&id) = buffers.waiting.front()
            && let Message { tail: Some(tail), is_buffered, .. } = &mut self.messages[id.index()]
            && *tail <= self.room - buffers.used
        {
            (buffers.used, *is_buffered) = (buffers.used + *tail, true);
            buffers.waiting.pop_front();
            events.push(TransferEvent::Buffered(id));
        }
    }
}
