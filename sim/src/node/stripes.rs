//! Which NICs a message takes, and a message that is striped over all of them.
//!
//! Each rail gets a share that follows its rate, so that all stripes end together.

use smallvec::SmallVec;

use super::Nodes;
use super::leg::{End, Stage, Then};
use crate::cause::Ledger;
use crate::random::mix;
use crate::routing::Draw;
use crate::{NicId, NodeId, Rate, Result};

/// A message whose stripes are under way.
pub struct Stripes<E> {
    /// The stripes that have yet to leave, and to arrive.
    leaving: u32,
    arriving: u32,
    then: Then<E>,
}

impl<E: Copy, L: Ledger> Nodes<'_, E, L> {
    pub(super) fn rails(&self, node: NodeId) -> u8 {
        self.setup.network.fabric.nics_of(node).len() as u8
    }

    /// Moves both ends of a wire on by `turn` NICs, and further if the two lie in separate planes.
    pub(super) fn on_rail(&self, from: End, to: End, turn: u8) -> (End, End) {
        let wire = &self.setup.network;
        let (sources, targets) = (wire.fabric.nics_of(from.node), wire.fabric.nics_of(to.node));
        let (out, into) = (sources.len() as u32, targets.len() as u32);
        if out * into == 1 {
            return (from, to);
        }
        let rails = |pair: u32| {
            let shifted = |end: End, by: u32, count| (u32::from(end.rail) + u32::from(turn) + by) % count;
            (shifted(from, pair / into, out), shifted(to, pair % into, into))
        };
        let joined = |&(a, b): &(u32, u32)| {
            wire.routing
                .start(NicId(sources.start + a), NicId(targets.start + b), Draw::default(), &|_| 0)
                .is_some()
        };
        let (a, b) = (0..out * into).map(rails).find(joined).unwrap_or(rails(0));
        (End { rail: a as u8, ..from }, End { rail: b as u8, ..to })
    }

    /// Moves both ends of a wire to a cable between their two nodes, if that is faster. One that is only
    /// as fast saves the switches, and is taken where there are no other ranks to share it with.
    pub(super) fn on_own_cable(&self, from: End, to: End) -> (End, End) {
        let fabric = self.setup.network.fabric;
        let rate = |&(from, to): &(End, End)| {
            let [out, into] = [fabric.injection(self.nic(from)), fabric.ejection(self.nic(to))];
            fabric.link(out).bandwidth.min(fabric.link(into).bandwidth)
        };
        // Each rank looks from its own NIC on, so that the ranks spread over parallel cables.
        let (rails, switch) = (self.rails(from.node), |end| fabric.switch_of(self.nic(end)));
        let sources = (from.rail..rails).chain(0..from.rail).map(|rail| End { rail, ..from });
        let cables = sources.filter(|&from| fabric.is_joint(switch(from))).filter_map(|from| {
            let mut targets = (0..self.rails(to.node)).map(|rail| End { rail, ..to });
            Some((from, targets.find(|&to| switch(to) == switch(from))?))
        });
        let (best, usual) =
            (cables.reduce(|a, b| if rate(&b) > rate(&a) { b } else { a }), rate(&(from, to)));
        let is_better = |cable: &_| rate(cable) > usual || (rate(cable) == usual && !self.seats.share_nodes);
        best.filter(is_better).unwrap_or((from, to))
    }

    /// Starts a leg at `self.stamp`; one between nodes, as a stripe on each rail of its source.
    pub(super) fn launch_striped(
        &mut self,
        stage: Stage,
        bytes: u64,
        draw: u64,
        then: Then<E>,
    ) -> Result<()> {
        let start = self.stamp;
        let Stage::NetworkConfig { from, to, mover } = stage else {
            return self.launch(stage, bytes, draw, &start, then);
        };
        let ends: SmallVec<[_; 8]> =
            (0..self.rails(from.node)).map(|turn| self.on_rail(from, to, turn)).collect();
        let mut rates = SmallVec::<[f64; 8]>::new();
        for (number, &(from, to)) in (0..).zip(&ends) {
            // Stripes that meet at a NIC share it.
            let leaving = ends.iter().filter(|other| other.0.rail == from.rail).count();
            let arriving = ends.iter().filter(|other| other.1.rail == to.rail).count();
            let (source, target, fabric) = (self.nic(from), self.nic(to), self.setup.network.fabric);
            let share = |channel, stripes| Rate(fabric.link(channel).bandwidth.0 / stripes as f64);
            let links =
                share(fabric.injection(source), leaving).min(share(fabric.ejection(target), arriving));
            let links = links.min(self.route_rate(source, target, mix(draw, number))?);
            rates.push(self.cap_on_wire(from, to, mover).0.0.min(links.0 / self.wire_factor));
        }
        // Scaled so that the fastest has 1, which also serves rails that have no limit.
        let fastest = rates.iter().copied().fold(0.0, f64::max);
        rates.iter_mut().for_each(|rate| *rate = if *rate == fastest { 1.0 } else { *rate / fastest });
        let (all, mut rest) = (rates.iter().sum::<f64>(), bytes);
        let mut sizes: SmallVec<[u64; 8]> = SmallVec::new();
        for rate in &rates {
            sizes.push(rest.min((bytes as f64 * rate / all).ceil() as u64));
            rest -= sizes[sizes.len() - 1];
        }
        sizes[0] += rest;

        let count = sizes.iter().filter(|&&size| size > 0).count() as u32;
        let key = self.stripes.insert(Stripes { leaving: count, arriving: count, then });
        for ((number, (from, to)), size) in (0..).zip(ends).zip(sizes).filter(|(_, size)| *size > 0) {
            self.launch(
                Stage::NetworkConfig { from, to, mover },
                size,
                mix(draw, number),
                &start,
                Then::Stripe(key),
            )?;
        }
        Ok(())
    }

    /// The slowest link between the switches of a route, on an idle network.
    fn route_rate(&self, from: NicId, to: NicId, message: u64) -> Result<Rate> {
        let (wire, mut path) = (&self.setup.network, Vec::new());
        let fabric = wire.fabric;
        match fabric.common_link() {
            _ if fabric.switch_of(from) == fabric.switch_of(to) => Ok(Rate::UNLIMITED),
            Some(link) => Ok(link.bandwidth),
            None => {
                wire.path(from, to, Draw { message, packet: 0 }, &|_| 0, &mut path)?;
                Ok(wire.route_cost(&path, 0).rate)
            }
        }
    }

    /// Returns whom to tell, once the last stripe has left.
    pub(super) fn stripe_left(&mut self, key: u32) -> Option<Then<E>> {
        let stripes = &mut self.stripes[key];
        stripes.leaving -= 1;
        (stripes.leaving == 0).then_some(stripes.then)
    }

    /// Returns whom to tell, once the last stripe has arrived.
    pub(super) fn stripe_arrived(&mut self, key: u32) -> Option<Then<E>> {
        self.stripes[key].arriving -= 1;
        (self.stripes[key].arriving == 0).then(|| self.stripes.release(key).then)
    }
}
