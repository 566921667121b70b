//! Each cost of the MPI library, the NIC and PCIe against its closed form, in all three models.

use hopsim_sim::network::Model;

use crate::support::*;

fn star(keys: &str) -> String {
    format!("{STAR}, {keys}")
}

#[test]
fn each_cost_of_a_message_is_charged_once() {
    for (keys, micros) in [
        ("", 3.0),
        ("mpi: {send_overhead: 1us, receive_overhead: 2us}", 6.0),
        ("nic: {latency: 1us}, pcie: {latency: 2us}", 9.0),
        ("nic: {dma_latency: 5us, pio_rate: 2GB/s}", 8.0),
        ("nic: {dma_latency: 5us, pio_rate: 2GB/s}, mpi: {inline_limit: 2000}", 4.0),
        ("mpi: {eager_copy_rate: 1GB/s}", 7.0),
        ("mpi: {eager_copy_rate: 1GB/s, copy_limit: 1999}", 3.0),
        ("mpi: {eager_limit: 1999, eager_copy_rate: 1GB/s}", 5.0),
        ("mpi: {eager_limit: 1999, rendezvous_overhead: 3us}", 11.0),
        ("mpi: {eager_limit: 1999, registration: {latency: 1us, rate: 2GB/s}}", 9.0),
        ("mpi: {eager_limit: 1999, registration: {latency: 1us, rate: 2GB/s, cached: true}}", 7.0),
        ("nic: {engine_rate: 500MB/s}", 5.0),
        ("nic: {bandwidth: 250MB/s}", 9.0),
        ("pcie: {generation: 1, lanes: 2}", 5.0),
        ("pcie: {bandwidth: 1GB/s, payload: 100, header: 25}", 3.5),
    ] {
        assert_figure(&star(keys), "", "name: pingpong, size: 2000", micros);
    }
}

#[test]
fn a_late_receiver_under_each_protocol() {
    let script = Script::new([vec![send(1, 10_000)], vec![compute(100), recv(0)]]);
    script.assert_finish(&star("mpi: {inline_limit: 10000}, nic: {pio_rate: 5GB/s}"), "", &[12.0, 100.0]);
    script.assert_finish(
        &star("mpi: {eager_copy_rate: 5GB/s, unexpected_copy_rate: 2GB/s}"),
        "",
        &[12.0, 107.0],
    );
    script.assert_finish(&star("mpi: {eager_limit: 1KiB, unexpected_copy_rate: 2GB/s}"), "", &[111.0, 112.0]);
}

#[test]
fn a_rendezvous_overlaps_with_compute_only_with_background_progress() {
    let script = Script::new([
        vec![isend(1, 50_000, 0), compute(100), wait(0)],
        vec![irecv(0, 0), compute(100), wait(0)],
    ]);
    script.assert_finish(&star("mpi: {eager_limit: 1KiB}"), "", &[100.0, 100.0]);
    script.assert_finish(&star("mpi: {eager_limit: 1KiB, progress: in-calls}"), "", &[151.0, 152.0]);
}

#[test]
fn nothing_overlaps_on_an_adapter_that_the_cpu_drives() {
    let script = Script::new([
        vec![isend(1, 50_000, 0), compute(200), wait(0)],
        vec![irecv(0, 0), compute(200), wait(0)],
    ]);
    script.assert_finish(&star("nic: {engine_rate: 500MB/s}"), "", &[200.0, 200.0]);
    script.assert_finish(&star("nic: {cpu_driven: true, pio_rate: 500MB/s}"), "", &[300.0, 300.0]);
    assert_figure(
        &star("nic: {cpu_driven: true, pio_rate: 500MB/s}"),
        "",
        "name: pingpong, size: 50000",
        101.0,
    );
}

#[test]
fn the_message_rate_is_a_plateau_however_many_ranks_send() {
    for pairs in [1, 4] {
        // The last message leaves after all others; it and the reply then take 1 us and their bytes.
        let micros = f64::from(pairs * 64 - 1) * 0.5 + 2.002;
        let rest = format!("ranks: {}, ranks_per_node: {pairs}", 2 * pairs);
        assert_figure(
            &star("nic: {message_rate: 2M/s}"),
            &rest,
            "name: multi-bandwidth, size: 1",
            f64::from(pairs * 64) / micros,
        );
    }
}

#[test]
fn engines_carry_messages_side_by_side_each_at_its_own_rate() {
    let receivers = (0..4).map(|_| vec![recv(0)]);
    let script = Script::new(
        [(1..5).map(|to| isend(to, 1000, to)).chain((1..5).map(wait)).collect()].into_iter().chain(receivers),
    );
    let machine = |engines| {
        format!(
            "topology: {{star: {{nodes: 5}}}}, nic: {{engines: {engines}, engine_rate: 100MB/s, gap: 1us}}"
        )
    };
    script.assert_finish(&machine(1), "", &[43.0, 10.0, 21.0, 32.0, 43.0]);
    script.assert_finish(&machine(2), "", &[21.0, 10.0, 10.0, 21.0, 21.0]);
}

