//! A local search over the discrete keys, and over which optional costs are on.
//!
//! Each step changes one thing, refits the continuous keys, and keeps the change if the loss falls. A round
//! takes every step once. The first round assumes much noise, so that no row counts as an outlier, and each
//! later round assumes less.

use hopsim_scenario::key_path;
use hopsim_sim::{Result, Size};
use hopsim_workloads::benchmark::Name;

use super::discrete::{DiscreteKey, Effect};
use super::keys::{Presence, key};
use super::linear::LinearModel;
use super::loss::{COMPLEXITY_PENALTY, PLAUSIBLE_MARGIN};
use super::problem::{Parameters, Problem};
use super::targets::Target;
use crate::ReportProgress;
use crate::statistics::median;

/// The least noise that each round assumes.
const ROUND_NOISE: [f64; 5] = [0.12, 0.06, 0.03, 0.012, 0.005];
/// The first two rounds choose modes and rate caps. They assume too much noise to place the size limits.
const COARSE_ROUNDS: usize = 2;
/// After the first fine round, a size is tried only this many steps to either side.
const NEARBY_SIZES: usize = 2;
/// A fall in the loss that is not worth another step.
const NEGLIGIBLE_GAIN: f64 = 0.2;
/// A cost that is switched on starts where it changes some target by this share, so that it has a slope.
const NOTICEABLE_CHANGE: f64 = 0.04;

/// Where a search starts.
pub struct Origin {
    pub parameters: Parameters,
    /// The indices of the discrete keys that do not change in the coarse rounds.
    pub held: Vec<usize>,
}

/// A search, and the best that it has found.
pub struct Search {
    pub problem: Problem,
    pub best: LinearModel,
    /// The share by which a good row is off.
    pub noise: f64,
    /// For each step of a round, the alternatives that did about as well as the best when it last ran.
    /// Each is held as how far it moves the logarithm of each cost.
    pub alternatives: Vec<Vec<Vec<f64>>>,
    /// The step of the round that is being taken.
    step: usize,
}

/// Whether changing `key` from one of two `options` to the other can alter a target that it affects.
fn can_alter(key: &DiscreteKey, options: [usize; 2], target: &Target) -> bool {
    let [Some(a), Some(b)] = options.map(|option| key.size(option)) else { return true };
    let (row, ranks) = (&target.proxy, f64::from(target.proxy.experiment.ranks()));
    // The messages of these benchmarks may be larger or smaller than the row's size by the number of ranks.
    let is_resized = row.experiment.is_collective() || row.experiment.benchmark == Name::RingShift;
    let range = if is_resized { ranks } else { 1.0 };
    row.bytes as f64 * range > a.min(b).0 as f64
        && (key.effect == Effect::ChunkSize || row.bytes as f64 / range <= a.max(b).0 as f64)
}

impl Search {
    /// Runs all the rounds.
    pub fn run(mut problem: Problem, origin: Origin, report: ReportProgress) -> Result<Search> {
        let Origin { parameters: start, held } = origin;
        problem.rescale_proxies(&start)?;
        let best = problem.linearise(start.clone(), problem.times(&start)?, None)?;
        // The modes come first, or a rate cap would make up for a wrong mode. Then one step switches the
        // optional costs, and the sizes come last.
        let modes = problem.discrete.iter().take_while(|key| key.effect == Effect::Mode).count();
        let (steps, noise) = (problem.discrete.len() + 1, 4.0 * ROUND_NOISE[0]);
        let mut search = Search { problem, best, noise, alternatives: vec![Vec::new(); steps], step: 0 };
        search.best = search.refined(search.best.clone(), 4)?;
        let mut has_changed = true;
        for (round, least_noise) in ROUND_NOISE.into_iter().enumerate() {
            let (is_late, noise_before) = (round > COARSE_ROUNDS, search.noise);
            let errors = search.problem.log_errors(&search.best.seconds);
            search.noise = (1.3 * median(errors.map(f64::abs))).max(least_noise);
            if is_late && !has_changed && search.noise > 0.8 * noise_before {
                break;
            }
            search.converge()?;
            has_changed = false;
            for step in 0..steps {
                report((round as f64 + step as f64 / steps as f64) / ROUND_NOISE.len() as f64)?;
                search.step = step;
                let index = step - usize::from(step > modes);
                has_changed |= match () {
                    () if step == modes => search.toggle_optional_costs()?,
                    () if round < COARSE_ROUNDS && held.contains(&index) || is_late && step < modes => false,
                    () => search.try_options(index, if is_late { NEARBY_SIZES } else { usize::MAX })?,
                };
            }
        }
        search.converge()?;
        Ok(search)
    }

    fn loss(&self, model: &LinearModel) -> f64 {
        self.problem.loss(&model.parameters, &model.seconds, self.noise)
    }

    /// Checks the proxies against their rows, and fits the continuous keys until they converge.
    fn converge(&mut self) -> Result<()> {
        self.problem.rescale_proxies(&self.best.parameters)?;
        self.best = self.refined(self.resimulated(&self.best)?, 8)?;
        Ok(())
    }

