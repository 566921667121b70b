//! The tree of tasks, with its work and its span.

use hopsim_sim::random::generator;
use hopsim_sim::{Result, Time};
use rand::RngExt;
use rand_distr::StandardNormal;
use rustc_hash::FxHashMap;

use super::{Generator, KEYS, Split};

pub const MAX_TASKS: u32 = 10_000_000;
/// The most bytes of one task's arguments or value. With it, the sum over all tasks cannot overflow.
pub const MAX_BYTES: u64 = 1 << 38;

/// A task's index in the tree. Its parent and the tasks that it needs have lower ones.
pub type TaskId = u32;
/// The program itself, which costs nothing and spawns the tasks that have no other parent.
pub const MAIN: TaskId = 0;

#[derive(Clone, Copy, Default)]
pub struct Task {
    pub parent: TaskId,
    /// Its children form a linked list from the last to the first, which ends in [`MAIN`].
    last_child: TaskId,
    earlier_sibling: TaskId,
    pub cpu: Time,
    pub gpu: Option<Time>,
    pub join: Time,
    pub input: u64,
    pub output: u64,
}

pub struct Tree {
    pub tasks: Vec<Task>,
    /// For each task whose value is an argument of others, the siblings that take it.
    consumers: FxHashMap<TaskId, Vec<TaskId>>,
    /// For each task, how many values it still waits for: before it starts its arguments, and later its
    /// children's.
    pub missing: Vec<u32>,
}

impl Tree {
    pub fn new() -> Tree {
        Tree { tasks: vec![Task::default()], consumers: FxHashMap::default(), missing: vec![0] }
    }

    /// Adds a task that takes the values of `needs` beside its own input.
    pub fn add(&mut self, mut task: Task, needs: &[TaskId]) -> TaskId {
        let id = self.tasks.len() as TaskId;
        task.earlier_sibling = std::mem::replace(&mut self.tasks[task.parent as usize].last_child, id);
        for &needed in needs {
            self.consumers.entry(needed).or_default().push(id);
            task.input += self.tasks[needed as usize].output;
        }
        self.tasks.push(task);
        self.missing.push(needs.len() as u32);
        id
    }

    /// A random tree.
    pub fn generate(options: &Generator, seed: u64) -> Result<Tree> {
        let count = KEYS.within("tree.count", options.count, 1..=MAX_TASKS)?;
        let fanout = KEYS.within("tree.fanout", options.fanout, 1..=MAX_TASKS)?;
        let sigma = KEYS.within("tree.sigma", options.sigma, 0.0..=5.0)?;
        let input = KEYS.within("tree.input", options.input.0, 0..=MAX_BYTES)?;
        let output = KEYS.within("tree.output", options.output.0, 0..=MAX_BYTES)?;
        let (mut splits, mut costs) = (generator(seed, "task tree", 0), generator(seed, "task costs", 0));
        // The subtrees still to be made: the parent of each, and its number of tasks.
        let (mut tree, mut open, mut cuts) = (Tree::new(), vec![(MAIN, count)], Vec::new());
        while let Some((parent, size)) = open.pop() {
            let factor = (sigma * costs.sample::<f64, _>(StandardNormal) - sigma * sigma / 2.0).exp();
            let (cpu, gpu) = (options.cpu.scaled(factor), options.gpu.map(|time| time.scaled(factor)));
            let (children, join) = (fanout.min(size - 1), if size > 1 { options.join } else { Time::ZERO });
            let id = tree.add(Task { cpu, gpu, join, input, output, parent, ..Task::default() }, &[]);
            if children == 0 {
                continue;
            }
            let deeper = size - 1 - children;
            cuts.clear();
            cuts.extend([0, deeper]);
            cuts.extend((1..children).map(|child| match options.split {
                Split::Even => (u64::from(deeper) * u64::from(child) / u64::from(children)) as u32,
                Split::Random => splits.random_range(0..=deeper),
            }));
            cuts.sort_unstable();
            open.extend(cuts.windows(2).map(|cut| (id, 1 + cut[1] - cut[0])));
        }
        Ok(tree)
    }

    /// The children of a task, from the last to the first.
    pub fn children(tasks: &[Task], id: TaskId) -> impl Iterator<Item = TaskId> {
        let first = Some(tasks[id as usize].last_child);
        std::iter::successors(first, |&child| Some(tasks[child as usize].earlier_sibling))
            .take_while(|&child| child != MAIN)
    }

    pub fn consumers(&self, id: TaskId) -> &[TaskId] {
        self.consumers.get(&id).map_or(&[], Vec::as_slice)
    }

    /// The seconds that one CPU thread would take.
    pub fn work(&self) -> f64 {
        self.tasks.iter().map(|task| (task.cpu + task.join).secs()).sum()
    }

    /// The time that unlimited CPU threads would take if messages were free.
    pub fn span(&self) -> Time {
        // For each task, the longest chain from its start through its descendants and the siblings that need
        // its value.
        let mut below = vec![Time::ZERO; self.tasks.len()];
        for (id, task) in self.tasks.iter().enumerate().skip(1).rev() {
            let after = self.consumers(id as TaskId).iter().map(|&consumer| below[consumer as usize]).max();
            below[id] += task.cpu + task.join + after.unwrap_or_default();
            below[task.parent as usize] = below[task.parent as usize].max(below[id]);
        }
        below[MAIN as usize]
    }
}
