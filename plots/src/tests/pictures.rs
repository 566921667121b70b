//! Pictures show their data truly, whatever the data are.

use super::gallery::{self, noise};
use super::{HOSTILE, assert_tidy, svg, texts};
use crate::Unit::{Bytes, Count, Percent, Plain, Seconds};
use crate::draw::canvas::{Canvas, Rect, Shape};
use crate::draw::color::{self, Color, SEQUENTIAL};
use crate::{Axis, Bars, Chart, Edge, Figure, Format, Graph, HeatMap, Node, Panels, Series, Span, Timeline};

/// Every kind of picture of `values`, with `name` wherever a text goes.
pub fn every_kind(name: &str, values: &[f64], axis: &Axis) -> Vec<Figure> {
    let (values, names) = (|| values.iter().copied(), || values.iter().map(|_| name));
    let categories = || Axis::categories(name, names());
    let points = || values().zip(values().rev());
    let chart = Chart::new(name, axis.clone(), axis.clone())
        .series(Series::line(name, points()).band(points()).labels(names()))
        .series(Series::line(name, values().zip(values())).dashed().error_bars(points()));
    let chart = values().fold(chart, |chart, value| chart.mark_x(value, name));
    let filled = |bars: Bars| bars.series(name, values()).series(name, values().rev());
    let cells = vec![values().map(Some).collect(); 2];
    let map = HeatMap::new(name, categories(), categories(), axis.clone(), cells).with_values();
    let nodes = points().map(|at| Node { at, kind: 1, label: name.into() }).collect();
    let edges = values().enumerate().map(|(from, load)| Edge { from, to: from + 1, load: Some(load) });
    let spans = points().zip(0..).map(|((start, end), rank)| Span { rank, category: rank % 3, start, end });
    vec![
        chart.into(),
        Figure::from(filled(Bars::grouped(name, categories(), axis.clone()).horizontal())).noted(name),
        filled(Bars::grouped(name, categories(), axis.clone())).into(),
        map.clone().diverging(1.0).into(),
        map.into(),
        Graph::new(name, nodes, edges.collect()).kinds([name, name]).loads(axis.clone()).into(),
        Timeline::new(name, [name, name], spans.collect()).into(),
    ]
}

fn rects(canvas: &Canvas, wanted: Color) -> Vec<Rect> {
    let rect = |shape: &Shape| match shape {
        Shape::Rect(rect, color) if *color == wanted => Some(*rect),
        _ => None,
    };
    canvas.shapes.iter().filter_map(rect).collect()
}

#[test]
fn awkward_numbers_and_long_names_give_tidy_pictures() {
    let cases: [&[f64]; 10] = [
        &[],
        &[0.0],
        &[3.0],
        &[5.0, 5.0, 5.0],
        &[-4.0, -1.0],
        &[-1.0, 0.0, 1.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 8.0],
        &[f64::MIN, f64::MAX, f64::MIN_POSITIVE, 5e-324],
        &[1e-149, 9e149, -9e149],
        &[1.0, 1.0 + f64::EPSILON],
        &[1e12, 1e12 + 2e3],
    ];
    let long = "a rather long name ".repeat(30);
    for (values, name) in cases.into_iter().flat_map(|values| [(values, ""), (values, "x"), (values, &long)])
    {
        for axis in [Axis::linear(name, Seconds), Axis::log(name, Bytes), Axis::log(name, Percent)] {
            let figure = Figure::from(Panels::new(name, 2, every_kind(name, values, &axis)));
            assert_tidy(&figure.canvas(), &format!("{values:?} on {:?}", axis.unit));
            assert!(svg(&figure).len() < 500_000);
            if name == "x" && axis.unit == Seconds {
                assert!(figure.render(Format::Png).unwrap().starts_with(b"\x89PNG"));
            }
        }
    }
}

#[test]
fn users_text_stays_text() {
    for figure in every_kind(HOSTILE, &[1.0, 2.0], &Axis::linear(HOSTILE, Plain)) {
        let svg = svg(&figure);
        assert!(svg.contains("&lt;/text&gt;&lt;script&gt;alert(&quot;x&quot;)"));
        assert!(!svg.contains("<script") && !svg.contains(['\0', '\u{1b}', '\u{202e}']));
    }
}

