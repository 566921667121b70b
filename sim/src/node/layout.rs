//! The shared parts of a node, and which of them each way through it occupies.
//!
//! All nodes are alike. Host memory is taken to be local to the device that uses it.

use smallvec::SmallVec;

use super::leg::End;
use crate::cause::Cause;
use crate::program::Direction;
use crate::spec::Host;
use crate::{NodeId, Rate, ResourceId};

/// Host memory, in place of a GPU's number.
pub const HOST: u8 = u8::MAX;

/// A shared part of a node.
#[derive(Clone, Copy)]
pub struct Resource {
    pub capacity: Rate,
    /// What a transfer's time counts as when this is its slowest part, and when it has to share it.
    pub alone: Cause,
    pub shared: Cause,
}

/// One way through a node.
#[derive(Clone)]
pub struct Way {
    /// Positions in [`Layout::resources`].
    parts: SmallVec<[u32; 6]>,
    /// The rate of a transfer that has it to itself, and what sets that.
    pub cap: (Rate, Cause),
}

/// A link's two directions: towards the root, then away from it. `None` is unlimited.
type Pair = [Option<u32>; 2];

#[derive(Clone, Copy)]
struct Device {
    link: Pair,
    slot: u32,
}

pub struct Layout {
    /// The parts of one node that can limit a transfer.
    pub resources: Vec<Resource>,
    gpus: usize,
    /// By NIC, then by GPU with host memory last.
    sending: Vec<Way>,
    receiving: Vec<Way>,
    /// By GPU, then by direction.
    copies: Vec<[Way; 2]>,
    /// By source GPU, then by destination GPU.
    peers: Vec<Way>,
    pub shared_memory: Way,
}

/// Device `index` of `count`, by the user's list or else divided evenly in order among `among`.
pub fn spread(list: &[u32], index: u32, count: u32, among: u32) -> u32 {
    match list {
        [] => (u64::from(index) * u64::from(among) / u64::from(count)) as u32,
        _ => list[index as usize % list.len()],
    }
}

/// The lower of two caps.
pub fn slower(a: (Rate, Cause), b: (Rate, Cause)) -> (Rate, Cause) {
    if b.0 < a.0 { b } else { a }
}

/// The PCIe tree of a node while its ways are worked out.
struct Tree<'a> {
    host: &'a Host,
    resources: Vec<Resource>,
    uplinks: Vec<Pair>,
    root_links: Vec<Option<u32>>,
    /// By GPU: what all reads of its memory share, and what those from under another root do.
    reads: Vec<Pair>,
}

impl Tree<'_> {
    fn add(&mut self, capacity: Rate, alone: Cause, shared: Cause) -> Option<u32> {
        capacity.is_limited().then(|| {
            self.resources.push(Resource { capacity, alone, shared });
            self.resources.len() as u32 - 1
        })
    }

    /// A way through `parts` on which one transfer reaches no more than `cap`.
    fn way(&self, parts: impl IntoIterator<Item = Option<u32>>, cap: (Rate, Cause)) -> Way {
        let parts: SmallVec<_> = parts.into_iter().flatten().collect();
        let resources = parts.iter().map(|&part: &u32| self.resources[part as usize]);
        Way { cap: resources.fold(cap, |cap, part| slower(cap, (part.capacity, part.alone))), parts }
    }

    fn pair(&mut self, capacity: Rate, alone: Cause, shared: Cause) -> Pair {
        [(); 2].map(|()| self.add(capacity, alone, shared))
    }

    fn pcie_link(&mut self) -> Pair {
        self.pair(self.host.pcie.link_rate(), Cause::Pcie, Cause::PcieQueue)
    }

    fn slot(&self, list: &[u32], index: u32, count: u32) -> u32 {
        let pcie = &self.host.pcie;
        spread(list, index, count, if pcie.switches > 0 { pcie.switches } else { pcie.roots })
    }

    fn root_of(&self, device: Device) -> u32 {
        let pcie = &self.host.pcie;
        if pcie.switches > 0 { spread(&[], device.slot, pcie.switches, pcie.roots) } else { device.slot }
    }

    /// The links between a device and memory: 0 is from the device, 1 to it.
    fn to_root(&self, device: Device, direction: usize) -> [Option<u32>; 2] {
        [device.link[direction], self.uplinks.get(device.slot as usize).and_then(|uplink| uplink[direction])]
    }

    /// The links from one device to another, which turn round in a switch that they share.
    fn between(&self, from: Device, to: Device) -> [Option<u32>; 5] {
        if from.slot == to.slot {
            return [from.link[0], to.link[1], None, None, None];
        }
        let root = self.root_of(from);
        let across = self.root_links[root as usize].filter(|_| root != self.root_of(to));
        let ([out, up], [into, down]) = (self.to_root(from, 0), self.to_root(to, 1));
        [out, up, across, into, down]
    }

    /// The way from the memory of GPU `number` to another device, which reads it.
    fn reading(&self, number: usize, gpu: Device, reader: Device) -> impl Iterator<Item = Option<u32>> {
        let [near, far] = self.reads[number];
        self.between(gpu, reader)
            .into_iter()
            .chain([near, far.filter(|_| self.root_of(gpu) != self.root_of(reader))])
    }
}

