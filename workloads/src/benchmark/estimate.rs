//! Estimates how many messages a collective sends. Its algorithms differ in that by a factor of up to the
//! number of ranks.

use hopsim_sim::collective::{Algorithms, Collective, Group, Plan, Shape, Step};
use hopsim_sim::random::{below, mix};
use hopsim_sim::{Rank, Result};

/// How many members besides the root have their steps counted.
const SAMPLES: u32 = 8;
/// The most steps that are counted of each.
const MAX_STEPS: usize = 1 << 22;

/// Roughly how many messages all ranks send in a call with root 0.
pub fn messages(call: &Collective, algorithms: &mut dyn Algorithms, shape: &Shape) -> Result<f64> {
    let ranks = shape.node_of.len() as u32;
    let members: Vec<_> = (0..ranks).map(Rank).collect();
    let Plan::Steps(plan) = algorithms.choose(call, Group { members: &members, shape })? else {
        return Ok(ranks.into());
    };
    // Sends and receives are both counted, so each counts as half a message.
    let share = |position| {
        let mut cursor = 0;
        let steps = std::iter::from_fn(|| {
            let mut step = Step::default();
            let has_step = algorithms.step(plan, call, ranks, position, &mut cursor, &mut step);
            has_step.then_some(step.sends.len() + step.recvs.len())
        });
        steps.take(MAX_STEPS).sum::<usize>() as f64 / 2.0
    };
    // The root may exchange messages with every member, so it is counted apart from the sample.
    let samples = SAMPLES.min(ranks - 1);
    let others: f64 = (0..samples).map(|sample| share(1 + below(mix(0, sample.into()), ranks - 1))).sum();
    Ok(share(0) + others * f64::from(ranks - 1) / f64::from(samples.max(1)))
}
