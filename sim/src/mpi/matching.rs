//! Which receive gets which point-to-point message.
//!
//! Networks may reorder messages, so the non-overtaking rule is kept here: when a message arrives,
//! the envelopes of all earlier ones from the same rank are matched first.

use rustc_hash::FxHashMap;

use super::fifos::Fifos;
use super::protocol::{Envelope, Party};
use super::requests::What;
use super::{Activity, Engine};
use crate::cause::Ledger;
use crate::program::Pattern;
use crate::{CommId, Rank, Result};

const ANY: u32 = u32::MAX;
pub const NOBODY: u32 = u32::MAX;

/// Source, tag and communicator, with [`ANY`] for a wildcard.
type Key = (u32, u32, CommId);

fn key(pattern: Pattern) -> Key {
    (pattern.from.map_or(ANY, |rank| rank.0), pattern.tag.unwrap_or(ANY), pattern.comm)
}

fn is_wild(pattern: Pattern) -> bool {
    pattern.from.is_none() || pattern.tag.is_none()
}

fn accepts(pattern: Pattern, envelope: &Envelope) -> bool {
    pattern.comm == envelope.comm
        && pattern.from.is_none_or(|from| from == envelope.from)
        && pattern.tag.is_none_or(|tag| tag == envelope.tag)
}

#[derive(Clone, Copy)]
struct Inbox {
    /// The ends of the list of unexpected messages in order of arrival, which wildcards search.
    oldest: u32,
    newest: u32,
    posted_wildcards: u32,
}

#[derive(Default)]
pub struct Matching {
    /// Messages whose envelope has not been matched, by destination and source.
    on_the_way: Fifos<Rank>,
    posted: Fifos<Key>,
    unexpected: Fifos<Key>,
    inboxes: Vec<Inbox>,
    pub probes: FxHashMap<Rank, Pattern>,
}

impl Matching {
    pub fn note_sent(&mut self, from: Rank, to: Rank, message: u32) {
        self.on_the_way.push(to, from, message);
    }

    fn inbox(&mut self, rank: Rank) -> &mut Inbox {
        if self.inboxes.len() <= rank.index() {
            self.inboxes
                .resize(rank.index() + 1, Inbox { oldest: NOBODY, newest: NOBODY, posted_wildcards: 0 });
        }
        &mut self.inboxes[rank.index()]
    }
}

impl<L: Ledger> Engine<'_, L> {
    /// Matches the envelope of a message that has arrived, after those that were sent before it.
    pub(super) fn present_through(&mut self, last: u32) -> Result<()> {
        let Envelope { from, to, .. } = self.messages[last as usize].envelope;
        while let Some(message) = self.matching.on_the_way.pop(to, from) {
            self.messages[message as usize].presented = true;
            self.present(message)?;
            if message == last {
                break;
            }
        }
        Ok(())
    }

    fn present(&mut self, message: u32) -> Result<()> {
        let envelope = self.messages[message as usize].envelope;
        let (rank, exact) = (envelope.to, (envelope.from.0, envelope.tag, envelope.comm));
        let mut best = exact;
        if self.matching.inbox(rank).posted_wildcards > 0 {
            let serial = |key: &Key| match self.requests[self.matching.posted.peek(rank, *key)? as usize].what
            {
                What::Recv { serial, .. } => Some(serial),
                _ => None,
            };
            let keys = [exact, (ANY, exact.1, exact.2), (exact.0, ANY, exact.2), (ANY, ANY, exact.2)];
            best = keys.into_iter().min_by_key(|key| serial(key).unwrap_or(u64::MAX)).unwrap_or(exact);
        }
        if let Some(request) = self.matching.posted.pop(rank, best) {
            self.matching.inbox(rank).posted_wildcards -= u32::from(best != exact);
            return self.bind(message, Party::Request(request));
        }
        self.matching.unexpected.push(rank, exact, message);
        let before = std::mem::replace(&mut self.matching.inbox(rank).newest, message);
        self.messages[message as usize].neighbours = [before, NOBODY];
        match before {
            NOBODY => self.matching.inbox(rank).oldest = message,
            _ => self.messages[before as usize].neighbours[1] = message,
        }
        if self.ranks[rank.index()].activity == Activity::Probing
            && accepts(self.matching.probes[&rank], &envelope)
        {
            self.hear(rank);
            self.tell_probe(rank, message);
            self.wake(rank);
        }
        Ok(())
    }

    /// The oldest unexpected message that `pattern` accepts.
    fn find(&mut self, rank: Rank, pattern: Pattern) -> Option<u32> {
        if !is_wild(pattern) {
            return self.matching.unexpected.peek(rank, key(pattern));
        }
        let listed = |message: u32| Some(message).filter(|&message| message != NOBODY);
        let oldest = listed(self.matching.inbox(rank).oldest);
        std::iter::successors(oldest, |&message| listed(self.messages[message as usize].neighbours[1]))
            .find(|&message| accepts(pattern, &self.messages[message as usize].envelope))
    }

    pub(super) fn post(&mut self, rank: Rank, pattern: Pattern, request: u32) -> Result<()> {
        let Some(message) = self.find(rank, pattern) else {
            self.matching.inbox(rank).posted_wildcards += u32::from(is_wild(pattern));
            self.matching.posted.push(rank, key(pattern), request);
            return Ok(());
        };
        let Envelope { from, tag, comm, .. } = self.messages[message as usize].envelope;
        self.matching.unexpected.pop(rank, (from.0, tag, comm));
        let [before, after] = self.messages[message as usize].neighbours;
        match before {
            NOBODY => self.matching.inbox(rank).oldest = after,
            _ => self.messages[before as usize].neighbours[1] = after,
        }
        match after {
            NOBODY => self.matching.inbox(rank).newest = before,
            _ => self.messages[after as usize].neighbours[0] = before,
        }
        self.bind(message, Party::Request(request))
    }

    pub(super) fn probe(&mut self, rank: Rank, pattern: Pattern) {
        match self.find(rank, pattern) {
            Some(message) => self.tell_probe(rank, message),
            None => {
                self.matching.probes.insert(rank, pattern);
                self.ranks[rank.index()].activity = Activity::Probing;
            }
        }
    }

    fn tell_probe(&mut self, rank: Rank, message: u32) {
        let (Envelope { from, tag, bytes, .. }, status) =
            (self.messages[message as usize].envelope, &mut self.ranks[rank.index()].status);
        (status.from, status.tag, status.bytes) = (from, tag, bytes);
    }

    /// Withdraws a receive that has not matched. Anything else runs on, as MPI allows.
    pub(super) fn cancel(&mut self, rank: Rank, request: u32) {
        if let What::Recv { pattern, .. } = self.requests[request as usize].what
            && self.matching.posted.remove(rank, key(pattern), request)
        {
            self.matching.inbox(rank).posted_wildcards -= u32::from(is_wild(pattern));
            self.complete(request);
        }
    }
}
