//! Routes from tables share the channels nearly as well as a topology's own.

use super::imports::{file, from_path};
use super::*;

/// The working cables of a network as an edge list. With a `seed`, the switches come in a random order.
fn edge_list(network: &BuiltTopology, seed: Option<u64>) -> String {
    let fabric = &network.fabric;
    let mut lines = Vec::from_iter(
        (0..fabric.nics())
            .map(NicId)
            .map(|nic| format!("n{} s{}\n", fabric.node_of(nic), fabric.switch_of(nic))),
    );
    for id in fabric.switch_channels().map(ChannelId).filter(|&id| !network.is_dead(id)) {
        let (ends, rate) = (fabric.channels()[id.index()], fabric.link(id).bandwidth.0);
        lines.extend((ends.from < ends.to).then(|| format!("s{} s{} {rate}B/s\n", ends.from, ends.to)));
    }
    let mut lines = Vec::from_iter((0..).zip(lines));
    lines.sort_by_key(|&(line, _)| seed.map_or(line, |seed| mix(seed, line)));
    format!("hosts n[0-{}]\n", fabric.nodes() - 1) + &String::from_iter(lines.into_iter().map(|line| line.1))
}

#[test]
fn an_imported_network_is_loaded_nearly_as_the_same_one_built_in() {
    let fat_tree = |keys| machine(json!({"fat_tree": keys}));
    let dragonfly = json!({"nodes_per_switch": 2, "switches_per_group": 4, "global_ports": 2});
    // A network, and the most that its busiest channel may carry over that with its own routing.
    let cases = [
        (mesh(&[2; 8]), 1.05),
        (torus(&[8, 8, 8]), 1.05),
        (torus(&[12, 12]), 1.05),
        (mesh(&[8, 8]), 1.05),
        (machine(json!({"dragonfly": dragonfly})), 1.15),
        (tree(&[4, 4, 4], &[1, 4, 4]), 1.0),
        (tree(&[8, 4, 4], &[1, 4, 2]), 1.0),
        (fat_tree(json!({"down": [8, 2, 4], "up": [1, 4, 2], "parallel": [1, 2, 2]})), 1.0),
        (fat_tree(json!({"down": [2, 8], "up": [1, 4], "rails": 2})), 1.0),
        (Machine { nics: 2, ..tree(&[4, 6], &[1, 8]) }, 1.0),
        (machine(json!({"sp": {"nodes": 64}})), 1.15),
    ];
    for (machine, most) in cases {
        for seed in [None, Some(1)] {
            let list = file(edge_list(&machine.network(), seed));
            let (imported, own) = (from_path(list.path()), machine.uniform().max);
            let found = imported.uniform().max;
            assert!(found <= most * own + 1e-9, "{found} against {own} on {machine:?}");
            assert!(imported.verdict().cycle.is_empty());
        }
    }
    assert!(mesh(&[2; 8]).routed("shortest-path").uniform().max < 0.525);
    assert!(torus(&[8, 8, 8]).routed("shortest-path").uniform().max < 1.05);
}

#[test]
fn uplinks_that_do_not_divide_the_hosts_are_all_of_use() {
    let fat_tree = |keys| machine(json!({"fat_tree": keys}));
    let mut trees = Vec::from_iter([16, 20, 23].map(|uplinks| tree(&[24, 20], &[1, uplinks])));
    trees.extend([
        tree(&[24, 3], &[1, 16]),
        tree(&[6, 40], &[1, 4]),
        tree(&[6, 4, 9], &[1, 4, 4]),
        tree(&[4, 6, 9], &[1, 4, 4]),
        tree(&[5, 5, 9], &[1, 3, 3]),
        fat_tree(json!({"radix": 40, "nodes": 480, "taper": 1.5})),
        fat_tree(json!({"radix": 10, "nodes": 200, "taper": 1.5})),
        fat_tree(json!({"down": [6, 3, 9], "up": [1, 2, 2], "parallel": [1, 2, 2]})),
        fat_tree(json!({"down": [6, 9], "up": [1, 4], "rails": 2})),
        Machine { nics: 2, ..tree(&[6, 9], &[1, 8]) },
    ]);
    for own in trees {
        // Random uplinks share the traffic exactly.
        let (even, list) = (own.routed("random-up").uniform().max, file(edge_list(&own.network(), Some(1))));
        let imported = from_path(list.path());
        for machine in [&own, &imported, &imported.routed("up-down")] {
            let found = machine.uniform().max;
            assert!(found < 1.1 * even, "{found} against {even} on {machine:?} from {own:?}");
            assert!(machine.verdict().cycle.is_empty());
        }
        // The shortcut for uniform traffic agrees with following each route, with dead cables too.
        for machine in [own.failing(json!({"random_links": 1})), own] {
            let network = machine.network();
            let nodes = || (0..network.fabric.nodes()).map(NodeId);
            let rate = 1.0 / f64::from(network.fabric.nodes());
            let flows = nodes().flat_map(|from| nodes().map(move |to| Flow { from, to, rate })).collect();
            let followed = channel_loads(&network, &Demand { uniform: 0.0, flows }).unwrap().by_channel;
            machine.uniform().by_channel.into_iter().zip(followed).for_each(|(a, b)| assert_close(a, b));
        }
    }
    // No shift puts more flows on a cable than it must.
    for (machine, nodes) in [(tree(&[6, 5], &[1, 4]), 30), (tree(&[6, 4, 3], &[1, 4, 4]), 72)] {
        (1..nodes).for_each(|shift| assert!(machine.permuted(|node| (node + shift) % nodes).max <= 2.0));
    }
}

