//! Which parts of a run depend on its seed, and how much its figures vary with the seed.

use hopsim_sim::Time;
use hopsim_sim::usage::{Feature, Usage};
use hopsim_workloads::benchmark::Name;
use hopsim_workloads::tasks::Split;
use itertools::Itertools;
use serde::Serialize;

use crate::{Placement, Platform, RunResult, Scenario, Workload};

/// The most seeds of one spread.
pub const MAX_SEEDS: u32 = 10_000;

/// A run's figures over several seeds.
#[derive(Clone, Debug, Serialize)]
pub struct Spread {
    /// The first seed. The others follow it.
    pub first: u64,
    /// How many there are.
    pub count: u32,
    /// The run's time, and then the workload's own figures.
    pub figures: Vec<Range>,
}

/// One figure over those seeds.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Range {
    pub name: String,
    /// Empty for a count or a share.
    pub unit: String,
    pub min: f64,
    pub mean: f64,
    pub max: f64,
}

/// The random choices that a finished run made, in words. If there are none, no seed changes its result.
pub(crate) fn random_choices(scenario: &Scenario, platform: &Platform, usage: Usage) -> Vec<String> {
    let (noise, is_remote) = (&platform.host.noise, usage.any(&[Feature::Remote]));
    let of_machine = [
        platform.network.routing.info().random.filter(|_| is_remote),
        platform.network.random_failures.then_some("failures"),
        scenario.placements().any(Placement::is_random).then_some("the placement"),
        (noise.os.duration > Time::ZERO).then_some("operating-system noise"),
        (is_remote && noise.latency.mean > Time::ZERO && noise.latency.sigma > 0.0)
            .then_some("latency noise"),
    ];
    let of_workload = |workload: &Workload| match workload {
        Workload::Benchmark(options) if options.name == Name::Permutation => Some("the permutations"),
        Workload::Traffic(_) => Some("the traffic"),
        Workload::Tasks(tasks) => {
            let tree = tasks.tree.clone().unwrap_or_default();
            let is_random = tasks.path.is_none() && (tree.split == Split::Random || tree.sigma > 0.0);
            let steals = tasks.attempts > 0 && platform.ranks() > 2;
            is_random.then_some("the tasks").or(steals.then_some("the victims of work stealing"))
        }
        _ => None,
    };
    let all = of_machine.into_iter().chain(scenario.workloads().map(of_workload)).flatten();
    all.unique().map(str::to_owned).collect()
}

/// The random choices that a run may make, as far as that is known without running it.
pub(crate) fn possible_choices(scenario: &Scenario, platform: &Platform) -> Vec<String> {
    let mut usage = Usage::default();
    usage.note(Feature::Remote, true);
    random_choices(scenario, platform, usage)
}

/// The figures that a user reads off a result: name, unit and value.
pub(crate) type Figures = Vec<(String, String, f64)>;

pub(crate) fn figures(result: &RunResult) -> Figures {
    let mut figures = Vec::new();
    let mut add = |name: &str, unit: &str, value: Option<f64>| {
        figures.extend(value.map(|value| (name.to_owned(), unit.to_owned(), value)));
    };
    add("time", "s", result.traffic.is_none().then_some(result.time_s));
    for size in &result.sizes {
        add(&format!("benchmark at {}", hopsim_sim::Size(size.bytes)), &size.unit, Some(size.value));
    }
    for figure in &result.figures {
        add(&figure.name.replace('_', " "), figure.unit, Some(figure.value));
    }
    result.jobs.iter().for_each(|job| add(&format!("slowdown of {}", job.name), "", job.slowdown));
    if let Some(traffic) = &result.traffic {
        for point in traffic.points() {
            add(&format!("accepted at load {}", point.offered), "", Some(point.accepted));
            add(&format!("mean latency at load {}", point.offered), "s", point.latency_mean_s);
        }
        add("saturation", "", traffic.saturation.as_ref().map(|saturation| saturation.load));
    }
    figures
}

/// The seeds of `count` repetitions, from `first` on. Everything that repeats a run takes its seeds from here.
pub fn successive(first: u64, count: u32) -> impl Iterator<Item = u64> {
    (0..count).map(move |repetition| first.wrapping_add(repetition.into()))
}

impl Spread {
    /// The range of the figures over `count` seeds, from the `result` of the first and the figures of the
    /// `others`. There need be no others if the scenario makes no random choice.
    pub(crate) fn new(result: &RunResult, others: &[Figures], count: u32) -> Spread {
        let range = |(name, unit, own): (String, String, f64)| {
            let same = others.iter().flatten().filter(|other| other.0 == name).map(|other| other.2);
            let values: Vec<_> = same.chain([own]).collect();
            let [min, max] = [f64::min, f64::max].map(|pick| values.iter().copied().fold(own, pick));
            // Rounding must not take the mean out of the range.
            let mean = (values.iter().sum::<f64>() / values.len() as f64).max(min).min(max);
            Range { name, unit, min, mean, max }
        };
        Spread { first: result.seed, count, figures: figures(result).into_iter().map(range).collect() }
    }
}
