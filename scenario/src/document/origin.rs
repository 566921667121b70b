//! Tracing a key back to the last layer that set it.

use hopsim_sim::Error;
use serde_json::Value;

use super::{Merged, Override, Source};
use crate::Settings;

/// The kinds of layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layer {
    Preset,
    MachineFile,
    /// The scenario's own file.
    Run,
}

/// What sets a key.
enum Origin<'a> {
    Override(&'a Override),
    /// With the key's line.
    File(&'a Source, usize),
}

impl Override {
    /// Whether it sets the key with these parts, something under it, or a section that holds it.
    fn sets(&self, key: &[&str]) -> bool {
        let mut rest = key.iter();
        let agrees = self.key.split('.').all(|own| rest.next().is_none_or(|part| *part == own));
        agrees && self.value.pointer(&rest.map(|part| format!("/{part}")).collect::<String>()).is_some()
    }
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
        self.origin_of(key).map(|origin| match origin {
            Origin::Override(set) => set.origin.clone(),
            Origin::File(source, line) => format!("{}:{line}", source.name),
        })
    }

    /// The keys that no preset sets.
    pub(super) fn settings(&self) -> Settings {
        let mut settings = Settings { notes: self.notes.clone(), ..Settings::default() };
        each_leaf(&self.value, &mut Vec::new(), &mut |key| match self
            .origin_of(&key.iter().map(String::as_str).collect::<Vec<_>>())
        {
            Some(Origin::Override(_) | Origin::File(Source { layer: Layer::Run, .. }, _)) => {
                settings.of_run.push(key.join("."))
            }
            Some(Origin::File(Source { layer: Layer::MachineFile, .. }, _)) => {
                settings.of_machine.push(key.join("."))
            }
            Some(Origin::File(Source { layer: Layer::Preset, .. }, _)) | None => {}
        });
        settings.of_run.sort();
        settings.of_machine.sort();
        settings
    }

    fn origin_of(&self, key: &[&str]) -> Option<Origin<'_>> {
        // The nearest enclosing key will do for one that is missing.
        (1..=key.len()).rev().find_map(|length| {
            let key = &key[..length];
            self.overrides.iter().rev().find(|set| set.sets(key)).map(Origin::Override).or_else(|| {
                self.sources.iter().find_map(|source| {
                    let inside = source.under.map_or(Some(key), |under| key.strip_prefix(&[under]))?;
                    Some(Origin::File(source, source.places.line(inside)?))
                })
            })
        })
    }
}
