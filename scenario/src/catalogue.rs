//! The preset machines, as `hopsim machines` gives them.

use hopsim_sim::{Error, Result, unknown_name};
use serde::Serialize;
use serde_json::Value;

use crate::{ScenarioBuilder, presets};

/// All presets.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Catalogue {
    pub machines: Vec<Preset>,
}

/// One preset. In JSON it is its name and description.
#[derive(Clone, Debug, Serialize)]
pub struct Preset {
    /// The name that a scenario's `machine` key takes.
    pub name: &'static str,
    /// One line that says what it is.
    pub description: String,
    /// Its keys, merged with those of any preset that it builds on.
    #[serde(skip)]
    pub keys: Value,
    /// Its file, with the comments that give each value's source.
    #[serde(skip)]
    pub yaml: &'static str,
}

/// Lists the presets.
pub fn list() -> Result<Catalogue> {
    Ok(Catalogue { machines: presets::names().map(preset).collect::<Result<_>>()? })
}

/// The preset called `name`, in any case.
pub fn preset(name: &str) -> Result<Preset> {
    let known = presets::names().find(|known| known.eq_ignore_ascii_case(name)).zip(presets::text(name));
    let (name, yaml) = known.ok_or_else(|| Error::input(unknown_name("machine", name, presets::names())))?;
    let keys = ScenarioBuilder::default().set("machine", name, name).merge()?.value["machine"].take();
    Ok(Preset { name, description: keys["description"].as_str().unwrap_or_default().to_owned(), keys, yaml })
}
