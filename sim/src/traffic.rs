//! Open-loop traffic: every NIC creates messages at random times, whatever becomes of them.
//!
//! A run warms up, measures the messages created in a window, and then drains the network. It
//! bypasses MPI and the node. A source queue takes no memory: a source only remembers when its
//! oldest unsent message was created.

mod carriers;
mod destinations;
mod sources;

use std::ops::Range;

use self::carriers::{Carrier, Flows, Packets};
pub use self::destinations::Destinations;
use self::sources::Sources;
use crate::network::{Model, NetworkConfig, NetworkStats};
use crate::{ChannelId, Error, NodeId, Progress, Result, Time, Watch};

/// With this many flits waiting in switches, saturation is beyond doubt.
const MAX_QUEUED: u64 = 1 << 21;
/// The most flits that a run keeps in memory.
const MAX_IN_FLIGHT: usize = 1 << 25;

/// One run at one load.
#[derive(Clone, Copy, Debug)]
pub struct Experiment<'a> {
    /// Who sends to whom.
    pub destinations: &'a Destinations,
    /// What each NIC offers, headers included, as a share of its host link.
    pub load: f64,
    /// The payload of a message.
    pub size: u64,
    /// The time before the window.
    pub warmup: Time,
    /// The length of the window.
    pub measure: Time,
    /// What all random choices depend on.
    pub seed: u64,
    /// Whether to run again and fill [`Slowest::trail`]. Only the packet model does.
    pub trace_slowest: bool,
}

/// What one run measured.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// What arrived during the window, as a share of the host links.
    pub accepted: f64,
    /// Whether the queues kept growing. The latencies then depend on the length of the run, and
    /// leave out the messages that never left their source.
    pub saturated: bool,
    /// Whether very deep buffers grew so full that the window was ended early.
    pub cut_short: bool,
    /// The window as it turned out.
    pub window: Range<Time>,
    /// Of the messages created during the window; `None` if none arrived.
    pub latency: Option<Latency>,
    /// The share of measured packets that took a longer way than the shortest (packet model).
    pub non_minimal: Option<f64>,
    /// All messages that arrived, measured or not.
    pub messages: u64,
    /// When the last one did.
    pub end: Time,
    /// The network's counts over the whole run.
    pub stats: NetworkStats,
}

/// Times from a message's creation to the arrival of its tail.
#[derive(Clone, Debug)]
pub struct Latency {
    /// How many messages they are of.
    pub count: u64,
    /// The mean, in seconds.
    pub mean: f64,
    /// The median, to 0.1%.
    pub p50: Time,
    /// The 99th percentile, to 0.1%.
    pub p99: Time,
    /// The maximum.
    pub slowest: Slowest,
}

/// The message that took longest.
#[derive(Clone, Debug, Default)]
pub struct Slowest {
    /// Its source.
    pub from: NodeId,
    /// Its destination.
    pub to: NodeId,
    /// When it was created.
    pub created: Time,
    /// How long it took.
    pub latency: Time,
    /// When its last packet entered each channel, if [`Experiment::trace_slowest`] asked.
    pub trail: Vec<(ChannelId, Time)>,
}

/// Runs an experiment until the network is empty again. A deadlock is an error that shows its cycle.
pub fn run(wire: NetworkConfig, model: Model, experiment: &Experiment, watch: Watch) -> Result<Outcome> {
    let mut sources = Sources::new(&wire, experiment)?;
    if model != Model::Packet {
        return conduct(&mut Flows::new(wire, model, &sources)?, &mut sources, watch);
    }
    let mut outcome = conduct(&mut Packets::new(wire, &sources, None)?, &mut sources, watch)?;
    if let Some(latency) = outcome.latency.as_mut().filter(|_| experiment.trace_slowest) {
        // Runs repeat exactly, so a second one can follow the message that the first singled out.
        let traced = sources.slowest_id();
        let mut sources = Sources::new(&wire, experiment)?;
        let mut packets = Packets::new(wire, &sources, traced)?;
        conduct(&mut packets, &mut sources, watch)?;
        latency.slowest.trail = packets.into_trail();
    }
    Ok(outcome)
}

/// The messages that wait at some instant.
struct Backlog {
    /// At each source.
    sources: Vec<u64>,
    /// At all sources and in all switches.
    total: u64,
}

fn conduct(carrier: &mut impl Carrier, sources: &mut Sources, watch: Watch) -> Result<Outcome> {
    let window = sources.window.clone();
    let length = window.end - window.start;
    let mut run_to = |carrier: &mut _, sources: &mut Sources, until: Time| -> Result<bool> {
        while let Some(now) = Carrier::advance(carrier, sources, until)? {
            let done = Some((now.secs() / window.end.secs()).min(1.0));
            watch(Progress { now, events: Carrier::stats(carrier).events, done, crawls: false })?;
            if Carrier::in_flight(carrier) > MAX_IN_FLIGHT {
                return Err(Error::unfinished(format!(
                    "more than {MAX_IN_FLIGHT} packets are in flight; raise workload.traffic.size or lower the load"
                )));
            }
            if until < Time::NEVER && Carrier::overflows(carrier) {
                sources.end_window(now);
                return Ok(false);
            }
        }
        Ok(true)
    };

    let mut backlogs = Vec::new();
    for time in [window.start, window.start + Time(length.0 / 2), window.end] {
        if !run_to(carrier, sources, time)? {
            break;
        }
        let waiting = sources.waiting(time);
        backlogs.push(Backlog { total: waiting.iter().sum::<u64>() + carrier.queued(), sources: waiting });
    }
    let cut_short = backlogs.len() < 3;
    let saturated = cut_short || keeps_growing(&backlogs, sources, Time(length.0 / 2));
    if saturated {
        sources.close(Time::ZERO);
    } else {
        // The load stays on while measured messages are under way, but not for ever.
        let (mut time, limit) = (window.end, window.end + window.end);
        while time < limit && !sources.measured_all() && run_to(carrier, sources, time)? {
            time += Time(length.0 / 64 + 1);
        }
        sources.close(window.end);
    }
    run_to(carrier, sources, Time::NEVER)?;
    Ok(Outcome {
        accepted: sources.accepted(),
        saturated,
        cut_short,
        window: sources.window.clone(),
        latency: sources.latency(),
        non_minimal: carrier.non_minimal(),
        messages: sources.arrived,
        end: sources.last_arrival,
        stats: carrier.stats().clone(),
    })
}

/// Whether one source's queue, or all queues together, grew in both halves of the window by more
/// than chance explains. A queue at the edge of stability drifts by the root of its arrivals.
fn keeps_growing(backlogs: &[Backlog], sources: &Sources, half: Time) -> bool {
    let grows = |arrivals: f64, roots: f64, backlog: &dyn Fn(&Backlog) -> u64| {
        let chance = roots * arrivals.sqrt() + 8.0;
        backlogs.windows(2).all(|pair| backlog(&pair[1]) as f64 > backlog(&pair[0]) as f64 + chance)
    };
    let arrivals = || sources.expected_in(half);
    // One of many sources needs the wider margin.
    grows(arrivals().sum(), 2.0, &|backlog| backlog.total)
        || arrivals().enumerate().any(|(nic, arrivals)| grows(arrivals, 3.0, &|backlog| backlog.sources[nic]))
}
