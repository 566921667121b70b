//! `hopsim topology`.

mod picture;

use std::path::PathBuf;

use hopsim_plots::{Figure, Report, Unit};
use hopsim_scenario::{Scenario, ScenarioBuilder, Workload, to_yaml};
use hopsim_sim::{ChannelId, Result};
use hopsim_topologies::{
    BuiltTopology, Certainty, Demand, Figures, Loads, Verdict, channel_loads, check_deadlock, figures, survey,
};
use hopsim_workloads::traffic::Pattern;
use serde::Serialize;
use serde_json::json;

pub use self::picture::{Shading, picture};
use crate::flags::{self, Overrides};
use crate::output::{Outputs, VERSION, View, write_file};
use hopsim_views::table::{Rows, count};

/// The most channels of a deadlock cycle that the text shows.
const MOST_IN_CYCLE: usize = 40;
/// The most channels in a report's table.
const MOST_IN_REPORT: usize = 50;

/// Figures, channel loads and a deadlock verdict for a network, without simulating
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopsim topology angara-desmos --traffic tornado --plot loads.svg")]
pub struct Args {
    /// A preset's name or a machine file
    machine: String,
    /// Add the channel loads of a pattern, such as uniform, tornado, transpose or bit-complement
    #[arg(long, value_name = "PATTERN")]
    traffic: Option<Pattern>,
    /// On a machine with `allocations`, take the network that a job of so many nodes gets
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// Write the network for Graphviz
    #[arg(long, value_name = "FILE")]
    dot: Option<PathBuf>,
    /// What random failures and permutations are drawn from [default: 1]
    #[arg(long)]
    seed: Option<u64>,
    /// Override any key, as in machine.routing=valiant; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    outputs: Outputs,
}

struct Analysis {
    scenario: Scenario,
    network: BuiltTopology,
    figures: Figures,
    verdict: Verdict,
    traffic: Option<(Pattern, Loads)>,
}

pub fn run(args: Args) -> Result<()> {
    let mut draft = ScenarioBuilder::default();
    draft.set("machine", args.machine, "MACHINE");
    flags::set(&mut draft, "traffic", args.traffic.map(Pattern::name));
    Overrides { seed: args.seed, set: args.set, ..Overrides::default() }.apply(&mut draft)?;
    let merged = draft.merge()?;
    args.outputs.check(&merged.inputs, &[&args.dot])?;
    let analysis = Analysis::new(merged.scenario()?, args.nodes).map_err(|error| merged.locate(error))?;
    if let Some(path) = &args.dot {
        write_file(path, |out| analysis.network.write_dot(out, analysis.loads()))?;
    }
    args.outputs.show(&analysis)
}

/// Drops the last digits, in which sums of probabilities stray from the exact fraction.
fn tidy(value: f64) -> f64 {
    format!("{value:.11e}").parse().unwrap_or(value)
}

