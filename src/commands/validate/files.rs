//! The measurement files of `validate` and `calibrate`, and the flags that complete them.

use std::path::PathBuf;

use hopsim_sim::Size;
use hopsim_sim::program::Buffer;
use hopsim_validation::Hints;
use hopsim_validation::measurement::Mapping;
use hopsim_validation::readers::{parse_choice, split_name};
use hopsim_workloads::benchmark::Name;

/// `--ranks-per-node` belongs here too, and comes with the overrides.
#[derive(clap::Args)]
#[command(next_help_heading = "Where a file does not say")]
pub struct Files {
    /// Output of OSU, IMB, NetPIPE, ReproMPI, nccl-tests or bandwidthTest, or CSV.
    /// FILE@2x16 says that it ran on 2 nodes with 16 ranks on each; a mapping, buffer or benchmark may
    /// follow, as in FILE@2x16,device
    #[arg(value_name = "FILE", help_heading = "Arguments", requires = "machine")]
    pub files: Vec<PathBuf>,
    /// The nodes that the job had
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// How ranks were dealt to nodes: block or cyclic
    #[arg(long, value_parser = parse_choice::<Mapping>)]
    mapping: Option<Mapping>,
    /// Where the buffers lived: host, device or staged; for the copies, pinned or pageable
    #[arg(long, value_parser = parse_choice::<Buffer>)]
    buffer: Option<Buffer>,
    /// What was run, such as the collective in an older log of nccl-tests
    #[arg(long, value_name = "NAME")]
    benchmark: Option<Name>,
    /// The algorithm that the collectives were made to use [default: the library's choice]
    #[arg(long)]
    algorithm: Option<String>,
    /// The segment size of that algorithm [default: unsegmented]
    #[arg(long, value_name = "SIZE")]
    segment: Option<Size>,
    /// The size of an element of the reductions and broadcasts [default: 4B]
    #[arg(long, value_name = "SIZE")]
    element: Option<Size>,
    /// Messages in flight in the bandwidth tests [default: 64]
    #[arg(long, value_name = "N")]
    window: Option<u32>,
}

impl Files {
    /// The files that are read: these, and the `others`.
    pub fn inputs(&self, others: Vec<PathBuf>) -> Vec<PathBuf> {
        self.files.iter().map(|name| split_name(name).0).chain(others).collect()
    }

    /// What the flags say of all files.
    pub fn hints(&self) -> Hints {
        let Files { nodes, mapping, buffer, benchmark, segment, element, window, .. } = *self;
        let algorithm = self.algorithm.clone();
        Hints { nodes, ranks_per_node: None, mapping, buffer, benchmark, algorithm, segment, element, window }
    }
}
