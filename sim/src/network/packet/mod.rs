//! The packet model: input-queued switches with virtual channels and credits.
//!
//! Events happen per packet and hop, never per cycle. Only wormhole switching cuts a packet into
//! several flits; otherwise a packet is one flit. It leaves out allocator pipelines, link errors
//! and the bandwidth that credits take.

mod arbiter;
mod calendar;
mod congestion;
mod credits;
mod crossing;
mod deadlock;
mod engine;
mod injection;
mod ports;
mod prefetch;
mod rules;
mod transfers;
mod worms;

pub(crate) use self::engine::{Engine, Step};
pub(crate) use self::injection::Outgoing;
pub(super) use self::transfers::PacketNetwork;
