//! The semantics of MPI.

use hopsim_sim::collective::Kind;
use hopsim_sim::network::Model;
use hopsim_sim::program::{ANY_SIZE, Op, Pattern, SendMode};
use hopsim_sim::{CommId, ErrorKind, Rank, RequestId, Time};

use crate::support::*;

fn pattern(from: Option<u32>, tag: Option<u32>) -> Pattern {
    Pattern { from: from.map(Rank), tag, comm: CommId::WORLD }
}

fn send_on(comm: u32, tag: u32, bytes: u64, mode: SendMode) -> Op {
    Op::Send { to: Rank(1), tag, comm: CommId(comm), bytes, mode, request: None }
}

/// The sizes that a rank has received after each of its operations, which all models agree on.
fn sizes_seen(script: &Script, machine: &str, rank: usize) -> Vec<u64> {
    let [first, others @ ..] = Model::ALL.map(|model| {
        script.run(machine, "", model).unwrap().1.seen[rank]
            .iter()
            .map(|status| status.bytes)
            .collect::<Vec<_>>()
    });
    assert_eq!(others, [first.clone(), first.clone()]);
    first
}

#[test]
fn a_short_message_does_not_overtake_a_long_one() {
    let any = Op::Recv { pattern: pattern(None, None), capacity: ANY_SIZE, request: None };
    for receive in [recv(0), any] {
        let script =
            Script::new([vec![isend(1, 1_000_000, 0), send(1, 8), wait(0)], vec![receive.clone(), receive]]);
        assert_eq!(sizes_seen(&script, STAR, 1), [1_000_000, 8]);
        assert_eq!(sizes_seen(&script, &format!("{STAR}, mpi: {{eager_limit: 1KiB}}"), 1), [1_000_000, 8]);
    }
}

#[test]
fn tags_and_communicators_keep_messages_apart() {
    let sends = [(1, 0, 10), (2, 0, 20), (2, 5, 30)]
        .map(|(comm, tag, bytes)| send_on(comm, tag, bytes, SendMode::Standard));
    let receive = |(comm, tag)| Op::Recv {
        pattern: Pattern { comm: CommId(comm), ..pattern(Some(0), Some(tag)) },
        capacity: ANY_SIZE,
        request: None,
    };
    let script = Script::new([sends.into(), [(2, 5), (2, 0), (1, 0)].map(receive).into()]);
    assert_eq!(sizes_seen(&script, STAR, 1), [30, 20, 10]);
}

#[test]
fn any_source_takes_messages_in_order_of_arrival() {
    let any = Op::Recv { pattern: pattern(None, Some(0)), capacity: ANY_SIZE, request: None };
    for delay in [0, 100] {
        let receiver = vec![compute(delay), any.clone(), any.clone()];
        let script = Script::new([receiver, vec![compute(5), send(0, 1)], vec![send(0, 2)]]);
        assert_eq!(sizes_seen(&script, STAR, 0), [0, 2, 1]);
    }
}

#[test]
fn the_receive_that_was_posted_first_matches_first() {
    let any = |request| Op::Recv {
        pattern: pattern(None, None),
        capacity: ANY_SIZE,
        request: Some(RequestId(request)),
    };
    let script = Script::new([
        vec![send(1, 1), send(1, 2), send(1, 3)],
        vec![any(0), irecv(0, 1), any(2), wait(2), wait(1), wait(0)],
    ]);
    assert_eq!(sizes_seen(&script, STAR, 1)[3..], [3, 2, 1]);
}

#[test]
fn a_synchronous_send_waits_for_its_receive_and_a_buffered_one_for_nothing() {
    let late = |mode| Script::new([vec![send_on(0, 0, 2000, mode)], vec![compute(50), recv(0)]]);
    late(SendMode::Standard).assert_finish(STAR, "", &[2.0, 50.0]);
    late(SendMode::Synchronous).assert_finish(STAR, "", &[51.0, 50.0]);
    late(SendMode::Buffered).assert_finish(&format!("{STAR}, mpi: {{eager_limit: 1}}"), "", &[0.0, 54.0]);
}

