//! The presets.

use hopsim_scenario::presets;

use crate::support::*;

#[test]
fn every_value_says_whether_it_is_published_fitted_or_assumed() {
    for name in presets::names() {
        let (_, keys) =
            presets::text(name).unwrap().split_once("\nversion: 1\n").expect("it states its version");
        for line in keys.lines().filter(|line| !line.starts_with("description")) {
            let (setting, comment) = line.split_once('#').unwrap_or((line, ""));
            let has_value = !setting.trim().is_empty() && !setting.trim().ends_with(':');
            let marked =
                ["published", "fitted", "assumed"].iter().any(|mark| comment.trim().starts_with(mark));
            assert!(marked || !has_value, "{name}: {line}");
        }
    }
}

#[test]
fn every_preset_runs_a_collective_in_every_model() {
    for name in presets::names() {
        let [analytic, flow, packet] = results(
            &format!("base: {name}"),
            "ranks: 12, workload: {benchmark: {name: allreduce, size: 4KiB}}",
        );
        assert!(analytic.time_s > 1e-6 && analytic.messages == packet.messages, "{name}");
        assert_near(packet.time_s, flow.time_s, 0.25, name);
    }
}

#[test]
fn angara_and_the_sp2_give_their_published_figures() {
    for (name, benchmark, published) in [
        ("angara-desmos", "name: pingpong, size: 8", 0.85),
        ("ibm-sp2", "name: pingpong, size: 0", 50.0),
        ("ibm-sp2", "name: pingpong, size: 1MB", 1e6 / 35.0),
        ("ibm-sp2", "name: bandwidth, size: 256KiB, window: 4", 35.0),
    ] {
        for result in results(&format!("base: {name}"), &format!("workload: {{benchmark: {{{benchmark}}}}}"))
        {
            assert_near(result.benchmark.unwrap().value, published, 0.05, benchmark);
        }
    }
}
