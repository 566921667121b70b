//! Where the search starts.
//!
//! The search is local, and protocol limits give the loss many local minima. The rows that show those limits
//! best, those between two ranks, are also the cheapest to simulate. So they are fitted alone from several
//! starts, and the search over all rows starts from the best of those fits.

use hopsim_sim::{Result, Size};
use hopsim_workloads::benchmark::Name;
use serde_json::{Value, json};

use super::discrete::Effect;
use super::keys::key;
use super::problem::{Parameters, Problem};
use super::search::Search;
use crate::ReportProgress;
use crate::measurement::Row;

/// The keys in which the starts differ.
const VARIED: [&str; 3] = [key!(mpi.eager_limit), key!(node.shared_memory.eager_limit), key!(nic.dma_chunk)];
/// Their sizes in each start. A size of 0 leaves the key out.
const STARTS: [[u64; 3]; 4] = [[4096, 0, 0], [32768, 8192, 512], [8192, 8192, 16384], [32768, 32768, 4096]];
/// Roughly the share of the whole work that the fits of the simple rows take.
const SIMPLE_SHARE: f64 = 0.2;

/// Makes the problem of fitting some rows.
type MakeProblem<'a> = &'a dyn Fn(&[Row]) -> Result<Problem>;

fn is_simple(row: &Row) -> bool {
    let benchmark = row.experiment.benchmark;
    benchmark.is_copy() || matches!(benchmark, Name::Pingpong | Name::Pingping | Name::Bandwidth)
}

/// The initial parameters of `problem` with the options that `value_of` gives for some discrete keys, and the
/// indices of those keys.
fn with_options(problem: &Problem, value_of: impl Fn(&str) -> Option<Value>) -> (Parameters, Vec<usize>) {
    let (mut start, mut held) = (problem.initial_parameters(), Vec::new());
    for (index, key) in problem.discrete.iter().enumerate().filter(|(_, key)| key.effect != Effect::Mode) {
        if let Some(option) = value_of(&key.key).and_then(|value| key.index_of(&value)) {
            start.options[index] = option;
            held.push(index);
        }
    }
    (start, held)
}

/// The best of the searches from all the starts.
fn from_each_start(rows: &[Row], make_problem: MakeProblem, report: ReportProgress) -> Result<Search> {
    let (mut searches, mut tried) = (Vec::new(), Vec::new());
    for (sizes, done) in STARTS.into_iter().zip(0..) {
        let problem = make_problem(rows)?;
        let (start, held) = with_options(&problem, |key| {
            let size = sizes[VARIED.iter().position(|varied| *varied == key && problem.is_left_out(key))?];
            Some(json!((size > 0).then_some(Size(size))))
        });
        if !tried.contains(&start) {
            tried.push(start.clone());
            let done = f64::from(done) / STARTS.len() as f64;
            searches.push(Search::run(problem, start, &held, &|_| report(done))?);
        }
    }
    let noise = searches.iter().map(|search| search.noise).fold(f64::INFINITY, f64::min);
    let loss = |search: &Search| search.problem.loss(&search.best.parameters, &search.best.seconds, noise);
    searches.sort_by(|a, b| loss(b).total_cmp(&loss(a)));
    let mut best = searches.pop().expect("the first start always runs");
    best.alternatives.push(searches.iter().filter_map(|other| best.as_alternative(&other.best)).collect());
    Ok(best)
}

/// A start for `problem` with the sizes and the costs that an `earlier` search found, apart from optional
/// costs, and the indices of those sizes.
fn continuing(earlier: &Search, problem: &Problem) -> (Parameters, Vec<usize>) {
    let Parameters { costs, options } = &earlier.best.parameters;
    let (mut start, held) = with_options(problem, |key| {
        let (found, &option) =
            earlier.problem.discrete.iter().zip(options).find(|(own, _)| own.key == key)?;
        Some(found.options[option].clone())
    });
    for (found, cost) in earlier.problem.unknowns.iter().zip(costs).filter(|(found, _)| !found.is_optional) {
        problem.unknown_index(found.spec.key).into_iter().for_each(|index| start.costs[index] = *cost);
    }
    (start, held)
}

/// The finished search over `rows`.
pub fn search(rows: &[Row], make_problem: MakeProblem, report: ReportProgress) -> Result<Search> {
    let simple: Vec<_> = rows.iter().filter(|row| is_simple(row)).cloned().collect();
    if simple.len() == rows.len() {
        return from_each_start(rows, make_problem, report);
    }
    let problem = make_problem(rows)?;
    let (mut start, mut held) = (problem.initial_parameters(), Vec::new());
    if !simple.is_empty() {
        let earlier = from_each_start(&simple, make_problem, &|done| report(done * SIMPLE_SHARE))?;
        (start, held) = continuing(&earlier, &problem);
    }
    Search::run(problem, start, &held, &|done| report(SIMPLE_SHARE + done * (1.0 - SIMPLE_SHARE)))
}
