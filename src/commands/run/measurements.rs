//! A benchmark's figures as measurement rows, which `validate` and `calibrate` read back.

use hopsim_scenario::{RunResult, Scenario};
use hopsim_validation::readers::{COLUMNS, DETAILS, cells};
use hopsim_validation::simulated;
use hopsim_workloads::benchmark::Options;

use crate::output::warn;
use hopsim_views::table::Rows;

/// The rows for `--csv`. It warns of the settings that they leave out.
pub fn rows(scenario: &Scenario, options: &Options, result: &RunResult) -> Rows {
    let unstated = simulated::unstated_keys(scenario, result);
    if !unstated.is_empty() {
        warn(&format!(
            "the rows do not state this run's `{}`; `validate` agrees with them only if --set gives it the same",
            unstated.join("` and `")
        ));
    }
    let columns = Vec::from_iter(COLUMNS.into_iter().chain(DETAILS).filter(|column| *column != "role"));
    let rows = simulated::rows(scenario, options, result);
    Rows::new(columns.clone(), rows.iter().map(|row| cells(row, &columns)))
}
