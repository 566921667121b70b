//! The input buffer of each virtual channel: the flits that wait in it, and its allocation to packets.

use std::ops::Index;

use super::flit::{Flit, OutputCandidate, Vc, VcRange};
use super::parameters::Parameters;
use crate::prefetch::fetch_list;
use crate::slots::{Key, Slots, slot_keys};
use crate::{ChannelId, Time};

slot_keys! {
    /// The buffer of one virtual channel of one channel.
    pub struct BufferId;
    /// A [`WaitingFlit`].
    pub struct FlitKey;
}

/// A flit in an input buffer or in the central queue.
#[derive(Clone, Copy)]
pub struct WaitingFlit {
    pub flit: Flit,
    /// When its last byte has come through the switch.
    pub complete: Time,
    /// The flit behind it on the same virtual channel, or `NONE`.
    pub next: FlitKey,
    pub in_central_queue: bool,
}

#[derive(Clone, Copy, Default)]
struct VirtualChannel {
    /// The buffer space that the sender has no credits for.
    used: u64,
    /// The last flit that waits, or `NONE`. The first is known through its requests to the arbiter.
    last: FlitKey,
    /// Whether a packet has sent its head on it, and not yet its tail.
    held: bool,
}

pub struct VirtualChannels {
    parameters: Parameters,
    /// By [`BufferId`].
    states: Vec<VirtualChannel>,
    flits: Slots<WaitingFlit, FlitKey>,
}

impl VirtualChannels {
    pub fn new(parameters: Parameters, buffers: usize) -> VirtualChannels {
        let states = vec![VirtualChannel::default(); buffers];
        VirtualChannels { parameters, states, flits: Slots::default() }
    }

    #[inline(always)]
    pub fn buffer(&self, channel: ChannelId, vc: Vc) -> BufferId {
        BufferId(channel.0 * u32::from(self.parameters.vcs) + u32::from(vc.0))
    }

    fn of_channel(&self, channel: ChannelId) -> &[VirtualChannel] {
        &self.states[self.buffer(channel, Vc(0)).index()..][..usize::from(self.parameters.vcs)]
    }

    /// Finds a virtual channel with room for a flit. It takes the first that holds less than two
    /// flits, which keeps the others free for packets that must pass a queue, or else the emptiest.
    #[inline(always)]
    pub fn with_room(&self, candidate: &OutputCandidate) -> Option<Vc> {
        let OutputCandidate { channel, vcs: VcRange(mut vc, end), space, head, .. } = *candidate;
        let (mut best, mut least, limit) = (None, u64::MAX, self.parameters.buffer - space);
        loop {
            let VirtualChannel { used, held, .. } = self.states[self.buffer(channel, vc).index()];
            let fits = (used <= limit) & !(head & held);
            if fits & (used < 2 * u64::from(self.parameters.flit)) {
                return Some(vc);
            }
            if fits & (used < least) {
                (best, least) = (Some(vc), used);
            }
            vc.0 += 1;
            if vc >= end {
                return best;
            }
        }
    }

    /// Spends the credits of a flit that is sent, unless it goes to a NIC, which takes whatever
    /// comes. Its packet holds the virtual channel until the tail is sent.
    #[inline(always)]
    pub fn allocate(&mut self, buffer: BufferId, flit: &Flit, is_ejection: bool) {
        let state = &mut self.states[buffer.index()];
        state.held = !flit.tail;
        if !is_ejection {
            state.used += u64::from(self.parameters.space(flit.bytes));
        }
    }

    /// Gives the sender credits for `space` bytes back.
    #[inline(always)]
    pub fn credit(&mut self, channel: ChannelId, vc: Vc, space: u32) {
        let buffer = self.buffer(channel, vc);
        self.states[buffer.index()].used -= u64::from(space);
    }

    /// The space in all of a channel's buffers that its sender has no credits for.
    pub fn used(&self, channel: ChannelId) -> u64 {
        self.of_channel(channel).iter().map(|state| state.used).sum()
    }

    pub fn is_empty(&self, buffer: BufferId) -> bool {
        self.states[buffer.index()].last == FlitKey::NONE
    }

    /// Appends a flit to a buffer. Its last byte will have come through the switch at `complete`.
    #[inline(always)]
    pub fn push(&mut self, buffer: BufferId, flit: &Flit, complete: Time) -> FlitKey {
        let waiting = WaitingFlit { flit: *flit, complete, next: FlitKey::NONE, in_central_queue: false };
        let key = self.flits.insert(waiting);
        if let Some(ahead) = self.flits.get_mut(std::mem::replace(&mut self.states[buffer.index()].last, key))
        {
            ahead.next = key;
        }
        key
    }

    /// Takes a flit that leaves its switch. If none follows it, call [`VirtualChannels::mark_empty`].
    #[inline(always)]
    pub fn remove(&mut self, key: FlitKey) -> WaitingFlit {
        *self.flits.release(key)
    }

    /// Notes that the next flit to arrive will be the first in its buffer.
    pub fn mark_empty(&mut self, buffer: BufferId) {
        self.states[buffer.index()].last = FlitKey::NONE;
    }

    pub fn move_to_central_queue(&mut self, key: FlitKey) {
        self.flits[key].in_central_queue = true;
    }

    /// The number of flits that wait in all switches.
    pub fn waiting(&self) -> usize {
        self.flits.in_use()
    }

    pub fn prefetch(&self, channel: ChannelId) {
        fetch_list(self.of_channel(channel));
    }
}

impl Index<FlitKey> for VirtualChannels {
    type Output = WaitingFlit;
    fn index(&self, key: FlitKey) -> &WaitingFlit {
        &self.flits[key]
    }
}
