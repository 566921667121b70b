//! Counts what the readers say about a trace beside its operations.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::reader::{Origin, Remark};
use super::simgrid;

/// How often each remark was made.
#[derive(Default)]
pub struct Remarks(BTreeMap<(Remark, Cow<'static, str>), u64>);

impl Remarks {
    /// The most different remarks that are counted apart. A file can hold its own, which could all differ.
    const MAX_KINDS: usize = 200;

    /// The note on what SimGrid's format cannot show, if the trace has it.
    pub fn simgrid_limits(&self) -> Option<&'static str> {
        self.0.contains_key(&(Remark::Note, simgrid::LIMITS.into())).then_some(simgrid::LIMITS)
    }

    /// Whether SimGrid's tracer wrote the trace, or the one that it was converted from.
    pub fn is_from_simgrid(&self, origin: Origin) -> bool {
        (origin.is_recording && origin.format == simgrid::NAME) || self.simgrid_limits().is_some()
    }

    pub fn add(&mut self, remark: Remark, text: Cow<'static, str>, times: u64) {
        let mut key = (remark, text);
        if self.0.len() >= Remarks::MAX_KINDS && !self.0.contains_key(&key) {
            key.1 = "others".into();
        }
        *self.0.entry(key).or_default() += times;
    }

    /// Whether a skipped call could be the receive of a message, or a member's collective. One-sided calls
    /// and file I/O cannot.
    pub fn could_hide_a_partner(&self) -> bool {
        const UNRELATED: [&str; 7] =
            ["put", "get", "accumulate", "fetch_and_op", "compare_and_swap", "win", "file_"];
        let is_unrelated = |name: &str| UNRELATED.iter().any(|part| name.to_ascii_lowercase().contains(part));
        self.0.keys().any(|(remark, text)| {
            *remark == Remark::Lost || (*remark == Remark::Unmodelled && !is_unrelated(text))
        })
    }

    /// The calls that cannot be replayed, with how often each occurs.
    pub fn gaps(&self) -> BTreeMap<String, u64> {
        let gaps = self.0.iter().filter(|((remark, _), _)| remark.is_gap());
        gaps.map(|((_, text), count)| (text.to_string(), *count)).collect()
    }

    /// The remarks of the kinds `wanted`, each with its count.
    pub fn list(&self, wanted: impl Fn(Remark) -> bool) -> Vec<String> {
        let line = |text, count| format!("{text} ({count} {})", if count == 1 { "time" } else { "times" });
        let listed = self.0.iter().filter(|((remark, text), _)| wanted(*remark) && text != simgrid::LIMITS);
        listed.map(|((_, text), count)| line(text, *count)).collect()
    }

    /// The other remarks, each with its count.
    pub fn warnings(&self) -> Vec<String> {
        self.list(|remark| !remark.is_gap())
    }
}
