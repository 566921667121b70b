//! What every format is read into, and the checks that all of them share.

use std::borrow::Cow;

use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::{ANY_SIZE, Op, Status};
use hopsim_sim::{CommId, Error, Rank, Result};

use super::comms::Comms;
use crate::input::Source;

/// The most ranks in a trace that is streamed, each of which holds a buffer.
pub const MAX_STREAMED_RANKS: u32 = 1 << 20;

/// The largest message, as for sizes in scenarios.
const MAX_BYTES: u64 = 1 << 53;

/// The losses of SimGrid and of DUMPI after which a call has 0 bytes in place of its size.
pub const UNKNOWN_SIZES: [&str; 2] = [
    "a derived datatype (code -1), whose size SimGrid does not record",
    "a datatype whose size was not recorded",
];

/// One thing that a rank did.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    Op(Op),
    /// The rank helps to make a communicator out of this one.
    NewComm(CommId),
    Remark(Remark, Cow<'static, str>),
    /// The name of the request that is posted next. Only in [`Purpose::Convert`].
    RequestName(u64),
    /// A wait for all open requests. Only in [`Purpose::Convert`]; otherwise there is a wait for each.
    WaitAll,
}

/// What a trace is read for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// With what the rank has learnt from its last operation.
    Replay(&'a Status),
    Count,
    /// Only a replay knows which request a wait for any completes, so waits must keep their names.
    Convert,
}

impl<'a> Purpose<'a> {
    #[inline]
    pub fn status(self) -> Option<&'a Status> {
        if let Purpose::Replay(status) = self { Some(status) } else { None }
    }
}

/// What making a communicator costs: its members exchange their colours and keys.
pub fn new_comm(parent: CommId) -> Collective {
    Collective { comm: parent, ..Collective::world(Kind::Allgather, 8, 1) }
}

/// How far a trace falls short of the program at some point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remark {
    /// A call that hopsim has no model of. The text is its name.
    Unmodelled,
    /// A call of which the recording lost something essential.
    Lost,
    /// A choice that the trace leaves open, and that could make the replay fail.
    Doubt,
    /// Something that the user should know of a result that is right.
    Note,
}

impl Remark {
    /// Each remark with its statement in hopsim's format, in declaration order.
    pub const ALL: [(Remark, &'static str); 4] = [
        (Remark::Unmodelled, "unmodelled"),
        (Remark::Lost, "lost"),
        (Remark::Doubt, "doubt"),
        (Remark::Note, "note"),
    ];

    /// Whether a replay must stop here, unless it was told to skip such calls.
    pub fn is_gap(self) -> bool {
        self <= Remark::Lost
    }
}

/// A trace in some format.
pub trait Reader: Send {
    fn format(&self) -> &'static str;

    fn comms(&self) -> &Comms;

    /// The next call of `rank`.
    fn next(&mut self, rank: Rank, purpose: Purpose) -> Result<Call>;

    /// As [`Program::prefetch`](hopsim_sim::program::Program::prefetch).
    fn prefetch(&self, _ranks: &[Rank]) {}

    /// Where the last call of `rank` stands.
    fn place(&self, rank: Rank) -> String;

    /// The share of its calls that `rank` has made.
    fn progress(&self, rank: Rank) -> f64;

    /// Whether a tracer wrote this from a program that ran to its end, so that its messages must match.
    /// A format may learn that only from its calls.
    fn is_recording(&self) -> bool;

    /// Whether `trace convert` of hopsim 0.1.0 wrote it, which did not mark all that it guessed or left out.
    fn is_early_conversion(&self) -> bool {
        false
    }

    /// Its file, if it is a GOAL graph.
    fn graph(&self) -> Option<&Source> {
        None
    }
}

/// Keeps the making of a message out of the code that checks every record.
#[cold]
#[inline(never)]
fn fail<T>(message: impl FnOnce() -> String) -> Result<T> {
    Err(Error::input(message()))
}

/// `value` as a rank below `ranks`.
#[inline]
pub fn checked_rank(value: i64, ranks: u32) -> Result<Rank> {
    if (0..i64::from(ranks)).contains(&value) {
        return Ok(Rank(value as u32));
    }
    fail(move || format!("there is no rank {value}; ranks run from 0 to {}", ranks.saturating_sub(1)))
}

/// `value` as the number of ranks in a trace.
pub fn checked_ranks(value: i64, limit: u32) -> Result<u32> {
    let valid = u32::try_from(value).ok().filter(|ranks| (1..=limit).contains(ranks));
    valid.ok_or_else(|| Error::input(format!("{value} ranks are out of range; a trace has 1 to {limit}")))
}

#[inline]
pub fn checked_tag(value: i64) -> Result<u32> {
    u32::try_from(value)
        .or_else(|_| fail(move || format!("tag {value} is out of range; use 0 to {}", u32::MAX)))
}

/// The size of `count` elements of `size` bytes.
#[inline]
pub fn checked_bytes(count: i64, size: u64) -> Result<u64> {
    let bytes = u64::try_from(count).ok().and_then(|count| count.checked_mul(size));
    match bytes {
        Some(bytes @ ..=MAX_BYTES) => Ok(bytes),
        _ => fail(move || {
            format!("a size of {count} x {size} bytes is out of range; a message has 0 bytes to 8 PiB")
        }),
    }
}

/// The capacity of a receive of `count` elements of `size` bytes, either of which may be unknown.
#[inline]
pub fn capacity(count: i64, size: Option<u64>) -> u64 {
    let bytes = u64::try_from(count).ok().zip(size).map(|(count, size)| count.saturating_mul(size));
    bytes.filter(|&bytes| bytes <= MAX_BYTES).unwrap_or(ANY_SIZE)
}

/// The error for a rank that has `init` and no `finalize`, as the format spells them.
pub fn cut_short(rank: Rank, init: &str, finalize: &str) -> Error {
    Error::input(format!(
        "the trace is cut short: rank {rank} has `{init}` but no `{finalize}`; copy the file again, or record a run \
         that reaches its end"
    ))
}

/// The `element` of a collective. Only in reductions must all ranks use one datatype, and
/// algorithms need all ranks to split the data alike.
pub fn element(kind: Kind, type_size: u64) -> u32 {
    if kind.reduces() { u32::try_from(type_size).unwrap_or(1).max(1) } else { 1 }
}

/// Whether a member's call has a list of bytes to send, and one of bytes to receive.
pub fn lists(kind: Kind, is_root: bool) -> (bool, bool) {
    match kind {
        Kind::Alltoallv => (true, true),
        Kind::Allgatherv | Kind::ReduceScatter => (false, true),
        Kind::Gatherv => (false, is_root),
        Kind::Scatterv => (is_root, false),
        _ => (false, false),
    }
}

/// Checks that each list that the call needs has a size for each of `size` members.
pub fn check_counts(kind: Kind, is_root: bool, counts: &Counts, size: u32) -> Result<()> {
    let (sends, receives) = lists(kind, is_root);
    for (needed, list, name) in [(sends, &counts.send, "send"), (receives, &counts.recv, "recv")] {
        if needed && list.len() != size as usize {
            let (kind, found) = (kind.name(), list.len());
            return Err(Error::input(format!(
                "{kind} has {found} `{name}` sizes; it needs {size}, one for each member"
            )));
        }
    }
    Ok(())
}
