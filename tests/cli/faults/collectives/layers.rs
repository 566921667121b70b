//! What a change of the topology, or of PCIe, does to the keys of the layers under it.

use crate::support::{Scratch, json};

const ALLTOALL: &str = "run --machine fugaku --ranks 32 --benchmark alltoall --size 64KiB";

#[test]
fn a_topology_key_at_its_present_value_changes_nothing() {
    let plain = json(ALLTOALL, &[]);
    for key in
        [".torus.doubled=false", ".torus.dims=[16,16,16]", ".torus.wrap=[true,true,true]", ".torus.dims.0=16"]
    {
        let found = json(&format!("{ALLTOALL} --set machine.topology{key}"), &[]);
        assert_eq!((&found["time_s"], &found["network"]), (&plain["time_s"], &plain["network"]), "{key}");
    }
}

#[test]
fn a_change_that_fits_any_size_reaches_the_allocations() {
    let scratch = Scratch::new();
    let topology = "topology: {torus: {dims: [4, 4, 2], one_way: true}}";
    let whole = scratch.file("whole.yaml", format!("base: fugaku\n{topology}"));
    let large =
        scratch.file("large.yaml", "base: fugaku\ntopology: {torus: {dims: [16, 16, 16], one_way: true}}");
    let time = |line: &str| json(line, &[])["time_s"].clone();
    let wanted = time(&ALLTOALL.replace("fugaku", whole.to_str().unwrap()));
    assert_ne!(wanted, time(ALLTOALL));
    assert_eq!(time(&format!("{ALLTOALL} --set machine.topology.torus.one_way=true")), wanted);
    assert_eq!(time(&ALLTOALL.replace("fugaku", large.to_str().unwrap())), wanted);
}

#[test]
fn another_shape_is_the_network_of_every_job() {
    let mut draft = hopsim_scenario::ScenarioBuilder::default();
    draft.set("machine", "fugaku", "test").assign("machine.topology.torus.dims=[8, 8]").unwrap();
    let merged = draft.merge().unwrap();
    assert!(merged.scenario().unwrap().machine.allocations.is_empty());
    assert!(merged.notes[0].contains("`allocations` are dropped"), "{:?}", merged.notes);
}

#[test]
fn a_flag_keeps_its_routing_when_another_changes_the_topology() {
    let (routing, topology) =
        ("--set machine.routing=random-up", r#"--set machine.topology={"fat_tree":{"down":[4,4]}}"#);
    for flags in [format!("{routing} {topology}"), format!("{topology} {routing}")] {
        let found = json(&format!("run --machine angara-desmos --benchmark barrier {flags}"), &[]);
        assert!(found["network"].as_str().unwrap().contains("random-up"), "{flags}");
    }
}

#[test]
fn a_pcie_generation_beats_the_bandwidth_of_a_base() {
    let scratch = Scratch::new();
    let slow = scratch.file("slow.yaml", "base: generic-edr\npcie: {bandwidth: 1GB/s}");
    let line = "run --benchmark pingpong --size 1MiB --ranks 2";
    for key in ["generation=2", "lanes=4"] {
        let line = format!("{line} --set machine.pcie.{key} --machine");
        let wanted = json(&format!("{line} generic-edr"), &[]);
        assert_eq!(json(&format!("{line} {{}}"), &[&slow])["time_s"], wanted["time_s"], "{key}");
    }
}
