//! What every format is read into, and the checks that all of them share.

use std::borrow::Cow;

use hopsim_sim::collective::{Collective, Kind};
use hopsim_sim::program::{Op, Status};
use hopsim_sim::{CommId, Place, Rank, Result};

use super::comms::Comms;
use crate::input::Source;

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

/// Where a trace comes from, which decides what its faults are blamed on.
#[derive(Clone, Copy)]
pub struct Origin {
    /// The name of its format.
    pub format: &'static str,
    /// Whether a tracer wrote it from a program that ran to its end, so that its messages must match. Some formats
    /// learn this only as they read the calls.
    pub is_recording: bool,
    /// Whether hopsim 0.1.0 converted it. That version did not mark all that it guessed or left out.
    pub is_early_conversion: bool,
}

impl Origin {
    pub fn new(format: &'static str, is_recording: bool) -> Origin {
        Origin { format, is_recording, is_early_conversion: false }
    }
}

/// A trace in some format.
pub trait Reader: Send {
    fn origin(&self) -> Origin;

    fn comms(&self) -> &Comms;

    /// The next call of `rank`.
    fn next(&mut self, rank: Rank, purpose: Purpose) -> Result<Call>;

    /// As [`Program::prefetch`](hopsim_sim::program::Program::prefetch).
    fn prefetch(&self, _ranks: &[Rank]) {}

    /// Where the last call of `rank` stands.
    fn place(&self, rank: Rank) -> Place;

    /// The share of its calls that `rank` has made.
    fn progress(&self, rank: Rank) -> f64;

    /// Its file, if it is a GOAL graph.
    fn graph_file(&self) -> Option<&Source> {
        None
    }
}
