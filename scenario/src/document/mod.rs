//! A scenario before it is checked: a file, the machines that it builds on, and overrides.
//!
//! The layers are merged as plain values, which loses their lines. So each keeps its places, and an
//! error that names a key is traced back to the last layer that set it.

mod faults;
mod merge;
mod origin;
mod screen;
mod yaml;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hopsim_sim::{Error, Result, unknown_name};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::origin::Layer;
use self::yaml::Places;
use crate::{Scenario, presets};

/// Keys whose value is a file, relative to the file that names it.
const PATH_KEYS: [&str; 4] = ["path", "rules", "hostfile", "rankfile"];
const MAX_BASES: usize = 16;

/// A piece of YAML and the key under which it stands in the scenario.
#[derive(Clone, Debug)]
struct Source {
    name: String,
    text: Arc<str>,
    places: Arc<Places>,
    under: Option<&'static str>,
    layer: Layer,
}

#[derive(Clone, Debug)]
struct Override {
    key: String,
    value: Value,
    origin: String,
}

/// A scenario that can still be changed key by key.
#[derive(Clone, Debug, Default)]
pub struct ScenarioBuilder {
    root: Value,
    file: Option<(PathBuf, Source)>,
    overrides: Vec<Override>,
}

/// A draft with its bases and overrides merged.
#[derive(Clone, Debug)]
pub struct Merged {
    /// The keys that were stated anywhere.
    pub value: Value,
    /// The files that it was read from or names, which no output may overwrite.
    pub inputs: Vec<PathBuf>,
    /// What a layer dropped from those under it, beyond the keys that it replaced.
    pub notes: Vec<String>,
    /// Those that win come first.
    sources: Vec<Source>,
    overrides: Vec<Override>,
}

impl Source {
    /// The YAML `text` with its keys, in which files are found from `folder`.
    fn parse(
        name: String,
        text: &str,
        folder: &Path,
        under: Option<&'static str>,
    ) -> Result<(Source, Value)> {
        let refuse = |line: usize, problem: String| Error::input(problem).at(format!("{name}:{line}"));
        let (mut value, places) = yaml::parse(text).map_err(|(line, problem)| refuse(line, problem))?;
        if !value.is_object() {
            let example = if under.is_some() { "topology:" } else { "machine:" };
            return Err(refuse(
                1,
                format!("the file holds no keys; start it with a line such as `{example}`"),
            ));
        }
        // `key:` reads as null, and would silently take away what a base states.
        let is_blank = |key: &[&str]| {
            let written = places.offset(key).and_then(|offset| text[offset..].split_once(':'));
            let words = ["null", "Null", "NULL", "~", "*", "&"];
            written.is_some_and(|(_, rest)| !words.iter().any(|word| rest.trim_start().starts_with(word)))
        };
        if let Some(key) = find_null(&value, &mut Vec::new(), &is_blank) {
            let remedy = "give one, remove the line, or write `null` to unset it";
            let problem = format!("`{}` has no value; {remedy}", key.join("."));
            return Err(refuse(places.line(&key).unwrap_or(1), problem));
        }
        each_path(&mut value, &mut |path| *path = folder.join(&*path).to_string_lossy().into_owned());
        Ok((Source { name, text: text.into(), places: Arc::new(places), under, layer: Layer::Run }, value))
    }
}

/// The first null that `accept` takes, apart from a sweep's empty alternatives and a workload with no keys.
fn find_null<'a>(
    value: &'a Value,
    key: &mut Vec<&'a str>,
    accept: &dyn Fn(&[&str]) -> bool,
) -> Option<Vec<&'a str>> {
    match (value, &key[..]) {
        (_, ["sweep", ..]) | (Value::Null, [.., "workload", _]) => None,
        (Value::Null, _) => accept(key).then(|| key.clone()),
        (Value::Object(map), _) => map.iter().find_map(|(name, value)| {
            key.push(name);
            let found = find_null(value, key, accept);
            key.pop();
            found
        }),
        _ => None,
    }
}

/// Visits the values that name files, also under dotted keys such as a sweep's.
fn each_path(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_path(item, visit)),
        Value::Object(map) => {
            for (key, value) in map {
                let names_files = key.rsplit('.').next().is_some_and(|last| PATH_KEYS.contains(&last));
                let values = if let Value::Array(items) = value {
                    &mut items[..]
                } else {
                    std::slice::from_mut(value)
                };
                for value in values {
                    match value {
                        Value::String(path) if names_files => visit(path),
                        other => each_path(other, visit),
                    }
                }
            }
        }
        _ => {}
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

