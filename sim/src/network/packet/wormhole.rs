//! The state that only wormhole switching needs: where each packet's head went, and the central
//! queue of IBM's Vulcan switch.
//!
//! A flit that cannot leave at once moves from its input buffer into the switch's central queue if
//! that has space, which frees the input for the flits and packets behind it. The packet that holds
//! an output never needs such space: once its queued flits have gone, the rest take the crossbar.
//! So the queue adds no way to deadlock. The time to write and read it is left out.

use std::collections::VecDeque;

use super::flit::Vc;
use super::parameters::Parameters;
use super::ports::Port;
use super::virtual_channels::{BufferId, FlitKey, VirtualChannels};
use crate::slots::Key;
use crate::{ChannelId, SwitchId};

/// For each input buffer, the output and virtual channel of the packet that is still coming in.
pub struct HeadRoutes(Vec<(ChannelId, Vc)>);

impl HeadRoutes {
    pub fn new(parameters: Parameters, buffers: usize) -> HeadRoutes {
        HeadRoutes(vec![Default::default(); if parameters.wormhole { buffers } else { 0 }])
    }

    pub fn set(&mut self, buffer: BufferId, output: (ChannelId, Vc)) {
        self.0[buffer.index()] = output;
    }

    pub fn get(&self, buffer: BufferId) -> (ChannelId, Vc) {
        self.0[buffer.index()]
    }
}

#[derive(Clone, Copy, Default)]
struct Input {
    /// The buffer's first flit that is not in the central queue, or `NONE`.
    first_outside: FlitKey,
    /// Whether the buffer is listed in [`CentralQueue::blocked`].
    is_blocked: bool,
}

#[derive(Clone, Default)]
struct CentralQueue {
    flits: u64,
    /// The buffers that wait for space, longest first.
    blocked: VecDeque<BufferId>,
}

/// The central queues of all switches. With a capacity of 0 there are none.
pub struct CentralQueues {
    capacity: u64,
    /// By [`BufferId`], and by switch.
    inputs: Vec<Input>,
    queues: Vec<CentralQueue>,
}

impl CentralQueues {
    pub fn new(capacity: u64, buffers: usize, switches: u32) -> CentralQueues {
        let (inputs, queues) = if capacity > 0 { (buffers, switches as usize) } else { (0, 0) };
        let (inputs, queues) = (vec![Input::default(); inputs], vec![CentralQueue::default(); queues]);
        CentralQueues { capacity, inputs, queues }
    }

    /// Notes that a flit has joined a buffer. Returns whether it is the buffer's next to be admitted.
    #[inline(always)]
    pub fn offer(&mut self, buffer: BufferId, flit: FlitKey) -> bool {
        let input = self.inputs.get_mut(buffer.index()).filter(|input| input.first_outside == FlitKey::NONE);
        input.map(|input| input.first_outside = flit).is_some()
    }

    /// Notes that a flit has left its buffer through the crossbar, and that `next` followed it.
    pub fn bypassed(&mut self, buffer: BufferId, next: FlitKey) {
        if let Some(input) = self.inputs.get_mut(buffer.index()) {
            input.first_outside = next;
        }
    }

    /// Moves a buffer's next flit into the central queue. If that is full, the buffer waits for its turn.
    #[inline(always)]
    pub fn admit(&mut self, buffer: BufferId, ports: &[Port], vcs: &mut VirtualChannels) -> Option<FlitKey> {
        let input = &mut self.inputs[buffer.index()];
        let key = Some(input.first_outside).filter(|&key| key != FlitKey::NONE)?;
        let queue = &mut self.queues[ports[vcs[key].flit.channel.index()].input.switch.index()];
        if queue.flits == self.capacity {
            if !std::mem::replace(&mut input.is_blocked, true) {
                queue.blocked.push_back(buffer);
            }
            return None;
        }
        (queue.flits, input.first_outside) = (queue.flits + 1, vcs[key].next);
        vcs.move_to_central_queue(key);
        Some(key)
    }

    /// Frees the space of one flit.
    pub fn release(&mut self, switch: SwitchId) {
        self.queues[switch.index()].flits -= 1;
    }

    /// Takes the buffer that has waited longest, if the switch's queue has space.
    pub fn unblock(&mut self, switch: SwitchId) -> Option<BufferId> {
        let queue = Some(&mut self.queues[switch.index()]).filter(|queue| queue.flits < self.capacity)?;
        queue.blocked.pop_front().inspect(|buffer| self.inputs[buffer.index()].is_blocked = false)
    }
}
