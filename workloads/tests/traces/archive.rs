//! Writes OTF2 archives.

use tempfile::TempDir;

use crate::support::folder;

const REGIONS: [&str; 13] = [
    "MPI_Init",
    "MPI_Finalize",
    "MPI_Mprobe",
    "MPI_Mrecv",
    "MPI_Imrecv",
    "MPI_Ssend",
    "MPI_Allreduce",
    "MPI_Send",
    "MPI_Recv",
    "MPI_Irecv",
    "MPI_Wait",
    "MPI_Iallreduce",
    "MPI_Issend",
];

pub const NO_RECORD: u8 = 0;

/// The bytes of one file, in either byte order.
pub struct File {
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
    pub fn call(&mut self, time: u64, region: &str, kind: u8, operation: &[u8], fields: &[u64]) {
        let region = self.packed(&[REGIONS.iter().position(|name| *name == region).unwrap() as u64]);
        self.bytes.extend([5].into_iter().chain(self.raw(time)));
        self.record(12, &[&region]);
        if kind != NO_RECORD {
            self.record(kind, &[&[operation, &self.packed(fields)].concat()]);
        }
        self.record(13, &[&region]);
    }

    fn end(self) -> Vec<u8> {
        [self.bytes, vec![2]].concat()
    }
}

/// An archive whose communicator 7 is the world and 8 is the world reversed. Ticks are nanoseconds.
pub fn archive<const N: usize>(locations: [u64; N], big: bool, program: impl Fn(u64, &mut File)) -> TempDir {
    with_threads(&locations, N, big, program)
}

/// The same, where the locations after the first `ranks` are further threads of the last rank.
pub fn with_threads(locations: &[u64], ranks: usize, big: bool, program: impl Fn(u64, &mut File)) -> TempDir {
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
    for (index, &location) in (0u64..).zip(locations) {
        let process = index.min(ranks as u64 - 1);
        definitions
            .record(14, &[&definitions.packed(&[location, 0]), &[1], &definitions.packed(&[1, process])]);
    }
    let all = || 0..ranks as u64;
    for (id, kind, members) in
        [(6, 4, locations[..ranks].to_vec()), (7, 5, all().collect()), (8, 5, all().rev().collect())]
    {
        let members = [&[ranks as u64], &members[..]].concat();
        definitions
            .record(18, &[&definitions.packed(&[id, 0]), &[0], &definitions.packed(&members), &[kind, 4, 0]]);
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
