//! Fits the costs of a machine's MPI library, NICs, PCIe and GPUs to measurements, by simulating them.
//!
//! The network's cabling and link rates are taken as given. Only rows with the role `fit` are seen.

mod file;
mod keys;
mod linear;
mod pace;
mod problem;
mod search;
mod solve;
mod starts;
mod verdict;

use std::path::{Path, PathBuf};

use hopsim_scenario::{Machine, Merged, Scenario};
use hopsim_sim::program::Buffer;
use hopsim_sim::{Error, Result, unknown_name};
use serde::Serialize;
use serde_json::{Value, json};

use self::problem::{Problem, state, stated};
pub use self::verdict::{Fitted, Verdict};
use crate::Watch;
use crate::findings::excess;
use crate::measurement::{Role, Row};
use crate::replay::Jobs;
use crate::score::{Comparison, Extras, compare};

/// A row that is this many times faster than one link allows was not measured on one.
const BEYOND_NOISE: f64 = 1.15;

/// A fitted machine.
#[derive(Debug, Serialize)]
pub struct Calibration {
    /// What it states.
    pub machine: Value,
    /// The values that were set.
    pub values: Vec<Fitted>,
    /// The costs that every machine has, but that these rows show no sign of. They are left at zero.
    pub unseen: Vec<&'static str>,
    /// The `fit` rows on it.
    #[serde(flatten)]
    pub comparison: Comparison,
}

/// The keys that calibration can set, within a machine.
fn fittable_keys() -> Vec<String> {
    let amounts = keys::AMOUNTS.iter().map(|amount| amount.key).chain(["nic.count", "gpu.count"]);
    amounts.map(str::to_owned).chain(keys::choices(false).into_iter().map(|choice| choice.key)).collect()
}

