//! Finds the link that held a flow back for longest, in constant space: by the Boyer-Moore majority
//! vote, weighted by time.

use crate::Time;
use crate::slots::NONE;

#[derive(Clone, Copy)]
pub struct BottleneckVote {
    /// The link that limits the flow now, or [`NONE`], and since when.
    link: u32,
    since: Time,
    /// The link that leads the vote, and by how much.
    pub leader: u32,
    lead: Time,
    /// How long any link has held the flow back.
    pub held: Time,
}

impl BottleneckVote {
    pub const EMPTY: Self =
        Self { link: NONE, since: Time::ZERO, leader: NONE, lead: Time::ZERO, held: Time::ZERO };

    /// Notes that from now on `link` limits the flow; with [`NONE`], that no link does.
    pub fn switch_to(&mut self, link: u32, now: Time) {
        let held = if self.link == NONE { Time::ZERO } else { now - self.since };
        (self.leader, self.lead) = match self.leader {
            leader if leader == self.link => (leader, self.lead + held),
            _ if held > self.lead => (self.link, held - self.lead),
            leader => (leader, self.lead - held),
        };
        (self.link, self.since, self.held) = (link, now, self.held + held);
    }
}
