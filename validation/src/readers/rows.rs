//! Which lines under a heading are the rows of its table, and which of those are whole.
//!
//! A job that is killed leaves a part of a row. Lines of its log may land between rows, and its script may print
//! more after them.

use super::table::Table;
use super::{Line, starts_with_digit};

/// What a benchmark's heading says of its rows.
pub(super) struct RowFormat {
    /// The cells that a row has at least.
    pub columns: usize,
    /// The decimals that the benchmark gives its figures.
    pub decimals: usize,
    /// Whether a row's first and last cells are whole numbers.
    pub starts_with_count: bool,
    pub ends_with_count: bool,
}

/// A whole row.
pub(super) struct Cells<'a> {
    pub line: Line<'a>,
    pub words: Vec<&'a str>,
}

fn decimals(word: &str) -> Option<usize> {
    Some(word.split_once('.')?.1.len())
}

/// Whether `word`, the last of a file that has no final line end, has lost decimals. `above` holds the same cell
/// of the other rows; if there are none, it should have the `usual` decimals.
pub fn is_clipped<'a>(word: &str, above: impl Iterator<Item = &'a str>, usual: Option<usize>) -> bool {
    word.ends_with('.') || decimals(word) < above.map(decimals).min().unwrap_or(usual)
}

fn is_cell(word: &str) -> bool {
    let is_number =
        starts_with_digit(word) && word.chars().all(|c| c.is_ascii_digit() || ".,eE+-".contains(c));
    is_number || ["pass", "fail", "inf", "nan", "-nan"].iter().any(|known| word.eq_ignore_ascii_case(known))
}

/// The cells that `line` starts with, and whether it holds nothing else.
fn cells<'a>(line: Line<'a>, format: &RowFormat) -> Option<(Vec<&'a str>, bool)> {
    let mut words = starts_with_digit(line.text).then(|| line.words())?;
    let (all, count) = (words.len(), words.iter().take_while(|word| is_cell(word)).count());
    words.truncate(count);
    let is_count = words.first()?.parse::<u64>().is_ok();
    (is_count || !format.starts_with_count).then_some((words, count == all))
}

/// Whether a row of `size` may come next: sizes grow, and those that have doubled stay powers of two.
fn follows(size: &str, rows: &[Cells]) -> bool {
    let mut above = rows.iter().rev().map(|row| row.words[0].parse::<u64>().ok());
    let (last, before) = (above.next().flatten(), above.next().flatten());
    let has_doubled = last.is_some_and(|last| last.is_power_of_two() && before == Some(last / 2));
    size.parse().is_ok_and(|size: u64| Some(size) > last && (!has_doubled || size.is_power_of_two()))
}

/// The whole rows among `lines`, which follow the names of the columns. What is left out is noted in `table`.
pub(super) fn read<'a>(lines: &[Line<'a>], format: &RowFormat, table: &mut Table) -> Vec<Cells<'a>> {
    let (mut rows, mut is_interrupted) = (Vec::<Cells>::new(), false);
    for (index, &line) in lines.iter().enumerate().filter(|(_, line)| !line.text.starts_with('#')) {
        let Some((words, has_only_cells)) = cells(line, format) else {
            is_interrupted = true;
            continue;
        };
        let (width, decimals_match) = match rows.last() {
            Some(above) => {
                let same = |(own, other): (&&str, &&str)| decimals(own) == decimals(other);
                (above.words.len(), words.iter().zip(&above.words).all(same))
            }
            None => {
                // Columns may have been deleted from all rows, though not from the heading.
                let next = lines.get(index + 1).and_then(|&next| cells(next, format));
                let is_trimmed =
                    words.len() > 1 && next.is_some_and(|next| next.1 && next.0.len() == words.len());
                let width = if is_trimmed { words.len() } else { words.len().max(format.columns) };
                (width, words.iter().any(|word| decimals(word) == Some(format.decimals)))
            }
        };
        let size_follows = rows.is_empty() || follows(words[0], &rows);
        let last = words[words.len() - 1];
        let is_short = words.len() < width
            || words.len() == width && line.may_be_truncated && !last.starts_with(char::is_alphabetic) && {
                let above = rows.iter().map(|row| row.words[width - 1]);
                is_clipped(last, above, (!format.ends_with_count).then_some(format.decimals))
            };
        // Right below a row, matching decimals or a fitting size make a line a row. After other output it needs both.
        let is_adjacent = has_only_cells && !is_interrupted;
        let belongs = decimals_match && size_follows || is_adjacent && (decimals_match || size_follows);
        if is_short && (line.may_be_truncated && has_only_cells || size_follows && !is_interrupted) {
            table.cut.push(line.number);
        } else if words.len() == width && belongs {
            rows.push(Cells { line, words });
            is_interrupted = false;
        } else {
            table.stray = table.stray.or((words.len() == width && has_only_cells).then_some(line.number));
            is_interrupted = true;
        }
    }
    rows
}
