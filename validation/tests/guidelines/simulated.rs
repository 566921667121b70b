//! The checker on a simulated machine.

use hopsim_sim::collective::Kind;
use hopsim_validation::guidelines::{Check, MONOTONY, Options, PATTERNS, SPLIT_ROBUSTNESS, check_simulated};
use hopsim_validation::tune::{Tuning, tune};

use crate::{cases, machine};

fn check(more: &str, repetitions: u32, kind: Kind, sizes: &[u64]) -> Vec<Check> {
    let mut options = Options { cases: cases(&[16], &[kind], sizes), tolerance: Some(0.05) };
    options.cases.repetitions = repetitions;
    check_simulated(&machine(more), &options, &()).unwrap().checks
}

fn with_rules(text: &str, check: impl FnOnce(&str) -> Vec<Check>) -> Vec<Check> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), text).unwrap();
    check(&format!("collectives: {{rules: {:?}}}", file.path()))
}

fn violations(checks: &[Check]) -> Vec<(&str, u64)> {
    checks.iter().filter(|check| check.violated).map(|check| (&*check.guideline, check.bytes)).collect()
}

#[test]
fn all_25_patterns_are_checked_at_every_size() {
    let options = Options { cases: cases(&[6], &[], &[0, 1, 102, 4096]), tolerance: None };
    let checks = check_simulated(&machine(""), &options, &()).unwrap().checks;
    let count = |guideline: &str| checks.iter().filter(|check| check.guideline == guideline).count();
    assert!(PATTERNS.iter().all(|pattern| count(&pattern.guideline()) == 4));
    assert_eq!((count(MONOTONY), count(SPLIT_ROBUSTNESS), checks.len()), (30, 20, 150));
    assert!(
        checks
            .iter()
            .all(|check| check.slowdown.is_finite() && (check.mock_up_time_s > 0.0 || check.bytes == 0))
    );
}

#[test]
fn a_mock_up_that_is_the_algorithm_takes_its_time() {
    let checks =
        check("collectives: {force: {allreduce: {algorithm: non-overlapping}}}", 1, Kind::Allreduce, &[4096]);
    assert_eq!((&*checks[0].mock_up, checks[0].slowdown), ("reduce + bcast", 1.0));
}

#[test]
fn a_planted_violation_is_found_and_gone_after_tuning() {
    let sizes = [64, 256, 1024, 4096];
    assert_eq!(violations(&check("", 1, Kind::Allreduce, &sizes)), []);

    // From 256 bytes to 1 KiB, allreduce goes round a ring.
    let planted = "1  2 1  16 3  0 0 0 0  256 4 0 0  1024 0 0 0";
    let checks = with_rules(planted, |more| check(more, 1, Kind::Allreduce, &sizes));
    let found = violations(&checks);
    assert!(
        found.contains(&("allreduce <= reduce + bcast", 256)) && found.contains(&(MONOTONY, 256)),
        "{found:?}"
    );
    assert!(found.iter().all(|(_, bytes)| *bytes == 256));
    let winners: Vec<_> = checks.iter().filter(|check| check.wins).collect();
    assert_eq!((winners.len(), winners[0].algorithm.as_deref()), (1, Some("ring")));
    assert!(checks.iter().all(|check| check.slowdown <= winners[0].slowdown));

    let tuned = with_rules(planted, |more| {
        let Tuning { rows, rules, .. } =
            tune(&machine(more), &cases(&[16], &[Kind::Allreduce], &sizes), &()).unwrap();
        assert!(rows[1].gain > 4.0 && rows[1].default_algorithm == "ring", "{rows:?}");
        with_rules(&rules.to_string(), |more| check(more, 1, Kind::Allreduce, &sizes))
    });
    assert_eq!(violations(&tuned), []);
}

#[test]
fn a_call_that_is_slower_than_its_halves_is_not_split_robust() {
    // From 2 KiB, broadcast goes down one chain.
    let checks =
        with_rules("1  7 1  16 2  0 6 0 0  2048 3 0 0", |more| check(more, 1, Kind::Bcast, &[1024, 2048]));
    let split = checks.iter().find(|check| check.guideline == SPLIT_ROBUSTNESS).unwrap();
    assert!(split.violated && split.mock_up == "2 calls of 1KiB", "{split:?}");
    assert_eq!(split.mock_up_time_s, 2.0 * checks[0].time_s);
}

#[test]
fn with_noise_the_rank_sum_test_decides() {
    let noise = "noise: {latency: {mean: 1us}}";
    let ring = check(
        &format!("{noise}, collectives: {{force: {{allreduce: {{algorithm: ring}}}}}}"),
        10,
        Kind::Allreduce,
        &[256],
    );
    assert!(ring[0].violated && ring[0].p_value < Some(0.001), "{:?}", ring[0]);

    // Noise this strong makes one median larger than another by chance.
    let checks = check("noise: {latency: {mean: 20us, sigma: 2}}", 10, Kind::Reduce, &[64, 128]);
    let by_chance: Vec<_> = checks.iter().filter(|check| check.p_value > Some(0.05)).collect();
    assert!(by_chance.iter().all(|check| !check.violated) && !by_chance.is_empty());
    assert!(checks.iter().all(|check| check.p_value.is_some() == (check.guideline != SPLIT_ROBUSTNESS)));
}
