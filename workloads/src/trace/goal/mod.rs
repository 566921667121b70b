//! LogGOPSim's GOAL text: for each rank, a graph of sends, receives and calculations.
//!
//! The whole graph is held in memory, since a later line can hold back an earlier operation.
//! Messages start as soon as they are ready. The `cpu` of a message and its `nic` are ignored.

mod order;
mod parse;

use std::collections::VecDeque;

use hopsim_sim::program::{Op, Pattern, Status};
use hopsim_sim::{CommId, Rank, RequestId, Result, Time};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::comms::Comms;
use super::input::Source;
use super::reader::{Call, Reader};
pub use order::in_sequence;

pub const NAME: &str = "goal";

#[derive(Clone, Copy)]
enum Work {
    Send { to: Rank, tag: u32, bytes: u64 },
    Recv { from: Option<Rank>, tag: Option<u32> },
    Calc { time: Time, cpu: u16 },
}

struct Node {
    work: Work,
    line: u64,
    first_edge: u32,
    /// Dependencies that are not yet met.
    missing: u32,
}

#[derive(Clone, Copy)]
struct Edge {
    to: u32,
    /// Met when the earlier operation starts, rather than when it ends.
    on_start: bool,
}

#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    /// Sorted by the node that they leave.
    edges: Vec<Edge>,
}

impl Graph {
    fn edges_from(&self, node: usize) -> std::ops::Range<usize> {
        let end = self.nodes.get(node + 1).map_or(self.edges.len(), |next| next.first_edge as usize);
        self.nodes[node].first_edge as usize..end
    }

    /// The line of an operation that can never start.
    fn blocked_by_cycle(&self) -> Option<u64> {
        let mut missing: Vec<_> = self.nodes.iter().map(|node| node.missing).collect();
        let mut ready: Vec<_> = (0..missing.len()).filter(|&node| missing[node] == 0).collect();
        while let Some(node) = ready.pop() {
            for edge in &self.edges[self.edges_from(node)] {
                missing[edge.to as usize] -= 1;
                if missing[edge.to as usize] == 0 {
                    ready.push(edge.to as usize);
                }
            }
        }
        missing.iter().position(|&count| count > 0).map(|node| self.nodes[node].line)
    }
}

/// What the last operation handed over was, if its return means something.
#[derive(Clone, Copy, Default)]
enum Last {
    #[default]
    Other,
    Calc(u32),
    Wait,
}

/// A rank that is working through its graph.
#[derive(Default)]
struct Schedule {
    graph: Graph,
    /// Messages go before calculations, which would block them.
    messages: VecDeque<u32>,
    calcs: VecDeque<u32>,
    /// The node of each request.
    running: Slab<u32>,
    /// When each cpu is free. `None` if the rank has only cpu 0, whose calculations then block it.
    cpus: Option<FxHashMap<u16, Time>>,
    last: Last,
    line: u64,
    started: u32,
}

impl Schedule {
    fn new(graph: Graph) -> Schedule {
        let cpu = |node: &Node| if let Work::Calc { cpu, .. } = node.work { cpu } else { 0 };
        let cpus = graph.nodes.iter().any(|node| cpu(node) > 0).then(FxHashMap::default);
        let mut schedule = Schedule { graph, cpus, ..Schedule::default() };
        (0..schedule.graph.nodes.len() as u32).for_each(|node| schedule.queue_if_ready(node));
        schedule
    }

    fn queue_if_ready(&mut self, index: u32) {
        match &self.graph.nodes[index as usize] {
            Node { missing: 0, work: Work::Calc { .. }, .. } => self.calcs.push_back(index),
            Node { missing: 0, .. } => self.messages.push_back(index),
            _ => {}
        }
    }

    /// Meets the dependencies on the start or on the end of `node`.
    fn release(&mut self, node: u32, on_start: bool) {
        for edge in self.graph.edges_from(node as usize) {
            let edge = self.graph.edges[edge];
            if edge.on_start == on_start {
                self.graph.nodes[edge.to as usize].missing -= 1;
                self.queue_if_ready(edge.to);
            }
        }
    }

