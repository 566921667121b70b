//! What calibration can fit: amounts, which vary smoothly, and choices, which do not.
//!
//! An amount is held as a cost (seconds, seconds per byte or per message, or bytes), because a
//! simulated time is piecewise linear in those. Its typical value is that of a present-day cluster,
//! and decides only what the rows leave open.

use hopsim_sim::collective::Kind;
use hopsim_sim::program::Buffer;
use hopsim_sim::{FineTime, MessageRate, Rate, Size};
use hopsim_workloads::benchmark::Name;
use serde_json::{Value, json};

use crate::measurement::{Experiment, Mapping};

/// What an amount measures.
#[derive(Clone, Copy, PartialEq)]
pub enum Dimension {
    Time,
    Rate,
    MessageRate,
    Size,
}

impl Dimension {
    /// The cost of a value as a machine states it.
    pub fn cost(self, stated: &Value) -> Option<f64> {
        let text = stated.as_str().map_or_else(|| stated.to_string(), str::to_owned);
        match self {
            Dimension::Time => text.parse().map(|FineTime(picos)| picos / 1e12),
            Dimension::Rate => text.parse().map(|Rate(rate)| 1.0 / rate),
            Dimension::MessageRate => text.parse().map(|MessageRate(rate)| 1.0 / rate),
            Dimension::Size => text.parse().map(|Size(bytes)| bytes as f64),
        }
        .ok()
    }

    /// The reverse, to so many significant digits.
    pub fn value(self, cost: f64, digits: usize) -> Value {
        let (amount, unit, prefixes) = match self {
            Dimension::Time => (cost * 1e12, "s", ["p", "n", "u", "m", ""]),
            Dimension::Rate => (1.0 / cost, "B/s", ["", "k", "M", "G", "T"]),
            Dimension::MessageRate => (1.0 / cost, "/s", ["", "k", "M", "G", "T"]),
            Dimension::Size => return json!(Size(cost.round() as u64)),
        };
        let power = ((amount.log10() / 3.0) as usize).min(prefixes.len() - 1);
        let number = amount / 1000f64.powi(power as i32);
        let decimals = digits.saturating_sub(number.log10() as usize + 1);
        json!(format!("{number:.decimals$}{}{unit}", prefixes[power]))
    }
}

/// When an amount is part of the model.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    /// Whenever a row pays it.
    Always,
    /// A further cost, if it earns its place.
    Extra,
    /// A ceiling on a rate, if it earns its place. It has no effect until it is the lowest.
    Ceiling,
}

/// Whether a key can have any effect on an experiment.
pub type Shows = fn(&Experiment) -> bool;

/// A key with a smoothly varying value.
pub struct Amount {
    pub key: &'static str,
    pub dimension: Dimension,
    pub typical: &'static str,
    /// The factor by which machines commonly differ from that.
    pub spread: f64,
    pub presence: Presence,
    pub shows: Shows,
}

fn on_gpu(e: &Experiment) -> bool {
    e.buffer != Buffer::Host
}
fn by_mpi(e: &Experiment) -> bool {
    !e.benchmark.is_copy()
}
fn remote(e: &Experiment) -> bool {
    by_mpi(e) && !e.is_within_nodes()
}
fn crowded(e: &Experiment) -> bool {
    remote(e) && e.benchmark != Name::Pingpong
}
fn local(e: &Experiment) -> bool {
    let is_paired = e.benchmark.is_between_two() || e.benchmark.is_in_pairs();
    let is_even = e.nodes.is_multiple_of(2) && e.ranks.is_none() && e.mapping == Mapping::Block;
    by_mpi(e) && e.ranks_per_node > 1 && (e.is_within_nodes() || !(is_paired && is_even))
}
fn nonblocking(e: &Experiment) -> bool {
    by_mpi(e) && !matches!(e.benchmark, Name::Pingpong | Name::MultiPingpong | Name::SendrecvRing)
}
fn alltoall(e: &Experiment) -> bool {
    e.benchmark == Name::Collective(Kind::Alltoall)
}
fn reduces(e: &Experiment) -> bool {
    matches!(e.benchmark, Name::Collective(kind) if kind.reduces())
}
fn device(e: &Experiment) -> bool {
    e.buffer == Buffer::Device
}
fn remote_device(e: &Experiment) -> bool {
    device(e) && remote(e)
}
fn local_device(e: &Experiment) -> bool {
    device(e) && local(e)
}
fn device_collective(e: &Experiment) -> bool {
    device(e) && e.is_collective()
}
fn device_reduces(e: &Experiment) -> bool {
    device(e) && reduces(e)
}
fn to_gpu(e: &Experiment) -> bool {
    on_gpu(e) && e.benchmark != Name::MemcpyD2h
}
fn to_host(e: &Experiment) -> bool {
    on_gpu(e) && e.benchmark != Name::MemcpyH2d
}
fn paged_to_gpu(e: &Experiment) -> bool {
    to_gpu(e) && e.buffer == Buffer::Pageable
}
fn paged_to_host(e: &Experiment) -> bool {
    to_host(e) && e.buffer == Buffer::Pageable
}
const COLLECTIVE: Shows = Experiment::is_collective;

