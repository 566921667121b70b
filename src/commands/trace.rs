//! `hopsim trace`: what a trace holds, its conversion, and recording one.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use hopsim_scenario::trace::{self, Dialect, Options};
use hopsim_sim::Result;
use hopsim_views::View;

use crate::output::{Outputs, check_outputs, print, warn};
use crate::progress::busy;

/// Inspect, convert or record an MPI trace
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  hopsim trace info examples/traces/lammps-melt-4")]
pub enum Command {
    /// Count a trace's messages and collectives, and show their sizes and who talks to whom
    #[command(after_help = "Example:\n  hopsim trace info examples/traces/lammps-melt-4 --plot traffic.svg")]
    Info {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Write a trace in hopsim's own text format
    #[command(after_help = "Example:\n  hopsim trace convert examples/traces/lammps-melt-4 -o melt.hop")]
    Convert {
        #[command(flatten)]
        input: Input,
        /// The file to write; gzipped if its name ends in .gz
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Run an unmodified MPI program and record its trace
    #[command(after_help = "Example:\n  hopsim trace record -o melt -- mpirun -n 4 lmp -in in.melt")]
    Record {
        /// A new or empty folder that all nodes can reach
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// The launcher, the program and their arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
}

#[derive(clap::Args)]
pub struct Input {
    /// The trace's folder or main file: DUMPI, OTF2, SimGrid, GOAL or hopsim's own
    path: PathBuf,
    /// The syntax of a SimGrid trace: tagged (3.20 on) or untagged
    #[arg(long, value_parser = PossibleValuesParser::new(["tagged", "untagged"])
        .map(|name| if name == "tagged" { Dialect::Tagged } else { Dialect::Untagged }))]
    dialect: Option<Dialect>,
}

impl Input {
    fn options(self) -> Options {
        Options { path: self.path, dialect: self.dialect, ..Options::default() }
    }
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Info { input, outputs } => {
            outputs.check(std::slice::from_ref(&input.path), &[])?;
            outputs.show(&busy("reading the trace", || trace::info(&input.options()))?)
        }
        Command::Convert { input, output } => {
            check_outputs(&[&output], std::slice::from_ref(&input.path))?;
            let summary = busy("converting the trace", || trace::convert(&input.options(), &output))?;
            summary.warnings().iter().for_each(|warning| warn(warning));
            Ok(())
        }
        Command::Record { output, command } => {
            let summary = trace::record(&output, &command)?;
            Outputs::default().show(&summary)?;
            let skip = if summary.info.unmodelled.is_empty() { "" } else { " --skip-unmodelled" };
            print(&format!("Replay it with: hopsim run --machine summit --trace {output:?}{skip}\n"))
        }
    }
}
