//! A network as a picture: plain positions and lines, and Graphviz's DOT.

use std::f64::consts::TAU;
use std::io::{self, Write};

use hopsim_sim::{ChannelId, NicId, NodeId, SwitchId};

use crate::Wired;
use crate::graph::Graph;

/// More nodes than this would hide the switches, and are not drawn.
const MOST_NODES: u32 = 128;
/// Longer names would hide one another.
const LONGEST_LABEL: usize = 12;

/// A switch or node in a [`Drawing`].
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// Its place; y grows upwards.
    pub at: (f64, f64),
    /// False for a switch.
    pub is_node: bool,
    /// Its number, or its name if that is short.
    pub label: String,
}

/// A network laid out in the plane.
#[derive(Clone, Debug, PartialEq)]
pub struct Drawing {
    /// The switches by number, then the nodes of a small network that has them apart from its switches.
    pub points: Vec<Point>,
    /// Each working channel between two points, with their indices.
    pub lines: Vec<(ChannelId, usize, usize)>,
}

impl Wired {
    /// Lays a torus or mesh out as a grid, a network with switches that have no nodes in levels,
    /// and any other in a circle.
    pub fn drawing(&self) -> Drawing {
        let fabric = &self.fabric;
        let graph = Graph::new(fabric, &[]);
        let levelled = graph.nics_on.contains(&0) || fabric.switches() <= 2;
        let places = match (self.is_grid, levelled) {
            (true, _) => grid_places(&self.dims),
            (false, true) => level_places(&graph),
            (false, false) => (0..fabric.switches()).map(|s| on_circle(s, fabric.switches(), 1.0)).collect(),
        };
        let point = |at, is_node, names: &[String], index: u32| Point {
            at,
            is_node,
            label: match names.get(index as usize) {
                Some(name) if name.len() > LONGEST_LABEL => String::new(),
                name => name.cloned().unwrap_or_else(|| index.to_string()),
            },
        };
        let mut points: Vec<_> =
            (0..).zip(places).map(|(s, at)| point(at, false, &self.switch_names, s)).collect();
        let ends = |id: u32| fabric.channels()[id as usize];
        let mut lines: Vec<_> = fabric
            .switch_channels()
            .map(|id| (ChannelId(id), ends(id).from.index(), ends(id).to.index()))
            .collect();
        if !self.is_grid && fabric.nodes() <= MOST_NODES {
            let mut nodes: Vec<_> = (0..fabric.nodes()).map(NodeId).collect();
            nodes.sort_by_key(|&node| fabric.nics_of(node).next().map(|nic| fabric.switch_of(NicId(nic))));
            for (place, node) in (0..).zip(nodes) {
                for nic in fabric.nics_of(node).map(NicId) {
                    let switch = fabric.switch_of(nic).index();
                    lines.push((fabric.injection(nic), points.len(), switch));
                    lines.push((fabric.ejection(nic), switch, points.len()));
                }
                let count = fabric.nodes();
                let at = if levelled { in_row(place, count, -0.6) } else { on_circle(place, count, 1.25) };
                points.push(point(at, true, &self.node_names, node.0));
            }
        }
        lines.retain(|line| !self.is_dead(line.0));
        Drawing { points, lines }
    }

    /// Writes one edge for each cable, dashed if dead, and labelled with the greater of its two
    /// `loads` if those are given by channel.
    pub fn write_dot(&self, out: &mut dyn Write, loads: Option<&[f64]>) -> io::Result<()> {
        let quoted = |text: &str| {
            format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
        };
        let fabric = &self.fabric;
        writeln!(out, "graph {} {{", quoted(&self.description))?;
        for switch in (0..fabric.switches()).map(SwitchId) {
            writeln!(out, "  s{switch} [shape=box, label={}];", quoted(&self.switch_name(switch)))?;
        }
        for node in (0..fabric.nodes()).map(NodeId) {
            writeln!(out, "  n{node} [label={}];", quoted(&self.node_name(node)))?;
        }
        let host_links =
            (0..fabric.nics()).map(|nic| [fabric.injection(NicId(nic)), fabric.ejection(NicId(nic))]);
        for [there, back] in host_links.chain(self.cable_channels()) {
            let (channel, link) = (fabric.channels()[there.index()], fabric.link(there));
            match there.0 < fabric.nics() {
                true => write!(out, "  n{}", fabric.node_of(NicId(there.0)))?,
                false => write!(out, "  s{}", channel.from)?,
            }
            write!(out, " -- s{} [tooltip=\"{:.4}, {:.4}\"", channel.to, link.bandwidth, link.latency)?;
            if let Some(loads) = loads {
                write!(out, ", label=\"{:.3}\"", loads[there.index()].max(loads[back.index()]))?;
            }
            let arrow = if there == back { ", dir=forward" } else { "" };
            writeln!(out, "{arrow}{}];", if self.is_dead(there) { ", style=dashed, color=red" } else { "" })?;
        }
        writeln!(out, "}}")
    }
}

fn on_circle(index: u32, count: u32, radius: f64) -> (f64, f64) {
    let (sine, cosine) = (TAU * (f64::from(index) + 0.5) / f64::from(count)).sin_cos();
    (radius * sine, radius * cosine)
}

fn in_row(index: u32, count: u32, height: f64) -> (f64, f64) {
    (6.0 * (f64::from(index) + 0.5) / f64::from(count), height)
}

/// The two longest dimensions span the page. The others run at a slant inside each cell, on a curve
/// so that the cable that closes a ring hides no other.
fn grid_places(dims: &[u32]) -> Vec<(f64, f64)> {
    let mut axes: Vec<_> = (0..dims.len()).collect();
    axes.sort_by_key(|&axis| std::cmp::Reverse(dims[axis]));
    axes[..dims.len().min(2)].sort_unstable();
    let mut places = vec![(0.0, 0.0)];
    for (axis, &size) in dims.iter().enumerate() {
        let place = axes.iter().position(|&other| other == axis).unwrap_or(0);
        let offset = |coordinate: f64| match place {
            0 => (coordinate, 0.0),
            1 => (0.0, coordinate),
            further => {
                let (depth, along) = (further as i32 - 2, coordinate / f64::from(size));
                let curved = along * (coordinate + 1.0) / f64::from(size);
                (0.6 * (-0.7f64).powi(depth) * curved, 0.9 * 0.5f64.powi(depth) * along)
            }
        };
        let shifted = |(right, up): (f64, f64)| places.iter().map(move |(x, y)| (x + right, y + up));
        places = (0..size).flat_map(|coordinate| shifted(offset(coordinate.into()))).collect();
    }
    places
}

/// A row for each distance from the nodes.
fn level_places(graph: &Graph) -> Vec<(f64, f64)> {
    let leaves = (0..graph.switches()).filter(|&switch| graph.nics_on[switch as usize] > 0).collect();
    let mut levels = vec![0; graph.switches() as usize];
    graph.spread(leaves, |from, to| {
        let new = levels[to] == 0 && graph.nics_on[to] == 0;
        if new {
            levels[to] = levels[from] + 1;
        }
        new
    });
    let mut counts = vec![0; levels.len()];
    let number = |&level: &usize| {
        counts[level] += 1;
        (level, counts[level] - 1)
    };
    let numbered: Vec<_> = levels.iter().map(number).collect();
    numbered.into_iter().map(|(level, index)| in_row(index, counts[level], level as f64)).collect()
}
