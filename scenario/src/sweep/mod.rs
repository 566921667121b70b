//! Sweeps: a scenario at every combination of some keys' values.
//!
//! A point is the scenario with its keys overridden, and nothing else, so it equals its single run
//! however many threads, processes and interruptions the sweep took.

mod cost;
mod overruled;
mod range;
mod remarks;
mod section;
mod store;
mod summary;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use hopsim_sim::{Error, Progress, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::cost::{Parts, Prices};
pub use self::range::Quantity;
pub use self::remarks::{Remark, Topic};
use self::section::Section;
pub use self::section::{Axis, Choice};
pub use self::store::Store;
pub use self::summary::{Estimate, Metric, Row, Summary};
use crate::{Merged, RunOptions, Scenario, ScenarioBuilder};

/// The most points of one sweep, seeds included.
pub const MAX_POINTS: usize = 100_000;

/// A scenario with what varies in it. Its points are numbered with the seed fastest, then the last axis.
pub struct Sweep {
    draft: ScenarioBuilder,
    base: Merged,
    section: Section,
}

/// One run of a sweep.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Point {
    /// The keys that it sets.
    pub set: Map<String, Value>,
    /// The named alternatives that set them.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub names: Map<String, Value>,
    /// Those of its keys that a flag or a later key replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overruled: Vec<String>,
    /// As `hopsim run --json` prints it; null if it failed.
    pub result: Value,
    /// What the machine is built from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts: Option<Parts>,
    /// What that costs, if the scenario has prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Why it failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Whether that was bad input, and not a simulation that cannot finish.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub bad_input: bool,
}

/// How to run a sweep's points.
#[derive(Clone, Copy)]
pub struct Runner<'a> {
    /// How many run at once; 0 for one on each core.
    pub threads: usize,
    /// Where finished points are saved.
    pub store: Option<&'a Store>,
    /// Whether to run again those that are there.
    pub fresh: bool,
    /// Sees how many points are finished and how far one of the others is. Its error stops the sweep.
    pub watch: &'a (dyn Fn(usize, Progress) -> Result<()> + Sync),
}

impl Point {
    fn failed(error: &Error) -> Point {
        Point { error: Some(error.to_string()), bad_input: error.kind().is_bad_input(), ..Point::default() }
    }
}

/// A point whose scenario is valid.
struct Prepared {
    merged: Merged,
    scenario: Scenario,
    /// Whether a metric needs the run's explanation.
    explain: bool,
}

impl Prepared {
    /// Prices and the rest of the scenario's file have no say, so that changing them costs no run.
    fn name(&self, store: &Store, file: Option<&PathBuf>) -> String {
        let mut keys = self.merged.value.clone();
        keys.as_object_mut().map(|keys| keys.shift_remove("prices"));
        let inputs: Vec<_> = self.merged.inputs.iter().filter(|path| Some(*path) != file).cloned().collect();
        store.name(&json!([keys, self.scenario.settings, self.explain]), &inputs)
    }

    /// Only an error of the watch is returned; any other is the point's outcome.
    fn run(&self, watch: &(dyn Fn(Progress) -> Result<()> + Sync)) -> Result<Point> {
        let stopped = std::sync::OnceLock::new();
        let options = RunOptions { explain: self.explain, ..RunOptions::default() };
        let observer = |progress| watch(progress).inspect_err(|error| _ = stopped.set(error.clone()));
        let outcome = crate::run_with(&self.scenario, options, &observer).map(|result| Point {
            parts: Some(result.parts),
            result: json!(crate::versioned(result)),
            ..Point::default()
        });
        let stopped = stopped.into_inner().map_or(Ok(()), Err);
        stopped.map(|()| outcome.unwrap_or_else(|error| Point::failed(&self.merged.locate(error))))
    }
}

impl Sweep {
    /// Reads the `sweep` section of `draft`, whose overrides hold at every point.
    pub fn new(mut draft: ScenarioBuilder) -> Result<Sweep> {
        let base = draft.merge()?;
        let section = Section::read(&draft, &base)?;
        draft.forget("sweep");
        Ok(Sweep { draft, base, section })
    }

    /// What it varies, apart from the seed.
    pub fn axes(&self) -> &[Axis] {
        &self.section.axes
    }

    /// How often each combination runs.
    pub fn seeds(&self) -> usize {
        self.section.seeds.len().max(1)
    }

    /// The number of points.
    pub fn points(&self) -> usize {
        self.axes().iter().map(|axis| axis.choices.len()).product::<usize>() * self.seeds()
    }

    /// Whether the scenario says what to compare with.
    pub fn has_baseline(&self) -> bool {
        !self.section.baseline.is_empty()
    }

    /// The scenario as it stands before any point's keys are set.
    pub fn base(&self) -> &Merged {
        &self.base
    }