#[test]
fn routes_follow_the_number_and_the_rates_of_uplinks() {
    // Each leaf has 8 GB/s to the spines, of which its 16 hosts at 1 GB/s would need 12.
    let hosts = "hosts n[0-63]\nn[0-15] l0\nn[16-31] l1\nn[32-47] l2\nn[48-63] l3\n";
    for uplinks in
        ["l[0-3] s0 6GB/s\nl[0-3] s1 2GB/s\n".to_owned(), "l[0-3] s0\n".repeat(6) + "l[0-3] s[1-2]\n"]
    {
        let list = file(hosts.to_owned() + &uplinks);
        for routing in ["shortest-path", "up-down"] {
            let found = from_path(list.path()).routed(routing).uniform().ideal_throughput;
            assert!(found > 0.9 * 8.0 / 12.0, "{found} with {uplinks}");
        }
    }
}

#[test]
fn routes_are_balanced_again_after_failures() {
    let list = file(edge_list(&tree(&[8, 8], &[1, 8]).network(), None));
    let damaged =
        from_path(list.path()).failing(json!({"links": [["s0", "s8"], ["s1", "s9"], ["s1", "s10"]]}));
    // The 8 hosts of s1 send 7 over the 6 uplinks that it has left.
    assert!(damaged.uniform().max < 1.15 * 7.0 / 6.0, "{}", damaged.uniform().max);
    let cube = file(edge_list(&mesh(&[2; 7]).network(), None));
    let found = from_path(cube.path()).failing(json!({"random_links": 5})).uniform().max;
    assert!(found < 0.75, "{found}");
}

#[test]
fn a_tree_with_a_few_dead_cables_keeps_its_regular_routes_and_has_no_hot_spot() {
    let parallel = machine(json!({"fat_tree": {"down": [16, 8], "up": [1, 4], "parallel": [1, 4]}}));
    for whole in [tree(&[12, 12, 16], &[1, 12, 12]), tree(&[8, 8, 8], &[1, 8, 8]), parallel] {
        let damaged = whole.routed("shortest-path").failing(json!({"random_links": 3}));
        assert!(damaged.uniform().max < 1.3, "{} on {whole:?}", damaged.uniform().max);
        let nodes = whole.network().fabric.nodes();
        let shifted = damaged.permuted(|node| (node + nodes / 2 + 5) % nodes).by_channel;
        let shared = shifted.iter().filter(|&&load| load > 1.5).count();
        assert!(shared <= 36, "{shared} channels carry two flows on {whole:?}");
    }
}

#[test]
fn a_route_does_not_depend_on_which_were_asked_for_before() {
    // This one is large enough for its tables to be filled only as far as needed.
    let machine = torus(&[13, 13, 13]).routed("shortest-path");
    let (forwards, backwards) = (machine.network(), machine.network());
    let mut routes = Vec::from_iter((0..60).rev().map(|to| route(&backwards, 1000, to, 0)));
    routes.reverse();
    assert_eq!(routes, Vec::from_iter((0..60).map(|to| route(&forwards, 1000, to, 0))));
}
