//! Collectives on simulated machines: their times, the guideline checker and the tuner.

mod measured;
#[path = "../../../workloads/tests/collectives/peer/mod.rs"]
mod peer;
mod simulated;
mod times;
mod tuned;

use hopsim_scenario::{Platform, Scenario, ScenarioBuilder};
use hopsim_validation::guidelines::Stopwatch;

fn scenario(yaml: &str) -> Scenario {
    ScenarioBuilder::parse(yaml, "test.yaml".as_ref()).unwrap().scenario().unwrap()
}

/// A switch with 1 us between nodes, 1 GB/s and the usual software costs, plus the keys in `more`.
fn platform(ranks: u32, more: &str) -> Platform {
    let machine = format!(
        "machine: {{topology: {{star: {{nodes: 16}}}}, link: {{bandwidth: 1GB/s, latency: 500ns}},
            mpi: {{send_overhead: 300ns, receive_overhead: 300ns}}, node: {{reduce_rate: 4GB/s}}, {more}}}"
    );
    Platform::new(&scenario(&machine), Some(ranks)).unwrap()
}

fn stopwatch(platform: &Platform, repetitions: u32) -> Stopwatch<'_> {
    Stopwatch { platform, seed: 1, element: 4, repetitions, keep_going: &|_| Ok(()), advance: &|_| {} }
}
