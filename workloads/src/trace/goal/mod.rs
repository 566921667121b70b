//! LogGOPSim's GOAL text: for each rank, a graph of sends, receives and calculations, which [`crate::graph`] runs.
//!
//! The whole graph is held in memory, since a later line can add a dependency to an earlier operation. The `cpu`
//! of a message and its `nic` are ignored.

mod parse;
mod tokens;

use hopsim_sim::program::Program;
use hopsim_sim::{Place, Rank, Result};

use super::comms::Comms;
use super::reader::{Call, Origin, Purpose, Reader};
use crate::graph::GraphProgram;
use crate::input::Source;

pub const NAME: &str = "goal";

struct Goal {
    source: Source,
    comms: Comms,
    /// The labels of its operations are their lines, counted from the line that opens their block.
    program: GraphProgram,
    /// For each rank, the line that opens its block; 0 if it has none.
    block_lines: Vec<u32>,
}

/// Reads a GOAL file. Calculations are multiplied by `compute_scale` as they are read, because they queue for
/// their CPUs inside the graph, where a replay could not scale them afterwards.
pub fn open(source: Source, compute_scale: f64) -> Result<Box<dyn Reader>> {
    let (program, block_lines) = parse::parse(&source, compute_scale)?;
    Ok(Box::new(Goal { source, comms: Comms::new(program.ranks()), program, block_lines }))
}

impl Reader for Goal {
    fn origin(&self) -> Origin {
        Origin::new(NAME, false)
    }

    fn comms(&self) -> &Comms {
        &self.comms
    }

    fn next(&mut self, rank: Rank, purpose: Purpose) -> Result<Call> {
        let status = if let Purpose::Replay(status) = purpose { Some(status) } else { None };
        Ok(Call::Op(self.program.next_op(rank, status)))
    }

    fn prefetch(&self, ranks: &[Rank]) {
        self.program.prefetch(ranks);
    }

    fn place(&self, rank: Rank) -> Place {
        self.source
            .line((self.block_lines[rank.index()].max(1) + self.program.label(rank).unwrap_or(0)).into())
    }

    /// A graph counts its progress over all ranks.
    fn progress(&self, _: Rank) -> f64 {
        self.program.progress().unwrap_or_default()
    }

    fn graph_file(&self) -> Option<&Source> {
        Some(&self.source)
    }
}
