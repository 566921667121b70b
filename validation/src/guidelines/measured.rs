//! The guidelines on ReproMPI's measurements.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hopsim_sim::{Error, Result};
use hopsim_workloads::collectives::collective_named;

use super::catalogue::{Amount, Load, PATTERNS, Pattern};
use super::statistics::{FEWEST_SAMPLES, median_without_outliers};
use super::{Check, Subject, Timing, Timings, Tolerance, judge, reprompi};
use crate::readers::CUT;

/// The checks that some measurements allow.
#[derive(Clone, Debug, Default)]
pub struct Measured {
    /// The checks.
    pub checks: Vec<Check>,
    /// The tests that are neither a collective nor a known mock-up.
    pub unknown_tests: BTreeSet<String>,
    /// A note on each row that is left out because it is cut short.
    pub notes: Vec<String>,
}

/// The measurements on one number of ranks.
#[derive(Default)]
struct Job {
    element: u32,
    /// The samples of each launch.
    series: BTreeMap<(Subject, u64), Vec<Vec<f64>>>,
}

/// Checks the ReproMPI output in `paths`. `ranks` stands in where a file does not state its own.
pub fn check_measured(paths: &[PathBuf], ranks: Option<u32>, tolerance: Tolerance) -> Result<Measured> {
    let (mut jobs, mut measured) = (BTreeMap::<u32, Job>::new(), Measured::default());
    for path in paths {
        for launch in reprompi::read(path)? {
            let unstated = || Error::file(path, "does not state `#@nprocs`; give the number with --ranks");
            let job = jobs.entry(launch.ranks.or(ranks).ok_or_else(unstated)?).or_default();
            job.element = launch.element;
            measured.notes.extend(launch.cut.iter().map(|line| format!("{}:{line}: {CUT}", path.display())));
            for ((test, bytes), samples) in launch.times {
                match subject(&test) {
                    Some(subject) => job.series.entry((subject, bytes)).or_default().push(samples),
                    None => drop(measured.unknown_tests.insert(test)),
                }
            }
        }
    }
    for (ranks, job) in jobs {
        let mut timings: Timings =
            job.series.into_iter().map(|(key, launches)| (key, pooled(launches))).collect();
        let sizes: BTreeSet<_> = timings.keys().map(|(_, bytes)| *bytes).collect();
        for ((index, pattern), &bytes) in
            PATTERNS.iter().enumerate().flat_map(|p| sizes.iter().map(move |s| (p, s)))
        {
            if let Some(timing) = summed(pattern, Load::new(bytes, job.element, ranks), &timings) {
                timings.entry((Subject::MockUp(index), bytes)).or_insert(timing);
            }
        }
        measured.checks.extend(judge(ranks, &timings, tolerance));
    }
    if measured.checks.is_empty() {
        let problem =
            "no guideline can be checked; measure a collective at two sizes or more, or with its mock-ups";
        return Err(paths.first().map_or(Error::input(problem), |path| Error::file(path, problem)));
    }
    Ok(measured)
}

fn subject(test: &str) -> Option<Subject> {
    let is_named = |pattern: &Pattern| pattern.names.iter().any(|name| name.eq_ignore_ascii_case(test));
    collective_named(test)
        .ok()
        .map(Subject::Collective)
        .or(PATTERNS.iter().position(is_named).map(Subject::MockUp))
}

/// Repetitions within a launch are not independent, so with enough launches each counts once.
fn pooled(launches: Vec<Vec<f64>>) -> Timing {
    let samples = match launches.len() {
        FEWEST_SAMPLES.. => launches.iter().map(|samples| median_without_outliers(samples)).collect(),
        _ => launches.concat(),
    };
    Timing { samples, ..Timing::default() }
}

/// A mock-up's times as the sums of those of its collectives, if all were measured at the right sizes.
fn summed(pattern: &Pattern, load: Load, timings: &Timings) -> Option<Timing> {
    let mut samples: Option<Vec<f64>> = None;
    for (kind, amount) in pattern.calls() {
        let is_regular = !matches!(amount, Amount::Dealt | Amount::RootOnly);
        let part =
            &timings.get(&(Subject::Collective(kind), load.of(amount, 0))).filter(|_| is_regular)?.samples;
        samples = Some(match samples {
            Some(sums) => sums.iter().zip(part).map(|(sum, sample)| sum + sample).collect(),
            None => part.clone(),
        });
    }
    Some(Timing { samples: samples?, used: Vec::new(), is_summed: pattern.parts.len() > 1 })
}