#[test]
fn a_wait_for_any_returns_the_first_to_complete() {
    for listed in [vec![], vec![RequestId(0), RequestId(1)]] {
        let receiver = vec![irecv(1, 0), irecv(2, 1), Op::WaitAny(listed.into()), wait(0)];
        let script = Script::new([receiver, vec![compute(9), send(0, 0)], vec![send(0, 0)]]);
        let seen = &script.run(STAR, "", Model::Flow).unwrap().1.seen[0];
        assert_eq!(
            (seen[2].request, seen[2].now, seen[3].now),
            (RequestId(1), Time::from_nanos(1000), Time::from_nanos(10_000))
        );
    }
}

#[test]
fn a_probe_leaves_the_message_and_a_cancelled_receive_takes_none() {
    let receiver =
        vec![irecv(0, 0), Op::Cancel(RequestId(0)), wait(0), Op::Probe(pattern(None, None)), recv(0)];
    let script = Script::new([vec![compute(5), send(1, 1000)], receiver]);
    assert_eq!(sizes_seen(&script, STAR, 1), [0, 0, 0, 1000, 1000]);
    script.assert_finish(STAR, "", &[6.0, 7.0]);
}

#[test]
fn nobody_leaves_a_barrier_before_the_last_has_entered() {
    let script =
        Script::new((0..4).map(|rank| {
            vec![compute(if rank == 0 { 1000 } else { 0 }), collective(Kind::Barrier, 0, 0, None)]
        }));
    let finish = script.run(STAR, "", Model::Flow).unwrap().0.finish;
    assert!(finish.iter().all(|time| *time >= Time::from_nanos(1_000_000)));
}

#[test]
fn collectives_stay_inside_their_communicator_and_are_numbered_by_it() {
    let mut script =
        Script::new([1, 2, 2, 3, 3, 1].map(|comm| vec![collective(Kind::Bcast, comm, 1000, None)]));
    script.comms = vec![vec![0, 5], vec![2, 1], vec![4, 3]];
    script.assert_finish(STAR, "", &[1.0, 2.0, 1.0, 2.0, 1.0, 2.0]);
    script.ops[2].insert(0, collective(Kind::Allreduce, 2, 8, None));
    script.ops[1].insert(0, collective(Kind::Allreduce, 2, 8, None));
    script.ops.iter_mut().for_each(|ops| ops.push(collective(Kind::Allgather, 0, 8, None)));
    assert!(script.run(STAR, "", Model::Flow).unwrap().0.messages > 3);
}

#[test]
fn a_nonblocking_collective_overlaps_only_with_background_progress() {
    let ops = vec![collective(Kind::Allreduce, 0, 1000, Some(0)), compute(100), wait(0)];
    let machine = |progress| {
        format!(
            "{STAR}, mpi: {{progress: {progress}}}, collectives: {{force: {{allreduce: {{algorithm: recursive-doubling}}}}}}"
        )
    };
    let script = Script::new(vec![ops; 4]);
    script.assert_finish(&machine("background"), "", &[100.0; 4]);
    script.assert_finish(&machine("in-calls"), "", &[102.0; 4]);
}

