//! Finds the fastest of Open MPI's algorithms for each collective and size, and makes rules of them.
//!
//! It tries what a rules file for Open MPI 4.1 can name. Some algorithms call other collectives, so
//! those are tuned first and their rules apply to the rest.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hopsim_sim::collective::Kind;
use hopsim_sim::{Error, Result, Size};
use hopsim_workloads::collectives::rules::{Rule, Rules, rule_size};
use hopsim_workloads::collectives::{Algorithm, Library, Options, UsedAlgorithm};
use rayon::prelude::*;
use serde::Serialize;

use crate::guidelines::catalogue::{Amount, Part};
use crate::guidelines::{DEFAULT_SIZES, Stopwatch, Timing, ratio};

/// Segments are powers of two from this size, and a message has at most so many.
const SMALLEST_SEGMENT: u64 = 1024;
const MOST_SEGMENTS: u64 = 256;
const CHAINS: [u32; 3] = [2, 4, 8];

/// The winner for one collective, size and rank count.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Tuned {
    /// The collective.
    pub collective: Kind,
    /// The number of ranks.
    pub ranks: u32,
    /// Bytes per rank or block.
    pub bytes: u64,
    /// The algorithm that the rules name.
    pub algorithm: Algorithm,
    /// Its segment size; 0 for none.
    pub segment: u64,
    /// Its number of chains; 0 if it has none.
    pub fanout: u32,
    /// Its time.
    pub time_s: f64,
    /// What the machine runs without the rules.
    pub default_algorithm: String,
    /// Its time.
    pub default_time_s: f64,
    /// The default's time over the winner's.
    pub gain: f64,
}

impl Tuned {
    /// The algorithm with its settings, in words.
    pub fn choice(&self) -> String {
        let chains = (self.fanout > 0).then(|| format!("{} chains", self.fanout));
        let segments = (self.segment > 0).then(|| format!("{} segments", Size(self.segment)));
        [self.algorithm.name().to_owned()]
            .into_iter()
            .chain(chains)
            .chain(segments)
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// The sizes of the guidelines, and the powers of two that they leave out.
pub fn default_sizes() -> BTreeSet<u64> {
    DEFAULT_SIZES.into_iter().chain((16..20).map(|power| 1 << power)).collect()
}

/// The collectives that a rules file has a say in.
pub fn tunable_collectives() -> BTreeSet<Kind> {
    Kind::ALL
        .into_iter()
        .map(|(kind, _)| kind)
        .filter(|kind| !Algorithm::numbered(*kind).is_empty())
        .collect()
}

/// Tunes `collectives` at `sizes` for the stopwatch's rank count, adds the winners to `rules`, and
/// compares them with the choices of the machine's `library`, which afterwards knows what made those.
pub fn tune(
    stopwatch: &Stopwatch,
    library: &Library,
    collectives: &BTreeSet<Kind>,
    sizes: &BTreeSet<u64>,
    rules: &mut Rules,
) -> Result<Vec<Tuned>> {
    if sizes.contains(&0) {
        return Err(Error::input(
            "a collective of 0 bytes sends nothing and cannot be tuned; give sizes from 1",
        ));
    }
    let is_called_by_others =
        |kind: &Kind| matches!(kind, Kind::Bcast | Kind::Gather | Kind::Reduce | Kind::Scatter);
    let (first, later): (Vec<Kind>, Vec<Kind>) = collectives.iter().copied().partition(is_called_by_others);
    let mut tuned = Vec::new();
    for kind in first.into_iter().chain(later) {
        let sizes: Vec<u64> = if kind == Kind::Barrier { vec![0] } else { sizes.iter().copied().collect() };
        let share = 1.0 / (collectives.len() * sizes.len()) as f64;
        let trials = Trials { stopwatch, library, rules, kind };
        // The long ones first, so that the threads end together.
        let races = sizes.iter().rev().par_bridge().map(|&bytes| {
            let race = trials.race(bytes);
            (stopwatch.advance)(share);
            race
        });
        let mut races = races.collect::<Result<Vec<_>>>()?;
        races.sort_by_key(|race| race.bytes);
        let winners = decide(kind, stopwatch.ranks(), &races, &mut tuned);
        rules.0.entry(kind).or_default().insert(stopwatch.ranks(), winners);
    }
    tuned.sort_by_key(|tuned| tuned.collective);
    Ok(tuned)
}

/// Every candidate's time at one size; infinite if it fell back or was given up.
struct Race {
    bytes: u64,
    default: Timing,
    times: Vec<(Rule, f64)>,
}

impl Race {
    fn time_of(&self, rule: &Rule) -> f64 {
        self.times.iter().find(|(candidate, _)| candidate == rule).map_or(f64::INFINITY, |(_, time)| *time)
    }
}

struct Trials<'a> {
    stopwatch: &'a Stopwatch<'a>,
    /// The machine's. Candidates run with their rules laid over it, as the file will be.
    library: &'a Library,
    /// The winners so far.
    rules: &'a Rules,
    kind: Kind,
}

impl Trials<'_> {
    /// Candidates with few messages run first, and the others are given up once they have lost.
    fn race(&self, bytes: u64) -> Result<Race> {
        let call = [Part::Call(self.kind, Amount::Same)];
        let default = self.stopwatch.time(&call, bytes, self.library)?;
        let options = &self.stopwatch.platform.machine.collectives;
        let has_fixed_rules =
            *options == Options { open_mpi_version: options.open_mpi_version, ..Options::default() };
        let has_run = |rule: &Rule| {
            let is_same =
                |used: &UsedAlgorithm| Some(used.algorithm) == rule.algorithm && used.parts.is_empty();
            has_fixed_rules && (rule.segment, rule.fanout) == (0, 0) && default.used.iter().any(is_same)
        };
        let candidates = candidates(self.kind, self.stopwatch.ranks(), bytes).into_iter();
        let mut times: Vec<_> = candidates.map(|rule| (rule, f64::INFINITY)).collect();
        let mut queue: Vec<_> = times.iter_mut().rev().collect();
        queue.sort_by_key(|(rule, _)| (!has_run(rule), rule.segment > 0, Reverse(rule.segment)));
        let mut limit = f64::INFINITY;
        for (rule, time) in queue {
            if has_run(rule) {
                *time = default.seconds();
            } else {
                let mut rules = self.rules.clone();
                rules.0.insert(self.kind, [(0, vec![*rule])].into());
                let library = self.library.fresh().with_rules(rules)?;
                let timing = self.stopwatch.time_within(limit, &call, bytes, &library)?;
                // What a candidate falls back to is a candidate itself.
                if timing.used.iter().all(|used| used.fell_back_from.is_none()) {
                    *time = timing.seconds();
                }
            }
            if !has_one_rule(self.kind) {
                limit = limit.min(*time);
            }
        }
        Ok(Race { bytes, default, times })
    }
}

