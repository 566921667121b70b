//! Tells `send PEER COUNT TYPE` (SimGrid 3.19) from `send PEER TAG COUNT`; a trace names no version.

use hopsim_sim::{Error, Rank, Result};
use smallvec::SmallVec;

use crate::input::{Lines, Texts, Words, integer};
use crate::trace::Dialect;

/// The old syntax knows no higher datatype code.
const LAST_OLD_TYPE: i64 = 6;

/// With nothing else to go by, smaller numbers are tags: a whole trace of such counts is unlikely.
const SMALL_TAGS: i64 = 100;

/// What one line proves.
fn evidence(name: &[u8], arguments: &[&[u8]]) -> Option<Dialect> {
    let is_message =
        ["send", "recv", "isend", "irecv"].iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
    let is_type = |word| integer(word).is_ok_and(|code| code <= LAST_OLD_TYPE);
    match (name, arguments) {
        (_, [_, _]) if is_message => Some(Dialect::Untagged),
        (_, [_, _, _, _]) if is_message => Some(Dialect::Tagged),
        (_, [_, _, last]) if is_message && !is_type(last) => Some(Dialect::Tagged),
        (b"wait" | b"test", []) => Some(Dialect::Untagged),
        (b"Isend" | b"Irecv" | b"waitAll" | b"allReduce" | b"allToAll" | b"allToAllV", _) => {
            Some(Dialect::Untagged)
        }
        (b"gatherV" | b"allGather" | b"allGatherV" | b"reduceScatter", _) => Some(Dialect::Untagged),
        (b"wait" | b"test" | b"isend" | b"irecv" | b"waitall" | b"allreduce" | b"alltoall", _) => {
            Some(Dialect::Tagged)
        }
        _ => None,
    }
}

/// Reads until some line settles the question.
pub fn detect(texts: &Texts) -> Result<Dialect> {
    let (mut found, mut largest) = (None, 0);
    for source in (0..texts.ranks).map(|rank| texts.source(Rank(rank))) {
        Lines::new(&source, texts.ranks as usize).each(&source, |_, line| {
            if let [_, name, arguments @ ..] = &Words(line).collect::<SmallVec<[_; 8]>>()[..] {
                found = evidence(name, arguments);
                if let (true, [_, second, _]) = (name.eq_ignore_ascii_case(b"send"), arguments) {
                    largest = largest.max(integer(second)?);
                }
            }
            Ok(found.is_none())
        })?;
        if let Some(dialect) = found {
            return Ok(dialect);
        }
    }
    if largest < SMALL_TAGS {
        return Ok(Dialect::Tagged);
    }
    Err(Error::input(
        "this line is `PEER TAG COUNT` since SimGrid 3.20 and `PEER COUNT TYPE` before, and no other line tells \
         which; set workload.trace.dialect (--dialect for `hopsim trace`) to tagged or untagged",
    ))
}
