//! Performance guidelines for collectives, after Hunold and Carpen-Amarie's PGMPI.
//!
//! A collective should be no slower than a mock-up, which emulates it with others (the patterns), than itself with more
//! data (monotony), or than several calls with a part of the data each (split-robustness).

pub(crate) mod catalogue;
mod checks;
mod measured;

use std::collections::BTreeMap;
use std::path::PathBuf;

use hopsim_scenario::ScenarioBuilder;
use hopsim_sim::{Error, Result};
use serde::{Serialize, Serializer};
use serde_json::json;

use self::catalogue::{Amount, Part};
pub use self::catalogue::{PATTERNS, Pattern};
pub use self::checks::Check;
use self::checks::{Subject, checks};
pub use self::measured::check_measured;
use crate::Observer;
use crate::study::{Cases, Conditions, chosen_or};

/// PGMPI's sizes, in bytes per rank or block.
pub(crate) const DEFAULT_SIZES: [u64; 22] = [
    1, 2, 4, 8, 16, 32, 64, 100, 128, 256, 512, 1024, 1500, 2048, 4096, 5000, 8192, 10_000, 16_384, 32_768,
    102_400, 1_048_576,
];

/// The largest p-value that counts as significant.
pub const SIGNIFICANCE: f64 = 0.05;
/// The name of the guideline that less data takes no longer.
pub const MONOTONY: &str = "monotony";
/// The name of the guideline that one call takes no longer than several smaller ones.
pub const SPLIT_ROBUSTNESS: &str = "split-robustness";

const DEFAULT_TOLERANCE: f64 = 0.05;

/// What to check.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The rank counts, collectives and sizes.
    pub cases: Cases,
    /// The share by which a collective may be slower than what it is compared with. Default: 0.05, but 0 for
    /// measurements with enough samples for the rank-sum test.
    pub tolerance: Option<f64>,
}

/// By how much a collective may lose, as a share of the time that it is compared with.
#[derive(Clone, Copy, Debug)]
pub struct Tolerance {
    /// Where only the medians are compared.
    pub plain: f64,
    /// Where the rank-sum test must be significant too.
    pub tested: f64,
}

impl Tolerance {
    /// The `stated` tolerance for both kinds of comparison, or else their defaults.
    fn new(stated: Option<f64>, default_if_tested: f64) -> Result<Tolerance> {
        if stated.is_some_and(|share| !share.is_finite() || share < 0.0) {
            return Err(Error::input("it is out of range; give a share of 0 or more").at("`tolerance=`"));
        }
        let [plain, tested] = [DEFAULT_TOLERANCE, default_if_tested].map(|default| stated.unwrap_or(default));
        Ok(Tolerance { plain, tested })
    }
}

/// The guidelines, checked on a machine or on measurements.
#[derive(Clone, Debug)]
pub struct Guidelines {
    /// The machine, if the times were simulated.
    pub simulated: Option<Conditions>,
    /// The files, if the times were measured.
    pub files: Vec<PathBuf>,
    /// What counted as a violation.
    pub tolerance: Tolerance,
    /// Every check, by rank count, collective and size.
    pub checks: Vec<Check>,
}

impl Guidelines {
    /// The checks that found a violation.
    pub fn violations(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.violated)
    }

    /// Whether any check had enough samples for the rank-sum test.
    pub fn is_tested(&self) -> bool {
        self.checks.iter().any(|check| check.p_value.is_some())
    }
}

/// It serialises to the conditions, the number of `checks`, and the `violations` among them.
impl Serialize for Guidelines {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let test = json!({"significance": SIGNIFICANCE, "tolerance": self.tolerance.tested});
        let fields = json!({
            "simulated": self.simulated,
            "tolerance": self.tolerance.plain,
            "rank_sum_test": self.is_tested().then_some(test),
            "checks": self.checks.len(),
            "violations": Vec::from_iter(self.violations()),
        });
        fields.serialize(serializer)
    }
}

/// Checks the guidelines on the machine of `builder`.
///
/// ```
/// use hopsim_scenario::ScenarioBuilder;
/// use hopsim_sim::collective::Kind;
/// use hopsim_validation::guidelines::{Options, check_simulated};
/// use hopsim_validation::study::Cases;
///
/// let mut builder = ScenarioBuilder::default();
/// builder.assign("machine=generic-edr")?.assign("machine.collectives.force.allreduce.algorithm=ring")?;
/// let cases = Cases { ranks: vec![16], collective: vec![Kind::Allreduce], size: vec![256], ..Cases::default() };
///
/// let result = check_simulated(&builder, &Options { cases, tolerance: None }, &())?;
/// assert!(result.violations().any(|check| check.guideline == "allreduce <= reduce + bcast"));
/// # Ok::<(), hopsim_scenario::Error>(())
/// ```
pub fn check_simulated(
    builder: &ScenarioBuilder,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Guidelines> {
    // The tolerance holds for tested checks too, so that a little noise does not change the verdicts.
    let (cases, tolerance) = (&options.cases, Tolerance::new(options.tolerance, DEFAULT_TOLERANCE)?);
    let with_pattern = PATTERNS.iter().map(|pattern| pattern.collective).collect();
    let collectives = cases.collectives(with_pattern, "collective with guidelines")?;
    let patterns = (0..PATTERNS.len()).filter(|index| collectives.contains(&PATTERNS[*index].collective));
    let subjects = collectives.iter().copied().map(Subject::Collective).chain(patterns.map(Subject::MockUp));
    let sizes = chosen_or(&cases.size, DEFAULT_SIZES);
    let to_time: Vec<_> =
        subjects.flat_map(|subject| sizes.iter().map(move |bytes| (subject, *bytes))).collect();
    let alone = BTreeMap::from_iter(collectives.iter().map(|&kind| (kind, [Part::Call(kind, Amount::Same)])));
    let parts = |subject| match subject {
        Subject::Collective(kind) => &alone[&kind][..],
        Subject::MockUp(index) => PATTERNS[index].parts,
    };
    let sequences = Vec::from_iter(to_time.iter().map(|&(subject, bytes)| (parts(subject), bytes)));
    let (conditions, checks) = cases.run(builder, observer, |timer| {
        let timings = to_time.iter().copied().zip(timer.time_all(&sequences)?).collect();
        Ok(checks(timer.platform.ranks(), &timings, tolerance))
    })?;
    Ok(Guidelines { simulated: Some(conditions), files: Vec::new(), tolerance, checks })
}
