//! The exact solver against a full solve at every event, and the steps against the exact solver.

use std::rc::Rc;

use rand::RngExt;
use rand::seq::index::sample;

use super::*;
use crate::random::generator;

struct Case {
    start: Time,
    bytes: f64,
    cap: f64,
    links: Vec<u32>,
    weights: Vec<f32>,
}

impl Case {
    fn hops(&self) -> impl Iterator<Item = (usize, f64)> {
        let weights = self.weights.iter().map(|&weight| weight.into()).chain(std::iter::repeat(1.0));
        self.links.iter().map(|&link| link as usize).zip(weights)
    }
}

/// Progressive filling.
fn full_solve(capacities: &[f64], flows: &[&Case]) -> Vec<f64> {
    let (mut rates, mut left) = (vec![f64::NAN; flows.len()], capacities.to_vec());
    loop {
        let open: Vec<_> = (0..flows.len()).filter(|&flow| rates[flow].is_nan()).collect();
        let mut users = vec![0.0; left.len()];
        open.iter().flat_map(|&flow| flows[flow].hops()).for_each(|(link, weight)| users[link] += weight);
        let limit = |flow: &Case| {
            flow.links.iter().map(|&l| left[l as usize] / users[l as usize]).fold(flow.cap, f64::min)
        };
        let limits: Vec<_> = open.iter().map(|&flow| limit(flows[flow])).collect();
        let Some(lowest) = limits.iter().copied().reduce(f64::min) else { return rates };
        for (&flow, _) in open.iter().zip(limits).filter(|(_, limit)| *limit <= lowest * (1.0 + 1e-13)) {
            rates[flow] = lowest;
            flows[flow].hops().for_each(|(link, weight)| left[link] -= lowest * weight);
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

/// Random links and flows. A share of `spread` of the flows have weights.
fn random_cases(seed: u64, flows: usize, links: usize, spread: f64) -> (Vec<f64>, Vec<Case>) {
    let mut random = generator(seed, "sharing", 0);
    let capacities: Vec<_> = (0..links).map(|_| [1e9, 1e9, 2.5e9, 4e8][random.random_range(0..4)]).collect();
    let mut cases: Vec<_> = (0..flows)
        .map(|_| {
            // Half the flows meet on one of two links, as in an incast.
            let hops = random.random_range(1..4);
            let mut route: Vec<_> =
                sample(&mut random, links - 2, hops).iter().map(|link| link as u32 + 2).collect();
            route.extend(random.random_bool(0.5).then(|| random.random_range(0..2)));
            let weighted = if random.random_bool(spread) { route.len() } else { 0 };
            Case {
                start: Time::from_nanos(if random.random_bool(0.6) {
                    0
                } else {
                    random.random_range(0..20_000_000)
                }),
                bytes: if random.random_bool(0.3) { 1e6 } else { random.random_range(1e3..2e6) },
                cap: if random.random_bool(0.1) { random.random_range(1e7..1e9) } else { f64::INFINITY },
                links: route,
                weights: (0..weighted).map(|_| random.random_range(0.02..1.5)).collect(),
            }
        })
        .collect();
    cases.sort_by_key(|case| case.start);
    (capacities, cases)
}

impl Case {
    fn flow(&self, number: usize) -> NewFlow<'_> {
        let Case { bytes, cap, ref links, ref weights, .. } = *self;
        NewFlow { id: TransferId(number as u32), bytes, cap: Rate(cap), links, weights, latency: Time::ZERO }
    }
}

fn links_of(capacities: &[f64]) -> Capacities<'_> {
    Capacities { links: capacities.len(), of: Rc::new(|link| capacities[link as usize]) }
}

/// Checks each finish of the exact solver against the oracle. Returns whether any flows were bundled.
fn compare(seed: u64, flows: usize, links: usize, restart: bool, spread: f64) -> bool {
    let (capacities, cases) = random_cases(seed, flows, links, spread);
    let expected = oracle(&capacities, &cases);
    let options = Options { prefetch: seed.is_multiple_of(2), ..Options::default() };
    let (mut sharing, mut finished) = (ExactSharing::new(links_of(&capacities), options), 0);
    for next in 0..=flows {
        while let Some(time) = sharing.advance(cases.get(next).map_or(Time::NEVER, |case| case.start)) {
            for Finish { id, .. } in sharing.finished() {
                let expected = expected[id.index()];
                assert!(
                    (time.secs() - expected).abs() < 1e-7 * expected + 1e-10,
                    "seed {seed}: {time} against {expected}"
                );
                finished += 1;
            }
            if restart && finished % 7 == 0 {
                sharing.reset_rates();
            }
        }
        if let Some(case) = cases.get(next) {
            sharing.start(case.start, case.flow(next));
        }
    }
    assert_eq!(finished, flows);
    sharing.has_bundled()
}

#[test]
fn small_random_cases_agree_with_a_full_solve() {
    (0..300).for_each(|seed| _ = compare(seed, 30, 5 + seed as usize % 20, false, 0.0));
}

#[test]
fn bundled_flows_agree_with_a_full_solve() {
    for (seed, links) in (0..24).zip([6, 12, 40, 400].into_iter().cycle()) {
        assert!(compare(seed, 250, links, false, 0.0), "seed {seed} made no bundle");
    }
}

#[test]
fn weighted_flows_agree_with_a_full_solve() {
    (0..200).for_each(|seed| _ = compare(seed, 30, 5 + seed as usize % 20, false, 0.7));
    // Here the first weighted flow often comes after others have been bundled.
    assert!((0..24).filter(|&seed| compare(seed, 250, 12, false, 0.006)).count() > 3);
}

#[test]
fn resetting_the_rates_changes_nothing() {
    (0..4).for_each(|seed| _ = compare(seed, 200, 12, true, 0.0));
}

/// The finish times of `cases` in seconds, and the solver afterwards.
fn run<'a>(capacities: &'a [f64], cases: &[Case], tolerance: f64) -> (Vec<f64>, Sharing<'a>) {
    let options = Options { tolerance, find_bottlenecks: true, ..Options::default() };
    let (mut sharing, mut finish) =
        (Sharing::new(links_of(capacities), options), vec![f64::NAN; cases.len()]);
    let mut now = Time::ZERO;
    for next in 0..=cases.len() {
        while let Some(time) = sharing.advance(cases.get(next).map_or(Time::NEVER, |case| case.start)) {
            assert!(time >= std::mem::replace(&mut now, time), "time went backwards");
            for Finish { id, .. } in sharing.finished() {
                assert!(
                    std::mem::replace(&mut finish[id.index()], time.secs()).is_nan(),
                    "it finished twice"
                );
            }
        }
        if let Some(case) = cases.get(next) {
            now = case.start;
            sharing.start(now, case.flow(next));
        }
    }
    (finish, sharing)
}

