//! Open MPI's rules files (`coll_tuned_dynamic_rules_filename`): the numeric format, and the JSON of 6.0.

mod json;
mod numeric;

use std::collections::BTreeMap;
use std::path::Path;

use hopsim_sim::Result;
use hopsim_sim::collective::Kind;

pub use self::json::JsonRules;
use super::call::CallInfo;
use super::select::{Choice, DEFAULT_RADIX, Source};
use super::{Algorithm, Flavour};

/// Far above any real rules file.
const MAX_FILE_MIB: u32 = 16;
/// Open MPI's trees have no more children than this.
const MAX_CHAINS: u32 = 32;
/// The algorithms that Open MPI 6.0 adds. Each has the number after the last one that is modelled for its
/// collective.
const NOT_MODELLED: [(Kind, &str); 3] =
    [(Kind::Allgather, "direct-messaging"), (Kind::Allreduce, "allgather_reduce"), (Kind::Reduce, "knomial")];

/// The choice from one message size upwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rule {
    /// The smallest size, as [`rule_size`] measures it.
    pub from: u64,
    /// `None` makes no choice, and leaves it to the other settings.
    pub algorithm: Option<Algorithm>,
    /// The number of chains.
    pub fanout: u32,
    /// The segment size in bytes; 0 for none.
    pub segment: u64,
    /// The limit on outstanding requests; 0 for none.
    pub window: u32,
}

/// The numeric format: for each collective, and from each rank count upwards, rules that ascend from size 0.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules(pub BTreeMap<Kind, BTreeMap<u32, Vec<Rule>>>);

/// What a rules file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum RulesFile {
    Numeric(Rules),
    Json(JsonRules),
}

/// The size that a rules file compares, for a call with `block` bytes per rank (or in its vector).
pub fn rule_size(kind: Kind, ranks: u32, block: u64, element: u64) -> u64 {
    match kind {
        Kind::Allgatherv | Kind::Allreduce | Kind::Bcast | Kind::Reduce => block,
        Kind::Alltoallv | Kind::Barrier => 0,
        // Open MPI leaves the element count out here.
        Kind::Exscan | Kind::Scan => element.saturating_mul(ranks.into()),
        _ => block.saturating_mul(ranks.into()),
    }
}

impl RulesFile {
    /// Reads either format. Refuses what Open MPI would silently drop or misread.
    pub fn read(path: &Path) -> Result<RulesFile> {
        let text = hopsim_files::read_text(path, MAX_FILE_MIB, "give an Open MPI rules file")?;
        // JSON has no comments, but a file that starts with one is meant as JSON.
        if text.trim_start().starts_with(['{', '[', '/']) {
            json::parse(path, &text).map(RulesFile::Json)
        } else {
            numeric::parse(path, &text).map(RulesFile::Numeric)
        }
    }

    /// Whether a choice can depend on [`CallInfo::distribution`].
    pub(super) fn needs_distribution(&self) -> bool {
        matches!(self, RulesFile::Json(rules) if rules.needs_distribution)
    }

    /// What the rules choose for a call, if anything.
    pub(super) fn choice(&self, call: &CallInfo) -> Option<Choice> {
        let size = match call.kind {
            Kind::ReduceScatter => call.total,
            kind => rule_size(kind, call.ranks, call.block, call.element),
        };
        let rule = match self {
            RulesFile::Numeric(rules) => rules.matching(call, size)?,
            RulesFile::Json(rules) => rules.matching(call, size)?,
        };
        let algorithm = rule.algorithm?;
        let radix =
            if algorithm == Algorithm::Chain { rule.fanout.clamp(1, MAX_CHAINS) } else { DEFAULT_RADIX };
        let (segment, window) = (rule.segment, rule.window);
        Some(Choice { algorithm, flavour: Flavour::OpenMpi, segment, radix, window, source: Source::Rules })
    }
}

/// The algorithm with this number in a rules file; `None` for 0. `kind` is `None` for a collective that
/// hopsim does not model.
fn algorithm_numbered(kind: Option<Kind>, number: usize) -> Result<Option<Algorithm>, String> {
    let numbered = kind.map(Algorithm::numbered).unwrap_or_default();
    if number <= numbered.len() {
        return Ok(number.checked_sub(1).map(|index| numbered[index]));
    }
    let collective = kind.map_or("this collective", Kind::name);
    let added = NOT_MODELLED.iter().find(|(of, _)| Some(*of) == kind && number == numbered.len() + 1);
    let problem = match added {
        Some((_, new)) => {
            format!("the {collective} algorithm {number} of Open MPI 6, {new}, is not modelled")
        }
        None => format!("{collective} has no algorithm {number}"),
    };
    let known: String = (1..).zip(numbered).map(|(n, known)| format!(", {n} {}", known.name())).collect();
    Err(format!("{problem}; choose from: 0 default{known}"))
}
