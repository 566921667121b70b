//! Running one scenario.

use hopsim_sim::usage::Feature;
use hopsim_sim::{Error, Progress, Result, Time, Watch};
use hopsim_workloads::collectives::Library;
use hopsim_workloads::model::JobContext;

use crate::jobs::Mix;
use crate::result::Totals;
use crate::settings::unused_by_workload;
use crate::workload::Job;
use crate::{Limits, Machine, Platform, RunOptions, RunResult, Scenario, Workload, traffic};

/// Runs a scenario, keeping nothing beyond the usual result.
pub fn run(scenario: &Scenario) -> Result<RunResult> {
    Run::new(scenario)?.execute(RunOptions::default(), &mut |_| Ok(()))
}

/// A scenario whose machine has been built and whose input has been opened.
pub struct Run<'a> {
    /// The machine with its ranks.
    pub platform: Platform,
    scenario: &'a Scenario,
    work: Work<'a>,
}

enum Work<'a> {
    /// With what runs, one after the other: several for a benchmark's sizes, none for traffic.
    One(&'a Workload, Vec<Box<dyn Job>>),
    Several(Mix),
}

impl<'a> Run<'a> {
    /// Checks and builds all that can be before the simulation.
    pub fn new(scenario: &'a Scenario) -> Result<Run<'a>> {
        if !scenario.jobs.is_empty() {
            let (platform, mix) = Mix::new(scenario)?;
            return Ok(Run { platform, scenario, work: Work::Several(mix) });
        }
        let Some(workload) = &scenario.workload else {
            let remedy = "there is nothing to run; give `workload.trace.path=PATH`, `workload.benchmark.name=NAME` or `workload=NAME`, or a `workload` section";
            return Err(Error::key("workload", remedy));
        };
        let opened = workload.open()?;
        // A `loggp` machine has no size of its own.
        let Machine { loggp, topology, .. } = &scenario.machine;
        let pair = (loggp.is_some() && topology.is_none() && workload.is_for_two()).then_some(2);
        let mut platform = Platform::new(scenario, scenario.ranks.or(opened.ranks()).or(pair))?;
        let Platform { shape, host, buffer, machine, .. } = &mut platform;
        let context = JobContext { shape, host, buffer: buffer.unwrap_or_default(), seed: scenario.seed };
        let jobs = opened.jobs(&context, &mut machine.collectives)?;
        Ok(Run { platform, scenario, work: Work::One(workload, jobs) })
    }

    /// Roughly how many messages it will send, as far as that is known.
    pub fn expected_messages(&self) -> f64 {
        match &self.work {
            Work::One(_, jobs) => jobs.iter().filter_map(|job| job.expected_messages()).sum(),
            Work::Several(mix) => mix.expected_messages,
        }
    }

    /// Simulates. `watch` sees the progress and can stop the run.
    pub fn execute(&mut self, wants: RunOptions, watch: Watch) -> Result<RunResult> {
        let (platform, scenario @ &Scenario { seed, limits, .. }) = (&self.platform, self.scenario);
        let (workload, jobs) = match &mut self.work {
            Work::One(workload, jobs) => (*workload, jobs),
            Work::Several(mix) => {
                let watch = &mut |progress| limits.check(progress).and_then(|()| watch(progress));
                let result = mix.execute(scenario, platform, wants, watch)?;
                return limits.check_end(Time::from_secs(result.time_s), result.events).map(|()| result);
            }
        };
        let (mut result, mut totals) =
            (RunResult::about(scenario, platform, workload.describe()), Totals::default());
        result.unused = unused_by_workload(workload, &platform.host);
        if let Workload::Traffic(options) = workload {
            result.ignored.extend(ignored_by_traffic(scenario, platform)?.into_iter().map(str::to_owned));
            result.rate_tolerance = 0.0;
            let watch = &mut |progress| limits.check(progress).and_then(|()| watch(progress));
            let run = traffic::run(options, platform, seed, wants, watch)?;
            (result.time_s, result.communication_s) = (run.time.secs(), run.time.secs());
            result.network_and_mpi_s = result.communication_s;
            (result.messages, result.bytes, result.network_bytes) = (run.messages, run.bytes, run.bytes);
            // Hop-bytes are not counted for traffic; JSON shows that as null.
            (result.events, result.packet_hops, result.hop_bytes) =
                (run.tally.events, run.tally.packet_hops, f64::NAN);
            (result.traffic, result.warnings) = (Some(run.traffic), run.warnings);
            totals.usage.note(Feature::Remote, true);
            result.finish(
                scenario,
                platform,
                wants,
                Totals { time: run.time, carried: run.tally.carried, ..totals },
            );
            return Ok(result);
        }
        let (mut library, count) = (platform.library()?, jobs.len() as f64);
        for (mut job, finished) in jobs.drain(..).zip(0u32..) {
            let earlier = result.events;
            let watch = &mut |progress: Progress| {
                let done = progress.done.map(|done: f64| (f64::from(finished) + done) / count);
                let progress = Progress { events: earlier + progress.events, done, ..progress };
                limits.check(progress).and_then(|()| watch(progress))
            };
            let mut outcome = platform.simulate_with(&mut *job, &mut library, seed, wants, watch)?;
            result.add(&mut outcome, wants, &mut totals);
            limits.check_end(outcome.time, result.events)?;
            job.conclude(&outcome, &mut result)?;
        }
        name_algorithms(&mut result, &library);
        result.unused.extend(library.unused_keys().into_iter().map(Into::into));
        let copies = matches!(workload, Workload::Benchmark(options) if options.name.is_copy());
        if !totals.usage.any(&[Feature::Remote]) && !copies {
            result.warnings.push(nothing_crossed(workload, platform));
        }
        result.finish(scenario, platform, wants, totals);
        Ok(result)
    }
}

/// The warning for a run that stayed inside its nodes.
fn nothing_crossed(workload: &Workload, platform: &Platform) -> String {
    let nodes = &platform.shape.node_of;
    let elsewhere = nodes.iter().position(|node| *node != nodes[0]).filter(|_| workload.is_for_two());
    let remedy = elsewhere
        .map(|peer| format!("; rank 0 and its peer share a node, so set workload.benchmark.peer to {peer}"));
    format!(
        "nothing crossed the network, so it has no influence on this result{}",
        remedy.unwrap_or_default()
    )
}

/// The stated keys that traffic, which has no ranks and bypasses the nodes, does not use.
fn ignored_by_traffic(scenario: &Scenario, platform: &Platform) -> Result<Vec<&'static str>> {
    let (machine, usual) = (&platform.machine, Scenario::default());
    if platform.ranks() != platform.network.fabric.nodes() * scenario.ranks_per_node {
        return Err(Error::key(
            "ranks",
            "traffic comes from every node; leave this out, or make the topology smaller",
        ));
    }
    let keys = [
        ("ranks_per_node", scenario.ranks_per_node != usual.ranks_per_node),
        ("placement", scenario.placement != usual.placement),
        ("buffer", scenario.buffer.is_some()),
        ("rate_tolerance", platform.tolerance > 0.0),
        ("machine.nic", !machine.nic.is_ideal()),
        ("machine.pcie", machine.pcie != usual.machine.pcie),
        ("machine.mpi", machine.mpi != usual.machine.mpi),
        ("machine.noise", machine.noise.is_on()),
    ];
    Ok(keys.into_iter().filter(|(_, stated)| *stated).map(|(key, _)| key).collect())
}

fn name_algorithms(result: &mut RunResult, library: &Library) {
    result.algorithms = library.used();
    result.library = (!result.algorithms.is_empty()).then(|| library.name().to_owned());
}

impl Limits {
    /// A simulation that is finished has to be so in time, however many events it took.
    fn check_end(self, now: Time, events: u64) -> Result<()> {
        Limits { events: None, ..self }.check(Progress { now, events, done: Some(1.0), crawls: false })
    }

    fn check(self, progress: Progress) -> Result<()> {
        let key = match self {
            Limits { events: Some(most), .. } if progress.events > most => "limits.events",
            Limits { time: Some(most), .. } if progress.now > most => "limits.time",
            _ => return Ok(()),
        };
        Err(progress.stopped(&format!("`{key}` was reached; raise it to finish")))
    }
}
