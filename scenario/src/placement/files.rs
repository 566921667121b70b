//! Hostfiles and rankfiles. What they say about cores is ignored.

use std::path::Path;

use hopsim_sim::{Error, Result};
use hopsim_topologies::{Source, Tally};

/// A host, with the ranks that one line gives it.
pub struct Host {
    pub name: String,
    pub slots: u32,
    pub line: u64,
}

/// Calls `read` with each line that holds more than a comment, and with its number.
fn each_line(path: &Path, mut read: impl FnMut(&str, u64) -> Result<(), String>) -> Result<()> {
    let source = Source::read(path, "placement")?;
    if source.statements().next().is_none() {
        return Err(Error::file(path, "it names no host; give one on each line"));
    }
    source.statements().try_for_each(|(number, line)| {
        // Spaces are allowed around an equals sign.
        let line = line.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        read(&line, number).map_err(|problem| source.error(number, problem))
    })
}

/// Lines such as `name`, `name slots=4`, `name:4` (MPICH), `name*4` (Slurm) and `name 4` (LSF).
pub fn hostfile(path: &Path, tally: &mut Tally) -> Result<Vec<Host>> {
    let mut lists = Vec::new();
    each_line(path, |text, line| {
        let mut words = text.split_whitespace();
        let first = words.next().unwrap_or_default();
        let (list, mut slots) = first.split_once([':', '*']).map_or((first, None), |(a, b)| (a, Some(b)));
        let mut most = None;
        for word in words {
            match word.split_once('=').map(|(key, value)| (key.to_lowercase().replace('-', "_"), value)) {
                Some((key, value)) => match key.as_str() {
                    "slots" | "cpu" | "count" => slots = Some(value),
                    "max_slots" | "slots_max" => most = Some(value),
                    "user" | "username" | "port" | "binding" | "ifhn" => {}
                    _ => return Err(format!("`{word}` is not known; write lines such as `node01 slots=4`")),
                },
                None if slots.is_none() => slots = Some(word),
                None => return Err(format!("`{word}` is left over; write lines such as `node01 slots=4`")),
            }
        }
        let slots = slots.or(most).unwrap_or("1");
        let slots = slots
            .parse()
            .map_err(|_| format!("`{slots}` is no number of slots; write lines such as `node01 slots=4`"))?;
        let list = list.rsplit('@').next().unwrap_or(list);
        lists.push((tally.admit(list)?, slots, line));
        Ok(())
    })?;
    let hosts = lists
        .iter()
        .flat_map(|&(ref list, slots, line)| list.names().map(move |name| Host { name, slots, line }));
    let hosts: Vec<_> = hosts.collect();
    if hosts.iter().all(|host| host.slots == 0) {
        return Err(Error::file(path, "no host has a slot; give each at least one"));
    }
    Ok(hosts)
}

/// The host of each rank, from lines such as `rank 0=node01 slot=1:0-2` in any order.
pub fn rankfile(path: &Path) -> Result<Vec<Host>> {
    let mut ranks: Vec<(u32, Host)> = Vec::new();
    each_line(path, |text, line| {
        let mut words = text.split_whitespace();
        let assignment = words.next().filter(|word| word.eq_ignore_ascii_case("rank")).and(words.next());
        let (rank, name) = assignment
            .and_then(|assignment| assignment.split_once('='))
            .and_then(|(rank, name)| Some((rank.parse().ok()?, name)))
            .filter(|(_, name)| !name.is_empty() && !name.contains('='))
            .ok_or("this is no line of a rankfile; write it like `rank 0=node01 slot=0`")?;
        // `+n3` is the fourth node of the job's allocation, which here is the whole machine.
        let name = name.strip_prefix("+n").unwrap_or(name).to_owned();
        ranks.push((rank, Host { name, slots: 1, line }));
        Ok(())
    })?;
    ranks.sort_by_key(|(rank, _)| *rank);
    match (0..).zip(&ranks).find(|(wanted, (rank, _))| rank != wanted) {
        Some((wanted, (rank, host))) if *rank < wanted => {
            Err(Error::line(path, host.line, format!("rank {rank} is placed twice; remove one line")))
        }
        Some((wanted, _)) => Err(Error::file(path, format!("rank {wanted} is missing; add a line for it"))),
        None => Ok(ranks.into_iter().map(|(_, host)| host).collect()),
    }
}
