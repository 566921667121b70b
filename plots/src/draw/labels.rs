//! Finding a free place for the label of a point.

use std::collections::BTreeMap;

use itertools::{Itertools, iproduct};

use super::canvas::{Anchor, Canvas, Point, Rect, Text};
use super::color::{INK, WHITE};
use super::text::SMALL;

/// The offset of a label from its point, to the right and down, and the part of the label that sits there.
type Side = (f64, f64, Anchor);

/// Diagonals come first, since a chart's lines mostly leave a point sideways or straight up and down.
const SIDES: [Side; 8] = [
    (6.0, 11.0, Anchor::Left),
    (6.0, -11.0, Anchor::Left),
    (-6.0, 11.0, Anchor::Right),
    (-6.0, -11.0, Anchor::Right),
    (0.0, 13.0, Anchor::Center),
    (0.0, -13.0, Anchor::Center),
    (7.0, 0.0, Anchor::Left),
    (-7.0, 0.0, Anchor::Right),
];

/// Fewer nodes than this at one height, as on a circle, do not count as a row.
const MIN_IN_ROW: usize = 3;

/// Where labels may go: inside `area`, and clear of all that is `taken`.
pub struct LabelRoom {
    pub area: Rect,
    pub taken: Vec<Rect>,
}

impl LabelRoom {
    fn is_free(&self, text: &Text) -> bool {
        let bounds = text.bounds();
        self.area.contains(&bounds) && !self.taken.iter().any(|other| other.overlaps(&bounds))
    }

    /// Writes `label` next to `at`, on the first free side where it is nearer to `at` than to any other of
    /// the `points`. With no such side it is left out.
    pub fn write_beside(&mut self, canvas: &mut Canvas, label: &str, at: Point, points: &[Point]) {
        let offsets = points.iter().map(|other| (other.0 - at.0, other.1 - at.1));
        let others = offsets.filter(|(x, y)| x.hypot(*y) > 3.0);
        let is_unambiguous = |&(right, down, _): &Side| {
            others.clone().all(|(x, y)| (x - right).hypot(y - down) > right.hypot(down))
        };
        let mut texts = SIDES.into_iter().filter(is_unambiguous).map(|side| beside(label, at, side));
        if let Some(text) = texts.find(|text| self.is_free(text)) {
            self.taken.push(text.bounds());
            canvas.text(text);
        }
    }

    /// Writes the labels of a graph's nodes. Those of one row go on the same side, where they cross the
    /// fewest `lines`, and are thinned evenly if the row is too tight for all.
    pub fn write_rows(&mut self, canvas: &mut Canvas, labels: &[(&str, Point)], lines: &[&[Point]]) {
        let mut rows = BTreeMap::<i32, Vec<_>>::new();
        labels.iter().for_each(|label| rows.entry(label.1.1.round() as i32).or_default().push(*label));
        let crossings = |text: &Text| {
            let bounds = text.bounds();
            lines.iter().filter(|line| crosses(line[0], line[1], bounds)).count()
        };
        for row in rows.values_mut() {
            row.sort_by(|a, b| a.1.0.total_cmp(&b.1.0));
            for row in row.chunks(if row.len() < MIN_IN_ROW { 1 } else { row.len() }) {
                let on_side = |side| {
                    let texts = thinned(row).map(|&(label, at)| beside(label, at, side));
                    Vec::from_iter(texts.filter(|text| self.is_free(text)))
                };
                let cost =
                    |texts: &Vec<Text>| (row.len() - texts.len(), texts.iter().map(crossings).sum::<usize>());
                // Of equally good sides, a row takes the one above or below, and a lone node the outer one.
                let mut sides = SIDES;
                sides.rotate_left(4);
                if let [(_, at)] = row {
                    let (right, down) = (at.0 - self.area.centre().0, at.1 - self.area.centre().1);
                    let outwards = |side: &Side| (side.0 * right + side.1 * down) / side.0.hypot(side.1);
                    sides.sort_by(|a, b| outwards(b).total_cmp(&outwards(a)));
                }
                for text in sides.into_iter().map(on_side).min_by_key(cost).unwrap_or_default() {
                    let bounds = text.bounds();
                    if self.is_free(&text) {
                        if crossings(&text) > 0 {
                            let backing =
                                Rect::around(bounds.centre(), bounds.width() + 2.0, bounds.height());
                            canvas.rect(backing, WHITE);
                        }
                        self.taken.push(bounds);
                        canvas.text(text);
                    }
                }
            }
        }
    }
}

/// The label of the point `at`, on one side of it.
fn beside(label: &str, at: Point, (right, down, anchor): Side) -> Text {
    Text::new(&SMALL.fit(label, 180.0), (at.0 + right, at.1 + down), anchor, SMALL, INK)
}

/// Every label of a row, or every second, fourth and so on.
fn thinned<'a>(row: &'a [(&'a str, Point)]) -> impl Iterator<Item = &'a (&'a str, Point)> {
    let widest = row.iter().map(|label| SMALL.width(label.0)).fold(0.0, f64::max);
    let gap = row.windows(2).map(|pair| pair[1].1.0 - pair[0].1.0).fold(f64::INFINITY, f64::min);
    row.iter().step_by((((widest + 4.0) / gap.max(1.0)).ceil() as usize).next_power_of_two())
}

/// Whether the line between two points runs through `area`.
fn crosses(from: Point, to: Point, area: Rect) -> bool {
    let is_left = |(x, y): Point| (to.0 - from.0) * (y - from.1) < (to.1 - from.1) * (x - from.0);
    let corners = iproduct!([area.left, area.right], [area.top, area.bottom]);
    Rect::between(from, to).overlaps(&area) && !corners.map(is_left).all_equal()
}
