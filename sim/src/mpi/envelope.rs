//! What a message says of itself, and what a receive asks for.

use super::match_queues::QueueKey;
use crate::program::Pattern;
use crate::{CommId, Rank};

#[derive(Clone, Copy)]
pub struct Envelope {
    pub from: Rank,
    pub to: Rank,
    pub tag: u32,
    pub comm: CommId,
    pub bytes: u64,
}

/// The two ends of a message.
#[derive(Clone, Copy)]
pub enum Side {
    Send,
    Receive,
}

impl Side {
    #[inline]
    pub fn other(self) -> Side {
        match self {
            Side::Send => Side::Receive,
            Side::Receive => Side::Send,
        }
    }
}

const ANY: u32 = u32::MAX;

/// The messages that a receive accepts: a [`Pattern`] in fewer bytes, with [`ANY`] for a wildcard.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Filter {
    from: u32,
    tag: u32,
    comm: CommId,
}

impl QueueKey for Filter {
    fn peer(&mut self) -> &mut u32 {
        &mut self.from
    }
}

impl From<Pattern> for Filter {
    fn from(Pattern { from, tag, comm }: Pattern) -> Filter {
        Filter { from: from.map_or(ANY, |rank| rank.0), tag: tag.unwrap_or(ANY), comm }
    }
}

impl Filter {
    /// The filter without wildcards that accepts a message.
    pub fn exactly(envelope: &Envelope) -> Filter {
        Filter { from: envelope.from.0, tag: envelope.tag, comm: envelope.comm }
    }

    pub fn pattern(self) -> Pattern {
        let stated = |value| Some(value).filter(|&value| value != ANY);
        Pattern { from: stated(self.from).map(Rank), tag: stated(self.tag), comm: self.comm }
    }

    pub fn has_wildcard(self) -> bool {
        self.from == ANY || self.tag == ANY
    }

    /// The three filters with wildcards that also accept what this exact one does.
    pub fn wildcards(self) -> [Filter; 3] {
        [(ANY, self.tag), (self.from, ANY), (ANY, ANY)].map(|(from, tag)| Filter { from, tag, ..self })
    }

    pub fn accepts(self, exact: Filter) -> bool {
        self == exact || exact.wildcards().contains(&self)
    }
}
