//! On runs that are built to be bound by one resource, the explanation names it.

use hopsim_scenario::explain::Gain;
use hopsim_scenario::{RunOptions, Scenario, run_with};
use hopsim_sim::Time;
use hopsim_sim::cause::Cause;
use hopsim_sim::network::Model;

use crate::support::*;

const LARGE: &str = "workload: {benchmark: {name: pingpong, size: 1MB}}";
const SMALL: &str = "workload: {benchmark: {name: pingpong, size: 8}}";

#[test]
fn the_limit_is_named_by_its_key_and_the_parts_add_up() {
    let stream = "workload: {benchmark: {name: bandwidth, size: 1}}";
    let reduce = "workload: {benchmark: {name: allreduce, size: 64KiB}}";
    let (staged, in_node) = (format!("{LARGE}, buffer: staged"), format!("{LARGE}, ranks_per_node: 2"));
    for (keys, rest, limit, part) in [
        ("", LARGE, "link.bandwidth", "wire"),
        ("", SMALL, "link.latency", "wire"),
        ("host_link: {bandwidth: 100MB/s}", LARGE, "host_link.bandwidth", "wire"),
        ("switch: {latency: 5us}", SMALL, "switch.latency", "wire"),
        ("pcie: {bandwidth: 400MB/s}", LARGE, "pcie.bandwidth", "copies and PCIe"),
        ("nic: {bandwidth: 400MB/s}", LARGE, "nic.bandwidth", "NIC"),
        ("nic: {latency: 2us}", SMALL, "nic.latency", "NIC"),
        ("nic: {cpu_driven: true, pio_rate: 10MB/s}", LARGE, "nic.pio_rate", "NIC"),
        ("nic: {message_rate: 1M/s}", stream, "nic.message_rate", "queueing"),
        ("mpi: {receive_overhead: 1us}", stream, "mpi.receive_overhead", "MPI software"),
        ("node: {reduce_rate: 100MB/s}", reduce, "node.reduce_rate", "copies and PCIe"),
        ("node: {shared_memory: {rate: 1GB/s}}", &in_node, "node.shared_memory.rate", "copies and PCIe"),
        ("gpu: {count: 1, to_gpu: {latency: 9ms}}", &staged, "gpu.to_gpu.latency", "copies and PCIe"),
        (
            "mpi: {eager_limit: 0, registration: {rate: 1MB/s}}",
            LARGE,
            "mpi.registration.rate",
            "MPI software",
        ),
        ("gpu: {count: 1, to_host: {rate: 100MB/s}}", &staged, "gpu.to_host.rate", "copies and PCIe"),
    ] {
        for result in results(&format!("{STAR}, {keys}"), rest) {
            let explanation = result.explanation.unwrap();
            assert_eq!(explanation.limit, Some(format!("machine.{limit}")), "{keys} in {:?}", result.model);
            let largest = explanation.parts.iter().max_by(|a, b| a.time_s.total_cmp(&b.time_s)).unwrap();
            assert_eq!(largest.name, part, "{keys} in {:?}", result.model);
            assert_near(explanation.parts.iter().map(|part| part.time_s).sum(), result.time_s, 1e-12, keys);
        }
    }
}

#[test]
fn a_slow_cable_and_a_short_buffer_are_not_blamed_on_the_other_links() {
    let ring = "topology: {torus: {dims: [4], links: [{bandwidth: 1MB/s}]}}, link: {bandwidth: 1GB/s}";
    for result in results(ring, LARGE) {
        assert_eq!(result.explanation.unwrap().limit.unwrap(), "machine.topology");
    }
    let [.., packet] = results(
        "topology: {star: {nodes: 2}}, link: {bandwidth: 10GB/s, latency: 10us}, switch: {buffer: 8KiB}",
        LARGE,
    );
    assert_eq!(packet.explanation.unwrap().limit.unwrap(), "machine.switch.buffer");
}

#[test]
fn contention_in_the_fabric_is_queueing_in_the_models_that_have_it() {
    let machine = "topology: {fat_tree: {down: [8, 2], up: [1, 1]}}, link: {bandwidth: 1GB/s}, host_link: {bandwidth: 1GB/s}, switch: {buffer: 16KiB}";
    for result in results(machine, "workload: {benchmark: {name: multi-pingpong, size: 1MB}}") {
        let explanation = result.explanation.unwrap();
        let (first, busiest) = (&explanation.keys[0], &explanation.busiest_links[0]);
        if result.model == Model::Analytic {
            assert_eq!(first.queueing_s, 0.0);
        } else {
            assert_eq!(first.key, "machine.link.bandwidth");
            assert_near(first.queueing_s / result.time_s, 7.0 / 8.0, 0.02, "queueing");
        }
        assert!(
            busiest.from.starts_with("switch")
                && busiest.to.starts_with("switch")
                && busiest.bytes == 8_000_000
        );
    }
}

#[test]
fn one_packet_is_counted_on_the_forward_channels_of_its_path_only() {
    let script = Script::new([vec![send(2, 100)], vec![], vec![recv(0)]]);
    for model in Model::ALL {
        let carried = script
            .run("topology: {mesh: {dims: [3]}}, link: {bandwidth: 200Gb/s}", "", model)
            .unwrap()
            .0
            .network
            .carried;
        assert_eq!(carried[..6], [100, 0, 0, 0, 0, 100]);
        assert_eq!(carried[6..].iter().filter(|&&bytes| bytes > 0).collect::<Vec<_>>(), [&100, &100]);
    }
}

fn sensitivity(scenario: &Scenario) -> Vec<Gain> {
    let options = RunOptions { sensitivity: true, ..RunOptions::default() };
    run_with(scenario, options, &|_| Ok(())).unwrap().explanation.unwrap().sensitivity
}

#[test]
fn doubling_the_limit_gains_most() {
    let scenario = scenario(&format!("{STAR}, pcie: {{generation: 1, lanes: 1}}"), LARGE);
    let gains = sensitivity(&scenario);
    assert_eq!(gains[0].key, "machine.pcie.bandwidth");
    assert_near(gains[0].gain, 0.5, 1e-3, "gain");
    assert_eq!(gains.iter().find(|gain| gain.key == "machine.link.bandwidth").unwrap().gain, 0.0);
}

#[test]
fn more_engines_are_tried_too() {
    let stream = "workload: {benchmark: {name: bandwidth, size: 1MB}}";
    let scenario = scenario(&format!("{STAR}, nic: {{engines: 1, engine_rate: 100MB/s}}"), stream);
    let gains = sensitivity(&scenario);
    assert_near(gains.iter().find(|gain| gain.key == "machine.nic.engines").unwrap().gain, 0.5, 1e-3, "gain");
}

#[test]
fn queueing_goes_to_what_held_a_transfer_back_even_if_it_ends_alone() {
    let script = Script::new([
        vec![isend(1, 100_000, 0), isend(2, 101_000, 1), wait(0), wait(1)],
        vec![recv(0)],
        vec![recv(0)],
    ]);
    for model in [Model::Analytic, Model::Flow] {
        let path =
            script.run(&format!("{STAR}, pcie: {{bandwidth: 500MB/s}}"), "", model).unwrap().0.critical_path;
        assert_eq!(path[Cause::PcieQueue as usize], Time::from_nanos(200_000));
    }
}
