//! One calibration's unknowns and the figures that they have to explain.

use hopsim_scenario::{Costs, Machine, Scenario};
use hopsim_sim::Result;
use hopsim_workloads::benchmark::Name;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::keys::{self, AMOUNTS, Amount, Choice, Dimension, Presence};
use super::pace::Pace;
use crate::measurement::{Experiment, Row, grouped, quantile};
use crate::replay::{Jobs, messages_in, messages_in_all};

/// The sizes of a series err together, so it counts as at most this many independent rows.
const ROWS_PER_SERIES: f64 = 6.0;
/// A longer series is thinned to this many sizes.
const MAX_SIZES: usize = 128;
/// One that sends more than so many messages in a call is thinned to this many.
const BUSY: (f64, usize) = (32.0, 12);
/// The messages that one pass over the rows may send before large jobs get smaller stand-ins.
const MESSAGE_BUDGET: f64 = 12_000.0;

/// An amount that is being fitted.
pub struct Unknown {
    pub amount: &'static Amount,
    /// The cost that it has if the rows say nothing.
    pub expected: f64,
    /// The standard deviation of its logarithm around that.
    pub doubt: f64,
    pub is_stated: bool,
}

impl Unknown {
    /// The nearest cost that is possible.
    pub fn bounded(&self, cost: f64) -> f64 {
        match self.amount.dimension {
            Dimension::Size => cost.clamp(1.0, keys::MAX_HEADER),
            _ => cost.clamp(self.expected * 1e-4, self.expected * 1e5),
        }
    }

    /// Whether it has to earn its place.
    pub fn is_optional(&self) -> bool {
        self.amount.presence != Presence::Always && !self.is_stated
    }
}

/// A value for each unknown.
#[derive(Clone, PartialEq)]
pub struct Guess {
    /// `None` leaves the key as the starting machine has it.
    pub costs: Vec<Option<f64>>,
    /// Positions among the options of each choice.
    pub options: Vec<usize>,
}

/// A time to explain.
pub struct Target {
    /// The measurement, as the median of any repeats.
    pub row: Row,
    pub seconds: f64,
    pub weight: f64,
    /// What the search simulates: the row, or the same on a smaller job.
    pub stand_in: Row,
    /// The row's simulated time over its stand-in's, when they were last compared.
    pub ratio: f64,
}

pub struct Problem {
    pub unknowns: Vec<Unknown>,
    pub choices: Vec<Choice>,
    pub targets: Vec<Target>,
    pub jobs: Jobs,
    start: Value,
}

/// What `machine` states for a dotted key.
pub fn stated<'a>(machine: &'a Value, key: &str) -> Option<&'a Value> {
    key.split('.').try_fold(machine, |section, part| section.get(part))
}

/// Sets a dotted key.
pub fn state(machine: &mut Value, key: &str, value: Value) {
    *key.split('.').fold(machine, |section, part| &mut section[part]) = value;
}

/// The same experiment on half the nodes or, for a collective on two, half the ranks.
fn halved(experiment: &Experiment) -> Option<Experiment> {
    let (mut half, &Experiment { nodes, ranks_per_node, .. }) = (experiment.clone(), experiment);
    match experiment.benchmark {
        _ if nodes >= 4 => half.nodes = nodes / 4 * 2,
        Name::Collective(_) if ranks_per_node > 8 => half.ranks_per_node = ranks_per_node / 2,
        _ => return None,
    }
    half.ranks = None;
    half.peer = half.peer.filter(|&peer| peer < half.ranks());
    Some(half)
}

fn targets(rows: &[Row]) -> Vec<Target> {
    let mut series: Vec<Vec<Target>> = Vec::new();
    for members in grouped(rows, |row| format!("{:?}", row.experiment)) {
        let mut members: Vec<_> = members.into_iter().map(|index| &rows[index]).collect();
        members.sort_by_key(|row| row.bytes);
        let sizes: Vec<_> = members.chunk_by(|a, b| a.bytes == b.bytes).collect();
        let most = if messages_in(&members[0].experiment) > BUSY.0 { BUSY.1 } else { MAX_SIZES };
        let sizes: Vec<_> = sizes.iter().rev().step_by(sizes.len().div_ceil(most)).copied().collect();
        let weight = (ROWS_PER_SERIES / sizes.len() as f64).min(1.0);
        let target = |repeats: &&[&Row]| Target {
            row: repeats[0].clone(),
            seconds: quantile(repeats.iter().map(|row| row.seconds()), 0.5),
            weight,
            stand_in: repeats[0].clone(),
            ratio: 1.0,
        };
        series.push(sizes.iter().map(target).collect());
    }
    // Unlike a collective, a pattern of neighbours keeps its character on fewer nodes, so it goes first.
    let burden = |targets: &[Target]| {
        let experiment = &targets[0].stand_in.experiment;
        let eagerness = if experiment.is_collective() { 1.0 } else { 8.0 };
        halved(experiment).map_or(0.0, |_| messages_in_all(experiment) * targets.len() as f64 * eagerness)
    };
    let mut burdens: Vec<_> = series.iter().map(|targets| burden(targets)).collect();
    while burdens.iter().sum::<f64>() > MESSAGE_BUDGET {
        let heaviest = (0..series.len()).max_by(|&a, &b| burdens[a].total_cmp(&burdens[b])).unwrap_or(0);
        for Target { stand_in, .. } in &mut series[heaviest] {
            stand_in.experiment = halved(&stand_in.experiment).unwrap_or(stand_in.experiment.clone());
        }
        burdens[heaviest] = burden(&series[heaviest]);
    }
    series.into_iter().flatten().collect()
}

