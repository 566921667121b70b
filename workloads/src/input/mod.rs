//! Getting at the bytes and lines of thousands of files at once, with few descriptors and little memory.

mod ranks;
mod spool;
mod stream;
mod text;

pub use ranks::{Sorter, Texts};
pub use stream::{MAX_RECORD, Source, Stream, unreadable};
pub use text::{
    Lines, NOT_WHOLE, Words, digits, integer, is_plain, lowercase, number, packed, quoted, shown,
};
