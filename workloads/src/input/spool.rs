//! Sorts the lines of a file that holds many ranks into one stream for each rank, in a single pass.
//!
//! Each rank keeps up to one block in memory, and full blocks go to one unnamed temporary file. A rank's
//! space in that file is a list of extents that double in size, so the list stays short however long the
//! trace is.

use std::env::temp_dir;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use hopsim_sim::{Error, Rank, Result};

use super::stream::Store;
use super::{Source, get_or_try};

const BLOCK: u64 = 4096;

/// The extent that holds byte `offset` of a rank's lines, and how far into it that byte lies.
fn locate(offset: u64) -> (usize, u64) {
    let extent = (offset / BLOCK + 1).ilog2();
    (extent as usize, offset - BLOCK * ((1 << extent) - 1))
}

/// One rank's lines, each after its number in the original file.
#[derive(Default)]
struct RankLines {
    /// The original file; `None` if the rank has no lines.
    file_of: Option<Arc<Path>>,
    /// Where each extent starts in the temporary file.
    extents: Vec<u64>,
    /// How many bytes have been written there.
    on_disk: u64,
    /// The bytes after those, which do not fill a block yet.
    tail: Vec<u8>,
}

/// The lines of all ranks.
#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    /// Where the next extent will start.
    end: u64,
    ranks: Vec<RankLines>,
}

impl Spool {
    /// One more than the highest rank with lines.
    pub fn ranks(&self) -> usize {
        self.ranks.len()
    }

    /// The file that the lines of `rank` came from.
    #[inline]
    pub fn file_of(&self, rank: Rank) -> Option<&Arc<Path>> {
        self.ranks.get(rank.index())?.file_of.as_ref()
    }

    /// Gives `rank` the line `number` of `path`.
    pub fn push(&mut self, rank: Rank, path: &Arc<Path>, number: u64, line: &[u8]) -> Result<()> {
        if rank.index() >= self.ranks.len() {
            self.ranks.resize_with(rank.index() + 1, RankLines::default);
        }
        let lines = &mut self.ranks[rank.index()];
        lines.file_of.get_or_insert_with(|| path.clone());
        let mut digits = itoa::Buffer::new();
        let pieces = [digits.format(number).as_bytes(), b" ", line, b"\n"];
        // Most lines fit into the block that is being filled.
        if lines.tail.len() + pieces[0].len() + line.len() + 2 < lines.tail.capacity().min(BLOCK as usize) {
            pieces.into_iter().for_each(|piece| lines.tail.extend_from_slice(piece));
            return Ok(());
        }
        for mut piece in pieces {
            while !piece.is_empty() {
                let (now, later) = piece.split_at(piece.len().min(BLOCK as usize - lines.tail.len()));
                let needed = lines.tail.len() + now.len();
                if needed > lines.tail.capacity() {
                    // Grow by powers of two. A vector's own doubling could overshoot the size of a block.
                    lines.tail.reserve_exact(needed.next_power_of_two().max(16) - lines.tail.len());
                }
                lines.tail.extend_from_slice(now);
                piece = later;
                if lines.tail.len() == BLOCK as usize {
                    let action = "cannot take a temporary file (set TMPDIR to a roomy folder)";
                    write_block(&mut self.file, &mut self.end, lines)
                        .map_err(|cause| Error::io(&temp_dir(), action, cause))?;
                }
            }
        }
        Ok(())
    }

    /// The lines of a rank that has some.
    pub fn source(self: &Arc<Spool>, rank: Rank) -> Source {
        let RankLines { file_of, on_disk, tail, .. } = &self.ranks[rank.index()];
        let path = file_of.clone().unwrap_or_else(|| Path::new("").into());
        Source { path, len: on_disk + tail.len() as u64, store: Store::Spool(self.clone(), rank) }
    }

    /// Reads a rank's lines from byte `offset`.
    pub fn read_at(&self, rank: Rank, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let lines = &self.ranks[rank.index()];
        match self.file.as_ref() {
            Some(mut file) if offset < lines.on_disk => {
                let (extent, inside) = locate(offset);
                let count = ((BLOCK << extent) - inside).min(lines.on_disk - offset).min(buffer.len() as u64);
                file.seek(SeekFrom::Start(lines.extents[extent] + inside))?;
                file.read(&mut buffer[..count as usize])
            }
            _ => lines.tail.get((offset - lines.on_disk) as usize..).unwrap_or_default().read(buffer),
        }
    }
}

/// Moves a rank's full block to the temporary file, which is created if there is none yet.
fn write_block(file: &mut Option<File>, end: &mut u64, lines: &mut RankLines) -> io::Result<()> {
    let file = get_or_try(file, tempfile::tempfile)?;
    let (extent, inside) = locate(lines.on_disk);
    if inside == 0 {
        lines.extents.push(*end);
        *end += BLOCK << extent;
    }
    file.seek(SeekFrom::Start(lines.extents[extent] + inside))?;
    file.write_all(&lines.tail)?;
    lines.on_disk += BLOCK;
    lines.tail.clear();
    Ok(())
}
