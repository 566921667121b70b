//! One table of a benchmark's output, and how it becomes rows.

use std::path::Path;

use hopsim_sim::collective::Kind;
use hopsim_sim::program::Buffer;
use hopsim_sim::{Place, Size};
use hopsim_workloads::benchmark::{Name, Timing};

use super::command::Command;
use super::hints::{HintTracker, StatedDetails};
use super::launcher::Job;
use super::layout::Layout;
use super::{CUT, LineError, Parsed};
use crate::measurement::{Experiment, Role, Row, Unit};

/// Why rows with managed or shared GPU memory are `context`.
pub const MANAGED: &str = "managed memory, which moves between host and GPU by pages, is not modelled";

/// The note on a table whose ranks were placed in a way that a row cannot describe.
pub const UNEVEN: &str = "this table is left out: its ranks lay on their nodes neither in blocks nor in turn";

const STRAY: &str =
    "this line is taken for other output: its size or its decimals do not go with the rows above";

/// One figure of a table.
pub struct Point {
    pub line: u64,
    pub bytes: u64,
    pub value: f64,
    /// The size of its datatype, if the output says it.
    pub element: Option<Size>,
}

/// What a benchmark and its command line say about one table. A field that they do not give is `None`.
#[derive(Default)]
pub struct Table {
    pub line: u64,
    pub benchmark: Option<Name>,
    pub job: Job,
    /// The ranks that took part.
    pub ranks: Option<u32>,
    /// Further ranks of the job, which took no part.
    pub idle: u32,
    /// The job's numbers of the ranks that took part, unless they are its first ones in order.
    pub order: Vec<u32>,
    /// Where the ranks ran, if the output names their hosts.
    pub hosts: Option<Layout>,
    /// The nodes and ranks of the whole job, if `hosts` are those of one of its several groups.
    pub all_groups: Option<(u32, u32)>,
    pub stated: StatedDetails,
    /// Whether the buffer or the window has no usual value, so that the user must give it if the file does not.
    pub needs_buffer: bool,
    pub needs_window: bool,
    pub timing: Timing,
    /// The unit of its figures, if that is not the usual one of its benchmark.
    pub unit: Option<Unit>,
    /// Whether a printed size covers the blocks of all ranks (true) or one block (false). `None` if it means
    /// what a row's size does.
    pub sizes_are_totals: Option<bool>,
    /// Why hopsim cannot run quite what was measured, which makes the rows `context`.
    pub unmodelled: Option<&'static str>,
    pub points: Vec<Point>,
    /// The lines of the rows that the benchmark gave up, or whose data arrived wrong.
    pub failed: Vec<u64>,
    /// The lines of the rows that are cut short.
    pub cut: Vec<u64>,
    /// The first line that has the columns of a row, but is taken for other output.
    pub stray: Option<u64>,
}

/// The bytes in a datatype of MPI or NCCL, such as `MPI_CHAR` or `bfloat16`.
pub fn size_of_type(name: &str) -> Option<Size> {
    let name = name.trim_end_matches('.').to_lowercase();
    Some(Size(match name.trim_start_matches("mpi_").trim_start_matches("mpix_c_") {
        "byte" | "char" | "signed_char" | "unsigned_char" | "int8" | "uint8" | "f8e4m3" | "f8e5m2" => 1,
        "short" | "half" | "float16" | "bfloat16" | "bf16" => 2,
        "int" | "float" | "int32" | "uint32" => 4,
        "double" | "long_long" | "int64" | "uint64" => 8,
        _ => return None,
    }))
}

impl Table {
    /// An empty table of `benchmark`, which `command` started.
    pub fn new(line: u64, benchmark: Option<Name>, command: &Command) -> Table {
        let forced = if let Some(Name::Collective(kind)) = benchmark { command.forced(kind) } else { None };
        let (algorithm, segment) = forced.map_or((None, None), |(name, bytes)| (Some(name), bytes.map(Size)));
        let stated = StatedDetails { buffer: Some(Buffer::Host), algorithm, segment, window: None };
        Table { line, benchmark, job: command.job, stated, ..Table::default() }
    }

