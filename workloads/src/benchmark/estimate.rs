//! Estimates how many messages a collective sends. Its algorithms differ in that by a factor of up to the
//! number of ranks.

use hopsim_sim::collective::{Algorithms, Collective, Group, Plan, Shape, Step};
use hopsim_sim::random::{below, mix};
use hopsim_sim::{Rank, Result};

/// How many members besides the root have their steps counted.
const SAMPLES: u32 = 8;
/// The most steps that are counted of each.
const MAX_STEPS: usize = 1 << 22;

/// Roughly how many messages all ranks send in one call.
#[derive(Clone, Copy)]
pub struct Messages {
    /// From its start to its end.
    pub in_all: f64,
    /// If every rank is in its largest step.
    pub at_once: f64,
}

impl Messages {
    pub(super) fn all_at_once(messages: f64) -> Messages {
        Messages { in_all: messages, at_once: messages }
    }
}

/// Those of a call with root 0.
pub fn messages(call: &Collective, algorithms: &mut dyn Algorithms, shape: &Shape) -> Result<Messages> {
    let ranks = shape.node_of.len() as u32;
    let members: Vec<_> = (0..ranks).map(Rank).collect();
    let Plan::Steps(plan) = algorithms.choose(call, Group { members: &members, shape })? else {
        return Ok(Messages::all_at_once(ranks.into()));
    };
    // Sends and receives are both counted, so each counts as half a message.
    let share = |position| {
        let mut cursor = 0;
        let steps = std::iter::from_fn(|| {
            let mut step = Step::default();
            let has_step = algorithms.step(plan, call, ranks, position, &mut cursor, &mut step);
            has_step.then_some(step.sends.len() + step.recvs.len())
        });
        let add = |[sum, most]: [usize; 2], step| [sum + step, most.max(step)];
        steps.take(MAX_STEPS).fold([0; 2], add).map(|count| count as f64 / 2.0)
    };
    // The root may exchange messages with every member, so it is counted apart from the sample.
    let samples = SAMPLES.min(ranks - 1);
    let (root, weight) = (share(0), f64::from(ranks - 1) / f64::from(samples.max(1)));
    let others: Vec<_> =
        (0..samples).map(|sample| share(1 + below(mix(0, sample.into()), ranks - 1))).collect();
    let of_all = |which: usize| root[which] + others.iter().map(|other| other[which]).sum::<f64>() * weight;
    Ok(Messages { in_all: of_all(0), at_once: of_all(1) })
}