impl Problem {
    /// `start` holds what the machine of `scenario` states, and `is_free` says whether a key may change.
    pub fn new(
        scenario: &Scenario,
        start: &Value,
        rows: &[Row],
        is_free: &dyn Fn(&str) -> bool,
    ) -> Result<Problem> {
        let targets = targets(rows);
        let jobs = Jobs::new(scenario, targets.iter().flat_map(|target| [&target.row, &target.stand_in]))?;
        let fabric = &jobs.platform(&rows[0]).network.fabric;
        let has_rails = fabric.nics() > fabric.nodes();
        // Without a stream to compare with, registration looks just like a slower NIC, which is likelier.
        let has_streams = rows.iter().any(|row| row.experiment.benchmark.is_bandwidth());
        let is_open = |key: &str, shows: &dyn Fn(&Experiment) -> bool| {
            is_free(key)
                && !(keys::is_known_by_owner(key) && stated(start, key).is_some())
                && (has_rails || !["nic.total_bandwidth", "nic.rail_policy"].contains(&key))
                && (has_streams || key != "mpi.registration.rate")
                && rows.iter().any(|row| shows(&row.experiment))
        };
        let pace = Pace::of(rows, &jobs)?;
        let mut unknowns = Vec::new();
        for amount in AMOUNTS.iter().filter(|amount| is_open(amount.key, &amount.shows)) {
            let given = stated(start, amount.key).and_then(|value| amount.dimension.cost(value));
            let (typical, doubt) = pace.prior(amount);
            // A cost that is stated to be nought stays so.
            if given != Some(0.0) {
                unknowns.push(Unknown {
                    amount,
                    expected: given.unwrap_or(typical),
                    doubt,
                    is_stated: given.is_some(),
                });
            }
        }
        let finely = rows
            .iter()
            .any(|row| row.bytes > 0 && !row.bytes.is_power_of_two() && !row.experiment.benchmark.is_copy());
        let mut choices = keys::choices(finely);
        choices.retain(|choice| is_open(&choice.key, &choice.shows));
        for choice in choices.iter_mut().filter(|choice| stated(start, &choice.key).is_some()) {
            choice.first = 0;
        }
        Ok(Problem { unknowns, choices, targets, jobs, start: start.clone() })
    }

    pub fn is_left_out(&self, key: &str) -> bool {
        stated(&self.start, key).is_none()
    }

    /// Typical values. Optional times are on, since they are easier to switch off than on.
    pub fn first_guess(&self) -> Guess {
        let is_on = |unknown: &Unknown| !unknown.is_optional() || unknown.amount.dimension == Dimension::Time;
        Guess {
            costs: self.unknowns.iter().map(|unknown| is_on(unknown).then_some(unknown.expected)).collect(),
            options: self.choices.iter().map(|choice| choice.first).collect(),
        }
    }

    /// The starting machine with a guess written into it, to so many digits.
    pub fn machine(&self, guess: &Guess, digits: usize) -> Value {
        let mut machine = self.start.clone();
        for (Unknown { amount, .. }, cost) in self.unknowns.iter().zip(&guess.costs) {
            cost.iter()
                .for_each(|&cost| state(&mut machine, amount.key, amount.dimension.value(cost, digits)));
        }
        for (choice, &option) in self.choices.iter().zip(&guess.options).filter(|(_, option)| **option > 0) {
            state(&mut machine, &choice.key, choice.options[option].clone());
            for (key, value) in keys::companions(&choice.options[option]) {
                if stated(&machine, key).is_none() {
                    state(&mut machine, key, json!(value));
                }
            }
        }
        machine
    }

    pub fn costs(&self, guess: &Guess) -> Result<Costs> {
        Costs::of(&Machine::from_keys(&self.machine(guess, 8))?)
    }

    /// The simulated time of a target; never 0, so that it has a logarithm.
    pub fn seconds(&self, target: &Target, costs: &Costs) -> Result<f64> {
        Ok((self.jobs.replay_with(&target.stand_in, costs)?.seconds * target.ratio).max(1e-12))
    }

    /// Simulates the large jobs themselves, so that their stand-ins are right for `guess`.
    pub fn correct_stand_ins(&mut self, guess: &Guess) -> Result<()> {
        let (costs, jobs) = (self.costs(guess)?, &self.jobs);
        let large =
            self.targets.par_iter_mut().with_max_len(1).filter(|target| target.row != target.stand_in);
        large.try_for_each(|target| {
            let seconds = |row| jobs.replay_with(row, &costs).map(|replayed| replayed.seconds.max(1e-12));
            target.ratio = seconds(&target.row)? / seconds(&target.stand_in)?;
            Ok(())
        })
    }
}
