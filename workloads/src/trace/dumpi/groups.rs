//! MPI's groups, as one rank builds them for `MPI_Comm_create`.

use std::sync::Arc;

use hopsim_sim::Rank;
use rustc_hash::{FxHashMap, FxHashSet};

use super::file::Record;
use crate::trace::recent::RecentCache;

const EMPTY: i64 = 2;

/// The world ranks of a group's members.
type Group = Arc<[Rank]>;

/// World ranks by group handle. A group whose origin is unknown is left out.
#[derive(Default)]
pub struct Groups(FxHashMap<i64, Group>);

/// A group that is compared by its address, which is quick.
pub struct ByAddress(Group);

impl PartialEq for ByAddress {
    fn eq(&self, other: &ByAddress) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Recent groups, shared by all ranks, by the function, the groups and the list that they were made from.
pub type DerivedGroups = RecentCache<(&'static str, [Option<ByAddress>; 2], Vec<i64>), Option<Group>>;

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

/// The group that `MPI_Group_NAME` makes. `None` if an input is unknown or out of range.
fn derive(name: &str, [first, second]: [Option<Group>; 2], record: &Record) -> Option<Vec<Rank>> {
    let first = first?;
    Some(match name {
        "union" => [&first[..], &filter(&second?, &first, false)].concat(),
        "intersection" => filter(&first, &second?, true),
        "difference" => filter(&first, &second?, false),
        "incl" | "range_incl" => pick(&first, record, name != "incl")?,
        _ => filter(&first, &pick(&first, record, name != "excl")?, false),
    })
}

impl Groups {
    pub fn get(&self, handle: i64) -> Option<Group> {
        if handle == EMPTY { Some([].into()) } else { self.0.get(&handle).cloned() }
    }

    /// Reads a call that makes or frees a group. For `MPI_Comm_group`, `comm` holds the communicator's
    /// members.
    pub fn read(&mut self, record: &Record, comm: Option<Group>, derived: &mut DerivedGroups) {
        // Libraries hand out one handle many times, so a freed group stays until its handle is reused.
        let (handle, group) = match record.name().trim_start_matches("MPI_Group_") {
            "free" => return,
            "MPI_Comm_group" => (record.get(1), comm),
            name => {
                let takes_two = matches!(name, "union" | "intersection" | "difference");
                let inputs = [self.get(record.get(0)), self.get(record.get(1)).filter(|_| takes_two)];
                let key = (name, inputs.clone().map(|group| group.map(ByAddress)), record.list(0).collect());
                (record.get(2), derived.get(key, || derive(name, inputs, record).map(Arc::from)))
            }
        };
        match group {
            Some(group) => self.0.insert(handle, group),
            None => self.0.remove(&handle),
        };
    }
}
