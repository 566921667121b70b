//! SimGrid's two dialects, in one file and in many.

use hopsim_sim::RequestId;
use hopsim_workloads::trace::Dialect;

use super::*;

fn single(text: &str) -> TempDir {
    folder([("actions.txt", text)])
}

#[test]
fn dialects_are_told_apart() {
    for (text, tag, bytes) in [
        ("0 send 1 7 1e3\n1 recv 0 7 1e3", 7, 1000),
        ("0 send 1 7 1000 0\n1 recv 0 7 1000 0", 7, 8000),
        ("0 send 1 1000\n1 recv 0 1000", 0, 1000),
        ("0 send 1 1000 0\n1 Irecv 0 1000 0\n1 wait", 0, 8000),
        ("0 init 1\n0 send 1 1000\n1 recv 0 1000", 0, 8000),
        ("0 send 1 0 1\n1 recv 0 0 1", 0, 1),
    ] {
        assert_eq!(ops(single(text), 0), [Op::send(Rank(1), tag, bytes, None)], "{text}");
    }
    let ambiguous = single("0 send 1 1000 0\n1 recv 0 1000 0");
    fails(&ambiguous, ErrorKind::Input, &["actions.txt:1", "dialect"]);
    let told = Options { dialect: Some(Dialect::Untagged), ..options(&ambiguous) };
    assert_eq!(trace::info(&told).unwrap().p2p_bytes, 8000);
}

#[test]
fn only_the_last_test_of_a_request_succeeded() {
    // The polls outnumber the queue's window, so that the scout is needed for the outer test.
    let polls = "0 test 1 0 2\n".repeat(1000);
    let text = format!(
        "0 irecv 1 1 80\n0 test 1 0 1\n0 irecv 1 2 80\n{polls}0 compute 5\n1 send 0 1 80\n1 send 0 2 80"
    );
    let ops = ops(single(&text), 0);
    assert_eq!((&ops[1], ops.len()), (&Op::Wait(RequestId(0)), 1004));
    assert!(ops[3..1002].iter().all(|op| *op == Op::Poll));
    assert_eq!(ops[1002..], [Op::Wait(RequestId(1)), Op::Flops(5.0)]);
}

#[test]
fn wait_any_takes_the_first_to_arrive() {
    let text = "0 irecv 1 0 8\n0 irecv 2 0 8\n0 waitAny 2\n0 compute 2e9\n0 wait 2 0 0\n0 wait 1 0 0\n\
        1 compute 4e9\n1 send 0 0 0 6\n2 compute 3e9\n2 send 0 0 0 6";
    assert_eq!(replay(single(text)).time, Time::from_secs(5.0));
}

#[test]
fn one_interleaved_file_equals_a_file_for_each_rank() {
    let line = |rank: u32, step: u32| match step % 3 {
        0 => format!("{rank} isend {} 0 {}\n", (rank + 1) % 5, 100 + step),
        1 => format!("{rank} recv {} 0 1e6\n", (rank + 4) % 5),
        _ => format!("{rank} waitall\n"),
    };
    let all: String = (0..6000).flat_map(|step| (0..5).map(move |rank| line(rank, step))).collect();
    let each =
        (0..5).map(|rank| (format!("r/{}.txt", 9 - rank), (0..6000).map(|step| line(rank, step)).collect()));
    let index = (5..10).map(|name| format!("/somewhere/else/r/{name}.txt\r\n")).collect::<String>();
    let many = folder(each.chain([("index".to_owned(), index)]));
    assert_eq!(ops(single(&all), 3), ops(&many, 3));
    assert_eq!(ops(many.path().join("r"), 3).len(), 6000);
    fails(single(&(all + "2 sned 1 0 8")), ErrorKind::Input, &["actions.txt:30001", "`send`"]);
}

#[test]
fn what_is_missing_is_named() {
    for (text, words) in [
        ("0 barrier\n2 barrier", &["incomplete", "rank 1"][..]),
        ("0 init\n1 init\n0 finalize", &["cut short", "rank 1"]),
        ("0 init\n1 init\n0 recv 1 0 8", &["incomplete", "finalize"]),
        ("0 send 2 0 8\n1 barrier", &["actions.txt:1", "no rank 2"]),
        ("0 send 1 0 8 -1\n1 recv 0 0 8 -1", &["actions.txt:1", "derived datatype"]),
        ("0 compute 1\n0 compute 1e30", &["actions.txt:2", "out of range"]),
        ("0 Startall 2", &["rank 0", "Startall", "--skip-unmodelled"]),
    ] {
        fails(single(text), ErrorKind::Input, words);
    }
    let deadlock = single("0 init\n1 init\n0 recv 1 5 8\n0 finalize\n1 finalize");
    fails(deadlock, ErrorKind::Deadlock, &["actions.txt:3", "tag 5"]);
}

#[test]
fn compute_is_scaled_or_dropped() {
    let trace = single("0 compute 2e9\n0 sleep 1");
    let time = |compute_scale| {
        replay_in(Model::Flow, &Options { compute_scale, ..options(&trace) }).map(|run| run.0.time.secs())
    };
    assert_eq!([time(1.0), time(0.25), time(0.0)], [Ok(3.0), Ok(1.5), Ok(1.0)]);
    assert!(time(-1.0).is_err());
}
