//! `hopsim tune`.

use std::path::PathBuf;

use hopsim_sim::Result;
use hopsim_validation::tune::tune;

use super::guidelines::Study;
use crate::output::{Outputs, write_file};
use crate::progress::Monitor;

/// Write the best algorithms as an Open MPI rules file
#[derive(clap::Args)]
#[command(after_help = "Example:
  hopsim tune --machine angara-desmos --ranks 16,32 -o desmos.rules --plot gains.svg")]
pub struct Args {
    /// A preset's name or a machine file
    #[arg(long)]
    machine: String,
    #[command(flatten)]
    study: Study,
    /// Write the rules to this file
    #[arg(short, long, value_name = "RULES", help_heading = "Output")]
    output: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Output")]
    outputs: Outputs,
}

pub fn run(args: Args) -> Result<()> {
    let Args { machine, study, output, outputs } = args;
    let builder = study.overrides.on_machine(&machine)?;
    outputs.check(&builder.merge()?.inputs, &[&output])?;
    let tuning = tune(&builder, &study.cases(Some(machine)), &Monitor::new(study.time_limit))?;
    let Some(path) = output else {
        return outputs.show_with_footer(&tuning, "Write the rules with -o FILE.");
    };
    write_file(&path, |out| out.write_all(tuning.rules_file().as_bytes()))?;
    let path = path.display();
    let usage = format!(
        "Use them with\n  hopsim run --set machine.collectives.rules={path} ...\n  \
         mpirun --mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_dynamic_rules_filename {path} ..."
    );
    outputs.show_with_footer(&tuning, &usage)
}
