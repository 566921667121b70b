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
    fails(single("num_ranks 2\nrank 0 {\na: recv 8b from 1\n}"), ErrorKind::Deadlock, &["graph.goal:3"]);
}
