//! Finds the fastest of Open MPI's algorithms for each collective and size, and makes rules of them.
//!
//! It tries what a rules file for Open MPI 4.1 can name. Some algorithms call other collectives, so
//! those are tuned first and their rules apply to the rest.

mod race;
mod screen;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicBool;

use hopsim_scenario::ScenarioBuilder;
use hopsim_sim::collective::Kind;
use hopsim_sim::{Error, Result, Size};
use hopsim_workloads::collectives::Algorithm;
use hopsim_workloads::collectives::rules::{Rule, Rules, rule_size};
use rayon::prelude::*;
use serde::Serialize;

use self::race::Race;
use self::screen::Screen;
use crate::Observer;
use crate::guidelines::DEFAULT_SIZES;
use crate::study::{Cases, Conditions, chosen_or};
use crate::timer::{Timing, ratio};

/// The segment sizes that are tried are the powers of two from this size on,
const SMALLEST_SEGMENT: u64 = 1024;
/// that cut a message into at most this many segments.
const MOST_SEGMENTS: u64 = 256;
/// The numbers of chains that are tried for the chain algorithm.
const CHAINS: [u32; 3] = [2, 4, 8];

/// The collectives of the first round are called by algorithms of the second. Those of one group have algorithms
/// in common, and are timed together.
const ROUNDS: [&[&[Kind]]; 2] = {
    use Kind::*;
    [
        &[&[Bcast], &[Reduce], &[Gather], &[Scatter]],
        &[
            &[Alltoallv, Alltoall],
            &[Allgather, Allgatherv],
            &[ReduceScatter, ReduceScatterBlock],
            &[Allreduce],
            &[Scan],
            &[Exscan],
            &[Barrier],
        ],
    ]
};

/// The fastest algorithm for one collective, size and rank count.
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
    /// The default's time over this one's.
    pub gain: f64,
}

impl Tuned {
    /// The algorithm with its settings, in words.
    pub fn choice(&self) -> String {
        let chains = (self.fanout > 0).then(|| format!("{} chains", self.fanout));
        let segments = (self.segment > 0).then(|| format!("{} segments", Size(self.segment)));
        let parts = [Some(self.algorithm.name().to_owned()), chains, segments];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }
}

/// The fastest algorithms on a machine.
#[derive(Clone, Debug, Serialize)]
pub struct Tuning {
    /// The machine.
    pub simulated: Conditions,
    /// The geometric mean of the gains.
    pub mean_gain: f64,
    /// One for each case, by rank count, collective and size.
    pub rows: Vec<Tuned>,
    /// The rules that choose those algorithms.
    #[serde(skip)]
    pub rules: Rules,
}

impl Tuning {
    /// The rules as a file for Open MPI or for `machine.collectives.rules`.
    pub fn rules_file(&self) -> String {
        let conditions = self.simulated.summary().replace(char::is_control, " ");
        format!("# Written by hopsim tune for {conditions}\n{}", self.rules)
    }
}

/// The geometric mean of the gains of `rows`; NaN if there are none.
pub fn mean_gain(rows: &[Tuned]) -> f64 {
    (rows.iter().map(|row| row.gain.ln()).sum::<f64>() / rows.len() as f64).exp()
}

/// Finds the fastest algorithm for each of the `cases` on the machine of `builder`, and compares it with the
/// machine's own choice.
///
/// ```
/// use hopsim_scenario::ScenarioBuilder;
/// use hopsim_sim::collective::Kind;
/// use hopsim_validation::{study::Cases, tune::tune};
///
/// let mut builder = ScenarioBuilder::default();
/// builder.assign("machine=generic-edr")?;
/// let cases = Cases { ranks: vec![8], collective: vec![Kind::Bcast], size: vec![8, 65_536], ..Cases::default() };
///
/// let tuning = tune(&builder, &cases, &())?;
/// assert!(tuning.rows.len() == 2 && tuning.mean_gain >= 1.0);
/// println!("{}", tuning.rules_file());
/// # Ok::<(), hopsim_scenario::Error>(())
/// ```
pub fn tune(builder: &ScenarioBuilder, cases: &Cases, observer: &dyn Observer) -> Result<Tuning> {
    let tunable = ROUNDS.into_iter().flatten().copied().flatten().copied();
    let collectives = cases.collectives(tunable.collect(), "collective with rules")?;
    // By default, the sizes of the guidelines and the powers of two that they leave out.
    let sizes = chosen_or(&cases.size, DEFAULT_SIZES.into_iter().chain((16..20).map(|power| 1 << power)));
    if sizes.contains(&0) {
        let problem = "a collective of 0 bytes sends nothing and cannot be tuned; give sizes from 1";
        return Err(Error::input(problem));
    }
    let (mut rules, has_ruled_out) = (Rules::default(), AtomicBool::new(false));
    let rounds = ROUNDS.map(|round| races(round, &collectives, &sizes));
    let count: usize = rounds.iter().map(Vec::len).sum();
    let (mut simulated, rows) = cases.run(builder, observer, |timer| {
        let (ranks, screen, mut tuned) =
            (timer.platform.ranks(), Screen::new(timer, &has_ruled_out), Vec::new());
        for races in &rounds {
            let times = races.iter().par_bridge().map(|(bytes, kinds)| {
                let mut race = Race::new(timer, &screen, &rules, *bytes);
                let times =
                    kinds.iter().map(|&kind| Ok((kind, race.run(kind)?))).collect::<Result<Vec<_>>>()?;
                (timer.advance)(1.0 / count as f64).map(|()| times)
            });
            let mut by_kind = BTreeMap::<_, Vec<_>>::new();
            for (kind, times) in times.collect::<Result<Vec<_>>>()?.into_iter().flatten() {
                by_kind.entry(kind).or_default().push(times);
            }
            for (kind, mut times) in by_kind {
                times.sort_by_key(|times| times.bytes);
                rules.0.entry(kind).or_default().insert(ranks, choose_rules(kind, ranks, &times, &mut tuned));
            }
        }
        tuned.sort_by_key(|tuned| tuned.collective);
        Ok(tuned)
    })?;
    if has_ruled_out.into_inner() {
        let remark = "some candidates with very many messages were ruled out by their times at smaller sizes";
        simulated.remarks.push(format!("{remark}; `rate_tolerance=0` simulates them"));
    }
    Ok(Tuning { simulated, mean_gain: mean_gain(&rows), rows, rules })
}

