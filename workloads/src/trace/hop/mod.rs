//! hopsim's own format: plain text that can be written by hand, in one file or in one for each rank.
//!
//! docs/traces.md defines it.

mod arguments;
mod statements;
mod write;

use std::sync::Arc;

use hopsim_sim::program::Op;
use hopsim_sim::{CommId, Error, Rank, Result};
use rustc_hash::FxHashMap;

use super::comms::{Comms, Members};
use super::input::{Lines, Source, Spool, Words, integer, is_plain, lowercase, quoted};
use super::reader::{MAX_STREAMED_RANKS, Reader, checked_ranks};
use super::requests::Requests;
use super::sequence::{Format, Queue, Sequence};
use arguments::rank_list;
pub use write::convert;

/// The first word of every file; the version follows it.
pub const MAGIC: &str = "hopsim-trace";

/// The most text that copying shared blocks to each of their ranks may add.
const MAX_SHARED_BYTES: u64 = 256 << 20;

pub struct Hop {
    sources: Vec<Source>,
    names: Names,
    is_recording: bool,
}

pub struct Cursor {
    lines: Lines,
    state: State,
}

#[derive(Default)]
struct State {
    /// Whether an `init` is waiting for its `finalize`.
    unfinished: bool,
    requests: Requests<u64>,
}

/// The communicators, by the names that the text gives them.
struct Names {
    comms: Comms,
    by_name: FxHashMap<Vec<u8>, CommId>,
    /// Members by their text, which every rank and every duplicate of a communicator repeats.
    by_text: FxHashMap<Vec<u8>, Arc<Members>>,
}

impl Names {
    /// `comm NAME RANKS...`
    fn define(&mut self, mut words: Words) -> Result<()> {
        let name = words
            .next()
            .filter(|name| !name.eq_ignore_ascii_case(b"world") && words.clone().next().is_some());
        let name = name.ok_or_else(|| {
            Error::input("write `comm NAME RANKS`, such as `comm evens 0-6:2`; `world` is taken")
        })?;
        let members = match self.by_text.get(words.0) {
            Some(members) => members.clone(),
            None => {
                let members = Arc::new(Members::new(rank_list(words, self.comms.ranks())?.into())?);
                self.by_text.entry(words.0.into()).or_insert(members).clone()
            }
        };
        match self.by_name.get(name).map(|&comm| self.comms.members(comm)) {
            Some(known) if Arc::ptr_eq(known, &members) || known.list == members.list => {}
            Some(_) => {
                return Err(Error::input(format!(
                    "{} has other members elsewhere; use another name",
                    quoted(name)
                )));
            }
            None => _ = self.by_name.insert(name.into(), self.comms.add(members)),
        }
        Ok(())
    }

    #[inline]
    fn get(&self, name: &[u8]) -> Result<CommId> {
        match self.by_name.get(name) {
            Some(comm) => Ok(*comm),
            None if name.eq_ignore_ascii_case(b"world") => Ok(CommId::WORLD),
            None => Err(Error::input(format!(
                "no communicator is called {}; define it with `comm NAME RANKS`",
                quoted(name)
            ))),
        }
    }
}

/// What the files have declared so far.
#[derive(Default)]
struct Loader {
    names: Option<Names>,
    is_recording: bool,
    shared_bytes: u64,
    spool: Spool,
}

/// The next part of a file that a [`Loader`] expects.
#[derive(PartialEq)]
enum Part {
    Magic,
    Ranks,
    /// Statements of these ranks.
    Block(Vec<Rank>),
}

