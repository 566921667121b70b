//! The figures and channel loads of a torus or mesh, from its symmetry.

use hopsim_sim::NodeId;
use itertools::Itertools;

use super::routing::{GridRouter, Kind};
use super::{Axis, Grid, Torus};
use crate::Ties;
use crate::analysis::{ChannelLoads, ClosedForm, Flow, LoadAnalysis};

impl Grid {
    pub(super) fn closed_form(&self) -> ClosedForm {
        let hops = |axis: &Axis| {
            let k = f64::from(axis.size);
            match axis.ring {
                false => (axis.size - 1, (k * k - 1.0) / (3.0 * k)),
                true if self.one_way => (axis.size - 1, (k - 1.0) / 2.0),
                true => (axis.size / 2, (k * k / 4.0).floor() / k),
            }
        };
        // A cut across an even axis is a bisection, and none is smaller if no axis has a thinner cut.
        let cut =
            |axis: &Axis| self.switches.len() as u64 / u64::from(axis.size) * (1 + u64::from(axis.ring));
        let thinnest = self.axes.iter().min_by_key(|axis| (cut(axis), axis.size % 2));
        ClosedForm {
            hops: Some(self.axes.iter().map(hops).fold((0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1))),
            bisection: thinnest.filter(|axis| axis.size % 2 == 0).map(cut),
        }
    }

    /// The orbit of each channel between switches, which it shares with the channels that a symmetry maps it
    /// onto. It is made of the channel's port and of what `keep` retains of its switch's position.
    fn orbits(&self, keep: impl Fn(&Axis, u32) -> u32) -> Vec<u64> {
        let mut orbits = Vec::new();
        for switch in &self.switches {
            let ports = (0..2 * self.axes.len()).filter(|port| switch.ports >> port & 1 == 1);
            let orbit =
                |port: usize| (port as u64) << 32 | u64::from(keep(&self.axes[port / 2], switch.position));
            orbits.extend(ports.map(orbit));
        }
        orbits
    }
}

impl GridRouter {
    /// Whether the direction at a half-way tie depends on the source's coordinates on the other axes.
    pub(super) fn has_fixed_ties(&self) -> bool {
        self.ties == Ties::Fixed && self.grid.has_ties()
    }

    /// Whether symmetry gives the loads. Under fixed ties, Valiant's two legs are not routed alike.
    pub(super) fn has_shortcuts(&self) -> bool {
        !(self.kind == Kind::Valiant && self.has_fixed_ties())
    }

    /// The smallest translation along an axis that maps routes onto routes.
    fn period(&self, axis: &Axis) -> u32 {
        match axis.ring {
            true if matches!(self.ties, Ties::Parity | Ties::Fixed) && axis.size.is_multiple_of(2) => 2,
            true => 1,
            false => axis.size,
        }
    }

    pub(super) fn uniform_by_symmetry(&self, analysis: &LoadAnalysis) -> ChannelLoads {
        let axes = &self.grid.axes;
        let within_period = |axis: &Axis, position| (axis.of(position) % self.period(axis)) << axis.shift;
        if self.kind == Kind::Valiant {
            let leg = self.leg();
            let one_leg = leg.uniform_by_symmetry(&LoadAnalysis { router: &leg, ..*analysis })?;
            return Ok(one_leg.iter().map(|load| 2.0 * load).collect());
        }
        if self.kind.is_adaptive() || self.kind == Kind::DirectionOrder || self.has_fixed_ties() {
            let reduced = |position| axes.iter().map(|axis| within_period(axis, position)).sum::<u32>();
            let distinct = self.grid.switches.iter().positions(|at| reduced(at.position) == at.position);
            let share = 1.0 / axes.iter().map(|axis| f64::from(self.period(axis))).product::<f64>();
            let destinations: Vec<_> = distinct.map(|node| (NodeId(node as u32), share)).collect();
            let orbits = self.grid.orbits(|_, at| reduced(at));
            return Ok(analysis.averaged(analysis.towards(&destinations)?, &orbits));
        }
        // Axes that are routed in a fixed order do not affect one another. So it is enough to follow the
        // routes to a diagonal of destinations, weighted so that each coordinate of each axis has its share.
        let fractions = |period: u32| (0..=period).map(move |step| f64::from(step) / f64::from(period));
        let marks = axes.iter().flat_map(|axis| fractions(self.period(axis))).sorted_by(f64::total_cmp);
        let node =
            |mark: f64| axes.iter().map(|a| (mark * f64::from(self.period(a))) as u32 * a.stride).sum();
        let share = |(low, high): (f64, f64)| (NodeId(node(low.midpoint(high))), high - low);
        let diagonal = marks.dedup().tuple_windows().map(share).collect_vec();
        Ok(analysis.averaged(analysis.towards(&diagonal)?, &self.grid.orbits(within_period)))
    }

