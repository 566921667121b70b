//! OTF2 archives written here, for what the real samples lack.

use hopsim_sim::collective::{Collective, Kind};

use super::archive::{File, NO_RECORD, archive, with_threads};
use super::*;

pub fn exchange(locations: [u64; 2], big: bool) -> TempDir {
    archive(locations, big, |rank, events| {
        if rank == 0 {
            events.call(1000, "MPI_Issend", 15, &[], &[0, 0, 5, 1000, 9]);
            events.call(1000, "MPI_Wait", 16, &[], &[9]);
        } else {
            events.call(1000, "MPI_Irecv", 17, &[], &[9]);
            events.call(4000, "MPI_Wait", 19, &[], &[1, 0, 5, 1000, 9]);
        }
    })
}

#[test]
fn location_ids_and_byte_order_do_not_change_the_result() {
    for (locations, big) in [([0, 1], false), ([1 << 32, 3], false), ([0, 1], true)] {
        assert_eq!(replay(exchange(locations, big)).finish, [1000, 3000].map(Time::from_nanos));
    }
}

#[test]
fn requests_learn_what_they_were_when_they_complete() {
    let trace = archive([0, 1], false, |_, events| {
        events.call(1, "MPI_Irecv", 17, &[], &[1]);
        events.call(1, "MPI_Iallreduce", 85, &[], &[2]);
        (0..1000).for_each(|_| events.call(1, "MPI_Send", 14, &[], &[0, 7, 0, 8]));
        events.call(1, "MPI_Wait", 86, &[11], &[7, u64::MAX, 128, 128, 2]);
        events.call(1, "MPI_Wait", 21, &[], &[1]);
    });
    let (ops, request) = (ops(&trace, 1), RequestId(1));
    assert_eq!(
        ops[0],
        Op::Collective { call: Collective::world(Kind::Allreduce, 64, 1), request: Some(request) }
    );
    assert_eq!(ops[1001..], [Op::Wait(request)]);
}

#[test]
fn the_lost_matrix_of_an_alltoallv_is_refused_or_spread_evenly() {
    let trace = archive([0, 1], false, |rank, events| {
        events.call(1, "MPI_Send", 23, &[9], &[7, u64::MAX, 100 + 200 * rank, 200])
    });
    for trace in [trace.path(), converted(&trace).path()] {
        fails(trace, ErrorKind::Input, &["total sizes of alltoallv", "skip_unmodelled=true"]);
        let (outcome, notes) = skipping(trace);
        assert_eq!((outcome.bytes, notes.skipped.into_values().sum::<u64>()), (200, 2));
    }
}

#[test]
fn the_lists_of_other_collectives_follow_from_the_members_totals() {
    let (blocks, all) = ([800, 0, 2400], 3200);
    let at_root = |rank, bytes| if rank == 1 { bytes } else { 0 };
    type Totals<'a> = &'a dyn Fn(u64, u64) -> [u64; 2];
    let forms: [(u8, Totals); 6] = [
        (3, &|rank, own| [own, at_root(rank, all)]),
        (5, &|rank, own| [at_root(rank, all), own]),
        (7, &|_, own| [3 * own, all]),
        (7, &|_, own| [2 * own, all - own]),
        (13, &|_, own| [all, 3 * own]),
        (13, &|_, own| [all - own, 2 * own]),
    ];
    for (operation, totals) in forms {
        let trace = archive([0, 1, 2], false, |rank, events| {
            for times in [1, 2] {
                let [sent, received] = totals(rank, blocks[rank as usize]).map(|total| total * times);
                events.call(1, "MPI_Allreduce", 23, &[operation], &[7, 1, sent, received]);
            }
        });
        for (op, times) in ops(&trace, 1).into_iter().zip([1, 2]) {
            let Op::Collective { call: Collective { counts: Some(counts), .. }, .. } = op else {
                panic!("{op:?}")
            };
            assert_eq!(
                [&counts.send[..], &counts.recv].concat(),
                blocks.map(|bytes| bytes * times),
                "{operation}"
            );
        }
        assert_eq!(replay(&trace).finish, replay(converted(&trace)).finish);
    }
}

#[test]
fn a_matched_probe_keeps_its_message_from_later_receives() {
    let receivers: [&dyn Fn(&mut File); 3] = [
        &|events| {
            events.call(1, "MPI_Mrecv", 90, &[], &[4, 1_000_000]);
            events.call(1, "MPI_Recv", 18, &[], &[0, 7, 5, 0]);
        },
        &|events| {
            events.call(1, "MPI_Recv", 18, &[], &[0, 7, 5, 0]);
            events.call(1, "MPI_Mrecv", 90, &[], &[4, 1_000_000]);
        },
        &|events| {
            events.call(1, "MPI_Imrecv", 91, &[], &[4, 9]);
            events.call(1, "MPI_Mprobe", 89, &[], &[0, 7, 5, u64::MAX]);
            events.call(1, "MPI_Recv", 18, &[], &[0, 7, 5, 0]);
            events.call(1, "MPI_Wait", 92, &[], &[9, 1_000_000]);
        },
    ];
    for receiver in receivers {
        let trace = archive([0, 1], false, |rank, events| {
            if rank == 0 {
                return [1_000_000, 0]
                    .into_iter()
                    .for_each(|bytes| events.call(1, "MPI_Send", 14, &[], &[1, 7, 5, bytes]));
            }
            events.call(1, "MPI_Mprobe", 89, &[], &[0, 7, 5, 4]);
            receiver(events);
        });
        assert_eq!([replay(&trace).time, replay(converted(&trace)).time], [Time::from_nanos(1_000_000); 2]);
    }
}

