//! Runs collectives under Open MPI, and reads what it sent. That is Debian's, or the one whose programs are
//! in the folder that `HOPSIM_OPEN_MPI` names.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use hopsim_workloads::collectives::Version;

/// Messages and bytes, by sender and receiver.
pub type Traffic = BTreeMap<(u32, u32), (u64, u64)>;

/// Adds a rank's sends to `traffic`.
pub fn tally(traffic: &mut Traffic, from: u32, sends: &[(u32, u64)]) {
    for &(to, size) in sends {
        let (messages, bytes) = traffic.entry((from, to)).or_default();
        (*messages, *bytes) = (*messages + 1, *bytes + size);
    }
}

fn output(command: &mut Command) -> String {
    let output = command.output().expect("Open MPI is installed");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn program(name: &str) -> Command {
    match std::env::var_os("HOPSIM_OPEN_MPI") {
        Some(folder) => Command::new(Path::new(&folder).join(name)),
        None => Command::new(format!("{name}.openmpi")),
    }
}

/// The release of that Open MPI.
pub fn version() -> Version {
    output(program("mpirun").arg("--version")).split_whitespace().find_map(|word| word.parse().ok()).unwrap()
}

/// The traffic of each call, written as `monitored.c` reads them, under the parameters in `tuned`.
pub fn monitored(calls: &[String], tuned: &[(String, String)]) -> Vec<Traffic> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("monitored.c"), include_str!("monitored.c")).unwrap();
    fs::write(folder.path().join("calls"), calls.join("\n")).unwrap();
    output(program("mpicc").current_dir(&folder).args(["monitored.c", "-rdynamic", "-o", "monitored"]));

    let mut mpirun = program("mpirun");
    mpirun.current_dir(&folder).args([
        "--allow-run-as-root",
        "--oversubscribe",
        "--timeout",
        "300",
        "-n",
        "8",
    ]);
    let fixed = [
        ("mpi_yield_when_idle", "1"),
        ("pml", "ob1,monitoring"),
        ("btl", "self,vader"),
        ("btl_vader_single_copy_mechanism", "none"),
        ("pml_monitoring_enable", "1"),
        ("coll", "self,basic,tuned,libnbc,monitoring"),
        ("coll_tuned_use_dynamic_rules", if tuned.is_empty() { "0" } else { "1" }),
    ];
    for (name, value) in fixed {
        mpirun.args(["--mca", name, value]);
    }
    for (name, value) in tuned {
        mpirun.args(["--mca", &format!("coll_tuned_{name}"), value]);
    }

    let mut traffic = vec![Traffic::new(); calls.len()];
    for line in output(mpirun.args(["./monitored", "calls"])).lines() {
        let numbers: Vec<u64> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        let [call, from, to, messages, bytes] = numbers[..] else { panic!("unexpected output: {line}") };
        // From 5.0.3 on, the pairwise alltoallv copies a rank's own block by a send to itself.
        if from != to || !calls[call as usize].starts_with("alltoallv") {
            traffic[call as usize].insert((from as u32, to as u32), (messages, bytes));
        }
    }
    traffic
}