macro_rules! amounts {
    ($($key:literal $dimension:ident $typical:literal $spread:literal $presence:ident $shows:ident;)*) => {
        /// Of two that explain the rows equally well, the earlier is taken.
        pub const AMOUNTS: &[Amount] = &[$(Amount {
            key: $key,
            dimension: Dimension::$dimension,
            typical: $typical,
            spread: $spread,
            presence: Presence::$presence,
            shows: $shows,
        }),*];
    };
}

amounts! {
    "switch.latency"                         Time "100ns"  1.4 Always remote;
    "packet.header"                          Size "64"     3.0 Always remote;
    "nic.latency"                            Time "250ns"  2.5 Always remote;
    "nic.dma_latency"                        Time "300ns"  3.0 Always remote;
    "nic.dma_rate"                           Rate "6GB/s"  3.0 Always remote;
    "nic.pio_rate"                           Rate "3GB/s"  3.0 Always remote;
    "nic.bandwidth"                          Rate "10GB/s" 20.0 Ceiling remote;
    "nic.engine_rate"                        Rate "10GB/s" 20.0 Ceiling remote;
    "nic.duplex_bandwidth"                   Rate "20GB/s" 20.0 Ceiling crowded;
    "nic.total_bandwidth"                    Rate "20GB/s" 20.0 Ceiling crowded;
    "nic.message_rate"                       MessageRate "50M/s" 4.0 Ceiling crowded;
    "node.copy_rate"                         Rate "12GB/s" 2.0 Always COLLECTIVE;
    "node.reduce_rate"                       Rate "8GB/s"  2.0 Always reduces;
    "node.shared_memory.latency"             Time "100ns"  2.5 Always local;
    "node.shared_memory.rate"                Rate "12GB/s" 2.5 Always local;
    "node.shared_memory.eager_copy_rate"     Rate "20GB/s" 3.0 Always local;
    "node.shared_memory.rendezvous_overhead" Time "500ns"  3.0 Always local;
    "node.shared_memory.bandwidth"           Rate "50GB/s" 20.0 Ceiling local;
    "mpi.send_overhead"                      Time "150ns"  2.0 Always by_mpi;
    "mpi.receive_overhead"                   Time "100ns"  2.0 Always by_mpi;
    "mpi.nonblocking_overhead"               Time "200ns"  4.0 Extra nonblocking;
    "mpi.step_overhead"                      Time "150ns"  4.0 Always COLLECTIVE;
    "mpi.issue_overhead"                     Time "200ns"  5.0 Extra COLLECTIVE;
    "mpi.datatype_overhead"                  Time "1us"    4.0 Extra alltoall;
    "mpi.eager_copy_rate"                    Rate "15GB/s" 3.0 Always remote;
    "mpi.rendezvous_overhead"                Time "250ns"  3.0 Always remote;
    "mpi.registration.rate"                  Rate "50GB/s" 4.0 Extra remote;
    "mpi.gpu.overhead"                       Time "1us"    4.0 Always device;
    "mpi.gpu.mapped_rate"                    Rate "500MB/s" 5.0 Always device;
    "mpi.gpu.collective_overhead"            Time "5us"    4.0 Extra device_collective;
    "pcie.peer_read_rate"                    Rate "8GB/s"  20.0 Ceiling remote_device;
    "gpu.to_gpu.latency"                     Time "8us"    2.0 Always to_gpu;
    "gpu.to_gpu.rate"                        Rate "15GB/s" 2.5 Always to_gpu;
    "gpu.to_gpu.pageable_latency"            Time "10us"   2.0 Always paged_to_gpu;
    "gpu.to_gpu.pageable_rate"               Rate "8GB/s"  2.5 Always paged_to_gpu;
    "gpu.to_host.latency"                    Time "8us"    2.0 Always to_host;
    "gpu.to_host.rate"                       Rate "15GB/s" 2.5 Always to_host;
    "gpu.to_host.pageable_latency"           Time "10us"   2.0 Always paged_to_host;
    "gpu.to_host.pageable_rate"              Rate "8GB/s"  2.5 Always paged_to_host;
    "gpu.peer.latency"                       Time "6us"    3.0 Always local_device;
    "gpu.peer.bandwidth"                     Rate "50GB/s" 4.0 Always local_device;
    "gpu.launch_latency"                     Time "5us"    2.0 Always device_collective;
    "gpu.copy_rate"                          Rate "500GB/s" 2.0 Always device_collective;
    "gpu.reduce_rate"                        Rate "300GB/s" 2.0 Always device_reduces;
}

/// What any real machine pays, so that its absence is worth a word.
pub const BASIC: [&str; 8] = [
    "nic.latency",
    "node.copy_rate",
    "node.reduce_rate",
    "node.shared_memory",
    "mpi.step_overhead",
    "gpu.to_gpu",
    "gpu.to_host",
    "gpu.peer",
];

/// A header beyond this is no header, but a slower NIC.
pub const MAX_HEADER: f64 = 512.0;

