//! The OSU Micro-Benchmarks, versions 4 to 7, with host or GPU buffers.

use hopsim_sim::Size;
use hopsim_sim::collective::Kind;
use hopsim_sim::program::Buffer;
use hopsim_workloads::benchmark::{Name, Timing};
use hopsim_workloads::collectives::has_root;

use super::command::{Command, Commands};
use super::getopt::{Arguments, Syntax};
use super::rows::{self, Cells, RowFormat};
use super::table::{MANAGED, size_of_type};
use super::{Line, LineResult, Point, Section, Table};
use crate::measurement::USUAL_WINDOW;

/// From this version on the datatype can be chosen, and is printed.
const DATATYPES_SINCE: (u32, u32) = (7, 1);

const OPTIONS: Syntax = Syntax {
    letters: "IVcfhlvz",
    switches: "full help in-place session tail-lat validation vary-window version",
    wanted: &[
        ("accelerator", Some('d')),
        ("root-rank", Some('k')),
        ("type", Some('T')),
        ("window-size", Some('W')),
    ],
};

/// Whether `command` shows all of the benchmark's options. A variable of the shell may hold any.
fn shows_all(command: &Command, arguments: &Arguments) -> bool {
    command.program.is_some() && !arguments.operands.iter().any(|word| word.starts_with(['$', '`']))
}

pub fn starts_table(line: Line) -> bool {
    line.comment_has("OSU ") && line.has(" test")
}

/// The benchmark with a title such as `allreduce latency`, and the program that runs it.
fn named(title: &str) -> Option<(Name, String)> {
    let (name, program) = match title {
        "latency" => (Name::Pingpong, "latency"),
        "bandwidth" => (Name::Bandwidth, "bw"),
        "bi-directional bandwidth" => (Name::Bibandwidth, "bibw"),
        "multiple bandwidth / message rate" => (Name::MultiBandwidth, "mbw_mr"),
        "multi latency" => (Name::MultiPingpong, "multi_lat"),
        "broadcast latency" => (Name::Collective(Kind::Bcast), "bcast"),
        "all-to-all personalized exchange latency" => (Name::Collective(Kind::Alltoall), "alltoall"),
        "all-to-allv personalized exchange latency" => (Name::Collective(Kind::Alltoallv), "alltoallv"),
        _ => match title.strip_suffix(" latency")?.parse().ok()? {
            Name::Collective(kind) => (Name::Collective(kind), kind.name()),
            _ => return None,
        },
    };
    Some((name, format!("osu_{}", program.replace('-', "_"))))
}

/// Where each of the two ends kept its data, as the heading or the command line says: `H` on the host,
/// `D` on the device, `M` in managed memory.
fn memories(name: Name, lines: &[Line], command: &Command, arguments: &Arguments) -> Option<[char; 2]> {
    let letter = |word: &str| word.chars().next().map(|letter| letter.to_ascii_uppercase());
    let end = |label| letter(lines.iter().find_map(|line| line.after(label))?);
    if let (Some(send), Some(receive)) = (end("Send Buffer on"), end("Receive Buffer on")) {
        return Some([send, receive]);
    }
    if !shows_all(command, arguments) {
        return None;
    }
    let is_memory = |word: &str| ["H", "D", "M", "MH", "MD"].contains(&word);
    match (name, &arguments.operands[..]) {
        (Name::Collective(_), _) => Some(match arguments.get("accelerator") {
            Some(accelerator) if accelerator.eq_ignore_ascii_case("managed") => ['M'; 2],
            Some(_) => ['D'; 2],
            None => ['H'; 2],
        }),
        (_, &[.., send, receive]) if is_memory(send) && is_memory(receive) => {
            Some([letter(send)?, letter(receive)?])
        }
        // Between two ranks `-d` only names the kind of accelerator.
        _ => Some(['H'; 2]),
    }
}

/// The datatype of a table that does not print one.
fn usual_element(name: Name, heading: Line, arguments: &Arguments) -> Option<Size> {
    if let Some(chosen) = arguments.get("type") {
        return size_of_type(chosen);
    }
    let mut version = heading.after(" test v")?.split(|c: char| !c.is_ascii_digit()).map(str::parse::<u32>);
    let version = (version.next()?.ok()?, version.next().and_then(Result::ok).unwrap_or(0));
    let reduces = matches!(name, Name::Collective(kind) if kind.reduces());
    (version < DATATYPES_SINCE).then_some(Size(if reduces { 4 } else { 1 }))
}

