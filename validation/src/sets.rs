//! The measurements that ship with hopsim, from `validation/sets`, built into the program.

use hopsim_scenario::ScenarioBuilder;
use hopsim_sim::Result;

use crate::calibrate::calibrate;
use crate::measurement::Row;
use crate::readers::{self, Hints};
use crate::score::{Comparison, Extras, compare};

/// The measurements of one machine.
pub struct Set {
    /// Its name, and that of its folder.
    pub name: &'static str,
    /// The YAML that calibration starts from. The sets of single published figures have none.
    pub start: Option<&'static str>,
    /// The YAML of the machine that it is scored on.
    pub machine: &'static str,
    measurements: &'static str,
}

macro_rules! of_set {
    ($name:literal, $file:literal) => {
        include_str!(concat!("../sets/", $name, "/", $file))
    };
}

macro_rules! sets {
    (fitted: $($name:literal),*; published: $($preset:literal),*) => {
        /// Every set.
        pub const SETS: &[Set] = &[
            $(Set {
                name: $name,
                start: Some(of_set!($name, "start.yaml")),
                machine: of_set!($name, "fitted.yaml"),
                measurements: of_set!($name, "measurements.csv"),
            },)*
            $(Set {
                name: $preset,
                start: None,
                machine: concat!("base: ", $preset),
                measurements: include_str!(concat!("../sets/published/", $preset, ".csv")),
            },)*
        ];
    };
}

sets! {
    fitted: "fugaku", "deep-est", "summit", "csd3", "chemnitz-k40", "dgx1", "h100";
    published: "angara-desmos", "ibm-sp2"
}

/// A scenario of only the machine that the YAML `text` describes.
pub fn draft_of(text: &str, name: &str) -> Result<ScenarioBuilder> {
    let indented: String = text.lines().map(|line| format!("  {line}\n")).collect();
    ScenarioBuilder::parse(&format!("machine:\n{indented}"), format!("set {name}").as_ref())
}

impl Set {
    /// Its measurements.
    pub fn rows(&self) -> Result<Vec<Row>> {
        Ok(readers::parse(self.measurements, self.name.as_ref(), &Hints::default())?.rows)
    }

    /// A scenario of the machine that it is scored on.
    pub fn draft(&self) -> Result<ScenarioBuilder> {
        draft_of(self.machine, self.name)
    }

    /// Fits its starting machine afresh, if it has one, and gives the YAML of the result.
    pub fn refit(&self) -> Result<Option<String>> {
        let fit = |start| calibrate(&draft_of(start, self.name)?.merge()?, &self.rows()?, &[], &|_| Ok(()));
        self.start.map(|start| Ok(fit(start)?.yaml(start))).transpose()
    }

    /// Its rows on the machine that the YAML `machine` describes.
    pub fn compare(&self, machine: &str) -> Result<Comparison> {
        compare(&draft_of(machine, self.name)?.scenario()?, &self.rows()?, &Extras::default(), &|_| Ok(()))
    }
}
