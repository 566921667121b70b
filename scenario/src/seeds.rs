//! What a run draws from its seed, and how far its figures move with it.

use hopsim_sim::usage::{Feature, Usage};
use hopsim_sim::{Error, Result, Time};
use hopsim_workloads::benchmark::Name;
use hopsim_workloads::tasks::Split;
use rayon::prelude::*;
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

/// What a finished run drew from its seed, in words. If nothing, no seed changes its result.
pub(crate) fn drawn(scenario: &Scenario, platform: &Platform, usage: Usage) -> Vec<String> {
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
            let is_drawn = tasks.path.is_none() && (tree.split == Split::Random || tree.sigma > 0.0);
            let steals = tasks.attempts > 0 && platform.ranks() > 2;
            is_drawn.then_some("the tasks").or(steals.then_some("the victims of work stealing"))
        }
        _ => None,
    };
    let mut drawn = Vec::new();
    for what in of_machine.into_iter().chain(scenario.workloads().map(of_workload)).flatten() {
        if !drawn.iter().any(|known| known == what) {
            drawn.push(what.to_owned());
        }
    }
    drawn
}

/// The figures that a user reads off a result: name, unit and value.
fn figures(result: &RunResult) -> Vec<(String, String, f64)> {
    let mut figures = Vec::new();
    let mut add = |name: &str, unit: &str, value: Option<f64>| {
        figures.extend(value.map(|value| (name.to_owned(), unit.to_owned(), value)));
    };
    add("time", "s", result.traffic.is_none().then_some(result.time_s));
    for size in &result.sizes {
        add(&format!("benchmark at {}", hopsim_sim::Size(size.bytes)), &size.unit, Some(size.value));
    }
    result
        .figures
        .iter()
        .for_each(|figure| add(&figure.name.replace('_', " "), figure.unit, Some(figure.value)));
    result.jobs.iter().for_each(|job| add(&format!("slowdown of {}", job.name), "", job.slowdown));
    if let Some(traffic) = &result.traffic {
        for point in
            if traffic.curve.is_empty() { std::slice::from_ref(&traffic.point) } else { &traffic.curve }
        {
            add(&format!("accepted at load {}", point.offered), "", Some(point.accepted));
            add(&format!("mean latency at load {}", point.offered), "s", point.latency_mean_s);
        }
        add("saturation", "", traffic.saturation.as_ref().map(|saturation| saturation.load));
    }
    figures
}

/// The range of the figures of `result`, which is that of `scenario`, over `count` seeds from its own
/// on. `run` runs the others, in parallel, unless nothing was drawn.
pub fn spread(
    scenario: &Scenario,
    result: &RunResult,
    count: u32,
    run: impl Fn(&Scenario) -> Result<RunResult> + Sync,
) -> Result<Spread> {
    if !(1..=MAX_SEEDS).contains(&count) {
        return Err(Error::input(format!("{count} seeds are out of range; give 1 to {MAX_SEEDS}")));
    }
    let with = |turn: u32| {
        let seed = scenario.seed.wrapping_add(turn.into());
        let result = run(&Scenario { seed, ..scenario.clone() });
        result.map(|result| figures(&result)).map_err(|error| error.at(format!("seed {seed}")))
    };
    let others = (1..if result.random.is_empty() { 1 } else { count }).into_par_iter().map(with);
    let others = others.collect::<Result<Vec<_>>>()?;
    let range = |(name, unit, own): (String, String, f64)| {
        let same = others.iter().flatten().filter(|other| other.0 == name).map(|other| other.2);
        let values: Vec<_> = same.chain([own]).collect();
        let (min, max) =
            (values.iter().copied().fold(own, f64::min), values.iter().copied().fold(own, f64::max));
        Range {
            name,
            unit,
            min,
            mean: (values.iter().sum::<f64>() / values.len() as f64).clamp(min, max),
            max,
        }
    };
    Ok(Spread { first: scenario.seed, count, figures: figures(result).into_iter().map(range).collect() })
}
