//! `hopsim schedule`.

use hopsim_plots::{Axis, Figure, HeatMap, Report, Unit};
use hopsim_scenario::{Platform, Scenario, ScenarioBuilder};
use hopsim_sim::collective::{Group, Kind, Step};
use hopsim_sim::program::{Op, Program, Status};
use hopsim_sim::{Error, Rank, Result, Size};
use hopsim_workloads::benchmark::{self, Benchmark, Name};
use hopsim_workloads::collectives::{
    Algorithm, DataPart, Received, SentData, StepData, UsedAlgorithm, collective_named,
};
use serde::Serialize;

use crate::flags::{self, Overrides};
use crate::output::{Outputs, VERSION, View, note};
use hopsim_views::table::{Rows, count};

/// The most messages, and pieces of data in them, that are listed.
const MAX_LISTED: usize = 2_000_000;
/// The most pieces of one message that the table names.
const MAX_PIECES: usize = 4;

/// List the steps of a collective, rank by rank
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hopsim schedule allreduce --ranks 6 --size 96 --algorithm rabenseifner
  hopsim schedule allgather --machine fugaku --ranks 64 --size 6KiB --algorithm torus --rank 0")]
pub struct Args {
    /// The collective, such as bcast or reduce-scatter
    #[arg(value_parser = collective_named)]
    collective: Kind,
    /// The number of ranks
    #[arg(long, value_name = "N")]
    ranks: u32,
    /// The vector, or the block of one rank or pair, in elements of 4 bytes
    #[arg(long, default_value = "1KiB")]
    size: Size,
    /// The algorithm [default: the library's choice]
    #[arg(long)]
    algorithm: Option<String>,
    /// Its segment size [default: the whole message]
    #[arg(long, value_name = "SIZE")]
    segment: Option<Size>,
    /// The root
    #[arg(long, value_name = "RANK", default_value_t = 0)]
    root: u32,
    /// List only these ranks
    #[arg(long, value_name = "RANK,...", value_delimiter = ',')]
    rank: Vec<u32>,
    /// A preset's name or a machine file, for its library and placement [default: one switch]
    #[arg(long)]
    machine: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
    #[command(flatten, next_help_heading = "Output")]
    outputs: Outputs,
}

pub fn run(args: Args) -> Result<()> {
    let mut draft = ScenarioBuilder::default();
    match &args.machine {
        Some(machine) => draft.set("machine", &**machine, "--machine"),
        None => draft.set("machine.topology.star.nodes", args.ranks, "--ranks"),
    };
    flags::set(&mut draft, "ranks", Some(args.ranks));
    args.overrides.apply(&mut draft)?;
    let merged = draft.merge()?;
    args.outputs.check(&merged.inputs, &[])?;
    args.outputs.show(&list(&args, &merged.scenario()?).map_err(|error| merged.locate(error))?)
}

fn list(args: &Args, scenario: &Scenario) -> Result<Schedule> {
    let mut platform = Platform::new(scenario, scenario.ranks)?;
    let (kind, ranks) = (args.collective, platform.ranks());
    if let Some(rank) = args.rank.iter().chain([&args.root]).find(|rank| **rank >= ranks) {
        return Err(Error::input(format!("there is no rank {rank} among {ranks}; ranks count from 0")));
    }
    let collectives = &mut platform.machine.collectives;
    if args.segment.is_some() && args.algorithm.is_none() && !collectives.force.contains_key(&kind) {
        return Err(Error::input("--segment belongs to an algorithm; name one with --algorithm"));
    }
    collectives.force(kind, args.algorithm.as_deref().unwrap_or("default"), args.segment)?;
    // The size means what it means to the benchmark.
    let options = benchmark::Options::new(Name::Collective(kind), args.size.0);
    let mut benchmark = Benchmark::new(&options, args.size.0, ranks, scenario.seed)?;
    let Op::Collective { mut call, .. } = benchmark.next(Rank(0), &Status::default())? else {
        unreachable!("the benchmark of a collective starts with it")
    };
    call.root = args.root;

    let (mut library, members) = (platform.library()?, Vec::from_iter((0..ranks).map(Rank)));
    let schedule = library.schedule(&call, Group { members: &members, shape: &platform.shape })?;
    let (mut steps, mut listed) = (Vec::new(), 0);

    for rank in (0..ranks).filter(|rank| args.rank.is_empty() || args.rank.contains(rank)) {
        for (number, (step, listing)) in (1..).zip(schedule.steps(rank)?) {
            let pieces = |sent: &SentData| if let SentData::Parts(pieces) = sent { pieces.len() } else { 1 };
            listed += step.recvs.len() + listing.sends.iter().map(pieces).sum::<usize>();
            if listed > MAX_LISTED {
                return Err(Error::input(format!(
                    "this schedule has over {MAX_LISTED} receives and pieces of data; choose ranks with --rank, or larger segments"
                )));
            }
            steps.push(Listed::new(rank, number, &step, listing));
        }
    }
    scenario.remarks([&platform], &library.unused_keys()).iter().for_each(|remark| note(remark));
    Ok(Schedule { ranks, size: args.size, library: library.name(), used: library.used().remove(0), steps })
}

#[derive(Serialize)]
struct Message {
    to: u32,
    bytes: u64,
    /// `None` if it passes on the message last received.
    data: Option<Vec<DataPart>>,
}

#[derive(Serialize)]
struct Receive {
    from: u32,
    reduced: bool,
}

#[derive(Serialize)]
struct Listed {
    rank: u32,
    step: u32,
    copy_bytes: u64,
    receives: Vec<Receive>,
    sends: Vec<Message>,
    left_open: u32,
    reduce_bytes: u64,
}

