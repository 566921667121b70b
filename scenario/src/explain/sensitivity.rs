//! What would shorten a run, found by simulating it again.

use hopsim_sim::network::Model;
use hopsim_sim::{FlopRate, MessageRate, Rate, Result, Size, Time};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Machine, RunResult, Scenario};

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

/// Every time, rate and number of engines under `value`, with its key, as it is and improved twofold.
fn improvements(value: &Value, key: &str, found: &mut Vec<(String, String, String)>) {
    match value {
        Value::Object(map) => {
            map.iter().for_each(|(name, value)| improvements(value, &format!("{key}.{name}"), found))
        }
        Value::Array(items) => {
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| improvements(item, &format!("{key}.{index}"), found));
        }
        // Halving the time between detours would be no improvement.
        Value::String(_) if key.ends_with("noise.os.interval") || key.ends_with(".description") => {}
        Value::String(text) => {
            let time = text
                .parse()
                .ok()
                .filter(|time| *time > Time::ZERO)
                .map(|time: Time| time.scaled(0.5).to_string());
            let rate = text
                .parse()
                .ok()
                .filter(|rate: &Rate| rate.is_limited())
                .map(|rate| Rate(rate.0 * 2.0).to_string());
            let messages = text.parse().ok().map(|rate: MessageRate| MessageRate(rate.0 * 2.0).to_string());
            let flops = text.parse().ok().map(|rate: FlopRate| FlopRate(rate.0 * 2.0).to_string());
            found.extend(
                time.or(rate).or(messages).or(flops).map(|better| (key.to_owned(), text.clone(), better)),
            );
        }
        Value::Number(count) if key.ends_with("engines") => {
            found.extend(
                count.as_u64().map(|count| (key.to_owned(), count.to_string(), (2 * count).to_string())),
            );
        }
        _ => {}
    }
}

/// Simulates again, in parallel, with each of the machine's times halved, each rate, number of
/// engines and buffer doubled, and the routing that its explanation suggests. `result` is the scenario's own,
/// and `run` gives the time of a changed one. The largest gain comes first.
pub fn sensitivity(
    scenario: &Scenario,
    result: &RunResult,
    run: impl Fn(&Scenario) -> Result<f64> + Sync,
) -> Result<Vec<Gain>> {
    let (mut machine, mut changes) = (json!(scenario.machine), Vec::new());
    let pcie = &scenario.machine.pcie;
    if pcie.bandwidth.is_none() && pcie.generation.is_some() {
        machine["pcie"]["bandwidth"] =
            json!(hopsim_sim::spec::Pcie { header: Default::default(), ..pcie.clone() }.link_rate());
    }
    improvements(&machine, "machine", &mut changes);
    let (buffer, time_s) = (scenario.machine.switch.buffer, result.time_s);
    if result.model == Model::Packet && buffer != Size::UNLIMITED {
        let doubled = Size(buffer.0.saturating_mul(2));
        changes.push(("machine.switch.buffer".to_owned(), buffer.to_string(), doubled.to_string()));
    }
    if let Some(hot_spot) = result.explanation.as_ref().and_then(|explanation| explanation.hot_spot.as_ref())
    {
        changes.push(("machine.routing".to_owned(), hot_spot.own.to_owned(), hot_spot.routing.to_owned()));
    }
    let gain = |(key, from, to): (String, String, String)| {
        let mut changed = machine.clone();
        changed
            .pointer_mut(&key["machine".len()..].replace('.', "/"))
            .into_iter()
            .for_each(|value| *value = to.parse::<u64>().map_or(json!(to), Value::from));
        let improved = run(&Scenario { machine: Machine::from_keys(&changed)?, ..scenario.clone() })?;
        Ok(Gain {
            key,
            from,
            to,
            time_s: improved,
            gain: if time_s > 0.0 { 1.0 - improved / time_s } else { 0.0 },
        })
    };
    let mut gains = changes.into_par_iter().map(gain).collect::<Result<Vec<_>>>()?;
    gains.sort_by(|a, b| b.gain.total_cmp(&a.gain));
    Ok(gains)
}
