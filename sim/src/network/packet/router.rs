//! Route computation: asks the routing where a head may go, and what it needs there.

use super::flit::{Flit, OutputCandidate, Vc, VcRange};
use super::parameters::Parameters;
use super::ports::Port;
use crate::random::{below, mix};
use crate::routing::{Hop, Hops, Routing};
use crate::{ChannelId, Size, Time};

pub struct Router<'a> {
    routing: &'a dyn Routing,
    parameters: Parameters,
    /// The virtual channels of each class.
    classes: [VcRange; 256],
    /// The candidates of the head that was routed last. Boxed, so that the routing gets no pointer
    /// into the engine, and the compiler can keep the engine's fields in registers.
    hops: Box<Hops>,
}

impl<'a> Router<'a> {
    pub fn new(routing: &'a dyn Routing, parameters: Parameters) -> Router<'a> {
        let (vcs, classes) = (usize::from(parameters.vcs), usize::from(parameters.classes));
        let first = |class: usize| Vc((class * vcs / classes).min(vcs) as u8);
        let classes = std::array::from_fn(|class| VcRange(first(class), first(class + 1)));
        Router { routing, parameters, classes, hops: Box::default() }
    }

    /// Finds the candidates of a head at the switch that it has entered. They are kept until the next call.
    #[inline(always)]
    pub fn route(&mut self, head: &Flit, ports: &[Port]) -> &[Hop] {
        self.hops.clear();
        self.routing.next(ports[head.channel.index()].input.switch, head.to, head.state, &mut self.hops);
        &self.hops
    }

    /// The candidates that [`Router::route`] found last.
    pub fn hops(&self) -> &[Hop] {
        &self.hops
    }

    /// What a head needs to take one of those hops.
    #[inline(always)]
    pub fn candidate(
        &self,
        head: &Flit,
        Hop { channel, class, bubble, escape, state }: Hop,
    ) -> OutputCandidate {
        let Parameters { vcs, buffer, wormhole, .. } = self.parameters;
        let has_escape = || self.hops.last().is_some_and(|last| last.escape);
        let (vcs, space) = if self.parameters.is_ejection(channel) {
            // A NIC takes whatever comes, on any virtual channel.
            (VcRange(Vc(0), Vc(vcs)), 0)
        } else if wormhole && !escape && buffer < Size::UNLIMITED.0 && has_escape() {
            // A packet that relies on an escape enters other buffers only when they are empty:
            // behind another packet's tail, its head could not turn to the escape.
            (self.classes[usize::from(class)], buffer)
        } else {
            (
                self.classes[usize::from(class)],
                u64::from(self.parameters.space(head.bytes)) << u8::from(bubble),
            )
        };
        OutputCandidate { channel, vcs, space, state, head: true, escape }
    }

    /// The only candidate of a later flit, whose head has left on this channel and virtual channel.
    #[inline(always)]
    pub fn behind_head(&self, flit: &Flit, (channel, vc): (ChannelId, Vc)) -> OutputCandidate {
        let space =
            if self.parameters.is_ejection(channel) { 0 } else { self.parameters.space(flit.bytes).into() };
        OutputCandidate { channel, vcs: VcRange::only(vc), space, state: 0, head: false, escape: false }
    }

    /// If there are several candidates besides the escapes: their indices, from a random one round
    /// to the one before it, so that ties are broken at random.
    #[inline(always)]
    pub fn choices(&self, now: Time, head: &Flit) -> Option<impl Iterator<Item = usize> + use<>> {
        let count = self.preferred();
        let start = below(mix(head.state ^ now.0, head.channel.0.into()), count as u32) as usize;
        (count > 1).then(|| (start..count).chain(0..start))
    }

    /// Makes one of the [choices](Router::choices) the first candidate. Escapes stay last.
    pub fn move_to_front(&mut self, index: usize) {
        let count = self.preferred();
        self.hops[..count].rotate_left(index);
    }

    fn preferred(&self) -> usize {
        self.hops.iter().take_while(|hop| !hop.escape).count()
    }
}