impl Layout {
    /// The layout of a node with `nics` NICs.
    pub fn new(host: &Host, nics: u32) -> Layout {
        let Host { node, nic, pcie, gpu, .. } = host;
        let mut tree = Tree {
            host,
            resources: Vec::new(),
            uplinks: Vec::new(),
            root_links: Vec::new(),
            reads: Vec::new(),
        };
        tree.uplinks = (0..pcie.switches).map(|_| tree.pcie_link()).collect();
        tree.root_links = (0..pcie.roots)
            .map(|_| tree.add(pcie.root_bandwidth, Cause::RootLink, Cause::RootLinkQueue))
            .collect();
        let limits = [
            (pcie.peer_read_rate, Cause::PeerRead, Cause::PeerReadQueue),
            (pcie.far_read_rate, Cause::FarRead, Cause::FarReadQueue),
        ];
        tree.reads = (0..gpu.count)
            .map(|_| limits.map(|(rate, alone, shared)| tree.add(rate, alone, shared)))
            .collect();
        let gpus: Vec<_> = (0..gpu.count)
            .map(|index| {
                let link = match gpu.host_bandwidth {
                    Some(rate) => tree.pair(rate, Cause::GpuHostLink, Cause::GpuHostLinkQueue),
                    None => tree.pcie_link(),
                };
                Device { link, slot: tree.slot(&pcie.gpu_slots, index, gpu.count) }
            })
            .collect();

        let (mut sending, mut receiving) = (Vec::new(), Vec::new());
        let engine = (nic.engine_rate, Cause::EngineRate);
        let all_nics = tree.add(nic.total_bandwidth, Cause::AllNics, Cause::AllNicsQueue);
        for index in 0..nics {
            // All that a NIC carries crosses its PCIe link, so the slower of the two stands for both.
            let link = if nic.bandwidth < pcie.link_rate() {
                tree.pair(nic.bandwidth, Cause::NicBandwidth, Cause::NicQueue)
            } else {
                tree.pcie_link()
            };
            let adapter = Device { link, slot: tree.slot(&pcie.nic_slots, index, nics) };
            let duplex = [tree.add(nic.duplex_bandwidth, Cause::Duplex, Cause::DuplexQueue), all_nics];
            for (number, &gpu) in gpus.iter().enumerate() {
                sending.push(tree.way(tree.reading(number, gpu, adapter).chain(duplex), engine));
                receiving.push(tree.way(tree.between(adapter, gpu).into_iter().chain(duplex), engine));
            }
            sending.push(tree.way(tree.to_root(adapter, 1).into_iter().chain(duplex), engine));
            receiving.push(tree.way(tree.to_root(adapter, 0).into_iter().chain(duplex), engine));
        }

        let copy = |device: Device, direction: usize, cap| match gpu.host_bandwidth {
            Some(_) => tree.way([device.link[direction]], cap),
            None => tree.way(tree.to_root(device, direction), cap),
        };
        let (to_gpu, to_host) = ((gpu.to_gpu.rate, Cause::ToGpuRate), (gpu.to_host.rate, Cause::ToHostRate));
        let copies = gpus.iter().map(|&device| [copy(device, 1, to_gpu), copy(device, 0, to_host)]).collect();

        let direct: Vec<_> = gpus
            .iter()
            .filter_map(|_| Some(tree.pair(gpu.peer.bandwidth?, Cause::GpuPeer, Cause::GpuPeerQueue)))
            .collect();
        let peer = |from: usize, to: usize| match &direct[..] {
            _ if from == to => tree.way([], (gpu.copy_rate, Cause::GpuCopy)),
            [] => tree.way(tree.reading(from, gpus[from], gpus[to]), (Rate::UNLIMITED, Cause::GpuPeer)),
            links => tree.way([links[from][0], links[to][1]], (Rate::UNLIMITED, Cause::GpuPeer)),
        };
        let peers = (0..gpus.len().pow(2)).map(|pair| peer(pair / gpus.len(), pair % gpus.len())).collect();

        let memory = tree.add(node.shared_memory.bandwidth, Cause::SharedBandwidth, Cause::MemoryQueue);
        let shared_memory = tree.way([memory], (node.shared_memory.rate, Cause::SharedRate));
        Layout {
            resources: tree.resources,
            gpus: gpus.len(),
            sending,
            receiving,
            copies,
            peers,
            shared_memory,
        }
    }

    /// From a GPU, or from [`HOST`] memory, out through a NIC.
    #[inline]
    pub fn sending(&self, rail: u8, memory: u8) -> &Way {
        &self.sending[usize::from(rail) * (self.gpus + 1) + self.gpus.min(memory.into())]
    }

    /// In through a NIC to a GPU, or to host memory.
    #[inline]
    pub fn receiving(&self, rail: u8, memory: u8) -> &Way {
        &self.receiving[usize::from(rail) * (self.gpus + 1) + self.gpus.min(memory.into())]
    }

    pub fn copy(&self, gpu: u8, direction: Direction) -> &Way {
        &self.copies[usize::from(gpu)][direction as usize]
    }

    pub fn peer(&self, from: u8, to: u8) -> &Way {
        &self.peers[usize::from(from) * self.gpus + usize::from(to)]
    }

    /// The resources that `way` occupies in `node`.
    #[inline]
    pub fn occupied<'a>(&self, node: NodeId, way: &'a Way) -> impl Iterator<Item = ResourceId> + use<'a> {
        let first = node.0 * self.resources.len() as u32;
        way.parts.iter().map(move |part| ResourceId(first + part))
    }

    /// Adds the resources at both ends of a leg between nodes.
    #[inline]
    pub fn occupy_wire(&self, from: End, to: End, resources: &mut Vec<ResourceId>) {
        resources.extend(self.occupied(from.node, self.sending(from.rail, from.memory)));
        resources.extend(self.occupied(to.node, self.receiving(to.rail, to.memory)));
    }

    pub fn resource(&self, id: ResourceId) -> Resource {
        self.resources[id.index() % self.resources.len()]
    }
}
