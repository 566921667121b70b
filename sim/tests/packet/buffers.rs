//! Switching modes, credits, the central queue and deadlock.

use hopsim_sim::network::Model;
use hopsim_sim::traffic::Destinations;
use hopsim_sim::{ErrorKind, NodeId, Time};
use serde_json::{Value, json};

use crate::{Machine, assert_near, message};

/// Fifteen switches in a row, with a byte a nanosecond and 8 ns a hop between them.
fn row(switch: Value, payload: u64) -> Machine {
    Machine::new(json!({
        "topology": {"mesh": {"dims": [15]}},
        "link": {"bandwidth": "1GB/s", "latency": "8ns"},
        "host_link": {"bandwidth": "unlimited"},
        "switch": switch,
        "packet": {"payload": payload},
    }))
}

#[test]
fn store_and_forward_sends_a_packet_again_at_every_hop() {
    let nanos = |switch| row(switch, 100).together([message(0, 14, 100)]).unwrap()[0].arrives.0 / 1000;
    assert_eq!(nanos(json!({"switching": "store-and-forward"})), 1512);
    assert_eq!(nanos(json!({"switching": "cut-through"})), 212);
    assert_eq!(nanos(json!({"switching": "wormhole", "buffer": 20, "flit": 1})), 212);
}

#[test]
fn a_link_carries_one_buffer_for_each_credit_round_trip() {
    // A credit is back after 8 ns there, 4 ns to read the flit or packet out, and 8 ns back.
    for (switching, payload) in [(json!({}), 4), (json!({"switching": "wormhole", "flit": 4}), 100)] {
        for buffer in [4, 8, 16, 20, 40] {
            let mut switch = switching.clone();
            switch["buffer"] = buffer.into();
            let arrives = row(switch, payload).together([message(0, 2, 40_000)]).unwrap()[0].arrives;
            assert_near(40_000e-9 / arrives.secs(), (f64::from(buffer) / 20.0).min(1.0), 0.002);
        }
    }
}

fn saturated_star(ports: u32, switch: Value) -> f64 {
    let machine = Machine::new(json!({
        "topology": {"star": {"nodes": ports}}, "link": {"bandwidth": "1GB/s"},
        "switch": switch, "packet": {"payload": 32},
    }));
    let outcome = machine.offer(Model::Packet, &Destinations::Uniform, 1.5, 500).unwrap();
    assert!(outcome.saturated);
    outcome.accepted
}

#[test]
fn saturated_fifo_inputs_give_the_textbook_throughput() {
    for (ports, throughput) in [(2, 0.75), (4, 0.655), (8, 0.618)] {
        assert_near(saturated_star(ports, json!({"buffer": 128})), throughput, 0.015);
    }
}

#[test]
fn virtual_channels_and_a_central_queue_lift_head_of_line_blocking() {
    let with_vcs = saturated_star(8, json!({"buffer": 64, "virtual_channels": 8}));
    assert!(with_vcs > 1.1 * 0.618, "{with_vcs}");
    // The same memory: 1 KiB shared, or 128 more bytes at each of the 8 inputs.
    let private = saturated_star(8, json!({"switching": "wormhole", "flit": 8, "buffer": 31 + 128}));
    let shared =
        saturated_star(8, json!({"switching": "wormhole", "flit": 8, "buffer": 31, "central_queue": 1024}));
    assert_near(private, 0.618, 0.02);
    assert!(shared > 0.85, "{shared}");
}

#[test]
fn more_virtual_channels_do_not_slow_a_saturated_switch_down() {
    let accepted =
        [2, 4, 8, 16].map(|vcs| saturated_star(16, json!({"buffer": 512, "virtual_channels": vcs})));
    assert!(accepted.is_sorted_by(|fewer, more| *more > 0.99 * fewer), "{accepted:?}");
    assert!(accepted[3] > 1.05 * accepted[0], "{accepted:?}");
}

#[test]
fn a_blocked_worm_fills_the_central_queue_and_then_backs_up() {
    let left = |central_queue: u64| {
        let machine = Machine::new(json!({
            "topology": {"star": {"nodes": 3}}, "link": {"bandwidth": "1GB/s"}, "packet": {"payload": 256},
            "switch": {"switching": "wormhole", "flit": 8, "buffer": 32, "central_queue": central_queue},
        }));
        let deliveries = machine.together([message(0, 2, 256), message(1, 2, 256)]).unwrap();
        assert_eq!([deliveries[0].arrives, deliveries[1].arrives], [256, 512].map(Time::from_nanos));
        deliveries[1].left.0 / 1000
    };
    // The second sender is done once the rest of its packet fits into the switch.
    assert_eq!([left(0), left(64), left(1024)], [512 - 24, 512 - 24 - 64, 256]);
}

