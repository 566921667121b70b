//! Heat maps of labelled cells, and of matrices too large to draw cell by cell.

use crate::Axis;
use crate::draw::canvas::{Canvas, Rect};
use crate::draw::color::{self, DIVERGING, EMPTY, MISSING, SEQUENTIAL, WHITE};
use crate::draw::frame::Frame;
use crate::draw::legend::color_bar;
use crate::draw::text::SMALL;
use crate::unit::count;

/// The most rows, and the most columns, that are drawn.
const MAX_CELLS: usize = 128;

/// A value, shown as a colour, for each row and column. The first row is at the top.
#[derive(Clone, Debug)]
pub struct HeatMap {
    pub(crate) title: String,
    columns: Axis,
    rows: Axis,
    values: Axis,
    cells: Vec<Vec<Option<f64>>>,
    texts: Vec<Vec<String>>,
    centre: Option<f64>,
    /// For a matrix, the number of its rows, and of its columns, that each cell adds up.
    bin: Option<usize>,
}

impl HeatMap {
    /// A map of `cells[row][column]`, in which a missing cell is grey. `columns` and `rows` come from
    /// [`Axis::categories`]; `values` gives the colour bar its label, unit and spacing.
    pub fn new(
        title: impl Into<String>,
        columns: Axis,
        rows: Axis,
        values: Axis,
        cells: Vec<Vec<Option<f64>>>,
    ) -> Self {
        Self { title: title.into(), columns, rows, values, cells, texts: Vec::new(), centre: None, bin: None }
    }

    /// A square matrix of `size` rows from its `(row, column, value)` entries, which are added up in
    /// blocks as they come. Entries outside the matrix are ignored.
    pub fn matrix(
        title: impl Into<String>,
        column_label: &str,
        row_label: &str,
        values: Axis,
        size: usize,
        entries: impl IntoIterator<Item = (usize, usize, f64)>,
    ) -> Self {
        let bin = size.div_ceil(MAX_CELLS).max(1);
        let mut cells = vec![vec![None; size.div_ceil(bin)]; size.div_ceil(bin)];
        for (row, column, value) in entries.into_iter().filter(|entry| entry.0 < size && entry.1 < size) {
            *cells[row / bin][column / bin].get_or_insert(0.0) += value;
        }
        let axis = |label| Axis::categories(label, (0..size).step_by(bin));
        Self { bin: Some(bin), ..Self::new(title, axis(column_label), axis(row_label), values, cells) }
    }

    /// Colours values below `centre` blue and those above it red.
    pub fn diverging(self, centre: f64) -> Self {
        Self { centre: Some(centre), ..self }
    }

    /// Writes `texts[row][column]` in each cell that is large enough.
    pub fn texts(self, texts: Vec<Vec<String>>) -> Self {
        Self { texts, ..self }
    }

    /// Writes its value in each cell that is large enough.
    pub fn with_values(self) -> Self {
        let text = |cell: &Option<f64>| cell.map(|value| self.values.unit.format(value)).unwrap_or_default();
        let texts = self.cells.iter().map(|row| row.iter().map(text).collect()).collect();
        self.texts(texts)
    }

    pub(crate) fn draw(&self, canvas: &mut Canvas) {
        let (columns, column_count, hidden_columns) = self.columns.first_categories(MAX_CELLS);
        let (rows, row_count, hidden_rows) = self.rows.first_categories(MAX_CELLS);
        let present =
            || self.cells.iter().take(row_count).flat_map(|row| row.iter().take(column_count)).flatten();
        let scale = self.values.scale(&mut present().copied().chain(self.centre));
        let shade = |value: f64| match self.centre.map(|centre| scale.fraction(centre)) {
            // Both sides share one slope, so that equal distances from the centre look equally strong.
            Some(centre) => {
                let offset = 0.5 * (scale.fraction(value) - centre) / centre.max(1.0 - centre);
                color::ramp(DIVERGING, 0.5 + offset)
            }
            None => color::ramp(SEQUENTIAL, scale.fraction(value)),
        };
        color_bar(canvas, &scale, &shade);

        let full_width = canvas.width;
        let height = if self.bin.is_some() {
            // A narrower canvas, for the frame only, makes the matrix about square.
            canvas.width = full_width.min(680.0);
            canvas.width - 104.0
        } else {
            (row_count as f64 * (320.0 / row_count.max(1) as f64).clamp(20.0, 44.0)).clamp(44.0, 1800.0)
        };
        let none = &mut std::iter::empty();
        let frame = Frame::new(canvas, columns.scale(none), rows.scale(none).reversed(), height.round());
        canvas.width = full_width;
        // A sparse matrix is mostly background, but a missing cell must stand out from a pale one.
        let background = if self.bin.is_some() { EMPTY } else { MISSING };
        canvas.rect(frame.area, background);

        let cell = |row: usize, column: usize| {
            let (x, y) = (column as f64, row as f64);
            Rect::between(frame.at((x - 0.5, y - 0.5)), frame.at((x + 0.5, y + 0.5)))
        };
        // A few short texts among many blank cells would single those cells out.
        let texts = || self.texts.iter().flatten().filter(|text| !text.is_empty());
        let fitting = texts().filter(|text| SMALL.width(text) + 4.0 <= cell(0, 0).width()).count();
        let written = if 2 * fitting >= texts().count() { self.texts.as_slice() } else { &[] };
        for row in 0..row_count {
            let color = |column: usize| {
                let value = (*self.cells.get(row)?.get(column)?)?;
                self.values.can_show(value).then(|| shade(value))
            };
            let colors: Vec<_> = (0..column_count).map(color).collect();
            canvas.strip(Rect { left: frame.area.left, right: frame.area.right, ..cell(row, 0) }, &colors);
            for (column, color) in colors.into_iter().enumerate() {
                let given =
                    written.get(row).and_then(|texts| texts.get(column)).filter(|text| !text.is_empty());
                let dash = (color.is_none() && self.bin.is_none()).then_some("–");
                if let Some(text) = given.map(String::as_str).or(dash) {
                    canvas.text_inside(text, cell(row, column), color.unwrap_or(background));
                }
            }
        }
        let (area, first) = (frame.area, cell(0, 0));
        if first.height() >= 12.0 {
            for y in (1..row_count).map(|row| cell(row, 0).top) {
                canvas.line(&[(area.left, y), (area.right, y)], 1.0, WHITE);
            }
            for x in (1..column_count).filter(|_| first.width() >= 12.0).map(|column| cell(0, column).left) {
                canvas.line(&[(x, area.top), (x, area.bottom)], 1.0, WHITE);
            }
        }

        let bin = self.bin.unwrap_or(1);
        canvas.note_if(bin > 1, &format!("Each cell adds up a block of {0} × {0}.", count(bin)));
        let colored = present().filter(|value| self.values.can_show(**value)).count();
        let positive = if self.values.log { "positive " } else { "" };
        canvas.note_if(colored < row_count * column_count, &format!("Grey cells have no {positive}value."));
        canvas.note_left_out(hidden_rows, "further rows");
        canvas.note_left_out(hidden_columns, "further columns");
    }
}
