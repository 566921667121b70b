//! Butterflies: in each round a member's partner differs from it in one bit.

pub mod doubling;
pub mod halving;

use crate::collectives::step_builder::StepBuilder;

/// A butterfly needs a power of two of members. So the first members form pairs, and only one of each pair
/// stays active. The active members are numbered from 0 by their virtual rank, or `vrank`.
#[derive(Clone, Copy)]
struct Fold {
    /// 2^rounds members are active.
    rounds: u32,
    pairs: u32,
    /// Which member of a pair stays active: 0 for the first, 1 for the second.
    active: u32,
}

impl Fold {
    fn new(step: &StepBuilder, active: u32) -> Fold {
        let rounds = step.size.ilog2();
        Fold { rounds, pairs: step.size - (1 << rounds), active }
    }

    fn is_paired(self, member: u32) -> bool {
        member < 2 * self.pairs
    }

    /// The virtual rank of a member; `None` if it is not active.
    fn vrank(self, member: u32) -> Option<u32> {
        if self.is_paired(member) {
            (member % 2 == self.active).then_some(member / 2)
        } else {
            Some(member - self.pairs)
        }
    }

    /// The active member with this virtual rank.
    fn member(self, vrank: u32) -> u32 {
        if vrank < self.pairs { 2 * vrank + self.active } else { vrank + self.pairs }
    }

    /// The members that `count` virtual ranks from `first` stand for, as the first member and their number.
    fn members(self, first: u32, count: u32) -> (u32, u32) {
        let start = |vrank: u32| vrank + vrank.min(self.pairs);
        (start(first), start(first + count) - start(first))
    }

    /// Before the butterfly, the inactive member of a pair sends its vector to the active one.
    fn fold_in(self, step: &mut StepBuilder) {
        match self.vrank(step.me) {
            None => step.send_all(step.me ^ 1),
            Some(_) if self.is_paired(step.me) => step.combine(step.me ^ 1, step.total()),
            Some(_) => {}
        }
    }

    /// After the butterfly, the inactive member of a pair gets the result from the active one.
    fn fold_out(self, step: &mut StepBuilder) {
        match self.vrank(step.me) {
            None => step.recv(step.me ^ 1),
            Some(_) if self.is_paired(step.me) => step.send_all(step.me ^ 1),
            Some(_) => {}
        }
    }
}

/// The lowest `bits` of `number`, at least one, in reverse order.
fn mirror(number: u32, bits: u32) -> u32 {
    number.reverse_bits() >> (32 - bits)
}
