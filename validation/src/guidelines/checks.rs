//! Turns the times of collectives and their mock-ups into checks of the guidelines.

use std::collections::BTreeMap;

use hopsim_sim::Size;
use hopsim_sim::collective::Kind;
use serde::Serialize;

use super::{MONOTONY, PATTERNS, SIGNIFICANCE, SPLIT_ROBUSTNESS, Tolerance};
use crate::statistics::{FEWEST_SAMPLES, rank_sum};
use crate::timer::{Timing, ratio};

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
    /// Whether this is the worst violation of the collective at this size, so that its mock-up is the fastest.
    pub wins: bool,
}

/// What was timed: a collective, or the mock-up of the pattern with this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Collective(Kind),
    MockUp(usize),
}

/// By subject and size.
pub type Timings = BTreeMap<(Subject, u64), Timing>;

/// A collective at one size: its bytes, its times, and their median.
type Case<'a> = (u64, &'a Timing, f64);

/// What a collective is compared with: the guideline, the mock-up in words, its time, and its samples if it
/// was timed as a whole.
type MockUp<'a> = (String, String, f64, Option<&'a Timing>);

/// All that the case `nth` of a collective's `series` of rising sizes can be compared with.
fn mock_ups<'a>(collective: Kind, series: &[Case<'a>], nth: usize, timings: &'a Timings) -> Vec<MockUp<'a>> {
    let (bytes, mut found) = (series[nth].0, Vec::new());
    for (pattern, index) in PATTERNS.iter().zip(0..).filter(|(own, _)| own.collective == collective) {
        let timing = timings.get(&(Subject::MockUp(index), bytes));
        found.extend(timing.map(|own| (pattern.guideline(), pattern.mock_up(), own.seconds(), timing)));
    }
    if let Some(&(more, timing, seconds)) = series.get(nth + 1) {
        found.push((MONOTONY.into(), format!("one call of {}", Size(more)), seconds, Some(timing)));
    }
    let smaller = series[..nth].iter().filter(|(part, ..)| *part > 0);
    let splits = smaller.map(|&(part, _, seconds)| (part, bytes.div_ceil(part) as f64 * seconds));
    if let Some((part, seconds)) = splits.min_by(|a, b| a.1.total_cmp(&b.1)) {
        let calls = format!("{} calls of {}", bytes.div_ceil(part), Size(part));
        found.push((SPLIT_ROBUSTNESS.into(), calls, seconds, None));
    }
    found
}

/// Every check that `timings` allow, by collective and size.
pub fn checks(ranks: u32, timings: &Timings, tolerance: Tolerance) -> Vec<Check> {
    let mut checks = Vec::new();
    for (collective, _) in Kind::ALL.into_iter().filter(|(kind, _)| *kind != Kind::Barrier) {
        let own = Subject::Collective(collective);
        let sizes = timings.range((own, 0)..=(own, u64::MAX));
        let series = Vec::from_iter(sizes.map(|(&(_, bytes), timing)| (bytes, timing, timing.seconds())));
        for (nth, &(bytes, timing, time_s)) in series.iter().enumerate() {
            let first = checks.len();
            for (guideline, mock_up, mock_up_time_s, other) in mock_ups(collective, &series, nth, timings) {
                let testable =
                    other.filter(|other| timing.samples.len().min(other.samples.len()) >= FEWEST_SAMPLES);
                let p_value = testable.map(|other| rank_sum(&timing.samples, &other.samples));
                let slowdown = ratio(time_s, mock_up_time_s);
                let violated = match p_value {
                    Some(p_value) => p_value <= SIGNIFICANCE && slowdown > 1.0 + tolerance.tested,
                    None => slowdown > 1.0 + tolerance.plain,
                };
                checks.push(Check {
                    guideline,
                    collective,
                    ranks,
                    bytes,
                    slowdown,
                    time_s,
                    algorithm: timing.used.first().map(ToString::to_string),
                    mock_up,
                    mock_up_time_s,
                    summed: other.is_some_and(|other| other.is_summed),
                    p_value,
                    violated,
                    wins: false,
                });
            }
            let violations = checks[first..].iter_mut().rev().filter(|check| check.violated);
            if let Some(worst) = violations.max_by(|a, b| a.slowdown.total_cmp(&b.slowdown)) {
                worst.wins = true;
            }
        }
    }
    checks
}
