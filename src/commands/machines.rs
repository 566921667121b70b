//! `hopsim machines`.

use hopsim_scenario::{catalogue, versioned};
use hopsim_sim::Result;

use crate::output::{print, print_json};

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

pub fn run(args: Args) -> Result<()> {
    match (args.name, args.json) {
        (Some(name), true) => print_json(&versioned(catalogue::preset(&name)?.keys)),
        (Some(name), false) => print(catalogue::preset(&name)?.yaml),
        (None, true) => print_json(&versioned(catalogue::list()?)),
        (None, false) => print(&hopsim_views::machines::text(&catalogue::list()?)),
    }
}
