//! Measurements mean what their producer meant.

mod commands;
mod flags;
mod imb;
mod job_output;
mod nccl;
mod osu;
mod round_trip;
mod rows;

use serde_json::Value;

use crate::support::{Ran, Scratch, hopsim};

const MACHINE: &str = "topology: {star: {nodes: 16}}
link: {bandwidth: 10GB/s, latency: 1us}
gpu: {count: 8}
pcie: {generation: 4}
node: {shared_memory: {latency: 200ns, rate: 10GB/s}}
";

/// Validates a file that holds `text`. `words` follow its name, without a space.
fn validate(text: &str, words: &str) -> Ran {
    let scratch = Scratch::new();
    let files = [&*scratch.file("machine.yaml", MACHINE), &scratch.file("job.out", text)];
    hopsim(&format!("validate --json --machine {{}} {{}}{words}"), &files)
}

/// The rows that `ran` printed.
#[track_caller]
fn rows_of(ran: Ran) -> Vec<Value> {
    serde_json::from_str::<Value>(&ran.succeeds()).unwrap()["rows"].as_array().unwrap().clone()
}

/// Each row's values of the space-separated `keys`, as in `2 1, 2 4`. A dash stands for none.
#[track_caller]
fn cells(text: &str, words: &str, keys: &str) -> String {
    let cell = |value: &Value| match value {
        Value::Null => "-".to_owned(),
        Value::String(word) => word.clone(),
        number => ((number.as_f64().unwrap() * 1e4).round() / 1e4).to_string(),
    };
    let row = |row: &Value| Vec::from_iter(keys.split(' ').map(|key| cell(&row[key]))).join(" ");
    Vec::from_iter(rows_of(validate(text, words)).iter().map(row)).join(", ")
}

#[track_caller]
fn assert_warns(text: &str, words: &str, warning: &str) {
    let ran = validate(text, words);
    assert!(ran.stderr.contains(warning), "no `{warning}` in: {}", ran.stderr);
    ran.succeeds();
}
