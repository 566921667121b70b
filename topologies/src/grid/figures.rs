//! The figures and channel loads of a torus or mesh, from its symmetry.

use hopsim_sim::NodeId;

use super::routing::{GridRouter, Kind};
use super::{Axis, Grid, Torus};
use crate::Ties;
use crate::analysis::{Carrier, Flow, Known, Loaded};

impl Grid {
    pub(super) fn known(&self) -> Known {
        let hops = |axis: &Axis| {
            let k = f64::from(axis.size);
            match axis.ring {
                false => (axis.size - 1, (k * k - 1.0) / (3.0 * k)),
                true if self.one_way => (axis.size - 1, (k - 1.0) / 2.0),
                true => (axis.size / 2, (k * k / 4.0).floor() / k),
            }
        };
        // A cut across an even axis is a bisection, and none is smaller if no axis has a thinner cut.
        let cut = |axis: &Axis| self.sites.len() as u64 / u64::from(axis.size) * (1 + u64::from(axis.ring));
        let thinnest = self.axes.iter().min_by_key(|axis| (cut(axis), axis.size % 2));
        Known {
            hops: Some(self.axes.iter().map(hops).fold((0, 0.0), |sum, one| (sum.0 + one.0, sum.1 + one.1))),
            bisection: thinnest.filter(|axis| axis.size % 2 == 0).map(cut),
        }
    }

    /// For each channel between switches, its port and its place as `keep` reduces it.
    fn orbits(&self, keep: impl Fn(&Axis, u32) -> u32) -> Vec<u64> {
        let mut orbits = Vec::new();
        for site in &self.sites {
            let ports = (0..2 * self.axes.len()).filter(|port| site.ports >> port & 1 == 1);
            orbits.extend(
                ports.map(|port| (port as u64) << 32 | u64::from(keep(&self.axes[port / 2], site.position))),
            );
        }
        orbits
    }
}

impl GridRouter {
    /// Whether a route's way on one axis depends on its source's place on the others.
    pub(super) fn has_fixed_ties(&self) -> bool {
        self.ties == Ties::Fixed && self.grid.has_ties()
    }

    /// Whether symmetry gives the loads. Under fixed ties, Valiant's two legs are not routed alike.
    pub(super) fn has_shortcuts(&self) -> bool {
        !(self.kind == Kind::Valiant && self.has_fixed_ties())
    }

    /// The smallest shift along an axis that maps routes onto routes.
    fn period(&self, axis: &Axis) -> u32 {
        match axis.ring {
            true if matches!(self.ties, Ties::Parity | Ties::Fixed) && axis.size.is_multiple_of(2) => 2,
            true => 1,
            false => axis.size,
        }
    }

    /// Each of Valiant's two legs is a dimension-order route.
    fn leg(&self) -> GridRouter {
        let mut leg = self.clone();
        leg.kind = Kind::DimensionOrder;
        leg
    }

    pub(super) fn uniform_by_symmetry(&self, carrier: &Carrier) -> Loaded {
        let axes = &self.grid.axes;
        let within_period = |axis: &Axis, position| (axis.of(position) % self.period(axis)) << axis.shift;
        if self.kind == Kind::Valiant {
            let leg = self.leg();
            return Ok(leg
                .uniform_by_symmetry(&carrier.routed_by(&leg))?
                .iter()
                .map(|load| 2.0 * load)
                .collect());
        }
        if self.kind.is_adaptive() || self.kind == Kind::DirectionOrder || self.has_fixed_ties() {
            let reduced = |position| axes.iter().map(|axis| within_period(axis, position)).sum::<u32>();
            let distinct =
                (0..).zip(&self.grid.sites).filter(|(_, site)| reduced(site.position) == site.position);
            let share = 1.0 / axes.iter().map(|axis| f64::from(self.period(axis))).product::<f64>();
            let destinations: Vec<_> = distinct.map(|(node, _)| (NodeId(node), share)).collect();
            return Ok(
                carrier.averaged(carrier.towards(&destinations)?, &self.grid.orbits(|_, at| reduced(at)))
            );
        }
        // Axes that are routed in a fixed order do not affect one another, so a diagonal of
        // destinations that gives each coordinate its due share stands for all of them.
        let fractions = |period: u32| (0..=period).map(move |step| f64::from(step) / f64::from(period));
        let mut marks: Vec<_> = axes.iter().flat_map(|axis| fractions(self.period(axis))).collect();
        marks.sort_by(f64::total_cmp);
        marks.dedup();
        let node =
            |mark: f64| axes.iter().map(|a| (mark * f64::from(self.period(a))) as u32 * a.stride).sum();
        let diagonal: Vec<_> = marks
            .windows(2)
            .map(|span| (NodeId(node(span[0].midpoint(span[1]))), span[1] - span[0]))
            .collect();
        Ok(carrier.averaged(carrier.towards(&diagonal)?, &self.grid.orbits(within_period)))
    }

    /// A shortcut for Valiant, and for a shift on rings, where every node sends one equal flow.
    pub(super) fn flows_by_symmetry(&self, carrier: &Carrier, flows: &[Flow]) -> Option<Loaded> {
        let (sites, first) = (&self.grid.sites, *flows.first()?);
        let in_order = (0..).zip(flows).all(|(node, flow)| flow.from.0 == node && flow.rate == first.rate);
        if flows.len() != sites.len() || !in_order {
            return None;
        }
        if self.kind == Kind::Valiant {
            return Some(self.valiant_loads(carrier, flows));
        }
        let offset = |axis: &Axis, flow: &Flow| {
            let [from, to] = [flow.from, flow.to].map(|node| axis.of(sites[node.index()].position));
            axis.span(from, to, false)
        };
        let shifts =
            |axis| self.period(axis) == 1 && flows.iter().all(|f| offset(axis, f) == offset(axis, &first));
        self.grid.axes.iter().all(shifts).then(|| {
            let one = carrier.flows(&[Flow { rate: first.rate * sites.len() as f64, ..first }])?;
            Ok(carrier.averaged(one, &self.grid.orbits(|_, _| 0)))
        })
    }

    /// The first legs are uniform traffic. So are the second, up to the least that any node receives.
    fn valiant_loads(&self, carrier: &Carrier, flows: &[Flow]) -> Loaded {
        let leg = self.leg();
        let carrier = carrier.routed_by(&leg);
        let mut received = vec![0.0; flows.len()];
        flows.iter().for_each(|flow| received[flow.to.index()] += flow.rate);
        let least = received.iter().copied().fold(f64::INFINITY, f64::min);
        let more = (0..).zip(received).filter(|(_, rate)| *rate > least);
        let excess: Vec<_> =
            more.map(|(node, rate)| (NodeId(node), (rate - least) / flows.len() as f64)).collect();
        let parts = leg.uniform_by_symmetry(&carrier)?.into_iter().zip(carrier.towards(&excess)?);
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
