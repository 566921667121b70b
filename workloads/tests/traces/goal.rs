//! GOAL graphs.

use super::*;

pub const OVERLAP: &str = "num_ranks 2 /* a
comment */
rank 0 {
c requires r // names what comes later
r: recv 8b from -1 tag -1
c: calc 1000
s: send 1000000b to 1 tag 4 cpu 0 nic 0
w: calc 500000
w irequires s
}
rank 1 { a: recv 1000000b from 0 tag 4
b: send 0b to 0
b requires a }
";

fn single(text: &str) -> TempDir {
    folder([("graph.goal", text)])
}

#[test]
fn operations_start_when_their_dependencies_allow() {
    let trace = single(OVERLAP);
    assert_eq!(replay(&trace).time, Time::from_nanos(1_001_000));
    assert_eq!(replay(converted(&trace)).time, Time::from_nanos(1_001_000));
    assert_eq!(replay(single(&OVERLAP.replace("irequires", "requires"))).time, Time::from_nanos(1_501_000));
}

#[test]
fn each_cpu_does_one_calculation_at_a_time() {
    let trace = single(
        "num_ranks 1\nrank 0 {\na: calc 30\nb: calc 20 cpu 1\nc: calc 20 cpu 1\nd: calc 5\nd requires b\n}",
    );
    assert_eq!(replay(&trace).time, Time::from_nanos(40));
    let halved = replay_in(Model::Flow, &Options { compute_scale: 0.5, ..options(&trace) });
    assert_eq!(halved.unwrap().0.time, Time::from_nanos(20));
}

#[test]
fn ranks_with_one_graph_keep_their_own_peers_and_lines() {
    let block = |rank, from| {
        format!(
            "rank {rank} {{\na: calc 5\nb: recv 8b from {from}\nc: send 8b to {}\nc requires b\n}}\n",
            (rank + 1) % 3
        )
    };
    let trace = single(&format!("num_ranks 3\n{}{}{}", block(2, 1), block(0, 2), block(1, 0)));
    fails(&trace, ErrorKind::Deadlock, &["3 of 3", "rank 1 waits in a receive from rank 0", "graph.goal:16"]);
}

#[test]
fn a_message_with_nothing_beside_it_blocks() {
    let trace =
        single("num_ranks 2\nrank 0 {\na: send 8b to 1\nb: recv 8b from 1\nb requires a\n}\nrank 1 {}");
    assert_eq!(ops(&trace, 0), [Op::send(Rank(1), 0, 8, None), recv(1, 0, 8, None)]);
}

#[test]
fn wildcards_and_early_sends_survive_conversion() {
    // All send before they receive, which only eager sends allow.
    let block = |rank: u32| {
        let sends = (1..=20).map(|n| format!("l{n}: send 8b to {} tag {}\n", (rank + n) % 5, n % 2));
        let receives =
            (21..=40).map(|n| format!("l{n}: recv 8b from -1 tag {}\n", if n <= 30 { 1 } else { -1 }));
        let chain = (2..=40).map(|n| format!("l{n} requires l{}\n", n - 1));
        format!("rank {rank} {{\n{}}}\n", sends.chain(receives).chain(chain).collect::<String>())
    };
    let trace = single(&format!("num_ranks 5\n{}", (0..5).map(block).collect::<String>()));
    let (graph, sequence) = (replay(&trace), replay(converted(&trace)));
    assert_eq!((graph.messages, graph.finish), (100, sequence.finish));
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (block, words) in [
        ("a requires b\na: calc 1\n}", "labels"),
        ("a: calc 1\nb: calc 1\na requires b\nb requires a\n}", "cycle"),
        ("a: send 8b to 5\n}", "no rank 5"),
        ("a: sned 8b to 0\n}", "not a GOAL statement"),
        ("a: calc 1", "cut short"),
    ] {
        fails(
            single(&format!("num_ranks 2\nrank 0 {{\n{block}")),
            ErrorKind::Input,
            &["graph.goal:3", words],
        );
    }
    let waits = "num_ranks 3\nrank 0 {\na: recv 8b from 1\n}\n";
    fails(single(&format!("{waits}rank 1 {{}}\nrank 2 {{}}")), ErrorKind::Deadlock, &["graph.goal:3"]);
    fails(single(&format!("{waits}rank 1 {{}}")), ErrorKind::Input, &["cut short", "rank 2 has no block"]);
    fails(single(&format!("{waits}rank 2 {{}}")), ErrorKind::Input, &["incomplete", "rank 1 has no block"]);
}
