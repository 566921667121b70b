//! The state of the packet network, its event loop, and a flit's way over a link.

use super::arbiter::{Request, Waiting};
use super::calendar::{Calendar, Event};
use super::credits::Credit;
use super::injection::Nic;
use super::ports::{Lane, Port, wire_up};
use super::prefetch::first_batch;
use super::rules::Rules;
use super::worms::Worms;
use crate::network::{NetworkConfig, NetworkStats, Switching};
use crate::routing::{Hops, RouteState};
use crate::slots::Slots;
use crate::{ChannelId, NicId, Result, Time};

/// A packet, or with wormhole switching a piece of one.
#[derive(Clone, Copy, Default)]
pub(super) struct Flit {
    pub state: RouteState,
    pub to: NicId,
    pub bytes: u32,
    pub tag: u32,
    /// The channel and virtual channel that it is on or came on.
    pub channel: ChannelId,
    pub vc: u8,
    pub head: bool,
    pub tail: bool,
    pub traced: bool,
    /// The links that it has entered.
    pub hops: u32,
}

/// What the engine's user has to act on.
pub(crate) enum Step {
    /// A NIC that was [called](Engine::call) can take a packet now.
    Ready(NicId),
    /// The packet with this tag has been granted its last link, and its tail arrives at this time.
    Delivered(u32, Time),
}

/// Switches and links, moving the packets that its user injects.
pub(crate) struct Engine<'a> {
    pub wire: NetworkConfig<'a>,
    pub now: Time,
    pub stats: NetworkStats,
    /// When the traced packet entered each channel.
    pub trail: Vec<(ChannelId, Time)>,
    pub(super) rules: Rules,
    pub(super) calendar: Calendar,
    pub(super) ports: Vec<Port>,
    pub(super) lanes: Vec<Lane>,
    pub(super) waiting: Slots<Waiting>,
    pub(super) requests: crate::slots::Lists<Request>,
    pub(super) credits: crate::slots::Lists<Credit>,
    pub(super) nics: Vec<Nic>,
    pub(super) worms: Worms,
    /// Boxed, so that the routing gets no pointer into the engine and the compiler can keep its
    /// fields in registers.
    pub(super) hops: Box<Hops>,
    /// An event leads to at most one step.
    pub(super) step: Option<Step>,
    /// The flits in the network, and those of them that wait in switches.
    pub flits: usize,
    pub queued: usize,
    /// The latency of most links.
    usual_latency: Time,
    /// The events of each kind to handle before the next are read ahead.
    heads_read: usize,
    wakes_read: usize,
}

