//! The paths that only long queues and large runs take.

use hopsim_scenario::{Platform, Recording};
use hopsim_sim::collective::Kind;
use hopsim_sim::network::Model;
use hopsim_sim::program::{Op, Pattern};
use hopsim_sim::random::mix;
use hopsim_sim::{CommId, Rank};

use crate::support::*;

#[test]
fn wildcards_take_the_oldest_of_many_unexpected_messages() {
    // Each round sends a message every microsecond while rank 0 computes. Its size names it.
    let (mut ops, mut waiting, mut expected) = (vec![Vec::new(); 4], Vec::new(), Vec::new());
    for round in 0..6 {
        for number in 200 * round..200 * (round + 1) {
            let (from, tag) = (1 + mix(1, number) as u32 % 3, mix(2, number).trailing_zeros());
            ops[1..].iter_mut().for_each(|ops| ops.push(compute(1)));
            ops[from as usize].push(Op::send(Rank(0), tag, number, None));
            waiting.push((Rank(from), tag, number));
        }
        ops[1..].iter_mut().for_each(|ops| ops.push(compute(2)));
        ops[0].push(compute(if round == 0 { 201 } else { 202 }));
        expected.push(None);
        while waiting.len() > [120, 0][round as usize % 2] {
            let bits = mix(3, expected.len() as u64);
            let (from, tag, _) = waiting[(bits >> 8) as usize % waiting.len()];
            let (from, tag) = ((bits & 1 == 0).then_some(from), (bits & 6 != 0).then_some(tag));
            let accepts =
                |m: &(Rank, u32, u64)| from.is_none_or(|f| f == m.0) && tag.is_none_or(|t| t == m.1);
            expected.push(Some(waiting.remove(waiting.iter().position(accepts).unwrap()).2));
            ops[0].push(Op::Recv {
                pattern: Pattern { from, tag, comm: CommId::WORLD },
                capacity: u64::MAX,
                request: None,
            });
        }
    }
    let (_, script) = Script::new(ops).run("topology: {star: {nodes: 4}}", "", Model::Flow).unwrap();
    assert_eq!(script.seen[0].len(), expected.len());
    for (status, expected) in script.seen[0].iter().zip(expected) {
        assert!(expected.is_none_or(|number| number == status.bytes), "{status:?} for {expected:?}");
    }
}

#[test]
fn an_expensive_run_goes_over_to_steps_by_itself_says_so_and_changes_the_time_but_little() {
    let machine = "topology: {torus: {dims: [16, 16, 16]}}, routing: {ties: random}, link: {bandwidth: 10GB/s, latency: 100ns}";
    let run = |keys: &str| {
        hopsim_scenario::run(&scenario(
            machine,
            &format!("workload: {{benchmark: {{name: permutation, size: 1MiB, iterations: 10}}}}, {keys}"),
        ))
    };
    let (exact, near) = (run("rate_tolerance: 0").unwrap(), run("").unwrap());
    assert_eq!((exact.rate_tolerance, near.rate_tolerance), (0.0, 0.01));
    assert_ne!(near.time_s, exact.time_s);
    assert_near(near.time_s, exact.time_s, 0.01, "the time");
    assert!(run("rate_tolerance: 1").unwrap_err().to_string().contains("0 to 0.1"));
}

/// A linear alltoallv of unequal sizes on one switch with links of 1 GB/s, and the seconds that its busiest link needs.
fn unequal_alltoallv(ranks: u64) -> (String, Script, f64) {
    let size = |from: u64, to: u64| if from == to { 0 } else { 1 + mix(from, to) % 65536 };
    let lists = |rank| -> [Vec<u64>; 2] {
        [(0..ranks).map(|to| size(rank, to)).collect(), (0..ranks).map(|from| size(from, rank)).collect()]
    };
    let script = Script::new((0..ranks).map(lists).map(|[send, receive]| vec![alltoallv(send, receive)]));
    let busiest = (0..ranks).flat_map(lists).map(|list| list.iter().sum::<u64>()).max().unwrap();
    let linear = "collectives: {force: {alltoallv: {algorithm: linear}}}";
    (
        format!("topology: {{star: {{nodes: {ranks}}}}}, link: {{bandwidth: 1GB/s}}, {linear}"),
        script,
        busiest as f64 / 1e9,
    )
}

#[test]
fn steps_do_not_beat_the_busiest_link_and_cost_little_for_each_message() {
    let (machine, script, least) = unequal_alltoallv(300);
    let outcome = script.run(&machine, "", Model::Flow).unwrap().0;
    assert!(
        outcome.network.approximate && outcome.network.visits < 200 * outcome.messages,
        "{:?}",
        outcome.network
    );
    assert!((0.995 * least..1.05 * least).contains(&outcome.time.secs()), "{} against {least}", outcome.time);
}

#[test]
fn the_packet_model_solves_its_nodes_in_steps_too() {
    let workload =
        "ranks: 100, model: packet, workload: {benchmark: {name: alltoall, algorithm: linear, size: 64KiB}}";
    let [exact, near] = [", rate_tolerance: 0", ""].map(|keys| {
        hopsim_scenario::run(&scenario("base: generic-edr", &format!("{workload}{keys}"))).unwrap()
    });
    assert_eq!((exact.rate_tolerance, near.rate_tolerance), (0.0, 0.01));
    assert_near(near.time_s, exact.time_s, 0.01, "the time");
}

#[test]
fn the_progress_of_an_alltoallv_follows_its_messages() {
    let (machine, mut script, _) = unequal_alltoallv(96);

    let (platform, mut seen) = (Platform::new(&scenario(&machine, ""), None).unwrap(), Vec::new());
    let watch = &mut |progress| {
        seen.push(progress);
        Ok(())
    };
    platform
        .simulate_with(&mut script, &mut platform.library().unwrap(), 1, Recording::default(), watch)
        .unwrap();

    let done: Vec<_> = seen.iter().map(|progress| progress.done.unwrap()).collect();
    assert!(done.is_sorted() && done[0] < 0.1 && done[done.len() - 1] > 0.9, "{done:?}");
}

#[test]
fn idle_ranks_change_nothing_though_a_large_run_prefetches() {
    let busy = 300;
    let ops = (0..busy).map(|rank| {
        let (to, from) = ((rank * 7 + 3) % busy, (rank * 43 + 171) % busy);
        let bytes = 1 << (mix(1, rank.into()) % 18);
        let round = [
            irecv(from, 0),
            isend(to, bytes, 1),
            wait(0),
            wait(1),
            collective(Kind::Allreduce, 1, 40_000, None),
        ];
        [vec![compute(mix(2, rank.into()) % 9)], round.to_vec(), round.to_vec()].concat()
    });
    let small = Script { comms: vec![(0..busy).collect()], ..Script::new(ops) };
    let padded = small.ops.iter().cloned().chain(vec![Vec::new(); 4096 - busy as usize]);
    let large = Script { comms: small.comms.clone(), ..Script::new(padded) };
    let machine = "base: angara-desmos, topology: {torus: {dims: [8, 8, 8, 8]}}";
    for model in [Model::Analytic, Model::Flow] {
        let finish =
            |script: &Script| script.run(machine, "", model).unwrap().0.finish[..busy as usize].to_vec();
        assert_eq!(finish(&small), finish(&large));
    }
}
