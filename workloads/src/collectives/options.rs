//! The scenario section `machine.collectives`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hopsim_sim::collective::Kind;
use hopsim_sim::{Error, Result, Size};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Algorithm;

/// How the algorithm of a collective is chosen: by `force`, else the hardware if it is preferred, else
/// `rules`, else the `selector`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Collectives")]
pub struct Options {
    /// The library whose built-in choices apply. Default: open-mpi.
    pub selector: Selector,
    /// An Open MPI rules file, such as `hopsim tune` writes. Default: none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<PathBuf>,
    /// One algorithm for every call of a collective. Default: none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub force: BTreeMap<Kind, Forced>,
    /// Whether barrier, bcast, reduce and allreduce run in the switches, where these can. Default: false.
    pub prefer_hardware: bool,
    /// The longest vector for which the hardware is preferred. Default: unlimited.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hardware_limit: Option<Size>,
}

/// A library's built-in choice of algorithms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Selector {
    /// The fixed rules of Open MPI's tuned component, the same from 4.1 to 5.0.
    #[default]
    OpenMpi,
    /// Those rules within each node and between nodes, as Open MPI 5's han component divides the work.
    OpenMpiNodeAware,
    /// MPICH 4.3's defaults for a flat communicator.
    Mpich,
    /// Those defaults within each node and between nodes, where MPICH's ch4 device divides the work.
    MpichNodeAware,
}

/// Whose version of an algorithm runs, where the two libraries differ in partners, order or copies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Flavour {
    /// Open MPI's.
    #[default]
    OpenMpi,
    /// MPICH's.
    Mpich,
}

/// One algorithm and its settings. An algorithm ignores those that it has no use for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Forced {
    /// The algorithm's name, or `default` for the selector's choice.
    pub algorithm: String,
    /// The pieces in which a pipelined algorithm sends. Default: the whole message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub segment: Option<Size>,
    /// The radix of a k-nomial tree, or the number of chains. Default: 4.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub radix: Option<u32>,
    /// The sends that a rank may have outstanding in an alltoall. Default: all, and 32 for `scattered`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
    /// Whose version of the algorithm runs. Default: open-mpi.
    #[serde(default)]
    pub library: Flavour,
}

impl Options {
    /// Makes every call of `kind` use `algorithm`, keeping any other settings given for it. With
    /// `default` the options stay as they are.
    pub fn force(&mut self, kind: Kind, algorithm: &str, segment: Option<Size>) -> Result<()> {
        if let Some(algorithm) = Algorithm::named(kind, algorithm).map_err(Error::input)? {
            let forced = self.force.entry(kind).or_default();
            forced.algorithm = algorithm.name().to_owned();
            forced.segment = segment.or(forced.segment);
        }
        Ok(())
    }

    /// What chooses, with the version of the library, for printing.
    pub fn describe(&self) -> String {
        let selector = match self.selector {
            Selector::OpenMpi => "Open MPI 4.1 fixed rules",
            Selector::OpenMpiNodeAware => "Open MPI 4.1 fixed rules, node-aware",
            Selector::Mpich => "MPICH 4.3 defaults",
            Selector::MpichNodeAware => "MPICH 4.3 defaults, node-aware",
        };
        match &self.rules {
            Some(path) => format!("{}, then {selector}", path.display()),
            None => selector.to_owned(),
        }
    }
}
