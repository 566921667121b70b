//! Renders a canvas through plotters, as SVG or as PNG.

use ab_glyph::Font as _;
use plotters::prelude::{BitMapBackend, DrawingBackend, SVGBackend};
use plotters::style::text_anchor::{Pos, VPos};
use plotters::style::{Color as _, FontDesc, FontFamily, FontStyle, FontTransform};

use super::canvas::{Canvas, Point, Shape, Text};
use super::text::UNITS_PER_EM;
use crate::{Error, Result};

/// plotters takes whole coordinates, so everything is drawn at twice its size. That also makes a sharp PNG.
const ZOOM: f64 = 2.0;
/// From the middle of a digit down to its baseline, in ems.
const BASELINE: f64 = 0.36;

/// Draws a text whose panel has its corner at the given point.
type DrawText<B> = fn(&mut B, &Text, Point) -> Result<()>;

pub fn svg(canvas: &Canvas) -> Result<String> {
    let (width, height) = size(canvas);
    let mut drawn = String::new();
    render(&mut SVGBackend::with_string(&mut drawn, (width, height)), canvas, (0.0, 0.0), svg_text)?;
    // Our own opening tag shows the picture at its true size. Crisp edges leave no seams between cells.
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{}\" height=\"{}\" viewBox=\"0 0 {width} {height}\" \
         stroke-linejoin=\"round\">\n<style>rect{{shape-rendering:crispEdges}}</style>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#FFFFFF\"/>\n",
        f64::from(width) / ZOOM,
        f64::from(height) / ZOOM,
    );
    // These defaults are a third of a large file. Quotes in text are escaped, so no text can match.
    let body = drawn.split_once('\n').map_or("", |(_, body)| body);
    svg.extend(body.split(" opacity=\"1\"").flat_map(|part| part.split(" stroke=\"none\"")));
    Ok(svg)
}

pub fn png(canvas: &Canvas) -> Result<Vec<u8>> {
    let (width, height) = size(canvas);
    let mut pixels = vec![u8::MAX; width as usize * height as usize * 3];
    render(&mut BitMapBackend::with_buffer(&mut pixels, (width, height)), canvas, (0.0, 0.0), bitmap_text)?;
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width, height);
    encoder.set_color(png::ColorType::Rgb);
    encoder.set_compression(png::Compression::Fast);
    encoder.set_filter(png::FilterType::Up);
    let mut writer = encoder.write_header().map_err(Error::render)?;
    writer.write_image_data(&pixels).and_then(|()| writer.finish()).map_err(Error::render)?;
    Ok(file)
}

fn size(canvas: &Canvas) -> (u32, u32) {
    (length(canvas.width.ceil()), length(canvas.height().ceil()))
}

fn length(pixels: f64) -> u32 {
    (pixels * ZOOM).round().max(1.0) as u32
}

fn place(origin: Point, (x, y): Point) -> (i32, i32) {
    (((origin.0 + x) * ZOOM).round() as i32, ((origin.1 + y) * ZOOM).round() as i32)
}

fn render<B: DrawingBackend>(
    backend: &mut B,
    canvas: &Canvas,
    origin: Point,
    draw_text: DrawText<B>,
) -> Result<()> {
    let at = |point: &Point| place(origin, *point);
    for shape in &canvas.shapes {
        match shape {
            Shape::Rect(rect, color) => {
                let (from, to) = (at(&(rect.left, rect.top)), at(&(rect.right, rect.bottom)));
                backend.draw_rect(from, to, &color.filled(), true)
            }
            Shape::Line(points, width, color) => {
                let mut points: Vec<_> = points.iter().map(at).collect();
                points.dedup();
                backend.draw_path(points, &color.stroke_width(length(*width)))
            }
            Shape::Polygon(points, opacity, color) => {
                backend.fill_polygon(points.iter().map(at), &color.mix(*opacity).filled())
            }
            Shape::Circle(centre, radius, color) => {
                backend.draw_circle(at(centre), length(*radius), &color.filled(), true)
            }
            Shape::Text(text) => Ok(draw_text(backend, text, origin)?),
        }
        .map_err(Error::render)?;
    }
    canvas
        .panels
        .iter()
        .try_for_each(|((x, y), panel)| render(backend, panel, (origin.0 + x, origin.1 + y), draw_text))
}

fn svg_text(backend: &mut SVGBackend, text: &Text, origin: Point) -> Result<()> {
    // plotters divides a size by this to get ems, and centres on half the height of an x.
    const SIZE_PER_EM: f64 = 1.24;
    const HALF_X_HEIGHT: f64 = 0.27;
    let weight = if text.font.bold { FontStyle::Bold } else { FontStyle::Normal };
    let family = FontFamily::Name("DejaVu Sans,Verdana,sans-serif");
    let ((x, y), baseline) = (text.at, (BASELINE - HALF_X_HEIGHT) * text.font.size);
    let (turn, at) = match text.vertical {
        true => (FontTransform::Rotate270, (x + baseline, y)),
        false => (FontTransform::None, (x, y + baseline)),
    };
    let font = FontDesc::new(family, text.font.size * ZOOM * SIZE_PER_EM, weight).transform(turn);
    let style = font.color(&text.color).pos(Pos::new(text.anchor, VPos::Center));
    backend.draw_text(&text.text, &style, place(origin, at)).map_err(Error::render)
}

/// Draws the glyphs one by one: plotters' own bitmap text drops their side bearings, which spaces them unevenly.
fn bitmap_text(backend: &mut BitMapBackend, text: &Text, origin: Point) -> Result<()> {
    let (face, bounds, baseline) = (text.font.face(), text.bounds(), BASELINE * text.font.size);
    let start = match text.vertical {
        true => (text.at.0 + baseline, bounds.bottom),
        false => (bounds.left, text.at.1 + baseline),
    };
    let (x, y) = place(origin, start);
    let scale = (text.font.size * ZOOM / UNITS_PER_EM) as f32 * face.height_unscaled();
    let (mut pen, mut outcome) = (0.0, Ok(()));
    for character in text.text.chars() {
        let glyph = face.glyph_id(character).with_scale_and_position(scale, (pen as f32, 0.0));
        pen += text.font.advance(character) * ZOOM;
        let Some(outline) = face.outline_glyph(glyph) else { continue };
        let corner = outline.px_bounds().min;
        outline.draw(|column, row, coverage| {
            let (along, down) = (corner.x as i32 + column as i32, corner.y as i32 + row as i32);
            let pixel = if text.vertical { (x + down, y - along) } else { (x + along, y + down) };
            if coverage > 0.0 && outcome.is_ok() {
                outcome =
                    backend.draw_pixel(pixel, text.color.mix(coverage.min(1.0).into()).to_backend_color());
            }
        });
    }
    outcome.map_err(Error::render)
}
