//! The evidence of a stretch of iterations: whether they repeat, and how even their pace is.

use hopsim_sim::{Rank, Time};

/// The checkpoints of a window, those at both its ends included.
pub const CHECKPOINTS: usize = 5;
/// How many times a sum's wandering about its straight line, and a single rank's, must fit into the tolerance.
/// They leave room for iterations that are not independent, and for judging many windows.
const MARGIN_OF_SUMS: f64 = 6.0;
const MARGIN_OF_RANKS: f64 = 3.0;

/// One iteration, summed over the ranks that have ended it. Times are in picoseconds.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub ranks: u32,
    ends: u128,
    calls: u128,
    slowest_call: Time,
}

impl Totals {
    pub fn add(&mut self, end: Time, call: Time) {
        self.ranks += 1;
        self.ends += u128::from(end.0);
        self.calls += u128::from(call.0);
        self.slowest_call = self.slowest_call.max(call);
    }
}

/// Each rank's times when it had ended some number of iterations. They are zero for a rank that takes no part.
pub struct Checkpoint {
    pub iterations: u32,
    ends: Vec<Time>,
    /// The time in its calls until then. Empty unless calls are timed one by one.
    in_calls: Vec<Time>,
}

impl Checkpoint {
    pub fn new(iterations: u32, ranks: usize, has_calls: bool) -> Checkpoint {
        let in_calls = vec![Time::ZERO; if has_calls { ranks } else { 0 }];
        Checkpoint { iterations, ends: vec![Time::ZERO; ranks], in_calls }
    }

    pub fn note(&mut self, rank: Rank, end: Time, in_calls: Option<Time>) {
        self.ends[rank.index()] = end;
        if let Some(in_calls) = in_calls {
            self.in_calls[rank.index()] = in_calls;
        }
    }
}

/// The iterations between the first and the last of some checkpoints, which all ranks have passed.
pub struct Window<'a> {
    first: &'a Checkpoint,
    between: &'a [Checkpoint],
    last: &'a Checkpoint,
    /// The iteration before the window, and those in it.
    totals: &'a [Totals],
}

/// How far the running sum of `steps` strays to both sides of its straight line, as a share of the whole sum.
/// For steps that vary at random this is about the standard error of their mean, and a trend adds to it.
fn wandering(steps: impl ExactSizeIterator<Item = u128> + Clone) -> f64 {
    let sum = steps.clone().sum::<u128>() as f64;
    let (mean, mut off, mut least, mut most) = (sum / steps.len() as f64, 0.0, 0.0f64, 0.0f64);
    for step in steps {
        off += step as f64 - mean;
        (least, most) = (least.min(off), most.max(off));
    }
    (most - least) / sum.max(1.0)
}

impl<'a> Window<'a> {
    /// `totals` are those of all iterations from the first on.
    pub fn new(checkpoints: &'a [Checkpoint], totals: &'a [Totals]) -> Window<'a> {
        let [first, between @ .., last] = checkpoints else { unreachable!("a window has two ends") };
        Window {
            first,
            between,
            last,
            totals: &totals[first.iterations as usize - 1..last.iterations as usize],
        }
    }

    pub fn len(&self) -> u32 {
        self.last.iterations - self.first.iterations
    }

    /// For each iteration, summed over the ranks: how long it took, how long its calls did, and its slowest call.
    fn steps(&self) -> impl ExactSizeIterator<Item = [u128; 3]> + Clone {
        let step =
            |pair: &[Totals]| [pair[1].ends - pair[0].ends, pair[1].calls, pair[1].slowest_call.0.into()];
        self.totals.windows(2).map(step)
    }

    /// How long each rank that takes part needed for the window.
    fn times(&self) -> impl Iterator<Item = Time> {
        let ends = self.last.ends.iter().zip(&self.first.ends);
        ends.filter(|(last, _)| **last > Time::ZERO).map(|(&last, &first)| last - first)
    }

    /// The mean of those times.
    pub fn time(&self) -> Time {
        Time((self.steps().map(|[time, ..]| time).sum::<u128>() / u128::from(self.totals[0].ranks)) as u64)
    }

    /// How long each rank was in calls.
    pub fn in_calls(&self) -> Vec<Time> {
        self.last.in_calls.iter().zip(&self.first.in_calls).map(|(&last, &first)| last - first).collect()
    }

    /// The sum of the slowest rank's time in each call.
    pub fn slowest_calls(&self) -> Time {
        self.totals[1..].iter().map(|totals| totals.slowest_call).sum()
    }

    /// The fewest iterations after which all repeats to the picosecond, if the window holds that twice or more.
    pub fn period(&self) -> Option<u32> {
        let time = self.time();
        if self.times().any(|own| own != time) {
            return None;
        }
        let repeats = |period: u32| self.steps().zip(self.steps().skip(period as usize)).all(|(a, b)| a == b);
        (1..=self.len() / 2).find(|&period| self.len().is_multiple_of(period) && repeats(period))
    }

    /// The share by which a figure that is extrapolated from this window may be off.
    pub fn unsteadiness(&self) -> f64 {
        let of_sums = [0, 1, 2].map(|which| wandering(self.steps().map(move |step| step[which])));
        MARGIN_OF_SUMS * of_sums.into_iter().fold(0.0, f64::max)
            + MARGIN_OF_RANKS * self.drift().max(self.wandering_of_calls())
    }

    /// The largest share by which one rank's pace differs from the mean.
    fn drift(&self) -> f64 {
        let time = self.time().0;
        self.times().map(|own| own.0.abs_diff(time)).max().unwrap_or(0) as f64 / time.max(1) as f64
    }

    /// The furthest that one rank's time in calls strays from its straight line, as a share of the largest such time.
    fn wandering_of_calls(&self) -> f64 {
        let in_calls = self.in_calls();
        let off = |checkpoint: &Checkpoint| {
            let share = f64::from(checkpoint.iterations - self.first.iterations) / f64::from(self.len());
            let so_far =
                checkpoint.in_calls.iter().zip(&self.first.in_calls).map(|(&now, &first)| now - first);
            so_far.zip(&in_calls).map(|(so_far, all)| so_far.0.abs_diff(all.scaled(share).0)).max()
        };
        let largest = in_calls.iter().max().map_or(1, |time| time.0.max(1));
        self.between.iter().filter_map(off).max().unwrap_or(0) as f64 / largest as f64
    }
}
