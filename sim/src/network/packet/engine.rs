//! The state of the packet network, its event loop, and a flit's way over a link.

use rustc_hash::FxHashMap;
use slab::Slab;

use super::arbiter::Request;
use super::calendar::{Calendar, Event};
use super::credits::Credit;
use super::injection::Nic;
use super::rules::Rules;
use super::worms::Worms;
use super::{List, NONE};
use crate::network::{Switching, Tally, Wire};
use crate::routing::{Hops, RouteState};
use crate::{ChannelId, NicId, Result, SwitchId, Time};

/// Times on a link are kept to 2^-24 ps, so that rounding does not pile up from flit to flit.
const FRACTION_BITS: u32 = 24;

/// A packet, or with wormhole switching a piece of one.
#[derive(Clone, Copy, Default)]
pub(super) struct Flit {
    pub state: RouteState,
    /// When its last byte is through the switch that it is at.
    pub whole: Time,
    pub to: NicId,
    pub bytes: u32,
    pub tag: u32,
    /// The channel and virtual channel that it came on.
    pub channel: ChannelId,
    pub vc: u8,
    /// The flit behind it in its buffer.
    pub next: u32,
    /// The switches that it has left.
    pub hops: u16,
    pub head: bool,
    pub tail: bool,
    /// Whether it is in the central queue.
    pub parked: bool,
    pub traced: bool,
}

/// Both ends of a channel.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Port {
    /// When the sender can start another flit.
    pub free: Time,
    /// When the receiving switch can take another flit from this input.
    pub input_free: Time,
    /// The time of its next wake.
    pub wake: Time,
    /// The flits that ask for it, oldest first.
    pub requests: List,
    /// The credits that are on their way back, earliest first.
    pub credits: List,
    pub to: SwitchId,
    pub speed: u32,
    /// The part of a picosecond that was cut off `free`.
    fraction: u32,
    /// Whether the next credit must wake it.
    pub starved: bool,
}

/// One virtual channel's buffer.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    /// The space that the sender has no credits for.
    pub used: u64,
    /// The last flit in it. The first is known by its requests.
    pub last: u32,
    /// Whether a worm has sent its head on it and not yet its tail.
    pub held: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Speed {
    /// Picoseconds a byte, in fixed point.
    pub per_byte: u64,
    pub latency: Time,
}

impl Speed {
    /// How long `bytes` take, rounded down.
    #[inline]
    pub fn time_for(self, bytes: u32) -> Time {
        self.exactly(bytes, 0).0
    }

    #[inline]
    fn exactly(self, bytes: u32, fraction: u32) -> (Time, u32) {
        let exact = u128::from(self.per_byte) * u128::from(bytes) + u128::from(fraction);
        let picos = u64::try_from(exact >> FRACTION_BITS).unwrap_or(u64::MAX);
        (Time(picos), exact as u32 & ((1 << FRACTION_BITS) - 1))
    }
}

/// A packet that has been granted its last link.
#[derive(Clone, Copy)]
pub(crate) struct Delivery {
    pub tag: u32,
    /// When its tail reaches the NIC.
    pub time: Time,
}

/// What the engine's user has to act on.
pub(crate) enum Step {
    /// A NIC that was [called](Engine::call) can take a packet now.
    Ready(NicId),
    Delivered(Delivery),
}

/// Switches and links, moving the packets that its user injects.
pub(crate) struct Engine<'a> {
    pub wire: Wire<'a>,
    pub now: Time,
    pub tally: Tally,
    /// When the traced packet entered each channel.
    pub trail: Vec<(ChannelId, Time)>,
    pub(super) rules: Rules,
    pub(super) calendar: Calendar,
    pub(super) ports: Vec<Port>,
    pub(super) lanes: Vec<Lane>,
    pub(super) speeds: Vec<Speed>,
    pub(super) flits: Slab<Flit>,
    pub(super) requests: Slab<Request>,
    pub(super) credits: Slab<Credit>,
    pub(super) nics: Vec<Nic>,
    pub(super) worms: Worms,
    pub(super) hops: Hops,
    /// The flits that are on links.
    flying: usize,
    /// An event leads to at most one step.
    pub(super) step: Option<Step>,
}