#[test]
fn a_second_thread_may_compute_but_not_communicate() {
    let threads = |region, kind| {
        with_threads(&[0, 1, 5], 2, false, move |location, events| match location {
            2 => events.call(1, region, kind, &[], &[0, 7, 0, 8]),
            _ => events.call(1, "MPI_Allreduce", 23, &[0], &[7, 0, 0, 0]),
        })
    };
    let quiet = threads("MPI_Wait", NO_RECORD);
    assert_eq!(replay_in(Model::Flow, &options(&quiet)).unwrap().1.warnings, [""; 0]);
    let trace = threads("MPI_Send", 14);
    fails(&trace, ErrorKind::Input, &["5.evt", "rank 1 calls MPI_Send on a second thread"]);
    assert_eq!(skipping(converted(&trace)).1.skipped, [("MPI_Send on a second thread".to_owned(), 1)].into());
}

#[test]
fn measurement_may_be_off_only_before_and_after_all_communication() {
    // `0` switches it off, `1` on, and `b` is a barrier.
    let program = |steps: &'static str| {
        archive([0, 1], false, move |_, events| {
            events.call(1, "MPI_Init", NO_RECORD, &[], &[]);
            steps.bytes().for_each(|step| match step {
                b'b' => events.call(1, "MPI_Allreduce", 23, &[0], &[7, 0, 0, 0]),
                _ => events.call(1, "MPI_Wait", 11, &[if step == b'1' { 1 } else { 2 }], &[]),
            })
        })
    };
    assert_eq!(replay(program("01bb0")).messages, 4);
    fails(program("b01b0"), ErrorKind::Input, &["switched off", "skip_unmodelled=true"]);
    fails(program("01bb"), ErrorKind::Input, &["0.evt", "cut short", "MPI_Finalize"]);
}

#[test]
fn a_file_that_is_cut_short_is_named() {
    let trace = exchange([0, 1], false);
    let events = trace.path().join("t/1.evt");
    fs::write(&events, &fs::read(&events).unwrap()[..60]).unwrap();
    fails(&trace, ErrorKind::Input, &["1.evt", "incomplete"]);
}

/// Two ranks call one collective with root 0, each with the bytes that it sent and received.
fn with_totals(operation: u8, totals: [[u64; 2]; 2], score_p: bool) -> TempDir {
    let trace = archive([0, 1], false, |rank, events| {
        let [sent, received] = totals[rank as usize];
        events.call(1, "MPI_Allreduce", 23, &[operation], &[7, 0, sent, received])
    });
    if !score_p {
        let anchor = trace.path().join("t.otf2");
        let bytes = fs::read(&anchor).unwrap();
        fs::write(anchor, [bytes.strip_suffix(b"Score-P 8.0\0").unwrap(), &[0]].concat()).unwrap();
    }
    trace
}

#[test]
fn totals_that_no_legal_call_has_are_refused() {
    for (operation, totals, score_p, words) in [
        (3, [[8, 16], [1000, 0]], true, "gatherv, rank 0 received 16 bytes"),
        (3, [[8, 16], [1000, 16]], false, "other members sent 1000"),
        (3, [[0, 8], [1000, 0]], true, "other members sent 1000"),
        (5, [[1000, 8], [0, 8]], true, "scatterv, rank 0 sent 1000 bytes"),
        (7, [[16, 16], [2000, 1008]], true, "rank 1 received 1008 bytes"),
        (7, [[8, 16], [1000, 1008]], false, "rank 1 received 1008 bytes"),
        (13, [[1000, 16], [1000, 16]], true, "the blocks add up to 16"),
    ] {
        fails(with_totals(operation, totals, score_p), ErrorKind::Input, &["0.evt", words]);
    }
}

#[test]
fn totals_of_members_that_work_in_place_are_legal() {
    for (operation, totals, score_p, bytes) in [
        (3, [[0, 1000], [1000, 0]], true, 1000),
        (3, [[0, 1008], [1000, 0]], true, 1000),
        (3, [[77, 1008], [1000, 5]], false, 1000),
        (5, [[1008, 77], [5, 1000]], false, 1000),
        (7, [[8, 1000], [1000, 8]], true, 1008),
        (7, [[8, 1008], [1000, 1008]], false, 1008),
    ] {
        assert_eq!(replay(with_totals(operation, totals, score_p)).bytes, bytes, "{totals:?}");
    }
    let no_blocks = with_totals(7, [[0, 1008]; 2], false);
    fails(&no_blocks, ErrorKind::Input, &["total size of allgatherv", "skip_unmodelled=true"]);
    assert_eq!(skipping(converted(&no_blocks)).0.bytes, 1008);
}
