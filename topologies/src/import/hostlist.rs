//! Slurm's host lists, such as `rack[1-2]n[01-16,20],login`.
//!
//! A few bytes can stand for billions of names, so a list is measured before any name is made.

use hopsim_sim::unknown_name;

const MAX_NAME_BYTES: u64 = 255;
/// The most names in all the lists of a [`HostListParser`], and the most bytes in those names.
const MAX_NAMES: u64 = 1 << 22;
const MAX_BYTES: u64 = 64 << 20;
/// How many names an error lists.
const LISTED: usize = 8;

/// Splits at each `separator` outside square brackets, and drops empty pieces.
pub fn split_outside_brackets(text: &str, separator: impl Fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let splits = move |c| {
        inside = c == '[' || (inside && c != ']');
        !inside && separator(c)
    };
    text.split(splits).filter(|piece| !piece.is_empty())
}

fn patterns(list: &str) -> impl Iterator<Item = &str> {
    split_outside_brackets(list, |c| c == ',' || c.is_whitespace())
}

/// The first and last number of `01-16` or `7`, and the digits to write.
type Range = (u64, u64, usize);

fn range(text: &str) -> Option<Range> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (width, first, last) = (first.trim().len(), first.trim().parse().ok()?, last.trim().parse().ok()?);
    (first <= last && width <= 20).then_some((first, last, width))
}

/// One name with ranges in it.
struct Pattern<'a> {
    stem: &'a str,
    /// The ranges in each pair of brackets, and the text that follows it.
    parts: Vec<(Vec<Range>, &'a str)>,
}

impl Pattern<'_> {
    fn parse(text: &str) -> Option<Pattern<'_>> {
        let mut pieces = text.split('[');
        let stem = pieces.next().filter(|stem| !stem.contains(']'))?;
        let parts = pieces.map(|piece| {
            let (ranges, suffix) = piece.split_once(']').filter(|(_, rest)| !rest.contains(']'))?;
            Some((ranges.split(',').map(range).collect::<Option<_>>()?, suffix))
        });
        Some(Pattern { stem, parts: parts.collect::<Option<_>>()? })
    }

    /// How many names it makes, and the bytes of the longest.
    fn measure(&self) -> (u64, u64) {
        self.parts.iter().fold((1, self.stem.len() as u64), |(names, bytes), (ranges, suffix)| {
            let counts = ranges.iter().map(|(first, last, _)| (last - first).saturating_add(1));
            let digits = ranges.iter().map(|&(_, last, width)| width.max(last.max(1).ilog10() as usize + 1));
            let longest = digits.max().unwrap_or(0) + suffix.len();
            (counts.fold(0, u64::saturating_add).saturating_mul(names), bytes + longest as u64)
        })
    }

    fn names(self) -> Vec<String> {
        self.parts.iter().fold(vec![self.stem.to_owned()], |stems, (ranges, suffix)| {
            let numbers =
                || ranges.iter().flat_map(|&(first, last, width)| (first..=last).map(move |n| (n, width)));
            let name = |stem: &String, (n, width): (u64, usize)| format!("{stem}{n:0width$}{suffix}");
            stems.iter().flat_map(|stem| numbers().map(move |number| name(stem, number))).collect()
        })
    }
}

/// A list that is well formed and within the limits.
#[derive(Clone, Debug)]
pub struct HostList {
    text: String,
    /// How many names it makes.
    pub count: u64,
}

impl HostList {
    /// Its names, in order.
    pub fn names(&self) -> impl Iterator<Item = String> {
        patterns(&self.text).filter_map(Pattern::parse).flat_map(Pattern::names)
    }
}

/// Parses host lists, and limits the names in all of them together.
#[derive(Debug, Default)]
pub struct HostListParser {
    names: u64,
    bytes: u64,
}

impl HostListParser {
    /// Checks one more list, without expanding it. The error gives the problem and the remedy.
    pub fn parse(&mut self, list: &str) -> Result<HostList, String> {
        let before = self.names;
        for text in patterns(list) {
            let malformed = || format!("`{text}` is not a host list; write it like node[01-16,20]");
            let (names, longest) = Pattern::parse(text).ok_or_else(malformed)?.measure();
            if longest > MAX_NAME_BYTES {
                return Err(format!("a name in `{text}` is over {MAX_NAME_BYTES} bytes; shorten it"));
            }
            if names > MAX_NAMES - self.names {
                let problem = format!("`{text}` makes too many names, over {MAX_NAMES} in all");
                return Err(format!("{problem}; check its ranges"));
            }
            (self.names, self.bytes) = (self.names + names, self.bytes + names * longest);
            if self.bytes > MAX_BYTES {
                return Err(format!("with `{text}` the names take over 64 MiB, the limit; shorten them"));
            }
        }
        Ok(HostList { text: list.to_owned(), count: self.names - before })
    }
}

/// As [`unknown_name`], for `names` that may be thousands: it lists those that start and end most alike.
pub fn unknown_among(what: &str, name: &str, names: &[String]) -> String {
    let likeness = |other: &str| {
        let same = |(a, b): &(u8, u8)| a.eq_ignore_ascii_case(b);
        let start = name.bytes().zip(other.bytes()).take_while(same).count();
        start + name.bytes().rev().zip(other.bytes().rev()).take_while(same).count()
    };
    let mut nearest: Vec<_> = names.iter().map(String::as_str).collect();
    nearest.sort_by_cached_key(|other| std::cmp::Reverse(likeness(other)));
    nearest.truncate(LISTED);
    unknown_name(what, name, nearest) + if names.len() > LISTED { ", ..." } else { "" }
}
