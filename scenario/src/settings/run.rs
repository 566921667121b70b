//! The keys that one run had no use for.
//!
//! A key that decides whether something happens is never judged by whether it did: an eager limit that
//! rules out every rendezvous has had an effect. Nor is a limit unused just because it was not reached.

use hopsim_sim::cause::Cause;
use hopsim_sim::spec::Host;
use hopsim_sim::usage::Feature::*;
use hopsim_sim::usage::Usage;
use hopsim_workloads::traffic::Pattern;

use super::{Findings, Unused};
use crate::result::Totals;
use crate::{Placement, Platform, RunResult, Scenario, Workload};

pub(super) fn unused(
    scenario: &Scenario,
    platform: &Platform,
    result: &RunResult,
    totals: &Totals,
) -> Vec<Unused> {
    let mut found = Findings::default();
    found.add(result.random.is_empty(), "", "seed", "nothing in this run is random");
    let names_hosts = |placement: &Placement| {
        matches!(placement, Placement::NodeList(_) | Placement::Hostfile(_) | Placement::Rankfile(_))
    };
    found.add(!scenario.placements().any(names_hosts), "", "node_names", "no placement names hosts");
    if result.traffic.is_some() {
        let keys = "node pcie gpu mpi collectives offload noise";
        found.add(true, "machine", keys, "traffic bypasses the nodes and MPI");
        found.add(true, "machine.nic", NIC_COSTS, "traffic bypasses the nodes and MPI");
        found.add(true, "", "ranks_per_node buffer rate_tolerance", "traffic bypasses the nodes and MPI");
        return found.0;
    }
    of_workloads(scenario, result, totals.usage, &mut found);
    of_network(platform, totals.usage, &mut found);
    of_library(&platform.host, totals.usage, &mut found);
    of_gpus(&platform.host, totals.usage, &mut found);
    found.0
}

/// Every key of `nic` but the one that shapes the network.
const NIC_COSTS: &str = "rail_policy stripe_above binding latency dma_latency dma_chunk dma_rate pio_rate \
    cpu_driven engines engine_rate gap message_rate bandwidth duplex_bandwidth total_bandwidth";

/// The keys of a workload's own that its other keys, or the machine, leave without effect.
pub(crate) fn unused_by_workload(workload: &Workload, host: &Host) -> Vec<Unused> {
    let mut found = Findings::default();
    match workload {
        Workload::Benchmark(options) => {
            options
                .unused_keys()
                .iter()
                .for_each(|(key, reason)| found.add(true, "workload.benchmark", key, reason));
        }
        Workload::Traffic(options) => {
            let is_other = options.pattern != Pattern::HotSpot;
            found.add(is_other, "workload.traffic", "hot_spots hot_share", "the pattern is not `hot-spot`");
        }
        Workload::Halo(halo) => {
            let is_idle = halo.compute.0 == 0 && halo.flops == 0.0;
            found.add(is_idle, "workload.halo", "overlap", "there is no `compute` or `flops` to overlap");
        }
        Workload::Tasks(_) => {
            found.add(host.gpu.count == 0, "workload.tasks", "tree.gpu", "`machine.gpu.count` is 0");
        }
        _ => {}
    }
    found.0
}

