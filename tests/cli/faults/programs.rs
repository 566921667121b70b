//! A wrong or incomplete program gets no time, and a right one replays.

use std::path::{Path, PathBuf};

use crate::support::{Scratch, assert_close, hopsim, json};

const STAR: &str = "run --set machine.topology.star.nodes=16 --set machine.link.bandwidth=1GB/s";

fn hop(scratch: &Scratch, ranks: u32, text: &str) -> PathBuf {
    scratch.file("t.hop", format!("hopsim-trace 1\nranks {ranks}\n{text}"))
}

/// Converts a trace, and returns the new file with what the command warned of.
fn convert(scratch: &Scratch, trace: &Path) -> (PathBuf, String) {
    let output = scratch.path("converted.hop");
    let ran = hopsim("trace convert {} -o {}", &[trace, &output]);
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    (output, ran.stderr)
}

/// Exit 2 in every model, with any eager limit, among other jobs and after conversion. `places` are those
/// in the source.
#[track_caller]
fn is_refused(scratch: &Scratch, trace: &Path, words: &str, places: &[&str]) {
    let all = [&[words], places].concat();
    for flags in ["--model analytic", "--model packet --skip-unmodelled", "--set machine.mpi.eager_limit=1"] {
        hopsim(&format!("{STAR} {flags} --trace {{}}"), &[trace]).fails(2, &all);
    }
    let jobs = format!(
        "jobs: [{{workload: {{benchmark: {{name: barrier}}}}, ranks: 3}}, {{name: late, workload: {{trace: {{path: {trace:?}}}}}}}]"
    );
    hopsim(&format!("{STAR} {{}}"), &[&scratch.file("jobs.yaml", jobs)])
        .fails(2, &[&all[..], &["`late`"]].concat());
    let (converted, warnings) = convert(scratch, trace);
    hopsim(&format!("{STAR} --trace {{}}"), &[&converted]).fails(2, &[words]);
    let info = json("trace info {}", &[trace]);
    assert!(warnings.contains(words) && info["fault"].as_str().unwrap().contains(words), "{warnings}");
}

#[test]
fn ranks_that_disagree_get_no_time() {
    let scratch = Scratch::new();
    for (first, others, words) in [
        ("bcast 16MiB", "bcast 0", "calls bcast with 0 bytes where rank 0"),
        ("bcast 8", "reduce 8", "calls reduce where rank 0"),
        ("allreduce 8", "iallreduce 8", "calls the nonblocking iallreduce where rank 0"),
        ("ibarrier", "barrier", "calls barrier where rank 0"),
        ("reduce 8 root=1", "reduce 8 root=2", "reduce with root 2"),
        ("iallreduce 64 element=8", "iallreduce 64 element=4", "elements of 4 bytes"),
        ("allgatherv recv=8,8,8,8", "allgatherv recv=8,3*16MiB", "16777216 bytes for member 1"),
        ("reduce-scatter recv=8,8,8,0", "reduce-scatter recv=4*8", "8 bytes for member 3"),
        ("gatherv 8 recv=4*16MiB", "gatherv 8", "which expects 16777216"),
        ("gatherv 8 recv=8,8,0,8", "gatherv 8", "which expects 0"),
        ("scatterv send=8,8,8,0", "scatterv 8", "sends 0 bytes to rank 3"),
        ("alltoallv send=8,16,0,8 recv=4*8", "alltoallv send=4*8 recv=4*8", "sends 16 bytes to rank 1"),
    ] {
        let trace = hop(&scratch, 4, &format!("rank 0\n{first}\nrank 1-3\n{others}"));
        is_refused(&scratch, &trace, words, &["t.hop:4)", "t.hop:6)"]);
    }
}

#[test]
fn a_collective_that_a_member_never_calls_gets_no_time() {
    let scratch = Scratch::new();
    for call in [
        "bcast 1KiB",
        "reduce 8",
        "gather 8",
        "scan 8",
        "allreduce 8",
        "ibarrier",
        "bcast 0",
        "barrier comm=all",
    ] {
        let trace =
            hop(&scratch, 4, &format!("comm all 3 2 1 0\nrank all\nallgather 1KiB\nrank 0-2\n{call}"));
        is_refused(&scratch, &trace, "that rank 3 never calls", &["rank 0 (", "t.hop:7)"]);
    }
}

