//! Slurm's topology.conf and topology.yaml, in their tree and block forms.
//!
//! The file guides a scheduler. It gives neither speeds nor the number of cables, and often leaves
//! the upper levels out.

pub(super) mod conf;
pub(super) mod yaml;

use std::path::Path;
use std::rc::Rc;

use hopsim_sim::{Error, Result};
use petgraph::algo::toposort;
use petgraph::graph::DiGraph;

use super::source::error_on_line;
use super::{Draft, HostList, HostListParser, MAX_CABLES, Names, TextFile};
use crate::LinkChange;

/// A line of one of the files.
struct Place {
    file: Rc<Path>,
    line: u64,
}

impl Place {
    fn error(&self, message: impl Into<String>) -> Error {
        error_on_line(&self.file, self.line, message)
    }
}

/// The switches or blocks of a file, with their ranges not yet written out.
#[derive(Default)]
struct Listing {
    switches: Names,
    /// By switch: where it is defined, its hosts and its children.
    lists: Vec<(Place, HostList, HostList)>,
    all_hosts: HostListParser,
    all_children: HostListParser,
    /// How many of the switches are blocks.
    blocks: usize,
}

impl Listing {
    fn add(&mut self, place: Place, name: &str, hosts: &str, children: &str) -> Result<()> {
        if self.switches.number(name) as usize != self.lists.len() {
            return Err(place.error(format!("`{name}` is defined twice; merge the two")));
        }
        let admit =
            |tally: &mut HostListParser, list| tally.admit(list).map_err(|problem| place.error(problem));
        let (hosts, children) =
            (admit(&mut self.all_hosts, hosts)?, admit(&mut self.all_children, children)?);
        self.lists.push((place, hosts, children));
        Ok(())
    }

    /// Fills a `draft` that has only its format and notes.
    fn into_draft(self, source: &TextFile, mut draft: Draft, taper: Option<f64>) -> Result<Draft> {
        let (Listing { switches, lists, blocks, .. }, mut nodes) = (self, Names::default());
        if let Some(empty) = lists.iter().position(|(_, hosts, children)| hosts.count + children.count == 0) {
            draft.notes.push(format!("`{}` has neither nodes nor switches under it", switches.list[empty]));
        }
        for (switch, (place, hosts, children)) in (0..).zip(lists) {
            draft
                .host_links
                .extend(hosts.names().map(|host| (nodes.number(&host), switch, LinkChange::default())));
            for child in children.names() {
                let undefined =
                    || place.error(format!("switch `{child}` is not defined; add it, or correct the name"));
                draft.cables.push((
                    switches.find(&child).ok_or_else(undefined)?,
                    switch,
                    LinkChange::default(),
                ));
            }
        }
        // Slurm reads these lists as sets.
        for list in [&mut draft.host_links, &mut draft.cables] {
            list.sort_by_key(|cable| (cable.0, cable.1));
            list.dedup();
        }
        (draft.nodes, draft.switches) = (nodes.list, switches.list);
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
}

/// Gives each switch the cables up that `taper` asks for, or notes the taper that one cable makes.
fn widen(source: &TextFile, draft: &mut Draft, taper: Option<f64>) -> Result<()> {
    let tree = DiGraph::<(), ()>::from_edges(draft.cables.iter().map(|cable| (cable.0, cable.1)));
    let upwards = toposort(&tree, None).map_err(|cycle| {
        let name = &draft.switches[cycle.node_id().index()];
        Error::file(
            source.path,
            format!("switch `{name}` is its own ancestor; list only the switches below it as its children"),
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
