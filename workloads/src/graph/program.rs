//! Runs the graphs: turns each rank's ready operations into those of the engine.

use std::num::NonZeroU32;
use std::sync::Arc;

use hopsim_sim::collective::Collective;
use hopsim_sim::program::{Op, Pattern, Program, Status};
use hopsim_sim::{CommId, Rank, Result, Time};
use rustc_hash::FxHashMap;

use super::Trigger;
use super::rank::{Cell, LastOp, NONE, RankState};
use super::template::Work;
use crate::completion::Completion;

/// The graphs of all ranks.
#[derive(Default)]
pub struct Graphs {
    /// For each rank that has a graph, its index in `states` plus 1.
    pub of_rank: Vec<Option<NonZeroU32>>,
    pub states: Vec<RankState>,
    pub cells: Vec<Cell>,
    pub calls: Vec<Collective>,
    /// The members of the communicators 1, 2, ...
    pub comms: Vec<Arc<[Rank]>>,
}

/// A [`Program`] that runs a graph of operations on each rank. A [`GraphBuilder`](super::GraphBuilder) makes one.
pub struct GraphProgram {
    graphs: Graphs,
    /// One entry for each cell. A rank touches only as many of its own as it has requests open at once.
    requests: Vec<u32>,
    /// When each CPU will have done the computations that it has been given.
    free_at: FxHashMap<(Rank, u16), Time>,
    /// The operations of all ranks that have started.
    started: u32,
    completion: Completion,
}

impl GraphProgram {
    pub(super) fn new(graphs: Graphs) -> GraphProgram {
        let (requests, completion) =
            (vec![0; graphs.cells.len()], Completion::new(graphs.of_rank.len() as u32));
        GraphProgram { graphs, requests, free_at: FxHashMap::default(), started: 0, completion }
    }

    fn state(&self, rank: Rank) -> Option<&RankState> {
        Some(&self.graphs.states[self.graphs.of_rank.get(rank.index())?.as_ref()?.get() as usize - 1])
    }

    /// The label of the operation that `rank` is in, if it is in one.
    pub(crate) fn label(&self, rank: Rank) -> Option<u32> {
        self.state(rank).and_then(|state| state.label(&self.graphs.cells[state.first as usize..]))
    }

    /// The peers of all messages, rank by rank in the order in which those were built.
    pub(crate) fn peers(&self) -> impl Iterator<Item = Rank> {
        let nodes = self.graphs.states.iter().flat_map(|state| &state.template.nodes);
        let messages = nodes.zip(&self.graphs.cells).filter(|(node, _)| node.work != Work::Collective);
        messages.map(|(_, cell)| Rank(cell.argument)).filter(|peer| peer.0 != NONE)
    }

    /// The next operation of `rank`. Without a status, nothing is being simulated: every operation then blocks,
    /// which lists them in one order that the dependencies allow.
    #[inline]
    pub(crate) fn next_op(&mut self, rank: Rank, status: Option<&Status>) -> Op {
        let Graphs { of_rank, states, cells, calls, .. } = &mut self.graphs;
        let Some(number) = of_rank[rank.index()] else { return Op::End };
        let state = &mut states[number.get() as usize - 1];
        let (cells, requests) =
            (&mut cells[state.first as usize..], &mut self.requests[state.first as usize..]);
        match (std::mem::replace(&mut state.last, LastOp::Nothing), status) {
            (LastOp::Blocking(node), _) => state.release(cells, node, Trigger::End),
            (LastOp::WaitAny, Some(status)) => state.close(cells, requests, status.request),
            _ => {}
        }
        while let Some(node) = state.start(cells) {
            self.started += 1;
            let (argument, work) = (cells[node as usize].argument, state.template.nodes[node as usize].work);
            if let Work::Compute { time: Time::ZERO, .. } = work {
                state.release(cells, node, Trigger::End);
                continue;
            }
            let (blocks, has_cpus) = (status.is_none() || state.has_no_other_work(), state.template.has_cpus);
            state.last = LastOp::Blocking(node);
            let mut open = || state.open(cells, requests, node);
            return match (work, status) {
                (Work::Send { tag, bytes }, _) => Op::send(Rank(argument), tag, bytes, (!blocks).then(open)),
                (Work::Recv { tag, capacity }, _) => {
                    let from = (argument != NONE).then_some(Rank(argument));
                    let pattern = Pattern { from, tag, comm: CommId::WORLD };
                    Op::Recv { pattern, capacity, request: (!blocks).then(open) }
                }
                // A blocking collective would not match another member's nonblocking one.
                (Work::Collective, _) => {
                    Op::Collective { call: calls[argument as usize].clone(), request: status.map(|_| open()) }
                }
                (Work::Compute { time, cpu }, Some(status)) if has_cpus => {
                    let free_at = self.free_at.entry((rank, cpu)).or_default();
                    *free_at = status.now.max(*free_at) + time;
                    Op::Background { time: *free_at - status.now, request: open() }
                }
                (Work::Compute { time, .. }, _) => Op::Compute(time),
            };
        }
        if state.running == 0 {
            return Op::End;
        }
        state.last = LastOp::WaitAny;
        Op::WaitAny(Box::default())
    }
}

impl Program for GraphProgram {
    fn ranks(&self) -> u32 {
        self.graphs.of_rank.len() as u32
    }

    fn start(&mut self) -> Result<()> {
        self.completion.start()
    }

    fn next(&mut self, rank: Rank, status: &Status) -> Result<Op> {
        let op = self.next_op(rank, Some(status));
        Ok(if matches!(op, Op::End) { self.completion.end_rank(status.now) } else { op })
    }

    fn prefetch(&self, ranks: &[Rank]) {
        let states = ranks.iter().filter_map(|&rank| self.state(rank));
        states.clone().for_each(hopsim_sim::fetch);
        states.for_each(|state| hopsim_sim::fetch_at(&self.graphs.cells, state.first as usize));
    }

    fn members(&self, comm: CommId) -> Arc<[Rank]> {
        self.graphs.comms[comm.index() - 1].clone()
    }

    fn place(&self, rank: Rank) -> Option<String> {
        self.label(rank).map(|label| format!("operation {label}"))
    }

    fn progress(&self) -> Option<f64> {
        Some(f64::from(self.started) / self.graphs.cells.len().max(1) as f64)
    }
}
