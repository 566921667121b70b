//! Slurm's topology.conf, in its tree and block forms.
//!
//! The file guides a scheduler. It gives neither speeds nor the number of cables, and often leaves
//! the upper levels out.

use hopsim_sim::{Error, Result, unknown_name};
use petgraph::algo::toposort;
use petgraph::graph::DiGraph;

use super::hostlist::split_outside_brackets;
use super::source::{LONG_LINE, MAX_LINE_BYTES};
use super::{Draft, MAX_CABLES, Names, Source, Tally};
use crate::LinkChange;

const KEYS: [&str; 6] = ["SwitchName", "Switches", "Nodes", "LinkSpeed", "BlockName", "BlockSizes"];

pub(super) fn starts_record(line: &str) -> bool {
    let key = line.split_once('=').map(|(key, _)| key.trim());
    key.is_some_and(|key| KEYS.iter().chain(&["RingName"]).any(|known| known.eq_ignore_ascii_case(key)))
}

/// The lines without their comments, joined where one ends in a backslash.
fn records(source: &Source) -> Vec<(u64, String)> {
    let (mut records, mut continued) = (Vec::<(u64, String)>::new(), false);
    for (number, line) in source.statements() {
        let text = line.strip_suffix('\\').unwrap_or(line);
        match records.last_mut() {
            Some((_, record)) if continued => {
                // A list may break anywhere, but a new key needs a space before it.
                record.push_str(if starts_record(text) { " " } else { "" });
                record.push_str(text.trim_end());
            }
            _ => records.push((number, text.trim_end().to_owned())),
        }
        continued = line.ends_with('\\');
    }
    records
}

/// A record's value for each of [`KEYS`].
fn values(record: &str) -> Result<[Option<String>; 6], String> {
    if record.len() > MAX_LINE_BYTES {
        return Err(LONG_LINE.into());
    }
    let tight =
        record.split('=').map(str::trim).collect::<Vec<_>>().join("=").replace(", ", ",").replace('"', "");
    let mut values = [const { None }; 6];
    for pair in split_outside_brackets(&tight, char::is_whitespace) {
        let Some((key, value)) = pair.split_once('=') else {
            return Err(format!("`{pair}` is not Key=value; correct it, or start the line with #"));
        };
        if value.contains('=') && !value.starts_with('=') {
            return Err(format!("`{key}` has no value; give it one or remove it"));
        }
        let index = KEYS.iter().position(|known| known.eq_ignore_ascii_case(key)).ok_or_else(|| {
            format!("{}; for rings use the `torus` topology", unknown_name("key", key, KEYS))
        })?;
        if values[index].replace(value.to_owned()).is_some() {
            return Err(format!("`{key}` is given twice; put each switch on a line of its own"));
        }
    }
    Ok(values)
}

