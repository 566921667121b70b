//! The user's own fabric, from ibnetdiscover, Slurm's topology.conf or an edge list.
//!
//! Each reader fills a [`Draft`] and notes what it had to assume. Hosts do not forward.

mod columns;
mod edge_list;
mod hostlist;
mod infiniband;
mod slurm;
mod source;

use std::path::PathBuf;

use hopsim_sim::fabric::Fabric;
use hopsim_sim::{Error, NicId, Result, SwitchId};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::choice::{GENERAL, names};
use crate::graph::Graph;
use crate::tables::Tables;
use crate::{Design, LinkChange, RoutingOptions, Wired};
pub use hostlist::{HostList, Tally, unknown_among};
pub use source::Source;

/// The most cables that ranges or a taper may make.
const MAX_CABLES: usize = 1 << 22;

/// A fabric read from a file, whose format is recognised from its content.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FabricFile {
    /// The output of `ibnetdiscover` or `ibnetdiscover -p`, a Slurm topology.conf, or an edge list.
    pub path: PathBuf,
    /// Whether `machine.link` and `machine.host_link` replace the file's own speeds. Default: they
    /// fill in only what the file leaves out.
    #[serde(default)]
    pub ignore_speeds: bool,
    /// For a Slurm file: the nodes under a switch per cable up from it, 1 for no taper. Default:
    /// one cable for each pair of switches listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taper: Option<f64>,
}

/// Names, numbered in the order in which they were met.
#[derive(Debug, Default)]
struct Names {
    list: Vec<String>,
    numbers: FxHashMap<String, u32>,
}

impl Names {
    fn number(&mut self, name: &str) -> u32 {
        self.find(name).unwrap_or_else(|| {
            self.numbers.insert(name.to_owned(), self.list.len() as u32);
            self.list.push(name.to_owned());
            self.list.len() as u32 - 1
        })
    }

    fn find(&self, name: &str) -> Option<u32> {
        self.numbers.get(name).copied()
    }
}

/// A node or switch, a switch, and what the file says of the cable between them.
type Cable = (u32, u32, LinkChange);

/// What a reader found.
#[derive(Debug, Default)]
struct Draft {
    format: &'static str,
    nodes: Vec<String>,
    switches: Vec<String>,
    /// Each is a NIC. A node's are in the order of their numbers.
    host_links: Vec<Cable>,
    cables: Vec<Cable>,
    notes: Vec<String>,
}

impl FabricFile {
    /// With `to_simulate`, a file that lacks what a simulation needs is refused; otherwise it is noted.
    pub(crate) fn wire(&self, design: &Design, options: &RoutingOptions, to_simulate: bool) -> Result<Wired> {
        let (_, up_down_class) = options.plain("fabric file", &GENERAL)?;
        let source = Source::read(&self.path, "machine.topology.file.path")?;
        let any_line = |test: fn(&str) -> bool| source.lines().any(|(_, line)| test(line));
        let is_slurm = any_line(slurm::starts_record);
        if self.taper.is_some_and(|taper| !(is_slurm && taper >= 0.01 && taper.is_finite())) {
            let remedy = if is_slurm {
                "give nodes per uplink, such as 1 or 2"
            } else {
                "only a Slurm file takes it; remove it"
            };
            return Err(Error::key("machine.topology.file.taper", remedy));
        }
        let mut draft = match () {
            _ if is_slurm => slurm::read(&source, self.taper)?,
            _ if any_line(infiniband::starts_record) => infiniband::read_records(&source)?,
            _ if any_line(infiniband::is_port_line) => infiniband::read_ports(&source)?,
            _ => edge_list::read(&source)?,
        };
        if draft.nodes.is_empty() {
            return Err(Error::file(
                &self.path,
                format!("read as {}, it has no hosts; add their cables", draft.format),
            ));
        }
        if self.ignore_speeds {
            draft
                .host_links
                .iter_mut()
                .chain(&mut draft.cables)
                .for_each(|cable| cable.2 = LinkChange::default());
        }
        match draft.gap(design) {
            Some(gap) if to_simulate => return Err(Error::file(&self.path, gap)),
            gap => draft.notes.extend(gap),
        }
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        Ok(draft.wire(design, &name, up_down_class))
    }
}

impl Draft {
    /// What a simulation would need that neither the file nor the machine gives.
    fn gap(&self, design: &Design) -> Option<String> {
        let unknown = |cables: &[Cable]| cables.iter().filter(|cable| cable.2.bandwidth.is_none()).count();
        let hosts_stated = design.link_stated || design.host_link.bandwidth.is_limited();
        let missing = usize::from(!design.link_stated) * unknown(&self.cables)
            + usize::from(!hosts_stated) * unknown(&self.host_links);
        if self.switches.is_empty() {
            return Some(
                "blocks say nothing of switches or cables; to simulate a switch for each block under \
                         one top switch, give `machine.topology.file.taper`"
                    .into(),
            );
        }
        (missing > 0).then(|| {
            format!("{missing} cables have no speed; to simulate them, give `machine.link.bandwidth`")
        })
    }

    fn wire(mut self, design: &Design, file_name: &str, up_down_class: u8) -> Wired {
        self.host_links.sort_by_key(|link| link.0);
        let mut rest = &self.host_links[..];
        let nics = (0..self.nodes.len() as u32).map(|node| {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|link| link.0 == node));
            own.iter().map(|link| SwitchId(link.1))
        });
        let mut fabric = Fabric::new(self.switches.len() as u32, nics, design.host_link);
        for (nic, (.., speed)) in (0..).map(NicId).zip(&self.host_links) {
            for channel in [fabric.injection(nic), fabric.ejection(nic)] {
                fabric.set_link(channel, speed.applied_to(design.host_link));
            }
        }
        for &(a, b, speed) in &self.cables {
            for (from, to) in [(a, b), (b, a)] {
                fabric.connect(SwitchId(from), SwitchId(to), speed.applied_to(design.link));
            }
        }
        let all = self.host_links.iter().chain(&self.cables);
        let stated = all.clone().filter(|cable| cable.2.bandwidth.is_some()).count();
        if stated > 0 && design.link_stated {
            self.notes.push(format!(
                "{stated} of {} cables run at the file's speeds, not at `machine.link.bandwidth`; \
                 `ignore_speeds: true` changes that",
                all.count()
            ));
        }
        let graph = Graph::new(&fabric, &[]);
        if graph.islands() > 1 {
            self.notes
                .push(format!("the switches form {} islands, with no route between them", graph.islands()));
        }
        let description = format!("fabric of {} nodes from {file_name} ({})", self.nodes.len(), self.format);
        (fabric.node_names, fabric.switch_names) = (self.nodes, self.switches);
        let tables = Tables::balanced(graph, &fabric, up_down_class);
        Wired { notes: self.notes, routings: names(&GENERAL), ..Wired::new(fabric, tables, description) }
    }
}
