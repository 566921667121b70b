//! `hopsim sweep`.

mod pictures;
mod remarks;
mod slurm;
mod view;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use hopsim_scenario::ScenarioBuilder;
use hopsim_scenario::sweep::{Point, Runner, Store, Sweep};
use hopsim_sim::{Error, Result, Time};

use self::pictures::Picture;
use self::slurm::Shard;
use self::view::SweepView;
use crate::flags::{self, Overrides};
use crate::output::{Outputs, print, remark, warn};
use crate::progress::Monitor;

/// The store's folder, beside the scenario.
const STORE: &str = ".hopsim-sweep";
const MAX_THREADS: usize = 1024;
const FILES: [&str; 3] = ["csv", "plot", "report"];

/// Run every point of a scenario's `sweep` section
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopsim sweep examples/studies/01-taper.yaml --plot taper.svg
  hopsim sweep scenario.yaml --set 'sweep.ranks=[8, 16, 32]' --csv scaling.csv
  hopsim sweep scenario.yaml --submit 16 --sbatch=--time=30; later: hopsim sweep scenario.yaml --merge")]
pub struct Args {
    /// The scenario file
    scenario: PathBuf,
    /// Points that run at once [default: one for each core; 1 in a Slurm shard]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// A preset's name or a machine file
    #[arg(long)]
    machine: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    /// Where finished points are saved [default: .hopsim-sweep beside the scenario]
    #[arg(long, value_name = "FOLDER")]
    store: Option<PathBuf>,
    /// Run the points again even if they are saved
    #[arg(long)]
    fresh: bool,
    /// Stop after this much real time, such as 60s; the same command goes on from there
    #[arg(long, value_name = "TIME")]
    time_limit: Option<Time>,

    #[command(flatten, next_help_heading = "Output")]
    outputs: Outputs,
    /// What --plot draws [default: lines, with ratios and the Pareto front where the scenario asks for them]
    #[arg(long, requires = "plot")]
    picture: Option<Picture>,

    /// Submit the points that are not saved as a Slurm job array of this many shards
    #[arg(long, value_name = "SHARDS", help_heading = "Slurm")]
    #[arg(conflicts_with_all = FILES, conflicts_with_all = ["merge", "shard", "fresh"])]
    submit: Option<NonZeroUsize>,
    /// An option for sbatch, as in --sbatch=--partition=short; may be repeated
    #[arg(
        long,
        value_name = "OPTION",
        help_heading = "Slurm",
        requires = "submit",
        allow_hyphen_values = true
    )]
    sbatch: Vec<String>,
    /// Run and save only one shard, such as 3/8
    #[arg(long, value_name = "I/N", help_heading = "Slurm")]
    #[arg(conflicts_with_all = FILES, conflicts_with_all = ["merge", "json"])]
    shard: Option<Shard>,
    /// Run nothing: give the result from the saved points, or say which shards are missing
    #[arg(long, help_heading = "Slurm", conflicts_with = "fresh")]
    merge: bool,
}

impl Args {
    fn sweep(&self) -> Result<Sweep> {
        let mut draft = ScenarioBuilder::open(&self.scenario)?;
        flags::set(&mut draft, "machine", self.machine.clone());
        self.overrides.apply(&mut draft)?;
        Sweep::new(draft)
    }

    fn store(&self) -> Result<Store> {
        Store::open(&self.store.clone().unwrap_or_else(|| self.scenario.with_file_name(STORE)))
    }

    fn run(&self, sweep: &Sweep, points: &[usize], store: Option<&Store>) -> Result<Vec<Point>> {
        let (monitor, all, finished) = (Monitor::new(self.time_limit), points.len(), AtomicUsize::new(0));
        let watch = |done: usize, progress| {
            finished.fetch_max(done, Ordering::Relaxed);
            monitor.show(done as f64 / all as f64, || format!("{done} of {all} points"));
            monitor.check(progress)
        };
        let threads = self.jobs.map_or(0, |jobs| jobs.get().min(MAX_THREADS));
        let outcome = sweep.run(points, Runner { threads, store, fresh: self.fresh, watch: &watch });
        let stopped = monitor.check(Default::default()).is_err();
        drop(monitor);
        match outcome {
            Ok((points, 0)) => Ok(points),
            Ok((points, reused)) => {
                remark(&format!("{reused} of {all} points were saved by an earlier run"));
                Ok(points)
            }
            Err(_) if stopped => {
                let remedy = if store.is_some() { "; the same command goes on from there" } else { "" };
                let finished = finished.into_inner();
                Err(Error::unfinished(format!(
                    "incomplete: stopped after {finished} of {all} points{remedy}"
                )))
            }
            Err(error) => Err(error),
        }
    }
}

pub fn run(args: Args) -> Result<()> {
    let sweep = args.sweep()?;
    args.outputs.check(&sweep.inputs(), &[])?;
    args.picture.iter().try_for_each(|picture| picture.check(&sweep))?;
    if let Some(shards) = args.submit {
        return slurm::submit(&args, &sweep, shards.get());
    }
    if let Some(shard) = args.shard {
        let store = args.store()?;
        sweep.set_shards(&store, shard.count)?;
        let points = args.run(&sweep, &shard.points(&sweep), Some(&store))?;
        let failed = points.iter().filter(|point| point.error.is_some()).count();
        return print(&format!("Saved {} points, of which {failed} failed.\n", points.len()));
    }
    let points = if args.merge {
        slurm::merge(&sweep, &args.store()?)?
    } else {
        // A scenario in a folder that cannot be written still runs.
        let store = match args.store() {
            Err(error) if args.store.is_some() => return Err(error),
            store => store.inspect_err(|error| warn(&error.to_string())).ok(),
        };
        args.run(&sweep, &Vec::from_iter(0..sweep.points()), store.as_ref())?
    };
    let summary = sweep.summarise(points)?;
    let title = args.scenario.file_stem().unwrap_or_default().to_string_lossy();
    let view = SweepView { title: &title, sweep: &sweep, summary: &summary, picture: args.picture };
    view.warnings(remarks::SHOWN).for_each(|warning| warn(&warning));
    args.outputs.show(&view)
}
