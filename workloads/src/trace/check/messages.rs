//! Whether each message has a receive that is large enough, and each receive a message.
//!
//! Which message a wildcard takes depends on the machine, so only faults of every order are found here.

use std::collections::BTreeMap;

use hopsim_sim::program::{ANY_SIZE, Op, Pattern};
use hopsim_sim::random::mix;
use hopsim_sim::{CommId, Rank, Result};
use rustc_hash::FxHashMap;

use super::{Fault, FaultKind, Position, Repairs, reread};
use crate::trace::Options;

/// The most ranks whose messages are kept and compared one by one.
const EXAMINED: usize = 16;

/// The messages to a rank, less its receives.
#[derive(Clone, Copy, Default)]
struct Inbox {
    count: i64,
    bytes: i64,
    /// Of their senders, tags and communicators.
    checksum: u32,
    /// Receives that were cancelled or freed, and so need no message.
    optional: u32,
    has_wildcards: bool,
    has_any_size: bool,
}

/// What a rank's request is, by its number: the receive that it stands for, until that is withdrawn.
struct Receives<T>(Vec<Option<T>>);

impl<T: Clone> Receives<T> {
    /// Follows an operation, which is `receive` if it is one. Returns the receive that it cancels or frees.
    #[inline(always)]
    fn follow(&mut self, op: &Op, receive: T) -> Option<T> {
        match *op {
            Op::Recv { request: Some(id), .. } => {
                if self.0.len() <= id.index() {
                    self.0.resize(id.index() + 1, None);
                }
                self.0[id.index()] = Some(receive);
            }
            Op::Send { request: Some(id), .. }
            | Op::Collective { request: Some(id), .. }
            | Op::Background { request: id, .. } => drop(self.0.get_mut(id.index())?.take()),
            Op::Cancel(id) | Op::Free(id) => return self.0.get_mut(id.index())?.take(),
            _ => {}
        }
        None
    }
}

pub struct Sums {
    inboxes: Vec<Inbox>,
    receives: Receives<()>,
}

#[inline]
fn checksum(from: Rank, tag: u32, comm: CommId) -> u32 {
    mix(u64::from(from.0) << 32 | u64::from(tag), comm.0.into()) as u32
}

impl Sums {
    pub fn new(ranks: u32) -> Sums {
        Sums { inboxes: vec![Inbox::default(); ranks as usize], receives: Receives(Vec::new()) }
    }

    #[inline(always)]
    pub fn add(&mut self, rank: Rank, op: &Op) {
        match *op {
            Op::Send { to, tag, comm, bytes, .. } => {
                let inbox = &mut self.inboxes[to.index()];
                (inbox.count, inbox.bytes) = (inbox.count + 1, inbox.bytes.wrapping_add_unsigned(bytes));
                inbox.checksum = inbox.checksum.wrapping_add(checksum(rank, tag, comm));
            }
            Op::Recv { pattern: Pattern { from, tag, comm }, capacity, .. } => {
                let inbox = &mut self.inboxes[rank.index()];
                (inbox.count, inbox.bytes) = (inbox.count - 1, inbox.bytes.wrapping_sub_unsigned(capacity));
                inbox.has_any_size |= capacity == ANY_SIZE;
                match from.zip(tag) {
                    Some((from, tag)) => {
                        inbox.checksum = inbox.checksum.wrapping_sub(checksum(from, tag, comm))
                    }
                    None => inbox.has_wildcards = true,
                }
            }
            _ => {}
        }
        if self.receives.follow(op, ()).is_some() {
            let inbox = &mut self.inboxes[rank.index()];
            inbox.optional = inbox.optional.saturating_add(1);
        }
    }

    pub fn unmatched(&self) -> (u64, u64) {
        let sum =
            |surplus: fn(&Inbox) -> i64| self.inboxes.iter().map(|inbox| surplus(inbox).max(0) as u64).sum();
        (sum(|inbox| inbox.count), sum(|inbox| -inbox.count - i64::from(inbox.optional)))
    }

