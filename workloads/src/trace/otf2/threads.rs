//! The threads of a rank beside its main one. They are not replayed, so they must not communicate.

use std::path::Path;

use hopsim_sim::{Rank, Result};

use super::definitions::{Anchor, Definitions, Local};
use super::events::{ENTER, LEAVE, is_mpi_record};
use super::records::Records;
use super::regions::Role;
use crate::input::Source;
use crate::trace::reader::Remark;
use crate::trace::sequence::Queue;

/// The search of one thread's events.
pub struct Thread {
    records: Records,
    local: Local,
    /// The MPI region that it is in, and whether that has been reported.
    inside: Option<(u64, bool)>,
}

impl Thread {
    pub fn open(
        anchor: &Anchor,
        global: &Definitions,
        folder: &Path,
        rank: Rank,
        location: u64,
    ) -> Result<Thread> {
        let events = Source::part(&folder.join(format!("{location}.evt")), rank.0)?;
        let local = Local::read(anchor, global, &folder.join(format!("{location}.def")), rank.0)?;
        Ok(Thread {
            records: Records::events(&events, anchor.event_chunk, global.locations.len()),
            local,
            inside: None,
        })
    }

    pub fn position(&self) -> u64 {
        self.records.stream.position()
    }

    /// Reads one record, and reports the call if it communicates. False after the last.
    pub fn read(&mut self, global: &Definitions, out: &mut Queue) -> Result<bool> {
        let Some((kind, mut fields)) = self.records.next()? else { return Ok(false) };
        let mut communicates = is_mpi_record(kind);
        if kind == ENTER || kind == LEAVE {
            let id = fields.packed()?;
            match self.local.region(global, id) {
                Some(region) if kind == ENTER && self.inside.is_none() => {
                    self.inside = Some((id, false));
                    communicates = matches!(
                        region.role,
                        Role::Message(_) | Role::Sendrecv | Role::Collective | Role::Unmodelled
                    );
                }
                _ => drop(self.inside.take_if(|(inside, _)| kind == LEAVE && *inside == id)),
            }
        }
        if communicates
            && !self.inside.as_mut().is_some_and(|(_, reported)| std::mem::replace(reported, true))
        {
            let region = self.inside.and_then(|(id, _)| self.local.region(global, id));
            out.remark(
                Remark::Unmodelled,
                format!("{} on a second thread", region.map_or("MPI", |region| &region.name)),
            );
        }
        Ok(true)
    }
}
