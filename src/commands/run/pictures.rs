//! The pictures of a run.

use std::path::Path;

use hopsim_plots::{Axis, Bars, Chart, Figure, Format, Series, Span, Timeline, Unit};
use hopsim_scenario::explain::Explanation;
use hopsim_scenario::{Platform, RunResult};
use hopsim_sim::{ChannelId, Error, Result};

use crate::commands::topology::{Shading, picture};
use crate::output::{write_figure, write_file};

/// A benchmark's figure against size.
pub fn against_size(result: &RunResult) -> Chart {
    let bandwidth = result.sizes.iter().any(|figure| figure.unit == "MB/s");
    let (y, factor) = match bandwidth {
        true => (Axis::linear("Bandwidth", Unit::BytesPerSecond), 1e6),
        false => (Axis::log("Time", Unit::Seconds), 1e-6),
    };
    let points = result.sizes.iter().map(|figure| (figure.bytes as f64, figure.value * factor));
    Chart::new(format!("{}: {}", result.workload, result.network), Axis::log("Size", Unit::Bytes), y)
        .series(Series::line("", points))
}

/// The critical path by part.
pub fn breakdown(explanation: &Explanation) -> Bars {
    let parts = &explanation.parts;
    Bars::grouped(
        "Critical path",
        Axis::categories("", parts.iter().map(|part| part.name)),
        Axis::linear("Time", Unit::Seconds),
    )
    .horizontal()
    .series("", parts.iter().map(|part| part.time_s))
}

/// The utilisation of each link, drawn on the topology.
pub fn link_load(explanation: &Explanation, platform: &Platform) -> Figure {
    let loads: Vec<_> = (0..explanation.carried.len() as u32)
        .map(|channel| explanation.utilisation(platform, ChannelId(channel)))
        .collect();
    let shading = Shading { by_channel: &loads, name: "Utilisation", unit: Unit::Percent };
    picture(&platform.network, &format!("Link load: {}", platform.network.description), Some(shading))
}

pub fn timeline(result: &RunResult) -> Timeline {
    // These keep their colours from run to run.
    let mut labels = vec!["compute", "wait", "send", "receive"];
    let mut category = |label| {
        labels.iter().position(|known| *known == label).unwrap_or_else(|| {
            labels.push(label);
            labels.len() - 1
        })
    };
    let span = |span: &hopsim_sim::Span| Span {
        rank: span.rank.0,
        category: category(span.label) as u32,
        start: span.start.secs(),
        end: span.end.secs(),
    };
    let spans: Vec<_> = result.timeline.iter().map(span).collect();
    Timeline::new("What the ranks did", labels, spans)
}

/// A file for the timeline, whose ending has been checked.
pub struct TimelineFile<'a> {
    path: &'a Path,
    is_picture: bool,
}

impl<'a> TimelineFile<'a> {
    pub fn new(path: &'a Path) -> Result<TimelineFile<'a>> {
        let is_picture = Format::from_path(path).is_ok();
        if !is_picture && !path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
            return Err(Error::file(
                path,
                "cannot tell the format; use a name that ends in .json, .svg or .png",
            ));
        }
        Ok(TimelineFile { path, is_picture })
    }

    pub fn write(&self, result: &RunResult) -> Result<()> {
        let timeline = timeline(result);
        if self.is_picture {
            write_figure(self.path, &timeline.into())
        } else {
            write_file(self.path, |out| timeline.write_trace_events(out))
        }
    }
}
