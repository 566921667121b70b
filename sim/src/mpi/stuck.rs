//! What is left when nothing more can happen: ranks that cannot finish, or operations that nobody met.

use std::fmt::Write;

use super::protocol::{Envelope, Side};
use super::requests::{State, What};
use super::{Activity, Engine};
use crate::cause::Ledger;
use crate::collective::Collective;
use crate::{CommId, Error, Rank};

/// How many ranks the report lists.
const LISTED: usize = 16;

impl<L: Ledger> Engine<'_, L> {
    pub(super) fn stuck(&self) -> Error {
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
                    let call = &self.collectives.calls[self.tasks[task].call as usize];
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
        Error::deadlock(report)
    }

    /// Notes what was begun and never met its other side, in a run that finished all the same.
    pub(super) fn warn_of_leftovers(&mut self) {
        if let Some((_, call)) =
            self.collectives.calls.iter().find(|(_, call)| (call.entered as usize) < call.members.len())
        {
            let absent =
                self.collectives.communicators[&call.arguments.comm].absent().next().unwrap_or_default();
            let name = call.arguments.kind.name();
            self.outcome
                .warnings
                .push(format!("rank {} calls a {name} that rank {absent} never calls", call.first));
        }
        if let Some(Envelope { from, to, .. }) = self.messages.first().map(|message| message.envelope) {
            let count = self.messages.in_use();
            self.outcome.warnings.push(format!(
                "messages that were never received: {count}, one of them from rank {from} to rank {to}"
            ));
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
