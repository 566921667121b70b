//! One measured figure, with the circumstances that make it a scenario.

use std::str::FromStr;

use hopsim_sim::program::Buffer;
use hopsim_sim::{FineTime, Rate, Size};
use hopsim_workloads::benchmark::{Name, Options, Timing};
use serde::Serialize;

/// Messages in flight in OSU's bandwidth tests, which a row means unless it says otherwise.
pub const USUAL_WINDOW: u32 = 64;

/// What a row may be used for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Calibration sees it.
    #[default]
    Fit,
    /// It is scored, and calibration never sees it.
    Predict,
    /// It is neither scored nor seen.
    Context,
}

/// How a launcher deals ranks to nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mapping {
    /// It fills a node before it goes on to the next.
    #[default]
    Block,
    /// One to each node in turn.
    Cyclic,
}

impl Mapping {
    /// Which of a job's `nodes` holds `rank`.
    pub fn node_of(self, rank: u32, nodes: u32, ranks_per_node: u32) -> u32 {
        match self {
            Mapping::Block => rank / ranks_per_node,
            Mapping::Cyclic => rank % nodes,
        }
    }

    fn is_block(&self) -> bool {
        *self == Mapping::Block
    }
}

/// The unit of a figure: any time or rate that a scenario accepts.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Unit {
    text: String,
    /// The seconds, or bytes per second, in one.
    #[serde(skip)]
    factor: f64,
    #[serde(skip)]
    is_rate: bool,
}

impl Unit {
    /// `us`.
    pub fn microseconds() -> Unit {
        Unit { text: "us".to_owned(), factor: 1e-6, is_rate: false }
    }

    /// `MB/s`.
    pub fn megabytes_per_second() -> Unit {
        Unit { text: "MB/s".to_owned(), factor: 1e6, is_rate: true }
    }

    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether more is faster.
    pub fn is_rate(&self) -> bool {
        self.is_rate
    }

    /// `value` in seconds, or in bytes per second.
    pub fn in_base_units(&self, value: f64) -> f64 {
        value * self.factor
    }
}

impl FromStr for Unit {
    type Err = String;
    fn from_str(text: &str) -> Result<Unit, String> {
        let one = format!("1 {text}");
        let (factor, is_rate) = match (one.parse(), one.parse()) {
            (Ok(FineTime(picos)), _) => (picos / 1e12, false),
            (_, Ok(Rate(rate))) => (rate, true),
            _ => {
                return Err(format!("`{text}` is not a unit; give a time such as us or a rate such as MB/s"));
            }
        };
        Ok(Unit { text: text.to_owned(), factor, is_rate })
    }
}

/// All about a measurement but its size and figure. Rows that share one form a series.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Experiment {
    /// What was run.
    pub benchmark: Name,
    /// A collective's algorithm; empty or `default` for the library's choice.
    pub algorithm: String,
    /// The nodes that took part.
    pub nodes: u32,
    /// The ranks on each.
    pub ranks_per_node: u32,
    /// Where the data lived.
    pub buffer: Buffer,
    /// How the calls were timed.
    pub timing: Timing,
    /// Messages in flight in a bandwidth test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
    /// The size of an element of a reduction or broadcast, if it is known.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "in_bytes")]
    pub element: Option<Size>,
    /// The segment size of the algorithm.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "in_bytes")]
    pub segment: Option<Size>,
    /// All its ranks, if they do not fill its nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks: Option<u32>,
    /// How they were dealt to the nodes.
    #[serde(skip_serializing_if = "Mapping::is_block")]
    pub mapping: Mapping,
    /// The partner of rank 0 in a test between two ranks. If left out, the first rank of another node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<u32>,
    /// The calls that were made. If left out, a loop so long that its start does not matter.
    #[serde(flatten)]
    pub calls: Option<Calls>,
}

/// The calls of a benchmark's loop.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Calls {
    /// The timed ones.
    pub iterations: u32,
    /// The untimed ones before them.
    pub warmup: u32,
}

fn in_bytes<S: serde::Serializer>(size: &Option<Size>, output: S) -> Result<S::Ok, S::Error> {
    size.map(|size| size.0).serialize(output)
}

