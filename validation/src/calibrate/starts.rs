//! Where the search starts.
//!
//! It is local, and protocol limits give it many valleys. The rows that show those limits best, those
//! between two ranks, are also the cheapest. So they are fitted alone from several starts,
//! and the best of those leads the search over all rows.

use hopsim_sim::{Result, Size};
use hopsim_workloads::benchmark::Name;
use serde_json::json;

use super::keys::Acts;
use super::problem::{Guess, Problem};
use super::search::Search;
use crate::Watch;
use crate::measurement::Row;

const KEYS: [&str; 3] = ["mpi.eager_limit", "node.shared_memory.eager_limit", "nic.dma_chunk"];
/// A size of 0 leaves the key out.
const STARTS: [[u64; 3]; 4] = [[4096, 0, 0], [32768, 8192, 512], [8192, 8192, 16384], [32768, 32768, 4096]];
/// Roughly the share of the work that they take.
const SHARE: f64 = 0.2;

fn is_simple(row: &Row) -> bool {
    let benchmark = row.experiment.benchmark;
    benchmark.is_copy() || matches!(benchmark, Name::Pingpong | Name::Pingping | Name::Bandwidth)
}

/// The best search from all the starts. `pose` makes the problem of some rows.
fn from_each_start(rows: &[Row], pose: &dyn Fn(&[Row]) -> Result<Problem>, watch: Watch) -> Result<Search> {
    let (mut searches, mut tried) = (Vec::new(), Vec::new());
    for (sizes, done) in STARTS.into_iter().zip(0..) {
        let problem = pose(rows)?;
        let (mut guess, mut trusted) = (problem.first_guess(), Vec::new());
        for (index, choice) in problem.choices.iter().enumerate() {
            let size = KEYS
                .iter()
                .position(|key| *key == choice.key && problem.is_left_out(key))
                .map(|key| json!((sizes[key] > 0).then_some(Size(sizes[key]))));
            if let Some(option) = choice.options.iter().position(|option| Some(option) == size.as_ref()) {
                guess.options[index] = option;
                trusted.push(index);
            }
        }
        if !tried.contains(&guess) {
            tried.push(guess.clone());
            searches.push(Search::run(problem, guess, &trusted, &|_| {
                watch(f64::from(done) / STARTS.len() as f64)
            })?);
        }
    }
    let noise = searches.iter().map(|search| search.noise).fold(f64::INFINITY, f64::min);
    let misfit = |search: &Search| search.problem.misfit(&search.best.guess, &search.best.seconds, noise);
    searches.sort_by(|a, b| misfit(b).total_cmp(&misfit(a)));
    let mut best = searches.pop().expect("the first start always runs");
    best.rivals.push(searches.iter().filter_map(|other| best.as_rival(&other.best)).collect());
    Ok(best)
}

/// The first guess for `problem` with the sizes and amounts that `lead` found, and which sizes those are.
fn led_by(lead: &Search, problem: &Problem) -> (Guess, Vec<usize>) {
    let (mut guess, mut trusted) = (problem.first_guess(), Vec::new());
    for (known, cost) in
        lead.problem.unknowns.iter().zip(&lead.best.guess.costs).filter(|(known, _)| !known.is_optional())
    {
        let index = problem.unknowns.iter().position(|unknown| unknown.amount.key == known.amount.key);
        index.into_iter().for_each(|index| guess.costs[index] = *cost);
    }
    for (known, &option) in lead.problem.choices.iter().zip(&lead.best.guess.options) {
        let index = problem
            .choices
            .iter()
            .position(|choice| choice.key == known.key && choice.acts != Acts::Otherwise);
        let same = |index: usize| {
            Some((
                index,
                problem.choices[index].options.iter().position(|value| *value == known.options[option])?,
            ))
        };
        if let Some((index, option)) = index.and_then(same) {
            guess.options[index] = option;
            trusted.push(index);
        }
    }
    (guess, trusted)
}

/// The search over `rows`, finished.
pub fn search(rows: &[Row], pose: &dyn Fn(&[Row]) -> Result<Problem>, watch: Watch) -> Result<Search> {
    let simple: Vec<_> = rows.iter().filter(|row| is_simple(row)).cloned().collect();
    if simple.len() == rows.len() {
        return from_each_start(rows, pose, watch);
    }
    let problem = pose(rows)?;
    let (guess, trusted) = match simple[..] {
        [] => (problem.first_guess(), Vec::new()),
        _ => led_by(&from_each_start(&simple, pose, &|done| watch(done * SHARE))?, &problem),
    };
    Search::run(problem, guess, &trusted, &|done| watch(SHARE + done * (1.0 - SHARE)))
}
