//! The names of the algorithms, and which collective has which.

use hopsim_sim::collective::Kind;
use hopsim_sim::unknown_name;
use serde::{Serialize, Serializer};

macro_rules! algorithms {
    ($($variant:ident $name:literal $(| $alias:literal)*,)*) => {
        /// A way to carry out a collective. What it does depends on the collective.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[allow(missing_docs)]
        pub enum Algorithm { $($variant),* }

        impl Algorithm {
            /// Its name, then Open MPI's own spellings of it.
            fn names(self) -> &'static [&'static str] {
                match self { $(Algorithm::$variant => &[$name $(, $alias)*]),* }
            }
        }
    };
}

algorithms! {
    BinaryTree "binary-tree" | "binary",
    Binomial "binomial",
    Bruck "bruck" | "modified-bruck" | "bruck-k-fanout" | "dissemination",
    Butterfly "butterfly",
    Chain "chain",
    DoubleRing "double-ring",
    Hardware "hardware",
    InOrderBinary "in-order-binary",
    Knomial "knomial" | "k-nomial",
    Linear "linear" | "basic-linear",
    Local "local",
    Neighbour "neighbour" | "neighbor",
    NonblockingLinear "nonblocking-linear" | "linear-nb",
    NonOverlapping "non-overlapping" | "nonoverlapping",
    Pairwise "pairwise",
    Pipeline "pipeline",
    Rabenseifner "rabenseifner",
    RecursiveDoubling "recursive-doubling",
    RecursiveHalving "recursive-halving",
    Ring "ring",
    ScatterAllgather "scatter-allgather",
    Scattered "scattered",
    ScatterRing "scatter-ring" | "scatter-allgather-ring",
    SegmentedRing "segmented-ring",
    Sparbit "sparbit",
    SplitBinaryTree "split-binary-tree",
    SynchronisedLinear "synchronised-linear" | "linear-sync",
    Torus "torus",
    Tree "tree",
    TwoLevel "two-level",
    TwoProcess "two-process" | "two-proc",
    WindowedLinear "windowed-linear" | "linear-sync",
}

impl Algorithm {
    /// Its name in scenarios and results.
    pub fn name(self) -> &'static str {
        self.names()[0]
    }

    /// Whether `name` is one of its names, in any case and with any separators.
    pub(super) fn is_called(self, name: &str) -> bool {
        self.names().contains(&plain(name).as_str())
    }

    /// The algorithms of Open MPI's tuned component, which its rules files number from 1.
    pub fn numbered(kind: Kind) -> Vec<Algorithm> {
        Algorithm::catalogue(kind).0.to_vec()
    }

    /// Every algorithm that `kind` can be made to use.
    pub fn all(kind: Kind) -> impl Iterator<Item = Algorithm> {
        let (numbered, others) = Algorithm::catalogue(kind);
        numbered.iter().chain(others).copied()
    }

    /// The algorithm of `kind` called `name`; `None` for `default`.
    pub(super) fn named(kind: Kind, name: &str) -> Result<Option<Algorithm>, String> {
        match Algorithm::all(kind).find(|algorithm| algorithm.is_called(name)) {
            None if plain(name) != "default" => {
                let valid = ["default"].into_iter().chain(Algorithm::all(kind).map(Algorithm::name));
                Err(unknown_name(&format!("{} algorithm", kind.name()), name, valid))
            }
            found => Ok(found),
        }
    }

    #[rustfmt::skip]
    fn catalogue(kind: Kind) -> (&'static [Algorithm], &'static [Algorithm]) {
        use Algorithm::*;
        match kind {
            Kind::Allgather => (
                &[Linear, Bruck, RecursiveDoubling, Ring, Neighbour, TwoProcess, Sparbit],
                &[TwoLevel, Torus],
            ),
            Kind::Allgatherv => (&[Linear, Bruck, Ring, Neighbour, TwoProcess, Sparbit], &[RecursiveDoubling]),
            Kind::Allreduce => (
                &[Linear, NonOverlapping, RecursiveDoubling, Ring, SegmentedRing, Rabenseifner],
                &[TwoLevel, Torus, Hardware],
            ),
            Kind::Alltoall => (&[Linear, Pairwise, Bruck, WindowedLinear, TwoProcess], &[Scattered]),
            Kind::Alltoallv => (&[Linear, Pairwise], &[Scattered]),
            Kind::Barrier => (
                &[Linear, DoubleRing, RecursiveDoubling, Bruck, TwoProcess, Tree],
                &[TwoLevel, Hardware],
            ),
            Kind::Bcast => (
                &[Linear, Chain, Pipeline, SplitBinaryTree, BinaryTree, Binomial, Knomial, ScatterAllgather,
                    ScatterRing],
                &[TwoLevel, Torus, Hardware],
            ),
            Kind::Exscan | Kind::Scan => (&[Linear, RecursiveDoubling], &[]),
            Kind::Gather => (&[Linear, Binomial, SynchronisedLinear], &[TwoLevel]),
            Kind::Gatherv | Kind::Scatterv => (&[], &[Linear, NonblockingLinear]),
            Kind::Reduce => (
                &[Linear, Chain, Pipeline, BinaryTree, Binomial, InOrderBinary, Rabenseifner],
                &[TwoLevel, Torus, Hardware],
            ),
            Kind::ReduceScatter => (&[NonOverlapping, RecursiveHalving, Ring, Butterfly], &[Pairwise]),
            Kind::ReduceScatterBlock => (
                &[Linear, RecursiveDoubling, RecursiveHalving, Butterfly],
                &[Ring, Pairwise, Torus],
            ),
            Kind::Scatter => (&[Linear, Binomial, NonblockingLinear], &[TwoLevel]),
        }
    }
}

impl Serialize for Algorithm {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(self.name())
    }
}

/// The collective called `name`, which may be spelt as in MPI (`MPI_Reduce_scatter`).
pub fn collective_named(name: &str) -> Result<Kind, String> {
    let plain = plain(name);
    let found = Kind::ALL.iter().find(|(_, known)| *known == plain.trim_start_matches("mpi-"));
    found
        .map(|(kind, _)| *kind)
        .ok_or_else(|| unknown_name("collective", name, Kind::ALL.map(|(_, name)| name)))
}

/// Whether one member is the source or the goal of the collective's data.
pub fn has_root(kind: Kind) -> bool {
    matches!(kind, Kind::Bcast | Kind::Gather | Kind::Gatherv | Kind::Reduce | Kind::Scatter | Kind::Scatterv)
}

fn plain(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', ' '], "-")
}