pub(super) fn read(source: &Source, taper: Option<f64>) -> Result<Draft> {
    let mut draft = Draft { format: "Slurm topology.conf", ..Draft::default() };
    let (mut nodes, mut switches, mut lists) = (Names::default(), Names::default(), Vec::new());
    let [mut all_hosts, mut all_children] = <[Tally; 2]>::default();
    let (mut blocks, mut speeds) = (0, false);
    for (line, record) in records(source) {
        let [switch, below, hosts, speed, block, sizes] =
            values(&record).map_err(|problem| source.error(line, problem))?;
        (blocks, speeds) = (blocks + usize::from(block.is_some()), speeds || speed.is_some());
        let name = match switch.or(block).filter(|name| !name.is_empty()) {
            Some(name) if switches.find(&name).is_none() => name,
            Some(name) => {
                return Err(source.error(line, format!("`{name}` is defined twice; merge the two lines")));
            }
            None if sizes.is_some() => continue,
            None => return Err(source.error(line, "the line names no switch; start it with SwitchName=NAME")),
        };
        let admit = |tally: &mut Tally, list: Option<String>| {
            tally.admit(&list.unwrap_or_default()).map_err(|problem| source.error(line, problem))
        };
        lists.push((
            line,
            switches.number(&name),
            admit(&mut all_hosts, hosts)?,
            admit(&mut all_children, below)?,
        ));
    }
    for (line, switch, hosts, children) in lists {
        draft
            .host_links
            .extend(hosts.names().map(|host| (nodes.number(&host), switch, LinkChange::default())));
        for child in children.names() {
            let undefined = || {
                source.error(line, format!("switch `{child}` is not defined; add a SwitchName={child} line"))
            };
            draft.cables.push((switches.find(&child).ok_or_else(undefined)?, switch, LinkChange::default()));
        }
    }
    // Slurm reads these lists as sets.
    for list in [&mut draft.host_links, &mut draft.cables] {
        list.sort_by_key(|cable| (cable.0, cable.1));
        list.dedup();
    }
    (draft.nodes, draft.switches) = (nodes.list, switches.list);
    if speeds {
        draft.notes.push("LinkSpeed has no unit and was ignored".into());
    }
    if let Some(twice) = draft.host_links.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        let name = &draft.nodes[twice[0].0 as usize];
        draft.notes.push(format!("a node under several switches, such as {name}, has a NIC on each"));
    }
    match (blocks, taper) {
        (0, _) => {}
        _ if blocks != draft.switches.len() => {
            return Err(Error::file(source.path, "it has both blocks and switches; keep one form"));
        }
        (_, None) => return Ok(Draft { nodes: draft.nodes, format: draft.format, ..Draft::default() }),
        (_, Some(_)) => {
            draft
                .cables
                .extend((0..blocks as u32).map(|block| (block, blocks as u32, LinkChange::default())));
            draft.switches.push("(top)".into());
            draft
                .notes
                .push(format!("each of the {blocks} blocks was taken as a switch under one top switch"));
        }
    }
    widen(source, &mut draft, taper)?;
    Ok(draft)
}

/// Gives each switch the cables up that `taper` asks for, or notes the taper that one cable makes.
fn widen(source: &Source, draft: &mut Draft, taper: Option<f64>) -> Result<()> {
    let tree = DiGraph::<(), ()>::from_edges(draft.cables.iter().map(|cable| (cable.0, cable.1)));
    let upwards = toposort(&tree, None).map_err(|cycle| {
        let name = &draft.switches[cycle.node_id().index()];
        Error::file(
            source.path,
            format!("switch `{name}` is its own ancestor; list only children under Switches="),
        )
    })?;
    // The nodes whose traffic each cable carries; several parents share a switch's nodes.
    let (mut under, mut shares) = (vec![0.0; draft.switches.len()], Vec::new());
    draft.host_links.iter().for_each(|link| under[link.1 as usize] += 1.0);
    for child in upwards {
        let share = under[child.index()] / tree.neighbors(child).count() as f64;
        for parent in tree.neighbors(child) {
            under[parent.index()] += share;
            shares.push(((child.index() as u32, parent.index() as u32, LinkChange::default()), share));
        }
    }
    let Some(taper) = taper else {
        draft.notes.extend(shares.iter().map(|(_, share)| *share).reduce(f64::max).map(|most| {
            format!(
                "the file does not count cables, so each listed pair of switches has one, for up to {most:.0} nodes; \
                 give `machine.topology.file.taper` (1 for none) to match the real tree"
            )
        }));
        return Ok(());
    };
    let count = |share: f64| (share / taper - 1e-9).ceil().max(1.0) as usize;
    if shares.iter().map(|(_, share)| count(*share)).sum::<usize>() > MAX_CABLES {
        return Err(Error::key(
            "machine.topology.file.taper",
            format!("it makes over {MAX_CABLES} cables; raise it"),
        ));
    }
    draft.cables =
        shares.into_iter().flat_map(|(cable, share)| std::iter::repeat_n(cable, count(share))).collect();
    draft.notes.push(format!("each switch was given a cable up for every {taper} of the nodes under it"));
    Ok(())
}
