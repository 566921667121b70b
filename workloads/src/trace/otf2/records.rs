//! OTF2's bytes: chunks of typed records, whose fields are mostly packed integers.

use hopsim_sim::{Error, Result};

use crate::input::{MAX_RECORD, Source, Stream};

const END_OF_CHUNK: u8 = 0;
const END_OF_FILE: u8 = 2;
const CHUNK_HEADER: u8 = 3;
pub const TIMESTAMP: u8 = 5;

/// The byte order marker of a big-endian file; a little-endian one has 0x42.
pub const BIG_ENDIAN: u8 = 0x23;

pub fn damaged(problem: &str) -> Error {
    Error::input(format!("{problem}; the file is damaged or cut short, so copy it again"))
}

/// The type of a record, and its fields.
pub type Record<'a> = (u8, Fields<'a>);

/// The fields of a record. Later versions of OTF2 append fields, which are left unread.
pub struct Fields<'a> {
    pub bytes: &'a [u8],
    pub big_endian: bool,
}

impl<'a> Fields<'a> {
    /// An integer of `len` bytes.
    #[inline]
    pub fn raw(&mut self, len: usize) -> Result<u64> {
        let bytes = self.bytes.split_off(..len).filter(|_| len <= 8);
        let bytes = bytes.ok_or_else(|| damaged("a record is too short"))?;
        let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
        Ok(if self.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) })
    }

    /// An integer that follows its length in one byte. A length of 0xff stands for "undefined".
    #[inline]
    pub fn packed(&mut self) -> Result<u64> {
        match self.raw(1)? {
            0xff => Ok(u64::MAX),
            len => self.raw(len as usize),
        }
    }

    pub fn string(&mut self) -> Result<&'a [u8]> {
        let end = memchr::memchr(0, self.bytes).ok_or_else(|| damaged("a string has no end"))?;
        let text = &self.bytes[..end];
        self.bytes = &self.bytes[end + 1..];
        Ok(text)
    }
}

/// The records of an event or definition file.
pub struct Records {
    pub stream: Stream,
    chunk: u64,
    events: bool,
    big_endian: bool,
}

impl Records {
    pub fn events(source: &Source, chunk: u64, streams: usize) -> Records {
        Records { stream: source.stream(0, streams), chunk, events: true, big_endian: false }
    }

    pub fn definitions(source: &Source, chunk: u64) -> Records {
        Records { events: false, ..Records::events(source, chunk, 1) }
    }

    /// The buffered bytes, after reading until there are at least `count`.
    #[inline]
    fn need(&mut self, count: usize) -> Result<&[u8]> {
        if count >= MAX_RECORD || !self.stream.fill(count)? {
            return Err(damaged("the trace is incomplete: the file ends without its end mark"));
        }
        Ok(self.stream.window())
    }

    /// The type and fields of the next record.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        loop {
            let kind = self.need(1)?[0];
            let (head, len) = match kind {
                CHUNK_HEADER => {
                    self.big_endian = self.need(18)?[1] == BIG_ENDIAN;
                    self.stream.take(18);
                    continue;
                }
                _ if self.stream.position() == 0 => return Err(damaged("this is not an OTF2 file")),
                END_OF_FILE => return Ok(None),
                END_OF_CHUNK => {
                    self.skip_padding()?;
                    continue;
                }
                TIMESTAMP if self.events => (1, 8),
                // These have one packed field in place of a length.
                12 | 13 | 16 | 17 | 20 | 21 | 24 | 28..=30 if self.events => {
                    (1, 1 + usize::from(Some(self.need(2)?[1]).filter(|&len| len != 0xff).unwrap_or(0)))
                }
                _ => match self.need(2)?[1] {
                    0xff => {
                        let big_endian = self.big_endian;
                        let len = Fields { bytes: &self.need(10)?[2..], big_endian }.raw(8)?;
                        (10, len.min(MAX_RECORD as u64) as usize)
                    }
                    len => (2, len.into()),
                },
            };
            self.need(head + len)?;
            let bytes = &self.stream.take(head + len)[head..];
            return Ok(Some((kind, Fields { bytes, big_endian: self.big_endian })));
        }
    }

    fn skip_padding(&mut self) -> Result<()> {
        let mut left = self.chunk - self.stream.position() % self.chunk;
        while left > 0 {
            let count = left.min(self.need(1)?.len() as u64);
            self.stream.take(count as usize);
            left -= count;
        }
        if self.need(1)?[0] == CHUNK_HEADER { Ok(()) } else { Err(damaged("a chunk has no header")) }
    }
}
