//! Butterflies: in each round a member's partner differs from it in one bit.

pub mod doubling;
pub mod halving;

use crate::collectives::turn::Turn;

/// How the first members pair up so that a power of two of them remain, each in a seat.
#[derive(Clone, Copy)]
struct Fold {
    /// There are 2^rounds seats.
    rounds: u32,
    pairs: u32,
    /// Which of a pair keeps the seat: 0 for the first, 1 for the second.
    keeper: u32,
}

impl Fold {
    fn new(turn: &Turn, keeper: u32) -> Fold {
        let rounds = turn.size.ilog2();
        Fold { rounds, pairs: turn.size - (1 << rounds), keeper }
    }

    fn is_paired(self, member: u32) -> bool {
        member < 2 * self.pairs
    }

    fn seat(self, member: u32) -> Option<u32> {
        if self.is_paired(member) {
            (member % 2 == self.keeper).then_some(member / 2)
        } else {
            Some(member - self.pairs)
        }
    }

    fn member(self, seat: u32) -> u32 {
        if seat < self.pairs { 2 * seat + self.keeper } else { seat + self.pairs }
    }

    /// The members that `count` seats from `first` stand for, as the first and their number.
    fn members(self, first: u32, count: u32) -> (u32, u32) {
        let start = |seat: u32| seat + seat.min(self.pairs);
        (start(first), start(first + count) - start(first))
    }

    /// The member without a seat hands its vector to its partner.
    fn fold_in(self, turn: &mut Turn) {
        match self.seat(turn.me) {
            None => turn.send_all(turn.me ^ 1),
            Some(_) if self.is_paired(turn.me) => turn.combine(turn.me ^ 1, turn.total()),
            Some(_) => {}
        }
    }

    /// The member without a seat gets the result from its partner.
    fn fold_out(self, turn: &mut Turn) {
        match self.seat(turn.me) {
            None => turn.recv(turn.me ^ 1),
            Some(_) if self.is_paired(turn.me) => turn.send_all(turn.me ^ 1),
            Some(_) => {}
        }
    }
}

/// The lowest `bits` of `number`, at least one, in reverse order.
fn mirror(number: u32, bits: u32) -> u32 {
    number.reverse_bits() >> (32 - bits)
}
