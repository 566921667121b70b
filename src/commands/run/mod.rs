//! `hopsim run`.

mod jobs;
mod measurements;
mod pictures;
mod traffic;
mod view;

use std::path::PathBuf;

use hopsim_plots::Format;
use hopsim_scenario::{Run, RunOptions, Scenario, ScenarioBuilder, Workload, explain, seeds};

use hopsim_sim::{Error, Result, Time};

use self::jobs::JobsView;
use self::traffic::TrafficView;
use self::view::RunView;
use crate::flags::{self, Overrides, WorkloadFlags};
use crate::output::{Outputs, note, warn, write_figure, write_file};
use crate::progress::Monitor;
use hopsim_views::table::write_csv;

/// More messages than this take ten seconds at the very least.
const LONG_RUN: f64 = 2e7;
const CRAWLING: &str = "each message that ends changes the rates of many others, so this run will be long; \
    `--rate-tolerance 0.01` makes it much shorter, and its rates approximate";
/// The most spans of a timeline.
const MAX_SPANS: usize = 2_000_000;

/// Simulate one workload on one machine
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopsim run --machine angara-desmos --trace examples/traces/lammps-melt-4
  hopsim run --machine summit --benchmark allreduce --size 4..1MiB --ranks 64 --plot allreduce.svg
  hopsim run scenario.yaml --set machine.link.latency=200ns --explain")]
pub struct Args {
    /// A scenario file; flags override it
    scenario: Option<PathBuf>,
    /// A preset's name or a machine file
    #[arg(long)]
    machine: Option<String>,
    /// The number of ranks [default: the trace's count, else every node]
    #[arg(long, value_name = "N")]
    ranks: Option<u32>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    workload: WorkloadFlags,

    #[command(flatten, next_help_heading = "Output")]
    outputs: Outputs,
    /// Give each rank's finish time
    #[arg(long)]
    per_rank: bool,
    /// Say why it took that long: the critical path, the limiting key and the busiest links
    #[arg(long)]
    explain: bool,
    /// Also simulate again with each time halved and each rate doubled
    #[arg(long)]
    sensitivity: bool,
    /// Also give the range of the figures over so many seeds, from --seed on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(seeds::MAX_SEEDS)))]
    seeds: Option<u32>,
    /// Write the bytes and utilisation of each directed link as CSV, or draw them as .svg or .png
    #[arg(long, value_name = "FILE")]
    links: Option<PathBuf>,
    /// Write what each rank did when: .json for Perfetto, or a .svg or .png picture
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    /// Stop as incomplete after this much real time, such as 60s
    #[arg(long, value_name = "TIME")]
    time_limit: Option<Time>,
}

impl Args {
    fn draft(&self) -> Result<ScenarioBuilder> {
        let mut draft =
            self.scenario.as_deref().map_or(Ok(ScenarioBuilder::default()), ScenarioBuilder::open)?;
        flags::set(&mut draft, "machine", self.machine.clone());
        flags::set(&mut draft, "ranks", self.ranks);
        self.workload.apply(&mut draft, &self.overrides)?;
        Ok(draft)
    }

    fn wants(&self) -> RunOptions {
        let Outputs { csv, plot, report, .. } = &self.outputs;
        RunOptions {
            explain: self.explain
                || self.sensitivity
                || self.links.is_some()
                || plot.is_some()
                || report.is_some(),
            per_rank: self.per_rank || csv.is_some(),
            timeline: if self.timeline.is_some() || report.is_some() { MAX_SPANS } else { 0 },
        }
    }
}

pub fn run(args: Args) -> Result<()> {
    let merged = args.draft()?.merge()?;
    args.outputs.check(&merged.inputs, &[&args.links, &args.timeline])?;
    simulate(&args, &merged.scenario()?).map_err(|error| merged.locate(error))
}

fn simulate(args: &Args, scenario: &Scenario) -> Result<()> {
    let needs_ranks = args.per_rank || args.sensitivity || args.timeline.is_some();
    if needs_ranks && matches!(scenario.workload, Some(Workload::Traffic(_))) {
        return Err(Error::input(
            "traffic has no ranks and no finish time; leave out --per-rank, --timeline and --sensitivity",
        ));
    }
    let mut run = Run::new(scenario)?;
    if scenario.sweep.is_some() || scenario.prices.is_some() {
        note("`sweep` and `prices` have no effect on this single run; `hopsim sweep` reads them");
    }
    let timeline_file = args.timeline.as_deref().map(pictures::TimelineFile::new).transpose()?;
    if run.expected_messages() > LONG_RUN {
        let count = run.expected_messages();
        warn(&format!(
            "this run sends about {count:.2e} messages, at one or two million a second at best; Ctrl-C or --time-limit stops it"
        ));
    }
    let monitor = Monitor::new(args.time_limit);
    let mut could_approximate = scenario.rate_tolerance.is_none();
    let mut result = run.execute(args.wants(), &mut |progress| {
        if could_approximate && progress.crawls && monitor.is_long() {
            could_approximate = false;
            monitor.warn(CRAWLING);
        }
        monitor.watch(progress)
    })?;
    let rerun = |changed: &Scenario| {
        Run::new(changed)?.execute(RunOptions::default(), &mut |progress| monitor.watch(progress))
    };
    if args.sensitivity {
        let gains = explain::sensitivity(scenario, &result, |changed| Ok(rerun(changed)?.time_s))?;
        result.explanation.iter_mut().for_each(|explanation| explanation.sensitivity = gains.clone());
    }
    result.seeds = args.seeds.map(|count| seeds::spread(scenario, &result, count, rerun)).transpose()?;
    drop(monitor);
    result.warnings.iter().for_each(|warning| warn(warning));
    let explain = args.explain || args.sensitivity;
    let view =
        RunView { scenario, platform: &run.platform, result: &result, explain, per_rank: args.per_rank };
    match (&args.links, &result.explanation) {
        (Some(path), Some(explanation)) if Format::from_path(path).is_ok() => {
            write_figure(path, &pictures::link_load(explanation, &run.platform))?
        }
        (Some(path), _) => write_file(path, |out| write_csv(out, view.link_rows()))?,
        (None, _) => {}
    }
    if let Some(file) = timeline_file {
        file.write(&result)?;
    }
    match &result.traffic {
        Some(traffic) => args.outputs.show(&TrafficView { run: view, traffic }),
        None if !result.jobs.is_empty() => args.outputs.show(&JobsView { run: view }),
        None => args.outputs.show(&view),
    }
}
