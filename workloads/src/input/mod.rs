//! Reads the bytes and lines of thousands of files side by side, with few file descriptors and little memory.

mod ranks;
mod short_files;
mod spool;
mod stream;
mod text;

pub use ranks::{RankSorter, RankTexts};
pub use short_files::ShortFiles;
pub use stream::{MAX_RECORD, Source, Stream, unreadable};
pub use text::{
    Lines, NOT_WHOLE, Words, digits, integer, is_plain, leading_number, lowercase, number, packed, quoted,
    shown,
};

/// As [`Option::get_or_insert_with`], where making the value can fail.
#[inline]
pub fn get_or_try<T, E>(known: &mut Option<T>, make: impl FnOnce() -> Result<T, E>) -> Result<&mut T, E> {
    match known {
        Some(value) => Ok(value),
        None => Ok(known.insert(make()?)),
    }
}