impl Listed {
    fn new(rank: u32, number: u32, step: &Step, listing: StepData) -> Listed {
        let receives = step.recvs.iter().zip(listing.recvs);
        let sends = step.sends.iter().zip(listing.sends).map(|(&(to, bytes), sent)| Message {
            to,
            bytes,
            data: if let SentData::Parts(pieces) = sent { Some(joined(pieces)) } else { None },
        });
        Listed {
            rank,
            step: number,
            copy_bytes: step.copy,
            receives: receives
                .map(|(&from, how)| Receive { from, reduced: how == Received::Combined })
                .collect(),
            sends: sends.collect(),
            left_open: step.open,
            reduce_bytes: step.reduce,
        }
    }
}

/// Without empty ranges, and with adjoining ones made one.
fn joined(mut pieces: Vec<DataPart>) -> Vec<DataPart> {
    pieces.retain(|piece| !matches!(piece, DataPart::Bytes(range) if range.is_empty()));
    pieces.dedup_by(|next, last| match (next, last) {
        (DataPart::Bytes(next), DataPart::Bytes(last)) if last.end == next.start => {
            last.end = next.end;
            true
        }
        _ => false,
    });
    pieces
}

impl Message {
    fn content(&self, most: usize) -> String {
        let Some(pieces) = &self.data else { return "as received".to_owned() };
        let names = pieces.iter().take(most).map(|piece| match piece {
            DataPart::Bytes(range) => format!("{range:?}"),
            DataPart::Block { from, to } => format!("{from}>{to}"),
        });
        names.chain((pieces.len() > most).then(|| "...".to_owned())).collect::<Vec<_>>().join(" ")
    }
}

struct Schedule {
    ranks: u32,
    size: Size,
    library: String,
    used: UsedAlgorithm,
    steps: Vec<Listed>,
}

impl Schedule {
    fn sends(&self) -> impl Iterator<Item = (&Listed, &Message)> {
        self.steps.iter().flat_map(|step| step.sends.iter().map(move |send| (step, send)))
    }

    fn totals(&self) -> (u64, u64) {
        (self.sends().count() as u64, self.sends().fold(0, |sum, (_, send)| send.bytes.saturating_add(sum)))
    }

    fn title(&self) -> String {
        let size =
            if self.used.collective == Kind::Barrier { String::new() } else { format!(" of {}", self.size) };
        format!("{}{size} on {} ranks: {}", self.used.collective.name(), self.ranks, self.used)
    }

    fn answer(&self) -> String {
        let (messages, bytes) = self.totals();
        match self.used.algorithm {
            Algorithm::Hardware => "The switches do the work, so the ranks have no steps.".to_owned(),
            _ => format!("The ranks listed send {} messages with {} bytes.", count(messages), count(bytes)),
        }
    }

    /// A row for each message sent, or for a step that sends none.
    fn table(&self, most_pieces: usize, size: fn(u64) -> String) -> Rows {
        let rows = self.steps.iter().flat_map(|step| {
            (0..step.sends.len().max(step.receives.len()).max(1)).map(move |line| {
                let once = |bytes: u64| if line == 0 && bytes > 0 { size(bytes) } else { String::new() };
                let send = step.sends.get(line);
                [
                    step.rank.to_string(),
                    step.step.to_string(),
                    once(step.copy_bytes),
                    step.receives.get(line).map_or(String::new(), |receive| receive.from.to_string()),
                    send.map_or(String::new(), |send| send.to.to_string()),
                    send.map_or(String::new(), |send| size(send.bytes)),
                    send.map_or(String::new(), |send| send.content(most_pieces)),
                    once(step.reduce_bytes),
                ]
            })
        });
        Rows::new(["rank", "step", "copy", "from", "to", "size", "data", "reduce"], rows)
    }

    fn short_table(&self) -> Rows {
        self.table(MAX_PIECES, |bytes| Size(bytes).to_string())
    }
}

/// A struct, since a `Value` of a long schedule would take many times its memory.
#[derive(Serialize)]
struct Json<'a> {
    ranks: u32,
    library: &'a str,
    algorithm: &'a UsedAlgorithm,
    messages: u64,
    bytes: u64,
    steps: &'a [Listed],
}

impl View for Schedule {
    fn json(&self) -> impl Serialize {
        let (messages, bytes) = self.totals();
        let Schedule { ranks, library, used, steps, .. } = self;
        Json { ranks: *ranks, library, algorithm: used, messages, bytes, steps }
    }

    fn text(&self) -> String {
        let table = if self.steps.is_empty() { String::new() } else { self.short_table().text() + "\n" };
        format!("{}\n\n{table}{}\n", self.title(), self.answer())
    }

    fn rows(&self) -> Rows {
        self.table(usize::MAX, |bytes| bytes.to_string())
    }

    fn figure(&self) -> Result<Figure> {
        // A barrier's messages are empty, so they are counted.
        let is_empty = self.totals().1 == 0;
        let values =
            if is_empty { Axis::linear("Messages", Unit::Count) } else { Axis::linear("Sent", Unit::Bytes) };
        let entries = self.sends().map(|(step, send)| {
            (step.rank as usize, send.to as usize, if is_empty { 1.0 } else { send.bytes as f64 })
        });
        Ok(HeatMap::matrix(self.title(), "Receiver", "Sender", values, self.ranks as usize, entries).into())
    }

    fn report(&self) -> Result<Report> {
        let report = Report::new(&self.title(), &self.answer(), VERSION).fact("Library", &self.library);
        Ok(report.figure(self.figure()?).table(self.short_table().titled("Steps")))
    }
}
