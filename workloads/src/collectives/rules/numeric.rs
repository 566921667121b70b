//! The numeric format of Open MPI's rules files.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use hopsim_sim::collective::Kind;
use hopsim_sim::{Error, Result, unknown_name};

use super::{Rule, Rules, algorithm_numbered};
use crate::collectives::Algorithm;
use crate::collectives::call::CallInfo;
use crate::input::shown;

/// The optional first word of a file, before its number. From version 2 on, a rule may end with a limit on
/// requests.
const VERSION: &str = "rule-file-version-";

/// How many collectives have a number in the file. Alltoallw and the neighbourhood collectives (17 to 21)
/// have numbers, but no algorithms to choose from.
const NUMBERS: usize = 22;
const ALLTOALLW: usize = 5;

/// The number of a collective in the file.
fn number_of(kind: Kind) -> usize {
    kind as usize + usize::from(kind as usize >= ALLTOALLW)
}

pub(super) fn parse(path: &Path, text: &str) -> Result<Rules> {
    let words = hopsim_files::numbered_lines(text).flat_map(|(number, line)| {
        let code = line.split('#').next().unwrap_or_default();
        let words = code.split(|c: char| c.is_whitespace() || c == ',' || c == ';');
        words.filter(|word| !word.is_empty()).map(move |word| (number, word))
    });
    Words { path, rest: words.collect::<Vec<_>>().into_iter().peekable(), line: 1 }.rules()
}

impl Rules {
    /// Refuses an algorithm that a rules file could not name for its collective.
    pub(in crate::collectives) fn check(&self) -> Result<()> {
        for (&kind, by_ranks) in &self.0 {
            let numbered = Algorithm::numbered(kind);
            let mut named = by_ranks.values().flatten().filter_map(|rule| rule.algorithm);
            if let Some(other) = named.find(|algorithm| !numbered.contains(algorithm)) {
                let what = format!("Open MPI {} algorithm", kind.name());
                let valid = numbered.into_iter().map(Algorithm::name);
                return Err(Error::input(unknown_name(&what, other.name(), valid)));
            }
        }
        Ok(())
    }

    /// The rule for a call whose size, as the file measures it, is `size`.
    pub(super) fn matching(&self, call: &CallInfo, size: u64) -> Option<&Rule> {
        let by_ranks = self.0.get(&call.kind)?;
        // A communicator smaller than every entry gets the first.
        let (_, rules) = by_ranks.range(..=call.ranks).next_back().or(by_ranks.first_key_value())?;
        rules.iter().rfind(|rule| rule.from <= size)
    }
}

/// The text of the file. Version 2 is used only for windows, since older releases misread it.
impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let has_windows = self.0.values().flat_map(BTreeMap::values).flatten().any(|rule| rule.window > 0);
        if has_windows {
            writeln!(f, "{VERSION}2")?;
        }
        writeln!(f, "{} # collectives", self.0.len())?;
        for (&kind, by_ranks) in &self.0 {
            let numbered = Algorithm::numbered(kind);
            writeln!(f, "{} # {}\n{} # communicator sizes", number_of(kind), kind.name(), by_ranks.len())?;
            for (ranks, rules) in by_ranks {
                writeln!(f, "  {ranks} # ranks")?;
                writeln!(f, "  {} # rules: from bytes, algorithm, fan-out, segment", rules.len())?;
                for &Rule { from, algorithm, fanout, segment, window } in rules {
                    let index = numbered.iter().position(|known| Some(*known) == algorithm);
                    write!(f, "    {from} {} {fanout} {segment}", index.map_or(0, |index| index + 1))?;
                    if has_windows {
                        write!(f, " {window}")?;
                    }
                    writeln!(f, " # {}", algorithm.map_or("default", Algorithm::name))?;
                }
            }
        }
        Ok(())
    }
}

/// The words of a file outside its comments, each with its line.
struct Words<'a> {
    path: &'a Path,
    rest: std::iter::Peekable<std::vec::IntoIter<(u64, &'a str)>>,
    line: u64,
}