impl<'a> Engine<'a> {
    /// An empty network for packets of at most `payload` bytes of data.
    pub fn new(wire: NetworkConfig<'a>, payload: u64) -> Result<Engine<'a>> {
        let (rules, fabric) = (Rules::new(&wire, payload)?, wire.fabric);
        let ports = wire_up(fabric, rules.flit)?;
        let lanes = ports.len() * usize::from(rules.vcs);
        let carried = vec![0; if wire.count_bytes { ports.len() } else { 0 }];
        Ok(Engine {
            wire,
            now: Time::ZERO,
            stats: NetworkStats { carried, ..NetworkStats::default() },
            trail: Vec::new(),
            calendar: Calendar::new(),
            usual_latency: ports.last().map_or(Time::ZERO, |port| port.latency),
            lanes: vec![Lane::EMPTY; lanes],
            waiting: Default::default(),
            requests: Default::default(),
            credits: Default::default(),
            nics: vec![Nic::IDLE; fabric.nics() as usize],
            worms: Worms::new(&rules, lanes, fabric.switches()),
            hops: Box::default(),
            step: None,
            flits: 0,
            queued: 0,
            heads_read: first_batch(ports.len()),
            wakes_read: first_batch(ports.len()),
            rules,
            ports,
        })
    }

    /// Runs on to the next step, unless that lies after `until`.
    pub fn step(&mut self, until: Time) -> Option<Step> {
        while self.step.is_none() {
            if let Some((now, flit)) = self.calendar.pop_head(until) {
                (self.now, self.heads_read) = (now, self.heads_read - 1);
                if self.heads_read == 0 {
                    self.heads_read = self.read_heads();
                }
                self.arrive(&flit);
            } else {
                let (now, event) = self.calendar.others.pop_until(until)?;
                (self.now, self.wakes_read) = (now, self.wakes_read - 1);
                if self.wakes_read == 0 {
                    self.wakes_read = self.read_wakes();
                }
                match event {
                    Event::Head(id) => {
                        let flit = *self.calendar.strays.release(id);
                        self.arrive(&flit);
                    }
                    Event::Wake(channel) => self.awake(channel),
                }
            }
            self.stats.events += 1;
        }
        self.step.take()
    }

    #[inline(always)]
    fn awake(&mut self, channel: ChannelId) {
        let port = &mut self.ports[channel.index()];
        // An earlier wake may have replaced this one.
        if port.wake == self.now {
            port.wake = Time::NEVER;
            if channel.index() < self.nics.len() { self.feed(NicId(channel.0)) } else { self.serve(channel) }
        }
    }

    /// The most bytes in a flit.
    pub fn flit_bytes(&self) -> u64 {
        self.rules.flit.into()
    }

    #[inline(always)]
    pub(super) fn lane(&self, channel: ChannelId, vc: u8) -> usize {
        channel.index() * usize::from(self.rules.vcs) + usize::from(vc)
    }

    #[inline(always)]
    pub(super) fn is_ejection(&self, channel: ChannelId) -> bool {
        channel.index().wrapping_sub(self.nics.len()) < self.nics.len()
    }

    /// Sees to it that a channel's sender looks for work no later than `time`.
    #[inline(always)]
    pub(super) fn wake(&mut self, channel: ChannelId, time: Time) {
        let port = &mut self.ports[channel.index()];
        let time = time.max(port.free).max(self.now);
        if time < port.wake {
            port.wake = time;
            self.calendar.push(time, Event::Wake(channel));
        }
    }

    /// Sends a flit on a channel that is free and has room. Its tail leaves no earlier than `whole`.
    #[inline(always)]
    pub(super) fn launch(&mut self, flit: &Flit, whole: Time, channel: ChannelId, vc: u8, state: RouteState) {
        let (lane, is_ejection) = (self.lane(channel, vc), self.is_ejection(channel));
        let (lane, port) = (&mut self.lanes[lane], &mut self.ports[channel.index()]);
        port.occupy(self.now, flit.bytes);
        lane.held = !flit.tail;
        if is_ejection {
            self.flits -= 1;
            if flit.tail {
                self.stats.packet_hops += u64::from(flit.hops);
                self.step = Some(Step::Delivered(flit.tag, port.free.max(whole) + port.latency));
            }
        } else {
            lane.used += u64::from(self.rules.space(flit.bytes));
            // The middle of a cable between two hosts is no switch, and costs nothing.
            let is_switch = !self.wire.fabric.is_joint(port.to);
            let stores = is_switch && self.rules.switching == Switching::StoreAndForward;
            let enters = if stores { self.now + port.time_for(flit.bytes) } else { self.now };
            let passing = if is_switch { self.rules.latency } else { Time::ZERO };
            let usual = is_switch && port.latency == self.usual_latency;
            let sent = self.calendar.push_head(enters + port.latency + passing, flit, usual);
            (sent.state, sent.channel, sent.vc, sent.hops) = (state, channel, vc, flit.hops + 1);
        }
        if self.wire.count_bytes | flit.traced {
            self.record(flit, channel);
        }
    }

    #[inline(never)]
    fn record(&mut self, flit: &Flit, channel: ChannelId) {
        if let Some(carried) = self.stats.carried.get_mut(channel.index()) {
            *carried += u64::from(flit.bytes);
        }
        if flit.traced {
            self.trail.push((channel, self.now));
        }
    }
}
