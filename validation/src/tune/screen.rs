//! Ruling out a candidate with very many messages by its times at two smaller sizes.
//!
//! An algorithm that calls a segmented broadcast or reduction on the blocks of all ranks can send a thousand
//! times the messages of its rivals, and still be only a little slower. Its time grows in a straight line with
//! the number of segments.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use hopsim_sim::Result;
use hopsim_sim::collective::Kind;
use hopsim_workloads::collectives::rules::Rule;

use super::race::Entry;
use crate::guidelines::catalogue::{Amount, Part};
use crate::timer::Timer;

/// The smaller probe sends at least this many messages, and this many for each pair of ranks. Its pipelines
/// have then filled.
const PROBE_MESSAGES: f64 = 50_000.0;
const PROBE_MESSAGES_PER_PAIR: f64 = 3.0;
/// The straight line must be this many times the best time, since short pipelines can be a little steeper.
const MARGIN: f64 = 1.2;

/// A candidate and a size.
type Probe = (Kind, Option<Rule>, u64);

/// The probes on one platform. All sizes share them.
pub(super) struct Screen<'a> {
    timer: &'a Timer<'a>,
    seconds: Mutex<BTreeMap<Probe, Arc<OnceLock<Result<f64>>>>>,
    /// Set once any candidate has been ruled out.
    has_ruled_out: &'a AtomicBool,
}

impl<'a> Screen<'a> {
    pub fn new(timer: &'a Timer, has_ruled_out: &'a AtomicBool) -> Screen<'a> {
        Screen { timer, seconds: Mutex::default(), has_ruled_out }
    }

    /// Whether `entry`, which sends so many `messages` at `bytes`, will clearly take longer than `best` seconds.
    pub fn rules_out(&self, entry: &Entry, bytes: u64, messages: f64, best: f64) -> Result<bool> {
        let Timer { platform, .. } = self.timer;
        let enough = PROBE_MESSAGES.max(PROBE_MESSAGES_PER_PAIR * f64::from(platform.ranks()).powi(2));
        if messages < 4.0 * enough
            || best.is_infinite()
            || platform.extrapolation_policy(platform.host()).is_none()
        {
            return Ok(false);
        }
        // Sizes that are powers of two serve many larger ones.
        let mut sizes = (0..bytes.ilog2().saturating_sub(1)).map(|power| 1 << power);
        let small = loop {
            let Some(small) = sizes.next() else { return Ok(false) };
            if self.timer.has_one_plan(&entry.library, entry.kind, &[small, 2 * small, bytes])?
                && self.timer.outline(&entry.library, entry.kind, small)?.1 >= enough
            {
                break small;
            }
        };
        let (first, second) = (self.probe(entry, small)?, self.probe(entry, 2 * small)?);
        let expected = second + (second - first) * (bytes - 2 * small) as f64 / small as f64;
        let is_out = expected > MARGIN * best;
        self.has_ruled_out.fetch_or(is_out, Ordering::Relaxed);
        Ok(is_out)
    }

    fn probe(&self, &Entry { kind, rule, ref library }: &Entry, bytes: u64) -> Result<f64> {
        let mut known = self.seconds.lock().unwrap_or_else(PoisonError::into_inner);
        let seconds = known.entry((kind, rule, bytes)).or_default().clone();
        drop(known);
        let simulate =
            || self.timer.time_with(library, f64::INFINITY, &[Part::Call(kind, Amount::Same)], bytes);
        seconds.get_or_init(|| simulate().map(|timing| timing.seconds())).clone()
    }
}
