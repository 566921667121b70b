//! The packet model: input-queued switches with virtual channels and credits.
//!
//! Events happen per packet and hop, never per cycle. Only wormhole switching cuts a packet into
//! several flits; otherwise a packet is one flit. It leaves out allocator pipelines, link errors
//! and the bandwidth that credits take.

mod arbiter;
mod calendar;
mod credits;
mod crossing;
mod deadlock;
mod engine;
mod injection;
mod ports;
mod rules;
mod transfers;
mod worms;

pub(crate) use self::engine::{Engine, Step};
pub(crate) use self::injection::Outgoing;
pub(super) use self::transfers::PacketNetwork;

/// The end of a linked list, or an empty link.
const NONE: u32 = u32::MAX;

/// The two ends of a linked list whose items live in a slab.
#[derive(Clone, Copy)]
struct List {
    first: u32,
    last: u32,
}

impl List {
    const EMPTY: List = List { first: NONE, last: NONE };

    /// Makes `item` the last, and returns the item that must now link to it.
    #[inline]
    fn append(&mut self, item: u32) -> Option<usize> {
        let last = std::mem::replace(&mut self.last, item);
        if self.first == NONE {
            self.first = item;
            return None;
        }
        Some(last as usize)
    }
}
