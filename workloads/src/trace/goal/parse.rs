//! Reads GOAL text into a schedule for each rank.

use std::num::NonZeroU32;
use std::sync::Arc;

use hopsim_sim::program::MAX_RANKS;
use hopsim_sim::{Error, Rank, Result, Time};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Blocks;
use super::graph::{Edge, Graph, Node, Work};
use super::schedule::{NONE, Schedule};
use super::tokens::Tokens;
use crate::input::{Lines, Source, integer, packed, quoted};
use crate::trace::hop::{GRAPH, MAGIC};
use crate::trace::reader::{checked_bytes, checked_rank, checked_ranks, checked_tag};

/// The most lines, and the most operations. They are numbered in 32 bits.
const MAX_COUNT: u64 = 1 << 31;

#[inline(always)]
fn is(word: &[u8], keyword: &str) -> bool {
    word == keyword.as_bytes() || word.eq_ignore_ascii_case(keyword.as_bytes())
}

/// An operation of the block being read.
struct Draft {
    /// Counted from the line that opens the block.
    line: u32,
    peer: u32,
    /// `None` for a label that so far only a dependency has named.
    work: Option<Work>,
}

/// The block being read. Its memory serves the next one too.
#[derive(Default)]
struct Block {
    /// Labels of up to 8 bytes, packed into their key.
    short_labels: FxHashMap<u64, u32>,
    long_labels: FxHashMap<Vec<u8>, u32>,
    drafts: Vec<Draft>,
    edges: Vec<(u32, Edge)>,
    graph: Graph,
}

impl Block {
    #[inline]
    fn node(&mut self, label: &[u8], line: u32) -> u32 {
        let new = self.drafts.len() as u32;
        let node = match packed(label) {
            Some(key) => *self.short_labels.entry(key).or_insert(new),
            None => match self.long_labels.get(label) {
                Some(&node) => node,
                None => *self.long_labels.entry(label.into()).or_insert(new),
            },
        };
        if node == new {
            self.drafts.push(Draft { line, peer: NONE, work: None });
        }
        node
    }

    /// Reads a statement that opens with `first`.
    #[inline]
    fn statement(&mut self, first: &[u8], tokens: &mut Tokens, line: u32, ranks: u32) -> Result<Option<()>> {
        let Some(second) = tokens.word() else { return Ok(None) };
        let on_start = is(second, "irequires");
        if on_start || is(second, "requires") {
            let (Some(earlier), None) = (tokens.word(), tokens.word()) else { return Ok(None) };
            let edge = Edge { to: self.node(first, line), on_start };
            let from = self.node(earlier, line);
            self.edges.push((from, edge));
            return Ok(Some(()));
        }
        let label = (second == b":").then_some(first);
        let head = if label.is_some() { tokens.word().zip(tokens.word()) } else { Some((first, second)) };
        let Some((name, amount)) = head else { return Ok(None) };
        let Some((work, peer)) = work(name, amount, tokens, ranks)? else { return Ok(None) };
        let draft = Draft { line, peer, work: Some(work) };
        match label.map(|label| self.node(label, line) as usize) {
            Some(node) if self.drafts[node].work.is_some() => {
                return Err(Error::input(format!("the label {} is used twice in this rank", quoted(first))));
            }
            Some(node) => self.drafts[node] = draft,
            None => self.drafts.push(draft),
        }
        Ok(Some(()))
    }

    /// The graph of the block, which is one of `known` if it can be. An error comes with its line.
    fn graph(&mut self, known: &mut FxHashSet<Arc<Graph>>) -> Result<Arc<Graph>, (u32, &'static str)> {
        let Block { drafts, edges, graph, .. } = self;
        edges.sort_by_key(|(from, _)| *from);
        graph.nodes.clear();
        graph.edges.clear();
        graph.edges.extend(edges.iter().map(|(_, edge)| *edge));
        let mut first_edge = 0;
        for (index, &Draft { line, work, .. }) in (0..).zip(&*drafts) {
            let work = work.ok_or((line, "no operation of this rank has one of these labels"))?;
            graph.nodes.push(Node { work, line, first_edge: first_edge as u32 });
            first_edge += edges[first_edge..].iter().take_while(|(from, _)| *from == index).count();
        }
        graph.has_cpus = graph.nodes.iter().any(|node| matches!(node.work, Work::Calc { cpu: 1.., .. }));
        if let Some(same) = known.get(graph) {
            return Ok(same.clone());
        }
        if let Some(node) = graph.blocked_by_cycle() {
            return Err((node.line, "this operation waits for a cycle of dependencies; break it"));
        }
        graph.nodes.shrink_to_fit();
        graph.edges.shrink_to_fit();
        let new = Arc::new(std::mem::take(graph));
        known.insert(new.clone());
        Ok(new)
    }

    fn clear(&mut self) {
        // Clearing takes time by capacity, which one large rank must not leave to many small ones.
        let room = 4 * self.drafts.len() + 64;
        self.short_labels.clear();
        self.short_labels.shrink_to(room);
        self.long_labels.clear();
        self.long_labels.shrink_to(room);
        self.drafts.clear();
        self.edges.clear();
    }
}

