//! The tuner, and its rules in hopsim and in real Open MPI.

use std::sync::Arc;

use hopsim_scenario::Platform;
use hopsim_sim::Rank;
use hopsim_sim::collective::{Collective, Counts, Group, Kind};
use hopsim_validation::tune::{Tuned, Tuning, tune};
use hopsim_workloads::collectives::{Algorithm, Library, Options};

use crate::peer::{Traffic, monitored, tally, version};
use crate::{cases, machine};

#[test]
fn a_long_broadcast_gets_segments_near_the_best_size() {
    let Tuning { rows, rules, .. } =
        tune(&machine(""), &cases(&[16], &[Kind::Bcast], &[1 << 20]), &()).unwrap();
    // sqrt(m a / ((P - 2) b)) is 6.7 kB when each segment costs the 600 ns of its overheads.
    assert!(rows[0].algorithm == Algorithm::Pipeline && [4096, 8192].contains(&rows[0].segment), "{rows:?}");
    assert!(rows[0].gain > 1.5);
    let starts: Vec<_> = rules.0[&Kind::Bcast][&16].iter().map(|rule| (rule.from, rule.algorithm)).collect();
    assert_eq!(starts, [(0, None), (1 << 20, Some(Algorithm::Pipeline))]);
}

fn traffic(row: &Tuned, platform: &Platform, mut library: Library) -> Traffic {
    let sizes = vec![row.bytes; row.ranks as usize];
    let has_counts = matches!(row.collective, Kind::Allgatherv | Kind::Alltoallv | Kind::ReduceScatter);
    let counts = has_counts.then(|| Arc::new(Counts::new(sizes.clone(), sizes)));
    let call = Collective { counts, ..Collective::world(row.collective, row.bytes, 4) };
    let members: Vec<_> = (0..row.ranks).map(Rank).collect();
    let schedule = library.schedule(&call, Group { members: &members, shape: platform.shape() }).unwrap();
    let mut traffic = Traffic::new();
    for rank in 0..row.ranks {
        schedule.steps(rank).unwrap().for_each(|(step, _)| tally(&mut traffic, rank, &step.sends));
    }
    traffic
}

#[test]
#[ignore = "needs Open MPI 4.1"]
fn real_open_mpi_takes_the_tuned_algorithms() {
    let everything = cases(&[5, 8], &[], &[4, 64, 1000, 16_384, 131_072]);
    let Tuning { rows, rules, simulated, .. } = tune(&machine(""), &everything, &()).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), rules.to_string()).unwrap();
    let call = |row: &Tuned| format!("{} {} 0 {} 0", row.collective.name(), row.ranks, row.bytes / 4);
    let parameter = ("dynamic_rules_filename".to_owned(), file.path().display().to_string());
    let (options, mut changed) = (Options { open_mpi_version: Some(version()), ..Options::default() }, 0);
    for (row, real) in rows.iter().zip(monitored(&rows.iter().map(call).collect::<Vec<_>>(), &[parameter])) {
        let (platform, default) = (
            Platform::new(&simulated.scenario, Some(row.ranks)).unwrap(),
            Library::new(&options, false).unwrap(),
        );
        assert_eq!(
            real,
            traffic(row, &platform, default.fresh().with_rules(rules.clone()).unwrap()),
            "{row:?}"
        );
        changed += usize::from(real != traffic(row, &platform, default));
    }
    assert!(changed > rows.len() / 4, "only {changed} calls differ from the fixed rules");
    eprintln!("{} calls agree, {changed} of them changed by the rules", rows.len());
}
