//! The result of one run, as `--json` prints it.

use std::collections::BTreeMap;

use hopsim_sim::network::Model;
use hopsim_sim::{Outcome, Span, Time};
use hopsim_workloads::benchmark::Figure;
use hopsim_workloads::collectives::Used;
use hopsim_workloads::model::{self, Summary};
use serde::{Serialize, Serializer};

use crate::explain::Explanation;
use crate::traffic::Traffic;
use crate::{JobResult, Platform, Wants};

/// What a run found. A benchmark at several sizes adds up their times and counts; its `benchmark`,
/// `explanation` and timeline are those of the last size.
#[derive(Clone, Debug, Default, Serialize)]
pub struct RunResult {
    /// When the last rank was done.
    pub time_s: f64,
    /// The time that this rank computed; for hybrid loops and tasks, that the busiest rank did.
    pub compute_s: f64,
    /// The rest of its time: in MPI, or waiting.
    pub communication_s: f64,
    /// The network model.
    pub model: Model,
    /// The tolerance of its rates; 0 if they are exact.
    pub rate_tolerance: f64,
    /// The number of ranks.
    pub ranks: u32,
    /// The number of nodes that they ran on.
    pub nodes: u32,
    /// Messages, those of collectives included.
    pub messages: u64,
    /// Their payload.
    pub bytes: u64,
    /// The part of it that went between nodes.
    pub network_bytes: u64,
    /// The same, with each message weighted by its hops between switches.
    pub hop_bytes: f64,
    /// The network and its routing, in words.
    pub network: String,
    /// The workload, in words.
    pub workload: String,
    /// A benchmark's figure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub benchmark: Option<Figure>,
    /// The same for each of its sizes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sizes: Vec<Figure>,
    /// A model's own figures; in JSON, an object with a `value` and a `unit` under each name.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "by_name")]
    pub figures: Vec<model::Figure>,
    /// Each job, if there are several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<JobResult>,
    /// The figures of open-loop traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traffic: Option<Traffic>,
    /// The library whose choice of algorithms was followed, if there were collectives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub library: Option<String>,
    /// The algorithms that ran.
    pub algorithms: Vec<Used>,
    /// Why it took that long, if asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explanation: Option<Explanation>,
    /// When each rank was done, if asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rank_finish_s: Vec<f64>,
    /// How long each rank computed, if asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rank_compute_s: Vec<f64>,
    /// The parts of the machine that cost nothing.
    pub ideal: Vec<&'static str>,
    /// The stated keys that this model does not use.
    pub ignored: Vec<&'static str>,
    /// How often each call that is not modelled was skipped.
    pub skipped: BTreeMap<String, u64>,
    /// What was assumed.
    pub notes: Vec<String>,
    /// What may make the result mislead.
    pub warnings: Vec<String>,
    /// The seed.
    pub seed: u64,
    /// The steps that the simulation took.
    pub events: u64,
    /// Switches visited by packets, in the packet model.
    pub packet_hops: u64,
    /// What the ranks did when, if asked.
    #[serde(skip)]
    pub timeline: Vec<Span>,
}

pub(crate) fn by_name<S: Serializer>(figures: &[model::Figure], output: S) -> Result<S::Ok, S::Error> {
    output.collect_map(figures.iter().map(|figure| (figure.name, figure)))
}

impl RunResult {
    /// What is known before the run.
    pub(crate) fn about(platform: &Platform, workload: String, seed: u64) -> RunResult {
        let Platform { machine, wired, note, shape, model, .. } = platform;
        let (routing, fluid) = (wired.routing.info(), *model != Model::Packet);
        let mut used = vec![false; wired.fabric.nodes() as usize];
        shape.node_of.iter().for_each(|node| used[node.index()] = true);
        let as_flow = routing
            .as_flow
            .filter(|_| fluid)
            .map(|how| format!("{} routing in this model: {how}", routing.name));
        let uncontended = (*model == Model::Analytic && wired.cables > 0)
            .then(|| "links between switches are not shared in this model".to_owned());
        RunResult {
            model: *model,
            rate_tolerance: platform.tolerance,
            ranks: platform.ranks(),
            nodes: used.iter().filter(|&&used| used).count() as u32,
            network: format!("{}, {} routing", wired.description, routing.name),
            workload,
            ideal: machine.ideal_parts(),
            ignored: if fluid { machine.switch.packet_only_keys() } else { Vec::new() },
            notes: wired.notes.iter().chain(note).cloned().chain(as_flow).chain(uncontended).collect(),
            seed,
            ..RunResult::default()
        }
    }

    /// Adds what a model says about the simulation that was added last.
    pub(crate) fn summarise(&mut self, Summary { description, figures, busy }: Summary, outcome: &Outcome) {
        self.workload = description;
        self.figures.extend(figures.into_iter().filter(|figure| figure.value.is_finite()));
        if let Some(&compute) = busy.iter().max() {
            (self.compute_s, self.communication_s) = (compute.secs(), (outcome.time - compute).secs());
        }
        self.rank_compute_s.iter_mut().zip(busy).for_each(|(secs, busy)| *secs = busy.secs());
    }

    /// Adds one simulation.
    pub(crate) fn add(&mut self, outcome: &mut Outcome, platform: &Platform, wants: Wants) {
        let compute = outcome.compute[outcome.last.index()];
        self.time_s += outcome.time.secs();
        self.compute_s += compute.secs();
        self.communication_s += (outcome.time - compute).secs();
        self.messages += outcome.messages;
        self.bytes = self.bytes.saturating_add(outcome.bytes);
        self.network_bytes = self.network_bytes.saturating_add(outcome.network_bytes);
        self.hop_bytes += outcome.hop_bytes;
        self.events += outcome.events + outcome.network.events;
        self.packet_hops += outcome.network.packet_hops;
        if wants.per_rank {
            let add = |sums: &mut Vec<f64>, times: &[Time]| {
                sums.resize(times.len(), 0.0);
                sums.iter_mut().zip(times).for_each(|(sum, time)| *sum += time.secs());
            };
            add(&mut self.rank_finish_s, &outcome.finish);
            add(&mut self.rank_compute_s, &outcome.compute);
        }
        self.explanation = wants.explain.then(|| Explanation::new(outcome, platform));
        self.timeline = std::mem::take(&mut outcome.timeline);
        if outcome.timeline_is_cut {
            self.notes.push(format!("the timeline holds only the first {} spans", self.timeline.len()));
        }
        self.warnings.append(&mut outcome.warnings);
    }
}
