//! On an ideal network the algorithms take what the textbooks say.

use hopsim_scenario::RunResult;

use crate::scenario;

fn run(yaml: &str) -> RunResult {
    hopsim_scenario::run(&scenario(yaml)).unwrap()
}

fn assert_near(seconds: f64, expected: f64, share: f64, case: &str) {
    assert!((seconds - expected).abs() <= share * expected, "{case}: {seconds} s, not {expected} s");
}

/// The formulas of Thakur, Rabenseifner and Gropp (2005) and of Chan and others (2007), with latency
/// `a`, and the times `b` to send and `c` to reduce the `m` bytes of a vector or block.
#[test]
fn hockney_formulas() {
    let (m, a) = (64_000, 2e-6);
    let (b, c) = (f64::from(m) / 1e9, f64::from(m) / 4e9);
    for (ranks, model) in [(4, "flow"), (16, "flow"), (32, "analytic")] {
        let p = f64::from(ranks);
        let (log, others, share) = (p.log2(), p - 1.0, (p - 1.0) / p);
        let formulas = [
            ("allgather", "ring", others * (a + b)),
            ("allgather", "recursive-doubling", log * a + others * b),
            ("allgather", "bruck", log * a + others * b),
            ("allgather", "sparbit", log * a + others * b),
            ("allgather", "neighbour", p / 2.0 * a + others * b),
            ("allreduce", "recursive-doubling", log * (a + b + c)),
            ("allreduce", "ring", 2.0 * others * a + share * (2.0 * b + c)),
            ("allreduce", "rabenseifner", 2.0 * log * a + share * (2.0 * b + c)),
            ("alltoall", "pairwise", others * (a + b)),
            ("alltoall", "linear", a + others * b),
            ("alltoall", "bruck", log * (a + p / 2.0 * b)),
            ("barrier", "linear", 2.0 * a),
            ("barrier", "bruck", log * a),
            ("barrier", "recursive-doubling", log * a),
            ("barrier", "tree", 2.0 * log * a),
            ("barrier", "double-ring", 2.0 * p * a),
            ("bcast", "linear", a + others * b),
            ("bcast", "pipeline", others * (a + b)),
            ("bcast", "binomial", log * (a + b)),
            ("bcast", "binomial, library: mpich", log * (a + b)),
            ("bcast", "scatter-allgather", 2.0 * (log * a + share * b)),
            ("bcast", "scatter-ring", (log + others) * a + 2.0 * share * b),
            ("gather", "binomial", log * a + others * b),
            ("reduce", "binomial", log * (a + b + c)),
            ("reduce", "pipeline", others * (a + b + c)),
            ("reduce", "rabenseifner", 2.0 * log * a + share * (2.0 * b + c)),
            ("reduce-scatter", "recursive-halving", log * a + share * (b + c)),
            ("reduce-scatter", "ring", others * a + share * (b + c)),
            ("reduce-scatter", "pairwise", others * a + share * (b + c)),
            ("scan", "linear", others * (a + b + c)),
            ("scan", "recursive-doubling", log * (a + b + 2.0 * c)),
            ("scatter", "binomial", log * a + others * b),
            ("scatter", "linear", a + others * b),
        ];
        for (collective, algorithm, expected) in formulas {
            let result = run(&format!(
                "{{machine: {{topology: {{star: {{nodes: {ranks}}}}}, link: {{bandwidth: 1GB/s, latency: 1us}},
                    node: {{reduce_rate: 4GB/s}}, collectives: {{force: {{{collective}: {{algorithm: {algorithm}}}}}}}}},
                  workload: {{benchmark: {{name: {collective}, size: {m}}}}}, model: {model}}}"
            ));
            assert_near(result.time_s, expected, 1e-6, &format!("{algorithm} {collective} on {ranks} ranks"));
        }
    }
}

#[test]
fn the_torus_form_uses_every_link() {
    let time = |algorithm: &str| {
        run(&format!(
            "{{machine: {{topology: {{torus: {{dims: [4, 4, 4]}}}}, link: {{bandwidth: 1GB/s, latency: 1us}},
                host_link: {{bandwidth: unlimited, latency: 0ns}}}},
              workload: {{benchmark: {{name: allreduce, size: 1536000, algorithm: {algorithm}}}}}}}"
        ))
        .time_s
    };
    let on_one_link = 2.0 * 63.0 / 64.0 * 1.536e-3;
    assert_near(time("torus"), 18.0 * 1e-6 + on_one_link / 6.0, 1e-6, "torus");
    assert!(time("ring") > on_one_link);
}

