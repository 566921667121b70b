//! `hopsim guidelines`.

pub mod study;

use std::collections::BTreeSet;
use std::path::PathBuf;

use hopsim_plots::{Figure, Report};
use hopsim_sim::{Error, Result, Size};
use hopsim_validation::guidelines::{
    Check, DEFAULT_SIZES, MONOTONY, SIGNIFICANCE, SPLIT_ROBUSTNESS, Tolerance, check_measured,
    check_simulated, checked_collectives,
};
use serde::Serialize;
use serde_json::json;

use self::study::{Cell, Setting, Study, heat_map, size_range, stacked, times};
use crate::output::{Outputs, View, warn};
use hopsim_views::table::{Rows, count, percent, seconds};

const TITLE: &str = "Performance guidelines";
const DEFAULT_TOLERANCE: f64 = 0.05;

/// Check the performance guidelines of collectives, on a machine or on measurements
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopsim guidelines --machine angara-desmos --ranks 16,32 --plot guidelines.svg
  hopsim guidelines reprompi-*.txt")]
pub struct Args {
    /// Output of ReproMPI, to check in place of a machine
    #[arg(value_name = "FILE", conflicts_with_all = ["element", "repetitions", "model", "ranks_per_node", "seed", "set"])]
    measurements: Vec<PathBuf>,
    /// A preset's name or a machine file
    #[arg(long, required_unless_present = "measurements", conflicts_with = "measurements")]
    machine: Option<String>,
    #[command(flatten)]
    study: Study,
    /// By how much a collective may lose [default: 5%; none for measurements that the rank-sum test judges]
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    tolerance: Option<f64>,
    #[command(flatten, next_help_heading = "Output")]
    outputs: Outputs,
    /// List every violation, and not only the mock-up that wins at each size
    #[arg(long)]
    all: bool,
}

fn share(text: &str) -> Result<f64, String> {
    let number = text
        .trim()
        .strip_suffix('%')
        .or((text == "0").then_some(text))
        .and_then(|number| number.trim().parse().ok());
    let percent = number.filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
    percent.map(|percent| percent / 100.0).ok_or_else(|| "write a percentage such as 5%".to_owned())
}

pub fn run(args: Args) -> Result<()> {
    let (study, plain) = (&args.study, args.tolerance.unwrap_or(DEFAULT_TOLERANCE));
    // PGMPI's test has no smallest effect. A simulation keeps its verdicts when a little noise is added.
    let tested = if args.machine.is_some() { plain } else { args.tolerance.unwrap_or(0.0) };
    let tolerance = Tolerance { plain, tested };
    let (setting, checks) = match &args.machine {
        Some(machine) => {
            let collectives = study.collectives(checked_collectives(), "collective with guidelines")?;
            let sizes = study.sizes(DEFAULT_SIZES);
            let (setting, checks) = study.run(machine, (&args.outputs, &None), |stopwatch, library| {
                check_simulated(stopwatch, library, &collectives, &sizes, tolerance)
            })?;
            (Some(setting), checks)
        }
        None => (None, measured(&args, tolerance)?),
    };
    args.outputs.show(&Verdict { args: &args, setting, tolerance, checks })
}

fn measured(args: &Args, tolerance: Tolerance) -> Result<Vec<Check>> {
    let Study { ranks, collective, .. } = &args.study;
    args.outputs.check(&args.measurements, &[])?;
    let mut measured = check_measured(&args.measurements, ranks.first().copied(), tolerance)?;
    measured.notes.iter().for_each(|note| warn(note));
    if !measured.unknown_tests.is_empty() {
        let names = Vec::from_iter(measured.unknown_tests).join(", ");
        warn(&format!(
            "these tests are no collective or known mock-up, and are left out: {}",
            names.escape_debug()
        ));
    }
    let sizes = args.study.sizes(measured.checks.iter().map(|check| check.bytes));
    measured.checks.retain(|check| {
        (ranks.is_empty() || ranks.contains(&check.ranks))
            && (collective.is_empty() || collective.contains(&check.collective))
            && sizes.contains(&check.bytes)
    });
    if measured.checks.is_empty() {
        return Err(Error::input(
            "nothing was measured at those --ranks, --collective and --size; leave them out",
        ));
    }
    Ok(measured.checks)
}

struct Verdict<'a> {
    args: &'a Args,
    setting: Option<Setting>,
    tolerance: Tolerance,
    checks: Vec<Check>,
}