#[test]
fn points_lie_at_their_ticks_and_the_rest_are_counted() {
    let points = [(1.0, 1e-6), (1024.0, 1e-3), (0.0, 1.0), (8.0, f64::NAN)];
    let chart =
        Chart::new("", Axis::log("", Bytes), Axis::log("", Seconds)).series(Series::points("", points));
    let canvas = Figure::from(chart).canvas();
    let tick = |label: &str| texts(&canvas).find(|text| text.text == label).unwrap().at;
    let centre = |shape: &Shape| if let Shape::Circle(at, ..) = shape { Some(*at) } else { None };
    let centres: Vec<_> = canvas.shapes.iter().filter_map(centre).collect();
    assert_eq!(centres.len(), 2);
    for (centre, (x, y)) in centres.iter().zip([("1 B", "1 µs"), ("1 KiB", "1 ms")]) {
        assert!((centre.0 - tick(x).0).hypot(centre.1 - tick(y).1) < 0.01);
    }
    assert!(texts(&canvas).any(|text| text.text.starts_with("Not drawn: 2 of the points")));
}

#[test]
fn a_long_series_is_thinned_but_keeps_its_spike() {
    let points = || (0..300_000).map(|i| (i as f64, if i == 123_457 { 10.0 } else { noise(i) }));
    for series in [Series::line("", points()).dashed(), Series::points("", points())] {
        let chart = Chart::new("", Axis::linear("", Count), Axis::linear("", Plain)).series(series);
        let figure = Figure::from(chart);
        let canvas = figure.canvas();
        let top = texts(&canvas).find(|text| text.text == "10").unwrap().at.1;
        assert!(canvas.shapes.iter().any(|shape| match shape {
            Shape::Line(points, _, color) if *color == color::series(0) => points.iter().any(|p| p.1 == top),
            Shape::Circle(centre, ..) => centre.1 == top,
            _ => false,
        }));
        assert!(svg(&figure).len() < 500_000);
    }
}

#[test]
fn bars_are_in_proportion_and_have_their_values_beside_them() {
    let bars = Bars::grouped("", Axis::categories("", ["a"]), Axis::linear("", Seconds)).horizontal();
    let canvas = Figure::from(bars.series("", [1.0]).series("", [3.0])).canvas();
    let [first, second] = [0, 1].map(|index| rects(&canvas, color::series(index))[0]);
    assert_eq!((first.left, first.bottom), (second.left, second.top));
    assert!((second.width() / first.width() - 3.0).abs() < 1e-9);
    assert!(
        texts(&canvas)
            .any(|text| text.text == "3 s" && text.at.0 > second.right && text.at.1 < second.bottom)
    );
}

#[test]
fn a_tight_row_of_labels_is_thinned_evenly_on_the_side_without_lines() {
    let leaves = (0..64).map(|i| Node { at: (f64::from(i), 0.0), kind: 0, label: i.to_string() });
    let nodes = leaves.chain([Node { at: (32.0, 20.0), kind: 0, label: "top".into() }]).collect();
    let edges = (0..64).map(|from| Edge { from, to: 64, load: None }).collect();
    let canvas = Figure::from(Graph::new("", nodes, edges)).canvas();
    let centre = |shape: &Shape| if let Shape::Circle(at, ..) = shape { Some(*at) } else { None };
    let centres: Vec<_> = canvas.shapes.iter().filter_map(centre).collect();
    assert_eq!(texts(&canvas).count(), 33);
    for text in texts(&canvas) {
        let node = text.text.parse().unwrap_or(64);
        assert!(
            node % 2 == 0 && text.at.0 == centres[node].0 && (text.at.1 < centres[node].1) == (node == 64)
        );
    }
}

