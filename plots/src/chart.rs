//! Line and point charts.

use crate::Axis;
use crate::draw::canvas::{Anchor, Canvas, MARGIN, Point, Rect, Shape, Text, spread};
use crate::draw::color::{self, INK, MUTED};
use crate::draw::frame::Frame;
use crate::draw::legend::{Look, Stroke, legend};
use crate::draw::text::SMALL;

/// A line with more points than this is drawn without markers.
const MOST_LINE_MARKERS: usize = 40;
/// The markers that the series of one chart share.
const MOST_MARKERS: usize = 6000;
const MOST_LABELS: usize = 100;

/// Named points, and how to draw them. A series with an empty name is not in the legend.
#[derive(Clone, Debug)]
pub struct Series {
    name: String,
    points: Vec<(f64, f64)>,
    stroke: Stroke,
    markers: bool,
    tint: Tint,
    ranges: Vec<(f64, f64)>,
    band: bool,
    labels: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Tint {
    Next,
    Previous,
    Palette(usize),
    Grey,
}

impl Series {
    /// Points joined in the order given, with a marker on each if they are few. A point that cannot be
    /// drawn, such as NaN, leaves a gap.
    pub fn line(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        let points: Vec<_> = points.into_iter().collect();
        Self {
            name: name.into(),
            markers: points.len() <= MOST_LINE_MARKERS,
            points,
            stroke: Stroke::Solid,
            tint: Tint::Next,
            ranges: Vec::new(),
            band: false,
            labels: Vec::new(),
        }
    }

    /// Markers that are not joined.
    pub fn points(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { stroke: Stroke::None, markers: true, ..Self::line(name, points) }
    }

    /// A grey dashed line to compare against, such as ideal speed-up or `y = x`.
    pub fn reference(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { tint: Tint::Grey, markers: false, ..Self::line(name, points).dashed() }
    }

    /// Dashes the line.
    pub fn dashed(self) -> Self {
        Self { stroke: Stroke::Dashed, ..self }
    }

    /// Takes the `index`th colour and marker instead of the next, to tie related series together.
    pub fn color(self, index: usize) -> Self {
        Self { tint: Tint::Palette(index), ..self }
    }

    /// Adds a bar from a low to a high value at each point.
    pub fn error_bars(self, ranges: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { ranges: ranges.into_iter().collect(), band: false, ..self }
    }

    /// Shades the area between a low and a high value at each point.
    pub fn band(self, ranges: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { band: true, ..self.error_bars(ranges) }
    }

    /// Names each point. A name for which there is no free place is left out.
    pub fn labels(self, labels: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { labels: crate::strings(labels), ..self }
    }
}

/// Series against two axes.
#[derive(Clone, Debug)]
pub struct Chart {
    pub(crate) title: String,
    x: Axis,
    y: Axis,
    series: Vec<Series>,
    x_marks: Vec<(f64, String)>,
}

impl Chart {
    /// An empty chart.
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self { title: title.into(), x, y, series: Vec::new(), x_marks: Vec::new() }
    }

    /// Adds a series.
    pub fn series(mut self, series: Series) -> Self {
        self.series.push(series);
        self
    }

    /// Adds measurements as markers and their model as a line, in one colour and under one name.
    pub fn measured_and_model(self, name: &str, measured: Vec<(f64, f64)>, model: Vec<(f64, f64)>) -> Self {
        let model = Series { tint: Tint::Previous, markers: false, ..Series::line("", model) };
        self.series(Series::points(name, measured)).series(model)
    }

    /// Adds a scatter in which the labelled points of `front` are joined and the `others` are grey.
    pub fn front(self, name: &str, mut front: Vec<(f64, f64, String)>, others: Series) -> Self {
        front.sort_by(|a, b| a.0.total_cmp(&b.0));
        let line = Series::line(name, front.iter().map(|point| (point.0, point.1)));
        self.series(Series { tint: Tint::Grey, ..others })
            .series(line.labels(front.iter().map(|point| &point.2)))
    }

    /// Marks a place on the x axis, such as saturation or a crossover, with a labelled vertical line.
    pub fn mark_x(mut self, x: f64, label: impl Into<String>) -> Self {
        self.x_marks.push((x, label.into()));
        self
    }

