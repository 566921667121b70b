//! Measured against simulated: the error of each row, and of each role.

use std::sync::atomic::{AtomicUsize, Ordering};

use hopsim_scenario::Scenario;
use hopsim_sim::program::Buffer;
use hopsim_sim::{Error, Result};
use hopsim_workloads::benchmark::Name;
use rayon::prelude::*;
use serde::Serialize;

use crate::Watch;
use crate::findings::{self, Finding};
use crate::measurement::{Role, Row, quantile};
use crate::replay::{Jobs, messages_in_all};

/// A row with what the simulator makes of it.
#[derive(Clone, Debug, Serialize)]
pub struct Scored {
    /// The measurement.
    #[serde(flatten)]
    pub row: Row,
    /// The simulated figure, in the row's unit; `None` if the row was not simulated.
    pub predicted: Option<f64>,
    /// Predicted over measured, less 1.
    pub error: Option<f64>,
    /// The messages of one call.
    pub messages: Option<u64>,
    /// Their payload.
    pub bytes_sent: Option<u64>,
    /// The lowest and the highest figure over other placements, if they were tried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<[f64; 2]>,
}

/// The errors of the rows of one role, without their signs.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Score {
    /// The role.
    pub role: Role,
    /// How many rows have it.
    pub rows: usize,
    /// The median.
    pub median: f64,
    /// The 90th percentile.
    pub p90: f64,
}

/// How well a machine agrees with measurements.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// One for each role that was simulated.
    pub scores: Vec<Score>,
    /// Where the measurements depart from the model or break a bound, the gravest first.
    pub findings: Vec<Finding>,
    /// What `run` would say of the machine.
    pub remarks: Vec<String>,
    /// One for each measurement, in order.
    pub rows: Vec<Scored>,
}

/// What to simulate beyond the scored rows.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    /// The `context` rows too.
    pub context: bool,
    /// The same machine with other placements, which give each row a spread.
    pub placements: Vec<Scenario>,
}

impl Scored {
    /// Measured time over simulated time: above 1, the real machine is the slower.
    pub fn slowdown(&self) -> Option<f64> {
        self.error.map(|error| if self.row.unit.is_rate() { 1.0 + error } else { 1.0 / (1.0 + error) })
    }
}

impl Comparison {
    /// The score of one role.
    pub fn score(&self, role: Role) -> Option<Score> {
        self.scores.iter().copied().find(|score| score.role == role)
    }

    /// The rows of `role`, those with the largest errors first.
    pub fn worst(&self, role: Role) -> Vec<&Scored> {
        let mut rows: Vec<_> =
            self.rows.iter().filter(|scored| scored.row.role == role && scored.error.is_some()).collect();
        let size = |scored: &Scored| scored.error.map_or(0.0, f64::abs);
        rows.sort_by(|a, b| size(b).total_cmp(&size(a)));
        rows
    }
}

/// Roughly the messages that [`compare`] simulates.
pub fn expected_messages(rows: &[Row], extras: &Extras) -> f64 {
    let wanted = rows.iter().filter(|row| extras.context || row.role != Role::Context);
    wanted.map(|row| messages_in_all(&row.experiment)).sum::<f64>() * (1 + extras.placements.len()) as f64
}

/// The error for a row inside one node whose data the machine moves in no time.
fn costless(row: &Row) -> Error {
    let key = match (row.experiment.benchmark, row.experiment.buffer) {
        (Name::MemcpyH2d, _) => "gpu.to_gpu",
        (Name::MemcpyD2h, _) => "gpu.to_host",
        (_, Buffer::Device) => "gpu.peer",
        _ => "node.shared_memory",
    };
    Error::input(format!("this row takes no time, since the machine does not state `{key}`; state it, or fit it with `hopsim calibrate`")).at(&row.place)
}

/// Simulates `rows` on the machine of `scenario`.
pub fn compare(scenario: &Scenario, rows: &[Row], extras: &Extras, watch: Watch) -> Result<Comparison> {
    let is_wanted = |row: &&Row| extras.context || row.role != Role::Context;
    let (done, total) = (AtomicUsize::new(0), rows.len() * (1 + extras.placements.len()));
    let replay_all = |jobs: &Jobs| {
        let replay = |row| {
            watch(done.fetch_add(1, Ordering::Relaxed) as f64 / total as f64)?;
            is_wanted(&row).then(|| jobs.replay(row)).transpose()
        };
        // Rows differ a millionfold in cost, so each is a task. The first fault in order is reported.
        rows.par_iter()
            .with_max_len(1)
            .map(replay)
            .collect::<Vec<_>>()
            .into_iter()
            .collect::<Result<Vec<_>>>()
    };
    let jobs = Jobs::new(scenario, rows.iter().filter(is_wanted))?;
    let mut scored = Vec::new();
    for (row, replayed) in rows.iter().zip(replay_all(&jobs)?) {
        let is_local = row.role != Role::Context && row.experiment.is_within_nodes() && row.bytes > 0;
        if is_local && replayed.is_some_and(|replayed| replayed.seconds == 0.0) {
            return Err(costless(row));
        }
        let predicted =
            replayed.map(|replayed| row.figure_for(replayed.seconds)).filter(|figure| figure.is_finite());
        scored.push(Scored {
            row: row.clone(),
            predicted,
            error: predicted.filter(|_| row.value > 0.0).map(|predicted| predicted / row.value - 1.0),
            messages: replayed.map(|replayed| replayed.messages),
            bytes_sent: replayed.map(|replayed| replayed.bytes),
            spread: None,
        });
    }
    for placed in &extras.placements {
        for (scored, replayed) in
            scored.iter_mut().zip(replay_all(&Jobs::new(placed, rows.iter().filter(is_wanted))?)?)
        {
            let Some(figure) = replayed.map(|replayed| scored.row.figure_for(replayed.seconds)) else {
                continue;
            };
            let [low, high] = scored.spread.unwrap_or([figure; 2]);
            scored.spread = Some([low.min(figure), high.max(figure)]);
        }
    }
    let score = |role| {
        let errors: Vec<_> = scored
            .iter()
            .filter(|scored| scored.row.role == role)
            .filter_map(|scored| scored.error)
            .collect();
        let at = |part| quantile(errors.iter().map(|error| error.abs()), part);
        (!errors.is_empty()).then(|| Score { role, rows: errors.len(), median: at(0.5), p90: at(0.9) })
    };
    let scores = [Role::Fit, Role::Predict, Role::Context].into_iter().filter_map(score).collect();
    let remarks = scenario.remarks(jobs.platforms(), &[]);
    Ok(Comparison { scores, findings: findings::find(&scored, &jobs)?, remarks, rows: scored })
}
