//! The keys that no run can use, given the machine's other keys and the model.

use hopsim_sim::fabric::Link;
use hopsim_sim::network::{Model, Switching};
use hopsim_sim::spec::{GpuTransfer, Host, RailPolicy};
use hopsim_sim::{ChannelId, NodeId, Time};

use super::{Findings, Settings, Unused};
use crate::Platform;

/// The keys that no model uses.
pub(super) fn unused(platform: &Platform, settings: &Settings) -> Vec<Unused> {
    let mut found = Findings(platform.network.unused.iter().cloned().map(Into::into).collect());
    of_network(platform, settings, &mut found);
    of_nodes(platform, &mut found);
    found.0
}

/// The keys that only another network model uses.
pub(super) fn not_in_model(Platform { machine, model, .. }: &Platform) -> Vec<Unused> {
    let mut found = Findings::default();
    let mut add = |are_unused, keys, reason| found.add(are_unused, "machine", keys, reason);
    let is_fluid = *model != Model::Packet;
    let packets_only = "switch.virtual_channels switch.buffer switch.flit switch.central_queue";
    add(is_fluid, packets_only, "not in this model; the packet model has it");
    add(
        is_fluid && machine.switch.switching == Switching::Wormhole,
        "switch.switching",
        "not in this model; the packet model has it",
    );
    add(
        is_fluid && machine.packet.header.0 == 0 && machine.switch.switching != Switching::StoreAndForward,
        "packet.payload",
        "packets without a header are not in this model",
    );
    found.0
}

fn of_network(Platform { machine, network, .. }: &Platform, settings: &Settings, found: &mut Findings) {
    let mut add = |are_unused, keys: &str, reason| found.add(are_unused, "machine", keys, reason);
    let fabric = &network.fabric;
    add(fabric.switch_channels().is_empty(), "routing", "there are no cables between switches");

    // A degraded link has a share of the stated rate, and so still depends on it.
    let ((link, host_link), are_as_stated) = (machine.links(), machine.failures.degraded.is_empty());
    let (hosts, between) = (0..fabric.switch_channels().start, fabric.switch_channels());
    let same_rate: fn(Link, Link) -> bool = |a, b| a.bandwidth == b.bandwidth;
    let same_latency: fn(Link, Link) -> bool = |a, b| a.latency == b.latency;
    for (name, same, inherited) in [
        ("bandwidth", same_rate, machine.host_link.bandwidth.is_none()),
        ("latency", same_latency, machine.host_link.latency.is_none()),
    ] {
        let keys = [format!("link.{name}"), format!("host_link.{name}")];
        if are_as_stated && keys.iter().any(|key| settings.has(&format!("machine.{key}"))) {
            let on_hosts = hosts.clone().any(|id| same(fabric.link(ChannelId(id)), host_link));
            let on_cables = between.clone().any(|id| same(fabric.link(ChannelId(id)), link));
            add(
                !(on_cables || on_hosts && inherited),
                &keys[0],
                "every link has its own, from `topology` or `host_link`",
            );
            add(!on_hosts, &keys[1], "every host link has its own, from `topology`");
        }
    }
}

fn of_nodes(Platform { machine, host, network, .. }: &Platform, found: &mut Findings) {
    let (Host { nic, pcie, gpu, mpi, noise, .. }, fabric) = (host, &network.fabric);
    let mut add = |are_unused, keys, reason| found.add(are_unused, "machine", keys, reason);
    let one_nic = (0..fabric.nodes()).all(|node| fabric.nics_of(NodeId(node)).len() == 1);
    add(one_nic, "nic.rail_policy nic.stripe_above nic.binding", "a node has one NIC");
    add(nic.rail_policy != RailPolicy::Stripe, "nic.stripe_above", "`nic.rail_policy` is not `stripe`");
    add(nic.cpu_driven, "nic.dma_latency nic.dma_chunk nic.dma_rate", "a `cpu_driven` adapter has no DMA");
    add(nic.cpu_driven, "mpi.progress", "a `cpu_driven` adapter makes progress only in calls");
    add(nic.dma_chunk.0 == 0, "nic.dma_rate", "it is the rate of `nic.dma_chunk`, which is 0");
    add(!nic.dma_rate.is_limited(), "nic.dma_chunk", "`nic.dma_rate` is unlimited");
    add(
        !nic.cpu_driven && mpi.inline_limit.0 == 0,
        "nic.pio_rate",
        "`mpi.inline_limit` is 0, and the adapter is not `cpu_driven`",
    );
    add(!mpi.eager_copy_rate.is_limited(), "mpi.copy_limit", "`mpi.eager_copy_rate` is unlimited");
    add(
        mpi.registration.latency == Time::ZERO && !mpi.registration.rate.is_limited(),
        "mpi.registration.cached",
        "registration costs nothing",
    );

    add(pcie.bandwidth.is_some(), "pcie.generation pcie.lanes", "`pcie.bandwidth` replaces it");
    add(
        pcie.bandwidth.is_none() && pcie.generation.is_none(),
        "pcie.payload pcie.header",
        "there is no `pcie.generation` or `pcie.bandwidth`",
    );
    add(pcie.header.0 == 0, "pcie.payload", "`pcie.header` is 0");
    add(pcie.roots == 1, "pcie.root_bandwidth pcie.far_read_rate", "there is one root complex");
    add(
        pcie.roots == 1 && pcie.switches <= 1,
        "pcie.gpu_slots pcie.nic_slots",
        "there is one place for devices",
    );

    let of_gpus = "gpu.flop_rate gpu.to_gpu gpu.to_host gpu.copy_engines gpu.host_bandwidth gpu.peer \
        gpu.launch_latency gpu.copy_rate gpu.reduce_rate mpi.gpu pcie.gpu_slots pcie.root_bandwidth \
        pcie.peer_read_rate pcie.far_read_rate";
    add(gpu.count == 0, of_gpus, "`gpu.count` is 0");
    add(gpu.count == 1, "gpu.binding gpu.peer.bandwidth", "a node has one GPU");
    add(
        mpi.gpu.transfer != GpuTransfer::BySize,
        "mpi.gpu.mapped_limit mpi.gpu.mapped_rate mpi.gpu.direct_limit",
        "`mpi.gpu.transfer` is not `by-size`",
    );
    add(mpi.gpu.mapped_limit.0 == 0, "mpi.gpu.mapped_rate", "`mpi.gpu.mapped_limit` is 0");
    add(
        mpi.gpu.stage_collectives,
        "mpi.gpu.reduce_on",
        "`mpi.gpu.stage_collectives` stages every collective",
    );

    let has_no_offload = host.offload.is_none();
    add(
        has_no_offload,
        "collectives.prefer_hardware collectives.hardware_limit",
        "the machine has no `offload`",
    );
    add(!machine.collectives.prefer_hardware, "collectives.hardware_limit", "`prefer_hardware` is off");

    add(noise.os.duration == Time::ZERO, "noise.os.interval", "`noise.os.duration` is 0");
    add(noise.latency.mean == Time::ZERO, "noise.latency.sigma", "`noise.latency.mean` is 0");
}
