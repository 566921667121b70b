//! Arbitration among the flits that wait in a switch.
//!
//! The first flit of each buffer requests every output that its routing offers. An output grants
//! the oldest request that has room downstream and whose input is idle. A buffer requests again only
//! after a grant, and then joins the back of the list, so the buffers take turns. An output that
//! finds a request's input busy for the second time claims that input and waits for it, since otherwise
//! the two might never be idle together. An input has one claim at a time, which it serves first. So no
//! output waits for longer than one flit takes, however many virtual channels request outputs.

use super::crossbar::{earliest_start, input_free_at};
use super::flit::{OutputCandidate, Vc};
use super::flow_control::{FlowControl, InputPort};
use super::ports::{OutputPort, Port};
use super::virtual_channels::{FlitKey, VirtualChannels};
use crate::network::NetworkConfig;
use crate::slots::{Lists, slot_keys};
use crate::{ChannelId, Time};

slot_keys! {
    pub struct RequestKey;
}

#[derive(Clone, Copy)]
struct Request {
    candidate: OutputCandidate,
    /// `NONE` once the flit has been granted another output.
    flit: FlitKey,
    /// The next in the ring of one flit's requests, or `NONE` if this is its only one.
    sibling: RequestKey,
    standing: Standing,
}

/// How a request has fared with its input.
#[derive(Clone, Copy, PartialEq)]
enum Standing {
    New,
    /// It has been passed over because its input was busy.
    PassedOver,
    /// Its output has claimed that input.
    Claiming,
}

impl Request {
    /// Notes that its input is busy, and returns whether its output waits for that input.
    #[inline(always)]
    fn waits_for(&mut self, input: &mut InputPort) -> bool {
        self.standing = match self.standing {
            Standing::New => Standing::PassedOver,
            Standing::PassedOver if input.is_claimed => Standing::PassedOver,
            _ => Standing::Claiming,
        };
        input.is_claimed |= self.standing == Standing::Claiming;
        self.standing == Standing::Claiming
    }
}

/// What an output does next.
pub enum Decision {
    /// It sends this flit on this virtual channel.
    Grant(FlitKey, OutputCandidate, Vc),
    /// It looks again at `retry`, and also when a credit arrives if a request `lacks_room`.
    Wait { retry: Time, lacks_room: bool },
}

pub struct Arbiter {
    requests: Lists<Request, RequestKey>,
    /// By channel: the requests for it that are not cancelled. Empty unless packets have a choice of routes.
    open: Vec<u32>,
}

impl Arbiter {
    pub fn new(config: &NetworkConfig) -> Arbiter {
        let counted = if config.routing.info().spreads_packets { config.fabric.channels().len() } else { 0 };
        Arbiter { requests: Lists::default(), open: vec![0; counted] }
    }

