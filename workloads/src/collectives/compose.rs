//! Each algorithm as a sequence of shapes, after the fallbacks of its library.

use hopsim_sim::collective::Kind;

use super::placement::Nodes;
use super::select::{Call, Choice, Chooser, Distribution, Source};
use super::shapes::{Blocks, Calls, Pace, Shape, Tree, UNSEGMENTED};
use super::usage::Event;
use super::{Algorithm, Flavour};

/// The distances that MPICH's scattered alltoall serves at a time.
const SCATTERED_BATCH: u32 = 32;

/// Who takes part in a stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Level {
    Whole,
    WithinNodes,
    BetweenNodes,
    Grid,
}

/// A shape, and who runs it. It holds nothing that grows with the data, so that calls share plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stage {
    pub shape: Shape,
    pub level: Level,
    /// The bytes that are never split.
    pub element: u32,
}

/// The algorithm that runs instead of `choice`, if the library cannot use that one for `call`.
fn fallback(call: &Call, choice: &Choice) -> Option<Algorithm> {
    use Algorithm::*;
    let (ranks, count) = (u64::from(call.ranks), call.count());
    let is_open_mpi = choice.flavour == Flavour::OpenMpi;
    Some(match (call.kind, choice.algorithm) {
        (Kind::Allgather | Kind::Allgatherv, RecursiveDoubling) if !ranks.is_power_of_two() => Bruck,
        (_, Neighbour) if ranks % 2 == 1 => Ring,
        (_, SegmentedRing) if call.total / ranks < segment(call, choice) => Ring,
        (Kind::Allreduce, Ring) if count < ranks => RecursiveDoubling,
        (_, Rabenseifner) if is_open_mpi && call.is_too_short_to_halve() => Linear,
        (_, ScatterAllgather | ScatterRing) if is_open_mpi && count < ranks => Linear,
        (_, SplitBinaryTree) if count < 2 || choice.segment > count / 2 * call.element => Pipeline,
        // Open MPI fails here, which would make the algorithm useless for a whole trace.
        (Kind::Alltoall, TwoProcess) if ranks != 2 => Pairwise,
        (Kind::Barrier, TwoProcess) if ranks != 2 => RecursiveDoubling,
        (_, TwoProcess) if ranks != 2 => Ring,
        _ => return None,
    })
}

/// The segment size in whole elements, to the nearest, as Open MPI rounds it.
fn segment(call: &Call, choice: &Choice) -> u64 {
    let (asked, element) = (choice.segment, call.element);
    match asked >= element && asked < call.total {
        true => (asked + (element - 1) / 2) / element * element,
        false => UNSEGMENTED,
    }
}

/// Builds the stages of one call.
pub(super) struct Composer<'a> {
    chooser: &'a Chooser,
    level: Level,
    pub stages: Vec<Stage>,
    /// The collectives that the algorithm calls in turn, each with its own algorithm.
    pub parts: Vec<(Level, Kind, Algorithm)>,
}

