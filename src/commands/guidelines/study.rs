//! What `guidelines` and `tune` share: a machine at several rank counts, and the sizes to time there.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Mutex;

use hopsim_plots::{Axis, Figure, HeatMap, Panels, Report, Unit};
use hopsim_scenario::{Platform, Scenario};
use hopsim_sim::collective::Kind;
use hopsim_sim::network::Model;
use hopsim_sim::{Error, Result, Size, Time, unknown_name};
use hopsim_validation::guidelines::Stopwatch;
use hopsim_workloads::benchmark::Sizes;
use hopsim_workloads::collectives::{Library, collective_named};
use serde::Serialize;
use serde_json::json;

use crate::flags::Overrides;
use crate::output::{Outputs, VERSION, note, warn};
use crate::progress::Monitor;
use hopsim_views::table::{Rows, cell};

/// From this many ranks on, tuning every collective takes minutes.
const MANY_RANKS: u32 = 256;

#[derive(clap::Args)]
pub struct Study {
    /// The numbers of ranks, such as 16,64
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    pub ranks: Vec<u32>,
    /// Only these collectives, such as bcast,allreduce [default: all]
    #[arg(long, visible_alias = "collectives", value_name = "NAME,...", value_delimiter = ',', value_parser = collective_named)]
    pub collective: Vec<Kind>,
    /// Bytes per rank or block: a list such as 8,1KiB, or a range that doubles [default: from 1 to 1MiB]
    #[arg(long, visible_alias = "sizes", value_delimiter = ',')]
    pub size: Vec<Sizes>,
    /// The bytes in an element; sizes that it does not divide get smaller ones
    #[arg(long, value_name = "BYTES", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..))]
    element: u32,
    /// Runs of each case, with successive seeds, on a machine with noise
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(3..=10_000))]
    repetitions: u32,
    #[command(flatten)]
    overrides: Overrides,
    /// Stop as incomplete after this much real time, such as 60s
    #[arg(long, value_name = "TIME")]
    time_limit: Option<Time>,
}

/// What was simulated.
#[derive(Serialize)]
pub struct Setting {
    pub machine: String,
    pub model: Model,
    pub library: String,
    pub element_bytes: u32,
    /// The runs of each case.
    pub repetitions: u32,
    /// What `run` would say of the machine.
    pub remarks: Vec<String>,
    #[serde(skip)]
    pub scenario: Scenario,
}

impl Setting {
    pub fn summary(&self) -> String {
        let Setting { machine, model, library, element_bytes, repetitions, .. } = self;
        let model = model.name();
        let runs = if *repetitions > 1 { format!(", median of {repetitions} runs") } else { String::new() };
        format!("{machine}, {model} model, {library}; elements of {element_bytes} bytes, slowest rank{runs}")
    }
}

impl Study {
    pub fn sizes(&self, default: impl IntoIterator<Item = u64>) -> BTreeSet<u64> {
        let sizes = self.size.iter().flat_map(|sizes| &sizes.0).map(|size| size.0);
        if self.size.is_empty() { default.into_iter().collect() } else { sizes.collect() }
    }

    /// The collectives asked for, which must be among `possible`.
    pub fn collectives(&self, possible: BTreeSet<Kind>, what: &str) -> Result<BTreeSet<Kind>> {
        match self.collective.iter().find(|kind| !possible.contains(kind)) {
            Some(kind) => {
                Err(Error::input(unknown_name(what, kind.name(), possible.iter().map(|kind| kind.name())))
                    .at("--collective"))
            }
            None if self.collective.is_empty() => Ok(possible),
            None => Ok(self.collective.iter().copied().collect()),
        }
    }

