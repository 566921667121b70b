//! Turns a trace's request handles, which may be large, reused or live several times, into small numbers.

use std::collections::VecDeque;
use std::hash::Hash;

use hopsim_sim::RequestId;
use hopsim_sim::program::{Op, Pattern};
use rustc_hash::FxHashMap;

use super::sequence::Queue;

/// Up to this many requests are searched rather than hashed.
const SHORT_LIST: usize = 16;

/// The open requests of one rank, each with a `T` of the reader's own.
pub struct Requests<Handle, T = ()> {
    /// The newest, in order. They are hashed only when one is looked for among many.
    recent: Vec<(Handle, RequestId)>,
    /// The others: the oldest, which mostly is the only one, and those after it.
    by_handle: FxHashMap<Handle, (RequestId, VecDeque<RequestId>)>,
    open: Vec<Option<T>>,
    free: Vec<RequestId>,
    /// How many of the open ones a wait for any request has completed. Only the replay knows which.
    unknown: usize,
}

impl<Handle, T> Default for Requests<Handle, T> {
    fn default() -> Self {
        let (recent, by_handle, open, free) = Default::default();
        Requests { recent, by_handle, open, free, unknown: 0 }
    }
}

impl<Handle: Hash + Eq, T> Requests<Handle, T> {
    #[inline(always)]
    pub fn post(&mut self, handle: Handle, data: T) -> RequestId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.open.push(None);
            RequestId(self.open.len() as u32 - 1)
        });
        self.open[id.index()] = Some(data);
        self.recent.push((handle, id));
        id
    }

    #[inline]
    fn hash_if_long(&mut self) {
        if self.recent.len() > SHORT_LIST {
            for (handle, id) in self.recent.drain(..) {
                self.by_handle
                    .entry(handle)
                    .and_modify(|(_, later)| later.push_back(id))
                    .or_insert((id, VecDeque::new()));
            }
        }
    }

    /// The oldest request with this handle.
    pub fn oldest(&mut self, handle: &Handle) -> Option<(RequestId, &mut T)> {
        self.hash_if_long();
        let id = match self.by_handle.get(handle) {
            Some((oldest, _)) => *oldest,
            None => self.recent.iter().find(|(other, _)| other == handle)?.1,
        };
        Some((id, self.open[id.index()].as_mut()?))
    }

    /// Closes the oldest request with this handle.
    #[inline]
    pub fn take(&mut self, handle: Handle) -> Option<(RequestId, T)> {
        self.hash_if_long();
        let id =
            match self.unhash(&handle, |oldest, later| Some(std::mem::replace(oldest, later.pop_front()?))) {
                Some(id) => id,
                None => self.recent.remove(self.recent.iter().position(|(other, _)| *other == handle)?).1,
            };
        self.close(id)
    }

    /// Closes the newest request with this handle.
    pub fn take_newest(&mut self, handle: Handle) -> Option<(RequestId, T)> {
        let id = match self.recent.iter().rposition(|(other, _)| *other == handle) {
            Some(newest) => self.recent.remove(newest).1,
            None => self.unhash(&handle, |_, later| later.pop_back())?,
        };
        self.close(id)
    }

    /// Takes what `pick` takes of a handle's requests, or else the only one.
    #[inline]
    fn unhash(
        &mut self,
        handle: &Handle,
        pick: impl FnOnce(&mut RequestId, &mut VecDeque<RequestId>) -> Option<RequestId>,
    ) -> Option<RequestId> {
        let (oldest, later) = self.by_handle.get_mut(handle)?;
        pick(oldest, later).or_else(|| Some(self.by_handle.remove(handle)?.0))
    }

    #[inline]
    fn close(&mut self, id: RequestId) -> Option<(RequestId, T)> {
        self.free.push(id);
        Some((id, self.open[id.index()].take()?))
    }

    /// Closes all requests.
    pub fn drain(&mut self) -> impl Iterator<Item = (RequestId, T)> {
        self.recent.clear();
        self.by_handle.clear();
        self.free.clear();
        self.unknown = 0;
        self.open.drain(..).zip(0..).filter_map(|(data, id)| Some((RequestId(id), data?)))
    }

    /// A sendrecv, either half of which may be missing.
    pub fn exchange(&self, receive: Option<Pattern>, send: Option<Op>, out: &mut Queue) {
        let id = self.free.last().copied().unwrap_or(RequestId(self.open.len() as u32));
        if let Some(pattern) = receive {
            out.op(Op::Recv { pattern, request: Some(id) });
        }
        send.into_iter().chain(receive.map(|_| Op::Wait(id))).for_each(|op| out.op(op));
    }

    pub fn wait_all(&mut self, out: &mut Queue) {
        let (count, has_gaps) = (self.open.len() as u32, !self.free.is_empty());
        let open = self.drain();
        if has_gaps { open.for_each(|(id, _)| out.op(Op::Wait(id))) } else { out.waits(count) }
    }

    /// Waits for whichever request completes first. Its handle stays open until all are known to
    /// be complete; the replay then drops the second wait for it.
    pub fn wait_any(&mut self, out: &mut Queue) {
        self.unknown += 1;
        if self.unknown < self.open.len() - self.free.len() {
            out.op(Op::WaitAny(Box::default()));
        } else {
            self.wait_all(out);
        }
    }
}