    /// How its rows were made; `None` if a row cannot describe where its ranks ran.
    fn experiment(&self, tracker: &mut HintTracker) -> Result<Option<Experiment>, String> {
        let ask = |what, hint| format!("the output does not say {what}; give {hint}");
        let hints = tracker.hints;
        let benchmark = tracker.resolve("benchmark", self.line, self.benchmark, hints.benchmark);
        let benchmark =
            benchmark.ok_or_else(|| ask("which collective ran", "`benchmark=`, such as allreduce"))?;
        if self.needs_buffer && self.stated.buffer.or(hints.buffer).is_none() {
            return Err(ask("where its buffers lived", "`buffer=host` or `buffer=device`"));
        }
        if self.needs_window && self.stated.window.or(hints.window).is_none() {
            return Err(ask("how many messages were in flight", "`window=`, such as 64"));
        }
        // A copy uses one GPU, whatever job it was a part of.
        let alone = Layout::of([0].into_iter());
        let Some(layout) = (if benchmark.is_copy() { alone } else { self.layout(tracker)? }) else {
            return Ok(None);
        };
        let mut experiment = Experiment {
            timing: self.timing,
            mapping: layout.mapping,
            ..Experiment::new(benchmark, layout.nodes, layout.ranks_per_node).with_ranks(layout.ranks)
        };
        if experiment.is_collective() {
            experiment.algorithm = "default".to_owned();
        }
        tracker.complete(&mut experiment, self.stated.clone(), self.line);
        Ok(Some(experiment))
    }

    /// The size of a row, for one that the table prints as `bytes`. Benchmarks round down to whole elements.
    fn size(&self, experiment: &Experiment, bytes: u64) -> u64 {
        use Kind::*;
        let Name::Collective(kind) = experiment.benchmark else { return bytes };
        let (ranks, element) = (u64::from(experiment.ranks()), experiment.element.map_or(1, |size| size.0));
        let whole = |step: u64| bytes - bytes % step.max(1);
        match (kind, self.sizes_are_totals) {
            (ReduceScatter | ReduceScatterBlock, Some(false)) => whole(element).saturating_mul(ranks),
            (ReduceScatterBlock, _) => whole(element.saturating_mul(ranks)),
            (Allgather | Alltoall | Gather | Scatter, Some(true)) => bytes / ranks,
            _ => whole(element),
        }
    }

    /// Adds its rows, and notes on those that are left out or not scored.
    pub fn add_to(
        self,
        parsed: &mut Parsed,
        path: &Path,
        tracker: &mut HintTracker,
    ) -> Result<(), LineError> {
        if let [first, more @ ..] = &self.failed[..] {
            let rows = match more.len() {
                0 => "this row is".to_owned(),
                count => format!("this row and {count} more of its table are"),
            };
            let note = format!("{rows} left out: the benchmark failed there, or gave wrong data");
            parsed.note(path, *first, &note);
        }
        self.cut.iter().for_each(|&line| parsed.note(path, line, CUT));
        self.stray.into_iter().for_each(|line| parsed.note(path, line, STRAY));
        if self.points.is_empty() {
            parsed.note(path, self.line, "this table has no rows");
            return Ok(());
        }
        let Some(experiment) = self.experiment(tracker).map_err(|problem| (self.line, problem))? else {
            parsed.note(path, self.line, UNEVEN);
            return Ok(());
        };
        if let Some(reason) = self.unmodelled {
            parsed.note(path, self.line, &format!("these rows count as `context`: {reason}"));
        }
        // A figure that was printed as 0.00 says nothing.
        for &Point { line, bytes: printed, value, element } in
            self.points.iter().filter(|row| row.value > 0.0)
        {
            let stated = element.filter(|_| experiment.benchmark.has_elements());
            let element = tracker.element(experiment.benchmark, stated, line);
            let experiment = Experiment { element, ..experiment.clone() };
            let bytes = self.size(&experiment, printed);
            if bytes == 0 && printed > 0 {
                let note = format!(
                    "this row counts as `context`: its {printed} B round down to no whole element for a rank, so the call was empty"
                );
                parsed.note(path, line, &note);
            }
            let unit = self.unit.clone().unwrap_or_else(|| Unit::of(experiment.benchmark));
            let role = if self.unmodelled.is_some() { Role::Context } else { Role::Fit };
            let place = Place::Line(path.to_owned(), line);
            parsed.rows.push(Row { experiment, bytes, value, unit, role, place }.context_if_empty());
        }
        Ok(())
    }
}