    /// Checks the outputs, then does `work` at each rank count and gathers its rows.
    pub fn run<Row>(
        &self,
        machine: &str,
        (outputs, other_output): (&Outputs, &Option<PathBuf>),
        mut work: impl FnMut(&Stopwatch, &Library) -> Result<Vec<Row>>,
    ) -> Result<(Setting, Vec<Row>)> {
        let merged = self.overrides.on_machine(machine)?.merge()?;
        let scenario = merged.scenario()?;
        outputs.check(&merged.inputs, &[other_output])?;
        let counts: BTreeSet<u32> =
            self.ranks.iter().copied().chain(scenario.ranks.filter(|_| self.ranks.is_empty())).collect();
        if counts.first().is_none_or(|fewest| *fewest < 2) {
            return Err(Error::input("a collective needs two ranks or more; give them, as in --ranks 16,64"));
        }
        let platforms = counts.iter().map(|ranks| Platform::new(&scenario, Some(*ranks)));
        let platforms = platforms.collect::<Result<Vec<_>>>().map_err(|error| merged.locate(error))?;
        let library = platforms[0].library().map_err(|error| merged.locate(error))?;
        if counts.last() >= Some(&MANY_RANKS) && self.collective.is_empty() {
            warn(
                "the work grows with the square of the ranks; --collective, --size and --model analytic shorten it",
            );
        }

        let (monitor, done) = (Monitor::new(self.time_limit), Mutex::new(0.0));
        let mut rows = Vec::new();
        let repetitions = if platforms[0].host.noise.is_on() { self.repetitions } else { 1 };
        for platform in &platforms {
            let advance = |share: f64| {
                if let Ok(mut done) = done.lock() {
                    *done += share / counts.len() as f64;
                    monitor.show(*done, || format!("{} ranks", platform.ranks()));
                }
            };
            let keep_going = |progress| monitor.check(progress);
            let (seed, element) = (scenario.seed, self.element);
            let stopwatch = Stopwatch {
                platform,
                seed,
                element,
                repetitions,
                keep_going: &keep_going,
                advance: &advance,
            };
            rows.extend(work(&stopwatch, &library).map_err(|error| merged.locate(error))?);
        }
        drop(monitor);
        let remarks = scenario.remarks(&platforms, &library.unused_keys());
        remarks.iter().for_each(|remark| note(remark));
        let (machine, model, library) = (machine.to_owned(), platforms[0].model, library.name());
        Ok((
            Setting { machine, model, library, element_bytes: self.element, repetitions, remarks, scenario },
            rows,
        ))
    }
}

/// A report that records the machine, if there is one.
pub fn report(title: &str, answer: &str, setting: Option<&Setting>) -> Report {
    let report = Report::new(title, answer, VERSION);
    let Some(Setting { scenario, remarks, .. }) = setting else { return report };
    let report = remarks.iter().fold(report, |report, remark| report.note(remark));
    report.seed(scenario.seed).configuration(&hopsim_scenario::to_yaml(scenario))
}

/// One size, or the first and last of several.
pub fn size_range(first: u64, last: u64) -> String {
    if first == last { Size(first).to_string() } else { format!("{}..{}", Size(first), Size(last)) }
}

/// A ratio of two times.
pub fn times(ratio: f64) -> String {
    format!("{ratio:.2}x")
}

/// One ratio of a heat map. It is written in its cell if it `stands_out`.
pub struct Cell {
    pub row: String,
    pub bytes: u64,
    pub ratio: f64,
    pub stands_out: bool,
}

/// Ratios by size, with the rows in the order of their first cells; nothing if there are none.
pub fn heat_map(title: String, ratio: &str, cells: impl Iterator<Item = Cell>) -> Option<Figure> {
    /// A mock-up that loses by far would otherwise bleach every violation.
    const LOWEST: f64 = 0.25;
    let cells: Vec<Cell> = cells.collect();
    let sizes = Vec::from_iter(cells.iter().map(|cell| cell.bytes).collect::<BTreeSet<_>>());
    let (mut rows, mut ratios, mut texts) = (Vec::<&str>::new(), Vec::new(), Vec::new());
    for cell in &cells {
        let row = rows.iter().position(|row| *row == cell.row).unwrap_or_else(|| {
            rows.push(&cell.row);
            ratios.push(vec![None; sizes.len()]);
            texts.push(vec![String::new(); sizes.len()]);
            rows.len() - 1
        });
        let column = sizes.partition_point(|bytes| *bytes < cell.bytes);
        ratios[row][column] = Some(cell.ratio.max(LOWEST));
        if cell.stands_out {
            texts[row][column] = format!("{:.*}", usize::from(cell.ratio < 9.95), cell.ratio);
        }
    }
    let columns = Axis::categories("Bytes per rank or block", sizes.iter().copied().map(Size));
    let map =
        HeatMap::new(title, columns, Axis::categories("", &rows), Axis::log(ratio, Unit::Ratio), ratios);
    (!rows.is_empty()).then(|| map.diverging(1.0).texts(texts).into())
}

/// Figures one below the other.
pub fn stacked(title: &str, figures: Vec<Figure>) -> Figure {
    match <[Figure; 1]>::try_from(figures) {
        Ok([figure]) => figure,
        Err(figures) => Panels::new(title, 1, figures).into(),
    }
}

/// Flat records as rows, with the names and values that they have in JSON.
pub fn records(records: &[impl Serialize]) -> Rows {
    let objects: Vec<_> = records.iter().filter_map(|record| json!(record).as_object().cloned()).collect();
    Rows::new(
        objects.iter().take(1).flat_map(|object| object.keys()),
        objects.iter().map(|object| object.values().map(cell)),
    )
}