#[test]
fn a_message_that_is_truncated_or_never_received_gets_no_time() {
    let scratch = Scratch::new();
    for (name, text, words) in [
        ("t.hop", "hopsim-trace 1\nranks 2\nrank 0\nsend 1 16MiB\nrank 1\nrecv 0 8", "truncated"),
        ("t.hop", "hopsim-trace 1\nranks 2\nrank 0\nisend 1 9\nrank 1\nirecv any 8 tag=any", "truncated"),
        ("t.hop", "hopsim-trace 1\nranks 2\nrank 0\nsend 1 8\nrank 1\nprobe 0", "never received"),
        ("t.hop", "hopsim-trace 1\nranks 2\nrank 0\nsend 1 8 tag=1\nrank 1\nrecv 0 tag=2", "never received"),
        ("t.goal", "num_ranks 2\nrank 0 {\n\nsend 9b to 1\n}\nrank 1 {\nrecv 8b from 0\n}", "truncated"),
        ("t.goal", "num_ranks 2\nrank 0 {\n\nsend 9b to 1\n}\nrank 1 {\n}", "never received"),
        ("t.txt", "1 recv 0 0 8 1\n\n\n0 send 1 0 8 0", "truncated"),
        ("t.txt", "1 sleep 1\n\n\n0 bsend 1 0 8 0", "never received"),
    ] {
        is_refused(
            &scratch,
            &scratch.file(name, text),
            words,
            &["rank 0 (", &format!("{name}:4)"), "rank 1"],
        );
    }
}

#[test]
fn a_shift_whose_ends_simgrid_left_out_is_the_fault_of_the_trace() {
    let scratch = Scratch::new();
    let text = "0 init\n0 finalize\n1 init\n1 sendRecv 1000 2 1000 0 0 0\n1 finalize\n\
        2 init\n2 sendRecv 1000 3 1000 1 0 0\n2 finalize\n3 init\n3 finalize";
    is_refused(
        &scratch,
        &scratch.file("t.txt", text),
        "never received",
        &["incomplete", "MPI_PROC_NULL", "t.txt:7"],
    );
}

#[test]
fn a_trace_that_is_cut_short_is_refused_by_every_command() {
    let scratch = Scratch::new();
    for trace in [scratch.file("cut.txt", "0 init\n1 init\n2 init\n"), hop(&scratch, 2, "rank all\ninit")] {
        for line in
            [&format!("{STAR} --skip-unmodelled --trace {{}}"), "trace info {}", "trace convert {} -o {}"]
        {
            hopsim(line, &[&trace, &scratch.path("out.hop")])
                .fails(2, &["cut short", "rank 0", "`finalize`"]);
        }
    }
}

#[test]
fn a_loss_is_passed_only_by_skipping_it() {
    let scratch = Scratch::new();
    let trace = hop(&scratch, 2, "rank 0\nsend 1 1000\nrank 1\nlost a receive");
    let (converted, warnings) = convert(&scratch, &trace);
    assert!(warnings.contains("--skip-unmodelled for 1 x a receive"), "{warnings}");
    for trace in [trace, converted] {
        hopsim(&format!("{STAR} --trace {{}}"), &[&trace]).fails(2, &["incomplete", "rank 1 has a receive"]);
        assert_eq!(
            json(&format!("{STAR} --skip-unmodelled --trace {{}}"), &[&trace])["skipped"]["a receive"],
            1
        );
    }
}

#[test]
fn legal_programs_take_their_time_before_and_after_conversion() {
    let scratch = Scratch::new();
    let twice =
        "rank 0\nirecv 1 req=a\nirecv 2 req=b\nwaitany\nwait a b\nirecv 1 req=a\nirecv 2 req=b\nwaitany";
    let senders = "waitall\nrank 1\nsend 0 0\nsend 0 0\nrank 2\nsend 0 0";
    for (text, seconds) in [
        ("rank 0\nisend 1 1GB req=a\nfree a\nrank 1\nirecv 0 req=a\nfree a\nrank 2", 1.0),
        ("rank 0\nsend 1 1MB\nrank 1\nrecv 0 1GB\nrank 2", 1e-3),
        ("rank all\nirecv any req=a\nirecv 0 req=b\ncancel a\nwait a\nfree b\ncompute 1s", 1.0),
        ("rank 0\nbcast 1MB element=8 comm=two\nrank 1\nbcast 1MB comm=two\nrank 2", 1e-3),
        ("rank 0\ngatherv 0 recv=1GB,0,1MB\nrank 1\ngatherv 0\nrank 2\ngatherv 1MB", 1e-3),
        ("rank all\nalltoallv send=3*0 recv=3*0\nreduce 0\ncompute 1s", 1.0),
        (&format!("{twice}\ncompute 1s\n{senders}\ncompute 1s\nsend 0 0"), 1.0),
        (&format!("{twice}\nsend 2 1MB\n{senders}\nrecv 0\nsend 0 0"), 1e-3),
        (&format!("rank all\n{}", "irecv -1\nisend +1 1MB\nwaitany\nwaitall\n".repeat(2)), 2e-3),
    ] {
        let trace = hop(&scratch, 3, &format!("comm two 0 1\n{text}"));
        let (converted, warnings) = convert(&scratch, &trace);
        assert_eq!(warnings, "");
        for (trace, model) in [(&trace, "analytic"), (&trace, "packet"), (&converted, "flow")] {
            assert_close(
                &json(&format!("{STAR} --model {model} --trace {{}}"), &[trace])["time_s"],
                seconds,
                1e-9,
            );
        }
    }
}
