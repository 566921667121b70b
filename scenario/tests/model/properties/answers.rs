//! One question has one answer, however it is asked.

use hopsim_scenario::RunOptions;
use hopsim_sim::random::generator;

use super::{figures, random_case};
use crate::support::assert_near;

#[test]
fn explaining_changes_no_time_and_the_seed_only_those_that_say_so() {
    let (mut fixed, mut moved) = (0, 0);
    for index in 0..400 {
        let case = random_case(&mut generator(1, "answers", index), None, None);
        let plain = case.run(RunOptions::default()).unwrap_or_else(|error| panic!("{error}:{case}"));
        let explained =
            case.run(RunOptions { explain: true, for_report: true, ..RunOptions::default() }).unwrap();
        assert_eq!(figures(&plain), figures(&explained), "{case}");

        let split = plain.compute_s + plain.waiting_s + plain.network_and_mpi_s;
        assert_near(split, plain.time_s, 1e-9, &case.to_string());
        if plain.traffic.is_none() {
            let explanation = explained.explanation.unwrap();
            let parts = explanation.parts.iter().map(|part| part.time_s).sum();
            assert_near(parts, plain.time_s, 1e-9, &case.to_string());
            assert_near(explanation.keys.iter().map(|key| key.time_s).sum(), parts, 1e-9, &case.to_string());
        }

        let is_same =
            figures(&plain) == figures(&case.with("seed", 2 + index).run(RunOptions::default()).unwrap());
        assert!(is_same || !plain.random.is_empty(), "it depends on the seed and does not say so:{case}");
        (fixed, moved) = (fixed + u32::from(plain.random.is_empty()), moved + u32::from(!is_same));
    }
    assert!(fixed > 50 && moved > 50, "{fixed} drew nothing, and {moved} moved with the seed");
}
