//! Splits a line into its rank, the name of its action and its arguments.

use hopsim_sim::{Rank, Result};

use crate::input::{Lines, Words, integer, leading_number};

/// A line that holds an action.
pub struct Line<'a> {
    /// The action's name, as it is spelt.
    pub name: &'a [u8],
    /// Whether that is known to have no capital letters.
    pub is_lowercase: bool,
    /// The arguments as text.
    pub words: Words<'a>,
}

/// Where the parts of a plain line are.
struct PlainLine {
    name: (usize, usize),
    is_lowercase: bool,
}

impl<'a> Line<'a> {
    /// Splits any line of `rank`, and appends its arguments to `values`. `None` if it is blank.
    pub fn split(text: &'a [u8], rank: Rank, values: &mut Vec<i64>) -> Result<Option<Line<'a>>> {
        let mut words = Words(text);
        let Some(owner) = words.next_integer() else { return Ok(None) };
        if owner != i64::from(rank.0) {
            let owner = integer(Words(text).next().unwrap_or_default())?;
            bail!(
                "a line of rank {owner} in the file of rank {rank}; use one file for each rank, or one for all"
            );
        }
        let Some(name) = words.next() else { bail!("the line has no action; write `RANK ACTION ...`") };
        let mut rest = words;
        values.extend(std::iter::from_fn(|| rest.next_integer()));
        Ok(Some(Line { name, is_lowercase: false, words }))
    }

    /// Takes and splits the next line if it is plain: its arguments are all digits, with one blank before each.
    /// Nearly all lines are, and for them one pass finds the words, their values and the end of the line.
    #[inline(always)]
    pub fn next_if_plain(lines: &'a mut Lines, rank: Rank, values: &mut Vec<i64>) -> Option<(u64, Line<'a>)> {
        let (number, text, PlainLine { name: (start, end), is_lowercase }) =
            lines.next_if(|text| measure_plain(text, rank, values))?;
        Some((number, Line { name: &text[start..end], is_lowercase, words: Words(&text[end..]) }))
    }
}

/// The length of the plain line at the start of `text`, without its line feed.
#[inline(always)]
fn measure_plain(text: &[u8], rank: Rank, values: &mut Vec<i64>) -> Option<(usize, PlainLine)> {
    let (owner, digits, b' ') = leading_number(text)? else { return None };
    let (start, mut end) = (digits + 1, digits + 1);
    while text.get(end)?.is_ascii_lowercase() {
        end += 1;
    }
    let is_lowercase = !text[end].is_ascii_uppercase();
    while !is_lowercase && text.get(end)?.is_ascii_alphabetic() {
        end += 1;
    }
    if owner != u64::from(rank.0) || start == end {
        return None;
    }
    let (mut at, mut separator) = (end, text[end]);
    while separator == b' ' {
        at += 1;
        let Some((value, digits, next)) = leading_number(&text[at..]) else {
            // SimGrid ends some lines with a blank.
            separator = *text.get(at).filter(|&&next| next == b'\n')?;
            break;
        };
        values.push(value as i64);
        (at, separator) = (at + digits, next);
    }
    (separator == b'\n').then_some((at, PlainLine { name: (start, end), is_lowercase }))
}

#[cfg(test)]
mod tests {
    use hopsim_sim::random::generator;
    use rand::RngExt;
    use rand::seq::IndexedRandom;

    use super::*;

    #[test]
    fn a_plain_line_is_split_as_any_other() {
        let pieces = ["0", "7", "1234567", "12345678", "999999999999999999", " ", " ", " ", " ", " ", " "];
        let odd = ["\t", "\r", "#", "-", ".", "e", ":", "/", "é", "Recv", "\0"];
        let (mut random, mut plain) = (generator(1, "lines", 0), 0);
        for _ in 0..100_000 {
            let mut line =
                ["7 send", "07 sendRecv", "7 ", "8 send", " 7 wait"].choose(&mut random).unwrap().to_string();
            for _ in 0..random.random_range(0..7) {
                line += if random.random_ratio(1, 10) { &odd } else { &pieces }.choose(&mut random).unwrap();
            }
            let (text, mut quick, mut usual) = (format!("{line}\n7 finalize\n"), Vec::new(), Vec::new());
            if let Some((len, parts)) = measure_plain(text.as_bytes(), Rank(7), &mut quick) {
                let split = Line::split(line.as_bytes(), Rank(7), &mut usual).unwrap().unwrap();
                let name = &line.as_bytes()[parts.name.0..parts.name.1];
                assert_eq!((len, name, quick), (line.len(), split.name, usual), "{line:?}");
                assert_eq!(parts.is_lowercase, name == name.to_ascii_lowercase());
                plain += 1;
            }
        }
        assert!(plain > 10_000, "{plain}");
    }
}