#[test]
fn a_half_duplex_nic_halves_each_direction() {
    assert_figure(&star("nic: {bandwidth: 500MB/s}"), "", "name: pingping, size: 100000", 201.0);
    assert_figure(
        &star("nic: {bandwidth: 500MB/s, duplex_bandwidth: 500MB/s}"),
        "",
        "name: pingping, size: 100000",
        401.0,
    );
}

#[test]
fn ranks_share_their_nic_unless_there_is_one_for_each() {
    let (rest, benchmark) = ("ranks: 4, ranks_per_node: 2", "name: multi-pingpong, size: 100000");
    let machine = |nic| format!("topology: {{star: {{nodes: 2}}}}, nic: {{bandwidth: 1GB/s, {nic}}}");
    assert_figure(&machine("count: 1"), rest, benchmark, 200.0);
    assert_figure(&machine("count: 2"), rest, benchmark, 100.0);
    assert_figure(&machine("count: 2, binding: [1, 1]"), rest, benchmark, 200.0);
}

#[test]
fn one_rank_uses_a_second_rail_by_striping_or_in_turn() {
    let machine = |policy| {
        format!(
            "topology: {{fat_tree: {{down: [2], up: [1], rails: 2}}}}, link: {{bandwidth: 1GB/s}}, nic: {{rail_policy: {policy}}}"
        )
    };
    assert_figure(&machine("by-rank"), "", "name: pingpong, size: 100000", 100.0);
    assert_figure(&machine("stripe"), "", "name: pingpong, size: 100000", 50.0);
    let script = Script::new([
        vec![isend(1, 100_000, 0), isend(1, 100_000, 1), wait(0), wait(1)],
        vec![recv(0), recv(0)],
    ]);
    script.assert_finish(&machine("round-robin"), "", &[100.0, 100.0]);
}

#[test]
fn messages_inside_a_node_share_its_memory_bandwidth() {
    let machine = star("node: {shared_memory: {latency: 1us, rate: 4GB/s, bandwidth: 8GB/s}}");
    assert_figure(&machine, "ranks: 2, ranks_per_node: 8", "name: multi-pingpong, size: 8000", 3.0);
    assert_figure(&machine, "ranks: 8, ranks_per_node: 8", "name: multi-pingpong, size: 8000", 5.0);
}

#[test]
fn collectives_pay_for_steps_issued_messages_and_reductions() {
    let doubling = "name: allreduce, size: 1000, algorithm: recursive-doubling";
    assert_figure(
        &star("mpi: {step_overhead: 2us}, node: {reduce_rate: 250MB/s}"),
        "",
        doubling,
        3.0 * (2.0 + 2.0 + 4.0),
    );
    assert_figure(
        &star("mpi: {issue_overhead: 5us}"),
        "",
        "name: alltoall, size: 1000, algorithm: linear",
        7.0 * 5.0,
    );
}

#[test]
fn loggp_charges_all_bytes_but_the_first() {
    let machine = "loggp: {L: 5us, o: 1us, g: 3us, G: 2ns}";
    assert_figure(machine, "ranks: 2", "name: pingpong, size: 1001", 1.0 + 2.0 + 5.0 + 1.0);
    let script = Script::new([
        vec![isend(1, 1001, 0), isend(2, 1001, 1), wait(0), wait(1)],
        vec![recv(0)],
        vec![recv(0)],
    ]);
    script.assert_finish(machine, "", &[8.0, 9.0, 14.0]);
}

#[test]
fn logp_broadcasts_take_the_textbook_times() {
    let tree = |children: [&[u32]; 8]| {
        let parent = |rank| (0..8).find(|&parent| children[parent as usize].contains(&rank));
        let ops = |rank: u32| {
            parent(rank)
                .map(recv)
                .into_iter()
                .chain(children[rank as usize].iter().map(|&to| send(to, 1)))
                .collect()
        };
        let outcome = Script::new((0..8).map(ops))
            .run("loggp: {L: 6ns, o: 2ns, g: 4ns}", "", Model::Analytic)
            .unwrap()
            .0;
        outcome.time.0 / 1000
    };
    assert_eq!(tree([&[1, 2, 3, 4], &[5, 6], &[7], &[], &[], &[], &[], &[]]), 24);
    assert_eq!(tree([&[4, 2, 1], &[], &[3], &[], &[6, 5], &[], &[7], &[]]), 30);
    assert_eq!(tree([&[1, 2, 3, 4, 5, 6, 7], &[], &[], &[], &[], &[], &[], &[]]), 34);
}

