//! What each rank did when: as a picture, and as the Chrome trace-event JSON that Perfetto opens.

use std::collections::BTreeSet;
use std::io::{self, Write};

use itertools::Itertools;
use serde_json::json;

use crate::draw::canvas::{Canvas, Rect};
use crate::draw::color::{self, Color};
use crate::draw::frame::Frame;
use crate::draw::legend::fill_legend;
use crate::unit::count;
use crate::{Axis, Unit};

const MAX_RANKS: usize = 64;
/// Time is drawn more coarsely until the picture needs no more rectangles than this.
const MAX_RUNS: usize = 14_000;

/// A stretch of one rank's time. The spans of a rank should not overlap.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The row.
    pub rank: u32,
    /// An index into the timeline's categories.
    pub category: u32,
    /// Seconds.
    pub start: f64,
    /// Seconds.
    pub end: f64,
}

/// Spans by rank, coloured by category.
#[derive(Clone, Debug)]
pub struct Timeline {
    pub(crate) title: String,
    categories: Vec<String>,
    spans: Vec<Span>,
    left_out: usize,
}

impl Timeline {
    /// A timeline of `spans`, in any order. The picture of a large one shows evenly spaced ranks and the
    /// one that ends last; the export holds them all.
    pub fn new(
        title: impl Into<String>,
        categories: impl IntoIterator<Item = impl ToString>,
        mut spans: Vec<Span>,
    ) -> Self {
        let (categories, time, given) = (crate::strings(categories), time_axis(), spans.len());
        spans.retain(|span| {
            let ordered = time.can_show(span.start) && time.can_show(span.end) && span.start <= span.end;
            ordered && (span.category as usize) < categories.len()
        });
        Self { title: title.into(), categories, left_out: given - spans.len(), spans }
    }

    /// Writes every span in the Chrome trace-event format, with a thread for each rank.
    pub fn write_trace_events(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        let names = self.categories.iter().map(|name| json!(name).to_string()).collect_vec();
        writeln!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
        write!(out, r#"{{"ph":"M","pid":1,"name":"process_name","args":{}}}"#, json!({"name": self.title}))?;
        // Thread 0 is the idle task to Perfetto, so threads count from 1.
        let thread = |rank: u32| u64::from(rank) + 1;
        for rank in self.ranks() {
            let (tid, args) = (thread(rank), json!({"name": format!("rank {rank}")}));
            writeln!(out, ",")?;
            write!(out, r#"{{"ph":"M","pid":1,"tid":{tid},"name":"thread_name","args":{args}}}"#)?;
        }
        for span in &self.spans {
            // Perfetto keeps nanoseconds. Rounding both ends first keeps neighbours from overlapping there.
            let (start, end) = ((span.start * 1e9).round(), (span.end * 1e9).round());
            let (tid, name) = (thread(span.rank), &names[span.category as usize]);
            let (ts, dur) = (start / 1e3, (end - start) / 1e3);
            writeln!(out, ",")?;
            write!(out, r#"{{"ph":"X","pid":1,"tid":{tid},"ts":{ts},"dur":{dur},"name":{name}}}"#)?;
        }
        writeln!(out, "\n]}}")?;
        out.flush()
    }

    fn ranks(&self) -> Vec<u32> {
        self.spans.iter().map(|span| span.rank).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        fill_legend(canvas, &self.categories);
        let ranks = self.ranks();
        let stride = if ranks.len() > MAX_RANKS { ranks.len().div_ceil(MAX_RANKS / 2) } else { 1 };
        let last = self.spans.iter().max_by(|a, b| a.end.total_cmp(&b.end)).map(|span| span.rank);
        let shown = ranks.iter().copied().step_by(stride).chain(last).sorted().dedup().collect_vec();

        let (time, rows) = (time_axis(), Axis::categories("Rank", &shown));
        let scale =
            time.scale(&mut self.spans.iter().flat_map(|span| [span.start, span.end])).starting_at_zero();
        let height = (shown.len() as f64 * 28.0).clamp(56.0, 450.0);
        let frame = Frame::new(canvas, scale, rows.scale(&mut std::iter::empty()).reversed(), height);
        let mut by_row = vec![Vec::new(); shown.len()];
        for span in &self.spans {
            if let Ok(row) = shown.binary_search(&span.rank) {
                let (start, end) = (scale.fraction(span.start), scale.fraction(span.end));
                by_row[row].push(Span { start, end, ..*span });
            }
        }

        let mut columns = frame.area.width() as usize;
        let strips = loop {
            let strips: Vec<_> =
                by_row.iter().map(|spans| strip(spans, self.categories.len(), columns)).collect();
            if strips.iter().map(|strip| strip.chunk_by(|a, b| a == b).count()).sum::<usize>() <= MAX_RUNS {
                break strips;
            }
            columns = columns * 2 / 3;
        };
        for (row, strip) in strips.iter().enumerate() {
            let (top, bottom) = (frame.y(row as f64 - 0.42), frame.y(row as f64 + 0.42));
            canvas.strip(Rect { top, bottom, ..frame.area }, strip);
        }

        canvas.note_if(ranks.is_empty(), "No data.");
        if shown.len() < ranks.len() {
            let (shown, all) = (count(shown.len()), count(ranks.len()));
            let which = "evenly spaced and with the one that ends last";
            canvas.note(&format!("Shown: {shown} of {all} ranks, {which}."));
        }
        let merged = by_row.iter().any(|spans| spans.len() > columns / 2);
        canvas.note_if(merged, "Spans too short to see are merged; each colour keeps its share of the time.");
        canvas.note_left_out(self.left_out, "of the spans (no valid time or category)");
    }
}

fn time_axis() -> Axis {
    Axis::linear("Time", Unit::Seconds)
}

/// The colours of one rank's row, whose spans run from 0 to 1. It dithers by error diffusion: a
/// column takes the colour of the category in it that has been drawn least compared with its time. So
/// a category that is in the minority in every column still gets its share of the row.
fn strip(spans: &[Span], categories: usize, columns: usize) -> Vec<Option<Color>> {
    let mut cover = vec![0.0; columns * categories];
    for span in spans {
        let (start, end) = (span.start * columns as f64, span.end * columns as f64);
        for column in start as usize..(end.ceil() as usize).min(columns) {
            let left = column as f64;
            cover[column * categories + span.category as usize] += end.min(left + 1.0) - start.max(left);
        }
    }
    // Idle time is one more category, after the others.
    let mut undrawn = vec![0.0; categories + 1];
    let color = |cover: &[f64]| {
        let idle = (1.0 - cover.iter().sum::<f64>()).max(0.0);
        let (mut chosen, mut most) = (categories, f64::NEG_INFINITY);
        for (category, &share) in cover.iter().chain([&idle]).enumerate().filter(|(_, share)| **share > 1e-9)
        {
            undrawn[category] += share;
            if undrawn[category] > most {
                (chosen, most) = (category, undrawn[category]);
            }
        }
        undrawn[chosen] -= 1.0;
        (chosen < categories).then(|| color::series(chosen))
    };
    cover.chunks(categories).map(color).collect()
}
