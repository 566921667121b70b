//! `hopsim guidelines`.

use std::path::PathBuf;

use hopsim_sim::collective::Kind;
use hopsim_sim::{Result, Time};
use hopsim_validation::guidelines::{Options, check_measured, check_simulated};
use hopsim_validation::study::Cases;
use hopsim_views::study::GuidelinesView;
use hopsim_workloads::benchmark::Sizes;
use hopsim_workloads::collectives::collective_named;

use crate::flags::Overrides;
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

/// The flags that `guidelines` and `tune` share.
#[derive(clap::Args)]
pub struct Study {
    /// The numbers of ranks, such as 16,64
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    ranks: Vec<u32>,
    /// Only these collectives, such as bcast,allreduce [default: all]
    #[arg(long, visible_alias = "collectives", value_name = "NAME,...", value_delimiter = ',', value_parser = collective_named)]
    collective: Vec<Kind>,
    /// Bytes per rank or block: a list such as 8,1KiB, or a range that doubles [default: from 1 to 1MiB]
    #[arg(long, visible_alias = "sizes", value_delimiter = ',')]
    size: Vec<Sizes>,
    /// The bytes in an element; sizes that it does not divide get smaller ones
    #[arg(long, value_name = "BYTES", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    element: u32,
    /// Runs of each case, with successive seeds, on a machine with noise
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(3..=10_000))]
    repetitions: u32,
    #[command(flatten)]
    pub overrides: Overrides,
    /// Stop as incomplete after this much real time, such as 60s
    #[arg(long, value_name = "TIME")]
    pub time_limit: Option<Time>,
}

impl Study {
    pub fn cases(&self, machine_name: Option<String>) -> Cases {
        let (ranks, collective) = (self.ranks.clone(), self.collective.clone());
        let size = self.size.iter().flat_map(|sizes| &sizes.0).map(|size| size.0).collect();
        Cases { machine_name, ranks, collective, size, element: self.element, repetitions: self.repetitions }
    }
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
