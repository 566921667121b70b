//! nccl-tests. The out-of-place time is read, as that of the MPI collective with GPU buffers.

use std::collections::BTreeSet;

use hopsim_sim::collective::Kind;
use hopsim_sim::program::Buffer;
use hopsim_workloads::benchmark::Name;

use super::layout::launches;
use super::{Fault, Line, Section, Table};

const STARTING: &str = "Collective test starting:";
const PROGRAMS: [(&str, Name); 8] = [
    ("all_reduce_perf", Name::Collective(Kind::Allreduce)),
    ("all_gather_perf", Name::Collective(Kind::Allgather)),
    ("alltoall_perf", Name::Collective(Kind::Alltoall)),
    ("broadcast_perf", Name::Collective(Kind::Bcast)),
    ("reduce_scatter_perf", Name::Collective(Kind::ReduceScatterBlock)),
    ("reduce_perf", Name::Collective(Kind::Reduce)),
    ("gather_perf", Name::Collective(Kind::Gather)),
    ("scatter_perf", Name::Collective(Kind::Scatter)),
];

/// `above` is the table of nccl-tests that is open, if any. Older versions start with their settings.
pub fn opens(line: Line, above: Option<&[Line]>) -> bool {
    let has_settings = |line: &Line| line.text.starts_with('#') && line.after("nThread ").is_some();
    line.after(STARTING).is_some()
        || has_settings(&line) && above.is_none_or(|lines| lines.iter().any(has_settings))
}

pub fn read(lines: &[Line], command: &str) -> Result<Section, Fault> {
    let program = lines[0].after(STARTING).or(launches(command, "_perf").then_some(command));
    let name = PROGRAMS.iter().find(|(known, _)| program.is_some_and(|program| launches(program, known)));
    if let (Some(program), None) = (program, name) {
        return Ok(Section::Unknown(format!("`{program}`")));
    }
    let mut table = Table::new(lines[0].number, name.map(|(_, name)| *name));
    let ranks = lines.iter().filter(|line| line.text.starts_with('#') && line.after(" Rank ").is_some());
    let hosts: Vec<_> = ranks.filter_map(|line| line.after(" on ")?.split_whitespace().next()).collect();
    if !hosts.is_empty() {
        (table.ranks, table.nodes) =
            (Some(hosts.len() as u32), Some(BTreeSet::from_iter(&hosts).len() as u32));
    }
    (table.buffer, table.sizes_are_totals) = (Some(Buffer::Device), Some(true));
    for &line in lines {
        let Some(words) = line.row() else { continue };
        // The columns before the time vary with the version and the test. None of them has a point,
        // but a long time has none either, so it is found as the word before the bandwidth.
        let with_point = |from: usize| (from..words.len()).find(|&index| words[index].contains('.'));
        let time = with_point(2).map(|first| {
            let decimals = words[first..].iter().take(3).take_while(|word| word.contains('.')).count();
            if decimals == 3 && !words[first + 2].contains('e') { first } else { first - 1 }
        });
        table.points.push(line.point(&words, time.unwrap_or(words.len()))?);
    }
    Ok(Section::Read(table))
}
