//! Any picture, and the formats that it can be written in.

use std::path::Path;

use crate::draw::backend;
use crate::draw::canvas::{Canvas, MARGIN};
use crate::{Bars, Chart, Error, Graph, HeatMap, Result, Timeline};

/// The width of a picture on its own, in CSS pixels.
const WIDTH: f64 = 840.0;
/// The width of each panel when they stand side by side.
const PANEL_WIDTH: f64 = 480.0;

/// A picture's file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Scalable, with text that can be selected.
    Svg,
    /// A bitmap at twice the nominal size.
    Png,
}

impl Format {
    /// The format that the ending of `path` names, in any letter case.
    pub fn from_path(path: &Path) -> Result<Self> {
        match path.extension() {
            Some(ending) if ending.eq_ignore_ascii_case("svg") => Ok(Self::Svg),
            Some(ending) if ending.eq_ignore_ascii_case("png") => Ok(Self::Png),
            _ => Err(Error::UnknownFormat(path.to_owned())),
        }
    }
}

/// A picture of any kind, with notes under it. Each kind converts with `into()`.
#[derive(Clone, Debug)]
pub struct Figure {
    picture: Picture,
    notes: Vec<String>,
}

macro_rules! pictures {
    ($($kind:ident),*) => {
        #[derive(Clone, Debug)]
        enum Picture {
            $($kind($kind),)*
        }

        $(impl From<$kind> for Figure {
            fn from(picture: $kind) -> Self {
                Self { picture: Picture::$kind(picture), notes: Vec::new() }
            }
        })*

        impl Figure {
            /// The heading of the picture.
            pub fn title(&self) -> &str {
                match &self.picture {
                    $(Picture::$kind(picture) => &picture.title,)*
                }
            }

            fn draw(&self, width: f64) -> Canvas {
                let mut canvas = Canvas::titled(self.title(), width);
                match &self.picture {
                    $(Picture::$kind(picture) => picture.draw(&mut canvas),)*
                }
                self.notes.iter().for_each(|note| canvas.note(note));
                canvas
            }
        }
    };
}
pictures!(Chart, HeatMap, Bars, Graph, Timeline, Panels);

impl Figure {
    /// The contents of a picture file.
    pub fn render(&self, format: Format) -> Result<Vec<u8>> {
        match format {
            Format::Svg => backend::svg(&self.canvas()).map(String::into_bytes),
            Format::Png => backend::png(&self.canvas()),
        }
    }

    /// Adds a line of small print under the picture.
    pub fn noted(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub(crate) fn canvas(&self) -> Canvas {
        self.draw(self.width().max(WIDTH))
    }

    /// The least width that the picture needs.
    fn width(&self) -> f64 {
        let Picture::Panels(Panels { columns, figures, .. }) = &self.picture else { return PANEL_WIDTH };
        *columns as f64 * figures.iter().map(Self::width).fold(PANEL_WIDTH, f64::max)
    }
}

/// Several pictures in a grid, filled row by row.
#[derive(Clone, Debug)]
pub struct Panels {
    title: String,
    columns: usize,
    figures: Vec<Figure>,
}

impl Panels {
    /// A grid `columns` wide. One or two columns suit a report.
    pub fn new(title: impl Into<String>, columns: usize, figures: Vec<Figure>) -> Self {
        Self { title: title.into(), columns: columns.min(figures.len()).max(1), figures }
    }

    fn draw(&self, canvas: &mut Canvas) {
        let width = canvas.width / self.columns as f64;
        // Each panel brings its own margin.
        canvas.bottom -= if self.title.is_empty() { MARGIN } else { MARGIN / 2.0 };
        for row in self.figures.chunks(self.columns) {
            let top = canvas.bottom;
            for (column, figure) in row.iter().enumerate() {
                let panel = figure.draw(width);
                canvas.bottom = canvas.bottom.max(top + panel.height());
                canvas.panels.push(((column as f64 * width, top), panel));
            }
        }
    }
}
