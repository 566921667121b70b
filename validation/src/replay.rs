//! Simulates a measured row as it was timed.
//!
//! A real loop runs thousands of times. Without noise the simulated one is steady from its second
//! call, or for some benchmarks from its first, so only that many are run.

use std::borrow::Cow;
use std::collections::btree_map::{BTreeMap, Entry};

use hopsim_scenario::{Costs, Platform, Scenario, Yard};
use hopsim_sim::collective::Kind;
use hopsim_sim::program::Program;
use hopsim_sim::spec::Host;
use hopsim_sim::{Error, Result};
use hopsim_workloads::benchmark::{Benchmark, Name, Options, Timing};

use crate::measurement::{Experiment, Row};

/// A call with more messages than this is so long that how it starts does not matter.
const LONG_CALL: f64 = 20_000.0;
/// If each rank also sends this much, the skew from a barrier is lost in it. Without that skew the ranks
/// stay in step, which is many times cheaper to simulate.
const LONG_BYTES: u64 = 4 << 20;
/// Calls that overlap, as broadcasts do back to back, or that are noisy, settle within so many.
const SETTLED: u32 = 16;

/// What simulating a row gave.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Replayed {
    /// Comparable with [`Row::seconds`].
    pub seconds: f64,
    /// In one call.
    pub messages: u64,
    pub bytes: u64,
}

/// A machine, built once for each size of job.
pub(crate) struct Jobs {
    platforms: BTreeMap<(u32, u32), Platform>,
    seed: u64,
}

/// The error, with the row that it arose in.
fn blame(row: &Row, error: Error) -> Error {
    match error.faulty_key() {
        Some("machine.gpu.count") if row.experiment.buffer != Default::default() => {
            Error::input("this row uses a GPU that the machine lacks; state `gpu.count`, or fit it with `hopsim calibrate`").at(&row.place)
        }
        Some(key) if key.starts_with("machine") => error,
        _ => error.at(&row.place).under(""),
    }
}

/// Roughly the messages of one call; 0 if it cannot run.
pub(crate) fn messages_in(experiment: &Experiment) -> f64 {
    let once = Benchmark::new(&options(experiment, 1), 1, experiment.ranks(), 0);
    let usual = once.ok().and_then(|once| once.expected_messages()).unwrap_or(0.0);
    let is_ring = experiment.algorithm.contains("ring");
    if is_ring { f64::from(experiment.ranks()).powi(2) } else { usual }
}

fn options(experiment: &Experiment, bytes: u64) -> Options {
    Options {
        algorithm: experiment.named_algorithm().map(str::to_owned),
        buffer: Some(experiment.buffer),
        timing: experiment.timing,
        window: Some(experiment.window),
        ..Options::new(experiment.benchmark, bytes)
    }
}

/// The untimed and the timed calls that reach the figure of an endless loop.
fn calls(experiment: &Experiment, host: &Host) -> (u32, u32) {
    use Kind::*;
    let messages = messages_in(experiment);
    let overlaps = experiment.timing == Timing::BackToBack
        && matches!(
            experiment.benchmark,
            Name::Collective(Bcast | Reduce | Gather | Gatherv | Scatter | Scatterv | Scan | Exscan)
        );
    let ends_at_rest = experiment.benchmark.is_bandwidth()
        || experiment.benchmark.is_copy()
        || matches!(experiment.benchmark, Name::Pingpong | Name::MultiPingpong);
    if overlaps || host.noise.is_on() {
        let affordable = ((10.0 * LONG_CALL / messages) as u32).clamp(1, SETTLED);
        (affordable.div_ceil(4), affordable)
    } else {
        ((host.mpi.registration.cached || !ends_at_rest && messages <= LONG_CALL).into(), 1)
    }
}

impl Jobs {
    /// Builds the machine of `scenario` for the jobs of `rows`.
    pub fn new<'a>(scenario: &Scenario, rows: impl IntoIterator<Item = &'a Row>) -> Result<Jobs> {
        let bare = Scenario { buffer: None, workload: None, ..scenario.clone() };
        let (mut platforms, mut yard) = (BTreeMap::new(), Yard::new(&bare));
        for row in rows {
            let Experiment { nodes, ranks_per_node, .. } = row.experiment;
            if let Entry::Vacant(slot) = platforms.entry((nodes, ranks_per_node)) {
                let platform = yard.platform(Some(row.experiment.ranks()), ranks_per_node);
                slot.insert(platform.map_err(|error| blame(row, error))?);
            }
        }
        Ok(Jobs { platforms, seed: scenario.seed })
    }

    /// The platform of a row that these jobs were built for.
    pub fn platform(&self, row: &Row) -> &Platform {
        &self.platforms[&(row.experiment.nodes, row.experiment.ranks_per_node)]
    }

    /// Simulates `row` on the machine as it was built.
    pub fn replay(&self, row: &Row) -> Result<Replayed> {
        self.replay_with(row, &Costs::of(&self.platform(row).machine)?)
    }

    /// Simulates `row` on the same network with other costs.
    pub fn replay_with(&self, row: &Row, costs: &Costs) -> Result<Replayed> {
        self.simulate(row, costs).map_err(|error| blame(row, error))
    }

    fn simulate(&self, row: &Row, costs: &Costs) -> Result<Replayed> {
        let (platform, experiment) = (self.platform(row), &row.experiment);
        let (warmup, iterations) = calls(experiment, &costs.host);
        let mut options = Options { warmup, iterations, ..options(experiment, row.bytes) };
        let is_all_to_all =
            matches!(experiment.benchmark, Name::Collective(Kind::Alltoall | Kind::Alltoallv));
        let sent = row.bytes.saturating_mul(experiment.ranks().into());
        if is_all_to_all && sent >= LONG_BYTES && messages_in(experiment) > LONG_CALL {
            options.timing = Timing::BackToBack;
        }
        // Two ranks measure the network unless the job has only one node.
        options.peer = (experiment.nodes > 1).then_some(experiment.ranks_per_node);
        let mut benchmark = Benchmark::new(&options, row.bytes, platform.ranks(), self.seed)?;
        let mut costs = Cow::Borrowed(costs);
        if let (Name::Collective(kind), Some(algorithm)) =
            (experiment.benchmark, experiment.named_algorithm())
        {
            costs.to_mut().collectives.force(kind, algorithm, None)?;
        }
        let outcome = platform.simulate_at(&costs, &mut benchmark, self.seed)?;
        let (figure, runs) = (benchmark.figure(), u64::from(warmup + iterations));
        let figure =
            if experiment.timing == Timing::BarrierMean { figure.mean_over_ranks } else { figure.value };
        if experiment.benchmark.is_bandwidth() {
            let seconds = row.counted_bytes() / (figure * 1e6);
            return Ok(Replayed {
                seconds,
                messages: experiment.counted_messages(),
                bytes: row.counted_bytes() as u64,
            });
        }
        Ok(Replayed { seconds: figure / 1e6, messages: outcome.messages / runs, bytes: outcome.bytes / runs })
    }
}
