//! Tells `send PEER COUNT TYPE` (SimGrid 3.19) from `send PEER TAG COUNT`; a trace names no version.

use hopsim_sim::Result;

use super::scan::search;
use crate::input::{RankTexts, integer};
use crate::trace::Dialect;

/// The old syntax knows no higher datatype code.
const LAST_OLD_TYPE: i64 = 6;

/// If no line settles the dialect, numbers below this are taken for tags: a whole trace of such small counts
/// is unlikely.
const SMALL_TAGS: i64 = 100;

/// Whether an action is spelt as it was up to SimGrid 3.19.
pub fn is_old_name(name: &[u8]) -> bool {
    matches!(name, b"Isend" | b"Irecv" | b"waitAll" | b"allReduce" | b"allToAll" | b"allToAllV")
        || matches!(name, b"gatherV" | b"scatterV" | b"allGather" | b"allGatherV" | b"reduceScatter")
}

/// The dialect that a line proves, if any.
pub fn evidence(name: &[u8], arguments: &[&[u8]]) -> Option<Dialect> {
    let is_message =
        ["send", "recv", "isend", "irecv"].iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
    let is_type = |word| integer(word).is_ok_and(|code| code <= LAST_OLD_TYPE);
    match (name, arguments) {
        (_, [_, _]) if is_message => Some(Dialect::Untagged),
        (_, [_, _, _, _]) if is_message => Some(Dialect::Tagged),
        (_, [_, _, last]) if is_message && !is_type(last) => Some(Dialect::Tagged),
        (b"wait", []) => Some(Dialect::Untagged),
        (b"test", []) => None,
        _ if is_old_name(name) => Some(Dialect::Untagged),
        (b"wait" | b"test" | b"isend" | b"irecv" | b"waitall" | b"allreduce" | b"alltoall", _) => {
            Some(Dialect::Tagged)
        }
        _ => None,
    }
}

/// Reads until some line settles the question.
pub fn detect(texts: &RankTexts) -> Result<Dialect> {
    let mut largest = 0;
    let found = search(texts, |line| {
        if let (true, [_, second, _]) = (line.name.eq_ignore_ascii_case(b"send"), line.words) {
            largest = largest.max(integer(second).unwrap_or(0));
        }
        evidence(line.name, line.words)
    })?;
    ensure!(
        found.is_some() || largest < SMALL_TAGS,
        "this line is `PEER TAG COUNT` since SimGrid 3.20 and `PEER COUNT TYPE` before, and no other line tells \
         which; set workload.trace.dialect (`dialect=` for `hopsim trace`) to tagged or untagged"
    );
    Ok(found.unwrap_or(Dialect::Tagged))
}
