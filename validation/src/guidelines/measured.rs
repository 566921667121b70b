//! The guidelines on ReproMPI's measurements.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use hopsim_sim::{Error, Result};
use hopsim_workloads::collectives::collective_named;

use super::catalogue::{Amount, CallSize, PATTERNS, Pattern};
use super::checks::{Subject, Timings, checks};
use super::{Guidelines, Options, Tolerance};
use crate::Observer;
use crate::readers::{CUT, read_launches};
use crate::statistics::{FEWEST_SAMPLES, median_without_outliers};
use crate::timer::Timing;

/// The measurements on one number of ranks.
#[derive(Default)]
struct Job {
    element: u32,
    /// By subject and size, the samples of each launch.
    series: BTreeMap<(Subject, u64), Vec<Vec<f64>>>,
}

impl Job {
    /// Its times. A mock-up that was not measured gets the sum of its collectives' times, if it can.
    fn timings(self, ranks: u32) -> Timings {
        let mut timings = Timings::from_iter(self.series.into_iter().map(|(key, runs)| (key, pooled(runs))));
        for bytes in BTreeSet::from_iter(timings.keys().map(|(_, bytes)| *bytes)) {
            for (index, pattern) in PATTERNS.iter().enumerate() {
                if let Some(timing) = summed(pattern, CallSize::new(bytes, self.element, ranks), &timings) {
                    timings.entry((Subject::MockUp(index), bytes)).or_insert(timing);
                }
            }
        }
        timings
    }
}

/// Checks the guidelines on the output of ReproMPI. Of the options' cases, only the ranks, collectives and sizes
/// count: they select among what was measured. The first rank count stands in where a file states none.
///
/// ```
/// use hopsim_validation::guidelines::{Options, check_measured};
///
/// let file = tempfile::NamedTempFile::new()?;
/// std::fs::write(&file, "#@nprocs=4\ntest count median_sec\nMPI_Bcast 8 0.000009\nMPI_Bcast 16 0.000005\n")?;
///
/// let result = check_measured(&[file.path().into()], &Options::default(), &())?;
/// let violated: Vec<_> = result.violations().map(|check| (&*check.guideline, check.bytes)).collect();
/// assert_eq!(violated, [("monotony", 8)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn check_measured(paths: &[PathBuf], options: &Options, observer: &dyn Observer) -> Result<Guidelines> {
    // As in PGMPI, any loss counts if the test finds it significant.
    let (cases, tolerance) = (&options.cases, Tolerance::new(options.tolerance, 0.0)?);
    let (mut jobs, mut unknown, mut warnings) = (BTreeMap::<u32, Job>::new(), BTreeSet::new(), Vec::new());
    for path in paths {
        for launch in read_launches(path)? {
            let ranks = launch.ranks.or(cases.ranks.first().copied()).filter(|ranks| *ranks > 0);
            let unstated = || Error::file(path, "does not state `#@nprocs`; give the number with `ranks=`");
            let job = jobs.entry(ranks.ok_or_else(unstated)?).or_default();
            job.element = launch.element;
            warnings.extend(launch.cut.iter().map(|line| format!("{}:{line}: {CUT}", path.display())));
            for ((test, bytes), samples) in launch.times {
                match subject(&test) {
                    Some(subject) => job.series.entry((subject, bytes)).or_default().push(samples),
                    None => _ = unknown.insert(test.escape_debug().to_string()),
                }
            }
        }
    }
    let mut checks: Vec<_> =
        jobs.into_iter().flat_map(|(ranks, job)| checks(ranks, &job.timings(ranks), tolerance)).collect();
    if checks.is_empty() {
        let problem =
            "no guideline can be checked; measure a collective at two sizes or more, or with its mock-ups";
        return Err(paths.first().map_or(Error::input(problem), |path| Error::file(path, problem)));
    }
    warnings.iter().for_each(|warning| observer.warn(warning));
    if !unknown.is_empty() {
        let names = Vec::from_iter(unknown).join(", ");
        observer.warn(&format!("these tests are no collective or known mock-up, and are left out: {names}"));
    }
    checks.retain(|check| {
        (cases.ranks.is_empty() || cases.ranks.contains(&check.ranks))
            && (cases.collective.is_empty() || cases.collective.contains(&check.collective))
            && (cases.size.is_empty() || cases.size.contains(&check.bytes))
    });
    if checks.is_empty() {
        let problem = "nothing was measured at those `ranks=`, `collective=` and `size=`; leave them out";
        return Err(Error::input(problem));
    }
    Ok(Guidelines { simulated: None, files: paths.to_vec(), tolerance, checks })
}

/// What ReproMPI's name of a test stands for.
fn subject(test: &str) -> Option<Subject> {
    let is_named = |pattern: &Pattern| pattern.names.iter().any(|name| name.eq_ignore_ascii_case(test));
    let mock_up = PATTERNS.iter().position(is_named).map(Subject::MockUp);
    collective_named(test).ok().map(Subject::Collective).or(mock_up)
}

/// Repetitions within a launch are not independent, so with enough launches each gives one sample.
fn pooled(launches: Vec<Vec<f64>>) -> Timing {
    let samples = match launches.len() {
        FEWEST_SAMPLES.. => launches.iter().map(|samples| median_without_outliers(samples)).collect(),
        _ => launches.concat(),
    };
    Timing { samples, ..Timing::default() }
}

/// A mock-up's times as the sums of those of its collectives, if all were measured at the right sizes.
fn summed(pattern: &Pattern, size: CallSize, timings: &Timings) -> Option<Timing> {
    let samples_of = |(kind, amount)| match amount {
        Amount::Cyclic | Amount::RootOnly => None,
        _ => Some(timings.get(&(Subject::Collective(kind), size.of(amount, 0)))?.samples.clone()),
    };
    let parts: Vec<_> = pattern.calls().map(samples_of).collect::<Option<_>>()?;
    let add = |sums: Vec<f64>, part: Vec<f64>| sums.iter().zip(part).map(|(a, b)| a + b).collect();
    let samples = parts.into_iter().reduce(add)?;
    Some(Timing { samples, used: Vec::new(), is_summed: pattern.parts.len() > 1 })
}
