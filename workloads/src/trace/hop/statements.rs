//! What each statement of a rank means.

use std::sync::Arc;

use hopsim_sim::collective::{Collective, Counts, Kind};
use hopsim_sim::program::{ANY_SIZE, Op, Pattern, SendMode};
use hopsim_sim::{CommId, Error, Rank, RequestId, Result, unknown_name};
use rustc_hash::FxHashSet;

use super::arguments::{Arguments, Key, handle, peer, size, size_list, time};
use super::{Names, State};
use crate::collectives::has_root;
use crate::input::{Words, integer, lowercase, number, quoted, shown};
use crate::trace::limits::{check_counts, checked_rank, checked_tag, lists};
use crate::trace::reader::{Call, Remark};
use crate::trace::stream::Queue;

const STATEMENTS: &str = "compute flops sleep send ssend bsend recv sendrecv isend irecv probe wait waitall waitany \
    poll free cancel comm newcomm init finalize";

/// One statement of a rank, after its first word.
struct Statement<'a> {
    arguments: Arguments<'a>,
    names: &'a mut Names,
    state: &'a mut State,
    nonblocking: bool,
}

/// Reads one line of a rank.
pub fn read(line: &[u8], names: &mut Names, state: &mut State, out: &mut Queue) -> Result<()> {
    let mut words = Words(line);
    let Some(first) = words.next() else { return Ok(()) };
    let mut buffer = [0; 24];
    let word = lowercase(first, &mut buffer);
    match word {
        b"compute" if !words.0.contains(&b'#') => out.compute(time(words.0.trim_ascii())?),
        b"comm" => names.define(words)?,
        b"init" | b"finalize" => (state.unfinished, state.finalized) = (word == b"init", word != b"init"),
        b"rank" => bail!("a second `rank` in a rank's own file; use one file for each rank, or one for all"),
        b"wait" | b"free" | b"cancel" => {
            let is_named = words.clone().next().is_some();
            ensure!(is_named, "no request is named; give the `req=` of one, or write `waitall`");
            for name in words {
                let requests = &mut state.requests;
                let op = match word {
                    b"cancel" => requests.cancel(handle(name)),
                    b"free" => requests.close(handle(name), Op::Free),
                    _ => requests.close(handle(name), Op::Wait),
                };
                out.op(op.ok_or_else(|| unknown_request(name))?);
            }
        }
        b"waitany" if words.clone().next().is_none() => state.requests.wait_any(out),
        b"waitany" => {
            if let Some(name) = words.clone().find(|name| !state.requests.knows(handle(name))) {
                return Err(unknown_request(name));
            }
            let names: FxHashSet<_> = words.map(handle).collect();
            state.requests.wait_any_of(|entry| entry.name.is_some_and(|name| names.contains(&name)), out);
        }
        b"unmodelled" | b"lost" | b"doubt" | b"note" => {
            let text = String::from_utf8_lossy(words.0.trim_ascii());
            let text: String = text.chars().filter(|c| !c.is_control()).take(300).collect();
            let remarks =
                Remark::STATEMENTS.iter().zip(Remark::ALL).filter(|(name, _)| name.as_bytes() == word);
            remarks.for_each(|(_, remark)| out.remark(remark, text.clone()));
        }
        _ => {
            let blocking = word.strip_prefix(b"i");
            let (arguments, nonblocking) = (Arguments::new(words)?, blocking.is_some());
            let mut statement = Statement { arguments, names, state, nonblocking };
            if !statement.read(blocking.unwrap_or(word), out)? {
                let known = STATEMENTS.split(' ').chain(Kind::ALL.map(|(_, name)| name));
                bail!("{}", unknown_name("statement", &shown(first), known));
            }
            statement.arguments.finish()?;
        }
    }
    Ok(())
}

