//! Adds the GPUs and NICs without which the rows could not have been measured.

use hopsim_scenario::{Scenario, key_path};
use hopsim_sim::Result;
use hopsim_sim::program::Buffer;
use serde_json::{Value, json};

use super::{Fitted, Verdict, key, with_machine};
use crate::findings::speedup_over_bound;
use crate::measurement::Row;
use crate::replay::Replayer;

/// A row that is this many times faster than the links allow cannot be put down to noise.
const BEYOND_NOISE: f64 = 1.15;

/// Those of `rows` that are faster than the links of `machine` allow.
fn too_fast<'a>(scenario: &Scenario, machine: &Value, rows: &[&'a Row]) -> Result<Vec<&'a Row>> {
    let replayer = Replayer::new(&with_machine(scenario, machine)?, rows.iter().copied())?;
    let mut found = Vec::new();
    for &row in rows {
        found.extend((speedup_over_bound(row, &replayer)? > BEYOND_NOISE).then_some(row));
    }
    Ok(found)
}

/// Sets the numbers of GPUs and NICs in `machine`, where it leaves them out and `is_free` allows it.
pub fn add_devices(
    scenario: &Scenario,
    machine: &mut Value,
    rows: &[Row],
    is_free: &dyn Fn(&str) -> bool,
) -> Result<Vec<Fitted>> {
    let may_set = |machine: &Value, key| is_free(key) && key_path::get(machine, key).is_none();
    let on_gpus = rows.iter().filter(|row| row.experiment.buffer != Buffer::Host);
    let (gpus, mut added) = (on_gpus.map(|row| row.experiment.ranks_per_node).max(), Vec::new());
    if gpus.is_some() && may_set(machine, key!(gpu.count)) {
        key_path::set(machine, key!(gpu.count), json!(gpus))?;
        added.push(Fitted::new(key!(gpu.count), Verdict::Chosen, "one for each rank that used a GPU"));
    }
    let unexplained = too_fast(scenario, machine, &Vec::from_iter(rows))?;
    let needs_rails =
        key_path::get(machine, "topology.fat_tree").is_some_and(|tree| tree.get("rails").is_none());
    let keys =
        Vec::from_iter([key!(nic.count)].into_iter().chain(needs_rails.then_some("topology.fat_tree.rails")));
    // One row proves nothing, and rows that no number of NICs explains were mislabelled.
    let counts =
        if unexplained.len() > 1 && may_set(machine, key!(nic.count)) { &[2, 4, 8][..] } else { &[] };
    for count in counts {
        let mut wider = machine.clone();
        keys.iter().try_for_each(|key| key_path::set(&mut wider, key, json!(count)))?;
        if too_fast(scenario, &wider, &unexplained).is_ok_and(|left| left.is_empty()) {
            let remark = "fewer links cannot carry what was measured";
            added.extend(keys.iter().map(|key| Fitted::new(key, Verdict::Chosen, remark)));
            *machine = wider;
            break;
        }
    }
    Ok(added)
}
