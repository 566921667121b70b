//! On random cases that are built to have one limit, relaxing the key that is named gains the most.

use std::collections::BTreeMap;

use hopsim_scenario::RunOptions;
use hopsim_sim::random::{Generator, generator};
use rand::RngExt;
use rand::seq::IndexedRandom;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{Case, pick, topologies};

/// Each cost with its usual value and unit. A time has `ns`, and is relaxed by halving; all else by doubling.
const COSTS: [(&str, f64, &str); 18] = [
    ("machine.link.bandwidth", 20.0, "GB/s"),
    ("machine.host_link.bandwidth", 20.0, "GB/s"),
    ("machine.link.latency", 20.0, "ns"),
    ("machine.host_link.latency", 20.0, "ns"),
    ("machine.switch.latency", 20.0, "ns"),
    ("machine.switch.buffer", 65536.0, "B"),
    ("machine.nic.latency", 20.0, "ns"),
    ("machine.nic.dma_latency", 20.0, "ns"),
    ("machine.nic.bandwidth", 30.0, "GB/s"),
    ("machine.nic.duplex_bandwidth", 60.0, "GB/s"),
    ("machine.nic.engine_rate", 30.0, "GB/s"),
    ("machine.nic.message_rate", 100.0, "M/s"),
    ("machine.pcie.bandwidth", 25.0, "GB/s"),
    ("machine.pcie.latency", 20.0, "ns"),
    ("machine.mpi.send_overhead", 20.0, "ns"),
    ("machine.mpi.receive_overhead", 20.0, "ns"),
    ("machine.mpi.rendezvous_overhead", 20.0, "ns"),
    ("machine.node.reduce_rate", 40.0, "GB/s"),
];

/// A case, the value of each of its costs, and the routings that it could have.
struct Limited {
    case: Case,
    values: [f64; COSTS.len()],
    routings: Vec<Value>,
}

/// A balanced machine in which cost number `limit` is many times worse; past the last, its routing is.
fn limited(random: &mut Generator, limit: usize) -> Limited {
    let (mut case, topologies) = (Case::default(), topologies());
    let mut values = COSTS.map(|(_, usual, _)| usual * random.random_range(0.7..1.4));
    let mut kind = *["torus", "mesh", "star", "fat_tree", "sp", "dragonfly"].choose(random).unwrap();
    let (mut topology, mut routing) =
        (topologies[kind][0].clone(), pick(random, topologies[kind][1].clone()));
    let mut name = pick(
        random,
        json!([
            "pingpong",
            "bandwidth",
            "multi-bandwidth",
            "dissemination",
            "permutation",
            "allreduce",
            "bcast",
            "alltoall",
            "gather"
        ]),
    );
    let (mut model, mut size) =
        (pick(random, json!(["analytic", "flow", "packet"])), pick(random, json!(["16KiB", "64KiB"])));
    match COSTS.get(limit) {
        Some((key, _, "ns" | "M/s")) => {
            values[limit] *= if key.ends_with("rate") { 0.005 } else { random.random_range(100.0..300.0) };
            size = if key.contains("rendezvous") { json!("9KiB") } else { pick(random, json!([8, 512])) };
        }
        Some((_, _, "B")) => {
            (values[limit], model) = (*[600.0, 1200.0].choose(random).unwrap(), json!("packet"));
            (values[2], values[3]) = (values[2] * 40.0, values[3] * 40.0);
        }
        Some((key, ..)) => {
            values[limit] /= random.random_range(10.0..30.0);
            name = if key.contains("reduce") { json!("allreduce") } else { name };
        }
        None => {
            (kind, topology, routing, name) = [
                ("torus", json!({"dims": [2, 2, 2, 2, 2]}), json!("direction-order"), json!("alltoall")),
                ("torus", json!({"dims": [4, 2, 2, 2]}), json!("direction-order"), json!("alltoall")),
                (
                    "dragonfly",
                    json!({"nodes_per_switch": 2, "switches_per_group": 4, "global_ports": 2}),
                    json!("minimal"),
                    json!("dissemination"),
                ),
            ]
            .choose(random)
            .unwrap()
            .clone();
            (values[0], model) = (values[0] / 10.0, pick(random, json!(["flow", "packet"])));
        }
    }
    case.set("machine.topology", json!({kind: topology}));
    case.set("machine.routing", routing);
    case.set("machine.packet.payload", 256);
    case.set("machine.switch.virtual_channels", 6);
    case.set("machine.mpi.eager_limit", "8KiB");
    case.set("machine.nic.engines", pick(random, json!([null, null, 1, 4])));
    case.set("model", model);
    case.set("workload.benchmark", json!({"name": name, "size": size}));
    if name.as_str().unwrap().ends_with("bandwidth") {
        case.set("workload.benchmark.window", 8);
    }
    for ((key, _, unit), value) in COSTS.into_iter().zip(values) {
        case.set(key, written(value, unit));
    }
    Limited { case, values, routings: topologies[kind][1].as_array().unwrap().clone() }
}

fn written(value: f64, unit: &str) -> String {
    format!("{}{unit}", if ["B", "ns"].contains(&unit) { value.round() } else { value })
}

/// Whether relaxing the key that is named gains the most, to within a tenth of that gain.
fn is_named_rightly(Limited { case, values, routings }: &Limited) -> Result<(), String> {
    let result = case
        .run(RunOptions { explain: true, ..RunOptions::default() })
        .unwrap_or_else(|error| panic!("{error}:{case}"));
    let gain = |key: &str, value: Value| {
        case.with(key, value)
            .run(RunOptions::default())
            .map_or(0.0, |relaxed| 1.0 - relaxed.time_s / result.time_s)
    };
    let mut gains = BTreeMap::new();
    for ((key, _, unit), value) in COSTS.into_iter().zip(values) {
        gains.insert(key, gain(key, written(value * if unit == "ns" { 0.5 } else { 2.0 }, unit).into()));
    }
    gains.insert("machine.nic.engines", gain("machine.nic.engines", 8.into()));
    let rerouted = routings.iter().map(|routing| gain("machine.routing", routing.clone()));
    gains.insert("machine.routing", rerouted.fold(0.0, f64::max));
    let named = result.explanation.unwrap().limit.unwrap();
    let (best, most) = gains.iter().max_by(|a, b| a.1.total_cmp(b.1)).unwrap();
    match gains.get(&*named) {
        Some(own) if *own >= 0.9 * most => Ok(()),
        own => Err(format!("{named} gains {own:.2?}, but {best} {most:.2}:{case}")),
    }
}

#[test]
fn relaxing_the_named_key_gains_most_in_nine_of_ten() {
    let (limits, each) = (COSTS.len() + 1, 10);
    let try_case = |index: usize| {
        is_named_rightly(&limited(&mut generator(1, "limits", index as u64), index % limits)).err()
    };
    let misses: Vec<_> = (0..limits * each).into_par_iter().filter_map(try_case).collect();
    eprintln!("{} of {} missed\n{}", misses.len(), limits * each, misses.join("\n"));
    assert!(10 * misses.len() <= limits * each);
}
