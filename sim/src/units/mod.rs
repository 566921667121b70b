//! Times, rates and sizes.

mod spelling;

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};

/// An instant or a duration in picoseconds.
///
/// Arithmetic saturates at [`Time::NEVER`], which the engine reports as a range error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    /// No time.
    pub const ZERO: Time = Time(0);
    /// The end of the clock, after about 213 days.
    pub const NEVER: Time = Time(u64::MAX);

    /// A whole number of nanoseconds.
    pub const fn from_nanos(nanos: u64) -> Time {
        Time(nanos.saturating_mul(1000))
    }

    /// Rounds to the nearest picosecond.
    #[inline]
    pub fn from_picos(picos: f64) -> Time {
        Time((picos + 0.5) as u64)
    }

    /// Rounds to the nearest picosecond.
    #[inline]
    pub fn from_secs(secs: f64) -> Time {
        Time::from_picos(secs * 1e12)
    }

    /// In seconds.
    pub fn secs(self) -> f64 {
        self.0 as f64 / 1e12
    }

    /// Multiplied by `factor`, to the nearest picosecond.
    pub fn scaled(self, factor: f64) -> Time {
        if factor == 1.0 { self } else { Time::from_picos(self.0 as f64 * factor) }
    }
}

impl Add for Time {
    type Output = Time;
    #[inline]
    fn add(self, other: Time) -> Time {
        Time(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Time {
    #[inline]
    fn add_assign(&mut self, other: Time) {
        *self = *self + other;
    }
}

impl Sub for Time {
    type Output = Time;
    #[inline]
    fn sub(self, other: Time) -> Time {
        Time(self.0.saturating_sub(other.0))
    }
}

impl Mul<u64> for Time {
    type Output = Time;
    #[inline]
    fn mul(self, count: u64) -> Time {
        Time(self.0.saturating_mul(count))
    }
}

impl Sum for Time {
    fn sum<I: Iterator<Item = Time>>(times: I) -> Time {
        times.fold(Time::ZERO, Add::add)
    }
}

/// Picoseconds that are not rounded, for a time per byte.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct FineTime(pub f64);

/// Bytes per second. The default is unlimited, which costs no time.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Rate(pub f64);

impl Rate {
    /// A rate that never limits.
    pub const UNLIMITED: Rate = Rate(f64::INFINITY);

    /// Whether this rate costs any time.
    #[inline]
    pub fn is_limited(self) -> bool {
        self.0.is_finite()
    }

    /// How long `bytes` take, rounded once.
    #[inline]
    pub fn time_for(self, bytes: u64) -> Time {
        if bytes > 0 && self.is_limited() {
            Time::from_picos(bytes as f64 * 1e12 / self.0)
        } else {
            Time::ZERO
        }
    }

    /// The slower of the two.
    #[inline]
    pub fn min(self, other: Rate) -> Rate {
        if other.0 < self.0 { other } else { self }
    }
}

impl Default for Rate {
    fn default() -> Rate {
        Rate::UNLIMITED
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Size(pub u64);

impl Size {
    /// Larger than any message or buffer.
    pub const UNLIMITED: Size = Size(u64::MAX);
}

/// Floating-point operations per second.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct FlopRate(pub f64);

/// Messages per second.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct MessageRate(pub f64);
