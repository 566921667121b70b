//! Which node a host name means.
//!
//! A name without a domain means the same host as the one name that adds a domain to it. Two
//! different names with domains are never one node.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;

use hopsim_sim::{Error, NodeId, Result};
use hopsim_topologies::{Tally, Wired, unknown_among};

pub struct Names<'a> {
    wired: &'a Wired,
    /// The machine's own names in node order, if it has any.
    stated: Vec<String>,
    /// By each name in use, in full: its node, or why it has none.
    nodes: HashMap<String, Result<u32, String>>,
    /// How names were numbered on a machine that has none.
    assumed: Option<&'static str>,
}

/// A name in lower case and without a final dot, or an IP address in its usual spelling.
pub fn full(name: &str) -> String {
    name.parse::<IpAddr>()
        .map_or_else(|_| name.trim_end_matches('.').to_lowercase(), |address| address.to_string())
}

fn is_address(name: &str) -> bool {
    name.parse::<IpAddr>().is_ok()
}

/// A name without its domain. An IP address stays whole.
pub fn short(name: &str) -> &str {
    name.split_once('.').filter(|_| !is_address(name)).map_or(name, |(host, _)| host)
}

/// What stands before the number that a name ends in, and that number.
fn numbered(name: &str) -> Option<(&str, u32)> {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((stem, name[stem.len()..].parse().ok()?))
}

/// By short name: the places of the `names` that have it.
fn by_short_name<'b>(names: impl Iterator<Item = &'b str>) -> HashMap<&'b str, Vec<usize>> {
    let mut places = HashMap::<_, Vec<_>>::new();
    names.enumerate().for_each(|(place, name)| places.entry(short(name)).or_default().push(place));
    places
}

fn ambiguous(name: &str, one: &str, other: &str) -> String {
    format!("`{name}` could be `{one}` or `{other}`; write the name in full")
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
            distinct = names.stated.iter().map(|name| full(name)).collect::<HashSet<_>>().len() as u64;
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
        // A node has at most a number, a short name and a full one. More are enough to refuse a list of millions.
        let enough = 3 * self.wired.fabric.nodes() as usize + 1;
        let used: Vec<_> = used.map(full).filter(|name| seen.insert(name.clone())).take(enough).collect();
        if used.is_empty() {
            return;
        }
        if self.stated.is_empty() {
            self.stated.clone_from(&self.wired.fabric.node_names);
        }
        if self.stated.is_empty() { self.number(&used) } else { self.look_up(used) }
    }

    /// Finds each name among the machine's own.
    fn look_up(&mut self, used: Vec<String>) {
        let own: Vec<_> = self.stated.iter().map(|name| full(name)).collect();
        let exact: HashMap<_, _> = own.iter().map(String::as_str).zip(0..).collect();
        let (places, mut claimed) = (by_short_name(own.iter().map(String::as_str)), HashMap::new());
        for name in used {
            let is_short = short(&name) == name;
            let node = match (exact.get(&*name), places.get(short(&name)).map(Vec::as_slice)) {
                (Some(&node), _) => node,
                (_, Some(&[node])) if is_short || short(&own[node]) == own[node] => node,
                (_, Some(&[one, other, ..])) if is_short => {
                    self.nodes.insert(name.clone(), Err(ambiguous(&name, &own[one], &own[other])));
                    continue;
                }
                _ => continue,
            };
            let first = if is_short { &name } else { &*claimed.entry(node).or_insert_with(|| name.clone()) };
            let found = if *first == name {
                Ok(node as u32)
            } else {
                Err(format!(
                    "`{first}` and `{name}` would both be the machine's `{}`; use its own names",
                    own[node]
                ))
            };
            self.nodes.insert(name, found);
        }
    }

    /// Gives nodes to the names, on a machine that has none of its own.
    fn number(&mut self, used: &[String]) {
        let taken: HashSet<u32> = used.iter().filter_map(|name| name.parse().ok()).collect();
        let used = used.iter().map(String::as_str).filter(|name| name.parse::<u32>().is_err());
        let long: Vec<_> = used.clone().filter(|name| short(name) != *name).collect();
        let places = by_short_name(long.iter().copied());
        // Each name with its host, which goes by its short name if that is enough.
        let (mut meanings, mut hosts, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for name in used {
            let host = match places.get(short(name)).map(Vec::as_slice) {
                Some(&[one, other, ..]) if short(name) == name => {
                    self.nodes.insert(name.to_owned(), Err(ambiguous(name, long[one], long[other])));
                    continue;
                }
                Some([_, _, ..]) => name,
                _ => short(name),
            };
            meanings.push((name, host));
            hosts.extend(seen.insert(host).then_some(host));
        }
        if hosts.is_empty() {
            return;
        }
        let (rule, numbers) = self.by_final_numbers(&hosts).unwrap_or_else(|| {
            let free = (0..).filter(|node| !taken.contains(node));
            ("in the order in which they are first named", free.take(hosts.len()).collect())
        });
        let nodes: HashMap<_, _> = hosts.into_iter().zip(numbers).collect();
        self.nodes.extend(meanings.into_iter().map(|(name, host)| (name.to_owned(), Ok(nodes[host]))));
        self.assumed = Some(rule);
    }

    /// The nodes of hosts whose names differ only in a final number, and the rule that gave them.
    fn by_final_numbers(&self, hosts: &[&str]) -> Option<(&'static str, Vec<u32>)> {
        let (stem, count) = (numbered(hosts[0])?.0, self.wired.fabric.nodes());
        let number = |host| numbered(host).filter(|(own, _)| *own == stem).map(|(_, number)| number);
        let numbers = hosts.iter().copied().map(number).collect::<Option<Vec<_>>>()?;
        let from_one = !numbers.contains(&0) && numbers.contains(&count);
        let nodes: Vec<_> = numbers.iter().map(|number| number - u32::from(from_one)).collect();
        // `n1` and `n01` are two hosts, and addresses may start anywhere.
        let are_distinct = nodes.iter().collect::<HashSet<_>>().len() == nodes.len();
        let are_offset = is_address(hosts[0]) && nodes.iter().any(|&node| node >= count);
        (are_distinct && !are_offset)
            .then_some((if from_one { "by their numbers from 1" } else { "by their numbers from 0" }, nodes))
    }

    /// The node that `name` means. A bare number is a node's number.
    pub fn node(&self, name: &str) -> Result<NodeId, String> {
        let count = self.wired.fabric.nodes();
        match self.nodes.get(&full(name)).cloned().transpose()?.or(name.parse().ok()) {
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