/// Amounts that most benchmarks cannot tell apart, however little noise they have.
pub const TWINS: [[&str; 2]; 4] = [
    ["mpi.send_overhead", "mpi.receive_overhead"],
    ["nic.bandwidth", "nic.engine_rate"],
    ["gpu.to_gpu.latency", "gpu.to_host.latency"],
    ["gpu.to_gpu.rate", "gpu.to_host.rate"],
];

/// Keys that describe the hardware as its owner knows it, and are fitted only if left out.
pub fn is_known_by_owner(key: &str) -> bool {
    ["switch.", "packet.", "collectives.", "nic.engines", "nic.rail_policy"]
        .iter()
        .any(|known| key.starts_with(known))
}

/// How a choice acts.
#[derive(Clone, Copy, PartialEq)]
pub enum Acts {
    /// Messages above this size go another way.
    AsLimit,
    /// Messages above this size are cut up.
    AsChunk,
    Otherwise,
}

/// A key that takes one of a few values.
pub struct Choice {
    pub key: String,
    /// Null leaves the key out.
    pub options: Vec<Value>,
    /// The option that the search starts from.
    pub first: usize,
    pub acts: Acts,
    pub shows: Box<dyn Fn(&Experiment) -> bool + Sync>,
}

/// The algorithms that a library may be found to use. They all scale, because the job that is measured
/// is usually too small to rule out one that does not.
fn suspects(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Allreduce => &["recursive-doubling", "rabenseifner", "non-overlapping", "two-level"],
        Kind::Bcast => &["binomial", "knomial", "scatter-allgather", "two-level"],
        Kind::Reduce => &["binomial", "rabenseifner", "two-level"],
        Kind::Allgather => &["recursive-doubling", "bruck", "two-level"],
        _ => &[],
    }
}

/// The further keys that go with an option, unless they are set. An allreduce that is a reduce and then a
/// broadcast scales only if those do.
pub fn companions(option: &Value) -> &'static [(&'static str, &'static str)] {
    match option.as_str() {
        Some("non-overlapping") => &[
            ("collectives.force.reduce.algorithm", "binomial"),
            ("collectives.force.bcast.algorithm", "knomial"),
        ],
        _ => &[],
    }
}

/// Every choice. Sizes double, with a step between if `finely`.
pub fn choices(finely: bool) -> Vec<Choice> {
    let among = |key: &str, options: Vec<Value>, shows: Shows| Choice {
        key: key.to_owned(),
        options: [Value::Null].into_iter().chain(options).collect(),
        first: 0,
        acts: Acts::Otherwise,
        shows: Box::new(shows),
    };
    let sizes = |key, acts, powers: std::ops::RangeInclusive<u32>, first: u64, shows| {
        let steps = if finely && acts == Acts::AsLimit { &[2, 3][..] } else { &[2] };
        let sizes = powers.flat_map(|power| steps.iter().map(move |step| json!(Size(step << power >> 1))));
        let choice = among(key, sizes.collect(), shows);
        let first = choice.options.iter().position(|option| *option == json!(Size(first))).unwrap_or(0);
        Choice { first, acts, ..choice }
    };
    let mut choices = vec![
        among("nic.rail_policy", vec![json!("stripe")], remote),
        among("mpi.gpu.stage_collectives", vec![json!(true)], device_collective),
        among("nic.engines", vec![json!(1), json!(2), json!(4)], crowded),
        among("mpi.gpu.reduce_on", vec![json!("host")], device_reduces),
        among(
            "collectives.selector",
            ["mpich", "open-mpi-node-aware", "mpich-node-aware"].map(Value::from).into(),
            |e| e.is_collective() && e.named_algorithm().is_none(),
        ),
    ];
    for (kind, name) in Kind::ALL.into_iter().filter(|(kind, _)| !suspects(*kind).is_empty()) {
        let algorithms = suspects(kind).iter().map(|name| json!(name)).collect();
        choices.push(Choice {
            shows: Box::new(move |e| e.benchmark == Name::Collective(kind) && e.named_algorithm().is_none()),
            ..among(&format!("collectives.force.{name}.algorithm"), algorithms, COLLECTIVE)
        });
    }
    choices.extend([
        sizes("mpi.eager_limit", Acts::AsLimit, 8..=18, 16384, by_mpi),
        sizes("node.shared_memory.eager_limit", Acts::AsLimit, 8..=18, 0, local),
        sizes("mpi.inline_limit", Acts::AsLimit, 3..=10, 128, remote),
        sizes("mpi.gpu.direct_limit", Acts::AsLimit, 1..=22, 0, remote_device),
        sizes("mpi.gpu.chunk", Acts::AsChunk, 16..=22, 0, remote_device),
        sizes("mpi.gpu.mapped_limit", Acts::AsLimit, 3..=16, 0, device),
        sizes("nic.dma_chunk", Acts::AsChunk, 9..=16, 4096, remote),
        sizes("mpi.copy_limit", Acts::AsLimit, 8..=16, 0, remote),
        sizes("gpu.to_gpu.pageable_chunk", Acts::AsChunk, 16..=23, 0, paged_to_gpu),
        sizes("gpu.to_host.pageable_chunk", Acts::AsChunk, 16..=23, 0, paged_to_host),
    ]);
    choices
}
