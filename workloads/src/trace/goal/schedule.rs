//! A rank that works through its graph.
//!
//! There may be millions of ranks, so a schedule owns no memory: its queues are threaded through the
//! cells of its operations, which lie in one array for all ranks.

use std::sync::Arc;

use hopsim_sim::RequestId;

use super::graph::{Graph, Work};

/// No node, or any peer.
pub const NONE: u32 = u32::MAX;

/// The state of an operation whose request is open.
const RUNNING: u32 = NONE - 1;

/// What a rank keeps of one operation.
#[derive(Clone, Copy)]
pub struct Cell {
    pub peer: u32,
    /// The dependencies that are not yet met; then the next node in its queue; then perhaps [`RUNNING`].
    state: u32,
}

/// Nodes that are ready, as a ring of which this is the newest.
struct Ready(u32);

impl Ready {
    #[inline]
    fn push(&mut self, cells: &mut [Cell], node: u32) {
        cells[node as usize].state = match std::mem::replace(&mut self.0, node) {
            NONE => node,
            last => std::mem::replace(&mut cells[last as usize].state, node),
        };
    }

    #[inline]
    fn pop(&mut self, cells: &mut [Cell]) -> Option<u32> {
        let first = cells.get(self.0 as usize)?.state;
        cells[self.0 as usize].state = cells[first as usize].state;
        if first == self.0 {
            self.0 = NONE;
        }
        Some(first)
    }
}

/// What the return of the rank's last operation means.
#[derive(Clone, Copy)]
pub enum Last {
    Nothing,
    /// This node has only started.
    Started(u32),
    /// This node has blocked the rank until its end.
    Ran(u32),
    /// The request in the status has ended.
    Waited,
}

pub struct Schedule {
    pub graph: Arc<Graph>,
    /// Where its cells start among those of all ranks.
    pub first: u32,
    /// The line that opens its block.
    line: u32,
    /// Messages go before calculations, which would block them.
    messages: Ready,
    calcs: Ready,
    /// How many requests are open, and the number for the next.
    pub running: u32,
    free: u32,
    pub last: Last,
}

impl Schedule {
    /// Adds the cells of a rank with these peers.
    pub fn new(
        graph: Arc<Graph>,
        line: u32,
        peers: impl Iterator<Item = u32>,
        all: &mut Vec<Cell>,
    ) -> Schedule {
        let first = all.len() as u32;
        all.extend(peers.map(|peer| Cell { peer, state: 0 }));
        let cells = &mut all[first as usize..];
        graph.edges.iter().for_each(|edge| cells[edge.to as usize].state += 1);
        let (mut messages, mut calcs) = (Ready(NONE), Ready(NONE));
        (0..cells.len() as u32)
            .for_each(|node| queue_if_ready(&graph, [&mut messages, &mut calcs], cells, node));
        Schedule { graph, first, line, messages, calcs, running: 0, free: 0, last: Last::Nothing }
    }

    /// Meets the dependencies on the start or on the end of `node`.
    #[inline]
    pub fn release(&mut self, cells: &mut [Cell], node: u32, on_start: bool) {
        for edge in self.graph.edges_from(node).iter().filter(|edge| edge.on_start == on_start) {
            cells[edge.to as usize].state -= 1;
            queue_if_ready(&self.graph, [&mut self.messages, &mut self.calcs], cells, edge.to);
        }
    }

    /// Takes the next node that is ready, and meets the dependencies on its start.
    #[inline]
    pub fn start(&mut self, cells: &mut [Cell]) -> Option<u32> {
        let cells = &mut cells[..self.graph.nodes.len()];
        let node = self.messages.pop(cells).or_else(|| self.calcs.pop(cells))?;
        self.release(cells, node, true);
        Some(node)
    }

    /// Whether nothing is ready or running, so that the node just started may as well block the rank.
    pub fn is_alone(&self) -> bool {
        self.running == 0 && self.messages.0 == NONE && self.calcs.0 == NONE
    }

    /// Opens a request for `node`. `requests` has the node of each open one. The others hold how far the
    /// next free number is from their successor, so that zeros are a list of all numbers.
    #[inline]
    pub fn open(&mut self, cells: &mut [Cell], requests: &mut [u32], node: u32) -> RequestId {
        let number = self.free;
        self.free = std::mem::replace(&mut requests[number as usize], node).wrapping_add(number + 1);
        (cells[node as usize].state, self.last) = (RUNNING, Last::Started(node));
        self.running += 1;
        RequestId(number)
    }

    /// Ends the node of a request.
    #[inline]
    pub fn close(&mut self, cells: &mut [Cell], requests: &mut [u32], RequestId(number): RequestId) {
        let node = std::mem::replace(&mut requests[number as usize], self.free.wrapping_sub(number + 1));
        (cells[node as usize].state, self.free) = (NONE, number);
        self.running -= 1;
        self.release(cells, node, false);
    }

    /// The line of the last operation or, while the rank waits, of the first that is still running.
    pub fn line(&self, cells: &[Cell]) -> u32 {
        let nodes = &self.graph.nodes;
        let running = nodes.iter().zip(cells).filter(|(_, cell)| cell.state == RUNNING);
        self.line
            + match self.last {
                Last::Started(node) | Last::Ran(node) => nodes[node as usize].line,
                Last::Nothing | Last::Waited => running.map(|(node, _)| node.line).min().unwrap_or(0),
            }
    }
}

#[inline]
fn queue_if_ready(graph: &Graph, [messages, calcs]: [&mut Ready; 2], cells: &mut [Cell], node: u32) {
    if cells[node as usize].state == 0 {
        let is_calc = matches!(graph.nodes[node as usize].work, Work::Calc { .. });
        if is_calc { calcs } else { messages }.push(cells, node);
    }
}