impl<'a> Engine<'a> {
    /// An empty network for packets of at most `payload` bytes of data.
    pub fn new(wire: Wire<'a>, payload: u64) -> Result<Engine<'a>> {
        let (rules, fabric) = (Rules::new(&wire, payload)?, wire.fabric);
        let (mut speeds, mut known) = (Vec::new(), FxHashMap::default());
        let ports = (0..).zip(fabric.channels()).map(|(id, channel)| {
            let link = fabric.link(ChannelId(id));
            let per_byte = (1e12 / link.bandwidth.0 * f64::from(1 << FRACTION_BITS)) as u64;
            let speed = *known.entry((per_byte, link.latency)).or_insert_with(|| {
                speeds.push(Speed { per_byte, latency: link.latency });
                speeds.len() as u32 - 1
            });
            Port {
                free: Time::ZERO,
                input_free: Time::ZERO,
                wake: Time::NEVER,
                requests: List::EMPTY,
                credits: List::EMPTY,
                to: channel.to,
                speed,
                fraction: 0,
                starved: false,
            }
        });
        let ports: Vec<Port> = ports.collect();
        let lanes = ports.len() * usize::from(rules.vcs);
        Ok(Engine {
            wire,
            now: Time::ZERO,
            tally: Tally {
                carried: vec![0; if wire.count_bytes { ports.len() } else { 0 }],
                ..Tally::default()
            },
            trail: Vec::new(),
            calendar: Calendar::default(),
            ports,
            lanes: vec![Lane { used: 0, last: NONE, held: false }; lanes],
            speeds,
            flits: Slab::new(),
            requests: Slab::new(),
            credits: Slab::new(),
            nics: vec![Nic::IDLE; fabric.nics() as usize],
            worms: Worms::new(&rules, lanes, fabric.switches()),
            rules,
            hops: Hops::new(),
            flying: 0,
            step: None,
        })
    }

    /// Runs on to the next step, unless that lies after `until`.
    pub fn step(&mut self, until: Time) -> Option<Step> {
        while self.step.is_none() {
            let (now, event) = self.calendar.pop_until(until)?;
            self.now = now;
            self.tally.events += 1;
            match event {
                Event::Head(flit) => self.arrive(flit),
                Event::Wake(channel) if self.ports[channel.index()].wake == now => {
                    self.ports[channel.index()].wake = Time::NEVER;
                    if channel.index() < self.nics.len() {
                        self.feed(NicId(channel.0));
                    } else {
                        self.serve(channel);
                    }
                }
                Event::Wake(_) => {}
            }
        }
        self.step.take()
    }

    /// The flits in the network.
    pub fn flits(&self) -> usize {
        self.flits.len()
    }

    /// The flits that wait in switches.
    pub fn queued(&self) -> usize {
        self.flits.len() - self.flying
    }

    /// The most bytes in a flit.
    pub fn flit_bytes(&self) -> u64 {
        self.rules.flit.into()
    }

    #[inline]
    pub(super) fn lane(&self, channel: ChannelId, vc: u8) -> usize {
        channel.index() * usize::from(self.rules.vcs) + usize::from(vc)
    }

    #[inline]
    pub(super) fn speed(&self, channel: ChannelId) -> Speed {
        self.speeds[self.ports[channel.index()].speed as usize]
    }

    #[inline]
    pub(super) fn is_ejection(&self, channel: ChannelId) -> bool {
        channel.index().wrapping_sub(self.nics.len()) < self.nics.len()
    }

    /// Sees to it that a channel's sender looks for work no later than `time`.
    #[inline]
    pub(super) fn wake(&mut self, channel: ChannelId, time: Time) {
        let port = &mut self.ports[channel.index()];
        let time = time.max(port.free).max(self.now);
        if time < port.wake {
            port.wake = time;
            self.calendar.push_wake(time, channel);
        }
    }

    /// Puts a flit into its buffer, and sends it on if nothing stands in its way.
    #[inline]
    fn arrive(&mut self, id: u32) {
        self.flying -= 1;
        let Flit { channel, vc, .. } = self.flits[id as usize];
        let lane = self.lane(channel, vc);
        let ahead = std::mem::replace(&mut self.lanes[lane].last, id);
        if ahead != NONE {
            self.flits[ahead as usize].next = id;
        } else if self.route(id, true) {
            return;
        }
        if self.rules.central_flits > 0 {
            self.divert(lane, id);
        }
    }

    /// Starts a flit on a channel that is free and has room.
    #[inline]
    pub(super) fn launch(&mut self, id: u32, channel: ChannelId, vc: u8) {
        let (now, lane, speed) = (self.now, self.lane(channel, vc), self.speed(channel));
        let is_ejection = self.is_ejection(channel);
        let (flit, port) = (&mut self.flits[id as usize], &mut self.ports[channel.index()]);
        let (length, fraction) = speed.exactly(flit.bytes, if port.free == now { port.fraction } else { 0 });
        (port.free, port.fraction) = (now + length, fraction);
        self.lanes[lane].held = !flit.tail;
        if self.wire.count_bytes {
            self.tally.carried[channel.index()] += u64::from(flit.bytes);
        }
        if flit.traced {
            self.trail.push((channel, now));
        }
        if is_ejection {
            let Flit { tag, hops, tail, .. } = self.flits.remove(id as usize);
            if tail {
                self.tally.packet_hops += u64::from(hops);
                self.step = Some(Step::Delivered(Delivery { tag, time: port.free + speed.latency }));
            }
            return;
        }
        self.lanes[lane].used += u64::from(self.rules.space(flit.bytes));
        let head = now + speed.latency + self.wire.switch.latency;
        (flit.channel, flit.vc, flit.next) = (channel, vc, NONE);
        flit.whole = head + speed.time_for(flit.bytes);
        let stores = self.rules.switching == Switching::StoreAndForward;
        self.calendar.push_head(if stores { flit.whole } else { head }, id);
        self.flying += 1;
    }
}
