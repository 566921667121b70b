//! The search: switch on each optional cost, try each option of each choice, refit, keep what pays.
//!
//! It starts by taking the rows for noisy, so that all of them pull, and tightens from round to round.

use hopsim_sim::{Result, Size};
use hopsim_workloads::benchmark::Name;

use super::keys::{Acts, Choice, Dimension, Presence};
use super::linear::Linear;
use super::problem::{Guess, Problem, Target};
use super::solve::{RIVALRY, TOLL};
use crate::Watch;
use crate::measurement::quantile;

/// The least noise that each round assumes.
const ROUNDS: [f64; 5] = [0.12, 0.06, 0.03, 0.012, 0.005];
/// So many of them settle the ways and the ceilings, and are too coarse for the limits.
const COARSE: usize = 2;
/// After the first fine round, a size is tried only so many steps to either side.
const NEARBY: usize = 2;
/// A gain in misfit that is not worth another step.
const NEGLIGIBLE: f64 = 0.2;
/// The change in some row at which a cost that is being switched on has a slope to follow.
const NOTICEABLE: f64 = 0.04;

pub struct Search {
    pub problem: Problem,
    pub best: Linear,
    /// The share by which a good row is off.
    pub noise: f64,
    /// For each step of a round, the mechanisms that did about as well as the best when it last ran,
    /// as how far they move the logarithm of each cost.
    pub rivals: Vec<Vec<Vec<f64>>>,
    step: usize,
}

/// Whether a change between two sizes of a limit or chunk can alter a target.
fn reaches(choice: &Choice, sizes: [Option<f64>; 2], target: &Target) -> bool {
    let (row, ranks) = (&target.stand_in, f64::from(target.stand_in.experiment.ranks()));
    let (true, [Some(a), Some(b)]) = (choice.acts != Acts::Otherwise, sizes) else { return true };
    let is_cut = row.experiment.is_collective() || row.experiment.benchmark == Name::RingShift;
    let range = if is_cut { ranks } else { 1.0 };
    row.bytes as f64 * range > a.min(b)
        && (choice.acts == Acts::AsChunk || row.bytes as f64 / range <= a.max(b))
}

impl Search {
    /// Searches from `guess`. The choices that are `trusted` stay as they are in the first, coarse rounds.
    pub fn run(mut problem: Problem, guess: Guess, trusted: &[usize], watch: Watch) -> Result<Search> {
        problem.correct_stand_ins(&guess)?;
        let best = problem.linearise(guess.clone(), problem.all_times(&guess)?, None)?;
        let choices = problem.choices.len();
        let mut search =
            Search { problem, best, noise: 4.0 * ROUNDS[0], rivals: vec![Vec::new(); choices + 1], step: 0 };
        search.best = search.refined(search.best.clone(), 4)?;
        // Which way the data takes comes first, or a ceiling would stand in for a wrong way.
        let ways = search.problem.choices.iter().take_while(|choice| choice.acts == Acts::Otherwise).count();
        let mut has_changed = true;
        for (round, least) in ROUNDS.into_iter().enumerate() {
            let before = search.noise;
            search.noise = search.typical_error().max(least);
            if round > COARSE && !has_changed && search.noise > 0.8 * before {
                break;
            }
            search.settle()?;
            has_changed = false;
            for step in 0..=choices {
                watch((round as f64 + step as f64 / (choices + 1) as f64) / ROUNDS.len() as f64)?;
                search.step = step;
                let choice = step - usize::from(step > ways);
                has_changed |= match () {
                    () if step == ways => search.toggle_all()?,
                    () if round < COARSE && trusted.contains(&choice) => false,
                    () if round > COARSE && step < ways => false,
                    () => search.choose(choice, if round <= COARSE { usize::MAX } else { NEARBY })?,
                };
            }
        }
        search.settle()?;
        Ok(search)
    }

    fn typical_error(&self) -> f64 {
        let errors = self.problem.targets.iter().zip(&self.best.seconds);
        1.3 * quantile(errors.map(|(target, seconds)| (seconds / target.seconds).ln().abs()), 0.5)
    }

    fn misfit(&self, linear: &Linear) -> f64 {
        self.problem.misfit(&linear.guess, &linear.seconds, self.noise)
    }

    /// Checks the stand-ins against their rows, and fits the amounts to the end.
    fn settle(&mut self) -> Result<()> {
        self.problem.correct_stand_ins(&self.best.guess)?;
        self.best = self.refined(self.at(self.best.guess.clone())?, 8)?;
        Ok(())
    }

    /// The model at another guess.
    pub fn at(&self, guess: Guess) -> Result<Linear> {
        let seconds = self.problem.all_times(&guess)?;
        self.problem.linearise(guess, seconds, Some(&self.best))
    }

