//! The command line of hopsim.

mod commands;
mod flags;
mod output;
mod progress;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;

/// A discrete-event simulator of HPC interconnects.
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  hopsim run --machine angara-desmos --benchmark allreduce --size 64KiB"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    let Err(error) = Cli::parse().command.run() else { return ExitCode::SUCCESS };
    output::remark(&format!("error: {error}"));
    ExitCode::from(if error.kind().is_bad_input() { 2 } else { 1 })
}
