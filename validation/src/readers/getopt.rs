//! Options in any spelling that `getopt_long` takes: `-W 8`, `-W8`, `-cW 8`, `--window-size=8` or `--window 8`.

/// What must be known of a program's options to read some of them. It may list those of several versions.
pub struct Syntax {
    /// The short options that take no further word.
    pub letters: &'static str,
    /// The long ones that take none, separated by spaces.
    pub switches: &'static str,
    /// The options to read: the long name, and the letter if there is one.
    pub wanted: &'static [(&'static str, Option<char>)],
}

/// The arguments of one command.
#[derive(Default)]
pub struct Arguments<'a> {
    values: Vec<(&'static str, &'a str)>,
    /// The words that are neither an option nor its value.
    pub operands: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    /// The last value of the option with this long name.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.values.iter().rfind(|(own, _)| *own == name).map(|(_, value)| value.trim_matches(['"', '\'']))
    }
}

impl Syntax {
    /// For an option that has a value: its long name if it is wanted, and the value if `word` holds it too.
    fn option<'a>(&self, word: &'a str) -> Option<(Option<&'static str>, Option<&'a str>)> {
        let names = || self.wanted.iter().map(|(name, _)| *name);
        if let Some(long) = word.strip_prefix("--") {
            let (start, value) =
                long.split_once('=').map_or((long, None), |(start, value)| (start, Some(value)));
            let name = names().find(|name| *name == start).or(names().find(|name| name.starts_with(start)));
            let is_switch = self.switches.split(' ').any(|switch| switch.starts_with(start));
            return (!is_switch).then_some((name, value));
        }
        let mut rest = word.strip_prefix('-')?.trim_start_matches(|c| self.letters.contains(c)).chars();
        // A digit is the optional value of the letter before it, as in `-K1`.
        let letter = rest.next().filter(char::is_ascii_alphabetic)?;
        let name = self.wanted.iter().find(|(_, own)| *own == Some(letter)).map(|(name, _)| *name);
        Some((name, Some(rest.as_str()).filter(|value| !value.is_empty())))
    }

    /// Whether the option `word` has the next word as its value.
    pub fn takes_next(&self, word: &str) -> bool {
        matches!(self.option(word), Some((_, None)))
    }

    pub fn read<'a>(&self, words: &[&'a str]) -> Arguments<'a> {
        let (mut arguments, mut words) = (Arguments::default(), words.iter().copied().peekable());
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                arguments.operands.push(word);
            } else if let Some((name, value)) = self.option(word) {
                let value = value.or_else(|| words.next_if(|next| !next.starts_with('-')));
                arguments.values.extend(name.zip(value));
            }
        }
        arguments
    }
}
