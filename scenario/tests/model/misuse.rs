//! Programs and algorithms that a caller of the library gets wrong are errors, and never panics or times.

use hopsim_scenario::{Platform, Recording};
use hopsim_sim::Result;
use hopsim_sim::collective::{Algorithms, Collective, Group, Kind, Plan, Step};
use hopsim_sim::network::Model;
use hopsim_sim::program::Op;

use crate::support::{STAR, Script, collective, compute, scenario};

/// Every member sends to one that does not exist.
struct OffByOne;

impl Algorithms for OffByOne {
    fn choose(&mut self, _: &Collective, _: Group) -> Result<Plan> {
        Ok(Plan::Steps(0))
    }

    fn step(&self, _: u32, _: &Collective, size: u32, _: u32, _: &mut u64, step: &mut Step) -> bool {
        step.sends.push((size, 8));
        true
    }
}

fn refusal_on_two_ranks(mut script: Script) -> String {
    let platform = Platform::new(&scenario(STAR, ""), Some(2)).unwrap();
    let outcome =
        platform.simulate_with(&mut script, &mut OffByOne, 1, Recording::default(), &mut |_| Ok(()));
    outcome.unwrap_err().to_string()
}

#[test]
fn a_step_that_names_no_member_is_refused() {
    let script = Script::new(vec![vec![collective(Kind::Barrier, 0, 0, None)]; 2]);
    assert!(refusal_on_two_ranks(script).contains("names member 2 of 2"));
}

#[test]
fn a_program_for_other_ranks_is_refused() {
    assert!(refusal_on_two_ranks(Script::new(vec![vec![compute(1)]; 3])).contains("has 3 ranks, not 2"));
    assert!(refusal_on_two_ranks(Script::default()).contains("has no ranks"));
}

#[test]
fn a_communicator_with_a_rank_that_does_not_exist_is_refused() {
    let script = Script::new(vec![vec![collective(Kind::Barrier, 1, 0, None)]; 2]);
    assert!(refusal_on_two_ranks(Script { comms: vec![vec![0, 1, 7]], ..script }).contains("holds rank 7"));
}

#[test]
fn flops_that_are_negative_or_no_number_are_refused() {
    for flops in [-1.0, f64::NAN] {
        let machine = format!("{STAR}, node: {{flop_rate: 1Gflop/s}}");
        let outcome = Script::new([vec![Op::Flops(flops)]]).run(&machine, "", Model::Flow);
        assert!(outcome.map(drop).unwrap_err().to_string().contains("give 0 or more"));
    }
}
