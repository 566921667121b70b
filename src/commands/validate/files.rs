//! The measurement files of `validate` and `calibrate`, and the flags that complete them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hopsim_scenario::{Merged, Scenario};
use hopsim_sim::program::Buffer;
use hopsim_sim::{Error, Result, Size};
use hopsim_validation::measurement::Row;
use hopsim_validation::readers::{self, Hints, Mapping, choice};
use hopsim_workloads::benchmark::Name;

use crate::output::warn;

/// The keys of a scenario that mean nothing where rows say what ran.
const UNUSED_KEYS: [&str; 6] = ["workload", "ranks", "jobs", "limits", "prices", "sweep"];

/// `--ranks-per-node` belongs here too, and comes with the overrides.
#[derive(clap::Args)]
#[command(next_help_heading = "Where a file does not say")]
pub struct Files {
    /// Output of OSU, IMB, NetPIPE, ReproMPI, nccl-tests or bandwidthTest, or CSV.
    /// FILE@2x16 says that it ran on 2 nodes with 16 ranks on each; a mapping, buffer or benchmark may
    /// follow, as in FILE@2x16,device
    #[arg(value_name = "FILE", help_heading = "Arguments", requires = "machine")]
    files: Vec<PathBuf>,
    /// The nodes that the job had
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// How ranks were dealt to nodes: block or cyclic
    #[arg(long, value_parser = choice::<Mapping>)]
    mapping: Option<Mapping>,
    /// Where the buffers lived: host, device or staged; for the copies, pinned or pageable
    #[arg(long, value_parser = choice::<Buffer>)]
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

/// A name such as `bw.out@2x16,device` as its file and what it says of that.
fn split(name: &Path) -> (PathBuf, Hints) {
    let with_hints = || {
        let (file, words) = name.to_str().filter(|_| !name.exists())?.rsplit_once('@')?;
        let mut hints = Hints::default();
        for word in words.split(',') {
            let layout = word.split_once(['x', 'X']);
            if let Some((Ok(nodes), Ok(each))) = layout.map(|(nodes, each)| (nodes.parse(), each.parse())) {
                (hints.nodes, hints.ranks_per_node) = (Some(nodes), Some(each));
            } else if let Ok(mapping) = choice(word) {
                hints.mapping = Some(mapping);
            } else if let Ok(buffer) = choice(word) {
                hints.buffer = Some(buffer);
            } else {
                hints.benchmark = Some(word.parse().ok()?);
            }
        }
        Some((file.into(), hints))
    };
    with_hints().unwrap_or((name.to_owned(), Hints::default()))
}

impl Files {
    pub fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(|name| split(name).0).collect()
    }

    /// What the flags say of all files. `--set` may give the buffer and the ranks on each node too.
    pub fn hints(&self, merged: &Merged, scenario: &Scenario) -> Result<Hints> {
        let is_set = |key: &str| merged.value.get(key).is_some();
        if let Some(key) = UNUSED_KEYS.into_iter().find(|key| is_set(key)) {
            return Err(Error::input(format!(
                "`{key}` has no effect here, since each row says what ran; leave it out"
            )));
        }
        let Files { nodes, mapping, benchmark, segment, element, window, .. } = *self;
        Ok(Hints {
            nodes,
            ranks_per_node: is_set("ranks_per_node").then_some(scenario.ranks_per_node),
            job_is_shared: false,
            mapping,
            buffer: scenario.buffer.or(self.buffer),
            benchmark,
            algorithm: self.algorithm.clone(),
            segment,
            element,
            window,
        })
    }

    /// The rows of all files, in order. What a file's name says beats the `shared` hints.
    pub fn read(&self, shared: &Hints) -> Result<Vec<Row>> {
        let files: Vec<_> = self.files.iter().map(|name| split(name)).collect();
        let sharing_the_job = files.iter().filter(|(_, own)| own.nodes.is_none()).count();
        let (mut rows, mut applied) = (Vec::new(), BTreeSet::new());
        for (path, own) in &files {
            let hints = Hints {
                nodes: own.nodes.or(shared.nodes),
                ranks_per_node: own.ranks_per_node.or(shared.ranks_per_node),
                job_is_shared: own.nodes.is_none() && sharing_the_job > 1,
                mapping: own.mapping.or(shared.mapping),
                buffer: own.buffer.or(shared.buffer),
                benchmark: own.benchmark.or(shared.benchmark),
                ..shared.clone()
            };
            let mut reading = readers::read(path, &hints)?;
            reading.notes.iter().for_each(|note| warn(note));
            for (flag, value) in own.given().into_iter().filter(|(flag, _)| !reading.applied.remove(flag)) {
                warn(&format!("{}: the {flag} {value} in its name applies to no row", path.display()));
            }
            applied.extend(reading.applied);
            rows.extend(reading.rows);
        }
        for (flag, value) in shared.given().into_iter().filter(|(flag, _)| !applied.contains(flag)) {
            warn(&format!("--{flag} {value} applies to no row"));
        }
        Ok(rows)
    }
}
