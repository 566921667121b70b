//! The checker on a simulated machine.

use hopsim_sim::collective::Kind;
use hopsim_validation::guidelines::catalogue::{Amount, Load, PATTERNS};
use hopsim_validation::guidelines::{
    Check, MONOTONY, SPLIT_ROBUSTNESS, Tolerance, check_simulated, checked_collectives,
};
use hopsim_validation::tune::tune;
use hopsim_workloads::collectives::rules::Rules;

use crate::{platform, stopwatch};

const FIVE_PERCENT: Tolerance = Tolerance { plain: 0.05, tested: 0.05 };

fn check(more: &str, repetitions: u32, kind: Kind, sizes: &[u64]) -> Vec<Check> {
    let platform = platform(16, more);
    let (library, sizes) = (platform.library().unwrap(), sizes.iter().copied().collect());
    check_simulated(&stopwatch(&platform, repetitions), &library, &[kind].into(), &sizes, FIVE_PERCENT)
        .unwrap()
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
    let platform = platform(6, "");
    let (library, sizes) = (platform.library().unwrap(), [0, 1, 102, 4096].into());
    let checks =
        check_simulated(&stopwatch(&platform, 1), &library, &checked_collectives(), &sizes, FIVE_PERCENT)
            .unwrap();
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
fn a_vector_is_dealt_out_in_chunks_of_four() {
    let load = Load::new(4 * 31, 4, 5);
    assert_eq!([0, 1, 2, 3, 4].map(|rank| load.of(Amount::Dealt, rank) / 4), [8, 8, 7, 4, 4]);
    assert_eq!((load.of(Amount::Share, 0), Load::new(6, 4, 5).element), (28, 2));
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
        let (platform, mut rules) = (platform(16, more), Rules::default());
        let rows = tune(
            &stopwatch(&platform, 1),
            &platform.library().unwrap(),
            &[Kind::Allreduce].into(),
            &sizes.into(),
            &mut rules,
        )
        .unwrap();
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
