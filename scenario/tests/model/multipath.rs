//! The flow model against the packet model, where the packets of a message take several routes.
//! `cargo bench --bench peers -- multipath` has many more cases.

use hopsim_scenario::{RunOptions, RunResult, Scenario, run_with};
use hopsim_sim::network::Model;
use rayon::prelude::*;

use crate::support::*;

const LINKS: &str = "link: {bandwidth: 10GB/s, latency: 50ns}, \
    switch: {latency: 100ns, virtual_channels: 4, buffer: 32KiB}";

const NETWORKS: [&str; 9] = [
    "topology: {fat_tree: {down: [8, 4], up: [1, 4]}}, routing: random-up",
    "topology: {fat_tree: {down: [4, 4, 2]}}, routing: adaptive",
    "topology: {fat_tree: {down: [8, 4]}}, routing: random-up, failures: {random_links: 2}",
    "topology: {torus: {dims: [4, 4, 2]}}, routing: adaptive",
    "topology: {torus: {dims: [8, 4]}}, routing: valiant",
    "topology: {mesh: {dims: [8, 4]}}, routing: xy-yx",
    "topology: {dragonfly: {nodes_per_switch: 2, switches_per_group: 3, global_ports: 1}}, routing: valiant",
    "topology: {dragonfly: {nodes_per_switch: 2, switches_per_group: 3, global_ports: 2}}, routing: ugal",
    "topology: {sp: {nodes: 48}}",
];

fn result(network: &str, benchmark: &str, model: Model, explain: bool) -> RunResult {
    let scenario =
        scenario(&format!("{network}, {LINKS}"), &format!("workload: {{benchmark: {{{benchmark}}}}}"));
    let options = RunOptions { explain, ..RunOptions::default() };
    run_with(&Scenario { model: Some(model), ..scenario }, options, &|_| Ok(())).unwrap()
}

#[test]
fn flows_take_about_as_long_as_packets_in_far_fewer_events() {
    let benchmarks = [
        "name: permutation, size: 512KiB, iterations: 2",
        "name: alltoall, algorithm: pairwise, size: 32KiB",
        "name: allreduce, algorithm: recursive-doubling, size: 128KiB",
    ];
    let cases: Vec<_> =
        NETWORKS.iter().flat_map(|network| benchmarks.map(|benchmark| (network, benchmark))).collect();
    let error = |&(network, benchmark): &(&&str, &str)| {
        let [flow, packet] =
            [Model::Flow, Model::Packet].map(|model| result(network, benchmark, model, false));
        assert_near(flow.time_s, packet.time_s, 0.3, &format!("{network}, {benchmark}"));
        assert!(5 * flow.events < packet.events, "{network}, {benchmark}: {} events", flow.events);
        (flow.time_s / packet.time_s - 1.0).abs()
    };
    let errors: Vec<_> = cases.par_iter().map(error).collect();
    // The one that is further off is the permutation on the adaptive tree, where full buffers spread congestion.
    assert!(errors.iter().filter(|&&error| error > 0.25).count() <= 1, "{errors:?}");
    assert!(errors.iter().sum::<f64>() < 0.08 * errors.len() as f64, "{errors:?}");
}

#[test]
fn a_message_outruns_one_link_by_its_several_paths_in_every_model() {
    // Node 3 is the far corner of a square, two hops away by either of two paths.
    let square = "topology: {mesh: {dims: [2, 2]}}, routing: adaptive, host_link: {bandwidth: unlimited}";
    for model in Model::ALL {
        let time = result(square, "name: pingpong, peer: 3, size: 10MB", model, false).time_s;
        assert_near(time, 2.0 * 10e6 / 20e9, 0.01, model.name());
    }
}

#[test]
fn links_carry_what_packets_put_on_them_and_never_more_than_they_can() {
    for network in NETWORKS {
        let benchmark = "name: permutation, size: 1MiB";
        let [analytic, flow, packet] = Model::ALL.map(|model| {
            let explained = result(network, benchmark, model, true);
            assert_eq!(explained.time_s, result(network, benchmark, model, false).time_s, "{network}");
            explained.explanation.unwrap().links.iter().collect::<Vec<_>>()
        });
        assert!(flow.iter().all(|link| link.utilisation <= 1.0), "{network}");
        // Routes that depend on the load need not be the same ones.
        if !["adaptive", "ugal"].iter().any(|name| network.contains(name)) {
            let total: u64 = packet.iter().map(|link| link.bytes).sum();
            for links in [analytic, flow] {
                let moved: u64 =
                    links.iter().zip(&packet).map(|(own, other)| own.bytes.abs_diff(other.bytes)).sum();
                assert!(moved < total / 12, "{network}: {moved} of {total} bytes");
            }
        }
    }
}

#[test]
fn slow_links_and_small_buffers_rank_the_routings_as_in_the_packet_model() {
    let mesh = "topology: {mesh: {dims: [6, 5]}}, failures: {degraded: [{random: 2, bandwidth: 1GB/s}]}";
    let torus = "topology: {torus: {dims: [5, 4, 2]}}, link: {latency: 1us}, switch: {virtual_channels: 4, buffer: 9KiB}";
    let worms =
        "topology: {fat_tree: {down: [6, 5], up: [1, 3]}}, switch: {switching: wormhole, buffer: 512B}";
    for (network, routings) in [
        (mesh, ["adaptive", "dimension-order"]),
        (torus, ["adaptive", "dimension-order"]),
        (worms, ["random-up", "destination-mod-k"]),
    ] {
        for routing in routings {
            let machine = format!("base: generic-edr, {network}, routing: {routing}");
            let workload = "workload: {benchmark: {name: multi-bandwidth, size: 64KiB, window: 8}}";
            let [_, flow, packet] = results(&machine, workload);
            assert_near(flow.time_s, packet.time_s, 0.2, &machine);
            let has_note = flow.notes.iter().any(|note| note.contains("only estimates"));
            assert_eq!(has_note, (network, routing) == (mesh, "adaptive"), "{machine}");
        }
    }
}
