//! Which node a host name means.

use std::collections::{HashMap, HashSet};

use hopsim_sim::{Error, NodeId, Result};
use hopsim_topologies::{Tally, Wired, unknown_among};

pub struct Names<'a> {
    wired: &'a Wired,
    /// The machine's own names in node order, if it has any.
    stated: Vec<String>,
    nodes: HashMap<String, u32>,
    /// How names were numbered on a machine that has none.
    assumed: Option<&'static str>,
}

/// A name without its domain and its letter case. An IP address stays whole.
fn short(name: &str) -> String {
    let is_address = name.parse::<std::net::Ipv4Addr>().is_ok();
    name.split('.').next().filter(|_| !is_address).unwrap_or(name).to_lowercase()
}

/// What stands before the number that a name ends in, and that number.
fn numbered(name: &str) -> Option<(&str, u32)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((stem, name[stem.len()..].parse().ok()?))
}

impl<'a> Names<'a> {
    pub fn new(wired: &'a Wired, node_names: Option<&str>) -> Result<Names<'a>> {
        let (mut names, count) =
            (Names { wired, stated: Vec::new(), nodes: HashMap::new(), assumed: None }, wired.fabric.nodes());
        let Some(list) = node_names else { return Ok(names) };
        let refuse = |problem| Error::key("node_names", problem);
        let list = Tally::default().admit(list).map_err(refuse)?;
        let mut distinct = list.count;
        if distinct == u64::from(count) {
            names.stated = list.names().collect();
            names.nodes = names.stated.iter().map(|name| short(name)).zip(0..).collect();
            distinct = names.nodes.len() as u64;
        }
        if distinct != u64::from(count) {
            return Err(refuse(format!(
                "the machine has {count} nodes and the list {distinct} different names; name each node once"
            )));
        }
        Ok(names)
    }

    /// Settles what the names in use mean.
    pub fn learn<'b>(&mut self, used: impl Iterator<Item = &'b str>) {
        let mut seen = HashSet::new();
        let names = used.filter(|name| name.parse::<u32>().is_err()).map(short);
        // One name more than there are nodes is enough to refuse a list of millions.
        let enough = self.wired.fabric.nodes() as usize + 1;
        let used: Vec<_> = names.filter(|name| seen.insert(name.clone())).take(enough).collect();
        if used.is_empty() || !self.stated.is_empty() {
            return;
        }
        if !self.wired.fabric.node_names.is_empty() {
            self.stated = self.wired.fabric.node_names.clone();
            // Names that differ only in their domains have to be given in full.
            let mut shorts: HashMap<_, Option<u32>> = HashMap::new();
            for (name, node) in self.stated.iter().zip(0..) {
                shorts.entry(short(name)).and_modify(|only| *only = None).or_insert(Some(node));
            }
            self.nodes = shorts.into_iter().filter_map(|(name, only)| Some((name, only?))).collect();
            self.nodes.extend(self.stated.iter().map(|name| name.to_lowercase()).zip(0..));
            return;
        }
        let stem = numbered(&used[0]).map(|(stem, _)| stem);
        let number = |name| numbered(name).filter(|(own, _)| Some(*own) == stem).map(|(_, number)| number);
        if let Some(numbers) = used.iter().map(|name| number(name)).collect::<Option<Vec<_>>>() {
            let from_one = !numbers.contains(&0) && numbers.contains(&self.wired.fabric.nodes());
            self.assumed = Some(if from_one { "by their numbers from 1" } else { "by their numbers from 0" });
            self.nodes = used.iter().cloned().zip(numbers.iter().map(|n| n - u32::from(from_one))).collect();
        } else {
            self.assumed = Some("in the order in which they are first named");
            for name in used {
                let next = self.nodes.len() as u32;
                self.nodes.entry(name).or_insert(next);
            }
        }
    }

    /// The node that `name` means. A bare number is a node's number.
    pub fn node(&self, name: &str) -> Result<NodeId, String> {
        let count = self.wired.fabric.nodes();
        let known = self.nodes.get(&name.to_lowercase()).or_else(|| self.nodes.get(&short(name)));
        match known.copied().or(name.parse().ok()) {
            Some(node) if node < count => Ok(NodeId(node)),
            Some(node) => Err(format!(
                "`{name}` would be node {node}, but the machine has nodes 0 to {}; choose a larger machine, \
                 or list the names of its nodes under `node_names`",
                count - 1
            )),
            None => Err(unknown_among("host", name, &self.stated)),
        }
    }

    pub fn note(&self) -> Option<String> {
        self.assumed.map(|rule| format!("hosts are taken as nodes {rule}; `node_names` can say otherwise"))
    }
}
