//! Hostfiles and rankfiles. What they say about cores is ignored.
//!
//! One reader takes the hostfiles of Open MPI, MPICH, Slurm, PBS and LSF. They differ in one thing:
//! Open MPI gives all the slots of a repeated host in a row, and the others keep the order of the lines.

use std::collections::HashSet;
use std::net::Ipv6Addr;
use std::path::Path;

use hopsim_sim::{Error, Result};
use hopsim_topologies::{HostListParser, TextFile, split_outside_brackets};

use super::names::{canonical, short};

const FORM: &str = "write lines such as `node01 slots=4`";

/// A host, with the ranks that one line gives it.
#[derive(Default)]
pub struct Host {
    pub name: String,
    /// Set if it has no name, and stands for nodes that no other line names.
    pub empty: Option<EmptyNodes>,
    pub slots: u32,
    /// The most ranks that the host may have.
    pub max_slots: Option<u32>,
    pub line: u64,
}

/// Open MPI's `+e` and `+e:3`.
#[derive(Clone, Copy)]
pub enum EmptyNodes {
    All,
    Next(u32),
}

impl EmptyNodes {
    fn parse(word: &str) -> Option<EmptyNodes> {
        match word.strip_prefix("+e").or(word.strip_prefix("+E"))? {
            "" => Some(EmptyNodes::All),
            count => count.strip_prefix(':')?.parse().ok().map(EmptyNodes::Next),
        }
    }
}

/// The hosts that a job names.
#[derive(Default)]
pub struct Hosts {
    pub list: Vec<Host>,
    /// Whether the file has syntax that only Open MPI reads.
    pub is_open_mpi: bool,
    /// Whether it has syntax that Open MPI does not read.
    pub is_in_order: bool,
    /// Whether it binds ranks to cores.
    pub binds: bool,
}

/// A line without its comments: `#` and `//` to its end, and `/* */`, which `in_block` carries over.
fn uncommented(mut line: &str, in_block: &mut bool) -> String {
    let mut text = String::new();
    loop {
        if *in_block {
            let Some((_, rest)) = line.split_once("*/") else { return text };
            (line, *in_block) = (rest, false);
        }
        let mut marks = line.match_indices(['#', '/']).map(|(at, _)| at);
        let end = marks.find(|&at| ["#", "//", "/*"].iter().any(|mark| line[at..].starts_with(mark)));
        let (code, comment) = line.split_at(end.unwrap_or(line.len()));
        text.push_str(code);
        let Some(rest) = comment.strip_prefix("/*") else { return text };
        text.push(' ');
        (line, *in_block) = (rest, true);
    }
}

/// Calls `read` with the words of each line that holds more than a comment, and with its number.
fn each_line(path: &Path, mut read: impl FnMut(&[&str], u64) -> Result<(), String>) -> Result<()> {
    let source = TextFile::read(path, "placement")?;
    let (mut in_block, mut opened, mut is_empty) = (false, 0, true);
    for (number, line) in source.lines() {
        opened = if in_block { opened } else { number };
        let mut text = uncommented(line, &mut in_block);
        // Spaces are allowed around an equals sign.
        if text.split('=').any(|part| part.trim() != part) {
            text = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        }
        let words: Vec<_> = text.split_whitespace().collect();
        if !words.is_empty() {
            is_empty = false;
            read(&words, number).map_err(|problem| source.error(number, problem))?;
        }
    }
    if in_block {
        return Err(source.error(opened, "the comment never ends; close it with */"));
    }
    if is_empty { Err(Error::file(path, "it names no host; give one on each line")) } else { Ok(()) }
}

/// A name without a `user@` before it. `+n3` is the fourth node of the job's allocation, which here is
/// the whole machine.
fn host_name(word: &str) -> Result<&str, String> {
    let name = word.split_once('@').map_or(word, |(_, name)| name);
    match name.strip_prefix("+n").filter(|number| number.parse::<u32>().is_ok()) {
        Some(number) => Ok(number),
        None if name.is_empty() || name.starts_with('+') || name.contains(['@', '=', ';', '"', '^']) => {
            Err(format!("`{word}` is no host name; {FORM}"))
        }
        None => Ok(name),
    }
}

/// The rank and host of a line such as `rank 0=node01 slot=1:0-2`.
fn rank_line<'a>(words: &[&'a str]) -> Option<(u32, &'a str)> {
    let [keyword, assignment, rest @ ..] = words else { return None };
    let (rank, name) = assignment.split_once('=').filter(|_| keyword.eq_ignore_ascii_case("rank"))?;
    let names_cores =
        |word: &&str| word.split_once('=').is_none_or(|(key, _)| key.to_lowercase().starts_with("slot"));
    rest.iter().all(names_cores).then_some((rank.parse().ok()?, name))
}

fn count(text: &str) -> Result<u32, String> {
    text.parse().map_err(|_| format!("`{text}` is no number of slots; {FORM}"))
}

impl Hosts {
    /// Those that have a name.
    pub fn named(&self) -> impl Iterator<Item = &Host> {
        self.list.iter().filter(|host| host.empty.is_none())
    }