fn of_workloads(scenario: &Scenario, result: &RunResult, usage: Usage, found: &mut Findings) {
    let jobs = &scenario.jobs;
    let has_own_workload = scenario.workload.is_some();
    let all_have = |has: fn(&crate::JobOptions) -> bool| !has_own_workload && jobs.iter().all(has);
    found.add(all_have(|job| job.buffer.is_some()), "", "buffer", "every job has its own");
    found.add(all_have(|job| job.ranks_per_node.is_some()), "", "ranks_per_node", "every job has its own");
    if let Some(Workload::Benchmark(options)) = &scenario.workload {
        let is_copy = options.name.is_copy();
        let is_overruled = !is_copy && scenario.buffer.is_some() && scenario.buffer != options.buffer;
        found.add(is_overruled, "workload.benchmark", "buffer", "the scenario's `buffer` overrules it");
        found.add(is_copy && jobs.is_empty(), "", "buffer", "a copy has no MPI buffer");
    }

    // Hybrid loops and tasks divide their work by what the machine has, whether they use it or not.
    let divides =
        scenario.workloads().any(|workload| matches!(workload, Workload::Hybrid(_) | Workload::Tasks(_)));
    let is_hybrid = scenario.workloads().any(|workload| matches!(workload, Workload::Hybrid(_)));
    let mut figures = result.figures.iter().chain(result.jobs.iter().flat_map(|job| &job.figures));
    let in_flops = figures.any(|figure| figure.name == "flop_rate");
    let on_cpu = usage.any(&[Flops]) || is_hybrid || in_flops && usage.paid(Cause::Compute);
    let on_gpu = is_hybrid || in_flops && usage.any(&[Kernel]);
    found.add(!on_cpu, "machine.node", "flop_rate", "no work of a CPU is given in flops");
    found.add(!on_gpu, "machine.gpu", "flop_rate", "no work of a GPU is given in flops");
    let copies = [PinnedToGpu, PinnedToHost, PageableToGpu, PageableToHost];
    let uses_gpus = usage.any(&copies) || usage.any(&[Kernel, GpuRemote, GpuLocal, GpuCollective]);
    found.add(!uses_gpus && !divides, "machine", "gpu mpi.gpu pcie.gpu_slots", "no GPU is used");

    let has_collectives =
        !result.algorithms.is_empty() || result.jobs.iter().any(|job| !job.algorithms.is_empty());
    found.add(!has_collectives, "machine", "collectives", "no collective runs");
    found.add(!usage.any(&[Offload]), "machine", "offload", "no collective runs in the switches");
}

fn of_network(Platform { machine, host, .. }: &Platform, usage: Usage, found: &mut Findings) {
    let mut add = |are_unused, keys, reason| found.add(are_unused, "machine", keys, reason);
    let is_remote = usage.any(&[Remote]);
    let keys = "routing link host_link switch packet nic loggp.L loggp.g loggp.G pcie.latency pcie.nic_slots noise.latency";
    add(!is_remote, keys, "nothing crosses the network");
    let no_cable = !usage.any(&[Cable]);
    add(
        no_cable && machine.host_link.bandwidth.is_some(),
        "link.bandwidth",
        "nothing crosses a cable between switches",
    );
    add(
        no_cable && machine.host_link.latency.is_some(),
        "link.latency",
        "nothing crosses a cable between switches",
    );
    let has_bytes = usage.any(&[RemoteData]) || is_remote && machine.packet.header.0 > 0;
    let rates = "link.bandwidth host_link.bandwidth packet.payload loggp.G nic.engine_rate nic.bandwidth \
        nic.duplex_bandwidth nic.total_bandwidth";
    add(!has_bytes, rates, "no data crosses the network");
    add(
        !usage.any(&[RemoteData]),
        "nic.stripe_above mpi.inline_limit mpi.copy_limit",
        "no data crosses the network",
    );
    add(!usage.any(&[RemoteData]), "offload.rate", "no data crosses the network");
    add(!usage.any(&[Dma]), "nic.dma_latency nic.dma_chunk nic.dma_rate", "no message goes by DMA");
    add(!usage.paid(Cause::Pio), "nic.pio_rate", "no data goes by programmed I/O");

    let reads_gpus = usage.any(&[GpuDirect]) || usage.any(&[GpuPeer]) && host.gpu.peer.bandwidth.is_none();
    let copies = usage.any(&[PinnedToGpu, PinnedToHost, PageableToGpu, PageableToHost]);
    let on_pcie = has_bytes || reads_gpus || copies && host.gpu.host_bandwidth.is_none();
    add(
        !on_pcie,
        "pcie.generation pcie.lanes pcie.bandwidth pcie.payload pcie.header pcie.switches",
        "no data crosses PCIe",
    );
    let keys = "pcie.roots pcie.root_bandwidth pcie.peer_read_rate pcie.far_read_rate";
    add(!reads_gpus, keys, "no NIC or GPU reads a GPU's memory over PCIe");
}

