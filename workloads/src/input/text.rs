//! Lines, words and numbers, read from bytes without copying.

use hopsim_sim::{Error, Place, Result};

use super::stream::Store;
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
    /// The length of the line last returned, with its ending.
    last_len: usize,
}

impl Lines {
    /// The lines of plain or spooled text. `streams` is how many are read side by side and share the memory.
    pub fn new(source: &Source, streams: usize) -> Lines {
        let numbered = matches!(source.store, Store::Spool(..));
        Lines { stream: source.stream(0, streams), number: 0, numbered, last_len: 0 }
    }

    /// The lines of a file in any encoding, gzipped or not.
    pub fn decoded(source: &Source) -> Result<Lines> {
        Ok(Lines { stream: source.decoded()?, number: 0, numbered: false, last_len: 0 })
    }

    /// Asks for the cache lines in which the next line starts.
    pub fn prefetch(&self) {
        self.stream.window().first_chunk::<128>().into_iter().for_each(hopsim_sim::fetch);
    }

    /// The slow path: the length of the next line and of its ending, refilling the window as needed.
    #[cold]
    fn measure(&mut self) -> Result<Option<(usize, usize)>> {
        loop {
            let window = self.stream.window();
            let found = memchr::memchr2(b'\n', b'\r', window);
            return Ok(Some(match found.map(|end| (end, window[end], window.get(end + 1).copied())) {
                Some((end, b'\r', Some(b'\n'))) => (end, 2),
                Some((end, b'\n', _) | (end, _, Some(_))) => (end, 1),
                _ if self.stream.more()? => continue,
                Some((end, ..)) => (end, 1),
                None if self.stream.window().is_empty() => return Ok(None),
                None => (self.stream.window().len(), 0),
            }));
        }
    }

    /// The next line and its number.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<(u64, &[u8])>> {
        let window = self.stream.window();
        let (text, ending) = match memchr::memchr2(b'\n', b'\r', window) {
            Some(end) if window[end] == b'\n' => (end, 1),
            _ => match self.measure()? {
                Some(lengths) => lengths,
                None => return Ok(None),
            },
        };
        self.last_len = text + ending;
        let mut words = Words(&self.stream.take(self.last_len)[..text]);
        self.number += 1;
        if self.numbered {
            self.number = words.next().and_then(digits).unwrap_or(0);
        }
        Ok(Some((self.number, words.0)))
    }

    /// The next line, its number and what `measure` has found, if `measure` can tell where the line feed that
    /// ends it is. It sees the buffered text from the line's start on. This spares a pass over the line.
    #[inline(always)]
    pub fn next_if<T>(
        &mut self,
        measure: impl FnOnce(&[u8]) -> Option<(usize, T)>,
    ) -> Option<(u64, &[u8], T)> {
        let (window, mut number, mut start) = (self.stream.window(), self.number + 1, 0);
        if self.numbered {
            let (stated, digits, _) = leading_number(window)?;
            (number, start) = (stated, digits + 1);
        }
        let (len, found) = measure(&window[start..])?;
        (self.number, self.last_len) = (number, start + len + 1);
        Some((number, &self.stream.take(self.last_len)[start..start + len], found))
    }

    /// If the line with `error` is the last one although more were expected, says that the trace is cut
    /// short.
    #[cold]
    pub fn explain_if_truncated(&mut self, error: Error, expects_more: bool) -> Error {
        if expects_more && matches!(self.next(), Ok(None)) {
            return Error::input(format!("the trace is cut short, before `finalize`: {error}"));
        }
        error
    }

    /// Makes the last line the next one again.
    pub fn unread(&mut self) {
        self.stream.untake(std::mem::take(&mut self.last_len));
        self.number -= 1;
    }

    /// Calls `read` with each line until it returns false, and names the line in its errors.
    pub fn each(&mut self, mut read: impl FnMut(u64, &[u8]) -> Result<bool>) -> Result<()> {
        let mut all = || {
            while let Some((number, line)) = self.next()? {
                if !read(number, line)? {
                    break;
                }
            }
            Ok(())
        };
        all()
            .map_err(|error: Error| error.at(Place::Line(self.stream.path.to_path_buf(), self.number.max(1))))
    }

    /// The share of the text that has been read.
    pub fn progress(&self) -> f64 {
        self.stream.progress()
    }
}

/// The words of a line, up to a word that starts with `#`.
#[derive(Clone, Copy)]
pub struct Words<'a>(pub &'a [u8]);