    /// `failure` is the rank at which a replay failed, and whether that was over a call and not a deadlock.
    pub fn fault(&self, options: &Options, failure: Option<(Rank, bool)>) -> Result<Option<Fault>> {
        let ranks_where = |test: fn(&Inbox) -> bool| {
            (0..).map(Rank).zip(&self.inboxes).filter(move |(_, inbox)| test(inbox)).map(|(rank, _)| rank)
        };
        let overflows = |inbox: &Inbox| !inbox.has_any_size && inbox.bytes > 0;
        let suspects = ranks_where(|inbox| inbox.count > 0)
            .chain(ranks_where(|inbox| inbox.checksum != 0 && !inbox.has_wildcards && inbox.optional == 0))
            .chain(ranks_where(|inbox| -inbox.count > inbox.optional.into()))
            .chain(ranks_where(overflows))
            // Legal wildcards and cancels upset the checksum too, so it counts only after a failure.
            .chain(ranks_where(|inbox| inbox.checksum != 0).filter(|_| failure.is_some()));
        let suspects = failure.map(|(rank, _)| rank).into_iter().chain(suspects).take(EXAMINED);
        let mut ranks: BTreeMap<_, _> = suspects.map(|rank| (rank, Channels::default())).collect();
        if ranks.is_empty() {
            return Ok(None);
        }
        collect(options, &mut ranks)?;
        for (&rank, channels) in &ranks {
            if let Some(fault) = channels.unreceived(rank, options)? {
                return Ok(Some(fault));
            }
        }
        for (&rank, channels) in &ranks {
            if (failure == Some((rank, true)) || overflows(&self.inboxes[rank.index()]))
                && let Some(fault) = channels.truncated(options)?
            {
                return Ok(Some(fault));
            }
        }
        ranks.values().find_map(|channels| channels.unsent(options).transpose()).transpose()
    }
}

/// A [`Pattern`] that can be sorted: the communicator, the sender and the tag.
type Key = (CommId, Option<Rank>, Option<u32>);

