//! Finds the link that held each flow back for longest, in constant space: by the Boyer-Moore majority
//! vote, weighted by time.

use crate::slots::{NONE, grow_to};
use crate::{Time, TransferId};

#[derive(Clone, Copy, Default)]
struct Vote {
    /// The link that limits the flow now, or [`NONE`], and since when.
    link: u32,
    since: Time,
    /// The link that leads the vote, and by how much.
    leader: u32,
    lead: Time,
    /// How long any link has held the flow back.
    held: Time,
}

impl Vote {
    fn switch_to(&mut self, link: u32, now: Time) {
        let held = if self.link == NONE { Time::ZERO } else { now - self.since };
        (self.leader, self.lead) = match self.leader {
            leader if leader == self.link => (leader, self.lead + held),
            _ if held > self.lead => (self.link, held - self.lead),
            leader => (leader, self.lead - held),
        };
        (self.link, self.since, self.held) = (link, now, self.held + held);
    }
}

/// A vote for each transfer. Links are named by their numbers.
#[derive(Default)]
pub struct Votes {
    /// Whether a link has ever limited the transfer. Only then is its vote valid.
    held_back: Vec<bool>,
    votes: Vec<Vote>,
}

impl Votes {
    /// Forgets the last transfer that had this number.
    #[inline]
    pub fn start(&mut self, id: TransferId) {
        *grow_to(&mut self.held_back, id.index()) = false;
    }

    /// Notes that from now on `link` limits a transfer; with [`NONE`], that no link does.
    #[inline]
    pub fn switch_to(&mut self, id: TransferId, link: u32, now: Time) {
        if self.held_back[id.index()] {
            self.votes[id.index()].switch_to(link, now);
        } else if link != NONE {
            self.held_back[id.index()] = true;
            *grow_to(&mut self.votes, id.index()) =
                Vote { link, since: now, leader: NONE, ..Vote::default() };
        }
    }

    /// The link that held a finished transfer back for longest, and for how long any did.
    pub fn bottleneck(&self, id: TransferId) -> Option<(u32, Time)> {
        let vote = self.held_back.get(id.index())?.then(|| self.votes[id.index()])?;
        (vote.leader != NONE).then_some((vote.leader, vote.held))
    }
}
