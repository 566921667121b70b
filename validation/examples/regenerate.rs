//! Fits every shipped set afresh, and rewrites its `fitted.yaml`, its preset if it has one, and the
//! tables of docs/accuracy.md. It prints how long each set takes.

use std::error::Error;
use std::fmt::Write as _;
use std::fs;
use std::io::{Write as _, stdout};
use std::path::Path;
use std::time::Instant;

use hopsim_scenario::{grouped, presets};
use hopsim_sim::Size;
use hopsim_validation::measurement::Role;
use hopsim_validation::score::{Comparison, Scored};
use hopsim_validation::sets::SETS;

/// Rows that are further off than this are listed.
const WRONG: f64 = 0.35;

/// `page` with `table` in place of what stands between the two marks called `name`.
fn with_table(page: &str, name: &str, table: &str) -> Result<String, String> {
    let mark = format!("<!-- {name} -->\n");
    match page.split(&mark).collect::<Vec<_>>()[..] {
        [before, _, after] => Ok(format!("{before}{mark}{table}{mark}{after}")),
        _ => Err(format!("docs/accuracy.md needs the line {} twice", mark.trim())),
    }
}

fn scores(name: &str, comparison: &Comparison) -> String {
    let cells = |role| match comparison.score(role) {
        Some(score) => format!("{} | {:.1}% | {:.1}%", score.rows, score.median * 100.0, score.p90 * 100.0),
        None => "0 | | ".to_owned(),
    };
    format!("| {name} | {} | {} |\n", cells(Role::Predict), cells(Role::Fit))
}

fn wrong_rows(name: &str, comparison: &Comparison) -> String {
    let cell = |Scored { row, error, .. }: &Scored| {
        let error = error.filter(|error| row.role == Role::Predict && error.abs() > WRONG)?;
        Some((row.experiment.label(), format!("{} {:+.0}%", Size(row.bytes), error * 100.0)))
    };
    let series = grouped(comparison.rows.iter().filter_map(cell)).into_iter();
    series.map(|(label, cells)| format!("| {name} | {label} | {} |\n", cells.join(", "))).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut errors =
        "| Set | `predict` rows | Median | 90th percentile | `fit` rows | Median | 90th percentile |\n"
            .to_owned();
    writeln!(errors, "|---|{}", "--:|".repeat(6))?;
    let mut wrong = "| Set | Benchmark | Size and error |\n|---|---|---|\n".to_owned();
    for set in SETS {
        let started = Instant::now();
        let fitted = set.refit()?;
        let fitting = started.elapsed();
        if let Some(fitted) = &fitted {
            fs::write(root.join(format!("validation/sets/{}/fitted.yaml", set.name)), fitted)?;
            if presets::text(set.name).is_some() {
                fs::write(root.join(format!("scenario/presets/{}.yaml", set.name)), fitted)?;
            }
        }
        let comparison = set.compare(fitted.as_deref().unwrap_or(set.machine))?;
        writeln!(
            stdout(),
            "{}: calibrated in {fitting:.1?}, validated in {:.1?}",
            set.name,
            started.elapsed() - fitting
        )?;
        errors += &scores(set.name, &comparison);
        wrong += &wrong_rows(set.name, &comparison);
    }
    let path = root.join("docs/accuracy.md");
    let page = with_table(&fs::read_to_string(&path)?, "errors", &errors)?;
    Ok(fs::write(path, with_table(&page, "wrong rows", &wrong)?)?)
}
