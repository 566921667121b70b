//! Why time passed. Every clock carries the causes along its own critical path, so the rank that
//! finishes last explains the whole run, in constant memory.

use crate::Time;

/// The coarse parts of a critical path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Part {
    Compute,
    Software,
    Copies,
    Nic,
    NetworkConfig,
    Queueing,
}

impl Part {
    /// Every part with its name, in declaration order.
    pub const ALL: [(Part, &'static str); 6] = [
        (Part::Compute, "compute"),
        (Part::Software, "MPI software"),
        (Part::Copies, "copies and PCIe"),
        (Part::Nic, "NIC"),
        (Part::NetworkConfig, "wire"),
        (Part::Queueing, "queueing"),
    ];
}

macro_rules! causes {
    ($($part:ident: $($cause:ident $key:literal),*;)*) => {
        /// A cost, named after the key that sets it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[allow(missing_docs)]
        pub enum Cause { $($($cause,)*)* }

        impl Cause {
            /// Every cause with its part and scenario key, in declaration order.
            pub const ALL: &[(Cause, Part, &str)] = &[$($((Cause::$cause, Part::$part, $key),)*)*];
        }
    };
}

causes! {
    Compute: Compute "workload", Sleep "sleep", Noise "machine.noise.os.duration";
    Software:
        SendOverhead "machine.mpi.send_overhead",
        ReceiveOverhead "machine.mpi.receive_overhead",
        NonblockingOverhead "machine.mpi.nonblocking_overhead",
        StepOverhead "machine.mpi.step_overhead",
        DatatypeOverhead "machine.mpi.datatype_overhead",
        IssueOverhead "machine.mpi.issue_overhead",
        RendezvousOverhead "machine.mpi.rendezvous_overhead",
        Registration "machine.mpi.registration.latency",
        Pinning "machine.mpi.registration.rate",
        GpuOverhead "machine.mpi.gpu.overhead",
        GpuCollectiveOverhead "machine.mpi.gpu.collective_overhead",
        MappedCopy "machine.mpi.gpu.mapped_rate",
        Launch "machine.gpu.launch_latency";
    Copies:
        EagerCopy "machine.mpi.eager_copy_rate",
        UnexpectedCopy "machine.mpi.unexpected_copy_rate",
        LocalCopy "machine.node.copy_rate",
        Reduction "machine.node.reduce_rate",
        SharedLatency "machine.node.shared_memory.latency",
        SharedRate "machine.node.shared_memory.rate",
        SharedBandwidth "machine.node.shared_memory.bandwidth",
        SharedEagerCopy "machine.node.shared_memory.eager_copy_rate",
        SharedRendezvous "machine.node.shared_memory.rendezvous_overhead",
        Pcie "machine.pcie.bandwidth",
        PcieLatency "machine.pcie.latency",
        PeerRead "machine.pcie.peer_read_rate",
        FarRead "machine.pcie.far_read_rate",
        RootLink "machine.pcie.root_bandwidth",
        ToGpuLatency "machine.gpu.to_gpu.latency",
        ToGpuRate "machine.gpu.to_gpu.rate",
        PageableToGpuLatency "machine.gpu.to_gpu.pageable_latency",
        PageableToGpuRate "machine.gpu.to_gpu.pageable_rate",
        ToHostLatency "machine.gpu.to_host.latency",
        ToHostRate "machine.gpu.to_host.rate",
        PageableToHostLatency "machine.gpu.to_host.pageable_latency",
        PageableToHostRate "machine.gpu.to_host.pageable_rate",
        GpuHostLink "machine.gpu.host_bandwidth",
        GpuPeerLatency "machine.gpu.peer.latency",
        GpuPeer "machine.gpu.peer.bandwidth",
        GpuCopy "machine.gpu.copy_rate",
        GpuReduction "machine.gpu.reduce_rate";
    Nic:
        NicLatency "machine.nic.latency",
        DmaLatency "machine.nic.dma_latency",
        DmaFetch "machine.nic.dma_rate",
        Pio "machine.nic.pio_rate",
        EngineRate "machine.nic.engine_rate",
        NicBandwidth "machine.nic.bandwidth",
        Duplex "machine.nic.duplex_bandwidth",
        AllNics "machine.nic.total_bandwidth";
    NetworkConfig:
        LinkLatency "machine.link.latency",
        LinkBandwidth "machine.link.bandwidth",
        HostLinkLatency "machine.host_link.latency",
        HostLinkBandwidth "machine.host_link.bandwidth",
        SwitchLatency "machine.switch.latency",
        Buffer "machine.switch.buffer",
        OddLink "machine.topology",
        Offload "machine.offload.latency",
        OffloadRate "machine.offload.rate",
        Jitter "machine.noise.latency.mean";
    Queueing:
        LinkQueue "machine.link.bandwidth",
        OddLinkQueue "machine.topology",
        HostLinkQueue "machine.host_link.bandwidth",
        HotSpot "machine.routing",
        BufferQueue "machine.switch.buffer",
        EngineQueue "machine.nic.engines",
        GapQueue "machine.nic.gap",
        MessageRateQueue "machine.nic.message_rate",
        NicQueue "machine.nic.bandwidth",
        DuplexQueue "machine.nic.duplex_bandwidth",
        AllNicsQueue "machine.nic.total_bandwidth",
        PcieQueue "machine.pcie.bandwidth",
        PeerReadQueue "machine.pcie.peer_read_rate",
        FarReadQueue "machine.pcie.far_read_rate",
        RootLinkQueue "machine.pcie.root_bandwidth",
        MemoryQueue "machine.node.shared_memory.bandwidth",
        GpuHostLinkQueue "machine.gpu.host_bandwidth",
        GpuPeerQueue "machine.gpu.peer.bandwidth",
        CopyEngineQueue "machine.gpu.copy_engines",
        GpuQueue "machine.gpu.count";
}

impl Cause {
    /// The scenario key that sets it.
    pub fn key(self) -> &'static str {
        Cause::ALL[self as usize].2
    }

