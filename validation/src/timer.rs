//! Times a collective or a mock-up on a simulated machine. All ranks start together, and the slowest counts.

use std::sync::Arc;

use hopsim_scenario::{Platform, Recording, seeds};
use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::{Op, Program, Status};
use hopsim_sim::spec::Node;
use hopsim_sim::{Progress, Rank, Result};
use hopsim_workloads::collectives::{Library, UsedAlgorithm};

use crate::Observer;
use crate::guidelines::catalogue::{Amount, CallSize, Part};
use crate::statistics::median;

/// A machine with ranks on it, and how to time collectives there.
pub struct Timer<'a> {
    pub platform: &'a Platform,
    /// The machine's own choice of algorithms. It notes which of its keys were used.
    pub library: &'a Library,
    /// The seed of the first repetition. The others take the following ones.
    pub seed: u64,
    /// The size of an element. Sizes that it does not divide get smaller ones.
    pub element: u32,
    /// The runs of each case, at least one.
    pub repetitions: u32,
    pub observer: &'a dyn Observer,
    /// Takes the share of the work on this platform that has just been done.
    pub advance: &'a (dyn Fn(f64) -> Result<()> + Sync),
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
        median(self.samples.iter().copied())
    }
}

/// `time` over `other`. On an ideal machine both may be zero, so each counts as at least one picosecond.
pub fn ratio(time: f64, other: f64) -> f64 {
    const TICK: f64 = 1e-12;
    time.max(TICK) / other.max(TICK)
}

impl Timer<'_> {
    /// Times `parts` one after the other, for a collective of `bytes` per rank or block.
    pub fn time(&self, parts: &[Part], bytes: u64) -> Result<Timing> {
        self.time_with(self.library, f64::INFINITY, parts, bytes)
    }

    /// The same with another `library`. A run that passes `limit` seconds may be stopped, and then counts
    /// as taking an infinite time.
    pub fn time_with(&self, library: &Library, limit: f64, parts: &[Part], bytes: u64) -> Result<Timing> {
        let Timer { platform, observer, .. } = *self;
        let (size, node) = (CallSize::new(bytes, self.element, platform.ranks()), &platform.host().node);
        let parts = &Vec::from_iter(parts.iter().map(|&part| (part, counts(part, size))));
        let mut timing = Timing::default();
        for seed in seeds::successive(self.seed, self.repetitions) {
            let mut program = Sequence { node, parts, size, begun: vec![0; size.ranks as usize] };
            let (mut library, mut is_late) = (library.fresh(), false);
            let mut watch = |progress: Progress| {
                is_late = progress.now.secs() > limit;
                if is_late { Err(progress.stopped("it is too slow")) } else { observer.simulating(progress) }
            };
            watch(Progress::default())?;
            let outcome =
                platform.simulate_with(&mut program, &mut library, seed, Recording::default(), &mut watch);
            timing.samples.push(if is_late { f64::INFINITY } else { outcome?.time.secs() });
            timing.used = library.used();
        }
        Ok(timing)
    }
}

/// The size for each rank, if `part` is a collective that takes such lists. All ranks share them.
fn counts(part: Part, size: CallSize) -> Option<Arc<Counts>> {
    let Part::Call(kind, amount) = part else { return None };
    let sizes = || (0..size.ranks).map(|rank| size.of(amount, rank)).collect();
    Some(Arc::new(match kind {
        Kind::Allgatherv | Kind::Gatherv | Kind::ReduceScatter => Counts::new(Vec::new(), sizes()),
        Kind::Alltoallv => Counts::new(sizes(), sizes()),
        Kind::Scatterv => Counts::new(sizes(), Vec::new()),
        _ => return None,
    }))
}

/// The program in which every rank runs the parts once, in order.
struct Sequence<'a> {
    node: &'a Node,
    /// Each with its [`counts`].
    parts: &'a [(Part, Option<Arc<Counts>>)],
    size: CallSize,
    /// The parts that each rank has begun.
    begun: Vec<u8>,
}

impl Program for Sequence<'_> {
    fn ranks(&self) -> u32 {
        self.size.ranks
    }

    fn next(&mut self, rank: Rank, _: &Status) -> Result<Op> {
        let Sequence { node, parts, size, .. } = *self;
        let Some((part, counts)) = parts.get(self.begun[rank.index()] as usize) else { return Ok(Op::End) };
        self.begun[rank.index()] += 1;
        let at_root = size.of(Amount::RootOnly, rank.0);
        Ok(match *part {
            Part::Copy(amount) => Op::Compute(node.copy_rate.time_for(size.of(amount, rank.0))),
            Part::RootCopy => Op::Compute(node.copy_rate.time_for(at_root)),
            Part::ReduceLocal => Op::Compute(node.reduce_rate.time_for(size.bytes - at_root)),
            Part::Call(kind, amount) => {
                let (bytes, has_counts) = match kind {
                    Kind::Allgatherv | Kind::Alltoallv | Kind::Barrier | Kind::ReduceScatter => (0, true),
                    _ => (size.of(amount, rank.0), rank.0 == 0),
                };
                let element = if amount == Amount::AllAsBytes { 1 } else { size.element };
                let counts = counts.clone().filter(|_| has_counts);
                let call = Collective { counts, ..Collective::world(kind, bytes, element) };
                Op::Collective { call, request: None }
            }
        })
    }
}
