//! ReproMPI's launches as tables: the median over the repetitions of each size.

use hopsim_scenario::grouped;
use hopsim_sim::Size;
use hopsim_workloads::benchmark::{Name, Timing};
use hopsim_workloads::collectives::collective_named;

use super::command::{Command, Commands};
use super::{CUT, Launch, Line, LineError, Point, Section, Table};
use crate::statistics::median;

pub fn starts_table(line: Line) -> bool {
    !line.text.starts_with('#')
        && line.has("test")
        && ["runtime_sec", "median_sec", "mean_sec"].iter().any(|column| line.has(column))
}

/// What stands above a table, and applies to later ones until it is replaced.
#[derive(Default)]
pub struct Header<'a> {
    command: Command<'a>,
    is_unsynchronised: bool,
}

impl<'a> Header<'a> {
    /// Reads the lines since the last table.
    pub fn update(&mut self, lines: &[Line], commands: &mut Commands<'a>) -> Result<(), LineError> {
        if let Some(command) = commands.take("ReproMPI", |program| program.starts_with("mpibenchmark"))? {
            self.command = command;
        }
        if let Some(how) =
            lines.iter().rev().find_map(|line| line.after("#@procsync=").or(line.after("#@sync=")))
        {
            self.is_unsynchronised = how.eq_ignore_ascii_case("none");
        }
        Ok(())
    }

    /// The tables of `launch`, whose columns `heading` names.
    pub fn read(&self, launch: &Launch, heading: Line) -> Vec<Section> {
        let unmodelled = self
            .is_unsynchronised
            .then_some("no timing takes the slowest rank of each call without a barrier");
        let (line, element) = (heading.number, Some(Size(launch.element.into())));
        let points = launch.times.iter().map(|((test, bytes), seconds)| {
            (test, Point { line, bytes: *bytes, value: median(seconds.iter().copied()) * 1e6, element })
        });
        let section = |(test, points): (&String, _)| {
            let Ok(kind) = collective_named(test) else { return Section::Unsupported(test.clone()) };
            let table = Table::new(line, Some(Name::Collective(kind)), &self.command);
            let (ranks, timing) = (launch.ranks, Timing::BarrierMax);
            Section::from(Table { ranks, timing, sizes_are_totals: Some(false), unmodelled, points, ..table })
        };
        let cut = launch.cut.iter().map(|&line| Section::LeftOut(line, CUT.to_owned()));
        grouped(points).into_iter().map(section).chain(cut).collect()
    }
}
