//! Point-to-point actions and waits. A request is named by its source, destination and tag.

use hopsim_sim::program::{Op, Pattern, SendMode};
use hopsim_sim::{CommId, Rank, RequestId, Result};
use rustc_hash::FxHashMap;

use super::{Arguments, SimGrid, dialect};
use crate::trace::Dialect;
use crate::trace::reader::{Call, Remark, checked_rank, checked_tag};
use crate::trace::requests::Requests;
use crate::trace::sequence::{Queue, Ticket};

/// SimGrid's `MPI_PROC_NULL` and `MPI_ANY_TAG`.
const NO_PEER: i64 = -666;
const ANY_TAG: i64 = -444;

/// Source, destination and tag.
type Key = (u32, u32, u32);

const ANY: u32 = u32::MAX;
/// The old syntax names no request, and its waits take the newest.
const UNNAMED: Key = (ANY, ANY, 0);
/// Nonblocking collectives are waited for with a negative tag, oldest first.
const COLLECTIVE: Key = (ANY, ANY, 1);

/// The open requests of a rank.
///
/// The trace does not say whether a `test` succeeded. It failed if the request is tested or waited
/// for again, and succeeded if its name is reused or the rank ends first.
#[derive(Default)]
pub struct Pending {
    requests: Requests<Key>,
    tests: FxHashMap<Key, Ticket>,
}

impl Pending {
    #[inline]
    fn post(&mut self, key: Key, out: &mut Queue) -> RequestId {
        if !self.tests.is_empty() {
            self.test_succeeded(key, out);
        }
        self.requests.post(key, ())
    }

    pub fn post_collective(&mut self, out: &mut Queue) -> RequestId {
        self.post(COLLECTIVE, out)
    }

    fn take(&mut self, key: Key) -> Option<RequestId> {
        if key == UNNAMED { self.requests.take_newest(key) } else { self.requests.take(key) }
            .map(|(id, ())| id)
    }

    fn test_succeeded(&mut self, key: Key, out: &mut Queue) {
        if let Some(ticket) = self.tests.remove(&key) {
            out.fill(ticket, self.take(key).map(|id| Call::Op(Op::Wait(id))));
        }
    }

    fn tests_failed(&mut self, out: &mut Queue) {
        self.tests.drain().for_each(|(_, ticket)| out.fill(ticket, Some(Call::Op(Op::Poll))));
    }

    pub fn finish(&mut self, out: &mut Queue) {
        for key in self.tests.keys().copied().collect::<Vec<_>>() {
            self.test_succeeded(key, out);
        }
        self.requests.wait_all(out);
    }

    /// A `wait` or a `test`.
    fn complete(&mut self, blocks: bool, arguments: &Arguments, out: &mut Queue) -> Result<()> {
        let (mut key, mut has_peer) = (UNNAMED, true);
        if arguments.len() > 0 {
            arguments.expect(3, 3, "SOURCE DESTINATION TAG")?;
            let [from, to, tag] = [0, 1, 2].map(|index| arguments.integer(index));
            let (from, to, tag) = (from?, to?, tag?);
            has_peer = from >= 0 && to >= 0;
            key = COLLECTIVE;
            if tag >= 0 || tag == ANY_TAG {
                // The wait for a wildcard receive may name what it matched.
                let [from, to, tag] = [from, to, tag].map(|value| u32::try_from(value).unwrap_or(ANY));
                let keys = [(from, to, tag), (ANY, to, tag), (from, to, ANY), (ANY, to, ANY)];
                key = keys.into_iter().find(|key| self.requests.oldest(key).is_some()).unwrap_or(keys[0]);
            }
        }
        if let Some(ticket) = self.tests.remove(&key) {
            out.fill(ticket, Some(Call::Op(Op::Poll)));
        }
        if !blocks && self.requests.oldest(&key).is_some() {
            self.tests.insert(key, out.hold());
        } else if let Some(id) = self.take(key) {
            out.op(Op::Wait(id));
        } else if blocks && has_peer {
            out.remark(Remark::Doubt, "a wait on a request that the trace does not hold was ignored");
        }
        Ok(())
    }
}

