//! Lines, words and numbers, read from bytes without copying.

use hopsim_sim::{Error, Result};

use super::{Source, Stream};

/// Whether text that starts like this can be read as it is, with no byte order mark or compression.
pub fn is_plain(start: &[u8]) -> bool {
    !matches!(start.first(), Some(0x1f | 0x80..))
}

/// The lines of a text, ended by LF, CRLF or CR.
pub struct Lines {
    stream: Stream,
    /// The number of the line last returned.
    pub number: u64,
    /// Whether each line starts with its number, as in a spool.
    numbered: bool,
    last_len: usize,
}

impl Lines {
    /// The lines of plain or spooled text, as one of `streams` that are read side by side.
    pub fn new(source: &Source, streams: usize) -> Lines {
        Lines {
            stream: source.stream(0, streams),
            number: 0,
            numbered: source.spooled.is_some(),
            last_len: 0,
        }
    }

    /// The lines of a file in any encoding, gzipped or not.
    pub fn decoded(source: &Source) -> Result<Lines> {
        Ok(Lines { stream: source.decoded()?, number: 0, numbered: false, last_len: 0 })
    }

    /// The next line and its number.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>> {
        let (text, ending) = loop {
            let window = self.stream.window();
            let found = memchr::memchr2(b'\n', b'\r', window);
            match found.map(|end| (end, window[end], window.get(end + 1).copied())) {
                Some((end, b'\r', Some(b'\n'))) => break (end, 2),
                Some((end, b'\n', _) | (end, _, Some(_))) => break (end, 1),
                _ if self.stream.more()? => {}
                Some((end, ..)) => break (end, 1),
                None if self.stream.window().is_empty() => return Ok(None),
                None => break (self.stream.window().len(), 0),
            }
        };
        self.last_len = text + ending;
        let mut words = Words(&self.stream.take(self.last_len)[..text]);
        self.number += 1;
        if self.numbered {
            self.number = words.next().and_then(digits).unwrap_or(0);
        }
        Ok(Some((self.number, words.0)))
    }

    /// Makes the last line the next one again.
    pub fn unread(&mut self) {
        self.stream.untake(std::mem::take(&mut self.last_len));
        self.number -= 1;
    }

    /// Calls `read` with each line until it returns false, and names the line in its errors.
    pub fn each(&mut self, source: &Source, mut read: impl FnMut(u64, &[u8]) -> Result<bool>) -> Result<()> {
        let mut all = || {
            while let Some((number, line)) = self.next()? {
                if !read(number, line)? {
                    break;
                }
            }
            Ok(())
        };
        all().map_err(|error: Error| error.at(format!("{}:{}", source.path.display(), self.number.max(1))))
    }

    pub fn progress(&self) -> f64 {
        self.stream.progress()
    }
}

/// The words of a line, up to a word that starts with `#`.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [u8]);

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let rest = &self.0[self.0.iter().position(|&byte| byte > b' ')?..];
        let (word, rest) = rest.split_at(rest.iter().position(|&byte| byte <= b' ').unwrap_or(rest.len()));
        if word[0] == b'#' {
            return None;
        }
        self.0 = rest;
        Some(word)
    }
}

/// A keyword in lower case; empty if it is longer than any keyword.
#[inline]
pub fn lowercase<'a>(word: &[u8], buffer: &'a mut [u8; 24]) -> &'a [u8] {
    let Some(lower) = buffer.get_mut(..word.len()) else { return &[] };
    for (to, from) in lower.iter_mut().zip(word) {
        *to = from.to_ascii_lowercase();
    }
    lower
}

/// Someone's text in a message: shortened, and with no control characters.
pub fn quoted(word: &[u8]) -> String {
    let text: String = String::from_utf8_lossy(&word[..word.len().min(40)]).escape_debug().collect();
    format!("`{text}{}`", if word.len() > 40 { "..." } else { "" })
}

#[inline]
/// A plain number of at most 18 digits.
pub fn digits(word: &[u8]) -> Option<u64> {
    if word.is_empty() || word.len() > 18 {
        return None;
    }
    word.iter().try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0')))
}

/// A finite number, such as `12`, `0.5` or `1e6`.
#[inline]
pub fn number(word: &[u8]) -> Result<f64> {
    let parsed = || str::from_utf8(word).ok()?.parse().ok().filter(|value: &f64| value.is_finite());
    digits(word).map(|value| value as f64).or_else(parsed).ok_or_else(|| {
        Error::input(format!("{} is not a number; write one such as 1000, 2.5 or 1e6", quoted(word)))
    })
}

/// A whole number, such as `-1` or `1e6`.
#[inline]
pub fn integer(word: &[u8]) -> Result<i64> {
    if let Some(value) = digits(word) {
        return Ok(value as i64);
    }
    match number(word)? {
        value if value.fract() == 0.0 && value.abs() < 9e18 => Ok(value as i64),
        _ => Err(Error::input(format!("{} is not a whole number below 9e18", quoted(word)))),
    }
}