/// `send SIZEb to RANK`, `recv SIZEb from RANK` or `calc TIME` with their options, and the peer.
#[inline]
fn work(name: &[u8], amount: &[u8], tokens: &mut Tokens, ranks: u32) -> Result<Option<(Work, u32)>> {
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
            cpu = u16::try_from(integer(value)?).map_err(|_| Error::input("a cpu is numbered 0 to 65535"))?;
        } else if is(key, "nic") {
            integer(value)?;
        } else {
            return Ok(None);
        }
    }
    let bytes =
        || checked_bytes(integer(if let [count @ .., b'b' | b'B'] = amount { count } else { amount })?, 1);
    Ok(match peer {
        Some(peer) if is(name, "send") => {
            Some((Work::Send { tag: checked_tag(tag)?, bytes: bytes()? }, checked_rank(peer, ranks)?.0))
        }
        Some(peer) if is(name, "recv") => {
            let capacity = bytes()?;
            let from = if peer == -1 { NONE } else { checked_rank(peer, ranks)?.0 };
            Some((Work::Recv { tag: (tag != -1).then(|| checked_tag(tag)).transpose()?, capacity }, from))
        }
        None if is(name, "calc") => match u64::try_from(integer(amount)?).map(Time::from_nanos) {
            Ok(Time::NEVER) => return Err(Error::clock_overflow()),
            Ok(time) => Some((Work::Calc { time, cpu }, NONE)),
            Err(_) => return Err(Error::input("a calc cannot be negative")),
        },
        _ => None,
    })
}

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
    blocks: Blocks,
    graphs: FxHashSet<Arc<Graph>>,
    block: Block,
    /// The rank of that block, and the line that opens it.
    open: Option<(Rank, u32)>,
}

impl Parser {
    /// A statement outside the blocks.
    fn header(&mut self, key: &[u8], tokens: &mut Tokens, line: u32) -> Result<()> {
        let of_rank = &mut self.blocks.of_rank;
        match (tokens.word(), tokens.word()) {
            (Some(b"1"), None) if is(key, MAGIC) && of_rank.is_empty() => {}
            (None, _) if is(key, GRAPH) && of_rank.is_empty() => {}
            (Some(count), None) if is(key, "num_ranks") && of_rank.is_empty() => {
                *of_rank = vec![None; checked_ranks(integer(count)?, MAX_RANKS as u32)? as usize];
            }
            (Some(rank), None) if is(key, "rank") && !of_rank.is_empty() => {
                let rank = checked_rank(integer(rank)?, of_rank.len() as u32)?;
                if of_rank[rank.index()].is_some() {
                    return Err(Error::input(format!("rank {rank} has two blocks; join them")));
                }
                self.open = Some((rank, line));
            }
            _ => return Err(Error::input("expected `num_ranks N` once, and then blocks `rank R { ... }`")),
        }
        Ok(())
    }

    fn close(&mut self, source: &Source) -> Result<()> {
        let (rank, start) = self.open.take().ok_or_else(|| Error::input("this `}` closes no block"))?;
        let graph = self.block.graph(&mut self.graphs);
        let graph =
            graph.map_err(|(line, problem)| Error::line(&source.path, (start + line).into(), problem))?;
        let Blocks { of_rank, schedules, cells } = &mut self.blocks;
        schedules.push(Schedule::new(graph, start, self.block.drafts.iter().map(|draft| draft.peer), cells));
        of_rank[rank.index()] = NonZeroU32::new(schedules.len() as u32);
        self.block.clear();
        Ok(())
    }

    #[inline]
    fn line(&mut self, source: &Source, number: u64, text: &[u8], tokens: &mut Tokens) -> Result<()> {
        if number.max((self.blocks.cells.len() + self.block.drafts.len()) as u64) > MAX_COUNT {
            return Err(Error::input(format!("there are over {MAX_COUNT} lines or operations; use fewer")));
        }
        let (line, ranks) = (number as u32, self.blocks.of_rank.len() as u32);
        loop {
            match (tokens.word(), self.open) {
                (None, _) => {}
                (Some(first), None) => self.header(first, tokens, line)?,
                (Some(first), Some((_, start))) => {
                    self.block.statement(first, tokens, line - start, ranks)?.ok_or_else(|| usage(text))?
                }
            }
            match tokens.brace() {
                Some(b'}') => self.close(source)?,
                Some(_) => {}
                None => return Ok(()),
            }
        }
    }
}

pub fn blocks(source: &Source) -> Result<Blocks> {
    let (mut parser, mut in_comment) = (Parser::default(), false);
    let mut lines = Lines::decoded(source)?;
    lines.each(source, |number, text| {
        let mut tokens = Tokens::new(text, in_comment);
        parser.line(source, number, text, &mut tokens)?;
        in_comment = tokens.in_comment;
        Ok(true)
    })?;
    if parser.open.is_some() || in_comment || parser.blocks.of_rank.is_empty() {
        let problem = "the file ends before `num_ranks`, or inside a block or a comment; it is cut short";
        return Err(Error::line(&source.path, lines.number.max(1), problem));
    }
    // A rank without a block is idle, but LogGOPSim reads on until it has that of the last.
    let Blocks { of_rank, cells, .. } = &parser.blocks;
    let has_none = |rank: &u32| of_rank.get(*rank as usize) == Some(&None);
    let mut needed = std::iter::once(of_rank.len() as u32 - 1).chain(cells.iter().map(|cell| cell.peer));
    if let Some(rank) = of_rank.contains(&None).then(|| needed.find(has_none)).flatten() {
        let problem = format!(
            "the trace is cut short or incomplete: rank {rank} has no block; copy the file again, or add `rank {rank} {{ }}`"
        );
        return Err(Error::line(&source.path, lines.number, problem));
    }
    Ok(parser.blocks)
}
