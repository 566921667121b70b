//! Legends and colour bars. Both sit between the title and the data.

use super::canvas::{Anchor, Canvas, MARGIN, Rect, Text};
use super::color::{self, Color};
use super::frame;
use super::text::LABEL;
use crate::axis::Scale;
use crate::unit::count;

const MOST_ENTRIES: usize = 30;
const LINE_WIDTH: f64 = 2.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stroke {
    None,
    Solid,
    Dashed,
}

/// How one thing in a picture looks.
#[derive(Clone, Copy, PartialEq)]
pub struct Look {
    pub color: Color,
    pub stroke: Stroke,
    pub marker: Option<usize>,
}

impl Look {
    /// A filled area.
    pub fn fill(color: Color) -> Self {
        Self { color, stroke: Stroke::None, marker: None }
    }

    /// Draws this look's line, if it has one.
    pub fn trace(&self, canvas: &mut Canvas, points: &[(f64, f64)]) {
        match self.stroke {
            Stroke::None => {}
            Stroke::Solid => canvas.line(points, LINE_WIDTH, self.color),
            Stroke::Dashed => canvas.dashed_line(points, LINE_WIDTH * 0.75, self.color),
        }
    }
}

/// Lists the entries that have a name, in as many rows as they need.
pub fn legend(canvas: &mut Canvas, entries: &[(&str, Look)]) {
    let named: Vec<_> = entries.iter().filter(|(name, _)| !name.is_empty()).collect();
    let mut x = MARGIN;
    for (name, look) in named.iter().take(MOST_ENTRIES) {
        let key = if look.stroke == Stroke::None { 12.0 } else { 26.0 };
        let name = LABEL.fit(name, canvas.room() - key - 6.0);
        let width = key + 6.0 + LABEL.width(&name);
        if x > MARGIN && x + width > canvas.width - MARGIN {
            x = MARGIN;
            canvas.bottom += LABEL.line_height() + 2.0;
        }
        let (middle, y) = (x + key / 2.0, canvas.bottom + LABEL.size / 2.0);
        look.trace(canvas, &[(x, y), (x + key, y)]);
        match look.marker {
            Some(kind) => canvas.marker((middle, y), kind, 3.5, look.color),
            None if look.stroke == Stroke::None => {
                canvas.rect(Rect::around((middle, y), key, key), look.color)
            }
            None => {}
        }
        canvas.text(Text::new(&name, (x + key + 6.0, y), Anchor::Start, LABEL, color::INK));
        x += width + 18.0;
    }
    if !named.is_empty() {
        canvas.bottom += LABEL.line_height() + 4.0;
    }
    if named.len() > MOST_ENTRIES {
        canvas.note(&format!("and {} more", count(named.len() - MOST_ENTRIES)));
    }
}

/// Draws a labelled bar that shows the `shade` of each value on `scale`.
pub fn color_bar(canvas: &mut Canvas, scale: &Scale, shade: &dyn Fn(f64) -> Color) {
    const STEPS: u8 = 64;
    let label = LABEL.fit(&scale.axis.label, canvas.room() / 3.0);
    let (left, top) = (MARGIN + LABEL.width(&label) + 12.0, canvas.bottom + 2.0);
    let bar = Rect::between((left, top), ((left + 340.0).min(canvas.width - 2.0 * MARGIN), top + 12.0));
    canvas.text(Text::new(&label, (MARGIN, bar.centre().1), Anchor::Start, LABEL, color::INK));
    let step = |step: u8| Some(shade(scale.value((f64::from(step) + 0.5) / f64::from(STEPS))));
    canvas.strip(bar, &(0..STEPS).map(step).collect::<Vec<_>>());
    frame::ticks_below(canvas, scale, bar);
    canvas.bottom += 4.0;
}
