//! Dotted keys such as `machine.link.latency`, and the values that they name in a JSON tree.
//!
//! A part that is a number names an item of a list, counted from 0. The empty key names the whole tree.
//!
//! ```
//! use hopsim_scenario::key_path;
//! use serde_json::json;
//!
//! let mut machine = json!({"topology": {"torus": {"dims": [4, 4]}}});
//! key_path::set(&mut machine, "topology.torus.dims.1", json!(8))?;
//! key_path::set(&mut machine, "link.latency", json!("1us"))?;
//! assert_eq!(key_path::get(&machine, "topology.torus.dims"), Some(&json!([4, 8])));
//! let keys: Vec<_> = key_path::leaves(&machine, "machine").into_iter().map(|(key, _)| key).collect();
//! assert_eq!(keys[1..], ["machine.topology.torus.dims.1", "machine.link.latency"]);
//! assert!(key_path::is_within(&keys[2], "machine.link"));
//! # Ok::<(), hopsim_scenario::Error>(())
//! ```

use std::fmt::Display;

use hopsim_sim::{Error, Result};
use serde_json::{Value, json};

/// The parts of `key`; none if it is empty.
pub fn parts(key: &str) -> impl DoubleEndedIterator<Item = &str> {
    key.split('.').filter(move |_| !key.is_empty())
}

/// The key of the section that holds `key`, and the last part of `key`.
pub fn split_last(key: &str) -> (&str, &str) {
    key.rsplit_once('.').unwrap_or(("", key))
}

/// `key` under `section`. Either may be empty.
pub fn join(section: &str, key: impl Display) -> String {
    let key = key.to_string();
    if section.is_empty() || key.is_empty() { format!("{section}{key}") } else { format!("{section}.{key}") }
}

/// Whether `key` is `section` or lies inside it.
pub fn is_within(key: &str, section: &str) -> bool {
    section.is_empty()
        || key.strip_prefix(section).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// The value under `key`.
pub fn get<'a>(root: &'a Value, key: &str) -> Option<&'a Value> {
    parts(key).try_fold(root, child)
}

/// The key or item `part` of `value`.
pub(crate) fn child<'a>(value: &'a Value, part: &str) -> Option<&'a Value> {
    value.get(part).or_else(|| value.get(part.parse::<usize>().ok()?))
}

/// Replaces the value under `key`, and creates the sections on the way to it. Fails if `key` goes through a
/// list without naming one of its items.
pub fn set(root: &mut Value, key: &str, value: Value) -> Result<()> {
    let (mut at, mut parent) = (root, "");
    for part in parts(key) {
        (at, parent) = (entry(at, parent, part)?, part);
    }
    *at = value;
    Ok(())
}

/// The item or key `part` of `value`, which errors call `name`. A missing key is added with the value null,
/// and a scalar becomes a map for that.
pub(crate) fn entry<'a>(value: &'a mut Value, name: &str, part: &str) -> Result<&'a mut Value> {
    if let Value::Array(items) = value {
        let count = items.len();
        let item = part.parse().ok().and_then(|index: usize| items.get_mut(index));
        let problem = || format!("`{name}` is a list of {count}; name an item by its number from 0");
        return item.ok_or_else(|| Error::input(problem()));
    }
    if !value.is_object() {
        *value = json!({});
    }
    Ok(&mut value[part])
}

/// Visits `value`, whose key is `key`, and then everything inside it in order. `visit` returns whether to go
/// into the map or list that it was given.
pub fn walk<'a>(value: &'a Value, key: &str, visit: &mut dyn FnMut(&str, &'a Value) -> bool) {
    if !visit(key, value) {
        return;
    }
    for (name, child) in value.as_object().into_iter().flatten() {
        walk(child, &join(key, name), visit);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        walk(item, &join(key, index), visit);
    }
}

/// The scalars inside `value`, whose key is `key`, in order and with their keys.
pub fn leaves<'a>(value: &'a Value, key: &str) -> Vec<(String, &'a Value)> {
    let mut found = Vec::new();
    walk(value, key, &mut |key, value| {
        if !value.is_object() && !value.is_array() {
            found.push((key.to_owned(), value));
        }
        true
    });
    found
}
