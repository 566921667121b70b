//! Reads GOAL text into a graph for each rank.

use hopsim_sim::program::MAX_RANKS;
use hopsim_sim::{Error, Rank, Result, Time};
use rustc_hash::FxHashMap;

use super::tokens::Tokens;
use crate::graph::{GraphBuilder, GraphProgram, MAX_OPERATIONS, Operation, OperationId, Trigger};
use crate::input::{Lines, Source, integer, packed, quoted};
use crate::trace::hop::{GRAPH, MAGIC};
use crate::trace::limits::{checked_bytes, checked_rank, checked_ranks, checked_tag};

/// Stands in for an operation whose label has been used, until its definition follows.
const PLACEHOLDER: Operation = Operation::Compute { time: Time::ZERO, cpu: 0 };

/// Whether `word` is `keyword` in any case.
#[inline(always)]
fn is(word: &[u8], keyword: &str) -> bool {
    word == keyword.as_bytes() || word.eq_ignore_ascii_case(keyword.as_bytes())
}

/// The error for a line that is no statement.
#[cold]
fn usage(line: &[u8]) -> Error {
    Error::input(format!(
        "{} is not a GOAL statement; write `LABEL: send 8b to 1 [tag 0]`, \
         `LABEL: recv 8b from 0 [tag 0]`, `LABEL: calc 100` or `LABEL requires LABEL`",
        quoted(line.trim_ascii())
    ))
}

#[derive(Default)]
struct Parser {
    builder: GraphBuilder,
    compute_scale: f64,
    /// For each rank, the line that opens its block; 0 if it has none so far.
    block_lines: Vec<u32>,
    /// The rank whose block is being read.
    open: Option<Rank>,
    /// The labels of that block. Those of up to 8 bytes are packed into a number, which is faster to hash.
    short_labels: FxHashMap<u64, OperationId>,
    long_labels: FxHashMap<Vec<u8>, OperationId>,
    /// For each operation of the block that is still a placeholder, the line on which its label was first used.
    undefined_at: Vec<Option<u32>>,
}

impl Parser {
    /// The operation with this label, which is a new placeholder if the label is new.
    #[inline]
    fn labelled(&mut self, label: &[u8], line: u32) -> OperationId {
        self.known(label).unwrap_or_else(|| {
            self.undefined_at.push(Some(line));
            self.builder.add_labelled(PLACEHOLDER, line)
        })
    }

    /// The operation that has this label already. If there is none, the next one to be added gets the label.
    #[inline]
    fn known(&mut self, label: &[u8]) -> Option<OperationId> {
        let next = OperationId(self.undefined_at.len() as u32);
        let id = match packed(label) {
            Some(key) => *self.short_labels.entry(key).or_insert(next),
            None => match self.long_labels.get(label) {
                Some(&id) => id,
                None => *self.long_labels.entry(label.into()).or_insert(next),
            },
        };
        (id != next).then_some(id)
    }

    /// Reads a statement of a block, whose first word is `first`. `None` if it is no statement. `line` is counted
    /// from the start of the block.
    #[inline]
    fn statement(&mut self, first: &[u8], tokens: &mut Tokens, line: u32) -> Result<Option<()>> {
        let Some(second) = tokens.word() else { return Ok(None) };
        let on_start = is(second, "irequires");
        if on_start || is(second, "requires") {
            let (Some(earlier), None) = (tokens.word(), tokens.word()) else { return Ok(None) };
            let (later, earlier) = (self.labelled(first, line), self.labelled(earlier, line));
            self.builder.depend(later, if on_start { Trigger::Start } else { Trigger::End }, earlier);
            return Ok(Some(()));
        }
        let has_label = second == b":";
        let head = if has_label { tokens.word().zip(tokens.word()) } else { Some((first, second)) };
        head.map_or(Ok(None), |head| self.operation(has_label.then_some(first), head, tokens, line))
    }