/// Whether `key` is `section` or lies inside it.
fn lies_in(key: &str, section: &str) -> bool {
    let section = section.strip_prefix("machine.").unwrap_or(section);
    key.strip_prefix(section).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Refuses a pin that would hold nothing.
pub fn check_pin(pin: &str) -> Result<()> {
    let keys = fittable_keys();
    if keys.iter().any(|key| lies_in(key, pin)) {
        return Ok(());
    }
    Err(Error::input(unknown_name("fitted key", pin, keys.iter().map(String::as_str))).at("--pin"))
}

fn with_machine(scenario: &Scenario, machine: &Value) -> Result<Scenario> {
    Ok(Scenario { machine: Machine::from_keys(machine)?, ..scenario.clone() })
}

/// States the GPUs and NICs without which the rows could not have been measured.
fn add_devices(
    scenario: &Scenario,
    machine: &mut Value,
    rows: &[Row],
    is_free: &dyn Fn(&str) -> bool,
) -> Result<Vec<Fitted>> {
    let is_open = |key| is_free(key) && stated(machine, key).is_none();
    let (count_gpus, count_nics, mut added) = (is_open("gpu.count"), is_open("nic.count"), Vec::new());
    let mut add = |machine: &mut Value, key: &str, count: u32, remark: &str| {
        state(machine, key, json!(count));
        let (key, remark) = (key.to_owned(), remark.to_owned());
        added.push(Fitted { key, value: json!(count), verdict: Verdict::Chosen, uncertainty: None, remark });
    };
    let on_gpus = rows.iter().filter(|row| row.experiment.buffer != Buffer::Host);
    if let Some(count) = on_gpus.map(|row| row.experiment.ranks_per_node).max().filter(|_| count_gpus) {
        add(machine, "gpu.count", count, "one for each rank that used a GPU");
    }
    let too_fast = |machine: &Value, rows: &[&Row]| -> Result<Vec<usize>> {
        let jobs = Jobs::new(&with_machine(scenario, machine)?, rows.iter().copied())?;
        (0..rows.len())
            .filter_map(|index| {
                excess(rows[index], &jobs)
                    .map(|excess| excess.filter(|excess| *excess > BEYOND_NOISE).map(|_| index))
                    .transpose()
            })
            .collect()
    };
    let all: Vec<_> = rows.iter().collect();
    let suspects: Vec<_> = too_fast(machine, &all)?.into_iter().map(|index| all[index]).collect();
    let needs_rails = stated(machine, "topology.fat_tree").is_some_and(|tree| tree.get("rails").is_none());
    let keys = if needs_rails { &["nic.count", "topology.fat_tree.rails"][..] } else { &["nic.count"] };
    // One row proves nothing, and rows that no number of NICs explains were mislabelled.
    for count in [2, 4, 8].into_iter().filter(|_| count_nics && suspects.len() > 1) {
        let mut wider = machine.clone();
        keys.iter().for_each(|key| state(&mut wider, key, json!(count)));
        if too_fast(&wider, &suspects).is_ok_and(|left| left.is_empty()) {
            keys.iter()
                .for_each(|key| add(machine, key, count, "fewer links cannot carry what was measured"));
            break;
        }
    }
    Ok(added)
}

/// Makes the files that a machine names independent of where it is stored.
fn anchor(value: &mut Value, files: &[PathBuf]) {
    match value {
        Value::String(text) if files.iter().any(|file| file == Path::new(text)) => {
            *text =
                std::path::absolute(&text).map_or(text.clone(), |path| path.to_string_lossy().into_owned());
        }
        Value::Array(items) => items.iter_mut().for_each(|item| anchor(item, files)),
        Value::Object(map) => map.values_mut().for_each(|item| anchor(item, files)),
        _ => {}
    }
}

/// Fits the machine of `start`. The values that it states are starting points, unless `pins` name
/// their keys or sections.
pub fn calibrate(start: &Merged, rows: &[Row], pins: &[String], watch: Watch) -> Result<Calibration> {
    let rows: Vec<_> = rows.iter().filter(|row| row.role == Role::Fit).cloned().collect();
    if rows.is_empty() {
        return Err(Error::input("no row has the role `fit`, so there is nothing to fit; give some that do"));
    }
    let (scenario, mut machine) = (start.scenario()?, start.stated("machine").cloned().unwrap_or_default());
    if scenario.machine.loggp.is_some() {
        return Err(Error::key(
            "machine.loggp",
            "calibration needs a network; give `topology` and `link` instead",
        ));
    }
    anchor(&mut machine, &start.inputs);
    let is_free = |key: &str| !pins.iter().any(|pin| lies_in(key, pin));
    let mut values = add_devices(&scenario, &mut machine, &rows, &is_free)?;
    let equipped = with_machine(&scenario, &machine)?;
    let pose = |rows: &[Row]| Problem::new(&equipped, &machine, rows, &is_free);
    let (machine, fitted) = starts::search(&rows, &pose, watch)?.conclude()?;
    values.extend(fitted);
    let is_unseen = |key: &&str| {
        stated(&machine, key).is_none() && (!key.starts_with("gpu") || machine.get("gpu").is_some())
    };
    let unseen = keys::BASIC.into_iter().filter(is_unseen).collect();
    let comparison =
        compare(&with_machine(&scenario, &machine)?, &rows, &Extras::default(), &|_| watch(1.0))?;
    Ok(Calibration { machine, values, unseen, comparison })
}

impl Calibration {
    /// One line on how well it fits.
    pub fn summary(&self) -> String {
        let (rows, median, p90) = self
            .comparison
            .score(Role::Fit)
            .map_or((0, 0.0, 0.0), |score| (score.rows, score.median, score.p90));
        format!(
            "Fitted to {rows} row{}, with a median error of {:.1}% and a 90th percentile of {:.1}%.",
            if rows == 1 { "" } else { "s" },
            median * 100.0,
            p90 * 100.0
        )
    }

    /// The machine as a file. Values that were not fitted keep their comments from the YAML text `start`.
    pub fn yaml(&self, start: &str) -> String {
        let mut heading = format!("Written by `hopsim calibrate`.\n{}\n", self.summary());
        heading +=
            "A value that is not determined on its own gives the right times together with the others,\n";
        heading += "but is no basis for a what-if question about that key.\n";
        if !self.unseen.is_empty() {
            heading += "No row shows these costs, so they are left out:\n";
            heading.extend(self.unseen.chunks(3).map(|keys| format!("  {}\n", keys.join(", "))));
        }
        file::write(&heading, &self.machine, &self.values, start)
    }
}
