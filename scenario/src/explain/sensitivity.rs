//! What would shorten a run, found by simulating it again.

use hopsim_sim::network::Model;
use hopsim_sim::{FlopRate, MessageRate, Rate, Result, Size, Time};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::run::Rerun;
use crate::{Machine, RunResult, Scenario, key_path};

/// The effect of improving one value.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Gain {
    pub key: String,
    pub from: String,
    pub to: String,
    pub time_s: f64,
    /// The share of the run's time that it saves.
    pub gain: f64,
}

/// The `value` of `key` as it is and improved twofold, if it is a time, a rate or a number of engines.
fn improved(key: &str, value: &Value) -> Option<(String, String)> {
    if let Some(count) = value.as_u64().filter(|_| key.ends_with("engines")) {
        return Some((count.to_string(), (2 * count).to_string()));
    }
    // Halving the time between the operating system's interruptions would be no improvement.
    let text =
        value.as_str().filter(|_| !key.ends_with("noise.os.interval") && !key.ends_with(".description"))?;
    let time =
        text.parse().ok().filter(|time| *time > Time::ZERO).map(|time: Time| time.scaled(0.5).to_string());
    let rate =
        text.parse().ok().filter(|rate: &Rate| rate.is_limited()).map(|rate| Rate(rate.0 * 2.0).to_string());
    let messages = text.parse().ok().map(|rate: MessageRate| MessageRate(rate.0 * 2.0).to_string());
    let flops = text.parse().ok().map(|rate: FlopRate| FlopRate(rate.0 * 2.0).to_string());
    Some((text.to_owned(), time.or(rate).or(messages).or(flops)?))
}

/// Simulates again, in parallel, with each of the machine's times halved, each rate, number of
/// engines and buffer doubled, and the routing that its explanation suggests. `result` is the scenario's own,
/// and `run` runs a changed one. The largest gain comes first.
pub(crate) fn sensitivity(scenario: &Scenario, result: &RunResult, run: Rerun) -> Result<Vec<Gain>> {
    let (mut machine, mut changes) = (json!(scenario.machine), Vec::new());
    let pcie = &scenario.machine.pcie;
    if pcie.bandwidth.is_none() && pcie.generation.is_some() {
        machine["pcie"]["bandwidth"] =
            json!(hopsim_sim::spec::Pcie { header: Default::default(), ..pcie.clone() }.link_rate());
    }
    for (key, value) in key_path::leaves(&machine, "machine") {
        changes.extend(improved(&key, value).map(|(from, to)| (key, from, to)));
    }
    let buffer = scenario.machine.switch.buffer;
    if result.model == Model::Packet && buffer != Size::UNLIMITED {
        let doubled = Size(buffer.0.saturating_mul(2));
        changes.push(("machine.switch.buffer".to_owned(), buffer.to_string(), doubled.to_string()));
    }
    if let Some(hot_spot) = result.explanation.as_ref().and_then(|own| own.hot_spot.as_ref()) {
        changes.push(("machine.routing".to_owned(), hot_spot.own.to_owned(), hot_spot.routing.to_owned()));
    }
    let gain = |(key, from, to): (String, String, String)| {
        let mut changed = json!({"machine": machine});
        key_path::set(&mut changed, &key, to.parse::<u64>().map_or(json!(to), Value::from))?;
        let time_s =
            run(&Scenario { machine: Machine::from_keys(&changed["machine"])?, ..scenario.clone() })?.time_s;
        let gain = if result.time_s > 0.0 { 1.0 - time_s / result.time_s } else { 0.0 };
        Ok(Gain { key, from, to, time_s, gain })
    };
    let mut gains = changes.into_par_iter().map(gain).collect::<Result<Vec<_>>>()?;
    gains.sort_by(|a, b| b.gain.total_cmp(&a.gain));
    Ok(gains)
}
