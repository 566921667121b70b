//! Finds the swept keys whose values never reach a point's scenario.

use serde_json::Value;

use crate::document::Override;
use crate::{Merged, ScenarioBuilder};

/// Whether any part of the value that was `set` is still in the value that is `found` after merging.
/// Other keys may have changed the other parts.
fn remains(set: &Value, found: &Value) -> bool {
    match (set, found) {
        (Value::Null, _) => true,
        (Value::Object(keys), Value::Object(_)) => {
            keys.is_empty() || keys.iter().any(|(key, value)| remains(value, &found[key]))
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.is_empty() || items.iter().zip(others).any(|(item, other)| remains(item, other))
        }
        // Merging turns a bare name into a map once other keys are set under it.
        (Value::String(name), Value::Object(keys)) => keys.contains_key(name) || found["name"] == *set,
        _ => set == found,
    }
}

/// Those of a point's `changes` that a later one, or an override of `builder`, has replaced in `merged`.
pub(super) fn keys(changes: &[Override], builder: &ScenarioBuilder, merged: &Merged) -> Vec<String> {
    let overruled = changes.iter().enumerate().filter(|(index, Override { key, value, .. })| {
        let is_set_later =
            |key: &str| builder.overrides(key) || changes[index + 1..].iter().any(|later| later.key == key);
        match key.as_str() {
            // Merging replaces a machine's name by its keys, so the values cannot be compared.
            "machine" if value.is_object() => is_set_later("machine"),
            "machine" | "machine.base" => is_set_later("machine") || is_set_later("machine.base"),
            key => !remains(value, merged.stated(key).unwrap_or(&Value::Null)),
        }
    });
    overruled.map(|(_, change)| change.key.clone()).collect()
}
