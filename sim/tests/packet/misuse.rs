//! What a library caller may pass that the scenario's own checks would have caught.

use hopsim_sim::fabric::{Fabric, Link};
use hopsim_sim::network::Model;
use hopsim_sim::traffic::Destinations;
use hopsim_sim::{NodeId, Size, SwitchId};
use serde_json::json;

use crate::Machine;

fn ring() -> Machine {
    Machine::new(json!({"topology": {"torus": {"dims": [4]}}, "link": {"bandwidth": "1GB/s"}}))
}

#[test]
fn traffic_refuses_an_experiment_that_does_not_fit() {
    let hot = |nodes: &[u32], share| Destinations::HotSpots {
        nodes: nodes.iter().copied().map(NodeId).collect(),
        share,
    };
    let cases = [
        (Destinations::Uniform, 0.0, 10, "load"),
        (Destinations::Uniform, -1.0, 10, "load"),
        (Destinations::Uniform, f64::NAN, 10, "load"),
        (Destinations::Uniform, 0.5, 0, "measure"),
        (Destinations::Fixed(vec![NodeId(0); 3]), 0.5, 10, "pattern"),
        (Destinations::Fixed(vec![NodeId(4); 4]), 0.5, 10, "pattern"),
        (hot(&[], 0.5), 0.5, 10, "pattern"),
        (hot(&[1], 1.5), 0.5, 10, "pattern"),
    ];
    for model in Model::ALL {
        assert!(ring().offer(model, &hot(&[3], 0.1), 0.5, 10).is_ok());
        for (destinations, load, micros, key) in &cases {
            let error = ring().offer(model, destinations, *load, *micros).unwrap_err().to_string();
            assert!(error.contains(&format!("workload.traffic.{key}")), "{error}");
        }
    }
}

#[test]
fn every_model_refuses_packets_without_payload() {
    let mut machine = ring();
    (machine.packet.payload, machine.packet.header) = (Size(0), Size(8));
    for model in Model::ALL {
        let traffic = machine.offer(model, &Destinations::Uniform, 0.5, 10).unwrap_err();
        for error in [machine.run(model, &[]).unwrap_err(), traffic] {
            assert!(error.to_string().contains("machine.packet.payload"), "{error}");
        }
    }
}

#[test]
fn a_fabric_without_nodes_names_the_ends_of_its_channels() {
    let mut fabric = Fabric::new(2, Vec::<[SwitchId; 1]>::new(), Link::default());
    let channel = fabric.connect(SwitchId(0), SwitchId(1), Link::default());
    assert_eq!(fabric.ends(channel), ("switch 0".into(), "switch 1".into()));
}
