//! `hopsim tune`.

use std::path::PathBuf;

use hopsim_plots::{Figure, Report};
use hopsim_sim::Result;
use hopsim_validation::tune::{Tuned, default_sizes, tunable_collectives, tune};
use hopsim_workloads::collectives::rules::Rules;
use serde::Serialize;
use serde_json::json;

use super::guidelines::study::{self, Cell, Setting, Study, heat_map, size_range, stacked, times};
use crate::output::{Outputs, View, warn, write_file};
use hopsim_views::table::Rows;

const TITLE: &str = "Tuned collectives";
/// A smaller change is not worth a mention.
const NOTABLE: f64 = 1.05;

/// Write the best algorithms as an Open MPI rules file
#[derive(clap::Args)]
#[command(after_help = "Example:
  hopsim tune --machine angara-desmos --ranks 16,32 -o desmos.rules --plot gains.svg")]
pub struct Args {
    /// A preset's name or a machine file
    #[arg(long)]
    machine: String,
    #[command(flatten)]
    study: Study,
    /// Write the rules to this file
    #[arg(short, long, value_name = "RULES", help_heading = "Output")]
    output: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Output")]
    outputs: Outputs,
}

pub fn run(args: Args) -> Result<()> {
    let collectives = args.study.collectives(tunable_collectives(), "collective with rules")?;
    let (sizes, mut rules) = (args.study.sizes(default_sizes()), Rules::default());
    let (setting, rows) =
        args.study.run(&args.machine, (&args.outputs, &args.output), |stopwatch, library| {
            tune(stopwatch, library, &collectives, &sizes, &mut rules)
        })?;
    if let Some(path) = &args.output {
        let comment =
            format!("Written by hopsim tune for {}", setting.summary()).replace(char::is_control, " ");
        write_file(path, |out| write!(out, "# {comment}\n{rules}"))?;
    }
    if let Some(worst) =
        rows.iter().filter(|row| row.gain * NOTABLE < 1.0).min_by(|a, b| a.gain.total_cmp(&b.gain))
    {
        let (name, default) = (worst.collective.name(), &worst.default_algorithm);
        warn(&format!(
            "rules cannot always match the default: for {name}, {default} is up to {} as fast",
            times(1.0 / worst.gain)
        ));
    }
    args.outputs.show(&Tuning { setting, rows, file: args.output })
}

struct Tuning {
    setting: Setting,
    rows: Vec<Tuned>,
    file: Option<PathBuf>,
}

fn largest_gain(rows: &[Tuned]) -> &Tuned {
    rows.iter().fold(&rows[0], |best, row| if row.gain > best.gain { row } else { best })
}

fn mean_gain(rows: &[Tuned]) -> f64 {
    (rows.iter().map(|row| row.gain.ln()).sum::<f64>() / rows.len() as f64).exp()
}

impl Tuning {
    fn answer(&self) -> String {
        let (best, cases) = (largest_gain(&self.rows), self.rows.len());
        let (name, size) = (best.collective.name(), size_range(best.bytes, best.bytes));
        format!(
            "Over {cases} cases the gain is {} in geometric mean, and at most {} ({name} of {size} on {} ranks).",
            times(mean_gain(&self.rows)),
            times(best.gain),
            best.ranks
        )
    }

    /// A row for each rule.
    fn table(&self) -> Rows {
        let runs = self
            .rows
            .chunk_by(|a, b| (a.ranks, a.collective, a.choice()) == (b.ranks, b.collective, b.choice()));
        let rows = runs.map(|run| {
            let best = largest_gain(run);
            [
                best.ranks.to_string(),
                best.collective.name().to_owned(),
                size_range(run[0].bytes, run[run.len() - 1].bytes),
                best.choice(),
                times(mean_gain(run)),
                times(best.gain),
                best.default_algorithm.clone(),
            ]
        });
        Rows::new(["ranks", "collective", "sizes", "best", "mean gain", "most", "over"], rows)
    }

    fn figures(&self) -> Vec<Figure> {
        let maps = self.rows.chunk_by(|a, b| a.ranks == b.ranks).filter_map(|rows| {
            // The barrier would be alone in a column of its own.
            let cells = rows.iter().filter(|row| row.bytes > 0 || rows.len() == 1).map(|row| Cell {
                row: row.collective.name().to_owned(),
                bytes: row.bytes,
                ratio: row.gain,
                stands_out: row.gain.max(1.0 / row.gain) > NOTABLE,
            });
            heat_map(format!("Gain over the default on {} ranks", rows[0].ranks), "Gain", cells)
        });
        maps.collect()
    }
}

impl View for Tuning {
    fn json(&self) -> impl Serialize {
        json!({"simulated": self.setting, "mean_gain": mean_gain(&self.rows), "rows": self.rows})
    }

    fn text(&self) -> String {
        let usage = self.file.as_ref().map_or("Write the rules with -o FILE.".to_owned(), |path| {
            let path = path.display();
            format!(
                "Use them with\n  hopsim run --set machine.collectives.rules={path} ...\n  \
                mpirun --mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_dynamic_rules_filename {path} ..."
            )
        });
        let table = self.table().text();
        format!("{}\n\n{table}\n{}\n{usage}\n", self.setting.summary(), self.answer())
    }

    fn rows(&self) -> Rows {
        study::records(&self.rows)
    }

    fn figure(&self) -> Result<Figure> {
        Ok(stacked(TITLE, self.figures()))
    }

    fn report(&self) -> Result<Report> {
        let report = study::report(TITLE, &self.answer(), Some(&self.setting));
        let table = self.table().titled("Rules");
        Ok(self.figures().into_iter().fold(report, Report::figure).table(table).note(&self.setting.summary()))
    }
}
