//! Sends, receives and probes.

use std::sync::Arc;

use crate::call::{Call, State};
use crate::comms::Comm;
use crate::log::Log;
use crate::mpi::{ANY_TAG, load};

/// Written in place of a sender and tag that are not known yet. It is padded, so that any values can
/// overwrite it.
const WILDCARDS: &str = " any tag=any             ";

/// One side of a message.
#[derive(Clone)]
pub struct Message {
    /// The statement of the blocking form.
    statement: &'static str,
    comm: Arc<Comm>,
    /// The peer's position and the tag; `None` if either is a wildcard.
    envelope: Option<(i32, i32)>,
    bytes: Option<u64>,
}

impl Message {
    /// The world rank and the tag for a peer's position and a tag; `None` if either is out of range.
    fn envelope(&self, (peer, tag): (i32, i32)) -> Option<(u64, u64)> {
        Some(((*self.comm.members.get(usize::try_from(peer).ok()?)?).into(), u64::try_from(tag).ok()?))
    }

    /// Writes the statement up to its request, and gives its offset.
    pub fn begin(&self, nonblocking: bool, log: &mut Log) -> u64 {
        let offset = log.begin(if nonblocking { "i" } else { "" });
        log.text(self.statement);
        match self.envelope.and_then(|envelope| self.envelope(envelope)) {
            Some((peer, tag)) => {
                log.number(" ", peer);
                if let Some(bytes) = self.bytes {
                    log.number(" ", bytes);
                }
                if tag != 0 {
                    log.number(" tag=", tag);
                }
            }
            None => _ = log.text(WILDCARDS),
        }
        self.comm.write(log);
        offset
    }

    fn write(&self, log: &mut Log) {
        self.begin(false, log);
        log.text("\n");
    }

    pub fn has_wildcards(&self) -> bool {
        self.envelope.is_none()
    }

    /// Writes what it matched into the `irecv` at `offset`.
    pub fn resolve(&self, offset: u64, matched: (i32, i32), log: &mut Log) {
        if let Some((peer, tag)) = self.envelope(matched) {
            log.amend(offset, &format!("irecv{:1$}", format!(" {peer} tag={tag}"), WILDCARDS.len()));
        }
    }
}

/// The send whose count, datatype, destination and tag are arguments 1 to 4; `None` for the null process.
fn sent(call: &Call, comm: Arc<Comm>, state: &State) -> Option<Message> {
    let lower = call.name.as_bytes()[usize::from(call.name.starts_with('I'))..][..2].to_ascii_lowercase();
    let statement = match &lower[..] {
        b"ss" => "ssend",
        b"bs" => "bsend",
        _ => "send",
    };
    let envelope = Some((call.int(3), call.int(4)));
    let bytes = || Some(state.mpi.bytes(call.count(1), call.word(2)));
    (call.int(3) >= 0).then(|| Message { statement, comm, envelope, bytes: bytes() })
}

/// Whether the argument at `source` is a rank or the wildcard, rather than the null process.
fn has_source(call: &Call, source: usize, state: &State) -> bool {
    call.int(source) >= 0 || call.int(source) == state.mpi.any_source
}

/// What the status in the last argument says was received; `None` for the null process.
fn received(call: &Call, source: usize, comm: Arc<Comm>, state: &State) -> Option<Message> {
    let envelope = Some(state.mpi.matched(call.last()));
    has_source(call, source, state).then_some(Message { statement: "recv", comm, envelope, bytes: None })
}

/// Starts a message, or keeps it for `MPI_Start`.
fn post(call: &Call, message: Option<Message>, state: &mut State) {
    let handle = state.mpi.handle_at(call.last(), 0);
    if call.name.ends_with("_init") {
        state.requests.persistent.insert(handle, message);
    } else if let Some(message) = message {
        state.requests.post_message(handle, message, &mut state.log);
    }
}

pub fn send(call: &mut Call) {
    call.run(|call, state| match state.comm(call, 5).and_then(|comm| sent(call, comm, state)) {
        message if call.len == 7 => post(call, message, state),
        Some(message) => message.write(&mut state.log),
        None => {}
    });
}

pub fn receive(call: &mut Call) {
    call.keep_statuses(1);
    call.run(|call, state| {
        if let Some(message) = state.comm(call, 5).and_then(|comm| received(call, 3, comm, state)) {
            message.write(&mut state.log);
        }
    });
}

pub fn post_receive(call: &mut Call) {
    call.run(|call, state| {
        let (source, tag) = (call.int(3), call.int(4));
        let comm = state.comm(call, 5).filter(|_| has_source(call, 3, state));
        let envelope = (source >= 0 && tag != ANY_TAG).then_some((source, tag));
        post(call, comm.map(|comm| Message { statement: "recv", comm, envelope, bytes: None }), state);
    });
}

pub fn exchange(call: &mut Call) {
    call.keep_statuses(1);
    call.run(|call, state| {
        let Some(comm) = state.comm(call, call.len - 2) else { return };
        let (send, receive) = (sent(call, comm.clone(), state), received(call, call.len - 4, comm, state));
        if let Some(receive) = &receive {
            receive.begin(true, &mut state.log);
            state.log.text(" req=x\n");
        }
        send.inspect(|send| send.write(&mut state.log));
        receive.inspect(|_| state.log.line("wait x"));
    });
}

pub fn probe(call: &mut Call) {
    call.keep_statuses(1);
    call.run(|call, state| {
        if call.name.starts_with('I') && load::<i32>(call.word(3), 0) == 0 {
            return state.log.poll();
        }
        let message = state.comm(call, 2).and_then(|comm| received(call, 0, comm, state));
        let Some(message) = message else { return };
        Message { statement: "probe", ..message.clone() }.write(&mut state.log);
        // A matched probe takes the message, so its receive is posted here and waited for later.
        if matches!(call.name, "Mprobe" | "Improbe") {
            let handle = state.mpi.handle_at(call.word(call.len - 2), 0);
            state.requests.post_message(handle, message, &mut state.log);
        }
    });
}

pub fn receive_probed(call: &mut Call) {
    let messages = call.handles(3, 1);
    call.run(|call, state| {
        for &message in &messages {
            match call.name {
                "Mrecv" => state.requests.close(message, "wait ", None, &mut state.log),
                _ => state.requests.rename(message, state.mpi.handle_at(call.last(), 0)),
            }
        }
    });
}
