//! Reads GOAL text into a graph for each rank.

use hopsim_sim::program::MAX_RANKS;
use hopsim_sim::{Error, Rank, Result, Time};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Edge, Graph, Node, Work};
use crate::trace::input::{Lines, Source, integer, lowercase, packed, quoted};
use crate::trace::reader::{checked_bytes, checked_rank, checked_ranks, checked_tag};

/// Blanks, marks and the start of a comment, by byte.
static ENDS_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 256 {
        table[byte] = matches!(byte as u8, 0..=b' ' | b':' | b'{' | b'}' | b'/');
        byte += 1;
    }
    table
};

/// Splits a line into words and the marks `:`, `{` and `}`, leaving comments out.
fn split<'a>(mut line: &'a [u8], in_comment: &mut bool, tokens: &mut SmallVec<[&'a [u8]; 12]>) {
    loop {
        let len = match line {
            [] => return,
            [b'*', b'/', ..] if *in_comment => {
                *in_comment = false;
                2
            }
            [byte, ..] if *in_comment || *byte <= b' ' => 1,
            [b'/', b'/', ..] | [b'#', ..] => return,
            [b'/', b'*', ..] => {
                *in_comment = true;
                2
            }
            _ => {
                let len =
                    line.iter().position(|&byte| ENDS_WORD[usize::from(byte)]).unwrap_or(line.len()).max(1);
                tokens.push(&line[..len]);
                len
            }
        };
        line = &line[len..];
    }
}

/// The block being read.
#[derive(Default)]
struct Block {
    /// Labels of up to 8 bytes, packed into their key.
    short_labels: FxHashMap<u64, u32>,
    long_labels: FxHashMap<Vec<u8>, u32>,
    /// `None` for a label that so far only a dependency has named, with that line.
    nodes: Vec<(u64, Option<Work>)>,
    edges: Vec<(u32, Edge)>,
}

impl Block {
    fn node(&mut self, label: &[u8], line: u64) -> u32 {
        let new = self.nodes.len() as u32;
        let node = *match packed(label) {
            Some(key) => self.short_labels.entry(key).or_insert(new),
            None => self.long_labels.entry(label.into()).or_insert(new),
        };
        if node == new {
            self.nodes.push((line, None));
        }
        node
    }

    /// Moves the block's nodes into a graph.
    fn close(&mut self, source: &Source) -> Result<Graph> {
        let mut nodes = Vec::with_capacity(self.nodes.len());
        for (line, work) in self.nodes.drain(..) {
            let unknown =
                || Error::line(&source.path, line, "no operation of this rank has one of these labels");
            let work = work.ok_or_else(unknown)?;
            nodes.push(Node { work, line, first_edge: 0, missing: 0 });
        }
        // Fresh maps, since clearing large ones for each of many small ranks would be slow.
        (self.short_labels, self.long_labels) = Default::default();
        self.edges.sort_by_key(|(from, _)| *from);
        let mut edges = self.edges.iter().enumerate().peekable();
        for index in 0..nodes.len() {
            nodes[index].first_edge = edges.peek().map_or(self.edges.len(), |(at, _)| *at) as u32;
            while let Some((_, (_, edge))) = edges.next_if(|(_, (from, _))| *from as usize == index) {
                nodes[edge.to as usize].missing += 1;
            }
        }
        let graph = Graph { nodes, edges: self.edges.drain(..).map(|(_, edge)| edge).collect() };
        match graph.blocked_by_cycle() {
            Some(line) => Err(Error::line(
                &source.path,
                line,
                "this operation waits for a cycle of dependencies; break it",
            )),
            None => Ok(graph),
        }
    }
}