impl Words<'_> {
    /// An error on the line of the last word that was read.
    fn refuse<T>(&self, message: String) -> Result<T> {
        Err(Error::line(self.path, self.line, message))
    }

    /// Reads the next word as a number, which errors call `what`.
    fn number<T: TryFrom<u64>>(&mut self, what: &str) -> Result<T> {
        let Some((line, word)) = self.rest.next() else {
            return self.refuse(format!("the file ends where {what} should follow; check the counts above"));
        };
        self.line = line;
        // Open MPI reads with C's `%li`, which takes 0x for hexadecimal and a leading 0 for octal.
        let (digits, radix) = match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
            Some(digits) => (digits, 16),
            None => (word, if word.starts_with('0') { 8 } else { 10 }),
        };
        let remedy = "write a whole number of 0 or more, and start comments with #";
        let number = u64::from_str_radix(digits, radix).ok().and_then(|number| number.try_into().ok());
        number.map_or_else(|| self.refuse(format!("`{}` is not {what}; {remedy}", shown(word))), Ok)
    }

    fn rules(mut self) -> Result<Rules> {
        let version = |word: &str| word.to_ascii_lowercase().strip_prefix(VERSION)?.parse::<u32>().ok();
        let first = self.rest.next_if(|(_, word)| version(word).is_some());
        let has_windows = first.is_some_and(|(_, word)| version(word) > Some(1));
        let mut rules = Rules::default();
        for _ in 0..self.number::<u32>("the number of collectives")? {
            let number: usize = self.number("a collective's number")?;
            if number >= NUMBERS {
                let known = Kind::ALL.map(|(kind, name)| format!("{} {name}", number_of(kind))).join(", ");
                return self.refuse(format!("there is no collective {number}; choose from: {known}"));
            }
            let kind = Kind::ALL.into_iter().map(|(kind, _)| kind).find(|kind| number_of(*kind) == number);
            if let Some(kind) = kind.filter(|kind| rules.0.contains_key(kind)) {
                return self.refuse(format!("{} appears twice; merge its rules", kind.name()));
            }
            let by_ranks = self.collective(kind, has_windows)?;
            rules.0.extend(kind.map(|kind| (kind, by_ranks)));
        }
        let Some((line, _)) = self.rest.next() else { return Ok(rules) };
        Err(Error::line(self.path, line, "text follows the last rule; check the counts above"))
    }

    fn collective(&mut self, kind: Option<Kind>, has_windows: bool) -> Result<BTreeMap<u32, Vec<Rule>>> {
        let mut by_ranks = BTreeMap::new();
        for _ in 0..self.number::<u32>("the number of communicator sizes")? {
            let ranks: u32 = self.number("a communicator size")?;
            if let Some((last, _)) = by_ranks.last_key_value().filter(|(last, _)| **last >= ranks) {
                let problem = format!("communicator size {ranks} follows {last}; list them in rising order");
                return self.refuse(problem);
            }
            let mut rules: Vec<Rule> = Vec::new();
            for _ in 0..self.number::<u32>("the number of rules")? {
                rules.push(self.rule(kind, rules.last(), has_windows)?);
            }
            by_ranks.insert(ranks, rules);
        }
        Ok(by_ranks)
    }

    fn rule(&mut self, kind: Option<Kind>, last: Option<&Rule>, has_windows: bool) -> Result<Rule> {
        let from = self.number("a message size")?;
        if last.is_none() && from > 0 {
            return self.refuse(format!("the first rule starts at {from} bytes; start it at 0"));
        }
        if let Some(last) = last.filter(|last| from <= last.from) {
            return self.refuse(format!("size {from} follows {}; list rules in rising order", last.from));
        }
        let number: usize = self.number("an algorithm's number")?;
        let algorithm = algorithm_numbered(kind, number).or_else(|problem| self.refuse(problem))?;
        let (fanout, segment) = (self.number("a fan-out")?, self.number("a segment size")?);
        let line = self.line;
        let has_window = has_windows && self.rest.peek().is_some_and(|(next, _)| *next == line);
        let window = if has_window { self.number("a request limit")? } else { 0 };
        Ok(Rule { from, algorithm, fanout, segment, window })
    }
}
