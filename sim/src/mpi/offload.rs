//! Barrier, broadcast and reductions that run in the switches.
//!
//! The data streams through the tree once every rank that contributes has entered. Ranks of one node
//! first combine, and afterwards share, through a binary tree in shared memory.

use super::calls::Call;
use super::{Engine, Event};
use crate::Result;
use crate::cause::{Cause, Ledger, Stamp};
use crate::collective::{Collective, Kind};
use crate::node::Flow;

/// A call that runs in the switches.
pub struct Offloaded<L> {
    tree: u32,
    flow: Flow,
    /// When the first byte of the latest contribution reaches the top; after the stream, when the
    /// last byte has passed it.
    top: Stamp<L>,
    streamed: bool,
    waiting: Vec<u32>,
}

impl<L: Ledger> Engine<'_, L> {
    pub(super) fn enter_offloaded(&mut self, key: u32) -> Result<()> {
        let task = &self.tasks[key];
        let (rank, position, call) = (self.collectives.rank(task), task.position, task.call);
        let Collective { kind, root, comm, bytes, .. } = *self.collectives.arguments(key, task);
        let Call { entered, ref members, .. } = self.collectives.calls[call];
        let flow = match kind {
            Kind::Bcast => Flow::FromRoot,
            Kind::Reduce => Flow::ToRoot,
            _ => Flow::Both,
        };
        let last = if flow == Flow::FromRoot { position == root } else { entered as usize == members.len() };
        let tree = match self.collectives.trees.get(&(comm, root, flow)) {
            Some(&tree) => tree,
            None => self.nodes.grow_tree(members, members[root as usize], flow)?,
        };
        self.collectives.trees.insert((comm, root, flow), tree);
        let new = || Offloaded { tree, flow, top: Stamp::default(), streamed: false, waiting: Vec::new() };
        self.offloaded.entry(call).or_insert_with(new).waiting.push(key);

        self.work(rank, Cause::StepOverhead, self.host.mpi.step_overhead);
        if flow != Flow::FromRoot || position == root {
            self.work(rank, Cause::SendOverhead, self.host.mpi.send_overhead);
            let mut head = *self.clock(rank);
            if flow != Flow::FromRoot {
                self.pass_in_node(tree, bytes, true, &mut head);
            }
            self.nodes.tree(tree).climb(position, &mut head);
            self.offloaded.entry(call).and_modify(|state| _ = state.top.wait_for(&head));
        }
        if last {
            let senders = self.nodes.tree(tree).senders;
            self.outcome.messages += senders;
            self.outcome.bytes = self.outcome.bytes.saturating_add(senders.saturating_mul(bytes));
            return self.nodes.stream(tree, bytes, &self.offloaded[&call].top, Event::Streamed(call));
        }
        if self.offloaded[&call].streamed { self.hand_out(call) } else { Ok(()) }
    }

    pub(super) fn streamed(&mut self, call: u32) -> Result<()> {
        self.offloaded.entry(call).and_modify(|state| (state.top, state.streamed) = (self.nodes.stamp, true));
        self.hand_out(call)
    }

    /// Sends the result down to the members that wait for it.
    fn hand_out(&mut self, call: u32) -> Result<()> {
        let Some(state) = self.offloaded.get_mut(&call) else { return Ok(()) };
        let (tree, flow, top) = (state.tree, state.flow, state.top);
        for key in std::mem::take(&mut state.waiting) {
            let (task, mut end) = (&self.tasks[key], top);
            if self.gets_result(key, flow) {
                self.nodes.tree(tree).climb(task.position, &mut end);
                if flow != Flow::ToRoot {
                    self.pass_in_node(tree, self.collectives.arguments(key, task).bytes, false, &mut end);
                }
            }
            if end.time < self.nodes.now {
                end = self.ranks[self.collectives.rank(task).index()].cpu;
            }
            self.nodes.pass(&end, Event::Offloaded(key))?;
        }
        Ok(())
    }

    pub(super) fn offloaded(&mut self, key: u32) -> Result<()> {
        let (rank, call) = (self.collectives.rank(&self.tasks[key]), self.tasks[key].call);
        self.hear(rank);
        if self.gets_result(key, self.offloaded[&call].flow) {
            self.work(rank, Cause::ReceiveOverhead, self.host.mpi.receive_overhead);
        }
        self.leave(key);
        Ok(())
    }

    fn gets_result(&self, key: u32, flow: Flow) -> bool {
        let task = &self.tasks[key];
        flow == Flow::Both
            || (flow == Flow::ToRoot) == (task.position == self.collectives.arguments(key, task).root)
    }

    /// Spends the time through the binary tree of a node's ranks.
    fn pass_in_node(&self, tree: u32, bytes: u64, reduces: bool, stamp: &mut Stamp<L>) {
        let (node, levels) = (&self.host.node, self.nodes.tree(tree).crowd.next_power_of_two().ilog2());
        stamp.spend(Cause::SharedLatency, node.shared_memory.latency * levels.into());
        stamp.spend(Cause::SharedRate, node.shared_memory.rate.time_for(bytes) * levels.into());
        if reduces {
            stamp.spend(Cause::Reduction, node.reduce_rate.time_for(bytes) * levels.into());
        }
    }
}