    /// Follows the linear model for at most `steps` steps, as far as the simulator bears it out.
    fn refined(&self, mut linear: Linear, steps: usize) -> Result<Linear> {
        let problem = &self.problem;
        'steps: for _ in 0..steps {
            let now = self.misfit(&linear);
            let (goal, promised) = problem.solve(&linear, self.noise, |_| true);
            if promised > now - NEGLIGIBLE {
                break;
            }
            // Raising a ceiling helps only until the next is reached, which no slope shows.
            let is_smooth = |unknown: usize| problem.unknowns[unknown].amount.presence != Presence::Ceiling;
            for attempt in 0..4 {
                let guess = match attempt {
                    2 => problem.solve(&linear, self.noise, is_smooth).0,
                    _ => self.between(&linear.guess, &goal, [1.0, 0.4, 0.0, 0.1][attempt]),
                };
                let seconds = problem.all_times(&guess)?;
                let gain = now - problem.misfit(&guess, &seconds, self.noise);
                if gain > NEGLIGIBLE / 2.0 {
                    linear = problem.linearise(guess, seconds, Some(&linear))?;
                    continue 'steps;
                }
            }
            break;
        }
        Ok(linear)
    }

    fn between(&self, from: &Guess, to: &Guess, share: f64) -> Guess {
        let costs = from
            .costs
            .iter()
            .zip(&to.costs)
            .map(|(from, to)| from.zip(*to).map(|(from, to)| from + (to - from) * share));
        self.problem.whole_bytes(Guess { costs: costs.collect(), options: to.options.clone() })
    }

    /// The model without the optional costs that no row feels, and its misfit if it were refitted.
    fn promise(&self, linear: &mut Linear) -> f64 {
        self.prune(linear);
        self.problem.solve(linear, self.noise, |_| true).1
    }

    fn prune(&self, linear: &mut Linear) {
        for (index, unknown) in self.problem.unknowns.iter().enumerate() {
            if unknown.is_optional() && linear.influence(index) == 0.0 {
                linear.guess.costs[index] = None;
            }
        }
    }

    /// Refits the trials that promise a gain, and takes the best if it has one. Of two that are about as
    /// good, the earlier wins.
    fn take_best(&mut self, trials: impl IntoIterator<Item = (f64, Linear)>) -> Result<bool> {
        let (mut bar, mut winner, mut tried) =
            (self.misfit(&self.best) - NEGLIGIBLE, None, vec![self.best.clone()]);
        for (promised, mut trial) in trials {
            if promised < bar {
                trial = self.refined(trial, 4)?;
                self.prune(&mut trial);
                if self.misfit(&trial) < bar {
                    (bar, winner) = (self.misfit(&trial) - TOLL / 4.0, Some(trial.clone()));
                }
            }
            tried.extend((promised < bar + RIVALRY).then_some(trial));
        }
        let has_changed = winner.is_some();
        if let Some(winner) = winner {
            // A pruned ceiling may have hidden behind another, so the times are taken afresh.
            self.best = winner;
            self.best = self.at(self.best.guess.clone())?;
        }
        self.rivals[self.step] = tried.iter().filter_map(|trial| self.as_rival(trial)).collect();
        Ok(has_changed)
    }

    /// If `other`, refitted, does about as well as the best with other mechanisms: how far it moves each cost.
    pub fn as_rival(&self, other: &Linear) -> Option<Vec<f64>> {
        let mechanisms = |guess: &Guess| {
            (guess.options.clone(), guess.costs.iter().map(Option::is_some).collect::<Vec<_>>())
        };
        if mechanisms(&other.guess) == mechanisms(&self.best.guess) {
            return None;
        }
        let (guess, misfit) = self.problem.solve(other, self.noise, |_| true);
        let shift = |(index, best): (usize, &Option<f64>)| match guess.costs[index].zip(*best) {
            Some((cost, best)) if other.influence(index) > 0.0 => (cost / best).ln().abs(),
            _ if self.best.influence(index) == 0.0 => 0.0,
            _ => f64::INFINITY,
        };
        (misfit < self.misfit(&self.best) + RIVALRY)
            .then(|| self.best.guess.costs.iter().enumerate().map(shift).collect())
    }

    /// Switches optional amounts on or off, the best change first, for as long as that pays.
    fn toggle_all(&mut self) -> Result<bool> {
        let mut open: Vec<_> = (0..self.problem.unknowns.len())
            .filter(|&index| self.problem.unknowns[index].is_optional())
            .collect();
        for turn in 0.. {
            let (before, bar) = (self.best.guess.clone(), self.misfit(&self.best));
            let mut trials = Vec::new();
            for index in std::mem::take(&mut open) {
                let mut trial = self.toggled(index)?;
                let promised = self.promise(&mut trial);
                open.extend((promised < bar || before.costs[index].is_some()).then_some(index));
                trials.push((promised, trial));
            }
            if !self.take_best(trials)? {
                return Ok(turn > 0);
            }
            open.retain(|&index| before.costs[index].is_some() == self.best.guess.costs[index].is_some());
            if turn == self.problem.unknowns.len() {
                break;
            }
        }
        Ok(true)
    }

    /// The model with an optional amount the other way: off if it is on, and else on.
    fn toggled(&self, index: usize) -> Result<Linear> {
        let (problem, mut guess) = (&self.problem, self.best.guess.clone());
        let unknown = &problem.unknowns[index];
        let shows = unknown.amount.shows;
        let times =
            |guess: &Guess| problem.times(guess, &self.best.seconds, &|target| shows(&target.row.experiment));
        if guess.costs[index].take().is_none() {
            // A ceiling has no slope until it is reached. From one that is far too low, the row that it
            // slows most tells where that is; and likewise for a further cost.
            let mut cost = unknown.expected * 30.0;
            for _ in 0..2 {
                guess.costs[index] = Some(cost);
                let rise = times(&guess)?
                    .iter()
                    .zip(&self.best.seconds)
                    .map(|(new, old)| new / old)
                    .fold(1.0, f64::max);
                if rise < 1.0 + NOTICEABLE / 2.0 {
                    break;
                }
                cost *= match unknown.amount.presence {
                    Presence::Ceiling => (1.0 + NOTICEABLE) / rise,
                    _ => NOTICEABLE / (rise - 1.0),
                };
            }
            guess.costs[index] = Some(unknown.bounded(cost));
        }
        let seconds = times(&guess)?;
        problem.linearise(guess, seconds, Some(&self.best))
    }

    /// The model with another option of one choice.
    fn with_option(&self, near: &Linear, index: usize, option: usize) -> Result<Linear> {
        let (problem, mut guess) = (&self.problem, near.guess.clone());
        let (choice, before) =
            (&problem.choices[index], std::mem::replace(&mut guess.options[index], option));
        let sizes = [before, option].map(|option| Dimension::Size.cost(&choice.options[option]));
        // An algorithm may also be part of another collective.
        let is_algorithm = choice.key.starts_with("collectives.");
        let may_differ = |target: &Target| {
            let experiment = &target.row.experiment;
            (is_algorithm && experiment.is_collective() || (choice.shows)(experiment))
                && reaches(choice, sizes, target)
        };
        let seconds = problem.times(&guess, &near.seconds, &may_differ)?;
        problem.linearise(guess, seconds, Some(near))
    }

    /// Tries the other options of a choice, up to `reach` sizes away, and refits the most promising.
    fn choose(&mut self, index: usize, reach: usize) -> Result<bool> {
        let (current, choice) = (self.best.guess.options[index], &self.problem.choices[index]);
        let is_size = current > 0 && choice.acts != Acts::Otherwise;
        let (bar, reach) = (self.misfit(&self.best), if is_size { reach } else { usize::MAX });
        let mut trials: Vec<(f64, Linear)> = Vec::new();
        // Outwards from the current size, so that each differs from the one before in few rows.
        for side in [
            (current + 1..choice.options.len()).collect(),
            (1..current).rev().collect(),
            vec![0; current.min(1)],
        ] {
            let (mut near, mut before, mut left) = (self.best.clone(), None, reach);
            for option in side {
                let trial = self.with_option(&near, index, option)?;
                if before.is_none() || trial.seconds != near.seconds {
                    let mut pruned = trial.clone();
                    let promised = self.promise(&mut pruned);
                    trials.push((promised, pruned));
                    left -= 1;
                    let is_hopeless =
                        promised > bar + 10.0 * TOLL && before.is_some_and(|before| promised > before);
                    if left == 0 || is_size && is_hopeless {
                        break;
                    }
                    before = Some(promised);
                }
                near = trial;
            }
        }
        trials.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.take_best(trials.into_iter().take(2))
    }

    /// The sizes between which a limit can lie without changing any row, and moves it to their middle.
    /// The upper is `None` if no row is above it.
    pub fn centre(&mut self, index: usize) -> Result<[Option<Size>; 2]> {
        let (choice, current) = (&self.problem.choices[index], self.best.guess.options[index]);
        let is_same = |option: &usize| {
            let trial = self.with_option(&self.best, index, *option);
            trial.is_ok_and(|trial| {
                trial.seconds.iter().zip(&self.best.seconds).all(|(a, b)| (a / b - 1.0).abs() < 1e-3)
            })
        };
        let low = (1..current).rev().take_while(is_same).last().unwrap_or(current);
        let high = (current + 1..choice.options.len()).take_while(is_same).last().unwrap_or(current);
        let size = |option: usize| choice.options.get(option)?.as_str()?.parse().ok();
        let range = [size(low), size(high + 1)];
        self.best.guess.options[index] = (low + high).div_ceil(2);
        Ok(range)
    }
}
