//! The flags with which every command changes a scenario.

use hopsim_scenario::ScenarioBuilder;
use hopsim_sim::Result;
use serde_json::Value;

use hopsim_views::table::cell;

/// Flags beat the file, and `--set` beats the other flags.
#[derive(clap::Args)]
pub struct Overrides {
    /// The network model: analytic, flow or packet [default: flow; packet for traffic]
    #[arg(long)]
    pub model: Option<String>,
    /// Let rates be approximate for speed, by up to 0.1; try 0.01 [default: exact]
    #[arg(long, value_name = "SHARE", value_parser = finite)]
    pub rate_tolerance: Option<f64>,
    /// Ranks on each node [default: 1]
    #[arg(long, value_name = "N")]
    pub ranks_per_node: Option<u32>,
    /// What every random choice is drawn from [default: 1]
    #[arg(long)]
    pub seed: Option<u64>,
    /// Override any key, as in machine.link.latency=200ns; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

/// A scenario cannot hold `nan` or `inf`, and would take them for a key that is left out.
fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("write a number such as 0.01")
}

/// Overrides `key` if the flag called `name` was given.
pub fn flag(draft: &mut ScenarioBuilder, name: &str, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        draft.set(key, value, name);
    }
}

impl Overrides {
    /// Each flag that was given, but `--set`, with its key and value.
    fn flags(&self) -> impl Iterator<Item = (&'static str, &'static str, Value)> {
        // Without `..`, so that a new flag cannot be left out.
        let Overrides { model, rate_tolerance, ranks_per_node, seed, set: _ } = self;
        let flags = [
            ("--model", "model", model.as_deref().map(|name| name.to_lowercase().into())),
            ("--ranks-per-node", "ranks_per_node", ranks_per_node.map(Value::from)),
            ("--rate-tolerance", "rate_tolerance", rate_tolerance.map(Value::from)),
            ("--seed", "seed", seed.map(Value::from)),
        ];
        flags.into_iter().filter_map(|(name, key, value)| Some((name, key, value?)))
    }

    /// Applies them. Call it after the command's own flags.
    pub fn apply(&self, draft: &mut ScenarioBuilder) -> Result<()> {
        self.flags().for_each(|(name, key, value)| _ = draft.set(key, value, name));
        self.set.iter().try_for_each(|assignment| draft.assign(assignment).map(drop))
    }

    /// The arguments that give another process the same overrides.
    pub fn arguments(&self) -> impl Iterator<Item = String> {
        let flags = self.flags().map(|(name, _, value)| format!("{name}={}", cell(&value)));
        flags.chain(self.set.iter().map(|assignment| format!("--set={assignment}")))
    }

    /// A scenario of only a machine, by its name or file, with these overrides.
    pub fn on_machine(&self, machine: &str) -> Result<ScenarioBuilder> {
        let mut draft = ScenarioBuilder::default();
        self.apply(draft.set("machine", machine, "--machine"))?;
        Ok(draft)
    }
}
