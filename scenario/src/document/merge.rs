//! How one layer of a scenario overrides another.

mod collectives;
mod topology;

use hopsim_sim::{Error, Result};
use serde_json::{Value, json};

use super::Override;
use super::screen::{MAX_NESTING, TOO_DEEP};

/// Keys that hold exactly one alternative, so that naming another replaces it.
const ALTERNATIVES: [&str; 3] = ["topology", "workload", "placement"];

fn alternative(value: &Value) -> Option<&String> {
    value.as_object()?.keys().next()
}

/// Maps merge key by key; anything else is replaced.
fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (base, top) => *base = top,
    }
}

/// Takes out of `machine` what would overrule the keys of `layer`, or contradict them. Returns a note if the
/// user would not expect that.
fn make_way(machine: &mut Value, layer: &Value) -> Option<String> {
    if let Some(section) = machine.get_mut("collectives") {
        collectives::make_way(section, &layer["collectives"]);
    }
    // A link's `bandwidth` would replace the rate that `generation` and `lanes` give.
    let sets = |key: &str| !layer["pcie"][key].is_null();
    if let Some(pcie) = machine.get_mut("pcie").and_then(Value::as_object_mut)
        && (sets("generation") || sets("lanes") && pcie.get("generation").is_some_and(Value::is_number))
    {
        pcie.shift_remove("bandwidth");
    }
    topology::make_way(machine, layer)
}

/// Lays a machine over its base, and returns notes on what that dropped. A topology is replaced as a whole.
pub fn machines(base: &mut Value, top: Value) -> Vec<String> {
    let (before, has_allocations) = (base["topology"].clone(), top.get("allocations").is_some());
    let dropped = make_way(base, &top);
    if let Some(machine) = base.as_object_mut().filter(|_| top.get("topology").is_some()) {
        machine.shift_remove("topology");
    }
    overlay(base, top);
    let allocations = if has_allocations { None } else { topology::follow_in_allocations(base, &before) };
    dropped.into_iter().chain(allocations).collect()
}

/// Lays flags and a sweep's keys over a scenario, and returns notes on what that dropped. Together they are
/// one layer, so none of them drops what another has set.
pub(super) fn overrides(scenario: &mut Value, changes: &[&Override]) -> Result<Vec<String>> {
    let apply = |root: &mut Value, change: &&Override| {
        set(root, &change.key, change.value.clone())
            .map_err(|problem| Error::input(problem).at(&change.origin))
    };
    let mut layer = json!({});
    // An index into a list may only make sense in the scenario, where any error is found.
    changes.iter().for_each(|change| _ = apply(&mut layer, change));
    let (of_machine, others): (Vec<&Override>, Vec<&Override>) =
        changes.iter().partition(|change| change.key.starts_with("machine."));
    others.iter().try_for_each(|change| apply(scenario, change))?;
    collectives::demote_benchmark(scenario, &layer);
    let before = scenario["machine"]["topology"].clone();
    let dropped = make_way(&mut scenario["machine"], &layer["machine"]);
    of_machine.iter().try_for_each(|change| apply(scenario, change))?;
    let allocations = match layer["machine"].get("allocations") {
        Some(_) => None,
        None => topology::follow_in_allocations(&mut scenario["machine"], &before),
    };
    Ok(dropped.into_iter().chain(allocations).collect())
}

/// Sets a dotted key. A number in it indexes a list.
pub fn set(root: &mut Value, key: &str, value: Value) -> Result<(), String> {
    let parts: Vec<_> = key.split('.').map(str::to_owned).collect();
    if parts.len() > MAX_NESTING {
        return Err(TOO_DEEP.to_owned());
    }
    if parts.iter().any(String::is_empty) {
        return Err(format!("`{key}` is not a key; write one such as machine.link.latency"));
    }
    let (mut at, mut parent) = (root, "");
    for part in &parts {
        at = match at {
            Value::Array(items) => {
                let count = items.len();
                let item = part.parse().ok().and_then(|index: usize| items.get_mut(index));
                item.ok_or_else(|| {
                    format!("`{parent}` is a list of {count}; name an item by its number from 0")
                })?
            }
            other => {
                if !other.is_object() || (ALTERNATIVES.contains(&parent) && other.get(part).is_none()) {
                    // A routing's bare name is short for a map with that name.
                    *other = if parent == "routing" && other.is_string() {
                        json!({"name": other})
                    } else {
                        json!({})
                    };
                }
                &mut other[part]
            }
        };
        parent = part;
    }
    if parts.iter().rev().take(2).any(|part| ALTERNATIVES.contains(&part.as_str())) {
        *at = value
    } else {
        overlay(at, value)
    }
    Ok(())
}

/// Turns `workload: halo` and `workload: {halo: }` into `workload: {halo: {}}`, also in the jobs.
pub fn spell_out_workloads(scenario: &mut Value) {
    match scenario.get_mut("workload") {
        Some(workload @ Value::String(_)) => *workload = json!({workload.as_str().unwrap_or_default(): {}}),
        Some(Value::Object(kinds)) if kinds.len() == 1 => {
            kinds.values_mut().filter(|keys| keys.is_null()).for_each(|keys| *keys = json!({}));
        }
        _ => {}
    }
    scenario
        .get_mut("jobs")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .for_each(spell_out_workloads);
}

/// A key without a value counts as left out.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, value| !value.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
