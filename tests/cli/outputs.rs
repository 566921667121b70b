//! Every output of every command: it never replaces an input, is never half written, and ends cleanly.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use crate::support::*;

const FILES: [(&str, &str); 12] = [
    ("machine.yaml", "base: base.yaml\ncollectives: {rules: rules.txt}"),
    ("base.yaml", "topology: {file: {path: topology.conf}}\nlink: {bandwidth: 1GB/s, latency: 1us}"),
    ("topology.conf", "SwitchName=s Nodes=n[0-3]"),
    ("rules.txt", "1\n7\n1\n1\n1\n0 1 0 0\n"),
    ("hosts", "n1\nn2\n"),
    ("run.yaml", "machine: machine.yaml\nplacement: {hostfile: hosts}\nworkload: {trace: {path: trace}}"),
    ("sweep.yaml", "sweep: {machine: [machine.yaml], workload.trace.path: [trace]}"),
    ("trace/index.txt", "0.txt\n../rank1.txt\n"),
    ("rank0.txt", "0 send 1 0 8\n"),
    ("rank1.txt", "1 recv 0 0 8\n"),
    ("rows.csv", "benchmark,nodes,ranks_per_node,bytes,value,unit\npingpong,2,1,8,3,us"),
    ("repro.txt", "#@nprocs=4\ntest nrep count runtime_sec\nMPI_Bcast 0 8 2e-6\nMPI_Bcast 0 16 1e-6"),
];

const MACHINE: &str = "machine.yaml base.yaml topology.conf rules.txt";
const TRACE: &str = "trace/index.txt rank0.txt rank1.txt";
const USUAL: &str = "--csv --plot --report";

/// Each command that writes files, its flags that do so, and the files that it reads.
const COMMANDS: [(&str, &[&str], &[&str]); 10] = [
    ("run run.yaml", &[USUAL, "--links --timeline"], &["run.yaml hosts", MACHINE, TRACE]),
    ("sweep sweep.yaml", &[USUAL], &["sweep.yaml", MACHINE, TRACE]),
    ("topology machine.yaml", &[USUAL, "--dot"], &[MACHINE]),
    ("trace info trace", &[USUAL], &[TRACE]),
    ("trace convert trace", &["-o"], &[TRACE]),
    ("schedule bcast --ranks 2 --machine machine.yaml", &[USUAL], &[MACHINE]),
    ("guidelines repro.txt", &[USUAL], &["repro.txt"]),
    ("tune --machine machine.yaml --ranks 2 --size 8 --collective bcast", &[USUAL, "-o"], &[MACHINE]),
    (
        "calibrate --machine machine.yaml rows.csv@2x1 --pin nic --pin mpi",
        &[USUAL, "-o"],
        &["rows.csv", MACHINE],
    ),
    ("validate --machine machine.yaml rows.csv", &[USUAL], &["rows.csv", MACHINE]),
];

fn words<'a>(lists: &'a [&str]) -> impl Iterator<Item = &'a str> {
    lists.iter().flat_map(|list| list.split(' '))
}

/// A folder with all the inputs. One of the trace's files is a link, and another lies outside it.
fn inputs() -> Scratch {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("trace")).unwrap();
    FILES.iter().for_each(|(name, text)| _ = scratch.file(name, text));
    symlink("../rank0.txt", scratch.path("trace/0.txt")).unwrap();
    scratch
}

fn inside(scratch: &Scratch, mut command: Command) -> Command {
    command.current_dir(scratch.path(""));
    command
}

