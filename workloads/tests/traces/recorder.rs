//! Real programs recorded under Debian's Open MPI and MPICH.

use std::ffi::OsString;
use std::process::Command;

use hopsim_workloads::trace::Info;

use super::*;

const OPEN_MPI: &str = "mpirun.openmpi --allow-run-as-root --oversubscribe -n 4";
const LIBRARIES: [(&str, &str); 2] = [("openmpi", OPEN_MPI), ("mpich", "mpirun.mpich -n 4")];

fn words(command: &str) -> Vec<OsString> {
    command.split(' ').map(OsString::from).collect()
}

fn compile(compiler: &str, flags: &[&str], source: &str, folder: &TempDir) -> String {
    let program = folder.path().join("program").display().to_string();
    assert!(
        Command::new(compiler)
            .args(flags)
            .arg(fixture(source))
            .args(["-o", &program])
            .status()
            .unwrap()
            .success()
    );
    program
}

/// Records, and checks that every message is matched in the replay.
fn record(command: &str, folder: &TempDir) -> (Info, PathBuf) {
    let path = folder.path().join("the trace");
    let info = trace::record(&path, &words(command)).unwrap();
    assert_eq!(
        (info.unmatched_sends, info.unmatched_receives, info.wildcard_receives),
        (0, 0, 0),
        "{command}"
    );
    assert_eq!((&info.fault, &info.warnings), (&None, &vec![]), "{command}");
    assert_eq!(replay(&path).finish, replay(converted(&path)).finish, "{command}");
    (info, path)
}

#[test]
#[ignore = "needs Open MPI and MPICH"]
fn a_c_program_gives_the_same_trace_under_both_libraries() {
    let [open_mpi, mpich] = LIBRARIES.map(|(library, launcher)| {
        let folder = TempDir::new().unwrap();
        let program = compile(&format!("mpicc.{library}"), &["-w"], "program.c", &folder);
        let (info, path) = record(&format!("{launcher} {program}"), &folder);
        assert_eq!((info.p2p_messages, info.collective_calls), (4 + 12 + 24000 + 3 + 4, 4 * 13));
        assert_eq!(info.p2p_bytes, 4 * 160_000 + 12 * 48 + 24000 * 8 + 3 * 24 + 4 * 32);
        let outcome = replay(&path);
        (info.traffic, info.collectives, outcome.messages, outcome.bytes)
    });
    assert_eq!(open_mpi, mpich);
}

#[test]
#[ignore = "needs Open MPI"]
fn calls_that_are_not_modelled_are_counted() {
    let folder = TempDir::new().unwrap();
    let program = compile("mpicc.openmpi", &["-w"], "program.c", &folder);
    let info =
        trace::record(&folder.path().join("trace"), &words(&format!("{OPEN_MPI} {program} put"))).unwrap();
    assert_eq!(info.unmodelled, [("MPI_Put".to_owned(), 4), ("MPI_Win_fence".to_owned(), 8)].into());
}

#[test]
#[ignore = "needs Open MPI, MPICH and gfortran"]
fn every_fortran_binding_is_recorded_once() {
    for (library, launcher) in LIBRARIES {
        for binding in ["-DBINDING=77", "-DBINDING=90", "-DBINDING=2008"] {
            let folder = TempDir::new().unwrap();
            let program = compile(&format!("mpif90.{library}"), &[binding], "program.F90", &folder);
            let (info, _) = record(&format!("{launcher} {program}"), &folder);
            assert_eq!(
                (info.p2p_messages, info.p2p_bytes, info.collective_calls, info.communicators),
                (4, 3200, 8, 3)
            );
        }
    }
}

/// Records a program and checks it against Open MPI's monitoring, which counts inside the library.
fn agrees_with_monitoring(program: &str, folder: &TempDir) {
    let prefix = folder.path().join("monitor").display().to_string();
    let monitor =
        "--mca pml_monitoring_enable 2 --mca pml_monitoring_enable_output 3 --mca pml_monitoring_filename";
    let (info, _) = record(&format!("{OPEN_MPI} {monitor} {prefix} {program}"), folder);
    let mut counted = (0, 0);
    for rank in 0..4 {
        for line in fs::read_to_string(format!("{prefix}.{rank}.prof")).unwrap().lines() {
            if let ["E", _, _, bytes, "bytes", messages, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            {
                counted =
                    (counted.0 + messages.parse::<u64>().unwrap(), counted.1 + bytes.parse::<u64>().unwrap());
            }
        }
    }
    assert!(info.p2p_messages > 1000);
    assert_eq!((info.p2p_messages, info.p2p_bytes), counted);
}

#[test]
#[ignore = "needs Open MPI and LAMMPS"]
fn lammps_is_recorded_whole() {
    let lammps = format!("lmp -log none -screen none -var steps 50 -in {}", fixture("melt.lmp").display());
    agrees_with_monitoring(&lammps, &TempDir::new().unwrap());
}

#[test]
#[ignore = "needs Open MPI and HPCC"]
fn hpcc_is_recorded_whole() {
    // HPCC reads the first word of each line: a matrix of order 200 on a 2 x 2 grid.
    let input =
        "title title out 8 1 200 1 40 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 title 0 1 0 1 ";
    let folder = folder([("hpccinf.txt", input.replace(' ', "\n"))]);
    // The monitoring takes the messages of the linear alltoall for the program's own.
    let pairwise = "--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_alltoall_algorithm 2";
    agrees_with_monitoring(&format!("{pairwise} --wdir {} hpcc", folder.path().display()), &folder);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_command_that_records_nothing_is_an_error() {
    let folder = folder([("full/notes.txt", "")]);
    for (name, command, kind, word) in [
        ("a", "true", ErrorKind::Input, "nothing was recorded"),
        ("b", "false", ErrorKind::Unfinished, "failed"),
        ("c", "no-such-launcher", ErrorKind::Io, "cannot run"),
        ("full", "true", ErrorKind::Input, "not empty"),
    ] {
        let error = trace::record(&folder.path().join(name), &words(command)).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(word), "{error}");
    }
    assert_eq!(fs::read_dir(folder.path().join("c")).unwrap().count(), 0);
}
