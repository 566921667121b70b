//! Which receive gets which point-to-point message.
//!
//! MPI's rule is that messages between two ranks never overtake each other, but a network may reorder
//! them. So each message is noted when it is sent, and messages look for their receives in that order.

use rustc_hash::FxHashMap;

use super::envelope::{Envelope, Filter};
use super::event::{MessageId, RequestKey};
use super::inbox::Inboxes;
use super::match_queues::MatchQueues;
use super::requests::RequestTable;
use crate::Rank;

#[derive(Default)]
pub struct Matching {
    /// By source and then destination: the messages that have yet to look for a receive.
    in_order: MatchQueues<Rank, RequestKey>,
    /// By destination and then filter: posted receives, or else unexpected messages.
    unmatched: MatchQueues<Filter, RequestKey>,
    /// The unexpected messages again, in the order in which wildcards search them.
    inboxes: Inboxes,
    /// How many of all ranks' posted receives have a wildcard.
    wildcards: u64,
    /// What each rank's last blocked probe asked for.
    probes: FxHashMap<Rank, Filter>,
}

impl Matching {
    pub fn note_sent(&mut self, from: Rank, to: Rank, message: MessageId) {
        self.in_order.offer(from, to, message);
    }

    /// Takes the oldest message between two ranks that has yet to be [offered](Matching::offer).
    pub fn next_in_order(&mut self, from: Rank, to: Rank) -> Option<MessageId> {
        self.in_order.take_message(from, to)
    }

    /// Takes the oldest posted receive that accepts a message. Without one, the message is kept as unexpected.
    #[inline]
    pub fn offer(
        &mut self,
        message: MessageId,
        envelope: &Envelope,
        requests: &RequestTable,
    ) -> Option<RequestKey> {
        let (rank, exact) = (envelope.to, Filter::exactly(envelope));
        let filter = if self.wildcards > 0 { self.first_posted(rank, exact, requests) } else { exact };
        let request = self.unmatched.offer(rank, filter, message);
        match request {
            Some(_) => self.wildcards -= u64::from(filter != exact),
            None => self.inboxes.add(rank, message, exact),
        }
        request
    }

    /// The filter of the oldest posted receive that accepts `exact`; `exact` if there is none.
    fn first_posted(&self, rank: Rank, exact: Filter, requests: &RequestTable) -> Filter {
        let age = |&filter: &Filter| {
            self.unmatched.oldest_receiver(rank, filter).map_or(u64::MAX, |request| requests.serial(request))
        };
        std::iter::once(exact).chain(exact.wildcards()).min_by_key(age).unwrap_or(exact)
    }

    /// Takes the oldest unexpected message that a new receive accepts. Without one, the receive stays posted.
    #[inline]
    pub fn post(&mut self, rank: Rank, mut filter: Filter, request: RequestKey) -> Option<MessageId> {
        if filter.has_wildcard() {
            match self.inboxes.find(rank, filter) {
                Some(message) => filter = self.inboxes.exact_filter(message),
                None => self.wildcards += 1,
            }
        }
        let message = self.unmatched.post(rank, filter, request)?;
        self.inboxes.remove(rank, message);
        Some(message)
    }

    /// Withdraws a posted receive. Returns false if it has matched already.
    pub fn cancel(&mut self, rank: Rank, filter: Filter, request: RequestKey) -> bool {
        let was_posted = self.unmatched.withdraw(rank, filter, request);
        self.wildcards -= u64::from(was_posted && filter.has_wildcard());
        was_posted
    }

    /// The oldest unexpected message that a probe accepts. Without one, the probe's filter is kept.
    pub fn probe(&mut self, rank: Rank, filter: Filter) -> Option<MessageId> {
        let message = match filter.has_wildcard() {
            true => self.inboxes.find(rank, filter),
            false => self.unmatched.oldest_message(rank, filter),
        };
        if message.is_none() {
            self.probes.insert(rank, filter);
        }
        message
    }

    /// What a rank that is blocked in a probe asks for.
    pub fn probe_of(&self, rank: Rank) -> Filter {
        self.probes[&rank]
    }

    /// Whether a message ends the probe in which its destination is blocked.
    pub fn answers_probe(&self, envelope: &Envelope) -> bool {
        self.probe_of(envelope.to).accepts(Filter::exactly(envelope))
    }

    /// Prefetches the first level of the queues for a message between two ranks.
    pub fn prefetch(&self, from: Rank, to: Rank) {
        self.in_order.prefetch(from);
        self.unmatched.prefetch(to);
    }

    /// Prefetches the second level.
    pub fn prefetch_further(&self, from: Rank, to: Rank) {
        self.in_order.prefetch_further(from);
        self.unmatched.prefetch_further(to);
    }
}
