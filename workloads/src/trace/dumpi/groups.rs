//! MPI's groups, as one rank builds them for `MPI_Comm_create`.

use std::sync::Arc;

use hopsim_sim::Rank;
use rustc_hash::{FxHashMap, FxHashSet};

use super::file::Record;

const EMPTY: i64 = 2;

/// World ranks by group handle. A group whose origin is unknown is left out.
#[derive(Default)]
pub struct Groups(FxHashMap<i64, Arc<[Rank]>>);

/// The ranks of `a` that are in `b`, or those that are not.
fn filter(a: &[Rank], b: &[Rank], inside: bool) -> Vec<Rank> {
    let b: FxHashSet<_> = b.iter().collect();
    a.iter().copied().filter(|rank| b.contains(rank) == inside).collect()
}

/// The members of `group` that the record lists, one by one or as (first, last, stride).
fn pick(group: &[Rank], record: &Record, ranges: bool) -> Option<Vec<Rank>> {
    let member = |position: i64| group.get(usize::try_from(position).ok()?).copied();
    if !ranges {
        return record.list(0).map(member).collect();
    }
    let mut picked = Vec::new();
    for range in record.list(0).collect::<Vec<_>>().chunks(4) {
        let &[3, first, last, stride] = range else { return None };
        for step in 0..=(last - first).checked_div(stride)? {
            picked.push(member(first + step * stride).filter(|_| picked.len() < group.len())?);
        }
    }
    Some(picked)
}

impl Groups {
    pub fn get(&self, handle: i64) -> Option<Arc<[Rank]>> {
        if handle == EMPTY { Some([].into()) } else { self.0.get(&handle).cloned() }
    }

    /// Follows a call that makes or frees a group. `comm` is the members of its first argument.
    pub fn read(&mut self, record: &Record, comm: Option<Arc<[Rank]>>) {
        let name = record.name().trim_start_matches("MPI_Group_");
        let derived = || {
            let (first, second) = (self.get(record.get(0))?, || self.get(record.get(1)));
            let ranks = match name {
                "union" => [&first[..], &filter(&second()?, &first, false)].concat(),
                "intersection" => filter(&first, &second()?, true),
                "difference" => filter(&first, &second()?, false),
                "incl" | "range_incl" => pick(&first, record, name != "incl")?,
                _ => filter(&first, &pick(&first, record, name != "excl")?, false),
            };
            Some(ranks.into())
        };
        // Libraries hand out one handle many times, so a freed group stays until its handle is reused.
        let (handle, group) = match name {
            "free" => return,
            "MPI_Comm_group" => (record.get(1), comm),
            _ => (record.get(2), derived()),
        };
        match group {
            Some(group) => self.0.insert(handle, group),
            None => self.0.remove(&handle),
        };
    }
}
