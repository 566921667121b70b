//! Running tasks on each rank: the newest first, on a GPU if one is free and the task can use it.

use std::collections::VecDeque;

use hopsim_sim::program::{Op, Program, Status};
use hopsim_sim::{Rank, Result, Time};
use slab::Slab;

use super::Tasks;
use super::stealing::{Letter, Thief};
use super::tree::{MAIN, TaskId, Tree};
use crate::completion::Completion;
use crate::crew::{Crew, News, Piece};
use crate::model::{JobContext, Metric, Summary};
use crate::nodes::NodeGroups;

/// What a worker is doing, and since when.
#[derive(Clone, Copy)]
struct Shift {
    task: TaskId,
    joins: bool,
    gpu: Option<u32>,
    start: Time,
}

#[derive(Default)]
pub struct Process {
    pub crew: Crew,
    /// Tasks that can start, here or elsewhere, the oldest first.
    pub ready: VecDeque<TaskId>,
    /// Suspended tasks whose children's values are ready.
    resumed: Vec<TaskId>,
    /// By the number of the worker.
    shifts: Slab<Shift>,
    pub free_threads: u32,
    pub free_gpus: Vec<u32>,
    pub thief: Thief,
    started: bool,
}

/// The tasks and the ranks that run them.
pub struct Runtime {
    pub(super) tree: Tree,
    pub(super) processes: Vec<Process>,
    /// The messages on their way. The tag of each is its key here.
    pub(super) letters: Slab<Letter>,
    pub(super) attempts: u32,
    pub(super) seed: u64,
    pub(super) requests: u64,
    pub(super) migrations: u64,
    /// Where each task has started.
    homes: Vec<Rank>,
    workers: usize,
    gpu_tasks: u64,
    finished: u64,
    /// The time of all shifts together.
    worked: f64,
    completion: Completion,
}

impl Runtime {
    pub(super) fn new(tree: Tree, options: &Tasks, context: &JobContext, nodes: &NodeGroups) -> Runtime {
        let gpus = if tree.tasks.iter().any(|task| task.gpu.is_some()) { context.host.gpu.count } else { 0 };
        let process = |&place| Process {
            free_threads: options.threads,
            free_gpus: nodes.gpus(place, gpus).collect(),
            ..Process::default()
        };
        let processes: Vec<_> = nodes.place.iter().map(process).collect();
        let workers = |process: &Process| process.free_threads as usize + process.free_gpus.len();
        Runtime {
            homes: vec![Rank(0); tree.tasks.len()],
            workers: processes.iter().map(workers).sum(),
            tree,
            processes,
            letters: Slab::new(),
            attempts: options.attempts,
            seed: context.seed,
            requests: 0,
            migrations: 0,
            gpu_tasks: 0,
            finished: 0,
            worked: 0.0,
            completion: Completion::new(context.ranks()),
        }
    }

    /// Gives work to all free workers that there is any for.
    fn dispatch(&mut self, rank: Rank, now: Time) {
        let process = &mut self.processes[rank.index()];
        loop {
            let newest = process.ready.back().map(|&id| &self.tree.tasks[id as usize]);
            let gpu = newest.and_then(|task| task.gpu).and_then(|_| process.free_gpus.pop());
            if gpu.is_none() && process.free_threads == 0 {
                return;
            }
            let resumed = if gpu.is_none() { process.resumed.pop() } else { None };
            let Some(id) = resumed.or_else(|| process.ready.pop_back()) else { return };
            let (task, joins) = (&self.tree.tasks[id as usize], resumed.is_some());
            let time = if joins { task.join } else { gpu.and(task.gpu).unwrap_or(task.cpu) };
            let worker = process.shifts.insert(Shift { task: id, joins, gpu, start: now }) as u32;
            process.crew.start(worker, gpu, Piece { input: task.input, time, output: task.output }, now);
            process.free_threads -= u32::from(gpu.is_none());
            process.thief.renew(self.attempts);
            self.gpu_tasks += u64::from(gpu.is_some());
            self.homes[id as usize] = rank;
        }
    }

    fn end_shift(&mut self, rank: Rank, worker: u32, now: Time) {
        let process = &mut self.processes[rank.index()];
        let Shift { task, joins, gpu, start } = process.shifts.remove(worker as usize);
        process.free_threads += u32::from(gpu.is_none());
        process.free_gpus.extend(gpu);
        self.worked += (now - start).secs();
        if joins || (self.spawn(rank, task) == 0 && !self.must_join(rank, task)) {
            self.deliver(rank, task);
        }
    }

