//! Quantiles, outliers and the rank-sum test.

use statrs::distribution::{ContinuousCDF, Normal};
use statrs::statistics::{Data, OrderStatistics};

/// With fewer samples on a side, the rank-sum test could never be significant.
pub(crate) const FEWEST_SAMPLES: usize = 3;

/// The value below which the share `part` of `values` lies, interpolated linearly; NaN if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, part: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let position = part * values.len().saturating_sub(1) as f64;
    match (values.get(position.floor() as usize), values.get(position.ceil() as usize)) {
        // They may be infinite.
        (Some(low), Some(high)) if low == high => *low,
        (Some(low), Some(high)) => low + (high - low) * position.fract(),
        _ => f64::NAN,
    }
}

/// The median; NaN if there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The median of the samples within 1.5 interquartile ranges of the quartiles, as PGMPI takes it.
pub fn median_without_outliers(samples: &[f64]) -> f64 {
    let mut data = Data::new(samples.to_vec());
    let (low, high, reach) = (data.lower_quartile(), data.upper_quartile(), 1.5 * data.interquartile_range());
    median(samples.iter().copied().filter(|sample| (low - reach..=high + reach).contains(sample)))
}

/// The p-value of the one-sided Wilcoxon rank-sum test that `left` tends to be larger than `right`: the
/// normal approximation, corrected for ties and continuity.
pub fn rank_sum(left: &[f64], right: &[f64]) -> f64 {
    let mut all: Vec<_> = left.iter().map(|x| (*x, true)).chain(right.iter().map(|x| (*x, false))).collect();
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut below, mut left_ranks, mut ties) = (0.0, 0.0, 0.0);
    for tied in all.chunk_by(|a, b| a.0 == b.0) {
        let count = tied.len() as f64;
        left_ranks +=
            (below + (count + 1.0) / 2.0) * tied.iter().filter(|(_, is_left)| *is_left).count() as f64;
        ties += count.powi(3) - count;
        below += count;
    }
    let (m, n, total) = (left.len() as f64, right.len() as f64, below);
    let variance = m * n / 12.0 * (total + 1.0 - ties / (total * (total - 1.0)));
    let excess = left_ranks - m * (total + 1.0) / 2.0 - 0.5;
    if variance > 0.0 { Normal::standard().sf(excess / variance.sqrt()) } else { 1.0 }
}