/// Whether rules cannot tell the sizes of `kind` apart, so that the best geometric mean wins them all.
fn has_one_rule(kind: Kind) -> bool {
    matches!(kind, Kind::Alltoallv | Kind::Exscan | Kind::Scan)
}

/// The distinct ways to run a call of `bytes`, each unsegmented first.
fn candidates(kind: Kind, ranks: u32, bytes: u64) -> Vec<Rule> {
    use Algorithm::*;
    let mut candidates = Vec::new();
    for algorithm in Algorithm::numbered(kind) {
        let segmented_bytes = match (kind, algorithm) {
            // Open MPI 4.1 lacks sparbit, fails on more than two processes, and takes no window from a file.
            (_, Sparbit | TwoProcess | WindowedLinear) => continue,
            (_, SegmentedRing) => bytes / u64::from(ranks),
            (_, Linear | ScatterAllgather | ScatterRing | Rabenseifner) => 0,
            (Kind::Bcast | Kind::Reduce, _) | (_, SynchronisedLinear) => bytes,
            _ => 0,
        };
        let smallest = SMALLEST_SEGMENT.max(segmented_bytes.div_ceil(MOST_SEGMENTS));
        let segments =
            (0..60).rev().map(|power| 1 << power).filter(|size| (smallest..segmented_bytes).contains(size));
        let fanouts = if algorithm == Chain { &CHAINS[..] } else { &[0] };
        for segment in (algorithm != SegmentedRing).then_some(0).into_iter().chain(segments) {
            let rule = |&fanout| Rule { algorithm: Some(algorithm), fanout, segment, ..Rule::default() };
            candidates.extend(fanouts.iter().map(rule));
        }
    }
    candidates
}

/// Picks each race's winner, notes it in `tuned`, and returns the rules. A rule starts at the size that
/// it won at, since below that its algorithm might fall back.
fn decide(kind: Kind, ranks: u32, races: &[Race], tuned: &mut Vec<Tuned>) -> Vec<Rule> {
    let mut rules: Vec<Rule> = Vec::new();
    for race in races {
        let judges = if has_one_rule(kind) { races } else { std::slice::from_ref(race) };
        let cost = |rule: &Rule| judges.iter().map(|race| ratio(race.time_of(rule), 1.0).ln()).sum::<f64>();
        // A tie keeps the rule in force.
        let in_force = rules.last().map(|rule| Rule { from: 0, ..*rule });
        let entrants = in_force.into_iter().chain(race.times.iter().map(|(rule, _)| *rule));
        let Some(winner) = entrants.min_by(|a, b| cost(a).total_cmp(&cost(b))) else { continue };
        if in_force != Some(winner) {
            let is_first = rules.is_empty();
            let covers_all_below = is_first && (race.bytes <= 1 || has_one_rule(kind));
            // What is smaller than every size tried stays with the machine's own choice.
            rules.extend((is_first && !covers_all_below).then(Rule::default));
            let from = if covers_all_below { 0 } else { rule_size(kind, ranks, race.bytes, 1) };
            rules.push(Rule { from, ..winner });
        }
        let (time_s, default_time_s) = (race.time_of(&winner), race.default.seconds());
        tuned.extend(winner.algorithm.map(|algorithm| Tuned {
            collective: kind,
            ranks,
            bytes: race.bytes,
            algorithm,
            segment: winner.segment,
            fanout: winner.fanout,
            time_s,
            default_algorithm: race.default.used.iter().map(ToString::to_string).collect(),
            default_time_s,
            gain: ratio(default_time_s, time_s),
        }));
    }
    rules
}
