//! The JSON rules of Open MPI 6.0, as its `coll_tuned_dynamic_file.c` reads them: ranges of communicator
//! and message sizes in any order, of which the first that matches decides.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;

use hopsim_sim::collective::Kind;
use hopsim_sim::{Error, Result, unknown_name};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::{NOT_MODELLED, Rule, algorithm_numbered};
use crate::collectives::call::{CallInfo, Distribution};
use crate::collectives::{Algorithm, collective_named};
use crate::input::shown;

/// The rules of a JSON file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JsonRules {
    collectives: BTreeMap<Kind, Vec<Communicators>>,
    pub(super) needs_distribution: bool,
}

/// The rules for the communicators of some sizes and one distribution.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Communicators {
    ranks: RangeInclusive<u64>,
    distribution: Distribution,
    /// Each rule with the largest message size that it covers.
    rules: Vec<(Rule, u64)>,
}

impl JsonRules {
    pub(super) fn matching(&self, call: &CallInfo, size: u64) -> Option<&Rule> {
        let first = self.collectives.get(&call.kind)?.iter().find(|entry| {
            entry.ranks.contains(&call.ranks.into())
                && [Distribution::Any, call.distribution].contains(&entry.distribution)
        })?;
        first.rules.iter().find(|(rule, to)| (rule.from..=*to).contains(&size)).map(|(rule, _)| rule)
    }
}

// The next three types are the file as it is written. Values that are checked later stay raw text, whose
// address tells their line. Open MPI skips keys that it does not know; inside the rules they are refused
// here, since such a key is a mistyped bound or setting.

#[derive(Deserialize)]
#[serde(expecting = "an object with `collectives`")]
struct WrittenFile<'a> {
    #[serde(borrow)]
    module: Option<&'a RawValue>,
    #[serde(deserialize_with = "entries")]
    collectives: Vec<(&'a RawValue, Vec<WrittenCommunicators<'a>>)>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `rules`")]
struct WrittenCommunicators<'a> {
    comm_size_min: Option<Bound>,
    comm_size_max: Option<Bound>,
    #[serde(default)]
    comm_rank_distribution: Distribution,
    #[serde(borrow)]
    rules: Vec<WrittenRule<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `alg`")]
struct WrittenRule<'a> {
    msg_size_min: Option<Bound>,
    msg_size_max: Option<Bound>,
    #[serde(borrow)]
    alg: &'a RawValue,
    #[serde(default)]
    faninout: u32,
    /// Open MPI's converter from the numeric format writes `segsize`.
    #[serde(default, alias = "segsize")]
    seg_size: u64,
    #[serde(default)]
    reqs: u32,
}

/// A whole number, or `"inf"`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
struct Bound(u64);

impl TryFrom<Value> for Bound {
    type Error = String;
    fn try_from(value: Value) -> Result<Bound, String> {
        let is_endless = value.as_str().is_some_and(|text| text.to_lowercase().starts_with("inf"));
        value.as_u64().or(is_endless.then_some(u64::MAX)).map(Bound).ok_or_else(|| {
            let written = shown(value.to_string().trim_matches('"'));
            format!("`{written}` is not a size; write a whole number of 0 or more without quotes, or \"inf\"")
        })
    }
}

fn range(min: Option<Bound>, max: Option<Bound>) -> RangeInclusive<u64> {
    min.map_or(0, |min| min.0)..=max.map_or(u64::MAX, |max| max.0)
}

/// Reads all entries of an object, including those whose keys repeat.
fn entries<'de, D: Deserializer<'de>, K: Deserialize<'de>, V: Deserialize<'de>>(
    input: D,
) -> Result<Vec<(K, V)>, D::Error> {
    struct Entries<K, V>(Vec<(K, V)>);
    impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for Entries<K, V> {
        type Value = Vec<(K, V)>;
        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object with a list for each collective")
        }
        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some(entry) = map.next_entry()? {
                self.0.push(entry);
            }
            Ok(self.0)
        }
    }
    input.deserialize_map(Entries(Vec::new()))
}

/// Open MPI allows a comma before a closing bracket, and the example in its manual has one.
fn without_trailing_commas(text: &str) -> String {
    let is_trailing = |index: usize| text[index + 1..].trim_start().starts_with(['}', ']']);
    text.char_indices().map(|(index, c)| if c == ',' && is_trailing(index) { ' ' } else { c }).collect()
}

