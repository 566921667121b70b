//! The text of each rank of a trace, whether it has a file of its own or shares one.

use std::sync::Arc;

use hopsim_sim::{Error, Rank, Result};

use super::spool::Spool;
use super::{Lines, Source};

/// A file that holds one rank.
struct OwnFile {
    source: Source,
    /// The index of its reader among the [`Opened`].
    reader: usize,
}

/// The readers that found out the ranks of their files. Reusing one saves a read, which for a short file is the
/// only one. They share one vector: freed one by one, they would leave holes all over the heap, and the
/// simulator's small lists would be scattered into those.
type Opened = Vec<Option<Lines>>;

/// Collects the ranks of a trace from its files.
#[derive(Default)]
pub struct RankSorter {
    own: Vec<Option<OwnFile>>,
    opened: Opened,
    spool: Spool,
}

impl RankSorter {
    /// Gives `rank` a whole file, of which `lines` has read the start.
    pub fn adopt(&mut self, rank: Rank, source: &Source, lines: Lines) -> Result<()> {
        self.check_unseen(rank, source)?;
        self.own.resize_with(self.own.len().max(rank.index() + 1), || None);
        self.own[rank.index()] = Some(OwnFile { source: source.clone(), reader: self.opened.len() });
        self.opened.push(Some(lines));
        Ok(())
    }

    /// Gives `rank` the line `number` of a file.
    #[inline]
    pub fn push(&mut self, rank: Rank, source: &Source, number: u64, line: &[u8]) -> Result<()> {
        if !self.spool.file_of(rank).is_some_and(|file_of| Arc::ptr_eq(file_of, &source.path)) {
            self.check_unseen(rank, source)?;
        }
        self.spool.push(rank, &source.path, number, line)
    }

    /// Refuses a rank that another file has too.
    fn check_unseen(&self, rank: Rank, source: &Source) -> Result<()> {
        let own = self.own.get(rank.index()).and_then(Option::as_ref).map(|own| &own.source.path);
        own.or(self.spool.file_of(rank)).map_or(Ok(()), |other| {
            let problem = format!("rank {rank} is also in {}; keep one trace in a folder", other.display());
            Err(Error::file(&source.path, problem))
        })
    }

    /// Checks that no rank is missing. The trace has at least `least` ranks, and `files` are all its files.
    pub fn finish(self, least: usize, files: &[Source]) -> Result<RankTexts> {
        let ranks = least.max(self.own.len()).max(self.spool.ranks()) as u32;
        let is_missing = |&rank: &u32| {
            self.own.get(rank as usize).is_none_or(Option::is_none)
                && self.spool.file_of(Rank(rank)).is_none()
        };
        if let Some(rank) = (0..ranks).find(is_missing) {
            let place = files[0].path.parent().filter(|_| files.len() > 1).unwrap_or(&files[0].path);
            let problem =
                format!("the trace is incomplete: rank {rank} has no lines; give those of every rank");
            return Err(Error::file(place, problem));
        }
        Ok(RankTexts {
            ranks,
            endings: (false, None),
            own: self.own,
            opened: self.opened,
            spool: Arc::new(self.spool),
        })
    }
}

/// The text of every rank.
pub struct RankTexts {
    pub ranks: u32,
    /// Whether some rank has ended with `finalize`, and a rank that has ended without.
    endings: (bool, Option<Rank>),
    own: Vec<Option<OwnFile>>,
    opened: Opened,
    spool: Arc<Spool>,
}

impl RankTexts {
    /// The text of a rank, which can be read from its start any number of times.
    pub fn source(&self, rank: Rank) -> Source {
        match self.own.get(rank.index()) {
            Some(Some(own)) => own.source.clone(),
            _ => self.spool.source(rank),
        }
    }

    /// The lines of a rank. The first call goes on where [`RankSorter::adopt`] took its file over, and later
    /// calls start from the beginning.
    pub fn lines(&mut self, rank: Rank) -> Lines {
        let opened = self.own.get(rank.index()).and_then(|own| self.opened[own.as_ref()?.reader].take());
        opened.unwrap_or_else(|| Lines::new(&self.source(rank), self.ranks as usize))
    }

    /// Reads the lines of one rank after another from their start, until `answer` gives something.
    pub fn find<T>(&self, mut answer: impl FnMut(Rank, &[u8]) -> Option<T>) -> Result<Option<T>> {
        let (mut found, mut ranks) = (None, (0..self.ranks).map(Rank));
        while found.is_none()
            && let Some(rank) = ranks.next()
        {
            Lines::new(&self.source(rank), self.ranks as usize).each(|_, line| {
                found = answer(rank, line);
                Ok(found.is_none())
            })?;
        }
        Ok(found)
    }

    /// Notes how the text of `rank` has ended. Once some ranks have ended with `finalize` and one without, that
    /// one was cut short, and the error ends with the `remedy` for it.
    pub fn check_ending(&mut self, rank: Rank, finalized: bool, remedy: fn(Rank) -> String) -> Result<()> {
        self.endings = if finalized { (true, self.endings.1) } else { (self.endings.0, Some(rank)) };
        let (true, Some(rank)) = self.endings else { return Ok(()) };
        let problem =
            format!("rank {rank} ends without the `finalize` that other ranks have; {}", remedy(rank));
        Err(Error::file(&self.source(rank).path, format!("the trace is cut short: {problem}")))
    }
}