    /// The files that it reads, which no output may replace.
    pub fn inputs(&self) -> Vec<PathBuf> {
        // A machine's file may name further ones.
        let behind = |path: &PathBuf| {
            let merged = ScenarioBuilder::default().set("machine", path.to_string_lossy(), "sweep").merge();
            merged.map_or_else(|_| vec![path.clone()], |merged| merged.inputs)
        };
        self.base.inputs.iter().cloned().chain(self.section.machines.iter().flat_map(behind)).collect()
    }

    /// The choice on each axis at a point.
    fn choices(&self, point: usize) -> Vec<usize> {
        let (mut rest, mut choices) = (point / self.seeds(), vec![0; self.axes().len()]);
        for (choice, axis) in choices.iter_mut().zip(self.axes()).rev() {
            (*choice, rest) = (rest % axis.choices.len(), rest / axis.choices.len());
        }
        choices
    }

    /// Gives a point its keys and its cost. `find` gives the rest, if the scenario is valid.
    fn point<E>(&self, index: usize, find: impl FnOnce(&Prepared) -> Result<Point, E>) -> Result<Point, E> {
        let (mut changes, mut names) = (Vec::new(), Map::new());
        for (axis, choice) in self.axes().iter().zip(self.choices(index)) {
            let Choice { label, set, origin } = &axis.choices[choice];
            changes.extend(set.iter().map(|(key, value)| (key.clone(), value.clone(), origin.clone())));
            if !matches!(&set[..], [(key, _)] if *key == axis.name) {
                names.insert(axis.name.clone(), label.clone());
            }
        }
        let in_force = changes.iter().filter(|(key, ..)| !self.draft.overrides(key));
        let mut set: Map<_, _> = in_force.map(|(key, value, _)| (key.clone(), value.clone())).collect();
        let mut draft = self.draft.with_beneath(changes.iter().cloned());
        if let Some(seed) = self.section.seeds.get(index % self.seeds()) {
            draft.set("seed", seed.clone(), "sweep");
            set.insert("seed".to_owned(), seed.clone());
        }
        let mut overruled = Vec::new();
        let prepared = draft.merge().and_then(|merged| {
            overruled = overruled::keys(&changes, &self.draft, &merged);
            let scenario = merged.scenario()?;
            scenario.prices.iter().try_for_each(Prices::check).map_err(|error| merged.locate(error))?;
            let explain = self.section.metrics.iter().any(|field| field.starts_with("explanation."));
            Ok(Prepared { merged, scenario, explain })
        });
        let (point, prices) = match prepared {
            Ok(prepared) => (find(&prepared)?, prepared.scenario.prices),
            Err(error) => (Point::failed(&error), None),
        };
        Ok(Point {
            set,
            names,
            overruled,
            cost: prices.zip(point.parts).map(|(prices, parts)| prices.of(parts)),
            ..point
        })
    }

    /// Runs these points in parallel, and says how many of them were in the store already.
    /// One that failed is tried again, since its cause may have been a full disk.
    pub fn run(
        &self,
        points: &[usize],
        Runner { threads, store, fresh, watch }: Runner,
    ) -> Result<(Vec<Point>, usize)> {
        let (done, reused, file) = (AtomicUsize::new(0), AtomicUsize::new(0), self.draft.file());
        let watch = |progress| watch(done.load(Ordering::Relaxed), progress);
        let find = |prepared: &Prepared| {
            let Some(store) = store else { return prepared.run(&watch) };
            let name = prepared.name(store, file);
            if let Some(saved) = store.load(&name).filter(|saved: &Point| !fresh && saved.result.is_object())
            {
                reused.fetch_add(1, Ordering::Relaxed);
                return Ok(saved);
            }
            let point = prepared.run(&watch)?;
            // If an input changed during the run, nobody knows which contents it saw.
            if prepared.name(store, file) == name {
                store.save(&name, &point)?;
            }
            Ok(point)
        };
        let run = |&index: &usize| {
            watch(Progress::default())?;
            self.point(index, find).inspect(|_| _ = done.fetch_add(1, Ordering::Relaxed))
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.min(points.len())).build();
        let pool = pool.map_err(|cause| Error::input(format!("{cause}; ask for fewer threads")))?;
        // Points differ too much in length to be handed out in batches.
        let points = pool.install(|| points.par_iter().with_max_len(1).map(run).collect::<Result<_>>())?;
        Ok((points, reused.into_inner()))
    }

    /// Every point as the store has it, or the number of one that is missing there.
    pub fn saved(&self, store: &Store) -> Vec<Result<Point, usize>> {
        let file = self.draft.file();
        let load = |index| self.point(index, |prepared| store.load(&prepared.name(store, file)).ok_or(index));
        (0..self.points()).into_par_iter().map(load).collect()
    }

    /// Remembers into how many shards the sweep was split.
    pub fn set_shards(&self, store: &Store, shards: usize) -> Result<()> {
        store.save(&store.name(&self.base.value, &[]), &shards)
    }

    /// Into how many shards it was last split.
    pub fn shards(&self, store: &Store) -> Option<usize> {
        store.load(&store.name(&self.base.value, &[])).filter(|shards| *shards > 0)
    }
}