    /// The loads of a pattern in which every node sends one flow of the same rate, if the routing is
    /// Valiant's or every flow has the same offset round the rings. Otherwise `None`.
    pub(super) fn flows_by_symmetry(&self, analysis: &LoadAnalysis, flows: &[Flow]) -> Option<ChannelLoads> {
        let (switches, first) = (&self.grid.switches, *flows.first()?);
        let in_order = (0..).zip(flows).all(|(node, flow)| flow.from.0 == node && flow.rate == first.rate);
        if flows.len() != switches.len() || !in_order {
            return None;
        }
        if self.kind == Kind::Valiant {
            return Some(self.valiant_loads(analysis, flows));
        }
        let offset = |axis: &Axis, flow: &Flow| {
            let [from, to] = [flow.from, flow.to].map(|node| axis.of(switches[node.index()].position));
            axis.span(from, to, false)
        };
        let shifts =
            |axis| self.period(axis) == 1 && flows.iter().all(|f| offset(axis, f) == offset(axis, &first));
        self.grid.axes.iter().all(shifts).then(|| {
            let one = analysis.flows(&[Flow { rate: first.rate * switches.len() as f64, ..first }])?;
            Ok(analysis.averaged(one, &self.grid.orbits(|_, _| 0)))
        })
    }

    /// Valiant's first legs are uniform traffic. So are the second legs, up to the least rate that any node
    /// receives; only the routes of what a node receives beyond that are followed.
    fn valiant_loads(&self, analysis: &LoadAnalysis, flows: &[Flow]) -> ChannelLoads {
        let leg = self.leg();
        let analysis = LoadAnalysis { router: &leg, ..*analysis };
        let mut received = vec![0.0; flows.len()];
        flows.iter().for_each(|flow| received[flow.to.index()] += flow.rate);
        let least = received.iter().copied().fold(f64::INFINITY, f64::min);
        let more = (0..).zip(received).filter(|(_, rate)| *rate > least);
        let excess: Vec<_> =
            more.map(|(node, rate)| (NodeId(node), (rate - least) / flows.len() as f64)).collect();
        let parts = leg.uniform_by_symmetry(&analysis)?.into_iter().zip(analysis.towards(&excess)?);
        Ok(parts.map(|(uniform, excess)| (flows[0].rate + least) * uniform + excess).collect())
    }
}

impl Torus {
    /// A smaller torus with the same kinds of turn. A ring of 5 or 6 already has routes that
    /// overlap all the way round.
    pub(crate) fn smaller(&self) -> Option<Torus> {
        let mut dims: Vec<_> = self.dims.iter().map(|&size| size.min(6 - size % 2)).collect();
        if dims == self.dims {
            let axes: Vec<_> = (0..dims.len()).filter(|&d| dims[d] > 1).collect();
            let least =
                axes.iter().min_by_key(|&&d| (self.wrap.get(d) != Some(&false) && dims[d] > 2, dims[d]));
            dims[*least.filter(|_| axes.len() > 2)?] = 1;
        }
        Some(Torus { dims, ..self.clone() })
    }
}
