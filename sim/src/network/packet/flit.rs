//! The values that the parts of a switch pass to each other.

use crate::routing::RouteState;
use crate::{ChannelId, NicId, TransferId};

/// The number of a virtual channel on its link.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Vc(pub u8);

/// The virtual channels from the first up to, but not including, the second. Never empty.
#[derive(Clone, Copy)]
pub struct VcRange(pub Vc, pub Vc);

impl VcRange {
    pub fn only(vc: Vc) -> VcRange {
        VcRange(vc, Vc(vc.0 + 1))
    }
}

/// A packet, or with wormhole switching a piece of one.
#[derive(Clone, Copy, Default)]
pub struct Flit {
    pub state: RouteState,
    pub to: NicId,
    pub bytes: u32,
    pub message: TransferId,
    /// The channel and virtual channel that it is on, or on which it entered its switch.
    pub channel: ChannelId,
    pub vc: Vc,
    /// Whether it is the first of its packet, and whether the last.
    pub head: bool,
    pub tail: bool,
    /// Whether the [monitor](super::monitor) records its route.
    pub traced: bool,
    /// The number of links that it has entered.
    pub hops: u32,
}

/// An output that a flit may take, and what the flit needs there.
#[derive(Clone, Copy)]
pub struct OutputCandidate {
    pub channel: ChannelId,
    /// The virtual channels that it may use.
    pub vcs: VcRange,
    /// The free space that it needs in the buffer downstream.
    pub space: u64,
    /// Its routing state at the next switch.
    pub state: RouteState,
    /// Whether it is a head, which cannot enter a virtual channel that another packet holds.
    pub head: bool,
    /// Whether the output may be taken only when no other candidate has room.
    pub escape: bool,
}
