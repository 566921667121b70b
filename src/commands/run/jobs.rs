//! The result of several jobs on one network.

use hopsim_plots::{Axis, Bars, Figure, Report, Unit};
use hopsim_scenario::JobResult;
use hopsim_sim::Result;
use serde::Serialize;

use super::pictures;
use super::view::RunView;
use crate::output::{VERSION, View};
use hopsim_views::table::{Rows, count, percent, seconds};

pub struct JobsView<'a> {
    pub run: RunView<'a>,
}

impl JobsView<'_> {
    fn table(&self) -> Rows {
        let row = |job: &JobResult| {
            let loads = job.offered.zip(job.accepted).map(|(offered, accepted)| {
                format!(": {} offered, {} sent", percent(offered), percent(accepted))
            });
            [
                job.name.clone(),
                count(job.ranks),
                seconds(job.start_s),
                seconds(job.time_s),
                job.alone_s.map(seconds).unwrap_or_default(),
                job.slowdown.map(|slowdown| format!("{slowdown:.3}")).unwrap_or_default(),
                job.workload.clone() + &loads.unwrap_or_default(),
            ]
        };
        let header = ["Job", "ranks", "start", "time", "alone", "slowdown", "workload"];
        Rows::new(header, self.run.result.jobs.iter().map(row))
    }

    fn slowdowns(&self) -> impl Iterator<Item = (&str, f64)> {
        self.run.result.jobs.iter().filter_map(|job| Some((job.name.as_str(), job.slowdown?)))
    }
}

impl View for JobsView<'_> {
    fn json(&self) -> impl Serialize {
        self.run.result
    }

    fn text(&self) -> String {
        format!("{}\n{}", self.table().text(), self.run.text())
    }

    fn rows(&self) -> Rows {
        if self.run.per_rank {
            return self.run.rows();
        }
        let row = |job: &JobResult| {
            let numbers =
                [Some(job.start_s), Some(job.time_s), job.alone_s, job.slowdown, job.offered, job.accepted];
            let numbers = numbers.map(|number| number.map(|number| number.to_string()).unwrap_or_default());
            [job.name.clone(), job.ranks.to_string()].into_iter().chain(numbers)
        };
        let header = ["job", "ranks", "start_s", "time_s", "alone_s", "slowdown", "offered", "accepted"];
        Rows::new(header, self.run.result.jobs.iter().map(row))
    }

    fn figure(&self) -> Result<Figure> {
        let (names, slowdowns): (Vec<_>, Vec<_>) = self.slowdowns().unzip();
        let (jobs, values) = (Axis::categories("", names), Axis::linear("Slowdown", Unit::Ratio));
        Ok(Bars::grouped("Slowdown against running alone", jobs, values)
            .horizontal()
            .series("", slowdowns)
            .into())
    }

    fn report(&self) -> Result<Report> {
        let result = self.run.result;
        let (name, worst) = self.slowdowns().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        let answer = format!(
            "The last job ends after {}. The largest slowdown is {worst:.3}, that of {name}.",
            seconds(result.time_s)
        );
        let mut report = Report::new(&result.workload, &answer, VERSION)
            .seed(result.seed)
            .figure(self.figure()?)
            .figure(pictures::timeline(result))
            .table(self.table().titled("Jobs"));
        for (title, rows) in
            result.explanation.iter().flat_map(|why| self.run.explanation_tables(why, usize::MAX))
        {
            report = report.table(rows.titled(title));
        }
        Ok(self.run.conclude(report, self.run.circumstances()))
    }
}
