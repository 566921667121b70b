//! Reading, converting, recording and replaying traces.

mod damage;
mod dumpi;
mod goal;
mod otf2;
mod own;
mod recorder;
mod samples;
mod simgrid;

use std::fs;
use std::path::{Path, PathBuf};

use hopsim_sim::collective::Shape;
use hopsim_sim::fabric::Link;
use hopsim_sim::network::{Model, Wire};
use hopsim_sim::program::{Op, Program, Status};
use hopsim_sim::spec::Host;
use hopsim_sim::{ErrorKind, FlopRate, NodeId, Outcome, Rank, Rate, Result, Setup, Size, Time, simulate};
use hopsim_topologies::{Design, Star, Topology};
use hopsim_workloads::collectives::Library;
use hopsim_workloads::trace::{self, Notes, Options};
use tempfile::TempDir;

fn options(path: impl AsRef<Path>) -> Options {
    Options { path: path.as_ref().into(), ..Options::default() }
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/traces/fixtures").join(name)
}

/// A temporary folder with these files.
fn folder<Name: AsRef<Path>, Content: AsRef<[u8]>>(
    files: impl IntoIterator<Item = (Name, Content)>,
) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

/// Replays on one switch with links of 1 GB/s and no latency, 1 Gflop/s and rendezvous above 64 KiB.
fn replay_in(model: Model, options: &Options) -> Result<(Outcome, Notes)> {
    let mut trace = trace::open(options)?;
    let link = Link { bandwidth: Rate(1e9), latency: Time::ZERO };
    let wired = hopsim_topologies::build(&Design {
        topology: &Topology::Star(Star { nodes: trace.ranks().max(2) }),
        routing: None,
        link,
        link_stated: true,
        host_link: link,
        nics: 1,
        failures: &Default::default(),
        seed: 1,
    })?;
    let mut host = Host::default();
    (host.node.flop_rate, host.mpi.eager_limit) = (Some(FlopRate(1e9)), Size(65536));
    let (switch, packet) = Default::default();
    let wire =
        Wire { fabric: &wired.fabric, routing: &*wired.routing, switch: &switch, packet, count_bytes: false };
    let shape = Shape { dims: Vec::new(), node_of: (0..trace.ranks()).map(NodeId).collect() };
    let setup = Setup { wire, host: &host, model, shape: &shape, seed: 1, explain: false, timeline: 0 };
    match simulate(&setup, &mut trace, &mut Library::new(&Default::default(), false)?, &mut |_| Ok(())) {
        Ok(outcome) => Ok((outcome, trace.notes())),
        Err(error) if error.kind() == ErrorKind::Unfinished => Err(trace.diagnose().unwrap_or(error)),
        Err(error) => Err(error),
    }
}

fn replay(path: impl AsRef<Path>) -> Outcome {
    replay_in(Model::Flow, &options(&path)).unwrap().0
}

/// Asserts that a replay fails in this way, with all these words in its message.
#[track_caller]
fn fails(path: impl AsRef<Path>, kind: ErrorKind, words: &[&str]) {
    let error = replay_in(Model::Flow, &options(&path)).unwrap_err();
    assert!(error.kind() == kind && words.iter().all(|word| error.to_string().contains(word)), "{error}");
}

/// All operations of one rank.
fn ops(path: impl AsRef<Path>, rank: u32) -> Vec<Op> {
    let mut trace = trace::open(&options(&path)).unwrap();
    std::iter::repeat_with(|| trace.next(Rank(rank), &Status::default()).unwrap())
        .take_while(|op| *op != Op::End)
        .collect()
}

/// A folder that holds the trace in hopsim's format.
fn converted(path: impl AsRef<Path>) -> TempDir {
    let mut text = Vec::new();
    trace::convert(&options(path), &mut text).unwrap();
    folder([("converted.hop", text)])
}
