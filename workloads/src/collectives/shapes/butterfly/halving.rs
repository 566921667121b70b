//! Recursive halving: partners split what they are reducing, and each keeps one half.

use std::ops::Range;

use super::{Fold, mirror};
use crate::collectives::Flavour;
use crate::collectives::turn::{Cut, SentData, Turn, length};

/// The distance halves with the data, so that each seat ends with its own blocks. Nothing empty is sent.
pub fn reduce_scatter(turn: &mut Turn) -> bool {
    let (fold, me) = (Fold::new(turn, 1), turn.me);
    match (turn.index as u32, fold.seat(me)) {
        (0, _) => fold.fold_in(turn),
        (round, Some(seat)) if round <= fold.rounds => {
            let half = 1 << (fold.rounds - round);
            let blocks = |seat: u32| fold.members(seat & !(half - 1), half);
            let (partner, kept, given) = (fold.member(seat ^ half), blocks(seat), blocks(seat ^ half));
            let incoming = turn.bytes(kept.0, kept.1);
            if incoming > 0 {
                turn.combine(partner, incoming);
            }
            if turn.bytes(given.0, given.1) > 0 {
                turn.send_blocks(partner, given.0, given.1);
            }
        }
        (_, Some(_)) => {
            turn.copy(turn.bytes(me, 1));
            if fold.is_paired(me) && turn.bytes(me - 1, 1) > 0 {
                turn.send_blocks(me - 1, me - 1, 1);
            }
            return false;
        }
        (_, None) => {
            if turn.bytes(me, 1) > 0 {
                turn.recv(me + 1);
            }
            return false;
        }
    }
    true
}

/// The distance doubles while the data halves, so that a seat ends with the blocks of its mirror image,
/// and the two swap (Träff).
pub fn mirrored_reduce_scatter(turn: &mut Turn) -> bool {
    let (fold, me, round) = (Fold::new(turn, 1), turn.me, turn.index as u32);
    if round == 0 {
        fold.fold_in(turn);
        return true;
    }
    let Some(seat) = fold.seat(me) else {
        turn.recv(fold.member(mirror(me / 2, fold.rounds)));
        return false;
    };
    let image = fold.member(mirror(seat, fold.rounds));
    if round <= fold.rounds {
        let (other, half) = (seat ^ 1 << (round - 1), 1 << (fold.rounds - round));
        let blocks = |seat: u32| fold.members(mirror(seat, round) * half, half);
        let (kept, given) = (blocks(seat), blocks(other));
        turn.combine(fold.member(other), turn.bytes(kept.0, kept.1));
        turn.send_blocks(fold.member(other), given.0, given.1);
    } else if round == fold.rounds + 1 {
        if fold.is_paired(image) {
            turn.send_blocks(image - 1, image - 1, 1);
        }
    } else if image == me {
        turn.copy(turn.bytes(me, 1));
    } else {
        turn.recv(image);
        turn.send_blocks(image, image, 1);
    }
    round < fold.rounds + 2
}

pub fn permuted_reduce_scatter(turn: &mut Turn) -> bool {
    let stride = 2 << turn.index;
    let (partner, bytes) = (turn.me ^ (stride / 2), turn.bytes(0, turn.size / stride));
    turn.combine(partner, bytes);
    turn.send(partner, bytes, |turn| {
        SentData::Parts(turn.pieces((partner % stride..turn.size).step_by(stride as usize)))
    });
    stride < turn.size
}

/// Rabenseifner's reduction: a reduce-scatter of the vector, which a gather or allgather then undoes.
struct Rabenseifner {
    fold: Fold,
    flavour: Flavour,
}

impl Rabenseifner {
    /// The steps before the first halving.
    const FOLDING: u32 = 2;

