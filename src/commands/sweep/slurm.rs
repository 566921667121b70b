//! A sweep as a Slurm job array. The shards meet only in the store, which all nodes must see.

use std::collections::BTreeSet;
use std::io::{Seek, Write};
use std::process::{Command, Stdio};
use std::str::FromStr;

use hopsim_scenario::sweep::{Point, Store, Sweep};
use hopsim_sim::{Error, Result};
use serde_json::json;

use super::Args;
use crate::output::{print, print_json};

/// Every `count`th point, from point `number` on. Both count from 1.
#[derive(Clone, Copy)]
pub struct Shard {
    number: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Shard, &'static str> {
        let parts =
            text.split_once('/').and_then(|(number, count)| number.parse().ok().zip(count.parse().ok()));
        let shard = parts.map(|(number, count)| Shard { number, count });
        shard
            .filter(|shard| (1..=shard.count).contains(&shard.number))
            .ok_or("write it like 3/8, from 1/8 to 8/8")
    }
}

impl Shard {
    pub fn points(self, sweep: &Sweep) -> Vec<usize> {
        (self.number - 1..sweep.points()).step_by(self.count).collect()
    }
}

/// The shards, of `count`, that hold `points`, as Slurm writes them: `1-3,7`.
fn shards_of(points: &[usize], count: usize) -> String {
    let numbers = Vec::from_iter(points.iter().map(|point| point % count + 1).collect::<BTreeSet<_>>());
    let ranges = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        one => one[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

fn missing(saved: &[Result<Point, usize>]) -> Vec<usize> {
    saved.iter().filter_map(|point| point.as_ref().err().copied()).collect()
}

/// One word for a POSIX shell.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The words after the program's name that say which sweep it is.
fn arguments(args: &Args) -> String {
    // Without `..`, so that a new flag has to be sorted here.
    let Args {
        scenario,
        machine,
        overrides,
        store,
        // For each shard alone.
        jobs: _,
        time_limit: _,
        // For this process alone.
        fresh: _,
        outputs: _,
        picture: _,
        submit: _,
        sbatch: _,
        shard: _,
        merge: _,
    } = args;
    let machine = machine.iter().map(|name| format!("--machine={name}"));
    let store = store.iter().map(|path| format!("--store={}", path.display()));
    let flags = machine.chain(overrides.arguments()).chain(store);
    let scenario = scenario.display().to_string();
    let scenario = if scenario.starts_with('-') { format!("./{scenario}") } else { scenario };
    let words: Vec<_> = [scenario].into_iter().chain(flags).map(|word| quoted(&word)).collect();
    format!("sweep {}", words.join(" "))
}

/// Submits those of `count` shards that have points left to run.
pub fn submit(args: &Args, sweep: &Sweep, count: usize) -> Result<()> {
    let (store, count) = (args.store()?, count.min(sweep.points()));
    let saved = sweep.saved(&store);
    let (shards, arguments) = (shards_of(&missing(&saved), count), arguments(args));
    let job = if shards.is_empty() {
        // A scenario that is wrong at every point is refused here and now.
        sweep.summarise(saved.into_iter().flatten().collect())?;
        None
    } else {
        sweep.set_shards(&store, count)?;
        let shard = format!("{arguments} --shard \"$SLURM_ARRAY_TASK_ID\"/{count}");
        let (job, has_failed) = sbatch(args, &store, &shards, &shard)?;
        if has_failed {
            let left = missing(&sweep.saved(&store));
            let (logs, points, shards) = (store.folder().display(), left.len(), shards_of(&left, count));
            let rest = match points {
                0 => "every point is saved, so --merge gives the result".to_owned(),
                _ => format!(
                    "{points} points are missing, from shards {shards} of {count}; --submit them again"
                ),
            };
            return Err(Error::unfinished(format!(
                "a task of job {job} failed (see the logs in {logs}); {rest}"
            )));
        }
        Some(job)
    };
    match job {
        _ if args.outputs.json => {
            print_json(&hopsim_scenario::versioned(json!({"job": job, "shards": shards, "of": count})))
        }
        Some(job) => print(&format!(
            "Submitted shards {shards} of {count} as job {job}. When it has ended, run:\n  hopsim {arguments} --merge\n"
        )),
        None => print(&format!("Every point is saved already. Run:\n  hopsim {arguments} --merge\n")),
    }
}

/// Submits an array whose tasks run this program with `arguments`, and gives the job's number. With
/// `--wait`, sbatch ends as the tasks did, so this also says whether one of them failed.
fn sbatch(args: &Args, store: &Store, shards: &str, arguments: &str) -> Result<(String, bool)> {
    let threads = args.jobs.map_or(1, usize::from);
    let limit = args.time_limit.map_or(String::new(), |limit| format!(" --time-limit {limit}"));
    let call = || {
        // Paths stay those of this folder, even with sbatch's `--chdir`.
        let folder = std::env::current_dir()?;
        let logs = folder.join(store.folder()).display().to_string().replace('%', "%%");
        let folder = quoted(&folder.to_string_lossy());
        let program = quoted(&std::env::current_exe()?.to_string_lossy());
        let mut script = tempfile::tempfile()?;
        writeln!(script, "#!/bin/sh\ncd {folder} && exec {program} {arguments} --jobs {threads}{limit}")?;
        script.rewind()?;
        Command::new("sbatch")
            .args(["--parsable", "--job-name=hopsim", &format!("--array={shards}")])
            .args([format!("--cpus-per-task={threads}"), format!("--output={logs}/slurm-%A_%a.log")])
            .args(&args.sbatch)
            .stdin(script)
            .stderr(Stdio::inherit())
            .output()
    };
    let output = call().map_err(|cause| {
        Error::input(format!("cannot run sbatch: {cause}; submit from a node that has Slurm, or use --shard"))
    })?;
    let reply = String::from_utf8_lossy(&output.stdout);
    match reply.lines().last().and_then(|line| line.trim().split(';').next()) {
        Some(job) if job.parse::<u64>().is_ok() => Ok((job.to_owned(), !output.status.success())),
        _ => Err(Error::input(
            "sbatch did not accept the job; see its message, and pass options with --sbatch",
        )),
    }
}

/// All points from the store.
pub fn merge(sweep: &Sweep, store: &Store) -> Result<Vec<Point>> {
    let saved = sweep.saved(store);
    let missing = missing(&saved);
    if missing.is_empty() {
        return Ok(saved.into_iter().flatten().collect());
    }
    let rest = match sweep.shards(store) {
        Some(count) => format!(
            ", from shards {} of {count}; wait for them, or see their logs in {} and --submit again",
            shards_of(&missing, count),
            store.folder().display()
        ),
        None => "; --submit them, or give the scenario, flags and folder with which that was done".to_owned(),
    };
    Err(Error::unfinished(format!("{} of {} points are missing{rest}", missing.len(), saved.len())))
}