    fn holds(&self, (x, y): (f64, f64)) -> bool {
        self.x.holds(x) && self.y.holds(y)
    }

    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let looks = self.looks();
        let entries = self.series.iter().zip(&looks).map(|(series, look)| (series.name.as_str(), *look));
        legend(canvas, &entries.collect::<Vec<_>>());
        let all = || self.series.iter().flat_map(|series| &series.points);
        let drawn = || all().filter(|point| self.holds(**point));
        let ranges =
            self.series.iter().flat_map(|series| &series.ranges).flat_map(|range| [range.0, range.1]);
        let x = self.x.scale(&mut drawn().map(|p| p.0).chain(self.x_marks.iter().map(|mark| mark.0)));
        let y = self.y.scale(&mut drawn().map(|p| p.1).chain(ranges));

        let lanes = self.x_marks.len().min(3);
        canvas.bottom += lanes as f64 * SMALL.line_height();
        let height = (canvas.width * 0.42).clamp(250.0, 360.0).round();
        let frame = Frame::new(canvas, x.padded(), y.grounded().padded(), height);
        self.draw_x_marks(canvas, &frame, lanes);
        let mut taken = Vec::new();

        let visible: Vec<_> = self.series.iter().map(|series| self.visible(series, &frame)).collect();
        for ((series, look), visible) in self.series.iter().zip(&looks).zip(&visible) {
            draw_ranges(canvas, &frame, series, visible, *look);
        }
        for ((series, look), visible) in self.series.iter().zip(&looks).zip(&visible) {
            self.draw_series(canvas, series, visible, *look, &mut taken);
        }

        // Later series lie on top, so their labels go first.
        let labels = self.series.iter().zip(&visible).rev().flat_map(|(series, visible)| {
            visible.iter().filter_map(|&(index, at)| Some((series.labels.get(index)?, at)))
        });
        let points: Vec<_> = visible.iter().flatten().map(|&(_, at)| at).collect();
        for (label, at) in labels.take(MOST_LABELS) {
            canvas.text_beside(label, at, &points, frame.area, &mut taken);
        }

        if self.series.iter().any(|series| series.tint == Tint::Previous) {
            canvas.note("Markers are measurements; the line of the same colour is the model.");
        }
        let drawn: usize = visible.iter().map(Vec::len).sum();
        if drawn == 0 {
            canvas.note("No data.");
        }
        let why =
            if self.x.log || self.y.log { "no value, or not positive on a log axis" } else { "no value" };
        canvas.note_left_out(all().count() - drawn, &format!("of the points ({why})"));
    }

    fn looks(&self) -> Vec<Look> {
        let (mut next, mut index) = (0, 0);
        let look = |series: &Series| {
            match series.tint {
                Tint::Next => (index, next) = (next, next + 1),
                Tint::Palette(chosen) => (index, next) = (chosen, next.max(chosen.saturating_add(1))),
                Tint::Previous | Tint::Grey => {}
            }
            let (color, kind) = match (series.tint, series.stroke) {
                (Tint::Grey, Stroke::None) => (color::RULE, 0),
                (Tint::Grey, _) => (MUTED, 0),
                _ => (color::series(index), index),
            };
            Look { color, stroke: series.stroke, marker: series.markers.then_some(kind) }
        };
        self.series.iter().map(look).collect()
    }

    /// Draws the vertical marks as flags in up to `lanes` rows above the data. Going from right to left
    /// keeps each pole clear of the flags before it.
    fn draw_x_marks(&self, canvas: &mut Canvas, frame: &Frame, lanes: usize) {
        let mut marks: Vec<_> = self.x_marks.iter().filter(|mark| self.x.holds(mark.0)).collect();
        marks.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (area, mut taken) = (frame.area, Vec::<Rect>::new());
        for (value, label) in marks {
            let x = frame.x(*value);
            let flag = SMALL.fit(label, canvas.room() / 2.0 - 8.0);
            let fits_right = x + 5.0 + SMALL.width(&flag) < canvas.width - MARGIN;
            let (start, anchor) = if fits_right { (x + 5.0, Anchor::Start) } else { (x - 5.0, Anchor::End) };
            let place = |lane: usize| {
                let y = area.top - 8.0 - lane as f64 * SMALL.line_height();
                let text = Text::new(&flag, (start, y), anchor, SMALL, INK);
                let room = Rect::around(text.bounds().centre(), text.bounds().width() + 12.0, SMALL.size);
                let pole = Rect::between((x - 1.0, y), (x + 1.0, area.top));
                let free = !taken.iter().any(|other| other.overlaps(&room) || other.overlaps(&pole));
                free.then_some((text, room, pole))
            };
            let mut top = area.top;
            if let Some((text, room, pole)) = (0..lanes).find_map(place) {
                top = room.top;
                taken.extend([room, pole]);
                canvas.text(text);
            } else {
                canvas.note(&format!("Dashed line at {}: {label}", self.x.unit.format(*value)));
            }
            canvas.dashed_line(&[(x, top), (x, area.bottom)], 1.0, MUTED);
        }
    }

    /// The index and the place of each point that can be drawn.
    fn visible(&self, series: &Series, frame: &Frame) -> Vec<(usize, Point)> {
        let points = series.points.iter().enumerate().filter(|(_, point)| self.holds(**point));
        points.map(|(index, point)| (index, frame.at(*point))).collect()
    }

    fn draw_series(
        &self,
        canvas: &mut Canvas,
        series: &Series,
        visible: &[(usize, Point)],
        look: Look,
        taken: &mut Vec<Rect>,
    ) {
        let mut dots = Vec::new();
        for run in visible.chunk_by(|a, b| a.0 + 1 == b.0) {
            if series.stroke != Stroke::None {
                let line = outline(run);
                look.trace(canvas, &line);
                taken.extend(line.windows(2).take(MOST_LABELS * 4).flat_map(footprint));
            }
            // A lone point has no line to show it.
            if series.markers || run.len() == 1 {
                dots.extend(run.iter().map(|point| point.1));
            }
        }
        let radius = if dots.len() > 300 { 2.0 } else { 3.5 };
        for index in spread(&dots, (MOST_MARKERS / self.series.len()).max(MOST_LINE_MARKERS)) {
            canvas.marker(dots[index], look.marker.unwrap_or(0), radius, look.color);
            taken.push(Rect::around(dots[index], 8.0, 8.0));
        }
    }
}

