//! The incremental solver against a full solve at every event.

use rand::RngExt;
use rand::seq::index::sample;

use super::*;
use crate::random::generator;

struct Case {
    start: Time,
    bytes: f64,
    cap: f64,
    links: Vec<u32>,
}

/// Progressive filling.
fn full_solve(capacities: &[f64], flows: &[&Case]) -> Vec<f64> {
    let (mut rates, mut left) = (vec![f64::NAN; flows.len()], capacities.to_vec());
    loop {
        let open: Vec<_> = (0..flows.len()).filter(|&flow| rates[flow].is_nan()).collect();
        let mut users = vec![0.0; left.len()];
        open.iter().flat_map(|&flow| &flows[flow].links).for_each(|&link| users[link as usize] += 1.0);
        let limit = |flow: &Case| {
            flow.links.iter().map(|&l| left[l as usize] / users[l as usize]).fold(flow.cap, f64::min)
        };
        let limits: Vec<_> = open.iter().map(|&flow| limit(flows[flow])).collect();
        let Some(lowest) = limits.iter().copied().reduce(f64::min) else { return rates };
        for (&flow, _) in open.iter().zip(limits).filter(|(_, limit)| *limit <= lowest * (1.0 + 1e-13)) {
            rates[flow] = lowest;
            flows[flow].links.iter().for_each(|&link| left[link as usize] -= lowest);
        }
    }
}

/// Finish times in seconds.
fn oracle(capacities: &[f64], cases: &[Case]) -> Vec<f64> {
    let (mut finish, mut now) = (vec![f64::NAN; cases.len()], 0.0);
    let mut left: Vec<_> = cases.iter().map(|case| case.bytes).collect();
    while finish.iter().any(|time| time.is_nan()) {
        let running: Vec<_> =
            (0..cases.len()).filter(|&i| finish[i].is_nan() && cases[i].start.secs() <= now).collect();
        let rates = full_solve(capacities, &running.iter().map(|&i| &cases[i]).collect::<Vec<_>>());
        let starts = cases.iter().map(|case| case.start.secs()).filter(|&start| start > now);
        let ends: Vec<_> = running.iter().zip(&rates).map(|(&i, rate)| now + left[i] / rate).collect();
        let next = starts.chain(ends.iter().copied()).fold(f64::INFINITY, f64::min);
        for ((&i, rate), end) in running.iter().zip(rates).zip(ends) {
            left[i] -= rate * (next - now);
            finish[i] = if end <= next { next } else { f64::NAN };
        }
        now = next;
    }
    finish
}

/// Runs random flows both ways. Returns whether any were bundled, and the largest relative error.
fn compare(seed: u64, flows: usize, links: usize, restart: bool, tolerance: f64) -> (bool, f64) {
    let mut random = generator(seed, "sharing", 0);
    let capacities: Vec<_> = (0..links).map(|_| [1e9, 1e9, 2.5e9, 4e8][random.random_range(0..4)]).collect();
    let mut cases: Vec<_> = (0..flows)
        .map(|_| {
            // Half the flows meet on one of two links, as in an incast.
            let hops = random.random_range(1..4);
            let mut route: Vec<_> =
                sample(&mut random, links - 2, hops).iter().map(|link| link as u32 + 2).collect();
            route.extend(random.random_bool(0.5).then(|| random.random_range(0..2)));
            Case {
                start: Time::from_nanos(if random.random_bool(0.6) {
                    0
                } else {
                    random.random_range(0..20_000_000)
                }),
                bytes: if random.random_bool(0.3) { 1e6 } else { random.random_range(1e3..2e6) },
                cap: if random.random_bool(0.1) { random.random_range(1e7..1e9) } else { f64::INFINITY },
                links: route,
            }
        })
        .collect();
    cases.sort_by_key(|case| case.start);
    let expected = oracle(&capacities, &cases);
    let options = Options { tolerance, prefetch: seed.is_multiple_of(2), ..Options::default() };
    let mut sharing = Sharing::new(links, Capacities(Box::new(|link| capacities[link as usize])), options);
    let (mut finished, mut worst) = (0, 0.0);
    for next in 0..=flows {
        while let Some(time) = sharing.advance(cases.get(next).map_or(Time::NEVER, |case| case.start)) {
            for Finish { id, .. } in sharing.finished() {
                let expected = expected[id.index()];
                worst = (time.secs() / expected - 1.0).abs().max(worst);
                assert!(
                    (time.secs() - expected).abs() < (1e-7 + 10.0 * tolerance) * expected + 1e-10,
                    "seed {seed}: {time} against {expected}"
                );
                finished += 1;
            }
            if restart && finished % 7 == 0 {
                sharing.solver.reset_rates();
            }
        }
        if let Some(case) = cases.get(next) {
            sharing.start(
                case.start,
                TransferId(next as u32),
                case.bytes,
                Rate(case.cap),
                &case.links,
                Time::ZERO,
            );
        }
    }
    assert_eq!(finished, flows);
    (!sharing.bundles.is_empty(), worst)
}

#[test]
fn small_random_cases_agree_with_a_full_solve() {
    (0..300).for_each(|seed| _ = compare(seed, 30, 5 + seed as usize % 20, false, 0.0));
}

#[test]
fn bundled_flows_agree_with_a_full_solve() {
    for (seed, links) in (0..24).zip([6, 12, 40, 400].into_iter().cycle()) {
        assert!(compare(seed, 250, links, false, 0.0).0, "seed {seed} made no bundle");
    }
}

#[test]
fn resetting_the_rates_changes_nothing() {
    (0..4).for_each(|seed| _ = compare(seed, 200, 12, true, 0.0));
}

#[test]
fn a_tolerance_makes_errors_of_its_own_order() {
    for (seed, tolerance) in (0..12).zip([0.01, 0.003].into_iter().cycle()) {
        let (_, worst) = compare(seed, 250, 6 + 4 * seed as usize, false, tolerance);
        assert!(worst > tolerance / 100.0, "seed {seed} was exact");
    }
}
