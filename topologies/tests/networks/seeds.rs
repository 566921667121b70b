//! What the seed decides, and settings that change nothing.

use super::conformance::intact_and_damaged;
use super::*;

#[test]
fn a_routing_says_exactly_whether_the_seed_changes_its_routes() {
    let lone_choices = [
        torus(&[5, 3]).routed(json!({"ties": "random"})),
        torus(&[4, 3]).routed(json!({"ties": "random"})),
        torus(&[5]).routed("adaptive"),
        tree(&[3, 3], &[1, 1]).routed("hashed"),
    ];
    for machine in intact_and_damaged().into_iter().chain(lone_choices) {
        let routes = |seed: u64| {
            let network = build(&TopologySpec { seed, ..machine.spec() }).unwrap();
            let nics = network.fabric.nics();
            let walk = |pair: u32| {
                let (mut path, draw) =
                    (Vec::new(), Draw { message: mix(seed, pair.into()), packet: 0, is_piece: false });
                // Adaptive routings meet both equal and unequal loads.
                let load = |channel: ChannelId| mix(pair.into(), channel.0.into()) % 2;
                network.routing.walk(
                    &network.fabric,
                    NicId(pair / nics),
                    NicId(pair % nics),
                    draw,
                    &load,
                    &mut path,
                );
                path
            };
            (network.routing.info().random, Vec::from_iter((0..nics * nics).map(walk)))
        };
        let (random, first) = routes(1);
        assert_eq!((2..5).any(|seed| routes(seed).1 != first), random.is_some(), "{machine:?}");
    }
}

#[test]
fn fixed_ties_split_evenly() {
    let doubled = machine(json!({"torus": {"dims": [2, 2, 4], "doubled": true}}));
    for machine in
        [torus(&[4]), torus(&[8, 8]), torus(&[6, 4]), torus(&[4, 2, 2, 2]), torus(&[10, 6]), doubled]
    {
        let (fixed, random) = (machine.routed(json!({"ties": "fixed"})), machine.uniform());
        fixed.uniform().by_channel.iter().zip(&random.by_channel).for_each(|(a, b)| assert_close(*a, *b));
        let (usual, fixed) = (build(&machine.spec()).unwrap(), fixed.network());
        assert!((0..usual.fabric.nics()).all(|to| route(&usual, 1, to, 0) == route(&fixed, 1, to, 1)));
    }
    assert_close(torus(&[8, 8]).routed(json!({"ties": "fixed"})).permuted(|node| node ^ 4).max, 2.0);
}

#[test]
fn failures_say_whether_the_seed_chose_them() {
    let slow = json!({"degraded": [{"random": 1, "latency": "1us"}]});
    let cases = [
        (json!({"random_links": 1}), true),
        (slow, true),
        (json!({"random_links": 1, "seed": 3}), false),
        (json!({"links": [[0, 1]]}), false),
    ];
    for (failures, random) in cases {
        assert_eq!(torus(&[4, 4]).failing(failures).network().random_failures, random);
    }
}

#[test]
fn keys_without_effect_are_listed() {
    let slow_and_dead = json!({"nodes": [1], "degraded": [{"node": 1, "latency": "1us"}]});
    let cases = [
        (torus(&[5, 3]).routed(json!({"ties": "positive"})), "routing.ties"),
        (mesh(&[4, 4]).routed(json!({"avoidance": "bubble"})), "routing.avoidance"),
        (torus(&[4, 1]).routed(json!({"order": [1, 0]})), "routing.order"),
        (torus(&[4, 4]).routed(json!({"repair": "shortest-path"})), "routing.repair"),
        (machine(json!({"torus": {"dims": [4, 4], "doubled": true}})), "topology.torus.doubled"),
        (
            machine(json!({"mesh": {"dims": [4, 1], "links": [{}, {"latency": "1us"}]}})),
            "topology.mesh.links.1",
        ),
        (machine(json!({"fat_tree": {"radix": 8, "nodes": 8, "taper": 2}})), "topology.fat_tree.taper"),
        (tree(&[4, 4], &[1, 1]).routed("adaptive"), "routing"),
        (machine(json!({"sp": {"nodes": 16, "frame_cables": 8}})), "topology.sp.frame_cables"),
        (torus(&[4]).failing(json!({"seed": 3})), "failures.seed"),
        (torus(&[4]).failing(slow_and_dead), "failures.degraded.0"),
    ];
    for (machine, key) in cases {
        let keys = Vec::from_iter(machine.network().unused.into_iter().map(|(key, _)| key));
        assert_eq!(keys, [format!("machine.{key}")]);
    }
    let options =
        json!({"ties": "parity", "avoidance": "bubble", "order": [1, 0], "repair": "shortest-path"});
    assert_eq!(
        torus(&[4, 4]).routed(options).failing(json!({"random_links": 1, "seed": 2})).network().unused,
        []
    );
}
