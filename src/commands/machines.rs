//! `hopsim machines`.

use hopsim_scenario::{ScenarioBuilder, presets, versioned};
use hopsim_sim::{Error, Result, unknown_name};
use serde_json::{Value, json};

use crate::output::{print, print_json};
use hopsim_views::table::Rows;

/// List the preset machines, or print one as YAML
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopsim machines angara-desmos > my-machine.yaml")]
pub struct Args {
    /// The preset to print
    name: Option<String>,
    /// Print one JSON object and nothing else
    #[arg(long)]
    json: bool,
}

fn keys(name: &str) -> Result<Value> {
    Ok(ScenarioBuilder::default().set("machine", name, name).merge()?.value["machine"].take())
}

pub fn run(args: Args) -> Result<()> {
    if let Some(name) = &args.name {
        let text = presets::text(name)
            .ok_or_else(|| Error::input(unknown_name("machine", name, presets::names())))?;
        return if args.json { print_json(&versioned(keys(name)?)) } else { print(text) };
    }
    let described = |name| Ok((name, keys(name)?["description"].as_str().unwrap_or_default().to_owned()));
    let machines = presets::names().map(described).collect::<Result<Vec<_>>>()?;
    if args.json {
        let machines: Vec<_> =
            machines.iter().map(|(name, text)| json!({"name": name, "description": text})).collect();
        return print_json(&versioned(json!({"machines": machines})));
    }
    print(&Rows::facts(machines).text())
}
