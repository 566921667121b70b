//! `hopsim validate`.

pub mod files;
mod shipped;
pub mod view;

use hopsim_scenario::{Placement, Scenario, to_yaml};
use hopsim_sim::{Error, Progress, Result, unknown_name};
use hopsim_validation::score::{Extras, compare, expected_messages};
use hopsim_validation::sets::{SETS, Set};

use self::files::Files;
use self::shipped::ShippedView;
use self::view::ValidationView;
use crate::flags::Overrides;
use crate::output::{Outputs, note, warn};
use crate::progress::Monitor;

/// Compare measurements with their simulation; with no arguments, those that ship with hopsim
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopsim validate
  hopsim validate --machine fitted.yaml latency.out@2x1 allreduce.out@8x32 --plot errors.svg
  hopsim validate --machine deep-est --placements 20")]
pub struct Args {
    /// A preset's name or a machine file; with no FILE, the name of a shipped set
    #[arg(long)]
    machine: Option<String>,
    /// Also simulate the rows with the role `context`
    #[arg(long)]
    context: bool,
    /// Give each row's spread over so many random placements
    #[arg(long, value_name = "N", requires = "machine", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    placements: Option<u32>,
    /// List every row, however many there are
    #[arg(long, requires = "machine")]
    rows: bool,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten)]
    files: Files,
    #[command(flatten, next_help_heading = "Output")]
    outputs: Outputs,
}

impl Args {
    fn extras(&self, scenario: &Scenario) -> Extras {
        let placed = |turn| Scenario {
            placement: Placement::Random,
            seed: scenario.seed.wrapping_add(u64::from(turn)),
            ..scenario.clone()
        };
        Extras { context: self.context, placements: (0..self.placements.unwrap_or(0)).map(placed).collect() }
    }

    /// Compares the machine with the files, or else a shipped set with its own machine.
    fn compare(&self, machine: &str, set: Option<&Set>, monitor: &Monitor) -> Result<ValidationView<'_>> {
        let mut draft = set.map_or_else(|| self.overrides.on_machine(machine), Set::draft)?;
        if set.is_some() {
            self.overrides.apply(&mut draft)?;
        }
        let merged = draft.merge()?;
        self.outputs.check(&[&merged.inputs[..], &self.files.paths()].concat(), &[])?;
        let scenario = merged.scenario()?;
        let hints = self.files.hints(&merged, &scenario)?;
        let rows = match (set, hints.given().first()) {
            (None, _) => self.files.read(&hints)?,
            (Some(set), None) => set.rows()?,
            (Some(_), Some((flag, _))) => {
                return Err(Error::input(format!(
                    "--{flag} describes a file, and none is named; leave it out"
                )));
            }
        };
        let extras = self.extras(&scenario);
        if set.is_none() || self.placements.is_some() {
            warn_if_long(expected_messages(&rows, &extras));
        }
        let comparison = compare(&scenario, &rows, &extras, &|done| tick(monitor, done, machine));
        Ok(ValidationView {
            machine: self.machine.as_deref().unwrap_or_default(),
            configuration: to_yaml(&merged.value),
            comparison: comparison.map_err(|error| merged.locate(error))?,
            every_row: self.rows,
        })
    }
}

/// Says so beforehand if simulating so many messages will take long.
pub fn warn_if_long(messages: f64) {
    if messages > 1e7 {
        warn(&format!(
            "these rows send up to {messages:.1e} messages, which may take minutes; Ctrl-C stops it"
        ));
    }
}

/// Shows that the share `done` of some work is finished, and stops it on Ctrl-C.
pub fn tick(monitor: &Monitor, done: f64, what: &str) -> Result<()> {
    monitor.show(done, || what.to_owned());
    let progress = Progress { done: Some(done), ..Progress::default() };
    monitor.check(progress).map_err(|_| Error::unfinished("incomplete: it was interrupted"))
}

pub fn run(args: Args) -> Result<()> {
    let monitor = Monitor::new(None);
    let Some(machine) = &args.machine else {
        let all = SETS.iter().map(|set| Ok((set, args.compare(set.name, Some(set), &monitor)?.comparison)));
        let view = ShippedView(all.collect::<Result<_>>()?);
        drop(monitor);
        return args.outputs.show(&view);
    };
    let shipped = || {
        let names = SETS.iter().map(|set| set.name);
        let unknown =
            || Error::input(unknown_name("set", machine, names) + ", or name a file of measurements");
        SETS.iter().find(|set| set.name == machine).ok_or_else(unknown)
    };
    let set = args.files.paths().is_empty().then(shipped).transpose()?;
    let view = args.compare(machine, set, &monitor)?;
    drop(monitor);
    view.comparison.remarks.iter().for_each(|remark| note(remark));
    args.outputs.show(&view)
}
