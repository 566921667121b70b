//! Running one scenario.

use hopsim_sim::program::Program;
use hopsim_sim::usage::Feature;
use hopsim_sim::{Error, Progress, Result, Time, Watch};
use hopsim_workloads::model::JobContext;
use hopsim_workloads::trace::Trace;

use crate::jobs::JobSet;
use crate::settings::unused_by_workload;
use crate::workload::Programs;
use crate::{
    Limits, Machine, Observer, Platform, PlatformBuilder, Recording, RunResult, Scenario, Workload, explain,
    seeds, traffic,
};

/// More messages than this take ten seconds at the very least.
const MANY_MESSAGES: f64 = 2e7;

/// The most spans of a timeline.
const MAX_SPANS: usize = 2_000_000;

/// What a run gives beyond its usual result. Each costs some speed, and none changes a simulated time.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunOptions {
    /// Explain the time: the critical path, the limiting key and the load on each link.
    pub explain: bool,
    /// Explain it, and simulate again with each of the machine's times halved and each rate doubled.
    pub sensitivity: bool,
    /// Give the range of the figures over this many seeds, from the scenario's own on.
    pub seeds: Option<u32>,
    /// Give each rank's finish time in the JSON, the text and the rows.
    pub per_rank: bool,
    /// Give it in the JSON only.
    pub per_rank_json: bool,
    /// Record what each rank did when.
    pub timeline: bool,
    /// Record what the figure and the links' rows need, but leave the text as short as without.
    pub for_figures: bool,
    /// Record what the report needs, likewise.
    pub for_report: bool,
}

impl RunOptions {
    pub(crate) fn recording(self) -> Recording {
        Recording {
            explain: self.explain || self.sensitivity || self.for_figures || self.for_report,
            timeline: if self.timeline || self.for_report { MAX_SPANS } else { 0 },
        }
    }
}

/// Runs a scenario and gives the usual result.
pub fn run(scenario: &Scenario) -> Result<RunResult> {
    run_with(scenario, RunOptions::default(), &())
}

/// Runs a scenario as `hopsim run` does. `observer` sees the progress and can stop the run.
///
/// ```
/// use hopsim_scenario::{RunOptions, ScenarioBuilder, run_with};
///
/// let text = "
/// machine: {topology: {star: {nodes: 2}}, link: {bandwidth: 1GB/s, latency: 1us}}
/// workload: {benchmark: {name: pingpong, size: 1MB}}
/// ";
/// let scenario = ScenarioBuilder::parse(text, "pingpong.yaml".as_ref())?.scenario()?;
/// let options = RunOptions { sensitivity: true, ..RunOptions::default() };
/// let result = run_with(&scenario, options, &|_progress| Ok(()))?;
/// assert_eq!(result.explanation.unwrap().sensitivity[0].key, "machine.link.bandwidth");
/// # Ok::<(), hopsim_scenario::Error>(())
/// ```
pub fn run_with(scenario: &Scenario, options: RunOptions, observer: &dyn Observer) -> Result<RunResult> {
    scenario.check_values().and_then(|()| run_checked(scenario, options, observer))
}

/// As [`run_with`], for a scenario whose values have been checked or have just been read.
pub(crate) fn run_checked(
    scenario: &Scenario,
    options: RunOptions,
    observer: &dyn Observer,
) -> Result<RunResult> {
    if scenario.is_traffic() && (options.per_rank || options.timeline || options.sensitivity) {
        return Err(Error::input(
            "traffic has no ranks and no finish time; leave out `per_rank=`, `timeline=` and `sensitivity=`",
        ));
    }
    if let Some(count) = options.seeds.filter(|count| !(1..=seeds::MAX_SEEDS).contains(count)) {
        return Err(Error::input(format!("{count} seeds are out of range; give 1 to {}", seeds::MAX_SEEDS)));
    }
    let (platform, work) = prepare(scenario)?;
    if scenario.sweep.is_some() || scenario.prices.is_some() {
        observer.note("`sweep` and `prices` have no effect on this single run; `hopsim sweep` reads them");
    }
    let messages = match &work {
        Work::Programs(all) => all.iter().filter_map(|program| program.expected_messages()).sum(),
        Work::Jobs(jobs) => jobs.expected_messages,
    };
    if messages > MANY_MESSAGES {
        observer.warn(&format!(
            "this run sends about {messages:.2e} messages, at one or two million a second at best; Ctrl-C or `time_limit=` stops it"
        ));
    }

    let watch = &mut |progress: Progress| {
        scenario.limits.check(progress)?;

        observer.progress(progress)
    };
    let mut result = RunResult { options, ..RunResult::before_run(scenario, &platform) };
    match work {
        Work::Programs(programs) => run_workload(programs, &platform, &mut result, watch)?,
        Work::Jobs(jobs) => jobs.run(&platform, &mut result, watch)?,
    }
    result.finish(platform);
    let rerun = |other: &Scenario| run_checked(other, RunOptions::default(), &|now| observer.progress(now));
    if options.sensitivity {
        let gains = explain::sensitivity(scenario, &result, &rerun)?;
        result.explanation = result.explanation.map(|own| explain::Explanation { sensitivity: gains, ..own });
    }
    result.seeds = options.seeds.map(|count| seeds::spread(scenario, &result, count, &rerun)).transpose()?;
    Ok(result)
}

