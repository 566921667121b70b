//! Transfers through the `Network` trait.

use hopsim_sim::network::{Contended, Model, Transfer};
use hopsim_sim::random::{below, mix};
use hopsim_sim::{ChannelId, Rate, ResourceId, Time};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{Delivery, Machine, assert_near, message};

fn using(resources: &[u32], transfer: Transfer) -> Transfer {
    Transfer { resources: resources.iter().copied().map(ResourceId).collect(), ..transfer }
}

/// One transfer's delivery in the flow and in the packet model.
fn both(machine: &Machine, transfer: Transfer) -> [Delivery; 2] {
    let transfers = [(Time(12_345), transfer)];
    [Model::Flow, Model::Packet].map(|model| machine.run(model, &transfers).unwrap().0[0])
}

fn star(rest: Value) -> Machine {
    let mut keys =
        json!({"topology": {"star": {"nodes": 8}}, "link": {"bandwidth": "10GB/s", "latency": "100ns"}});
    keys.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    Machine::new(keys)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn an_idle_network_takes_the_time_of_the_flow_model(
        rate in prop::sample::select(vec!["7.5GB/s", "54.5Gb/s", "40MB/s", "unlimited"]),
        host in prop::sample::select(vec![None, Some("unlimited"), Some("33GB/s")]),
        switching in prop::sample::select(vec!["cut-through", "store-and-forward", "wormhole"]),
        (latency, switch) in (0..3u64, 0..3u64),
        (payload, header) in (1..3000u64, prop::sample::select(vec![0, 18])),
        bytes in prop_oneof![0..3u64, 0..100_000u64],
        cap in prop::sample::select(vec![f64::INFINITY, 3.1e9, 7e6]),
        (from, to) in (0..15u32, 0..15u32),
    ) {
        // A fast link between slow ones cannot cut through, which another test covers.
        prop_assume!(rate != "unlimited" || host != Some("33GB/s"));
        let machine = Machine::new(json!({
            "topology": {"torus": {"dims": [5, 3]}},
            "link": {"bandwidth": rate, "latency": format!("{}ns", 70 * latency)},
            "host_link": {"bandwidth": host.unwrap_or(rate), "latency": format!("{}ns", 9 * latency)},
            "switch": {"latency": format!("{}ns", 11 * switch), "switching": switching},
            "packet": {"payload": payload, "header": header},
            "resources": ["5GB/s"],
        }));
        let resources: &[u32] = if bytes % 2 == 0 { &[0] } else { &[] };
        let [flow, packet] = both(&machine, Transfer { cap: Rate(cap), ..using(resources, message(from, to, bytes)) });
        prop_assert!(flow.left.0.abs_diff(packet.left.0) <= 1, "{flow:?} {packet:?}");
        prop_assert!(flow.arrives.0.abs_diff(packet.arrives.0) <= 8, "{flow:?} {packet:?}");
    }
}

#[test]
fn mixed_rates_cost_at_most_a_packet_time_per_hop() {
    let machine = Machine::new(json!({
        "topology": {"mesh": {"dims": [4]}},
        "link": {"bandwidth": "40GB/s"},
        "host_link": {"bandwidth": "10GB/s"},
    }));
    let [flow, packet] = both(&machine, message(0, 3, 409_600));
    // The first fast link waits until it cannot run dry: a slow packet time less a fast one.
    assert_eq!((packet.left, packet.arrives - flow.arrives), (flow.left, Time(409_600 - 102_400)));
}

#[test]
fn rounding_does_not_pile_up_over_a_million_packets() {
    let machine = star(json!({"link": {"bandwidth": "7.5GB/s"}, "packet": {"payload": 256}}));
    let [flow, packet] = both(&machine, message(0, 1, 256_000_000));
    assert_eq!((flow.left, flow.arrives), (packet.left, packet.arrives));
    // Two senders keep one link busy, whose clock then has to keep the fractions.
    let machine = star(
        json!({"link": {"bandwidth": "7.5GB/s"}, "packet": {"payload": 256}, "switch": {"buffer": 1024}}),
    );
    let deliveries = machine.together([message(0, 2, 30_000_000), message(1, 2, 30_000_000)]).unwrap();
    assert!(
        deliveries[0].arrives.max(deliveries[1].arrives).0.abs_diff(8_000_000_000) <= 5,
        "{deliveries:?}"
    );
}

#[test]
fn a_long_message_costs_one_event_a_hop_and_one_to_send_each_packet() {
    let machine = Machine::new(json!({
        "topology": {"torus": {"dims": [8, 8]}},
        "link": {"bandwidth": "7.5GB/s", "latency": "80ns"},
        "switch": {"latency": "50ns", "buffer": "4KiB"},
        "packet": {"payload": 256, "header": 16},
    }));
    let (_, stats) = machine.run(Model::Packet, &[(Time::ZERO, message(0, 27, 2_560_000))]).unwrap();
    assert_eq!(stats.packet_hops, 70_000);
    assert!(stats.events <= 80_010, "{}", stats.events);
    let used: Vec<u64> = stats.carried.into_iter().filter(|&bytes| bytes > 0).collect();
    assert_eq!(used, [2_720_000; 8]);
}

