//! Programs that get no time: ranks that cannot finish, and calls that do not fit together.

use std::fmt::Write;

use super::protocol::{Envelope, Side};
use super::requests::{State, What};
use super::{Activity, Engine};
use crate::cause::Ledger;
use crate::collective::Collective;
use crate::{CommId, Error, Rank, Result};

/// How many ranks the report lists.
const LISTED: usize = 16;

impl<L: Ledger> Engine<'_, L> {
    pub(super) fn stuck(&mut self) -> Error {
        let mut stuck: Vec<_> = (0..self.ranks.len() as u32)
            .map(Rank)
            .filter(|rank| self.ranks[rank.index()].activity != Activity::Finished)
            .collect();
        // Ranks in a collective mostly wait for those that are stuck elsewhere, so those come first.
        stuck.sort_by_key(|&rank| matches!(self.awaited(rank), Some(What::Collective { .. })));
        let mut report = format!("deadlock: {} of {} ranks cannot finish", stuck.len(), self.ranks.len());

        for &rank in stuck.iter().take(LISTED) {
            let operation = match self.awaited(rank) {
                Some(What::Send { to, tag, bytes }) => {
                    format!("a send of {bytes} bytes to rank {to} with tag {tag}, which is not received")
                }
                Some(What::Recv { wanted, .. }) => format!("a receive {}", wanted.pattern()),
                Some(What::Collective { task, .. }) => {
                    let call = &self.collectives.calls[self.tasks[task].call];
                    let Collective { kind, comm, .. } = call.arguments;
                    let on = if comm == CommId::WORLD {
                        String::new()
                    } else {
                        format!(" on communicator {comm}")
                    };
                    let absent = self.collectives.communicators[&comm].absent().next();
                    let why = match (
                        absent.filter(|_| (call.entered as usize) < call.members.len()),
                        self.collectives.unmatched.some_key(rank, Side::Receive),
                    ) {
                        (Some(absent), _) => format!(", which rank {absent} has not entered"),
                        (None, Some((_, from))) => {
                            format!(", for a message from rank {from}; check that the counts agree")
                        }
                        (None, None) => String::new(),
                    };
                    format!("{}{on}{why}", kind.name())
                }
                _ if self.ranks[rank.index()].activity == Activity::Probing => {
                    format!("a probe for a message {}", self.matching.probes[&rank].pattern())
                }
                _ => "a wait with no request open".to_owned(),
            };
            let place = self.program.place(rank).map_or(String::new(), |place| format!(" ({place})"));
            _ = write!(report, "\n  rank {rank} waits in {operation}{place}");
        }
        if stuck.len() > LISTED {
            _ = write!(report, "\n  and {} more", stuck.len() - LISTED);
        }
        self.program.diagnose_failure(Error::deadlock(report), stuck[0])
    }

    /// The error for a call of `rank` that does not fit those of other ranks.
    #[cold]
    pub(super) fn mismatch(&mut self, rank: Rank, problem: String) -> Error {
        let failure = self.fault(rank, problem);
        self.program.diagnose_failure(failure, rank)
    }

    #[cold]
    pub(super) fn truncated(&mut self, message: u32, capacity: u64) -> Error {
        let Envelope { from, to, tag, bytes, .. } = self.messages[message].envelope;
        let problem = format!(
            "has by now posted a receive of {capacity} bytes that would truncate the {bytes} bytes from rank \
             {from} with tag {tag}; make the receive large enough"
        );
        self.mismatch(to, problem)
    }

    /// Refuses a run whose ranks have all finished although a call never met its other side.
    pub(super) fn check_leftovers(&mut self) -> Result<()> {
        let is_whole = |rank: Rank| !self.program.has_skipped_calls(rank);
        let open = self
            .collectives
            .calls
            .iter()
            .find(|call| (call.entered as usize) < call.members.len() && is_whole(call.first));
        if let Some(call) = open {
            let absent =
                self.collectives.communicators[&call.arguments.comm].absent().next().unwrap_or_default();
            let problem = format!("calls a {} that rank {absent} never calls", call.arguments.kind.name());
            return Err(self.mismatch(call.first, problem));
        }
        let unreceived = self.messages.iter().next().map(|message| message.envelope);
        match unreceived {
            Some(Envelope { from, to, tag, bytes, .. }) if is_whole(to) => {
                let problem =
                    format!("ends, and the {bytes} bytes from rank {from} with tag {tag} are never received");
                Err(self.mismatch(to, problem))
            }
            _ => Ok(()),
        }
    }

    /// What a rank waits for; the first of them if it is several.
    fn awaited(&self, rank: Rank) -> Option<What> {
        let process = &self.ranks[rank.index()];
        let key = match process.activity {
            Activity::Waiting(key) => key,
            Activity::WaitingForAny => self
                .books
                .get(rank.index())?
                .open()
                .min_by_key(|&key| self.requests[key].state != State::Awaited)?,
            Activity::Collective(task) => return Some(What::Collective { task, result: 0 }),
            _ => return None,
        };
        Some(self.requests[key].what)
    }
}
