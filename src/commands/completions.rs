//! `hopsim completions`.

use clap::CommandFactory;
use hopsim_sim::Result;

use crate::output::print;

/// Print the completions for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(hopsim completions bash)")]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::Command::command(), "hopsim", &mut script);
    print(&String::from_utf8_lossy(&script))
}
