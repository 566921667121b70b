//! The violations of the performance guidelines.

use hopsim_plots::{Figure, Report};
use hopsim_sim::{Result, Size};
use hopsim_validation::guidelines::{Check, Guidelines, MONOTONY, SIGNIFICANCE, SPLIT_ROBUSTNESS};
use serde::Serialize;

use super::{Cell, heat_map, records, report, size_range, times};
use crate::View;
use crate::table::{Rows, count, percent, seconds};

const TITLE: &str = "Performance guidelines";

/// The guidelines on a machine or on measurements.
#[derive(Serialize)]
#[serde(transparent)]
pub struct GuidelinesView<'a> {
    /// What to show.
    pub guidelines: &'a Guidelines,
    /// Whether the text lists every violation, and not only the worst at each size.
    #[serde(skip)]
    pub all: bool,
}

/// The name of the guideline of `check`, unless that is a pattern.
fn named_guideline(check: &Check) -> Option<&'static str> {
    [MONOTONY, SPLIT_ROBUSTNESS].into_iter().find(|name| *name == check.guideline)
}

impl GuidelinesView<'_> {
    fn answer(&self) -> String {
        let (checks, violations) = (count(self.guidelines.checks.len() as u64), self.guidelines.violations());
        let Some(worst) = violations.max_by(|a, b| a.slowdown.total_cmp(&b.slowdown)) else {
            return format!("None of {checks} checks finds a violation.");
        };
        let found = count(self.guidelines.violations().count() as u64);
        let case = format!("{} of {} on {} ranks", worst.collective.name(), Size(worst.bytes), worst.ranks);
        let loss = format!("{case} takes {} as long as {}", times(worst.slowdown), worst.mock_up);
        format!("{found} of {checks} checks find a violation. The worst: {loss}.")
    }

    /// Where the times come from, and what counts as a violation.
    fn method(&self) -> String {
        let Guidelines { simulated, files, tolerance, .. } = self.guidelines;
        let files = Vec::from_iter(files.iter().map(|path| path.to_string_lossy())).join(", ");
        let source = simulated.as_ref().map_or(files, |conditions| conditions.summary());
        let (plain, tested) = (percent(tolerance.plain), percent(tolerance.tested));
        let test = format!("over {tested} with a one-sided rank-sum p <= {SIGNIFICANCE}; without a test, ");
        let test = if self.guidelines.is_tested() { &test } else { "" };
        format!("{source}\nA violation is a loss {test}over {plain}.")
    }

    /// With `all`, a row for every violation. Otherwise, neighbouring sizes that lose most to the same mock-up
    /// share a row, which shows the worst of them.
    fn table(&self, all: bool) -> Rows {
        let Guidelines { checks, simulated, .. } = self.guidelines;
        let is_tested = self.guidelines.is_tested();
        let by_size =
            checks.chunk_by(|a, b| (a.ranks, a.collective, a.bytes) == (b.ranks, b.collective, b.bytes));
        let shown: Vec<Option<&Check>> = match all {
            true => self.guidelines.violations().map(Some).collect(),
            false => by_size.map(|checks| checks.iter().find(|check| check.wins)).collect(),
        };
        let key =
            |check: &Check| (check.ranks, check.collective, check.guideline.clone(), check.algorithm.clone());
        let rows = shown.chunk_by(|a, b| !all && a.map(key) == b.map(key)).filter_map(|run| {
            let worst = run.iter().flatten().max_by(|a, b| a.slowdown.total_cmp(&b.slowdown))?;
            let remark = named_guideline(worst).or(worst.summed.then_some("summed"));
            let row = [
                worst.ranks.to_string(),
                worst.collective.name().to_owned(),
                size_range(run[0]?.bytes, run[run.len() - 1]?.bytes),
                times(worst.slowdown),
                Size(worst.bytes).to_string(),
                seconds(worst.time_s),
                remark.map_or(worst.mock_up.clone(), |remark| format!("{} ({remark})", worst.mock_up)),
            ];
            let p_value = is_tested.then(|| worst.p_value.map_or(String::new(), |p| format!("{p:.1e}")));
            Some(row.into_iter().chain(p_value).chain(worst.algorithm.clone()))
        });
        let header = ["ranks", "collective", "sizes", "slowdown", "at", "time", "loses to"].into_iter();
        Rows::new(header.chain(is_tested.then_some("p")).chain(simulated.as_ref().map(|_| "algorithm")), rows)
    }

    /// For each rank count, a heat map of each kind of guideline.
    fn figures(&self) -> Vec<Figure> {
        let kinds =
            [("Mock-ups", None), ("Monotony", Some(MONOTONY)), ("Split-robustness", Some(SPLIT_ROBUSTNESS))];
        let maps = self.guidelines.checks.chunk_by(|a, b| a.ranks == b.ranks).flat_map(|checks| {
            kinds.map(|(title, name)| {
                let cells = checks.iter().filter(|check| named_guideline(check) == name).map(|check| {
                    let row = if name.is_some() { check.collective.name() } else { &check.guideline };
                    Cell { row, bytes: check.bytes, ratio: check.slowdown, stands_out: check.violated }
                });
                let title = format!("{title} on {} ranks; numbers mark violations", checks[0].ranks);
                heat_map(title, "Slowdown", cells)
            })
        });
        maps.flatten().collect()
    }
}

impl View for GuidelinesView<'_> {
    fn notes(&self) -> Vec<String> {
        self.guidelines.simulated.iter().flat_map(|conditions| conditions.remarks.clone()).collect()
    }

    fn text(&self) -> String {
        let table = self.guidelines.violations().next().map(|_| self.table(self.all).text() + "\n");
        let hint = "A row shows the worst of its sizes; `all=true` lists every violation.\n";
        let hint = if table.is_some() && !self.all { hint } else { "" };
        format!("{}\n\n{}{}\n{hint}", self.method(), table.unwrap_or_default(), self.answer())
    }

    fn rows(&self) -> Rows {
        records(&self.guidelines.checks)
    }

    fn figure(&self) -> Result<Figure> {
        Ok(crate::combined(TITLE, 1, self.figures()))
    }

    fn report(&self) -> Result<Report> {
        let report = report(TITLE, &self.answer(), self.guidelines.simulated.as_ref(), self.figures());
        Ok(report.table(self.table(true).titled("Violations")).note(&self.method()))
    }
}
