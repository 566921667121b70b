//! A library refuses what it cannot run, and keeps to its own choices beside another.

use hopsim_sim::Rank;
use hopsim_sim::collective::{Group, Kind};
use hopsim_workloads::collectives::{Algorithm, Library, Options};

use crate::world::{Case, forced, forcing, kinds, one_rule};

fn library(options: &Options) -> Library {
    Library::new(options, false).unwrap()
}

#[test]
fn an_algorithm_of_another_collective_is_refused() {
    let all: std::collections::BTreeSet<_> =
        kinds().flat_map(Algorithm::all).chain([Algorithm::Local]).collect();
    for (kind, &algorithm) in kinds().flat_map(|kind| all.iter().map(move |algorithm| (kind, algorithm))) {
        let by_rule = library(&Options::default()).with_rules(one_rule(kind, algorithm, 0));
        assert_eq!(by_rule.is_ok(), Algorithm::numbered(kind).contains(&algorithm), "{kind:?} {algorithm:?}");
        let by_force = Library::new(&forcing(kind, forced(algorithm)), true);
        assert_eq!(
            by_force.is_ok(),
            Algorithm::all(kind).any(|own| own == algorithm),
            "{kind:?} {algorithm:?}"
        );
    }
}

#[test]
fn a_schedule_needs_members_that_exist() {
    let (case, mut library) = (Case::new(Kind::Allgather, 2, 1), library(&Options::default()));
    let call = case.call(0);
    for members in [&[][..], &[Rank(0), Rank(2)]] {
        assert!(library.schedule(&call, Group { members, shape: &case.shape }).is_err(), "{members:?}");
    }
    let schedule =
        library.schedule(&call, Group { members: &[Rank(0), Rank(1)], shape: &case.shape }).unwrap();
    assert_eq!(schedule.steps(1).unwrap().count(), 1);
    assert!(schedule.steps(2).is_err());
}

#[test]
fn schedules_of_one_communicator_follow_its_present_members() {
    let mut library = library(&forcing(Kind::Bcast, forced(Algorithm::TwoLevel)));
    for ranks in [4, 8] {
        let mut case = Case::new(Kind::Bcast, ranks, 16);
        case.shape.node_of.iter_mut().for_each(|node| node.0 /= 2);
        let (call, members) = (case.call(0), Vec::from_iter((0..ranks).map(Rank)));
        let schedule = library.schedule(&call, Group { members: &members, shape: &case.shape }).unwrap();
        let senders: Vec<_> = schedule.steps(ranks - 1).unwrap().flat_map(|(step, _)| step.recvs).collect();
        assert_eq!(senders, [ranks - 2]);
    }
}

#[test]
fn libraries_side_by_side_keep_their_own_choices() {
    let algorithms = [Algorithm::Ring, Algorithm::Linear];
    let mut libraries = algorithms.map(|algorithm| library(&forcing(Kind::Allreduce, forced(algorithm))));
    for index in [0, 1, 0] {
        Case::new(Kind::Allreduce, 4, 64).plan(&mut libraries[index]);
    }
    let used = libraries
        .map(|library| library.used().iter().map(|used| (used.algorithm, used.calls)).collect::<Vec<_>>());
    assert_eq!(used, [[(Algorithm::Ring, 2)], [(Algorithm::Linear, 1)]]);
}