impl Statement<'_> {
    /// Reads the statement called `word`, which is given without the `i` of a nonblocking form. False if
    /// there is no such statement.
    #[inline]
    fn read(&mut self, word: &[u8], out: &mut Queue) -> Result<bool> {
        let hyphenated = || word.iter().map(|&c| if c == b'_' { b'-' } else { c });
        match word {
            b"send" | b"ssend" | b"bsend" => {
                let mode = match word {
                    b"ssend" => SendMode::Synchronous,
                    b"bsend" => SendMode::Buffered,
                    _ => SendMode::Standard,
                };
                let (comm, tag) = (self.comm()?, self.tag()?);
                let to = self.arguments.value("send TO SIZE").and_then(|to| self.member(to, comm))?;
                let bytes = size(self.arguments.last("send TO SIZE")?)?;
                let request = self.request(out);
                out.op(Op::Send { to, tag: send_tag(tag)?, comm, bytes, mode, request });
            }
            b"recv" => {
                let (comm, tag) = (self.comm()?, self.tag()?);
                let pattern = Pattern { from: self.source("recv FROM", comm)?, tag, comm };
                let capacity = self.arguments.rest().map_or(Ok(ANY_SIZE), size)?;
                let request = self.request(out);
                out.op(Op::Recv { pattern, capacity, request });
            }
            b"compute" => {
                let time = time(self.arguments.last("compute TIME")?)?;
                match self.request(out) {
                    Some(request) => out.op(Op::Background { time, request }),
                    None => out.compute(time),
                }
            }
            _ => match Kind::ALL.iter().find(|(_, name)| name.bytes().eq(hyphenated())) {
                Some(&(kind, _)) => {
                    let call = self.collective(kind)?;
                    let request = self.request(out);
                    out.op(Op::Collective { call, request });
                }
                None => return Ok(!self.nonblocking && self.read_blocking(word, out)?),
            },
        }
        Ok(true)
    }

    /// The statements that have no nonblocking form.
    fn read_blocking(&mut self, word: &[u8], out: &mut Queue) -> Result<bool> {
        match word {
            b"sendrecv" => {
                let (usage, comm, tag) = ("sendrecv TO FROM SIZE", self.comm()?, self.tag()?);
                let to = self.arguments.value(usage).and_then(|to| self.member(to, comm))?;
                let pattern = Pattern { from: self.source(usage, comm)?, tag, comm };
                let (bytes, tag) = (size(self.arguments.last(usage)?)?, send_tag(tag)?);
                let send = Op::Send { to, tag, comm, bytes, mode: SendMode::Standard, request: None };
                let receive = Op::Recv { pattern, capacity: ANY_SIZE, request: None };
                self.state.requests.table.exchange(Some(receive), Some(send), out);
            }
            b"probe" => {
                let (comm, tag) = (self.comm()?, self.tag()?);
                out.op(Op::Probe(Pattern { from: self.source("probe FROM", comm)?, tag, comm }));
            }
            b"flops" => match number(self.arguments.value("flops COUNT")?)? {
                flops if flops >= 0.0 => out.op(Op::Flops(flops)),
                _ => bail!("the flops are negative; give zero or more"),
            },
            b"sleep" => out.op(Op::Sleep(time(self.arguments.last("sleep TIME")?)?)),
            b"waitall" => self.state.requests.wait_all(out),
            b"poll" => out.op(Op::Poll),
            b"newcomm" => out.call(Call::NewComm(self.comm()?)),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Opens the request of a nonblocking statement.
    #[inline]
    fn request(&mut self, out: &mut Queue) -> Option<RequestId> {
        self.nonblocking
            .then(|| self.state.requests.post(self.arguments.option(Key::Req).map(handle), false, out))
    }

    #[inline]
    fn comm(&mut self) -> Result<CommId> {
        let Some(name) = self.arguments.option(Key::Comm) else { return Ok(CommId::WORLD) };
        let comm = self.names.get(name)?;
        self.names.comms.members(comm).position(self.state.rank).map(|_| comm)
    }

    /// `None` for `any`.
    #[inline]
    fn tag(&mut self) -> Result<Option<u32>> {
        match self.arguments.option(Key::Tag) {
            None => Ok(Some(0)),
            Some(word) if word.eq_ignore_ascii_case(b"any") => Ok(None),
            Some(word) => checked_tag(integer(word)?).map(Some),
        }
    }

    /// A peer, which must be a member of `comm`.
    #[inline]
    fn member(&self, word: &[u8], comm: CommId) -> Result<Rank> {
        let rank = peer(word, self.state.rank, self.names.comms.ranks())?;
        if comm != CommId::WORLD {
            self.names.comms.members(comm).position(rank)?;
        }
        Ok(rank)
    }

    /// The sender of a receive or probe; `None` for `any`.
    #[inline]
    fn source(&mut self, usage: &str, comm: CommId) -> Result<Option<Rank>> {
        let word = self.arguments.value(usage)?;
        (!word.eq_ignore_ascii_case(b"any")).then(|| self.member(word, comm)).transpose()
    }

    fn collective(&mut self, kind: Kind) -> Result<Collective> {
        let comm = self.comm()?;
        let members = self.names.comms.members(comm);
        let arguments = &mut self.arguments;
        let root = match has_root(kind).then(|| arguments.option(Key::Root)).flatten() {
            Some(word) => members.position(checked_rank(integer(word)?, self.names.comms.ranks())?)?,
            None => 0,
        };
        // Members other than the root may give its list too, so that all ranks can share one block of
        // statements.
        let (sends, receives) = lists(kind, true);
        let texts = [(sends, Key::Send), (receives, Key::Recv)]
            .map(|(wanted, key)| wanted.then(|| arguments.option(key)).flatten());
        let sizes = (sends || receives).then(|| arguments.option(Key::Sizes)).flatten();
        let estimated = sizes.is_some_and(|word| word.eq_ignore_ascii_case(b"estimated"));
        ensure!(estimated || sizes.is_none(), "write `sizes=estimated`, or leave it out");
        let parse = || {
            let [send, recv] =
                texts.map(|text| text.map_or(Ok(Vec::new()), |text| size_list(text, members.size())));
            Ok(Arc::new(Counts { send: send?, recv: recv?, estimated }))
        };
        let key = || (members.size(), texts.map(|text| text.map(Vec::from)), estimated);
        let counts = (texts != [None; 2]).then(|| self.names.size_lists.get(key(), parse)).transpose()?;
        let is_root = members.list[root as usize] == self.state.rank;
        let none = Counts::default();
        let listed = counts.as_deref().unwrap_or(&none);
        check_counts(kind, is_root, listed, members.size())?;
        let usage = "COLLECTIVE SIZE";
        let bytes = match kind {
            Kind::Barrier | Kind::Allgatherv | Kind::Alltoallv | Kind::ReduceScatter => 0,
            Kind::Gatherv | Kind::Scatterv => {
                let own = members.position(self.state.rank)? as usize;
                match (arguments.rest(), listed.send.get(own).or(listed.recv.get(own))) {
                    (None, Some(&bytes)) => bytes,
                    (text, _) => size(text.map_or_else(|| arguments.value(usage), Ok)?)?,
                }
            }
            _ => size(arguments.last(usage)?)?,
        };
        let element = arguments.option(Key::Element).map_or(Ok(1), size)?;
        let fits = (1..=u32::MAX.into()).contains(&element) && bytes.is_multiple_of(element);
        ensure!(fits, "`element` must be at least 1 and divide the size");
        let counts = counts.filter(|_| lists(kind, is_root) != (false, false));
        Ok(Collective { kind, comm, root, bytes, element: element as u32, counts })
    }
}

#[cold]
fn unknown_request(name: &[u8]) -> Error {
    Error::input(format!("no open request is called {}; start one with `req=` and this name", quoted(name)))
}

/// The tag of a send.
fn send_tag(tag: Option<u32>) -> Result<u32> {
    tag.ok_or_else(|| Error::input("a send cannot have `tag=any`; give a number"))
}
