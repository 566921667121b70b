//! The `noise` section, and the draws from it.

use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Exp1, Gamma, Poisson, StandardNormal};

use super::section;
use crate::Time;
use crate::random::Generator;

section! {
    /// Random delays, drawn from the scenario's seed.
    Noise {
        /// Detours of the operating system, which stop a rank whatever it is doing.
        os: OsNoise,
        /// A further delay for each message between nodes.
        latency: LatencyNoise,
    }
}

section! {
    /// Detours that come as a Poisson process and last an exponentially distributed time.
    OsNoise {
        /// Mean time between the detours of one rank.
        interval: Time = Time::from_nanos(1_000_000),
        /// Mean length of a detour.
        duration: Time,
    }
}

section! {
    /// A log-normal delay.
    LatencyNoise {
        /// Its mean.
        mean: Time,
        /// The standard deviation of its logarithm: 0 is constant, 2 has a long tail.
        sigma: f64 = 1.0,
    }
}

impl Noise {
    /// Whether results depend on the seed through noise.
    pub fn is_on(&self) -> bool {
        self.os.duration > Time::ZERO || self.latency.mean > Time::ZERO
    }
}

impl OsNoise {
    /// The time that detours add to `work`.
    pub(crate) fn during(&self, work: Time, bits: u64) -> Time {
        let mut random = Generator::seed_from_u64(bits);
        let detours =
            Poisson::new(work.secs() / self.interval.secs()).map_or(0.0, |count| count.sample(&mut random));
        Gamma::new(detours, 1.0)
            .map_or(Time::ZERO, |lengths| self.duration.scaled(lengths.sample(&mut random)))
    }

    /// What is left of the detour, if any, that a rank is in when a message wakes it. It was
    /// running when it began to wait, `idle` ago.
    pub(crate) fn on_waking(&self, idle: Time, bits: u64) -> Time {
        let mut random = Generator::seed_from_u64(bits);
        let forgotten =
            1.0 - (-idle.secs() / self.interval.secs() - idle.secs() / self.duration.secs()).exp();
        let away =
            random.random_bool(forgotten * self.duration.secs() / (self.interval + self.duration).secs());
        if away { self.duration.scaled(Exp1.sample(&mut random)) } else { Time::ZERO }
    }
}

impl LatencyNoise {
    pub(crate) fn draw(&self, bits: u64) -> Time {
        let normal: f64 = StandardNormal.sample(&mut Generator::seed_from_u64(bits));
        self.mean.scaled((self.sigma * normal - self.sigma * self.sigma / 2.0).exp())
    }
}
