//! The Poisson sources, and the statistics of their messages.

use std::ops::Range;

use hdrhistogram::Histogram;
use rand_distr::{Distribution, Exp1};

use super::{Experiment, Latency, Slowest};
use crate::fabric::Fabric;
use crate::network::NetworkConfig;
use crate::random::{Generator, generator, mix};
use crate::slots::Slots;
use crate::{Error, NicId, NodeId, Result, Time, TransferId};

struct Source {
    /// Draws the gaps between its messages.
    generator: Generator,
    /// When its oldest unsent message was or will be created, in picoseconds.
    next: f64,
    /// The mean gap, in picoseconds.
    gap: f64,
    sent: u64,
    node: NodeId,
    /// Its index among its node's NICs.
    rail: u32,
}

impl Source {
    fn next_created(&self) -> Time {
        Time::from_picos(self.next)
    }

    #[inline]
    fn draw_next(&mut self) {
        let draw: f64 = Exp1.sample(&mut self.generator);
        self.next += draw * self.gap;
    }
}

/// A message that has left its source queue.
#[derive(Clone, Copy)]
pub struct Message {
    pub from: NicId,
    pub to: NicId,
    /// The random bits for its routing. They also identify it in a second run.
    pub draw: u64,
    pub created: Time,
    /// The number of its packets that have yet to arrive, and the latest arrival of the others.
    parts: u64,
    arrives: Time,
}

pub struct Sources<'a> {
    pub experiment: &'a Experiment<'a>,
    fabric: &'a Fabric,
    sources: Vec<Source>,
    /// No message that is created from this time on is sent.
    closed: Time,
    pub messages: Slots<Message, TransferId>,
    pub window: Range<Time>,
    /// The sources that have yet to send a message from before the window's end, plus the measured
    /// messages that are under way.
    unmeasured: u64,
    pub arrived: u64,
    pub last_arrival: Time,
    /// The arrivals before and during the window.
    arrived_by_phase: [u64; 2],
    latencies: Histogram<u64>,
    total_latency: u128,
    slowest: Option<Message>,
}