/// The format of the rows under `heading`, whose names of columns have spaces in them.
fn format(heading: Option<&Line>, has_sizes: bool) -> RowFormat {
    let names = heading.map_or(String::new(), |line| line.text.to_lowercase());
    let marks = ["(us)", "mb/s", "messages/s", "iterations", "validation"];
    let figures: usize = marks.iter().map(|mark| names.matches(mark).count()).sum();
    let (columns, ends_with_count) = (usize::from(has_sizes) + figures.max(1), names.ends_with("iterations"));
    RowFormat { columns, decimals: 2, starts_with_count: has_sizes, ends_with_count }
}

fn add_points(table: &mut Table, lines: &[Line], mut element: Option<Size>) -> LineResult<()> {
    let has_sizes = table.stated.benchmark != Some(Name::Collective(Kind::Barrier));
    let first_column = if has_sizes { "# Size" } else { "latency(us)" };
    let names_columns = |line: &Line| line.comment_has(first_column);
    // `-T all` prints a table for each datatype under one title.
    let starts_part = |line: &Line| names_columns(line) || line.text.starts_with("# Datatype:");
    let mut heading = None;
    for part in lines.chunk_by(|_, line| !starts_part(line)) {
        element = part[0].after("# Datatype:").map_or(element, size_of_type);
        heading = part.first().filter(|line| names_columns(line)).or(heading);
        if !has_sizes && heading.is_none() {
            continue;
        }
        for Cells { line, words } in rows::read(part, &format(heading, has_sizes), table) {
            if words.iter().any(|word| word.eq_ignore_ascii_case("fail")) {
                table.failed.push(line.number);
            } else if has_sizes {
                table.points.push(Point { element, ..line.point(&words, 1)? });
            } else {
                table.points.push(Point { bytes: 0, ..line.point(&words, 0)? });
                return Ok(());
            }
        }
    }
    Ok(())
}

pub fn read(lines: &[Line], commands: &mut Commands) -> LineResult<Section> {
    let heading = lines[0].after("OSU ").unwrap_or_default().to_lowercase();
    let (edition, title) =
        heading.split(" test").next().and_then(|title| title.split_once(' ')).unwrap_or_default();
    let printed = lines[0].text.trim_start_matches(['#', ' ']);
    let unknown = |why| Ok(Section::Unsupported(format!("`{printed}`{why}")));
    let is_mpi = edition.split('-').next() == Some("mpi");
    let Some((name, program)) = named(title.trim()).filter(|_| is_mpi) else { return unknown("") };
    let command = commands.take(&program, |own| own == program)?.unwrap_or_default();
    let arguments = OPTIONS.read(&command.arguments);
    let says = |text| lines.iter().any(|line| line.comment_has(text));
    if says("window size: varied") {
        return unknown(" with a varied window");
    }
    if says("Transmit Size") {
        return unknown(" with a derived datatype");
    }

    let mut table = Table::new(lines[0].number, Some(name), &command);
    // An edition such as `MPI-CUDA` may have used the GPU, and plain `MPI` did not. But the tests with many
    // pairs are always titled `MPI`.
    table.needs_buffer = edition != "mpi";
    table.stated.buffer = match memories(name, lines, &command, &arguments) {
        Some(['H', 'H']) => Some(Buffer::Host),
        Some(ends) if ends.contains(&'M') => {
            table.unmodelled = Some(MANAGED);
            Some(Buffer::Device)
        }
        Some(['D', 'D']) => Some(Buffer::Device),
        Some(_) => return unknown(" between a host and a GPU buffer"),
        None => (edition == "mpi" && !name.is_in_pairs()).then_some(Buffer::Host),
    };
    if name.is_bandwidth() {
        // Only osu_mbw_mr prints its window.
        let printed = lines.iter().find_map(|line| line.count_after("window size:"));
        let chosen = arguments.get("window-size");
        let usual = shows_all(&command, &arguments).then_some(USUAL_WINDOW);
        table.stated.window = printed.or(chosen.map_or(usual, |window| window.parse().ok()));
        table.needs_window = chosen.is_some();
    }
    match name {
        Name::Collective(Kind::Barrier) => {}
        Name::Collective(kind) => {
            table.timing = Timing::BarrierMean;
            let root = arguments.get("root-rank").unwrap_or_default().to_lowercase();
            if has_root(kind) && root.starts_with("rotate") {
                table.unmodelled = Some("the root moved from call to call; run OSU without `-k rotate`");
            }
        }
        _ if name.is_in_pairs() => {
            let pairs = lines.iter().find_map(|line| line.count_after("pairs:"));
            table.ranks = pairs.map(|pairs| pairs.saturating_mul(2));
            // With fewer pairs than the job holds, its first ranks run.
            let all = command.job.ranks.or(command.job.room()).unwrap_or(0);
            table.idle = table.ranks.map_or(0, |ranks| all.saturating_sub(ranks));
        }
        _ => table.ranks = Some(2),
    }
    add_points(&mut table, lines, usual_element(name, lines[0], &arguments))?;
    Ok(Section::Read(table.into()))
}
