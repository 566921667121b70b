//! An idle network gives the closed form in all three models.

use hopsim_sim::network::Model;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::*;

/// A topology, its nodes, and the hops between switches for a pair, worked out independently.
type Network = (String, u32, std::sync::Arc<dyn Fn(u32, u32) -> u32>);

fn grid(kind: &'static str, dims: Vec<u32>) -> Network {
    let (text, nodes) = (format!("{kind}: {{dims: {dims:?}}}"), dims.iter().product());
    let hops = move |mut a: u32, mut b: u32| {
        let along = |&size: &u32| {
            let apart = (a % size).abs_diff(b % size);
            (a, b) = (a / size, b / size);
            if kind == "torus" { apart.min(size - apart) } else { apart }
        };
        dims.iter().map(along).sum()
    };
    (text, nodes, std::sync::Arc::new(hops))
}

fn network(kind: usize, dims: Vec<u32>) -> Network {
    let (k, count) = (dims[0], dims.iter().product());
    let tree =
        move |a: u32, b: u32| (0..3).find(|level| a / k.pow(level + 1) == b / k.pow(level + 1)).unwrap() * 2;
    match kind {
        0 => grid("torus", dims),
        1 => grid("mesh", dims),
        2 => (
            format!("fat_tree: {{down: [{k}, {k}, {k}], up: [1, {k}, {k}]}}"),
            k.pow(3),
            std::sync::Arc::new(tree),
        ),
        3 => ("sp: {nodes: 16}".into(), 16, std::sync::Arc::new(|a, b| if a / 4 == b / 4 { 0 } else { 2 })),
        _ => (format!("star: {{nodes: {count}}}"), count, std::sync::Arc::new(|_, _| 0)),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn one_message_takes_its_latency_and_its_size_over_the_rate(
        (kind, dims) in (0..5usize, prop::collection::vec(2..6u32, 1..4)),
        (from, step) in (0..1000u32, 0..1000u32),
        bytes in prop_oneof![0..3u64, 0..20_000u64, 0..500_000u64],
        (rate, link, host, switch, overhead) in (1..50u64, 0..200u64, 0..200u64, 0..200u64, 0..500u64),
        (payload, header, bounded) in (64..5000u64, prop_oneof![Just(0), 1..40u64], any::<bool>()),
    ) {
        let (topology, nodes, hops) = network(kind, dims);
        let (from, to) = (from % nodes, (from + 1 + step % (nodes - 1)) % nodes);
        // Enough for the credit round trip.
        let buffer = if bounded { (2 * (payload + header) + rate * (2 * link.max(host) + switch)).to_string() } else { "unlimited".into() };
        let machine = format!(
            "topology: {{{topology}}}, link: {{bandwidth: {rate}GB/s, latency: {link}ns}}, host_link: {{latency: {host}ns}},
             switch: {{latency: {switch}ns, buffer: {buffer}}}, packet: {{payload: {payload}, header: {header}}},
             mpi: {{send_overhead: {overhead}ns, receive_overhead: {overhead}ns}}"
        );
        let role = |rank| if rank == from { vec![send(to, bytes)] } else if rank == to { vec![recv(from)] } else { vec![] };
        let hops = u64::from(hops(from, to));
        let left = overhead as f64 + (bytes + bytes.div_ceil(payload).max(1) * header) as f64 / rate as f64;
        let done = left + (2 * host + hops * link + (hops + 1) * switch + overhead) as f64;
        for model in Model::ALL {
            let finish = Script::new((0..nodes).map(role)).run(&machine, "", model).unwrap().0.finish;
            for (rank, wanted) in [(from, left), (to, done)] {
                let found = finish[rank as usize].secs() * 1e9;
                prop_assert!((found - wanted).abs() < 0.01 + wanted * 1e-6, "{model:?}: {found} against {wanted}");
            }
        }
    }
}

#[test]
fn a_message_beyond_four_gibibytes_takes_its_time() {
    let script = Script::new([vec![send(1, 10_000_000_000)], vec![recv(0)]]);
    script.assert_finish(&format!("{STAR}, packet: {{payload: 1MiB}}"), "", &[1e7, 1e7 + 1.0]);
}

#[test]
fn bits_bytes_and_binary_prefixes_differ() {
    for (rate, micros) in [("100Gb/s", 80_000.0), ("100GB/s", 10_000.0), ("100GiB/s", 9_313.225_746)] {
        let machine = format!(
            "topology: {{star: {{nodes: 2}}}}, link: {{bandwidth: {rate}}}, packet: {{payload: 1MB}}"
        );
        assert_figure(&machine, "", "name: pingpong, size: 1GB", micros);
    }
}

#[test]
fn a_message_inside_a_node_uses_no_link() {
    let script = Script::new([vec![isend(0, 1000, 0), recv(0), wait(0), send(1, 1000)], vec![recv(0)]]);
    script.assert_finish(STAR, "ranks_per_node: 2", &[0.0, 0.0]);
}
