//! A sweep in shards, by hand and through a real Slurm.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::sweeps::NOISY;
use crate::support::{Ran, Scratch, command, hopsim};

#[test]
fn shards_merge_to_the_same_bytes_and_missing_ones_are_named() {
    let scratch = Scratch::new();
    let file = scratch.file("s.yaml", NOISY);
    let sweep = |flags: &str| hopsim(&format!("sweep {{}} {flags}"), &[&file]);
    sweep("--merge").fails(1, &["18 of 18 points are missing"]);
    sweep("--shard 3/5").succeeds();
    sweep("--merge").fails(1, &["14 of 18 points are missing", "shards 1-2,4-5 of 5"]);
    for shard in [1, 2, 4, 5] {
        sweep(&format!("--shard {shard}/5")).succeeds();
    }
    assert_eq!(sweep("--merge --json").succeeds(), sweep("--fresh --json").succeeds());
    sweep("--shard 0/5").fails(2, &["1/8 to 8/8"]);
}

/// One node's munge and Slurm daemons, with all their files in a scratch folder. They stop with it.
struct Cluster {
    daemons: Vec<Child>,
    config: PathBuf,
}

fn wait_for(what: &str, mut is_there: impl FnMut() -> bool) {
    let found = (0..1200).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        is_there()
    });
    assert!(found, "no {what} after two minutes");
}

fn stdout(command: &mut Command) -> String {
    String::from_utf8(command.output().unwrap().stdout).unwrap().trim().to_owned()
}

impl Cluster {
    fn start(scratch: &Scratch) -> Cluster {
        let folder = scratch.path("").display().to_string();
        let folder = folder.trim_end_matches('/');
        let (user, host) = (stdout(Command::new("id").arg("-un")), stdout(Command::new("uname").arg("-n")));
        let host = host.split('.').next().unwrap();
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [control, node] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let config = format!(
            "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmctldPort={control}\nSlurmdPort={node}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nSlurmUser={user}\nSlurmdUser={user}
AuthType=auth/munge\nAuthInfo=socket={folder}/munge.socket\nStateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool\nSlurmctldPidFile={folder}/slurmctld.pid\nSlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/pgid\nTaskPlugin=task/none\nMpiDefault=none\nSelectType=select/cons_tres
SelectTypeParameters=CR_CPU\nSchedulerParameters=batch_sched_delay=0\nSlurmdParameters=config_overrides
NodeName=node NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2\nPartitionName=all Nodes=node Default=YES\n"
        );
        let mut cluster = Cluster { daemons: Vec::new(), config: scratch.file("slurm.conf", config) };
        let key =
            scratch.file("munge.key", format!("a key for the daemons in {folder}, and for nothing else"));
        fs::set_permissions(&key, fs::Permissions::from_mode(0o600)).unwrap();
        fs::set_permissions(folder, fs::Permissions::from_mode(0o755)).unwrap();
        let files = [("socket", "socket"), ("key-file", "key"), ("pid-file", "pid"), ("seed-file", "seed")];
        let files = files.map(|(option, ending)| format!("--{option}={folder}/munge.{ending}"));
        cluster.spawn(Command::new("/usr/sbin/munged").arg("--foreground").args(files));
        wait_for("munge socket", || scratch.path("munge.socket").exists());
        cluster.spawn(Command::new("/usr/sbin/slurmctld").arg("-D"));
        cluster.spawn(Command::new("/usr/sbin/slurmd").args(["-D", "-N", "node"]));
        wait_for("idle node", || cluster.ask("sinfo", &["-h", "-o", "%t"]) == "idle");
        cluster
    }

    fn spawn(&mut self, daemon: &mut Command) {
        self.daemons.push(daemon.env("SLURM_CONF", &self.config).stdin(Stdio::null()).spawn().unwrap());
    }

    fn ask(&self, program: &str, arguments: &[&str]) -> String {
        stdout(Command::new(program).args(arguments).env("SLURM_CONF", &self.config))
    }

    fn hopsim(&self, line: &str, paths: &[&Path]) -> String {
        stdout(command(line, paths).env("SLURM_CONF", &self.config).stderr(Stdio::inherit()))
    }

    fn drain(&self) {
        wait_for("empty queue", || self.ask("squeue", &["-h"]).is_empty());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            _ = (daemon.kill(), daemon.wait());
        }
    }
}

#[test]
#[ignore = "needs Slurm and munge"]
fn a_job_array_gives_the_same_bytes() {
    let (daemons, scratch) = (Scratch::new(), Scratch::new());
    let cluster = Cluster::start(&daemons);
    // A shell would expand these names, and Slurm the `%j`.
    fs::create_dir(scratch.path("100%j 'a' $HOME")).unwrap();
    let file = scratch.file("100%j 'a' $HOME/`true`; \"b\".yaml", NOISY);
    let line = |flags: &str| {
        format!("sweep {{}} --seed 5 --rate-tolerance 0.01 --set machine.description=$(true);x {flags}")
    };
    let job = cluster.hopsim(&line("--submit 4 --json --sbatch=--hold"), &[&file]);
    let job: serde_json::Value = serde_json::from_str(&job).unwrap();
    let job = job["job"].as_str().unwrap();
    cluster.ask("scancel", &[&format!("{job}_3")]);
    cluster.ask("scontrol", &["release", job]);
    cluster.drain();
    hopsim(&line("--merge"), &[&file]).fails(1, &["4 of 18 points are missing", "shards 3 of 4"]);
    assert!(cluster.hopsim(&line("--submit 4"), &[&file]).starts_with("Submitted shards 3 of 4"));
    cluster.drain();
    let merged = hopsim(&line("--merge --json"), &[&file]).succeeds();
    assert_eq!(merged, hopsim(&line("--fresh --json"), &[&file]).succeeds());

    let mut failing = command("sweep {} --submit 2 --time-limit 1ns --sbatch=--wait", &[&file]);
    failing.env("SLURM_CONF", &cluster.config);
    Ran::of(failing).fails(1, &["a task of job", "shards 1-2 of 2"]);
}