/// Small boxes along a stretch of line, which labels keep clear of.
fn footprint(ends: &[Point]) -> impl Iterator<Item = Rect> + use<> {
    let (from, (dx, dy)) = (ends[0], (ends[1].0 - ends[0].0, ends[1].1 - ends[0].1));
    let steps = (dx.hypot(dy) / 8.0).ceil().max(1.0);
    (0..steps as u32).map(move |step| {
        let share = f64::from(step) / steps;
        Rect::around((from.0 + dx * share, from.1 + dy * share), 2.0, 2.0)
    })
}

/// The line through `run` with only the ends and the extremes of each pixel column, which looks the same.
fn outline(run: &[(usize, Point)]) -> Vec<Point> {
    let mut line = Vec::new();
    for column in run.chunk_by(|a, b| a.1.0 as i32 == b.1.0 as i32) {
        let by_height = |a: &usize, b: &usize| column[*a].1.1.total_cmp(&column[*b].1.1);
        let all = 0..column.len();
        let mut kept = [Some(0), all.clone().min_by(by_height), all.clone().max_by(by_height), all.last()];
        kept.sort_unstable();
        line.extend(kept.into_iter().flatten().map(|index| column[index].1));
    }
    line.dedup();
    line
}

fn draw_ranges(canvas: &mut Canvas, frame: &Frame, series: &Series, visible: &[(usize, Point)], look: Look) {
    let range = |&(index, (x, _)): &(usize, Point)| {
        let (low, high) = series.ranges.get(index).filter(|range| range.0 <= range.1)?;
        Some(((index, (x, frame.y(*low))), (index, (x, frame.y(*high)))))
    };
    let (lows, highs): (Vec<_>, Vec<_>) = visible.iter().filter_map(range).unzip();
    if lows.len() > 1 && (series.band || lows.len() > MOST_LABELS) {
        let corners = outline(&lows).into_iter().chain(outline(&highs).into_iter().rev());
        return canvas.shapes.push(Shape::Polygon(corners.collect(), 0.18, look.color));
    }
    for (&(_, low), &(_, high)) in lows.iter().zip(&highs) {
        canvas.line(&[low, high], 1.0, look.color);
        for (x, y) in [low, high] {
            canvas.line(&[(x - 3.0, y), (x + 3.0, y)], 1.0, look.color);
        }
    }
}
