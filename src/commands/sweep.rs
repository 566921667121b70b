//! `hopsim sweep`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use hopsim_scenario::sweep::{Shard, SlurmOptions, StoreFolder, Submission, Sweep, SweepOptions, shell_line};
use hopsim_scenario::{ScenarioBuilder, versioned};
use hopsim_sim::{Error, Result, Time};
use hopsim_views::sweep::Picture;

use crate::flags::{self, Overrides};
use crate::output::{Outputs, print, print_json, remark, write_figure};
use crate::progress::{Monitor, busy};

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
    #[arg(long, value_name = "OPTION", help_heading = "Slurm")]
    #[arg(requires = "submit", allow_hyphen_values = true)]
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
    /// The arguments with which another process works on the same sweep and store.
    fn same_sweep(&self) -> Vec<String> {
        let scenario = self.scenario.display().to_string();
        let scenario = if scenario.starts_with('-') { format!("./{scenario}") } else { scenario };
        let machine = self.machine.iter().map(|name| format!("--machine={name}"));
        let store = self.store.iter().map(|path| format!("--store={}", path.display()));
        let flags = machine.chain(self.overrides.arguments()).chain(store);
        ["sweep".to_owned(), scenario].into_iter().chain(flags).collect()
    }

    fn submit(&self, sweep: &Sweep, options: &SweepOptions, shards: NonZeroUsize) -> Result<()> {
        let program = std::env::current_exe()
            .map_err(|cause| Error::io("hopsim".as_ref(), "cannot be found", cause))?;
        let mut command = [vec![program.display().to_string()], self.same_sweep()].concat();
        command.push(format!("--jobs={}", self.jobs.map_or(1, usize::from)));
        command.extend(self.time_limit.map(|limit| format!("--time-limit={limit}")));
        command.push("--shard".to_owned());
        let submission =
            sweep.submit(options, &SlurmOptions { shards, command, sbatch: self.sbatch.clone() })?;
        let done = match submission {
            _ if self.outputs.json => return print_json(&versioned(submission)),
            Submission { job: Some(job), shards, of } => {
                format!("Submitted shards {shards} of {of} as job {job}. When it has ended, run")
            }
            Submission { job: None, .. } => "Every point is saved already. Run".to_owned(),
        };
        print(&format!("{done}:\n  hopsim {} --merge\n", shell_line(&self.same_sweep())))
    }
}

fn mention_reused(reused: usize, points: usize) {
    if reused > 0 {
        remark(&format!("{reused} of {points} points were saved by an earlier run"));
    }
}

pub fn run(mut args: Args) -> Result<()> {
    let mut builder = ScenarioBuilder::open(&args.scenario)?;
    flags::set(&mut builder, "machine", args.machine.as_deref());
    args.overrides.apply(&mut builder)?;
    let sweep = Sweep::new(builder)?;
    args.outputs.check(&sweep.inputs(), &[])?;
    args.picture.iter().try_for_each(|picture| picture.check(&sweep))?;
    let store = args.store.clone().map_or(StoreFolder::BesideScenario, StoreFolder::At);
    let options = SweepOptions { jobs: args.jobs, store, fresh: args.fresh };
    if let Some(shards) = args.submit {
        return args.submit(&sweep, &options, shards);
    }
    let monitor = || Monitor::new(args.time_limit);
    if let Some(shard) = args.shard {
        let saved = sweep.run_shard(shard, &options, &monitor())?;
        mention_reused(saved.reused, saved.points);
        return print(&format!("Saved {} points, of which {} failed.\n", saved.points, saved.failed));
    }
    let result = if args.merge {
        busy("reading the saved points", || sweep.merge(&options))?
    } else {
        sweep.run(&options, &monitor())?
    };
    mention_reused(result.reused, sweep.points());
    if let Some((picture, path)) = args.picture.and_then(|picture| Some((picture, args.outputs.plot.take()?)))
    {
        write_figure(&path, &picture.figure(&result)?)?;
    }
    args.outputs.show(&result)
}
