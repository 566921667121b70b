//! Labels are what launchers and loggers put before each line of a job's output: ranks, hosts and clocks.

use super::starts_with_digit;

/// Headings that start their line, so that whatever stands before one is a label.
const HEADINGS: [&str; 5] = ["# OSU ", "# Benchmarking ", "# nThread ", "# Collective test ", "#@nprocs"];
/// The most labels that are learnt from one file.
const MAX_LEARNT: usize = 8;

/// The labels of one file beyond the well-known ones, such as the `node7:` of pdsh.
pub struct Labels<'a>(Vec<&'a str>);

impl<'a> Labels<'a> {
    /// Learns them from the headings in `text`.
    pub fn of(text: &'a str) -> Labels<'a> {
        let mut labels = Vec::<&str>::new();
        for line in text.lines().filter(|line| line.contains('#')) {
            let line = without_known(line, &mut None);
            let before_heading = HEADINGS.iter().find_map(|heading| line.split_once(heading));
            let label = before_heading.map_or("", |(label, _)| label.trim());
            // A bare number could not be told from a size, nor a `#` from a comment.
            let is_label = label.contains(|c: char| !c.is_ascii_digit()) && !label.starts_with('#');
            let is_new = || !labels.iter().any(|known| after_pattern(known, label) == Some(""));
            if is_label && labels.len() < MAX_LEARNT && is_new() {
                labels.push(label);
            }
        }
        Labels(labels)
    }

    /// `line` without its labels and the space around it, and the last rank among the labels.
    pub fn strip(&self, line: &'a str) -> (&'a str, Option<u32>) {
        let mut rank = None;
        let line = without_known(line, &mut rank);
        let rest = self.0.iter().find_map(|label| after_pattern(label, line));
        (rest.map_or(line, |rest| without_known(rest, &mut rank)), rank)
    }
}

/// What follows `pattern` at the start of `text`. Any number matches any other, and so does white space.
fn after_pattern<'a>(mut pattern: &str, mut text: &'a str) -> Option<&'a str> {
    let kinds: [fn(char) -> bool; 2] = [|c| c.is_ascii_digit(), char::is_whitespace];
    while let Some(next) = pattern.chars().next() {
        if let Some(kind) = kinds.into_iter().find(|kind| kind(next)) {
            pattern = pattern.trim_start_matches(kind);
            text = text.strip_prefix(kind)?.trim_start_matches(kind);
        } else {
            (pattern, text) = (&pattern[next.len_utf8()..], text.strip_prefix(next)?);
        }
    }
    Some(text)
}

/// Whether `word` is a time of day, a date or both, as in `2024-05-01T12:00:00.123Z`.
fn is_clock(word: &str) -> bool {
    word.len() >= "0:00:00".len()
        && starts_with_digit(word)
        && word.chars().all(|c| c.is_ascii_digit() || ":.,-+/TZ".contains(c))
        && [':', '-', '/'].into_iter().any(|separator| word.matches(separator).count() >= 2)
}

/// `line` without Open MPI's tags, the ranks of `srun --label` and `mpiexec -l`, and clocks.
fn without_known<'a>(line: &'a str, rank: &mut Option<u32>) -> &'a str {
    let tag = line.split_once('<').map_or("", |(_, rest)| rest);
    let mut line = tag.strip_prefix("stdout>:").or(tag.strip_prefix("stderr>:")).unwrap_or(line).trim();
    loop {
        let bracketed = line.strip_prefix('[').and_then(|line| line.split_once(']'));
        let (label, rest) = bracketed.or(line.split_once(char::is_whitespace)).unwrap_or((line, ""));
        let number = if bracketed.is_some() { Some(label.trim()) } else { label.strip_suffix(':') };
        let number = number.and_then(|number| number.parse().ok());
        *rank = number.or(*rank);
        line = match after_spelt_date(line) {
            Some(after_date) if number.is_none() => after_date,
            _ if number.is_some() || label.split(' ').any(is_clock) => rest.trim_start(),
            _ => return line,
        };
    }
}

/// What follows a start such as `May 01 12:00:00` or `Wed May 1 12:00:00`.
fn after_spelt_date(line: &str) -> Option<&str> {
    let is_name = |word: &str| word.len() == 3 && word.chars().all(|c| c.is_ascii_alphabetic());
    let mut words = line.split_whitespace();
    words.next().filter(|word| is_name(word))?;
    let clock = words.take(3).find(|word| !is_name(word) && word.len() > 2).filter(|word| is_clock(word))?;
    Some(line.split_once(clock)?.1.trim_start())
}
