//! Timing the candidates for one size with as little simulation as will show the fastest.
//!
//! Candidates with few messages run first, and the others are stopped once they pass the best time. One that
//! takes the same steps as an earlier one gets that one's time.

use hopsim_sim::Result;
use hopsim_sim::collective::Kind;
use hopsim_workloads::collectives::Library;
use hopsim_workloads::collectives::rules::{Rule, Rules};

use super::screen::Screen;
use super::{CandidateTimes, candidates, has_one_rule};
use crate::guidelines::catalogue::{Amount, Part};
use crate::timer::{Timer, Timing};

/// One way to run a call.
pub(super) struct Entry {
    pub kind: Kind,
    /// `None` for the machine's own choice.
    pub rule: Option<Rule>,
    pub library: Library,
}

/// An entry that has been simulated.
struct Finished {
    entry: Entry,
    /// A digest of the steps of a few ranks, which tells most entries apart at little cost.
    sample: u64,
    /// The seconds after which it was stopped, or would have been.
    limit: f64,
    samples: Vec<f64>,
}

/// The candidates of one or more collectives at one size.
pub(super) struct Race<'a> {
    timer: &'a Timer<'a>,
    screen: &'a Screen<'a>,
    /// The rules that have been found so far.
    rules: &'a Rules,
    bytes: u64,
    finished: Vec<Finished>,
}

impl<'a> Race<'a> {
    pub fn new(timer: &'a Timer, screen: &'a Screen, rules: &'a Rules, bytes: u64) -> Race<'a> {
        Race { timer, screen, rules, bytes, finished: Vec::new() }
    }

    /// Times every candidate for `kind`. Each runs as a rule on top of those found so far and of the machine's
    /// own choices, as it would from the file.
    pub fn run(&mut self, kind: Kind) -> Result<CandidateTimes> {
        let Race { timer, bytes, .. } = *self;
        let default = self.time(Entry { kind, rule: None, library: timer.library.fresh() }, f64::INFINITY)?;
        let candidates = candidates(kind, timer.platform.ranks(), bytes).into_iter();
        let mut times: Vec<_> = candidates.map(|rule| (rule, f64::INFINITY)).collect();
        let mut queue = Vec::new();
        for (rule, time) in times.iter_mut().rev() {
            let mut rules = self.rules.clone();
            rules.0.insert(kind, [(0, vec![*rule])].into());
            let entry = Entry { kind, rule: Some(*rule), library: timer.library.fresh().with_rules(rules)? };
            let (used, messages) = timer.outline(&entry.library, kind, bytes)?;
            // The algorithm that a candidate falls back to is a candidate itself, and gets the credit.
            if used.iter().all(|used| used.fell_back_from.is_none()) {
                // The default's algorithm is likely to be fast, and has likely been simulated.
                queue.push((used != default.used || rule.segment > 0, messages, entry, time));
            }
        }
        // Messages are compared by their magnitude, since their number is an estimate.
        queue.sort_by_key(|&(is_new, messages, ..)| (is_new, (messages as u64).checked_ilog2()));
        let mut best = f64::INFINITY;
        for (_, messages, entry, time) in queue {
            if !self.screen.rules_out(&entry, bytes, messages, best)? {
                *time = self.time(entry, best)?.seconds();
            }
            if !has_one_rule(kind) {
                best = best.min(*time);
            }
        }
        Ok(CandidateTimes { bytes, default, times })
    }

    /// The time of `entry`, which may be given as infinite if it is over `limit` seconds.
    fn time(&mut self, entry: Entry, limit: f64) -> Result<Timing> {
        let Race { timer, bytes, .. } = *self;
        let ranks = timer.platform.ranks();
        let digest =
            |entry: &Entry, positions: &[u32]| timer.digest(&entry.library, entry.kind, bytes, positions);
        let (sample, all) = (digest(&entry, &[0, ranks / 3, ranks - 1])?, Vec::from_iter(0..ranks));
        for earlier in self.finished.iter().filter(|earlier| earlier.sample == sample) {
            let tells_enough = earlier.limit >= limit || earlier.samples.iter().all(|time| time.is_finite());
            if tells_enough && digest(&earlier.entry, &all)? == digest(&entry, &all)? {
                let (used, _) = timer.outline(&entry.library, entry.kind, bytes)?;
                return Ok(Timing { samples: earlier.samples.clone(), used, is_summed: false });
            }
        }
        let timing =
            timer.time_with(&entry.library, limit, &[Part::Call(entry.kind, Amount::Same)], bytes)?;
        self.finished.push(Finished { entry, sample, limit, samples: timing.samples.clone() });
        Ok(timing)
    }
}
