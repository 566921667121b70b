//! The flags with which every command changes a scenario.

use hopsim_scenario::Draft;
use hopsim_sim::Result;
use serde_json::Value;

/// Flags beat the file, and `--set` beats the other flags.
#[derive(clap::Args)]
pub struct Overrides {
    /// The network model: analytic, flow or packet [default: flow; packet for traffic]
    #[arg(long)]
    pub model: Option<String>,
    /// Let rates be approximate for speed, by up to 0.1; try 0.01 [default: exact]
    #[arg(long, value_name = "SHARE")]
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

/// Overrides `key` if the flag called `name` was given.
pub fn flag(draft: &mut Draft, name: &str, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        draft.set(key, value, name);
    }
}

impl Overrides {
    /// Applies them. Call it after the command's own flags.
    pub fn apply(&self, draft: &mut Draft) -> Result<()> {
        flag(draft, "--model", "model", self.model.as_deref().map(str::to_lowercase));
        flag(draft, "--ranks-per-node", "ranks_per_node", self.ranks_per_node);
        flag(draft, "--rate-tolerance", "rate_tolerance", self.rate_tolerance);
        flag(draft, "--seed", "seed", self.seed);
        self.set.iter().try_for_each(|assignment| draft.assign(assignment).map(drop))
    }

    /// A scenario of only a machine, by its name or file, with these overrides.
    pub fn on_machine(&self, machine: &str) -> Result<Draft> {
        let mut draft = Draft::default();
        self.apply(draft.set("machine", machine, "--machine"))?;
        Ok(draft)
    }
}
