//! The keys that take one of a few values: modes, algorithms, protocol limits and chunk sizes.

use std::ops::RangeInclusive;

use hopsim_sim::Size;
use hopsim_sim::collective::Kind;
use hopsim_workloads::benchmark::Name;
use serde_json::{Value, json};

use super::keys::*;
use crate::measurement::Experiment;

/// What a discrete key decides.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Which algorithm runs, or which path the data takes.
    Mode,
    /// The size above which messages use another protocol.
    SizeLimit,
    /// The size into which larger messages are cut.
    ChunkSize,
}

/// A key that takes one of a few values.
pub struct DiscreteKey {
    pub key: String,
    /// The first is null, which leaves the key as the starting machine has it.
    pub options: Vec<Value>,
    /// The index of the option that the search starts from.
    pub initial: usize,
    pub effect: Effect,
    /// Whether it can have any effect on an experiment.
    pub affects: Box<dyn Fn(&Experiment) -> bool + Sync>,
}

impl DiscreteKey {
    fn mode(
        key: &str,
        options: impl IntoIterator<Item = impl Into<Value>>,
        affects: impl Fn(&Experiment) -> bool + Sync + 'static,
    ) -> DiscreteKey {
        let options = [Value::Null].into_iter().chain(options.into_iter().map(Into::into)).collect();
        DiscreteKey { key: key.into(), options, initial: 0, effect: Effect::Mode, affects: Box::new(affects) }
    }

    /// The index of `value` among its options.
    pub fn index_of(&self, value: &Value) -> Option<usize> {
        self.options.iter().position(|option| option == value)
    }

    /// The size that the option at `index` stands for, if there is such an option and it is a size.
    pub fn size(&self, index: usize) -> Option<Size> {
        self.options.get(index)?.as_str()?.parse().ok()
    }
}

/// The algorithms that a library may be found to use. They all scale well, because the job that is
/// measured is usually too small to rule out one that does not.
const ALGORITHMS: [(Kind, &[&str]); 4] = [
    (Kind::Allgather, &["recursive-doubling", "bruck", "two-level"]),
    (Kind::Allreduce, &["recursive-doubling", "rabenseifner", "non-overlapping", "two-level"]),
    (Kind::Bcast, &["binomial", "knomial", "scatter-allgather", "two-level"]),
    (Kind::Reduce, &["binomial", "rabenseifner", "two-level"]),
];

fn algorithm_key(kind: Kind) -> String {
    format!("{}.{}.algorithm", key!(collectives.force), kind.name())
}

/// The further keys and values that go with an option, unless they are set already. An allreduce that is
/// a reduce and then a broadcast scales well only if those two do.
pub fn implied_keys(option: &Value) -> impl Iterator<Item = (String, &'static str)> {
    let parts = [(Kind::Reduce, "binomial"), (Kind::Bcast, "knomial")].into_iter();
    parts.filter(move |_| option == "non-overlapping").map(|(kind, name)| (algorithm_key(kind), name))
}

/// Every discrete key that the search tries, the modes first. Sizes are powers of two; with `half_steps`,
/// limits can also lie midway between those.
pub fn discrete_keys(half_steps: bool) -> Vec<DiscreteKey> {
    use Effect::*;
    let selectors = ["mpich", "open-mpi-node-aware", "mpich-node-aware"];
    let mut keys = vec![
        DiscreteKey::mode(key!(nic.rail_policy), ["stripe"], BETWEEN_NODES),
        DiscreteKey::mode(key!(mpi.gpu.stage_collectives), [true], DEVICE_COLLECTIVE),
        DiscreteKey::mode(key!(nic.engines), [1, 2, 4], SHARES_NIC),
        DiscreteKey::mode(key!(mpi.gpu.reduce_on), ["host"], DEVICE_REDUCES),
        DiscreteKey::mode(key!(collectives.selector), selectors, LIBRARY_CHOOSES),
    ];
    keys.extend(ALGORITHMS.map(|(kind, algorithms)| {
        let affects = move |e: &Experiment| LIBRARY_CHOOSES(e) && e.benchmark == Name::Collective(kind);
        DiscreteKey::mode(&algorithm_key(kind), algorithms.iter().copied(), affects)
    }));
    // An `initial` size of 0 starts with the key left out.
    let size = |key, effect, powers: RangeInclusive<u32>, initial: u64, affects: Affects| {
        let halves = if half_steps && effect == SizeLimit { &[2, 3][..] } else { &[2] };
        let sizes = powers.flat_map(|power| halves.iter().map(move |half| json!(Size(half << power >> 1))));
        let key = DiscreteKey::mode(key, sizes, affects);
        DiscreteKey { initial: key.index_of(&json!(Size(initial))).unwrap_or(0), effect, ..key }
    };
    keys.extend([
        size(key!(mpi.eager_limit), SizeLimit, 8..=18, 16384, USES_MPI),
        size(key!(node.shared_memory.eager_limit), SizeLimit, 8..=18, 0, WITHIN_NODE),
        size(key!(mpi.inline_limit), SizeLimit, 3..=10, 128, BETWEEN_NODES),
        size(key!(mpi.gpu.direct_limit), SizeLimit, 1..=22, 0, DEVICE_BETWEEN_NODES),
        size(key!(mpi.gpu.chunk), ChunkSize, 16..=22, 0, DEVICE_BETWEEN_NODES),
        size(key!(mpi.gpu.mapped_limit), SizeLimit, 3..=16, 0, DEVICE),
        size(key!(nic.dma_chunk), ChunkSize, 9..=16, 4096, BETWEEN_NODES),
        size(key!(mpi.copy_limit), SizeLimit, 8..=16, 0, BETWEEN_NODES),
        size(key!(gpu.to_gpu.pageable_chunk), ChunkSize, 16..=23, 0, PAGEABLE_TO_GPU),
        size(key!(gpu.to_host.pageable_chunk), ChunkSize, 16..=23, 0, PAGEABLE_TO_HOST),
    ]);
    keys
}