/// A string's text, or any other value as it is written.
fn word(value: &RawValue) -> &str {
    value.get().trim_matches('"')
}

/// The collective called `name`. `None` for one that Open MPI knows, but has no choice of algorithms for.
fn collective(name: &str) -> Result<Option<Kind>, String> {
    if name == "alltoallw" || name.starts_with("neighbor_all") {
        return Ok(None);
    }
    // Open MPI's schema leaves the underscores out.
    collective_named(&name.replace("reducescatter", "reduce_scatter").replace("rblock", "r_block")).map(Some)
}

/// The number of the algorithm that is given by its number or by Open MPI's name for it.
fn algorithm_number(kind: Option<Kind>, name: &str) -> Result<usize, String> {
    let numbered = kind.map(Algorithm::numbered).unwrap_or_default();
    match (name.parse(), &*name.to_lowercase(), kind) {
        (Ok(number), ..) => Ok(number),
        (_, "default", Some(Kind::Allgatherv)) => Ok(1),
        (_, "ignore" | "default", _) => Ok(0),
        (_, name, Some(kind)) if NOT_MODELLED.contains(&(kind, name)) => Ok(numbered.len() + 1),
        _ => {
            numbered.iter().position(|known| known.is_called(name)).map(|index| index + 1).ok_or_else(|| {
                let valid = ["ignore"].into_iter().chain(numbered.iter().map(|known| known.name()));
                unknown_name(&format!("{} algorithm", kind.map_or("tuned", Kind::name)), name, valid)
            })
        }
    }
}

/// A rule, with the largest message size that it covers.
fn checked_rule(kind: Option<Kind>, written: &WrittenRule) -> Result<(Rule, u64), String> {
    let algorithm = algorithm_numbered(kind, algorithm_number(kind, word(written.alg))?)?;
    let &WrittenRule { faninout: fanout, seg_size: segment, reqs: window, .. } = written;
    if (kind, algorithm) == (Some(Kind::Allgather), Some(Algorithm::Bruck)) && fanout > 2 {
        return Err("Bruck's allgather is modelled with a radix of 2 only; leave out `faninout`".to_owned());
    }
    let (from, to) = range(written.msg_size_min, written.msg_size_max).into_inner();
    Ok((Rule { from, algorithm, fanout, segment, window }, to))
}

pub(super) fn parse(path: &Path, text: &str) -> Result<JsonRules> {
    let text = without_trailing_commas(text);
    let file: WrittenFile = serde_json::from_str(&text).map_err(|error| {
        let place = format!(" at line {} column {}", error.line(), error.column());
        let problem =
            error.to_string().replace(&place, "").replace("u32", "a count").replace("u64", "a size");
        let remedy = if problem.contains(';') { "" } else { "; correct these JSON rules" };
        Error::line(path, error.line() as u64, problem + remedy)
    })?;
    let refuse = |value: &RawValue, problem: String| {
        let offset = value.get().as_ptr().addr() - text.as_ptr().addr();
        Error::line(path, text[..offset].matches('\n').count() as u64 + 1, problem)
    };
    if let Some(module) = file.module.filter(|module| !word(module).eq_ignore_ascii_case("tuned")) {
        let problem =
            format!("these rules are for `{}`; give those of the `tuned` module", shown(word(module)));
        return Err(refuse(module, problem));
    }
    let mut all = JsonRules::default();
    for (name, written) in file.collectives {
        let kind = collective(word(name)).map_err(|problem| refuse(name, problem))?;
        let mut entries = Vec::new();
        for WrittenCommunicators { comm_size_min, comm_size_max, comm_rank_distribution, rules } in written {
            let rules =
                rules.iter().map(|rule| checked_rule(kind, rule).map_err(|why| refuse(rule.alg, why)));
            all.needs_distribution |= comm_rank_distribution != Distribution::Any;
            entries.push(Communicators {
                ranks: range(comm_size_min, comm_size_max),
                distribution: comm_rank_distribution,
                rules: rules.collect::<Result<_>>()?,
            });
        }
        if let Some(kind) = kind
            && all.collectives.insert(kind, entries).is_some()
        {
            return Err(refuse(name, format!("{} appears twice; merge its rules", kind.name())));
        }
    }
    Ok(all)
}