#[test]
fn steps_take_over_where_exact_rates_are_expensive_and_stay_near_them() {
    for (seed, (links, spread)) in (0..).zip([(100, 0.0), (30, 0.5), (200, 0.0), (200, 1.0)]) {
        let (capacities, mut cases) = random_cases(seed, 4000, links, spread);
        // Without the two links of the incast, where bundles would keep the exact solver cheap.
        for case in &mut cases {
            case.links.retain(|&link| link >= 2);
            case.weights.truncate(case.links.len());
        }
        let ((exact, slow), (near, fast)) = (run(&capacities, &cases, 0.0), run(&capacities, &cases, 0.01));
        assert!(!slow.is_approximate() && fast.is_approximate(), "seed {seed}");
        assert!(fast.visits() < slow.visits(), "seed {seed}");
        assert!(matches!(fast.method, Method::Exact(_)), "the last flows are exact again");
        let last = |times: &[f64]| times.iter().copied().fold(0.0, f64::max);
        assert!((last(&near) / last(&exact) - 1.0).abs() < 0.01, "seed {seed}");
        // Single flows are further off than the whole run, and come closer with a smaller tolerance.
        let [coarse, fine] = [near, run(&capacities, &cases, 0.001).0].map(|times| {
            times.iter().zip(&exact).map(|(time, exact)| (time / exact - 1.0).abs()).sum::<f64>() / 4000.0
        });
        assert!(coarse < 0.02 && fine < coarse / 2.0, "seed {seed}: {coarse} and {fine}");
        let bottleneck =
            |sharing: &Sharing, id| sharing.votes()?.bottleneck(TransferId(id)).map(|(link, _)| link);
        let agreed = (0..4000).filter(|&id| bottleneck(&slow, id) == bottleneck(&fast, id)).count();
        assert!(agreed > 3700, "seed {seed}: {agreed}");
    }
}

