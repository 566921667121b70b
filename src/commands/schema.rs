//! `hopsim schema`.

use hopsim_sim::Result;

use crate::output::{print, print_json};

/// Print the JSON Schema of scenario files, with which editors complete and check them
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopsim schema > hopsim.schema.json")]
pub struct Args {
    /// Print every key with its unit and default as Markdown instead
    #[arg(long)]
    markdown: bool,
}

pub fn run(args: Args) -> Result<()> {
    if args.markdown {
        print(&hopsim_views::schema::markdown())
    } else {
        print_json(&hopsim_scenario::json_schema())
    }
}
