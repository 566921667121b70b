//! Where measurements break a physical bound or depart from the model: the signs of a mislabelled
//! run, a sick link, or a cause that the model lacks.

use hopsim_scenario::Costs;
use hopsim_sim::spec::{Host, Nic, RailPolicy};
use hopsim_sim::{FineTime, Rate, Result, Size};
use hopsim_workloads::benchmark::Name;
use serde::Serialize;

use crate::measurement::{Role, Row, grouped, quantile};
use crate::replay::Jobs;
use crate::score::Scored;

/// A row departs if it is so many times slower or faster than the model.
const DEPARTURE: f64 = 1.5;
/// Timers and rounding can make a row this much faster than is possible.
const SLACK: f64 = 1.03;

/// What is wrong with some rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Symptom {
    /// Faster than the links alone allow.
    BreaksBound,
    /// Slower than the model.
    Slower,
    /// Faster than the model.
    Faster,
}

/// Neighbouring sizes of one series that are wrong in the same way.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// In what way.
    pub symptom: Symptom,
    /// Their positions among the rows.
    pub rows: Vec<usize>,
    /// By what factor, in the median.
    pub factor: f64,
    /// All that in words, with the likely cause.
    pub text: String,
}

/// The time of a row between nodes if only the network cost anything and all NICs served it.
pub(crate) fn bound(row: &Row, jobs: &Jobs) -> Result<Option<f64>> {
    // The library may know a better algorithm than we do, so collectives have no such bound.
    if row.experiment.is_within_nodes()
        || row.experiment.is_collective()
        || row.experiment.benchmark.is_copy()
    {
        return Ok(None);
    }
    let mut costs = Costs::of(&jobs.platform(row).machine)?;
    let nic = Nic { rail_policy: RailPolicy::Stripe, stripe_above: Size(64), ..Nic::default() };
    costs.packet.header = Size(0);
    costs.host = Host { nic, ..Host::default() };
    let mut on_host = row.clone();
    on_host.experiment.buffer = Default::default();
    Ok(Some(jobs.replay_with(&on_host, &costs)?.seconds))
}

/// How many times faster than its bound a row is, if that is beyond doubt.
pub(crate) fn excess(row: &Row, jobs: &Jobs) -> Result<Option<f64>> {
    Ok(bound(row, jobs)?.map(|least| least / row.seconds()).filter(|excess| *excess > SLACK))
}

fn symptom(scored: &Scored, jobs: &Jobs) -> Result<Option<(Symptom, f64)>> {
    let Some(slowdown) = scored.slowdown().filter(|_| scored.row.role != Role::Context) else {
        return Ok(None);
    };
    if let Some(excess) = (slowdown < 1.0).then(|| excess(&scored.row, jobs)).transpose()?.flatten() {
        return Ok(Some((Symptom::BreaksBound, excess)));
    }
    let signs = [(Symptom::Slower, slowdown), (Symptom::Faster, 1.0 / slowdown)];
    Ok(signs.into_iter().find(|(_, factor)| *factor > DEPARTURE && factor.is_finite()))
}

/// The largest row of a finding as a stream: what it sent, and the bandwidth that its time implies.
/// `slowdown` is its time over the one that it is compared with, which is `against`.
fn as_stream(row: &Row, slowdown: f64, against: &str) -> String {
    let (measured, simulated) = (row.seconds(), row.seconds() / slowdown);
    let times = format!(
        "{:.4} measured against {:.4} {against}",
        FineTime(measured * 1e12),
        FineTime(simulated * 1e12)
    );
    let benchmark = row.experiment.benchmark;
    if !(benchmark.is_bandwidth() || benchmark.is_copy() || benchmark == Name::Pingpong) || row.bytes == 0 {
        return format!("at {}, {times}", Size(row.bytes));
    }
    let (messages, bytes) = (row.experiment.counted_messages(), row.counted_bytes());
    let rate = |seconds: f64| match bytes * 8e-9 / seconds {
        gigabits if gigabits >= 1.0 => format!("{:.3} ({gigabits:.1} Gb/s)", Rate(bytes / seconds)),
        _ => format!("{:.3}", Rate(bytes / seconds)),
    };
    let what = if messages == 1 {
        Size(row.bytes).to_string()
    } else {
        format!("{messages} messages of {}, {bytes} bytes in all", Size(row.bytes))
    };
    format!("for {what}, {times}, which implies {} against {}", rate(measured), rate(simulated))
}

fn describe(symptom: Symptom, [factor, of_last]: [f64; 2], run: &[&Scored], is_whole_series: bool) -> String {
    let (first, last) = (&run[0].row, run[run.len() - 1]);
    let sizes = if run.len() == 1 { String::new() } else { format!(" to {}", Size(last.row.bytes)) };
    let between_two = first.experiment.ranks() == 2 && first.experiment.nodes == 2;
    let what = match symptom {
        Symptom::BreaksBound => "faster than the links allow",
        Symptom::Slower => "slower than the model",
        Symptom::Faster => "faster than the model",
    };
    let slowdown = if symptom == Symptom::Slower { of_last } else { 1.0 / of_last };
    let stream =
        as_stream(&last.row, slowdown, if symptom == Symptom::BreaksBound { "at best" } else { "simulated" });
    let cause = match symptom {
        Symptom::BreaksBound => "check the node count, the link rate and the number of NICs",
        _ if run.len() == 1 && !is_whole_series => {
            "its neighbours are closer, so suspect noise or a protocol limit"
        }
        Symptom::Slower if first.experiment.is_within_nodes() => {
            "suspect a cost inside the node that the machine does not state, such as `node.shared_memory`"
        }
        Symptom::Slower if between_two => {
            "suspect a slow or shared link, or a cost that the machine does not state"
        }
        Symptom::Slower => "suspect placement, congestion or another algorithm",
        Symptom::Faster if between_two => "check that the ranks ran on two nodes",
        Symptom::Faster => "suspect placement, a better algorithm or hardware support",
    };
    format!("{}: {}{sizes}: {factor:.2} times {what}\n  {}\n  {cause}", first.place, first.label(), stream)
}

/// The findings among `rows`, the gravest first.
pub(crate) fn find(rows: &[Scored], jobs: &Jobs) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for mut series in grouped(rows, |scored| scored.row.experiment.label()) {
        series.retain(|&index| rows[index].error.is_some());
        series.sort_by_key(|&index| rows[index].row.bytes);
        let signs = series
            .iter()
            .map(|&index| Ok((index, symptom(&rows[index], jobs)?)))
            .collect::<Result<Vec<_>>>()?;
        for run in signs.chunk_by(|a, b| a.1.map(|sign| sign.0) == b.1.map(|sign| sign.0)) {
            let Some((symptom, _)) = run[0].1 else { continue };
            let factor = quantile(run.iter().filter_map(|(_, sign)| sign.map(|sign| sign.1)), 0.5);
            let members: Vec<_> = run.iter().map(|(index, _)| &rows[*index]).collect();
            let of_last = run[run.len() - 1].1.map_or(factor, |sign| sign.1);
            let text = describe(symptom, [factor, of_last], &members, run.len() == series.len());
            findings.push(Finding {
                symptom,
                rows: run.iter().map(|(index, _)| *index).collect(),
                factor,
                text,
            });
        }
    }
    let weight = |finding: &Finding| finding.factor.ln() * finding.rows.len() as f64;
    let is_possible = |finding: &Finding| finding.symptom != Symptom::BreaksBound;
    findings.sort_by(|a, b| is_possible(a).cmp(&is_possible(b)).then(weight(b).total_cmp(&weight(a))));
    Ok(findings)
}
