//! Performance guidelines for collectives, after Hunold and Carpen-Amarie's PGMPI.
//!
//! A collective should be no slower than a mock-up made of others (the patterns), than itself with more
//! data (monotony), or than several calls with a part of the data each (split-robustness).

pub mod catalogue;
mod measured;
pub mod reprompi;
pub mod statistics;
mod stopwatch;

use std::collections::{BTreeMap, BTreeSet};

use hopsim_sim::collective::Kind;
use hopsim_sim::{Result, Size};
use hopsim_workloads::collectives::Library;
use rayon::prelude::*;
use serde::Serialize;

use self::catalogue::{Amount, PATTERNS, Part};
pub use self::measured::{Measured, check_measured};
use self::statistics::{FEWEST_SAMPLES, rank_sum};
pub use self::stopwatch::{Stopwatch, Timing};

/// PGMPI's sizes, in bytes per rank or block.
pub const DEFAULT_SIZES: [u64; 22] = [
    1, 2, 4, 8, 16, 32, 64, 100, 128, 256, 512, 1024, 1500, 2048, 4096, 5000, 8192, 10_000, 16_384, 32_768,
    102_400, 1_048_576,
];

/// The largest p-value that counts as significant.
pub const SIGNIFICANCE: f64 = 0.05;
/// The name of the guideline that less data takes no longer.
pub const MONOTONY: &str = "monotony";
/// The name of the guideline that one call takes no longer than several smaller ones.
pub const SPLIT_ROBUSTNESS: &str = "split-robustness";

/// By how much a collective may lose, as a share of the time that it is compared with.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// Where only the medians are compared.
    pub plain: f64,
    /// Where the rank-sum test must be significant too.
    pub tested: f64,
}

/// One guideline at one size and rank count.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    /// A pattern such as `allreduce <= reduce + bcast`, [`MONOTONY`] or [`SPLIT_ROBUSTNESS`].
    pub guideline: String,
    /// The collective.
    pub collective: Kind,
    /// The number of ranks.
    pub ranks: u32,
    /// Bytes per rank or block.
    pub bytes: u64,
    /// The collective's time over the mock-up's.
    pub slowdown: f64,
    /// The collective's time.
    pub time_s: f64,
    /// The collective's algorithm, if it was simulated.
    pub algorithm: Option<String>,
    /// What the collective is compared with.
    pub mock_up: String,
    /// Its time.
    pub mock_up_time_s: f64,
    /// Whether that is a sum of collectives measured alone.
    pub summed: bool,
    /// Of the rank-sum test, where there are samples for it.
    pub p_value: Option<f64>,
    /// Whether the guideline is violated.
    pub violated: bool,
    /// Whether this is the worst violation of the collective at this size, so that its mock-up wins.
    pub wins: bool,
}

/// What was timed: a collective, or the mock-up of the pattern with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Collective(Kind),
    MockUp(usize),
}

/// By subject and size.
type Timings = BTreeMap<(Subject, u64), Timing>;

/// The collectives that have a pattern guideline.
pub fn checked_collectives() -> BTreeSet<Kind> {
    PATTERNS.iter().map(|pattern| pattern.collective).collect()
}

/// Checks `collectives` at `sizes` on a simulated machine, in parallel.
pub fn check_simulated(
    stopwatch: &Stopwatch,
    library: &Library,
    collectives: &BTreeSet<Kind>,
    sizes: &BTreeSet<u64>,
    tolerance: Tolerance,
) -> Result<Vec<Check>> {
    let patterns = (0..PATTERNS.len()).filter(|index| collectives.contains(&PATTERNS[*index].collective));
    let subjects = collectives.iter().copied().map(Subject::Collective).chain(patterns.map(Subject::MockUp));
    let cases: Vec<_> =
        subjects.flat_map(|subject| sizes.iter().map(move |bytes| (subject, *bytes))).collect();
    let timings = cases.par_iter().with_max_len(1).map(|&(subject, bytes)| {
        let timing = match subject {
            Subject::Collective(kind) => stopwatch.time(&[Part::Call(kind, Amount::Same)], bytes, library),
            Subject::MockUp(index) => stopwatch.time(PATTERNS[index].parts, bytes, library),
        };
        (stopwatch.advance)(1.0 / cases.len() as f64);
        Ok(((subject, bytes), timing?))
    });
    Ok(judge(stopwatch.ranks(), &timings.collect::<Result<_>>()?, tolerance))
}

/// `time` over `other`. On an ideal machine both may be zero, so they count from the clock's tick.
pub(crate) fn ratio(time: f64, other: f64) -> f64 {
    const TICK: f64 = 1e-12;
    time.max(TICK) / other.max(TICK)
}

/// Every check that `timings` allow, by collective and size.
fn judge(ranks: u32, timings: &Timings, tolerance: Tolerance) -> Vec<Check> {
    let mut checks = Vec::new();
    for collective in Kind::ALL.map(|(kind, _)| kind).into_iter().filter(|kind| *kind != Kind::Barrier) {
        let own = Subject::Collective(collective);
        let series: Vec<_> = timings
            .range((own, 0)..=(own, u64::MAX))
            .map(|(key, timing)| (key.1, timing, timing.seconds()))
            .collect();
        for (nth, &(bytes, timing, time_s)) in series.iter().enumerate() {
            let compare =
                |guideline: String, mock_up: String, mock_up_time_s: f64, tested: Option<&Timing>| {
                    let p_value = tested
                        .filter(|other| timing.samples.len().min(other.samples.len()) >= FEWEST_SAMPLES)
                        .map(|other| rank_sum(&timing.samples, &other.samples));
                    let slowdown = ratio(time_s, mock_up_time_s);
                    let violated = match p_value {
                        Some(p_value) => p_value <= SIGNIFICANCE && slowdown > 1.0 + tolerance.tested,
                        None => slowdown > 1.0 + tolerance.plain,
                    };
                    Check {
                        guideline,
                        collective,
                        ranks,
                        bytes,
                        slowdown,
                        time_s,
                        algorithm: timing.used.first().map(ToString::to_string),
                        mock_up,
                        mock_up_time_s,
                        summed: tested.is_some_and(|other| other.is_summed),
                        p_value,
                        violated,
                        wins: false,
                    }
                };
            let first = checks.len();
            for (index, pattern) in PATTERNS.iter().enumerate().filter(|(_, p)| p.collective == collective) {
                if let Some(other) = timings.get(&(Subject::MockUp(index), bytes)) {
                    checks.push(compare(
                        pattern.guideline(),
                        pattern.mock_up(),
                        other.seconds(),
                        Some(other),
                    ));
                }
            }
            if let Some(&(more, other, seconds)) = series.get(nth + 1) {
                checks.push(compare(
                    MONOTONY.into(),
                    format!("one call of {}", Size(more)),
                    seconds,
                    Some(other),
                ));
            }
            let parts = series[..nth].iter().filter(|(part, ..)| *part > 0);
            let splits = parts.map(|&(part, _, seconds)| (part, bytes.div_ceil(part) as f64 * seconds));
            if let Some((part, seconds)) = splits.min_by(|a, b| a.1.total_cmp(&b.1)) {
                let mock_up = format!("{} calls of {}", bytes.div_ceil(part), Size(part));
                checks.push(compare(SPLIT_ROBUSTNESS.into(), mock_up, seconds, None));
            }
            let violations = checks[first..].iter_mut().rev().filter(|check| check.violated);
            if let Some(worst) = violations.max_by(|a, b| a.slowdown.total_cmp(&b.slowdown)) {
                worst.wins = true;
            }
        }
    }
    checks
}