fn tornado(routing: Value, switch: Value) -> hopsim_sim::Result<f64> {
    let machine = Machine::new(json!({
        "topology": {"torus": {"dims": [8, 8]}}, "routing": routing, "switch": switch,
        "link": {"bandwidth": "1GB/s", "latency": "1ns"}, "packet": {"payload": 8},
    }));
    let shifted = (0..64).map(|node| NodeId((node + 3) % 8 + (node / 8 + 3) % 8 * 8));
    Ok(machine.offer(Model::Packet, &Destinations::Fixed(shifted.collect()), 1.0, 3)?.accepted)
}

#[test]
fn a_torus_drains_with_the_smallest_legal_buffers() {
    for (routing, switch) in [
        ("dimension-order", json!({"buffer": 8})),
        ("dimension-order", json!({"buffer": 1, "switching": "wormhole"})),
        ("direction-order", json!({"buffer": 16})),
        ("adaptive", json!({"buffer": 16})),
    ] {
        let accepted = tornado(routing.into(), switch).unwrap();
        assert!(accepted > 0.02 && accepted < 0.34, "{routing}: {accepted}");
    }
}

#[test]
fn without_avoidance_it_stops_with_the_cycle() {
    let unsafe_routing = json!({"name": "dimension-order", "avoidance": "none"});
    for switch in [
        json!({"buffer": 8}),
        json!({"buffer": 2, "switching": "wormhole"}),
        json!({"buffer": 2, "switching": "wormhole", "central_queue": 16}),
    ] {
        let error = tornado(unsafe_routing.clone(), switch).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unfinished);
        let text = error.to_string();
        let links = text.lines().filter_map(|line| line.split(',').next()?.trim().split_once(" -> "));
        let links: Vec<_> = links.collect();
        assert!(text.starts_with("deadlock") && links.len() == 8, "{text}");
        assert!((0..8).all(|link| links[link].1 == links[(link + 1) % 8].0), "{text}");
    }
}

#[test]
fn transfers_that_lock_up_are_an_error_too() {
    let machine = Machine::new(json!({
        "topology": {"torus": {"dims": [8]}}, "routing": {"avoidance": "none"},
        "link": {"bandwidth": "1GB/s"}, "switch": {"buffer": "4KiB"},
    }));
    let error = machine.together((0..8).map(|node| message(node, (node + 3) % 8, 1 << 20))).unwrap_err();
    assert!(error.to_string().starts_with("deadlock"), "{error}");
}

#[test]
fn settings_that_cannot_work_are_refused_by_key() {
    for (routing, switch, key, remedy) in [
        ("dimension-order", json!({"buffer": 4095}), "buffer", "at least 4KiB"),
        ("direction-order", json!({"buffer": 8191}), "buffer", "at least 8KiB"),
        ("dimension-order", json!({"virtual_channels": 1}), "virtual_channels", "at least 2"),
        ("direction-order", json!({"virtual_channels": 0}), "virtual_channels", "at least 1"),
        ("direction-order", json!({"switching": "wormhole"}), "switching", "cut-through"),
        ("dimension-order", json!({"central_queue": 1024}), "central_queue", "wormhole"),
        ("dimension-order", json!({"flit": 8}), "flit", "wormhole"),
        ("dimension-order", json!({"switching": "wormhole", "flit": 0}), "flit", "8B"),
        ("dimension-order", json!({"switching": "wormhole", "buffer": 0}), "buffer", "at least 1B"),
        (
            "dimension-order",
            json!({"switching": "wormhole", "flit": 8, "central_queue": 4}),
            "central_queue",
            "8B",
        ),
    ] {
        let keys =
            json!({"topology": {"torus": {"dims": [4]}}, "link": {}, "routing": routing, "switch": switch});
        let error = Machine::new(keys).together([]).unwrap_err();
        assert_eq!(error.faulty_key(), Some(&*format!("machine.switch.{key}")));
        assert!(error.to_string().contains(remedy), "{error}");
    }
}
