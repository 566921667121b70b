//! A network drawn from given positions, with an optional load on each edge. It does no layout of its
//! own, beyond bending an edge that would run through other nodes of its row or column.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use crate::draw::canvas::{Canvas, MARGIN, Point, Rect, length, thin_out};
use crate::draw::color::{self, INK, MUTED, RULE, SEQUENTIAL};
use crate::draw::labels::LabelRoom;
use crate::draw::legend::{Stroke, Style, color_bar, legend};
use crate::{Axis, Unit};

const MAX_EDGES: usize = 8000;
const MAX_NODES: usize = 4096;
const MAX_LABELS: usize = 256;
/// The room around the outermost nodes, for labels and bent edges.
const BORDER: f64 = 28.0;

/// A point of a [`Graph`].
#[derive(Clone, Debug, Default)]
pub struct Node {
    /// The position, in any unit; y grows upwards.
    pub at: (f64, f64),
    /// An index into [`Graph::kinds`], which picks the marker.
    pub kind: usize,
    /// Written next to the node in a small graph. May be empty.
    pub label: String,
}

/// A line between two nodes. Of several between the same two, in either direction, the busiest is drawn.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    /// The index of one end.
    pub from: usize,
    /// The index of the other end.
    pub to: usize,
    /// Shown as colour and width once [`Graph::loads`] is set.
    pub load: Option<f64>,
}

/// Nodes and the edges between them.
#[derive(Clone, Debug)]
pub struct Graph {
    pub(crate) title: String,
    nodes: Vec<Node>,
    edges: Vec<Edge>,
    kinds: Vec<String>,
    loads: Option<Axis>,
}

/// An edge on the page.
#[derive(Clone, Copy)]
struct Link {
    ends: [Point; 2],
    load: Option<f64>,
}

impl Graph {
    /// A graph in grey. In a large one, neighbouring nodes are merged and the busiest edges shown.
    pub fn new(title: impl Into<String>, nodes: Vec<Node>, edges: Vec<Edge>) -> Self {
        Self { title: title.into(), nodes, edges, kinds: Vec::new(), loads: None }
    }

    /// Names the kinds of node for the legend, such as switch and host.
    pub fn kinds(self, names: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { kinds: crate::strings(names), ..self }
    }

    /// Colours the edges by their load, which `axis` labels.
    pub fn loads(self, axis: Axis) -> Self {
        Self { loads: Some(axis), ..self }
    }

    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let color_of = |kind: usize| if kind == 0 { INK } else { color::series(kind - 1) };
        let style = |kind: usize| Style { color: color_of(kind), stroke: Stroke::None, marker: Some(kind) };
        legend(canvas, self.kinds.iter().zip((0..).map(style)));
        let loads = || self.edges.iter().filter_map(|edge| edge.load);
        let scale = self.loads.as_ref().map(|axis| axis.scale(&mut loads().chain([0.0])));
        if let Some(scale) = &scale {
            color_bar(canvas, scale, &|load| color::ramp(SEQUENTIAL, scale.fraction(load)));
        }

        let (area, exact) = self.place_nodes(canvas);
        let mut links = self.links(&exact);
        let (mut places, mut cell) = (exact.clone(), 4.0);
        // Lines that would cover most of the area show nothing.
        let total_length = |links: &[Link]| links.iter().map(|link| length(&link.ends)).sum::<f64>();
        while links.len() > MAX_EDGES || total_length(&links) > 0.6 * area.width() * area.height() {
            places = merge(&exact, cell);
            links = self.links(&places);
            cell *= 1.5;
        }
        let placed: Vec<_> =
            self.nodes.iter().zip(&places).filter_map(|(node, at)| Some((node, (*at)?))).collect();
        let points: Vec<_> = placed.iter().map(|node| node.1).collect();
        let (rows, columns) = points.iter().map(|&at| (rounded((at.1, at.0)), rounded(at))).unzip();
        let weight = (24.0 / (links.len() as f64).sqrt()).clamp(1.0, 1.5);
        let radius = (40.0 / (points.len() as f64).sqrt()).clamp(1.0, 4.0);
        let crowded = links.len() > 500;
        let with_path = |link| (path(link, &rows, &columns, if crowded { 8 } else { 24 }), link);
        let mut paths: Vec<_> = links.iter().rev().map(with_path).collect();
        // Among many edges the long arcs would hide everything else, so they go underneath.
        paths.sort_by_key(|(path, _)| crowded && path.len() == 2);
        for (path, link) in &paths {
            let (width, color) = match scale.zip(link.load).map(|(scale, load)| scale.fraction(load)) {
                Some(share) => (weight * (1.0 + 1.5 * share), color::ramp(SEQUENTIAL, share)),
                None => (weight, if links.len() > 200 { RULE } else { MUTED }),
            };
            if link.ends[0] == link.ends[1] {
                canvas.marker(link.ends[0], 0, radius + width / 2.0, color);
            } else {
                canvas.line(path, if crowded && path.len() > 2 { 0.5 } else { width }, color);
            }
        }
        // The markers of merged nodes would stand for nothing.
        let merged = places != exact;
        for index in if merged { Vec::new() } else { thin_out(&points, MAX_NODES) } {
            let kind = placed[index].0.kind;
            canvas.marker(points[index], kind, radius, color_of(kind));
        }
        if placed.len() <= MAX_LABELS && !merged {
            let taken = points.iter().map(|&at| Rect::around(at, 8.0, 8.0)).collect();
            let labelled = placed.iter().filter(|(node, _)| !node.label.is_empty());
            let labels: Vec<_> = labelled.map(|(node, at)| (node.label.as_str(), *at)).collect();
            let lines: Vec<_> = paths.iter().flat_map(|(path, _)| path.windows(2)).collect();
            LabelRoom { area, taken }.write_rows(canvas, &labels, &lines);
        }

