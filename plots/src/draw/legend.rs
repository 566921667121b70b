//! Legends and colour bars. Both sit between the title and the data.

use super::canvas::{Anchor, Canvas, MARGIN, Rect, Text};
use super::color::{self, Color};
use super::frame;
use super::text::LABEL;
use crate::axis::Scale;
use crate::unit::count;

const MAX_ENTRIES: usize = 30;
const LINE_WIDTH: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Stroke {
    None,
    #[default]
    Solid,
    Dashed,
}

/// How a series is drawn. With neither stroke nor marker, it is a filled area.
#[derive(Clone, Copy, PartialEq)]
pub struct Style {
    pub color: Color,
    pub stroke: Stroke,
    pub marker: Option<usize>,
}

impl Style {
    /// Draws a line in this style, if it has one.
    pub fn draw_line(&self, canvas: &mut Canvas, points: &[(f64, f64)]) {
        match self.stroke {
            Stroke::None => {}
            Stroke::Solid => canvas.line(points, LINE_WIDTH, self.color),
            Stroke::Dashed => canvas.dashed_line(points, LINE_WIDTH * 0.75, self.color),
        }
    }
}

/// Lists the entries that have a name, in as many rows as they need.
pub fn legend<'a>(canvas: &mut Canvas, entries: impl Iterator<Item = (&'a String, Style)>) {
    let named: Vec<_> = entries.filter(|(name, _)| !name.is_empty()).collect();
    let mut x = MARGIN;
    for (name, style) in named.iter().take(MAX_ENTRIES) {
        let swatch = if style.stroke == Stroke::None { 12.0 } else { 26.0 };
        let name = LABEL.fit(name, canvas.inner_width() - swatch - 6.0);
        let width = swatch + 6.0 + LABEL.width(&name);
        if x > MARGIN && x + width > canvas.width - MARGIN {
            x = MARGIN;
            canvas.bottom += LABEL.line_height() + 2.0;
        }
        let (middle, y) = (x + swatch / 2.0, canvas.bottom + LABEL.size / 2.0);
        style.draw_line(canvas, &[(x, y), (x + swatch, y)]);
        if let Some(kind) = style.marker {
            canvas.marker((middle, y), kind, 3.5, style.color);
        } else if style.stroke == Stroke::None {
            canvas.rect(Rect::around((middle, y), swatch, swatch), style.color);
        }
        canvas.text(Text::new(&name, (x + swatch + 6.0, y), Anchor::Left, LABEL, color::INK));
        x += width + 18.0;
    }
    if !named.is_empty() {
        canvas.bottom += LABEL.line_height() + 4.0;
    }
    if named.len() > MAX_ENTRIES {
        canvas.note(&format!("and {} more", count(named.len() - MAX_ENTRIES)));
    }
}

/// The legend of filled areas in the colours of the first series.
pub fn fill_legend<'a>(canvas: &mut Canvas, names: impl IntoIterator<Item = &'a String>) {
    let fill = |index| Style { color: color::series(index), stroke: Stroke::None, marker: None };
    legend(canvas, names.into_iter().zip((0..).map(fill)));
}

/// Draws a labelled bar that shows the `shade` of each value on `scale`.
pub fn color_bar(canvas: &mut Canvas, scale: &Scale, shade: &dyn Fn(f64) -> Color) {
    const STEPS: u8 = 64;
    let label = LABEL.fit(&scale.axis.label, canvas.inner_width() / 3.0);
    let (left, top) = (MARGIN + LABEL.width(&label) + 12.0, canvas.bottom + 2.0);
    let bar = Rect::between((left, top), ((left + 340.0).min(canvas.width - 2.0 * MARGIN), top + 12.0));
    canvas.text(Text::new(&label, (MARGIN, bar.centre().1), Anchor::Left, LABEL, color::INK));
    let step = |step: u8| Some(shade(scale.value((f64::from(step) + 0.5) / f64::from(STEPS))));
    canvas.strip(bar, &(0..STEPS).map(step).collect::<Vec<_>>());
    frame::ticks_below(canvas, scale, bar);
    canvas.bottom += 4.0;
}
