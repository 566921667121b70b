//! Turning a leg into a transfer: what it occupies, and how fast it can go.

use super::layout::{HOST, Way, slower};
use super::leg::{End, Leg, Mover, Stage};
use super::{Nodes, Sent};
use crate::cause::{Cause, Ledger};
use crate::network::{Endpoints, RouteCost, TransferEvent};
use crate::usage::Feature;
use crate::{NicId, Rate, Result, Time, TransferId};

impl<E: Copy, L: Ledger> Nodes<'_, E, L> {
    #[inline]
    pub(super) fn begin(&mut self, key: u32) -> Result<()> {
        match self.legs[key].stage {
            Stage::NetworkConfig { from, to, mover } => self.begin_on_wire(key, from, to, mover),
            stage => self.begin_elsewhere(key, stage),
        }
    }

    fn begin_on_wire(&mut self, key: u32, from: End, to: End, mover: Mover) -> Result<()> {
        let (header, &Leg { bytes: payload, draw, .. }) =
            (self.setup.network.packet.header.0, &self.legs[key]);
        let (nics, bytes) =
            ((self.nic(from), self.nic(to)), payload.saturating_sub(self.host.first_byte_free.into()));
        // Nobody waits for a control message to leave, and nothing at all leaves at once.
        let is_signal = mover == Mover::Control || (bytes == 0 && header == 0);
        let signal = if is_signal {
            self.network.send_empty(Endpoints { from: nics.0, to: nics.1, draw })?
        } else {
            None
        };
        let idle = match signal {
            Some(idle) => idle,
            None => {
                self.transfer.resources.clear();
                self.transfer.tree.clear();
                self.layout.occupy_wire(from, to, &mut self.transfer.resources);
                self.start(key, Some(nics), bytes, self.cap_on_wire(from, to, mover).0)?
            }
        };
        self.usage.note(Feature::Remote, true);
        self.usage.note(Feature::Cable, idle.hops > 0);
        self.usage.note(Feature::Dma, mover == Mover::Dma);
        if payload > 0 {
            self.usage.note(Feature::RemoteData, true);
            self.usage.note(Feature::GpuDirect, from.memory != HOST);
            self.network_bytes = self.network_bytes.saturating_add(payload);
            self.hop_bytes += payload as f64 * f64::from(idle.hops);
        }
        if L::KEPT {
            self.note_uncontended(key, Some(idle), bytes, self.cap_on_wire(from, to, mover));
            let sent = Sent { from: nics.0, to: nics.1, bytes: payload, draw };
            self.uncontended[key as usize].round = self.rounds.start(from.node, sent);
        }
        if signal.is_some() && mover == Mover::Control {
            let mut leaving = Time::ZERO;
            if header > 0 {
                let cap = self.cap_on_wire(from, to, mover).0;
                leaving = idle.rate.min(Rate(cap.0 * self.wire_factor)).time_for(header);
                let cause = if L::KEPT { self.uncontended[key as usize].cause } else { Cause::LinkBandwidth };
                self.legs[key].stamp.spend(cause, leaving);
            }
            self.fly(key, self.now + leaving + idle.latency());
        } else if signal.is_some() {
            self.leave_at_once(key, idle.latency());
        }
        Ok(())
    }

    /// The most that the two nodes allow.
    #[inline]
    pub(super) fn cap_on_wire(&self, from: End, to: End, mover: Mover) -> (Rate, Cause) {
        let mut cap = self.layout.sending(from.rail, from.memory).cap;
        if mover == Mover::Cpu {
            cap = slower(cap, (self.host.nic.pio_rate, Cause::Pio));
        }
        slower(cap, self.layout.receiving(to.rail, to.memory).cap)
    }

    #[inline(never)]
    fn begin_elsewhere(&mut self, key: u32, stage: Stage) -> Result<()> {
        let (gpus, layout, transfer, mut bytes) =
            (&self.host.gpu, &self.layout, &mut self.transfer, self.legs[key].bytes);
        transfer.resources.clear();
        transfer.tree.clear();
        let mut occupy = |node, way: &Way| {
            transfer.resources.extend(layout.occupied(node, way));
            way.cap
        };
        let cap = match stage {
            Stage::SharedMemory(node) => {
                self.usage.note(Feature::Local, true);
                self.usage.note(Feature::LocalData, bytes > 0);
                occupy(node, &layout.shared_memory)
            }
            Stage::Copy { node, gpu, direction, pinned } => {
                let copies = match pinned {
                    true => [Feature::PinnedToGpu, Feature::PinnedToHost],
                    false => [Feature::PageableToGpu, Feature::PageableToHost],
                };
                self.usage.note(copies[direction as usize], true);
                let driver = [&gpus.to_gpu, &gpus.to_host][direction as usize].pageable_rate;
                let cause = [Cause::PageableToGpuRate, Cause::PageableToHostRate][direction as usize];
                let driver = (if pinned { Rate::UNLIMITED } else { driver }, cause);
                slower(occupy(node, layout.copy(gpu, direction)), driver)
            }
            Stage::Peer { node, from, to } => {
                self.usage.note(Feature::GpuPeer, true);
                self.usage.note(Feature::GpuShared, from == to);
                occupy(node, layout.peer(from, to))
            }
            Stage::Tree(tree) => {
                let tree = &self.trees[tree as usize];
                self.usage.note(Feature::Offload, true);
                self.usage.note(Feature::Remote, tree.senders > 0);
                self.usage.note(Feature::RemoteData, tree.senders > 0 && bytes > 0);
                self.usage.note(Feature::Cable, tree.crosses_cables);
                self.usage.note(Feature::Local, tree.crowd > 1);
                self.usage.note(Feature::LocalData, tree.crowd > 1 && bytes > 0);
                transfer.resources.extend_from_slice(&tree.resources);
                transfer.tree.extend_from_slice(&tree.channels);
                tree.cap
            }
            Stage::Kernel { .. } | Stage::Pause | Stage::NetworkConfig { .. } => {
                self.usage.note(Feature::Kernel, matches!(stage, Stage::Kernel { .. }));
                bytes = 0;
                (Rate::UNLIMITED, Cause::Compute)
            }
        };
        if L::KEPT {
            self.note_uncontended(key, None, bytes, cap);
        }
        if (bytes == 0 || !cap.0.is_limited()) && self.transfer.tree.is_empty() {
            self.leave_at_once(key, Time::ZERO);
            return Ok(());
        }
        self.start(key, None, bytes, cap.0).map(drop)
    }

    /// Hands `self.transfer` to the network.
    #[inline]
    fn start(&mut self, key: u32, nics: Option<(NicId, NicId)>, bytes: u64, cap: Rate) -> Result<RouteCost> {
        let transfer = &mut self.transfer;
        (transfer.nics, transfer.bytes, transfer.cap, transfer.draw) =
            (nics, bytes, cap, self.legs[key].draw);
        self.network.start(self.now, TransferId(key), transfer)
    }

    #[inline]
    fn leave_at_once(&mut self, key: u32, latency: Time) {
        let id = TransferId(key);
        self.notices.extend([TransferEvent::Left(id), TransferEvent::Arrives(id, self.now + latency)]);
    }
}
