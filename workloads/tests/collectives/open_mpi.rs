//! The messages and bytes between each pair of ranks are those that real Open MPI sends.

use hopsim_sim::Size;
use hopsim_sim::collective::Kind;
use hopsim_workloads::collectives::rules::{Rule, Rules};
use hopsim_workloads::collectives::{Algorithm, Forced, Options, has_root};

use crate::peer::{Traffic, monitored, tally, version};
use crate::world::{Case, forced, kinds};

fn compare(kinds: impl Iterator<Item = Kind>, counts: &[u64], options: &Options, tuned: &[(String, String)]) {
    let options = &Options { open_mpi_version: Some(version()), ..options.clone() };
    let mut cases = Vec::new();
    for (kind, ranks) in kinds.flat_map(|kind| (2..=8).map(move |ranks| (kind, ranks))) {
        let is_two_process = options.force.get(&kind) == Some(&forced(Algorithm::TwoProcess));
        if is_two_process && ranks != 2 {
            continue;
        }
        for (nth, &count) in (0..).zip(counts) {
            let roots = if has_root(kind) { vec![0, 1 + nth % (ranks - 1)] } else { vec![0] };
            cases.extend(roots.into_iter().map(|root| Case {
                root,
                is_ragged: nth % 3 < 2,
                ..Case::new(kind, ranks, count)
            }));
        }
    }
    let line = |case: &Case| {
        format!(
            "{} {} {} {} {}",
            case.kind.name(),
            case.ranks,
            case.root,
            case.count,
            u8::from(case.is_ragged)
        )
    };
    let calls: Vec<_> = cases.iter().map(line).collect();
    let mut differing = Vec::new();
    for (case, real) in cases.iter().zip(monitored(&calls, tuned)) {
        let (steps, used) = case.steps(options);
        let mut simulated = Traffic::new();
        for (rank, steps) in (0..).zip(steps) {
            steps.iter().for_each(|(step, _)| tally(&mut simulated, rank, &step.sends));
        }
        if simulated != real {
            differing
                .push(format!("{} by {used}\n  Open MPI {real:?}\n  hopsim   {simulated:?}", line(case)));
        }
    }
    assert!(
        differing.is_empty(),
        "{} of {} calls differ:\n{}",
        differing.len(),
        cases.len(),
        differing.join("\n")
    );
    eprintln!("{} calls agree", cases.len());
}

#[test]
#[ignore = "needs Open MPI 4.1"]
fn default_choices() {
    // Both sides of every threshold: they are powers of two in bytes.
    let counts: Vec<_> = (0..=18).flat_map(|power| [(1 << power) - 1, 1 << power]).collect();
    compare(kinds(), &counts, &Options::default(), &[]);
}

#[test]
#[ignore = "needs Open MPI 4.1"]
fn forced_algorithms() {
    let has_sparbit = version().to_string().starts_with('5');
    for (number, segment) in (1..=9).flat_map(|number| [(number, 0), (number, 107)]) {
        let (mut options, mut tuned) = (Options::default(), Vec::new());
        for kind in kinds() {
            let Some(&algorithm) = Algorithm::numbered(kind).get(number - 1) else { continue };
            // Sparbit came with version 5. The two-process algorithms take no segments.
            if algorithm == Algorithm::Sparbit && !has_sparbit
                || algorithm == Algorithm::TwoProcess && segment > 0
            {
                continue;
            }
            let name = kind.name().replace('-', "_");
            tuned.push((format!("{name}_algorithm"), number.to_string()));
            tuned.push((format!("{name}_algorithm_segmentsize"), segment.to_string()));
            options.force.insert(
                kind,
                Forced { segment: (segment > 0).then_some(Size(segment)), ..forced(algorithm) },
            );
        }
        compare(options.force.keys().copied(), &[1, 3, 7, 8, 9, 61, 350, 5000], &options, &tuned);
    }
}

#[test]
#[ignore = "needs Open MPI 4.1"]
fn rules_file() {
    let mut rules = Rules::default();
    for kind in kinds().filter(|kind| !Algorithm::numbered(*kind).is_empty()) {
        let numbered = Algorithm::numbered(kind);
        let usable = numbered.iter().filter(|a| !matches!(a, Algorithm::Sparbit | Algorithm::TwoProcess));
        let choices = || usable.clone().copied().map(Some).chain([None]).cycle();
        let from = |skipped| {
            let rule = |(from, algorithm)| Rule { from, algorithm, fanout: 2, segment: 64, window: 0 };
            [0, 24, 100, 1024, 4000].into_iter().zip(choices().skip(skipped)).map(rule).collect()
        };
        rules.0.insert(kind, [(3, from(0)), (6, from(4))].into());
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), rules.to_string()).unwrap();
    let options = Options { rules: Some(file.path().into()), ..Options::default() };
    let tuned = [("dynamic_rules_filename".to_owned(), file.path().display().to_string())];
    compare(kinds(), &[1, 5, 6, 25, 31, 32, 255, 256, 1000], &options, &tuned);
}
