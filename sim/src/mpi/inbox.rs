//! Each rank's unexpected messages in order of arrival, which wildcards search.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::matching::Wanted;
use super::protocol::Message;
use crate::Rank;
use crate::slots::{NONE, Slots};

/// An inbox gets an index once a search has passed so many messages, and keeps it until it is empty.
const SEARCHED: usize = 32;

/// The ends of a list that runs through [`Message::neighbours`].
#[derive(Clone, Copy)]
struct Inbox {
    oldest: u32,
    newest: u32,
}

#[derive(Default)]
pub struct Inboxes {
    by_rank: Vec<Inbox>,
    /// The messages of indexed inboxes, under each wildcard that accepts them and their serial.
    index: BTreeMap<(Rank, Wanted, u64), u32>,
    serials: FxHashMap<u32, u64>,
    next_serial: u64,
}

impl Inboxes {
    #[inline]
    pub fn add(&mut self, key: u32, messages: &mut Slots<Message>) {
        let rank = messages[key].envelope.to;
        if self.by_rank.len() <= rank.index() {
            self.by_rank.resize(rank.index() + 1, Inbox { oldest: NONE, newest: NONE });
        }
        let inbox = &mut self.by_rank[rank.index()];
        let before = std::mem::replace(&mut inbox.newest, key);
        messages[key].neighbours = [before, NONE];
        *messages.get_mut(before).map_or(&mut inbox.oldest, |before| &mut before.neighbours[1]) = key;
        if self.is_indexed(before) {
            self.add_to_index(key, &messages[key]);
        }
    }

    #[inline]
    pub fn remove(&mut self, key: u32, messages: &mut Slots<Message>) {
        let Message { envelope, neighbours: [before, after], .. } = messages[key];
        let inbox = &mut self.by_rank[envelope.to.index()];
        *messages.get_mut(before).map_or(&mut inbox.oldest, |before| &mut before.neighbours[1]) = after;
        *messages.get_mut(after).map_or(&mut inbox.newest, |after| &mut after.neighbours[0]) = before;
        if self.is_indexed(key)
            && let Some(serial) = self.serials.remove(&key)
        {
            for wanted in Wanted::exactly(&envelope).wildcards() {
                self.index.remove(&(envelope.to, wanted, serial));
            }
        }
    }

    /// The oldest message that a wildcard accepts.
    pub fn find(&mut self, rank: Rank, wanted: Wanted, messages: &Slots<Message>) -> Option<u32> {
        let (oldest, listed) =
            (self.by_rank.get(rank.index())?.oldest, |key| Some(key).filter(|&key| key != NONE));
        if !self.is_indexed(oldest) {
            let all = || std::iter::successors(listed(oldest), |&key| listed(messages[key].neighbours[1]));
            let accepted = |key: u32| Wanted::exactly(&messages[key].envelope).wildcards().contains(&wanted);
            let (passed, key) =
                all().enumerate().find(|&(passed, key)| passed == SEARCHED || accepted(key))?;
            if passed < SEARCHED {
                return Some(key);
            }
            all().for_each(|key| self.add_to_index(key, &messages[key]));
        }
        self.index.range((rank, wanted, 0)..=(rank, wanted, u64::MAX)).next().map(|(_, &key)| key)
    }

    #[inline]
    fn is_indexed(&self, key: u32) -> bool {
        !self.serials.is_empty() && self.serials.contains_key(&key)
    }

    fn add_to_index(&mut self, key: u32, message: &Message) {
        self.next_serial += 1;
        self.serials.insert(key, self.next_serial);
        for wanted in Wanted::exactly(&message.envelope).wildcards() {
            self.index.insert((message.envelope.to, wanted, self.next_serial), key);
        }
    }
}
