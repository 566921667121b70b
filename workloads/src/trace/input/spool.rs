//! Sorts the lines of a file that holds many ranks into one stream for each, in a single pass.
//!
//! What outgrows a block goes to one unnamed temporary file. A rank's extents in it double in size,
//! so that the list of them stays short however long the trace is.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use hopsim_sim::{Error, Rank, Result};

use super::{Lines, Source};

const BLOCK: u64 = 4096;

/// The extent that holds byte `offset` of a rank's lines, and how far into it that byte lies.
fn locate(offset: u64) -> (usize, u64) {
    let extent = (offset / BLOCK + 1).ilog2();
    (extent as usize, offset - BLOCK * ((1 << extent) - 1))
}

/// One rank's lines, each after its number in the original file.
#[derive(Default)]
pub struct Spooled {
    file: Option<Arc<File>>,
    extents: Vec<u64>,
    on_disk: u64,
    tail: Vec<u8>,
}

impl Spooled {
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        match self.file.as_deref() {
            Some(mut file) if offset < self.on_disk => {
                let (extent, inside) = locate(offset);
                let count = ((BLOCK << extent) - inside).min(self.on_disk - offset).min(buffer.len() as u64);
                file.seek(SeekFrom::Start(self.extents[extent] + inside))?;
                file.read(&mut buffer[..count as usize])
            }
            _ => self.tail.get((offset - self.on_disk) as usize..).unwrap_or_default().read(buffer),
        }
    }
}

/// The lines of all ranks, while they are being sorted.
#[derive(Default)]
pub struct Spool {
    file: Option<Arc<File>>,
    end: u64,
    ranks: Vec<Option<(Arc<Path>, Spooled)>>,
}

impl Spool {
    /// Gives `rank` the line `number` of `path`.
    pub fn push(&mut self, rank: u32, path: &Arc<Path>, number: u64, line: &[u8]) -> Result<()> {
        let rank = rank as usize;
        if rank >= self.ranks.len() {
            self.ranks.resize_with(rank + 1, || None);
        }
        let (home, lines) = self.ranks[rank].get_or_insert_with(|| (path.clone(), Spooled::default()));
        if !Arc::ptr_eq(home, path) {
            return Err(twice(Rank(rank as u32), home));
        }
        let mut digits = [b' '; 21];
        let (mut first, mut rest) = (20, number);
        while rest > 0 {
            first -= 1;
            digits[first] = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        for mut piece in [&digits[first..], line, b"\n"] {
            while !piece.is_empty() {
                let (now, later) = piece.split_at(piece.len().min(BLOCK as usize - lines.tail.len()));
                lines.tail.extend_from_slice(now);
                piece = later;
                if lines.tail.len() == BLOCK as usize {
                    write_block(&mut self.file, &mut self.end, lines).map_err(|error| {
                        Error::input(format!(
                            "cannot write a temporary file: {error}; set TMPDIR to a roomy folder"
                        ))
                    })?;
                }
            }
        }
        Ok(())
    }

    /// The source and lines of each rank, of which there are at least `least`. `direct` has the ranks
    /// that were not spooled, and `files` is all that the trace was read from.
    pub fn merge(
        self,
        mut direct: Vec<(Rank, Source, Lines)>,
        least: usize,
        files: &[Source],
    ) -> Result<(Vec<Source>, Vec<Lines>)> {
        let streams = direct.len() + self.ranks.len();
        for (rank, (path, lines)) in
            (0..).zip(self.ranks).filter_map(|(rank, lines)| Some((Rank(rank), lines?)))
        {
            let source =
                Source { path, len: lines.on_disk + lines.tail.len() as u64, spooled: Some(Arc::new(lines)) };
            direct.push((rank, source.clone(), Lines::new(&source, streams)));
        }
        direct.sort_by_cached_key(|(rank, ..)| *rank);
        if let Some(pair) = direct.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(twice(pair[0].0, &pair[0].1.path).at(pair[1].1.path.display().to_string()));
        }
        let present = (0..).zip(&direct).take_while(|(expected, (rank, ..))| rank.0 == *expected).count();
        if present < direct.len().max(least) {
            let place = files[0].path.parent().filter(|_| files.len() > 1).unwrap_or(&files[0].path);
            let problem =
                format!("the trace is incomplete: rank {present} has no lines; give those of every rank");
            return Err(Error::file(place, problem));
        }
        Ok(direct.into_iter().map(|(_, source, lines)| (source, lines)).unzip())
    }
}

fn twice(rank: Rank, other: &Path) -> Error {
    Error::input(format!("rank {rank} is also in {}; keep one trace in a folder", other.display()))
}

fn write_block(shared: &mut Option<Arc<File>>, end: &mut u64, lines: &mut Spooled) -> io::Result<()> {
    let file = match shared {
        Some(file) => file,
        None => shared.insert(Arc::new(tempfile::tempfile()?)),
    };
    let mut file: &File = lines.file.get_or_insert_with(|| file.clone());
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
