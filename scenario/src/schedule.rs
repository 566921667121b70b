//! The steps of a collective, rank by rank, without simulating: `hopsim schedule`.
//!
//! ```
//! use hopsim_scenario::ScenarioBuilder;
//! use hopsim_scenario::schedule::{self, Kind, ScheduleOptions};
//!
//! let text = "machine: {topology: {star: {nodes: 8}}}";
//! let scenario = ScenarioBuilder::parse(text, "star.yaml".as_ref())?.scenario()?;
//! let options = ScheduleOptions { algorithm: Some("binomial".into()), ..ScheduleOptions::default() };
//! assert_eq!(schedule::list(&scenario, Kind::Bcast, hopsim_sim::Size(1024), &options)?.messages, 7);
//! # Ok::<(), hopsim_scenario::Error>(())
//! ```

pub use hopsim_sim::collective::Kind;
use hopsim_sim::collective::{Group, Step};
use hopsim_sim::program::{Op, Program, Status};
use hopsim_sim::{Error, Rank, Result, Size};
use hopsim_workloads::benchmark::{self, Benchmark, Name};
use hopsim_workloads::collectives::{DataPart, Received, SentData, StepData, UsedAlgorithm};
use serde::Serialize;

use crate::{Platform, Scenario};

/// The most receives and pieces of sent data that are listed.
const MAX_LISTED: usize = 2_000_000;

/// How to run the collective, and what to list of it.
#[derive(Clone, Debug, Default)]
pub struct ScheduleOptions {
    /// The algorithm; `None` for the library's choice.
    pub algorithm: Option<String>,
    /// Its segment size; `None` for the whole message.
    pub segment: Option<Size>,
    /// The root.
    pub root: u32,
    /// The ranks to list; empty for all.
    pub rank: Vec<u32>,
}

/// The steps of one collective.
#[derive(Clone, Debug, Serialize)]
pub struct Schedule {
    /// The number of ranks that take part.
    pub ranks: u32,
    /// The library whose choice was followed.
    pub library: String,
    /// The algorithm that runs.
    pub algorithm: UsedAlgorithm,
    /// The messages that the listed ranks send.
    pub messages: u64,
    /// Their payload.
    pub bytes: u64,
    /// By rank, and then in order.
    pub steps: Vec<ListedStep>,
    /// The size that was asked for.
    #[serde(skip)]
    pub size: Size,
    /// What was assumed, and which keys have no effect.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// One step of one rank.
#[derive(Clone, Debug, Serialize)]
pub struct ListedStep {
    /// The rank.
    pub rank: u32,
    /// The number of the step, from 1.
    pub step: u32,
    /// What it copies within its own memory first.
    pub copy_bytes: u64,
    /// The receives that it posts.
    pub receives: Vec<Receive>,
    /// The messages that it sends.
    pub sends: Vec<Message>,
    /// How many of its sends and receives may still be incomplete when it ends.
    pub left_open: u32,
    /// What it reduces last.
    pub reduce_bytes: u64,
}

/// A message that a step sends.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Message {
    pub to: u32,
    pub bytes: u64,
    /// `None` if it forwards the message last received.
    pub data: Option<Vec<DataPart>>,
}

/// A message that a step receives.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Receive {
    pub from: u32,
    /// Whether it is combined with the rank's own data.
    pub reduced: bool,
}

/// Lists the steps of a collective. The scenario gives the number of ranks, their placement and the MPI
/// library. `size` is the vector, or the block of one rank or pair, as in the benchmark of that collective.
pub fn list(
    scenario: &Scenario,
    collective: Kind,
    size: Size,
    options: &ScheduleOptions,
) -> Result<Schedule> {
    let &ScheduleOptions { ref algorithm, segment, root, rank: ref wanted } = options;
    let mut platform = Platform::new(scenario, scenario.ranks)?;
    let ranks = platform.ranks();
    if let Some(rank) = wanted.iter().chain([&root]).find(|rank| **rank >= ranks) {
        return Err(Error::input(format!("there is no rank {rank} among {ranks}; ranks count from 0")));
    }
    let collectives = &mut platform.machine.collectives;
    if segment.is_some() && algorithm.is_none() && !collectives.force.contains_key(&collective) {
        return Err(Error::input("`segment=` belongs to an algorithm; name one with `algorithm=`"));
    }
    collectives.force(collective, algorithm.as_deref().unwrap_or("default"), segment)?;
    let benchmark = benchmark::Options::new(Name::Collective(collective), size.0);
    let mut benchmark = Benchmark::new(&benchmark, size.0, ranks, scenario.seed)?;
    let Op::Collective { mut call, .. } = benchmark.next(Rank(0), &Status::default())? else {
        unreachable!("the benchmark of a collective starts with it")
    };
    call.root = root;

    let (mut library, members) = (platform.library()?, Vec::from_iter((0..ranks).map(Rank)));
    let schedule = library.schedule(&call, Group { members: &members, shape: &platform.shape })?;
    let (mut steps, mut listed) = (Vec::new(), 0);
    for rank in (0..ranks).filter(|rank| wanted.is_empty() || wanted.contains(rank)) {
        for (number, (step, data)) in (1..).zip(schedule.steps(rank)?) {
            let pieces = |sent: &SentData| if let SentData::Parts(pieces) = sent { pieces.len() } else { 1 };
            listed += step.recvs.len() + data.sends.iter().map(pieces).sum::<usize>();
            if listed > MAX_LISTED {
                return Err(Error::input(format!(
                    "this schedule has over {MAX_LISTED} receives and pieces of data; choose ranks with `rank=`, or larger segments"
                )));
            }
            steps.push(ListedStep::new(rank, number, &step, data));
        }
    }
    let sends = steps.iter().flat_map(|step| &step.sends);
    let (messages, bytes) =
        sends.fold((0, 0), |(count, sum), send| (count + 1, send.bytes.saturating_add(sum)));
    let (notes, algorithm) =
        (scenario.remarks([&platform], &library.unused_keys()), library.used().remove(0));
    Ok(Schedule { ranks, library: library.name(), algorithm, messages, bytes, steps, size, notes })
}

impl ListedStep {
    fn new(rank: u32, number: u32, step: &Step, data: StepData) -> ListedStep {
        let receive = |(&from, how)| Receive { from, reduced: how == Received::Combined };
        let sends = step.sends.iter().zip(data.sends).map(|(&(to, bytes), sent)| Message {
            to,
            bytes,
            data: if let SentData::Parts(pieces) = sent { Some(merge_ranges(pieces)) } else { None },
        });
        ListedStep {
            rank,
            step: number,
            copy_bytes: step.copy,
            receives: step.recvs.iter().zip(data.recvs).map(receive).collect(),
            sends: sends.collect(),
            left_open: step.open,
            reduce_bytes: step.reduce,
        }
    }
}

/// Drops empty ranges and merges adjacent ones.
fn merge_ranges(mut pieces: Vec<DataPart>) -> Vec<DataPart> {
    pieces.retain(|piece| !matches!(piece, DataPart::Bytes(range) if range.is_empty()));
    pieces.dedup_by(|next, last| match (next, last) {
        (DataPart::Bytes(next), DataPart::Bytes(last)) if last.end == next.start => {
            last.end = next.end;
            true
        }
        _ => false,
    });
    pieces
}
