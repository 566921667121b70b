//! Moves the typical values to the pace of a machine that is unlike a present-day cluster.

use hopsim_sim::Result;
use hopsim_workloads::benchmark::Name;
use serde_json::json;

use super::keys::{Amount, Dimension, Presence};
use crate::findings::bound;
use crate::measurement::{Row, quantile};
use crate::replay::Jobs;

/// The seconds that the nodes of a typical machine add to a short message, at least and at most.
const TYPICAL_DELAY: (f64, f64) = (0.4e-6, 2e-6);
/// The slowest link of a typical machine, in bytes per second.
const TYPICAL_LINK: f64 = 5e9;

/// How many times slower than typical a machine is.
pub struct Pace {
    in_time: f64,
    in_rate: f64,
}

impl Pace {
    pub fn of(rows: &[Row], jobs: &Jobs) -> Result<Pace> {
        let is_short = |row: &&Row| {
            row.experiment.benchmark == Name::Pingpong
                && row.experiment.buffer == Default::default()
                && row.bytes <= 64
        };
        let mut delays = Vec::new();
        for row in rows.iter().filter(is_short) {
            delays.extend(bound(row, jobs)?.map(|least| (row.seconds() - least).max(0.01 * row.seconds())));
        }
        let delay = quantile(delays, 0.5);
        let (link, host_link) = jobs.platform(&rows[0]).machine.links();
        Ok(Pace {
            in_time: if delay.is_nan() { 1.0 } else { delay / delay.clamp(TYPICAL_DELAY.0, TYPICAL_DELAY.1) },
            in_rate: (TYPICAL_LINK / link.bandwidth.min(host_link.bandwidth).0).max(1.0),
        })
    }

    /// The cost that an amount is expected to have, and the standard deviation of its logarithm.
    pub fn prior(&self, amount: &Amount) -> (f64, f64) {
        let (factor, unsure) = match amount.dimension {
            _ if amount.key.contains("gpu") => (1.0, 1.0),
            Dimension::Size => (1.0, 1.0),
            Dimension::Time | Dimension::MessageRate => (self.in_time, self.in_time.powf(0.25)),
            Dimension::Rate if amount.presence == Presence::Ceiling => (self.in_rate, 1.0),
            // A slow link may belong to an old machine, or to a new one with fast memory.
            Dimension::Rate => (self.in_rate.sqrt(), self.in_rate.sqrt()),
        };
        let typical = amount.dimension.cost(&json!(amount.typical)).unwrap_or(1.0);
        (typical * factor, amount.spread.ln().hypot(unsure.ln()))
    }
}
