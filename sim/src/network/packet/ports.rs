//! What the packet model keeps for each channel and virtual channel.

use rustc_hash::FxHashMap;

use super::{List, NONE};
use crate::fabric::Fabric;
use crate::{ChannelId, Error, Result, SwitchId, Time};

/// Times on a link are kept to 2^-24 ps, so that rounding does not pile up from flit to flit.
const FRACTION_BITS: u32 = 24;

/// Both ends of a channel, in one cache line.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Port {
    /// When the sender can start another flit.
    pub free: Time,
    /// The part of a picosecond that was cut off `free`.
    pub fraction: u32,
    /// The time of the sender's next wake.
    pub wake: Time,
    /// The flits that ask for it, oldest first.
    pub requests: List,
    /// When the receiving switch can take another flit from this input.
    pub input_free: Time,
    /// The credit that sets off at `input_free`: its space, which is 0 once it is in, and its virtual channel.
    pub credit: u32,
    pub credit_vc: u8,
    /// The credits before it that are still on their way, earliest first.
    pub credits: List,
    /// Whether the next credit must wake the sender.
    pub starved: bool,
    pub to: SwitchId,
    pub speed: u32,
}

/// One virtual channel's buffer.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    /// The space that the sender has no credits for.
    pub used: u64,
    /// The last flit that waits in it. The first is known by its requests.
    pub last: u32,
    /// Whether a worm has sent its head on it and not yet its tail.
    pub held: bool,
}

impl Lane {
    pub const EMPTY: Lane = Lane { used: 0, last: NONE, held: false };
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Speed {
    /// Picoseconds a byte, in fixed point.
    pub per_byte: u64,
    pub latency: Time,
}

impl Speed {
    /// How long `bytes` take, rounded down.
    #[inline]
    pub fn time_for(self, bytes: u32) -> Time {
        self.exactly(bytes, 0).0
    }

    /// The time for `bytes` plus a fraction of a picosecond, and the fraction that is left over.
    #[inline]
    pub fn exactly(self, bytes: u32, fraction: u32) -> (Time, u32) {
        let exact = u128::from(self.per_byte) * u128::from(bytes) + u128::from(fraction);
        (Time((exact >> FRACTION_BITS) as u64), exact as u32 % (1 << FRACTION_BITS))
    }
}

/// An idle port for each channel, and the speeds that they index, for flits of up to `bytes`.
pub(super) fn wire_up(fabric: &Fabric, bytes: u32) -> Result<(Vec<Port>, Vec<Speed>)> {
    let (mut speeds, mut known) = (Vec::new(), FxHashMap::default());
    let mut ports = Vec::with_capacity(fabric.channels().len());
    for (id, channel) in (0..).zip(fabric.channels()) {
        let link = fabric.link(ChannelId(id));
        if link.bandwidth.time_for(bytes.into()) == Time::NEVER {
            return Err(Error::clock_overflow());
        }
        let per_byte = (1e12 / link.bandwidth.0 * f64::from(1 << FRACTION_BITS)) as u64;
        let speed = *known.entry(Speed { per_byte, latency: link.latency }).or_insert_with_key(|&speed| {
            speeds.push(speed);
            speeds.len() as u32 - 1
        });
        ports.push(Port {
            free: Time::ZERO,
            fraction: 0,
            wake: Time::NEVER,
            requests: List::EMPTY,
            input_free: Time::ZERO,
            credit: 0,
            credit_vc: 0,
            credits: List::EMPTY,
            starved: false,
            to: channel.to,
            speed,
        });
    }
    Ok((ports, speeds))
}