impl SimGrid {
    /// Reads a message or a wait; false if `action` is something else.
    #[inline]
    pub(super) fn message(
        &mut self,
        rank: Rank,
        action: &[u8],
        arguments: &Arguments,
        pending: &mut Pending,
        out: &mut Queue,
    ) -> Result<bool> {
        let mode = match action {
            b"send" | b"isend" | b"rsend" | b"irsend" => Some(SendMode::Standard),
            b"ssend" | b"issend" => Some(SendMode::Synchronous),
            b"bsend" | b"ibsend" => Some(SendMode::Buffered),
            b"recv" | b"irecv" => None,
            _ => {
                match action {
                    b"wait" | b"test" => pending.complete(action == b"wait", arguments, out)?,
                    b"waitall" => {
                        pending.tests_failed(out);
                        pending.requests.wait_all(out);
                    }
                    b"waitany" => {
                        pending.tests_failed(out);
                        pending.requests.wait_any(out);
                    }
                    b"sendrecv" => self.send_and_receive(arguments, pending, out)?,
                    _ => return Ok(false),
                }
                return Ok(true);
            }
        };
        let dialect = match (self.dialect, arguments.len()) {
            (Some(dialect), _) => dialect,
            (None, 2) => *self.dialect.insert(Dialect::Untagged),
            (None, 3) => *self.dialect.insert(dialect::detect(&self.texts)?),
            (None, _) => *self.dialect.insert(Dialect::Tagged),
        };
        let tagged = dialect == Dialect::Tagged;
        let count = 1 + usize::from(tagged);
        arguments.expect(
            count + 1,
            count + 2,
            if tagged { "PEER TAG COUNT [TYPE]" } else { "PEER COUNT [TYPE]" },
        )?;
        let peer = arguments.integer(0)?;
        let tag = if tagged { arguments.integer(1)? } else { 0 };
        let mut request = |key, out: &mut Queue| {
            (action[0] == b'i').then(|| pending.post(if tagged { key } else { UNNAMED }, out))
        };
        match mode {
            Some(mode) => {
                let Some(to) = self.destination(peer)? else { return Ok(true) };
                let (tag, bytes) =
                    (checked_tag(tag)?, arguments.bytes(count, arguments.type_size(count + 1, out)?)?);
                let request = request((rank.0, to.0, tag), out);
                out.op(Op::Send { to, tag, comm: CommId::WORLD, bytes, mode, request });
            }
            None => {
                arguments.integer(count)?;
                let Some(pattern) = self.pattern(peer, tag, out)? else { return Ok(true) };
                let request = request(
                    (pattern.from.map_or(ANY, |from| from.0), rank.0, pattern.tag.unwrap_or(ANY)),
                    out,
                );
                out.op(Op::Recv { pattern, request });
            }
        }
        Ok(true)
    }

    /// `None` for the null process, which SimGrid writes as -333 (undefined) or -666.
    #[inline(always)]
    fn destination(&self, peer: i64) -> Result<Option<Rank>> {
        if matches!(peer, NO_PEER | -333) {
            Ok(None)
        } else {
            checked_rank(peer, self.comms.ranks()).map(Some)
        }
    }

    #[inline(always)]
    fn pattern(&self, peer: i64, tag: i64, out: &mut Queue) -> Result<Option<Pattern>> {
        let from = match peer {
            NO_PEER => return Ok(None),
            -1 | -555 => None,
            -333 => {
                out.remark(Remark::Doubt, "a receive from -333 was read as one from any rank, not from none");
                None
            }
            _ => Some(checked_rank(peer, self.comms.ranks())?),
        };
        let tag = if matches!(tag, ANY_TAG | -1) { None } else { Some(checked_tag(tag)?) };
        Ok(Some(Pattern { from, tag, comm: CommId::WORLD }))
    }

    /// `sendRecv` has no tags, so it uses tag 0 as SimGrid does.
    fn send_and_receive(&self, arguments: &Arguments, pending: &mut Pending, out: &mut Queue) -> Result<()> {
        arguments.expect(4, 6, "COUNT DESTINATION COUNT SOURCE [TYPE TYPE]")?;
        let bytes = arguments.bytes(0, arguments.type_size(4, out)?)?;
        let to = self.destination(arguments.integer(1)?)?;
        let source = arguments.integer(3)?;
        // Undefined peers of a sendRecv are the open ends of a shift far more often than wildcards.
        let pattern = self.pattern(if source == -333 { NO_PEER } else { source }, 0, out)?;
        let send = to.map(|to| Op::send(to, 0, bytes, None));
        pending.requests.exchange(pattern, send, out);
        Ok(())
    }
}
