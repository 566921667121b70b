//! Times a collective or a mock-up on a simulated machine. All ranks start together, and the slowest counts.

use std::sync::Arc;

use hopsim_scenario::{Platform, RunOptions};
use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::{Op, Program, Status};
use hopsim_sim::spec::Node;
use hopsim_sim::{Progress, Rank, Result};
use hopsim_workloads::collectives::{Library, UsedAlgorithm};

use super::catalogue::{Amount, Load, Part};
use super::statistics::median;

/// A machine with ranks on it, and how to time things there.
#[derive(Clone, Copy)]
pub struct Stopwatch<'a> {
    /// The machine.
    pub platform: &'a Platform,
    /// The seed of the first repetition. The others take the following ones.
    pub seed: u64,
    /// The size of an element. Sizes that it does not divide get smaller ones.
    pub element: u32,
    /// The runs of each case, at least one.
    pub repetitions: u32,
    /// Called every few thousand events. An error stops the work.
    pub keep_going: &'a (dyn Fn(Progress) -> Result<()> + Sync),
    /// Called with the share of the work that has just been done.
    pub advance: &'a (dyn Fn(f64) + Sync),
}

/// The times of one case.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    /// In seconds.
    pub samples: Vec<f64>,
    /// The algorithms that ran, if known.
    pub used: Vec<UsedAlgorithm>,
    /// Whether the samples are sums over a mock-up's collectives, each measured alone.
    pub is_summed: bool,
}

impl Timing {
    /// The median, in seconds.
    pub fn seconds(&self) -> f64 {
        median(&self.samples)
    }
}

impl Stopwatch<'_> {
    /// The number of ranks.
    pub fn ranks(&self) -> u32 {
        self.platform.ranks()
    }

    /// Times `parts` in a row, for a collective of `bytes` per rank or block.
    pub fn time(&self, parts: &[Part], bytes: u64, library: &Library) -> Result<Timing> {
        self.time_within(f64::INFINITY, parts, bytes, library)
    }

    /// As [`Stopwatch::time`], but a run that passes `limit` seconds may be given up as endless.
    pub fn time_within(&self, limit: f64, parts: &[Part], bytes: u64, library: &Library) -> Result<Timing> {
        let (load, node) = (Load::new(bytes, self.element, self.ranks()), &self.platform.host.node);
        let counts: Vec<_> = parts.iter().map(|part| counts(*part, load)).collect();
        let mut timing = Timing::default();
        for seed in (0..self.repetitions.into()).map(|repetition| self.seed.wrapping_add(repetition)) {
            let mut script =
                Script { node, parts, counts: &counts, load, done: vec![0; load.ranks as usize] };
            let (mut library, mut is_late) = (library.fresh(), false);
            let mut watch = |progress: Progress| {
                is_late = progress.now.secs() > limit;
                if is_late { Err(progress.stopped("it has lost")) } else { (self.keep_going)(progress) }
            };
            watch(Progress::default())?;
            let outcome = self.platform.simulate_with(
                &mut script,
                &mut library,
                seed,
                RunOptions::default(),
                &mut watch,
            );
            timing.samples.push(if is_late { f64::INFINITY } else { outcome?.time.secs() });
            timing.used = library.used();
        }
        Ok(timing)
    }
}

/// The lists of sizes that `part` needs, shared by the ranks.
fn counts(part: Part, load: Load) -> Option<Arc<Counts>> {
    let Part::Call(kind, amount) = part else { return None };
    let sizes = || (0..load.ranks).map(|rank| load.of(amount, rank)).collect();
    Some(Arc::new(match kind {
        Kind::Allgatherv | Kind::Gatherv | Kind::ReduceScatter => Counts::new(Vec::new(), sizes()),
        Kind::Alltoallv => Counts::new(sizes(), sizes()),
        Kind::Scatterv => Counts::new(sizes(), Vec::new()),
        _ => return None,
    }))
}

struct Script<'a> {
    node: &'a Node,
    parts: &'a [Part],
    counts: &'a [Option<Arc<Counts>>],
    load: Load,
    /// The parts that each rank has begun.
    done: Vec<u8>,
}

impl Program for Script<'_> {
    fn ranks(&self) -> u32 {
        self.load.ranks
    }

    fn next(&mut self, rank: Rank, _: &Status) -> Result<Op> {
        let (index, load, node) = (usize::from(self.done[rank.index()]), self.load, self.node);
        self.done[rank.index()] += 1;
        let at_root = load.of(Amount::RootOnly, rank.0);
        Ok(match self.parts.get(index) {
            None => Op::End,
            Some(&Part::Copy(amount)) => Op::Compute(node.copy_rate.time_for(load.of(amount, rank.0))),
            Some(Part::RootCopy) => Op::Compute(node.copy_rate.time_for(at_root)),
            Some(Part::ReduceLocal) => Op::Compute(node.reduce_rate.time_for(load.bytes - at_root)),
            Some(&Part::Call(kind, amount)) => {
                let (bytes, has_counts) = match kind {
                    Kind::Allgatherv | Kind::Alltoallv | Kind::Barrier | Kind::ReduceScatter => (0, true),
                    _ => (load.of(amount, rank.0), rank.0 == 0),
                };
                let element = if amount == Amount::AllAsBytes { 1 } else { load.element };
                let counts = self.counts[index].clone().filter(|_| has_counts);
                Op::Collective {
                    call: Collective { counts, ..Collective::world(kind, bytes, element) },
                    request: None,
                }
            }
        })
    }
}
