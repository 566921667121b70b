//! The measurement files of `validate` and `calibrate`, and the flags that complete them.

use std::path::{Path, PathBuf};

use hopsim_sim::Result;
use hopsim_sim::program::Buffer;
use hopsim_validation::measurement::Row;
use hopsim_validation::readers::{self, Hints, Mapping, choice};
use hopsim_workloads::benchmark::Name;

use crate::output::warn;

/// `--ranks-per-node` belongs here too, and comes with the overrides.
#[derive(clap::Args)]
#[command(next_help_heading = "Where a file does not say")]
pub struct Files {
    /// Output of OSU, IMB, NetPIPE, ReproMPI, nccl-tests or bandwidthTest, or CSV.
    /// FILE@2x16 says that it ran on 2 nodes with 16 ranks on each
    #[arg(value_name = "FILE", help_heading = "Arguments", requires = "machine")]
    files: Vec<PathBuf>,
    /// The nodes that the job had
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// How ranks were dealt to nodes, if only the first few took part: block or cyclic
    #[arg(long, value_parser = choice::<Mapping>)]
    mapping: Option<Mapping>,
    /// Where the buffers of a GPU build of OSU lived: host or device
    #[arg(long, value_parser = choice::<Buffer>)]
    buffer: Option<Buffer>,
    /// The collective in an older log of nccl-tests
    #[arg(long, value_name = "NAME")]
    benchmark: Option<Name>,
    /// The algorithm that the collectives were made to use [default: the library's choice]
    #[arg(long)]
    algorithm: Option<String>,
}

/// A name such as `bw.out@2x16` as its file, nodes and ranks per node.
fn split(name: &Path) -> (PathBuf, Option<(u32, u32)>) {
    let with_layout = || {
        let (file, layout) = name.to_str().filter(|_| !name.exists())?.rsplit_once('@')?;
        let (nodes, per_node) = layout.split_once(['x', 'X'])?;
        Some((file.into(), Some((nodes.parse().ok()?, per_node.parse().ok()?))))
    };
    with_layout().unwrap_or((name.to_owned(), None))
}

impl Files {
    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(|name| split(name).0).collect()
    }

    /// The rows of all files, in order.
    pub fn read(&self, ranks_per_node: Option<u32>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for (path, layout) in self.files.iter().map(|name| split(name)) {
            let (nodes, ranks_per_node) =
                layout.map_or((self.nodes, ranks_per_node), |(a, b)| (Some(a), Some(b)));
            let Files { mapping, buffer, benchmark, .. } = *self;
            let hints = Hints {
                nodes,
                ranks_per_node,
                mapping,
                buffer,
                benchmark,
                algorithm: self.algorithm.clone(),
            };
            let reading = readers::read(&path, &hints)?;
            reading.notes.iter().for_each(|note| warn(note));
            rows.extend(reading.rows);
        }
        let is_used = |name: &&String| rows.iter().any(|row| row.experiment.algorithm == **name);
        if let Some(name) = self.algorithm.as_ref().filter(|name| !is_used(name)) {
            warn(&format!("--algorithm {name} applies to no row"));
        }
        Ok(rows)
    }
}
