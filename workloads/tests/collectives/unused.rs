//! The settings that the library names as having had no effect.

use hopsim_sim::Size;
use hopsim_sim::collective::Kind;
use hopsim_workloads::collectives::{Library, Options};
use serde_json::{Value, json};

use crate::world::Case;

/// Of the keys in `section`, and a benchmark's `segment`: those without effect on a call of 4 KiB on 8 ranks.
fn unused(kind: Kind, section: Value, segment: Option<Size>) -> Vec<String> {
    let mut options: Options = serde_json::from_value(section.clone()).unwrap();
    options.force(kind, "default", segment).unwrap();
    let mut library = Library::new(&options, section["hardware_limit"].is_string()).unwrap();
    Case::new(kind, 8, 1024).plan(&mut library);
    let keys = library.unused_keys().into_iter().map(|(key, _)| key.replace("machine.collectives.", ""));
    let is_set = |key: &String| section.pointer(&format!("/{}", key.replace('.', "/"))).is_some();
    keys.filter(|key| is_set(key) || key.starts_with("workload")).collect()
}

#[test]
fn a_setting_is_named_only_if_it_had_no_effect() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), "1\n7 1\n0 1\n0 3 0 0\n").unwrap();
    let (rules, chain) =
        (file.path(), json!({"algorithm": "chain", "radix": 2, "segment": "1KiB", "window": 2}));
    for (kind, section, wanted) in [
        (Kind::Bcast, json!({"prefer_hardware": true}), &["prefer_hardware"][..]),
        (Kind::Bcast, json!({"prefer_hardware": true, "hardware_limit": "4KiB"}), &[]),
        (Kind::Bcast, json!({"prefer_hardware": true, "hardware_limit": "1KiB"}), &["prefer_hardware"]),
        (Kind::Bcast, json!({"hardware_limit": "1KiB"}), &["hardware_limit"]),
        (Kind::Bcast, json!({"rules": rules, "selector": "mpich"}), &["selector"]),
        (Kind::Reduce, json!({"rules": rules, "selector": "mpich"}), &["rules"]),
        (Kind::Bcast, json!({"rules": rules, "force": {"bcast": chain}}), &["rules", "force.bcast.window"]),
        (Kind::Reduce, json!({"force": {"bcast": {"algorithm": "chain"}}}), &["force.bcast.algorithm"]),
        (Kind::Bcast, json!({"force": {"bcast": {"algorithm": "torus"}}}), &["force.bcast.algorithm"]),
        (
            Kind::Allreduce,
            json!({"rules": rules, "force": {"allreduce": {"algorithm": "non-overlapping", "segment": 64}}}),
            &["force.allreduce.segment"],
        ),
        (Kind::Alltoall, json!({"open_mpi_version": 5}), &["open_mpi_version"]),
        (Kind::Alltoallv, json!({"open_mpi_version": 5}), &[]),
    ] {
        assert_eq!(unused(kind, section.clone(), None), wanted, "{kind:?} with {section}");
    }
}

#[test]
fn a_benchmarks_segment_needs_an_algorithm_that_cuts_the_message() {
    let forcing = |algorithm| json!({"force": {"bcast": {"algorithm": algorithm}}});
    assert!(unused(Kind::Bcast, forcing("pipeline"), Some(Size(1024))).is_empty());
    for (section, segment) in [(json!({}), 1024), (forcing("linear"), 1024), (forcing("pipeline"), 4096)] {
        assert_eq!(unused(Kind::Bcast, section, Some(Size(segment))), ["workload.benchmark.segment"]);
    }
}