/// `send SIZEb to RANK`, `recv SIZEb from RANK` or `calc TIME`, and their options.
fn work(tokens: &[&[u8]], ranks: u32) -> Result<Work> {
    let usage = || {
        Error::input(format!(
            "{} is not a GOAL statement; write `LABEL: send 8b to 1 [tag 0]`, \
             `LABEL: recv 8b from 0 [tag 0]`, `LABEL: calc 100` or `LABEL requires LABEL`",
            quoted(&tokens.join(&b' '))
        ))
    };
    let mut buffer = [0; 24];
    let [name, amount, options @ ..] = tokens else { return Err(usage()) };
    let options = if options.first().is_some_and(|unit| unit.eq_ignore_ascii_case(b"b")) {
        &options[1..]
    } else {
        options
    };
    let (mut peer, mut tag, mut cpu) = (None, 0, 0);
    for option in options.chunks(2) {
        let [key, value] = option else { return Err(usage()) };
        match lowercase(key, &mut buffer) {
            b"to" | b"from" => peer = Some(integer(value)?),
            b"tag" => tag = integer(value)?,
            b"cpu" => {
                cpu = u16::try_from(integer(value)?)
                    .map_err(|_| Error::input("a cpu is numbered 0 to 65535"))?
            }
            b"nic" => drop(integer(value)?),
            _ => return Err(usage()),
        }
    }
    let bytes = || {
        checked_bytes(integer(amount.strip_suffix(b"b").or(amount.strip_suffix(b"B")).unwrap_or(amount))?, 1)
    };
    match (lowercase(name, &mut buffer), peer) {
        (b"send", Some(peer)) => {
            Ok(Work::Send { to: checked_rank(peer, ranks)?, tag: checked_tag(tag)?, bytes: bytes()? })
        }
        (b"recv", Some(peer)) => {
            bytes()?;
            let from = (peer != -1).then(|| checked_rank(peer, ranks)).transpose()?;
            Ok(Work::Recv { from, tag: (tag != -1).then(|| checked_tag(tag)).transpose()? })
        }
        (b"calc", None) => match u64::try_from(integer(amount)?).map(Time::from_nanos) {
            Ok(Time::NEVER) => Err(Error::clock_overflow()),
            Ok(time) => Ok(Work::Calc { time, cpu }),
            Err(_) => Err(Error::input("a calc cannot be negative")),
        },
        _ => Err(usage()),
    }
}

/// The graph of each rank; empty for a rank that has no block.
pub fn graphs(source: &Source) -> Result<Vec<Graph>> {
    let mut graphs: Vec<Option<Graph>> = Vec::new();
    let (mut block, mut open, mut in_comment) = (Block::default(), None::<Rank>, false);
    let mut lines = Lines::decoded(source)?;
    lines.each(source, |line, text| {
        let mut tokens = SmallVec::new();
        split(text, &mut in_comment, &mut tokens);
        let mut rest = &tokens[..];
        let is = |word: &[u8], keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
        while !rest.is_empty() {
            let (statement, after) = rest
                .split_at(rest.iter().position(|token| matches!(*token, b"{" | b"}")).unwrap_or(rest.len()));
            match (statement, open) {
                ([], _) => {}
                ([key, count], None) if is(key, "num_ranks") && graphs.is_empty() => {
                    graphs.resize_with(checked_ranks(integer(count)?, MAX_RANKS as u32)? as usize, || None);
                }
                ([key, rank], None) if is(key, "rank") && !graphs.is_empty() => {
                    let rank = *open.insert(checked_rank(integer(rank)?, graphs.len() as u32)?);
                    if graphs[rank.index()].is_some() {
                        return Err(Error::input(format!("rank {rank} has two blocks; join them")));
                    }
                }
                (_, None) => {
                    return Err(Error::input(
                        "expected `num_ranks N` once, and then blocks `rank R { ... }`",
                    ));
                }
                ([later, key, earlier], _) if is(key, "requires") || is(key, "irequires") => {
                    let edge = Edge { to: block.node(later, line), on_start: is(key, "irequires") };
                    let from = block.node(earlier, line);
                    block.edges.push((from, edge));
                }
                ([label, b":", tokens @ ..], _) => {
                    let node = block.node(label, line) as usize;
                    if block.nodes[node].1.is_some() {
                        return Err(Error::input(format!(
                            "the label {} is used twice in this rank",
                            quoted(label)
                        )));
                    }
                    block.nodes[node] = (line, Some(work(tokens, graphs.len() as u32)?));
                }
                (tokens, _) => block.nodes.push((line, Some(work(tokens, graphs.len() as u32)?))),
            }
            if matches!(after.first(), Some(&b"}")) {
                let rank = open.take().ok_or_else(|| Error::input("this `}` closes no block"))?;
                graphs[rank.index()] = Some(block.close(source)?);
            }
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(true)
    })?;
    if open.is_some() || in_comment || graphs.is_empty() {
        let problem = "the file ends before `num_ranks`, or inside a block or a comment; it is cut short";
        return Err(Error::line(&source.path, lines.number.max(1), problem));
    }
    Ok(graphs.into_iter().map(Option::unwrap_or_default).collect())
}
