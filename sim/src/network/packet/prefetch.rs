//! [Prefetching](crate::prefetch) for heads and wakes.

use smallvec::SmallVec;

use super::calendar::Event;
use super::engine::Engine;
use crate::ChannelId;
use crate::prefetch::{BATCH, fetch, fetch_list};

/// Up to this many channels, their state stays in the caches.
const CACHED_CHANNELS: usize = 1 << 13;

type Batch<T> = SmallVec<[T; BATCH.start]>;

/// The events of one kind to handle before their first batch.
pub(super) fn first_batch(channels: usize) -> usize {
    if channels > CACHED_CHANNELS { 1 } else { usize::MAX }
}

impl Engine<'_> {
    /// Reads ahead for the heads in the FIFO, and returns how many to handle before the next batch.
    #[inline(never)]
    pub(super) fn read_heads(&mut self) -> usize {
        let heads = || self.calendar.heads.iter().take(BATCH.start).map(|(_, flit)| flit);
        self.fetch_channels(&heads().map(|flit| flit.channel).collect::<Batch<_>>());
        let mut outputs = Batch::new();
        for flit in heads().filter(|flit| flit.head) {
            self.hops.clear();
            self.wire.routing.next(self.ports[flit.channel.index()].to, flit.to, flit.state, &mut self.hops);
            outputs.extend(self.hops.first().map(|hop| hop.channel));
        }
        self.fetch_channels(&outputs);
        BATCH.start
    }

    /// The same for the wakes in the general queue.
    #[inline(never)]
    pub(super) fn read_wakes(&self) -> usize {
        let mut events = Vec::with_capacity(BATCH.start);
        self.calendar.others.upcoming(&mut events);
        let wakes = events.iter().filter_map(|event| match *event {
            Event::Wake(channel) => Some(channel),
            Event::Head(_) => None,
        });
        let outputs: Batch<_> = wakes.collect();
        self.fetch_channels(&outputs);
        let oldest = |&output: &ChannelId| Some(self.requests_for(output).next()?.flit);
        let flits: Batch<_> = outputs.iter().filter_map(oldest).collect();
        self.fetch_channels(&flits.iter().map(|&flit| self.waiting[flit].flit.channel).collect::<Batch<_>>());
        events.len().max(1)
    }

    fn fetch_channels(&self, channels: &[ChannelId]) {
        let vcs = usize::from(self.rules.vcs);
        for channel in channels {
            fetch(&self.ports[channel.index()]);
            fetch_list(&self.lanes[channel.index() * vcs..][..vcs]);
        }
        channels.iter().for_each(|channel| self.credits.prefetch(self.ports[channel.index()].credits));
    }
}
