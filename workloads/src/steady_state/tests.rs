use hopsim_sim::random::mix;

use super::*;

const POLICY: Policy = Policy { tolerance: 0.01, has_random_routes: false, cheap_messages: 0.0 };

/// Watches 1,000 iterations of four ranks, which take `time(rank, iteration)` picoseconds.
fn watch(policy: Policy, time: impl Fn(u64, u64) -> u64) -> Option<Extrapolation> {
    let plan = Loop { ranks: 4, taking_part: 4, untimed: 0, timed: 1000, messages: 4.0 };
    let mut ends = Vec::new();
    for rank in 0..4 {
        let mut now = 0;
        ends.extend((0..1000).map(|iteration| {
            now += time(rank.into(), iteration.into());
            (now, iteration + 1, rank)
        }));
    }
    ends.sort();
    let mut watcher = Watcher::new(plan, policy)?;
    for (now, ended, rank) in ends {
        match watcher.note(Rank(rank), ended, Time(now), None) {
            Verdict::Steady(steady) => return Some(steady.extrapolation),
            Verdict::GiveUp => break,
            Verdict::GoOn | Verdict::Mark => {}
        }
    }
    None
}

#[test]
fn whole_periods_are_left_out_after_a_slow_start() {
    for (period, simulated) in [(1, 17), (2, 18), (3, 25), (7, 34)] {
        let time = |_, iteration| if iteration < 5 { 9000 } else { 1000 + 100 * (iteration % period) };
        let found = watch(POLICY, time).unwrap();
        assert_eq!((found.simulated, found.is_periodic), (simulated, true), "period {period}");
        assert_eq!(found.time.0, (simulated.into()..1000).map(|iteration| time(0, iteration)).sum::<u64>());
    }
}

#[test]
fn a_pace_that_varies_needs_more_iterations_the_more_it_does() {
    let with = |jitter: u64| watch(POLICY, |_, iteration| 10_000_000 + mix(1, iteration) % jitter);
    let [rounding, small, larger] = [3, 100_000, 600_000].map(|jitter| with(jitter).unwrap());
    assert_eq!((rounding.simulated, small.simulated, small.is_periodic), (33, 97, false));
    assert!(larger.simulated > 128 && with(5_000_000).is_none(), "{larger:?}");
}

#[test]
fn a_trend_or_a_drift_is_no_steady_state() {
    assert_eq!(watch(POLICY, |_, iteration| 1_000_000 + 500 * iteration), None);
    assert_eq!(watch(POLICY, |rank, _| if rank == 2 { 1_010_000 } else { 1_000_000 }), None);
}

#[test]
fn random_routes_and_cheap_iterations_are_watched_for_longer() {
    let simulated = |policy| watch(policy, |_, _| 1000).map(|found| found.simulated);
    assert_eq!(simulated(Policy { has_random_routes: true, ..POLICY }), Some(97));
    assert_eq!(simulated(Policy { cheap_messages: 1000.0, ..POLICY }), Some(257));
    assert_eq!(simulated(Policy { cheap_messages: 3000.0, ..POLICY }), None);
}