fn of_library(host: &Host, usage: Usage, found: &mut Findings) {
    for (cause, reason) in [
        (Cause::SendOverhead, "no message is sent"),
        (Cause::ReceiveOverhead, "no message is received"),
        (Cause::NonblockingOverhead, "no send is nonblocking"),
        (Cause::StepOverhead, "no collective communicates"),
        (Cause::DatatypeOverhead, "no algorithm builds a datatype"),
        (Cause::IssueOverhead, "no collective sends a message"),
        (Cause::RendezvousOverhead, "no rendezvous pays it"),
        (Cause::SharedEagerCopy, "no eager data goes through shared memory"),
        (Cause::SharedRendezvous, "no rendezvous stays inside a node"),
        (Cause::MappedCopy, "no message is copied through mapped memory"),
        (Cause::EagerCopy, "no message between nodes is copied through a library buffer"),
        (Cause::UnexpectedCopy, "no eager data arrives before its receive"),
        (Cause::LocalCopy, "no collective or buffered send copies host memory"),
        (Cause::Launch, "no kernel is launched"),
        (Cause::GpuReduction, "no GPU reduces"),
    ] {
        found.add(!usage.paid(cause), "", cause.key(), reason);
    }
    let mut add = |are_unused, keys, reason| found.add(are_unused, "machine", keys, reason);
    add(!usage.paid(Cause::SendOverhead), "loggp.o", "no message is sent");
    add(!usage.paid(Cause::Registration), "mpi.registration", "no rendezvous goes between nodes");
    let in_switches = usage.any(&[Offload]) && usage.any(&[LocalData]);
    add(!usage.paid(Cause::Reduction) && !in_switches, "node.reduce_rate", "no CPU reduces");
    let computes = usage.paid(Cause::Compute) || usage.paid(Cause::Sleep);
    add(!computes, "mpi.progress", "no rank computes on its CPU");

    let local_data = usage.any(&[LocalData, GpuLocal]);
    let follows = local_data && host.node.shared_memory.eager_limit.is_none();
    add(!usage.any(&[RemoteData]) && !follows, "mpi.eager_limit", "no data crosses the network");
    let mut add =
        |are_unused, keys, reason| found.add(are_unused, "machine.node.shared_memory", keys, reason);
    add(!usage.any(&[Local, GpuLocal]), "", "no message stays inside a node");
    add(!local_data, "eager_limit", "no data stays inside a node");
    add(!usage.any(&[LocalData]), "rate bandwidth", "no data goes through shared memory");
    add(!usage.any(&[Local]), "latency", "no message goes through shared memory");
}

fn of_gpus(host: &Host, usage: Usage, found: &mut Findings) {
    for (section, copy, pinned, pageable) in [
        ("machine.gpu.to_gpu", &host.gpu.to_gpu, PinnedToGpu, PageableToGpu),
        ("machine.gpu.to_host", &host.gpu.to_host, PinnedToHost, PageableToHost),
    ] {
        found.add(!usage.any(&[pinned, pageable]), section, "", "nothing is copied that way");
        let keys = "pageable_latency pageable_rate pageable_chunk";
        found.add(!usage.any(&[pageable]), section, keys, "no pageable memory is copied");
        let has_own = !usage.any(&[pinned]) && copy.pageable_latency.is_some();
        found.add(has_own, section, "latency", "no pinned memory is copied");
    }
    let mut add = |are_unused, keys, reason| found.add(are_unused, "machine", keys, reason);
    let copies = usage.any(&[PinnedToGpu, PinnedToHost, PageableToGpu, PageableToHost]);
    let is_peer = usage.any(&[GpuPeer]);
    add(!copies && !is_peer, "gpu.copy_engines", "no GPU makes a copy");
    add(!copies && !is_peer && !usage.any(&[GpuDirect]), "gpu.host_bandwidth", "no data leaves a GPU");
    add(!is_peer, "gpu.peer", "nothing is copied from GPU to GPU");
    add(
        !usage.any(&[GpuShared]) && !usage.paid(Cause::GpuCopy),
        "gpu.copy_rate",
        "no GPU copies its own memory",
    );
    add(
        !usage.any(&[GpuRemote, GpuLocal]),
        "mpi.gpu.transfer mpi.gpu.mapped_limit mpi.gpu.overhead",
        "no message has a GPU buffer",
    );
    add(!usage.any(&[GpuRemote]), "mpi.gpu.direct_limit", "no message between nodes has a GPU buffer");
    add(!usage.any(&[GpuLocal]), "mpi.gpu.peer_copies", "no message inside a node has a GPU buffer");
    add(!usage.any(&[GpuPipelined]), "mpi.gpu.chunk", "no message is pipelined");
    add(
        !usage.any(&[GpuCollective]),
        "mpi.gpu.reduce_on mpi.gpu.stage_collectives mpi.gpu.collective_overhead",
        "no collective has a GPU buffer",
    );
}
