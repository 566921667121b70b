//! Recursive doubling: groups of members merge in pairs until one is left.

use super::Fold;
use crate::collectives::Flavour;
use crate::collectives::shapes::{Blocks, doublings};
use crate::collectives::turn::{SentData, Turn};

#[inline]
pub fn allreduce(turn: &mut Turn, flavour: Flavour) -> bool {
    let fold = Fold::new(turn, 1);
    let (seat, total) = (fold.seat(turn.me), turn.total());
    match (turn.index as u32, seat) {
        (0, _) => {
            turn.copy(total);
            fold.fold_in(turn);
        }
        (round, Some(seat)) if round <= fold.rounds => {
            let partner = fold.member(seat ^ 1 << (round - 1));
            turn.combine(partner, total);
            turn.send_range(partner, 0..total);
        }
        _ => {
            // Open MPI swaps its two buffers whenever the partner is the higher rank.
            let is_in_scratch = seat.is_some_and(|seat| (fold.rounds - seat.count_ones()).is_multiple_of(2));
            if flavour == Flavour::OpenMpi && is_in_scratch {
                turn.copy(total);
            }
            fold.fold_out(turn);
            return false;
        }
    }
    true
}

/// Members beyond the largest power of two report to those that far below them, and wait.
pub fn barrier(turn: &mut Turn) -> bool {
    let (me, rounds, round) = (turn.me, turn.size.ilog2(), turn.index as u32);
    let guest = me ^ 1 << rounds;
    if me > guest {
        turn.recv(guest);
        turn.send_all(guest);
        return false;
    }
    if (1..=rounds).contains(&round) {
        turn.recv(me ^ 1 << (round - 1));
        turn.send_all(me ^ 1 << (round - 1));
    } else if guest < turn.size && round == 0 {
        turn.recv(guest);
    } else if guest < turn.size {
        turn.send_all(guest);
    }
    round <= rounds
}

pub fn scan(turn: &mut Turn, is_inclusive: bool) -> bool {
    let (me, total, distance) = (turn.me, turn.total(), 1 << turn.index);
    if distance == 1 {
        turn.copy(total.saturating_mul(1 + u64::from(is_inclusive)));
    }
    // An exclusive scan copies its first contribution from below, and reduces the later ones.
    let first_from_below = if is_inclusive { 0 } else { me & me.wrapping_neg() };
    if distance == 2 * first_from_below {
        turn.copy(total);
    }
    let partner = me ^ distance;
    if partner < turn.size && distance < turn.size {
        let is_reduced_twice = partner < me && distance != first_from_below;
        turn.combine(partner, total.saturating_mul(1 + u64::from(is_reduced_twice)));
        turn.send_range(partner, 0..total);
    }
    distance < turn.size
}

/// One step in the merging of two groups, each given as its first member and its size.
struct Merge {
    own: (u32, u32),
    other: (u32, u32),
    action: Action,
    has_more: bool,
}

/// The upper group may be short, and then members of the lower one pass its data among themselves.
enum Action {
    Exchange(u32),
    Relay(u32),
    Receive(u32),
    Idle,
}

impl Merge {
    fn due(turn: &mut Turn) -> Merge {
        // The index holds the round, and the step within it.
        const STEP_BITS: u32 = 5;
        let (me, size) = (turn.me, turn.size);
        let (round, nth) = (turn.index as u32 >> STEP_BITS, turn.index as u32 % (1 << STEP_BITS));
        let width = 1 << round;
        let group = |member: u32| {
            let first = member & !(width - 1);
            (first, size.saturating_sub(first).min(width))
        };
        let (own, other) = (group(me), group(me ^ width));
        let (partner, informed) = (me ^ width >> nth, other.1);
        let lacks = |member: u32| member % (2 * (width >> nth)) >= informed;
        let action = match nth {
            0 if partner < size => Action::Exchange(partner),
            1.. if me < partner && !lacks(me) && lacks(partner) => Action::Relay(partner),
            1.. if partner < me && lacks(me) && !lacks(partner) => Action::Receive(partner),
            _ => Action::Idle,
        };
        let is_round_done = nth == round || informed == 0 || informed == width;
        if is_round_done {
            turn.next = u64::from(round + 1) << STEP_BITS;
        }
        Merge { own, other, action, has_more: !is_round_done || round + 1 < doublings(size) }
    }
}

pub fn allgather(turn: &mut Turn, blocks: Blocks) -> bool {
    blocks.apply(turn);
    let Merge { own, other, action, has_more } = Merge::due(turn);
    match action {
        Action::Exchange(partner) => {
            turn.recv(partner);
            turn.send_blocks(partner, own.0, own.1);
        }
        Action::Relay(partner) => turn.send_blocks(partner, other.0, other.1),
        Action::Receive(partner) => turn.recv(partner),
        Action::Idle => {}
    }
    has_more
}

/// A group sends all blocks but those of its own members.
pub fn reduce_scatter(turn: &mut Turn) -> bool {
    let Merge { own, other, action, has_more } = Merge::due(turn);
    let incoming = |turn: &Turn| turn.total() - turn.bytes(other.0, other.1);
    match action {
        Action::Exchange(partner) => {
            turn.combine(partner, incoming(turn));
            turn.send_blocks(partner, turn.after(own.0, own.1), turn.size - own.1);
        }
        Action::Relay(partner) => turn.send(partner, incoming(turn), |_| SentData::Relayed),
        Action::Receive(partner) => turn.combine(partner, incoming(turn)),
        Action::Idle => {}
    }
    has_more
}
