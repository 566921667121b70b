//! What checking guidelines and tuning share: timing collectives on one machine at several rank counts.

use std::collections::BTreeSet;
use std::sync::Mutex;

use hopsim_scenario::seeds::MAX_SEEDS;
use hopsim_scenario::{Platform, Scenario, ScenarioBuilder};
use hopsim_sim::collective::Kind;
use hopsim_sim::network::Model;
use hopsim_sim::{Error, Result, unknown_name};
use serde::Serialize;

use crate::timer::Timer;
use crate::{Observer, UNNAMED};

/// From this many ranks on, tuning every collective takes minutes.
const MANY_RANKS: u32 = 768;

/// The cases to time. Each combination of a rank count, a collective and a size is one.
#[derive(Clone, Debug)]
pub struct Cases {
    /// What the result calls the machine.
    pub machine_name: Option<String>,
    /// The numbers of ranks. If empty, the scenario's `ranks`.
    pub ranks: Vec<u32>,
    /// The collectives. If empty, all that can be checked or tuned.
    pub collective: Vec<Kind>,
    /// Bytes per rank or block. If empty, sizes from 1 B to 1 MiB.
    pub size: Vec<u64>,
    /// The bytes in an element. Sizes that it does not divide get smaller elements. Default 4.
    pub element: u32,
    /// The runs of each case, with successive seeds, if the machine has noise. Default 10.
    pub repetitions: u32,
}

impl Default for Cases {
    fn default() -> Cases {
        let (machine_name, ranks, collective, size) = Default::default();
        Cases { machine_name, ranks, collective, size, element: 4, repetitions: 10 }
    }
}

/// What the cases were simulated on.
#[derive(Clone, Debug, Serialize)]
pub struct Conditions {
    /// What the machine is called.
    pub machine: String,
    /// The network model.
    pub model: Model,
    /// What chooses the machine's algorithms.
    pub library: String,
    /// The size of an element.
    pub element_bytes: u32,
    /// The runs of each case.
    pub repetitions: u32,
    /// The notes on the machine that any run on it would have, such as its keys without effect.
    pub remarks: Vec<String>,
    /// The whole scenario.
    #[serde(skip)]
    pub scenario: Scenario,
}

impl Conditions {
    /// The conditions in one line.
    pub fn summary(&self) -> String {
        let Conditions { machine, library, element_bytes, repetitions, .. } = self;
        let model = self.model.name();
        let runs = if *repetitions > 1 { format!(", median of {repetitions} runs") } else { String::new() };
        format!("{machine}, {model} model, {library}; elements of {element_bytes} bytes, slowest rank{runs}")
    }
}

/// What is `chosen`, or the `default` if nothing is.
pub(crate) fn chosen_or<T: Copy + Ord>(chosen: &[T], default: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    if chosen.is_empty() { default.into_iter().collect() } else { chosen.iter().copied().collect() }
}

impl Cases {
    /// The collectives to time, which must be among the `possible` ones. An error calls such a one `what`.
    pub(crate) fn collectives(&self, possible: BTreeSet<Kind>, what: &str) -> Result<BTreeSet<Kind>> {
        if let Some(kind) = self.collective.iter().find(|kind| !possible.contains(kind)) {
            let problem = unknown_name(what, kind.name(), possible.iter().map(|kind| kind.name()));
            return Err(Error::input(problem).at("`collective=`"));
        }
        Ok(chosen_or(&self.collective, possible))
    }

    /// Builds the machine for each rank count, does `work` on it, and joins the rows that this gives.
    pub(crate) fn run<Row>(
        &self,
        builder: &ScenarioBuilder,
        observer: &dyn Observer,
        mut work: impl FnMut(&Timer) -> Result<Vec<Row>>,
    ) -> Result<(Conditions, Vec<Row>)> {
        if self.element == 0 || !(1..=MAX_SEEDS).contains(&self.repetitions) {
            let remedy = format!("give `element=` 1 byte or more, and `repetitions=` 1 to {MAX_SEEDS}");
            return Err(Error::input(remedy));
        }
        let merged = builder.merge()?;
        let (scenario, locate) = (merged.scenario()?, |error| merged.locate(error));
        let counts = chosen_or(&self.ranks, scenario.ranks);
        if counts.first().is_none_or(|fewest| *fewest < 2) {
            return Err(Error::input("a collective needs two ranks or more; give them, as in `ranks=16,64`"));
        }
        let platforms = counts.iter().map(|ranks| Platform::new(&scenario, Some(*ranks)));
        let platforms = platforms.collect::<Result<Vec<_>>>().map_err(locate)?;
        let library = &platforms[0].library().map_err(locate)?;
        if counts.last() >= Some(&MANY_RANKS) && self.collective.is_empty() {
            observer.warn("the work grows with the square of the ranks; `collective=`, `size=` and `model=analytic` shorten it");
        }

        let (seed, element, done, mut rows) = (scenario.seed, self.element, Mutex::new(0.0), Vec::new());
        let repetitions = if platforms[0].host().noise.is_on() { self.repetitions } else { 1 };
        for platform in &platforms {
            let advance = &|share: f64| {
                let Ok(mut done) = done.lock() else { return Ok(()) };
                *done += share / counts.len() as f64;
                observer.advance(*done, &format!("{} ranks", platform.ranks()))
            };
            let timer = Timer { platform, library, seed, element, repetitions, observer, advance };
            rows.extend(work(&timer).map_err(locate)?);
        }
        let remarks = scenario.remarks(&platforms, &library.unused_keys());
        let machine = self.machine_name.as_deref().unwrap_or(UNNAMED).to_owned();
        let (model, library) = (platforms[0].model(), library.name());
        let conditions =
            Conditions { machine, model, library, element_bytes: element, repetitions, remarks, scenario };
        Ok((conditions, rows))
    }
}
