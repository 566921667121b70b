//! ReproMPI's launches as tables: the median over the repetitions of each size.

use hopsim_workloads::benchmark::{Name, Timing};
use hopsim_workloads::collectives::collective_named;

use super::{Line, Point, Section, Table};
use crate::guidelines::reprompi::Launch;
use crate::measurement::{grouped, quantile};

pub fn opens(line: Line) -> bool {
    !line.text.starts_with('#')
        && line.after("test").is_some()
        && ["runtime_sec", "median_sec", "mean_sec"].iter().any(|column| line.after(column).is_some())
}

pub fn read(launch: &Launch, header: Line, command: &str) -> Vec<Section> {
    let times: Vec<_> = launch.times.iter().collect();
    let section = |sizes: Vec<usize>| {
        let test = &times[sizes[0]].0.0;
        let Ok(kind) = collective_named(test) else { return Section::Unknown(test.clone()) };
        let points = sizes.iter().map(|&index| times[index]).map(|((_, bytes), seconds)| Point {
            line: header.number,
            bytes: *bytes,
            value: quantile(seconds.iter().copied(), 0.5) * 1e6,
        });
        Section::Read(Table {
            command: command.to_owned(),
            ranks: launch.ranks,
            timing: Timing::BarrierMax,
            sizes_are_totals: Some(false),
            points: points.collect(),
            ..Table::new(header.number, Some(Name::Collective(kind)))
        })
    };
    grouped(&times, |((test, _), _)| test.clone()).into_iter().map(section).collect()
}
