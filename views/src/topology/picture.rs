//! Pictures of a network.

use hopsim_plots::{Axis, Edge, Figure, Graph, HeatMap, Node, Unit};
use hopsim_sim::ChannelId;
use hopsim_topologies::BuiltTopology;

use crate::table::count;

/// The columns of the heat map. Each stands for an equal share of a tier's channels.
const COLUMNS: usize = 80;

/// A value for each channel.
pub struct Shading<'a> {
    pub by_channel: &'a [f64],
    pub name: &'a str,
    pub unit: Unit,
}

/// Draws a network. If its lines would hide one another's `shading`, it draws a heat map by tier instead.
pub fn picture(network: &BuiltTopology, title: &str, shading: Option<Shading>) -> Figure {
    match shading {
        Some(shading) if network.is_crowded() => by_tier(network, title, &shading).into(),
        _ => drawing(network, title, shading.as_ref()).into(),
    }
}

fn drawing(network: &BuiltTopology, title: &str, shading: Option<&Shading>) -> Graph {
    let drawing = network.drawing();
    let kinds = if drawing.points.iter().any(|point| point.is_node) { &["switch", "node"][..] } else { &[] };
    let nodes = drawing.points.into_iter().map(|p| Node { at: p.at, kind: p.is_node.into(), label: p.label });
    let load = |channel: ChannelId| shading.map(|shading| shading.by_channel[channel.index()]);
    let edges = drawing.lines.into_iter().map(|(channel, from, to)| Edge { from, to, load: load(channel) });
    let graph = Graph::new(title, nodes.collect(), edges.collect()).kinds(kinds);
    let Some(Shading { name, unit, .. }) = shading else { return graph };
    graph.loads(Axis::linear(format!("{name} of the busier direction"), *unit))
}

/// A row for each kind of channel, with those in use from the busiest to the least busy.
fn by_tier(network: &BuiltTopology, title: &str, shading: &Shading) -> HeatMap {
    let row = |(tier, channels): (_, Vec<ChannelId>)| {
        let values = channels.iter().map(|channel| shading.by_channel[channel.index()]);
        let mut used: Vec<_> = values.filter(|&value| value > 0.0).collect();
        used.sort_by(|a, b| b.total_cmp(a));
        let name = format!("{tier} ({} of {})", count(used.len() as u64), count(channels.len() as u64));
        let part = |part| Some(used.get(part * used.len() / COLUMNS).copied().unwrap_or(0.0));
        (name, (0..COLUMNS).map(part).collect())
    };
    let (names, cells): (Vec<_>, _) = network.tiers().into_iter().map(row).unzip();
    let shares = (0..COLUMNS).map(|part| format!("{}%", 100 * part / COLUMNS));
    let columns = Axis::categories("The channels in use, busiest first", shares);
    let values = Axis::linear(shading.name, shading.unit).including(0.0);
    HeatMap::new(title, columns, Axis::categories("Channels in use", names), values, cells)
}
