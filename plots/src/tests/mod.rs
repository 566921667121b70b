//! Tests live inside the crate because they look at the shapes that a picture is made of.

mod gallery;
mod numbers;
mod pictures;
mod report;

use crate::draw::canvas::{Canvas, Rect, Shape, Text};
use crate::{Figure, Format};

/// Markup, quotes, control characters and a direction override.
const HOSTILE: &str = "</text><script>alert(\"x\")</script> & 'a' \0\u{1b}\u{202e}";

fn svg(figure: &Figure) -> String {
    String::from_utf8(figure.render(Format::Svg).unwrap()).unwrap()
}

fn texts(canvas: &Canvas) -> impl Iterator<Item = &Text> {
    canvas.shapes.iter().filter_map(|shape| if let Shape::Text(text) = shape { Some(text) } else { None })
}

/// Fails if a shape leaves its picture, or if two texts or two panels overlap.
fn assert_tidy(canvas: &Canvas, name: &str) {
    let page = Rect::between((0.0, 0.0), (canvas.width, canvas.height()));
    let dot = |&at| Rect::between(at, at);
    for shape in &canvas.shapes {
        let bounds = match shape {
            Shape::Rect(rect, _) => vec![*rect],
            Shape::Line(points, ..) | Shape::Polygon(points, ..) => points.iter().map(dot).collect(),
            Shape::Circle(centre, ..) => vec![dot(centre)],
            Shape::Text(text) => vec![text.bounds()],
        };
        assert!(bounds.iter().all(|rect| page.contains(rect)), "{name}: {bounds:?} leaves {page:?}");
    }
    let mut parts: Vec<_> = texts(canvas).map(|text| (text.text.as_str(), text.bounds())).collect();
    for ((x, y), panel) in &canvas.panels {
        assert_tidy(panel, name);
        parts.push(("a panel", Rect::between((x + 1.0, y + 1.0), (x + panel.width, y + panel.bottom))));
    }
    for (index, (text, bounds)) in parts.iter().enumerate() {
        let other = parts[..index].iter().find(|other| other.1.overlaps(bounds));
        assert!(other.is_none(), "{name}: {text:?} at {bounds:?} overlaps {other:?}");
    }
}