#[test]
fn the_mean_over_ranks_of_a_binomial_broadcast_is_half_its_maximum() {
    let machine = "topology: {star: {nodes: 8}}, link: {latency: 500ns}";
    for (timing, micros) in
        [("back-to-back", 3.0), ("barrier-max", 3.0), ("barrier-slowest-rank", 3.0), ("barrier-mean", 1.5)]
    {
        assert_figure(machine, "", &format!("name: bcast, algorithm: binomial, timing: {timing}"), micros);
    }
}

#[test]
fn point_to_point_benchmarks_give_their_formulas() {
    for (benchmark, figure) in [
        ("name: bandwidth, size: 1000, iterations: 3", 64_000.0 / 66.001),
        ("name: bibandwidth, size: 1000, window: 4", 8000.0 / 5.0),
        ("name: sendrecv-ring, size: 1000, warmup: 2", 2.0),
        ("name: dissemination, size: 1000", 6.0),
        ("name: multi-pingpong, size: 1000, timing: barrier-mean", 2.0),
        ("name: ring-shift, size: 8000", 16.0),
    ] {
        assert_figure(STAR, "", benchmark, figure);
    }
    assert_figure("topology: {star: {nodes: 100}}, link: {latency: 1us}", "", "name: ring-shift", 200.0);
}

#[test]
fn noise_adds_its_mean_and_follows_the_seed() {
    let time = |noise: &str, seed| {
        let rest = format!(
            "seed: {seed}, ranks: 2, workload: {{benchmark: {{name: pingpong, size: 0, iterations: 3000}}}}"
        );
        hopsim_scenario::run(&scenario(&star(noise), &rest)).unwrap().benchmark.unwrap().value
    };
    let jitter = "noise: {latency: {mean: 2us, sigma: 0.5}}";
    assert_near(time(jitter, 1), 3.0, 0.03, "latency noise");
    assert_eq!(time(jitter, 1), time(jitter, 1));
    assert_ne!(time(jitter, 1), time(jitter, 2));
    let outcome = Script::new([vec![compute(1000); 1000]]).run(
        &star("noise: {os: {interval: 100us, duration: 5us}}"),
        "",
        Model::Flow,
    );
    assert_near(outcome.unwrap().0.time.secs(), 1.05, 0.003, "detours");
}

#[test]
fn detours_cost_their_share_of_time_however_many_messages_there_are() {
    let rest = "ranks: 2, workload: {benchmark: {name: pingpong, size: 0, iterations: 50000}}";
    let noisy =
        hopsim_scenario::run(&scenario(&star("noise: {os: {interval: 1ms, duration: 50us}}"), rest)).unwrap();
    // Either of two ranks holds up both, and each is away for a twentieth of the time.
    assert_near(noisy.benchmark.unwrap().value, 1.1, 0.025, "detours");
}

#[test]
fn only_the_first_chunk_of_a_dma_is_not_overlapped() {
    let machine = star("nic: {dma_chunk: 1000, dma_rate: 500MB/s}, mpi: {inline_limit: 100}");
    for (size, micros) in [(100, 1.1), (500, 2.5), (4000, 7.0)] {
        assert_figure(&machine, "", &format!("name: pingpong, size: {size}"), micros);
    }
}

#[test]
fn only_nonblocking_sends_pay_for_their_request() {
    let machine = star("mpi: {nonblocking_overhead: 2us}");
    for (name, micros) in [("pingpong", 2.0), ("pingping", 4.0), ("bcast", 4.0)] {
        assert_figure(&machine, "ranks: 2", &format!("name: {name}, size: 1000"), micros);
    }
}

#[test]
fn each_round_of_a_bruck_alltoall_builds_a_datatype() {
    let machine = star("mpi: {datatype_overhead: 5us}");
    assert_figure(&machine, "", "name: alltoall, algorithm: bruck, size: 250", 3.0 * (5.0 + 1.0 + 1.0));
    assert_figure(&machine, "", "name: alltoall, algorithm: pairwise, size: 250", 7.0 * 1.25);
}

#[test]
fn all_nics_of_a_node_share_its_total_bandwidth() {
    let machine = star("nic: {count: 2, total_bandwidth: 1.25GB/s}");
    assert_figure(&machine, "ranks: 4, ranks_per_node: 2", "name: multi-pingpong, size: 10000", 17.0);
}

#[test]
fn shared_memory_has_protocols_of_its_own() {
    let own = "latency: 1us, eager_limit: 1000, eager_copy_rate: 1GB/s, rendezvous_overhead: 2us";
    let machine = star(&format!("mpi: {{rendezvous_overhead: 50us}}, node: {{shared_memory: {{{own}}}}}"));
    for (per_node, size, micros) in [(2, 1000, 3.0), (2, 1001, 7.0), (1, 2000, 3.0)] {
        let job = format!("ranks: 2, ranks_per_node: {per_node}");
        assert_figure(&machine, &job, &format!("name: pingpong, size: {size}"), micros);
    }
}
