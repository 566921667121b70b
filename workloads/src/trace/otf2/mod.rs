//! OTF2, as Score-P writes it: an anchor file, definitions and a file of events for each location.
//!
//! Compute is the time between MPI regions on a rank's main thread.

mod collectives;
mod definitions;
mod events;
mod lists;
mod probes;
mod records;
mod regions;
mod threads;

use std::path::PathBuf;

use hopsim_sim::{Rank, Result};

use super::comms::Comms;
use super::reader::Reader;
use super::sequence::{Format, Queue, Sequence};
use crate::input::Source;
pub use definitions::is_anchor;
use definitions::{Anchor, Definitions, Local};
use events::{Context, State};
use records::Records;
use threads::Thread;

/// A place is a byte of an event file, under the number of its thread; the main one is 0.
const THREAD_SHIFT: u32 = 44;

pub struct Otf2 {
    anchor: Anchor,
    global: Definitions,
    folder: PathBuf,
    ranks: Vec<(Source, Local)>,
    lists: collectives::Lists,
}

pub struct Cursor {
    records: Records,
    state: State,
    /// The other threads are searched first: how many are left, and the last of those once it is open.
    threads: (usize, Option<Box<Thread>>),
}

pub fn open(source: &Source) -> Result<Box<dyn Reader>> {
    Ok(Box::new(lists::WithLists::new(source)?))
}

/// A reader whose v-collectives have only their ranks' totals, and whether Score-P wrote those.
fn open_with_totals(source: &Source) -> Result<(Box<dyn Reader>, bool)> {
    let anchor = Anchor::read(source).map_err(|error| error.at(source.path.display().to_string()))?;
    let definitions = Source::file(&source.path.with_extension("def"))?;
    let global = Definitions::read(&anchor, &definitions)
        .map_err(|error| error.at(definitions.path.display().to_string()))?;
    let folder = source.path.with_extension("");
    let rank = |(rank, location)| {
        let events = Source::part(&folder.join(format!("{location}.evt")), rank)?;
        Ok((events, Local::read(&anchor, &global, &folder.join(format!("{location}.def")), rank)?))
    };
    let ranks = (0..).zip(&global.locations).map(rank).collect::<Result<_>>()?;
    let score_p = anchor.score_p;
    Ok((Sequence::boxed(Otf2 { anchor, global, folder, ranks, lists: Default::default() }), score_p))
}

impl Otf2 {
    /// Reads one record of the threads that are left.
    fn search(
        &self,
        rank: Rank,
        (left, open): &mut (usize, Option<Box<Thread>>),
        out: &mut Queue,
    ) -> Result<()> {
        out.at = (*left as u64) << THREAD_SHIFT;
        let location = self.global.threads[&rank][*left - 1];
        let thread = match open {
            Some(thread) => thread,
            None => {
                open.insert(Box::new(Thread::open(&self.anchor, &self.global, &self.folder, rank, location)?))
            }
        };
        out.at += thread.position();
        if !thread.read(&self.global, out)? {
            (*left, *open) = (*left - 1, None);
        }
        Ok(())
    }
}

impl Format for Otf2 {
    type Cursor = Cursor;
    const NAME: &'static str = "otf2";

    fn comms(&self) -> &Comms {
        &self.global.comms
    }

    fn start(&mut self, rank: Rank) -> Result<Cursor> {
        let records = Records::events(&self.ranks[rank.index()].0, self.anchor.event_chunk, self.ranks.len());
        Ok(Cursor {
            records,
            state: State::default(),
            threads: (self.global.threads.get(&rank).map_or(0, Vec::len), None),
        })
    }

    fn read(
        &mut self,
        rank: Rank,
        Cursor { records, state, threads }: &mut Cursor,
        out: &mut Queue,
    ) -> Result<()> {
        if threads.0 > 0 {
            return self.search(rank, threads, out);
        }
        out.at = records.stream.position();
        let local = &self.ranks[rank.index()].1;
        let context = &mut Context {
            rank,
            global: &mut self.global,
            local,
            lists: &mut self.lists,
            score_p: self.anchor.score_p,
        };
        match records.next()? {
            Some((kind, fields)) => state.read(kind, fields, context, out)?,
            None => state.finish(context, out)?,
        }
        Ok(())
    }

    fn place(&self, rank: Rank, at: u64) -> String {
        let file = match (at >> THREAD_SHIFT) as usize {
            0 => self.ranks[rank.index()].0.path.to_path_buf(),
            thread => self.folder.join(format!("{}.evt", self.global.threads[&rank][thread - 1])),
        };
        format!("{}: byte {}", file.display(), at % (1 << THREAD_SHIFT))
    }

    fn progress(&self, cursor: &Cursor) -> f64 {
        cursor.records.stream.progress()
    }

    fn is_recording(&self) -> bool {
        true
    }
}
