//! Reads the bytes and lines of thousands of files side by side, with few file descriptors and little memory.

mod ranks;
mod spool;
mod stream;
mod text;

pub use ranks::{RankSorter, RankTexts};
pub use stream::{MAX_RECORD, Source, Stream, unreadable};
pub use text::{
    Lines, NOT_WHOLE, Words, digits, integer, is_plain, lowercase, number, packed, quoted, shown,
};
