//! ReproMPI's launches as tables: the median over the repetitions of each size.

use hopsim_sim::Size;
use hopsim_workloads::benchmark::{Name, Timing};
use hopsim_workloads::collectives::collective_named;

use super::command::{Command, Commands};
use super::{CUT, Fault, Line, Point, Section, Table};
use crate::guidelines::reprompi::Launch;
use crate::measurement::{grouped, quantile};

pub fn opens(line: Line) -> bool {
    !line.text.starts_with('#')
        && line.after("test").is_some()
        && ["runtime_sec", "median_sec", "mean_sec"].iter().any(|column| line.after(column).is_some())
}

/// What stands above a table, and holds for later ones until something else does.
#[derive(Default)]
pub struct Header<'a> {
    command: Command<'a>,
    is_unsynchronised: bool,
}

impl<'a> Header<'a> {
    /// Takes in the lines since the last table.
    pub fn update(&mut self, lines: &[Line], commands: &mut Commands<'a>) -> Result<(), Fault> {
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
        let times: Vec<_> = launch.times.iter().collect();
        let section = |sizes: Vec<usize>| {
            let test = &times[sizes[0]].0.0;
            let Ok(kind) = collective_named(test) else { return Section::Unknown(test.clone()) };
            let points = sizes.iter().map(|&index| times[index]).map(|((_, bytes), seconds)| Point {
                line: heading.number,
                bytes: *bytes,
                value: quantile(seconds.iter().copied(), 0.5) * 1e6,
                element: Some(Size(launch.element.into())),
            });
            Section::from(Table {
                ranks: launch.ranks,
                timing: Timing::BarrierMax,
                sizes_are_totals: Some(false),
                unmodelled: self
                    .is_unsynchronised
                    .then_some("no timing takes the slowest rank of each call without a barrier"),
                points: points.collect(),
                ..Table::new(heading.number, Some(Name::Collective(kind)), &self.command)
            })
        };
        let cut = launch.cut.iter().map(|&line| Section::LeftOut(line, CUT.to_owned()));
        grouped(&times, |((test, _), _)| test.clone()).into_iter().map(section).chain(cut).collect()
    }
}
