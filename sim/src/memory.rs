//! Giving back the memory of lists that were very long for a while, so that it does not add to a later peak.

/// A vector or map that has room for more items than this gives back what it no longer needs.
pub const ROOM_TO_KEEP: usize = 1 << 18;

/// As [`Vec::truncate`], but a vector that has been very long gives its memory back.
pub fn truncate<T>(items: &mut Vec<T>, len: usize) {
    items.truncate(len);
    if items.capacity() > ROOM_TO_KEEP + 2 * len {
        items.shrink_to(ROOM_TO_KEEP + len);
    }
}

/// As [`Vec::append`], but without a copy if `to` is empty.
pub fn move_all<T>(from: &mut Vec<T>, to: &mut Vec<T>) {
    if to.is_empty() {
        std::mem::swap(from, to)
    } else {
        to.append(from)
    }
    truncate(from, 0);
}