    /// Reads `send SIZEb to RANK`, `recv SIZEb from RANK` or `calc TIME` with their options, after the first two
    /// words, and adds the operation. `None` if the statement is none of these.
    #[inline]
    fn operation(
        &mut self,
        label: Option<&[u8]>,
        (name, amount): (&[u8], &[u8]),
        tokens: &mut Tokens,
        line: u32,
    ) -> Result<Option<()>> {
        let (mut peer, mut tag, mut cpu) = (None, 0, 0);
        while let Some(key) = tokens.word() {
            if is(key, "b") && peer.is_none() {
                continue;
            }
            let Some(value) = tokens.word() else { return Ok(None) };
            if is(key, "to") || is(key, "from") {
                peer = Some(integer(value)?);
            } else if is(key, "tag") {
                tag = integer(value)?;
            } else if is(key, "cpu") {
                cpu = u16::try_from(integer(value)?)
                    .map_err(|_| Error::input("a cpu is numbered 0 to 65535"))?;
            } else if is(key, "nic") {
                integer(value)?;
            } else {
                return Ok(None);
            }
        }
        let bytes = || {
            checked_bytes(integer(if let [count @ .., b'b' | b'B'] = amount { count } else { amount })?, 1)
        };
        // Each arm adds its own operation, since moving one out of the match stalls the processor.
        let ranks = self.builder.ranks();
        match peer {
            Some(peer) if is(name, "send") => {
                let (tag, bytes, to) = (checked_tag(tag)?, bytes()?, checked_rank(peer, ranks)?);
                self.define(label, Operation::Send { to, tag, bytes }, line)?
            }
            Some(peer) if is(name, "recv") => {
                let capacity = bytes()?;
                let from = (peer != -1).then(|| checked_rank(peer, ranks)).transpose()?;
                let tag = (tag != -1).then(|| checked_tag(tag)).transpose()?;
                self.define(label, Operation::Recv { from, tag, capacity }, line)?
            }
            None if is(name, "calc") => match u64::try_from(integer(amount)?).map(Time::from_nanos) {
                Ok(Time::NEVER) => return Err(Error::clock_overflow()),
                Ok(time) => self.define(
                    label,
                    Operation::Compute { time: time.scaled(self.compute_scale), cpu },
                    line,
                )?,
                Err(_) => bail!("a calc cannot be negative"),
            },
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    /// Adds an operation. If its label has been used already, it replaces the placeholder.
    #[inline(always)]
    fn define(&mut self, label: Option<&[u8]>, operation: Operation, line: u32) -> Result<()> {
        let Some((label, id)) = label.and_then(|label| Some((label, self.known(label)?))) else {
            self.undefined_at.push(None);
            self.builder.add_labelled(operation, line);
            return Ok(());
        };

        let repeated = || Error::input(format!("the label {} is used twice in this rank", quoted(label)));
        self.undefined_at[id.0 as usize].take().ok_or_else(repeated)?;
        self.builder.replace(id, operation, line);
        Ok(())
    }

    /// Reads a statement outside the blocks.
    fn header(&mut self, key: &[u8], tokens: &mut Tokens, line: u32) -> Result<()> {
        let ranks = self.builder.ranks();
        match (tokens.word(), tokens.word()) {
            (Some(b"1"), None) if is(key, MAGIC) && ranks == 0 => {}
            (None, _) if is(key, GRAPH) && ranks == 0 => {}
            (Some(count), None) if is(key, "num_ranks") && ranks == 0 => {
                let ranks = checked_ranks(integer(count)?, MAX_RANKS as u32)?;
                (self.builder, self.block_lines) = (GraphBuilder::new(ranks)?, vec![0; ranks as usize]);
            }
            (Some(rank), None) if is(key, "rank") && ranks > 0 => {
                let rank = *self.open.insert(checked_rank(integer(rank)?, ranks)?);
                let earlier = std::mem::replace(&mut self.block_lines[rank.index()], line);
                ensure!(earlier == 0, "rank {rank} has two blocks; join them");
            }
            _ => bail!("expected `num_ranks N` once, and then blocks `rank R {{ ... }}`"),
        }
        Ok(())
    }

    fn close_block(&mut self, source: &Source) -> Result<()> {
        let rank = self.open.take().ok_or_else(|| Error::input("this `}` closes no block"))?;
        let place = |line: u32| source.line((self.block_lines[rank.index()] + line).into());
        if let Some(&line) = self.undefined_at.iter().flatten().next() {
            return Err(Error::input("no operation of this rank has one of these labels").at(place(line)));
        }
        // Clearing a map takes time in proportion to its capacity, so one large rank must not leave a large
        // map to many small ones.
        let room = 4 * self.undefined_at.len() + 64;
        self.short_labels.clear();
        self.short_labels.shrink_to(room);
        self.long_labels.clear();
        self.long_labels.shrink_to(room);
        self.undefined_at.clear();
        self.builder.end_rank_with(rank, place)
    }

    #[inline(always)]
    fn line(&mut self, source: &Source, number: u64, text: &[u8], tokens: &mut Tokens) -> Result<()> {
        let count = self.builder.operations().max(number as usize);
        ensure!(count <= MAX_OPERATIONS, "there are over {MAX_OPERATIONS} lines or operations; use fewer");
        loop {
            match (tokens.word(), self.open) {
                (None, _) => {}
                (Some(first), None) => self.header(first, tokens, number as u32)?,
                (Some(first), Some(rank)) => {
                    let line = number as u32 - self.block_lines[rank.index()];
                    self.statement(first, tokens, line)?.ok_or_else(|| usage(text))?
                }
            }
            match tokens.brace() {
                Some(b'}') => self.close_block(source)?,
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }
}

/// The graphs of a file, and for each rank the line that opens its block.
pub fn parse(source: &Source, compute_scale: f64) -> Result<(GraphProgram, Vec<u32>)> {
    let (mut parser, mut in_comment) = (Parser { compute_scale, ..Parser::default() }, false);
    let mut lines = Lines::decoded(source)?;
    lines.each(|number, text| {
        let mut tokens = Tokens::new(text, in_comment);
        parser.line(source, number, text, &mut tokens)?;
        in_comment = tokens.in_comment;
        Ok(true)
    })?;
    let Parser { builder, block_lines, open, .. } = parser;
    if open.is_some() || in_comment || block_lines.is_empty() {
        let problem = "the file ends before `num_ranks`, or inside a block or a comment; it is cut short";
        return Err(Error::line(&source.path, lines.number.max(1), problem));
    }
    // A rank without a block is idle. But a peer needs one, and so does the last rank, since LogGOPSim reads
    // until it finds that block.
    let (last, program) = (Rank(builder.ranks() - 1), builder.build()?);
    let absent = || [last].into_iter().chain(program.peers()).find(|rank| block_lines[rank.index()] == 0);
    if let Some(rank) = block_lines.contains(&0).then(absent).flatten() {
        let problem = format!("the trace is cut short or incomplete: rank {rank} has no block");
        let remedy = format!("copy the file again, or add `rank {rank} {{ }}`");
        return Err(Error::line(&source.path, lines.number, format!("{problem}; {remedy}")));
    }
    Ok((program, block_lines))
}