impl Verdict<'_> {
    fn violations(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.violated)
    }

    fn is_tested(&self) -> bool {
        self.checks.iter().any(|check| check.p_value.is_some())
    }

    fn answer(&self) -> String {
        let checks = count(self.checks.len() as u64);
        let Some(worst) = self.violations().max_by(|a, b| a.slowdown.total_cmp(&b.slowdown)) else {
            return format!("None of {checks} checks finds a violation.");
        };
        let (found, name) = (count(self.violations().count() as u64), worst.collective.name());
        let (size, ranks, slowdown) = (Size(worst.bytes), worst.ranks, times(worst.slowdown));
        format!(
            "{found} of {checks} checks find a violation. The worst: {name} of {size} on {ranks} ranks takes {slowdown} as long as {}.",
            worst.mock_up
        )
    }

    fn method(&self) -> String {
        let files = || {
            self.args
                .measurements
                .iter()
                .map(|path| path.display().to_string())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let source = self.setting.as_ref().map_or_else(files, Setting::summary);
        let (plain, tested) = (percent(self.tolerance.plain), percent(self.tolerance.tested));
        let criterion = match self.is_tested() {
            true => format!(
                "over {tested} with a one-sided rank-sum p <= {SIGNIFICANCE}; without a test, over {plain}"
            ),
            false => format!("over {plain}"),
        };
        format!("{source}\nA violation is a loss {criterion}.")
    }

    /// With `all`, every violation. Otherwise neighbouring sizes with one winner share a row, which shows their worst.
    fn table(&self, all: bool) -> Rows {
        let by_size =
            self.checks.chunk_by(|a, b| (a.ranks, a.collective, a.bytes) == (b.ranks, b.collective, b.bytes));
        let shown: Vec<Option<&Check>> = match all {
            true => self.violations().map(Some).collect(),
            false => by_size.map(|checks| checks.iter().find(|check| check.wins)).collect(),
        };
        let key = |check: &Option<&'_ Check>| {
            check.map(|c| (c.ranks, c.collective, c.guideline.clone(), c.algorithm.clone()))
        };
        let rows = shown.chunk_by(|a, b| !all && key(a) == key(b)).filter_map(|run| {
            let worst = run.iter().flatten().max_by(|a, b| a.slowdown.total_cmp(&b.slowdown))?;
            let mock_up = match &*worst.guideline {
                guideline @ (MONOTONY | SPLIT_ROBUSTNESS) => format!("{} ({guideline})", worst.mock_up),
                _ if worst.summed => format!("{} (summed)", worst.mock_up),
                _ => worst.mock_up.clone(),
            };
            let mut row = vec![
                worst.ranks.to_string(),
                worst.collective.name().to_owned(),
                size_range(run[0]?.bytes, run[run.len() - 1]?.bytes),
                times(worst.slowdown),
                Size(worst.bytes).to_string(),
                seconds(worst.time_s),
                mock_up,
            ];
            row.extend(self.is_tested().then(|| worst.p_value.map_or(String::new(), |p| format!("{p:.1e}"))));
            row.extend(worst.algorithm.clone());
            Some(row)
        });
        let header = ["ranks", "collective", "sizes", "slowdown", "at", "time", "loses to"].into_iter();
        Rows::new(
            header.chain(self.is_tested().then_some("p")).chain(self.setting.as_ref().map(|_| "algorithm")),
            rows,
        )
    }

    fn figures(&self) -> Vec<Figure> {
        let counts: BTreeSet<_> = self.checks.iter().map(|check| check.ranks).collect();
        let maps = counts.into_iter().flat_map(|ranks| {
            [("Mock-ups", None), ("Monotony", Some(MONOTONY)), ("Split-robustness", Some(SPLIT_ROBUSTNESS))]
                .map(|(title, family)| {
                    let checks = self.checks.iter().filter(|check| {
                        check.ranks == ranks
                            && family
                                == [MONOTONY, SPLIT_ROBUSTNESS]
                                    .into_iter()
                                    .find(|name| *name == check.guideline)
                    });
                    let cells = checks.map(|check| Cell {
                        row: if family.is_some() {
                            check.collective.name().to_owned()
                        } else {
                            check.guideline.clone()
                        },
                        bytes: check.bytes,
                        ratio: check.slowdown,
                        stands_out: check.violated,
                    });
                    heat_map(format!("{title} on {ranks} ranks; numbers mark violations"), "Slowdown", cells)
                })
        });
        maps.flatten().collect()
    }
}

impl View for Verdict<'_> {
    fn json(&self) -> impl Serialize {
        json!({
            "simulated": self.setting,
            "tolerance": self.tolerance.plain,
            "rank_sum_test": self.is_tested().then(|| json!({"significance": SIGNIFICANCE, "tolerance": self.tolerance.tested})),
            "checks": self.checks.len(),
            "violations": self.violations().collect::<Vec<_>>(),
        })
    }

    fn text(&self) -> String {
        let table = self.violations().next().map(|_| self.table(self.args.all).text() + "\n");
        let is_shortened = table.is_some() && !self.args.all;
        let hint = if is_shortened {
            "A row shows the worst of its sizes; --all lists every violation.\n"
        } else {
            ""
        };
        format!("{}\n\n{}{}\n{hint}", self.method(), table.unwrap_or_default(), self.answer())
    }

    fn rows(&self) -> Rows {
        study::records(&self.checks)
    }

    fn figure(&self) -> Result<Figure> {
        Ok(stacked(TITLE, self.figures()))
    }

    fn report(&self) -> Result<Report> {
        let report = study::report(TITLE, &self.answer(), self.setting.as_ref());
        let report = self.figures().into_iter().fold(report, Report::figure);
        Ok(report.table(self.table(true).titled("Violations")).note(&self.method()))
    }
}
