//! `hopsim guidelines`.

pub mod study;

use std::path::PathBuf;

use hopsim_sim::Result;
use hopsim_validation::guidelines::{Options, check_measured, check_simulated};
use hopsim_views::study::GuidelinesView;

use self::study::Study;
use crate::output::Outputs;
use crate::progress::Monitor;

/// Check the performance guidelines of collectives, on a machine or on measurements
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopsim guidelines --machine angara-desmos --ranks 16,32 --plot guidelines.svg
  hopsim guidelines reprompi-*.txt")]
pub struct Args {
    /// Output of ReproMPI, to check in place of a machine
    #[arg(value_name = "FILE", conflicts_with_all = ["element", "repetitions", "model", "ranks_per_node", "seed", "set"])]
    measurements: Vec<PathBuf>,
    /// A preset's name or a machine file
    #[arg(long, required_unless_present = "measurements", conflicts_with = "measurements")]
    machine: Option<String>,
    #[command(flatten)]
    study: Study,
    /// By how much a collective may lose [default: 5%; none for measurements that the rank-sum test judges]
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    tolerance: Option<f64>,
    #[command(flatten, next_help_heading = "Output")]
    outputs: Outputs,
    /// List every violation, and not only the mock-up that wins at each size
    #[arg(long)]
    all: bool,
}

fn share(text: &str) -> Result<f64, String> {
    let number = text.trim().strip_suffix('%').or((text == "0").then_some(text));
    let number = number.and_then(|number| number.trim().parse().ok());
    let percent = number.filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or_else(|| "write a percentage such as 5%".to_owned())
}

pub fn run(args: Args) -> Result<()> {
    let Args { measurements, machine, study, tolerance, outputs, all } = args;
    let options = Options { cases: study.cases(machine.clone()), tolerance };
    let guidelines = if let Some(machine) = machine {
        let builder = study.overrides.on_machine(&machine)?;
        outputs.check(&builder.merge()?.inputs, &[])?;
        check_simulated(&builder, &options, &Monitor::new(study.time_limit))?
    } else {
        outputs.check(&measurements, &[])?;
        check_measured(&measurements, &options, &Monitor::new(None))?
    };
    outputs.show(&GuidelinesView { guidelines: &guidelines, all })
}