impl<'a> Sources<'a> {
    pub fn new(config: &NetworkConfig<'a>, experiment: &'a Experiment<'a>) -> Result<Sources<'a>> {
        config.packet.check()?;
        let (fabric, bytes) = (config.fabric, config.packet.wire_bytes(experiment.size));
        let window = experiment.warmup..experiment.warmup + experiment.measure;
        if window.end * 4 == Time::NEVER {
            return Err(Error::clock_overflow());
        }
        if bytes == 0 {
            let problem = "an empty message with no header is no load; give a size such as 64B";
            return Err(Error::key("workload.traffic.size", problem));
        }
        let mut sources = Vec::with_capacity(fabric.nics() as usize);
        for node in (0..fabric.nodes()).map(NodeId) {
            for (rail, nic) in (0..).zip(fabric.nics_of(node)) {
                let rate = fabric.link(fabric.injection(NicId(nic))).bandwidth;
                if !rate.is_limited() {
                    let problem = "traffic's load is a share of the host link, which is unlimited; \
                                   give it a rate such as 10GB/s";
                    return Err(Error::key("machine.host_link.bandwidth", problem));
                }
                let generator = generator(experiment.seed, "traffic", nic.into());
                let gap = bytes as f64 * 1e12 / (rate.0 * experiment.load);
                let mut source = Source { generator, next: 0.0, gap, sent: 0, node, rail };
                source.draw_next();
                sources.push(source);
            }
        }
        experiment.check(fabric)?;
        Ok(Sources {
            experiment,
            fabric,
            unmeasured: sources.iter().filter(|source| source.next_created() < window.end).count() as u64,
            sources,
            closed: Time::NEVER,
            messages: Slots::default(),
            window,
            arrived: 0,
            last_arrival: Time::ZERO,
            arrived_by_phase: [0; 2],
            latencies: Histogram::new(3).expect("three digits are a valid precision"),
            total_latency: 0,
            slowest: None,
        })
    }

    pub fn nics(&self) -> impl Iterator<Item = NicId> + use<> {
        (0..self.sources.len() as u32).map(NicId)
    }

    /// When a NIC's oldest unsent message was or will be created.
    #[inline]
    pub fn due(&self, nic: NicId) -> Time {
        let next = self.sources[nic.index()].next_created();
        if next < self.closed { next } else { Time::NEVER }
    }

    /// Takes that message, which will arrive in `parts`, and returns it with its key in `messages`.
    #[inline]
    pub fn take(&mut self, nic: NicId, parts: u64) -> (TransferId, Message) {
        let source = &mut self.sources[nic.index()];
        let created = source.next_created();
        let draw = mix(mix(self.experiment.seed, nic.0.into()), source.sent);
        let node = self.experiment.destinations.pick(source.node, self.fabric.nodes(), mix(draw, 0));
        let nics = self.fabric.nics_of(node);
        let to = NicId(nics.start + if source.rail == 0 { 0 } else { source.rail % nics.len() as u32 });
        source.sent += 1;
        source.draw_next();
        self.unmeasured += u64::from(self.window.contains(&created));
        self.unmeasured -= u64::from(created < self.window.end && source.next_created() >= self.window.end);
        let message = Message { from: nic, to, draw, created, parts, arrives: Time::ZERO };
        (self.messages.insert(message), message)
    }

    /// Notes that a part of a message arrives at `time`.
    #[inline]
    pub fn arrive(&mut self, id: TransferId, time: Time) {
        let entry = &mut self.messages[id];
        (entry.parts, entry.arrives) = (entry.parts - 1, entry.arrives.max(time));
        let message = *entry;
        if message.parts == 0 {
            self.messages.release(id);
            self.arrived += 1;
            self.last_arrival = self.last_arrival.max(message.arrives);
            if message.arrives < self.window.end {
                self.arrived_by_phase[usize::from(message.arrives >= self.window.start)] += 1;
            }
            if self.window.contains(&message.created) {
                self.measure(message);
            }
        }
    }

    #[inline]
    fn measure(&mut self, message: Message) {
        let latency = message.arrives - message.created;
        self.unmeasured -= 1;
        self.total_latency += u128::from(latency.0);
        self.latencies.record(latency.0).expect("the histogram grows to hold any value");
        if self.slowest.is_none_or(|slowest| latency > slowest.arrives - slowest.created) {
            self.slowest = Some(message);
        }
    }

    /// Whether every message of the window has arrived.
    pub fn measured_all(&self) -> bool {
        self.unmeasured == 0
    }

    /// Drops the messages that are created from `time` on and are still unsent.
    pub fn close(&mut self, time: Time) {
        self.closed = time;
    }

    /// Ends the window early. If it has hardly begun, the warm-up counts as part of it.
    pub fn end_window(&mut self, now: Time) {
        if now < self.window.start + Time(self.window.start.0 / 4) {
            self.window.start = Time::ZERO;
            self.arrived_by_phase = [0, self.arrived_by_phase.iter().sum()];
            self.unmeasured += self.messages.in_use() as u64;
        }
        self.window.end = self.window.end.min(now);
    }

    /// The length of each source queue at `time`. All but its oldest message are yet to be drawn,
    /// so they count with their expected number.
    pub fn waiting(&self, time: Time) -> Vec<u64> {
        let length = |source: &Source| match time.0 as f64 - source.next {
            age if age < 0.0 => 0,
            age => 1 + (age / source.gap) as u64,
        };
        self.sources.iter().map(length).collect()
    }

    /// How many messages each source creates in `time`, on average.
    pub fn expected_in(&self, time: Time) -> impl Iterator<Item = f64> {
        self.sources.iter().map(move |source| time.0 as f64 / source.gap)
    }

    /// What arrived during the window, as a share of the host links.
    pub fn accepted(&self) -> f64 {
        let offered: f64 = self.expected_in(self.window.end - self.window.start).sum();
        self.experiment.load * self.arrived_by_phase[1] as f64 / offered
    }

    /// The random bits of the slowest measured message.
    pub fn slowest_id(&self) -> Option<u64> {
        self.slowest.map(|message| message.draw)
    }

    pub fn latency(&self) -> Option<Latency> {
        let Message { from, to, created, arrives, .. } = self.slowest?;
        let (count, latency) = (self.latencies.len(), arrives - created);
        let quantile = |share| Time(self.latencies.value_at_quantile(share)).min(latency);
        let (from, to) = (self.fabric.node_of(from), self.fabric.node_of(to));
        Some(Latency {
            count,
            mean: self.total_latency as f64 / count as f64 / 1e12,
            p50: quantile(0.5),
            p99: quantile(0.99),
            slowest: Slowest { from, to, created, latency, trail: Vec::new() },
        })
    }
}
