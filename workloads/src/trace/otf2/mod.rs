//! OTF2, as Score-P writes it: an anchor file, definitions and a file of events for each location.
//!
//! Compute is the time between MPI regions on a rank's main thread. Probes are not recorded, nor
//! the lists of v-collectives.

mod collectives;
mod definitions;
mod events;
mod records;
mod regions;

use hopsim_sim::{Rank, Result};

use super::comms::Comms;
use super::reader::{Reader, Remark};
use super::sequence::{Format, Queue, Sequence};
use crate::input::Source;
pub use definitions::is_anchor;
use definitions::{Anchor, Definitions, Local};
use events::{Context, State};
use records::Records;

pub struct Otf2 {
    anchor: Anchor,
    global: Definitions,
    ranks: Vec<(Source, Local)>,
    lists: collectives::Lists,
}

pub struct Cursor {
    records: Records,
    state: State,
}

pub fn open(source: &Source) -> Result<Box<dyn Reader>> {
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
    Ok(Sequence::boxed(Otf2 { anchor, global, ranks, lists: Default::default() }))
}

impl Format for Otf2 {
    type Cursor = Cursor;
    const NAME: &'static str = "otf2";

    fn comms(&self) -> &Comms {
        &self.global.comms
    }

    fn start(&mut self, rank: Rank) -> Result<Cursor> {
        let records = Records::events(&self.ranks[rank.index()].0, self.anchor.event_chunk, self.ranks.len());
        Ok(Cursor { records, state: State::default() })
    }

    fn read(&mut self, rank: Rank, Cursor { records, state }: &mut Cursor, out: &mut Queue) -> Result<()> {
        out.at = records.stream.position();
        if out.at == 0 && rank.0 == 0 && self.global.has_threads {
            out.remark(Remark::Doubt, "only the main thread of each rank is replayed");
        }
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
            None => state.finish(context, out),
        }
        Ok(())
    }

    fn place(&self, rank: Rank, at: u64) -> String {
        format!("{}: byte {at}", self.ranks[rank.index()].0.path.display())
    }

    fn progress(&self, cursor: &Cursor) -> f64 {
        cursor.records.stream.progress()
    }

    fn is_recording(&self) -> bool {
        true
    }
}