    /// The number of flits that request a channel, if packets have a choice of routes.
    #[inline]
    pub fn open_requests(&self, channel: ChannelId) -> u32 {
        self.open.get(channel.index()).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn count(&mut self, channel: ChannelId, change: i32) {
        self.open
            .get_mut(channel.index())
            .into_iter()
            .for_each(|open| *open = open.wrapping_add_signed(change));
    }

    /// Requests an output for a flit.
    #[inline(always)]
    pub fn request(
        &mut self,
        flit: FlitKey,
        candidate: OutputCandidate,
        output: &mut OutputPort,
    ) -> RequestKey {
        let request = Request { candidate, flit, sibling: RequestKey::NONE, standing: Standing::New };
        self.count(candidate.channel, 1);
        self.requests.push(&mut output.requests, request)
    }

    /// Makes `other` an alternative to a flit's `first` request: granting any of them cancels the rest.
    pub fn add_alternative(&mut self, first: RequestKey, other: RequestKey) {
        let next = std::mem::replace(&mut self.requests[first].sibling, other);
        self.requests[other].sibling = if next == RequestKey::NONE { first } else { next };
    }

    /// The flits that request an output, oldest first.
    pub fn requests(&self, output: &OutputPort) -> impl Iterator<Item = (FlitKey, &OutputCandidate)> {
        let open = self.requests.iter(output.requests).filter(|request| request.flit != FlitKey::NONE);
        open.map(|request| (request.flit, &request.candidate))
    }

    /// Grants a free output to the oldest request that can use it now.
    #[inline(always)]
    pub fn arbitrate(
        &mut self,
        now: Time,
        channel: ChannelId,
        ports: &mut [Port],
        vcs: &mut VirtualChannels,
        flow_control: &mut FlowControl,
    ) -> Decision {
        flow_control.collect(now, channel, ports, vcs);
        let (mut retry, mut lacks_room) = (Time::NEVER, false);
        let last = self.requests.last(ports[channel.index()].output.requests).unwrap_or_default();
        let (mut before, mut key) = (last, RequestKey::NONE);
        while key != last {
            key = self.requests.after(before);
            let Request { flit, ref candidate, standing, .. } = self.requests[key];
            if flit == FlitKey::NONE {
                self.requests.remove_after(&mut ports[channel.index()].output.requests, before);
                continue;
            }
            if let Some(vc) = vcs.with_room(candidate) {
                let input = &ports[vcs[flit].flit.channel.index()].input;
                // The output that has claimed the input gets the first turn at it.
                let yields =
                    input.is_claimed && standing != Standing::Claiming && !vcs[flit].in_central_queue;
                let input_free = input_free_at(&vcs[flit], ports) + Time(yields.into());
                let mut allowed =
                    earliest_start(&vcs[flit].flit, vcs[flit].complete, &ports[channel.index()]);
                if candidate.escape {
                    allowed = allowed.max(self.escape_opens_at(now, key, ports, vcs, flow_control));
                }
                if allowed.max(input_free) <= now {
                    return self.grant(before, key, vc, &mut ports[channel.index()].output);
                }
                retry = retry.min(allowed.max(input_free));
                let input = &mut ports[vcs[flit].flit.channel.index()].input;
                if allowed <= now && self.requests[key].waits_for(input) {
                    break;
                }
            } else {
                lacks_room = true;
            }
            before = key;
        }
        Decision::Wait { retry, lacks_room }
    }

    /// When a request for an escape may be granted: now, if none of its alternatives has room.
    /// Otherwise it gives the time at which to check again.
    #[inline(never)]
    fn escape_opens_at(
        &self,
        now: Time,
        escape: RequestKey,
        ports: &mut [Port],
        vcs: &mut VirtualChannels,
        flow_control: &mut FlowControl,
    ) -> Time {
        let mut key = self.requests[escape].sibling;
        while key != escape {
            let Request { candidate, sibling, .. } = self.requests[key];
            flow_control.collect(now, candidate.channel, ports, vcs);
            if !candidate.escape && vcs.with_room(&candidate).is_some() {
                // By its next wake, that output has granted the flit or will look at it again.
                let wake = ports[candidate.channel.index()].output.wakes_at();
                return if wake == Time::NEVER { now } else { wake.max(now + Time(1)) };
            }
            key = sibling;
        }
        now
    }

    /// Removes the request `key`, which follows `before`, and cancels its alternatives.
    #[inline(always)]
    fn grant(&mut self, before: RequestKey, key: RequestKey, vc: Vc, output: &mut OutputPort) -> Decision {
        let Request { candidate, flit, mut sibling, .. } =
            self.requests.remove_after(&mut output.requests, before);
        self.count(candidate.channel, -1);
        while sibling != RequestKey::NONE && sibling != key {
            self.count(self.requests[sibling].candidate.channel, -1);

            let cancelled = &mut self.requests[sibling];
            (cancelled.flit, sibling) = (FlitKey::NONE, cancelled.sibling);
        }
        Decision::Grant(flit, candidate, vc)
    }
}