impl Words<'_> {
    /// The next word as a whole number, or [`NOT_WHOLE`]. Plain digits are read in one pass.
    #[inline(always)]
    pub fn next_integer(&mut self) -> Option<i64> {
        let (mut value, mut rest) = (0i64, self.0.strip_prefix(b" ").unwrap_or(self.0));
        let len = rest.len();
        while let [digit @ b'0'..=b'9', tail @ ..] = rest {
            (value, rest) = (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), tail);
        }
        if matches!(len - rest.len(), 1..=18) && matches!(rest, [] | [..=b' ', ..]) {
            self.0 = rest;
            return Some(value);
        }
        self.next().map(|word| whole(word).unwrap_or(NOT_WHOLE))
    }
}

/// Stands for a word that is not a whole number.
pub const NOT_WHOLE: i64 = i64::MIN;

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

/// A word in lower case. One that is longer than any keyword is returned as it is.
#[inline]
pub fn lowercase<'a>(word: &'a [u8], buffer: &'a mut [u8; 24]) -> &'a [u8] {
    if !word.iter().any(u8::is_ascii_uppercase) {
        return word;
    }
    let Some(lower) = buffer.get_mut(..word.len()) else { return word };
    for (to, from) in lower.iter_mut().zip(word) {
        *to = from.to_ascii_lowercase();
    }
    lower
}

/// A name of up to 8 bytes as a number, which is quicker to hash and compare.
#[inline]
pub fn packed(name: &[u8]) -> Option<u64> {
    (name.len() <= 8).then(|| name.iter().fold(0, |packed, &byte| packed << 8 | u64::from(byte)))
}

/// Text from a file as an error message may show it: shortened, and with control characters escaped.
pub fn shown(word: impl AsRef<[u8]>) -> String {
    let word = word.as_ref();
    let text = String::from_utf8_lossy(&word[..word.len().min(40)]);
    format!("{}{}", text.escape_debug(), if word.len() > 40 { "..." } else { "" })
}

/// The same between backticks.
pub fn quoted(word: &[u8]) -> String {
    format!("`{}`", shown(word))
}

/// A plain number of at most 18 digits.
#[inline]
pub fn digits(word: &[u8]) -> Option<u64> {
    if word.is_empty() || word.len() > 18 {
        return None;
    }
    word.iter().try_fold(0, |value, byte| byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0')))
}

/// The number of 1 to 18 digits with which `text` starts, how many it has, and the byte after them. `None` also
/// if `text` is shorter than 8 bytes.
#[inline(always)]
pub fn leading_number(text: &[u8]) -> Option<(u64, usize, u8)> {
    // All 8 bytes are worked on at once, so no branch depends on the number of digits.
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let bytes = u64::from_le_bytes(*text.first_chunk()?);
    let values = bytes ^ (EACH_BYTE * u64::from(b'0'));
    let above_9 = (values.wrapping_add(EACH_BYTE * (0x80 - 10)) | values) & (EACH_BYTE * 0x80);
    let bits = above_9.trailing_zeros() & !7;
    match bits {
        0 => return None,
        64 => return leading_long_number(text),
        _ => {}
    }
    // Neighbours are joined into numbers of 2 digits, then of 4, then of 8.
    let pairs = ((values << (64 - bits)).wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    Some((fours.wrapping_mul(10_000 << 32 | 1) >> 32, bits as usize / 8, (bytes >> bits) as u8))
}

#[inline(never)]
fn leading_long_number(text: &[u8]) -> Option<(u64, usize, u8)> {
    let len = text.iter().take(19).position(|byte| !byte.is_ascii_digit())?;
    Some((digits(&text[..len])?, len, text[len]))
}

fn finite(word: &[u8]) -> Option<f64> {
    str::from_utf8(word).ok()?.parse().ok().filter(|value: &f64| value.is_finite())
}

/// A finite number, such as `12`, `0.5` or `1e6`.
pub fn number(word: &[u8]) -> Result<f64> {
    finite(word).ok_or_else(|| {
        Error::input(format!("{} is not a number; write one such as 1000, 2.5 or 1e6", quoted(word)))
    })
}

/// A whole number in any notation, such as `1e6`.
#[inline(never)]
fn whole(word: &[u8]) -> Option<i64> {
    finite(word).filter(|value| value.abs() < 9e18 && value.fract() == 0.0).map(|value| value as i64)
}

#[cold]
fn not_whole(word: &[u8]) -> Error {
    Error::input(format!("{} is not a whole number below 9e18; write one such as 1000 or 1e6", quoted(word)))
}

/// A whole number, such as `-1` or `1e6`.
#[inline]
pub fn integer(word: &[u8]) -> Result<i64> {
    digits(word).map(|value| value as i64).or_else(|| whole(word)).ok_or_else(|| not_whole(word))
}
