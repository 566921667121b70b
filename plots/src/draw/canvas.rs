//! A picture as a list of shapes. It has a fixed width and grows downwards as parts are added, so a
//! title, a legend and a note each get room of their own and never cover data.

use std::collections::HashSet;
use std::f64::consts::TAU;

use super::color::{self, Color};
use super::text::{self, Font, SMALL, TITLE};
use crate::unit::count;

/// Pixels from the top left corner.
pub type Point = (f64, f64);

/// The blank border of a picture.
pub const MARGIN: f64 = 16.0;

#[derive(Clone, Copy, Debug)]
pub struct Rect {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Rect {
    pub fn between(a: Point, b: Point) -> Self {
        Self { left: a.0.min(b.0), top: a.1.min(b.1), right: a.0.max(b.0), bottom: a.1.max(b.1) }
    }

    pub fn around((x, y): Point, width: f64, height: f64) -> Self {
        Self::between((x - width / 2.0, y - height / 2.0), (x + width / 2.0, y + height / 2.0))
    }

    pub fn union(self, other: Self) -> Self {
        let corner = (self.left.min(other.left), self.top.min(other.top));
        Self::between(corner, (self.right.max(other.right), self.bottom.max(other.bottom)))
    }

    pub fn width(&self) -> f64 {
        self.right - self.left
    }

    pub fn height(&self) -> f64 {
        self.bottom - self.top
    }

    pub fn centre(&self) -> Point {
        ((self.left + self.right) / 2.0, (self.top + self.bottom) / 2.0)
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let across = self.left < other.right && other.left < self.right;
        across && self.top < other.bottom && other.top < self.bottom
    }

    pub fn contains(&self, other: &Self) -> bool {
        let across = self.left <= other.left && other.right <= self.right;
        across && self.top <= other.top && other.bottom <= self.bottom
    }
}

/// The part of a text that sits at its position, as seen by its reader.
pub type Anchor = plotters::style::text_anchor::HPos;

/// One line of text, centred on `at` across its direction.
pub struct Text {
    pub text: String,
    pub at: Point,
    pub anchor: Anchor,
    pub font: Font,
    pub color: Color,
    /// Reads from the bottom up.
    pub vertical: bool,
}

impl Text {
    pub fn new(text: &str, at: Point, anchor: Anchor, font: Font, color: Color) -> Self {
        Self { text: text.chars().map(text::visible).collect(), at, anchor, font, color, vertical: false }
    }

    pub fn vertical(self) -> Self {
        Self { vertical: true, ..self }
    }

    pub fn bounds(&self) -> Rect {
        let (length, (x, y)) = (self.font.width(&self.text), self.at);
        let shift = match self.anchor {
            Anchor::Left => length / 2.0,
            Anchor::Center => 0.0,
            Anchor::Right => -length / 2.0,
        };
        match self.vertical {
            true => Rect::around((x, y - shift), self.font.size, length),
            false => Rect::around((x + shift, y), length, self.font.size),
        }
    }
}

pub enum Shape {
    Rect(Rect, Color),
    /// Corners and width.
    Line(Vec<Point>, f64, Color),
    /// Corners and opacity.
    Polygon(Vec<Point>, f64, Color),
    /// Centre and radius.
    Circle(Point, f64, Color),
    Text(Text),
}

pub struct Canvas {
    pub width: f64,
    /// The height at which the next part starts.
    pub bottom: f64,
    pub shapes: Vec<Shape>,
    /// Other pictures, each with the place of its top left corner.
    pub panels: Vec<(Point, Canvas)>,
}

impl Canvas {
    pub fn titled(title: &str, width: f64) -> Self {
        let mut canvas = Self { width, bottom: MARGIN, shapes: Vec::new(), panels: Vec::new() };
        canvas.paragraph(title, TITLE, color::INK);
        canvas.bottom += 6.0;
        canvas
    }

    pub fn height(&self) -> f64 {
        self.bottom + MARGIN / 2.0
    }

    /// The width between the margins.
    pub fn inner_width(&self) -> f64 {
        self.width - 2.0 * MARGIN
    }

    /// Adds a line of small print under what is there.
    pub fn note(&mut self, note: &str) {
        self.paragraph(note, SMALL, color::MUTED);
    }

    /// Adds a [`note`](Self::note), if that `applies`.
    pub fn note_if(&mut self, applies: bool, note: &str) {
        if applies {
            self.note(note);
        }
    }

