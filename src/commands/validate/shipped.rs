//! The sets that ship with hopsim, side by side.

use hopsim_plots::{Axis, Bars, Figure, Report, Unit};
use hopsim_sim::Result;
use hopsim_validation::measurement::Role;
use hopsim_validation::score::Comparison;
use hopsim_validation::sets::Set;
use serde::Serialize;
use serde_json::json;

use super::view::{csv_rows, panels, scores};
use crate::output::{VERSION, View};
use hopsim_views::table::Rows;

const TITLE: &str = "Errors on the rows that calibration never saw";
const ANCHORS: &str = "Sets with no `predict` rows are single published figures, on which their presets are anchored; they validate nothing.";

pub struct ShippedView(pub Vec<(&'static Set, Comparison)>);

impl ShippedView {
    /// Each set's table, one below the other, behind a column that names it.
    fn stacked(&self, heading: &str, table: fn(&Comparison) -> Rows) -> Rows {
        let mut all = Rows::default();
        for (set, comparison) in &self.0 {
            let Rows { header, rows } = table(comparison);
            all.header = [vec![heading.to_owned()], header].concat();
            all.rows.extend(rows.into_iter().map(|row| [vec![set.name.to_owned()], row].concat()));
        }
        all
    }

    fn predicted(&self) -> impl Iterator<Item = &(&'static Set, Comparison)> {
        self.0.iter().filter(|(_, comparison)| comparison.score(Role::Predict).is_some())
    }
}

impl View for ShippedView {
    fn json(&self) -> impl Serialize {
        let sets: Vec<_> = self
            .0
            .iter()
            .map(|(set, comparison)| json!({"name": set.name, "scores": comparison.scores}))
            .collect();
        let mut rows = Vec::new();
        for (set, comparison) in &self.0 {
            rows.extend(comparison.rows.iter().map(|scored| {
                let mut row = json!(scored);
                row["set"] = set.name.into();
                row
            }));
        }
        json!({"sets": sets, "rows": rows})
    }

    fn text(&self) -> String {
        format!(
            "{}\n{ANCHORS}\n`hopsim validate --machine SET` shows one set in full.\n",
            self.stacked("Set", scores).text()
        )
    }

    fn rows(&self) -> Rows {
        self.stacked("set", csv_rows)
    }

    fn figure(&self) -> Result<Figure> {
        let scores: Vec<_> =
            self.predicted().filter_map(|(_, comparison)| comparison.score(Role::Predict)).collect();
        let sets = Axis::categories("", self.predicted().map(|(set, _)| set.name));
        let bars = Bars::grouped(TITLE, sets, Axis::linear("Error", Unit::Percent))
            .series("median", scores.iter().map(|score| score.median))
            .series("90th percentile", scores.iter().map(|score| score.p90));
        Ok(bars.into())
    }

    fn report(&self) -> Result<Report> {
        let answer =
            "Each machine was calibrated on its `fit` rows alone, and is scored on its `predict` rows.";
        let report = Report::new("hopsim against real machines", answer, VERSION).figure(self.figure()?);
        let report = report.table(self.stacked("Set", scores).titled("Errors")).note(ANCHORS);
        Ok(self
            .predicted()
            .fold(report, |report, (set, comparison)| report.figure(panels(set.name, comparison))))
    }
}