/// The word or number by which a scenario names `choice`; empty for none.
pub fn word(choice: impl Serialize) -> String {
    match serde_json::json!(choice) {
        serde_json::Value::String(word) => word,
        serde_json::Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

impl Experiment {
    /// `benchmark` with its usual buffer, back to back.
    pub fn new(benchmark: Name, nodes: u32, ranks_per_node: u32) -> Experiment {
        Experiment {
            benchmark,
            algorithm: String::new(),
            nodes,
            ranks_per_node,
            buffer: if benchmark.is_copy() { Buffer::Pinned } else { Buffer::Host },
            timing: Timing::BackToBack,
            window: benchmark.is_bandwidth().then_some(USUAL_WINDOW),
            element: None,
            segment: None,
            ranks: None,
            mapping: Mapping::Block,
            peer: None,
            calls: None,
        }
    }

    /// The same with `ranks` ranks, which need not fill its nodes.
    pub fn with_ranks(self, ranks: u32) -> Experiment {
        Experiment {
            ranks: (ranks != self.nodes.saturating_mul(self.ranks_per_node)).then_some(ranks),
            ..self
        }
    }

    /// All its ranks.
    pub fn ranks(&self) -> u32 {
        self.ranks.unwrap_or(self.nodes.saturating_mul(self.ranks_per_node))
    }

    /// Whether it is known that no message leaves its node.
    pub fn is_within_nodes(&self) -> bool {
        let node_of = |rank| self.mapping.node_of(rank, self.nodes, self.ranks_per_node);
        match self.peer {
            _ if self.nodes == 1 => true,
            Some(peer) if self.benchmark.is_between_two() => node_of(peer) == 0,
            _ => {
                self.benchmark.is_in_pairs()
                    && self.mapping == Mapping::Cyclic
                    && node_of(self.ranks() / 2) == 0
            }
        }
    }

    /// The `benchmark` workload that runs it at `bytes`; with one call, unless it states its calls.
    pub fn options(&self, bytes: u64) -> Options {
        let Calls { iterations, warmup } = self.calls.unwrap_or(Calls { iterations: 1, warmup: 0 });
        Options {
            algorithm: self.named_algorithm().map(str::to_owned),
            segment: self.segment,
            element: self.element,
            buffer: Some(self.buffer),
            timing: self.timing,
            iterations,
            warmup,
            window: self.window,
            peer: self.peer,
            ..Options::new(self.benchmark, bytes)
        }
    }

    /// The algorithm, unless the library chose.
    pub fn named_algorithm(&self) -> Option<&str> {
        Some(self.algorithm.as_str()).filter(|name| !["", "default"].contains(name))
    }

    /// Whether it is an MPI collective.
    pub fn is_collective(&self) -> bool {
        matches!(self.benchmark, Name::Collective(_))
    }

    /// What was run, such as `allreduce ring device`.
    pub fn what(&self) -> String {
        let buffer = (self.buffer != Buffer::Host).then(|| word(self.buffer));
        let parts = [Some(self.benchmark.as_str()), self.named_algorithm(), buffer.as_deref()];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Nodes and ranks on each, as in `8x6`, with whatever else is not as usual, as in `8x6 (window 8)`.
    pub fn layout(&self) -> String {
        let peer = self.peer.filter(|&peer| peer != 1 || self.nodes > 1 && self.is_within_nodes());
        let details = [
            self.ranks.map(|ranks| format!("{ranks} ranks")),
            (self.mapping == Mapping::Cyclic).then(|| word(self.mapping)),
            peer.map(|peer| format!("peer {peer}")),
            self.window.filter(|window| *window != USUAL_WINDOW).map(|window| format!("window {window}")),
            self.element.filter(|size| *size != Size(4)).map(|size| format!("{size} elements")),
            self.segment.map(|size| format!("{size} segments")),
        ];
        let (shape, details) = (
            format!("{}x{}", self.nodes, self.ranks_per_node),
            Vec::from_iter(details.into_iter().flatten()),
        );
        if details.is_empty() { shape } else { format!("{shape} ({})", details.join(", ")) }
    }

    /// Both of those.
    pub fn label(&self) -> String {
        format!("{} on {}", self.what(), self.layout())
    }

    /// The messages whose bytes the figure of a bandwidth test counts; 1 for any other.
    pub fn counted_messages(&self) -> u64 {
        let window = if self.benchmark.is_bandwidth() { self.window.unwrap_or(USUAL_WINDOW) } else { 1 };
        u64::from(self.benchmark.streams(self.ranks())) * u64::from(window)
    }
}

/// One measurement.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Row {
    /// How it was made.
    #[serde(flatten)]
    pub experiment: Experiment,
    /// The size, as the benchmark means it.
    pub bytes: u64,
    /// The figure. For a bandwidth test, a time is that of one window.
    pub value: f64,
    /// Its unit.
    pub unit: Unit,
    /// What it may be used for.
    pub role: Role,
    /// Its file and line.
    #[serde(skip)]
    pub place: String,
}

impl Row {
    /// The bytes that a rate in this row counts.
    pub fn counted_bytes(&self) -> f64 {
        self.bytes as f64 * self.experiment.counted_messages() as f64
    }

    /// The measurement as a time, which is how rows of any unit are compared.
    pub fn seconds(&self) -> f64 {
        let figure = self.unit.in_base_units(self.value);
        if self.unit.is_rate { self.counted_bytes() / figure } else { figure }
    }

    /// The figure, in this row's unit, of a run that takes `seconds`.
    pub fn figure_for(&self, seconds: f64) -> f64 {
        (if self.unit.is_rate { self.counted_bytes() / seconds } else { seconds }) / self.unit.factor
    }

    /// Such as `pingpong on 2x1, 64KiB`.
    pub fn label(&self) -> String {
        format!("{}, {}", self.experiment.label(), Size(self.bytes))
    }
}

/// The positions of `items` in groups that share a key, in the order in which the keys first appear.
pub fn grouped<T>(items: &[T], key: impl Fn(&T) -> String) -> Vec<Vec<usize>> {
    let (mut groups, mut known) = (Vec::<Vec<usize>>::new(), std::collections::HashMap::new());
    for (position, item) in items.iter().enumerate() {
        let group = *known.entry(key(item)).or_insert(groups.len());
        groups.resize(groups.len().max(group + 1), Vec::new());
        groups[group].push(position);
    }
    groups
}

/// The value below which the share `part` of `values` lies; NaN if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, part: f64) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let position = part * values.len().saturating_sub(1) as f64;
    match (values.get(position.floor() as usize), values.get(position.ceil() as usize)) {
        (Some(low), Some(high)) => low + (high - low) * position.fract(),
        _ => f64::NAN,
    }
}
