//! Rings: every member receives from the one before it and sends to the one after it.

use super::Blocks;
use crate::collectives::turn::{Cut, DataPart, SentData, Turn, length};

/// A token goes round twice.
pub fn double_ring(turn: &mut Turn) -> bool {
    if turn.index.is_multiple_of(2) == (turn.me == 0) {
        turn.send_all(turn.after(turn.me, 1));
    } else {
        turn.recv(turn.before(turn.me, 1));
    }
    turn.index < 3
}

/// One round of an allgather in which the rank starts with block `own`.
fn pass_on(turn: &mut Turn, own: u32, round: u32) -> bool {
    turn.recv(turn.before(turn.me, 1));
    turn.send_blocks(turn.after(turn.me, 1), turn.before(own, round), 1);
    round + 2 < turn.size
}

pub fn allgather(turn: &mut Turn, blocks: Blocks) -> bool {
    blocks.apply(turn);
    pass_on(turn, turn.me, turn.index as u32)
}

/// A rank sends its own segments and then those that it receives, so that a long block flows through
/// the ring as through a pipeline. An empty block takes one idle step.
pub fn pipelined_allgather(turn: &mut Turn, segment: u64) -> bool {
    // The index holds how far back the incoming block lies, and the incoming segment.
    const SEGMENT_BITS: u32 = 32;
    let (me, size) = (turn.me, turn.size);
    let segments = |turn: &Turn, back: u32| turn.bytes(turn.before(me, back), 1).div_ceil(segment).max(1);
    let (back, nth) = ((turn.index >> SEGMENT_BITS) as u32 + 1, turn.index % (1 << SEGMENT_BITS));
    if back < size && turn.bytes(turn.before(me, back), 1) > 0 {
        turn.recv(turn.before(me, 1));
    }
    // Sending lags behind receiving by the rank's own segments.
    let (mut sent_back, mut sent, own) = (back, nth, segments(turn, 0));
    while sent < own {
        sent_back -= 1;
        sent += segments(turn, sent_back);
    }
    let block = turn.before(me, sent_back);
    let part = Cut::every(0..turn.bytes(block, 1), segment).block(sent - own);
    if sent_back + 1 < size && !part.is_empty() {
        turn.send(turn.after(me, 1), length(&part), |turn| {
            let start = turn.bytes(0, block);
            SentData::Parts(vec![DataPart::Bytes(start + part.start..start + part.end)])
        });
    }
    let is_block_done = nth + 1 == segments(turn, back);
    if is_block_done {
        turn.next = u64::from(back) << SEGMENT_BITS;
    }
    !is_block_done || back < size
}

/// A reduce-scatter in as many passes as a block has segments, then an allgather of whole blocks.
pub fn allreduce(turn: &mut Turn, segment: u64) -> bool {
    let (total, element, size) = (turn.total(), turn.element, u64::from(turn.size));
    let blocks = Cut::balanced(0..total, size, element);
    let per_pass = segment.saturating_mul(size);
    let rest = total % per_pass / element;
    let passes = (total / per_pass + u64::from(rest >= size && rest > per_pass / element / 2)).max(1);
    let (pass, round) = (turn.index / (size - 1), (turn.index % (size - 1)) as u32);
    if pass == passes {
        turn.cut = Some(blocks);
        return pass_on(turn, turn.after(turn.me, 1), round);
    }
    let part = |back: u32| {
        let block = blocks.block(turn.before(turn.me, back).into());
        if passes == 1 { block } else { Cut::balanced(block, passes, element).block(pass) }
    };
    let (sent, received) = (part(round), part(round + 1));
    turn.combine(turn.before(turn.me, 1), length(&received));
    turn.send_range(turn.after(turn.me, 1), sent);
    true
}

pub fn reduce_scatter(turn: &mut Turn) -> bool {
    let (me, round) = (turn.me, turn.index as u32);
    turn.combine(turn.before(me, 1), turn.bytes(turn.before(me, round + 2), 1));
    turn.send_blocks(turn.after(me, 1), turn.before(me, round + 1), 1);
    round + 2 < turn.size
}

/// Pairs swap their blocks; then each member passes pairs of blocks to either side in turn. The size
/// is even.
pub fn neighbour_allgather(turn: &mut Turn) -> bool {
    let (me, round) = (turn.me, turn.index as u32);
    let is_forward = (me + round).is_multiple_of(2);
    let neighbour = if is_forward { turn.after(me, 1) } else { turn.before(me, 1) };
    turn.recv(neighbour);
    let (pair, far) = (me & !1, round & !1);
    match round {
        0 => turn.send_blocks(neighbour, me, 1),
        _ if is_forward => turn.send_blocks(neighbour, turn.before(pair, far), 2),
        _ => turn.send_blocks(neighbour, turn.after(pair, far), 2),
    }
    round + 1 < turn.size / 2
}