    /// Suspends a task for the values of its children, and returns their number.
    fn spawn(&mut self, rank: Rank, id: TaskId) -> u32 {
        let Tree { tasks, missing, .. } = &mut self.tree;
        for child in Tree::children(tasks, id) {
            missing[id as usize] += 1;
            if missing[child as usize] == 0 {
                self.processes[rank.index()].ready.push_back(child);
            }
        }
        missing[id as usize]
    }

    /// Resumes a task whose children's values are ready, if it has work left.
    fn must_join(&mut self, rank: Rank, id: TaskId) -> bool {
        let has_work = self.tree.tasks[id as usize].join > Time::ZERO;
        self.processes[rank.index()].resumed.extend(has_work.then_some(id));
        has_work
    }

    /// Passes the value of a finished task to its parent, and on upwards while that finishes too.
    pub(super) fn deliver(&mut self, rank: Rank, mut id: TaskId) {
        while id != MAIN {
            let parent = self.tree.tasks[id as usize].parent;
            let home = self.homes[parent as usize];
            if home != rank {
                return self.post(rank, home, Letter::Value(id));
            }
            self.finished += 1;
            for index in 0..self.tree.consumers(id).len() {
                let consumer = self.tree.consumers(id)[index];
                if self.was_last_value(consumer) {
                    self.processes[rank.index()].ready.push_back(consumer);
                }
            }
            if !self.was_last_value(parent) || self.must_join(rank, parent) {
                return;
            }
            id = parent;
        }
        self.stop(rank);
    }

    /// Counts one of the values that a task waits for.
    fn was_last_value(&mut self, id: TaskId) -> bool {
        self.tree.missing[id as usize] -= 1;
        self.tree.missing[id as usize] == 0
    }

    fn proceed(&mut self, rank: Rank, now: Time) -> Result<Op> {
        let process = &mut self.processes[rank.index()];
        if process.thief.has_left() && process.crew.is_idle() {
            return self.completion.end_rank(now);
        }
        Ok(process.crew.next())
    }

    /// Describes the run and gives its metrics. An error before the run has ended.
    pub fn summary(&self) -> Result<Summary> {
        let (work, secs) = (self.tree.work(), self.completion.secs()?);
        let mut metrics = vec![
            Metric::new("speedup", work / secs, ""),
            Metric::new("utilisation", self.worked / self.workers as f64 / secs, ""),
            Metric::new("work", work, "s"),
            Metric::new("span", self.tree.span().secs(), "s"),
            Metric::new("migrations", self.migrations as f64, ""),
            Metric::new("requests", self.requests as f64, ""),
        ];
        if self.tree.tasks.iter().any(|task| task.gpu.is_some()) {
            metrics.push(Metric::new("offloaded", self.gpu_tasks as f64, ""));
        }
        Ok(Summary {
            description: format!("{} dynamic tasks on {} workers", self.finished, self.workers),
            metrics,
            busy: self.processes.iter().map(|process| process.crew.busy).collect(),
        })
    }
}

impl Program for Runtime {
    fn ranks(&self) -> u32 {
        self.processes.len() as u32
    }

    fn next(&mut self, rank: Rank, status: &Status) -> Result<Op> {
        let (alone, process) = (self.processes.len() == 1, &mut self.processes[rank.index()]);
        match process.crew.news(status) {
            Some(News::Done(worker)) => self.end_shift(rank, worker, status.now),
            Some(News::Message { from, tag }) => self.receive(rank, from, tag),
            None if process.started => return self.proceed(rank, status.now),
            None => {
                process.started = true;
                process.thief.renew(self.attempts);
                if !alone {
                    process.crew.listen();
                }
                if rank == self.homes[MAIN as usize] {
                    self.spawn(rank, MAIN);
                }
            }
        }
        self.dispatch(rank, status.now);
        self.balance(rank);
        self.proceed(rank, status.now)
    }

    fn prefetch(&self, ranks: &[Rank]) {
        ranks.iter().for_each(|rank| hopsim_sim::fetch(&self.processes[rank.index()]));
    }

    fn progress(&self) -> Option<f64> {
        Some(self.finished as f64 / self.tree.tasks.len() as f64)
    }
}
