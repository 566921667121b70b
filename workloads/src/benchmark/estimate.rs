//! How many messages a collective sends, which differs between its algorithms by up to the number of ranks.

use hopsim_sim::collective::{Algorithms, Collective, Group, Plan, Shape, Step};
use hopsim_sim::random::{below, mix};
use hopsim_sim::{Rank, Result};

/// The members whose steps are counted, and the most steps of each.
const SAMPLES: u32 = 8;
const MAX_STEPS: usize = 1 << 22;

/// Roughly the messages of a call by all ranks with root 0.
pub fn messages(call: &Collective, algorithms: &mut dyn Algorithms, shape: &Shape) -> Result<f64> {
    let ranks = shape.node_of.len() as u32;
    let members: Vec<_> = (0..ranks).map(Rank).collect();
    let Plan::Steps(plan) = algorithms.choose(call, Group { members: &members, shape })? else {
        return Ok(ranks.into());
    };
    // Each message has two ends.
    let share = |position| {
        let mut cursor = 0;
        let steps = std::iter::from_fn(|| {
            let mut step = Step::default();
            algorithms
                .step(plan, call, ranks, position, &mut cursor, &mut step)
                .then_some(step.sends.len() + step.recvs.len())
        });
        steps.take(MAX_STEPS).sum::<usize>() as f64 / 2.0
    };
    // The root may deal with everyone, so it cannot stand for the others.
    let samples = SAMPLES.min(ranks - 1);
    let others: f64 = (0..samples).map(|sample| share(1 + below(mix(0, sample.into()), ranks - 1))).sum();
    Ok(share(0) + others * f64::from(ranks - 1) / f64::from(samples.max(1)))
}