fn contents(scratch: &Scratch) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(scratch.path("")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.is_file()).map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn no_output_replaces_an_input_under_any_name() {
    let scratch = inputs();
    for (line, flags, read) in COMMANDS {
        let refuses = |flag: &str, name: &str| {
            let ran = Ran::of(inside(&scratch, command(&format!("{line} {flag} {name}"), &[])));
            assert!(ran.stderr.contains("this is an input"), "{line} {flag} {name}: {}", ran.stderr);
            ran.fails(2, &[]);
        };
        for input in words(read) {
            refuses(words(flags).next().unwrap(), &format!("./trace/../{input}"));
            symlink(input, scratch.path("link.svg")).unwrap();
            words(flags).for_each(|flag| refuses(flag, "link.svg"));
            fs::remove_file(scratch.path("link.svg")).unwrap();
        }
    }
    for (name, text) in FILES {
        assert_eq!(fs::read_to_string(scratch.path(name)).unwrap(), text);
    }
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_nothing_else() {
    let scratch = inputs();
    scratch.file("old.svg", "old");
    symlink("/dev/full", scratch.path("full.svg")).unwrap();
    let before = contents(&scratch);
    for (line, flags, _) in COMMANDS {
        for flag in words(flags) {
            let full = inside(&scratch, command(&format!("{line} {flag} full.svg"), &[]));
            Ran::of(full).fails(2, &["full.svg", "No space left"]);
            let cut = limited("trap '' XFSZ; ulimit -f 0", &format!("{line} {flag} old.svg"), &[]);
            Ran::of(inside(&scratch, cut)).fails(2, &["old.svg", "too large"]);
            assert_eq!(contents(&scratch), before, "{line} {flag}");
        }
    }
}

#[test]
fn a_closed_pipe_is_no_failure_and_a_full_disk_is_one() {
    let scratch = inputs();
    let others = ["machines", "machines summit --json", "schema", "completions bash", "run run.yaml --json"];
    let lines =
        COMMANDS.map(|(line, flags, _)| format!("{line} {} /dev/stdout", words(flags).next().unwrap()));
    for line in lines.iter().map(String::as_str).chain(others) {
        let (mut closed, pipe) = (inside(&scratch, command(line, &[])), std::io::pipe().unwrap().1);
        // A second sweep also says on stderr that its points were saved.
        closed.stdout(pipe.try_clone().unwrap()).stderr(pipe);
        assert!(closed.status().unwrap().success() && closed.status().unwrap().success(), "{line}");
        let mut full = inside(&scratch, command(line, &[]));
        full.stdout(File::create("/dev/full").unwrap());
        Ran::of(full).fails(2, &["No space left"]);
    }
}

#[test]
fn an_output_is_checked_first_and_keeps_its_permissions() {
    let scratch = inputs();
    let run = |flags: &str| Ran::of(inside(&scratch, command(&format!("run run.yaml {flags}"), &[])));
    run("--csv none/out.csv").fails(2, &["folder does not exist"]);
    run("--csv trace").fails(2, &["this is a folder"]);
    run("--csv out --links ./out").fails(2, &["two outputs"]);
    run("--csv out --set limits.time=1ns").fails(1, &["incomplete"]);
    assert!(!scratch.path("out").exists());

    let out = scratch.file("out", "old");
    fs::set_permissions(&out, PermissionsExt::from_mode(0o400)).unwrap();
    run("--csv out").fails(2, &["read-only"]);
    fs::set_permissions(&out, PermissionsExt::from_mode(0o600)).unwrap();
    run("--csv out").succeeds();
    assert!(fs::read_to_string(&out).unwrap().starts_with("rank,"));
    assert_eq!(out.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn every_json_object_states_the_versions() {
    let scratch = inputs();
    let lines = COMMANDS.iter().filter(|(_, flags, _)| flags.contains(&USUAL)).map(|(line, ..)| *line);
    for line in lines.chain(["machines", "machines summit", "sweep sweep.yaml --submit 1"]) {
        let printed = Ran::of(inside(&scratch, command(&format!("{line} --json"), &[]))).succeeds();
        let object: serde_json::Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(object["format_version"], 1, "{line}");
        assert_eq!(object["hopsim_version"], env!("CARGO_PKG_VERSION"), "{line}");
    }
}

#[test]
fn a_preset_as_json_is_a_machine_file() {
    let scratch = Scratch::new();
    let file = scratch.file("m.json", hopsim("machines generic-edr --json", &[]).succeeds());
    let time = |machine: &str| {
        json(&format!("run --machine {machine} --benchmark barrier --ranks 4"), &[&file])["time_s"].clone()
    };
    assert_eq!(time("{}"), time("generic-edr"));
}
