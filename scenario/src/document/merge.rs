//! How one layer of a scenario overrides another.

use serde_json::{Map, Value, json};

use super::screen::{MAX_NESTING, TOO_DEEP};

/// Keys that hold exactly one alternative, so that naming another replaces it.
const ALTERNATIVES: [&str; 3] = ["topology", "workload", "placement"];
/// What a machine says about its topology, and that does not carry over to another kind.
const TIED_TO_TOPOLOGY: [&str; 2] = ["routing", "failures"];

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

/// Drops from a machine what described the topology that it is about to lose.
fn forget_topology(machine: &mut Map<String, Value>, new_kind: Option<&String>) {
    machine.shift_remove("allocations");
    if machine.get("topology").and_then(alternative).is_some_and(|kind| Some(kind) != new_kind) {
        TIED_TO_TOPOLOGY.iter().for_each(|key| _ = machine.shift_remove(*key));
    }
}

/// Lays a machine over its base. A topology is replaced as a whole.
pub fn machines(base: &mut Value, top: Value) {
    if let (Some(machine), Some(topology)) = (base.as_object_mut(), top.get("topology")) {
        forget_topology(machine, alternative(topology));
        machine.shift_remove("topology");
    }
    overlay(base, top);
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
    if let (Some(machine), [first, second, rest @ ..]) = (root["machine"].as_object_mut(), &parts[..])
        && (first.as_str(), second.as_str()) == ("machine", "topology")
    {
        forget_topology(machine, rest.first().or(alternative(&value)));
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
