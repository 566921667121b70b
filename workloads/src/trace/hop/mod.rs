//! hopsim's own format: plain text that can be written by hand, in one file or in one for each rank.
//!
//! docs/traces.md defines it.

mod arguments;
mod load;
mod names;
mod shared;
mod statements;
mod write;

use hopsim_sim::program::Op;
use hopsim_sim::{Error, Rank, RequestId, Result};

use super::comms::Comms;
use super::named::Named;
use super::reader::{Reader, cut_short};
use super::sequence::{Format, Queue, Sequence};
use crate::input::{Lines, Source, Texts, Words, digits};
pub use load::holds_graph;
use names::Names;
use shared::Shared;
use statements::Lists;
pub use write::convert;

/// The first word of every file; the version follows it.
pub const MAGIC: &str = "hopsim-trace";

/// The second line of a file whose rest is a GOAL graph.
pub const GRAPH: &str = "graph";

pub struct Hop {
    texts: Texts,
    shared: Shared,
    names: Names,
    lists: Lists,
    is_recording: bool,
    is_early_conversion: bool,
    /// Whether some rank has ended with `finalize`, and a rank that has ended without.
    endings: (bool, Option<Rank>),
}

pub struct Cursor {
    lines: Lines,
    /// Where the rank is in a shared block.
    inside: Option<usize>,
    state: State,
}

#[derive(Default)]
struct State {
    /// Whether an `init` is waiting for its `finalize`.
    unfinished: bool,
    finalized: bool,
    requests: Named<u64>,
}

/// Opens a file that holds all ranks, or files that hold one each.
pub fn open(files: &[Source]) -> Result<Box<dyn Reader>> {
    load::load(files).map(Sequence::boxed)
}

impl Hop {
    /// A recording's file may be cut even before its `init`, which the other ranks then show.
    fn check_ending(&mut self, rank: Rank, finalized: bool) -> Result<()> {
        if finalized {
            self.endings.0 = true;
        } else {
            self.endings.1 = Some(rank);
        }
        match self.endings {
            (true, Some(rank)) if self.is_recording => {
                let problem = format!(
                    "the trace is cut short: rank {rank} ends without the `finalize` that other ranks have; copy the \
                     file again"
                );
                Err(Error::file(&self.texts.source(rank).path, problem))
            }
            _ => Ok(()),
        }
    }
}

impl Format for Hop {
    type Cursor = Cursor;
    const NAME: &'static str = "hopsim";
    const HOLDS: bool = false;

    fn comms(&self) -> &Comms {
        &self.names.comms
    }

    /// Called once for each rank: this format holds no places, so nothing scouts ahead in it.
    fn start(&mut self, rank: Rank) -> Result<Cursor> {
        Ok(Cursor { lines: self.texts.lines(rank), inside: None, state: State::default() })
    }

    fn read(
        &mut self,
        rank: Rank,
        Cursor { lines, inside, state }: &mut Cursor,
        out: &mut Queue,
    ) -> Result<()> {
        let next = match inside.take().and_then(|offset| self.shared.line(offset)) {
            Some((number, line, next)) => {
                *inside = Some(next);
                Some((number, line))
            }
            None => lines.next()?,
        };
        match next {
            Some((Shared::REFERENCE, start)) => {
                *inside = digits(start.trim_ascii()).map(|start| start as usize)
            }
            Some((number, line)) => {
                out.at = number;
                statements::read(Words(line), rank, (&mut self.names, &mut self.lists), state, out).map_err(
                    |error| {
                        let goes_on = inside.is_some_and(|offset| self.shared.line(offset).is_some());
                        lines.blame_end(error, state.unfinished && !goes_on)
                    },
                )?;
            }
            None if state.unfinished => return Err(cut_short(rank, "init", "finalize")),
            None => {
                self.check_ending(rank, state.finalized)?;
                state.requests.wait_all(out);
                out.op(Op::End);
            }
        }
        Ok(())
    }

    fn completed(cursor: &mut Cursor, request: RequestId) {
        cursor.state.requests.completed(request);
    }

    fn place(&self, rank: Rank, at: u64) -> String {
        self.texts.place(rank, at)
    }

    fn progress(&self, cursor: &Cursor) -> f64 {
        cursor.lines.progress().min(cursor.inside.map_or(1.0, |offset| self.shared.progress(offset)))
    }

    fn is_recording(&self) -> bool {
        self.is_recording
    }

    fn is_early_conversion(&self) -> bool {
        self.is_early_conversion
    }
}