/// 10^8 bytes down a ring of 50 ranks take (P - 2 + m / c)(a + b c) in chunks of c bytes.
#[test]
fn pipelined_broadcast_exercise() {
    let time = |segment: u32| {
        run(&format!(
            "{{machine: {{loggp: {{L: 10us, g: 10us, o: 0ns, G: 0.8ns}}}}, ranks: 50,
              workload: {{benchmark: {{name: bcast, size: 100MB, algorithm: pipeline, segment: {segment}}}}}}}"
        ))
        .time_s
    };
    assert_near(time(100_000_000), 3.92049, 1e-6, "one chunk");
    assert_near(time(1_000_000), 0.11988, 1e-5, "chunks of 1 MB");
    assert_near(time(161_376), 0.0929, 1e-3, "the best chunks");
    assert!(time(80_000) > time(161_376) && time(320_000) > time(161_376));
}

#[test]
fn a_ring_sends_twice_what_a_reduction_in_the_switch_does() {
    let bytes = |algorithm: &str| {
        run(&format!(
            "{{machine: {{topology: {{star: {{nodes: 8}}}}, link: {{bandwidth: 1GB/s}}, offload: {{}}}},
              workload: {{benchmark: {{name: allreduce, size: 8MB, algorithm: {algorithm}}}}}}}"
        ))
        .bytes
    };
    assert_eq!((bytes("hardware"), bytes("ring")), (8 * 8_000_000, 8 * 14_000_000));
}

#[test]
fn a_broadcast_has_a_mean_of_half_its_maximum() {
    let figure = |timing: &str, barrier: &str| {
        let result = run(&format!(
            "{{machine: {{topology: {{star: {{nodes: 8}}}}, link: {{latency: 500ns}},
                collectives: {{force: {{barrier: {{algorithm: {barrier}}}}}}}}},
              workload: {{benchmark: {{name: bcast, size: 8, algorithm: binomial, timing: {timing}}}}}}}"
        ));
        result.benchmark.unwrap()
    };
    let together = figure("back-to-back", "default");
    assert_near(together.mean_over_ranks, 1.5, 1e-9, "mean");
    assert_near(together.slowest_rank, 3.0, 1e-9, "maximum");
    // All leave a dissemination barrier together. The root leaves a tree first, just ahead of its data.
    assert_near(figure("barrier-mean", "bruck").value, 1.5, 1e-9, "after a dissemination barrier");
    assert_eq!(figure("barrier-mean", "tree").value, 0.0);
}

#[test]
fn every_collective_finishes_with_the_same_messages_under_random_delays() {
    for (name, algorithm) in
        hopsim_sim::collective::Kind::ALL.iter().map(|(_, name)| (*name, "default")).chain([
            ("allreduce", "torus"),
            ("allreduce", "two-level"),
            ("bcast", "split-binary-tree, segment: 1KiB"),
            ("reduce", "chain, segment: 1KiB"),
        ])
    {
        let mut scenario = scenario(&format!(
            "{{machine: {{topology: {{torus: {{dims: [3, 2]}}}}, link: {{bandwidth: 1GB/s}}, mpi: {{eager_limit: 512}},
                noise: {{latency: {{mean: 20us, sigma: 2}}, os: {{interval: 10us, duration: 30us}}}}}}, ranks_per_node: 2,
              workload: {{benchmark: {{name: {name}, size: 6000, algorithm: {algorithm}}}}}}}"
        ));
        let results = (1..=100).map(|seed| {
            scenario.seed = seed;
            hopsim_scenario::run(&scenario).unwrap()
        });
        let results: Vec<_> = results.collect();
        assert!(
            results
                .iter()
                .all(|result| (result.messages, result.bytes) == (results[0].messages, results[0].bytes))
        );
        assert_ne!(results[0].time_s, results[1].time_s, "{name}");
    }
}