    fn next(&mut self, status: Option<&Status>) -> Op {
        match (std::mem::take(&mut self.last), status) {
            (Last::Calc(node), _) => self.release(node, false),
            (Last::Wait, Some(status)) => {
                let node = self.running.remove(status.request.index());
                self.release(node, false);
            }
            (Last::Wait, None) => {
                std::mem::take(&mut self.running).drain().for_each(|node| self.release(node, false))
            }
            (Last::Other, _) => {}
        }
        while let Some(index) = self.messages.pop_front().or_else(|| self.calcs.pop_front()) {
            self.started += 1;
            self.release(index, true);
            let Node { work, line, .. } = self.graph.nodes[index as usize];
            self.line = line;
            if !matches!(work, Work::Calc { time: Time::ZERO, .. }) {
                return self.start(index, work, status);
            }
            self.release(index, false);
        }
        if self.running.is_empty() {
            return Op::End;
        }
        self.last = Last::Wait;
        Op::WaitAny(Box::default())
    }

    fn start(&mut self, index: u32, work: Work, status: Option<&Status>) -> Op {
        let mut request = || RequestId(self.running.insert(index) as u32);
        match work {
            Work::Send { to, tag, bytes } => Op::send(to, tag, bytes, Some(request())),
            Work::Recv { from, tag } => {
                Op::Recv { pattern: Pattern { from, tag, comm: CommId::WORLD }, request: Some(request()) }
            }
            Work::Calc { time, cpu } => {
                match (self.cpus.as_mut().map(|cpus| cpus.entry(cpu).or_default()), status) {
                    (Some(free), Some(status)) => {
                        *free = status.now.max(*free) + time;
                        Op::Background { time: *free - status.now, request: request() }
                    }
                    _ => {
                        self.last = Last::Calc(index);
                        Op::Compute(time)
                    }
                }
            }
        }
    }
}

struct Goal {
    source: Source,
    comms: Comms,
    /// `None` for a rank with nothing to do.
    schedules: Vec<Option<Box<Schedule>>>,
}

/// Reads a GOAL file. Calculations are multiplied by `compute_scale` here, where they queue for their cpus.
pub fn open(source: Source, compute_scale: f64) -> Result<Box<dyn Reader>> {
    let schedule = |mut graph: Graph| {
        for node in &mut graph.nodes {
            if let Work::Calc { time, .. } = &mut node.work {
                *time = time.scaled(compute_scale);
            }
        }
        (!graph.nodes.is_empty()).then(|| Box::new(Schedule::new(graph)))
    };
    let schedules: Vec<_> = parse::graphs(&source)?.into_iter().map(schedule).collect();
    Ok(Box::new(Goal { source, comms: Comms::new(schedules.len() as u32), schedules }))
}

impl Reader for Goal {
    fn format(&self) -> &'static str {
        NAME
    }

    fn comms(&self) -> &Comms {
        &self.comms
    }

    fn next(&mut self, rank: Rank, status: Option<&Status>) -> Result<Call> {
        Ok(Call::Op(self.schedules[rank.index()].as_mut().map_or(Op::End, |schedule| schedule.next(status))))
    }

    /// While a rank waits, the place is that of the first operation that is still running.
    fn place(&self, rank: Rank) -> String {
        let line = self.schedules[rank.index()].as_ref().map_or(1, |schedule| {
            let running = schedule.running.iter().map(|(_, &node)| schedule.graph.nodes[node as usize].line);
            running.min().filter(|_| matches!(schedule.last, Last::Wait)).unwrap_or(schedule.line)
        });
        format!("{}:{line}", self.source.path.display())
    }

    fn progress(&self, rank: Rank) -> f64 {
        let share = |schedule: &Schedule| f64::from(schedule.started) / schedule.graph.nodes.len() as f64;
        self.schedules[rank.index()].as_deref().map_or(1.0, share)
    }

    fn is_recording(&self) -> bool {
        false
    }
}
