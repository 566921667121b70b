//! A sweep's remarks in words, each with the rows that it concerns.

use std::collections::BTreeSet;

use hopsim_scenario::sweep::{Remark, SweepResult, Topic};
use itertools::Itertools;

use super::label;

/// The most remarks on one topic that the text shows. The files hold all.
pub const SHOWN: usize = 20;
/// The most rows, or values of an axis, that a remark names.
const NAMED: usize = 6;

/// Each topic with its label for people, and its column in a CSV file.
pub const TOPICS: [(Topic, &str, &str); 9] = [
    (Topic::Warning, "Warning", "warnings"),
    (Topic::Approximate, "Approximate", "approximate"),
    (Topic::Fallback, "Fallback", "fallbacks"),
    (Topic::Skipped, "Skipped", "skipped"),
    (Topic::Ideal, "Ideal", "ideal"),
    (Topic::NotInModel, "Not in this model", "not_in_model"),
    (Topic::NoEffect, "No effect", "no_effect"),
    (Topic::Random, "Depends on the seed", "random"),
    (Topic::Note, "Note", "notes"),
];

/// The first few of `names`, and how many more there are.
fn first_few(names: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = names.len().checked_sub(NAMED).filter(|more| *more > 0).map(|more| format!("{more} more"));
    names.take(NAMED).chain(more).join(separator)
}

/// Names these rows by the axes' values if those select exactly them, or else one by one.
fn describe_rows(result: &SweepResult, rows: &[usize]) -> String {
    let (axes, all) = (result.sweep().axes(), result.rows());
    let values = |axis: usize| rows.iter().map(|&row| all[row].choices[axis]).collect::<BTreeSet<_>>();
    let values: Vec<_> = (0..axes.len()).map(values).collect();
    if values.iter().map(BTreeSet::len).product::<usize>() > rows.len() {
        return first_few(rows.iter().map(|&row| label(result, &all[row], |_| true)), "; ");
    }
    let narrowed = axes.iter().zip(values).filter(|(axis, values)| values.len() < axis.choices.len());
    let mut conditions = narrowed.map(|(axis, values)| {
        let choices = first_few(values.into_iter().map(|value| axis.choices[value].text()), " or ");
        format!("{} {choices}", axis.name)
    });
    conditions.join(", ")
}

fn sentence(result: &SweepResult, Remark { topic, text, rows }: &Remark) -> String {
    let place = rows.as_ref().map(|rows| format!(" (with {})", describe_rows(result, rows)));
    let hint = *topic == Topic::Random && result.sweep().seeds() == 1;
    let hint = if hint { "; `seeds: 10` in the sweep gives the spread" } else { "" };
    format!("{text}{}{hint}", place.unwrap_or_default())
}

pub fn remarks_on(result: &SweepResult, topic: Topic) -> impl Iterator<Item = &Remark> {
    result.remarks().iter().filter(move |remark| remark.topic == topic)
}

/// The first `most` remarks on `topic`, and a line that counts the rest.
pub fn sentences(result: &SweepResult, topic: Topic, most: usize) -> impl Iterator<Item = String> {
    let rest = remarks_on(result, topic).count().saturating_sub(most);
    let rest = (rest > 0).then(|| format!("and {rest} more, which `csv=`, `json=` and `report=` give"));
    remarks_on(result, topic).take(most).map(|remark| sentence(result, remark)).chain(rest)
}

/// Labels and sentences, for all topics but the warnings.
pub fn circumstances(result: &SweepResult, most: usize) -> Vec<(&'static str, String)> {
    let topics = TOPICS.into_iter().filter(|(topic, ..)| *topic != Topic::Warning);
    let labelled = |(topic, label, _)| sentences(result, topic, most).map(move |text| (label, text));
    topics.flat_map(labelled).collect()
}

/// The first `most` warnings of the runs, and one on the points that failed.
pub fn warnings(result: &SweepResult, most: usize) -> impl Iterator<Item = String> {
    let errors: Vec<_> = result.points().iter().filter_map(|point| point.error.as_ref()).collect();
    let (count, all) = (errors.len(), result.points().len());
    let failed = errors.first().map(|first| format!("{count} of {all} points failed; the first: {first}"));
    sentences(result, Topic::Warning, most).chain(failed)
}
