//! What the packet model keeps for each channel and virtual channel.

use crate::fabric::Fabric;
use crate::slots::List;
use crate::slots::NONE;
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
    fraction: u16,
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
    /// Picoseconds a byte, in fixed point.
    pub per_byte: u64,
    pub latency: Time,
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

impl Port {
    #[inline(always)]
    fn exact_time(&self, bytes: u32) -> u128 {
        u128::from(self.per_byte) * u128::from(bytes)
    }

    /// How long `bytes` take, rounded down.
    #[inline(always)]
    pub fn time_for(&self, bytes: u32) -> Time {
        Time((self.exact_time(bytes) >> FRACTION_BITS) as u64)
    }

    /// Starts sending. A flit that follows another at once inherits its fraction of a picosecond.
    #[inline(always)]
    pub fn occupy(&mut self, now: Time, bytes: u32) {
        const DROPPED: u32 = FRACTION_BITS - u16::BITS;
        let inherited = u32::from(self.fraction) * u32::from(self.free == now);
        let exact = self.exact_time(bytes) + u128::from(inherited << DROPPED);
        (self.free, self.fraction) = (now + Time((exact >> FRACTION_BITS) as u64), (exact >> DROPPED) as u16);
    }

    /// When the credit in [`Port::credit`] reaches the sender.
    #[inline(always)]
    pub fn credit_arrives(&self) -> Time {
        self.input_free + self.latency
    }
}

/// An idle port for each channel, for flits of up to `bytes`.
pub(super) fn wire_up(fabric: &Fabric, bytes: u32) -> Result<Vec<Port>> {
    let mut ports = Vec::with_capacity(fabric.channels().len());
    for (id, channel) in (0..).zip(fabric.channels()) {
        let link = fabric.link(ChannelId(id));
        if link.bandwidth.time_for(bytes.into()) == Time::NEVER {
            return Err(Error::clock_overflow());
        }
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
            per_byte: (1e12 / link.bandwidth.0 * f64::from(1 << FRACTION_BITS)) as u64,
            latency: link.latency,
        });
    }
    Ok(ports)
}