#[test]
fn a_matrix_adds_up_its_blocks() {
    // The two entries near the top right share a block, and so outweigh the one at the bottom left.
    let entries = [(0, 32_767, 2.0), (255, 32_512, 2.0), (32_767, 0, 3.0), (40_000, 0, 9.0)];
    let canvas = Figure::from(HeatMap::matrix("", "", "", Axis::linear("", Bytes), 32_768, entries)).canvas();
    let area = rects(&canvas, color::EMPTY)[0];
    let [least, most] = [0.0, 1.0].map(|end| rects(&canvas, color::ramp(SEQUENTIAL, end))[0]);
    assert_eq!((most.right, most.top), (area.right, area.top));
    assert_eq!((least.left, least.bottom), (area.left, area.bottom));
}

#[test]
fn a_thinned_graph_keeps_its_busiest_edge_on_top() {
    let nodes = (0..20_000).map(|i| Node { at: (noise(i), noise(i + 20_000)), ..Node::default() }).collect();
    let edge = |from| Edge { from, to: from + 1, load: Some(if from == 12_345 { 1.0 } else { 0.1 }) };
    let graph = Graph::new("", nodes, (0..19_999).map(edge).collect()).loads(Axis::linear("", Percent));
    let canvas = Figure::from(graph).canvas();
    let last_line = canvas.shapes.iter().rfind(|shape| matches!(shape, Shape::Line(..)));
    assert!(matches!(last_line, Some(Shape::Line(_, _, color)) if *color == color::ramp(SEQUENTIAL, 1.0)));
    let note = &texts(&canvas).last().unwrap().text;
    assert!(note.starts_with("Neighbouring nodes are merged.") && canvas.shapes.len() < 8200, "{note}");
}

#[test]
fn a_dense_timeline_keeps_the_share_of_each_category() {
    let step = |i| {
        [(0, 0.0, 0.8), (1, 0.8, 1.0)].map(|(category, from, to)| Span {
            rank: 0,
            category,
            start: i + from,
            end: i + to,
        })
    };
    let spans = (0..50_000).map(f64::from).flat_map(step).collect();
    let canvas = Figure::from(Timeline::new("", ["", ""], spans)).canvas();
    let [most, least] =
        [0, 1].map(|index| rects(&canvas, color::series(index)).iter().map(Rect::width).sum::<f64>());
    assert!((least / (most + least) - 0.2).abs() < 0.005, "{least} against {most}");
}

#[test]
fn the_export_holds_every_span_without_overlap() {
    let export = |timeline: Timeline| {
        let mut bytes = Vec::new();
        timeline.write_trace_events(&mut bytes).unwrap();
        serde_json::from_slice::<serde_json::Value>(&bytes).unwrap()["traceEvents"]
            .as_array()
            .unwrap()
            .clone()
    };
    let span = Span { rank: 7, category: 0, start: 1.5e-6, end: 4e-6 };
    let events = export(Timeline::new("", [HOSTILE], vec![span, Span { end: f64::NAN, ..span }]));
    assert_eq!(events[1]["args"]["name"], "rank 7");
    let expected = serde_json::json!({"ph": "X", "pid": 1, "tid": 8, "ts": 1.5, "dur": 2.5, "name": HOSTILE});
    assert_eq!(events[2..], [expected]);

    let events = export(gallery::timeline(1, 1000));
    let nanoseconds = |event: usize, key: &str| (events[event][key].as_f64().unwrap() * 1e3).round();
    assert_eq!(events.len(), 1002);
    assert!((2..1001).all(|i| nanoseconds(i, "ts") + nanoseconds(i, "dur") == nanoseconds(i + 1, "ts")));
}

#[test]
fn a_png_decodes_and_shows_the_series() {
    let bytes = Figure::from(gallery::breakdown()).render(Format::Png).unwrap();
    let mut reader = png::Decoder::new(bytes.as_slice()).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size()];
    assert_eq!(reader.next_frame(&mut pixels).unwrap().width, 1680);
    for color in (0..6).map(color::series) {
        assert!(pixels.chunks(3).filter(|pixel| *pixel == [color.0, color.1, color.2]).count() > 1000);
    }
}

#[test]
fn any_colour_index_is_accepted() {
    let line = || Series::line("", [(0.0, 0.0), (1.0, 1.0)]);
    let chart = Chart::new("", Axis::linear("", Plain), Axis::linear("", Plain));
    assert_tidy(&Figure::from(chart.series(line().color(usize::MAX)).series(line())).canvas(), "");
}
