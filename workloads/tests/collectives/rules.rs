//! Reading and writing Open MPI's rules files.

use hopsim_sim::collective::Kind;
use hopsim_sim::{NodeId, Result};
use hopsim_workloads::collectives::rules::{Rules, RulesFile};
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
    match RulesFile::read(file(bytes).path())? {
        RulesFile::Numeric(rules) => Ok(rules),
        RulesFile::Json(_) => panic!("the file was taken for JSON"),
    }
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

/// Ranges that overlap, are out of order and leave gaps, with a comma at the end as Open MPI allows.
const JSON: &str = r#"{
  "$schema": "tuned_schema.json", "rule_file_version": 3, "module": "tuned",
  "collectives": {
    "allreduce": [
      {"comm_rank_distribution": "single-node", "rules": [{"alg": "basic_linear"}]},
      {"comm_size_min": 8, "comm_size_max": 16, "rules": [
        {"msg_size_min": 4096, "msg_size_max": "inf", "alg": "segmented_ring", "seg_size": 256},
        {"msg_size_min": 64, "msg_size_max": 8191, "alg": 2,}
      ]},
      {"comm_rank_distribution": "one-per-node", "rules": [{"alg": "ring"}]}
    ],
    "allgatherv": [{"rules": [{"alg": "default"}]}],
    "alltoall": [{"rules": [{"msg_size_max": 1023, "alg": "linear", "reqs": 2}, {"alg": "linear_sync", "reqs": 2}]}],
    "reduce_scatter_block": [{"rules": [{"alg": "ignore"}, {"alg": "butterfly"}]}],
    "neighbor_alltoall": []
  }
}"#;

#[test]
fn the_first_json_rule_that_matches_decides() {
    use Algorithm::*;
    let file = file(JSON);
    let options = Options { rules: Some(file.path().into()), ..Options::default() };
    for (kind, ranks, per_node, bytes, wanted) in [
        (Kind::Allreduce, 8, 1, 60, RecursiveDoubling),
        (Kind::Allreduce, 8, 1, 64, NonOverlapping),
        (Kind::Allreduce, 16, 2, 4092, NonOverlapping),
        (Kind::Allreduce, 16, 1, 4096, SegmentedRing),
        (Kind::Allreduce, 8, 8, 4096, Linear),
        (Kind::Allreduce, 17, 1, 1024, Ring),
        (Kind::Allreduce, 17, 2, 1024, RecursiveDoubling),
        (Kind::Allgatherv, 8, 1, 65_536, Linear),
        (Kind::ReduceScatterBlock, 8, 1, 4, RecursiveHalving),
    ] {
        let mut case = Case::new(kind, ranks, bytes / 4);
        case.shape.node_of = (0..ranks).map(|rank| NodeId(rank / per_node)).collect();
        assert_eq!(case.steps(&options).1.algorithm, wanted, "{kind:?} of {bytes} on {ranks}");
    }
    // Only the windowed algorithm heeds `reqs`.
    let first_sends = |count| Case::new(Kind::Alltoall, 8, count).steps(&options).0[0][0].0.sends.len();
    assert_eq!([first_sends(31), first_sends(32)], [7, 2]);
}

#[test]
fn broken_json_rules_get_their_line() {
    for (good, bad, expected) in [
        ("\"tuned\",", "\"han\",", ":2: these rules are for `han`"),
        ("basic_linear", "linaer", ":5: unknown allreduce algorithm `linaer`; did you mean `linear`"),
        ("basic_linear", "torus", ":5: unknown allreduce algorithm `torus`"),
        ("basic_linear", "allgather_reduce", ":5: the allreduce algorithm 7 of Open MPI 6"),
        ("\"alg\": 2", "\"alg\": 9", ":8: allreduce has no algorithm 9"),
        ("4096", "\"4KiB\"", ":7: `4KiB` is not a size"),
        ("seg_size", "segment", ":7: unknown field `segment`"),
        ("one-per-node", "spread", ":10: unknown variant `spread`"),
        ("allgatherv", "allreduce", ":12: allreduce appears twice"),
        ("allgatherv", "broadcast", ":12: unknown collective `broadcast`"),
        ("[]\n  }\n}", "[]", ":15: EOF while parsing"),
    ] {
        let file = file(JSON.replace(good, bad));
        let error = RulesFile::read(file.path()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