#[test]
fn messages_of_one_nic_take_turns() {
    let deliveries = star(json!({}))
        .together([message(0, 1, 4_096_000), message(0, 2, 1_024_000), message(0, 3, 0)])
        .unwrap();
    assert_near(deliveries[1].left.secs(), 204.8e-6, 0.003);
    assert_eq!(deliveries[0].left, Time::from_nanos(512_000));
    assert_eq!(deliveries[1].contended, Some(Contended::Channel(ChannelId(0))));
    assert!(deliveries[2].arrives < Time::from_nanos(1100));
}

#[test]
fn transfers_and_copies_share_a_part_of_the_node_as_in_the_flow_model() {
    let machine = star(json!({"resources": ["4GB/s"], "packet": {"payload": 256, "header": 32}}));
    let copy = Transfer { bytes: 300_000, ..Transfer::default() };
    let transfers = [(0, message(0, 1, 1_000_000)), (50, copy), (70, message(2, 3, 400_000))]
        .map(|(micros, transfer)| (Time::from_nanos(1000 * micros), using(&[0], transfer)));
    let [flow, packet] = [Model::Flow, Model::Packet].map(|model| machine.run(model, &transfers).unwrap().0);
    assert_eq!(flow, packet);
    assert_eq!(packet[2].contended, Some(Contended::Resource(ResourceId(0))));
}

#[test]
fn a_long_message_speeds_up_when_many_short_rivals_finish() {
    let machine = star(json!({"resources": ["9GB/s"]}));
    let short = (0..1000).map(|_| message(0, 2, 8));
    let transfers = [message(0, 1, 1_000_000)].into_iter().chain(short).map(|transfer| using(&[0], transfer));
    assert_near(machine.together(transfers).unwrap()[0].left.secs(), 1_008_000.0 / 9e9, 0.001);
}

#[test]
fn a_transfer_that_the_network_holds_back_leaves_the_node_to_others() {
    // Five senders meet at node 7, so the first gets 2 GB/s and leaves 6 of its node's 8 GB/s.
    let machine = star(json!({"resources": ["8GB/s"], "switch": {"buffer": "16KiB"}}));
    let incast = (0..5).map(|from| using(&[0][..usize::from(from == 0)], message(from, 7, 20_000_000)));
    let deliveries = machine.together(incast.chain([using(&[0], message(5, 6, 30_000_000))])).unwrap();
    assert_near(deliveries[5].left.secs(), 30e6 / 6e9, 0.02);
}

#[test]
fn every_transfer_arrives_whatever_the_switch_and_the_routing() {
    let switches = [
        json!({"buffer": 160}),
        json!({"buffer": 160, "switching": "store-and-forward", "latency": "3ns", "virtual_channels": 5}),
        json!({"buffer": 9, "switching": "wormhole"}),
        json!({"buffer": 31, "switching": "wormhole", "flit": 8, "central_queue": 96}),
        json!({}),
    ];
    let links = [json!({"bandwidth": "3GB/s", "latency": "4ns"}), json!({"bandwidth": "unlimited"})];
    for (number, switch) in (0..).zip(&switches) {
        let bubbles =
            ["direction-order", "adaptive"].into_iter().filter(|_| switch["switching"] != "wormhole");
        for routing in ["dimension-order", "valiant"].into_iter().chain(bubbles) {
            for (link, host_link) in links.iter().flat_map(|link| links.iter().map(move |host| (link, host)))
            {
                let machine = Machine::new(json!({
                    "topology": {"torus": {"dims": [5, 4]}}, "routing": routing, "switch": switch,
                    "link": link, "host_link": host_link,
                    "packet": {"payload": 64, "header": 16}, "resources": ["20GB/s"],
                }));
                let transfers: Vec<_> = (0..200)
                    .map(|index| {
                        let draw = |salt, count| below(mix(mix(number, index), salt), count);
                        let bytes = draw(3, 1 << draw(4, 13)).into();
                        let transfer = message(draw(1, 20), draw(2, 20), bytes);
                        (Time(index / 8 * 1000), using(&[0][..draw(5, 2) as usize], transfer))
                    })
                    .collect();
                let (_, stats) = machine.run(Model::Packet, &transfers).unwrap();
                let bytes: u64 = transfers.iter().map(|(_, t)| machine.packet.wire_bytes(t.bytes)).sum();
                let host_channels = stats.carried.chunks(20).take(2).map(|side| side.iter().sum::<u64>());
                assert!(host_channels.eq([bytes; 2]), "{routing} {switch}");
            }
        }
    }
}
