//! `hopsim trace`: what a trace holds, its conversion, and recording one.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use hopsim_plots::{Axis, Bars, Figure, HeatMap, Panels, Report, Unit};
use hopsim_sim::{Error, Result, Size};
use hopsim_workloads::trace::{self, Dialect, Info, Options, SizeClass};
use serde::Serialize;

use crate::output::{Outputs, VERSION, View, check_outputs, print, warn, write_file};
use hopsim_views::table::{Rows, count, percent, seconds};

/// Inspect, convert or record an MPI trace
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hopsim trace info examples/traces/lammps-melt-4")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Count a trace's messages and collectives, and show their sizes and who talks to whom
    #[command(after_help = "Example:\n  hopsim trace info examples/traces/lammps-melt-4 --plot traffic.svg")]
    Info {
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Write a trace in hopsim's own text format
    #[command(after_help = "Example:\n  hopsim trace convert examples/traces/lammps-melt-4 -o melt.hop")]
    Convert {
        #[command(flatten)]
        input: Input,
        /// The file to write; gzipped if its name ends in .gz
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Run an unmodified MPI program and record its trace
    #[command(after_help = "Example:\n  hopsim trace record -o melt -- mpirun -n 4 lmp -in in.melt")]
    Record {
        /// A new or empty folder that all nodes can reach
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// The launcher, the program and their arguments
        #[arg(required = true, trailing_var_arg = true)]
        command: Vec<OsString>,
    },
}

#[derive(clap::Args)]
struct Input {
    /// The trace's folder or main file: DUMPI, OTF2, SimGrid, GOAL or hopsim's own
    path: PathBuf,
    /// The syntax of a SimGrid trace: tagged (3.20 on) or untagged
    #[arg(long, value_parser = PossibleValuesParser::new(["tagged", "untagged"])
        .map(|name| if name == "tagged" { Dialect::Tagged } else { Dialect::Untagged }))]
    dialect: Option<Dialect>,
}

impl Input {
    fn options(self) -> Options {
        Options { path: self.path, dialect: self.dialect, ..Options::default() }
    }
}

pub fn run(args: Args) -> Result<()> {
    match args.command {
        Command::Info { input, outputs } => {
            outputs.check(std::slice::from_ref(&input.path), &[])?;
            let options = input.options();
            Summary { info: trace::info(&options)?, path: options.path }.show(&outputs)
        }
        Command::Convert { input, output } => {
            check_outputs(&[&output], std::slice::from_ref(&input.path))?;
            let (gzip, mut failure) = (output.extension().is_some_and(|ending| ending == "gz"), None);
            let mut info = Info::default();
            let written = write_file(&output, |out| {
                let converted = trace::convert(&input.options(), out, gzip);
                info = converted.map_err(|error| std::io::Error::other(failure.insert(error).clone()))?;
                Ok(())
            });
            failure.map_or(written, |error: Error| Err(error.at(output.display().to_string())))?;
            Summary { info, path: output }.cautions().for_each(|caution| warn(&caution));
            Ok(())
        }
        Command::Record { output, command } => {
            let info = trace::record(&output, &command)?;
            let skip = if info.unmodelled.is_empty() { "" } else { " --skip-unmodelled" };
            let hint = format!("Replay it with: hopsim run --machine summit --trace {output:?}{skip}\n");
            Summary { info, path: output }.show(&Outputs::default())?;
            print(&hint)
        }
    }
}

struct Summary {
    info: Info,
    path: PathBuf,
}

fn class_name(class: &SizeClass) -> String {
    match class.max_bytes {
        0 | 1 => format!("{:.3}", Size(class.max_bytes)),
        _ => format!("{:.3} to < {:.3}", Size(class.min_bytes), Size(class.max_bytes + 1)),
    }
}

impl Summary {
    fn show(&self, outputs: &Outputs) -> Result<()> {
        self.cautions().for_each(|caution| warn(&caution));
        outputs.show(self)
    }

    fn cautions(&self) -> impl Iterator<Item = String> {
        let gaps =
            self.info.unmodelled.iter().map(|(call, &times)| {
                format!("a replay needs --skip-unmodelled for {} x {call}", count(times))
            });
        let fault = self
            .info
            .fault
            .iter()
            .map(|fault| format!("the calls do not fit together, so a replay fails: {fault}"));
        self.info.warnings.iter().cloned().chain(gaps).chain(fault)
    }