impl ScenarioBuilder {
    /// Reads a scenario file.
    pub fn open(path: &Path) -> Result<ScenarioBuilder> {
        ScenarioBuilder::parse(&yaml::read(path)?, path)
    }

    /// Reads a scenario from text, as if it stood in the file `path`.
    pub fn parse(text: &str, path: &Path) -> Result<ScenarioBuilder> {
        let (source, root) = Source::parse(path.display().to_string(), text, folder_of(path), None)?;
        Ok(ScenarioBuilder { root, file: Some((path.to_owned(), source)), overrides: Vec::new() })
    }

    /// The folder that relative paths in the scenario file start from.
    pub fn folder(&self) -> &Path {
        self.file.as_ref().map_or(Path::new(""), |(path, _)| folder_of(path))
    }

    /// Overrides a dotted key such as `machine.link.latency`; null removes it. `origin` is what an
    /// error calls its source. A file named here is relative to the working folder.
    pub fn set(&mut self, key: &str, value: impl Into<Value>, origin: &str) -> &mut ScenarioBuilder {
        self.overrides.push(Override { key: key.to_owned(), value: value.into(), origin: origin.to_owned() });
        self
    }

    /// As [`ScenarioBuilder::set`] for each key, value and origin, but the overrides that it has already beat these.
    pub(crate) fn with_beneath(
        &self,
        changes: impl Iterator<Item = (String, Value, String)>,
    ) -> ScenarioBuilder {
        let changes = changes.map(|(key, value, origin)| Override { key, value, origin });
        let overrides = changes.chain(self.overrides.iter().cloned()).collect();
        ScenarioBuilder { root: self.root.clone(), file: self.file.clone(), overrides }
    }

    /// Drops a top-level key, and the overrides of it.
    pub(crate) fn forget(&mut self, key: &str) {
        self.root.as_object_mut().map(|keys| keys.shift_remove(key));
        self.overrides.retain(|set| set.key.split('.').next() != Some(key));
    }

    /// The scenario's file.
    pub(crate) fn file(&self) -> Option<&PathBuf> {
        self.file.as_ref().map(|(path, _)| path)
    }

    /// Whether an override sets `key` itself.
    pub(crate) fn overrides(&self, key: &str) -> bool {
        self.overrides.iter().any(|set| set.key == key)
    }

    /// Overrides a key from text such as `machine.link.latency=200ns`. The value is YAML.
    pub fn assign(&mut self, assignment: &str) -> Result<&mut ScenarioBuilder> {
        let origin = format!("--set {assignment}");
        let Some((key, text)) = assignment.split_once('=').filter(|(_, text)| !text.trim().is_empty()) else {
            return Err(Error::input("write KEY=VALUE, such as machine.link.latency=200ns").at(origin));
        };
        let (value, _) = yaml::parse(text).map_err(|(_, problem)| Error::input(problem).at(&origin))?;
        Ok(self.set(key.trim(), value, &origin))
    }

    /// Reads the machine's bases and applies the overrides.
    pub fn merge(&self) -> Result<Merged> {
        let mut merged = Merged {
            value: if self.root.is_null() { json!({}) } else { self.root.clone() },
            inputs: self.file.iter().map(|(path, _)| path.clone()).collect(),
            notes: Vec::new(),
            sources: self.file.iter().map(|(_, source)| source.clone()).collect(),
            overrides: self.overrides.clone(),
        };
        // An override that says which machine it is comes before that machine is read.
        let (mut machine, mut folder) = (merged.value["machine"].take(), self.folder());
        let (choices, changes): (Vec<_>, Vec<_>) =
            self.overrides.iter().partition(|set| matches!(&*set.key, "machine" | "machine.base"));
        for choice in choices {
            match machine.as_object_mut() {
                _ if choice.key == "machine" => machine = choice.value.clone(),
                Some(map) => _ = map.insert("base".into(), choice.value.clone()),
                None => machine = json!({"base": choice.value}),
            }
            folder = Path::new("");
        }
        merged.value["machine"] =
            merged.read_machine(machine, folder, 0).map_err(|error| merged.locate(error))?;
        merged.notes.extend(merge::overrides(&mut merged.value, &changes)?);
        merge::spell_out_workloads(&mut merged.value);
        // A null in a sweep's alternative has yet to remove its key.
        let sweep = merged.value["sweep"].take();
        merge::drop_nulls(&mut merged.value);
        if !sweep.is_null() {
            merged.value["sweep"] = sweep;
        }
        each_path(&mut merged.value, &mut |path| merged.inputs.push(PathBuf::from(&*path)));
        Ok(merged)
    }

