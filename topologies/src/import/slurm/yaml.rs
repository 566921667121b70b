//! Slurm's topology.yaml: a list of named topologies, of which one is read.

use std::path::Path;
use std::rc::Rc;

use hopsim_sim::{Error, Result, unknown_name};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Location, SwitchList};
use crate::import::{Imported, NAME_KEY, TextFile};

const MAX_BYTES: usize = 16 << 20;
/// The most brackets that may be open at once. The parser's time grows with the square of that.
const MAX_OPEN_BRACKETS: usize = 32;
/// A longer line may hold the whole file, and is not searched again for each name.
const LONGEST_SEARCHED: usize = 1000;

#[derive(Deserialize)]
struct Topology {
    topology: String,
    #[serde(default)]
    cluster_default: bool,
    tree: Option<Tree>,
    block: Option<Blocks>,
    flat: Option<IgnoredAny>,
    ring: Option<IgnoredAny>,
    torus3d: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Tree {
    switches: Vec<Switch>,
}

#[derive(Deserialize)]
struct Blocks {
    blocks: Vec<Switch>,
}

/// A switch or a block.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Switch {
    #[serde(alias = "block")]
    switch: String,
    nodes: Option<String>,
    children: Option<String>,
}

/// The words of a line, without YAML's punctuation.
fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|c: char| c.is_whitespace() || "{}[],:\"'".contains(c))
        .filter(|word| !["", "-"].contains(word))
}

/// Whether a line is like `- topology: name`.
pub fn starts_topology(line: &str) -> bool {
    let key = line.trim_start_matches(['-', ' ', '[', '{', '"']).strip_prefix("topology");
    key.is_some_and(|rest| rest.trim_start_matches(['"', ' ']).starts_with(':'))
}

fn parse(source: &TextFile) -> Result<Vec<Topology>> {
    if source.text.len() > MAX_BYTES {
        return Err(Error::file(source.path, "it is over 16 MiB, the limit for a topology.yaml; use ranges"));
    }
    let mut open = 0usize;
    for (line, text) in source.statements() {
        for character in text.chars() {
            open = (open + usize::from("[{".contains(character)))
                .saturating_sub("]}".contains(character).into());
            if open > MAX_OPEN_BRACKETS {
                return Err(source.error(line, "too many brackets are open; close them"));
            }
            if character == '*' {
                return Err(source.error(line, "`*` is an alias, which is not read; write the value out"));
            }
        }
    }
    serde_yaml::from_str(&source.text).map_err(|error| {
        let line = error.location().map_or(1, |place| place.line() as u64);
        source.error(line, format!("as Slurm's topology.yaml, this cannot be read: {error}; correct it"))
    })
}

/// Reads the topology that is `wanted`, or else the cluster's default, or else the first.
pub fn read(source: &TextFile, wanted: Option<&str>, taper: Option<f64>) -> Result<Imported> {
    let all = parse(source)?;
    let names = || all.iter().map(|one| one.topology.as_str());
    let chosen = match wanted {
        Some(wanted) => (all.iter().find(|one| one.topology == wanted))
            .ok_or_else(|| Error::key(NAME_KEY, unknown_name("topology", wanted, names())))?,
        None => (all.iter().find(|one| one.cluster_default).or(all.first()))
            .ok_or_else(|| Error::file(source.path, "it lists no topology; add one"))?,
    };
    // The parser keeps no places, but the names come in the order of the lines.
    let (mut lines, mut last) = (source.statements().peekable(), 1);
    let file = Rc::<Path>::from(source.path);
    let mut place_of = |keys: &[&str], name: &str| {
        let states = |text: &str| {
            text.len() > LONGEST_SEARCHED
                || words(text).zip(words(text).skip(1)).any(|(key, word)| keys.contains(&key) && word == name)
        };
        while lines.next_if(|(_, text)| !states(text)).is_some() {}
        last = lines.peek().map_or(last, |(line, _)| *line);
        Location { file: file.clone(), line: last }
    };
    let (name, mut list) = (&chosen.topology, SwitchList::default());
    let start = place_of(&["topology"], name);
    let refuse = |problem: &str| {
        let others =
            if all.len() > 1 { format!(", or choose another with `{NAME_KEY}`") } else { String::new() };
        Err(start.error(format!("in this Slurm topology.yaml, `{name}` {problem}{others}")))
    };
    let switches = match chosen {
        Topology { tree: Some(_), block: Some(_), .. } => {
            return refuse("has both `tree` and `block`; keep one");
        }
        Topology { tree: Some(tree), .. } => &tree.switches,
        Topology { block: Some(block), .. } => {
            list.blocks = block.blocks.len();
            &block.blocks
        }
        Topology { ring: Some(_), .. } | Topology { torus3d: Some(_), .. } => {
            return refuse("is made of rings or tori; use `topology: {torus: {dims: [...]}}`");
        }
        Topology { flat: Some(_), .. } => {
            return refuse("is flat and so names no nodes; use `topology: {star: {nodes: N}}`");
        }
        _ => return refuse("has no type; give it a `tree` or a `block`"),
    };
    for Switch { switch, nodes, children } in switches {
        let [nodes, children] = [nodes, children].map(|list| list.as_deref().unwrap_or_default());
        list.add(place_of(&["switch", "block"], switch), switch, nodes, children)?;
    }
    let note =
        || format!("of the file's {} topologies, `{name}` was read; `{NAME_KEY}` chooses another", all.len());
    let notes = Vec::from_iter((all.len() > 1 && wanted.is_none()).then(note));
    list.finish(source, Imported { format: "Slurm topology.yaml", notes, ..Imported::default() }, taper)
}