    /// `model` with all its times simulated again.
    fn resimulated(&self, model: &LinearModel) -> Result<LinearModel> {
        self.problem.linearise(model.parameters.clone(), self.problem.times(&model.parameters)?, Some(model))
    }

    /// Moves towards the optimum of `model` at most `steps` times, while the simulator confirms a gain.
    fn refined(&self, mut model: LinearModel, steps: usize) -> Result<LinearModel> {
        let problem = &self.problem;
        'steps: for _ in 0..steps {
            let loss = self.loss(&model);
            let (optimum, predicted_loss) = problem.solve(&model, self.noise, None);
            if predicted_loss > loss - NEGLIGIBLE_GAIN {
                break;
            }
            // Shares of the way to the optimum. `None` solves again with the rate caps held, because raising
            // a cap helps only until the next one is reached, which no slope shows.
            for share in [Some(1.0), Some(0.4), None, Some(0.1)] {
                let parameters = match share {
                    Some(share) => self.interpolated(&model.parameters, &optimum, share),
                    None => problem.solve(&model, self.noise, Some(Presence::RateCap)).0,
                };
                let seconds = problem.times(&parameters)?;
                if loss - problem.loss(&parameters, &seconds, self.noise) > NEGLIGIBLE_GAIN / 2.0 {
                    model = problem.linearise(parameters, seconds, Some(&model))?;
                    continue 'steps;
                }
            }
            break;
        }
        Ok(model)
    }

    /// The parameters that lie a `share` of the way from one set to another.
    fn interpolated(&self, from: &Parameters, to: &Parameters, share: f64) -> Parameters {
        let pairs = from.costs.iter().zip(&to.costs).map(|(from, to)| from.zip(*to));
        let costs = pairs.map(|pair| pair.map(|(from, to)| from + (to - from) * share));
        self.problem.with_costs(to, costs.collect())
    }

    /// Switches off the optional costs that have no influence on any target.
    fn pruned(&self, mut model: LinearModel) -> LinearModel {
        for (index, unknown) in self.problem.unknowns.iter().enumerate() {
            if unknown.is_optional && model.influence(index) == 0.0 {
                model.parameters.costs[index] = None;
            }
        }
        model
    }

    /// A change to try: the loss that its linear model predicts after a refit, and that model.
    fn trial(&self, model: LinearModel) -> (f64, LinearModel) {
        let model = self.pruned(model);
        (self.problem.solve(&model, self.noise, None).1, model)
    }

    /// Refits the trials that predict a gain, and takes the best if it has one. Of two that are about as
    /// good, the earlier wins. Returns whether anything changed.
    fn take_best(&mut self, trials: impl IntoIterator<Item = (f64, LinearModel)>) -> Result<bool> {
        let mut to_beat = self.loss(&self.best) - NEGLIGIBLE_GAIN;
        let (mut winner, mut plausible) = (None, vec![self.best.clone()]);
        for (predicted_loss, mut trial) in trials {
            if predicted_loss < to_beat {
                trial = self.pruned(self.refined(trial, 4)?);
                if self.loss(&trial) < to_beat {
                    (to_beat, winner) = (self.loss(&trial) - COMPLEXITY_PENALTY / 4.0, Some(trial.clone()));
                }
            }
            plausible.extend((predicted_loss < to_beat + PLAUSIBLE_MARGIN).then_some(trial));
        }
        if let Some(winner) = &winner {
            // A pruned rate cap may have been hidden behind another, so the times are simulated again.
            self.best = self.resimulated(winner)?;
        }
        self.alternatives[self.step] = plausible.iter().filter_map(|own| self.as_alternative(own)).collect();
        Ok(winner.is_some())
    }

    /// If `other` has other mechanisms than the best, and does about as well once it is refitted: how far
    /// it moves the logarithm of each cost.
    pub fn as_alternative(&self, other: &LinearModel) -> Option<Vec<f64>> {
        let (best, own) = (&self.best.parameters, &other.parameters);
        let has_same_costs = own.costs.iter().map(Option::is_some).eq(best.costs.iter().map(Option::is_some));
        if has_same_costs && own.options == best.options {
            return None;
        }
        let (refitted, loss) = self.problem.solve(other, self.noise, None);
        let shift = |index: usize| match refitted.costs[index].zip(best.costs[index]) {
            Some((cost, best)) if other.influence(index) > 0.0 => (cost / best).ln().abs(),
            _ if self.best.influence(index) == 0.0 => 0.0,
            _ => f64::INFINITY,
        };
        (loss < self.loss(&self.best) + PLAUSIBLE_MARGIN).then(|| (0..best.costs.len()).map(shift).collect())
    }

    /// Switches optional costs on or off, the best change first, for as long as the loss falls.
    fn toggle_optional_costs(&mut self) -> Result<bool> {
        let unknowns = &self.problem.unknowns;
        let mut untried = Vec::from_iter((0..unknowns.len()).filter(|&index| unknowns[index].is_optional));
        for changes in 0..=unknowns.len() {
            let (before, loss) = (self.best.parameters.costs.clone(), self.loss(&self.best));
            let mut trials = Vec::new();
            for index in std::mem::take(&mut untried) {
                let trial = self.trial(self.toggled(index)?);
                untried.extend((trial.0 < loss || before[index].is_some()).then_some(index));
                trials.push(trial);
            }
            if !self.take_best(trials)? {
                return Ok(changes > 0);
            }
            untried.retain(|&index| before[index].is_some() == self.best.parameters.costs[index].is_some());
        }
        Ok(true)
    }

    /// The best model with one optional cost switched off if it is on, and on if it is off.
    fn toggled(&self, index: usize) -> Result<LinearModel> {
        let (problem, mut parameters) = (&self.problem, self.best.parameters.clone());
        let unknown = &problem.unknowns[index];
        let is_affected = |target: usize| (unknown.spec.affects)(&problem.targets[target].row.experiment);
        let known = |target| (!is_affected(target)).then(|| self.best.seconds[target]);
        if parameters.costs[index].take().is_none() {
            // A rate cap has no slope until it is reached. So the cost starts far too high, and the target
            // that it slows most tells how far it must fall to be just noticeable.
            let mut cost = unknown.prior_cost * 30.0;
            for _ in 0..2 {
                parameters.costs[index] = Some(cost);
                let slowed = problem.times_unless(&parameters, &known)?.into_iter().zip(&self.best.seconds);
                let slowdown = slowed.map(|(new, old)| new / old).fold(1.0, f64::max);
                if slowdown < 1.0 + NOTICEABLE_CHANGE / 2.0 {
                    break;
                }
                cost *= match unknown.spec.presence {
                    Presence::RateCap => (1.0 + NOTICEABLE_CHANGE) / slowdown,
                    Presence::Always | Presence::Optional => NOTICEABLE_CHANGE / (slowdown - 1.0),
                };
            }
            parameters.costs[index] = Some(unknown.bounded(cost));
        }
        let seconds = problem.times_unless(&parameters, &known)?;
        problem.linearise(parameters, seconds, Some(&self.best))
    }

    /// `model` with another option of the discrete key `index`.
    fn with_option(&self, model: &LinearModel, index: usize, option: usize) -> Result<LinearModel> {
        let (key, mut parameters) = (&self.problem.discrete[index], model.parameters.clone());
        let before = std::mem::replace(&mut parameters.options[index], option);
        // One collective's algorithm may also run as a part of another collective.
        let is_algorithm = key_path::is_within(&key.key, key!(collectives));
        let known = |number: usize| {
            let target = &self.problem.targets[number];
            let experiment = &target.row.experiment;
            let is_affected = is_algorithm && experiment.is_collective() || (key.affects)(experiment);
            (!is_affected || !can_alter(key, [before, option], target)).then(|| model.seconds[number])
        };
        let seconds = self.problem.times_unless(&parameters, &known)?;
        self.problem.linearise(parameters, seconds, Some(model))
    }

    /// Tries the other options of the discrete key `index`, sizes up to `reach` steps away, and refits the
    /// two that predict the lowest loss.
    fn try_options(&mut self, index: usize, reach: usize) -> Result<bool> {
        let (current, key) = (self.best.parameters.options[index], &self.problem.discrete[index]);
        let is_size = current > 0 && key.effect != Effect::Mode;
        let (hopeless, mut trials) = (self.loss(&self.best) + 10.0 * COMPLEXITY_PENALTY, Vec::new());
        // Outwards from the current size, so that each differs from the one before in few targets.
        let (larger, smaller) = ((current + 1..key.options.len()).collect(), (1..current).rev().collect());
        let left_out = Vec::from_iter((current > 0).then_some(0));
        for options in [larger, smaller, left_out] {
            let (mut previous, mut previous_loss, mut tried) = (self.best.clone(), None, 0);
            for option in options {
                let model = self.with_option(&previous, index, option)?;
                if previous_loss.is_none() || model.seconds != previous.seconds {
                    let (loss, trial) = self.trial(model.clone());
                    trials.push((loss, trial));
                    tried += 1;
                    let is_rising = previous_loss.is_some_and(|previous| loss > previous);
                    if is_size && (tried == reach || loss > hopeless && is_rising) {
                        break;
                    }
                    previous_loss = Some(loss);
                }
                previous = model;
            }
        }
        trials.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.take_best(trials.into_iter().take(2))
    }

    /// Finds the sizes between which the limit `index` can lie without changing any target, and moves it to
    /// their middle. The upper size is `None` if no target is above it.
    pub fn centre_limit(&mut self, index: usize) -> [Option<Size>; 2] {
        let (key, current) = (&self.problem.discrete[index], self.best.parameters.options[index]);
        let is_same = |option: &usize| {
            self.with_option(&self.best, index, *option).is_ok_and(|model| {
                model.seconds.iter().zip(&self.best.seconds).all(|(a, b)| (a / b - 1.0).abs() < 1e-3)
            })
        };
        let low = (1..current).rev().take_while(is_same).last().unwrap_or(current);
        let high = (current + 1..key.options.len()).take_while(is_same).last().unwrap_or(current);
        self.best.parameters.options[index] = (low + high).div_ceil(2);
        [key.size(low), key.size(high + 1)]
    }
}