    /// The kind of workload that it has, such as `trace`.
    pub fn workload_kind(&self) -> Option<String> {
        let mut root = json!({"workload": self.root["workload"]});
        for change in self.overrides.iter().filter(|change| change.key.starts_with("workload")) {
            merge::set(&mut root, &change.key, change.value.clone()).ok()?;
        }
        merge::spell_out_workloads(&mut root);
        root["workload"].as_object()?.keys().next().cloned()
    }

    /// The checked scenario.
    pub fn scenario(&self) -> Result<Scenario> {
        self.merge()?.scenario()
    }
}

impl Merged {
    /// `machine`, merged over whatever it builds on.
    fn read_machine(&mut self, mut machine: Value, folder: &Path, depth: usize) -> Result<Value> {
        let (key, name) = match &mut machine {
            Value::String(_) => ("machine", machine.take()),
            Value::Object(map) => ("machine.base", map.shift_remove("base").unwrap_or_default()),
            _ => return Ok(machine),
        };
        let name = match name {
            Value::Null => return Ok(machine),
            Value::String(name) if depth < MAX_BASES => name,
            Value::String(_) => {
                return Err(Error::key(key, "these machines are based on each other in a circle; break it"));
            }
            _ => return Err(Error::key(key, "give a preset's name or a file")),
        };
        let path = folder.join(&name);
        let (name, text, layer) = match presets::text(&name) {
            Some(text) => (format!("preset {name}"), text.to_owned(), Layer::Preset),
            None if path.is_file() => {
                self.inputs.push(path.clone());
                (path.display().to_string(), yaml::read(&path)?, Layer::MachineFile)
            }
            None if name.contains(['/', '.']) => {
                return Err(Error::key(key, format!("there is no file {}; check the path", path.display())));
            }
            None => {
                return Err(Error::key(
                    key,
                    unknown_name("machine", &name, presets::names()) + ", or give a YAML file",
                ));
            }
        };
        let (source, mut base) = Source::parse(name, &text, folder_of(&path), Some("machine"))?;
        // A scenario file stands for its machine.
        let whole = base.get("machine").is_some();
        self.sources.push(Source { under: source.under.filter(|_| !whole), layer, ..source });
        if whole {
            base = base["machine"].take();
        }
        let mut base = self.read_machine(base, folder_of(&path), depth + 1)?;
        if machine.is_object() {
            self.notes.extend(merge::machines(&mut base, machine));
        }
        Ok(base)
    }

    /// The checked scenario.
    pub fn scenario(&self) -> Result<Scenario> {
        Ok(Scenario { settings: self.settings(), ..self.section("")? })
    }

    /// The value under a dotted `key`, checked as a `T`. An empty key is the whole scenario.
    pub fn section<T: DeserializeOwned>(&self, key: &str) -> Result<T> {
        checked(self.stated(key).unwrap_or(&Value::Null), key).map_err(|error| self.locate(error))
    }

    /// The text of the file or preset that wins over the others, with its comments.
    pub fn text(&self) -> &str {
        self.sources.first().map_or("", |source| &source.text)
    }

    /// What the scenario, or a machine under it, states for a dotted key.
    pub fn stated(&self, key: &str) -> Option<&Value> {
        if key.is_empty() {
            Some(&self.value)
        } else {
            self.value.pointer(&format!("/{}", key.replace('.', "/")))
        }
    }
}

/// `value`, which stands under the dotted `key`, as a `T`.
pub(crate) fn checked<T: DeserializeOwned>(value: &Value, key: &str) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string().replace('[', ".").replace(']', "");
        let parts = key.split('.').chain(path.split('.')).filter(|part| !part.is_empty() && *part != "?");
        Error::key(parts.collect::<Vec<_>>().join("."), faults::reword(&error.into_inner().to_string()))
    })
}

/// A value as YAML, with every default spelt out and no key that has no value.
pub fn to_yaml(value: &impl serde::Serialize) -> String {
    let mut value = json!(value);
    merge::drop_nulls(&mut value);
    serde_yaml::to_string(&value).unwrap_or_default()
}
