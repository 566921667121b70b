//! Hybrid loops.

use super::{IDEAL, assert_traffic, figure, run, time};
use crate::support::assert_close;

/// 1,200 iterations of 1 ms at 1 Gflop/s.
fn workload(keys: &str) -> String {
    format!("hybrid: {{iterations: 1200, flops: 1e6, input: 100, output: 10, shared: 5000, {keys}}}")
}

#[test]
fn a_static_loop_broadcasts_scatters_and_gathers() {
    assert_traffic(&workload("schedule: equal"), 4, 3 * 3, 3 * 5000 + 900 * 110);
    // Rank 0 has a sixth of the speed.
    assert_traffic(&workload("gpus: [[1Gflop/s], [2Gflop/s, 3Gflop/s]]"), 2, 3, 5000 + 1000 * 110);
}

#[test]
fn self_scheduling_takes_a_request_and_a_reply_for_each_chunk() {
    // Rank 0 only deals; each of the other two GPUs is also dismissed.
    let keys = "schedule: chunked, chunk: 70, threads: 0, gpus: [[], [1Gflop/s], [2Gflop/s]]";
    let asked = 1200u64.div_ceil(70) + 2;
    assert_traffic(&workload(keys), 3, 2 + 2 * asked, 2 * 5000 + 2 * asked * 16 + 1200 * 110);
}

#[test]
fn only_an_equal_split_waits_for_the_slowest_worker() {
    let on = |schedule| {
        run(
            &workload(&format!("{schedule}, threads: 2, gpus: [[4Gflop/s], [6Gflop/s, 10Gflop/s]]")),
            2,
            IDEAL,
        )
    };
    assert_close(&on("schedule: equal")["time_s"], 240.0 * 1e-3 / 2.0, 1e-9);
    let weighted = on("schedule: weighted");
    assert_close(&weighted["time_s"], 1.2 / 24.0, 1e-9);
    assert_close(&weighted["compute_s"], 1.2 / 24.0, 1e-9);
    assert_close(&figure(&weighted, "speedup").into(), 24.0 / 4.0, 1e-9);
    for schedule in ["schedule: chunked, chunk: 4", "schedule: guided"] {
        let efficiency = figure(&on(schedule), "efficiency");
        assert!((0.95..=1.0).contains(&efficiency), "{schedule}: {efficiency}");
    }
}

#[test]
fn a_weighted_split_gives_nothing_to_threads_that_would_finish_last() {
    // One iteration takes a thread 1 ms, and all of them take the GPU 0.6 ms.
    let result = run(&workload("threads: 64, gpus: [[2Tflop/s]]"), 1, "");
    assert_close(&result["time_s"], 0.6e-3, 1e-9);
}

#[test]
fn a_gpu_pays_for_its_copies_and_the_shared_data_once() {
    let flags = "--set machine.gpu.to_gpu.rate=1MB/s --set machine.gpu.to_host.rate=1MB/s --set machine.gpu.launch_latency=1ms";
    let result =
        run(&workload("gpus: [[10Gflop/s]], schedule: chunked, chunk: 400, serial_flops: 1e8"), 1, flags);
    assert_close(&result["time_s"], 0.005 + 0.120 + 3.0 * 1e-3 + 0.120 + 0.012 + 0.1, 1e-9);
}

#[test]
fn the_gpus_of_a_node_are_dealt_to_its_ranks() {
    let on = |ranks| time(&run(&workload("threads: 0"), ranks, &format!("{IDEAL} --ranks-per-node {ranks}")));
    for ranks in [1, 2, 3] {
        assert_close(&on(ranks).into(), 1.2 / 20.0, 1e-9);
    }
}

#[test]
fn more_workers_than_iterations_leave_some_idle() {
    for schedule in ["equal", "weighted", "chunked", "guided"] {
        let result = run(&format!("hybrid: {{iterations: 3, schedule: {schedule}}}"), 7, "");
        assert_eq!(figure(&result, "chunks"), 3.0);
    }
}
