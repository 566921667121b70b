//! OTF2 archives written here, for what the real samples lack.

use hopsim_sim::RequestId;
use hopsim_sim::collective::{Collective, Kind};

use super::*;

const REGIONS: [&str; 6] = ["MPI_Send", "MPI_Recv", "MPI_Irecv", "MPI_Wait", "MPI_Iallreduce", "MPI_Issend"];

/// The bytes of one file, in either byte order.
struct File {
    bytes: Vec<u8>,
    big: bool,
}

impl File {
    fn new(big: bool) -> File {
        File { bytes: [&[3, if big { 0x23 } else { 0x42 }][..], &[0; 16]].concat(), big }
    }

    fn raw(&self, value: u64) -> [u8; 8] {
        if self.big { value.to_be_bytes() } else { value.to_le_bytes() }
    }

    fn packed(&self, values: &[u64]) -> Vec<u8> {
        values.iter().flat_map(|&value| [8].into_iter().chain(self.raw(value))).collect()
    }

    fn record(&mut self, kind: u8, fields: &[&[u8]]) {
        let length = (!matches!(kind, 12 | 13 | 16 | 17 | 21) || fields.len() > 1)
            .then_some(fields.concat().len() as u8);
        self.bytes.extend([kind].into_iter().chain(length).chain(fields.concat()));
    }

    /// An MPI region at `time` that holds one record, whose operation byte may precede its packed fields.
    fn call(&mut self, time: u64, region: &str, kind: u8, operation: &[u8], fields: &[u64]) {
        let region = self.packed(&[REGIONS.iter().position(|name| *name == region).unwrap() as u64]);
        self.bytes.extend([5].into_iter().chain(self.raw(time)));
        self.record(12, &[&region]);
        self.record(kind, &[&[operation, &self.packed(fields)].concat()]);
        self.record(13, &[&region]);
    }

    fn end(self) -> Vec<u8> {
        [self.bytes, vec![2]].concat()
    }
}

/// An archive whose communicator 7 is the world and 8 is the world reversed. Ticks are nanoseconds.
fn archive(locations: [u64; 2], big: bool, program: impl Fn(u64, &mut File)) -> TempDir {
    let mut definitions = File::new(big);
    let sizes = [definitions.raw(1 << 20); 2].concat();
    let anchor =
        [&definitions.bytes[..2], b"OTF2\0\x03\x02\x03\0\0", &sizes, &[1, 1], &[0; 17], b"Score-P 8.0\0"]
            .concat();
    definitions.record(5, &[&definitions.packed(&[1_000_000_000, 0, 0])]);
    for (id, name) in (0..).zip(REGIONS) {
        definitions.record(10, &[&definitions.packed(&[id]), name.as_bytes(), &[0]]);
        definitions.record(15, &[&definitions.packed(&[id, id])]);
    }
    for (id, kind, [a, b]) in [(6, 4, locations), (7, 5, [0, 1]), (8, 5, [1, 0])] {
        definitions.record(
            18,
            &[&definitions.packed(&[id, 0]), &[0], &definitions.packed(&[2, a, b]), &[kind, 4, 0]],
        );
        definitions.record(22, &[&definitions.packed(&[id, 0, id, 0])]);
    }
    let mut files = vec![("t.otf2".to_owned(), anchor), ("t.def".to_owned(), definitions.end())];
    for (rank, location) in (0..).zip(locations) {
        let (mut local, mut events) = (File::new(big), File::new(big));
        // The location calls communicator 8 number 0.
        local.record(5, &[&[6], &local.packed(&[1]), &[1], &local.packed(&[0, 8])]);
        program(rank, &mut events);
        files.extend([
            (format!("t/{location}.def"), local.end()),
            (format!("t/{location}.evt"), events.end()),
        ]);
    }
    folder(files)
}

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
