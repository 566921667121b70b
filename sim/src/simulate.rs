//! Running a program on a machine.

use crate::cause::Causes;
use crate::collective::{Algorithms, Shape};
use crate::fabric::Link;
use crate::mpi::Engine;
use crate::network::{Model, NetworkConfig, NetworkStats};
use crate::prefetch::LARGE;
use crate::program::{Buffer, Program};
use crate::spec::Host;
use crate::usage::Usage;
use crate::{Rank, Result, Sent, Time, Watch};

/// A machine with ranks placed on it, and what to keep of a run.
#[derive(Clone, Copy)]
pub struct Setup<'a> {
    /// The network.
    pub network: NetworkConfig<'a>,
    /// The nodes and the MPI library, which have passed [`Host::check`].
    pub host: &'a Host,
    /// The speeds of `link` and `host_link`, so that an explanation can tell those that differ.
    pub usual_links: (Link, Link),
    /// How closely to model the network.
    pub model: Model,
    /// As [`NodeResources::tolerance`](crate::network::NodeResources::tolerance).
    pub tolerance: f64,
    /// The node of each of the program's ranks.
    pub shape: &'a Shape,
    /// What every random choice is keyed on.
    pub seed: u64,
    /// Where all ranks' data lives, whatever the program says.
    pub buffer: Option<Buffer>,
    /// Whether to fill [`Outcome::critical_path`].
    pub explain: bool,
    /// The most spans to keep in [`Outcome::timeline`].
    pub timeline: usize,
}

impl Setup<'_> {
    pub(crate) fn is_large(&self) -> bool {
        self.shape.node_of.len() >= LARGE as usize
    }
}

/// A stretch of one rank's time.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Span {
    pub rank: Rank,
    pub start: Time,
    pub end: Time,
    /// The operation that it was in.
    pub label: &'static str,
}

/// The result of a run that finished.
#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// When the last rank finished.
    pub time: Time,
    /// Which rank that was.
    pub last: Rank,
    /// When each rank finished.
    pub finish: Vec<Time>,
    /// How long each rank computed.
    pub compute: Vec<Time>,
    /// Messages sent, those of collectives included and control messages not.
    pub messages: u64,
    /// Their payload.
    pub bytes: u64,
    /// The part of it that went from one node to another.
    pub network_bytes: u64,
    /// The same, with each message weighted by its hops between switches.
    pub hop_bytes: f64,
    /// Steps of the engine, apart from the network's own.
    pub events: u64,
    /// What the network counted.
    pub network: NetworkStats,
    /// The critical path by [`Cause`](crate::cause::Cause). It adds up to `time`.
    pub critical_path: Vec<Time>,
    /// The part of the critical path that is compute, which every run knows.
    pub critical_compute: Time,
    /// The rounds of transfers between nodes that carried the most, if the run was explained.
    pub rounds: Vec<Vec<Sent>>,
    /// The parts of the machine that it made use of.
    pub usage: Usage,
    /// What the ranks did when.
    pub timeline: Vec<Span>,
    /// Whether later spans were dropped.
    pub timeline_is_cut: bool,
}

/// Runs `program` to its end. A deadlock is an error that says who waits for what, and calls that do
/// not fit together are bad input.
pub fn simulate(
    setup: &Setup,
    program: &mut dyn Program,
    algorithms: &mut dyn Algorithms,
    watch: Watch,
) -> Result<Outcome> {
    if setup.explain {
        Engine::<Causes>::new(setup, program, algorithms, watch)?.run()
    } else {
        Engine::<()>::new(setup, program, algorithms, watch)?.run()
    }
}
