//! Requests. The line that started one is amended when its completion tells what it matched, or that it
//! was cancelled, so that a reader never has to look ahead.

use std::collections::{BTreeMap, VecDeque};

use crate::call::Call;
use crate::log::Log;
use crate::messages::Message;
use crate::mpi::{Mpi, load};

struct Request {
    /// The number by which the trace calls it.
    name: u64,
    /// The offset in the file of the statement that started it.
    offset: u64,
    /// Its receive, if that has wildcards which the completion will resolve.
    wildcard: Option<Message>,
    cancelled: bool,
}

#[derive(Default)]
pub struct Requests {
    /// The open requests of each handle, oldest first. There can be several, since libraries give the same
    /// handle to all sends that finished at once. Handles are reused, so an empty queue is kept.
    open: BTreeMap<usize, VecDeque<Request>>,
    /// The messages of persistent requests; `None` if the peer is the null process.
    pub persistent: BTreeMap<usize, Option<Message>>,
    names: u64,
    free_names: Vec<u64>,
}

impl Requests {
    /// Ends the statement at `offset` with a new request.
    pub fn post(&mut self, handle: usize, offset: u64, wildcard: Option<Message>, log: &mut Log) {
        let name = self.free_names.pop().unwrap_or_else(|| {
            self.names += 1;
            self.names
        });
        log.number(" req=", name).text("\n");
        self.open.entry(handle).or_default().push_back(Request { name, offset, wildcard, cancelled: false });
    }

    pub fn post_message(&mut self, handle: usize, message: Message, log: &mut Log) {
        let offset = message.begin(true, log);
        self.post(handle, offset, message.has_wildcards().then_some(message), log);
    }

    fn take(&mut self, handle: usize) -> Option<Request> {
        self.open.get_mut(&handle)?.pop_front()
    }

    /// Moves a request to another handle.
    pub fn rename(&mut self, old: usize, new: usize) {
        if let Some(request) = self.take(old) {
            self.open.entry(new).or_default().push_back(request);
        }
    }

    /// Writes `statement` for a request, if it is one that was recorded. `status` is the address of its status.
    pub fn close(&mut self, handle: usize, statement: &str, status: Option<(&Mpi, usize)>, log: &mut Log) {
        let Some(request) = self.take(handle) else { return };
        self.free_names.push(request.name);
        if request.cancelled && status.is_none_or(|(mpi, status)| mpi.was_cancelled(status)) {
            return log.amend(request.offset, "#");
        }
        match (request.wildcard, status) {
            (Some(message), Some((mpi, status))) => message.resolve(request.offset, mpi.matched(status), log),
            (Some(_), None) => {
                log.line("doubt a wildcard receive was never completed, so the replay chooses its sender")
            }
            _ => {}
        }
        log.begin(statement);
        log.number("", request.name).text("\n");
    }

    /// Frees what the program left open.
    pub fn abandon(&mut self, log: &mut Log) {
        let handles: Vec<_> =
            self.open.iter().flat_map(|(&handle, queue)| queue.iter().map(move |_| handle)).collect();
        handles.into_iter().for_each(|handle| self.close(handle, "free ", None, log));
    }
}

/// The handles of a call that takes one, or a count and an array.
fn handles(call: &Call, is_array: bool) -> Vec<usize> {
    if is_array { call.handles(1, call.int(0).max(0) as usize) } else { call.handles(0, 1) }
}

pub fn start(call: &mut Call) {
    let before = handles(call, call.len == 2);
    call.run(|call, state| {
        // Open MPI may replace a persistent request by a copy when it starts it.
        for (&old, new) in before.iter().zip(handles(call, call.len == 2)) {
            let Some(message) = state.requests.persistent.remove(&old) else {
                state.log.line("unmodelled MPI_Start of a persistent collective or a partitioned request");
                continue;
            };
            state.requests.persistent.insert(new, message.clone());
            message.into_iter().for_each(|message| state.requests.post_message(new, message, &mut state.log));
        }
    });
}

/// Every wait and test.
pub fn complete(call: &mut Call) {
    let (is_test, form) = (call.name.starts_with('T'), &call.name[4..]);
    let handles = handles(call, !form.is_empty());
    call.keep_statuses(if form == "any" { 1 } else { handles.len() });
    call.run(|call, state| {
        let int = |index: usize, item: usize| load::<i32>(call.word(index), item);
        let completed = match form {
            "some" => int(2, 0).max(0) as usize,
            _ if is_test && int(call.len - 2, 0) == 0 => 0,
            "any" => 1,
            _ => handles.len(),
        };
        if completed == 0 {
            state.log.poll();
        }
        for item in 0..completed {
            let position = match form {
                "some" => int(3, item) as usize,
                "any" => int(2, 0) as usize,
                _ => item,
            };
            if let Some(&handle) = handles.get(position) {
                let status = call.last() + item * state.mpi.status_len * size_of::<i32>();
                state.requests.close(handle, "wait ", Some((state.mpi, status)), &mut state.log);
            }
        }
    });
}

pub fn cancel(call: &mut Call) {
    let handles = call.handles(0, 1);
    call.run(|_, state| {
        let request = handles.first().and_then(|handle| state.requests.open.get_mut(handle)?.front_mut());
        request.into_iter().for_each(|request| request.cancelled = true);
    });
}

pub fn free(call: &mut Call) {
    let handles = call.handles(0, 1);
    call.run(|_, state| {
        for handle in handles {
            state.requests.persistent.remove(&handle);
            state.requests.close(handle, "free ", None, &mut state.log);
        }
    });
}
