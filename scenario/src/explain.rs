//! Why a run took as long as it did, and what would shorten it.

use hopsim_sim::cause::{Cause, Part};
use hopsim_sim::{ChannelId, FlopRate, MessageRate, Outcome, Rate, Result, Time};
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Machine, Platform, Scenario};

/// How many links an explanation lists.
const BUSIEST: usize = 5;

/// The critical path of a run, and the load on its links.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The critical path in six parts, which add up to the run's time.
    pub parts: Vec<Share>,
    /// The same by the key that sets each cost, with the waiting that it caused; largest first.
    pub keys: Vec<KeyShare>,
    /// The first of those keys.
    pub limit: Option<String>,
    /// The links that were busy for the largest share of the run.
    pub busiest_links: Vec<LinkLoad>,
    /// The gain from improving each value, if asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitivity: Vec<Gain>,
    /// The bytes on the wire of every channel.
    #[serde(skip)]
    pub carried: Vec<u64>,
    /// The time that utilisation refers to.
    #[serde(skip)]
    window: Time,
}

/// A part of the critical path.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Share {
    pub name: &'static str,
    pub time_s: f64,
}

/// The part of the critical path that one key sets.
#[derive(Clone, Debug, Serialize)]
pub struct KeyShare {
    /// The scenario key.
    pub key: String,
    /// Its value, unless it is a whole section.
    pub value: Option<String>,
    /// Whether the machine states it; if not, it is a default or follows from another key.
    pub stated: bool,
    /// All the time that it accounts for.
    pub time_s: f64,
    /// The part of that spent waiting for other transfers.
    pub queueing_s: f64,
}

/// One direction of a cable over a whole run.
#[derive(Clone, Debug, Serialize)]
#[allow(missing_docs)]
pub struct LinkLoad {
    pub from: String,
    pub to: String,
    /// Headers included.
    pub bytes: u64,
    pub busy_s: f64,
    /// Busy time over the run's time. The analytic model lets it exceed 1.
    pub utilisation: f64,
}

/// The effect of halving one time or doubling one rate.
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

fn at<'a>(machine: &'a Value, key: &str) -> &'a Value {
    key.split('.').skip(1).fold(machine, |value, part| &value[part])
}

impl Explanation {
    pub(crate) fn new(outcome: &mut Outcome, platform: &Platform) -> Explanation {
        let causes = || {
            Cause::ALL.iter().zip(&outcome.critical_path).map(|(&(_, part, key), &time)| (part, key, time))
        };
        let part = |(wanted, name)| Share {
            name,
            time_s: causes().filter(|cause| cause.0 == wanted).map(|cause| cause.2).sum::<Time>().secs(),
        };
        let (machine, defaults) = (json!(platform.machine), json!(Machine::default()));
        let mut keys: Vec<KeyShare> = Vec::new();
        for (part, key, time) in causes().filter(|cause| cause.2 > Time::ZERO) {
            // A host link that states nothing follows `link`, which is then the key to change.
            let inherited = key.contains(".host_link.") && at(&machine, key).is_null();
            let key = match key {
                _ if inherited => key.replace("host_link", "link"),
                // Links of another speed than `link` are degraded ones, or have it from the topology.
                "machine.topology" if !platform.machine.failures.degraded.is_empty() => {
                    "machine.failures.degraded".to_owned()
                }
                _ => key.to_owned(),
            };
            let index = keys.iter().position(|known| known.key == key).unwrap_or_else(|| {
                let (value, stated) = (at(&machine, &key), at(&machine, &key) != at(&defaults, &key));
                let value = match value {
                    _ if key == "machine.pcie.bandwidth" => {
                        Some(format!("{:.3}", platform.host.pcie.link_rate()))
                    }
                    Value::String(text) => Some(text.clone()),
                    Value::Number(number) => Some(number.to_string()),
                    _ => None,
                };
                keys.push(KeyShare {
                    stated: stated || !key.starts_with("machine"),
                    key,
                    value,
                    time_s: 0.0,
                    queueing_s: 0.0,
                });
                keys.len() - 1
            });
            keys[index].time_s += time.secs();
            keys[index].queueing_s += if part == Part::Queueing { time.secs() } else { 0.0 };
        }
        keys.sort_by(|a, b| b.time_s.total_cmp(&a.time_s));
        Explanation {
            parts: Part::ALL.map(part).into(),
            limit: keys.first().map(|first| first.key.clone()),
            keys,
            ..Explanation::of_links(std::mem::take(&mut outcome.network.carried), outcome.time, platform)
        }
    }