    /// The cause of waiting for other transfers to pass the same thing, if it can be shared.
    pub(crate) fn queue(self) -> Option<Cause> {
        let mut queues = Cause::ALL.iter().rev().take_while(|(_, part, _)| *part == Part::Queueing);
        queues.find(|queue| queue.2 == self.key()).map(|queue| queue.0)
    }
}

/// What a clock remembers of its past. `()` remembers nothing and costs nothing.
pub(crate) trait Ledger: Copy + Default {
    const KEPT: bool;
    fn charge(&mut self, cause: Cause, time: Time);
    fn by_cause(&self) -> Vec<Time>;
}

impl Ledger for () {
    const KEPT: bool = false;
    fn charge(&mut self, _: Cause, _: Time) {}
    fn by_cause(&self) -> Vec<Time> {
        Vec::new()
    }
}

/// Time by [`Cause`].
#[derive(Clone, Copy)]
pub(crate) struct Causes([Time; Cause::ALL.len()]);

impl Default for Causes {
    fn default() -> Causes {
        Causes([Time::ZERO; Cause::ALL.len()])
    }
}

impl Ledger for Causes {
    const KEPT: bool = true;
    #[inline]
    fn charge(&mut self, cause: Cause, time: Time) {
        self.0[cause as usize] += time;
    }
    fn by_cause(&self) -> Vec<Time> {
        self.0.to_vec()
    }
}

/// A time, with the causes that add up to it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stamp<L> {
    pub time: Time,
    /// The part of it that is [`Part::Compute`], which every run keeps.
    pub compute: Time,
    pub ledger: L,
}

impl<L: Ledger> Stamp<L> {
    #[inline]
    pub fn spend(&mut self, cause: Cause, time: Time) {
        self.time += time;
        if matches!(cause, Cause::Compute | Cause::Sleep | Cause::Noise) {
            self.compute += time;
        }
        self.ledger.charge(cause, time);
    }

    /// Spends whatever is missing to reach `time`.
    #[inline]
    pub fn spend_until(&mut self, cause: Cause, time: Time) {
        self.spend(cause, time - self.time);
    }

    /// Waits for `other`, and so takes over its past if it is later. Returns whether it was.
    #[inline]
    pub fn wait_for(&mut self, other: &Stamp<L>) -> bool {
        let later = other.time > self.time;
        if later {
            *self = *other;
        }
        later
    }
}
