//! The weights of flows that put only a part of their bytes on some links.
//!
//! Most runs have no such flow, so the weights are stored apart, and only from the first one on. From
//! then on no flows are bundled.

use super::Solver;
use crate::slots::{NONE, grow_to};

#[derive(Default)]
pub struct Weights {
    /// By flow, in the order of its route.
    pub of_flow: Vec<Vec<f32>>,
    /// By link.
    pub on_link: Vec<LinkWeights>,
}

#[derive(Default)]
pub struct LinkWeights {
    /// In the order of the link's flows.
    pub each: Vec<f32>,
    pub sum: f64,
}

impl Weights {
    pub fn attach(&mut self, at: u32, id: u32, hop: usize) {
        let (link, weight) = (grow_to(&mut self.on_link, at as usize), self.of_flow[id as usize][hop]);
        link.each.push(weight);
        link.sum += f64::from(weight);
    }

    pub fn detach(&mut self, at: u32, position: usize) {
        let link = &mut self.on_link[at as usize];
        let weight = link.each.swap_remove(position);
        link.sum = if link.each.is_empty() { 0.0 } else { link.sum - f64::from(weight) };
    }
}

impl Solver<'_> {
    /// Keeps the `weights` of a new flow, and returns the rate that its links allow it when it is alone. Its `route`
    /// has [`NONE`] for each unlimited link.
    #[inline(never)]
    pub(super) fn set_weights(&mut self, id: u32, route: &[u32], weights: &[f32]) -> f64 {
        let mut all = self.weights.take().unwrap_or_else(|| self.first_weights());
        let (kept, mut rate) = (grow_to(&mut all.of_flow, id as usize), f64::INFINITY);
        kept.clear();
        for (hop, &at) in route.iter().enumerate().filter(|&(_, &at)| at != NONE) {
            let weight = weights.get(hop).copied().unwrap_or(1.0);
            kept.push(weight);
            rate = rate.min(self.links[at as usize].capacity / f64::from(weight));
        }
        self.weights = Some(all);
        rate
    }

    /// The flows that were there before any had weights have a weight of 1 on each link.
    #[cold]
    fn first_weights(&mut self) -> Weights {
        for id in 0..self.flows.len() as u32 {
            if self.flows[id as usize].bundled {
                self.unbundle(id);
            }
        }
        let ones = |flows: usize| LinkWeights { each: vec![1.0; flows], sum: flows as f64 };
        Weights {
            of_flow: self.flows.iter().map(|flow| vec![1.0; flow.route.len()]).collect(),
            on_link: self.links.iter().map(|link| ones(link.unbundled.len())).collect(),
        }
    }

    /// The weight of a flow on one hop of its route.
    #[inline]
    pub(super) fn weight_of(&self, id: u32, hop: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights.of_flow[id as usize][hop].into())
    }

    /// The weight of the flow at `position` among a link's unbundled flows.
    #[inline]
    pub(super) fn weight_at(&self, at: u32, position: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights.on_link[at as usize].each[position].into())
    }

    /// The sum of the weights on a link.
    #[inline]
    pub(super) fn weight_on(&self, at: u32) -> f64 {
        self.weights
            .as_ref()
            .map_or_else(|| self.flows_on(at).into(), |weights| weights.on_link[at as usize].sum)
    }
}
