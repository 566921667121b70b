//! Tracing a key back to the last layer that set it.

use hopsim_sim::Error;
use serde_json::Value;

use super::Merged;
use crate::Settings;

/// The kinds of layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layer {
    Preset,
    MachineFile,
    /// The scenario's own file, or an override.
    Run,
}

/// Visits each key that a run reads and that holds no further keys.
fn each_leaf(value: &Value, key: &mut Vec<String>, visit: &mut dyn FnMut(&[String])) {
    let children: Vec<_> = match value {
        // Sweeps read the first two, and merging writes the last.
        _ if key == &["sweep"] || key == &["prices"] || key == &["machine", "collectives", "tried_last"] => {
            return;
        }
        Value::Object(map) => map.iter().map(|(name, value)| (name.clone(), value)).collect(),
        Value::Array(jobs) if key == &["jobs"] => {
            (0..).zip(jobs).map(|(index, job)| (format!("{index}"), job)).collect()
        }
        _ => return visit(key),
    };
    for (name, child) in children {
        key.push(name);
        each_leaf(child, key, visit);
        key.pop();
    }
}

impl Merged {
    /// Adds the file and line, or the flag, to an error that names a key.
    pub fn locate(&self, error: Error) -> Error {
        let key: Vec<&str> = error.faulty_key().map_or(Vec::new(), |key| key.split('.').collect());
        self.place_of(&key).into_iter().fold(error, Error::at)
    }

    /// The file and line, or the flag, that sets the key with these parts.
    pub(crate) fn place_of(&self, key: &[&str]) -> Option<String> {
        self.origin_of(key).map(|(place, _)| place)
    }

    /// The keys that no preset sets.
    pub(super) fn settings(&self) -> Settings {
        let mut settings = Settings { notes: self.notes.clone(), ..Settings::default() };
        each_leaf(&self.value, &mut Vec::new(), &mut |key| match self
            .origin_of(&key.iter().map(String::as_str).collect::<Vec<_>>())
        {
            Some((_, Layer::Run)) => settings.of_run.push(key.join(".")),
            Some((_, Layer::MachineFile)) => settings.of_machine.push(key.join(".")),
            Some((_, Layer::Preset)) | None => {}
        });
        settings.of_run.sort();
        settings.of_machine.sort();
        settings
    }

    fn origin_of(&self, key: &[&str]) -> Option<(String, Layer)> {
        // The nearest enclosing key will do for one that is missing.
        (1..=key.len()).rev().find_map(|length| {
            let key = &key[..length];
            let by_flag = self.overrides.iter().rev().find(|set| {
                let set_key: Vec<_> = set.key.split('.').collect();
                let inside = key
                    .strip_prefix(&set_key[..])
                    .map(|rest| rest.iter().map(|part| format!("/{part}")).collect::<String>());
                set_key.starts_with(key)
                    || inside.is_some_and(|pointer| set.value.pointer(&pointer).is_some())
            });
            by_flag.map(|set| (set.origin.clone(), Layer::Run)).or_else(|| {
                self.sources.iter().find_map(|source| {
                    let inside = source.under.map_or(Some(key), |under| key.strip_prefix(&[under]))?;
                    Some((format!("{}:{}", source.name, source.places.line(inside)?), source.layer))
                })
            })
        })
    }
}
