//! Slurm's topology.conf and topology.yaml, in their tree and block forms.
//!
//! The file guides a scheduler. It gives neither speeds nor the number of cables, and often leaves
//! the upper levels out.

pub(super) mod conf;
pub(super) mod yaml;

use std::path::Path;
use std::rc::Rc;

use hopsim_sim::{Error, Result};
use itertools::Itertools;
use petgraph::algo::toposort;
use petgraph::graph::DiGraph;

use super::text_file::error_on_line;
use super::{HostList, HostListParser, Imported, MAX_CABLES, Names, TAPER_KEY, TextFile, number_of};
use crate::{LinkChange, refuse_if};

/// A line of one of the files.
struct Location {
    file: Rc<Path>,
    line: u64,
}

impl Location {
    fn error(&self, message: impl Into<String>) -> Error {
        error_on_line(&self.file, self.line, message)
    }
}

/// The switches or blocks of a file, with their ranges not yet written out.
#[derive(Default)]
struct SwitchList {
    switches: Names,
    /// By switch: where it is defined, its hosts and its children.
    lists: Vec<(Location, HostList, HostList)>,
    all_hosts: HostListParser,
    all_children: HostListParser,
    /// How many of the switches are blocks.
    blocks: usize,
}

impl SwitchList {
    fn add(&mut self, place: Location, name: &str, hosts: &str, children: &str) -> Result<()> {
        if !self.switches.insert(name.to_owned()) {
            return Err(place.error(format!("`{name}` is defined twice; merge the two")));
        }
        let hosts = self.all_hosts.parse(hosts).map_err(|problem| place.error(problem))?;
        let children = self.all_children.parse(children).map_err(|problem| place.error(problem))?;
        self.lists.push((place, hosts, children));
        Ok(())
    }

    /// Completes `imported`, which has only its format and notes so far.
    fn finish(self, source: &TextFile, mut imported: Imported, taper: Option<f64>) -> Result<Imported> {
        let (SwitchList { switches, lists, blocks, .. }, mut nodes) = (self, Names::default());
        if let Some(empty) = lists.iter().position(|(_, hosts, children)| hosts.count + children.count == 0) {
            imported.note(format!("`{}` has neither nodes nor switches under it", switches[empty]));
        }
        let (mut host_links, mut cables) = (Vec::new(), Vec::new());
        for (switch, (place, hosts, children)) in (0..).zip(lists) {
            host_links.extend(hosts.names().map(|host| (number_of(&mut nodes, &host), switch)));
            for child in children.names() {
                let problem = || format!("switch `{child}` is not defined; add it, or correct the name");
                cables.push((
                    switches.get_index_of(&child).ok_or_else(|| place.error(problem()))? as u32,
                    switch,
                ));
            }
        }
        // Slurm reads these lists as sets.
        let cable = |(lower, upper)| (lower, upper, LinkChange::NONE);
        let as_set = |ends: Vec<_>| ends.into_iter().sorted().dedup().map(cable).collect();
        (imported.host_links, imported.cables) = (as_set(host_links), as_set(cables));
        (imported.nodes, imported.switches) = (Vec::from_iter(nodes), Vec::from_iter(switches));
        if let Some(twice) = imported.host_links.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            let name = &imported.nodes[twice[0].0 as usize];
            imported.note(format!("a node under several switches, such as {name}, has a NIC on each"));
        }
        if blocks > 0 {
            if blocks != imported.switches.len() {
                return Err(Error::file(source.path, "it has both blocks and switches; keep one form"));
            }
            if taper.is_none() {
                return Ok(Imported { nodes: imported.nodes, format: imported.format, ..Default::default() });
            }
            imported.cables.extend((0..blocks as u32).map(|block| cable((block, blocks as u32))));
            imported.switches.push("(top)".into());
            imported.note(format!("each of the {blocks} blocks was taken as a switch under one top switch"));
        }
        apply_taper(source, &mut imported, taper)?;
        Ok(imported)
    }
}

/// Gives each switch the cables up that `taper` asks for, or notes the taper that one cable makes.
fn apply_taper(source: &TextFile, imported: &mut Imported, taper: Option<f64>) -> Result<()> {
    let tree = DiGraph::<(), ()>::from_edges(imported.cables.iter().map(|cable| (cable.0, cable.1)));
    let upwards = toposort(&tree, None).map_err(|cycle| {
        let name = &imported.switches[cycle.node_id().index()];
        let remedy = "list only the switches below it as its children";
        Error::file(source.path, format!("switch `{name}` is its own ancestor; {remedy}"))
    })?;
    // The nodes whose traffic each cable carries; several parents share a switch's nodes.
    let (mut under, mut shares) = (vec![0.0; imported.switches.len()], Vec::new());
    imported.host_links.iter().for_each(|link| under[link.1 as usize] += 1.0);
    for child in upwards {
        let share = under[child.index()] / tree.neighbors(child).count() as f64;
        for parent in tree.neighbors(child) {
            under[parent.index()] += share;
            shares.push(((child.index() as u32, parent.index() as u32, LinkChange::NONE), share));
        }
    }
    let Some(taper) = taper else {
        imported.notes.extend(shares.iter().map(|(_, share)| *share).reduce(f64::max).map(|most| {
            format!(
                "the file does not count cables, so each listed pair of switches has one, for up to {most:.0} nodes; \
                 give `{TAPER_KEY}` (1 for none) to match the real tree"
            )
        }));
        return Ok(());
    };
    let count = |share: f64| (share / taper - 1e-9).ceil().max(1.0) as usize;
    let cables: usize = shares.iter().map(|(_, share)| count(*share)).sum();
    refuse_if(cables > MAX_CABLES, TAPER_KEY, &format!("it makes over {MAX_CABLES} cables; raise it"))?;
    imported.cables =
        shares.into_iter().flat_map(|(cable, share)| std::iter::repeat_n(cable, count(share))).collect();
    imported.note(format!("each switch was given a cable up for every {taper} of the nodes under it"));
    Ok(())
}
