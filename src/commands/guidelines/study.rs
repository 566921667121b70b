//! The flags that `guidelines` and `tune` share.

use hopsim_sim::Time;
use hopsim_sim::collective::Kind;
use hopsim_validation::study::Cases;
use hopsim_workloads::benchmark::Sizes;
use hopsim_workloads::collectives::collective_named;

use crate::flags::Overrides;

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
        let Study { ref ranks, ref collective, element, repetitions, .. } = *self;
        let size = self.size.iter().flat_map(|sizes| &sizes.0).map(|size| size.0).collect();
        Cases {
            machine_name,
            ranks: ranks.clone(),
            collective: collective.clone(),
            size,
            element,
            repetitions,
        }
    }
}
