//! One line of a trace: an action with its arguments. Nearly all arguments are whole numbers, so the line is
//! read as such in one pass.

use hopsim_sim::{Error, Rank, Result};

use crate::input::{NOT_WHOLE, Words, integer, number, quoted};
use crate::trace::limits::{capacity, checked_bytes};
use crate::trace::reader::UNKNOWN_SIZES;
use crate::trace::stream::Queue;

/// The sizes of SimGrid's datatype codes on x86-64; 0 for codes that have none.
const TYPE_SIZES: [u8; 60] = [
    8, 4, 1, 2, 8, 4, 1, 8, 1, 1, 2, 4, 8, 8, 16, 4, 1, 1, 2, 4, 8, 1, 2, 4, 8, 8, 16, 32, 8, 8, 8, 16, 16,
    8, 8, 8, 16, 16, 4, 4, 8, 16, 8, 16, 16, 4, 2, 4, 8, 16, 32, 1, 8, 16, 32, 0, 0, 1, 8, 8,
];

#[inline(always)]
pub fn size_of_type(code: i64) -> Option<u64> {
    TYPE_SIZES.get(usize::try_from(code).ok()?).filter(|&&size| size > 0).map(|&size| size.into())
}

#[derive(Clone, Copy)]
pub struct Action<'a> {
    pub rank: Rank,
    /// Its name in lower case.
    pub keyword: &'a [u8],
    /// Its name as it is spelt.
    pub name: &'a [u8],
    /// The arguments as text.
    pub words: Words<'a>,
    /// The arguments as whole numbers, or [`NOT_WHOLE`].
    pub values: &'a [i64],
    /// Whether counts without a datatype are doubles rather than bytes.
    pub doubles: bool,
}

impl Action<'_> {
    #[inline]
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Checks that there are `least` to `most` arguments, as `usage` lists them.
    #[inline]
    pub fn expect(&self, least: usize, most: usize, usage: &str) -> Result<()> {
        if (least..=most).contains(&self.len()) { Ok(()) } else { Err(self.misuse(usage)) }
    }

    #[cold]
    fn misuse(&self, usage: &str) -> Error {
        let name = String::from_utf8_lossy(self.name);
        Error::input(format!("`{name}` has {} arguments; write `RANK {name} {usage}`", self.len()))
    }

    #[cold]
    fn word(&self, index: usize) -> &[u8] {
        self.words.clone().nth(index).unwrap_or_default()
    }

    #[inline(always)]
    pub fn integer(&self, index: usize) -> Result<i64> {
        match self.values[index] {
            NOT_WHOLE => integer(self.word(index)),
            value => Ok(value),
        }
    }

    /// The size of the datatype at `index`, or of the default one if the line ends before that.
    #[inline(always)]
    pub fn type_size(&self, index: usize, out: &mut Queue) -> Result<u64> {
        self.known_size(index).map_or_else(|| self.unknown_type(index, out), Ok)
    }

    #[inline(always)]
    pub fn known_size(&self, index: usize) -> Option<u64> {
        self.values.get(index).map_or(Some(if self.doubles { 8 } else { 1 }), |&code| size_of_type(code))
    }

    /// The bytes of the count and the datatype at these indices. A count of 0 needs no datatype.
    #[inline(always)]
    pub fn size(&self, count: usize, datatype: usize, out: &mut Queue) -> Result<u64> {
        if self.values[count] == 0 { Ok(0) } else { self.bytes(count, self.type_size(datatype, out)?) }
    }

    /// The same for the capacity of a receive. Its count is unknown if it is negative, or is 0 with no
    /// datatype.
    #[inline(always)]
    pub fn capacity(&self, count: usize, datatype: usize) -> Result<u64> {
        let count = self.integer(count)?;
        Ok(capacity(count, self.known_size(datatype).filter(|_| count > 0 || datatype < self.len())))
    }

    /// The size 0, with a remark, for a derived datatype; an error for any other unknown code.
    #[cold]
    fn unknown_type(&self, index: usize, out: &mut Queue) -> Result<u64> {
        let code = self.integer(index)?;
        ensure!(code == -1, "{code} is not a SimGrid datatype; use 6 for bytes, 0 for doubles");
        out.lost(UNKNOWN_SIZES[0]);
        Ok(0)
    }

    #[inline(always)]
    pub fn bytes(&self, index: usize, type_size: u64) -> Result<u64> {
        checked_bytes(self.integer(index)?, type_size)
    }

    /// A number of flops or seconds.
    #[inline]
    pub fn amount(&self, index: usize) -> Result<f64> {
        let value = self.values[index];
        let amount = if value == NOT_WHOLE { number(self.word(index))? } else { value as f64 };
        ensure!(amount >= 0.0, "{} is negative; give zero or more", quoted(self.word(index)));
        Ok(amount)
    }
}
