//! Sizes that a reader had to guess, and files that hopsim 0.1.0 converted.

use super::*;

const UNKNOWN: &str = "lost a datatype whose size was not recorded";

fn hop(text: &str) -> TempDir {
    folder([("t.hop", format!("hopsim-trace 1\nranks 3\ncomm back 2 1 0\n{text}"))])
}

#[test]
fn a_skipped_size_is_taken_from_the_members_that_know_it() {
    for (known, guessed, others) in [
        ("bcast 1MB", "bcast 0", "bcast 1MB"),
        (
            "iallreduce 1MB element=8 comm=back",
            "iallreduce 0 comm=back",
            "iallreduce 1MB element=8 comm=back",
        ),
        ("gather 1MB root=1", "gather 0 root=1", "gather 1MB root=1"),
        ("allgatherv recv=8,0,1MB", "allgatherv recv=3*0", "allgatherv recv=8,0,1MB"),
        ("gatherv recv=0,2*1MB", "gatherv recv=3*0", "gatherv 1MB"),
        ("scatterv 1MB root=2", "scatterv 0 root=2", "scatterv root=2 send=1MB,8,8"),
        (
            "alltoallv send=0,8,8 recv=0,2*1MB",
            "alltoallv send=3*0 recv=3*0",
            "alltoallv send=1MB,0,0 recv=8,0,0",
        ),
    ] {
        let program = |first: &str| hop(&format!("rank all\nnewcomm\nrank 0\n{first}\nrank 1 2\n{others}"));
        let (whole, lossy) = (replay(program(known)), program(&format!("{UNKNOWN}\n{guessed}")));
        for trace in [&lossy, &converted(&lossy)] {
            fails(trace, ErrorKind::Input, &["skip_unmodelled=true"]);
            assert_eq!(trace::info(&options(trace)).unwrap().fault, None, "{known}");
            let (outcome, notes) = skipping(trace);
            assert_eq!((&outcome.finish, outcome.bytes), (&whole.finish, whole.bytes), "{known}");
            assert_eq!(notes.skipped.into_values().collect::<Vec<_>>(), [1]);
        }
    }
    let derived = folder([("t.txt", "0 bcast 1 0 -1\n1 bcast 10 0 1")]);
    assert_eq!(skipping(derived).0.bytes, 40);
}

#[test]
fn a_guess_excuses_no_other_member_and_a_new_conversion_none() {
    for text in [
        format!("rank 0\n{UNKNOWN}\nbcast 0\nrank 1\nbcast 8\nrank 2\nbcast 16"),
        "rank 0\ngather 8\nrank 1 2\ngather 16".into(),
    ] {
        let source = hop(&text);
        let trace = converted(&source);
        let error =
            replay_in(Model::Flow, &Options { skip_unmodelled: true, ..options(&trace) }).unwrap_err();
        assert!(error.to_string().contains("with 16 bytes"), "{error}");
    }
}

#[test]
fn what_0_1_0_converted_replays_once_its_guesses_are_skipped() {
    for (name, skipped, bytes) in [
        ("empty-gather.hop", "a size that hopsim 0.1.0 guessed", Some(1)),
        ("split-world.hop", "a size that hopsim 0.1.0 guessed", Some(80)),
        ("derived-type.hop", "a derived datatype", Some(40)),
        ("wildcard-sendrecv.hop", "calls whose partners", Some(80)),
        ("eztrace-mix-4.hop.gz", "a size that hopsim 0.1.0 guessed", None),
    ] {
        let old = fixture("converted-by-0.1.0").join(name);
        for trace in [&old, converted(&old).path()] {
            fails(trace, ErrorKind::Input, &["skip_unmodelled=true"]);
            let (outcome, notes) = skipping(trace);
            assert!(notes.skipped.keys().any(|text| text.starts_with(skipped)), "{name}: {notes:?}");
            assert!(bytes.is_none_or(|bytes| bytes == outcome.bytes), "{name}: {}", outcome.bytes);
        }
    }
    let [old, source] = ["converted-by-0.1.0/whole.hop", "converted-by-0.1.0/whole.txt"].map(fixture);
    assert_eq!(replay(old).finish, replay(source).finish);
}
