//! The simulator near one guess, as a linear model of each row's time.
//!
//! A time is the length of a critical path, so it is linear in the costs until that path changes.
//! A row's slopes are therefore measured again only once they fail to foretell its time, which is
//! what makes a search over thousands of guesses affordable.

use std::sync::{Arc, OnceLock};

use hopsim_scenario::Costs;
use hopsim_sim::Result;
use rayon::prelude::*;

use super::keys::Dimension;
use super::problem::{Guess, Problem, Target};

/// The share by which a cost is raised to measure a slope.
const NUDGE: f64 = 0.02;
/// Slopes that foretell a time within this share are kept.
const TOLERANCE: f64 = 0.003;
/// Costs that together account for less than this share of a time keep their slopes too.
const MINOR: f64 = 0.015;

#[derive(Clone)]
pub struct Linear {
    pub guess: Guess,
    /// By target.
    pub seconds: Vec<f64>,
    /// By target, then by unknown: seconds per unit of cost.
    pub slopes: Vec<Arc<[f64]>>,
}

impl Linear {
    /// What it foretells for one target at other costs.
    pub fn foretold(&self, target: usize, costs: &[Option<f64>]) -> f64 {
        let changes =
            costs.iter().zip(&self.guess.costs).map(|(new, old)| new.unwrap_or(0.0) - old.unwrap_or(0.0));
        self.seconds[target]
            + changes.zip(&*self.slopes[target]).map(|(change, slope)| change * slope).sum::<f64>()
    }

    /// The largest share of any row's time that an unknown accounts for.
    pub fn influence(&self, unknown: usize) -> f64 {
        let shares = self.slopes.iter().zip(&self.seconds).map(|(slopes, seconds)| slopes[unknown] / seconds);
        shares.fold(0.0, f64::max) * self.guess.costs[unknown].unwrap_or(0.0)
    }
}

impl Problem {
    /// The time of each target. Those that `may_differ` rules out keep their time from `near`.
    pub fn times(
        &self,
        guess: &Guess,
        near: &[f64],
        may_differ: &(dyn Fn(&Target) -> bool + Sync),
    ) -> Result<Vec<f64>> {
        let costs = self.costs(guess)?;
        let time =
            |(index, target)| if may_differ(target) { self.seconds(target, &costs) } else { Ok(near[index]) };
        self.targets.par_iter().enumerate().map(time).collect()
    }

    /// The time of every target.
    pub fn all_times(&self, guess: &Guess) -> Result<Vec<f64>> {
        self.times(guess, &[], &|_| true)
    }

    /// The model at `guess`, whose times are `seconds`, with as much of `near` as still holds.
    pub fn linearise(&self, guess: Guess, seconds: Vec<f64>, near: Option<&Linear>) -> Result<Linear> {
        let step = |unknown: usize, cost: f64| match self.unknowns[unknown].amount.dimension {
            Dimension::Size => (cost * NUDGE).ceil(),
            _ => cost * NUDGE,
        };
        let nudged: Vec<OnceLock<Result<Costs>>> = self.unknowns.iter().map(|_| OnceLock::new()).collect();
        let slope = |index: usize, unknown: usize, cost: f64| {
            let costs = nudged[unknown].get_or_init(|| {
                let mut guess = guess.clone();
                guess.costs[unknown] = Some(cost + step(unknown, cost));
                self.costs(&guess)
            });
            let later = self.seconds(&self.targets[index], costs.as_ref().map_err(Clone::clone)?)?;
            // A steeper or a falling slope comes from two events that changed places.
            Ok(((later - seconds[index]) / step(unknown, cost)).clamp(0.0, seconds[index] / cost))
        };
        let slopes = |index: usize| {
            let (target, time) = (&self.targets[index], seconds[index]);
            let mut known: Vec<_> = (0..self.unknowns.len())
                .map(|unknown| match (guess.costs[unknown], near) {
                    (Some(_), _) if !(self.unknowns[unknown].amount.shows)(&target.row.experiment) => {
                        Some(0.0)
                    }
                    (Some(_), near) => {
                        near.and_then(|near| near.guess.costs[unknown].map(|_| near.slopes[index][unknown]))
                    }
                    (None, _) => Some(0.0),
                })
                .collect();
            if near.is_some_and(|near| (near.foretold(index, &guess.costs) / time - 1.0).abs() > TOLERANCE) {
                // Most costs hardly touch a row, and one run that raises them all shows whether that is still so.
                let (mut raised, mut stale) = (guess.clone(), Vec::new());
                for (unknown, cost) in raised.costs.iter_mut().enumerate() {
                    let (Some(cost), Some(slope)) = (cost, known[unknown]) else { continue };
                    if slope * *cost > TOLERANCE * time {
                        known[unknown] = None;
                    } else if (self.unknowns[unknown].amount.shows)(&target.row.experiment) {
                        *cost += step(unknown, *cost);
                        stale.push(unknown);
                    }
                }
                let is_still_so =
                    || Ok(self.seconds(target, &self.costs(&raised)?)? < time * (1.0 + NUDGE * MINOR));
                let is_still_so: Result<bool> = if stale.len() > 2 { is_still_so() } else { Ok(false) };
                if !is_still_so? {
                    stale.into_iter().for_each(|unknown| known[unknown] = None);
                }
            }
            let measured = |(unknown, known): (usize, Option<f64>)| {
                known.map_or_else(|| slope(index, unknown, guess.costs[unknown].unwrap_or(0.0)), Ok)
            };
            known.into_iter().enumerate().map(measured).collect()
        };
        let slopes =
            (0..self.targets.len()).into_par_iter().with_max_len(1).map(slopes).collect::<Result<_>>()?;
        Ok(Linear { guess, seconds, slopes })
    }
}