    /// The `slots` and the `max_slots` among the words that follow a line's hosts.
    fn options(&mut self, words: &[&str]) -> Result<(Option<u32>, Option<u32>), String> {
        let (mut slots, mut max_slots) = (None, None);
        for word in words {
            let (key, value) = word.split_once('=').unwrap_or(("", word));
            let key = key.to_lowercase().replace('-', "_");
            let limited = key.strip_prefix("max_").or(key.strip_suffix("_max"));
            let (field, is_open_mpi) = match (limited.unwrap_or(&key), limited) {
                ("slots" | "cpu" | "count", Some(_)) => (&mut max_slots, true),
                ("slots" | "cpu" | "count", None) => (&mut slots, true),
                ("", None) if value.parse::<u32>().is_ok() => (&mut slots, false),
                ("", None) => return Err(format!("`{word}` is left over; {FORM}")),
                ("username" | "user_name" | "port" | "user" | "ifhn" | "binding", None) => {
                    self.binds |= key == "binding";
                    continue;
                }
                _ => return Err(format!("`{word}` is not known; {FORM}")),
            };
            if field.replace(count(value)?).is_some() {
                return Err(format!("`{word}` gives a second number of slots; keep one"));
            }
            self.is_open_mpi |= is_open_mpi;
            self.is_in_order |= !is_open_mpi;
        }
        Ok((slots, max_slots))
    }
}

/// The pieces of `a*2,n[1,3]*4` or `a:2,b:4`: a list of hosts, and the count after it.
fn counted_lists(word: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let is_address = word.rsplit('@').next().is_some_and(|name| name.parse::<Ipv6Addr>().is_ok());
    let counted = move |piece| match str::split_once(piece, [':', '*']) {
        Some((list, count)) if !is_address && EmptyNodes::parse(piece).is_none() => (list, Some(count)),
        _ => (piece, None),
    };
    split_outside_brackets(word, |c| c == ',').map(counted)
}

/// Lines such as `name`, `name slots=4` and `^name` (Open MPI), `name:4` (MPICH), `name*4` (Slurm) and
/// `name 4` (LSF).
pub fn hostfile(path: &Path, parser: &mut HostListParser) -> Result<Hosts> {
    let (mut hosts, mut lists, mut excluded) = (Hosts::default(), Vec::new(), Vec::new());
    each_line(path, |words, line| {
        let (first, rest) = rank_line(words).map_or((words[0], &words[1..]), |(_, name)| (name, &[][..]));
        let (slots, max_slots) = hosts.options(rest)?;
        if let Some(list) = first.strip_prefix('^').or(first.split_once("@^").map(|(_, list)| list)) {
            hosts.is_open_mpi = true;
            excluded.push(parser.parse(host_name(list)?)?);
            return Ok(());
        }
        for (list, own) in counted_lists(first) {
            hosts.is_in_order |= own.is_some();
            if own.is_some() && slots.is_some() {
                return Err(format!("`{first}` has a second number of slots; keep one"));
            }
            let slots = own.map(count).transpose()?.or(slots).or(max_slots).unwrap_or(1);
            if let Some(most) = max_slots.filter(|&most| most < slots) {
                return Err(format!(
                    "{slots} slots are more than the most, {most}; raise that or lower them"
                ));
            }
            hosts.is_open_mpi |= list.starts_with('+');
            let list = if EmptyNodes::parse(list).is_some() { list } else { host_name(list)? };
            lists.push((parser.parse(list)?, slots, max_slots, line));
        }
        Ok(())
    })?;
    let excluded: HashSet<_> =
        excluded.iter().flat_map(|list| list.names()).map(|name| canonical(&name)).collect();
    let excluded_short: HashSet<_> = excluded.iter().map(|name| short(name)).collect();
    // A name without a domain matches any with one.
    let is_excluded = |name: &str| {
        let name = canonical(name);
        excluded.contains(&name) || excluded.contains(short(&name)) || excluded_short.contains(&*name)
    };
    for (list, slots, max_slots, line) in lists {
        let names = list.names().filter(|name| excluded.is_empty() || !is_excluded(name));
        let host = |name: String| Host { empty: EmptyNodes::parse(&name), name, slots, max_slots, line };
        hosts.list.extend(names.map(host));
    }
    if hosts.list.iter().all(|host| host.slots == 0) {
        return Err(Error::file(path, "no host with a slot is left; give at least one"));
    }
    Ok(hosts)
}

/// The host of each rank, from lines such as `rank 0=node01 slot=1:0-2` in any order.
pub fn rankfile(path: &Path) -> Result<Hosts> {
    let (mut ranks, mut binds) = (Vec::<(u32, Host)>::new(), false);
    each_line(path, |words, line| {
        let (rank, name) = rank_line(words)
            .filter(|(_, name)| !name.is_empty() && !name.contains('='))
            .ok_or("this is no line of a rankfile; write it like `rank 0=node01 slot=0`")?;
        binds |= words.len() > 2;
        ranks.push((rank, Host { name: host_name(name)?.to_owned(), slots: 1, line, ..Host::default() }));
        Ok(())
    })?;
    ranks.sort_by_key(|(rank, _)| *rank);
    match (0..).zip(&ranks).find(|(wanted, (rank, _))| rank != wanted) {
        Some((wanted, (rank, host))) if *rank < wanted => {
            Err(Error::line(path, host.line, format!("rank {rank} is placed twice; remove one line")))
        }
        Some((wanted, _)) => Err(Error::file(path, format!("rank {wanted} is missing; add a line for it"))),
        None => {
            Ok(Hosts { list: ranks.into_iter().map(|(_, host)| host).collect(), binds, ..Hosts::default() })
        }
    }
}