        let busiest = if scale.is_some() { " Each line or dot shows the busiest of its links." } else { "" };
        canvas.note_if(merged, &format!("Neighbouring nodes are merged.{busiest}"));
        canvas.note_left_out(self.nodes.len() - placed.len(), "of the nodes (no finite position)");
    }

    /// Reserves an area of `canvas`, and returns it with the position of each node.
    /// Proportions are kept unless they are extreme.
    fn place_nodes(&self, canvas: &mut Canvas) -> (Rect, Vec<Option<Point>>) {
        let axis = Axis::linear("", Unit::Plain);
        let valid = |node: &&Node| axis.can_show(node.at.0) && axis.can_show(node.at.1);
        let corners = self.nodes.iter().filter(valid).map(|node| Rect::between(node.at, node.at));
        let extent = corners.reduce(Rect::union).unwrap_or(Rect::around((0.0, 0.0), 0.0, 0.0));
        let room = canvas.inner_width() - 2.0 * BORDER;
        let slope =
            if extent.height() > 0.0 { (extent.height() / extent.width()).clamp(0.4, 2.0) } else { 0.05 };
        let height = (room * slope).min(room * 0.75).min(600.0);
        let bottom = canvas.bottom + height + 2.0 * BORDER;
        let area = Rect::between((MARGIN, canvas.bottom), (canvas.width - MARGIN, bottom));
        canvas.bottom = area.bottom + 4.0;

        let to = area.centre();
        let share = |offset: f64, span: f64| if span > 0.0 { offset / span - 0.5 } else { 0.0 };
        let place = |node: &Node| {
            let x = share(node.at.0 - extent.left, extent.width());
            let y = share(node.at.1 - extent.top, extent.height());
            valid(&node).then_some((to.0 + x * height / slope, to.1 - y * height))
        };
        (area, self.nodes.iter().map(place).collect())
    }

    /// The edges that are distinct on the page, busiest first.
    fn links(&self, places: &[Option<Point>]) -> Vec<Link> {
        let link = |edge: &Edge| {
            let mut ends = [(*places.get(edge.from)?)?, (*places.get(edge.to)?)?];
            ends.sort_by_key(|&end| rounded(end));
            Some(Link { ends, load: edge.load.filter(|load| !load.is_nan()) })
        };
        let load = |link: &Link| link.load.unwrap_or(f64::NEG_INFINITY);
        let by_ends = self.edges.iter().filter_map(link).into_grouping_map_by(|link| link.ends.map(rounded));
        let busiest = by_ends.reduce(|known, _, link| if load(&link) > load(&known) { link } else { known });
        let links =
            busiest.into_iter().sorted_by(|a, b| load(&b.1).total_cmp(&load(&a.1)).then(a.0.cmp(&b.0)));
        links.map(|(_, link)| link).collect()
    }
}

/// Moves the nodes in each square of a grid to their common centre.
fn merge(places: &[Option<Point>], cell: f64) -> Vec<Option<Point>> {
    let square = |(x, y): Point| ((x / cell) as i32, (y / cell) as i32);
    let mut sums = HashMap::new();
    for &at in places.iter().flatten() {
        let (x, y, nodes) = sums.entry(square(at)).or_insert((0.0, 0.0, 0.0));
        (*x, *y, *nodes) = (*x + at.0, *y + at.1, *nodes + 1.0);
    }
    let centre = |at: Point| sums.get(&square(at)).map(|(x, y, nodes)| (x / nodes, y / nodes));
    places.iter().map(|place| place.and_then(centre)).collect()
}

/// A position rounded to half a pixel, for comparing and hashing.
fn rounded((x, y): Point) -> (i32, i32) {
    ((x * 2.0).round() as i32, (y * 2.0).round() as i32)
}

/// A straight line, or an arc in `steps` pieces if other nodes lie on it, as they do on the link that
/// closes a ring. `rows` holds every node's (y, x) and `columns` its (x, y).
fn path(link: &Link, rows: &BTreeSet<(i32, i32)>, columns: &BTreeSet<(i32, i32)>, steps: u8) -> Vec<Point> {
    let [from, to] = link.ends;
    let blocked = |nodes: &BTreeSet<(i32, i32)>, a: (i32, i32), b: (i32, i32)| {
        a.0 == b.0 && a.1 < b.1 && nodes.range((a.0, a.1 + 1)..b).next().is_some()
    };
    let (dx, dy) = (to.0 - from.0, to.1 - from.1);
    let bulge = (dx.hypot(dy) * 0.07).clamp(4.0, BORDER - 6.0);
    let bend = if blocked(rows, rounded((from.1, from.0)), rounded((to.1, to.0))) {
        (0.0, -bulge)
    } else if blocked(columns, rounded(from), rounded(to)) {
        (-bulge, 0.0)
    } else {
        return vec![from, to];
    };
    let point = |step: u8| {
        let (sin, cos) = (std::f64::consts::PI * f64::from(step) / f64::from(steps)).sin_cos();
        let along = (1.0 - cos) / 2.0;
        (from.0 + dx * along + bend.0 * sin, from.1 + dy * along + bend.1 * sin)
    };
    (0..=steps).map(point).collect()
}
