//! Which receive gets which point-to-point message.
//!
//! Networks may reorder messages, so the non-overtaking rule is kept here: when a message arrives,
//! the envelopes of all earlier ones from the same rank are matched first.

use rustc_hash::FxHashMap;

use super::fifos::Fifos;
use super::inbox::Inboxes;
use super::protocol::{Envelope, Party, Side};
use super::requests::What;
use super::{Activity, Engine};
use crate::cause::Ledger;
use crate::program::Pattern;

use crate::{CommId, Rank, Result};

const ANY: u32 = u32::MAX;

/// A [`Pattern`] in fewer bytes, with [`ANY`] for a wildcard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Wanted {
    from: u32,
    tag: u32,
    comm: CommId,
}

impl From<Pattern> for Wanted {
    #[inline]
    fn from(Pattern { from, tag, comm }: Pattern) -> Wanted {
        Wanted { from: from.map_or(ANY, |rank| rank.0), tag: tag.unwrap_or(ANY), comm }
    }
}

impl Wanted {
    pub fn exactly(envelope: &Envelope) -> Wanted {
        Wanted { from: envelope.from.0, tag: envelope.tag, comm: envelope.comm }
    }

    pub fn pattern(self) -> Pattern {
        let stated = |value| Some(value).filter(|&value| value != ANY);
        Pattern { from: stated(self.from).map(Rank), tag: stated(self.tag), comm: self.comm }
    }

    fn is_wild(self) -> bool {
        self.from == ANY || self.tag == ANY
    }

    /// The wildcards that accept what this accepts exactly.
    pub fn wildcards(self) -> [Wanted; 3] {
        [(ANY, self.tag), (self.from, ANY), (ANY, ANY)].map(|(from, tag)| Wanted { from, tag, ..self })
    }

    fn accepts(self, exact: Wanted) -> bool {
        self == exact || exact.wildcards().contains(&self)
    }
}

#[derive(Default)]
pub struct Matching {
    /// Messages whose envelope has not been matched, by source and destination.
    pub on_the_way: Fifos<Rank>,
    /// Posted receives and unexpected messages, by destination.
    pub unmatched: Fifos<Wanted>,
    inboxes: Inboxes,
    /// Among all ranks' posted receives.
    wildcards: u64,
    pub probes: FxHashMap<Rank, Wanted>,
}

impl Matching {
    #[inline]
    pub fn note_sent(&mut self, from: Rank, to: Rank, message: u32) {
        self.on_the_way.meet(from, to, Side::Send, message);
    }
}

impl<L: Ledger> Engine<'_, L> {
    /// Matches the envelope of a message that has arrived, after those that were sent before it.
    pub(super) fn present_through(&mut self, last: u32) -> Result<()> {
        let Envelope { from, to, .. } = self.messages[last].envelope;
        while let Some(message) = self.matching.on_the_way.pop(from, to, Side::Send) {
            self.messages[message].presented = true;
            self.present(message)?;
            if message == last {
                break;
            }
        }
        Ok(())
    }

    #[inline]
    fn present(&mut self, message: u32) -> Result<()> {
        let envelope = &self.messages[message].envelope;
        let (rank, exact) = (envelope.to, Wanted::exactly(envelope));
        let best = if self.matching.wildcards > 0 { self.first_posted(rank, exact) } else { exact };
        if let Some(request) = self.matching.unmatched.meet(rank, best, Side::Send, message) {
            self.matching.wildcards -= u64::from(best != exact);
            return self.bind(message, Party::Request(request));
        }
        self.matching.inboxes.add(message, &mut self.messages);
        if self.ranks[rank.index()].activity == Activity::Probing
            && self.matching.probes[&rank].accepts(exact)
        {
            self.hear(rank);
            self.tell_probe(rank, message);
            self.wake(rank);
        }
        Ok(())
    }

    /// What the oldest receive that accepts `exact` asks for; `exact` if there is none.
    fn first_posted(&self, rank: Rank, exact: Wanted) -> Wanted {
        let serial = |key: Wanted| {
            let request = self.matching.unmatched.peek(rank, key, Side::Receive)?;
            Some(self.requests[request].serial())
        };
        let keys = std::iter::once(exact).chain(exact.wildcards());
        keys.min_by_key(|&key| serial(key).unwrap_or(u64::MAX)).unwrap_or(exact)
    }

    /// The oldest unexpected message that is `wanted`.
    fn find(&mut self, rank: Rank, wanted: Wanted) -> Option<u32> {
        if !wanted.is_wild() {
            return self.matching.unmatched.peek(rank, wanted, Side::Send);
        }
        self.matching.inboxes.find(rank, wanted, &self.messages)
    }

    #[inline]
    pub(super) fn post(&mut self, rank: Rank, mut wanted: Wanted, request: u32) -> Result<()> {
        if wanted.is_wild() {
            match self.find(rank, wanted) {
                Some(message) => wanted = Wanted::exactly(&self.messages[message].envelope),
                None => self.matching.wildcards += 1,
            }
        }
        let Some(message) = self.matching.unmatched.meet(rank, wanted, Side::Receive, request) else {
            return Ok(());
        };
        self.matching.inboxes.remove(message, &mut self.messages);
        self.bind(message, Party::Request(request))
    }

    pub(super) fn probe(&mut self, rank: Rank, wanted: Wanted) {
        match self.find(rank, wanted) {
            Some(message) => self.tell_probe(rank, message),
            None => {
                self.matching.probes.insert(rank, wanted);
                self.ranks[rank.index()].activity = Activity::Probing;
            }
        }
    }

    fn tell_probe(&mut self, rank: Rank, message: u32) {
        let Envelope { from, tag, bytes, .. } = self.messages[message].envelope;
        self.book_of(rank).received = (from, tag, bytes);
    }

    /// Withdraws a receive that has not matched. Anything else runs on, as MPI allows.
    pub(super) fn cancel(&mut self, rank: Rank, request: u32) {
        if let What::Recv { wanted, .. } = self.requests[request].what
            && self.matching.unmatched.remove(rank, wanted, Side::Receive, request)
        {
            self.matching.wildcards -= u64::from(wanted.is_wild());
            self.complete(request);
        }
    }
}
