//! The threads of a rank beside its main one. They are not replayed, so they must not communicate.

use hopsim_sim::Result;

use super::definitions::{Definitions, Local};
use super::events::{ENTER, LEAVE, is_mpi_record};
use super::records::Records;
use super::regions::Role;
use crate::trace::reader::Remark;
use crate::trace::stream::Queue;

/// Searches one thread's events for communication.
pub struct Thread {
    pub records: Records,
    pub local: Local,
    /// The MPI region that it is in, and whether that has been reported.
    pub inside: Option<(u64, bool)>,
}

impl Thread {
    /// Reads one record, and reports the call if it communicates. False after the last.
    pub fn read(&mut self, global: &Definitions, out: &mut Queue) -> Result<bool> {
        let Some((kind, mut fields)) = self.records.next()? else { return Ok(false) };
        let mut communicates = is_mpi_record(kind);
        if kind == ENTER || kind == LEAVE {
            let id = fields.packed()?;
            match self.local.region(global, id) {
                Some(region) if kind == ENTER && self.inside.is_none() => {
                    self.inside = Some((id, false));
                    use Role::*;
                    communicates = matches!(region.role, Message(_) | Sendrecv | Collective | Unmodelled);
                }
                _ => drop(self.inside.take_if(|(inside, _)| kind == LEAVE && *inside == id)),
            }
        }
        if communicates
            && !self.inside.as_mut().is_some_and(|(_, reported)| std::mem::replace(reported, true))
        {
            let region = self.inside.and_then(|(id, _)| self.local.region(global, id));
            let name = region.map_or("MPI", |region| &region.name);
            out.remark(Remark::Unmodelled, format!("{name} on a second thread"));
        }
        Ok(true)
    }
}
