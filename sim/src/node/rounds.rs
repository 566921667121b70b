//! A sample of an explained run's transfers, grouped into rounds of those that run at about the same
//! time. The explanation routes them again to see what another routing would gain.
//!
//! A transfer's round is the Lamport clock of its node: the length of the longest chain of transfers
//! that has led up to it. So transfers that a program issues together share a round, even where the
//! nodes have drifted apart in time.

use rustc_hash::FxHashMap;

use crate::NodeId;
use crate::outcome::Sent;
use crate::slots::grow_to;

/// Beyond so many transfers, only the rounds with the most bytes are kept; always at least one, whole.
const KEPT: usize = 1 << 15;

#[derive(Default)]
pub struct Rounds {
    /// The round that each node is in.
    clocks: Vec<u32>,
    kept: FxHashMap<u32, Vec<Sent>>,
    transfers: usize,
    /// The transfers that were left when rounds were last dropped.
    left: usize,
}

impl Rounds {
    /// Notes a transfer that `node` starts, and returns the round that follows from it.
    #[inline]
    pub fn start(&mut self, node: NodeId, sent: Sent) -> u32 {
        let round = self.clocks.get(node.index()).copied().unwrap_or(0);
        if sent.bytes == 0 {
            return round;
        }
        self.keep(round, sent);
        round.saturating_add(1)
    }

    fn keep(&mut self, round: u32, sent: Sent) {
        self.kept.entry(round).or_default().push(sent);
        self.transfers += 1;
        if self.transfers > 2 * self.left.max(KEPT) {
            self.kept = self.heaviest().into_iter().collect();
            self.left = self.kept.values().map(Vec::len).sum();
            self.transfers = self.left;
        }
    }

    /// A transfer that leads to `round` has left `node`, or arrived there.
    #[inline]
    pub fn reach(&mut self, node: NodeId, round: u32) {
        let clock = grow_to(&mut self.clocks, node.index());
        *clock = round.max(*clock);
    }

    /// Takes the rounds that are worth keeping, each with its number.
    pub fn heaviest(&mut self) -> Vec<(u32, Vec<Sent>)> {
        let mut rounds: Vec<_> = self.kept.drain().collect();
        rounds.sort_by_cached_key(|(round, sent)| {
            (std::cmp::Reverse(sent.iter().map(|sent| u128::from(sent.bytes)).sum::<u128>()), *round)
        });
        let mut transfers = 0;
        rounds.retain(|(_, sent)| {
            let has_room = transfers < KEPT;
            transfers += sent.len();
            has_room
        });
        rounds
    }
}