fn short(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

impl Analysis {
    fn new(scenario: Scenario, nodes: Option<u32>) -> Result<Analysis> {
        let design = scenario.machine.design(nodes, scenario.seed)?;
        let mut network = survey(&design)?;
        if nodes.is_some() && scenario.machine.allocations.is_empty() {
            network.unused.push(("--nodes".into(), "the machine has no `allocations`".into()));
        }
        network
            .notes
            .extend(network.unused.iter().map(|(key, reason)| format!("`{key}` has no effect: {reason}")));
        let mut traffic = None;
        if let Some(Workload::Traffic(options)) = &scenario.workload {
            let nodes = network.fabric.nodes();
            let destinations = options.destinations(nodes, &network.dims, scenario.seed)?;
            traffic = Some((options.pattern, channel_loads(&network, &Demand::new(&destinations, nodes))?));
        }
        let verdict = check_deadlock(&design, &network, scenario.machine.switch.virtual_channels)?;
        Ok(Analysis { figures: figures(&network), verdict, traffic, network, scenario })
    }

    fn loads(&self) -> Option<&[f64]> {
        self.traffic.as_ref().map(|(_, loads)| &loads.by_channel[..])
    }

    /// The cables between a host and a switch.
    fn host_links(&self) -> u32 {
        self.network.fabric.nics() - 2 * self.network.fabric.joints()
    }

    fn title(&self) -> String {
        format!("{}, {} routing", self.network.description, self.network.routing.info().name)
    }

    fn channel_name(&self, channel: ChannelId) -> String {
        let (from, to) = self.network.fabric.ends(channel);
        format!("{from} -> {to}")
    }

    fn throughput(&self, loads: &Loads) -> String {
        let fabric = &self.network.fabric;
        let limited = (0..fabric.nics()).any(|nic| fabric.link(ChannelId(nic)).bandwidth.is_limited());
        let whole = if limited { "the host links" } else { "a link's rate" };
        let lost = (loads.unroutable > 0.0)
            .then(|| format!(" ({}% of the traffic has no route)", short(100.0 * loads.unroutable)));
        format!("{} of {whole}{}", short(loads.ideal_throughput), lost.unwrap_or_default())
    }

    fn deadlock(&self) -> String {
        let info = self.network.routing.info();
        let classes = if info.classes == 1 { "1 class".into() } else { format!("{} classes", info.classes) };
        let bubble = if info.bubble { " and the bubble rule" } else { "" };
        let verdict = if self.verdict.cycle.is_empty() { "impossible" } else { "POSSIBLE" };
        let scope = self.verdict.checked_on.as_ref().map(|part| format!(" (checked on {part})"));
        let means = match self.scenario.machine.switch.virtual_channels {
            Some(given) if given < info.classes => {
                format!("machine.switch.virtual_channels at {given}; the routing needs {}", info.classes)
            }
            _ => format!("{classes} of virtual channels{bubble}"),
        };
        format!("{verdict}, with {means}{}", scope.unwrap_or_default())
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let (fabric, Figures { diameter, mean_hops, unreachable_pairs, bisection }) =
            (&self.network.fabric, self.figures);
        let cut = count(bisection.cables);
        let mut cables = format!(
            "{} between switches, {} host links",
            count(self.network.cables),
            count(self.host_links())
        );
        cables.extend((fabric.joints() > 0).then(|| format!(", {} between hosts", count(fabric.joints()))));
        let mut facts = vec![
            ("Nodes", count(fabric.nodes())),
            ("Switches", count(fabric.real_switches())),
            ("Cables", cables),
            ("Diameter", diameter.to_string()),
            ("Mean hops", short(mean_hops.abs()).to_string()),
            (
                "Bisection",
                match bisection.certainty {
                    Certainty::Exact => cut,
                    Certainty::UpperBound => format!("at most {cut} (the smallest of the cuts tried)"),
                    Certainty::Uneven => format!("about {cut} (whole switches do not halve the nodes)"),
                },
            ),
        ];
        if unreachable_pairs > 0 {
            facts.push((
                "Unreachable",
                format!("{} ordered pairs of nodes, left out of hops and loads", count(unreachable_pairs)),
            ));
        }
        facts.push(("Deadlock", self.deadlock()));
        if let Some((pattern, loads)) = &self.traffic {
            let busiest = loads.busiest.map(|channel| format!(", on {}", self.channel_name(channel)));
            facts.extend([
                ("Traffic", pattern.name().to_owned()),
                ("Routed hops", short(loads.mean_hops).to_string()),
                ("Max channel load", format!("{}{}", short(loads.max), busiest.unwrap_or_default())),
                ("Ideal throughput", self.throughput(loads)),
            ]);
        }
        facts
    }

    fn conventions(&self) -> Vec<&'static str> {
        let shape = "Hops are between switches; the mean is over ordered pairs of nodes, self included. \
                     The bisection counts cables.";
        let load = "Load is the traffic on a directed channel between switches when every node injects 1.";
        let choices =
            "Random choices count by their probability; adaptive ones are those of an idle network.";
        let lines = if self.traffic.is_some() {
            2 + usize::from(self.network.routing.info().spreads_packets)
        } else {
            1
        };
        [shape, load, choices][..lines].to_vec()
    }

    /// The working channels, those between switches first, and among those the busiest.
    fn channels(&self) -> Vec<ChannelId> {
        let between = self.network.fabric.switch_channels();
        let all = between.clone().chain(0..between.start).map(ChannelId);
        let mut channels: Vec<_> = all.filter(|&channel| !self.network.is_dead(channel)).collect();
        if let Some(loads) = self.loads() {
            let rank =
                |id: &ChannelId| (id.0 < between.start, std::cmp::Reverse(tidy(loads[id.index()]).to_bits()));
            channels.sort_by_cached_key(rank);
        }
        channels
    }

    fn table(&self, channels: &[ChannelId]) -> Rows {
        let header = ["channel", "kind", "from", "to", "bandwidth_bytes_per_s", "latency_s", "load"];
        let row = |&channel: &ChannelId| {
            let (link, (from, to)) = (self.network.fabric.link(channel), self.network.fabric.ends(channel));
            let kind =
                ["injection", "ejection", "switch"][(channel.0 / self.network.fabric.nics()).min(2) as usize];
            let numbers = [link.bandwidth.0, link.latency.secs()].into_iter();
            let numbers = numbers.chain(self.loads().map(|loads| tidy(loads[channel.index()])));
            [channel.to_string(), kind.into(), from, to]
                .into_iter()
                .chain(numbers.map(|number| number.to_string()))
        };
        Rows::new(&header[..6 + usize::from(self.traffic.is_some())], channels.iter().map(row))
    }
}

