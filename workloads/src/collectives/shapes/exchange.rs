//! Exchanges at growing distances round the ring: Bruck's algorithms and the direct alltoalls.

use super::doublings;
use crate::collectives::Flavour;
use crate::collectives::turn::{DataPart, SentData, Turn};

/// How many messages of an alltoall are under way at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Pace {
    /// Up to so many sends and receives; a new one starts when one ends.
    Window(u32),
    /// So many distances at a time, counting the rank itself. Empty blocks are not sent.
    Batches(u32),
}

/// Whether only the totals of the call are known, so that its members do not agree on which blocks are empty.
fn has_estimated_counts(turn: &Turn) -> bool {
    turn.call.counts.as_ref().is_some_and(|counts| counts.estimated)
}

pub fn dissemination(turn: &mut Turn) -> bool {
    let distance = 1 << turn.index;
    turn.recv(turn.before(turn.me, distance));
    turn.send_all(turn.after(turn.me, distance));
    2 * distance < turn.size
}

pub fn bruck_allgather(turn: &mut Turn, shifts: bool) -> bool {
    let (me, size, distance) = (turn.me, turn.size, 1 << turn.index);
    if distance >= size {
        // The blocks from the rank's own onwards go through a scratch buffer.
        turn.copy(turn.bytes(0, size).saturating_add(turn.bytes(me, size - me)));
        return false;
    }
    turn.recv(turn.after(me, distance));
    turn.send_blocks(turn.before(me, distance), me, distance.min(size - distance));
    2 * distance < size || shifts && me > 0
}

/// The distance halves while the data doubles, one message for each block that has data (Loch and Koslovski).
pub fn sparbit_allgather(turn: &mut Turn) -> bool {
    let me = turn.me;
    let distance = 1 << (doublings(turn.size) - 1 - turn.index as u32);
    let sends_empty = has_estimated_counts(turn);
    // The rank holds the blocks at even multiples of the distance behind it, and gets the odd ones.
    for back in (distance..turn.size).step_by(2 * distance as usize) {
        let (incoming, outgoing) = (turn.before(me, back), turn.before(me, back - distance));
        if sends_empty || turn.bytes(incoming, 1) > 0 {
            turn.recv(turn.before(me, distance));
        }
        if sends_empty || turn.bytes(outgoing, 1) > 0 {
            turn.send_blocks(turn.after(me, distance), outgoing, 1);
        }
    }
    distance > 1
}

/// A block that has to travel `far` members moves in the rounds of the set bits of `far`.
pub fn bruck_alltoall(turn: &mut Turn, flavour: Flavour) -> bool {
    let (me, size, block, distance) = (turn.me, turn.size, turn.call.bytes, 1 << turn.index);
    let all = block.saturating_mul(size.into());
    let moving = |distance: u32| {
        block.saturating_mul(
            (size / (2 * distance) * distance + (size % (2 * distance)).saturating_sub(distance)).into(),
        )
    };
    // Blocks that do not lie together are packed by the sender and unpacked by the receiver.
    let packing = |distance: u32| if 3 * distance < size { moving(distance) } else { 0 };
    match (distance / 2, flavour) {
        (0, _) => turn.copy(all),
        (last, Flavour::OpenMpi) => turn.copy(packing(last).saturating_add(moving(last))),
        (last, Flavour::Mpich) => turn.copy(packing(last)),
    }
    if distance >= size {
        turn.copy(if flavour == Flavour::Mpich { all.saturating_mul(2) } else { all });
        return false;
    }
    turn.copy(if flavour == Flavour::Mpich { moving(distance) } else { packing(distance) });
    turn.step.derived_type = flavour == Flavour::OpenMpi;
    turn.recv(turn.before(me, distance));
    turn.send(turn.after(me, distance), moving(distance), |turn| {
        let blocks = (1..size).filter(|far| far & distance != 0).map(|far| {
            let from = turn.before(me, far % distance);
            DataPart::Block { from, to: turn.after(from, far) }
        });
        SentData::Parts(blocks.collect())
    });
    true
}

/// Receives the block of `from` and sends that for `to`, and returns whether either needs a message.
#[inline]
fn exchange_blocks(turn: &mut Turn, from: u32, to: u32, skips_empty: bool) -> bool {
    let sends_empty = !skips_empty || has_estimated_counts(turn);
    let (receives, sends) = (sends_empty || turn.incoming(from) > 0, sends_empty || turn.outgoing(to) > 0);
    if receives {
        turn.recv(from);
    }
    if sends {
        turn.send_block(to, to);
    }
    receives || sends
}

pub fn pairwise_alltoall(turn: &mut Turn, flavour: Flavour, skips_empty: bool) -> bool {
    let me = turn.me;
    for distance in turn.index as u32 + 1..turn.size {
        let (from, to) = match flavour {
            Flavour::Mpich if turn.size.is_power_of_two() => (me ^ distance, me ^ distance),
            _ => (turn.before(me, distance), turn.after(me, distance)),
        };
        if exchange_blocks(turn, from, to, skips_empty) {
            turn.next = distance.into();
            return distance + 1 < turn.size;
        }
    }
    false
}

pub fn pairwise_reduce_scatter(turn: &mut Turn) -> bool {
    let (me, distance) = (turn.me, turn.index as u32 + 1);
    let to = turn.after(me, distance);
    turn.combine(turn.before(me, distance), turn.bytes(me, 1));
    turn.send_blocks(to, to, 1);
    distance + 1 < turn.size
}

pub fn linear_alltoall(turn: &mut Turn, pace: Pace) -> bool {
    let (me, size, index) = (turn.me, turn.size, turn.index as u32);
    let (first, end) = match pace {
        Pace::Window(window) if index == 0 => (1, window.saturating_add(1)),
        Pace::Window(window) => (window + index, window + index + 1),
        Pace::Batches(batch) => ((index * batch).max(1), (index + 1).saturating_mul(batch)),
    };
    for distance in first..end.min(size) {
        let (from, to) = (turn.after(me, distance), turn.before(me, distance));
        exchange_blocks(turn, from, to, matches!(pace, Pace::Batches(_)));
    }
    if let (Pace::Window(window), true) = (pace, end < size) {
        turn.step.open = window - 1;
    }
    end < size
}

pub fn ascending_alltoall(turn: &mut Turn, skips_empty: bool) -> bool {
    let me = turn.me;
    for peer in (0..turn.size).filter(|peer| *peer != me) {
        exchange_blocks(turn, peer, peer, skips_empty);
    }
    false
}
