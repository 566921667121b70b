//! Linear algorithms: the root deals with each member itself, or members follow one another.

use std::ops::Range;

use super::Calls;
use crate::collectives::turn::{DataPart, SentData, Turn};

/// The members that the root deals with in this step.
fn due(turn: &Turn, calls: Calls) -> Range<u32> {
    match calls {
        Calls::Blocking => turn.index as u32..turn.index as u32 + 1,
        Calls::Nonblocking => 0..turn.size,
    }
}

pub fn hand_over(turn: &mut Turn) -> bool {
    let (last, root) = (turn.size - 1, turn.root);
    if turn.me == last && root != last {
        turn.send_all(root);
    } else if turn.me == root && root != last {
        turn.recv(last);
    }
    false
}

pub fn bcast(turn: &mut Turn) -> bool {
    let root = turn.root;
    if turn.me == root {
        let total = turn.total();
        (0..turn.size).filter(|member| *member != root).for_each(|member| turn.send_range(member, 0..total));
    } else {
        turn.recv(root);
    }
    false
}

/// The root reduces from the last member down to the first.
pub fn reduce(turn: &mut Turn) -> bool {
    if turn.me != turn.root {
        turn.send_all(turn.root);
        return false;
    }
    let member = turn.size - 1 - turn.index as u32;
    if member != turn.root {
        turn.combine(member, turn.total());
    } else if turn.index == 0 {
        turn.copy(turn.total());
    }
    member > 0
}

pub fn gather(turn: &mut Turn, calls: Calls, skips_empty: bool) -> bool {
    let (me, root) = (turn.me, turn.root);
    if me != root {
        if !skips_empty || turn.outgoing(me) > 0 {
            turn.send_block(root, me);
        }
        return false;
    }
    let due = due(turn, calls);
    for member in due.clone() {
        if member == root {
            turn.copy(turn.incoming(root));
        } else if !skips_empty || turn.incoming(member) > 0 {
            turn.recv(member);
        }
    }
    due.end < turn.size
}

pub fn scatter(turn: &mut Turn, calls: Calls, skips_empty: bool) -> bool {
    let (me, root) = (turn.me, turn.root);
    if me != root {
        if !skips_empty || turn.incoming(me) > 0 {
            turn.recv(root);
        }
        return false;
    }
    let due = due(turn, calls);
    for member in due.clone() {
        if member == root {
            turn.copy(turn.outgoing(root));
        } else if !skips_empty || turn.outgoing(member) > 0 {
            turn.send_block(member, member);
        }
    }
    due.end < turn.size
}

/// The root asks each member in turn for its block, and waits only for the first segment.
pub fn synchronised_gather(turn: &mut Turn, segment: u64) -> bool {
    let (me, root, index) = (turn.me, turn.root, turn.index as u32);
    if me == root {
        if index + 1 == turn.size {
            turn.copy(turn.bytes(root, 1));
            return false;
        }
        let member = index + u32::from(index >= root);
        turn.recv(member);
        turn.recv(member);
        turn.send_range(member, 0..0);
        turn.step.open = u32::from(index + 2 < turn.size);
        return true;
    }
    let block = turn.bytes(me, 1);
    let first = segment.min(block);
    match index {
        0 => turn.recv(root),
        1 => send_part(turn, 0..first),
        _ => send_part(turn, first..block),
    }
    index < 2
}

/// Sends the root a part of the rank's block, which for a node's leader lies in several pieces.
fn send_part(turn: &mut Turn, part: Range<u64>) {
    turn.send(turn.root, part.end - part.start, |turn| {
        let mut pieces = turn.pieces([turn.me].into_iter());
        let mut passed = 0;
        for piece in &mut pieces {
            if let DataPart::Bytes(range) = piece {
                let size = range.end - range.start;
                let edge = |offset: u64| range.start + offset.saturating_sub(passed).min(size);
                *range = edge(part.start)..edge(part.end);
                passed += size;
            }
        }
        SentData::Parts(pieces)
    });
}

pub fn scan(turn: &mut Turn, is_inclusive: bool) -> bool {
    let (me, is_last) = (turn.me, turn.me + 1 == turn.size);
    if turn.index > 0 {
        turn.send_all(me + 1);
        return false;
    }
    let is_reducing = me > 0 && (is_inclusive || !is_last);
    if is_inclusive || is_reducing {
        turn.copy(turn.total());
    }
    if is_reducing {
        turn.combine(me - 1, turn.total());
    } else if me > 0 {
        turn.recv(me - 1);
    }
    !is_last
}
