//! Getting at the bytes and lines of thousands of files at once, with few descriptors and little memory.

mod spool;
mod stream;
mod text;

pub use spool::Spool;
pub use stream::{MAX_RECORD, Source, Stream};
pub use text::{Lines, NOT_WHOLE, Words, digits, integer, is_plain, lowercase, number, packed, quoted};