impl Loader {
    /// Reads a line that gives the file its structure; false for any other.
    fn structure(&mut self, part: &mut Part, line: &[u8]) -> Result<bool> {
        let (mut words, mut buffer) = (Words(line), [0; 24]);
        let Some(first) = words.next() else { return Ok(true) };
        match (lowercase(first, &mut buffer), &*part, &mut self.names) {
            (first, Part::Magic, _) => {
                if first != MAGIC.as_bytes() || words.next() != Some(b"1") {
                    return Err(Error::input(format!(
                        "this hopsim reads version 1; start the file with `{MAGIC} 1`"
                    )));
                }
                *part = Part::Ranks;
            }
            (b"ranks", Part::Ranks, names) => {
                let ranks = checked_ranks(integer(words.next().unwrap_or_default())?, MAX_STREAMED_RANKS)?;
                let names = names.get_or_insert_with(|| Names {
                    comms: Comms::new(ranks),
                    by_name: FxHashMap::default(),
                    by_text: FxHashMap::default(),
                });
                if names.comms.ranks() != ranks {
                    return Err(Error::input(
                        "other files have another number of ranks; keep one trace in a folder",
                    ));
                }
                *part = Part::Block(Vec::new());
            }
            (_, Part::Ranks, _) | (_, _, None) => {
                return Err(Error::input("expected `ranks N` after the first line"));
            }
            (b"recorded", ..) => self.is_recording = true,
            (b"comm", _, Some(names)) => names.define(words)?,
            (b"rank", _, Some(names)) => {
                let ranks = Members::new(rank_list(words, names.comms.ranks())?.into());
                *part = Part::Block(ranks.map_err(|_| Error::input("a rank is listed twice"))?.list.to_vec());
            }
            (_, Part::Block(ranks), _) if ranks.is_empty() => {
                return Err(Error::input(
                    "this statement belongs to no rank; put `rank R` or `rank all` above it",
                ));
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// The rank of a plain file that opens with the block of one rank.
    fn single_rank(&mut self, source: &Source, lines: &mut Lines) -> Result<Option<Rank>> {
        let mut part = Part::Magic;
        lines.each(source, |_, line| {
            Ok(is_plain(line)
                && self.structure(&mut part, line)?
                && !matches!(&part, Part::Block(ranks) if !ranks.is_empty()))
        })?;
        Ok(if let Part::Block(ranks) = part { (ranks.len() == 1).then(|| ranks[0]) } else { None })
    }

    fn spool(&mut self, source: &Source) -> Result<()> {
        let mut part = Part::Magic;
        Lines::decoded(source)?.each(source, |number, line| {
            let is_header = Words(line).next().is_some_and(|word| word.eq_ignore_ascii_case(b"rank"));
            if let (true, Part::Block(ranks)) = (!self.structure(&mut part, line)? || is_header, &part) {
                let line = if is_header { &[] } else { line };
                // Each copy also holds the line's number.
                self.shared_bytes += ranks.len().saturating_sub(1) as u64 * (line.len() as u64 + 8);
                if self.shared_bytes > MAX_SHARED_BYTES {
                    return Err(Error::input(
                        "shared blocks, copied for each rank, exceed 256 MiB; use fewer ranks or lines",
                    ));
                }

                ranks.iter().try_for_each(|rank| self.spool.push(rank.0, &source.path, number, line))?;
            }
            Ok(true)
        })
    }
}

/// Opens a file that holds all ranks, or files that hold one each.
pub fn open(files: Vec<Source>) -> Result<Box<dyn Reader>> {
    let (mut loader, mut found) = (Loader::default(), Vec::new());
    let main = Arc::clone(&files[0].path);
    for source in &files {
        let mut lines = Lines::new(source, files.len());
        match if files.len() > 1 { loader.single_rank(source, &mut lines)? } else { None } {
            Some(rank) => found.push((rank, source.clone(), lines)),
            None => loader.spool(source)?,
        }
    }
    let names =
        loader.names.ok_or_else(|| Error::file(&main, "the trace is cut short: it has no `ranks N` line"))?;
    let (sources, lines) = loader.spool.merge(found, names.comms.ranks() as usize, &files)?;
    let cursors = lines.into_iter().map(|lines| Cursor { lines, state: State::default() }).collect();
    Ok(Sequence::boxed(Hop { sources, names, is_recording: loader.is_recording }, cursors))
}

impl Format for Hop {
    type Cursor = Cursor;
    const NAME: &'static str = "hopsim";

    fn comms(&self) -> &Comms {
        &self.names.comms
    }

    fn start(&self, _: Rank) -> Result<Cursor> {
        unreachable!("this format holds no places, so nothing scouts ahead in it")
    }

    fn read(&mut self, rank: Rank, Cursor { lines, state }: &mut Cursor, out: &mut Queue) -> Result<()> {
        let Some((number, line)) = lines.next()? else {
            if state.unfinished {
                return Err(Error::input(format!(
                    "the trace is cut short: rank {rank} has `init` but no `finalize`; copy the file again, or \
                     record a run that reaches MPI_Finalize"
                )));
            }
            state.requests.wait_all(out);
            out.op(Op::End);
            return Ok(());
        };
        out.at = number;
        statements::read(Words(line), rank, &mut self.names, state, out)
            .map_err(|error| lines.blame_end(error, state.unfinished))
    }

    fn place(&self, rank: Rank, at: u64) -> String {
        format!("{}:{at}", self.sources[rank.index()].path.display())
    }

    fn progress(cursor: &Cursor) -> f64 {
        cursor.lines.progress()
    }

    fn is_recording(&self) -> bool {
        self.is_recording
    }
}
