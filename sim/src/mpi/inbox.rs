//! Each rank's unexpected messages in their order of arrival, which is the order in which wildcards search.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::envelope::Filter;
use super::event::MessageId;
use crate::Rank;
use crate::slots::{Key, grow_to};

/// An inbox gets an index once a search has passed so many messages, and keeps it until it is empty.
const LONGEST_SEARCH: usize = 32;

/// The two ends of a doubly linked list of messages.
#[derive(Default)]
struct Inbox {
    oldest: MessageId,
    newest: MessageId,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    exact: Filter,
    older: MessageId,
    newer: MessageId,
}

#[derive(Default)]
pub struct Inboxes {
    by_rank: Vec<Inbox>,
    /// By message.
    entries: Vec<Entry>,
    /// The messages of indexed inboxes, by each wildcard that accepts them and then by a serial number.
    index: BTreeMap<(Rank, Filter, u64), MessageId>,
    serials: FxHashMap<MessageId, u64>,
    last_serial: u64,
}

impl Inboxes {
    #[inline]
    pub fn add(&mut self, rank: Rank, message: MessageId, exact: Filter) {
        let inbox = grow_to(&mut self.by_rank, rank.index());
        let older = std::mem::replace(&mut inbox.newest, message);
        *grow_to(&mut self.entries, message.index()) = Entry { exact, older, newer: MessageId::NONE };
        *self.entries.get_mut(older.index()).map_or(&mut inbox.oldest, |older| &mut older.newer) = message;
        if self.is_indexed(older) {
            self.add_to_index(rank, message);
        }
    }

    #[inline]
    pub fn remove(&mut self, rank: Rank, message: MessageId) {
        let (Entry { exact, older, newer }, inbox) =
            (self.entries[message.index()], &mut self.by_rank[rank.index()]);
        *self.entries.get_mut(older.index()).map_or(&mut inbox.oldest, |older| &mut older.newer) = newer;
        *self.entries.get_mut(newer.index()).map_or(&mut inbox.newest, |newer| &mut newer.older) = older;
        if self.is_indexed(message)
            && let Some(serial) = self.serials.remove(&message)
        {
            for filter in exact.wildcards() {
                self.index.remove(&(rank, filter, serial));
            }
        }
    }

    pub fn exact_filter(&self, message: MessageId) -> Filter {
        self.entries[message.index()].exact
    }

    /// The oldest message that a filter with a wildcard accepts.
    pub fn find(&mut self, rank: Rank, filter: Filter) -> Option<MessageId> {
        let oldest = self.by_rank.get(rank.index())?.oldest;
        if !self.is_indexed(oldest) {
            let listed = |message| Some(message).filter(|&message| message != MessageId::NONE);
            let all = || {
                std::iter::successors(listed(oldest), |message| listed(self.entries[message.index()].newer))
            };
            let stops = |&(passed, message): &_| {
                passed == LONGEST_SEARCH || filter.accepts(self.exact_filter(message))
            };
            let (passed, message) = all().enumerate().find(stops)?;
            if passed < LONGEST_SEARCH {
                return Some(message);
            }
            all().collect::<Vec<_>>().into_iter().for_each(|message| self.add_to_index(rank, message));
        }
        self.index.range((rank, filter, 0)..=(rank, filter, u64::MAX)).next().map(|(_, &message)| message)
    }

    fn is_indexed(&self, message: MessageId) -> bool {
        !self.serials.is_empty() && self.serials.contains_key(&message)
    }

    fn add_to_index(&mut self, rank: Rank, message: MessageId) {
        self.last_serial += 1;
        self.serials.insert(message, self.last_serial);
        for filter in self.exact_filter(message).wildcards() {
            self.index.insert((rank, filter, self.last_serial), message);
        }
    }
}