/// Makes every check that needs no simulation: builds the machine, places the ranks and opens the workload.
pub fn check(scenario: &Scenario) -> Result<()> {
    scenario.check_values().and_then(|()| prepare(scenario)).map(drop)
}

/// Runs a changed copy of a scenario, without options.
pub(crate) type Rerun<'a> = &'a (dyn Fn(&Scenario) -> Result<RunResult> + Sync);

/// What a run simulates. Programs can be read only once, so the run consumes it.
enum Work {
    /// One workload, as programs that run one after the other. A benchmark has one for each size,
    /// and open-loop traffic none.
    Programs(Programs),
    Jobs(JobSet),
}

/// Builds the machine, places the ranks and opens the workload.
fn prepare(scenario: &Scenario) -> Result<(Platform, Work)> {
    if !scenario.jobs.is_empty() {
        return JobSet::new(scenario).map(|(platform, jobs)| (platform, Work::Jobs(jobs)));
    }
    let Some(workload) = &scenario.workload else {
        let remedy = "there is nothing to run; give `workload.trace.path=PATH`, \
                      `workload.benchmark.name=NAME` or `workload=NAME`, or a `workload` section";
        return Err(Error::key("workload", remedy));
    };
    let trace = workload.open_trace()?;
    // A `loggp` machine has no size of its own.
    let Machine { loggp, topology, .. } = &scenario.machine;
    let pair = (loggp.is_some() && topology.is_none() && workload.is_between_two()).then_some(2);
    let ranks = scenario.ranks.or(trace.as_ref().map(Trace::ranks)).or(pair);
    let mut platform = PlatformBuilder::new(scenario).for_one_job(ranks, scenario.stated_ranks_per_node())?;
    let Platform { shape, host, buffer, machine, .. } = &mut platform;
    let context = JobContext { shape, host, buffer: buffer.unwrap_or_default(), seed: scenario.seed };
    let work = Work::Programs(workload.programs(trace, &context, &mut machine.collectives)?);
    Ok((platform, work))
}

/// Simulates the scenario's own workload, whose `programs` run one after the other, and adds it to `result`.
fn run_workload(programs: Programs, platform: &Platform, result: &mut RunResult, watch: Watch) -> Result<()> {
    let scenario = result.scenario.clone();
    let workload = scenario.workload.as_ref().expect("a scenario without jobs has a workload");
    (result.workload, result.unused) = (workload.describe(), unused_by_workload(workload, &platform.host));
    if let Workload::Traffic(options) = workload {
        return traffic::run(options, platform, result, watch);
    }
    let (mut library, count) = (platform.library()?, programs.len() as f64);
    for (mut program, finished) in programs.into_iter().zip(0u32..) {
        let watch = &mut |progress: Progress| {
            let done = progress.done.map(|done| (f64::from(finished) + done) / count);
            watch(Progress { events: result.events + progress.events, done, ..progress })
        };
        let recording = result.options.recording();
        let mut outcome =
            platform.simulate_with(&mut *program, &mut library, result.seed, recording, watch)?;
        result.add(&mut outcome);
        scenario.limits.check_end(outcome.time, result.events)?;
        program.add_to_result(&outcome, result)?;
    }
    result.algorithms = library.used();
    result.library = (!result.algorithms.is_empty()).then(|| library.name().to_owned());
    result.unused.extend(library.unused_keys().into_iter().map(Into::into));
    let is_copy = matches!(workload, Workload::Benchmark(options) if options.name.is_copy());
    if !result.totals.usage.any(&[Feature::Remote]) && !is_copy {
        let peer = platform.first_remote_rank().filter(|_| workload.is_between_two());
        let remedy = peer.map(|peer| {
            format!("; rank 0 and its peer share a node, so set workload.benchmark.peer to {peer}")
        });
        let warning = "nothing crossed the network, so it has no influence on this result";
        result.warnings.push(format!("{warning}{}", remedy.unwrap_or_default()));
    }
    Ok(())
}

impl Limits {
    /// Checks a finished simulation. Only its time counts, since it did finish within its events.
    pub(crate) fn check_end(self, now: Time, events: u64) -> Result<()> {
        Limits { events: None, ..self }.check(Progress { now, events, done: Some(1.0) })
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
