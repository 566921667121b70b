//! Turns a trace's request handles, which may be large, reused or live several times, into small numbers.

use std::collections::hash_map::Entry;
use std::hash::Hash;

use hopsim_sim::RequestId;
use hopsim_sim::program::{Op, Pattern};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::sequence::Queue;

/// The open requests of one rank, each with a `T` of the reader's own.
pub struct Requests<Handle, T = ()> {
    /// Oldest first.
    by_handle: FxHashMap<Handle, SmallVec<[RequestId; 4]>>,
    open: Vec<Option<T>>,
    free: Vec<RequestId>,
    /// How many of the open ones a wait for any request has completed. Only the replay knows which.
    unknown: usize,
}

impl<Handle, T> Default for Requests<Handle, T> {
    fn default() -> Self {
        Requests { by_handle: FxHashMap::default(), open: Vec::new(), free: Vec::new(), unknown: 0 }
    }
}

impl<Handle: Hash + Eq, T> Requests<Handle, T> {
    #[inline]
    pub fn post(&mut self, handle: Handle, data: T) -> RequestId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.open.push(None);
            RequestId(self.open.len() as u32 - 1)
        });
        self.open[id.index()] = Some(data);
        self.by_handle.entry(handle).or_default().push(id);
        id
    }

    /// The oldest request with this handle.
    pub fn oldest(&mut self, handle: &Handle) -> Option<(RequestId, &mut T)> {
        let id = self.by_handle.get(handle)?[0];
        Some((id, self.open[id.index()].as_mut()?))
    }

    /// Closes the oldest request with this handle.
    #[inline]
    pub fn take(&mut self, handle: Handle) -> Option<(RequestId, T)> {
        self.close(handle, |ids| ids.remove(0))
    }

    /// Closes the newest request with this handle.
    pub fn take_newest(&mut self, handle: Handle) -> Option<(RequestId, T)> {
        self.close(handle, |ids| ids.remove(ids.len() - 1))
    }

    #[inline]
    fn close(
        &mut self,
        handle: Handle,
        pick: impl FnOnce(&mut SmallVec<[RequestId; 4]>) -> RequestId,
    ) -> Option<(RequestId, T)> {
        let Entry::Occupied(mut ids) = self.by_handle.entry(handle) else { return None };
        let id = pick(ids.get_mut());
        if ids.get().is_empty() {
            ids.remove();
        }
        self.free.push(id);
        Some((id, self.open[id.index()].take()?))
    }

    /// Closes all requests.
    pub fn drain(&mut self) -> impl Iterator<Item = (RequestId, T)> {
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
        self.drain().for_each(|(id, _)| out.op(Op::Wait(id)));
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
