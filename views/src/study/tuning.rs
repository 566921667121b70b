//! The fastest algorithms, and what they gain over a machine's own choice.

use hopsim_plots::{Figure, Report};
use hopsim_sim::{Result, Size};
use hopsim_validation::tune::{Tuned, Tuning, mean_gain};

use super::{Cell, heat_map, records, report, size_range, times};
use crate::View;
use crate::table::Rows;

const TITLE: &str = "Tuned collectives";
/// A gain or a loss by less than this factor is not worth a mention.
const NOTABLE_GAIN: f64 = 1.05;

/// The first of the rows with the largest gain.
fn best(rows: &[Tuned]) -> Option<&Tuned> {
    rows.iter().min_by(|a, b| b.gain.total_cmp(&a.gain))
}

fn answer(rows: &[Tuned]) -> String {
    let Some(&Tuned { collective, ranks, bytes, gain, .. }) = best(rows) else { return String::new() };
    let (cases, mean, most) = (rows.len(), times(mean_gain(rows)), times(gain));
    let case = format!("{} of {} on {ranks} ranks", collective.name(), Size(bytes));
    format!("Over {cases} cases the gain is {mean} in geometric mean, and at most {most} ({case}).")
}

/// A row for each rule.
fn table(rows: &[Tuned]) -> Rows {
    let rules =
        rows.chunk_by(|a, b| (a.ranks, a.collective, a.choice()) == (b.ranks, b.collective, b.choice()));
    let rows = rules.filter_map(|run| {
        let best = best(run)?;
        Some([
            best.ranks.to_string(),
            best.collective.name().to_owned(),
            size_range(run[0].bytes, run[run.len() - 1].bytes),
            best.choice(),
            times(mean_gain(run)),
            times(best.gain),
            best.default_algorithm.clone(),
        ])
    });
    Rows::new(["ranks", "collective", "sizes", "best", "mean gain", "most", "over"], rows)
}

/// A heat map for each rank count.
fn figures(rows: &[Tuned]) -> Vec<Figure> {
    let maps = rows.chunk_by(|a, b| a.ranks == b.ranks).filter_map(|rows| {
        // The barrier is left out, since it would be alone in a column of its own.
        let cells = rows.iter().filter(|row| row.bytes > 0 || rows.len() == 1).map(|row| {
            let stands_out = row.gain.max(1.0 / row.gain) > NOTABLE_GAIN;
            Cell { row: row.collective.name(), bytes: row.bytes, ratio: row.gain, stands_out }
        });
        heat_map(format!("Gain over the default on {} ranks", rows[0].ranks), "Gain", cells)
    });
    maps.collect()
}

impl View for Tuning {
    fn warnings(&self) -> Vec<String> {
        let losses = self.rows.iter().filter(|row| row.gain * NOTABLE_GAIN < 1.0);
        let Some(worst) = losses.min_by(|a, b| a.gain.total_cmp(&b.gain)) else { return Vec::new() };
        let (name, default) = (worst.collective.name(), &worst.default_algorithm);
        let loss = times(1.0 / worst.gain);
        vec![format!("rules cannot always match the default: for {name}, {default} is up to {loss} as fast")]
    }

    fn notes(&self) -> Vec<String> {
        self.simulated.remarks.clone()
    }

    fn text(&self) -> String {
        format!("{}\n\n{}\n{}\n", self.simulated.summary(), table(&self.rows).text(), answer(&self.rows))
    }

    fn rows(&self) -> Rows {
        records(&self.rows)
    }

    fn figure(&self) -> Result<Figure> {
        Ok(crate::combined(TITLE, 1, figures(&self.rows)))
    }

    fn report(&self) -> Result<Report> {
        let report = report(TITLE, &answer(&self.rows), Some(&self.simulated), figures(&self.rows));
        Ok(report.table(table(&self.rows).titled("Rules")).note(&self.simulated.summary()))
    }
}
