//! Writes any trace in hopsim's format.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use hopsim_sim::collective::{Collective, Kind};
use hopsim_sim::program::{Op, Pattern, SendMode};
use hopsim_sim::{CommId, Error, Rank, RequestId, Result, Time};
use rustc_hash::FxHashSet;

use super::MAGIC;
use crate::collectives::has_root;
use crate::trace::comms::Comms;
use crate::trace::reader::{Call, Reader, Remark};
use crate::trace::{Options, goal, locate};

/// Writes a trace in hopsim's own format. Calls that are not modelled stay in it, marked as such.
pub fn convert(options: &Options, output: impl Write, gzip: bool) -> Result<()> {
    let mut reader = locate::open(options)?;
    if reader.format() == goal::NAME {
        reader = goal::in_sequence(reader)?;
    }
    if !gzip {
        return write(&mut *reader, output);
    }
    let mut encoder = GzEncoder::new(output, Compression::fast());
    write(&mut *reader, &mut encoder)?;
    encoder.try_finish().map_err(failed)
}

fn failed(error: io::Error) -> Error {
    Error::input(format!("cannot be written: {error}"))
}

fn write(reader: &mut dyn Reader, output: impl Write) -> Result<()> {
    let mut writer =
        Writer { output: BufWriter::with_capacity(1 << 16, output), defined: FxHashSet::default() };
    let (ranks, recorded) = (reader.comms().ranks(), if reader.is_recording() { "\nrecorded" } else { "" });
    writeln!(writer.output, "{MAGIC} 1\nranks {ranks}{recorded}").map_err(failed)?;
    for rank in (0..ranks).map(Rank) {
        writeln!(writer.output, "\nrank {rank}\ninit").map_err(failed)?;
        loop {
            let call = reader.next(rank, None)?;
            writer.call(&call, reader.comms()).map_err(failed)?;
            if call == Call::Op(Op::End) {
                break;
            }
        }
    }
    writer.output.flush().map_err(failed)
}

struct Writer<W> {
    output: W,
    /// The communicators whose members have been written.
    defined: FxHashSet<CommId>,
}

impl<W: Write> Writer<W> {
    fn call(&mut self, call: &Call, comms: &Comms) -> io::Result<()> {
        let (comm, request) = match *call {
            Call::Op(
                Op::Send { comm, request, .. } | Op::Recv { pattern: Pattern { comm, .. }, request },
            ) => (comm, request),
            Call::Op(Op::Collective { ref call, request }) => (call.comm, request),
            Call::Op(Op::Probe(Pattern { comm, .. })) | Call::NewComm(comm) => (comm, None),
            Call::Op(Op::Background { request, .. }) => (CommId::WORLD, Some(request)),
            _ => (CommId::WORLD, None),
        };
        let out = &mut self.output;
        if comm != CommId::WORLD && self.defined.insert(comm) {
            write!(out, "comm c{comm}")?;
            for run in comms.members(comm).list.chunk_by(|a, b| a.0 + 1 == b.0) {
                match run {
                    [first, .., last] => write!(out, " {first}-{last}")?,
                    _ => write!(out, " {}", run[0])?,
                }
            }
            writeln!(out)?;
        }
        if request.is_some() {
            out.write_all(b"i")?;
        }
        match call {
            Call::Op(op) => operation(out, op, comms)?,
            Call::NewComm(_) => write!(out, "newcomm")?,
            Call::Remark(remark, text) => write!(out, "{} {text}", Remark::ALL[*remark as usize].1)?,
        }
        if comm != CommId::WORLD {
            write!(out, " comm=c{comm}")?;
        }
        if let Some(RequestId(request)) = request {
            write!(out, " req={request}")?;
        }
        out.write_all(b"\n")
    }
}

fn duration(out: &mut impl Write, name: &str, Time(picos): Time) -> io::Result<()> {
    if picos % 1000 == 0 { write!(out, "{name} {}ns", picos / 1000) } else { write!(out, "{name} {picos}ps") }
}

fn tag(out: &mut impl Write, tag: Option<u32>) -> io::Result<()> {
    match tag {
        Some(0) => Ok(()),
        Some(tag) => write!(out, " tag={tag}"),
        None => write!(out, " tag=any"),
    }
}

fn pattern(out: &mut impl Write, name: &str, pattern: &Pattern) -> io::Result<()> {
    match pattern.from {
        Some(from) => write!(out, "{name} {from}")?,
        None => write!(out, "{name} any")?,
    }
    tag(out, pattern.tag)
}

fn collective(out: &mut impl Write, call: &Collective, comms: &Comms) -> io::Result<()> {
    write!(out, "{}", call.kind.name())?;
    if !matches!(call.kind, Kind::Barrier | Kind::Allgatherv | Kind::Alltoallv | Kind::ReduceScatter) {
        write!(out, " {}", call.bytes)?;
    }
    if has_root(call.kind) {
        write!(out, " root={}", comms.members(call.comm).list[call.root as usize])?;
    }
    if call.element > 1 {
        write!(out, " element={}", call.element)?;
    }
    for (key, sizes) in
        call.counts.iter().flat_map(|counts| [(" send=", &counts.send), (" recv=", &counts.recv)])
    {
        for (index, run) in sizes.chunk_by(|a, b| a == b).enumerate() {
            out.write_all(if index == 0 { key } else { "," }.as_bytes())?;
            if run.len() > 1 {
                write!(out, "{}*", run.len())?;
            }
            write!(out, "{}", run[0])?;
        }
    }
    Ok(())
}

fn operation(out: &mut impl Write, op: &Op, comms: &Comms) -> io::Result<()> {
    match op {
        Op::Compute(time) | Op::Background { time, .. } => duration(out, "compute", *time),
        Op::Sleep(time) => duration(out, "sleep", *time),
        Op::Flops(flops) => write!(out, "flops {flops}"),
        Op::Send { to, tag: number, bytes, mode, .. } => {
            let name = match mode {
                SendMode::Standard => "send",
                SendMode::Synchronous => "ssend",
                SendMode::Buffered => "bsend",
            };
            write!(out, "{name} {to} {bytes}")?;
            tag(out, Some(*number))
        }
        Op::Recv { pattern: wanted, .. } => pattern(out, "recv", wanted),
        Op::Probe(wanted) => pattern(out, "probe", wanted),
        Op::Collective { call, .. } => collective(out, call, comms),
        Op::Wait(request) => write!(out, "wait {request}"),
        Op::Free(request) => write!(out, "free {request}"),
        Op::Cancel(request) => write!(out, "cancel {request}"),
        Op::WaitAny(_) => write!(out, "waitany"),
        Op::Poll => write!(out, "poll"),
        Op::End => write!(out, "finalize"),
        _ => Err(io::Error::other("traces hold no GPU operations")),
    }
}