    /// Says how many of `what` could not be drawn, if any.
    pub fn note_left_out(&mut self, number: usize, what: &str) {
        self.note_if(number > 0, &format!("Not drawn: {} {what}.", count(number)));
    }

    fn paragraph(&mut self, text: &str, font: Font, color: Color) {
        for line in font.wrap(text, self.inner_width(), 3) {
            self.text(Text::new(&line, (MARGIN, self.bottom + font.size / 2.0), Anchor::Left, font, color));
            self.bottom += font.line_height();
        }
    }

    pub fn text(&mut self, text: Text) {
        if !text.text.is_empty() {
            self.shapes.push(Shape::Text(text));
        }
    }

    /// Writes `label` in the middle of `area`, whose colour is `background`, if it fits.
    pub fn text_inside(&mut self, label: &str, area: Rect, background: Color) {
        if area.height() >= SMALL.size + 2.0 && area.width() >= SMALL.width(label) + 4.0 {
            self.text(Text::new(label, area.centre(), Anchor::Center, SMALL, color::readable_on(background)));
        }
    }

    pub fn rect(&mut self, rect: Rect, color: Color) {
        self.shapes.push(Shape::Rect(rect, color));
    }

    /// Fills a row of equal cells, with one shape for each run of a colour.
    pub fn strip(&mut self, area: Rect, cells: &[Option<Color>]) {
        let edge = |cell: usize| area.left + area.width() * cell as f64 / cells.len() as f64;
        let mut start = 0;
        for run in cells.chunk_by(|a, b| a == b) {
            if let Some(color) = run[0] {
                self.rect(Rect { left: edge(start), right: edge(start + run.len()), ..area }, color);
            }
            start += run.len();
        }
    }

    pub fn line(&mut self, points: &[Point], width: f64, color: Color) {
        if points.len() > 1 {
            self.shapes.push(Shape::Line(points.to_vec(), width, color));
        }
    }

    pub fn dashed_line(&mut self, points: &[Point], width: f64, color: Color) {
        const DASH: f64 = 6.0;
        const GAP: f64 = 4.0;
        // A line this long zigzags so densely that dashes would not show, and would only swell the file.
        if points.windows(2).map(length).sum::<f64>() > 10.0 * self.width {
            return self.line(points, width, color);
        }
        let mut phase: f64 = 0.0;
        for pair in points.windows(2) {
            let (from, to, length) = (pair[0], pair[1], length(pair));
            let at = |d: f64| (from.0 + (to.0 - from.0) * d / length, from.1 + (to.1 - from.1) * d / length);
            let mut start = -phase;
            while start < length {
                let (begin, end) = (start.max(0.0), (start + DASH).min(length));
                if begin < end {
                    self.line(&[at(begin), at(end)], width, color);
                }
                start += DASH + GAP;
            }
            phase = (phase + length) % (DASH + GAP);
        }
    }

    /// Draws the `kind`th marker, so that series differ in more than colour.
    pub fn marker(&mut self, (x, y): Point, kind: usize, radius: f64, color: Color) {
        // The number of corners, the angle of the first in turns, and the radius that looks as large as a circle of 1.
        const POLYGONS: [(u8, f64, f64); 4] =
            [(4, 0.125, 1.25), (3, 0.75, 1.4), (4, 0.0, 1.3), (3, 0.25, 1.4)];
        let Some(kind) = (kind % (POLYGONS.len() + 1)).checked_sub(1) else {
            return self.shapes.push(Shape::Circle((x, y), radius, color));
        };
        let (corners, turn, size) = POLYGONS[kind];
        let corner = |index: u8| {
            let (sin, cos) = (TAU * (turn + f64::from(index) / f64::from(corners))).sin_cos();
            (x + cos * radius * size, y + sin * radius * size)
        };
        self.shapes.push(Shape::Polygon((0..corners).map(corner).collect(), 1.0, color));
    }
}

/// The distance between a pair of points.
pub fn length(pair: &[Point]) -> f64 {
    (pair[1].0 - pair[0].0).hypot(pair[1].1 - pair[0].1)
}

/// The indices of at most `most` of `points`: one for each cell of the finest grid that leaves so few.
/// Unlike a sample, this keeps every outlier.
pub fn thin_out(points: &[Point], most: usize) -> Vec<usize> {
    let mut kept: Vec<usize> = (0..points.len()).collect();
    let mut cell = 1.0;
    while kept.len() > most.max(4) {
        let mut seen = HashSet::new();
        kept.retain(|&index| seen.insert(((points[index].0 / cell) as i32, (points[index].1 / cell) as i32)));
        cell *= 2.0;
    }
    kept
}
