//! A network in Graphviz's DOT.

use std::io::{self, Write};

use hopsim_sim::{NicId, NodeId, SwitchId};

use crate::BuiltTopology;

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}

impl BuiltTopology {
    /// Writes one edge for each cable, dashed if dead, and labelled with the greater of its two
    /// `loads` if those are given by channel.
    pub fn write_dot(&self, out: &mut dyn Write, loads: Option<&[f64]>) -> io::Result<()> {
        let fabric = &self.fabric;
        if loads.is_some_and(|loads| loads.len() != fabric.channels().len()) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "give one load for each channel"));
        }
        writeln!(out, "graph {} {{", quoted(&self.description))?;
        for switch in (0..fabric.switches()).map(SwitchId) {
            let shape = if fabric.is_joint(switch) { "point" } else { "box" };
            writeln!(out, "  s{switch} [shape={shape}, label={}];", quoted(&fabric.switch_name(switch)))?;
        }
        for node in (0..fabric.nodes()).map(NodeId) {
            writeln!(out, "  n{node} [label={}];", quoted(&self.fabric.node_name(node)))?;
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
