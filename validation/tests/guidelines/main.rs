//! The library's calls, and collectives on simulated machines: their times, the guideline checker and the tuner.

mod calls;
mod measured;
#[path = "../../../workloads/tests/collectives/peer/mod.rs"]
mod peer;
mod simulated;
mod times;
mod tuned;

use hopsim_scenario::{Scenario, ScenarioBuilder};
use hopsim_sim::collective::Kind;
use hopsim_validation::study::Cases;

fn builder(yaml: &str) -> ScenarioBuilder {
    ScenarioBuilder::parse(yaml, "test.yaml".as_ref()).unwrap()
}

fn scenario(yaml: &str) -> Scenario {
    builder(yaml).scenario().unwrap()
}

/// A switch with 1 us between nodes, 1 GB/s and the usual software costs, plus the keys in `more`.
fn machine(more: &str) -> ScenarioBuilder {
    builder(&format!(
        "machine: {{topology: {{star: {{nodes: 16}}}}, link: {{bandwidth: 1GB/s, latency: 500ns}},
            mpi: {{send_overhead: 300ns, receive_overhead: 300ns}}, node: {{reduce_rate: 4GB/s}}, {more}}}"
    ))
}

fn cases(ranks: &[u32], collective: &[Kind], size: &[u64]) -> Cases {
    Cases { ranks: ranks.into(), collective: collective.into(), size: size.into(), ..Cases::default() }
}