/// The sizes and groups of a `round` that were asked for. The largest come first, so that the cores finish together.
fn races(round: &[&[Kind]], collectives: &BTreeSet<Kind>, sizes: &BTreeSet<u64>) -> Vec<(u64, Vec<Kind>)> {
    let mut races = Vec::new();
    for group in round {
        let kinds = Vec::from_iter(group.iter().copied().filter(|kind| collectives.contains(kind)));
        match kinds[..] {
            [] => {}
            [Kind::Barrier] => races.push((0, kinds)),
            _ => races.extend(sizes.iter().map(|&bytes| (bytes, kinds.clone()))),
        }
    }
    races.sort_by_key(|(bytes, _)| Reverse(*bytes));
    races
}

/// The times of one collective at one size.
struct CandidateTimes {
    bytes: u64,
    /// With the machine's own choice.
    default: Timing,
    /// With each candidate; infinite if it fell back to another algorithm, or was stopped as too slow.
    times: Vec<(Rule, f64)>,
}

impl CandidateTimes {
    fn of(&self, rule: &Rule) -> f64 {
        self.times.iter().find(|(candidate, _)| candidate == rule).map_or(f64::INFINITY, |(_, time)| *time)
    }
}

/// Whether one rule must serve all sizes of `kind`. The candidate with the best geometric mean then gets it.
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

/// The rules for one collective and rank count, from its times at rising sizes. The fastest candidate at each
/// size is added to `tuned`. A rule starts at the first size at which it was the fastest, since below that its
/// algorithm might fall back to another.
fn choose_rules(kind: Kind, ranks: u32, sizes: &[CandidateTimes], tuned: &mut Vec<Tuned>) -> Vec<Rule> {
    let mut rules: Vec<Rule> = Vec::new();
    for size in sizes {
        let served = if has_one_rule(kind) { sizes } else { std::slice::from_ref(size) };
        let cost = |rule: &Rule| served.iter().map(|size| ratio(size.of(rule), 1.0).ln()).sum::<f64>();
        // A tie keeps the current rule.
        let current = rules.last().map(|rule| Rule { from: 0, ..*rule });
        let candidates = current.into_iter().chain(size.times.iter().map(|(rule, _)| *rule));
        let Some(fastest) = candidates.min_by(|a, b| cost(a).total_cmp(&cost(b))) else { continue };
        if current != Some(fastest) {
            let is_first = rules.is_empty();
            let covers_all_below = is_first && (size.bytes <= 1 || has_one_rule(kind));
            // Sizes below all that were tried keep the machine's own choice.
            rules.extend((is_first && !covers_all_below).then(Rule::default));
            let from = if covers_all_below { 0 } else { rule_size(kind, ranks, size.bytes, 1) };
            rules.push(Rule { from, ..fastest });
        }
        let (time_s, default_time_s) = (size.of(&fastest), size.default.seconds());
        tuned.extend(fastest.algorithm.map(|algorithm| Tuned {
            collective: kind,
            ranks,
            bytes: size.bytes,
            algorithm,
            segment: fastest.segment,
            fanout: fastest.fanout,
            time_s,
            default_algorithm: size.default.used.iter().map(ToString::to_string).collect(),
            default_time_s,
            gain: ratio(default_time_s, time_s),
        }));
    }
    rules
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::guidelines::catalogue::{Amount, Part};
    use crate::timer::Timer;

    #[test]
    fn the_rules_give_the_times_that_were_promised() {
        let machine = "machine: {topology: {star: {nodes: 16}}, link: {bandwidth: 1GB/s, latency: 500ns},
            mpi: {send_overhead: 300ns, receive_overhead: 300ns}, node: {reduce_rate: 4GB/s}}";
        let builder = ScenarioBuilder::parse(machine, "test.yaml".as_ref()).unwrap();
        let cases = Cases { ranks: vec![5, 8], size: vec![4, 64, 1000, 16_384, 131_072], ..Cases::default() };
        let Tuning { rows, rules, .. } = tune(&builder, &cases, &()).unwrap();
        assert_eq!(rows.len(), 2 * (13 * 5 + 1));
        let retime = |timer: &Timer| {
            let library = timer.library.fresh().with_rules(rules.clone())?;
            let own = rows.iter().filter(|row| row.ranks == timer.platform.ranks());
            own.map(|row| {
                timer.time_with(
                    &library,
                    f64::INFINITY,
                    &[Part::Call(row.collective, Amount::Same)],
                    row.bytes,
                )
            })
            .collect()
        };
        let (_, timings) = cases.run(&builder, &(), retime).unwrap();
        assert_eq!(timings.len(), rows.len());
        for (row, timing) in rows.iter().zip(timings) {
            assert_eq!((timing.seconds(), timing.used[0].algorithm), (row.time_s, row.algorithm), "{row:?}");
            assert!(row.gain >= 1.0 || has_one_rule(row.collective), "{row:?}");
        }
    }
}
