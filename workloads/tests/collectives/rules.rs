//! Reading and writing Open MPI's rules files.

use hopsim_sim::Result;
use hopsim_sim::collective::Kind;
use hopsim_workloads::collectives::rules::Rules;
use hopsim_workloads::collectives::{Algorithm, Options};
use tempfile::NamedTempFile;

use crate::world::{Case, one_rule};

/// Allreduce and alltoall, each with a change at 1,024 bytes, from 8 ranks on.
const TWO_COLLECTIVES: &str = "# site rules
2
2 # allreduce
1
8
2
0 3 0 0
1024 4 0 0
3 # alltoall
2
8 2
0 3 0 0
1024 2 0 0
64 1
0 0 0 0
";

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    file
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Rules> {
    Rules::read(file(bytes).path())
}

#[test]
fn a_size_means_what_it_means_to_open_mpi() {
    let file = file(TWO_COLLECTIVES);
    let options = Options { rules: Some(file.path().into()), ..Options::default() };
    let ran = |kind, ranks, bytes: u64| Case::new(kind, ranks, bytes / 4).steps(&options).1.algorithm;
    assert_eq!(ran(Kind::Alltoall, 8, 128), Algorithm::Pairwise);
    assert_eq!(ran(Kind::Alltoall, 8, 124), Algorithm::Bruck);
    assert_eq!(ran(Kind::Allreduce, 8, 128), Algorithm::RecursiveDoubling);
    assert_eq!(ran(Kind::Allreduce, 4, 1024), Algorithm::Ring, "a smaller communicator gets the first entry");
    assert_eq!(ran(Kind::Alltoall, 64, 1024), Algorithm::Linear, "algorithm 0 is the fixed rules");
}

#[test]
fn what_is_written_reads_back() {
    let mut rules = one_rule(Kind::ReduceScatterBlock, Algorithm::Butterfly, 4096);
    rules.0.extend(read(TWO_COLLECTIVES).unwrap().0);
    assert_eq!(read(rules.to_string()).unwrap(), rules);
    rules.0.get_mut(&Kind::Alltoall).unwrap().get_mut(&8).unwrap()[1].window = 2;
    assert_eq!(read(rules.to_string()).unwrap(), rules);
}

#[test]
fn files_as_people_save_them_read_alike() {
    let utf16: Vec<u8> =
        format!("\u{feff}{TWO_COLLECTIVES}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        utf16,
        format!("\u{feff}{}", TWO_COLLECTIVES.trim_end()).into(),
        TWO_COLLECTIVES.replace('\n', "\r\n\r\n").replace(' ', "\t").into(),
        TWO_COLLECTIVES.replace("1024", "0x400").into(),
        [b"# caf\xe9\n", TWO_COLLECTIVES.as_bytes()].concat(),
    ];
    for variant in variants {
        assert_eq!(read(variant).unwrap(), read(TWO_COLLECTIVES).unwrap());
    }
}

#[test]
fn a_broken_file_gets_its_line() {
    let faults = [
        ("1024 4 0 0", "1024 9 0 0", ":8: allreduce has no algorithm 9; choose from: 0 default, 1 linear"),
        ("1024 4 0 0", "1KiB 4 0 0", ":8: `1KiB` is not a message size"),
        ("1024 4 0 0", "1024 4 0 -1", ":8: `-1` is not a segment size"),
        ("1024 4 0 0", "0 4 0 0", ":8: size 0 follows 0"),
        ("2\n0 3 0 0\n1024 4", "2\n4 3 0 0\n1024 4", ":7: the first rule starts at 4 bytes"),
        ("3 # alltoall", "30", ":9: there is no collective 30; choose from: 0 allgather"),
        ("3 # alltoall", "2", ":9: allreduce appears twice"),
        ("64 1", "4 1", ":14: communicator size 4 follows 8"),
        ("64 1", "64 4000000000", ":15: the file ends where a message size should follow"),
        ("rules\n2", "rules\n1", ":9: text follows the last rule"),
    ];
    for (good, bad, expected) in faults {
        let error = read(TWO_COLLECTIVES.replace(good, bad)).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert!(read("").unwrap_err().to_string().contains(":1: the file ends"));
}
