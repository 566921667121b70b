//! The loss, which says how bad a set of parameters is.
//!
//! It is twice a negative log-likelihood, and the sum of three parts:
//! - A target's relative error follows Student's t, whose long tails give an outlier little weight.
//! - The logarithm of each cost is normal around its prior, which settles what the targets leave open.
//! - Each optional cost that is on, and each discrete key that is set, adds a penalty.

use super::problem::{Parameters, Problem, Unknown};

/// What switching a mechanism on must gain: as much as one row that is two standard deviations off.
pub const COMPLEXITY_PENALTY: f64 = 4.0;
/// Parameters whose loss is within this of the best cannot be ruled out.
pub const PLAUSIBLE_MARGIN: f64 = 2.0 * COMPLEXITY_PENALTY;
/// Those of Student's t.
const DEGREES_OF_FREEDOM: f64 = 2.0;
/// The standard deviations from its prior beyond which a cost shows that the machine is not typical.
const ATYPICAL: f64 = 2.5;

/// The signed square root of the loss of a target, and its derivative. `error` is the logarithm of the
/// simulated over the measured time.
pub fn target_residual(error: f64, weight: f64, noise: f64) -> (f64, f64) {
    let scaled = error * error / (DEGREES_OF_FREEDOM * noise * noise);
    let factor = weight * (DEGREES_OF_FREEDOM + 1.0);
    if scaled < 1e-12 {
        let slope = (factor / DEGREES_OF_FREEDOM).sqrt() / noise;
        return (slope * error, slope);
    }
    let root = (factor * scaled.ln_1p()).sqrt();
    (root.copysign(error), factor * scaled / (error.abs() * (1.0 + scaled) * root))
}

/// The same for the logarithm of a cost. Far from the prior, the loss grows only logarithmically.
pub fn prior_residual(unknown: &Unknown, log_cost: f64) -> (f64, f64) {
    let sigmas = (log_cost - unknown.prior_cost.ln()) / unknown.prior_sigma;
    if sigmas.abs() <= ATYPICAL {
        return (sigmas, 1.0 / unknown.prior_sigma);
    }
    let root = ATYPICAL * (1.0 + 2.0 * (sigmas.abs() / ATYPICAL).ln()).sqrt();
    (root.copysign(sigmas), ATYPICAL * ATYPICAL / (sigmas.abs() * root * unknown.prior_sigma))
}

impl Problem {
    /// For each target, the logarithm of its time in `seconds` over its measured time.
    pub fn log_errors(&self, seconds: &[f64]) -> impl Iterator<Item = f64> {
        self.targets.iter().zip(seconds).map(|(target, seconds)| (seconds / target.seconds).ln())
    }

    /// The loss of `parameters`, whose times are `seconds`, if good rows are off by about the share `noise`.
    pub fn loss(&self, parameters: &Parameters, seconds: &[f64], noise: f64) -> f64 {
        let errors = self.log_errors(seconds).zip(&self.targets);
        let of_targets = errors.map(|(error, target)| target_residual(error, target.weight, noise).0.powi(2));
        let of_costs = self.unknowns.iter().zip(&parameters.costs).filter_map(|(unknown, cost)| {
            let penalty = if unknown.is_optional { COMPLEXITY_PENALTY } else { 0.0 };
            Some(prior_residual(unknown, cost.as_ref()?.ln()).0.powi(2) + penalty)
        });
        // Nearly every machine has the limits that the search starts with, so their penalty is small.
        let set = self.discrete.iter().zip(&parameters.options).filter(|(_, option)| **option > 0);
        let of_options = set.map(|(key, _)| COMPLEXITY_PENALTY / if key.initial > 0 { 4.0 } else { 1.0 });
        of_targets.chain(of_costs).chain(of_options).sum()
    }
}