/// The patterns that accept all that `key` does.
fn wider((comm, from, tag): Key) -> Vec<Key> {
    let mut keys = vec![(comm, from, tag), (comm, None, tag), (comm, from, None), (comm, None, None)];
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// A send with its size, or a receive with its capacity.
#[derive(Clone, Copy)]
struct End {
    at: Position,
    bytes: u64,
    fate: Fate,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Waited,
    /// It needs no message, but takes one if it can.
    Freed,
    /// Whether it takes one depends on the machine.
    Cancelled,
}

/// The messages to one rank and its receives, in the order of their calls.
#[derive(Default)]
struct Channels {
    sends: BTreeMap<Key, Vec<End>>,
    receives: BTreeMap<Key, Vec<End>>,
    /// The last probe with each pattern, and how many receives with that pattern come before it.
    probes: BTreeMap<Key, (Position, usize)>,
}

fn collect(options: &Options, ranks: &mut BTreeMap<Rank, Channels>) -> Result<()> {
    let mut open = Receives(Vec::new());
    reread(options, &Repairs::default(), |at, op, _| {
        let mut receive = None;
        match op {
            Op::Send { to, tag, comm, bytes, .. } => {
                if let Some(channels) = ranks.get_mut(&to) {
                    let list = channels.sends.entry((comm, Some(at.rank), Some(tag))).or_default();
                    list.push(End { at, bytes, fate: Fate::Waited });
                }
            }
            Op::Recv { pattern: Pattern { from, tag, comm }, capacity: bytes, .. } => {
                if let Some(channels) = ranks.get_mut(&at.rank) {
                    let list = channels.receives.entry((comm, from, tag)).or_default();
                    receive = Some(((comm, from, tag), list.len()));
                    list.push(End { at, bytes, fate: Fate::Waited });
                }
            }
            Op::Probe(Pattern { from, tag, comm }) => {
                if let Some(Channels { receives, probes, .. }) = ranks.get_mut(&at.rank) {
                    let key = (comm, from, tag);
                    probes.insert(key, (at, receives.get(&key).map_or(0, Vec::len)));
                }
            }
            _ => {}
        }
        if let Some((key, index)) = open.follow(&op, receive).flatten()
            && let Some(list) = ranks.get_mut(&at.rank).and_then(|channels| channels.receives.get_mut(&key))
        {
            list[index].fate = if let Op::Free(_) = op { Fate::Freed } else { Fate::Cancelled };
        }
    })
}

/// How many of the calls lie within each pattern.
fn count(calls: &BTreeMap<Key, Vec<End>>, counted: impl Fn(&End) -> bool) -> FxHashMap<Key, usize> {
    let mut counts = FxHashMap::default();
    for (&key, list) in calls {
        let count = list.iter().filter(|end| counted(end)).count();
        wider(key).into_iter().for_each(|wide| *counts.entry(wide).or_default() += count);
    }
    counts
}

impl Channels {
    fn takers(&self, message: Key) -> impl Iterator<Item = &Vec<End>> {
        wider(message).into_iter().filter_map(|key| self.receives.get(&key))
    }

    /// More messages than receives that could take them: with one sender and tag, or on one communicator.
    fn unreceived(&self, rank: Rank, options: &Options) -> Result<Option<Fault>> {
        let (sent, posted) = (count(&self.sends, |_| true), count(&self.receives, |_| true));
        let last = |(&key, list): (&Key, &Vec<End>)| Some((key, *list.last()?));
        let certain =
            self.sends.iter().find(|(key, list)| list.len() > self.takers(**key).map(Vec::len).sum());
        // Of those that compete for too few wildcards, any may be the one that is left.
        let competing = self.sends.iter().rfind(|(key, list)| {
            let all = (key.0, None, None);
            sent[&all] > posted.get(&all).copied().unwrap_or(0)
                && list.len() > self.receives.get(key).map_or(0, Vec::len)
        });
        let Some(((_, _, tag), send)) = certain.or(competing).and_then(last) else { return Ok(None) };
        let text = format!(
            "{} sends {} bytes with tag {} to rank {rank}, and they are never received; every message needs a receive",
            send.at.describe(options)?,
            send.bytes,
            tag.unwrap_or_default()
        );
        Ok(Some(Fault { text, kind: FaultKind::Leftover }))
    }

    /// A receive or probe for which earlier receives leave no message, or more receives within a pattern than
    /// messages that it accepts.
    fn unsent(&self, options: &Options) -> Result<Option<Fault>> {
        let is_waited = |end: &End| end.fate == Fate::Waited;
        let (sent, waited) = (count(&self.sends, |_| true), count(&self.receives, is_waited));
        let receives = self.receives.iter().filter_map(|(&key, list)| {
            let last = list.iter().rposition(is_waited)?;
            Some((key, list[last].at, last, "a receive"))
        });
        let probes = self.probes.iter().map(|(&key, &(at, earlier))| (key, at, earlier, "a probe"));
        let is_starved = |&(key, _, earlier, _): &(Key, Position, usize, &str)| {
            let earlier = self.receives.get(&key).map_or(&[][..], |list| &list[..earlier]);
            let needed = 1 + earlier.iter().filter(|end| end.fate != Fate::Cancelled).count();
            needed.max(waited.get(&key).copied().unwrap_or(0)) > sent.get(&key).copied().unwrap_or(0)
        };
        let Some((key, at, _, call)) = receives.rev().chain(probes).find(is_starved) else { return Ok(None) };
        let (rank, pattern) = (at.describe(options)?, Pattern { comm: key.0, from: key.1, tag: key.2 });
        let text = format!("{rank} waits in {call} {pattern} for a message that is never sent");
        Ok(Some(Fault { text, kind: FaultKind::NoSend }))
    }

    /// A message that is larger than its receive or, where wildcards or cancels leave that open, than any.
    fn truncated(&self, options: &Options) -> Result<Option<Fault>> {
        let largest = |list: &Vec<End>| list.iter().copied().max_by_key(|end| end.bytes);
        let rooms: BTreeMap<_, _> =
            self.receives.iter().filter_map(|(&key, list)| Some((key, largest(list)?))).collect();
        let is_too_large = |(send, receive): &(End, End)| send.bytes > receive.bytes;
        let pair = self.sends.iter().find_map(|(&key, sends)| match self.receives.get(&key) {
            Some(exact)
                if self.takers(key).count() == 1 && exact.iter().all(|end| end.fate != Fate::Cancelled) =>
            {
                sends.iter().copied().zip(exact.iter().copied()).find(is_too_large)
            }
            _ => {
                let room = wider(key).into_iter().filter_map(|key| rooms.get(&key).copied());
                largest(sends).zip(room.max_by_key(|end| end.bytes)).filter(is_too_large)
            }
        });
        let Some((send, receive)) = pair else { return Ok(None) };
        let text = format!(
            "{} sends {} bytes to {}, which receives only {}, so the message would be truncated; make the receive \
             large enough",
            send.at.describe(options)?,
            send.bytes,
            receive.at.describe(options)?,
            receive.bytes
        );
        Ok(Some(Fault { text, kind: FaultKind::Disagreement }))
    }
}
