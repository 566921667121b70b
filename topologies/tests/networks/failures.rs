//! Dead and degraded parts. The conformance test covers routes and deadlock with dead cables.

use hopsim_topologies::figures;

use super::*;

fn dead(machine: &Machine) -> Vec<u32> {
    let network = machine.network();
    network.fabric.switch_channels().filter(|&id| network.is_dead(ChannelId(id))).collect()
}

#[test]
fn routes_that_meet_nothing_dead_stay_as_they_were() {
    for machine in [torus(&[6, 6]), torus(&[4, 3, 3]).routed("direction-order"), tree(&[4, 3, 3], &[1, 4, 3])]
    {
        let (before, after) = (machine.network(), machine.failing(json!({"random_links": 3})).network());
        assert_eq!(after.cables, before.cables - 3);
        let mut moved = 0;
        for (from, to) in (0..36 * 36).map(|pair| (pair / 36, pair % 36)) {
            let old = route(&before, from, to, 0).unwrap();
            let broken = old.iter().any(|&channel| after.is_dead(channel));
            assert_eq!(route(&after, from, to, 0).unwrap() != old, broken);
            moved += u32::from(broken);
        }
        assert!(moved > 0);
    }
}

#[test]
fn a_first_and_a_last_step_pass_a_dead_cable() {
    let angara = torus(&[8, 8]).routed("direction-order").failing(json!({"links": [[1, 2]]})).network();
    let switches =
        route(&angara, 0, 3, 0).unwrap().into_iter().map(|id| angara.fabric.channels()[id.index()].to.0);
    // Five hops: the other way round the ring, which is preferred to two steps of equal length.
    assert_eq!(switches.collect::<Vec<_>>(), [7, 6, 5, 4, 3]);
    assert_eq!(route(&angara, 1, 2, 0).unwrap().len(), 3);
}

#[test]
fn a_maze_is_still_routed() {
    // What is left of a 4x4 mesh is one winding line.
    let cut = [[0, 4], [1, 5], [2, 6], [5, 9], [6, 10], [7, 11], [8, 12], [9, 13], [10, 14]];
    let maze = mesh(&[4, 4]).failing(json!({"links": cut}));
    assert_eq!(route(&maze.network(), 0, 12, 0).unwrap().len(), 15);
    assert!(maze.verdict().cycle.is_empty());
    assert!(flood(&maze.network(), Some(1), &Destinations::Uniform).is_ok());
}

#[test]
fn a_dead_spine_spreads_its_traffic_over_the_rest() {
    let machine = tree(&[4, 6], &[1, 4]).failing(json!({"random_switches": 1}));
    assert_eq!((machine.network().cables, figures(&machine.network()).unreachable_pairs), (18, 0));
    assert!(machine.uniform().max < 1.5 * tree(&[4, 6], &[1, 4]).uniform().max);
}

#[test]
fn a_cut_is_reported_as_unreachable_pairs() {
    for failures in [json!({"nodes": [2]}), json!({"switches": [2]}), json!({"links": [[1, 2], [3, 2]]})] {
        let network = torus(&[6]).failing(failures).network();
        assert_eq!(figures(&network).unreachable_pairs, 10);
        assert!(route(&network, 0, 2, 0).is_none() && route(&network, 1, 3, 0).is_some());
        let to_two = Destinations::Fixed(vec![NodeId(2); 6]);
        assert!(flood(&network, None, &to_two).unwrap_err().to_string().contains("node 2"));
    }
}

#[test]
fn random_failures_follow_the_seed_and_nest() {
    let with = |count, seed| dead(&torus(&[6, 6]).failing(json!({"random_links": count, "seed": seed})));
    assert_eq!((with(4, 1), with(4, 1).len()), (with(4, 1), 8));
    assert_ne!(with(4, 1), with(4, 2));
    assert!(with(4, 1).iter().all(|channel| with(9, 1).contains(channel)));
}

#[test]
fn parallel_cables_fail_one_by_one() {
    let doubled = machine(json!({"torus": {"dims": [2], "doubled": true}}));
    let once = doubled.failing(json!({"links": [[0, 1]]})).network();
    assert!((0..8).all(|sample| route(&once, 0, 1, sample).is_some_and(|path| path.len() == 1)));
    assert!(route(&doubled.failing(json!({"links": [[0, 1], [1, 0]]})).network(), 0, 1, 0).is_none());
}

#[test]
fn degraded_cables_change_speeds_and_no_routes() {
    let slow = json!([{"link": [2, 1], "bandwidth": "100MB/s"}, {"node": 3, "latency": "9ns"}]);
    let machine = torus(&[8]).failing(json!({"degraded": slow}));
    let network = machine.network();
    let link = |from, to| network.fabric.link(route(&network, from, to, 0).unwrap()[0]);
    assert_eq!([link(1, 2).bandwidth, link(2, 1).bandwidth, link(2, 3).bandwidth], [1e8, 1e8, 1e9].map(Rate));
    assert_eq!(network.fabric.link(network.fabric.ejection(NicId(3))).latency, Time::from_nanos(9));
    assert_eq!(network.routing.info().classes, 2);
    assert_close(machine.uniform().ideal_throughput, 0.1);
}

#[test]
fn a_large_damaged_tree_has_exact_loads() {
    // Following the routes from each of its 8,192 leaves to every node would take too many steps.
    let machine = tree(&[4, 16, 16, 32], &[1, 4, 4, 4]);
    let (before, after) = (machine.uniform(), machine.failing(json!({"links": [[0, 8192]]})).uniform());
    assert!(before.mean_hops <= after.mean_hops + 1e-9 && after.mean_hops < before.mean_hops + 0.01);
    assert_ne!(before.by_channel, after.by_channel);
}

#[test]
fn random_routes_on_a_damaged_tree_load_it_as_packets_do() {
    const PACKETS: u32 = 20_000;
    let keys = json!({"fat_tree": {"down": [2, 2, 2], "up": [1, 2, 1], "parallel": [1, 2, 3]}});
    for seed in 0..4 {
        let machine =
            machine(keys.clone()).routed("random-up").failing(json!({"random_links": 5, "seed": seed}));
        let (network, exact) = (machine.network(), machine.permuted(|node| 7 - node).by_channel);
        let mut drawn = vec![0.0; exact.len()];
        for path in (0..8 * PACKETS).filter_map(|packet| route(&network, packet % 8, 7 - packet % 8, packet))
        {
            path.iter().for_each(|channel| drawn[channel.index()] += 1.0 / f64::from(PACKETS));
        }
        assert!(
            drawn.iter().zip(&exact).skip(16).all(|(drawn, exact)| (drawn - exact).abs() < 0.02),
            "{seed}"
        );
    }
}