    /// Only the load on the links, which carried these bytes during `window`.
    pub(crate) fn of_links(carried: Vec<u64>, window: Time, platform: &Platform) -> Explanation {
        let mut explanation = Explanation {
            parts: Vec::new(),
            limit: None,
            keys: Vec::new(),
            busiest_links: Vec::new(),
            sensitivity: Vec::new(),
            carried,
            window,
        };
        let mut used: Vec<_> = explanation
            .used_channels()
            .map(|channel| (explanation.busy(platform, channel), channel))
            .collect();
        let order = |&(busy, channel): &(Time, ChannelId)| (std::cmp::Reverse(busy), channel);
        if used.len() > BUSIEST {
            used.select_nth_unstable_by_key(BUSIEST, order);
        }
        used.truncate(BUSIEST);
        used.sort_by_key(order);
        explanation.busiest_links =
            used.iter().map(|&(_, channel)| explanation.load(platform, channel)).collect();
        explanation
    }

    /// The channels that carried anything.
    fn used_channels(&self) -> impl Iterator<Item = ChannelId> {
        (0..).zip(&self.carried).filter(|(_, bytes)| **bytes > 0).map(|(channel, _)| ChannelId(channel))
    }

    fn busy(&self, platform: &Platform, channel: ChannelId) -> Time {
        platform.wired.fabric.link(channel).bandwidth.time_for(self.carried[channel.index()])
    }

    /// The share of the run for which a channel was busy.
    pub fn utilisation(&self, platform: &Platform, channel: ChannelId) -> f64 {
        self.busy(platform, channel).0 as f64 / self.window.0.max(1) as f64
    }

    /// The figures of one channel.
    pub fn load(&self, platform: &Platform, channel: ChannelId) -> LinkLoad {
        let ((from, to), bytes) = (platform.wired.fabric.ends(channel), self.carried[channel.index()]);
        LinkLoad {
            from,
            to,
            bytes,
            busy_s: self.busy(platform, channel).secs(),
            utilisation: self.utilisation(platform, channel),
        }
    }
}

/// Every time and rate under `value`, with its key, as it is and improved twofold.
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
        _ => {}
    }
}

/// Simulates again with each of the machine's times halved and each rate doubled, in parallel.
/// `time_s` is the scenario's own result, and `run` runs a changed one. The largest gain comes first.
pub fn sensitivity(
    scenario: &Scenario,
    time_s: f64,
    run: impl Fn(&Scenario) -> Result<f64> + Sync,
) -> Result<Vec<Gain>> {
    let (mut machine, mut changes) = (json!(scenario.machine), Vec::new());
    let pcie = &scenario.machine.pcie;
    if pcie.bandwidth.is_none() && pcie.generation.is_some() {
        machine["pcie"]["bandwidth"] =
            json!(hopsim_sim::spec::Pcie { header: Default::default(), ..pcie.clone() }.link_rate());
    }
    improvements(&machine, "machine", &mut changes);
    let gain = |(key, from, to): (String, String, String)| {
        let mut changed = machine.clone();
        changed
            .pointer_mut(&key["machine".len()..].replace('.', "/"))
            .into_iter()
            .for_each(|value| *value = json!(to));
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
