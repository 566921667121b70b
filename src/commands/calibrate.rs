//! `hopsim calibrate`.

use std::path::PathBuf;

use hopsim_plots::{Figure, Report};
use hopsim_sim::{Error, Result};
use hopsim_validation::calibrate::{Calibration, calibrate, check_pin};
use hopsim_validation::score::{Extras, expected_messages};
use serde::Serialize;

use super::validate::files::Files;
use super::validate::{tick, view, warn_if_long};
use crate::flags::Overrides;
use crate::output::{Outputs, VERSION, View, note, warn, write_file};
use crate::progress::Monitor;
use hopsim_views::table::{Rows, cell};

/// A median error above this means that the machine or the files are not what they were said to be.
const POOR_FIT: f64 = 0.2;

/// Fit a machine's MPI, NIC, PCIe and GPU costs to measurements
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopsim calibrate --machine network.yaml latency.out@2x1 bw.out@2x1 allreduce.out@2x32 -o fitted.yaml
  hopsim calibrate --machine generic-edr imb.out --nodes 2 --pin mpi.eager_limit=8KiB -o fitted.yaml --plot fit.svg")]
pub struct Args {
    /// A preset's name or a machine file; `topology` and `link` are enough
    #[arg(long)]
    machine: String,
    /// Write the fitted machine here
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep a key or a section as the machine has it, or at this value; --set pins too. May be repeated
    #[arg(long, value_name = "KEY[=VALUE]")]
    pin: Vec<String>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    files: Files,
    #[command(flatten, next_help_heading = "Output")]
    outputs: Outputs,
}

fn key_of(assignment: &str) -> String {
    assignment.split('=').next().unwrap_or_default().trim().to_owned()
}

pub fn run(args: Args) -> Result<()> {
    if args.files.paths().is_empty() {
        return Err(Error::input("there are no measurements; name at least one file of benchmark output"));
    }
    let mut draft = args.overrides.on_machine(&args.machine)?;
    for pin in &args.pin {
        check_pin(&key_of(pin))?;
        if pin.contains('=') {
            draft.assign(&format!("machine.{}", pin.trim_start_matches("machine.")))?;
        }
    }
    let start = draft.merge()?;
    args.outputs.check(&[&start.inputs[..], &args.files.paths()].concat(), &[&args.output])?;
    let rows = args.files.read(&args.files.hints(&start, &start.scenario()?)?)?;
    let pins: Vec<_> = args.pin.iter().chain(&args.overrides.set).map(|pin| key_of(pin)).collect();
    let fit: Vec<_> = rows.iter().filter(|row| row.role == Default::default()).cloned().collect();
    warn_if_long(expected_messages(&fit, &Extras::default()));
    let monitor = Monitor::new(None);
    let calibration = calibrate(&start, &rows, &pins, &|done| tick(&monitor, done, "fitting"))
        .map_err(|error| start.locate(error))?;
    drop(monitor);
    calibration.comparison.remarks.iter().for_each(|remark| note(remark));
    if calibration.comparison.scores.iter().any(|score| score.median > POOR_FIT) {
        warn(
            "the fit is poor, so do not rely on this machine; check the link rate, each file's nodes and the pins",
        );
    }

    let yaml = calibration.yaml(start.text());
    if let Some(path) = &args.output {
        write_file(path, |out| out.write_all(yaml.as_bytes()))?;
    }
    args.outputs.show(&CalibrationView { calibration, yaml, output: args.output })
}

struct CalibrationView {
    calibration: Calibration,
    yaml: String,
    output: Option<PathBuf>,
}

impl CalibrationView {
    fn values(&self) -> Rows {
        let rows = self
            .calibration
            .values
            .iter()
            .map(|fitted| [fitted.key.clone(), cell(&fitted.value), fitted.remark.clone()]);
        Rows::new(["Key", "Value", "What the rows say"], rows)
    }

    fn unseen(&self) -> Option<String> {
        let keys = &self.calibration.unseen;
        (!keys.is_empty())
            .then(|| format!("No row shows these costs, so they are left out: {}.", keys.join(", ")))
    }
}

impl View for CalibrationView {
    fn json(&self) -> impl Serialize {
        &self.calibration
    }

    fn text(&self) -> String {
        let written = match &self.output {
            Some(path) => format!("Wrote {}.", path.display()),
            None => "Nothing was written; -o FILE keeps the machine.".to_owned(),
        };
        let unseen = self.unseen().map_or(String::new(), |unseen| format!("\n{unseen}\n"));
        let values = if self.calibration.values.is_empty() {
            "No value was fitted.\n".to_owned()
        } else {
            self.values().text()
        };
        let findings = view::findings(&self.calibration.comparison);
        format!("{values}{unseen}{findings}\n{}\n{written}\n", self.calibration.summary())
    }

    fn rows(&self) -> Rows {
        view::csv_rows(&self.calibration.comparison)
    }

    fn figure(&self) -> Result<Figure> {
        Ok(view::panels("Measured against the fitted machine", &self.calibration.comparison))
    }

    fn report(&self) -> Result<Report> {
        let report = Report::new("Calibration", &self.calibration.summary(), VERSION)
            .table(self.values().titled("Fitted values"));
        let report = self.unseen().iter().fold(report, |report, unseen| report.note(unseen));
        Ok(view::add_to_report(report, &self.calibration.comparison).configuration(&self.yaml))
    }
}