    /// What `seat` is reducing after so many `halvings`.
    fn window(&self, turn: &Turn, seat: u32, halvings: u32) -> Range<u64> {
        let (total, element) = (turn.total(), turn.element);
        if self.flavour == Flavour::Mpich {
            let (index, cells) = (u64::from(mirror(seat, halvings)), 1 << (self.fold.rounds - halvings));
            return Cut::balanced(0..total, 1 << self.fold.rounds, element)
                .blocks(index * cells, (index + 1) * cells);
        }
        let (mut first, mut count) = (0, total.div_ceil(element));
        for halving in 0..halvings {
            let is_upper = u64::from(seat >> halving & 1);
            first += is_upper * (count / 2);
            count = (count + is_upper) / 2;
        }
        Cut::every(0..total, element).blocks(first, first + count)
    }

    /// In Open MPI both members of a pair reduce one half.
    fn fold_in(&self, turn: &mut Turn) {
        let me = turn.me;
        let (own, other) = (self.window(turn, me, 1), self.window(turn, me ^ 1, 1));
        match (self.flavour, turn.index) {
            (Flavour::Mpich, 0) => self.fold.fold_in(turn),
            (Flavour::Mpich, _) => {}
            (Flavour::OpenMpi, 0) => {
                turn.combine(me ^ 1, length(&own));
                turn.send_range(me ^ 1, other);
            }
            (Flavour::OpenMpi, _) if me % 2 == 1 => turn.send_range(me ^ 1, own),
            (Flavour::OpenMpi, _) => turn.recv(me ^ 1),
        }
    }

    /// Writes a step of the reduce-scatter, or else returns how many steps have come since its end.
    fn scatter(&self, turn: &mut Turn) -> Option<u32> {
        let Some(round) = (turn.index as u32).checked_sub(Self::FOLDING) else {
            if self.fold.is_paired(turn.me) {
                self.fold_in(turn);
            }
            return None;
        };
        if let Some(seat) = self.fold.seat(turn.me).filter(|_| round < self.fold.rounds) {
            let other = seat ^ 1 << round;
            turn.combine(self.fold.member(other), length(&self.window(turn, seat, round + 1)));
            turn.send_range(self.fold.member(other), self.window(turn, other, round + 1));
        }
        round.checked_sub(self.fold.rounds)
    }
}

pub fn allreduce(turn: &mut Turn, flavour: Flavour) -> bool {
    let fold = Fold::new(turn, (flavour == Flavour::Mpich).into());
    let rabenseifner = Rabenseifner { fold, flavour };
    let Some(round) = rabenseifner.scatter(turn) else { return true };
    match (fold.seat(turn.me), fold.rounds - round) {
        (Some(seat), halvings @ 1..) => {
            let partner = fold.member(seat ^ 1 << (halvings - 1));
            turn.recv(partner);
            turn.send_range(partner, rabenseifner.window(turn, seat, halvings));
            true
        }
        _ => {
            fold.fold_out(turn);
            false
        }
    }
}

pub fn reduce(turn: &mut Turn, flavour: Flavour) -> bool {
    let (fold, me, root) = (Fold::new(turn, 0), turn.me, turn.root);
    let rabenseifner = Rabenseifner { fold, flavour };
    let Some(round) = rabenseifner.scatter(turn) else { return true };
    // A root without a seat takes over the first.
    let (root_seat, takes_over) = (fold.seat(root).unwrap_or(0), fold.seat(root).is_none());
    if round == 0 {
        if takes_over && me == 0 {
            turn.send_range(root, rabenseifner.window(turn, 0, fold.rounds));
            return false;
        }
        if takes_over && me == root {
            turn.recv(0);
        }
        return true;
    }
    let Some(seat) = fold.seat(me).or((me == root).then_some(0)) else { return false };
    let bit = fold.rounds - round;
    let other = seat ^ 1 << bit;
    let partner = if other == root_seat { root } else { fold.member(other) };
    if other >> bit == root_seat >> bit {
        turn.send_range(partner, rabenseifner.window(turn, seat, bit + 1));
        return false;
    }
    turn.recv(partner);
    bit > 0
}
