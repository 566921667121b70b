//! Finds out why flits are left when no event is.

use rustc_hash::FxHashMap;

use super::engine::Engine;
use crate::{ChannelId, Error, Result, Time};

/// The most links of a cycle that an error lists.
const SHOWN: usize = 64;

impl Engine<'_> {
    /// An error if packets are in the network and nothing will ever move them.
    pub fn check_alive(&self) -> Result<()> {
        if !self.calendar.is_empty() || self.flits == 0 {
            return Ok(());
        }
        if self.ports.iter().any(|port| port.free.max(port.input_free) == Time::NEVER) {
            return Err(Error::clock_overflow());
        }
        let (cycle, routing) = (self.cycle(), self.wire.routing.info().name);
        if cycle.is_empty() {
            return Err(Error::unfinished(format!(
                "`{routing}` routing led a packet to a switch with no way on; restore a link or choose another routing"
            )));
        }
        let mut text = format!(
            "deadlock: nothing has moved since {:.4}. The packets in each of these {} buffers wait for room in \
             the next, and the last for the first:\n",
            self.now,
            cycle.len()
        );
        for &(channel, vc) in cycle.iter().take(SHOWN) {
            let (from, to) = self.wire.fabric.ends(channel);
            text += &format!("  {from} -> {to}, virtual channel {vc}\n");
        }
        if cycle.len() > SHOWN {
            text += &format!("  and {} more\n", cycle.len() - SHOWN);
        }
        text += &format!(
            "`{routing}` routing allows this cycle; choose one that `hopsim topology` calls deadlock-free"
        );
        Err(Error::unfinished(text))
    }

    /// Buffers that wait for each other. Every buffer that a stuck flit asks for is stuck itself,
    /// so following any request leads into a cycle.
    fn cycle(&self) -> Vec<(ChannelId, u8)> {
        let requests = self.wire.fabric.switch_channels().flat_map(|id| self.requests_for(ChannelId(id)));
        let waits = requests.map(|request| {
            let flit = &self.waiting[request.flit].flit;
            ((flit.channel, flit.vc), (request.way.channel, request.way.vcs.0))
        });
        let waits: FxHashMap<_, _> = waits.collect();
        let (mut path, mut place) = (Vec::new(), FxHashMap::default());
        let mut at = waits.keys().min();
        while let Some(&buffer) = at {
            if let Some(start) = place.insert(buffer, path.len()) {
                return path.split_off(start);
            }
            path.push(buffer);
            at = waits.get(&buffer);
        }
        Vec::new()
    }
}
