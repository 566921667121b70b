//! The labels of a graph's nodes. Those of one row go on the same side, where they cross the fewest
//! lines, and are thinned evenly if the row is too tight for all.

use std::collections::BTreeMap;

use crate::draw::canvas::{Canvas, Point, Rect, SIDES, Side, Text};
use crate::draw::color::WHITE;
use crate::draw::text::SMALL;

/// Fewer nodes than this at one height, as on a circle, do not count as a row.
const MIN_IN_ROW: usize = 3;

/// Writes `labels` inside `area`, clear of one another and of all that is `taken`.
pub fn write(
    canvas: &mut Canvas,
    labels: &[(&str, Point)],
    lines: &[&[Point]],
    area: Rect,
    mut taken: Vec<Rect>,
) {
    let mut rows = BTreeMap::<i32, Vec<_>>::new();
    labels.iter().for_each(|label| rows.entry(label.1.1.round() as i32).or_default().push(*label));
    let crossings = |text: &Text| {
        let bounds = text.bounds();
        lines.iter().filter(|line| crosses(line[0], line[1], bounds)).count()
    };
    for row in rows.values_mut() {
        row.sort_by(|a, b| a.1.0.total_cmp(&b.1.0));
        for row in row.chunks(if row.len() < MIN_IN_ROW { 1 } else { row.len() }) {
            let is_free = |text: &Text| text.is_free(area, &taken);
            let on_side = |side| {
                Vec::from_iter(thinned(row).map(|&(label, at)| Text::beside(label, at, side)).filter(is_free))
            };
            let cost =
                |texts: &Vec<Text>| (row.len() - texts.len(), texts.iter().map(crossings).sum::<usize>());
            // Of equally good sides, a row takes the one above or below, and a lone node the outer one.
            let mut sides = SIDES;
            sides.rotate_left(4);
            if let [(_, at)] = row {
                let (right, down) = (at.0 - area.centre().0, at.1 - area.centre().1);
                let outwards = |side: &Side| (side.0 * right + side.1 * down) / side.0.hypot(side.1);
                sides.sort_by(|a, b| outwards(b).total_cmp(&outwards(a)));
            }
            for text in sides.into_iter().map(on_side).min_by_key(cost).unwrap_or_default() {
                let bounds = text.bounds();
                if text.is_free(area, &taken) {
                    if crossings(&text) > 0 {
                        let backing = Rect::around(bounds.centre(), bounds.width() + 2.0, bounds.height());
                        canvas.rect(backing, WHITE);
                    }
                    taken.push(bounds);
                    canvas.text(text);
                }
            }
        }
    }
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
    let corners =
        [(area.left, area.top), (area.left, area.bottom), (area.right, area.top), (area.right, area.bottom)];
    Rect::between(from, to).overlaps(&area)
        && corners.into_iter().any(is_left)
        && !corners.into_iter().all(is_left)
}
