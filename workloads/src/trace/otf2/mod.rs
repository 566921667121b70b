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

use hopsim_sim::collective::Collective;
use hopsim_sim::{Place, Rank, Result};

use super::comms::Comms;
use super::reader::{Call, Origin, Reader};
use super::stream::{Format, Queue, StreamReader};
use crate::input::{Source, get_or_try};
pub use definitions::is_anchor;
use definitions::{Anchor, Definitions, Local};
use events::{Context, State};
use lists::{Caller, ListRebuilder};
use records::Records;
use threads::Thread;

/// A place in the trace holds the offset in an event file in this many low bits, and the number of the thread
/// above them. The main thread is 0.
const THREAD_SHIFT: u32 = 44;

pub struct Otf2 {
    anchor: Anchor,
    global: Definitions,
    /// The folder of the locations' files.
    folder: PathBuf,
    /// The event file and the local definitions of each rank's main thread.
    ranks: Vec<(Source, Local)>,
    lists: collectives::Lists,
    /// `None` in the reader that looks ahead for it, whose v-collectives hold only the rank's own totals.
    rebuilder: Option<ListRebuilder>,
}

pub struct Cursor {
    records: Records,
    state: State,
    /// The rank's other threads are searched first, from the last to the first. This many are still unread.
    threads_left: usize,
    /// The one that is being searched.
    thread: Option<Box<Thread>>,
}

pub fn open(source: &Source) -> Result<Box<dyn Reader>> {
    open_with(source, Some(ListRebuilder::new(source)))
}

fn open_with(source: &Source, rebuilder: Option<ListRebuilder>) -> Result<Box<dyn Reader>> {
    let anchor = Anchor::read(source).map_err(|error| error.at(source.place()))?;
    let definitions = Source::file(&source.path.with_extension("def"))?;
    let global = Definitions::read(&anchor, &definitions).map_err(|error| error.at(definitions.place()))?;
    let folder = source.path.with_extension("");
    let mut otf2 = Otf2 { anchor, global, folder, ranks: Vec::new(), lists: Default::default(), rebuilder };
    let locations = (0..).zip(&otf2.global.locations);
    otf2.ranks = locations.map(|(rank, &id)| otf2.location(Rank(rank), id)).collect::<Result<_>>()?;
    Ok(StreamReader::boxed(otf2))
}

impl Otf2 {
    /// The event file and the local definitions of one of a rank's locations.
    fn location(&self, Rank(rank): Rank, id: u64) -> Result<(Source, Local)> {
        let events = Source::part(&self.folder.join(format!("{id}.evt")), rank)?;
        Ok((events, Local::read(&self.anchor, &self.global, &self.folder.join(format!("{id}.def")), rank)?))
    }

    fn records(&self, events: &Source) -> Records {
        Records::events(events, self.anchor.event_chunk, self.ranks.len())
    }

    /// Reads one record of the rank's other threads, of which some are still unread.
    fn search_threads(&self, rank: Rank, cursor: &mut Cursor, out: &mut Queue) -> Result<()> {
        out.at = (cursor.threads_left as u64) << THREAD_SHIFT;
        let thread = get_or_try(&mut cursor.thread, || {
            let location = self.location(rank, self.global.threads[&rank][cursor.threads_left - 1]);
            location.map(|(events, local)| {
                Box::new(Thread { records: self.records(&events), local, inside: None })
            })
        })?;
        out.at += thread.records.stream.position();
        if !thread.read(&self.global, out)? {
            (cursor.threads_left, cursor.thread) = (cursor.threads_left - 1, None);
        }
        Ok(())
    }
}

impl Format for Otf2 {
    type Cursor = Cursor;

    fn origin(&self) -> Origin {
        Origin::new("otf2", true)
    }

    fn comms(&self) -> &Comms {
        &self.global.comms
    }

    fn start(&mut self, rank: Rank) -> Result<Cursor> {
        let (records, state) = (self.records(&self.ranks[rank.index()].0), State::default());
        let threads_left = self.global.threads.get(&rank).map_or(0, Vec::len);
        Ok(Cursor { records, state, threads_left, thread: None })
    }

    fn read(&mut self, rank: Rank, cursor: &mut Cursor, out: &mut Queue) -> Result<()> {
        if cursor.threads_left > 0 {
            return self.search_threads(rank, cursor, out);
        }
        out.at = cursor.records.stream.position();
        let Otf2 { anchor, global, ranks, lists, .. } = self;
        let context =
            &mut Context { rank, global, local: &ranks[rank.index()].1, lists, score_p: anchor.score_p };
        match cursor.records.next()? {
            Some(record) => cursor.state.read(record, context, out),
            None => cursor.state.finish(context, out),
        }
    }

    fn finish_collective(&mut self, rank: Rank, call: &mut Collective) -> Result<Option<Call>> {
        let Some(rebuilder) = &mut self.rebuilder else { return Ok(None) };
        let members = &self.global.comms.members(call.comm).list;
        rebuilder.fill_in(call, &Caller { rank, members, score_p: self.anchor.score_p })
    }

    fn place(&self, rank: Rank, at: u64) -> Place {
        let file = match (at >> THREAD_SHIFT) as usize {
            0 => self.ranks[rank.index()].0.path.to_path_buf(),
            thread => self.folder.join(format!("{}.evt", self.global.threads[&rank][thread - 1])),
        };
        format!("{}: byte {}", file.display(), at % (1 << THREAD_SHIFT)).into()
    }

    fn progress(&self, cursor: &Cursor) -> f64 {
        cursor.records.stream.progress()
    }
}
