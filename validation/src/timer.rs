//! Times a collective or a mock-up on a simulated machine. All ranks start together, and the slowest counts.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use hopsim_scenario::{Platform, Recording, seeds};
use hopsim_sim::collective::{Algorithms, Collective, Counts, Group, Kind, Plan, Step};
use hopsim_sim::program::{Op, Program, Status};
use hopsim_sim::spec::Node;
use hopsim_sim::{Progress, Rank, Result, Time};
use hopsim_workloads::benchmark::estimate;
use hopsim_workloads::collectives::{Library, UsedAlgorithm};
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3Default;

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
    /// Times each of the `sequences` of parts, for a collective of so many bytes per rank or block, on all cores.
    /// Those that differ only in copies at their ends share one simulation.
    pub fn time_all(&self, sequences: &[(&[Part], u64)]) -> Result<Vec<Timing>> {
        let split = Vec::from_iter(sequences.iter().map(|&(parts, bytes)| self.without_copies(parts, bytes)));
        let distinct = BTreeSet::from_iter(split.iter().map(|&(sequence, _)| sequence));
        let time = |&(parts, bytes): &(&[Part], u64)| {
            let timing = self.time_with(self.library, f64::INFINITY, parts, bytes)?;
            (self.advance)(1.0 / distinct.len() as f64).map(|()| timing)
        };
        let timings = Vec::from_iter(&distinct)
            .into_par_iter()
            .with_max_len(1)
            .map(time)
            .collect::<Result<Vec<_>>>()?;
        let timings = BTreeMap::from_iter(distinct.iter().zip(timings));
        let with_copies = |(sequence, copies): &(_, Time)| {
            let mut timing: Timing = timings[sequence].clone();
            timing.samples.iter_mut().for_each(|secs| *secs = (Time::from_secs(*secs) + *copies).secs());
            timing
        };
        Ok(split.iter().map(with_copies).collect())
    }

    /// The sequence without the copies at its ends, and their time. Without noise they delay all ranks alike.
    fn without_copies<'p>(&self, mut parts: &'p [Part], bytes: u64) -> ((&'p [Part], u64), Time) {
        let (host, size, mut copies) = (self.platform.host(), self.size(bytes), Time::ZERO);
        while let [Part::Copy(amount), rest @ ..] | [rest @ .., Part::Copy(amount)] = parts
            && !matches!(amount, Amount::Cyclic | Amount::RootOnly)
            && !host.noise.is_on()
        {
            (parts, copies) = (rest, copies + host.node.copy_rate.time_for(size.of(*amount, 0)));
        }
        ((parts, bytes), copies)
    }

    fn size(&self, bytes: u64) -> CallSize {
        CallSize::new(bytes, self.element, self.platform.ranks())
    }

    /// The root's call of `kind` with `bytes` per rank or block.
    fn call(&self, kind: Kind, bytes: u64) -> Collective {
        let size = self.size(bytes);
        call(kind, Amount::Same, &counts(Part::Call(kind, Amount::Same), size), size, Rank(0))
    }

    /// The plan that `library` has for that call.
    fn plan(&self, library: &mut Library, call: &Collective) -> Result<Plan> {
        let members = Vec::from_iter((0..self.platform.ranks()).map(Rank));
        library.choose(call, Group { members: &members, shape: self.platform.shape() })
    }

    /// Without simulating: the algorithms that `library` runs for a call of `kind`, and roughly their messages.
    pub fn outline(&self, library: &Library, kind: Kind, bytes: u64) -> Result<(Vec<UsedAlgorithm>, f64)> {
        let mut library = library.fresh();
        let messages = estimate::messages(&self.call(kind, bytes), &mut library, self.platform.shape())?;
        Ok((library.used(), messages.in_all))
    }

    /// Whether `library` runs calls of all these `sizes` with the same algorithms and segments.
    pub fn has_one_plan(&self, library: &Library, kind: Kind, sizes: &[u64]) -> Result<bool> {
        let mut library = library.fresh();
        let plans = sizes.iter().map(|&bytes| self.plan(&mut library, &self.call(kind, bytes)));
        Ok(plans.collect::<Result<Vec<_>>>()?.windows(2).all(|pair| pair[0] == pair[1]))
    }

    /// A hash of all that the ranks at `positions` do in a call. Calls that agree in it for all ranks take the
    /// same time.
    pub fn digest(&self, library: &Library, kind: Kind, bytes: u64, positions: &[u32]) -> Result<u64> {
        let (call, ranks, mut library) = (self.call(kind, bytes), self.platform.ranks(), library.fresh());
        let (plan, mut hasher) = (self.plan(&mut library, &call)?, Xxh3Default::new());
        for &position in positions {
            // These decide the copies to and from a GPU, and the work of switches that run the call.
            (kind.reduces(), call.buffers(ranks, position), plan == Plan::Hardware).hash(&mut hasher);
            let Plan::Steps(plan) = plan else { continue };
            let (mut cursor, mut step) = (0, Step::default());
            while library.step(plan, &call, ranks, position, &mut cursor, &mut step) {
                step.hash(&mut hasher);
                step.recvs.clear();
                step.sends.clear();
                step = Step { recvs: step.recvs, sends: step.sends, ..Step::default() };
            }
        }
        Ok(hasher.finish())
    }

    /// Times `parts` one after the other with `library`. A run that passes `limit` seconds may be stopped, and
    /// then counts as taking an infinite time.
    pub fn time_with(&self, library: &Library, limit: f64, parts: &[Part], bytes: u64) -> Result<Timing> {
        let Timer { platform, observer, .. } = *self;
        let (size, node) = (self.size(bytes), &platform.host().node);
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

/// The arguments of `rank` in a call with these [`counts`].
fn call(kind: Kind, amount: Amount, counts: &Option<Arc<Counts>>, size: CallSize, rank: Rank) -> Collective {
    let (bytes, has_counts) = match kind {
        Kind::Allgatherv | Kind::Alltoallv | Kind::Barrier | Kind::ReduceScatter => (0, true),
        _ => (size.of(amount, rank.0), rank.0 == 0),
    };
    let element = if amount == Amount::AllAsBytes { 1 } else { size.element };
    Collective { counts: counts.clone().filter(|_| has_counts), ..Collective::world(kind, bytes, element) }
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
                Op::Collective { call: call(kind, amount, counts, size, rank), request: None }
            }
        })
    }
}