#[test]
fn a_deadlock_names_the_ranks_and_their_operations() {
    let script = Script::new([
        vec![send(1, 2000), recv(1)],
        vec![send(0, 2000), recv(0)],
        vec![collective(Kind::Barrier, 0, 0, None)],
    ]);
    let error = script.run(&format!("{STAR}, mpi: {{eager_limit: 1KiB}}"), "", Model::Flow).err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Deadlock);
    for words in [
        "3 of 3 ranks",
        "rank 0 waits in a send of 2000 bytes to rank 1 with tag 0",
        "barrier, which rank 0 has not entered",
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn programs_that_break_the_rules_are_refused() {
    let bcast = |bytes| collective(Kind::Bcast, 0, bytes, None);
    for (ops, words) in [
        (
            [vec![collective(Kind::Barrier, 0, 0, None)], vec![collective(Kind::Bcast, 0, 8, None)]],
            "the same collectives",
        ),
        ([vec![bcast(8)], vec![bcast(1000)]], "bcast with 1000 bytes where rank 0 calls bcast with 8 bytes"),
        ([vec![bcast(8)], vec![]], "a bcast that rank 1 never calls"),
        ([vec![send(1, 8)], vec![]], "8 bytes from rank 0 with tag 0 are never received"),
        (
            [vec![send(1, 9)], vec![Op::Recv { pattern: pattern(None, None), capacity: 8, request: None }]],
            "truncate",
        ),
        ([vec![send(2, 8)], vec![]], "ranks run from 0 to 1"),
        ([vec![wait(3)], vec![]], "request 3, which is not open"),
        ([vec![Op::Compute(Time(u64::MAX - 5)), compute(1)], vec![]], "out of range"),
        ([vec![send(1, 1 << 62)], vec![recv(0)]], "out of range"),
        ([vec![Op::Flops(1.0)], vec![]], "machine.node.flop_rate"),
    ] {
        let error = Script::new(ops).run(STAR, "", Model::Flow).err().unwrap();
        assert!(error.kind() == ErrorKind::Input && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn every_size_around_the_packet_size_and_the_eager_limit_finishes() {
    let sizes: Vec<_> = [256, 16384].into_iter().flat_map(|edge| edge - 2..=edge + 2).collect();
    for result in results(
        "base: angara-desmos",
        &format!("workload: {{benchmark: {{name: allreduce, size: {sizes:?}}}}}"),
    ) {
        assert!(result.sizes.iter().all(|figure| (1.0..100.0).contains(&figure.value)), "{:?}", result.sizes);
    }
}

#[test]
fn collectives_in_the_switches_send_the_data_once() {
    let machine = format!("{STAR}, offload: {{latency: 200ns}}");
    for result in
        results(&machine, "workload: {benchmark: {name: allreduce, size: 80000, algorithm: hardware}}")
    {
        assert_eq!((result.messages, result.bytes), (8, 8 * 80_000));
        assert_near(result.time_s, 81.2e-6, 1e-9, "offloaded");
    }
    assert_eq!(
        results(&machine, "workload: {benchmark: {name: allreduce, size: 80000, algorithm: ring}}")[0].bytes,
        8 * 140_000
    );
}

#[test]
fn a_hardware_broadcast_from_any_root_reaches_each_node_once() {
    let machine = "topology: {torus: {dims: [3, 5]}}, link: {bandwidth: 1GB/s, latency: 1us}, offload: {}, collectives: {prefer_hardware: true}";
    for root in 0..15 {
        let Op::Collective { call, .. } = collective(Kind::Bcast, 0, 1000, None) else { unreachable!() };
        let op = Op::Collective { call: hopsim_sim::collective::Collective { root, ..call }, request: None };
        let outcome = Script::new(vec![vec![op]; 15]).run(machine, "", Model::Flow).unwrap().0;
        let (ejected, between) = (&outcome.network.carried[15..30], &outcome.network.carried[30..]);
        assert!((0..).zip(ejected).all(|(node, &bytes)| bytes == if node == root { 0 } else { 1000 }));
        assert_eq!(between.iter().sum::<u64>(), 14 * 1000);
        assert_eq!(outcome.time, Time::from_nanos(6000));
    }
}

#[test]
fn an_alltoallv_whose_lists_disagree_is_refused() {
    for expected in [1000, 8, 0] {
        let script = Script::new([
            vec![alltoallv(vec![5, 1000], vec![0, 7])],
            vec![alltoallv(vec![7, 0], vec![expected, 0])],
        ]);
        let failure = script.run(STAR, "", Model::Flow).err().map(|error| error.kind());
        assert_eq!(failure, (expected != 1000).then_some(ErrorKind::Input));
    }
}

#[test]
fn a_rank_ends_after_its_freed_requests_unless_they_never_match() {
    let free = |request| Op::Free(RequestId(request));
    let script =
        Script::new([vec![isend(1, 5000, 0), free(0)], vec![irecv(0, 0), free(0), irecv(0, 0), free(0)]]);
    script.assert_finish(STAR, "", &[5.0, 6.0]);
    script.assert_finish(&format!("{STAR}, mpi: {{eager_limit: 1}}"), "", &[7.0, 8.0]);
}