impl<'a> Composer<'a> {
    pub fn new(chooser: &'a Chooser) -> Composer<'a> {
        Composer { chooser, level: Level::Whole, stages: Vec::new(), parts: Vec::new() }
    }

    fn push(&mut self, call: &Call, shapes: &[Shape]) {
        let element = call.element.try_into().unwrap_or(u32::MAX);
        // A vector of one element is never cut, and must not make a plan for each size.
        let element = if call.count() > 1 || self.level == Level::Grid { element } else { u32::MAX };
        self.stages.extend(shapes.iter().map(|&shape| Stage { shape, level: self.level, element }));
    }

    /// Calls collective `kind` on the same data, with whatever algorithm the library has for it.
    fn call(&mut self, kind: Kind, outer: &Call) {
        let call = Call { kind, block: if has_blocks(kind) { outer.block } else { outer.total }, ..*outer };
        let (level, part) = (self.level, self.parts.len());
        let algorithm = self.flat(&call, self.chooser.flat(&call));
        self.parts.insert(part, (level, kind, algorithm));
    }

    /// One rank of each node stands for it: the root, or else the first.
    pub fn two_level(&mut self, call: &Call, nodes: &Nodes) {
        let block = if has_blocks(call.kind) { call.block * u64::from(nodes.fullest) } else { call.block };
        let within = Call { ranks: nodes.fullest, distribution: Distribution::SingleNode, ..*call };
        let between = Call { ranks: nodes.count(), block, distribution: Distribution::OnePerNode, ..*call };
        let (before, after) = match call.kind {
            Kind::Allgather => (Some(Kind::Gather), Some(Kind::Bcast)),
            Kind::Allreduce => (Some(Kind::Reduce), Some(Kind::Bcast)),
            Kind::Bcast | Kind::Scatter => (None, Some(call.kind)),
            kind => (Some(kind), None),
        };
        let (inside, across) = (Level::WithinNodes, Level::BetweenNodes);
        for (level, kind, call) in
            [(inside, before, &within), (across, Some(call.kind), &between), (inside, after, &within)]
        {
            self.level = level;
            kind.into_iter().for_each(|kind| self.call(kind, call));
        }
        if call.kind == Kind::Barrier {
            self.push(call, &[RELEASE]);
        }
    }

    pub fn torus(&mut self, call: &Call) {
        let scatter = Shape::TorusScatter { is_rooted: call.kind == Kind::Bcast };
        let gather = Shape::TorusGather { is_rooted: call.kind == Kind::Reduce };
        self.level = Level::Grid;
        match call.kind {
            Kind::Allgather => self.push(call, &[Shape::CopyOwn, gather]),
            Kind::Bcast => self.push(call, &[scatter, gather]),
            Kind::ReduceScatterBlock => self.push(call, &[Shape::CopyAll, scatter, Shape::CopyOwn]),
            _ => self.push(call, &[Shape::CopyAll, scatter, gather]),
        }
    }

    /// Adds an algorithm that takes no notice of placement, and returns the one that really runs.
    pub fn flat(&mut self, call: &Call, choice: Choice) -> Algorithm {
        self.chooser.usage.record(call.kind, choice.source);
        if choice.source == Source::Force {
            self.record_settings(call, choice);
        }
        self.compose(call, choice)
    }

    /// Records each setting of a forced algorithm for which another value would give other stages.
    fn record_settings(&self, call: &Call, choice: Choice) {
        let Choice { segment, radix, window, flavour, .. } = choice;
        let has_radix = matches!(choice.algorithm, Algorithm::Chain | Algorithm::Knomial);
        let changes = [
            (Event::UsedSegment, segment > 0, Choice { segment: 0, ..choice }),
            (Event::UsedRadix, has_radix, Choice { radix: radix.wrapping_add(1), ..choice }),
            (Event::UsedWindow, window > 0, Choice { window: window ^ 1, ..choice }),
            (Event::UsedLibrary, flavour != Flavour::OpenMpi, Choice { flavour: Flavour::OpenMpi, ..choice }),
        ];
        let stages = |choice| {
            let mut trial = Composer::new(self.chooser);
            trial.compose(call, choice);
            trial.stages
        };
        for (event, is_set, changed) in changes {
            if is_set && !self.chooser.usage.has(call.kind, event) && stages(changed) != stages(choice) {
                self.chooser.usage.record(call.kind, event);
            }
        }
    }

    fn compose(&mut self, call: &Call, mut choice: Choice) -> Algorithm {
        while let Some(algorithm) = fallback(call, &choice) {
            choice.algorithm = algorithm;
        }
        match call.kind {
            Kind::Allgather | Kind::Allgatherv => self.allgather(call, &choice),
            Kind::Allreduce => self.allreduce(call, &choice),
            Kind::Alltoall | Kind::Alltoallv => self.alltoall(call, &choice),
            Kind::Barrier => self.barrier(call, &choice),
            Kind::Bcast => self.bcast(call, &choice),
            Kind::Exscan | Kind::Scan => self.scan(call, &choice),
            Kind::Gather | Kind::Gatherv | Kind::Scatter | Kind::Scatterv => {
                self.gather_or_scatter(call, &choice)
            }
            Kind::Reduce => self.reduce(call, &choice),
            Kind::ReduceScatter | Kind::ReduceScatterBlock => self.reduce_scatter(call, &choice),
        }
        choice.algorithm
    }

    fn allgather(&mut self, call: &Call, choice: &Choice) {
        let (is_regular, is_mpich) = (call.kind == Kind::Allgather, choice.flavour == Flavour::Mpich);
        let segment = segment(call, choice);
        let (shape, uses_scratch) = match choice.algorithm {
            Algorithm::Linear => {
                self.call(if is_regular { Kind::Gather } else { Kind::Gatherv }, call);
                // Irregular blocks are broadcast as one element of a derived type.
                return self.call(
                    Kind::Bcast,
                    &Call { element: if is_regular { call.element } else { call.total }, ..*call },
                );
            }
            Algorithm::Bruck => (Shape::BruckAllgather { shifts: is_regular && !is_mpich }, is_mpich),
            Algorithm::RecursiveDoubling => (Shape::DoublingAllgather(Blocks::Owned), !is_regular),
            Algorithm::Neighbour => (Shape::NeighbourAllgather, false),
            Algorithm::Sparbit => (Shape::SparbitAllgather, false),
            _ if is_mpich && !is_regular => (Shape::PipelinedRingAllgather { segment }, false),
            _ => (Shape::RingAllgather(Blocks::Owned), false),
        };
        self.push(call, &[Shape::CopyOwn, shape]);
        if uses_scratch {
            self.push(call, &[Shape::CopyAll]);
        }
    }

    fn allreduce(&mut self, call: &Call, choice: &Choice) {
        let ring = |segment| [Shape::CopyAll, Shape::RingAllreduce { segment }];
        match choice.algorithm {
            Algorithm::Linear => self.push(call, &[Shape::LineReduce, Shape::LineBcast]),
            Algorithm::NonOverlapping => {
                self.call(Kind::Reduce, call);
                self.call(Kind::Bcast, call);
            }
            Algorithm::Ring => self.push(call, &ring(UNSEGMENTED)),
            Algorithm::SegmentedRing => self.push(call, &ring(segment(call, choice))),
            Algorithm::Rabenseifner => {
                self.push(call, &[Shape::CopyAll, Shape::RabenseifnerAllreduce(choice.flavour)])
            }
            _ => self.push(call, &[Shape::DoublingAllreduce(choice.flavour)]),
        }
    }

    fn alltoall(&mut self, call: &Call, choice: &Choice) {
        let window = |otherwise| if choice.window > 0 { choice.window } else { otherwise };
        let by_version = call.kind == Kind::Alltoallv && choice.algorithm != Algorithm::Scattered;
        if by_version {
            self.chooser.usage.record(call.kind, Event::UsedVersion);
        }
        let skips_empty = by_version && self.chooser.version.skips_empty_blocks(choice.algorithm);
        let shape = match choice.algorithm {
            Algorithm::Bruck => return self.push(call, &[Shape::BruckAlltoall(choice.flavour)]),
            Algorithm::Linear if call.kind == Kind::Alltoallv => Shape::AscendingAlltoall { skips_empty },
            Algorithm::Linear => Shape::LinearAlltoall(Pace::Window(u32::MAX)),
            Algorithm::WindowedLinear => Shape::LinearAlltoall(Pace::Window(window(u32::MAX))),
            Algorithm::Scattered => Shape::LinearAlltoall(Pace::Batches(window(SCATTERED_BATCH))),
            _ => Shape::PairwiseAlltoall { flavour: choice.flavour, skips_empty },
        };
        self.push(call, &[Shape::CopyOwn, shape]);
    }

    fn barrier(&mut self, call: &Call, choice: &Choice) {
        let report = Shape::LineGather { calls: Calls::Nonblocking, skips_empty: false };
        let answer = Shape::LineScatter { calls: Calls::Blocking, skips_empty: false };
        let shapes: &[Shape] = match choice.algorithm {
            Algorithm::Linear => &[report, answer],
            Algorithm::DoubleRing => &[Shape::DoubleRing],
            Algorithm::Bruck => &[Shape::Dissemination],
            Algorithm::Tree => &[Shape::TreeReduce { tree: Tree::Binomial, segment: UNSEGMENTED }, RELEASE],
            _ => &[Shape::DoublingBarrier],
        };
        self.push(call, shapes);
    }

    fn bcast(&mut self, call: &Call, choice: &Choice) {
        let (is_mpich, segment) = (choice.flavour == Flavour::Mpich, segment(call, choice));
        let down = |tree| Shape::TreeBcast { tree, segment, calls: Calls::Nonblocking };
        let scatter = Shape::TreeScatter(Blocks::OfBcast);
        let shapes: &[Shape] = match choice.algorithm {
            Algorithm::Linear => &[Shape::LineBcast],
            Algorithm::Chain => &[down(Tree::Chains(choice.radix))],
            Algorithm::Pipeline => &[down(Tree::Chains(1))],
            Algorithm::SplitBinaryTree if choice.segment == 0 => &[Shape::SplitTreeBcast { segment }],
            // This one rounds its segments down.
            Algorithm::SplitBinaryTree => {
                &[Shape::SplitTreeBcast { segment: (choice.segment / call.element).max(1) * call.element }]
            }
            Algorithm::BinaryTree => &[down(Tree::Binary)],
            Algorithm::Knomial => &[down(Tree::Knomial(choice.radix))],
            Algorithm::ScatterAllgather => &[scatter, Shape::DoublingAllgather(Blocks::OfBcast)],
            Algorithm::ScatterRing => &[scatter, Shape::RingAllgather(Blocks::OfBcast)],
            _ if is_mpich => &[Shape::TreeBcast { tree: Tree::Knomial(2), segment, calls: Calls::Blocking }],
            _ if self.chooser.nic_has_engines => &[down(Tree::Doubling)],
            // Open MPI posts all sends at once. They leave in that order, largest subtree first.
            _ => &[Shape::TreeBcast { tree: Tree::Doubling, segment, calls: Calls::Blocking }],
        };
        // MPICH scatters bytes, whatever the type.
        self.push(&Call { element: if is_mpich { 1 } else { call.element }, ..*call }, shapes);
    }

    fn scan(&mut self, call: &Call, choice: &Choice) {
        let is_inclusive = call.kind == Kind::Scan;
        match choice.algorithm {
            Algorithm::Linear => self.push(call, &[Shape::LineScan { is_inclusive }]),
            _ => self.push(call, &[Shape::DoublingScan { is_inclusive }]),
        }
    }

    fn gather_or_scatter(&mut self, call: &Call, choice: &Choice) {
        let calls = if choice.algorithm == Algorithm::Linear { Calls::Blocking } else { Calls::Nonblocking };
        let skips_empty = matches!(call.kind, Kind::Gatherv | Kind::Scatterv);
        let shape = match (call.kind, choice.algorithm) {
            (Kind::Gather, Algorithm::Binomial) => Shape::TreeGather,
            (_, Algorithm::Binomial) => Shape::TreeScatter(Blocks::Owned),
            (_, Algorithm::SynchronisedLinear) => {
                Shape::SynchronisedGather { segment: segment(call, choice) }
            }
            (Kind::Gather | Kind::Gatherv, _) => Shape::LineGather { calls, skips_empty },
            _ => Shape::LineScatter { calls, skips_empty },
        };
        self.push(call, &[shape]);
    }

    fn reduce(&mut self, call: &Call, choice: &Choice) {
        let up = |tree| Shape::TreeReduce { tree, segment: segment(call, choice) };
        let shapes: &[Shape] = match choice.algorithm {
            Algorithm::Linear => &[Shape::LineReduce],
            Algorithm::Chain => &[up(Tree::Chains(choice.radix))],
            Algorithm::Pipeline => &[up(Tree::Chains(1))],
            Algorithm::BinaryTree => &[up(Tree::Binary)],
            Algorithm::InOrderBinary => &[up(Tree::InOrderBinary), Shape::HandOver],
            Algorithm::Rabenseifner => &[Shape::CopyAll, Shape::RabenseifnerReduce(choice.flavour)],
            _ if choice.flavour == Flavour::Mpich => &[Shape::CopyAll, up(Tree::Binomial)],
            _ => &[up(Tree::Binomial)],
        };
        self.push(call, shapes);
    }

    fn reduce_scatter(&mut self, call: &Call, choice: &Choice) {
        let is_regular = call.kind == Kind::ReduceScatterBlock;
        let (all, own) = (Shape::CopyAll, Shape::CopyOwn);
        let shapes: &[Shape] = match choice.algorithm {
            Algorithm::Linear | Algorithm::NonOverlapping => {
                self.call(Kind::Reduce, call);
                return self.call(if is_regular { Kind::Scatter } else { Kind::Scatterv }, call);
            }
            Algorithm::RecursiveDoubling => &[all, Shape::DoublingReduceScatter, own],
            Algorithm::Ring => &[all, Shape::RingReduceScatter, own],
            Algorithm::Butterfly if is_regular && call.ranks.is_power_of_two() => {
                &[all, Shape::PermutedReduceScatter, own]
            }
            Algorithm::Butterfly => &[all, Shape::ButterflyReduceScatter],
            Algorithm::Pairwise => &[own, Shape::PairwiseReduceScatter],
            _ => &[all, Shape::HalvingReduceScatter],
        };
        self.push(call, shapes);
    }
}

/// Lets the members of a barrier go, once member 0 knows that all have come.
const RELEASE: Shape =
    Shape::TreeBcast { tree: Tree::Knomial(2), segment: UNSEGMENTED, calls: Calls::Blocking };

/// Whether the collective's data is a block for each rank, and not one vector.
pub(super) fn has_blocks(kind: Kind) -> bool {
    !matches!(kind, Kind::Allreduce | Kind::Barrier | Kind::Bcast | Kind::Exscan | Kind::Reduce | Kind::Scan)
}
