//! Open-loop traffic.

use hopsim_sim::network::Model;
use hopsim_sim::traffic::{self, Destinations, Experiment};
use hopsim_sim::{Error, NodeId, Time};
use serde_json::{Value, json};

use crate::{Machine, assert_near};

fn machine(topology: Value, routing: &str, switch: Value) -> Machine {
    Machine::new(json!({
        "topology": topology, "routing": routing, "switch": switch,
        "link": {"bandwidth": "1GB/s", "latency": "1ns"}, "packet": {"payload": 8},
    }))
}

fn router() -> Value {
    json!({"latency": "3ns", "virtual_channels": 4, "buffer": 16})
}

fn shift(nodes: u32, by: u32) -> Destinations {
    Destinations::Fixed((0..nodes).map(|node| NodeId((node + by) % nodes)).collect())
}

#[test]
fn a_source_alone_is_an_m_d_1_queue() {
    let star = machine(json!({"star": {"nodes": 4}}), "direct", json!({}));
    for load in [0.2, 0.5, 0.8] {
        let outcome = star.offer(Model::Packet, &shift(4, 1), load, 400).unwrap();
        let latency = outcome.latency.unwrap();
        assert_near(latency.mean, (2.0 + 8.0 + 4.0 * load / (1.0 - load)) * 1e-9, 0.03);
        assert_near(outcome.accepted, load, 0.015);
        assert!(!outcome.saturated && latency.p50 < latency.p99 && latency.p99 < latency.slowest.latency);
    }
}

#[test]
fn every_model_has_the_same_latency_at_zero_load_and_saturates_at_a_full_link() {
    let ring = machine(json!({"torus": {"dims": [8]}}), "dimension-order", json!({"latency": "3ns"}));
    for model in Model::ALL {
        let idle = ring.offer(model, &shift(8, 3), 0.001, 400).unwrap();
        assert_near(idle.latency.unwrap().p50.secs(), (4.0 * 4.0 + 9.0) * 1e-9, 0.001);
        // Three messages share each link, which only the analytic model does not see.
        let limit = if model == Model::Analytic { 1.0 } else { 1.0 / 3.0 };
        let full = ring.offer(model, &shift(8, 3), 1.5 * limit, 50).unwrap();
        assert!(full.saturated && full.accepted < limit * 1.01, "{model:?} {full:?}");
        // Past saturation, switches that take turns let new packets crowd out those under way.
        if model != Model::Packet {
            assert_near(full.accepted, limit, 0.01);
        }
        assert!(!ring.offer(model, &shift(8, 3), 0.7 * limit, 50).unwrap().saturated, "{model:?}");
    }
}

#[test]
fn balancing_both_ways_round_a_ring_beats_minimal_routing() {
    let switch = json!({"virtual_channels": 16, "buffer": 64});
    let ring = |routing| machine(json!({"torus": {"dims": [8]}}), routing, switch.clone());
    let minimal = ring("dimension-order").offer(Model::Packet, &shift(8, 3), 0.4, 100).unwrap();
    assert!(minimal.saturated && minimal.accepted < 0.335 && minimal.non_minimal == Some(0.0));
    let weighted = ring("weighted-direction").offer(Model::Packet, &shift(8, 3), 0.4, 100).unwrap();
    assert!(!weighted.saturated);
    assert_near(weighted.non_minimal.unwrap(), 3.0 / 8.0, 0.02);
    assert!(ring("weighted-direction").offer(Model::Packet, &shift(8, 3), 0.56, 100).unwrap().saturated);
}

#[test]
fn adaptive_routing_equals_static_when_idle_and_beats_it_on_transpose() {
    let transpose = Destinations::Fixed((0..64).map(|node| NodeId(node % 8 * 8 + node / 8)).collect());
    let run = |routing, load| {
        let mesh = machine(json!({"mesh": {"dims": [8, 8]}}), routing, router());
        mesh.offer(Model::Packet, &transpose, load, 30).unwrap()
    };
    let idle = |routing| run(routing, 0.002).latency.unwrap().mean;
    assert_near(idle("adaptive"), idle("dimension-order"), 0.003);
    assert!(run("dimension-order", 0.25).saturated && !run("adaptive", 0.25).saturated);
}

#[test]
fn the_slowest_packet_can_be_followed_hop_by_hop() {
    let tree = machine(json!({"fat_tree": {"down": [4, 4, 4], "up": [1, 4, 4]}}), "adaptive", router());
    let (warmup, measure, destinations) =
        (Time::from_nanos(1000), Time::from_nanos(5000), &Destinations::Uniform);
    let experiment =
        Experiment { destinations, load: 0.5, size: 8, warmup, measure, seed: 7, trace_slowest: true };
    let outcome = traffic::run(tree.config(), Model::Packet, &experiment, &mut |_| Ok(())).unwrap();
    let (slowest, fabric) = (outcome.latency.unwrap().slowest, &tree.topology.fabric);
    let ends: Vec<_> = slowest.trail.iter().map(|&(channel, _)| fabric.ends(channel)).collect();
    assert!(ends.windows(2).all(|pair| pair[0].1 == pair[1].0), "{ends:?}");
    assert_eq!(ends[0].0, format!("node {}", slowest.from));
    assert_eq!(ends[ends.len() - 1].1, format!("node {}", slowest.to));
    assert_eq!(slowest.trail[ends.len() - 1].1 + Time::from_nanos(9), slowest.created + slowest.latency);
}

#[test]
fn a_loaded_torus_takes_few_events_a_hop() {
    let torus = machine(json!({"torus": {"dims": [8, 8, 8]}}), "dimension-order", router());
    let stats = torus.offer(Model::Packet, &Destinations::Uniform, 0.3, 2).unwrap().stats;
    let events = stats.events as f64 / stats.packet_hops as f64;
    assert!(events < 1.7, "{events}");
}

#[test]
fn a_window_shorter_than_the_latency_is_not_taken_for_saturation() {
    let ring = machine(json!({"torus": {"dims": [8]}}), "dimension-order", json!({"latency": "20us"}));
    let outcome = ring.offer(Model::Packet, &shift(8, 3), 0.1, 10).unwrap();
    assert!(!outcome.saturated);
    assert_near(outcome.latency.unwrap().mean, 80e-6, 0.001);
}

#[test]
fn saturation_with_unlimited_buffers_ends_before_memory_does() {
    let star = machine(json!({"star": {"nodes": 64}}), "direct", json!({}));
    let hot_spot = Destinations::Fixed(vec![NodeId(0); 64]);
    let outcome = star.offer(Model::Packet, &hot_spot, 1.0, 1_000_000).unwrap();
    assert!(outcome.saturated && outcome.cut_short && outcome.messages < 3_000_000, "{outcome:?}");
    assert_near(outcome.accepted, 1.0 / 64.0, 0.01);
}

#[test]
fn the_watch_can_stop_a_run() {
    let star = machine(json!({"star": {"nodes": 4}}), "direct", json!({}));
    let (destinations, measure) = (&Destinations::Uniform, Time::from_secs(1000.0));
    let experiment = Experiment {
        destinations,
        load: 0.3,
        size: 8,
        warmup: Time::ZERO,
        measure,
        seed: 1,
        trace_slowest: false,
    };
    for model in Model::ALL {
        let stopped =
            traffic::run(star.config(), model, &experiment, &mut |_| Err(Error::unfinished("stopped")));
        assert_eq!(stopped.unwrap_err().to_string(), "stopped");
    }
}
