//! Reading and writing real files.

use std::fs;
use std::io::{self, Write};

use flate2::write::GzEncoder;
use hopsim_files::{Durability, check_lines, numbered_lines, read_text, write_file};
use hopsim_sim::{ErrorKind, Result};

fn read(bytes: &[u8]) -> Result<String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    read_text(file.path(), 1, "shorten it")
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_encoding_gives_the_same_text() {
    let marked = "\u{feff}n\u{153}ud\u{a0}1\r\n";
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    for bytes in [marked[3..].into(), marked.into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        assert_eq!(read(&bytes).unwrap(), "n\u{153}ud 1\r\n");
        assert_eq!(read(&gzipped(&bytes)).unwrap(), "n\u{153}ud 1\r\n");
    }
    assert_eq!(read(b"# caf\xe9\n\0a").unwrap(), "# caf\u{fffd}\n\0a");
    assert_eq!([read(b"").unwrap(), read(b"a").unwrap()], ["", "a"]);
}

#[test]
fn the_limit_counts_unpacked_text() {
    let full = "a".repeat(1 << 20);
    assert_eq!(read(full.as_bytes()).unwrap(), full);
    for bytes in [format!("{full}a").into(), format!("{full}\u{153}").into(), gzipped(&[b'a'; 2 << 20])] {
        assert_eq!(
            read(&bytes).unwrap_err().message(),
            "the file is larger than 1 MiB, the limit; shorten it"
        );
    }
}

#[test]
fn a_missing_or_truncated_file_is_an_io_error() {
    assert_eq!(read_text("no/such/file".as_ref(), 1, "").unwrap_err().kind(), ErrorKind::Io);
    assert_eq!(read(&gzipped(b"node1 node2")[..15]).unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn lines_are_numbered_and_bounded() {
    let text = "a\nb\r\nc\rd";
    assert_eq!(Vec::from_iter(numbered_lines(text)), [(1, "a"), (2, "b"), (3, "c"), (4, "d")]);
    let check =
        |text: &str, lines| check_lines("f".as_ref(), text, lines, 1, "cut").map_err(|e| e.to_string());
    assert_eq!(check(text, 4), Ok(()));
    assert_eq!(check(text, 3).unwrap_err(), "f:4: the file has over 3 lines, the limit; cut");
    let long = format!("a\n{}", "b".repeat((1 << 20) + 1));
    assert_eq!(check(&long, 4).unwrap_err(), "f:2: the line is over 1 MiB, the limit; cut");
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    write_file(&path, Durability::Cached, |out| out.write_all(b"old")).unwrap();
    let fail = |out: &mut dyn Write| out.write_all(&[0; 1 << 20]).and(Err(io::Error::other("full")));
    assert!(write_file(&path, Durability::Synced, fail).is_err());
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}
