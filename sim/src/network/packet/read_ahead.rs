//! Touches the state that the next events will need, on networks too large for the nearer caches.
//!
//! Memory answers a batch of independent reads side by side, where the events would wait for one
//! read after another. It changes no result.

use std::hint::black_box;

use smallvec::SmallVec;

use super::calendar::Event;
use super::engine::Engine;
use crate::ChannelId;

/// Up to this many channels, their state stays in the caches.
const CACHED_CHANNELS: usize = 1 << 13;
/// The events in a batch.
const BATCH: usize = 32;

type Batch<T> = SmallVec<[T; BATCH]>;

/// The events of one kind to handle before their first batch.
pub(super) fn first_batch(channels: usize) -> usize {
    if channels > CACHED_CHANNELS { 1 } else { usize::MAX }
}

impl Engine<'_> {
    /// Reads ahead for the heads in the FIFO, and returns how many to handle before the next batch.
    #[inline(never)]
    pub(super) fn read_heads(&mut self) -> usize {
        let heads = || self.calendar.heads.iter().take(BATCH).map(|(_, flit)| flit);
        self.touch(&heads().map(|flit| flit.channel).collect::<Batch<_>>());
        let mut outputs = Batch::new();
        for flit in heads().filter(|flit| flit.head) {
            self.hops.clear();
            self.wire.routing.next(self.ports[flit.channel.index()].to, flit.to, flit.state, &mut self.hops);
            outputs.extend(self.hops.first().map(|hop| hop.channel));
        }
        self.touch(&outputs);
        BATCH
    }

    /// The same for the wakes in the general queue.
    #[inline(never)]
    pub(super) fn read_wakes(&self) -> usize {
        let wakes = self.calendar.others.upcoming().take(BATCH).filter_map(|event| match event {
            Event::Wake(channel) => Some(channel),
            Event::Head(_) => None,
        });
        let outputs: Batch<_> = wakes.collect();
        self.touch(&outputs);
        let oldest = |&output: &ChannelId| Some(self.requests_for(output).next()?.flit);
        let flits: Batch<_> = outputs.iter().filter_map(oldest).collect();
        self.touch(&flits.iter().map(|&flit| self.waiting[flit].flit.channel).collect::<Batch<_>>());
        BATCH
    }

    fn touch(&self, channels: &[ChannelId]) {
        let vcs = usize::from(self.rules.vcs);
        let state = channels.iter().map(|channel| {
            let lanes = &self.lanes[channel.index() * vcs..][..vcs];
            self.ports[channel.index()].free.0 ^ lanes[0].used ^ lanes[vcs - 1].used
        });
        black_box(state.fold(0, |bits, more| bits ^ more));
        let credits = channels
            .iter()
            .filter_map(|channel| self.credits.after(self.ports[channel.index()].credits.last));
        black_box(credits.fold(0, |bits, more| bits ^ more));
    }
}
