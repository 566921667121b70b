//! OTF2 archives written here, for what the real samples lack.

use hopsim_sim::RequestId;
use hopsim_sim::collective::{Collective, Kind};

use super::archive::archive;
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
fn the_lost_matrix_of_an_alltoallv_is_stated() {
    let trace =
        archive([0, 1], false, |_, events| events.call(1, "MPI_Send", 23, &[9], &[7, u64::MAX, 100, 100]));
    let (outcome, notes) = replay_in(Model::Flow, &options(&trace)).unwrap();
    assert_eq!(outcome.bytes, 100);
    assert!(notes.warnings[0].contains("totals of alltoallv"));
}

#[test]
fn a_file_that_is_cut_short_is_named() {
    let trace = exchange([0, 1], false);
    let events = trace.path().join("t/1.evt");
    fs::write(&events, &fs::read(&events).unwrap()[..60]).unwrap();
    fails(&trace, ErrorKind::Input, &["1.evt", "incomplete"]);
}
