//! Why a run took as long as it did, and what would shorten it.

mod hot_spot;
mod sensitivity;

use hopsim_sim::cause::{Cause, Part};
use hopsim_sim::{ChannelId, Sent, Time};
use serde::Serialize;
use serde_json::{Value, json};

pub use self::hot_spot::HotSpot;
pub use self::sensitivity::{Gain, sensitivity};
use crate::result::Totals;
use crate::{Machine, Platform};

/// With less queueing for links than this share of the time, the routing is not examined.
const NOTABLE_QUEUEING: f64 = 0.1;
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
    /// A routing that would have relieved the links which the run waited for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hot_spot: Option<HotSpot>,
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

fn at<'a>(machine: &'a Value, key: &str) -> &'a Value {
    key.split('.').skip(1).fold(machine, |value, part| &value[part])
}

/// Moves the queueing for links that another routing would spare to the routing, and returns that routing.
fn blame_routing(path: &mut [Time], rounds: &[Vec<Sent>], platform: &Platform) -> Option<HotSpot> {
    let queues = [(Cause::LinkBandwidth, Cause::LinkQueue), (Cause::OddLink, Cause::OddLinkQueue)];
    let queueing: Time = queues.iter().map(|&(_, queue)| path[queue as usize]).sum();
    if queueing <= path.iter().copied().sum::<Time>().scaled(NOTABLE_QUEUEING) {
        return None;
    }
    let hot_spot = hot_spot::find(rounds, platform)?;
    for (own, queue) in queues.map(|(own, queue)| (own as usize, queue as usize)) {
        let spared = path[queue].min((path[own] + path[queue]).scaled(hot_spot.relief));
        path[queue] = path[queue] - spared;
        path[Cause::HotSpot as usize] += spared;
    }
    Some(hot_spot)
}

/// The key that a user changes to lessen `cause`.
fn key_of(cause: Cause, machine: &Machine) -> &'static str {
    use Cause::*;
    let (host_link, is_loggp) = (&machine.host_link, machine.loggp.is_some());
    match cause {
        HostLinkLatency | SwitchLatency if is_loggp => "machine.loggp.L",
        SendOverhead | ReceiveOverhead if machine.loggp.is_some_and(|loggp| loggp.overhead > Time::ZERO) => {
            "machine.loggp.o"
        }
        GapQueue | MessageRateQueue | EngineQueue if is_loggp => "machine.loggp.g",
        HostLinkBandwidth | HostLinkQueue if is_loggp => "machine.loggp.G",
        // A host link that states nothing follows `link`.
        HostLinkLatency if host_link.latency.is_none() => LinkLatency.key(),
        HostLinkBandwidth | HostLinkQueue if host_link.bandwidth.is_none() => LinkBandwidth.key(),
        // Links of another speed than `link` are degraded ones, or have it from the topology.
        OddLink | OddLinkQueue if !machine.failures.degraded.is_empty() => "machine.failures.degraded",
        _ => cause.key(),
    }
}

impl Explanation {
    pub(crate) fn new(totals: Totals, platform: &Platform) -> Explanation {
        let Totals { time, mut critical_path, carried, rounds, .. } = totals;
        let hot_spot = blame_routing(&mut critical_path, &rounds, platform);
        let causes =
            || Cause::ALL.iter().zip(&critical_path).map(|(&(cause, part, _), &time)| (part, cause, time));
        let part = |(wanted, name)| Share {
            name,
            time_s: causes().filter(|cause| cause.0 == wanted).map(|cause| cause.2).sum::<Time>().secs(),
        };
        let (machine, defaults) = (json!(platform.machine), json!(Machine::default()));
        let mut keys: Vec<KeyShare> = Vec::new();
        for (part, cause, time) in causes().filter(|cause| cause.2 > Time::ZERO) {
            let key = key_of(cause, &platform.machine).to_owned();
            let index = keys.iter().position(|known| known.key == key).unwrap_or_else(|| {
                let (value, stated) = (at(&machine, &key), at(&machine, &key) != at(&defaults, &key));
                let value = match value {
                    _ if key == "machine.pcie.bandwidth" => {
                        Some(format!("{:.3}", platform.host.pcie.link_rate()))
                    }
                    _ if cause == Cause::HotSpot => Some(platform.network.routing.info().name.to_owned()),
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
            hot_spot,
            ..Explanation::of_links(carried, time, platform)
        }
    }

    /// Only the load on the links, which carried these bytes during `window`.
    pub(crate) fn of_links(carried: Vec<u64>, window: Time, platform: &Platform) -> Explanation {
        let mut explanation = Explanation {
            parts: Vec::new(),
            limit: None,
            keys: Vec::new(),
            hot_spot: None,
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
        platform.network.fabric.link(channel).bandwidth.time_for(self.carried[channel.index()])
    }

    /// The share of the run for which a channel was busy.
    pub fn utilisation(&self, platform: &Platform, channel: ChannelId) -> f64 {
        self.busy(platform, channel).0 as f64 / self.window.0.max(1) as f64
    }

    /// The figures of one channel.
    pub fn load(&self, platform: &Platform, channel: ChannelId) -> LinkLoad {
        let ((from, to), bytes) = (platform.network.fabric.ends(channel), self.carried[channel.index()]);
        LinkLoad {
            from,
            to,
            bytes,
            busy_s: self.busy(platform, channel).secs(),
            utilisation: self.utilisation(platform, channel),
        }
    }
}