#[test]
fn short_flows_among_many_long_ones_get_steps_of_their_own() {
    // The long flows make it go over to steps, and would set a step a million times too long for the rest.
    let flow =
        |start, bytes, link| Case { start, bytes, cap: f64::INFINITY, links: vec![link], weights: vec![] };
    let mut cases: Vec<_> = (0..MANY_FLOWS as u32).map(|number| flow(Time::ZERO, 1e6, number % 8)).collect();
    cases.extend((1..=6).map(|number| flow(Time::from_nanos(number), 1e5, 8)));
    let (finish, sharing) = run(&[1e9; 9], &cases, 0.01);
    assert!(sharing.is_approximate());
    assert!(finish[..MANY_FLOWS].iter().all(|time| (time / 8.192 - 1.0).abs() < 1e-4));
    assert!(
        finish[MANY_FLOWS..].iter().all(|time| (time / 600e-6 - 1.0).abs() < 0.01),
        "{:?}",
        &finish[MANY_FLOWS..]
    );
}

#[test]
fn flows_can_be_asked_about_and_stopped_in_steps_too() {
    // Each of eight links has 8,192 flows of 1 MB, which it would carry in 8.192 s.
    let options = Options { tolerance: 0.01, find_by_id: true, ..Options::default() };
    let mut sharing = Sharing::new(links_of(&[1e9; 8]), options);
    for number in 0..MANY_FLOWS {
        let case =
            Case { start: Time::ZERO, bytes: 1e6, cap: 1e9, links: vec![number as u32 % 8], weights: vec![] };
        sharing.start(Time::ZERO, case.flow(number));
    }
    let is_near = |time: Time, secs: f64| (time.secs() / secs - 1.0).abs() < 0.01;
    assert!(sharing.is_approximate() && is_near(sharing.time_with_left(TransferId(9), 750e3), 2.048));
    // Half-way, half of each link's flows stop.
    let half_way = Time::from_secs(4.096);
    assert_eq!(sharing.advance(half_way), None);
    (0..MANY_FLOWS as u32 / 2).for_each(|number| sharing.stop(half_way, TransferId(number)));
    let (mut finished, mut last) = (Vec::new(), Time::ZERO);
    while let next = sharing.earliest()
        && next < Time::NEVER
    {
        last = sharing.advance(next).unwrap_or(last);
        finished.extend(sharing.finished().iter().map(|finish| finish.id.index()));
    }
    finished.sort_unstable();
    assert!(is_near(last, 6.144) && finished.into_iter().eq(MANY_FLOWS / 2..MANY_FLOWS), "{last}");
}

#[test]
fn a_small_run_stays_exact() {
    let (capacities, cases) = random_cases(1, 250, 12, 0.3);
    let (finish, sharing) = run(&capacities, &cases, 0.01);
    assert!(!sharing.is_approximate());
    assert_eq!(finish, run(&capacities, &cases, 0.0).0);
}
