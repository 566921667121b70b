//! Maps a trace's request handles to the engine's small request numbers. A handle may be large, may be
//! reused, and may stand for several open requests at once.

use std::collections::VecDeque;
use std::hash::Hash;

use hopsim_sim::RequestId;
use hopsim_sim::program::Op;
use rustc_hash::FxHashMap;
use slab::Slab;

use super::stream::Queue;

/// Up to this many requests are found by a linear search, and not by hashing.
const SHORT_LIST: usize = 16;

/// The open requests of one rank, each with a `T` of the reader's own.
pub struct Requests<Handle, T = ()> {
    /// The newest requests, oldest first. They move to `by_handle` when a lookup finds the list too long.
    recent: Vec<(Handle, RequestId)>,
    /// The other requests. For each handle: its oldest request, which is mostly the only one, and the later
    /// ones.
    by_handle: FxHashMap<Handle, (RequestId, VecDeque<RequestId>)>,
    open: Slab<T>,
}

impl<Handle, T> Default for Requests<Handle, T> {
    fn default() -> Self {
        Requests { recent: Vec::new(), by_handle: FxHashMap::default(), open: Slab::new() }
    }
}

impl<Handle: Hash + Eq, T> Requests<Handle, T> {
    /// Opens a request, and returns its number.
    #[inline(always)]
    pub fn post(&mut self, handle: Handle, data: T) -> RequestId {
        let id = self.post_without_handle(data);
        self.recent.push((handle, id));
        id
    }

    #[inline(always)]
    pub fn post_without_handle(&mut self, data: T) -> RequestId {
        RequestId(self.open.insert(data) as u32)
    }

    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn get(&self, id: RequestId) -> Option<&T> {
        self.open.get(id.index())
    }

    /// In the order of their numbers.
    pub fn iter(&self) -> impl Iterator<Item = (RequestId, &T)> {
        self.open.iter().map(|(id, data)| (RequestId(id as u32), data))
    }

    #[inline]
    fn hash_if_long(&mut self) {
        if self.recent.len() > SHORT_LIST {
            for (handle, id) in self.recent.drain(..) {
                let entry = self.by_handle.entry(handle);
                entry.and_modify(|(_, later)| later.push_back(id)).or_insert((id, VecDeque::new()));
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
        Some((id, self.open.get_mut(id.index())?))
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

    /// Closes an open request by its number.
    pub fn remove(&mut self, id: RequestId, handle: Option<Handle>) {
        self.hash_if_long();
        match self.recent.iter().position(|(_, other)| *other == id) {
            Some(position) => drop(self.recent.remove(position)),
            None => drop(handle.and_then(|handle| {
                self.unhash(&handle, |oldest, later| match *oldest == id {
                    true => Some(std::mem::replace(oldest, later.pop_front()?)),
                    false => later.remove(later.iter().position(|other| *other == id)?),
                })
            })),
        }
        self.close(id);
    }

    /// Removes one of a handle's requests from `by_handle`: the one that `pick` takes out, or if it takes
    /// none, the handle's only one.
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
        Some((id, self.open.try_remove(id.index())?))
    }

    /// Closes all requests, so that numbers start from 0 again.
    pub fn clear(&mut self) {
        self.recent.clear();
        self.by_handle.clear();
        self.open.clear();
    }

    /// Queues a sendrecv as a nonblocking receive, a send and a wait. Either half may be missing.
    pub fn exchange(&self, receive: Option<Op>, send: Option<Op>, out: &mut Queue) {
        let id = RequestId(self.open.vacant_key() as u32);
        let wait = receive.is_some().then_some(Op::Wait(id));
        let receive = receive.map(|receive| nonblocking(receive, id));
        receive.into_iter().chain(send).chain(wait).for_each(|op| out.op(op));
    }
}

/// Makes a send, receive or collective nonblocking, with this request.
#[inline]
pub fn nonblocking(mut op: Op, id: RequestId) -> Op {
    if let Op::Send { request, .. } | Op::Recv { request, .. } | Op::Collective { request, .. } = &mut op {
        *request = Some(id);
    }
    op
}
