//! Completes a table with what its benchmark does not print: where its ranks ran, and with what buffers.

use std::path::Path;

use hopsim_sim::collective::Kind;
use hopsim_sim::program::Buffer;
use hopsim_sim::{Error, Result};
use hopsim_workloads::benchmark::Name;

use super::{Line, Table};
use crate::measurement::{Experiment, Role, Row};

/// What the user says about a file. Each counts only where the file itself is silent.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// The nodes of the job.
    pub nodes: Option<u32>,
    /// The ranks on each.
    pub ranks_per_node: Option<u32>,
    /// How ranks were dealt to nodes, which matters if only the first few took part.
    pub mapping: Option<Mapping>,
    /// Where the data lived.
    pub buffer: Option<Buffer>,
    /// What was run.
    pub benchmark: Option<Name>,
    /// The algorithm that the collectives were made to use.
    pub algorithm: Option<String>,
}

/// How a launcher deals ranks to nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mapping {
    /// It fills a node before it goes on to the next.
    Block,
    /// One to each node in turn.
    Cyclic,
}

/// The number that an `srun` line gives to one of the options `names`.
fn option(command: &str, names: &[&str]) -> Option<u32> {
    let words: Vec<_> = command.split([' ', '\t', '=']).filter(|word| !word.is_empty()).collect();
    words.iter().enumerate().find_map(|(index, word)| {
        let rest = names.iter().find_map(|name| word.strip_prefix(name))?;
        if rest.is_empty() { words.get(index + 1)? } else { rest }.parse().ok()
    })
}

/// Whether an `srun` line starts a program whose name holds `program`.
pub(super) fn launches(command: &str, program: &str) -> bool {
    Line { number: 0, text: command }.after(program).is_some()
}

impl Table {
    /// The nodes that took part and the ranks on each; `None` if they held unequal numbers.
    fn layout(&self, hints: &Hints) -> Result<Option<(u32, u32)>, String> {
        let nodes = self.nodes.or(option(&self.command, &["--nodes", "-N"])).or(hints.nodes);
        let per_node = option(&self.command, &["--ntasks-per-node"]).or(hints.ranks_per_node);
        let ask = |what: &str, flags: &str| {
            format!("the output does not say {what}; give {flags}, or name the file as FILE@NODESxRANKS")
        };
        if nodes == Some(0) || per_node == Some(0) {
            return Err("a job has at least one node with one rank; give 1 or more".to_owned());
        }
        let Some(ranks) = self.ranks.or(option(&self.command, &["--ntasks", "-n"])) else {
            let missing = || ask("how many nodes and ranks ran", "--nodes and --ranks-per-node");
            return nodes.zip(per_node).map(Some).ok_or_else(missing);
        };
        let job = ranks.saturating_add(self.idle);
        let nodes = nodes.or(per_node.map(|per_node| job.div_ceil(per_node)));
        let nodes =
            nodes.ok_or_else(|| ask(&format!("on how many nodes its {job} ranks ran"), "--nodes"))?.min(job);
        if nodes == 0 || job % nodes != 0 {
            return Err(format!("its {job} ranks do not divide among {nodes} nodes; check --nodes"));
        }
        let used = match hints.mapping {
            _ if self.idle == 0 => nodes,
            Some(Mapping::Block) => ranks.div_ceil(job / nodes),
            None if nodes > 1 && nodes < job => {
                return Err(format!(
                    "{ranks} of {job} ranks took part, and the output does not say where they ran; give \
                     --mapping block if ranks fill a node before the next, or --mapping cyclic"
                ));
            }
            _ => nodes.min(ranks),
        };
        Ok((used > 0 && ranks % used == 0).then(|| (used, ranks / used)))
    }

    /// Adds its rows, and says why it has none or overrules a hint.
    pub(super) fn add_rows(self, path: &Path, hints: &Hints, rows: &mut Vec<Row>) -> Result<Option<String>> {
        if self.points.is_empty() {
            return Ok(Some(format!("the table on line {} has no rows", self.line)));
        }
        let fault = |problem: String| Error::line(path, self.line, problem);
        let ask = |what, flag| fault(format!("the output does not say {what}; give {flag}"));
        let benchmark = self.benchmark.or(hints.benchmark);
        let benchmark =
            benchmark.ok_or_else(|| ask("which collective ran", "--benchmark, such as allreduce"))?;
        let buffer = self.buffer.or(hints.buffer);
        let buffer =
            buffer.ok_or_else(|| ask("where its buffers lived", "--buffer host or --buffer device"))?;
        let Some((nodes, ranks_per_node)) = self.layout(hints).map_err(fault)? else {
            return Ok(Some(format!(
                "the table on line {} is left out: its nodes held unequal numbers of ranks",
                self.line
            )));
        };
        let mut experiment = Experiment::new(benchmark, nodes, ranks_per_node);
        (experiment.buffer, experiment.timing, experiment.window) = (buffer, self.timing, self.window);
        if experiment.is_collective() {
            experiment.algorithm = hints.algorithm.clone().unwrap_or_else(|| "default".to_owned());
        }
        let ranks = u64::from(experiment.ranks());
        let size = |bytes: u64| match (benchmark, self.sizes_are_totals) {
            (Name::Collective(Kind::ReduceScatter | Kind::ReduceScatterBlock), Some(false)) => {
                bytes.saturating_mul(ranks)
            }
            (
                Name::Collective(Kind::Allgather | Kind::Alltoall | Kind::Gather | Kind::Scatter),
                Some(true),
            ) => bytes / ranks,
            _ => bytes,
        };
        // A figure that was printed as 0.00 says nothing.
        rows.extend(self.points.iter().filter(|point| point.value > 0.0).map(|point| Row {
            experiment: experiment.clone(),
            bytes: size(point.bytes),
            value: point.value,
            unit: self.unit.clone(),
            role: Role::Fit,
            place: format!("{}:{}", path.display(), point.line),
        }));
        // Flags are shared among files, so one that the file contradicts is no error.
        let job = u64::from(experiment.ranks()) + u64::from(self.idle);
        let said =
            hints.nodes.zip(hints.ranks_per_node).map(|(nodes, each)| u64::from(nodes) * u64::from(each));
        let is_overruled =
            said.is_some_and(|said| said != job) || hints.buffer.is_some_and(|said| said != buffer);
        Ok(is_overruled.then(|| {
            format!("read as {}, as the file says, and not as it was named or flagged", experiment.label())
        }))
    }
}