impl View for Analysis {
    fn json(&self) -> impl Serialize {
        let Analysis { network, figures, verdict, .. } = self;
        let info = network.routing.info();
        let mut fields = json!({
            "topology": network.description,
            "routing": info.name,
            "nodes": network.fabric.nodes(),
            "switches": network.fabric.real_switches(),
            "cables": network.cables,
            "host_links": self.host_links(),
            "cables_between_hosts": network.fabric.joints(),
            "diameter": figures.diameter,
            "mean_hops": tidy(figures.mean_hops),
            "bisection_cables": figures.bisection.cables,
            "bisection_is": figures.bisection.certainty,
            "unreachable_pairs": figures.unreachable_pairs,
            "virtual_channel_classes": info.classes,
            "deadlock_free": verdict.cycle.is_empty(),
            "deadlock_cycle": verdict.cycle,
            "deadlock_checked_on": verdict.checked_on,
            "notes": network.notes,
        });
        if let Some((pattern, loads)) = &self.traffic {
            fields["traffic"] = pattern.name().into();
            fields["max_channel_load"] = tidy(loads.max).into();
            fields["busiest_channel"] = loads.busiest.map(|channel| self.channel_name(channel)).into();
            fields["mean_routed_hops"] = tidy(loads.mean_hops).into();
            fields["unroutable_traffic"] = tidy(loads.unroutable).into();
            fields["ideal_throughput"] = tidy(loads.ideal_throughput).into();
        }
        fields
    }

    fn text(&self) -> String {
        let mut text = format!("{}\n\n{}\n", self.title(), Rows::facts(self.facts()).text());
        let cycle = &self.verdict.cycle;
        if !cycle.is_empty() {
            text += "Each of these channels can wait for the next, and the last for the first:\n";
            text.extend(cycle.iter().take(MOST_IN_CYCLE).map(|channel| format!("  {channel}\n")));
            text.extend(
                (cycle.len() > MOST_IN_CYCLE)
                    .then(|| format!("  and {} more\n", cycle.len() - MOST_IN_CYCLE)),
            );
            text += "\n";
        }
        text.extend(self.network.notes.iter().map(|note| format!("Note: {note}.\n")));
        text + &self.conventions().join("\n") + "\n"
    }

    fn rows(&self) -> Rows {
        self.table(&self.channels())
    }

    fn figure(&self) -> Result<Figure> {
        let Some((pattern, loads)) = &self.traffic else {
            return Ok(picture(&self.network, &self.title(), None));
        };
        let shading = Shading { by_channel: &loads.by_channel, name: "Load", unit: Unit::Plain };
        Ok(picture(&self.network, &format!("{}, {} traffic", self.title(), pattern.name()), Some(shading)))
    }

    fn report(&self) -> Result<Report> {
        let limit = self.traffic.as_ref().map(|(pattern, loads)| {
            format!("Under {} traffic its nodes can inject {}. ", pattern.name(), self.throughput(loads))
        });
        let answer = format!("{}Deadlock is {}.", limit.unwrap_or_default(), self.deadlock());
        let mut report = Report::new(&self.title(), &answer, VERSION).figure(self.figure()?);
        report = self.facts().into_iter().fold(report, |report, (label, value)| report.fact(label, &value));
        if !self.verdict.cycle.is_empty() {
            let cycle = Rows::new(["Channel"], self.verdict.cycle.iter().map(|channel| [channel]));
            report = report.table(cycle.titled("Channels that can wait for one another"));
        }
        if self.traffic.is_some() {
            let channels = self.channels();
            report = report.table(
                self.table(&channels[..channels.len().min(MOST_IN_REPORT)]).titled("Busiest channels"),
            );
        }
        let notes = self.network.notes.iter().map(String::as_str).chain(self.conventions());
        Ok(notes
            .fold(report, Report::note)
            .seed(self.scenario.seed)
            .configuration(&to_yaml(&self.scenario.machine)))
    }
}
