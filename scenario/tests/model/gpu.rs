//! GPU copies and GPU-aware MPI against their closed forms, in all three models.

use hopsim_sim::network::Model;
use hopsim_sim::program::{Direction, Op};
use hopsim_sim::{RequestId, Time};

use crate::support::*;

const COPIES: &str = "count: 2, to_gpu: {latency: 10us, rate: 2GB/s}, to_host: {latency: 10us, rate: 2GB/s}";

fn copy(direction: Direction, request: Option<u32>) -> Op {
    Op::GpuCopy { direction, bytes: 100_000, pinned: true, gpu: None, request: request.map(RequestId) }
}

#[test]
fn a_pageable_copy_overlaps_the_drivers_copy_only_beyond_one_chunk() {
    let machine = format!(
        "{STAR}, gpu: {{count: 1, to_gpu: {{latency: 10us, rate: 2GB/s, pageable_rate: 1GB/s, pageable_chunk: 10000}}}}"
    );
    assert_figure(&machine, "", "name: memcpy-h2d, size: 4000", 10.0 + 2.0);
    assert_figure(&machine, "", "name: memcpy-h2d, size: 4000, buffer: pageable", 10.0 + 4.0 + 2.0);
    assert_figure(&machine, "", "name: memcpy-h2d, size: 100000, buffer: pageable", 10.0 + 100.0 + 5.0);
}

#[test]
fn two_gpus_halve_a_link_that_they_share() {
    let script = Script::new(vec![vec![copy(Direction::ToHost, None)]; 2]);
    let machine = |pcie| format!("{STAR}, gpu: {{count: 2}}, pcie: {{bandwidth: 1GB/s, {pcie}}}");
    script.assert_finish(&machine("switches: 1"), "ranks_per_node: 2", &[200.0; 2]);
    script.assert_finish(&machine("switches: 2"), "ranks_per_node: 2", &[100.0; 2]);
    script.assert_finish(&machine("switches: 2, gpu_slots: [1, 1]"), "ranks_per_node: 2", &[200.0; 2]);
}

#[test]
fn a_copy_and_a_message_contend_for_the_uplink_of_their_switch() {
    let script =
        Script::new([vec![copy(Direction::ToGpu, Some(0)), send(1, 100_000), wait(0)], vec![recv(0)]]);
    let machine =
        |switches| format!("{STAR}, gpu: {{count: 1}}, pcie: {{bandwidth: 1GB/s, switches: {switches}}}");
    script.assert_finish(&machine(0), "", &[100.0, 101.0]);
    script.assert_finish(&machine(1), "", &[200.0, 201.0]);
}

#[test]
fn copies_queue_for_the_engine_of_their_direction_and_kernels_for_the_gpu() {
    let machine = format!("{STAR}, gpu: {{{COPIES}, copy_engines: 1, launch_latency: 3us}}");
    let both = |second| Script::new([vec![copy(Direction::ToGpu, Some(0)), copy(second, None), wait(0)]]);
    both(Direction::ToGpu).assert_finish(&machine, "", &[120.0]);
    both(Direction::ToHost).assert_finish(&machine, "", &[60.0]);
    let kernels =
        Script::new(vec![vec![Op::Kernel { time: Time::from_nanos(50_000), gpu: None, request: None }]; 4]);
    kernels.assert_finish(&machine, "ranks_per_node: 4", &[53.0, 103.0, 53.0, 103.0]);
}

#[test]
fn each_way_of_sending_a_gpu_buffer_has_its_formula() {
    // A copy of s bytes takes 10 + s/2000 us, and the wire 1 + s/1000 us.
    for (keys, buffer, micros) in [
        ("", "staged", 60.0 + 101.0 + 60.0),
        ("transfer: direct, overhead: 2us", "device", 105.0),
        ("transfer: pipelined", "device", 60.0 + 101.0 + 60.0),
        // One chunk passes all three stages, and the others follow at the pace of the slowest.
        ("transfer: pipelined, chunk: 25000", "device", 22.5 + 26.0 + 22.5 + 3.0 * 25.0),
        ("transfer: pipelined, chunk: 10000", "device", 15.0 + 11.0 + 15.0 + 9.0 * 15.0),
        ("mapped_limit: 100000, mapped_rate: 500MB/s", "device", 200.0 + 101.0 + 200.0),
        ("mapped_limit: 99999, direct_limit: 100000", "device", 101.0),
        ("direct_limit: 99999", "device", 221.0),
    ] {
        let machine = format!("{STAR}, gpu: {{{COPIES}}}, mpi: {{gpu: {{{keys}}}}}");
        assert_figure(&machine, "", &format!("name: pingpong, size: 100000, buffer: {buffer}"), micros);
    }
}

#[test]
fn a_nic_reads_a_gpu_more_slowly_across_root_complexes() {
    let machine = |slot| {
        format!(
            "{STAR}, gpu: {{count: 1}}, pcie: {{roots: 2, nic_slots: [{slot}], peer_read_rate: 500MB/s, far_read_rate: 100MB/s}}"
        )
    };
    assert_figure(&machine(0), "buffer: device", "name: pingpong, size: 100000", 201.0);
    assert_figure(&machine(1), "buffer: device", "name: pingpong, size: 100000", 1001.0);
    assert_figure(
        &machine(0),
        "buffer: device",
        "name: bibandwidth, size: 100000, window: 4",
        800_000.0 / 801.0,
    );
}

#[test]
fn gpus_of_one_node_copy_directly_unless_the_library_cannot() {
    let (rest, benchmark) = ("ranks: 2, ranks_per_node: 2", "name: pingpong, size: 100000, buffer: device");
    let machine = |peer, mpi| {
        format!(
            "{STAR}, pcie: {{bandwidth: 4GB/s}}, gpu: {{{COPIES}, peer: {{latency: 5us, {peer}}}}}, mpi: {{gpu: {{{mpi}}}}}"
        )
    };
    assert_figure(&machine("", ""), rest, benchmark, 30.0);
    assert_figure(&machine("bandwidth: 50GB/s", ""), rest, benchmark, 7.0);
    assert_figure(&machine("bandwidth: 50GB/s", "peer_copies: false"), rest, benchmark, 120.0);
}

#[test]
fn a_reduction_runs_on_the_gpu_or_is_staged_for_the_host() {
    let benchmark = "name: allreduce, size: 100000, algorithm: recursive-doubling, buffer: device";
    let machine = |place| {
        format!(
            "{STAR}, node: {{reduce_rate: 1GB/s}}, gpu: {{{COPIES}, reduce_rate: 10GB/s}}, mpi: {{gpu: {{reduce_on: {place}}}}}"
        )
    };
    assert_figure(&machine("gpu"), "ranks: 4", benchmark, 2.0 * (101.0 + 10.0));
    assert_figure(&machine("host"), "ranks: 4", benchmark, 60.0 + 2.0 * (101.0 + 100.0) + 60.0);
}

#[test]
fn gpu_buffers_on_a_machine_without_gpus_are_refused() {
    let error = Script::new([vec![], vec![]]).run(STAR, "buffer: device", Model::Flow).err().unwrap();
    assert_eq!(error.faulty_key(), Some("machine.gpu.count"));
}
