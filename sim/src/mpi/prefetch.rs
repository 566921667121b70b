//! [Prefetching](crate::prefetch) for messages, and for the ranks that they wake.

use super::protocol::{Envelope, Party, Side};
use super::{Engine, Event};
use crate::Rank;
use crate::cause::Ledger;
use crate::prefetch::{fetch, fetch_at, fetch_list, is_in_order};

/// Room for a batch of events, and for the ranks that they resume.
#[derive(Default)]
pub struct Upcoming {
    events: Vec<Event>,
    ranks: Vec<Rank>,
}

impl<L: Ledger> Engine<'_, L> {
    /// To be called before each step.
    #[inline]
    pub(super) fn prefetch(&mut self, batch: &mut Upcoming) {
        self.nodes.prefetch(&mut batch.events);
        if !batch.events.is_empty() {
            self.read_batch(batch);
        }
        self.nodes.read_routes();
    }

    #[inline(never)]
    fn read_batch(&mut self, Upcoming { events, ranks }: &mut Upcoming) {
        self.meet_receives();
        for &event in &*events {
            match event {
                Event::Resume(rank) => ranks.push(rank),
                _ => event.message().into_iter().for_each(|(key, _)| self.messages.prefetch(key)),
            }
        }
        ranks.iter().for_each(|&rank| self.fetch_rank(rank));
        let ends = events
            .iter()
            .filter_map(|event| event.message())
            .map(|(key, side)| self.messages[key].end(side).0);
        if is_in_order(ends.chain(ranks.iter().copied()).map(|rank| rank.0)) {
            self.nodes.pause_reading();
        }
        events.iter().for_each(|&event| self.fetch_parties(event));
        self.program.prefetch(ranks);
        for rank in ranks.drain(..) {
            self.books.get(rank.index()).into_iter().for_each(|book| fetch_list(&book.numbered));
        }
        events.drain(..).for_each(|event| self.fetch_sequel(event));
    }

    /// What a rank needs to run its program.
    #[inline]
    fn fetch_rank(&self, rank: Rank) {
        fetch(&self.ranks[rank.index()]);
        fetch_at(&self.books, rank.index());
        self.matching.unmatched.fetch_home(rank);
        self.matching.on_the_way.fetch_home(rank);
        self.collectives.unmatched.fetch_home(rank);
    }

    #[inline]
    fn fetch_parties(&self, event: Event) {
        let Some((key, side)) = event.message() else { return };
        let message = &self.messages[key];
        let Envelope { from, to, .. } = message.envelope;
        let (rank, party) = message.end(side);
        fetch(&self.ranks[rank.index()]);
        match party {
            _ if matches!(event, Event::Cleared(_)) => {}
            Some(Party::Task(_)) if matches!(event, Event::Announced(_)) && message.rendezvous => {}
            Some(Party::Task(task)) => {
                self.tasks.prefetch(task);
                self.collectives.unmatched.fetch_home(rank);
            }
            Some(Party::Request(request)) => {
                self.requests.prefetch(request);
                fetch_at(&self.books, rank.index());
            }
            None if !message.presented => {
                self.matching.on_the_way.fetch_home(from);
                self.matching.unmatched.fetch_home(to);
            }
            None => {}
        }
    }

    /// For what an event sets off: matching, or the data of a rendezvous.
    #[inline]
    fn fetch_sequel(&mut self, event: Event) {
        match event {
            Event::Cleared(key) => {
                let Envelope { from, to, .. } = self.messages[key].envelope;
                self.nodes.expect(from, to, self.ranks[from.index()].sent);
            }
            Event::Announced(key) if !self.messages[key].presented => {
                let Envelope { from, to, .. } = self.messages[key].envelope;
                self.matching.on_the_way.fetch_lists(from);
                self.matching.unmatched.fetch_lists(to);
            }
            _ => {}
        }
    }
}

impl Event {
    /// The message that it is about, and the end at which it happens.
    #[inline]
    fn message(self) -> Option<(u32, Side)> {
        match self {
            Event::Sent(key) | Event::Cleared(key) => Some((key, Side::Send)),
            Event::Announced(key) | Event::Arrived(key) => Some((key, Side::Receive)),
            _ => None,
        }
    }
}
