//! The OSU Micro-Benchmarks, versions 4 to 7, with host or GPU buffers.

use hopsim_sim::collective::Kind;
use hopsim_sim::program::Buffer;
use hopsim_workloads::benchmark::{Name, Timing};

use super::{Fault, Line, Point, Section, Table};

pub fn opens(line: Line) -> bool {
    line.text.starts_with('#') && line.after("OSU ").is_some() && line.after(" test").is_some()
}

/// The benchmark with a title such as `Allreduce Latency`.
fn named(title: &str) -> Option<Name> {
    Some(match title {
        "latency" => Name::Pingpong,
        "bandwidth" => Name::Bandwidth,
        "bi-directional bandwidth" => Name::Bibandwidth,
        "multiple bandwidth / message rate" => Name::MultiBandwidth,
        "multi latency" => Name::MultiPingpong,
        "broadcast latency" => Name::Collective(Kind::Bcast),
        "all-to-all personalized exchange latency" => Name::Collective(Kind::Alltoall),
        "all-to-allv personalized exchange latency" => Name::Collective(Kind::Alltoallv),
        _ => {
            title.strip_suffix(" latency")?.parse().ok().filter(|name| matches!(name, Name::Collective(_)))?
        }
    })
}

/// Whether each of the two ends used the GPU, as the heading or the command line says.
fn on_gpu(lines: &[Line], command: &str) -> Option<[bool; 2]> {
    let end =
        |label| Some(lines.iter().find_map(|line| line.after(label))?.starts_with(['D', 'd', 'M', 'm']));
    if let (Some(send), Some(receive)) = (end("Send Buffer on"), end("Receive Buffer on")) {
        return Some([send, receive]);
    }
    let words: Vec<_> = command.split_whitespace().skip_while(|word| !word.contains("osu_")).collect();
    match words[..] {
        [] => None,
        [.., send @ ("D" | "H"), receive @ ("D" | "H")] => Some([send == "D", receive == "D"]),
        _ => Some([words.iter().any(|word| *word == "-d" || word.starts_with("--accelerator")); 2]),
    }
}

pub fn read(lines: &[Line], command: &str) -> Result<Section, Fault> {
    let heading = lines[0].after("OSU ").unwrap_or_default().to_lowercase();
    let title = heading.split(" test").next().and_then(|title| title.split_once(' '));
    let unknown =
        |why| Ok(Section::Unknown(format!("`{}`{why}", lines[0].text.trim_start_matches(['#', ' ']))));
    // An edition other than plain `MPI` was built for GPUs.
    let known = title.filter(|(edition, _)| edition.split('-').next() == Some("mpi"));
    let Some((edition, name)) = known.and_then(|(edition, title)| Some((edition, named(title.trim())?)))
    else {
        return unknown("");
    };
    let mut table = Table::new(lines[0].number, Some(name));
    table.buffer = match on_gpu(lines, command) {
        Some([true, true]) => Some(Buffer::Device),
        Some([false, false]) => Some(Buffer::Host),
        Some(_) => return unknown(" between a host and a GPU buffer"),
        None => (edition == "mpi").then_some(Buffer::Host),
    };
    let count = |label| lines.iter().find_map(|line| line.count_after(label));
    table.window = count("window size:").unwrap_or(table.window);
    match name {
        Name::Collective(_) => table.timing = Timing::BarrierMean,
        Name::MultiBandwidth | Name::MultiPingpong => {
            table.ranks = count("pairs:").map(|pairs| pairs.saturating_mul(2))
        }
        _ => table.ranks = Some(2),
    }
    if lines.iter().any(|line| line.after("window size: varied").is_some()) {
        return unknown(" with a varied window");
    }
    if name == Name::Collective(Kind::Barrier) {
        table.timing = Timing::BackToBack;
        let mut below = lines.iter().skip_while(|line| line.after("latency(us)").is_none());
        let figure = below.find_map(|line| Some((line.number, line.words().first()?.parse::<f64>().ok()?)));
        table.points.extend(figure.filter(|(_, value)| value.is_finite()).map(|(line, value)| Point {
            line,
            bytes: 0,
            value,
        }));
        return Ok(Section::Read(table));
    }
    for &line in lines {
        table.points.extend(line.row().map(|words| line.point(&words, 1)).transpose()?);
    }
    Ok(Section::Read(table))
}
