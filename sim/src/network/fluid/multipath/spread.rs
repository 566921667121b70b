//! Adds up the paths of a message's pieces.

use crate::ChannelId;
use crate::slots::NONE;

/// A step through a switch, from one channel to the next.
#[derive(Clone, Copy)]
struct Step {
    to: ChannelId,
    pieces: u32,
    /// Another step from the same channel, or [`NONE`].
    next: u32,
}

struct Crossing {
    channel: ChannelId,
    pieces: u32,
    first_step: u32,
}

/// The channels that the pieces of one message cross, apart from the last of each path.
pub struct Spread {
    /// By channel: 1 + its index in `crossings`, or 0.
    index: Vec<u32>,
    crossings: Vec<Crossing>,
    steps: Vec<Step>,
}

impl Spread {
    pub fn new(channels: usize) -> Spread {
        Spread { index: vec![0; channels], crossings: Vec::new(), steps: Vec::new() }
    }

    pub fn clear(&mut self) {
        self.crossings.drain(..).for_each(|crossing| self.index[crossing.channel.index()] = 0);
        self.steps.clear();
    }

    /// Adds the path of one piece.
    pub fn add(&mut self, path: &[ChannelId]) {
        for pair in path.windows(2) {
            let index = &mut self.index[pair[0].index()];
            if *index == 0 {
                self.crossings.push(Crossing { channel: pair[0], pieces: 0, first_step: NONE });
                *index = self.crossings.len() as u32;
            }
            let crossing = &mut self.crossings[*index as usize - 1];
            let mut at = crossing.first_step;
            while at != NONE && self.steps[at as usize].to != pair[1] {
                at = self.steps[at as usize].next;
            }
            if at == NONE {
                at = self.steps.len() as u32;
                let next = std::mem::replace(&mut crossing.first_step, at);
                self.steps.push(Step { to: pair[1], pieces: 0, next });
            }
            crossing.pieces += 1;
            self.steps[at as usize].pieces += 1;
        }
    }

    /// The number of pieces that cross a channel.
    pub fn pieces_on(&self, channel: ChannelId) -> u32 {
        self.index[channel.index()].checked_sub(1).map_or(0, |index| self.crossings[index as usize].pieces)
    }

    /// Each channel with its number of pieces, the sender's host link first.
    pub fn channels(&self) -> impl Iterator<Item = (ChannelId, u32)> {
        self.crossings.iter().map(|crossing| (crossing.channel, crossing.pieces))
    }

    /// Each pair of successive channels with its number of pieces, in the same order.
    pub fn steps(&self) -> impl Iterator<Item = (ChannelId, ChannelId, u32)> {
        self.crossings.iter().flat_map(|crossing| {
            let step = |at: u32| self.steps.get(at as usize);
            let steps = std::iter::successors(step(crossing.first_step), move |last| step(last.next));
            steps.map(|step| (crossing.channel, step.to, step.pieces))
        })
    }
}
