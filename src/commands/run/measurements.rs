//! A benchmark's figures as measurement rows, which `validate` and `calibrate` read back.

use hopsim_scenario::{RunResult, Scenario};
use hopsim_validation::measurement::word;
use hopsim_validation::readers::COLUMNS;
use hopsim_workloads::benchmark::Options;

use crate::table::Rows;

pub fn rows(scenario: &Scenario, options: &Options, result: &RunResult) -> Rows {
    let usual = if options.name.is_copy() { hopsim_sim::program::Buffer::Pinned } else { Default::default() };
    let circumstances = [
        options.name.as_str().to_owned(),
        options.algorithm.clone().unwrap_or_default(),
        result.nodes.to_string(),
        scenario.ranks_per_node.to_string(),
        word(scenario.buffer.or(options.buffer).unwrap_or(usual)),
        word(options.timing),
    ];
    let rows = result.sizes.iter().map(|figure| {
        circumstances.clone().into_iter().chain([
            figure.bytes.to_string(),
            figure.value.to_string(),
            figure.unit.clone(),
        ])
    });
    Rows::new(COLUMNS.into_iter().take_while(|column| *column != "role"), rows)
}
