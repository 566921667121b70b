//! A linear model of the simulator around one set of parameters.
//!
//! A time is the length of a critical path, so it is linear in the costs until that path changes.
//! A target's slopes are therefore measured again only once they fail to predict its time. That is what
//! makes a search over thousands of parameter sets affordable.

use std::sync::{Arc, OnceLock};

use hopsim_scenario::Costs;
use hopsim_sim::Result;
use rayon::prelude::*;

use super::keys::Dimension;
use super::problem::{Parameters, Problem};

/// The share by which a cost is raised to measure a slope by a finite difference.
const DIFFERENCE_STEP: f64 = 0.02;
/// Slopes that predict a time within this share are kept.
const TOLERANCE: f64 = 0.003;
/// Costs that together account for less than this share of a time keep their slopes too.
const MINOR_SHARE: f64 = 0.015;

/// The simulated times at some parameters, and how they change with each cost.
#[derive(Clone)]
pub struct LinearModel {
    pub parameters: Parameters,
    /// For each target.
    pub seconds: Vec<f64>,
    /// For each target, and within it for each unknown: seconds per unit of cost.
    pub slopes: Vec<Arc<[f64]>>,
}

impl LinearModel {
    /// The time of one target at other costs.
    pub fn predict(&self, target: usize, costs: &[Option<f64>]) -> f64 {
        let own = &self.parameters.costs;
        let changes = costs.iter().zip(own).map(|(new, old)| new.unwrap_or(0.0) - old.unwrap_or(0.0));
        self.seconds[target]
            + changes.zip(&*self.slopes[target]).map(|(change, slope)| change * slope).sum::<f64>()
    }

    /// The largest share of any target's time that an unknown accounts for.
    pub fn influence(&self, unknown: usize) -> f64 {
        let shares = self.slopes.iter().zip(&self.seconds).map(|(slopes, seconds)| slopes[unknown] / seconds);
        shares.fold(0.0, f64::max) * self.parameters.costs[unknown].unwrap_or(0.0)
    }
}

/// For each unknown, its slope at one target if that is known.
type Slopes = Vec<Option<f64>>;

impl Problem {
    /// By how much an unknown is raised from `cost` to measure its slopes.
    fn difference_step(&self, unknown: usize, cost: f64) -> f64 {
        let is_size = self.unknowns[unknown].spec.dimension == Dimension::Size;
        if is_size { (cost * DIFFERENCE_STEP).ceil() } else { cost * DIFFERENCE_STEP }
    }

    /// The slopes of the target `index` that need not be measured for the `new` model, which has its times.
    /// These are zero, or can be kept from the `old` model.
    fn known_slopes(&self, index: usize, new: &LinearModel, old: Option<&LinearModel>) -> Result<Slopes> {
        let (target, parameters, time) = (&self.targets[index], &new.parameters, new.seconds[index]);
        let affects = |unknown: usize| (self.unknowns[unknown].spec.affects)(&target.row.experiment);
        let kept = |unknown: usize| match parameters.costs[unknown].is_some() && affects(unknown) {
            true => old.and_then(|old| old.parameters.costs[unknown].map(|_| old.slopes[index][unknown])),
            false => Some(0.0),
        };
        let mut known: Slopes = (0..self.unknowns.len()).map(kept).collect();
        if old.is_some_and(|old| (old.predict(index, &parameters.costs) / time - 1.0).abs() > TOLERANCE) {
            // The critical path has changed, so the large slopes are measured again. Most costs hardly touch
            // a target, and one run that raises all of those shows whether that is still so.
            let (mut raised, mut minor) = (parameters.clone(), Vec::new());
            for (unknown, cost) in raised.costs.iter_mut().enumerate() {
                let (Some(cost), Some(slope)) = (cost, known[unknown]) else { continue };
                if slope * *cost > TOLERANCE * time {
                    known[unknown] = None;
                } else if affects(unknown) {
                    *cost += self.difference_step(unknown, *cost);
                    minor.push(unknown);
                }
            }
            let limit = time * (1.0 + DIFFERENCE_STEP * MINOR_SHARE);
            let are_still_minor = minor.len() > 2 && self.time(target, &self.costs(&raised)?)? < limit;
            if !are_still_minor {
                minor.into_iter().for_each(|unknown| known[unknown] = None);
            }
        }
        Ok(known)
    }

    /// The model at `parameters`, whose times are `seconds`. It keeps as much of `previous` as still holds.
    pub fn linearise(
        &self,
        parameters: Parameters,
        seconds: Vec<f64>,
        previous: Option<&LinearModel>,
    ) -> Result<LinearModel> {
        let model = LinearModel { parameters, seconds, slopes: Vec::new() };
        let LinearModel { parameters, seconds, .. } = &model;
        // For each unknown, the costs with that one raised. They are made when a target first needs them.
        let raised: Vec<OnceLock<Result<Costs>>> = self.unknowns.iter().map(|_| OnceLock::new()).collect();
        let measure = |index: usize, unknown: usize| {
            let cost = parameters.costs[unknown].unwrap_or(0.0);
            let step = self.difference_step(unknown, cost);
            let costs = raised[unknown].get_or_init(|| {
                let mut parameters = parameters.clone();
                parameters.costs[unknown] = Some(cost + step);
                self.costs(&parameters)
            });
            let later = self.time(&self.targets[index], costs.as_ref().map_err(Clone::clone)?)?;
            // A steeper or a falling slope would come from two events that changed places.
            Ok(((later - seconds[index]) / step).clamp(0.0, seconds[index] / cost))
        };
        let slopes = (0..self.targets.len()).into_par_iter().with_max_len(1).map(|index| {
            let known = self.known_slopes(index, &model, previous)?;
            let slope = |unknown: usize| known[unknown].map_or_else(|| measure(index, unknown), Ok);
            (0..known.len()).map(slope).collect()
        });
        Ok(LinearModel { slopes: slopes.collect::<Result<_>>()?, ..model })
    }
}
