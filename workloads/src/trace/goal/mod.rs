//! LogGOPSim's GOAL text: for each rank, a graph of sends, receives and calculations.
//!
//! The whole graph is held in memory, since a later line can hold back an earlier operation.
//! Messages start as soon as they are ready. The `cpu` of a message and its `nic` are ignored.

mod graph;
mod parse;
mod schedule;
mod tokens;

use std::num::NonZeroU32;

use hopsim_sim::program::{Op, Pattern, Status};
use hopsim_sim::{CommId, Rank, Result, Time};
use rustc_hash::FxHashMap;

use super::comms::Comms;
use super::reader::{Call, Purpose, Reader};
use crate::input::Source;
use graph::Work;
use schedule::{Cell, Last, NONE, Schedule};

pub const NAME: &str = "goal";

/// The blocks of a file.
#[derive(Default)]
struct Blocks {
    /// For each rank that has a block, which of the schedules it is, counted from 1.
    of_rank: Vec<Option<NonZeroU32>>,
    schedules: Vec<Schedule>,
    cells: Vec<Cell>,
}

impl Blocks {
    fn index(&self, rank: Rank) -> Option<usize> {
        self.of_rank[rank.index()].map(|number| number.get() as usize - 1)
    }
}

struct Goal {
    source: Source,
    comms: Comms,
    blocks: Blocks,
    /// Room for a request beside each cell, of which a rank touches as much as it has open at once.
    requests: Vec<u32>,
    /// When each cpu is free.
    cpus: FxHashMap<(Rank, u16), Time>,
    compute_scale: f64,
    started: u32,
}

/// Reads a GOAL file. Calculations are multiplied by `compute_scale` here, where they queue for their cpus.
pub fn open(source: Source, compute_scale: f64) -> Result<Box<dyn Reader>> {
    let blocks = parse::blocks(&source)?;
    let (comms, requests) = (Comms::new(blocks.of_rank.len() as u32), vec![0; blocks.cells.len()]);
    Ok(Box::new(Goal {
        source,
        comms,
        blocks,
        requests,
        cpus: FxHashMap::default(),
        compute_scale,
        started: 0,
    }))
}

impl Goal {
    #[inline]
    fn next_op(&mut self, rank: Rank, status: Option<&Status>) -> Op {
        let Some(index) = self.blocks.index(rank) else { return Op::End };
        let schedule = &mut self.blocks.schedules[index];
        let first = schedule.first as usize;
        let (cells, requests) = (&mut self.blocks.cells[first..], &mut self.requests[first..]);
        match (std::mem::replace(&mut schedule.last, Last::Nothing), status) {
            (Last::Ran(node), _) => schedule.release(cells, node, false),
            (Last::Waited, Some(status)) => schedule.close(cells, requests, status.request),
            _ => {}
        }
        while let Some(node) = schedule.start(cells) {
            self.started += 1;
            let (peer, work) = (cells[node as usize].peer, schedule.graph.nodes[node as usize].work);
            let blocks = status.is_none() || schedule.is_alone();
            schedule.last = Last::Ran(node);
            return match work {
                Work::Send { tag, bytes } => {
                    Op::send(Rank(peer), tag, bytes, (!blocks).then(|| schedule.open(cells, requests, node)))
                }
                Work::Recv { tag, capacity } => Op::Recv {
                    capacity,
                    pattern: Pattern { from: (peer != NONE).then_some(Rank(peer)), tag, comm: CommId::WORLD },
                    request: (!blocks).then(|| schedule.open(cells, requests, node)),
                },
                Work::Calc { time, cpu } => match (time.scaled(self.compute_scale), status) {
                    (Time::ZERO, _) => {
                        schedule.last = Last::Nothing;
                        schedule.release(cells, node, false);
                        continue;
                    }
                    (time, Some(status)) if schedule.graph.has_cpus => {
                        let free = self.cpus.entry((rank, cpu)).or_default();
                        *free = status.now.max(*free) + time;
                        Op::Background {
                            time: *free - status.now,
                            request: schedule.open(cells, requests, node),
                        }
                    }
                    (time, _) => Op::Compute(time),
                },
            };
        }
        if schedule.running == 0 {
            return Op::End;
        }
        schedule.last = Last::Waited;
        Op::WaitAny(Box::default())
    }
}

impl Reader for Goal {
    fn format(&self) -> &'static str {
        NAME
    }

    fn comms(&self) -> &Comms {
        &self.comms
    }

    fn next(&mut self, rank: Rank, purpose: Purpose) -> Result<Call> {
        Ok(Call::Op(self.next_op(rank, purpose.status())))
    }

    fn prefetch(&self, ranks: &[Rank]) {
        let schedules =
            ranks.iter().filter_map(|&rank| Some(&self.blocks.schedules[self.blocks.index(rank)?]));
        schedules.clone().for_each(hopsim_sim::fetch);
        schedules.for_each(|schedule| hopsim_sim::fetch_at(&self.blocks.cells, schedule.first as usize));
    }

    fn place(&self, rank: Rank) -> String {
        let schedule = self.blocks.index(rank).map(|index| &self.blocks.schedules[index]);
        let line =
            schedule.map_or(1, |schedule| schedule.line(&self.blocks.cells[schedule.first as usize..]));
        format!("{}:{line}", self.source.path.display())
    }

    /// Counted over all ranks.
    fn progress(&self, _: Rank) -> f64 {
        f64::from(self.started) / self.blocks.cells.len().max(1) as f64
    }

    fn is_recording(&self) -> bool {
        false
    }

    fn graph(&self) -> Option<&Source> {
        Some(&self.source)
    }
}