    fn facts(&self) -> Vec<(&'static str, String)> {
        let info = &self.info;
        let kinds: Vec<_> =
            info.collectives.iter().map(|(name, &calls)| format!("{} {name}", count(calls))).collect();
        let mut facts = vec![
            ("Format", info.format.to_owned()),
            ("Ranks", count(info.ranks)),
            ("Communicators", count(info.communicators)),
            ("Messages", format!("{} point-to-point, {:.4}", count(info.p2p_messages), Size(info.p2p_bytes))),
            ("Collective calls", count(info.collective_calls)),
        ];
        facts.extend(kinds.chunks(4).map(|kinds| ("", kinds.join(", "))));
        let unmatched =
            format!("{} sends, {} receives", count(info.unmatched_sends), count(info.unmatched_receives));
        let optional = [
            (info.wildcard_receives > 0, "Open wildcards", count(info.wildcard_receives)),
            (info.unmatched_sends + info.unmatched_receives > 0, "Unmatched", unmatched),
            (
                info.max_compute_s > 0.0,
                "Compute",
                format!("{} on the busiest rank", seconds(info.max_compute_s)),
            ),
            (info.max_flops > 0.0, "Flops", format!("{:.3e} on the busiest rank", info.max_flops)),
        ];
        facts.extend(
            optional.into_iter().filter(|(shown, ..)| *shown).map(|(_, label, value)| (label, value)),
        );
        facts
    }

    fn histogram(&self) -> Rows {
        let most = self.info.sizes.iter().map(|class| class.messages).max().unwrap_or(1);
        let row = |class: &SizeClass| {
            let share = percent(class.bytes as f64 / self.info.p2p_bytes.max(1) as f64);
            [
                class_name(class),
                count(class.messages),
                share,
                "#".repeat((30 * class.messages).div_ceil(most) as usize),
            ]
        };
        Rows::new(["Size", "Messages", "Of bytes", ""], self.info.sizes.iter().map(row))
    }

    fn figures(&self) -> Vec<Figure> {
        let (info, bin) = (&self.info, self.info.traffic.bin as usize);
        let cells = info.traffic.bytes.iter().enumerate().flat_map(|(from, row)| {
            row.iter()
                .enumerate()
                .filter(|(_, bytes)| **bytes > 0)
                .map(move |(to, &bytes)| (from * bin, to * bin, bytes as f64))
        });
        let bytes = Axis::log("Sent", Unit::Bytes);
        let matrix = HeatMap::matrix(
            "Point-to-point traffic",
            "Receiver",
            "Sender",
            bytes,
            info.ranks as usize,
            cells,
        );
        let classes = Axis::categories("Size", info.sizes.iter().map(class_name));
        let sizes =
            Bars::grouped("Point-to-point messages by size", classes, Axis::linear("Messages", Unit::Count))
                .series("Messages", info.sizes.iter().map(|class| class.messages as f64));
        vec![matrix.into(), sizes.horizontal().into()]
    }
}

impl View for Summary {
    fn json(&self) -> impl Serialize {
        &self.info
    }

    fn text(&self) -> String {
        let histogram =
            if self.info.sizes.is_empty() { String::new() } else { format!("\n{}", self.histogram().text()) };
        Rows::facts(self.facts()).text() + &histogram
    }

    fn rows(&self) -> Rows {
        let row = |class: &SizeClass| [class.min_bytes, class.max_bytes, class.messages, class.bytes];
        Rows::new(["min_bytes", "max_bytes", "messages", "bytes"], self.info.sizes.iter().map(row))
    }

    fn figure(&self) -> Result<Figure> {
        Ok(Panels::new(self.path.display().to_string(), 2, self.figures()).into())
    }

    fn report(&self) -> Result<Report> {
        let info = &self.info;
        let answer = format!(
            "{} ranks send {} point-to-point messages and make {} collective calls.",
            count(info.ranks),
            count(info.p2p_messages),
            count(info.collective_calls)
        );
        let report = Report::new(&format!("Trace {}", self.path.display()), &answer, VERSION);
        let report =
            self.facts().into_iter().fold(report, |report, (label, value)| report.fact(label, &value));
        let report = self.figures().into_iter().fold(report, Report::figure);
        Ok(self
            .cautions()
            .fold(report, |report, note| report.note(&note))
            .table(self.rows().titled("Messages by size")))
    }
}
