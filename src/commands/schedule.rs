//! `hopsim schedule`.

use hopsim_scenario::ScenarioBuilder;
use hopsim_scenario::schedule::{self, Kind, ScheduleOptions};
use hopsim_sim::{Result, Size};
use hopsim_workloads::collectives::collective_named;

use crate::flags::{self, Overrides};
use crate::output::Outputs;
use crate::progress::busy;

/// List the steps of a collective, rank by rank
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopsim schedule allreduce --ranks 6 --size 96 --algorithm rabenseifner
  hopsim schedule allgather --machine fugaku --ranks 64 --size 6KiB --algorithm torus --rank 0")]
pub struct Args {
    /// The collective, such as bcast or reduce-scatter
    #[arg(value_parser = collective_named)]
    collective: Kind,
    /// The number of ranks
    #[arg(long, value_name = "N")]
    ranks: u32,
    /// The vector, or the block of one rank or pair, in elements of 4 bytes
    #[arg(long, default_value = "1KiB")]
    size: Size,
    /// The algorithm [default: the library's choice]
    #[arg(long)]
    algorithm: Option<String>,
    /// Its segment size [default: the whole message]
    #[arg(long, value_name = "SIZE")]
    segment: Option<Size>,
    /// The root
    #[arg(long, value_name = "RANK", default_value_t = 0)]
    root: u32,
    /// List only these ranks
    #[arg(long, value_name = "RANK,...", value_delimiter = ',')]
    rank: Vec<u32>,
    /// A preset's name or a machine file, for its library and placement [default: one switch]
    #[arg(long)]
    machine: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten, next_help_heading = "Output")]
    outputs: Outputs,
}

pub fn run(args: Args) -> Result<()> {
    let mut builder = ScenarioBuilder::default();
    flags::set(&mut builder, "machine", args.machine.as_deref());
    if args.machine.is_none() {
        builder.set("machine.topology.star.nodes", args.ranks, "--ranks");
    }
    flags::set(&mut builder, "ranks", Some(args.ranks));
    args.overrides.apply(&mut builder)?;
    let merged = builder.merge()?;
    args.outputs.check(&merged.inputs, &[])?;
    let Args { collective, size, algorithm, segment, root, rank, outputs, .. } = args;
    let options = ScheduleOptions { algorithm, segment, root, rank };
    let list = || merged.with_scenario(|scenario| schedule::list(scenario, collective, size, &options));
    outputs.show(&busy("listing the steps", list)?)
}
