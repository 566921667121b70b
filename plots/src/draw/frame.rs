//! The plotting area with its two axes. Labels are measured first, so they neither overlap nor leave
//! the picture: crowded numbers are thinned, and crowded names are wrapped, turned and then thinned.

use super::canvas::{Anchor, Canvas, MARGIN, Point, Rect, Text};
use super::color::{GRID, INK, MUTED, RULE};
use super::text::{LABEL, SMALL};
use crate::axis::{Scale, Tick};

const TICK_LENGTH: f64 = 4.0;
/// The room that a number on a horizontal axis is given at first.
const TICK_SPACING: f64 = 62.0;
const LONGEST_TURNED_LABEL: f64 = 170.0;

/// Maps values to pixels.
pub struct Frame<'a> {
    pub area: Rect,
    x: Scale<'a>,
    y: Scale<'a>,
}

impl<'a> Frame<'a> {
    /// Adds an area `height` high with its axes to `canvas`. Numeric axes get grid lines.
    pub fn new(canvas: &mut Canvas, x: Scale<'a>, y: Scale<'a>, height: f64) -> Self {
        let label_room = canvas.inner_width() * 0.36;
        let mut ticks = y.ticks(height / 40.0);
        if y.axis.categories.is_some() {
            // Once names must be skipped anyway, the rest are spaced more widely.
            let crowding = ticks.len() as f64 * (SMALL.size + 2.0) / height;
            ticks = thin(ticks, if crowding > 1.0 { 2.0 * crowding } else { 1.0 });
        }
        let widest = widest(&ticks).min(label_room);
        let left = (MARGIN + widest + 8.0 + if y.axis.label.is_empty() { 0.0 } else { 22.0 }).round();
        let top = canvas.bottom + 6.0;
        let area = Rect::between((left, top), (canvas.width - 1.5 * MARGIN, top + height));
        let frame = Self { area, x, y };

        for tick in &ticks {
            let at = frame.y(tick.value);
            if y.axis.categories.is_none() {
                canvas.line(&[(left, at), (area.right, at)], 1.0, GRID);
            }
            let label = SMALL.fit(&tick.label, widest);
            canvas.text(Text::new(&label, (left - 8.0, at), Anchor::Right, SMALL, MUTED));
        }
        let (middle_x, middle_y) = area.centre();
        let label = LABEL.fit(&y.axis.label, height + 20.0);
        canvas.text(Text::new(&label, (MARGIN + 6.0, middle_y), Anchor::Center, LABEL, INK).vertical());

        let marked = ticks_below(canvas, &x, area);
        if x.axis.categories.is_none() {
            for at in marked {
                canvas.line(&[(at, top), (at, area.bottom)], 1.0, GRID);
            }
        }
        canvas.line(&[(left, area.bottom), (area.right, area.bottom)], 1.0, RULE);
        if !x.axis.label.is_empty() {
            let label = LABEL.fit(&x.axis.label, area.width());
            canvas.text(Text::new(&label, (middle_x, canvas.bottom + 8.0), Anchor::Center, LABEL, INK));
            canvas.bottom += LABEL.line_height() + 6.0;
        }
        frame
    }

    pub fn x(&self, value: f64) -> f64 {
        self.area.left + self.x.fraction(value) * self.area.width()
    }

    pub fn y(&self, value: f64) -> f64 {
        self.area.bottom - self.y.fraction(value) * self.area.height()
    }

    pub fn at(&self, (x, y): (f64, f64)) -> Point {
        (self.x(x), self.y(y))
    }
}

/// Keeps at most one tick in `crowding`. Keeping one in a power of two leaves the labels of ranks and sizes round.
fn thin(ticks: Vec<Tick>, crowding: f64) -> Vec<Tick> {
    ticks.into_iter().step_by((crowding.ceil() as usize).next_power_of_two()).collect()
}

fn widest(ticks: &[Tick]) -> f64 {
    ticks.iter().map(|tick| SMALL.width(&tick.label)).fold(0.0, f64::max)
}

/// Labels `scale` along the lower edge of `area`, and returns where the ticks are.
pub fn ticks_below(canvas: &mut Canvas, scale: &Scale, area: Rect) -> Vec<f64> {
    let ticks = scale.ticks(area.width() / TICK_SPACING);
    let slot = area.width() / ticks.len().max(1) as f64;
    let named = scale.axis.categories.is_some();
    let words_fit =
        || ticks.iter().flat_map(|t| t.label.split(' ')).all(|word| SMALL.width(word) <= slot - 6.0);
    let wrapped = named && slot >= 60.0 && words_fit();
    // Short names that would be thinned even when turned, such as rank numbers, stay horizontal.
    let horizontal_room = if slot >= SMALL.size + 2.0 { slot - 6.0 } else { 36.0 };
    let turned = named && !wrapped && widest(&ticks) > horizontal_room;
    let crowding = match (named && !wrapped, turned) {
        (false, _) => 1.0,
        (true, true) => (SMALL.size + 2.0) / slot,
        (true, false) => (widest(&ticks) + 6.0) / slot,
    };

    let top = area.bottom + TICK_LENGTH + 3.0;
    canvas.bottom = top;
    let (mut marked, mut free_from) = (Vec::new(), f64::NEG_INFINITY);
    for tick in thin(ticks, crowding) {
        let at = area.left + scale.fraction(tick.value) * area.width();
        let lines: Vec<Text> = if turned {
            let label = SMALL.fit(&tick.label, LONGEST_TURNED_LABEL);
            vec![Text::new(&label, (at, top), Anchor::Right, SMALL, MUTED).vertical()]
        } else {
            let lines =
                if wrapped { SMALL.wrap(&tick.label, slot - 6.0, 3) } else { vec![tick.label.clone()] };
            let line = |(row, line): (usize, &String)| {
                let half = SMALL.width(line) / 2.0 + 2.0;
                let y = top + SMALL.size / 2.0 + row as f64 * SMALL.line_height();
                Text::new(line, (at.min(canvas.width - half).max(half), y), Anchor::Center, SMALL, MUTED)
            };
            lines.iter().enumerate().map(line).collect()
        };
        if !named && lines.iter().any(|line| line.bounds().left < free_from) {
            continue;
        }
        for line in lines {
            let bounds = line.bounds();
            free_from = bounds.right + 6.0;
            canvas.bottom = canvas.bottom.max(bounds.bottom + 6.0);
            canvas.text(line);
        }
        canvas.line(&[(at, area.bottom), (at, area.bottom + TICK_LENGTH)], 1.0, RULE);
        marked.push(at);
    }
    marked
}
